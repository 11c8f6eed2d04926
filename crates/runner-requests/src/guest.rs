//! One second run whose tasks this run has taken in: what it needs, and what it is told.

use ledger::state::record::key;
use rerun::{State, steer};
use runner::{Ending, JOINED, Model, Outcome, task_result};
use rustc_hash::FxHashSet;
use steering::{Answer, Caller, Join, Update};
use taskgraph::TaskIndex;
use workflow::Shelved;

use crate::Steering;
use crate::joining::{Joined, why_outdated};
use crate::tasks::Tasks;

/// How a notice begins that only the run's own user needs.
pub(crate) const HAS_JOINED: &str = "another run has joined";

pub(crate) struct Guest {
    pub join: Join,
    /// Until it has had its last answer.
    pub caller: Option<Caller>,
    /// The keys of the tasks that would not run but for it.
    pub added: FxHashSet<u64>,
    /// The tasks from before it, for as long as the run may go back to them.
    pub former: Option<Shelved>,
    /// Whether it has hung up before its targets had ended, or is treated so because its failure holds others up.
    pub has_left: bool,
    /// Whether a task that it added has failed.
    pub has_failed: bool,
    /// The keys of the tasks that its targets need.
    needed_keys: FxHashSet<u64>,
    /// How many tasks the run had when those were worked out.
    known_tasks: usize,
    /// The tasks that it knows to be cancelled.
    cancelled: Vec<String>,
}

impl Guest {
    pub fn new(join: Join, caller: Caller, joined: Joined) -> Self {
        Self {
            join,
            caller: Some(caller),
            added: joined.added,
            former: Some(joined.former),
            has_left: false,
            has_failed: false,
            needed_keys: FxHashSet::default(),
            known_tasks: 0,
            cancelled: Vec::new(),
        }
    }

    /// Whether it still follows its targets.
    pub fn is_following(&self) -> bool {
        self.caller.is_some() && !self.has_left
    }

    pub fn has_added(&self, tasks: &Tasks<'_>, task: TaskIndex) -> bool {
        tasks.workflow().is_among(task, &self.added)
    }

    /// Works out the tasks that its targets need now.
    pub fn needed(&mut self, tasks: &mut Tasks<'_>) -> Vec<TaskIndex> {
        let mut needed = steer::needed_by(tasks.work(), &self.join.targets).unwrap_or_default();
        // A later guest may have added tasks that nobody wants.
        needed.retain(|&task| tasks.state(task) != State::Unwanted);
        self.needed_keys = needed.iter().map(|&task| tasks.key(task)).collect();
        self.known_tasks = tasks.workflow().len();
        needed
    }

    /// Whether a task that it added has failed, and one that it did not add has been given up.
    pub fn holds_others_up(&self, tasks: &Tasks<'_>) -> bool {
        let is_held_up = |task| tasks.state(task) == State::Abandoned && !self.has_added(tasks, task);
        self.has_failed && tasks.workflow().tasks().any(is_held_up)
    }

    /// Whether any of the tasks that it needs has yet to end.
    pub fn is_waiting(&mut self, tasks: &mut Tasks<'_>) -> bool {
        // One that a signal to this run has stopped is the guest's to finish, once this run is over.
        let is_to_end = |state: State| state.is_open() || state.is_under_way() || state == State::Stopped;
        let is_awaited = |task| is_to_end(tasks.state(task)) && self.needed_keys.contains(&tasks.key(task));
        // Working them out anew takes longer.
        if self.known_tasks == tasks.workflow().len() && tasks.workflow().tasks().any(is_awaited) {
            return true;
        }
        self.needed(tasks).into_iter().any(|task| is_to_end(tasks.state(task)))
    }

    pub fn pass_on(&mut self, updates: &[Update]) {
        let Some(caller) = &mut self.caller else { return };
        for update in updates {
            let is_for_host = matches!(update, Update::Notice(text) if text.starts_with(HAS_JOINED));
            if !is_for_host && update.task().is_none_or(|name| self.needed_keys.contains(&key(name))) {
                caller.answer(&Answer::Update(update.clone()));
            }
        }
        caller.flush();
    }

    pub fn tell_cancelled(&mut self, tasks: &Tasks<'_>) {
        let Some(caller) = &mut self.caller else { return };
        let cancelled = tasks.workflow().tasks().filter(|&task| tasks.state(task) == State::Cancelled);
        let names = Vec::from_iter(cancelled.map(|task| tasks.name(task).to_owned()));
        if self.cancelled != names {
            caller.answer(&Answer::CancelledSoFar(names.clone()));
            caller.flush();
            self.cancelled = names;
        }
    }

    /// Gives it its last answer. Unless it has left, its tasks stay.
    pub fn finish(&mut self, answer: &Answer) {
        if let Some(mut caller) = self.caller.take() {
            caller.answer(answer);
        }
        if !self.has_left {
            self.former = None;
        }
    }

    /// How its targets have ended. It succeeds only if a run of its own would now have nothing to do.
    pub fn verdict(&mut self, tasks: &mut Tasks<'_>, model: &Model, steering: Steering<'_>) -> Answer {
        let needed = self.needed(tasks);
        let ending = if self.has_left {
            Ending::Interrupted
        } else if !needed.iter().all(|&task| tasks.state(task).is_done()) {
            Ending::Failed
        } else if let Some(cause) = why_outdated(tasks.work(), &needed) {
            return Answer::Declined(cause);
        } else {
            Ending::Succeeded
        };
        let source = &tasks.source;
        let result = |task| {
            task_result(&source.work, task, tasks.name(task).into(), source.details.get(&task).cloned())
        };
        let mut outcome = Outcome::new(needed.into_iter().map(result).collect(), ending);
        outcome.machine = model.machine().clone();
        outcome.set_aside = source.work.set_aside().into();
        outcome.algorithm = outcome.tasks.iter().any(|task| task.details.is_some()).then(|| JOINED.into());
        Answer::Report((steering.report)(&outcome))
    }
}
