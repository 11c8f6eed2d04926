//! Second runs whose tasks this one has taken in, or is asked to.

use ledger::state::record::key;
use rerun::switch::{self, Refusal, Wishes};
use rerun::{State, steer};
use runner::{Ending, JOINED, Model, Options, Outcome, Summary, task_result};
use rustc_hash::FxHashSet;
use steering::{Answer, Caller, Join, Update};
use taskgraph::TaskIndex;
use workflow::Shelved;

use crate::Result;
use crate::Steering;
use crate::cancels::cancel;
use crate::feed::Feed;
use crate::joining::{self, Joined, Obstacle};
use crate::tasks::Tasks;

/// How a notice begins that only the run's own user needs.
const HAS_JOINED: &str = "another run has joined";

pub(crate) struct Guests<'a> {
    options: &'a Options<'a>,
    steering: Steering<'a>,
    /// Those that have asked, each with the key of the task that must end first.
    knocking: Vec<(Join, Caller, Option<u64>)>,
    /// Those that have joined, in that order. One stays for as long as its tasks do.
    joined: Vec<Guest>,
    /// The keys of the tasks that the pipeline had before any joined.
    own_tasks: FxHashSet<u64>,
}

struct Guest {
    targets: Vec<String>,
    keep_going: bool,
    /// Until it has had its last answer.
    caller: Option<Caller>,
    /// The keys of the tasks that would not run but for it.
    added: FxHashSet<u64>,
    /// The keys of those that its targets need, and how many tasks there were when that was worked out.
    needed: (FxHashSet<u64>, usize),
    /// The tasks from before it, for as long as the run may go back to them.
    former: Option<Shelved>,
    /// Whether it has hung up before its targets had ended, or is treated so because its failure holds others up.
    has_left: bool,
    /// Whether a task that it added has failed.
    has_failed: bool,
    /// The tasks that it knows to be cancelled.
    cancelled: Option<Vec<String>>,
}

impl<'a> Guests<'a> {
    pub fn new(options: &'a Options<'a>, steering: Steering<'a>) -> Self {
        Self { options, steering, knocking: Vec::new(), joined: Vec::new(), own_tasks: FxHashSet::default() }
    }

    pub fn knock(&mut self, join: Join, caller: Caller) {
        self.knocking.push((join, caller, None));
    }

    /// Whether any is following its targets.
    pub fn is_any(&self) -> bool {
        self.joined.iter().any(|guest| guest.caller.is_some())
    }

    /// Whether the run is yet to go back to fewer tasks, after which a gather may be due.
    pub fn is_unsettled(&self) -> bool {
        self.joined.last().is_some_and(|guest| guest.has_left && guest.former.is_some())
    }

    /// Whether it is to, or may be once a guest with a failed task has had its answer.
    pub fn may_go_back(&self) -> bool {
        self.is_unsettled()
            || self.joined.last().is_some_and(|guest| guest.has_failed && guest.caller.is_some())
    }

    pub fn note_failure(&mut self, tasks: &Tasks<'_>, task: TaskIndex) {
        for guest in &mut self.joined {
            guest.has_failed |= tasks.source.work.workflow().is_among(task, &guest.added);
        }
    }

    pub fn has_added(&self, tasks: &Tasks<'_>, task: TaskIndex) -> bool {
        self.joined.iter().any(|guest| tasks.source.work.workflow().is_among(task, &guest.added))
    }

    pub fn pass_on(&mut self, updates: &[Update]) {
        for guest in &mut self.joined {
            guest.pass_on(updates);
        }
    }

    pub fn look(&mut self, tasks: &mut Tasks<'_>, model: &Model, feed: &Feed, is_halted: bool) -> Result<()> {
        if self.is_any() {
            // Whoever is told that a task has ended must find that on record.
            tasks.work().flush()?;
        }
        self.follow(tasks, model);
        for (join, caller, awaited) in std::mem::take(&mut self.knocking) {
            let is_under_way = |key| {
                let mut all = tasks.source.work.workflow().tasks();
                all.any(|task| tasks.key(task) == key && tasks.state(task).is_under_way())
            };
            if !caller.is_there() {
                continue;
            }
            if self.is_unsettled() || awaited.is_some_and(is_under_way) {
                self.knocking.push((join, caller, awaited));
            } else {
                self.admit(tasks, model, feed, (join, caller), is_halted)?;
            }
        }
        Ok(())
    }

