//! The FILE argument, and the options that choose its format and machine.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use formats::pipeline::{PerKind, Pipeline, TaskSpec};
use formats::{Format, Work};
use runner::Workflow;
use runner::machine::{Host, Request};
use taskgraph::{Graph, Link, Machine, Problem, limits};

use crate::terminal::label;

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub struct Args {
    /// A pipeline or task graph: JSON, TOML, WfFormat, DAX, DOT, STG, SAGA, CSV or matrix text
    pub file: PathBuf,
    /// FILE's format, where its extension does not tell
    #[arg(long, ignore_case = true, value_parser = format_names())]
    format: Option<Format>,
    /// Use this file's devices and links in place of FILE's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["devices", "bandwidth"])]
    machine: Option<PathBuf>,
    /// Use N one-core CPUs in place of FILE's devices
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=limits::DEVICES as i64))]
    devices: Option<u32>,
    /// The bandwidth between those CPUs, such as 100MB/s [default: FILE's network, or unlimited]
    #[arg(long, value_name = "RATE", requires = "devices", value_parser = formats::units::bandwidth)]
    bandwidth: Option<f64>,
    /// The cost of every task, such as 30s, for a graph that gives no costs
    #[arg(long, value_name = "TIME", value_parser = formats::units::seconds)]
    cost: Option<f64>,
    /// If FILE has no devices, give this machine a CPU device per NUMA node (numa) or kind of core (kind)
    #[arg(long, value_name = "BY", default_value = "none", conflicts_with_all = ["machine", "devices"])]
    pub split: topo::Split,
}

fn format_names() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name())).try_map(|name| name.parse())
}

/// FILE as read, before this machine is looked at or a pipeline is expanded.
#[derive(Debug)]
pub struct Input {
    pub work: Work,
    /// The machine that the options or the file describe; `None` means this one.
    pub machine: Option<Machine>,
    /// The file's `network`, for devices that come from elsewhere.
    pub network: Option<Link>,
}

impl Args {
    /// Reads FILE, and prints its warning.
    pub fn read(&self) -> Result<Input> {
        let listed = self.machine.as_ref().map(formats::read_machine).transpose()?;
        let mut document = match self.format.or_else(|| Format::of_path(&self.file)) {
            Some(format) => formats::read_as(&self.file, format)?,
            None if self.file.exists() && !self.file.is_dir() => {
                let names: Vec<_> = Format::ALL.iter().map(|format| format.name()).collect();
                let (file, names) = (self.file.display(), names.join(", "));
                bail!("{file}: the extension does not tell the format; give --format, one of {names}")
            }
            None => formats::read(&self.file)?,
        };
        if let Some(seconds) = self.cost {
            document.assume_costs(seconds);
        }
        if let Some(warning) = &document.warning {
            eprintln!("warning: {}: {warning}", self.file.display());
        }
        let identical = self.devices.map(|count| {
            let network = self.bandwidth.map(Link::new).or(document.network);
            Machine::identical(count as usize).with_network(network.unwrap_or_default())
        });
        let described = listed.iter().chain(&document.machine).flat_map(Machine::devices);
        let kinds: HashSet<_> = described.map(|device| device.kind().to_owned()).collect();
        let machine = listed.or(identical).or(document.machine);
        if let Work::Pipeline(pipeline) = &document.work
            && let Some(warning) = unknown_kinds(pipeline, &kinds)
        {
            eprintln!("warning: {}: {warning}", self.file.display());
        }
        Ok(Input { work: document.work, machine, network: document.network })
    }

    /// The real path of every file that [`Self::read`] opens, none of which may be written over.
    pub fn files(&self) -> Vec<PathBuf> {
        let named = self.machine.iter().map(|path| (path, None)).chain([(&self.file, self.format)]);
        let files = named.flat_map(|(path, format)| {
            let companions = format.or_else(|| Format::of_path(path)).map(|format| format.companions(path));
            companions.into_iter().flatten().chain([path.clone()])
        });
        files.filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// The problem that FILE and the options describe.
    pub fn problem(&self) -> Result<Problem> {
        self.problem_on(None)
    }

    /// The same, on a cluster's machine if there is one.
    pub fn problem_on(&self, cluster: Option<Machine>) -> Result<Problem> {
        Ok(self.problem_and_workflow(cluster)?.0)
    }

    /// The problem and, if FILE is a pipeline, its tasks after fan-out.
    pub fn problem_and_commands(&self, cluster: Option<Machine>) -> Result<(Problem, Vec<TaskSpec>)> {
        let (problem, workflow) = self.problem_and_workflow(cluster)?;
        let specs = workflow.iter().flat_map(|flow| (0..flow.len()).map(|task| flow.spelled_out(task)));
        Ok((problem, specs.collect::<Result<_, _>>().with_context(|| self.file.display().to_string())?))
    }

    fn problem_and_workflow(&self, cluster: Option<Machine>) -> Result<(Problem, Option<Workflow>)> {
        let Input { work, machine, network } = self.read()?;
        let network = network.unwrap_or_default();
        let target = match (cluster, machine) {
            (Some(cluster), machine) => crate::cluster::target(cluster.with_network(network), machine),
            (None, Some(machine)) => machine.into(),
            (None, None) => this_machine(self.split)?.with_network(network).into(),
        };
        match work {
            Work::Graph(graph) => Ok((self.place(graph, target.machine)?, None)),
            Work::Pipeline(pipeline) => Workflow::new(pipeline, &self.file)
                .and_then(|workflow| Ok((runner::problem(&workflow, target)?, Some(workflow))))
                .with_context(|| self.file.display().to_string()),
        }
    }

    /// Checks FILE's graph against a machine, and names FILE in any error.
    pub fn place(&self, graph: Graph, machine: Machine) -> Result<Problem> {
        Problem::new(graph, machine).with_context(|| self.file.display().to_string())
    }
}

/// A kind may be any word, so a misspelt one is no error, and its command or booking would go unused.
fn unknown_kinds(pipeline: &Pipeline, described: &HashSet<String>) -> Option<String> {
    fn keys<T>(value: &Option<PerKind<T>>) -> &[(String, T)] {
        if let Some(PerKind::Table(entries)) = value { entries } else { &[] }
    }
    let used = pipeline.tasks.iter().flat_map(|task| {
        let run = task.run.iter().map(|(kind, _)| (kind, "run"));
        let cores = keys(&task.cores).iter().map(|(kind, _)| (kind, "cores"));
        let memory = keys(&task.memory).iter().map(|(kind, _)| (kind, "memory"));
        run.chain(cores).chain(memory).map(move |(kind, key)| (kind, key, &task.name))
    });
    let mut seen = HashSet::new();
    let unknown: Vec<_> = used
        .filter(|(kind, ..)| !["cpu", "gpu", "host"].contains(&kind.as_str()) && !described.contains(*kind))
        .filter(|(kind, ..)| seen.insert(*kind))
        .take(5)
        .map(|(kind, key, task)| format!("`{}` in `{key}` of task `{}`", label(kind, 40), label(task, 60)))
        .collect();
    let usual = "the usual keys are `cpu`, `gpu` and `host`";
    (!unknown.is_empty()).then(|| format!("no device has the kind {}; {usual}", unknown.join(", ")))
}

fn this_machine(split: topo::Split) -> Result<Machine> {
    let host = Host::discover(&Request { split, ..Request::default() })
        .context("cannot look at this machine; give --devices or --machine")?;
    host.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(host.machine())
}
