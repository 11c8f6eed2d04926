//! The executor beside Taskflow, oneTBB, StarPU, OpenMP and rayon. An argument keeps the cases that contain it.
//! `--bundle FOLDER` copies the peers there instead.

mod dynamic;
mod latency;
mod lu;
mod memory;
mod native;
mod rust;
mod shapes;
mod work;

use std::cell::{Cell, LazyCell};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bench_support::{Row, interleave, missing};

use crate::native::{Conversation, Helper};
use crate::rust::{Ours, Rayon};
use crate::shapes::Workload;
use crate::work::Slots;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Run a graph that is built once.
    Run,
    /// Build a graph, and run it.
    Once,
}

struct Timed {
    seconds: f64,
    /// How many threads ran tasks.
    threads: usize,
}

trait Contender {
    fn measure(&mut self, mode: Mode) -> Result<Timed>;
}

/// A family of cases, one for each shape.
#[derive(Clone, Copy)]
struct Family {
    name: &'static str,
    /// `None` for graphs with uneven costs.
    microseconds: Option<f64>,
    mode: Mode,
    warm_up: usize,
    rounds: usize,
    inline: bool,
    hog: bool,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    Peers(&'static [(&'static str, f64)]),
    EveryPeer(f64),
}

const EMPTY: Family = Family {
    name: "empty",
    microseconds: Some(0.0),
    mode: Mode::Run,
    warm_up: 3,
    rounds: 9,
    inline: true,
    hog: false,
    target: Target::Peers(&[("taskflow", 0.5)]),
};
const LONG: Family = Family {
    name: "10us",
    microseconds: Some(10.0),
    warm_up: 1,
    rounds: 3,
    target: Target::EveryPeer(1.03),
    ..EMPTY
};
const FAMILIES: [Family; 7] = [
    EMPTY,
    Family { name: "empty-on-workers", inline: false, target: Target::None, ..EMPTY },
    Family {
        name: "once",
        mode: Mode::Once,
        warm_up: 1,
        rounds: 7,
        target: Target::Peers(&[("taskflow", 1.5), ("rayon", 2.0)]),
        ..EMPTY
    },
    Family { name: "1us", microseconds: Some(1.0), warm_up: 2, rounds: 7, ..LONG },
    LONG,
    Family {
        name: "core-taken",
        microseconds: Some(3.0),
        hog: true,
        rounds: 9,
        target: Target::Peers(&[("taskflow", 1.03), ("onetbb", 1.03), ("starpu", 1.03), ("rayon", 1.05)]),
        ..LONG
    },
    Family { name: "uneven", microseconds: None, rounds: 7, target: Target::None, ..LONG },
];

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    if filter == "--hog" {
        return native::spin_until_input_ends();
    }
    if filter == "--bundle" {
        return native::bundle(std::env::args().nth(2).context("name the folder")?.as_ref());
    }
    let workers = executor::Executor::new()?.workers();
    let compiled = |name| Some((name, native::compile(name).inspect_err(|why| missing(name, why)).ok()?));
    let peers = LazyCell::new(|| Vec::from_iter(native::NAMES.into_iter().filter_map(compiled)));
    let pace = work::steps_per_microsecond();

    // First, while no dropped graph has left its memory for the next.
    for shape in shapes::EVEN {
        let case = format!("memory/{shape}");
        if case.contains(&filter) {
            memory::report(&case, &Workload::even(shape, 0))?;
        }
    }
    for family in FAMILIES {
        let shapes = if family.microseconds.is_some() { &shapes::EVEN[..] } else { &shapes::UNEVEN };
        for shape in shapes {
            let case = format!("{}/{shape}", family.name);
            if case.contains(&filter) {
                let load = match family.microseconds {
                    Some(microseconds) => Workload::even(shape, (microseconds * pace).round() as u32),
                    None => Workload::uneven(shape, workers, pace),
                };
                compare(&case, family, &load, &peers, workers, pace)?;
            }
        }
    }
    for case in dynamic::CASES.into_iter().filter(|case| case.contains(&filter)) {
        dynamic::compare(case, workers, pace)?;
    }
    for case in latency::CASES.into_iter().filter(|case| case.contains(&filter)) {
        latency::compare(case, pace)?;
    }
    if lu::CASE.contains(&filter) {
        lu::compare()?;
    }
    Ok(())
}

fn compare(
    case: &str,
    family: Family,
    load: &Workload,
    peers: &[(&'static str, PathBuf)],
    workers: usize,
    pace: f64,
) -> Result<()> {
    let slots = Slots::new(load.steps.len());
    let mut contenders: Vec<(&str, Box<dyn Contender>)> =
        vec![("ours", Box::new(Ours::new(load, &slots, family.inline)?))];
    // Without the caller's help only Taskflow is of interest, and the others would repeat their rows.
    for (name, program) in peers.iter().filter(|(name, _)| family.inline || *name == "taskflow") {
        contenders.push((name, Box::new(Conversation::with_graph(program, load, workers)?)));
    }
    if family.inline {
        contenders.push(("rayon", Box::new(Rayon::new(load, workers)?)));
    }
    let _hog = family.hog.then(Helper::hog).transpose()?;

    let names: Vec<_> = contenders.iter().map(|&(name, _)| name).collect();
    let threads = vec![Cell::new(0); names.len()];
    let mut timers = Vec::from_iter(contenders.iter_mut().zip(&threads).map(|((_, contender), threads)| {
        move || {
            // Lets the previous contender's workers fall asleep.
            std::thread::sleep(Duration::from_millis(3));
            let timed = contender.measure(family.mode)?;
            threads.set(timed.threads);
            Ok(timed.seconds * 1e9 / load.steps.len() as f64)
        }
    }));
    let mut timers: Vec<bench_support::Contender<'_>> = timers.iter_mut().map(|timer| timer as _).collect();
    interleave(family.warm_up, &mut timers)?;
    let samples = interleave(family.rounds, &mut timers)?;

    for (peer, name) in names.iter().enumerate().skip(1) {
        let mut note = format!("threads that ran tasks: {} and {}", threads[0].get(), threads[peer].get());
        if family.microseconds.is_none() {
            let mean =
                load.steps.iter().map(|&steps| f64::from(steps)).sum::<f64>() / load.steps.len() as f64;
            note += &format!("; lower bound {:.0}", load.least_share(workers) * mean / pace * 1e3);
        }
        let row = Row::new(case, *name, samples[0], samples[peer], "ns/task").note(note);
        match family.target {
            Target::Peers(targets) => {
                targets
                    .iter()
                    .filter(|(peer, _)| peer == name)
                    .fold(row, |row, &(_, ratio)| row.target(ratio))
                    .print();
            }
            Target::EveryPeer(ratio) => row.target(ratio).print(),
            Target::None => row.print(),
        }
    }
    Ok(())
}
