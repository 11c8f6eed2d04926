//! Second runs whose tasks this one has taken in, or is asked to.

use rerun::State;
use rerun::switch::{self, Refusal, Wishes};
use runner::{Model, Options, Summary};
use rustc_hash::FxHashSet;
use steering::{Answer, Caller, Join, Update};
use taskgraph::TaskIndex;

use crate::cancels::cancel;
use crate::feed::Feed;
use crate::guest::{Guest, HAS_JOINED};
use crate::joining::{self, Joined, Obstacle};
use crate::tasks::Tasks;
use crate::{Result, Steering, values_of};

pub(crate) struct Guests<'a> {
    options: &'a Options<'a>,
    steering: Steering<'a>,
    applicants: Vec<Applicant>,
    /// Those that have joined, in that order. One stays for as long as its tasks do.
    joined: Vec<Guest>,
    /// The keys of the tasks that the pipeline had before any joined.
    own_tasks: FxHashSet<u64>,
}

/// A second run that has asked to join.
struct Applicant {
    join: Join,
    caller: Caller,
    /// The key of a task that must end first.
    awaited: Option<u64>,
}

impl Applicant {
    fn is_held_up(&self, tasks: &Tasks<'_>) -> bool {
        let Some(key) = self.awaited else { return false };
        tasks.workflow().tasks().any(|task| tasks.key(task) == key && tasks.state(task).is_under_way())
    }
}

impl<'a> Guests<'a> {
    pub fn new(options: &'a Options<'a>, steering: Steering<'a>) -> Self {
        Self {
            options,
            steering,
            applicants: Vec::new(),
            joined: Vec::new(),
            own_tasks: FxHashSet::default(),
        }
    }

    pub fn add_applicant(&mut self, join: Join, caller: Caller) {
        self.applicants.push(Applicant { join, caller, awaited: None });
    }

    /// Whether any has yet to get its last answer.
    pub fn is_any(&self) -> bool {
        self.joined.iter().any(|guest| guest.caller.is_some())
    }

    /// Whether the run is yet to go back to fewer tasks, after which a gather may be due.
    fn must_go_back(&self) -> bool {
        self.joined.last().is_some_and(|guest| guest.has_left && guest.former.is_some())
    }

    /// Whether it is, or may be once a guest with a failed task has had its answer.
    pub fn may_go_back(&self) -> bool {
        self.must_go_back()
            || self.joined.last().is_some_and(|guest| guest.has_failed && guest.caller.is_some())
    }

    pub fn note_failure(&mut self, tasks: &Tasks<'_>, task: TaskIndex) {
        for guest in &mut self.joined {
            guest.has_failed |= guest.has_added(tasks, task);
        }
    }

    pub fn has_added(&self, tasks: &Tasks<'_>, task: TaskIndex) -> bool {
        self.joined.iter().any(|guest| guest.has_added(tasks, task))
    }

    pub fn pass_on(&mut self, updates: &[Update]) {
        for guest in &mut self.joined {
            guest.pass_on(updates);
        }
    }

    /// Follows those that have joined, and answers those that ask to.
    pub fn look(&mut self, tasks: &mut Tasks<'_>, model: &Model, feed: &Feed, is_halted: bool) -> Result<()> {
        if self.is_any() {
            // Whoever is told that a task has ended must find that on record.
            tasks.work().flush()?;
        }
        self.release_leavers(tasks, model);
        self.take_back(tasks);
        if !self.must_go_back() {
            self.answer_served(tasks, model);
        }
        for mut applicant in std::mem::take(&mut self.applicants) {
            if !applicant.caller.is_there() {
                continue;
            }
            if self.must_go_back() || applicant.is_held_up(tasks) {
                self.applicants.push(applicant);
                continue;
            }
            match self.take_in_tasks(tasks, model, &applicant.join, is_halted) {
                Ok(joined) => self.admit(tasks, feed, applicant, joined)?,
                Err(Obstacle::Wrong(cause)) => applicant.caller.answer(&Answer::Wrong(cause)),
                Err(Obstacle::Lasting(cause)) => applicant.caller.answer(&Answer::Declined(cause)),
                Err(Obstacle::Passing(task, cause)) => {
                    applicant.caller.answer(&Answer::Later(cause));
                    applicant.caller.flush();
                    self.applicants.push(Applicant { awaited: Some(task), ..applicant });
                }
            }
        }
        Ok(())
    }

