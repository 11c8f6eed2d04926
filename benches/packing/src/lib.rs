//! A seeded simulator of cards and jobs, which drives the runner's packing policy.

mod card;
mod sweeps;

use std::collections::VecDeque;

use gpu_share::policy::{self, Candidate, Links, Packer, Profiles, Want};

use self::card::{Card, Ending};
pub use self::sweeps::{Sweep, sweeps};

/// The most that a sweep should take, as a multiple of its time with the best fixed number of jobs per card...
pub const TARGET_TO_BEST_FIXED: f64 = 1.15;
/// ...and with one.
pub const TARGET_TO_ONE_PER_CARD: f64 = 1.05;

/// Seconds between two readings of a card, as in a real run.
const STEP: f64 = 0.1;
/// The most jobs per card that a fixed number is tried with.
const MOST_JOBS: usize = 32;

/// How a sweep went.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Simulated {
    /// When the last job ended.
    pub seconds: f64,
    /// Jobs that ran out of memory and were not run again.
    pub lost: usize,
    /// Attempts that ran out of memory and were.
    pub repeated: usize,
}

impl Sweep {
    /// Runs it with the packing policy, from no history.
    pub fn packed(&self) -> Simulated {
        let described = vec![policy::Card::new(0, card::MEMORY); self.cards];
        let mut packer = Packer::new(described, Links::default(), Profiles::new());
        let (mut cards, all) = (self.new_cards(), Vec::from_iter(0..self.cards));
        let (mut ready, mut result) = (VecDeque::from_iter(0..self.jobs.len()), Simulated::default());
        while !ready.is_empty() || cards.iter().any(|card| card.jobs() > 0) {
            let now = result.seconds;
            for (at, card) in cards.iter_mut().enumerate() {
                packer.observe(at, Some(&card.read(self.names_processes, now)), now);
            }
            ready.retain(|&task| {
                let candidate = Candidate { task, task_type: self.jobs[task].task_type, want: Want::Auto };
                let has_core = cards.iter().map(Card::jobs).sum::<usize>() < self.host_cores;
                let Some(given) = has_core.then(|| packer.place(&candidate, &all)).flatten() else {
                    return true;
                };
                packer.start(&candidate, &given, now);
                cards[given[0]].start(task, self.jobs[task]);
                false
            });
            packer.end_round();
            result.seconds += STEP;
            for (task, ending) in cards.iter_mut().flat_map(|card| card.step(now)) {
                let outcome = packer.end(task, ending == Ending::Done, result.seconds);
                if outcome.is_some_and(|outcome| outcome.is_owed_attempt) {
                    result.repeated += 1;
                    ready.insert(ready.partition_point(|&other| other < task), task);
                } else if ending == Ending::OutOfMemory {
                    result.lost += 1;
                }
            }
        }
        result
    }

    /// Runs it with so many jobs on each card, as a user would who guessed that number.
    pub fn fixed(&self, per_card: usize) -> Simulated {
        self.fixed_until(per_card, f64::INFINITY)
    }

    /// The same, but it gives up at `deadline`.
    fn fixed_until(&self, per_card: usize, deadline: f64) -> Simulated {
        let (mut cards, mut ready, mut result) = (self.new_cards(), 0..self.jobs.len(), Simulated::default());
        while result.seconds < deadline && (!ready.is_empty() || cards.iter().any(|card| card.jobs() > 0)) {
            while cards.iter().map(Card::jobs).sum::<usize>() < self.host_cores
                && let Some(card) = cards.iter_mut().filter(|c| c.jobs() < per_card).min_by_key(|c| c.jobs())
                && let Some(task) = ready.next()
            {
                card.start(task, self.jobs[task]);
            }
            let endings = cards.iter_mut().flat_map(|card| card.step(result.seconds));
            result.lost += endings.filter(|&(_, ending)| ending == Ending::OutOfMemory).count();
            result.seconds += STEP;
        }
        result
    }

    /// The fastest fixed number of jobs per card that loses none, and its seconds.
    pub fn best_fixed(&self) -> (usize, f64) {
        let most = MOST_JOBS.min(self.host_cores.div_ceil(self.cards));
        (1..=most).rev().fold((0, f64::INFINITY), |best, per_card| {
            let Simulated { seconds, lost, .. } = self.fixed_until(per_card, best.1);
            if lost == 0 && seconds < best.1 { (per_card, seconds) } else { best }
        })
    }

    fn new_cards(&self) -> Vec<Card> {
        (0..self.cards).map(|at| Card::new(self.foreign.filter(|_| at == 0), self.seed + at as u64)).collect()
    }
}
