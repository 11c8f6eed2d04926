//! Telling the user who is in the way.

use rustc_hash::FxHashSet;

use super::meter::Process;
use super::processes;
use super::queue::QueuedRun;

/// How many of a card's processes are named.
const NAMED: usize = 3;

/// What the user should hear. Each cause is told once.
#[derive(Debug, Default)]
pub(super) struct Notices {
    pub unheard: Vec<String>,
    told: FxHashSet<(String, Vec<u32>)>,
}

impl Notices {
    /// Adds a text, unless one about the same subject and processes has been.
    pub fn once(&mut self, subject: &str, pids: Vec<u32>, text: impl FnOnce() -> String) {
        if self.told.insert((subject.into(), pids)) {
            self.unheard.push(text());
        }
    }

    pub fn cannot_measure(&mut self, why: &str) {
        self.once("measuring", Vec::new(), || {
            format!(
                "GPU use is not measured, because {why}; a command that states no GPU memory has a whole card"
            )
        });
    }

    pub fn waits_for_run(&mut self, what: &str, run: &QueuedRun) {
        self.once(what, vec![run.pid], || {
            format!(
                "waiting for {what}, behind process {} (`{}`); see `hetsched queue`",
                run.pid, run.command
            )
        });
    }

    pub fn waits_for_programs(&mut self, card: &str, (used, memory): (u64, u64), holders: &[Process]) {
        let mut holders = holders.to_vec();
        holders.sort_by_key(|process| std::cmp::Reverse(process.bytes));
        holders.truncate(NAMED);
        self.once(card, holders.iter().map(|process| process.pid).collect(), || {
            let describe = |process: &Process| {
                let name = processes::name(process.pid).map(|name| format!(" ({name})")).unwrap_or_default();
                let size = process.bytes.map(|bytes| format!(" has {} MiB", bytes >> 20)).unwrap_or_default();
                format!("process {}{name}{size}", process.pid)
            };
            let who = if holders.is_empty() {
                "their names cannot be seen from here".into()
            } else {
                Vec::from_iter(holders.iter().map(describe)).join(", ")
            };
            format!(
                "waiting for {card}, as other programs hold {} of its {} MiB: {who}",
                used >> 20,
                memory >> 20
            )
        });
    }
}
