//! `hetsched run`.

mod detach;
mod gathers;
pub mod hardware;
mod log_tail;
pub mod outcome;
mod planner;
pub mod progress;
mod turn;

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use formats::Work;
use pipeline::Pipeline;
use runner::{Inspection, Options, Planner, Selection, Signals, StateLoader};
use steering::Report;
use taskgraph::{Machine, NoPlan, Plan, Problem};

use self::gathers::Gathers;
use self::progress::{Progress, Style};
use super::gc::{set_aside, state_folder};
use crate::exit::{self, Outcome};
use crate::input::Input;
use crate::pipeline::with_target_hint;
use crate::report::Subject;
use crate::{cache, cluster, input, report};

pub const DEFAULT_GRACE: &str = "3s";

/// Plan a pipeline and run its commands, skipping what is up to date
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hetsched run pipeline.toml
  hetsched run pipeline.toml 'encode-*' --jobs 16 --gpus 1 --keep-going
  hetsched run pipeline.toml --set quality=30 --dry-run
  hetsched run pipeline.toml --detach
  hetsched run pipeline.toml --slurm
  hetsched run pipeline.toml --dask tcp://head:8786
  hetsched run pipeline.toml --report run.html
  hetsched run montage.json --devices 4 --emulate --time-scale 0.01")]
#[command(mut_arg("dask", |dask| dask.conflicts_with("hardware")))]
pub struct Args {
    #[command(flatten)]
    input: input::Args,
    /// Run only these tasks and what they need: names, types, patterns with *, or outputs
    #[arg(value_name = "TARGET", conflicts_with = "emulate")]
    targets: Vec<String>,
    /// After a failure, go on with whatever does not depend on it
    #[arg(short, long)]
    keep_going: bool,
    /// Run tasks even if they are up to date, or in the cache
    #[arg(short, long)]
    force: bool,
    /// Run these tasks even if they are up to date, but not what they need; may be repeated
    #[arg(long, value_name = "TARGET", conflicts_with = "emulate")]
    redo: Vec<String>,
    /// Record existing outputs as up to date, and run nothing
    #[arg(long, conflicts_with_all = ["emulate", "dry_run"])]
    touch: bool,
    /// Take no lock on the folder, for file systems that have none; make sure that no other run uses it
    #[arg(long)]
    no_lock: bool,
    /// Return once the pipeline is checked, and go on without the terminal; see `status --watch`, `wait` and `cancel`
    #[arg(long, conflicts_with_all = ["emulate", "dry_run", "no_lock"])]
    detach: bool,
    /// Be the process that `--detach` starts, under this id
    #[arg(long, hide = true, value_name = "ID")]
    detached_as: Option<String>,
    /// Say what would run, why, and for how long; change nothing
    #[arg(short = 'n', long, conflicts_with = "emulate")]
    dry_run: bool,
    /// With --dry-run, show the files and labels that each task gathers
    #[arg(long, requires = "dry_run")]
    gathers: bool,
    /// Say why each task runs or is restored
    #[arg(long)]
    why: bool,
    /// Show failures and the summary, but no progress
    #[arg(short, long, conflicts_with = "why")]
    quiet: bool,
    /// The time between asking a command to end and killing it
    #[arg(long, value_name = "TIME", default_value = DEFAULT_GRACE, value_parser = formats::units::seconds)]
    grace: f64,
    #[command(flatten)]
    cache: cache::Args,
    #[command(flatten)]
    hardware: hardware::Args,
    #[command(flatten)]
    cluster: cluster::Args,
    /// Submit the tasks to Slurm as batch jobs, and adopt those that an earlier run left
    #[arg(long, conflicts_with_all = ["machine", "devices", "split", "hardware", "dask", "emulate"])]
    slurm: bool,
    /// Hold each task for its cost, and run no command
    #[arg(long)]
    emulate: bool,
    /// Multiply emulated times by this [default: 1]
    #[arg(long, value_name = "X", requires = "emulate", value_parser = scale)]
    time_scale: Option<f64>,
    #[command(flatten)]
    planner: planner::Args,
    #[command(flatten)]
    report: report::Args,
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&x: &f64| x.is_finite() && x >= 0.0).ok_or("give a number that is 0 or more")
}

