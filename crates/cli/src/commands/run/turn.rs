//! A run among the folder's other runs: it has the folder, joins the run that has, or waits.

use anyhow::{Context, Result};
use pipeline::Pipeline;
use requests::Steering;
use runner::{Ending, Helm, Inspection, Options, Signals, StateLoader};
use steering::{Desk, Phase, Presence, Report, Turn};
use taskgraph::Problem;

use super::progress::Progress;
use super::{Args, outcome};
use crate::exit::{self, Outcome};

pub fn run_in_turn(args: &Args, signals: &Signals, json: bool) -> Outcome {
    if args.detached_as.is_some() {
        steering::leave_terminal();
    }
    let stored = StateLoader::of(&args.input.file);
    let read = args.read()?;
    let desk = Desk::of(&args.input.file);
    let presence = match &args.detached_as {
        Some(id) => Some(Presence::new(&desk, id.clone(), true)?),
        None if args.dry_run || args.no_lock => None,
        // A folder that takes no requests is no reason not to run. If it takes no run either, that says so.
        None => desk.reserve().and_then(|id| Presence::new(&desk, id, false)).ok(),
    };
    if let Some(presence) = &presence {
        presence.note_values(requests::values_of(&args.input.overrides.overrides()));
    }
    let ended = Visit { args, desk: &desk, presence: presence.as_ref(), signals, json }.run(read, stored);
    let report = match &ended {
        Ok(report) => report.clone(),
        Err(error) => {
            Report { status: exit::of_error(error), text: format!("error: {error:#}\n"), json: String::new() }
        }
    };
    if let Some(presence) = presence {
        presence.enter(Phase::Ended(report));
    }
    Ok(ended?.status.into())
}

struct Visit<'a> {
    args: &'a Args,
    desk: &'a Desk,
    presence: Option<&'a Presence>,
    signals: &'a Signals,
    json: bool,
}

impl Visit<'_> {
    fn run(
        &self,
        mut read: (Pipeline, Option<taskgraph::Machine>),
        mut stored: StateLoader,
    ) -> Result<Report> {
        let Self { args, presence, signals, json, .. } = *self;
        let own_planner = |problem: &Problem| args.planner.options.plan(problem);
        let steering = presence.map(|presence| Steering { presence, report: outcome::report });
        let mut options = args.options(&own_planner)?;
        options.helm = steering.as_ref().map(|steering| steering as &dyn Helm);
        // A pipe can be read only once.
        let can_wait = args.input.file.is_file();
        let mut is_next = !can_wait || !presence.is_some_and(Presence::has_runs_ahead);
        loop {
            if is_next {
                options.described = read.1;
                match super::run(args, read.0, stored, &options, signals, json) {
                    Err(error) if can_wait && error.downcast_ref().is_some_and(runner::Error::is_busy) => {}
                    ended => return ended,
                }
            }
            if let Some(report) = self.wait(&options)? {
                let _ = outcome::print_report(&report, json);
                return Ok(report);
            }
            // It is to leave what the files say now.
            stored = StateLoader::of(&args.input.file);
            read = args.read()?;
            is_next = true;
        }
    }

    /// `None` once the folder is free.
    fn wait(&self, options: &Options<'_>) -> Result<Option<Report>> {
        let file = &self.args.input.file;
        // Another pipeline's run may yet make the files that this one's items come from.
        if self.desk.runs().iter().all(|run| !run.is_live || run.about.file == self.desk.file()) {
            let targets = [&options.selection.targets[..], &options.selection.redo].concat();
            Inspection::new(self.args.read()?.0, StateLoader::of(file), &options.overrides)
                .and_then(|mut inspection| inspection.check_targets(&targets))
                .with_context(|| file.display().to_string())?;
        }
        let mut join = requests::request_to_join(options, self.desk.file());
        // No task waits for a detached run.
        join.inside.take_if(|_| self.args.detached_as.is_some());
        let mut progress = Progress::new(self.args.style());
        let turn = steering::await_turn(self.desk, self.presence, &join, self.signals, &mut |updates| {
            progress.relay(updates)
        });
        let ended = |ending, text: &str| Report {
            text: text.into(),
            ..outcome::report(&runner::Outcome::new(Vec::new(), ending))
        };
        Ok(match turn.with_context(|| file.display().to_string())? {
            Turn::Free => None,
            Turn::Served(report) => Some(report),
            Turn::Interrupted => Some(ended(Ending::Interrupted, "")),
            Turn::Cancelled => Some(ended(Ending::Failed, "cancelled before its turn\n")),
        })
    }
}
