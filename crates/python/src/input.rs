//! Files and machines, before they are put together.

use std::path::PathBuf;

use hetsched::formats::{self, Format, Work};
use hetsched::taskgraph::{self, Link, limits};
use pyo3::prelude::*;

use crate::boundary::{bad_input, in_background};
use crate::planning::Problem;

#[pyclass(frozen)]
#[derive(Debug)]
pub struct Machine(pub taskgraph::Machine);

#[pymethods]
impl Machine {
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        in_background(py, move |_| formats::read_machine(path).map(Self).map_err(bad_input))
    }

    #[staticmethod]
    fn identical(count: usize, bandwidth: Option<&str>) -> PyResult<Self> {
        limits::check(0, 0, count).map_err(bad_input)?;
        let bandwidth = bandwidth.map(formats::units::bandwidth).transpose().map_err(bad_input)?;
        Ok(Self(
            taskgraph::Machine::identical(count).with_network(bandwidth.map(Link::new).unwrap_or_default()),
        ))
    }

    #[getter]
    fn device_count(&self) -> usize {
        self.0.devices().len()
    }
}

#[pyclass]
#[derive(Debug)]
pub struct Document {
    document: formats::Document<pipeline::Pipeline>,
    /// The file that errors name, if it came from one.
    path: Option<PathBuf>,
}

#[pymethods]
impl Document {
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf, format: Option<String>) -> PyResult<Self> {
        in_background(py, move |_| {
            let document = match format {
                Some(name) => name.parse().and_then(|format| pipeline::read_as(&path, format)),
                None => pipeline::read(&path),
            };
            Ok(Self { document: document.map_err(bad_input)?, path: Some(path) })
        })
    }

    /// Errors leave out the line and column, since the user never saw this text.
    #[staticmethod]
    fn from_json(py: Python<'_>, text: String) -> PyResult<Self> {
        in_background(py, move |_| {
            let document =
                pipeline::parse(&text, Format::Json).map_err(|error| bad_input(error.message()))?;
            Ok(Self { document, path: None })
        })
    }

    #[getter]
    fn warning(&self) -> Option<&str> {
        self.document.warning.as_deref()
    }

    #[getter]
    fn is_pipeline(&self) -> bool {
        matches!(self.document.work, Work::Pipeline(_))
    }

    fn machine(&self) -> Option<Machine> {
        self.document.machine.clone().map(Machine)
    }

    /// A machine from elsewhere, joined by this file's `network` if it has one.
    fn with_own_network(&self, machine: &Machine) -> Machine {
        Machine(machine.0.clone().with_network(self.document.network.unwrap_or(machine.0.network())))
    }

    fn assume_costs(&mut self, seconds: f64) {
        self.document.assume_costs(seconds);
    }

    /// Moves the tasks onto a machine, and leaves none here.
    fn place(&mut self, py: Python<'_>, machine: &Machine) -> PyResult<Problem> {
        let Work::Graph(graph) = &mut self.document.work else {
            return Err(bad_input("this is a pipeline of commands, and not a graph"));
        };
        let (graph, machine) = (std::mem::take(graph), machine.0.clone());
        let file = self.path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default();
        in_background(py, move |_| {
            taskgraph::Problem::new(graph, machine)
                .map(Problem::from)
                .map_err(|error| bad_input(format!("{file}{error}")))
        })
    }
}
