//! A copy of a running command's trace in a file, which outlasts a kill of the supervisor.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use read_tracer::{Accesses, Trace};

/// Most reads come early, so the time between two looks grows with the command's age, between these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(5);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
/// Saving takes at most one part in this many of the supervisor's time.
const TIME_SHARE: u32 = 20;
/// A file's times may be this far behind the clock.
const CLOCK_STEP: Duration = Duration::from_millis(12);

pub(super) struct SavedTrace {
    path: PathBuf,
    pub next_look: Duration,
    began: SystemTime,
    /// The trace's progress at the last two looks. A record that was half written at one is whole at the next.
    progress: [u64; 2],
    saved: Accesses,
    /// Opened for writing and not changed so far, as a database is by its readers. The copy has them as only read,
    /// since after a kill nothing would tell whose a change was.
    unchanged: Vec<PathBuf>,
}

impl SavedTrace {
    pub fn new(path: PathBuf, now: Duration) -> Self {
        Self {
            path,
            next_look: now + SHORTEST_INTERVAL,
            began: SystemTime::now() - CLOCK_STEP,
            progress: [0; 2],
            saved: Accesses::default(),
            unchanged: Vec::new(),
        }
    }

    /// Brings the file up to date. The command has this `age`, and is one of `count` that run.
    pub fn update(&mut self, trace: &Trace, now: Duration, age: Duration, count: usize) {
        let start = Instant::now();
        let progress = trace.progress();
        let began = self.began;
        let is_unchanged =
            |file: &PathBuf| file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at < began);
        if self.progress != [progress; 2] || !self.unchanged.iter().all(is_unchanged) {
            self.progress = [self.progress[1], progress];
            let mut accesses = trace.so_far();
            self.unchanged = accesses.updated.extract_if(.., |file| is_unchanged(file)).collect();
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
