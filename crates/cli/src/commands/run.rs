//! `hetsched run`.

mod gathers;
pub mod hardware;
pub mod outcome;
mod planner;
pub mod progress;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use formats::Work;
use runner::{Inspection, Options, Planner, Selection, Signals, StateLoader};
use taskgraph::{Problem, Status};

use self::gathers::Gathers;
use self::progress::{Progress, Style};
use super::gc::{set_aside, state_folder};
use crate::exit::{self, Outcome};
use crate::input::Input;
use crate::pipeline::with_target_hint;
use crate::report::{Replanned, Subject};
use crate::{cache, cluster, input, report};

pub const DEFAULT_GRACE: &str = "3s";

/// Plan a pipeline and run its commands, skipping what is up to date
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hetsched run pipeline.toml
  hetsched run pipeline.toml 'encode-*' --jobs 16 --gpus 1 --keep-going
  hetsched run pipeline.toml --set quality=30 --dry-run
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
    if args.emulate { emulate(&args, &signals, json) } else { run(&args, &signals, json) }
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
    let subject = Subject { trace: Some(&trace), time_scale: Some(scale), ..Subject::new(problem, &plan) };
    let written = args.report.write(&args.input, subject);
    let printed = outcome::print(&ended, json);
    written?;
    printed?;
    Ok(exit::of_run(&ended))
}

fn run(args: &Args, signals: &Signals, json: bool) -> Outcome {
    let (stored, file) = (StateLoader::of(&args.input.file), args.input.file.display());
    let Input { work, machine, .. } =
        args.input.read().map_err(|error| with_target_hint(error, &args.input.file))?;
    let Work::Pipeline(pipeline) = work else {
        bail!("{file}: no task has a command; give them `run`, or add --emulate to hold each for its cost");
    };
    let own_planner = |problem: &Problem| args.planner.options.plan(problem);
    let options = Options {
        selection: Selection { targets: args.targets.clone(), redo: args.redo.clone(), force: args.force },
        overrides: args.input.overrides.overrides(),
        keep_going: args.keep_going,
        dry_run: args.dry_run,
        touch: args.touch,
        no_lock: args.no_lock,
        cache: args.cache.settings()?,
        grace: grace(args.grace),
        site: args.site(),
        described: machine,
        planner: if args.planner.chosen {
            Planner::Own(&own_planner)
        } else {
            Planner::Usual(args.planner.options.seed)
        },
        picture: args.report.picture_options(&args.input)?,
    };
    let mut gathers = Gathers::new();
    if args.gathers {
        let inspection =
            Inspection::new(pipeline.clone(), StateLoader::of(&args.input.file), &options.overrides);
        gathers.extend(inspection.with_context(|| file.to_string())?.gathers());
    }
    let mut progress = Progress::new(args.style());
    let ended = runner::run(pipeline, stored, &options, signals, &mut |event| progress.show(event));
    drop(progress);
    let ended = ended.with_context(|| file.to_string())?;
    if let Some(text) = set_aside::reminder(&state_folder(&args.input.file), ended.algorithm.is_none()) {
        crate::terminal::warn(&text);
    }
    let written = args.write_report(&ended);
    let printed = if args.dry_run {
        outcome::print_intentions(&ended, &gathers, json)
    } else {
        outcome::print(&ended, json)
    };
    written?;
    // A reader that has gone away does not make a failed run a success.
    match exit::of_run(&ended) {
        status if status == ExitCode::SUCCESS => Ok(printed.map(|()| ExitCode::SUCCESS)?),
        status => Ok(status),
    }
}

impl Args {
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
    fn write_report(&self, ended: &runner::Outcome) -> Result<()> {
        let Some(picture) = &ended.picture else { return Ok(()) };
        let trace = (!self.dry_run).then(|| ended.trace());
        let (failures, error) = (report::failures(ended), ended.error.as_ref().map(ToString::to_string));
        let subject = Subject {
            failures: &failures,
            gpu_use: &report::gpu_use(ended),
            stopped_by: error.as_deref(),
            commands: &picture.commands,
            trace: trace.as_ref(),
            up_to_date: ended.having(Status::UpToDate),
            restored: ended.having(Status::Restored),
            is_guess: !ended.informed,
            replanned: (ended.replans > 0)
                .then_some(Replanned { times: ended.replans, first_makespan: ended.predicted_makespan }),
            ..Subject::new(&picture.problem, &picture.plan)
        };
        self.report.write(&self.input, subject)
    }
}
