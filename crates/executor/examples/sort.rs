//! Sorts numbers by recursion: each half goes to another worker if one is idle.

use std::time::Instant;

use executor::{Error, Executor};

/// Below this many, sharing would cost more than it saves.
const SHORT: usize = 2048;

fn sort<T: Ord + Send>(executor: &Executor, values: &mut [T]) {
    if values.len() <= SHORT {
        return values.sort_unstable();
    }
    let (low, _median, high) = values.select_nth_unstable(values.len() / 2);
    executor.join(|| sort(executor, low), || sort(executor, high));
}

fn shuffled(count: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| random.u64(..)).collect()
}

fn main() -> Result<(), Error> {
    let (executor, mut values) = (Executor::new()?, shuffled(10_000_000));
    let start = Instant::now();
    sort(&executor, &mut values);
    println!("sorted {} numbers on {} workers in {:.0?}", values.len(), executor.workers(), start.elapsed());
    assert!(values.is_sorted());
    Ok(())
}

#[test]
fn agrees_with_the_standard_sort() {
    let (mut ours, mut theirs) = (shuffled(50_000), shuffled(50_000));
    sort(&Executor::new().unwrap(), &mut ours);
    theirs.sort_unstable();
    assert_eq!(ours, theirs);
}