    fn admit(
        &mut self,
        tasks: &mut Tasks<'_>,
        model: &Model,
        feed: &Feed,
        (join, mut caller): (Join, Caller),
        is_halted: bool,
    ) -> Result<()> {
        if self.joined.is_empty() {
            self.own_tasks = tasks.work().workflow().tasks().map(|task| tasks.key(task)).collect();
        }
        let joined = targets_of(&self.joined);
        let before = Wishes { own: &self.options.selection, own_tasks: &self.own_tasks, joined: &joined };
        let admitted = match joining::check_request(tasks.work(), self.options, self.steering.presence, &join)
        {
            Ok(()) if is_halted => Err(Obstacle::Lasting("it starts no more tasks".into())),
            Ok(()) => tasks.switch(|work| joining::join(work, model, &join, before)),
            Err(obstacle) => Err(obstacle),
        };
        let Joined { former, added } = match admitted {
            Ok(joined) => joined,
            Err(Obstacle::Wrong(cause)) => {
                caller.answer(&Answer::Wrong(cause));
                return Ok(());
            }
            Err(Obstacle::Lasting(cause)) => {
                caller.answer(&Answer::Declined(cause));
                return Ok(());
            }
            Err(Obstacle::Passing(task, cause)) => {
                caller.answer(&Answer::Later(cause));
                caller.flush();
                self.knocking.push((join, caller, Some(task)));
                return Ok(());
            }
        };
        tasks.source.start_recording();
        tasks.work().advance()?;
        let count =
            tasks.work().open_tasks().into_iter().filter(|&task| added.contains(&tasks.key(task))).count();
        tasks.notices.push(format!("{HAS_JOINED}, adding {count} task{}", if count == 1 { "" } else { "s" }));
        caller.answer(&Answer::Joined(count));
        let mut guest = Guest {
            targets: join.targets,
            keep_going: join.keep_going,
            caller: Some(caller),
            added,
            needed: Default::default(),
            former: Some(former),
            has_left: false,
            has_failed: false,
            cancelled: None,
        };
        guest.needed(tasks);
        guest.tell_cancelled(tasks);
        guest.pass_on(&feed.present());
        self.joined.push(guest);
        Ok(())
    }

    /// Cancels what was added by those that have left, and answers those whose tasks have ended.
    fn follow(&mut self, tasks: &mut Tasks<'_>, model: &Model) {
        let mut has_any_left = false;
        for guest in self.joined.iter_mut().filter(|guest| !guest.has_left) {
            guest.has_left = guest.caller.as_ref().is_some_and(|caller| !caller.is_there());
            has_any_left |= guest.has_left;
        }
        if has_any_left {
            self.cancel_unwanted(tasks);
        }
        for guest in self.joined.iter_mut().filter(|guest| guest.has_left && guest.caller.is_some()) {
            if guest.added.is_disjoint(&tasks.source.cancelled) {
                guest.conclude(tasks, model, self.steering);
            }
        }
        if let Some(last) = self.joined.last_mut()
            && last.caller.is_some()
            && !last.has_left
            && last.holds_others_up(tasks)
            && !last.is_waiting(tasks)
        {
            let former = last.former.take();
            last.conclude(tasks, model, self.steering);
            last.former = former;
            last.has_left = true;
        }
        self.take_back(tasks);
        if self.is_unsettled() {
            return;
        }
        for guest in self.joined.iter_mut().filter(|guest| !guest.has_left && guest.caller.is_some()) {
            guest.tell_cancelled(tasks);
            if !guest.is_waiting(tasks) {
                guest.conclude(tasks, model, self.steering);
            }
        }
    }

    /// A task stays if a guest that came after the one which added it still wants it.
    fn cancel_unwanted(&mut self, tasks: &mut Tasks<'_>) {
        let open = tasks.work().open_tasks();
        let mut wanted = FxHashSet::<TaskIndex>::default();
        let mut unwanted = Vec::new();
        for guest in self.joined.iter_mut().rev() {
            if guest.has_left {
                let workflow = tasks.source.work.workflow();
                unwanted.extend(
                    open.iter()
                        .filter(|task| !wanted.contains(task) && workflow.is_among(**task, &guest.added)),
                );
            } else if guest.caller.is_some() {
                wanted.extend(guest.needed(tasks));
            }
        }
        cancel(tasks, &unwanted);
    }

    /// Goes back to the tasks from before the last guest, if that has left. So a gather neither waits in vain
    /// for what the guest added, nor has it.
    fn take_back(&mut self, tasks: &mut Tasks<'_>) {
        while self.is_unsettled() && tasks.source.cancelled.is_empty() {
            let Some((last, others)) = self.joined.split_last_mut() else { return };
            let Some(former) = &mut last.former else { return };
            let joined = targets_of(others);
            let wishes = Wishes { own: &self.options.selection, own_tasks: &self.own_tasks, joined: &joined };
            match tasks.switch(|work| switch::go_back(work, former, wishes)) {
                Ok(()) => _ = self.joined.pop(),
                Err(Refusal::UnderWay(_)) => return,
                Err(_) => last.former = None,
            }
        }
    }

