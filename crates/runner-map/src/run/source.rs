//! A map as the engine's source of work. Order, room, retries and timeouts are the engine's.

use std::time::Duration;

use backend::Ended;
use runner::{
    Attempt, Event, Lesson, Model, Outline, Outlook, Prepared, Round, Source, Stage, Start, TaskInfo,
    Workload,
};
use taskgraph::{Status, TaskIndex};

use super::description::Description;
use super::intake::Intake;
use super::launcher::{Launcher, Printed};
use super::results::Results;
use super::tasks::{State, Task, Tasks};
use crate::{Error, Halt};

/// Items that all took less than this keep their order. Their times differ mostly by chance.
const NOTABLE_SECONDS: f32 = 0.05;
/// How often a printer that holds up the run is looked at.
const POLL: Duration = Duration::from_millis(2);
/// What a shell gives for a program that was ended by SIGPIPE.
const CLOSED_PIPE: i32 = 141;

pub(super) struct Items {
    pub description: Description,
    pub intake: Intake,
    pub launcher: Launcher,
    pub results: Results,
    pub tasks: Tasks,
    /// Whether items start in the order of the input, whatever they took before.
    pub keeps_order: bool,
    pub halt: Halt,
    /// Whether the engine starts no more, for whatever reason.
    pub is_halted: bool,
    pub notices: Notices,
    /// How many jobs have been taken in.
    pub positions: u64,
    /// What has been lost in the spool.
    pub error: Option<Error>,
}

/// Warnings, each told once.
#[derive(Debug, Default)]
pub(super) struct Notices {
    topics: Vec<&'static str>,
    untold: Vec<String>,
}

impl Items {
    /// Waits until there is something to run or the input has ended. The first job waits for others at most for `patience`.
    pub fn await_first(&mut self, patience: Duration) {
        while !self.tasks.has_due() && self.intake.has_more() && !self.results.printer.has_failed() {
            if self.is_held_up() {
                std::thread::sleep(POLL);
            }
            self.intake.feed.wait(patience);
            self.take_in();
        }
    }

    /// Takes in the next jobs, unless the engine has some to start or too much output waits.
    fn take_in(&mut self) {
        if self.tasks.has_due() || self.is_held_up() {
            return;
        }
        for (job, ticket) in self.intake.take() {
            let position = self.next_position();
            match ticket {
                Some(ticket) => self.tasks.add(Task { job, ticket, position, attempts: 0 }),
                None => self.results.pass_over(position, &job),
            }
        }
    }

    /// Accounts for the jobs that will not run now, so that the output behind them is printed.
    pub fn give_up(&mut self) {
        for index in self.tasks.open() {
            self.results.pass_over(self.tasks[index].position, &self.tasks[index].job);
        }
        for (job, _) in self.intake.take_rest() {
            let position = self.next_position();
            self.results.pass_over(position, &job);
        }
    }

    pub fn is_halt_met(&self) -> bool {
        !self.halt.is_never() && self.halt.is_met(&self.results.counts, self.intake.feed.total())
    }

    fn is_held_up(&self) -> bool {
        self.results.printer.is_full() || self.results.printer.is_behind()
    }

    fn next_position(&mut self) -> u64 {
        self.positions += 1;
        self.positions - 1
    }
}

