//! What the command `cancel` does.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Instant;

use crate::call::Call;
use crate::desk::{Desk, Phase, Run};
use crate::error::{Error, Result};
use crate::messages::{Answer, Request};
use crate::waiting::{AFTER_A_KILL, no_run};
use crate::{PATIENCE, POLL};

/// What [`cancel`] has stopped.
#[derive(Debug, Default)]
pub struct Cancelled {
    /// The names of the tasks.
    pub tasks: Vec<String>,
    /// How many runs that were waiting for their turn.
    pub waiting_runs: usize,
}

/// The names of the tasks that a target stands for, or why there are none.
pub type Named = Result<Vec<String>, String>;

/// Cancels targets in every run of the pipeline, or with none all that those have yet to do. It returns once their
/// commands have ended. A run that waits its turn has no tasks yet, so `look_up` tells what each target will name in
/// it. `warn` hears of a run that is slow to answer.
///
/// # Errors
/// No run is going on, one is killed before it has answered, or no run has one of the targets.
pub fn cancel(
    desk: &Desk,
    targets: &[String],
    look_up: &dyn Fn(&Run) -> Vec<Named>,
    warn: &dyn Fn(&str),
) -> Result<Cancelled> {
    let (running, others): (Vec<_>, Vec<_>) = desk.live_runs().into_iter().partition(Run::is_running);
    let running = running.first();
    if running.is_none() && others.is_empty() {
        return Err(no_run(desk));
    }
    let mut canceller = Canceller { desk, warn, cancelled: Cancelled::default() };
    if targets.is_empty() {
        // The others come first, since they would take the folder as soon as it is free.
        for run in others.iter().chain(running) {
            canceller.ask(run, &Request::Cancel(Vec::new()), Vec::new())?;
            canceller.cancelled.waiting_runs += usize::from(*run.phase() == Phase::Waiting);
        }
    } else {
        let waiting =
            others.iter().filter(|run| running.is_none() || !matches!(run.phase(), Phase::Joined(_)));
        canceller.cancel_targets(targets, running, waiting.map(|run| (run, look_up(run))).collect())?;
    }
    let mut cancelled = canceller.cancelled;
    let mut seen = HashSet::new();
    cancelled.tasks.retain(|task| seen.insert(task.clone()));
    Ok(cancelled)
}

struct Canceller<'a> {
    desk: &'a Desk,
    warn: &'a dyn Fn(&str),
    cancelled: Cancelled,
}

impl Canceller<'_> {
    /// Each of the `waiting` runs comes with what each target names in it.
    fn cancel_targets(
        &mut self,
        targets: &[String],
        running: Option<&Run>,
        waiting: Vec<(&Run, Vec<Named>)>,
    ) -> Result<()> {
        let mut of_waiting = Vec::new();
        let mut rest = Vec::new();
        for (at, target) in targets.iter().enumerate() {
            if waiting.iter().any(|(_, named)| named[at].is_ok()) {
                of_waiting.push(target.clone());
            } else if running.is_some() {
                rest.push(target.clone());
            } else if let Some(Err(cause)) = waiting.first().map(|(_, named)| &named[at]) {
                return Err(Error::Wrong(cause.clone()));
            }
        }
        // This comes first, so that nothing is cancelled if one target is misspelt.
        if let Some(run) = running
            && !rest.is_empty()
        {
            self.ask(run, &Request::Cancel(rest), Vec::new())?;
        }
        if of_waiting.is_empty() {
            return Ok(());
        }
        let request = Request::CancelIfKnown(of_waiting);
        for (run, named) in waiting {
            if named.iter().any(Result::is_ok) {
                self.ask(run, &request, named.into_iter().flatten().flatten().collect())?;
            }
        }
        running.map_or(Ok(()), |run| self.ask(run, &request, Vec::new()))
    }

    /// `if_noted` has the tasks that the request stands for, should the run still be waiting.
    fn ask(&mut self, run: &Run, request: &Request, if_noted: Vec<String>) -> Result<()> {
        match self.await_answer(run, request)? {
            Some(Answer::Cancelled(tasks)) => self.cancelled.tasks.extend(tasks),
            Some(Answer::CancelNoted) => self.cancelled.tasks.extend(if_noted),
            Some(Answer::Wrong(cause)) => return Err(Error::Wrong(cause)),
            _ if self.desk.run(&run.id).is_some_and(|run| run.is_killed_at_work()) => {
                return Err(Error::NoRun(format!("{run} was killed before it answered; {AFTER_A_KILL}")));
            }
            _ => {}
        }
        Ok(())
    }

    /// `None` if the run ends first.
    fn await_answer(&self, run: &Run, request: &Request) -> Result<Option<Answer>> {
        let Some(mut call) = Call::new(run, request)? else { return Ok(None) };
        let asked = Instant::now();
        let mut has_warned = false;
        while let Some(mut answers) = call.answers() {
            if let Some(answer) = answers.pop() {
                return Ok(Some(answer));
            }
            if !has_warned && asked.elapsed() > PATIENCE {
                (self.warn)(&format!(
                    "{run} has yet to answer; it may be suspended, or its commands slow to end"
                ));
                has_warned = true;
            }
            sleep(POLL / 4);
        }
        Ok(None)
    }
}
