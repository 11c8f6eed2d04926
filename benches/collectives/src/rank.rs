//! One rank of a measurement. Both contenders run in the same processes and take turns, so that
//! they see the same cores at the same time.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use shm_trees::{Group, Max};
use topo::{CpuId, LocalRank};

use crate::case::{Answer, Case, Collective, Measurement, Times};
use crate::contenders::{Aligned, Contender, InPlace, Mpi, Slices};

pub fn main(measurement: &Measurement) -> Result<()> {
    let rank = LocalRank::from_env()?.context("no launcher started this rank")?.rank();
    affinity::bind(&CpuId(measurement.cpus[rank % measurement.cpus.len()]).into())?;
    let mpi = measurement.shim.as_deref().map(Mpi::init).transpose()?;
    let mut group = Group::from_env()?;
    let mut times = Vec::new();
    for case in &measurement.cases {
        let len = case.bytes / size_of::<f32>();
        times.push(match &mpi {
            Some(mpi) => {
                let slices = |mpi| Slices { input: Aligned::new(len), output: Aligned::new(len), mpi };
                compare(&mut group, measurement, case, [slices(None), slices(Some(mpi))])?
            }
            None => {
                let pair = [InPlace::Shared(group.shared_buffer(len)?), InPlace::Private(Aligned::new(len))];
                compare(&mut group, measurement, case, pair)?
            }
        });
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
    mut pair: [impl Contender; 2],
) -> Result<Times> {
    // Finding the length of a batch also warms up. MPICH turns to shared memory after 5 calls.
    let mut calls = [2; 2];
    for (contender, calls) in pair.iter_mut().zip(&mut calls) {
        batch(group, case, contender, 6)?;
        while batch(group, case, contender, *calls)? < measurement.batch_seconds {
            *calls *= 2;
        }
    }
    let mut micros = [Vec::new(), Vec::new()];
    for round in 0..measurement.rounds {
        for who in [round % 2, 1 - round % 2] {
            // Otherwise whoever ran last would find its buffers in the cache, and the other not.
            batch(group, case, &mut pair[who], 1)?;
            micros[who].push(batch(group, case, &mut pair[who], calls[who])? * 1e6 / calls[who] as f64);
        }
    }
    let [ours, theirs] = micros;
    Ok(Times { ours, theirs })
}

/// The seconds that the slowest rank takes to write, call and check, `calls` times.
fn batch(group: &mut Group, case: &Case, contender: &mut impl Contender, calls: usize) -> Result<f64> {
    let (rank, size, collective) = (group.rank(), group.size(), case.collective);
    let (mut root, mut wrong_bits) = (0, 0);
    contender.call(group, Collective::Barrier, 0)?;
    let start = Instant::now();
    for call in 0..calls {
        // Small whole numbers, whose sums are exact in any order.
        let value = call % 1024;
        if collective != Collective::Bcast || rank == root {
            contender.input().fill((value + rank) as f32);
        }
        contender.call(group, collective, root)?;
        let sum = value * size + size * (size - 1) / 2;
        let expected = match collective {
            Collective::Bcast => (rank != root).then_some(value + root),
            Collective::Reduce => (rank == root).then_some(sum),
            Collective::Allreduce => Some(sum),
            Collective::Barrier => None,
        };
        if let Some(expected) = expected.map(|number| (number as f32).to_bits()) {
            let result = black_box(contender.result(collective));
            wrong_bits |= result.iter().fold(0, |bits, number| bits | (number.to_bits() ^ expected));
        }
        if case.rotate {
            root = if root + 1 == size { 0 } else { root + 1 };
        }
    }
    let mut seconds = [start.elapsed().as_secs_f64()];
    ensure!(wrong_bits == 0, "{} gave rank {rank} a wrong result", case.name);
    // An MPI sends only while it is being called, so it must finish before the group waits.
    contender.call(group, Collective::Barrier, 0)?;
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
    lengths.reduce(|a, b| a + b).context("the segment is not among this process's mappings")
}
