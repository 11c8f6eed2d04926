//! The planner benchmarks' problems and peers.

pub mod peers;

use fastrand::Rng;
use taskgraph::{Device, Graph, Link, Machine, Problem, TaskId};

const DEVICES: usize = 8;

/// A shape of graph on a kind of machine.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// `shape/devices`.
    pub name: &'static str,
    wide: bool,
    cores: u32,
    memory: bool,
    /// Whether devices differ only in speed. Otherwise each task has its own cost on each.
    by_speed: bool,
}

/// Every workload that is measured.
pub const WORKLOADS: [Workload; 5] = [
    Workload { name: "layered/one-core", wide: false, cores: 1, memory: false, by_speed: false },
    Workload { name: "layered/many-core", wide: false, cores: 16, memory: false, by_speed: false },
    Workload { name: "wide/one-core", wide: true, cores: 1, memory: false, by_speed: false },
    Workload { name: "wide/many-core", wide: true, cores: 16, memory: false, by_speed: false },
    Workload { name: "wide/many-core-memory", wide: true, cores: 16, memory: true, by_speed: false },
];

/// The workloads that SAGA can describe.
pub const BY_SPEED: [Workload; 2] = [
    Workload { name: "layered/by-speed", by_speed: true, ..WORKLOADS[0] },
    Workload { name: "wide/by-speed", by_speed: true, ..WORKLOADS[2] },
];

impl Workload {
    /// The same problem for the same size, every time.
    pub fn problem(self, tasks: usize) -> Problem {
        let (mut rng, mut graph) = (Rng::with_seed(1), Graph::new());
        let width = if self.wide { tasks / 4 } else { 100 };
        for index in 0..tasks {
            let mut task = graph.task(format!("t{index}"));
            let typical = 1.0 + 19.0 * rng.f64();
            if self.by_speed {
                task.cost(typical);
            } else {
                task.costs([(); DEVICES].map(|()| typical * (0.5 + rng.f64())));
            }
            if self.cores > 1 {
                task.cores([1, 1, 2, 4, 8][rng.usize(..5)]);
            }
            if self.memory {
                task.memory((16e9 * rng.f64()).round());
            }
            if let Some(layer) = (index / width).checked_sub(1) {
                for _ in 0..3 {
                    graph.edge(
                        TaskId::new(layer * width + rng.usize(..width)),
                        TaskId::new(index),
                        20.0 * rng.f64(),
                    );
                }
            }
        }
        let device = |index| {
            let speed = if self.by_speed { 1.0 + 0.25 * index as f64 } else { 1.0 };
            let memory = if self.memory { 40e9 } else { f64::INFINITY };
            Device::cpu(format!("d{index}")).with_cores(self.cores).with_memory(memory).with_speed(speed)
        };
        let machine = (0..DEVICES).map(device).collect::<Machine>().with_network(Link::new(1.0));
        Problem::new(graph, machine).expect("layers have no cycle")
    }
}
