//! Telling a kill for lack of memory from any other SIGKILL.

use std::time::{Duration, Instant};

use crate::Exit;

/// Reading the count costs a tenth of a short command, so one reading serves for this long.
const RECENT: Duration = Duration::from_secs(1);

/// The kernel's count of such kills, which takes in those of control groups.
pub(super) struct Kills {
    last: Option<(u64, Instant)>,
    /// The count up to which kills have been laid on commands.
    explained: u64,
}

impl Kills {
    pub fn new() -> Self {
        Self { last: None, explained: 0 }
    }

    pub fn recent_count(&mut self) -> u64 {
        match self.last.filter(|(_, at)| at.elapsed() < RECENT) {
            Some((count, _)) => count,
            None => self.last.insert((count(), Instant::now())).0,
        }
    }

    /// A command that died of SIGKILL, or whose shell says that a child did, is taken to be the one
    /// that the kernel has killed since its start.
    pub fn explain(&mut self, exit: Exit, count_at_start: u64) -> Exit {
        let known = self.explained.max(count_at_start);
        if exit.code() != Exit::OutOfMemory.code() || count() <= known {
            return exit;
        }
        self.explained = known + 1;
        Exit::OutOfMemory
    }
}

fn count() -> u64 {
    let text = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}
