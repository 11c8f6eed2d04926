//! Learning from a run that the kernel killed for lack of memory, together with its commands.
//!
//! A cgroup with `memory.oom.group`, such as a container of Kubernetes, loses all its processes at once, so none
//! is left to record why. A run therefore keeps a mark while its commands run: a line with the format's version, the
//! machine's boot and its count of such kills. That count is the one which outlives the cgroup.

use std::path::PathBuf;
use std::{fmt, fs};

use ledger::files::nanoseconds;
use ledger::state::StoredState;
use ledger::state::record::{Record, key};
use rerun::PipelineRun;
use taskgraph::{CPU, Device, Machine};

const VERSION: &str = "1";
/// Each task books this many times its share of the memory that was too little for them all.
const GROWTH: u64 = 2;

/// It is removed when it is dropped, so only a run that is killed leaves one.
pub(super) struct Mark(PathBuf);

impl Mark {
    /// Learns from the mark that the last run has left, if it has, and sets this run's.
    pub fn replace(work: &mut PipelineRun, machine: &Machine) -> Self {
        let mark = Self(work.stored().layout.journal.with_extension("kills"));
        if let Some(kills) = MemoryKills::so_far() {
            if mark.tells_of_kill(work.stored(), &kills) == Some(true) {
                book_more(work, machine);
            }
            // A run goes on without it.
            let _ = fs::write(&mark.0, format!("{VERSION} {kills}\n"));
        }
        mark
    }

    fn tells_of_kill(&self, stored: &StoredState, kills: &MemoryKills) -> Option<bool> {
        let text = fs::read_to_string(&self.0).ok()?;
        let then = text.strip_prefix(VERSION)?.trim();
        // When only the run is killed, its watchdog gives a sign of life afterwards.
        let has_died_whole = stored.last_run_ended <= nanoseconds(self.0.metadata().ok()?.modified());
        Some(has_died_whole && kills.are_more_than(then))
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// How many processes the kernel has killed for memory since this machine started.
#[derive(Debug)]
pub struct MemoryKills {
    boot: String,
    count: u64,
}

impl MemoryKills {
    /// The present count, where the kernel tells it.
    pub fn so_far() -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let counts = fs::read_to_string("/proc/vmstat").ok()?;
        let count = counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())?;
        Some(Self { boot: boot.trim().into(), count })
    }

    /// Whether there has been one since another count of this boot was written as `earlier`.
    pub fn are_more_than(&self, earlier: &str) -> bool {
        let earlier = earlier.strip_prefix(&self.boot).and_then(|count| count.trim().parse::<u64>().ok());
        earlier.is_some_and(|earlier| self.count > earlier)
    }
}

impl fmt::Display for MemoryKills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.boot, self.count)
    }
}

/// Which of the tasks that were under way took too much is not known, so all book more.
fn book_more(work: &mut PipelineRun, machine: &Machine) {
    let mut tasks = work.open_tasks();
    tasks.retain(|&task| work.stored().history.underway.contains(&work.workflow()[task].key));
    let cpus = machine.devices().iter().filter(|device| device.kind() == CPU);
    let memory = cpus.map(Device::memory).sum::<f64>() as u64;
    for &task in &tasks {
        let task_key = work.workflow()[task].key;
        let had = work.stored().history.shortages.get(&task_key).copied().unwrap_or(0);
        let bytes = had.max(memory / tasks.len() as u64).saturating_mul(GROWTH).min(memory);
        work.note(Record::OutOfMemory { task: task_key, bytes });
        // Its siblings would take its place and end the same way, so they run alone until one has been measured.
        let type_key = key(work.workflow().task_type(task));
        if type_key != task_key {
            work.note(Record::OutOfMemory { task: type_key, bytes: memory });
        }
    }
    let text = match tasks[..] {
        [] => return,
        [task] => format!("with task `{}`, which runs alone now", work.workflow().name(task)),
        _ => format!("with {} tasks, which book more now", tasks.len()),
    };
    let text = format!("the kernel killed the last run for lack of memory, {text}");
    work.workflow_mut().warnings.add("runs that were killed", text);
}
