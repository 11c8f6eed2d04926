//! `hetsched convert`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use critical_path::CriticalPath;
use formats::{Format, write};
use serde_json::json;
use taskgraph::Plan;

use crate::exit::Outcome;
use crate::{input, planning, terminal};

/// Print any input as JSON with plain numbers, or write it as TOML, DOT or a plan in CSV
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hetsched convert montage.xml --devices 4 --bandwidth 100MB/s > problem.json
  hetsched convert problem.json -o graph.dot
  hetsched convert problem.json --plan plan.json -o plan.csv")]
pub struct Args {
    #[command(flatten)]
    input: input::Args,
    /// Write here: .json or .toml (the problem), .dot (the graph, coloured by its plan) or .csv (its plan)
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// For .dot and .csv: show this stored plan, and make no new one
    #[arg(long, value_name = "FILE", requires = "output", conflicts_with = "planning")]
    plan: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Planning, for .dot and .csv")]
    planning: planning::Args,
}

pub fn main(args: Args, json: bool) -> Outcome {
    let format = args.output.as_deref().map_or(Ok(Format::Json), |path| args.output_format(path))?;
    let mut loaded = args.input.load_here()?;
    let plan = matches!(format, Format::Dot | Format::Csv).then(|| args.plan(&loaded)).transpose()?;
    let pipeline = match &mut loaded.pipeline {
        Some((inspection, _)) if plan.is_none() => {
            if let Some(entry) = inspection.unknown_entry() {
                bail!("the items of `{entry}` are not known yet; run what makes them, and convert then");
            }
            Some(inspection.spelled_out().with_context(|| args.input.file.display().to_string())?)
        }
        _ => None,
    };
    args.output.iter().try_for_each(|path| loaded.refuse_to_overwrite(path))?;
    let problem = &loaded.problem;
    let write = |out: &mut dyn Write| match (format, &plan, &pipeline) {
        (Format::Csv, Some(plan), _) => write::plan_csv(out, problem, plan),
        (Format::Dot, plan, _) => {
            let critical: Vec<_> = CriticalPath::new(problem).steps().iter().map(|&(task, _)| task).collect();
            write::dot(out, problem, plan.as_ref(), &critical)
        }
        (_, _, Some(pipeline)) => pipeline::write(out, format, problem, pipeline),
        (Format::Toml, ..) => write::toml(out, problem, &[]),
        _ => write::json(out, problem, &[]),
    };
    let Some(path) = &args.output else {
        write(&mut std::io::stdout().lock())?;
        return Ok(ExitCode::SUCCESS);
    };
    // Nothing but writing can fail from here on, so an error above leaves an older OUT as it was.
    File::create(path)
        .and_then(|mut out| write(&mut out))
        .with_context(|| format!("cannot write {}", path.display()))?;
    if json {
        terminal::print_json(&json!({ "output": path.to_string_lossy(), "format": format.name() }))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn output_format(&self, path: &Path) -> Result<Format> {
        let is_input = path.canonicalize().is_ok_and(|path| self.input.files().contains(&path));
        ensure!(!is_input, "{} is the input; write to another file", path.display());
        match Format::of_path(path) {
            Some(Format::Json | Format::Toml) if self.plan.is_some() => bail!("--plan is for .dot and .csv"),
            Some(format @ (Format::Json | Format::Toml | Format::Dot | Format::Csv)) => Ok(format),
            _ => bail!("cannot write {}: its name must end in .json, .toml, .dot or .csv", path.display()),
        }
    }

    fn plan(&self, loaded: &input::Loaded) -> Result<Plan> {
        let problem = &loaded.problem;
        match &self.plan {
            Some(path) => {
                formats::read_plan(path)?.resolve(problem).with_context(|| path.display().to_string())
            }
            None => Ok(loaded.refine(
                self.planning.search(problem, &planning::Interrupt::default())?,
                self.planning.searches(),
            )),
        }
    }
}