pub fn grace(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

pub fn main(args: Args, json: bool) -> Outcome {
    let signals = Signals::catch()?;
    if args.emulate {
        emulate(&args, &signals, json)
    } else if args.detach {
        detach::start(&args, &signals, json)
    } else {
        turn::run_in_turn(&args, &signals, json)
    }
}

fn emulate(args: &Args, signals: &Signals, json: bool) -> Outcome {
    let mut loaded = args.input.load(&args.site())?;
    args.report.check(&args.input, &mut loaded)?;
    let (problem, scale) = (&loaded.problem, args.time_scale.unwrap_or(1.0));
    let plan = loaded.refine(args.planner.options.plan(problem)?, true);
    let mut progress = Progress::new(args.style());
    let ended = runner::emulate((problem, &plan), loaded.description(), scale, signals, &mut |event| {
        progress.show(event)
    });
    drop(progress);
    let trace = ended.trace();
    let subject = Subject {
        trace: Some(&trace),
        ended: Some(&ended),
        time_scale: Some(scale),
        ..Subject::new(problem, &plan)
    };
    let written = args.report.write(&args.input, subject);
    let printed = outcome::print(&ended, json);
    written?;
    printed?;
    Ok(exit::of_run(&ended).into())
}

/// Runs a pipeline in a folder that should be free, and prints how that went.
fn run(
    args: &Args,
    pipeline: Pipeline,
    stored: StateLoader,
    options: &Options<'_>,
    signals: &Signals,
    json: bool,
) -> Result<Report> {
    let file = args.input.file.display();
    let mut gathers = Gathers::new();
    if args.gathers {
        let inspection =
            Inspection::new(pipeline.clone(), StateLoader::of(&args.input.file), &options.overrides);
        gathers.extend(inspection.with_context(|| file.to_string())?.gathers());
    }
    let mut progress = Progress::new(args.style());
    let ended = runner::run(pipeline, stored, options, signals, &mut |event| progress.show(event));
    drop(progress);
    let ended = ended.with_context(|| file.to_string())?;
    if let Some(text) = set_aside::reminder(&state_folder(&args.input.file), ended.algorithm.is_none()) {
        crate::terminal::warn(&text);
    }
    let written = args.write_report(&ended, &options.cache);
    let printed = if args.dry_run {
        outcome::print_intentions(&ended, &gathers, json)
    } else {
        outcome::print(&ended, json)
    };
    written?;
    let status = exit::of_run(&ended);
    // A reader that has gone away does not change how the run went.
    if status == 0 && !printed.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        printed?;
    }
    Ok(if args.detached_as.is_some() {
        outcome::report(&ended)
    } else {
        Report { status, ..Report::default() }
    })
}

impl Args {
    /// The pipeline, and the devices that are described.
    fn read(&self) -> Result<(Pipeline, Option<Machine>)> {
        let file = &self.input.file;
        let Input { work, machine, .. } = self.input.read().map_err(|error| with_target_hint(error, file))?;
        let Work::Pipeline(pipeline) = work else {
            let file = file.display();
            bail!(
                "{file}: no task has a command; give them `run`, or add --emulate to hold each for its cost"
            );
        };
        Ok((pipeline, machine))
    }

    fn options<'a>(&self, own_planner: &'a dyn Fn(&Problem) -> Result<Plan, NoPlan>) -> Result<Options<'a>> {
        Ok(Options {
            selection: Selection {
                targets: self.targets.clone(),
                redo: self.redo.clone(),
                force: self.force,
            },
            overrides: self.input.overrides.overrides(),
            keep_going: self.keep_going,
            dry_run: self.dry_run,
            touch: self.touch,
            no_lock: self.no_lock,
            cache: self.cache.settings()?,
            grace: grace(self.grace),
            site: self.site(),
            planner: if self.planner.chosen {
                Planner::Own(own_planner)
            } else {
                Planner::Usual(self.planner.options.seed)
            },
            picture: self.report.picture_options(&self.input)?,
            ..Options::default()
        })
    }

    fn site(&self) -> runner::SiteChoice {
        if self.slurm {
            runner::SiteChoice::Slurm
        } else {
            self.cluster.site(self.hardware.hardware(self.input.split))
        }
    }

    fn style(&self) -> Style {
        match (self.quiet, self.why) {
            (true, _) => Style::Quiet,
            (false, true) => Style::WithReasons,
            (false, false) => Style::Usual,
        }
    }

    /// Reports on the tasks that were due, which may be none. A dry run has only their plan.
    fn write_report(&self, ended: &runner::Outcome, cache: &::cache::Settings) -> Result<()> {
        let Some(picture) = &ended.picture else { return Ok(()) };
        let trace = (!self.dry_run).then(|| ended.trace());
        let mut results = None;
        if self.report.wants_page() {
            results = Some(results::Table::new(results::read(&self.input.file, &[], cache)?, &[], false)?);
        }
        let subject = Subject {
            results: results.as_ref().filter(|table| !table.rows.is_empty()),
            ended: Some(ended),
            commands: &picture.commands,
            trace: trace.as_ref(),
            ..Subject::new(&picture.problem, &picture.plan)
        };
        self.report.write(&self.input, subject)
    }
}
