//! The runner's engine on simulated machines.

mod fixed;
mod machine;
mod source;
mod workload;

use std::ops::Range;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bench_support::Row;
use runner::{Engine, Lesson, Model, Planner, Site, StoredProfiles};

use self::machine::{Clock, Simulator};
use self::source::Tasks;
use self::workload::{NAMES, Workload};
use crate::TARGET_TO_ONE_EACH;

const MACHINES: [u32; 4] = [16, 32, 64, 128];
const SEEDS: Range<u64> = 20..23;
/// How many of the best fixed choices the engine runs.
const FINALISTS: usize = 2;
const RUNS: [&str; 3] = ["first-run", "second-run", "third-run"];

/// The seconds of the run with this number, with these cores for the steps or else `"auto"`.
fn run(
    workload: &Rc<Workload>,
    choice: Option<&[u32]>,
    number: u64,
    lessons: &mut Vec<Lesson>,
) -> Result<f64> {
    let clock = Clock::new();
    let site = Box::new(Simulator::new(workload.clone(), clock.clone(), number));
    let model = Model::new(site.target(), lessons.iter().copied(), &StoredProfiles::default());
    let mut tasks = Tasks::new(workload, choice, &clock, lessons);
    let summary = Engine::plan(&mut tasks, site, model, Planner::default())?.simulate(&mut tasks, &*clock)?;
    ensure!(tasks.is_done(), "a simulated run ended early: {:?}", summary.error);
    Ok(clock.seconds.get())
}

/// For each of [`RUNS`], our seconds and the peer's.
fn compare(workload: Workload) -> Result<[[f64; 2]; 3]> {
    let workload = Rc::new(workload);
    let mut times = [[f64::INFINITY; 2]; 3];
    let mut lessons = Vec::new();
    for (number, [ours, _]) in (0..).zip(&mut times) {
        *ours = run(&workload, None, number, &mut lessons)?;
    }
    times[0][1] = run(&workload, Some(&vec![1; workload.steps.len()]), 0, &mut Vec::new())?;
    for choice in fixed::best(&workload, FINALISTS) {
        let mut lessons = Vec::new();
        run(&workload, Some(&choice), 0, &mut lessons)?;
        for (number, [_, theirs]) in (0..).zip(&mut times).skip(1) {
            *theirs = theirs.min(run(&workload, Some(&choice), number, &mut lessons)?);
        }
    }
    Ok(times)
}

pub fn measure(filter: &str) -> Result<()> {
    let cases = NAMES.into_iter().flat_map(|name| MACHINES.map(|cores| (name, cores)));
    let case = |name: &str, cores: u32, run: &str| format!("simulated/{run}/{name}/{cores}-cores");
    let is_wanted =
        |&(name, cores): &(&str, u32)| RUNS.iter().any(|run| case(name, cores, run).contains(filter));
    let mut all = Vec::new();
    for (name, cores) in cases.filter(is_wanted) {
        let seeds =
            SEEDS.map(|seed| compare(Workload::new(name, cores, seed))).collect::<Result<Vec<_>>>()?;
        for (number, run) in RUNS.into_iter().enumerate() {
            let times = seeds.iter().map(|times| times[number]);
            let [ours, theirs] = geometric_means(times.clone());
            let worst = times.clone().map(|[ours, theirs]| ours / theirs).fold(0.0, f64::max);
            let row = |peer| Row::new(case(name, cores, run), peer, ours, theirs, "s");
            // Against the best fixed choice, the target is for the mean of all cases.
            let row = if number == 0 {
                row("one core each").target(TARGET_TO_ONE_EACH)
            } else {
                row("best fixed choice")
            };
            row.note(format!("the worst seed's ratio is {worst:.2}")).print();
        }
        all.extend(seeds);
    }
    if all.len() == NAMES.len() * MACHINES.len() * SEEDS.count() {
        for (number, run) in RUNS.into_iter().enumerate().skip(1) {
            let [ours, theirs] = geometric_means(all.iter().map(|times| times[number]));
            Row::new(format!("simulated/mean/{run}"), "best fixed choice", ours, theirs, "s")
                .target(1.0)
                .print();
        }
    }
    Ok(())
}

/// Of our times and of the peer's, to a tenth of a second.
fn geometric_means(times: impl ExactSizeIterator<Item = [f64; 2]> + Clone) -> [f64; 2] {
    [0, 1].map(|side| {
        let mean = (times.clone().map(|both| both[side].ln()).sum::<f64>() / times.len() as f64).exp();
        (mean * 10.0).round() / 10.0
    })
}
