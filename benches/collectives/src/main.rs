//! Collectives beside MPICH and Open MPI. An argument keeps only the cases whose names contain it.
//! `--compare` times nothing, and compares the results of random calls with each MPI's.

mod agreement;
mod call;
mod case;
mod contenders;
mod crossings;
mod heat;
mod mpi;
mod peers;
mod rank;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use bench_support::{Row, Sample, missing};
use topo::{CpuSet, Topology};

use case::Collective::{Allreduce, Barrier, Bcast, Reduce};
use case::{Case, Collective, Measurement, Times};
use peers::{Peer, RECIPES, Tuning};

/// Makes this program one rank of the measurement that follows, in JSON.
const RANK_FLAG: &str = "--rank-of";
/// Lists the numbers of ranks to measure, such as `2,6,48`.
const RANKS_VARIABLE: &str = "HETSCHED_BENCH_RANKS";
/// How often the ranks are started afresh. A process keeps its pages, and with them some of its luck.
const RUNS: usize = 5;
const SMALL: usize = 1024;
const MIB: f64 = (1 << 20) as f64;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, measurement] = &arguments[..]
        && flag == RANK_FLAG
    {
        return rank::main(&serde_json::from_str(measurement)?);
    }
    let filter = arguments.first().cloned().unwrap_or_default();
    if filter == "--compare" {
        return compare_results();
    }
    crossings::report(&filter)?;

    let topology = Topology::discover()?;
    let cpus: Vec<u32> = topology
        .cores()
        .iter()
        .filter_map(|core| Some(core.cpus.first()?.0))
        .take(topology.parallelism())
        .collect();
    if cpus.len() < 2 || !cfg!(target_os = "linux") {
        missing("timings", "they need Linux and 2 cores");
        return Ok(());
    }
    let install = |recipe| Peer::install(recipe).map_err(|why| missing(recipe.name, why)).ok();
    let suite = Suite { filter, cpus, peers: RECIPES.iter().filter_map(install).collect() };
    for ranks in rank_counts(suite.cpus.len())? {
        if ranks <= suite.cpus.len() {
            suite.a_core_each(ranks)?;
            suite.heat(ranks)?;
            suite.shared(ranks)?;
        } else {
            suite.crowded("crowded", ranks)?;
            beside_a_spinner(&suite.cpus, || suite.crowded("busy", ranks))?;
        }
    }
    Ok(())
}

fn compare_results() -> Result<()> {
    const CALLS: usize = 300;
    let cpus = Vec::from_iter(topo::process_cpus().iter().map(|cpu| cpu.0));
    let measurement = Measurement { random_calls: CALLS, cpus, ..Measurement::default() };
    for recipe in &RECIPES {
        let peer = Peer::install(recipe)?;
        for ranks in [2, 3, 5] {
            peer.measure(&measurement, ranks, recipe.crowded[0])?;
            println!("{CALLS} random calls on {ranks} ranks give what {} gives", recipe.name);
        }
    }
    Ok(())
}

/// Those that were asked for, or else the powers of two up to the cores, and 1, 2 and 4 ranks a core.
fn rank_counts(cores: usize) -> Result<Vec<usize>> {
    const MOST: usize = 1024;
    let Ok(list) = std::env::var(RANKS_VARIABLE) else {
        let powers = (1..).map(|power| 1 << power).take_while(|&ranks| ranks < cores);
        return Ok(powers.chain([cores, 2 * cores, 4 * cores]).filter(|&ranks| ranks <= MOST).collect());
    };
    let count = |text: &str| text.trim().parse().ok().filter(|ranks| (2..=MOST).contains(ranks));
    let counts = list.split(',').map(count).collect::<Option<_>>();
    counts
        .with_context(|| format!("{RANKS_VARIABLE} is `{list}`; list numbers from 2 to {MOST}, such as 2,6"))
}

/// What the cases of so many ranks begin with.
fn prefix(ranks: usize) -> String {
    if ranks == 2 { String::new() } else { format!("ranks/{ranks}/") }
}

struct Suite {
    filter: String,
    cpus: Vec<u32>,
    peers: Vec<Peer>,
}

impl Suite {
    fn measurement(&self, mut cases: Vec<Case>, rounds: usize, batch_seconds: f64) -> Option<Measurement> {
        cases.retain(|case| case.name.contains(&self.filter));
        (!cases.is_empty()).then(|| Measurement {
            cases,
            cpus: self.cpus.clone(),
            rounds,
            batch_seconds,
            ..Measurement::default()
        })
    }

