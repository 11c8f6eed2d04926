//! Problems, the plan checker and stored files, as users meet them.

mod checker;
mod cores;
mod costs;
mod errors;
#[cfg(feature = "petgraph")]
mod petgraph;
mod stored;

use taskgraph::{Device, Error, Graph, Link, Machine, Problem};

/// A 4-core CPU of speed 2 with 100 bytes, feeding a GPU with 10, at 1 byte a second.
fn workstation() -> Machine {
    Machine::new()
        .with_device(Device::cpu("cpu0").with_cores(4).with_memory(100.0).with_speed(2.0))
        .with_device(Device::gpu("gpu0").with_cores(2).with_memory(10.0).with_speed(4.0).with_host("cpu0"))
        .with_network(Link::new(1.0))
}

fn build(describe: impl FnOnce(&mut Graph)) -> Result<Problem, Error> {
    let mut graph = Graph::new();
    describe(&mut graph);
    Problem::new(graph, workstation())
}
