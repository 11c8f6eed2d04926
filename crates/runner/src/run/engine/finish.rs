//! The end of an attempt: its verdict, and what is recorded and learned.

use taskgraph::Status;

use super::{Active, Engine};
use crate::files::FileId;
use crate::gpu::SHARED_GPU;
use crate::model::{is_far_above, kind_key, stated_memory};
use crate::run::events::{Attempt, Cause, Event, Failure};
use crate::state::record::{Last, Measurement, Record, Success, key};
use crate::workflow::{Snapshot, State, TaskIndex, display};
use backend::{Ended, Exit};

/// A task that is lost this often may be what brings its workers down, and counts as failed.
const MOST_LOSSES: u32 = 3;
/// After the kernel has killed a task for memory, it books this many times what it had or held.
const MEMORY_GROWTH: f64 = 2.0;

/// A success that is recorded once its files' hashes are there. Its cores are free meanwhile.
#[derive(Debug)]
pub(super) struct Hashing {
    task: TaskIndex,
    success: Success,
    inputs: Snapshot,
    /// Whether an input changed while the command ran, so that no content can vouch for the result.
    is_disturbed: bool,
    awaited: Vec<FileId>,
}

impl Engine<'_> {
    pub(super) fn finish(&mut self, Ended { task, exit, peak_memory, ran, .. }: Ended) {
        let Some(mut active) = self.running.remove(&task) else { return };
        let exit = if active.is_outdated { Exit::Withdrawn } else { exit };
        active.timed_out |= exit == Exit::TimedOut;
        let now = self.now();
        let mut attempt =
            Attempt { end: now, peak_memory, ..Attempt::new(active.device, active.start, Status::Succeeded) };
        if let Some(ran) = ran {
            let seconds = (ran.end - ran.start).as_secs_f64();
            attempt.start = self.at(ran.start).max(active.start);
            attempt.end = now.min(attempt.start + seconds);
            active.measured = Some(seconds);
            self.pace.ended(active.device, seconds, now);
        }
        let verdict = self.verdict(task, &active, &exit);
        let mut is_owed_attempt = false;
        if let Some((outcome, cards)) = self.leave_gate(task, verdict.is_ok() && active.stopped.is_none()) {
            (attempt.gpu, attempt.cards, is_owed_attempt) =
                (Some(outcome.usage), cards, outcome.is_owed_attempt);
        }
        active.preparation.has_taken_input = active.inputs.has_lost_file(&mut self.work.workflow.files);
        if verdict.is_err() || active.stopped.is_some() {
            self.work.roll_back(task, std::mem::take(&mut active.preparation));
        }
        match verdict {
            Err(Cause::Exit(Exit::Withdrawn)) => {
                attempt = Attempt::new(active.device, 0.0, Status::NotRun);
                // A replan may have tied it to the device that has given it back.
                self.drift.learned();
                self.work.retry(task);
            }
            // A command may well exit with 0 when it is told to stop, its work undone.
            _ if active.stopped.is_some() && !active.timed_out => {
                attempt.status = Status::Cancelled;
                self.work.give_up(task, State::Stopped);
            }
            Ok(()) => self.succeed(task, active, &attempt),
            Err(cause) => {
                attempt.status = Status::Failed;
                attempt.failure =
                    Some(self.fail(task, &active, (cause, &exit), peak_memory, is_owed_attempt));
            }
        }
        self.work.release_held();
        self.follow_changes();
        let (name, device) = (self.work.workflow.name(task), self.model.machine()[attempt.device].name());
        if let Some(mapping) = &mut self.mapping {
            if attempt.failure.as_ref().is_some_and(|failure| failure.had_shared && failure.retried) {
                mapping.discard(task);
            }
            mapping.ended(task, self.work, self.observer);
        }
        (self.observer)(Event::Ended { task: name, device, attempt: &attempt });
        if let Some(details) = self.record.details.get_mut(&task).filter(|_| attempt.status != Status::NotRun)
        {
            details.attempts.reserve_exact(1);
            details.attempts.push(attempt);
        }
    }

    fn verdict(&mut self, task: TaskIndex, active: &Active, exit: &Exit) -> Result<(), Cause> {
        if active.timed_out {
            return Err(Cause::Timeout(self.work.workflow.spec(task).timeout.unwrap_or_default()));
        }
        if *exit != Exit::Code(0) {
            return Err(Cause::Exit(exit.clone()));
        }
        self.work.missing_output(task).map_or(Ok(()), |path| Err(Cause::OutputMissing(path)))
    }

    fn succeed(&mut self, task: TaskIndex, active: Active, attempt: &Attempt) {
        let Active { mut inputs, preparation, invocation, measured, .. } = active;
        let serial = self.work.remade.get(&task).copied().unwrap_or_else(|| self.work.store.next_serial());
        let written = self.work.commit(task, serial, preparation);
        if invocation.is_some() {
            self.learn(
                task,
                attempt,
                measured.unwrap_or(attempt.end - attempt.start),
                inputs.bytes,
                written.bytes,
            );
        }
        let workflow = &mut self.work.workflow;
        workflow[task].ready_since = workflow.files.tick();
        if workflow[task].reads_own_output || inputs.has_item_folder() {
            // Which of its inputs are its own work shows only now.
            if let Ok(mut later) = workflow.snapshot(task) {
                later.rewind(&inputs);
                inputs = later;
            }
        }
        let is_disturbed = inputs.has_changed(&mut workflow.files);
        let mut awaited = written.being_hashed;
        if workflow.checks_content(task) {
            awaited.extend(inputs.request_hashes(&mut workflow.files));
        }
        if let Some(id) = workflow[task].planned {
            self.guide.dispatcher.note_success(id, attempt.device, attempt.end);
            self.drift.ended(&self.guide.dispatcher, id, attempt.end);
        }
        self.work.set_state(task, State::Hashing);
        let followed = self.work.count_followed(task);
        let success = Success { serial, files: written.files, followed, ..Success::default() };
        self.hashing.push(Hashing { task, success, inputs, is_disturbed, awaited });
    }

    /// Records the successes whose hashes are all there.
    pub(super) fn record_hashed(&mut self) {
        let files = &mut self.work.workflow.files;
        files.collect_hashes();
        let is_hashed = |hashing: &mut Hashing| {
            while hashing.awaited.pop_if(|file| !files.is_being_hashed(*file)).is_some() {}
            hashing.awaited.is_empty()
        };
        for Hashing { task, mut success, inputs, is_disturbed, .. } in
            Vec::from_iter(self.hashing.extract_if(.., is_hashed))
        {
            let workflow = &mut self.work.workflow;
            success.by_time = inputs.digest(&mut workflow.files, false);
            if workflow.checks_content(task) && !is_disturbed {
                success.by_content = inputs.digest(&mut workflow.files, true);
            }
            self.work.store.set_last(workflow[task].key, Last::Succeeded(success));
            self.work.note_changes_of_remake(task);
            self.work.settle(task, State::Succeeded);
            self.ended += 1;
        }
    }

    fn learn(
        &mut self,
        task: TaskIndex,
        attempt: &Attempt,
        seconds: f64,
        input_bytes: u64,
        output_bytes: u64,
    ) {
        let (workflow, device) = (&mut self.work.workflow, &self.model.machine()[attempt.device]);
        let peak = attempt.peak_memory.unwrap_or(0.0);
        let measurement = Measurement {
            task: workflow[task].key,
            task_type: key(workflow.task_type(task)),
            kind: kind_key(if attempt.gpu.is_some_and(|usage| usage.is_shared()) {
                SHARED_GPU
            } else {
                device.kind()
            }),
            command: workflow.fingerprint(task) as u32,
            seconds: (seconds * device.speed()) as f32,
            peak_memory: peak as f32,
            input_bytes,
            output_bytes,
        };
        if let Some(stated) =
            stated_memory(workflow.spec(task), device.kind()).filter(|&stated| is_far_above(peak, stated))
        {
            let ([peak, stated], name) =
                ([peak, stated].map(|bytes| (bytes / f64::from(1 << 20)).ceil()), workflow.name(task));
            let text = format!(
                "task `{name}` used {peak} MiB of memory and states {stated} MiB; it books what it used from now on"
            );
            workflow.warnings.add("tasks that used more memory than they state", text);
            self.drift.learned();
        }
        if self.model.record(measurement) && !self.guide.informed {
            self.drift.learned();
        }
        self.work.store.note(Record::Measured(measurement));
    }

    fn fail(
        &mut self,
        task: TaskIndex,
        active: &Active,
        (cause, exit): (Cause, &Exit),
        peak_memory: Option<f64>,
        had_shared: bool,
    ) -> Failure {
        let is_loss = |cause: &Cause| matches!(cause, Cause::Exit(Exit::Lost(_) | Exit::Displaced(_)));
        let earlier = self.record.details.get(&task).into_iter().flat_map(|details| &details.attempts);
        let alike = earlier
            .filter_map(|attempt| attempt.failure.as_ref())
            .filter(|old| !old.had_shared && is_loss(&old.cause) == is_loss(&cause));
        let retries = if is_loss(&cause) { MOST_LOSSES - 1 } else { self.work.workflow.spec(task).retries };
        let is_free = had_shared || matches!(exit, Exit::Displaced(_));
        let retried = (is_free || (alike.count() as u32) < retries) && !self.halted;
        let key = self.work.workflow[task].key;
        self.work.store.set_last(key, Last::Failed);
        if cause == Cause::Exit(Exit::OutOfMemory) {
            let bytes = (MEMORY_GROWTH * active.booked_memory.max(peak_memory.unwrap_or(0.0))) as u64;
            self.work.store.note(Record::OutOfMemory { task: key, bytes });
            self.model.note_shortage(key, bytes);
            // The plan has the old booking, so the task must wait for the next.
            self.work.set_state(task, State::Failed);
            self.follow_changes();
        }
        if retried {
            self.work.retry(task);
        } else {
            self.work.give_up(task, State::Failed);
            (self.ended, self.halted) = (self.ended + 1, self.halted || !self.options.keep_going);
        }
        let command = active.invocation.as_ref().map(|invocation| display(&invocation.written));
        let has_log = command.is_some() && self.mapping.is_none();
        let log =
            has_log.then(|| (self.work.store.layout.log(self.work.workflow.name(task)), active.log_offset));
        Failure { cause, exit_code: exit.code(), command, log, retried, had_shared }
    }
}