    fn a_core_each(&self, ranks: usize) -> Result<()> {
        let prefix = prefix(ranks);
        let sizes = || (3..=24).map(|power| 1 << power);
        let mut cases = grid(&prefix, &Collective::SIZED, sizes());
        cases.push(Case::new(&prefix, Barrier, 0));
        let rotating = grid(&format!("{prefix}rotating/"), &[Bcast, Reduce], sizes().step_by(3).take(7));
        cases.extend(rotating.into_iter().map(|case| Case { rotate: true, ..case }));
        let Some(measurement) = self.measurement(cases, 5, 0.0005) else { return Ok(()) };

        // For each case, our time over the faster MPI's.
        let mut ratios = vec![0.0_f64; measurement.cases.len()];
        let mut segment_bytes = 0;
        for peer in &self.peers {
            let rows;
            (rows, segment_bytes) = best_rows(peer, &measurement, ranks, peer.recipe.tunings, RUNS)?;
            for ((row, ratio), case) in rows.into_iter().zip(&mut ratios).zip(&measurement.cases) {
                *ratio = ratio.max(row.ours / row.theirs);
                if case.rotate { row } else { row.target(1.05) }.print();
            }
        }
        if self.peers.is_empty() {
            return Ok(());
        }
        for collective in Collective::SIZED {
            let ranges = if [Bcast, Reduce, Allreduce].contains(&collective) {
                vec![("/small", 0..=SMALL, 1.0 / 2.0), ("/large", SMALL + 1..=usize::MAX, 1.0 / 1.2)]
            } else {
                vec![("", 0..=usize::MAX, 0.83)]
            };
            for (suffix, range, target) in ranges {
                let counts = |case: &Case| {
                    case.collective == collective && !case.rotate && range.contains(&case.bytes)
                };
                let counted = measurement.cases.iter().zip(&ratios).filter(|(case, _)| counts(case));
                let logs = Vec::from_iter(counted.map(|(_, ratio)| ratio.ln()));
                // A mean of the sizes that a filter has left would pass for that of all.
                if logs.len() == sizes().filter(|bytes| range.contains(bytes)).count() {
                    let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
                    let case = format!("{prefix}mean/{}{suffix}", collective.name());
                    Row::new(case, "faster MPI", mean, 1.0, "ratio").target(target).print();
                }
            }
        }
        Row::new(format!("{prefix}memory"), "limit", segment_bytes as f64 / ranks as f64 / MIB, 2.0, "MiB")
            .target(1.0)
            .print();
        Ok(())
    }

    fn heat(&self, ranks: usize) -> Result<()> {
        for side in [63, 255, 1023] {
            let case = format!("{}heat/{side}", prefix(ranks));
            if !case.contains(&self.filter) {
                continue;
            }
            let measurement = Measurement {
                plates: vec![side],
                cpus: self.cpus.clone(),
                rounds: 21,
                ..Measurement::default()
            };
            for peer in &self.peers {
                let mut answer = peer.measure(&measurement, ranks, peer.recipe.tunings[0])?;
                row(&case, peer.recipe.name, answer.times.remove(0)).print();
            }
        }
        Ok(())
    }

    fn shared(&self, ranks: usize) -> Result<()> {
        let cases = grid(
            &format!("{}shared/", prefix(ranks)),
            &[Bcast, Reduce, Allreduce],
            (21..=24).map(|power| 1 << power),
        );
        let Some(measurement) = self.measurement(cases, 9, 0.002) else { return Ok(()) };
        for (case, times) in measurement.cases.iter().zip(peers::measure_alone(&measurement, ranks)?.times) {
            row(&case.name, "ordinary slices", times).print();
        }
        Ok(())
    }

    fn crowded(&self, load: &str, ranks: usize) -> Result<()> {
        let prefix = format!("{load}/{ranks}/");
        let mut cases = grid(&prefix, &[Bcast, Reduce, Allreduce], [8, 256 << 10].into_iter());
        cases.push(Case::new(&prefix, Barrier, 0));
        // A batch spans several of the scheduler's time slices.
        let Some(measurement) = self.measurement(cases, 5, 0.01) else { return Ok(()) };
        for peer in &self.peers {
            best_rows(peer, &measurement, ranks, peer.recipe.crowded, 1)?
                .0
                .into_iter()
                .for_each(|row| row.target(1.0).print());
        }
        Ok(())
    }
}

fn grid(prefix: &str, collectives: &[Collective], sizes: impl Iterator<Item = usize> + Clone) -> Vec<Case> {
    collectives
        .iter()
        .flat_map(|&collective| sizes.clone().map(move |bytes| Case::new(prefix, collective, bytes)))
        .collect()
}

fn row(case: &str, peer: &str, times: Times) -> Row {
    // A virtual machine's cores move, which changes both times severalfold from round to round.
    // Separate medians could then come from different placements.
    let ratio =
        Sample::of(times.theirs.iter().zip(&times.ours).map(|(theirs, ours)| theirs / ours).collect());
    let ours = Sample::of(times.ours);
    Row::new(case, peer, ours, Sample { median: ours.median * ratio.median, ..ratio }, "µs")
}

/// For each case, the median run of the tuning that does best against us; and the size of our segment.
fn best_rows(
    peer: &Peer,
    measurement: &Measurement,
    ranks: usize,
    tunings: &[Tuning],
    runs: usize,
) -> Result<(Vec<Row>, u64)> {
    // By case, tuning and run.
    let mut rows = vec![vec![Vec::new(); tunings.len()]; measurement.cases.len()];
    let mut segment_bytes = 0;
    for _ in 0..runs {
        for (index, &tuning) in tunings.iter().enumerate() {
            let answer = peer.measure(measurement, ranks, tuning)?;
            segment_bytes = answer.segment_bytes;
            for ((rows, case), times) in rows.iter_mut().zip(&measurement.cases).zip(answer.times) {
                rows[index].push(row(&case.name, peer.recipe.name, times).note(tuning.0));
            }
        }
    }
    let by_ratio = |a: &Row, b: &Row| a.ratio().total_cmp(&b.ratio());
    let median = |mut rows: Vec<Row>| {
        rows.sort_by(by_ratio);
        rows.swap_remove(runs / 2)
    };
    let best = rows.into_iter().filter_map(|tunings| tunings.into_iter().map(median).max_by(by_ratio));
    Ok((best.collect(), segment_bytes))
}

/// Runs `work` while this process, which is not one of the ranks, spins on their CPUs.
fn beside_a_spinner(cpus: &[u32], work: impl FnOnce() -> Result<()>) -> Result<()> {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let spinner = scope.spawn(|| {
            affinity::bind(&cpus.iter().copied().collect::<CpuSet>())?;
            while !done.load(Relaxed) {
                std::hint::spin_loop();
            }
            Ok(())
        });
        let outcome = work();
        done.store(true, Relaxed);
        outcome.and(spinner.join().expect("spinning does not panic"))
    })
}
