//! What an attempt does to files and records, from its start to its recorded end.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Reason;
use super::outputs::{PortablePreparation, Preparation};
use super::work::Work;
use crate::error::Result;
use crate::files::FileId;
use crate::state::layout::{kept_log, kept_log_count};
use crate::state::record::{Entry, Last, Record, Success};
use crate::workflow::{Invocation, Snapshot, State, TaskIndex};

/// The attempts that have begun and are not yet on record.
#[derive(Debug, Default)]
pub(crate) struct Attempts {
    running: FxHashMap<TaskIndex, Running>,
    hashing: Vec<Hashing>,
}

#[derive(Debug, Default)]
struct Running {
    /// Taken before the start, so that an input that changes meanwhile makes the task due again.
    inputs: Snapshot,
    preparation: Preparation,
}

/// A success that is recorded once its files' hashes are there. Its cores are free meanwhile.
#[derive(Debug)]
struct Hashing {
    task: TaskIndex,
    success: Success,
    inputs: Snapshot,
    /// Whether an input changed while the command ran, so that no content can vouch for the result.
    is_disturbed: bool,
    awaited: Vec<FileId>,
}

/// An attempt whose way is clear.
#[derive(Debug)]
pub(crate) struct Begun {
    /// `None` for a task that has no command. An error is the cause of the attempt's failure.
    pub invocation: Result<Option<Invocation>, String>,
    pub log: PathBuf,
    /// Where in the log it begins.
    pub log_offset: u64,
    pub input_bytes: u64,
}

/// An attempt that an earlier run began.
#[derive(Debug)]
pub(crate) struct TakenUp {
    pub begun: Begun,
    /// The kind of device that it is on.
    pub kind: String,
    /// Whether its result would still be right.
    pub is_current: bool,
}

/// How an attempt ended without success.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Setback {
    /// It never began, or its result is not wanted. The task is judged again.
    Withdrawn,
    Failed {
        is_retried: bool,
    },
    /// The run stopped it.
    Stopped,
}

/// What a later run must know to see an attempt to its end.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Receipt {
    command: u64,
    /// The names, sizes and times of the inputs.
    inputs: u64,
    kind: String,
    preparation: PortablePreparation,
}

impl Attempts {
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn is_hashing(&self) -> bool {
        !self.hashing.is_empty()
    }
}

impl Work {
    /// Records the start of a task's `number`th attempt, and clears its way.
    pub(crate) fn begin(&mut self, task: TaskIndex, number: u32, kind: &str, cores: u32) -> Result<Begun> {
        let log = self.store.layout.log(self.workflow.name(task));
        let key = self.workflow[task].key;
        let previous = self.store.history.entry(key);
        if let Some(entry) = previous
            && matches!(entry.last, Last::Started | Last::Failed)
        {
            // A log that cannot be kept is no reason not to run.
            let _ = keep_log(&log, entry.log_offset);
        }
        let log_offset = if number > 1 { fs::metadata(&log).map_or(0, |found| found.len()) } else { 0 };
        let command = self.workflow.fingerprint(task);
        self.store.note(Record::Task(key, Entry { last: Last::Started, command, log_offset }));
        let mut running = Running::default();
        let invocation = self.clear_way(task, (kind, cores, &log), previous, &mut running);
        if let Err(error) = self.flush() {
            self.roll_back(task, running.preparation);
            return Err(error);
        }
        let input_bytes = running.inputs.bytes;
        self.note_running(task, running);
        Ok(Begun { invocation, log, log_offset, input_bytes })
    }

    fn clear_way(
        &mut self,
        task: TaskIndex,
        (kind, cores, log): (&str, u32, &Path),
        previous: Option<Entry>,
        running: &mut Running,
    ) -> Result<Option<Invocation>, String> {
        running.inputs = self.workflow.disk().snapshot(task)?;
        if let Some(path) = running.inputs.missing {
            return Err(self.missing_input(path));
        }
        self.workflow.warn_of_inputs(task, &running.inputs);
        let invocation = self.workflow.commands().invocation(task, kind, cores, log)?;
        let leftovers = running.inputs.leftovers();
        if !leftovers.is_empty() {
            self.evict(task, leftovers)?;
        }
        self.prepare(task, previous, &mut running.preparation)?;
        Ok(invocation)
    }

    fn note_running(&mut self, task: TaskIndex, running: Running) {
        if self.workflow.checks_content(task) {
            running.inputs.request_hashes(&mut self.workflow.files);
        }
        self.workflow[task].state = State::Running;
        self.attempts.running.insert(task, running);
    }

    fn take_running(&mut self, task: TaskIndex) -> Running {
        let mut running = self.attempts.running.remove(&task).expect("it has begun");
        running.preparation.has_taken_input = running.inputs.has_lost_file(&mut self.workflow.files);
        self.release_held();
        running
    }

    /// Puts back what an attempt has moved, and records its end.
    pub(crate) fn set_back(&mut self, task: TaskIndex, setback: Setback) {
        let running = self.take_running(task);
        self.roll_back(task, running.preparation);
        if matches!(setback, Setback::Failed { .. }) {
            self.store.set_last(self.workflow[task].key, Last::Failed);
        }
        match setback {
            Setback::Withdrawn | Setback::Failed { is_retried: true } => self.retry(task),
            Setback::Failed { is_retried: false } => self.give_up(task, State::Failed),
            Setback::Stopped => self.give_up(task, State::Stopped),
        }
    }