impl Source for Items {
    fn task(&self, task: TaskIndex) -> TaskInfo<'_> {
        self.description.of(&self.tasks[task].job.name, &self.tasks[task].ticket)
    }

    fn stage(&self, task: TaskIndex) -> Stage {
        self.tasks.stage(task)
    }

    fn open_tasks(&self) -> Vec<TaskIndex> {
        self.tasks.open()
    }

    fn take_changed(&mut self) -> Vec<TaskIndex> {
        std::mem::take(&mut self.tasks.new)
    }

    fn outline(&mut self, tasks: &[TaskIndex], _: &Model) -> Outline {
        let is_any_long = tasks.iter().any(|&task| self.tasks[task].ticket.usage.seconds >= NOTABLE_SECONDS);
        Outline { keeps_order: self.keeps_order || !is_any_long, ..Outline::default() }
    }

    fn advance(&mut self, round: Round) -> Result<(), runner::Error> {
        self.tasks.forget_those_over();
        self.is_halted = round.is_halted;
        if !self.is_halted {
            self.take_in();
        }
        Ok(())
    }

    fn outlook(&self) -> Outlook {
        let is_broken = self.error.is_some() || self.results.printer.has_failed();
        let halt = if is_broken {
            Some(runner::Halt::Now)
        } else if self.is_halt_met() {
            Some(if self.halt.stops_running() { runner::Halt::Now } else { runner::Halt::Soon })
        } else {
            None
        };
        let is_paused = self.results.printer.is_behind();
        let patience = if is_paused {
            Some(POLL)
        } else if self.is_halted || self.tasks.has_due() || self.is_held_up() {
            None
        } else {
            self.intake.patience()
        };
        Outlook { has_more: self.intake.has_more(), patience, halt, is_paused, ..Outlook::default() }
    }

    fn begin(&mut self, index: TaskIndex, start: Start<'_>) -> Result<Prepared, runner::Error> {
        self.intake.note_start();
        let task = &mut self.tasks[index];
        task.attempts = start.attempt;
        let mut underway = self.launcher.begin(start);
        let launch = self.launcher.launch(&task.job, &mut underway);
        self.results.begin(task, &underway);
        self.tasks.set(index, State::Running(underway.into()));
        Ok(launch.map_or_else(Prepared::Refused, Prepared::Command))
    }

    fn end(&mut self, ended: &Ended, attempt: &Attempt) -> Option<Workload> {
        let failure = attempt.failure.as_ref();
        let goes_again = attempt.status == Status::NotRun || failure.is_some_and(|failure| failure.retried);
        let State::Running(mut underway) =
            self.tasks.set(ended.task, if goes_again { State::Due } else { State::Over })
        else {
            unreachable!("the engine ends only what it began")
        };
        let task = &self.tasks[ended.task];
        match self.launcher.end(&mut underway) {
            Ok(printed) if goes_again => self.results.retry(task, &underway, attempt, printed),
            Ok(printed) => self.results.finish(task, &underway, attempt, printed),
            Err(cause) => {
                self.error.get_or_insert(Error::temporary(cause));
                // Part of an output is no result.
                let mut stopped = attempt.clone();
                stopped.status = Status::Cancelled;
                if !goes_again {
                    self.results.finish(task, &underway, &stopped, Printed::default());
                }
            }
        }
        if self.error.is_none() && failure.is_some_and(|failure| failure.exit_code == Some(CLOSED_PIPE)) {
            let text = "status 141 means that a pipe closed early, as it does before `head`; \
                        if that is meant, begin the command with `set +o pipefail;`";
            self.warn("closed pipes", text.into());
        }
        (attempt.status == Status::Succeeded).then(Workload::default)
    }

    /// What a success took is recorded with it, once its output has been written.
    fn remember(&mut self, lesson: Lesson) {
        if let Lesson::OutOfMemory { task: key, bytes } = lesson
            && let Some(index) =
                self.tasks.open().into_iter().find(|&index| self.tasks[index].ticket.key == key)
        {
            self.tasks[index].ticket.usage.bytes = bytes as f32;
        }
    }

    fn report(&mut self, observer: &mut dyn FnMut(Event<'_>)) {
        for text in self.notices.untold.drain(..) {
            observer(Event::Warning(&text));
        }
    }

    fn warn(&mut self, topic: &'static str, text: String) {
        if !self.notices.topics.contains(&topic) {
            self.notices.topics.push(topic);
            self.notices.untold.push(text);
        }
    }

    fn flush(&mut self) -> Result<(), runner::Error> {
        Ok(())
    }
}
