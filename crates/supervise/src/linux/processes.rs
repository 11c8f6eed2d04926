//! Finding processes by their parents.

use std::cell::OnceCell;

use libc::pid_t;
use nix::unistd::{Pid, getpgid};
use procfs::process::Process;

/// This process's children, among which are those whose own parents have ended. They are listed when first
/// needed, and that serves for every command in one round.
#[derive(Default)]
pub(super) struct Orphans(OnceCell<Vec<(pid_t, pid_t)>>);

impl Orphans {
    /// Each with its process group.
    pub fn with_groups(&self) -> &[(pid_t, pid_t)] {
        let with_group = |pid| Some((pid, getpgid(Some(Pid::from_raw(pid))).ok()?.as_raw()));
        self.0.get_or_init(|| children(Pid::this().as_raw()).into_iter().filter_map(with_group).collect())
    }
}

/// Adds all that descend from these.
pub(super) fn with_descendants(mut found: Vec<pid_t>) -> Vec<pid_t> {
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

fn children(pid: pid_t) -> Vec<pid_t> {
    let Ok(threads) = Process::new(pid).and_then(|process| process.tasks()) else { return Vec::new() };
    let children = threads.flatten().flat_map(|thread| thread.children().unwrap_or_default());
    children.map(|child| child as pid_t).collect()
}
