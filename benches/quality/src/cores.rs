//! Small problems whose tasks have ranges of cores.

use anyhow::Result;
use fastrand::Rng;
use taskgraph::{Device, Graph, Machine, Problem, TaskId};

use crate::Case;

const PROBLEMS: u64 = 16;

pub fn cases() -> Result<Vec<Case>> {
    let case = |seed| {
        Ok(Case {
            name: name(seed),
            family: None,
            problem: problem(seed)?,
            best_known: None,
            reference: None,
        })
    };
    (0..PROBLEMS).map(case).collect()
}

fn name(seed: u64) -> String {
    format!("{}-{}", ["plain", "memory", "limit", "two-cpus"][seed as usize % 4], seed / 4)
}

fn problem(seed: u64) -> Result<Problem> {
    let (mut rng, mut graph) = (Rng::with_seed(seed), Graph::new());
    let cpu = Device::cpu("cpu0").with_cores([8, 16][seed as usize / 4 % 2]);
    let machine: Machine = match seed % 4 {
        1 => [cpu.with_memory(32.0)].into_iter().collect(),
        3 => [cpu, Device::cpu("cpu1").with_cores(4).with_speed(1.5)].into_iter().collect(),
        _ => [cpu].into_iter().collect(),
    };
    graph.resource("db", 1);
    for number in 0..rng.usize(7..=10) {
        let mut task = graph.task(format!("t{number}"));
        task.cost(rng.u32(10..200).into()).memory(rng.u32(..12).into()).memory_per_core(rng.u32(..2).into());
        if rng.u8(..5) > 0 {
            let (min, max) = ([1, 1, 1, 2][rng.usize(..4)], [4, u32::MAX, u32::MAX][rng.usize(..3)]);
            task.cores_between(min, max).serial([0.02, 0.05, 0.1, 0.2, 0.4][rng.usize(..5)]);
        } else {
            task.cost(rng.u32(5..30).into());
        }
        task.holds("db", u32::from(seed % 4 == 2 && rng.u8(..3) == 0));
        for before in (0..number).filter(|_| rng.u8(..5) == 0) {
            task.after(TaskId::new(before));
        }
    }
    Ok(Problem::new(graph, machine)?)
}
