//! The loop that starts commands, records their ends and keeps the plan current.

mod finish;
mod gated;
mod queued;
mod remote;
mod start;

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use taskgraph::DeviceId;

use self::finish::Hashing;
use super::events::Event;
use super::guide::Guide;
use super::options::Options;
use super::outcome::Details;
use super::outputs::Preparation;
use super::work::Work;
use super::{Reason, TICK};
use crate::error::{Error, Result};
use crate::gpu::Gate;
use crate::map::Mapping;
use crate::model::{Model, Underway};
use crate::signals::Signals;
use crate::state::record::Last;
use crate::workflow::{Invocation, Snapshot, State, TaskIndex};
use backend::{Backend, Ended, Exit, Stop};
use dispatch::Drift;
use dispatch::Pace;
use dispatch::time_left;

/// How often the run looks for hashes, or for items of `map`, while it waits for some.
const POLL: Duration = Duration::from_millis(2);
/// While other tasks can start, judging takes at most one part in this many of the time. Each round
/// may have to list a large folder again, and one listing serves all the tasks of a round.
const JUDGING_RESTRAINT: u32 = 10;
/// A shorter round is not held against the next.
const QUICK_ROUND: Duration = Duration::from_millis(1);

/// An attempt that the backend has.
#[derive(Debug)]
struct Active {
    device: DeviceId,
    start: f64,
    /// When it should end.
    due: f64,
    /// The bytes of RAM that are booked for it.
    booked_memory: f64,
    /// Taken before the start, so that an input that changes meanwhile makes the task due again.
    inputs: Snapshot,
    /// `None` for a task that has no command, or could not be made ready.
    invocation: Option<Invocation>,
    preparation: Preparation,
    /// Where in the task's log it begins.
    log_offset: u64,
    /// The latest request to stop, and when it was made.
    stopped: Option<(Stop, f64)>,
    timed_out: bool,
    /// Whether its command is known to be running, so that its timeout applies.
    begun: bool,
    /// Whether it was sent before its device had room, and has not been asked back.
    ahead: bool,
    /// Whether it is an earlier run's, and is awaited only to be out of the way.
    is_outdated: bool,
    /// The seconds that it took, if the backend has told. It may have begun before this run.
    measured: Option<f64>,
}

impl Active {
    fn new(device: DeviceId) -> Self {
        Self {
            device,
            start: 0.0,
            due: 0.0,
            booked_memory: 0.0,
            inputs: Default::default(),
            invocation: None,
            preparation: Default::default(),
            log_offset: 0,
            stopped: None,
            timed_out: false,
            begun: false,
            ahead: false,
            is_outdated: false,
            measured: None,
        }
    }
}

/// What the loop leaves.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub details: FxHashMap<TaskIndex, Details>,
    pub replans: usize,
    pub sbatch_lines: Vec<String>,
    pub interrupted: bool,
    /// What ended the run early, if that was neither a signal nor a task.
    pub error: Option<Error>,
}

pub(super) struct Engine<'a> {
    work: &'a mut Work,
    model: &'a mut Model,
    guide: &'a mut Guide,
    backend: &'a mut dyn Backend,
    options: &'a Options<'a>,
    observer: &'a mut dyn FnMut(Event<'_>),
    mapping: Option<&'a mut Mapping>,
    is_batch: bool,
    gate: Option<Gate>,
    /// Whether the gate keeps a ready task waiting.
    is_held_back: bool,
    clock: Instant,
    drift: Drift,
    next_judging: Instant,
    running: FxHashMap<TaskIndex, Active>,
    hashing: Vec<Hashing>,
    /// Attempts that are over without the backend having seen them.
    over: Vec<Ended>,
    /// How many tasks have ended for good.
    ended: usize,
    pace: Pace,
    /// Since when, and why, the devices that are left cannot run the tasks that are.
    stranded: Option<(f64, String)>,
    /// Whether no more tasks are to start.
    halted: bool,
    record: Record,
}

