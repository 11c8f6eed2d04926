//! Telling a failure for lack of memory from any other.
//!
//! The kernel counts its kills for each cgroup, and does not say whom it killed. Commands are in the
//! supervisor's cgroup, so a kill there is laid on one that died of SIGKILL, or else on the largest.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use procfs::process::Process;

use crate::Exit;

/// Reading the whole machine's count costs a tenth of a short command, so one reading serves for this long.
const RECENT: Duration = Duration::from_secs(1);

pub(super) struct Kills {
    /// A file with a line `oom_kill COUNT`.
    counter: Option<File>,
    /// If not, the count is the whole machine's, and only a SIGKILL is laid on it.
    is_own_cgroup: bool,
    last: Option<(u64, Instant)>,
    /// The count up to which kills have been laid on commands, one each.
    laid: u64,
    /// The count when a command last ended that may have lost any number of processes.
    accounted: u64,
}

impl Kills {
    pub fn new() -> Self {
        let mut counters = cgroup_counters().unwrap_or_default().into_iter().flat_map(File::open);
        match counters.find(|counter| read_count(counter).is_some()) {
            Some(counter) => Self::counted_in(Some(counter), true),
            None => Self::counted_in(File::open("/proc/vmstat").ok(), false),
        }
    }

    fn counted_in(counter: Option<File>, is_own_cgroup: bool) -> Self {
        Self { counter, is_own_cgroup, last: None, laid: 0, accounted: 0 }
    }

    fn count(&mut self) -> u64 {
        let count = self.counter.as_ref().and_then(read_count).unwrap_or(0);
        self.last = Some((count, Instant::now()));
        count
    }

    pub fn count_at_start(&mut self) -> u64 {
        match self.last {
            Some((count, at)) if !self.is_own_cgroup && at.elapsed() < RECENT => count,
            _ => self.count(),
        }
    }

    /// Whether a command that has ended by itself has failed for lack of memory.
    pub fn explain(
        &mut self,
        exit: &Exit,
        at_start: u64,
        has_peak: bool,
        is_largest: impl Fn() -> bool,
    ) -> bool {
        let is_success = *exit == Exit::Code(0);
        if is_success && !has_peak {
            return false;
        }
        let count = self.count();
        // A shell gives this status when a child has died of SIGKILL.
        let is_killed = [Exit::Signal(libc::SIGKILL), Exit::Code(128 + libc::SIGKILL)].contains(exit);
        let has_lost_a_process = if is_killed {
            count > self.laid.max(at_start)
        } else {
            self.is_own_cgroup && count > self.accounted.max(at_start) && is_largest()
        };
        if has_lost_a_process {
            self.laid = self.laid.max(at_start) + 1;
            self.accounted = count;
        }
        has_lost_a_process && !is_success
    }
}

fn read_count(counter: &File) -> Option<u64> {
    // One read gives a page, and the line is in the first of even the machine's file.
    let mut text = [0; 4096];
    let len = counter.read_at(&mut text, 0).ok()?;
    let mut lines = str::from_utf8(&text[..len]).ok()?.split_inclusive('\n');
    lines.find_map(|line| line.strip_prefix("oom_kill ")?.strip_suffix('\n')?.parse().ok())
}

/// Where the count may be: in this process's cgroup, or in the nearest above it that accounts for memory.
fn cgroup_counters() -> Option<Vec<PathBuf>> {
    let process = Process::myself().ok()?;
    let cgroups = process.cgroups().ok()?.0;
    let version_1 = cgroups.iter().find(|cgroup| cgroup.controllers.iter().any(|name| name == "memory"));
    let cgroup = version_1.or_else(|| cgroups.iter().find(|cgroup| cgroup.hierarchy == 0))?;
    let mount = process.mountinfo().ok()?.into_iter().rfind(|mount| match version_1 {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
        None => mount.fs_type == "cgroup2",
    })?;
    // A container may have only its own cgroup mounted, under a name that it cannot relate to its own.
    let inside = Path::new(&cgroup.pathname).strip_prefix(&mount.root).unwrap_or(Path::new(""));
    let file = if version_1.is_some() { "memory.oom_control" } else { "memory.events" };
    Some(inside.ancestors().map(|folder| mount.mount_point.join(folder).join(file)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KILLED: Exit = Exit::Signal(libc::SIGKILL);

    /// Each command began at a count of 3.
    fn after_kills(count: u64, is_own_cgroup: bool) -> impl FnMut(Exit, bool) -> bool {
        let counter = tempfile::tempfile().unwrap();
        let set =
            |count: u64| counter.write_all_at(format!("oom 9\noom_kill {count}\n").as_bytes(), 0).unwrap();
        set(3);
        let mut kills = Kills::counted_in(Some(counter.try_clone().unwrap()), is_own_cgroup);
        let at_start = kills.count_at_start();
        set(3 + count);
        move |exit, is_largest| kills.explain(&exit, at_start, true, || is_largest)
    }

    #[test]
    fn each_kill_explains_one_sigkill() {
        assert!(!after_kills(0, true)(KILLED, true));
        let mut explain = after_kills(2, true);
        assert_eq!([KILLED, Exit::Code(137), KILLED].map(|exit| explain(exit, false)), [true, true, false]);
    }

    #[test]
    fn any_failure_of_the_largest_command_is_explained_by_its_own_cgroup_only() {
        let mut explain = after_kills(2, true);
        assert_eq!(
            [false, true, true].map(|is_largest| explain(Exit::Code(1), is_largest)),
            [false, true, false]
        );
        assert!(!after_kills(1, false)(Exit::Code(1), true));
    }

    #[test]
    fn a_kill_that_a_command_has_survived_is_not_laid_on_the_next() {
        let mut explain = after_kills(1, true);
        assert!(!explain(Exit::Code(0), true));
        assert!(!explain(Exit::Code(1), true));
    }
}