    /// Gives each its last answer, since the run is over.
    pub fn see_off(&mut self, tasks: &mut Tasks<'_>, summary: &Summary) {
        for guest in &mut self.joined {
            let Some(caller) = &guest.caller else { continue };
            guest.has_left |= !caller.is_there();
            let needed = guest.needed(tasks);
            let is_cut_off =
                needed.iter().any(|&task| tasks.state(task).is_open() || tasks.state(task) == State::Stopped);
            let has_failed =
                !guest.keep_going && needed.iter().any(|&task| tasks.state(task) == State::Failed);
            if (summary.error.is_some() || (is_cut_off && !has_failed)) && !guest.has_left {
                guest.last_answer(&Answer::Declined("it has stopped early".into()));
            } else {
                guest.conclude(tasks, &summary.model, self.steering);
            }
        }
    }
}

fn targets_of(guests: &[Guest]) -> Vec<&[String]> {
    guests.iter().map(|guest| &guest.targets[..]).collect()
}

impl Guest {
    /// The tasks that its targets need now.
    fn needed(&mut self, tasks: &mut Tasks<'_>) -> Vec<TaskIndex> {
        let mut needed = steer::needed_by(tasks.work(), &self.targets).unwrap_or_default();
        // A later guest may have added tasks that nobody wants.
        needed.retain(|&task| tasks.state(task) != State::Unwanted);
        self.needed = (needed.iter().map(|&task| tasks.key(task)).collect(), tasks.work().workflow().len());
        needed
    }

    /// Whether a task that it added has failed, and one that it did not add has been given up.
    fn holds_others_up(&self, tasks: &Tasks<'_>) -> bool {
        let workflow = tasks.source.work.workflow();
        let is_held_up =
            |task| tasks.state(task) == State::Abandoned && !workflow.is_among(task, &self.added);
        self.has_failed && workflow.tasks().any(is_held_up)
    }

    /// Whether any of the tasks that it needs has yet to end. They are worked out anew only if that seems not to be so, or there are more.
    fn is_waiting(&mut self, tasks: &mut Tasks<'_>) -> bool {
        // One that a signal to this run has stopped is the guest's to finish, once it has been seen off.
        let is_to_end = |state: State| state.is_open() || state.is_under_way() || state == State::Stopped;
        let workflow = tasks.source.work.workflow();
        let is_awaited = |task| is_to_end(tasks.state(task)) && self.needed.0.contains(&tasks.key(task));
        (self.needed.1 == workflow.len() && workflow.tasks().any(is_awaited))
            || self.needed(tasks).into_iter().any(|task| is_to_end(tasks.state(task)))
    }

    fn pass_on(&mut self, updates: &[Update]) {
        let Some(caller) = &mut self.caller else { return };
        for update in updates {
            let is_for_host = matches!(update, Update::Notice(text) if text.starts_with(HAS_JOINED));
            if !is_for_host && update.task().is_none_or(|name| self.needed.0.contains(&key(name))) {
                caller.answer(&Answer::Update(update.clone()));
            }
        }
        caller.flush();
    }

    fn tell_cancelled(&mut self, tasks: &Tasks<'_>) {
        let workflow = tasks.source.work.workflow();
        let cancelled = workflow.tasks().filter(|&task| tasks.state(task) == State::Cancelled);
        let names = Vec::from_iter(cancelled.map(|task| tasks.name(task).to_owned()));
        if self.cancelled.as_ref() != Some(&names)
            && let Some(caller) = &mut self.caller
        {
            caller.answer(&Answer::CancelledSoFar(names.clone()));
            caller.flush();
            self.cancelled = Some(names);
        }
    }

    fn last_answer(&mut self, answer: &Answer) {
        if let Some(mut caller) = self.caller.take() {
            caller.answer(answer);
        }
        if !self.has_left {
            self.former = None;
        }
    }

    /// It succeeds only if a run of its own would now have nothing to do.
    fn conclude(&mut self, tasks: &mut Tasks<'_>, model: &Model, steering: Steering<'_>) {
        let needed = self.needed(tasks);
        let ending = if self.has_left {
            Ending::Interrupted
        } else if !needed.iter().all(|&task| tasks.state(task).is_done()) {
            Ending::Failed
        } else if let Some((task, reason)) = steer::first_outdated(tasks.work(), &needed) {
            return self.last_answer(&Answer::Declined(format!(
                "`{}` must run again, as {reason}",
                tasks.name(task)
            )));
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
        self.last_answer(&Answer::Report((steering.report)(&outcome)));
    }
}
