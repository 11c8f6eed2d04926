//! The FILE argument, and the options that choose its format and machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ::pipeline::{PerKind, Pipeline, TaskSpec};
use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use formats::{Format, Work};
use runner::{Description, Hardware, Inspection, SiteChoice, StateLoader};
use taskgraph::{Link, Machine, Plan, Problem, limits};

use crate::pipeline::{self, OverrideArgs};
use crate::terminal::{label, warn};

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub struct Args {
    /// A pipeline or task graph: JSON, TOML, WfFormat, DAX, DOT, STG, SAGA, CSV or matrix text
    #[arg(default_value = pipeline::DEFAULT_FILE)]
    pub file: PathBuf,
    #[command(flatten)]
    pub overrides: OverrideArgs,
    /// FILE's format, where its extension does not tell
    #[arg(long, ignore_case = true, value_parser = format_names())]
    format: Option<Format>,
    /// Use this file's devices, links and named limits in place of FILE's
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
    pub work: Work<Pipeline>,
    /// The machine that the options or the file describe; `None` means this one.
    pub machine: Option<Machine>,
    /// The file's `network`, for devices that come from elsewhere.
    pub network: Option<Link>,
}

impl Args {
    /// Reads FILE, and prints its warning.
    pub fn read(&self) -> Result<Input> {
        pipeline::check_default(&self.file)?;
        let listed = self.machine.as_ref().map(formats::read_machine).transpose()?;
        let mut document = match self.format.or_else(|| Format::of_path(&self.file)) {
            Some(format) => ::pipeline::read_as(&self.file, format)?,
            None if self.file.exists() && !self.file.is_dir() => {
                let names: Vec<_> = Format::ALL.iter().map(|format| format.name()).collect();
                let (file, names) = (self.file.display(), names.join(", "));
                bail!("{file}: the extension does not tell the format; give --format, one of {names}")
            }
            None => ::pipeline::read(&self.file)?,
        };
        if let Some(path) = &self.machine {
            replace_limits(&mut document.work, &limits_of(&::pipeline::read(path)?.work));
        }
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
        let unknown = match &document.work {
            Work::Pipeline(pipeline) => unknown_kinds(kinds_of(pipeline), &kinds),
            Work::Graph(_) => {
                unknown_kinds(document.kinds.iter().map(|(kind, key, task)| (kind, *key, task)), &kinds)
            }
        };
        if let Some(warning) = unknown {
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

    /// All of this machine, divided as the options say.
    pub fn hardware(&self) -> Hardware {
        Hardware { split: self.split, ..Hardware::default() }
    }

    /// FILE as a problem for this machine, unless it or the options describe devices.
    pub fn load_here(&self) -> Result<Loaded> {
        self.load(&SiteChoice::Here(self.hardware()))
    }

    /// FILE as a problem for a site, unless it or the options describe devices.
    pub fn load(&self, site: &SiteChoice) -> Result<Loaded> {
        let (stored, file) = (StateLoader::of(&self.file), || self.file.display().to_string());
        let Input { work, machine, network } = self.read()?;
        let target = site.target(machine, network, &mut warn).map_err(|error| match error {
            runner::Error::Machine(_) => {
                anyhow::anyhow!("{error}; --devices or --machine plans for another machine")
            }
            error => error.into(),
        })?;
        match work {
            Work::Graph(graph) => {
                let problem = Problem::new(graph, target.machine).with_context(file)?;
                Ok(Loaded { problem: self.overrides.apply_to(problem).with_context(file)?, pipeline: None })
            }
            Work::Pipeline(pipeline) => {
                let mut inspection =
                    Inspection::new(pipeline, stored, &self.overrides.overrides()).with_context(file)?;
                let (problem, description) = inspection.problem(target).with_context(file)?;
                pipeline::print_warnings(&mut inspection);
                Ok(Loaded { problem, pipeline: Some((inspection, description)) })
            }
        }
    }
}

/// FILE as a problem.
#[derive(Debug)]
pub struct Loaded {
    pub problem: Problem,
    /// What the problem was made from, if FILE is a pipeline.
    pub pipeline: Option<(Inspection, Description)>,
}

impl Loaded {
    pub fn description(&self) -> Option<&Description> {
        self.pipeline.as_ref().map(|(_, description)| description)
    }

    /// A pipeline's plan as a run would have it. See [`Description::refine`].
    pub fn refine(&self, plan: Plan, may_reorder: bool) -> Plan {
        self.mark_assumed(match self.description() {
            Some(description) if may_reorder => description.refine(&self.problem, plan),
            _ => plan,
        })
    }

    /// Keeps a plan from being called optimal if its costs were assumed, or are a pipeline's guesses.
    pub fn mark_assumed(&self, plan: Plan) -> Plan {
        let is_guess = self.description().is_some_and(|description| !description.informed);
        if is_guess || self.problem.costs_are_assumed() { plan.on_assumed_costs() } else { plan }
    }

    /// A pipeline's tasks after fan-out; none for a graph.
    pub fn commands(&mut self) -> Result<Vec<TaskSpec>> {
        let spelled = self.pipeline.as_mut().map(|(inspection, _)| inspection.spelled_out()).transpose()?;
        Ok(spelled.map_or(Vec::new(), |pipeline| pipeline.tasks))
    }

    /// Refuses a file that is to be written, if the pipeline uses it.
    pub fn refuse_to_overwrite(&mut self, path: &Path) -> Result<()> {
        Ok(self.pipeline.iter_mut().try_for_each(|(inspection, _)| inspection.refuse_to_overwrite(path))?)
    }
}

fn limits_of(work: &Work<Pipeline>) -> Vec<(String, u32)> {
    match work {
        Work::Pipeline(pipeline) => pipeline.resources.clone(),
        Work::Graph(graph) => graph.resources().map(|(name, units)| (name.to_owned(), units)).collect(),
    }
}

/// A graph has all the limits that its tasks hold, so it gains none. A pipeline may leave one to its machine.
fn replace_limits(work: &mut Work<Pipeline>, limits: &[(String, u32)]) {
    for (name, units) in limits {
        match work {
            Work::Pipeline(pipeline) => {
                pipeline.resources.retain(|(own, _)| own != name);
                pipeline.resources.push((name.clone(), *units));
            }
            Work::Graph(graph) => {
                if graph.resources().any(|(own, _)| own == name) {
                    graph.resource(name, *units);
                }
            }
        }
    }
}

/// Each kind of device that a task names, with the key and the task.
fn kinds_of(pipeline: &Pipeline) -> impl Iterator<Item = (&String, &'static str, &String)> {
    fn keys<T>(value: &Option<PerKind<T>>) -> &[(String, T)] {
        if let Some(PerKind::Table(entries)) = value { entries } else { &[] }
    }
    pipeline.tasks.iter().flat_map(|task| {
        let run = task.run.iter().map(|(kind, _)| (kind, "run"));
        let cores = keys(&task.cores).iter().map(|(kind, _)| (kind, "cores"));
        let memory = keys(&task.memory).iter().map(|(kind, _)| (kind, "memory"));
        run.chain(cores).chain(memory).map(move |(kind, key)| (kind, key, &task.name))
    })
}

/// A kind may be any word, so a misspelt one is no error, and its command or booking would go unused.
fn unknown_kinds<'a>(
    used: impl Iterator<Item = (&'a String, &'static str, &'a String)>,
    described: &HashSet<String>,
) -> Option<String> {
    let mut seen = HashSet::new();
    let unknown: Vec<_> = used
        .filter(|(kind, ..)| !["cpu", "gpu", "host"].contains(&kind.as_str()) && !described.contains(*kind))
        .filter(|(kind, ..)| seen.insert(*kind))
        .take(5)
        .map(|(kind, key, task)| format!("`{}` in `{key}` of task `{}`", label(kind, 40), label(task, 60)))
        .collect();
    let usual = "the usual keys are `cpu`, `gpu` and `host`, and a range of cores has `min` and `max`";
    (!unknown.is_empty()).then(|| format!("no device has the kind {}; {usual}", unknown.join(", ")))
}
