//! One rank of a measurement. Both contenders run in the same processes and take turns, so that
//! they see the same cores at the same time.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use shm_trees::{Group, Max};
use topo::{CpuId, LocalRank};

use crate::call::{Call, Origin};
use crate::case::{Answer, Case, Collective, Measurement, Times};
use crate::contenders::{Aligned, Contender, InPlace, Slices};
use crate::mpi::Mpi;
use crate::{agreement, heat};

pub fn main(measurement: &Measurement) -> Result<()> {
    let rank = LocalRank::from_env()?.context("no launcher started this rank")?.rank();
    affinity::bind(&CpuId(measurement.cpus[rank % measurement.cpus.len()]).into())?;
    let mpi = measurement.shim.as_deref().map(Mpi::init).transpose()?;
    let mut group = Group::from_env()?;
    let mut times = Vec::new();
    for case in &measurement.cases {
        let len = case.bytes / size_of::<f32>();
        // Half of the uneven parts are a quarter shorter.
        let count = |from: usize, to: usize| len - (from + to) % 2 * (len / 4);
        let call = Call::new(case.collective, (rank, group.size()), len, count);
        times.push(match &mpi {
            Some(mpi) => {
                let pair = [Slices::new(&call, None), Slices::new(&call, Some(mpi))];
                compare(&mut group, measurement, case, &call, pair)?
            }
            None => {
                let pair = [InPlace::Shared(group.shared_buffer(len)?), InPlace::Private(Aligned::new(len))];
                compare(&mut group, measurement, case, &call, pair)?
            }
        });
    }
    if let Some(mpi) = &mpi {
        for &side in &measurement.plates {
            times.push(heat::compare(&mut group, mpi, side, measurement.rounds)?);
        }
        agreement::check(&mut group, mpi, measurement.random_calls)?;
    }
    if rank == 0 {
        println!("{}", serde_json::to_string(&Answer { times, segment_bytes: segment_bytes()? })?);
    }
    mpi.into_iter().for_each(Mpi::finalize);
    Ok(())
}

fn compare(
    group: &mut Group,
    measurement: &Measurement,
    case: &Case,
    call: &Call,
    mut pair: [impl Contender; 2],
) -> Result<Times> {
    // Finding the length of a batch also warms up. MPICH turns to shared memory after 5 calls.
    // A rotating root comes round at least once.
    let mut calls = [if case.rotate { 2 } else { 1 }; 2];
    for (contender, calls) in pair.iter_mut().zip(&mut calls) {
        batch(group, case, call, contender, 6)?;
        while batch(group, case, call, contender, *calls)? < measurement.batch_seconds {
            *calls *= 2;
        }
    }
    let mut micros = [Vec::new(), Vec::new()];
    for round in 0..measurement.rounds {
        for who in [round % 2, 1 - round % 2] {
            // Otherwise whoever ran last would find its buffers in the cache, and the other not.
            batch(group, case, call, &mut pair[who], 1)?;
            micros[who].push(batch(group, case, call, &mut pair[who], calls[who])? * 1e6 / calls[who] as f64);
        }
    }
    let [ours, theirs] = micros;
    Ok(Times { ours, theirs })
}

/// The seconds that the slowest rank takes to write, call and check, `calls` times.
fn batch(
    group: &mut Group,
    case: &Case,
    call: &Call,
    contender: &mut impl Contender,
    calls: usize,
) -> Result<f64> {
    let rank = group.rank();
    let size = group.size();
    let roots = if case.rotate { 0..size } else { 0..1 };
    let turns =
        Vec::from_iter(roots.map(|root| Call { root, ..call.clone() }).map(|call| (call.result(), call)));
    let mut wrong_bits = 0;
    contender.barrier(group)?;
    let start = Instant::now();
    for (number, (stretches, call)) in turns.iter().cycle().take(calls).enumerate() {
        // Small whole numbers, whose sums are exact in any order.
        let value = number % 1024;
        if call.collective != Collective::Bcast || rank == call.root {
            contender.input().fill((value + rank) as f32);
        }
        contender.call(group, call)?;
        for (stretch, origin) in stretches {
            let expected = match origin {
                Origin::Rank(from) => value + from,
                Origin::SumOfAll => value * size + size * (size - 1) / 2,
            };
            let expected = (expected as f32).to_bits();
            let result = black_box(&contender.result(call)[stretch.clone()]);
            wrong_bits |= result.iter().fold(0, |bits, number| bits | (number.to_bits() ^ expected));
        }
    }
    let mut seconds = [start.elapsed().as_secs_f64()];
    ensure!(wrong_bits == 0, "{} gave rank {rank} a wrong result", case.name);
    // An MPI sends only while it is being called, so it must finish before the group waits.
    contender.barrier(group)?;
    group.allreduce_in_place(&mut seconds, Max)?;
    Ok(seconds[0])
}

fn segment_bytes() -> Result<u64> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let length = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
    };
    let lengths = maps.lines().filter(|line| line.contains("/shm-trees.")).filter_map(length);
    lengths.max().context("the segment is not among this process's mappings")
}
