//! The one place where all of a user's runs on a machine book GPUs, and with `--share` cores and RAM.
//!
//! It is a folder with a file for each run, named by its number in the order of arrival. A run holds
//! its own file's lock for as long as it lives, so a file that can be locked is a dead run's, and
//! whoever finds it removes it. Files are read and written only under the lock of the folder itself,
//! so a run sees every booking that was made before its own.
//!
//! No run can wait for ever for another. The earliest one waits only for tasks that are running, and
//! none starts on what it waits for. A run inside a task could wait for that very task, so it is given
//! a folder of its own, and shares out only what the task has booked.

mod folder;

use serde::{Deserialize, Serialize};

pub(super) use self::folder::{Folder, Locked, Ticket};

/// Names the folder, in place of `/tmp/hetsched-UID`.
pub const FOLDER_VARIABLE: &str = "HETSCHED_QUEUE";

const VERSION: u32 = 1;
/// A run that waits says so again this often, in seconds...
pub(super) const HEARTBEAT: f64 = 1.0;
/// ...and one that has not for this long, as after Ctrl-Z, holds nobody back until it does.
const SILENCE: f64 = 10.0;

/// A run, as the others see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct QueuedRun {
    pub(super) version: u32,
    /// Its process.
    pub pid: u32,
    /// Its command line.
    pub command: String,
    /// Whether it books cores and RAM as well as GPUs.
    pub shares: bool,
    /// When it last wrote its file, in seconds since 1970.
    pub seen: f64,
    /// Its tasks that are running.
    pub tasks: Vec<Booking>,
    /// What its ready tasks wait for, if they do.
    pub waiting: Option<Waiting>,
}

/// What a running task holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Booking {
    /// The task's name.
    pub task: String,
    /// When it started, in seconds since 1970.
    pub since: f64,
    /// Its cores.
    pub cores: u32,
    /// Its bytes of RAM.
    pub memory: u64,
    /// Its cards.
    pub cards: Vec<CardBooking>,
}

/// A task's part of one card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CardBooking {
    /// The card's UUID, or else its address and number.
    pub card: String,
    /// The bytes that are kept for it.
    pub booked: u64,
    /// Those that it has been seen to hold.
    pub used: u64,
}

/// What a run waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Waiting {
    /// The name of the first task that is ready and cannot start.
    pub task: String,
    /// Whether any of its tasks waits for a GPU.
    pub for_gpu: bool,
    /// The cards that would do. Later runs start nothing on them.
    pub cards: Vec<String>,
    /// Whether any waits for cores or RAM. Later runs that share them then take none.
    pub for_host: bool,
}

impl QueuedRun {
    pub(super) fn of_this_process(shares: bool) -> Self {
        let words =
            std::env::args_os().skip(1).map(|word| word.to_string_lossy().replace(char::is_control, " "));
        let command = Vec::from_iter(["hetsched".into()].into_iter().chain(words)).join(" ");
        // The items of a `map` can fill a whole command line.
        let command = command.chars().take(200).collect();
        Self { version: VERSION, pid: std::process::id(), command, shares, ..Self::default() }
    }

    pub(super) fn holds(&self, card: &str) -> bool {
        self.tasks.iter().flat_map(|task| &task.cards).any(|held| held.card == card)
    }

    fn live_wait(&self, now: f64) -> Option<&Waiting> {
        self.waiting.as_ref().filter(|_| now - self.seen < SILENCE)
    }
}

/// The other runs, as they stand for one of them.
#[derive(Debug, Default)]
pub(super) struct Others {
    pub earlier: Vec<QueuedRun>,
    pub later: Vec<QueuedRun>,
    /// When they were read, in seconds since 1970.
    pub now: f64,
}

impl Others {
    pub fn all(&self) -> impl Iterator<Item = &QueuedRun> + Clone {
        self.earlier.iter().chain(&self.later)
    }

    /// The run that has a card, or else the earlier one whose turn it is.
    pub fn claimant(&self, card: &str) -> Option<&QueuedRun> {
        let awaits =
            |run: &&QueuedRun| run.live_wait(self.now).is_some_and(|w| w.cards.iter().any(|c| c == card));
        self.all().find(|run| run.holds(card)).or_else(|| self.earlier.iter().find(awaits))
    }

    /// The earlier run whose turn it is for cores and RAM.
    pub fn host_claimant(&self) -> Option<&QueuedRun> {
        self.earlier.iter().find(|run| run.live_wait(self.now).is_some_and(|waiting| waiting.for_host))
    }
}

/// Seconds since 1970.
pub(super) fn wall_clock() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[cfg(all(test, unix))]
mod tests;
