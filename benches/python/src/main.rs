//! What planning from Python costs, beside the same call in Rust and beside SAGA.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{release_binary, root, run};
use bench_support::{Row, interleave, missing, peers, seconds};
use hetsched::heft::{Best, Heft};
use hetsched::taskgraph::{Graph, Link, Machine, Problem, Scheduler, TaskId};

const DEVICES: usize = 8;
const LAYER: usize = 100;
const SAGA: &str = "anrg-saga==2.0.2";

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let Ok(environment) = peers::pip("saga", &[SAGA, "maturin"]).inspect_err(|error| missing("SAGA", error))
    else {
        return Ok(());
    };
    let python = install_wheel(&environment)?;
    for (algorithm, scheduler) in [("heft", &Heft as &dyn Scheduler), ("best", &Best)] {
        if format!("arrays/{algorithm}").contains(&filter) {
            beside_rust(&python, algorithm, scheduler)?;
        }
        if format!("networkx/{algorithm}").contains(&filter) {
            beside_saga(&python, algorithm)?;
        }
    }
    Ok(())
}

/// Gives the environment's Python.
fn install_wheel(environment: &Path) -> Result<PathBuf> {
    let wheels = tempfile::tempdir()?;
    let binary = std::env::var_os("HETSCHED_BINARY").map_or_else(release_binary, |path| Ok(path.into()))?;
    let mut build = Command::new(environment.join("bin/maturin"));
    build.args(["build", "--quiet", "--release", "--out"]).arg(wheels.path());
    run(build.current_dir(root()).env("HETSCHED_BINARY", binary))?;
    let wheel = wheels.path().read_dir()?.next().context("maturin made no wheel")??.path();
    run(Command::new(environment.join("bin/pip"))
        .args(["install", "--quiet", "--force-reinstall"])
        .arg(wheel))?;
    Ok(environment.join("bin/python"))
}

fn beside_rust(python: &Path, algorithm: &str, scheduler: &dyn Scheduler) -> Result<()> {
    let arrays = Arrays::new(100_000);
    let (mut interpreter, expected) = (Interpreter::start(python, &arrays)?, arrays.plan(scheduler)?);
    let mut in_python = || {
        let (seconds, makespan) = interpreter.plan("arrays", algorithm)?;
        ensure!(makespan == expected, "Python planned {makespan}, and Rust {expected}");
        Ok(seconds)
    };
    in_python()?;
    let times = interleave(9, &mut [&mut in_python, &mut || seconds(|| arrays.plan(scheduler))])?;
    Row::new(format!("arrays/{algorithm}"), "rust", times[0], times[1], "s").target(1.5).print();
    Ok(())
}

fn beside_saga(python: &Path, algorithm: &str) -> Result<()> {
    let interpreter = RefCell::new(Interpreter::start(python, &Arrays::new(1000))?);
    let makespans = [Cell::new(0.0), Cell::new(0.0)];
    let time = |side: usize, contender| {
        let (seconds, makespan) = interpreter.borrow_mut().plan(contender, algorithm)?;
        makespans[side].set(makespan);
        Ok(seconds)
    };
    let (mut ours, mut theirs) = (|| time(0, "networkx"), || time(1, "saga"));
    interleave(1, &mut [&mut ours, &mut theirs])?;
    let times = interleave(3, &mut [&mut ours, &mut theirs])?;
    let note = format!("its makespan is {:.3} of SAGA's", makespans[0].get() / makespans[1].get());
    let row = Row::new(format!("networkx/{algorithm}"), "SAGA's HEFT", times[0], times[1], "s").note(note);
    if algorithm == "heft" { row.target(0.01) } else { row }.print();
    Ok(())
}

struct Arrays {
    costs: Vec<f64>,
    edges: Vec<[usize; 2]>,
    sizes: Vec<f64>,
}

impl Arrays {
    fn new(tasks: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let costs = (0..tasks).map(|_| 1.0 + 19.0 * random.f64()).collect();
        let mut edges = Vec::new();
        for task in LAYER..tasks {
            let above = (task / LAYER - 1) * LAYER;
            edges.extend(
                random.choose_multiple(above..above + LAYER, 3).into_iter().map(|parent| [parent, task]),
            );
        }
        Self { costs, sizes: edges.iter().map(|_| 20.0 * random.f64()).collect(), edges }
    }

    /// Gives the makespan.
    fn plan(&self, scheduler: &dyn Scheduler) -> Result<f64> {
        let mut graph = Graph::new();
        for (task, &cost) in self.costs.iter().enumerate() {
            graph.task(task.to_string()).cost(cost);
        }
        for (&[from, to], &bytes) in self.edges.iter().zip(&self.sizes) {
            graph.edge(TaskId::new(from), TaskId::new(to), bytes);
        }
        let problem = Problem::new(graph, Machine::identical(DEVICES).with_network(Link::new(1.0)))?;
        Ok(scheduler.plan(&problem)?.makespan())
    }
}

/// `timed.py`, with one graph loaded.
struct Interpreter {
    process: Child,
    answers: BufReader<ChildStdout>,
    _graph: tempfile::NamedTempFile,
}

impl Interpreter {
    fn start(python: &Path, Arrays { costs, edges, sizes }: &Arrays) -> Result<Self> {
        let graph = tempfile::NamedTempFile::new()?;
        let json = serde_json::json!({ "costs": costs, "edges": edges, "sizes": sizes, "devices": DEVICES });
        std::fs::write(&graph, json.to_string())?;
        let mut command = Command::new(python);
        command.arg(root().join("benches/python/timed.py")).arg(graph.path());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(process.stdout.take().context("no pipe")?);
        Ok(Self { process, answers, _graph: graph })
    }

    /// Gives the seconds that it took, and the makespan.
    fn plan(&mut self, contender: &str, algorithm: &str) -> Result<(f64, f64)> {
        writeln!(self.process.stdin.as_ref().context("no pipe")?, "{contender} {algorithm}")?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).context("timed.py gave no answer")
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.process.wait();
    }
}
