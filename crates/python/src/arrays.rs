//! A graph from the bytes of NumPy arrays. The stable ABI of Python 3.9 has no buffers.

use std::fmt::Write;

use hetsched::taskgraph::{Graph, Machine, TaskId, limits};
use pyo3::PyResult;
use pyo3::pybacked::PyBackedBytes;

use crate::boundary::bad_input;

pub struct Arrays {
    /// `f64`s: one a task, or a row a task with one for each device.
    pub costs: PyBackedBytes,
    pub by_device: bool,
    /// Pairs of `i64`s.
    pub edges: PyBackedBytes,
    /// An `f64` for each edge, or none at all.
    pub sizes: PyBackedBytes,
}

impl Arrays {
    pub fn graph(&self, machine: &Machine) -> PyResult<Graph> {
        let columns = if self.by_device { machine.devices().len().max(1) } else { 1 };
        let rows = self.costs.as_chunks().0.chunks_exact(columns);
        let (tasks, edges) = (rows.len(), self.edges.as_chunks().0.chunks_exact(2));
        limits::check(tasks, edges.len(), machine.devices().len()).map_err(bad_input)?;

        let (mut graph, mut name) = (Graph::new(), String::new());
        for (number, row) in rows.enumerate() {
            name.clear();
            let _ = write!(name, "{number}");
            let (mut task, costs) = (graph.task(&name), row.iter().copied().map(f64::from_ne_bytes));
            if !self.by_device {
                task.cost(f64::from_ne_bytes(row[0]));
            } else if costs.clone().all(|cost| cost != f64::INFINITY) {
                task.costs(costs);
            } else {
                let able = machine.devices().iter().zip(costs).filter(|&(_, cost)| cost != f64::INFINITY);
                task.only_on(able.clone().map(|(device, _)| device.name()));
                able.for_each(|(device, cost)| _ = task.cost_on(device.name(), cost));
            }
        }
        let mut sizes = self.sizes.as_chunks().0.iter().copied().map(f64::from_ne_bytes);
        for (edge, ends) in edges.enumerate() {
            let task = |end: usize| {
                let number = i64::from_ne_bytes(ends[end]);
                let known = usize::try_from(number).ok().filter(|&number| number < tasks);
                let unknown =
                    || bad_input(format!("edge {edge} names task {number}, and there are {tasks}, from 0"));
                known.map(TaskId::new).ok_or_else(unknown)
            };
            graph.edge(task(0)?, task(1)?, sizes.next().unwrap_or(0.0));
        }
        Ok(graph)
    }
}
