//! One card during a run: the tasks on it, and what it has been seen to hold.

use super::profile::Usage;
use super::{ProfileKey, Profiles, Reading, Want};

/// Memory has grown when it is this many times what it was.
const GROWTH: f64 = 1.02;
/// A task has settled when it has worked for this many seconds, and half its age, without growing.
const QUIET_SECONDS: f64 = 1.6;
/// A task that holds memory but runs no kernel is probably still loading, and gets this long.
const IDLE_SECONDS: f64 = 10.0;
/// The driver's figure for busy time is that of its last sample period, which is at most this many seconds long.
const BUSY_LAG: f64 = 1.0;
/// A card counts as at work when it is busier than this.
const AT_WORK: f64 = 0.02;
/// Other programs have got in a task's way if they took this share of the card while it ran.
const INTRUSION: f64 = 0.05;

/// A task on a card.
#[derive(Clone, Debug)]
pub(super) struct Occupant {
    pub task: usize,
    pub profile: ProfileKey,
    pub want: Want,
    /// Whether it keeps the card to itself until it ends.
    pub is_sole: bool,
    pub start: f64,
    /// Bytes that count as taken whether or not it has allocated them.
    pub booked: u64,
    /// The share of the card's time that it is given; 1 fills the card.
    pub load: f64,
    /// The bytes that it holds now: measured, or else its part of the card's total.
    pub holds: u64,
    /// Whether it was ever beside a task whose memory was a guess, or was one and had company.
    pub was_at_risk: bool,
    /// Whether other programs took more of the card while it ran.
    pub was_intruded_on: bool,
    peak: Option<u64>,
    /// Whether NVML has named one of its processes.
    is_traced: bool,
    foreign_at_start: u64,
    /// When its memory last grew, and to how much.
    grown: (f64, u64),
    first_kernel: Option<f64>,
    /// The integrals over its life of the card's level, of its busy share, and of that being known.
    level_seconds: f64,
    busy_seconds: f64,
    watched_seconds: f64,
}

impl Occupant {
    pub fn usage(&self, now: f64) -> Usage {
        let seconds = now - self.start;
        Usage {
            seconds,
            level: if seconds > 0.0 { (self.level_seconds / seconds).max(1.0) } else { 1.0 },
            peak: self.peak,
            busy: (self.watched_seconds > 0.0).then(|| self.busy_seconds / self.watched_seconds),
        }
    }

    fn note_memory(&mut self, bytes: u64, now: f64) {
        self.peak = self.peak.max(Some(bytes));
        if bytes as f64 > self.grown.1 as f64 * GROWTH {
            self.grown = (now, bytes);
        }
    }

    fn has_settled(&self, now: f64, busy_is_known: bool) -> bool {
        let (grown_at, bytes) = self.grown;
        let (since, least) = match self.first_kernel {
            Some(kernel) => (kernel.max(grown_at), QUIET_SECONDS),
            None => (grown_at, if busy_is_known { IDLE_SECONDS } else { QUIET_SECONDS }),
        };
        bytes > 0 && now - since >= least.max((grown_at - self.start) / 2.0)
    }
}

/// A card, as the policy knows it.
#[derive(Clone, Debug, Default)]
pub struct Card {
    /// Cards of one model share what is learned.
    pub(super) model: u64,
    pub(super) memory: u64,
    /// Whether the last reading succeeded. Without one, no `auto` task shares it.
    pub(super) is_measured: bool,
    pub(super) takes_one_process: bool,
    pub(super) is_taken: bool,
    /// Bytes held by programs that are not this run's tasks.
    pub(super) foreign: u64,
    pub(super) occupants: Vec<Occupant>,
    /// The same when the card last had no occupant.
    foreign_when_empty: u64,
    counted_until: f64,
    read_at: f64,
}

impl Card {
    /// An empty card with so many bytes. `model` tells it from cards of other models.
    pub fn new(model: u64, memory: u64) -> Self {
        Self { model, memory, ..Self::default() }
    }

    /// The bytes that are neither in use nor booked, of at most `allowance`.
    pub(super) fn room(&self, allowance: Option<u64>) -> u64 {
        let taken = self.occupants.iter().map(|occupant| occupant.booked.max(occupant.holds));
        let ours = self.memory.saturating_sub(self.foreign).min(allowance.unwrap_or(u64::MAX));
        taken.fold(ours, u64::saturating_sub)
    }

    pub(super) fn load(&self) -> f64 {
        self.occupants.iter().map(|occupant| occupant.load).sum()
    }

    /// How many tasks like `occupant` the card's load amounts to.
    fn level(&self, occupant: &Occupant) -> f64 {
        self.load() / occupant.load
    }

    /// Brings the occupants' levels up to `now`. It must be called before they or their loads change.
    pub(super) fn advance(&mut self, now: f64) {
        let seconds = now - self.counted_until;
        let load = self.load();
        self.occupants
            .iter_mut()
            .for_each(|occupant| occupant.level_seconds += seconds * load / occupant.load);
        self.counted_until = now;
    }

