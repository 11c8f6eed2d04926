//! The FILE argument of the commands that take only pipelines, and the options that override a pipeline's values.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use formats::{Format, Work};
use pipeline::Pipeline;
use runner::{Inspection, Overrides, StateLoader};

use crate::terminal::warn;

/// What a command reads when it is given no file.
pub const DEFAULT_FILE: &str = "pipeline.toml";

#[derive(Debug, clap::Args)]
#[group(id = "overrides")]
pub struct OverrideArgs {
    /// Give a parameter another value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Put this YAML, TOML or JSON file's values over the pipeline's parameters; may be repeated
    #[arg(long, value_name = "FILE")]
    params: Vec<PathBuf>,
    /// Give a limit of [resources] this many units; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = limit)]
    resource: Vec<(String, u32)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("give it as NAME=VALUE")
}

fn limit(text: &str) -> Result<(String, u32), &'static str> {
    let (name, units) = assignment(text)?;
    Ok((
        name,
        units.parse().ok().filter(|&units| units > 0).ok_or("give a whole number from 1 to 4294967295")?,
    ))
}

impl OverrideArgs {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            params_files: self.params.clone(),
            params: self.set.clone(),
            resources: self.resource.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.params.is_empty() && self.resource.is_empty()
    }

    /// A problem with these limits. It has no parameters to set.
    pub fn apply_to(&self, problem: taskgraph::Problem) -> Result<taskgraph::Problem> {
        if !(self.set.is_empty() && self.params.is_empty()) {
            bail!("--set and --params are for pipelines");
        }
        if self.resource.is_empty() {
            return Ok(problem);
        }
        let mut graph = problem.to_graph();
        for (name, units) in &self.resource {
            if problem.resources().all(|known| problem.resource_name(known) != name) {
                bail!("--resource names `{name}`, and `resources` has no such limit");
            }
            graph.resource(name, *units);
        }
        Ok(taskgraph::Problem::new(graph, problem.machine().clone())?)
    }
}

#[derive(Debug, clap::Args)]
#[group(id = "pipeline")]
pub struct Args {
    /// A pipeline
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    #[command(flatten)]
    pub overrides: OverrideArgs,
}

impl Args {
    pub fn read(&self) -> Result<(Pipeline, StateLoader)> {
        read(&self.file)
    }

    pub fn inspect(&self) -> Result<Inspection> {
        let (pipeline, stored) = self.read()?;
        Inspection::new(pipeline, stored, &self.overrides.overrides()).with_context(|| self.name())
    }

    pub fn name(&self) -> String {
        self.file.display().to_string()
    }
}

fn read(file: &Path) -> Result<(Pipeline, StateLoader)> {
    let stored = StateLoader::of(file);
    check_default(file)?;
    let document = pipeline::read_as(file, Format::of_path(file).unwrap_or(Format::Toml));
    match document.map_err(|error| with_target_hint(error.into(), file))?.work {
        Work::Pipeline(pipeline) => Ok((pipeline, stored)),
        Work::Graph(_) => bail!("{}: no task has a command", file.display()),
    }
}

/// A pipeline file with the values that a run of it has.
pub fn inspect_as(file: &Path, run: &steering::Run, cache: &cache::Settings) -> Result<Inspection> {
    let overrides = requests::overrides_of(&run.values).map_err(|cause| anyhow!(cause))?;
    let (pipeline, stored) = read(file)?;
    Ok(Inspection::with_cache(pipeline, stored, &overrides, cache)?)
}

/// Someone who named no file should hear which one was looked for, and how to get one.
pub fn check_default(file: &Path) -> Result<()> {
    if file == Path::new(DEFAULT_FILE) && !file.exists() {
        bail!("there is no {DEFAULT_FILE} here; name a file, or start one with `hetsched init`");
    }
    Ok(())
}

/// For the commands that only look into the state beside a file.
pub fn check_exists(file: &Path) -> Result<()> {
    check_default(file)?;
    if !file.is_file() {
        return Err(with_target_hint(anyhow!("{} is no pipeline file", file.display()), file));
    }
    Ok(())
}

/// Users of make and Snakemake give a target alone, which is then read as FILE.
pub fn with_target_hint(error: anyhow::Error, file: &Path) -> anyhow::Error {
    if Format::of_path(file) == Some(Format::Toml) || !Path::new(DEFAULT_FILE).is_file() {
        return error;
    }
    anyhow!("{error:#}\nif `{}` is a target, put `{DEFAULT_FILE}` before it", file.display())
}

pub fn print_warnings(inspection: &mut Inspection) {
    inspection.warnings().iter().for_each(|text| warn(text));
}
