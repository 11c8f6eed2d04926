//! What the commands `cancel`, `wait` and `status --watch` do.

use std::thread::sleep;
use std::time::Instant;

use crate::call::Call;
use crate::desk::{Desk, Phase, Run};
use crate::error::{Error, Result};
use crate::messages::{Answer, Request, Update};
use crate::{PATIENCE, POLL};

/// What [`cancel`] has stopped.
#[derive(Debug, Default)]
pub struct Cancelled {
    /// The names of the tasks.
    pub tasks: Vec<String>,
    /// How many runs that were waiting for their turn.
    pub waiting_runs: usize,
}

/// Cancels targets, or with none all that the pipeline's runs have yet to do. It returns once their commands have ended.
/// `warn` hears of a run that is slow to answer, or out of reach.
///
/// # Errors
/// No run is going on, it ends before it has answered, a target is unknown, or only a waiting run can have it.
pub fn cancel(desk: &Desk, targets: &[String], warn: &dyn Fn(&str)) -> Result<Cancelled> {
    let mut runs = desk.own_runs();
    runs.retain(|run| run.is_live);
    if runs.is_empty() {
        return Err(no_run(desk));
    }
    // The others would take the folder as soon as it is free.
    runs.sort_by_key(Run::is_running);
    let waiting = runs.iter().find(|run| !targets.is_empty() && *run.phase() == Phase::Waiting);
    if let Some(run) = waiting {
        warn(&format!(
            "{run} waits its turn, so its tasks cannot be cancelled by name yet; with no target, `cancel` ends all runs"
        ));
    }
    let mut cancelled = Cancelled::default();
    for run in &runs {
        match ask(run, &Request::Cancel(targets.into()), warn)? {
            Some(Answer::Cancelled(tasks)) => cancelled.tasks.extend(tasks),
            Some(Answer::Wrong(cause)) => return Err(Error::Wrong(cause)),
            _ if desk.run(&run.id).is_some_and(|run| run.is_killed_at_work()) => {
                return Err(Error::NoRun(format!("{run} was killed before it answered; {AFTER_A_KILL}")));
            }
            _ => {}
        }
        cancelled.waiting_runs += usize::from(targets.is_empty() && *run.phase() == Phase::Waiting);
    }
    if waiting.is_some() && cancelled.tasks.is_empty() {
        return Err(Error::Wrong("nothing was cancelled".into()));
    }
    Ok(cancelled)
}

const AFTER_A_KILL: &str = "what it had finished stays, and another `run` goes on from there";

/// The one answer to a request, unless the run ends first.
fn ask(run: &Run, request: &Request, warn: &dyn Fn(&str)) -> Result<Option<Answer>> {
    let Some(mut call) = Call::new(run, request)? else { return Ok(None) };
    let mut asked = Some(Instant::now());
    while let Some(mut answers) = call.answers() {
        if let Some(answer) = answers.pop() {
            return Ok(Some(answer));
        }
        if asked.take_if(|asked| asked.elapsed() > PATIENCE).is_some() {
            warn(&format!("{run} has yet to answer; it may be suspended, or its commands slow to end"));
        }
        sleep(POLL / 4);
    }
    Ok(None)
}

/// Waits until no run of the pipeline is left. Gives the last that had its turn, and the detached ones that joined it.
///
/// # Errors
/// There has been no run, or one of those was killed.
pub fn wait(desk: &Desk) -> Result<Vec<Run>> {
    while desk.own_runs().iter().any(|run| run.is_live) {
        sleep(POLL);
    }
    let Some(last) = last_run(desk).filter(|_| !desk.layout.is_running() || is_held_for_last_run(desk))
    else {
        return Err(no_run(desk));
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
        let runs = desk.own_runs();
        if !runs.iter().any(|run| run.is_live) {
            if let Some(run) = last_run(desk).filter(Run::is_killed_at_work) {
                show(vec![Update::Warning(format!("{run} was killed; {AFTER_A_KILL}"))], false);
            }
            return Ok(());
        }
        let running = runs.iter().find(|run| run.is_running());
        let mut call = running.map(|run| Call::new(run, &Request::Watch)).transpose()?.flatten();
        let mut is_new = true;
        while let Some(answers) = call.as_mut().and_then(Call::answers) {
            let updates = answers
                .into_iter()
                .filter_map(|it| if let Answer::Update(it) = it { Some(it) } else { None });
            show(updates.collect(), std::mem::take(&mut is_new));
            sleep(POLL / 2);
        }
        sleep(POLL / 2);
    }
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

fn no_run(desk: &Desk) -> Error {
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