    fn take_in_tasks(
        &mut self,
        tasks: &mut Tasks<'_>,
        model: &Model,
        join: &Join,
        is_halted: bool,
    ) -> std::result::Result<Joined, Obstacle> {
        joining::check_request(tasks.work(), self.options, self.steering.presence, join)?;
        if is_halted {
            return Err(Obstacle::Lasting("it starts no more tasks".into()));
        }
        if self.joined.is_empty() {
            self.own_tasks = tasks.workflow().tasks().map(|task| tasks.key(task)).collect();
        }
        let joined = targets_of(&self.joined);
        let before = Wishes { own: &self.options.selection, own_tasks: &self.own_tasks, joined: &joined };
        tasks.switch(|work| joining::join(work, model, join, before))
    }

    /// Makes a guest of an applicant whose tasks have been taken in.
    fn admit(
        &mut self,
        tasks: &mut Tasks<'_>,
        feed: &Feed,
        applicant: Applicant,
        joined: Joined,
    ) -> Result<()> {
        let Applicant { join, mut caller, .. } = applicant;
        self.steering.presence.note_values(join.values.clone());
        tasks.source.start_recording();
        tasks.work().advance()?;
        let open = tasks.work().open_tasks();
        let count = open.into_iter().filter(|&task| joined.added.contains(&tasks.key(task))).count();
        tasks.notices.push(format!("{HAS_JOINED}, adding {count} task{}", if count == 1 { "" } else { "s" }));
        caller.answer(&Answer::Joined(count));
        let mut guest = Guest::new(join, caller, joined);
        guest.needed(tasks);
        guest.tell_cancelled(tasks);
        guest.pass_on(&feed.present());
        self.joined.push(guest);
        Ok(())
    }

    /// Cancels what was added by those that have hung up, and answers them once that has ended. The last guest
    /// leaves too if its own tasks have ended, and their failure holds others up.
    fn release_leavers(&mut self, tasks: &mut Tasks<'_>, model: &Model) {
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
                let verdict = guest.verdict(tasks, model, self.steering);
                guest.finish(&verdict);
            }
        }
        if let Some(last) = self.joined.last_mut()
            && last.is_following()
            && last.holds_others_up(tasks)
            && !last.is_waiting(tasks)
        {
            let verdict = last.verdict(tasks, model, self.steering);
            last.has_left = true;
            last.finish(&verdict);
        }
    }

    /// Answers those whose tasks have ended.
    fn answer_served(&mut self, tasks: &mut Tasks<'_>, model: &Model) {
        for guest in self.joined.iter_mut().filter(|guest| guest.is_following()) {
            guest.tell_cancelled(tasks);
            if !guest.is_waiting(tasks) {
                let verdict = guest.verdict(tasks, model, self.steering);
                guest.finish(&verdict);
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
                let is_unwanted = |task: &TaskIndex| !wanted.contains(task) && guest.has_added(tasks, *task);
                unwanted.extend(open.iter().copied().filter(is_unwanted));
            } else if guest.is_following() {
                wanted.extend(guest.needed(tasks));
            }
        }
        cancel(tasks, &unwanted);
    }

    /// Goes back to the tasks from before the last guest, if that has left. So a gather neither waits in vain
    /// for what the guest added, nor has it.
    fn take_back(&mut self, tasks: &mut Tasks<'_>) {
        while self.must_go_back() && tasks.source.cancelled.is_empty() {
            let Some((last, others)) = self.joined.split_last_mut() else { return };
            let Some(former) = &mut last.former else { return };
            let joined = targets_of(others);
            let wishes = Wishes { own: &self.options.selection, own_tasks: &self.own_tasks, joined: &joined };
            match tasks.switch(|work| switch::go_back(work, former, wishes)) {
                Ok(()) => {
                    self.joined.pop();
                    self.steering.presence.note_values(match self.joined.last() {
                        Some(guest) => guest.join.values.clone(),
                        None => values_of(&self.options.overrides),
                    });
                }
                Err(Refusal::UnderWay(_)) => return,
                Err(_) => last.former = None,
            }
        }
    }

    /// Gives each its last answer, since the run is over.
    pub fn answer_all(&mut self, tasks: &mut Tasks<'_>, summary: &Summary) {
        for guest in &mut self.joined {
            let Some(caller) = &guest.caller else { continue };
            guest.has_left |= !caller.is_there();
            let states = Vec::from_iter(guest.needed(tasks).into_iter().map(|task| tasks.state(task)));
            let is_cut_off = states.iter().any(|&state| state.is_open() || state == State::Stopped);
            let has_failed = !guest.join.keep_going && states.contains(&State::Failed);
            let must_go_on = summary.error.is_some() || (is_cut_off && !has_failed);
            let answer = if must_go_on && !guest.has_left {
                Answer::Declined("it has stopped early".into())
            } else {
                guest.verdict(tasks, &summary.model, self.steering)
            };
            guest.finish(&answer);
        }
    }
}

fn targets_of(guests: &[Guest]) -> Vec<&[String]> {
    guests.iter().map(|guest| &guest.join.targets[..]).collect()
}
