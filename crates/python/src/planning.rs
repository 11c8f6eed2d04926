//! Problems and their plans.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use hetsched::taskgraph::{self, NamedPlan, Options, Scheduler};
use hetsched::{critical_path, formats, heft};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::arrays::Arrays;
use crate::boundary::{bad_input, in_background};
use crate::input::Machine;

const ALGORITHMS: [(&str, &(dyn Scheduler + Sync)); 5] = [
    ("best", &heft::Best),
    ("heft", &heft::Heft),
    ("cpop", &heft::Cpop),
    ("peft", &heft::Peft),
    ("simple", &heft::Simple),
];

#[pyclass(frozen)]
#[derive(Debug)]
pub struct Problem(Arc<taskgraph::Problem>);

impl From<taskgraph::Problem> for Problem {
    fn from(problem: taskgraph::Problem) -> Self {
        Self(Arc::new(problem))
    }
}

#[pymethods]
impl Problem {
    #[staticmethod]
    fn from_arrays(
        py: Python<'_>,
        machine: &Machine,
        costs: PyBackedBytes,
        by_device: bool,
        edges: PyBackedBytes,
        sizes: PyBackedBytes,
    ) -> PyResult<Self> {
        let (arrays, machine) = (Arrays { costs, by_device, edges, sizes }, machine.0.clone());
        in_background(py, move |_| {
            taskgraph::Problem::new(arrays.graph(&machine)?, machine).map(Self::from).map_err(bad_input)
        })
    }

    #[getter]
    fn costs_are_assumed(&self) -> bool {
        self.0.costs_are_assumed()
    }

    fn write(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let problem = self.0.clone();
        in_background(py, move |_| Ok(formats::write::json(std::fs::File::create(path)?, &problem, &[])?))
    }

    fn plan(&self, py: Python<'_>, algorithm: &str, budget: Option<f64>, seed: u64) -> PyResult<Plan> {
        let Some(&(_, scheduler)) = ALGORITHMS.iter().find(|(name, _)| name.eq_ignore_ascii_case(algorithm))
        else {
            let names = ALGORITHMS.map(|(name, _)| name).join(", ");
            return Err(bad_input(format!("unknown algorithm `{algorithm}`; choose from {names}")));
        };
        let problem = self.0.clone();
        in_background(py, move |abandoned| {
            let start = Instant::now();
            let is_spent = || budget.is_some_and(|budget| start.elapsed().as_secs_f64() >= budget);
            let stop = || abandoned.load(Ordering::Relaxed) || is_spent();
            let options = Options::new().with_seed(seed);
            let options = if budget.is_some() { options.until(&stop) } else { options.with_stop(&stop) };
            let plan = scheduler.schedule(&problem, &options).map_err(bad_input)?;
            let plan = if problem.costs_are_assumed() { plan.on_assumed_costs() } else { plan };
            Ok(Plan(Arc::new(Planned { problem, plan, bounded: OnceLock::new() })))
        })
    }

    /// What is wrong with a plan in JSON.
    fn violations(&self, py: Python<'_>, plan: String) -> PyResult<Vec<String>> {
        let problem = self.0.clone();
        in_background(py, move |_| {
            let plan: NamedPlan<'_> =
                serde_json::from_str(&plan).map_err(|error| bad_input(format!("not a plan: {error}")))?;
            Ok(violations(&problem, &plan))
        })
    }

    fn violations_in_file(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
        let problem = self.0.clone();
        in_background(py, move |_| Ok(violations(&problem, &formats::read_plan(path).map_err(bad_input)?)))
    }
}

fn violations(problem: &taskgraph::Problem, plan: &NamedPlan<'_>) -> Vec<String> {
    let found =
        plan.resolve(problem).map_or_else(|violation| vec![violation], |plan| plan.violations(problem));
    found.iter().map(ToString::to_string).collect()
}

#[derive(Debug)]
struct Planned {
    problem: Arc<taskgraph::Problem>,
    plan: taskgraph::Plan,
    bounded: OnceLock<taskgraph::Plan>,
}

impl Planned {
    /// The plan with its lower bound, which can cost more than a list scheduler and so waits until it is wanted.
    fn bounded(&self) -> &taskgraph::Plan {
        if self.plan.lower_bound() > 0.0 {
            return &self.plan;
        }
        self.bounded.get_or_init(|| {
            let (problem, makespan) = (&self.problem, self.plan.makespan());
            let known = critical_path::lower_bound(problem);
            self.plan.clone().with_lower_bound(critical_path::refined_bound(
                problem,
                known,
                makespan,
                &Options::new(),
            ))
        })
    }
}

#[pyclass(frozen)]
#[derive(Debug)]
pub struct Plan(Arc<Planned>);

impl Plan {
    fn with_bound<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: fn(&taskgraph::Problem, &taskgraph::Plan) -> PyResult<T>,
    ) -> PyResult<T> {
        let planned = self.0.clone();
        in_background(py, move |_| work(&planned.problem, planned.bounded()))
    }
}

#[pymethods]
impl Plan {
    #[getter]
    fn algorithm(&self) -> &str {
        self.0.plan.algorithm()
    }

    #[getter]
    fn makespan(&self) -> f64 {
        self.0.plan.makespan()
    }

    fn lower_bound(&self, py: Python<'_>) -> PyResult<f64> {
        self.with_bound(py, |_, plan| Ok(plan.lower_bound()))
    }

    fn is_optimal(&self, py: Python<'_>) -> PyResult<bool> {
        self.with_bound(py, |_, plan| Ok(plan.is_optimal()))
    }

    /// Name, device, start and end, in the order of the input.
    fn tasks(&self) -> Vec<(&str, &str, f64, f64)> {
        let Planned { problem, plan, .. } = &*self.0;
        let placed = problem.tasks().zip(plan.placements());
        placed
            .map(|(task, at)| {
                (problem.task_name(task), problem.machine()[at.device].name(), at.start, at.end)
            })
            .collect()
    }

    /// The cores of each of those.
    fn cores(&self) -> Vec<u32> {
        let Planned { problem, plan, .. } = &*self.0;
        problem.tasks().zip(plan.placements()).map(|(task, at)| at.needs(problem, task).cores).collect()
    }

    fn json(&self, py: Python<'_>) -> PyResult<String> {
        self.with_bound(py, |problem, plan| serde_json::to_string(&plan.named(problem)).map_err(bad_input))
    }

    fn svg(&self, py: Python<'_>) -> PyResult<String> {
        self.with_bound(py, |problem, plan| {
            let chain: Vec<_> =
                heft::Chain::new(problem, plan).steps().iter().map(|step| step.task).collect();
            let mut svg = Vec::new();
            formats::write::plan_svg(&mut svg, problem, plan, &chain)?;
            Ok(String::from_utf8(svg)?)
        })
    }
}