impl<'a> Engine<'a> {
    /// `effort` is the seconds that the first plan took to make.
    pub fn new(
        (work, model, guide): (&'a mut Work, &'a mut Model, &'a mut Guide),
        backend: &'a mut dyn Backend,
        options: &'a Options<'a>,
        observer: &'a mut dyn FnMut(Event<'_>),
        mapping: Option<&'a mut Mapping>,
        effort: f64,
    ) -> Self {
        // Memory that is held for the whole run ties tasks to the first plan.
        let is_fixed = work.workflow.pipeline.tasks.iter().any(|spec| spec.resident > 0.0);
        Self {
            work,
            model,
            guide,
            is_batch: backend.as_batch().is_some(),
            backend,
            options,
            observer,
            mapping,
            drift: Drift::new(0.0, if is_fixed { f64::INFINITY } else { effort }),
            gate: None,
            is_held_back: false,
            next_judging: Instant::now(),
            running: FxHashMap::default(),
            hashing: Vec::new(),
            over: Vec::new(),
            ended: 0,
            pace: Pace::default(),
            stranded: None,
            halted: false,
            record: Record::default(),
            clock: Instant::now(),
        }
    }

    pub fn run(mut self, gate: Option<Gate>, signals: &Signals) -> Record {
        self.gate = gate;
        let noted = self.note_fleeting_reasons();
        self.halt_on(noted);
        self.clock = Instant::now();
        loop {
            let interrupts = self.hear_signals(signals);
            self.work.workflow.files.tick();
            self.record_hashed();
            let advanced = self.advance();
            self.halt_on(advanced);
            self.start_fitting();
            let flushed = self.work.flush();
            self.halt_on(flushed);
            self.work.workflow.warnings.take().iter().for_each(|text| (self.observer)(Event::Warning(text)));
            if self.running.is_empty() && self.hashing.is_empty() && (self.halted || !self.has_more()) {
                break;
            }
            self.wait(interrupts).into_iter().for_each(|ended| self.finish(ended));
            self.hear_news();
        }
        self.follow_changes();
        self.mapping.iter_mut().for_each(|mapping| mapping.print_rest(self.observer));
        for task in self.work.open_tasks() {
            self.note_plan(task, None);
        }
        self.record
    }

    fn now(&self) -> f64 {
        self.clock.elapsed().as_secs_f64()
    }

