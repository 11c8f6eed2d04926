//! The packing policy against fixed numbers of jobs per card, on simulated cards.

use bench_packing::{Simulated, Sweep, TARGET_TO_BEST_FIXED, TARGET_TO_ONE_PER_CARD, sweeps};
use bench_support::Row;

const SEEDS: u64 = 9;
const JOBS_PER_CARD: [usize; 3] = [12, 48, 200];

/// One seed's sweep, run in each way.
struct Trial {
    packed: Simulated,
    best_count: usize,
    best_seconds: f64,
    alone_seconds: f64,
}

impl Trial {
    fn of(sweep: &Sweep) -> Self {
        let (best_count, best_seconds) = sweep.best_fixed();
        Self { packed: sweep.packed(), best_count, best_seconds, alone_seconds: sweep.fixed(1).seconds }
    }

    fn to_best(&self) -> f64 {
        self.packed.seconds / self.best_seconds
    }

    fn to_alone(&self) -> f64 {
        self.packed.seconds / self.alone_seconds
    }
}

fn print(case: &str, mut trials: Vec<Trial>) {
    let lost: usize = trials.iter().map(|trial| trial.packed.lost).sum();
    let repeated: usize = trials.iter().map(|trial| trial.packed.repeated).sum();
    let tenths = |seconds: f64| (seconds * 10.0).round() / 10.0;

    trials.sort_by(|a, b| a.to_best().total_cmp(&b.to_best()));
    let (median, worst) = (&trials[trials.len() / 2], trials[trials.len() - 1].to_best());
    let note = format!(
        "{} per card; the worst seed's ratio is {worst:.2}; {lost} tasks lost and {repeated} run again",
        median.best_count
    );
    Row::new(case, "best fixed number", tenths(median.packed.seconds), tenths(median.best_seconds), "s")
        .target(TARGET_TO_BEST_FIXED)
        .note(note)
        .print();

    trials.sort_by(|a, b| a.to_alone().total_cmp(&b.to_alone()));
    let worst = &trials[trials.len() - 1];
    Row::new(case, "one per card", tenths(worst.packed.seconds), tenths(worst.alone_seconds), "s")
        .target(TARGET_TO_ONE_PER_CARD)
        .print();
}

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    for jobs in JOBS_PER_CARD {
        let seeded = Vec::from_iter((0..SEEDS).map(|seed| sweeps(jobs, seed)));
        for (at, (name, _)) in seeded[0].iter().enumerate() {
            let case = format!("simulated/{jobs}-jobs/{name}");
            if case.contains(&filter) {
                print(&case, seeded.iter().map(|sweeps| Trial::of(&sweeps[at].1)).collect());
            }
        }
    }
}
