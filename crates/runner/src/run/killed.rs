//! Learning from a run that the kernel killed for lack of memory, together with its commands.
//!
//! A cgroup with `memory.oom.group`, such as a container of Kubernetes, loses all its processes at once, so none
//! is left to record why. A run therefore keeps a mark while its commands run: a line with the format's version, the
//! machine's boot and its count of such kills. That count is the one which outlives the cgroup.

use std::fs;
use std::path::PathBuf;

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
        if let Some((boot, kills)) = boot_and_kills() {
            if mark.tells_of_kill(work.stored(), &boot, kills) == Some(true) {
                book_more(work, machine);
            }
            // A run goes on without it.
            let _ = fs::write(&mark.0, format!("{VERSION} {boot} {kills}\n"));
        }
        mark
    }

    fn tells_of_kill(&self, stored: &StoredState, boot: &str, kills: u64) -> Option<bool> {
        let text = fs::read_to_string(&self.0).ok()?;
        let kills_then: u64 = text.strip_prefix(&format!("{VERSION} {boot} "))?.trim().parse().ok()?;
        // When only the run is killed, its watchdog gives a sign of life afterwards.
        let has_died_whole = stored.last_run_ended <= nanoseconds(self.0.metadata().ok()?.modified());
        Some(has_died_whole && kills > kills_then)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn boot_and_kills() -> Option<(String, u64)> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let counts = fs::read_to_string("/proc/vmstat").ok()?;
    let kills = counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())?;
    Some((boot.trim().into(), kills))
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