    fn halt_on(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.halted = true;
            self.record.error.get_or_insert(error);
        }
    }

    /// Whether, with nothing running, anything is left to wait for.
    fn has_more(&self) -> bool {
        self.stranded.is_some()
            || self.is_held_back
            || self.work.has_ready()
            || self.mapping.as_ref().is_some_and(|map| map.is_open())
    }

    /// These reasons would be gone after a run that is cut short: the flag with the next command
    /// line, and a missing output as soon as half of it is written.
    fn note_fleeting_reasons(&mut self) -> Result<()> {
        let mut is_any = false;
        for task in self.work.open_tasks() {
            let is_fleeting = self.work.force
                || self.work.redone.contains(&task)
                || matches!(
                    self.work.workflow[task].reason.as_deref(),
                    Some(Reason::OutputMissing(_) | Reason::OutputCutShort)
                );
            let key = self.work.workflow[task].key;
            let last = self.work.store.history.entry(key).map(|entry| entry.last);
            if is_fleeting && matches!(last, Some(Last::Succeeded(_) | Last::OldSucceeded(_))) {
                self.work.store.set_last(key, Last::Due);
                is_any = true;
            }
        }
        match is_any && self.mapping.is_none() {
            true => Ok(self.work.store.sync(&mut self.work.workflow.files)?),
            false => Ok(()),
        }
    }

    /// Gives how many interrupts there have been.
    fn hear_signals(&mut self, signals: &Signals) -> usize {
        if signals.take_suspension() {
            let start = Instant::now();
            self.backend.suspend(true);
            signals.suspend_self();
            self.backend.suspend(false);
            // Time in which nothing could run counts neither for timeouts nor for what is learned.
            self.clock += if self.backend.is_remote() { Duration::ZERO } else { start.elapsed() };
        }
        let interrupts = signals.interrupts();
        if interrupts > 0 && !self.record.interrupted {
            (self.record.interrupted, self.halted) = (true, true);
            (self.observer)(Event::Stopping);
        }
        interrupts
    }

    /// Takes in new items, judges the tasks that are ready, and plans again if that is called for.
    fn advance(&mut self) -> Result<()> {
        if let Some(mapping) = self.mapping.as_mut().filter(|_| !self.halted) {
            mapping.feed(self.work)?;
        }
        let start = Instant::now();
        if !self.halted
            && self.work.has_ready()
            && (start >= self.next_judging || !self.guide.dispatcher.has_ready())
        {
            let known = self.work.workflow.len();
            self.work.advance()?;
            if self.work.workflow.len() > known {
                self.work.call_back_early(false)?;
            }
            let effort = Some(start.elapsed()).filter(|&effort| effort > QUICK_ROUND);
            self.next_judging = start + effort.unwrap_or_default() * JUDGING_RESTRAINT;
        }
        self.work.delete_spent_temps();
        self.follow_changes();
        let (now, dispatcher) = (self.now(), &self.guide.dispatcher);
        if !self.may_start() {
            Ok(())
        } else if self.guide.is_incomplete && (self.drift.allows_a_plan(now) || !dispatcher.has_ready()) {
            self.replan()
        } else {
            // If this fails, the old plan still holds.
            let _ = self.drift.calls_for_a_plan(dispatcher, now).then(|| self.replan());
            Ok(())
        }
    }

    fn follow_changes(&mut self) {
        for task in std::mem::take(&mut self.work.changed) {
            match self.work.workflow[task].state {
                State::Abandoned => self.note_plan(task, None),
                // The plan kept room for it.
                State::UpToDate => self.drift.learned(),
                _ => {}
            }
            self.guide.follow(&mut self.work.workflow, task);
        }
    }

    /// Notes where the plan has a task, the first time that it starts on `device` or is given up.
    fn note_plan(&mut self, task: TaskIndex, device: Option<DeviceId>) {
        if let Some(details) =
            (!self.record.details.contains_key(&task)).then(|| self.work.details(self.guide, task, device))
        {
            self.record.details.extend(details.map(|details| (task, details)));
        }
    }

    /// Waits for commands to end, but no longer than the run can leave other things alone.
    fn wait(&mut self, interrupts: usize) -> Vec<Ended> {
        let mut ended = std::mem::take(&mut self.over);
        let mut patience = self.enforce_deadlines(interrupts);
        if !self.hashing.is_empty() || self.mapping.as_ref().is_some_and(|map| map.is_awaiting_items()) {
            patience = patience.min(POLL);
        }
        if !ended.is_empty() || (self.running.is_empty() && self.work.has_ready() && !self.halted) {
            patience = Duration::ZERO;
        }
        let now = self.now();
        let is_known = self.guide.informed && !self.guide.is_incomplete && !self.halted;
        let time_left = is_known.then(|| self.guide.dispatcher.expected_end(now) - now);
        (self.observer)(Event::Waiting {
            time_left,
            total: self.ended + self.hashing.len() + self.guide.open,
        });
        match self.backend.wait(patience) {
            Ok(more) => ended.extend(more),
            Err(error) => {
                self.halt_on(Err(error.into()));
                self.running.values_mut().for_each(|active| active.stopped = Some((Stop::Kill, now)));
                ended = self.running.keys().map(|&task| Ended::new(task, Exit::Signal(9))).collect();
            }
        }
        if !ended.is_empty() {
            self.work.workflow.files.tick();
        }
        ended
    }

    /// Stops the commands whose time is up, and returns how long the run may wait for the others.
    fn enforce_deadlines(&mut self, interrupts: usize) -> Duration {
        let (now, mut patience) = (self.now(), TICK.as_secs_f64());
        for (&task, active) in &mut self.running {
            let (how, at) = match (active.stopped, self.work.workflow.spec(task).timeout) {
                (Some((Stop::Kill, _)), _) => continue,
                _ if interrupts > 1 => (Stop::Kill, now),
                (Some((Stop::Ask, asked)), _) => (Stop::Kill, asked + self.options.grace.as_secs_f64()),
                (None, _) if interrupts > 0 => (Stop::Ask, now),
                (None, Some(timeout)) if active.begun && !self.is_batch => {
                    (Stop::Ask, active.start + timeout)
                }
                (None, _) => continue,
            };
            if at <= now {
                active.timed_out |= interrupts == 0;
                active.stopped = Some((how, now));
                self.backend.stop(task, how);
            }
            patience = patience.min(at - now);
        }
        Duration::from_secs_f64(patience.max(0.0))
    }

    /// Plans the rest of the run with what is known now.
    fn replan(&mut self) -> Result<()> {
        self.follow_changes();
        let now = self.now();
        let underway = |active: &Active| Underway {
            device: active.device,
            elapsed: now - active.start,
            remaining: time_left(active.start, active.due, now),
        };
        let underway = self.running.iter().map(|(&task, active)| (task, underway(active))).collect();
        let tasks = self.work.open_tasks();
        let planned = self.guide.next(&mut self.work.workflow, self.model, tasks, &underway, now);
        self.drift = Drift::new(self.now(), self.now() - now);
        *self.guide = planned?;
        self.record.replans += 1;
        Ok(())
    }
}
