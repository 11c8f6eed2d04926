//! A copy of a running command's trace in a file, which outlasts a kill of the supervisor.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use read_tracer::{Accesses, Trace};

/// Most reads come early, so the time between two looks grows with the command's age, between these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(5);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
/// Saving takes at most one part in this many of the supervisor's time.
const TIME_SHARE: u32 = 20;

pub(super) struct SavedTrace {
    path: PathBuf,
    pub next_look: Duration,
    /// The trace's progress at the last two looks. A record that was half written at one is whole at the next.
    progress: [u64; 2],
    saved: Accesses,
}

impl SavedTrace {
    pub fn new(path: PathBuf, now: Duration) -> Self {
        Self { path, next_look: now + SHORTEST_INTERVAL, progress: [0; 2], saved: Accesses::default() }
    }

    /// Brings the file up to date. The command has this `age`, and is one of `count` that run.
    pub fn update(&mut self, trace: &Trace, now: Duration, age: Duration, count: usize) {
        let start = Instant::now();
        let progress = trace.progress();
        if self.progress != [progress; 2] {
            self.progress = [self.progress[1], progress];
            let accesses = trace.so_far();
            // The command does not depend on the copy, so a failure only means another try.
            if accesses != self.saved && self.write(&accesses).is_err() {
                self.progress = [0; 2];
            } else {
                self.saved = accesses;
            }
        }
        let interval = (age / 16).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        self.next_look = now + interval.max(start.elapsed() * TIME_SHARE * count as u32);
    }

    fn write(&self, accesses: &Accesses) -> io::Result<()> {
        let draft = self.path.with_extension("new");
        fs::write(&draft, serde_json::to_vec(accesses)?)?;
        fs::rename(draft, &self.path)
    }
}
