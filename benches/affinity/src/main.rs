//! How long a sleeping thread takes to wake, pinned and unpinned.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use affinity::{Pinning, Policy, Topology};
use anyhow::Result;
use bench_support::{Row, Sample, missing};

const ROUNDS: usize = 9;
const WAKES: usize = 1000;
/// Long enough for the other thread to stop spinning and sleep in the kernel.
const PAUSE: Duration = Duration::from_micros(200);

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let machine = Topology::discover()?;
    let cores = Policy::PhysicalCores.order(&machine)?;
    let placements =
        [("apart", Pinning::new(cores.clone(), 2)), ("together", Pinning::new([cores[0]; 2], 2))];
    for (placement, pins) in placements {
        let Ok(pins) = pins.inspect_err(|error| missing(placement, error)) else { continue };
        for (load, spinners) in [("idle", 0), ("busy", machine.cpus().len())] {
            let case = format!("wake/{load}/{placement}");
            if case.contains(&filter) {
                while_spinning(spinners, || compare(&case, &pins))?;
            }
        }
    }
    Ok(())
}

fn compare(case: &str, pins: &Pinning) -> Result<()> {
    let mut rounds = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for side in [round % 2, 1 - round % 2] {
            rounds[side].push(latencies((side == 0).then_some(pins))?);
        }
    }
    for (name, percent) in [("median", 50), ("p99", 99)] {
        let sample = |rounds: &Vec<Vec<f64>>| {
            Sample::of(rounds.iter().map(|sorted| sorted[WAKES * percent / 100]).collect())
        };
        Row::new(format!("{case}/{name}"), "unpinned", sample(&rounds[0]), sample(&rounds[1]), "s").print();
    }
    Ok(())
}

/// One round's latencies in seconds, sorted.
fn latencies(pins: Option<&Pinning>) -> Result<Vec<f64>> {
    let bind = |worker| pins.map_or(Ok(()), |pins| pins.bind(worker));
    let ((wake, woken), (reply, replies)) = (channel::<Instant>(), channel());
    thread::scope(|scope| {
        let sleeper = scope.spawn(move || -> Result<()> {
            bind(1)?;
            Ok(woken.iter().try_for_each(|sent| reply.send(sent.elapsed().as_secs_f64()))?)
        });
        let waker = scope.spawn(move || -> Result<Vec<f64>> {
            bind(0)?;
            let once = |_| {
                thread::sleep(PAUSE);
                wake.send(Instant::now())?;
                Ok(replies.recv()?)
            };
            (0..WAKES).map(once).collect()
        });
        sleeper.join().expect("the sleeper does not panic")?;
        let mut latencies = waker.join().expect("the waker does not panic")?;
        latencies.sort_by(f64::total_cmp);
        Ok(latencies)
    })
}

fn while_spinning<T>(threads: usize, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        outcome
    })
}
