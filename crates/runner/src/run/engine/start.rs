//! Starting an attempt.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use taskgraph::{DeviceId, TaskId};

use super::{Active, Engine};
use crate::error::{Error, Result};
use crate::model::CPU;
use crate::run::events::Event;
use crate::state::layout::{kept_log, kept_log_count};
use crate::state::record::{Entry, Last, Record};
use crate::workflow::{State, TaskIndex};
use backend::{Assignment, BatchTask, Command, Ended, Exit};
use dispatch::NoGate;

impl Engine<'_> {
    /// Starts whatever the dispatcher has room for.
    pub(super) fn start_fitting(&mut self) {
        let (now, may_start) = (self.now(), self.may_start());
        let is_idle = self.running.is_empty() && self.hashing.is_empty();
        let (gated, dispatcher) = (self.dispatch_gated(is_idle), &mut self.guide.dispatcher);
        let fitting = gated.unwrap_or_else(|| {
            let fitting = if may_start { dispatcher.dispatch(now) } else { return Vec::new() };
            if fitting.is_empty() && is_idle { dispatcher.dispatch_idle(now, &mut NoGate) } else { fitting }
        });
        if may_start && is_idle && fitting.is_empty() && dispatcher.has_ready() && !self.is_held_back {
            self.halt_on(Err(Error::Invalid("no task that is left fits in the memory that is".into())));
        }
        self.start_all(fitting, false);
        let ahead = self.send_ahead();
        self.start_all(ahead, true);
    }

    fn start_all(&mut self, booked: Vec<(TaskId, DeviceId)>, ahead: bool) {
        for (id, device) in booked {
            let started = if self.halted { Ok(()) } else { self.start(id, device, ahead) };
            self.halt_on(started);
        }
    }

    fn start(&mut self, id: TaskId, device: DeviceId, ahead: bool) -> Result<()> {
        let task = self.guide.task(id);
        self.note_plan(task, Some(device));
        if self.is_batch && self.adopt(id, device) {
            return Ok(());
        }
        let number = 1 + self.record.details.get(&task).map_or(0, |details| details.attempts.len() as u32);
        let (dispatcher, workflow) = (&self.guide.dispatcher, &self.work.workflow);
        let (mut needs, seconds) =
            (dispatcher.problem.needs(id, device), dispatcher.problem.cost(id, device));
        needs.cores = if dispatcher.is_coreless(id) { 0 } else { needs.cores };
        let kind = dispatcher.problem.machine()[device].kind().to_owned();
        let (cpu_cores, booked_memory) =
            if kind == CPU { (needs.cores, needs.memory) } else { (needs.host_cores, needs.host_memory) };
        let (log, errors) = match &mut self.mapping {
            Some(mapping) => mapping.files_for(task),
            None => (self.work.store.layout.log(workflow.name(task)), None),
        };
        let (key, command) = (workflow[task].key, workflow.fingerprint(task));
        let previous = self.work.store.history.entry(key);
        if let Some(entry) =
            previous.filter(|entry| matches!(entry.last, Last::Started | Last::Failed) && errors.is_none())
        {
            // A log that cannot be kept is no reason not to run.
            let _ = keep_log(&log, entry.log_offset);
        }
        let log_offset = if number > 1 { fs::metadata(&log).map_or(0, |found| found.len()) } else { 0 };
        self.work.store.note(Record::Task(key, Entry { last: Last::Started, command, log_offset }));
        let begun = !self.backend.is_remote();
        let mut active = Active { booked_memory, log_offset, begun, ahead, ..Active::new(device) };
        let ready = self.make_ready(task, (&kind, cpu_cores.max(1), &log), previous, &mut active);
        if let Err(error) = self.work.flush() {
            self.work.roll_back(task, active.preparation);
            return Err(error);
        }
        active.start = self.now();
        active.due = active.start + seconds.unwrap_or(0.0);
        let receipt = self.is_batch.then(|| self.receipt(task, &active));
        let (workflow, device_name) = (&self.work.workflow, self.model.machine()[device].name());
        match (ready, &active.invocation) {
            (Err(cause), _) => self.over.push(Ended::new(task, Exit::Error(cause))),
            (Ok(()), None) => self.over.push(Ended::new(task, Exit::Code(0))),
            (Ok(()), Some(invocation)) => {
                let ours = [
                    ("OMP_NUM_THREADS", cpu_cores.max(1).to_string()),
                    ("HETSCHED_TASK", workflow.name(task).into()),
                    ("HETSCHED_DEVICE", device_name.into()),
                    ("HETSCHED_ATTEMPT", number.to_string()),
                ];
                let gate = self.gate.as_ref();
                let cards = gate.map(|gate| gate.cards.cards_of(task.index())).unwrap_or_default();
                let booked = gate.map(|gate| gate.cards.environment(task.index())).unwrap_or_default();
                let env: Vec<_> = ours
                    .into_iter()
                    .chain(booked)
                    .map(|(k, v)| (k.into(), v))
                    .chain(invocation.env.clone())
                    .collect();
                let briefing = receipt.map(|receipt| BatchTask {
                    receipt,
                    ..self.guide.briefing(workflow, self.model, id, device, Some(active.inputs.bytes))
                });
                let open = |path: &Path| {
                    let file = File::options().create(true).append(true).open(path).ok()?;
                    if number == 1 {
                        file.set_len(0).ok()?;
                    }
                    Some(file)
                };
                let streams = errors.as_deref().and_then(|errors| {
                    Some(backend::Streams { input: None, output: open(&log)?, errors: open(errors)? })
                });
                self.backend.start(Assignment {
                    batch: briefing.as_ref(),
                    task,
                    command: &invocation.command,
                    line: match &invocation.written {
                        Command::Shell(line) if invocation.may_skip_shell => Some(line),
                        _ => None,
                    },
                    cwd: &invocation.cwd,
                    env: &env,
                    log: &log,
                    streams: streams.as_ref(),
                    attempt: number,
                    device,
                    cards: &cards,
                    needs,
                    cpu_cores,
                    planned_start: self.guide.placement(id).start,
                });
            }
        }
        let (name, reason) = (workflow.name(task), workflow[task].reason.as_deref());
        (self.observer)(match self.is_batch {
            true => Event::Queued { task: name },
            false => Event::Started { task: name, device: device_name, reason },
        });
        if workflow.checks_content(task) {
            active.inputs.request_hashes(&mut self.work.workflow.files);
        }
        self.work.workflow[task].state = State::Running;
        self.running.insert(task, active);
        Ok(())
    }

    /// Looks at the inputs, fills the command in, and clears its way. The cause of a failure is the attempt's.
    fn make_ready(
        &mut self,
        task: TaskIndex,
        (kind, cores, log): (&str, u32, &Path),
        previous: Option<Entry>,
        active: &mut Active,
    ) -> Result<(), String> {
        let work = &mut *self.work;
        active.inputs = work.workflow.snapshot(task)?;
        if let Some(path) = active.inputs.missing {
            return Err(work.missing_input(path));
        }
        work.workflow.warn_of_inputs(task, &active.inputs);
        active.invocation = work.workflow.invocation(task, kind, cores, log)?;
        let leftovers = active.inputs.leftovers();
        if work.workflow.is_version_2() && !leftovers.is_empty() {
            work.evict(task, leftovers)?;
        }
        work.prepare(task, previous, &mut active.preparation)
    }
}

/// Copies the end of a log, where an attempt that did not succeed is, to a file of its own.
fn keep_log(log: &Path, offset: u64) -> io::Result<()> {
    let (mut from, kept) = (File::open(log)?, kept_log(log, kept_log_count(log) + 1));
    from.seek(io::SeekFrom::Start(offset))?;
    kept.parent().map_or(Ok(()), fs::create_dir_all)?;
    io::copy(&mut from, &mut File::create(kept)?).map(drop)
}
