//! The packing policy against fixed numbers of jobs per card, on simulated cards.

use bench_packing::sweeps;
use bench_support::{Row, Sample, method};

const METHOD: &str = include_str!("method.md");
const SEEDS: u64 = 9;
const JOBS_PER_CARD: [usize; 3] = [12, 48, 200];

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    method(METHOD.trim_end());
    for jobs in JOBS_PER_CARD {
        let seeded = Vec::from_iter((0..SEEDS).map(|seed| sweeps(jobs, seed)));
        for (at, (name, _)) in seeded[0].iter().enumerate() {
            let case = format!("simulated/{jobs}-jobs/{name}");
            if !case.contains(&filter) {
                continue;
            }
            let sweeps = || seeded.iter().map(|sweeps| &sweeps[at].1);
            let packed = Vec::from_iter(sweeps().map(|sweep| sweep.packed()));
            let best = Vec::from_iter(sweeps().map(|sweep| sweep.best_fixed()));
            let ours = Sample::of(packed.iter().map(|result| result.seconds).collect());
            let alone = Sample::of(sweeps().map(|sweep| sweep.fixed(1).seconds).collect());
            let lost: usize = packed.iter().map(|result| result.lost).sum();
            let repeated: usize = packed.iter().map(|result| result.repeated).sum();
            let count = Sample::of(best.iter().map(|best| best.0 as f64).collect()).median;
            Row::new(
                &case,
                "best fixed number",
                ours,
                Sample::of(best.iter().map(|best| best.1).collect()),
                "s",
            )
            .target(1.15)
            .note(format!("{count} per card; in {SEEDS} sweeps, {lost} tasks lost and {repeated} run again"))
            .print();
            Row::new(&case, "one per card", ours, alone, "s").target(1.05).print();
        }
    }
}