    /// Takes in the outputs of an attempt, and gives the bytes that it read and wrote.
    pub(crate) fn succeed(&mut self, task: TaskIndex) -> (u64, u64) {
        let Running { mut inputs, preparation } = self.take_running(task);
        let serial = self.remade.get(&task).copied().unwrap_or_else(|| self.store.next_serial());
        let written = self.commit(task, serial, preparation);
        let bytes = (inputs.bytes, written.bytes);
        let workflow = &mut self.workflow;
        workflow[task].ready_since = workflow.files.tick();
        // Which of its inputs are its own work shows only now.
        if (workflow[task].reads_own_output || inputs.has_item_folder())
            && let Ok(mut later) = workflow.disk().snapshot(task)
        {
            later.rewind(&inputs);
            inputs = later;
        }
        let is_disturbed = inputs.has_changed(&mut workflow.files);
        let mut awaited = written.being_hashed;
        if workflow.checks_content(task) {
            awaited.extend(inputs.request_hashes(&mut workflow.files));
        }
        self.set_state(task, State::Hashing);
        let followed = self.count_followed(task);
        let success = Success { serial, files: written.files, followed, ..Success::default() };
        self.attempts.hashing.push(Hashing { task, success, inputs, is_disturbed, awaited });
        bytes
    }

    /// Records the successes whose hashes are all there.
    pub(crate) fn record_hashed(&mut self) {
        let files = &mut self.workflow.files;
        files.collect_hashes();
        let is_hashed = |hashing: &mut Hashing| {
            while hashing.awaited.pop_if(|file| !files.is_being_hashed(*file)).is_some() {}
            hashing.awaited.is_empty()
        };
        let hashed = Vec::from_iter(self.attempts.hashing.extract_if(.., is_hashed));
        for Hashing { task, mut success, inputs, is_disturbed, .. } in hashed {
            let workflow = &mut self.workflow;
            success.by_time = inputs.digest(&mut workflow.files, false);
            if workflow.checks_content(task) && !is_disturbed {
                success.by_content = inputs.digest(&mut workflow.files, true);
            }
            self.store.set_last(workflow[task].key, Last::Succeeded(success));
            self.note_changes_of_remake(task);
            self.settle(task, State::Succeeded);
        }
    }

    /// For an attempt that has just begun on this kind of device.
    pub(crate) fn receipt(&mut self, task: TaskIndex, kind: &str) -> String {
        let running = &self.attempts.running[&task];
        let receipt = Receipt {
            command: self.workflow.fingerprint(task),
            inputs: running.inputs.digest(&mut self.workflow.files, false),
            kind: kind.into(),
            preparation: PortablePreparation::of(&running.preparation, &self.workflow.files),
        };
        serde_json::to_string(&receipt).expect("every field can be written")
    }

    /// Takes up the attempt that an earlier run left with this receipt.
    pub(crate) fn take_up(&mut self, task: TaskIndex, receipt: &str, cores: u32) -> TakenUp {
        let receipt: Receipt = serde_json::from_str(receipt).unwrap_or_default();
        let workflow = &mut self.workflow;
        let log = self.store.layout.log(workflow.name(task));
        let inputs = workflow.disk().snapshot(task).unwrap_or_default();
        let has_command = workflow.spec(task).run.iter().any(|(kind, _)| *kind == receipt.kind);
        let invocation = if has_command {
            workflow.commands().invocation(task, &receipt.kind, cores, &log)
        } else {
            Ok(None)
        };
        // A task that edits its input has changed it by now.
        let has_same_inputs =
            workflow[task].reads_own_output || inputs.digest(&mut workflow.files, false) == receipt.inputs;
        let is_current = has_same_inputs
            && receipt.command == workflow.fingerprint(task)
            && !(self.force || self.redone.contains(&task))
            && workflow.predecessors(task).all(|before| workflow[before].state != State::Succeeded);
        let log_offset = self.store.history.entry(workflow[task].key).map_or(0, |entry| entry.log_offset);
        let begun = Begun { invocation, log, log_offset, input_bytes: inputs.bytes };
        let preparation = receipt.preparation.restore(&mut workflow.files);
        self.note_running(task, Running { inputs, preparation });
        TakenUp { begun, kind: receipt.kind, is_current }
    }

    /// Records the reasons that would be gone after a run that is cut short: the flag with the next
    /// command line, and a missing output as soon as half of it is written.
    pub(crate) fn note_fleeting_reasons(&mut self) -> Result<()> {
        let mut is_any = false;
        for task in self.open_tasks() {
            let reason = self.workflow[task].reason.as_deref();
            let is_fleeting = self.force
                || self.redone.contains(&task)
                || matches!(reason, Some(Reason::OutputMissing(_) | Reason::OutputCutShort));
            let key = self.workflow[task].key;
            let last = self.store.history.entry(key).map(|entry| entry.last);
            if is_fleeting && matches!(last, Some(Last::Succeeded(_) | Last::OldSucceeded(_))) {
                self.store.set_last(key, Last::Due);
                is_any = true;
            }
        }
        if is_any {
            self.store.sync(&mut self.workflow.files)?;
        }
        Ok(())
    }
}

/// Copies the end of a log, where an attempt that did not succeed is, to a file of its own.
fn keep_log(log: &Path, offset: u64) -> io::Result<()> {
    let mut from = File::open(log)?;
    from.seek(io::SeekFrom::Start(offset))?;
    let kept = kept_log(log, kept_log_count(log) + 1);
    if let Some(folder) = kept.parent() {
        fs::create_dir_all(folder)?;
    }
    io::copy(&mut from, &mut File::create(kept)?).map(drop)
}
