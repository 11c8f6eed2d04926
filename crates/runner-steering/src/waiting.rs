//! What the commands `wait` and `status --watch` do.

use std::thread::sleep;

use crate::POLL;
use crate::call::Call;
use crate::desk::{Desk, Phase, Run};
use crate::error::{Error, Result};
use crate::messages::{Answer, Request, Update};

pub(crate) const AFTER_A_KILL: &str = "what it had finished stays, and another `run` goes on from there";

/// Waits until no run of the pipeline is left. Gives the last that had its turn, and the detached ones that joined it.
///
/// # Errors
/// There has been no run, or one of those was killed.
pub fn wait(desk: &Desk) -> Result<Vec<Run>> {
    while !desk.live_runs().is_empty() {
        sleep(POLL);
    }
    let is_another_user_s = desk.layout.is_running() && !is_held_for_last_run(desk);
    let last = match last_run(desk) {
        Some(last) if !is_another_user_s => last,
        _ => return Err(no_run(desk)),
    };
    let mut runs = desk.own_runs();
    runs.retain(|run| run.about.is_detached && *run.last_activity() == Phase::Joined(last.id.clone()));
    runs.insert(0, last);
    match runs.iter().find(|run| run.report().is_none()) {
        Some(run) => Err(Error::NoRun(format!("{run} was killed; {AFTER_A_KILL}"))),
        None => Ok(runs),
    }
}

/// Passes on what happens, until no run of the pipeline is left. `show` is called at least ten times a second, and
/// is told when the updates are those of another run than before.
///
/// # Errors
/// The run cannot be called.
pub fn watch(desk: &Desk, show: &mut dyn FnMut(Vec<Update>, bool)) -> Result<()> {
    loop {
        let runs = desk.live_runs();
        if runs.is_empty() {
            if let Some(run) = last_run(desk).filter(Run::is_killed_at_work) {
                show(vec![Update::Warning(format!("{run} was killed; {AFTER_A_KILL}"))], false);
            }
            return Ok(());
        }
        if let Some(run) = runs.iter().find(|run| run.is_running()) {
            watch_one(run, show)?;
        }
        sleep(POLL / 2);
    }
}

fn watch_one(run: &Run, show: &mut dyn FnMut(Vec<Update>, bool)) -> Result<()> {
    let Some(mut call) = Call::new(run, &Request::Watch)? else { return Ok(()) };
    let mut is_new = true;
    while let Some(answers) = call.answers() {
        let updates = answers.into_iter().filter_map(|answer| match answer {
            Answer::Update(update) => Some(update),
            _ => None,
        });
        show(updates.collect(), is_new);
        is_new = false;
        sleep(POLL / 2);
    }
    Ok(())
}

/// The last run that held the folder, or that was left to do so when its turn came.
fn last_run(desk: &Desk) -> Option<Run> {
    desk.own_runs().into_iter().rfind(|run| match run.last_activity() {
        Phase::Running => true,
        Phase::Waiting => run.about.is_detached,
        _ => false,
    })
}

/// A killed run's watchdog holds the folder until it has ended the commands.
fn is_held_for_last_run(desk: &Desk) -> bool {
    let holder = desk.layout.holder().map(|(process, _)| process);
    last_run(desk).is_some_and(|run| Some(run.about.process) == holder)
}

pub(crate) fn no_run(desk: &Desk) -> Error {
    let file = desk.file();
    let other = desk.runs().into_iter().find(Run::is_running);
    Error::NoRun(match (last_run(desk), other, desk.stranger().filter(|_| !is_held_for_last_run(desk))) {
        (_, Some(other), _) => format!("no run of {file} is going on; the folder is in use by {other}"),
        (_, None, Some(stranger)) => format!("the folder is in use by {stranger}, which is no run of yours"),
        (Some(last), ..) if last.is_killed_at_work() => format!("{last} was killed; {AFTER_A_KILL}"),
        (Some(_), ..) => format!("no run of {file} is going on; the last has ended"),
        (None, ..) => format!("no run of {file} is going on"),
    })
}
