//! Awaits graphs from tokio, whose thread stays free meanwhile. A timeout drops a future, which cancels its run.

use std::time::Duration;

use executor::{Data, Error, Executor, Graph};

const NUMBERS_IN_A_TASK: u64 = 10_000;

fn is_prime(number: u64) -> bool {
    number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn count_primes(below: u64) -> (Graph<'static>, Data<usize>) {
    let mut graph = Graph::new();
    let total = graph.data(0);
    let count = graph.reduction(total, || 0, |total, partial| *total += partial);
    for start in (0..below).step_by(NUMBERS_IN_A_TASK as usize) {
        let numbers = start..below.min(start + NUMBERS_IN_A_TASK);
        graph.add_with(count, move |count| {
            *count += numbers.clone().filter(|&number| is_prime(number)).count()
        });
    }
    (graph, total)
}

/// `None` if it takes longer than `limit`.
async fn primes_within(executor: &Executor, below: u64, limit: Duration) -> Result<Option<usize>, Error> {
    let (graph, total) = count_primes(below);
    match tokio::time::timeout(limit, executor.submit(graph)).await {
        Ok((graph, outcome)) => outcome.map(|_| Some(*graph.get(total))),
        Err(_elapsed) => Ok(None),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let (executor, limit) = (Executor::new()?, Duration::from_secs(2));
    let (small, huge) = tokio::join!(
        primes_within(&executor, 1_000_000, limit),
        primes_within(&executor, 1_000_000_000, limit)
    );
    println!("below a million: {:?}; below a billion: {:?}", small?, huge?);
    Ok(())
}

#[tokio::test]
async fn a_short_run_ends_and_a_long_one_times_out() {
    let executor = Executor::new().unwrap();
    let short = primes_within(&executor, 100_000, Duration::from_secs(120));
    let (short, long) = tokio::join!(short, primes_within(&executor, 100_000_000, Duration::from_millis(20)));
    assert_eq!((short.unwrap(), long.unwrap()), (Some(9592), None));
}
