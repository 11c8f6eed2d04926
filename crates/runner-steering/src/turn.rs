//! A run that has found its folder in use. It asks the run there to take in its tasks, or else waits its turn.

use std::thread::sleep;
use std::time::Instant;

use supervise::Signals;

use crate::call::Call;
use crate::desk::{Desk, Phase, Run};
use crate::error::{Error, Result};
use crate::messages::{Answer, Join, Report, Request, Update};
use crate::presence::Presence;
use crate::{PATIENCE, POLL};

/// What has come of waiting.
#[derive(Debug)]
pub enum Turn {
    /// The folder was free just now, and no earlier run waits for it.
    Free,
    /// Another run has seen to the targets.
    Served(Report),
    /// A signal has ended the wait.
    Interrupted,
    /// `cancel` has.
    Cancelled,
}

/// Waits until a run need not any more. `show` is called at least ten times a second. A run with no `presence`
/// can only wait.
///
/// # Errors
/// The run that holds the folder finds the request wrong.
pub fn await_turn(
    desk: &Desk,
    presence: Option<&Presence>,
    join: &Join,
    signals: &Signals,
    show: &mut dyn FnMut(Vec<Update>),
) -> Result<Turn> {
    signals.defer();
    let mut waiter =
        Waiter { presence, signals, show, told: String::new(), is_cancelled: false, has_joined: false };
    let mut asked = String::new();
    loop {
        waiter.listen();
        if let Some(turn) = waiter.early_end() {
            return Ok(turn);
        }
        let mut others = desk.runs();
        others.retain(|run| run.is_live && presence.is_some_and(|own| own.id != run.id));
        let ahead = others.iter().find(|run| presence.is_some_and(|own| run.id < own.id));
        match (others.iter().find(|run| run.is_running()), ahead, desk.stranger()) {
            (Some(running), ..) if running.id != asked => {
                asked.clone_from(&running.id);
                if let Some(turn) = waiter.follow(running, join)? {
                    return Ok(turn);
                }
                waiter.has_joined = false;
            }
            (None, None, None) => return Ok(Turn::Free),
            // One that is starting or ending will soon be asked, or be gone.
            (None, None, Some(stranger)) if others.is_empty() => {
                waiter.wait_for(format!("{stranger}, which is using the folder"));
            }
            (None, Some(ahead), _) if *ahead.phase() == Phase::Waiting && waiter.told.is_empty() => {
                waiter.wait_for(format!("{ahead}, which is waiting too"));
            }
            _ => {}
        }
        (waiter.show)(Vec::new());
        sleep(POLL / 2);
    }
}

struct Waiter<'a> {
    presence: Option<&'a Presence>,
    signals: &'a Signals,
    show: &'a mut dyn FnMut(Vec<Update>),
    /// What it last said that it waits for.
    told: String,
    is_cancelled: bool,
    /// Whether another run has its tasks.
    has_joined: bool,
}

impl Waiter<'_> {
    /// Answers its own callers. It has no tasks of its own yet.
    fn listen(&mut self) {
        if self.signals.take_suspension() {
            self.signals.suspend_self();
        }
        let Some(presence) = self.presence else { return };
        for (request, mut caller) in presence.calls() {
            let (Request::Cancel(targets) | Request::CancelIfKnown(targets)) = request else { continue };
            self.is_cancelled |= targets.is_empty();
            if targets.is_empty() || self.has_joined {
                caller.answer(&Answer::Cancelled(Vec::new()));
            } else {
                presence.cancelled.borrow_mut().extend(targets);
                caller.answer(&Answer::CancelNoted);
            }
        }
    }

    fn early_end(&self) -> Option<Turn> {
        if self.signals.interrupts() > 0 {
            return Some(Turn::Interrupted);
        }
        self.is_cancelled.then_some(Turn::Cancelled)
    }

    /// The notice comes first, so that whoever sees the phase finds it in a detached run's log.
    fn announce(&mut self, notice: String, phase: Phase) {
        (self.show)(vec![Update::Notice(notice)]);
        if let Some(presence) = self.presence {
            presence.enter(phase);
        }
    }

    fn wait_for(&mut self, whom: String) {
        if whom != self.told {
            self.announce(format!("waiting for {whom}"), Phase::Waiting);
            self.told = whom;
        }
    }

    /// A run with cancelled targets joins no other, which would start them. Tells whether it is one.
    fn waits_for_cancelled(&mut self, run: &Run) -> bool {
        let has_cancelled = self.presence.is_some_and(|presence| !presence.cancelled.borrow().is_empty());
        if has_cancelled {
            self.wait_for(format!("{run} to end: some of the tasks to add are cancelled"));
        }
        has_cancelled
    }

    /// Asks a run to take in the tasks, and follows them if it does. `None` if they are still to be done.
    fn follow(&mut self, run: &Run, join: &Join) -> Result<Option<Turn>> {
        if self.waits_for_cancelled(run) {
            return Ok(None);
        }
        let Some(mut call) = Call::new(run, &Request::Join(Box::new(join.clone())))? else { return Ok(None) };
        let mut unanswered_since = Some(Instant::now());
        while let Some(answers) = call.answers() {
            if !answers.is_empty() {
                unanswered_since = None;
            } else if unanswered_since.take_if(|since| since.elapsed() > PATIENCE).is_some() {
                self.wait_for(format!("{run} to answer; it may be busy or suspended"));
            }
            for answer in answers {
                match answer {
                    Answer::Update(update) => (self.show)(vec![update]),
                    Answer::Joined(added) => {
                        self.has_joined = true;
                        let tasks = if added == 1 { "task" } else { "tasks" };
                        self.announce(
                            format!("joined {run}, adding {added} {tasks}"),
                            Phase::Joined(run.id.clone()),
                        );
                    }
                    Answer::CancelledSoFar(tasks) => {
                        if let Some(presence) = self.presence {
                            presence.cancelled.replace(tasks);
                        }
                    }
                    Answer::Later(why) => self.wait_for(format!("{run}: {why}")),
                    Answer::Declined(why) => {
                        self.wait_for(format!("{run} to end: {why}"));
                        return Ok(None);
                    }
                    Answer::Report(report) => return Ok(Some(Turn::Served(report))),
                    Answer::Wrong(cause) => return Err(Error::Wrong(cause)),
                    Answer::Cancelled(_) | Answer::CancelNoted => {}
                }
            }
            self.listen();
            // Once it has joined, the other run says when the commands have ended.
            if (!self.has_joined && self.early_end().is_some()) || self.signals.interrupts() > 1 {
                return Ok(self.early_end());
            }
            if !self.has_joined && self.waits_for_cancelled(run) {
                return Ok(None);
            }
            if self.signals.interrupts() > 0 {
                call.hang_up();
            }
            (self.show)(Vec::new());
            sleep(POLL / 2);
        }
        if self.has_joined && self.early_end().is_none() {
            self.announce(format!("{run} was killed; going on without it"), Phase::Waiting);
        }
        Ok(None)
    }
}