    pub(super) fn admit(&mut self, task: usize, profile: ProfileKey, want: Want, is_sole: bool, now: f64) {
        self.advance(now);
        self.occupants.push(Occupant {
            task,
            profile,
            want,
            is_sole,
            start: now,
            booked: 0,
            load: 1.0,
            holds: 0,
            was_at_risk: false,
            was_intruded_on: false,
            peak: None,
            is_traced: false,
            foreign_at_start: self.foreign,
            grown: (now, 0),
            first_kernel: None,
            level_seconds: 0.0,
            busy_seconds: 0.0,
            watched_seconds: 0.0,
        });
        if self.occupants.len() > 1 && self.occupants.iter().any(|occupant| occupant.want == Want::Auto) {
            self.occupants.iter_mut().for_each(|occupant| occupant.was_at_risk = true);
        }
    }

    /// Without a reading, no task is kept waiting for other programs.
    pub(super) fn forget_readings(&mut self) {
        self.is_measured = false;
        self.is_taken = false;
        self.foreign = 0;
    }

    pub(super) fn observe(&mut self, reading: &Reading, profiles: &mut Profiles, now: f64) {
        self.advance(now);
        self.is_measured = true;
        self.takes_one_process = reading.takes_one_process;
        self.memory = reading.memory;
        self.is_taken = reading.is_taken;
        self.divide_memory(reading, profiles, now);
        if let Some(busy) = reading.busy {
            self.note_busy(busy, profiles, now);
        }
        self.read_at = now;
        let intrusion = (self.memory as f64 * INTRUSION) as u64;
        for occupant in &mut self.occupants {
            occupant.was_intruded_on |= self.foreign > occupant.foreign_at_start + intrusion;
            let profile = profiles.entry(occupant.profile).or_default();
            if profile.peak().is_some() || occupant.has_settled(now, reading.busy.is_some()) {
                profile.live_peak = profile.live_peak.max(Some(occupant.holds)).max(occupant.peak);
            }
        }
    }

    /// Works out how much of the memory in use is each occupant's, and how much is nobody's of ours.
    fn divide_memory(&mut self, reading: &Reading, profiles: &mut Profiles, now: f64) {
        let mut unexplained = reading.used;
        for occupant in &mut self.occupants {
            let own = reading.by_task.iter().filter(|&&(task, _)| task == occupant.task);
            let own = own.map(|&(_, bytes)| bytes).reduce(|a, b| a + b);
            if own.is_some() && !occupant.is_traced {
                // What it was given of the card's total until now was someone else's.
                occupant.is_traced = true;
                occupant.peak = None;
                occupant.grown = (now, 0);
                profiles.entry(occupant.profile).or_default().is_traceable = true;
            }
            occupant.holds = own.unwrap_or(0);
            if let Some(bytes) = own {
                occupant.note_memory(bytes, now);
            }
            unexplained = unexplained.saturating_sub(occupant.holds);
        }
        // In a container, the processes of the others go by other ids or by none.
        let is_alone = self.occupants.len() == 1;
        let is_untraced = |occupant: &&mut Occupant| {
            profiles.get(&occupant.profile).is_none_or(|profile| !profile.is_traceable)
        };
        let untraced = Vec::from_iter(self.occupants.iter_mut().filter(is_untraced));
        if untraced.is_empty() || unexplained < self.foreign_when_empty {
            self.foreign_when_empty = unexplained;
        }
        let theirs = unexplained - self.foreign_when_empty;
        let booked: f64 = untraced.iter().map(|occupant| occupant.booked.max(1) as f64).sum();
        for occupant in untraced {
            occupant.holds = (theirs as f64 * occupant.booked.max(1) as f64 / booked) as u64;
            if is_alone && theirs > 0 {
                occupant.note_memory(theirs, now);
            }
        }
        self.foreign = self.foreign_when_empty;
    }

    fn note_busy(&mut self, busy: f64, profiles: &mut Profiles, now: f64) {
        let is_alone = self.occupants.len() == 1;
        // For how long all of them have been at work.
        let mut steady_seconds = f64::INFINITY;
        for occupant in &mut self.occupants {
            let seconds = now - self.read_at.max(occupant.start);
            occupant.watched_seconds += seconds;
            occupant.busy_seconds += seconds * busy;
            let profile = profiles.entry(occupant.profile).or_default();
            let age = now - occupant.start;
            if is_alone && busy > AT_WORK && occupant.holds > 0 && occupant.first_kernel.is_none() {
                occupant.first_kernel = Some(now);
                // One that had company at first has been at work for longer than it seems.
                if !occupant.was_at_risk {
                    profile.warm_up = age;
                }
            }
            let has_begun = !is_alone || occupant.first_kernel.is_some();
            steady_seconds = steady_seconds.min(if has_begun { age - profile.warm_up } else { 0.0 });
        }
        if steady_seconds < BUSY_LAG || now <= self.read_at {
            return;
        }
        // A figure looks back, so the first that can be believed stands for the time that was waited too.
        let interval = now - self.read_at;
        let seconds = if steady_seconds - interval < BUSY_LAG { steady_seconds } else { interval };
        for (at, occupant) in self.occupants.iter().enumerate() {
            if self.occupants[..at].iter().all(|other| other.profile != occupant.profile) {
                profiles.entry(occupant.profile).or_default().watch(self.level(occupant), busy, seconds);
            }
        }
    }
}
