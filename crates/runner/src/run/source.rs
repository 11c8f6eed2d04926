//! A pipeline as the engine's source of work.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use backend::{Ended, Exit};
use ledger::state::record::Record;
use rerun::{Begun, End, PipelineRun, Reason, Setback, State};
use results::Recorder;
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::{Placement, Status, TaskIndex};
use workflow::{Invocation, Workflow};

use super::outline::outline;
use crate::error::Result;
use crate::events::{Attempt, Event};
use crate::model::{Lesson, Model, Outline, TaskInfo};
use crate::outcome::Details;
use crate::source::{
    Adopted, BatchSource, Finding, Launch, Outlook, Prepared, Round, Source, Stage, Start, Workload,
};

/// How often the run looks for hashes while it waits for some.
const POLL: Duration = Duration::from_millis(2);
/// While other tasks can start, judging takes at most one part in this many of the time. Each round
/// may have to list a large folder again, and one listing serves all the tasks of a round.
const JUDGING_RESTRAINT: u32 = 10;
/// A shorter round is not held against the next.
const QUICK_ROUND: Duration = Duration::from_millis(1);

/// A pipeline's run, and what the engine has said of its tasks.
#[derive(Debug)]
pub struct PipelineSource {
    /// The tasks, with their states and files.
    pub work: PipelineRun,
    /// Of the tasks that ran or were to run.
    pub details: FxHashMap<TaskIndex, Details>,
    /// The keys of the running tasks that the user has cancelled.
    pub cancelled: FxHashSet<u64>,
    /// If the pipeline has `metrics`.
    recorder: Option<Recorder>,
    /// Tasks whose state has changed, and that the recorder has seen.
    changed: Vec<TaskIndex>,
    next_judging: Instant,
    is_halted: bool,
    is_dry: bool,
}

pub(crate) fn task_info(workflow: &Workflow, task: TaskIndex) -> TaskInfo<'_> {
    TaskInfo {
        name: workflow.name(task),
        task_type: workflow.task_type(task),
        key: workflow[task].key,
        spec: workflow.spec(task),
        last: None,
    }
}

impl PipelineSource {
    pub(super) fn new(work: PipelineRun, is_dry: bool) -> Self {
        Self {
            work,
            details: FxHashMap::default(),
            cancelled: FxHashSet::default(),
            recorder: None,
            changed: Vec::new(),
            next_judging: Instant::now(),
            is_halted: false,
            is_dry,
        }
    }

    /// Records the results of the tasks that are done, and from now on of those that become so.
    pub fn start_recording(&mut self) {
        self.recorder = Recorder::new(&self.work);
        if self.recorder.is_some() {
            self.record(&Vec::from_iter(self.work.workflow().in_file_order()));
        }
    }

    /// Notes the results whose shared inputs were found changed only as the run ended.
    pub(super) fn record_disturbed(&mut self) {
        if self.recorder.is_some() {
            let mut tasks = Vec::from_iter(self.work.workflow().in_file_order());
            tasks.retain(|&task| {
                self.work.workspace().success(task).is_some_and(|it| it.disturbed_by.is_some())
            });
            self.record(&tasks);
        }
    }

    fn record(&mut self, tasks: &[TaskIndex]) {
        let seconds = |task| {
            let last = self.details.get(&task)?.attempts.last()?;
            (last.status == Status::Succeeded).then_some(last.seconds())
        };
        if let Some(recorder) = &mut self.recorder {
            recorder.record(&mut self.work, tasks, seconds);
        }
    }

    fn record_changed(&mut self) {
        let changed = self.work.take_changed();
        self.record(&changed);
        self.changed.extend(changed);
    }

    /// The last report, which says how many warnings were held back.
    pub(super) fn report_all(&mut self, observer: &mut dyn FnMut(Event<'_>)) {
        self.report(observer);
        for text in self.work.take_warnings(true) {
            observer(Event::Warning(&text));
        }
    }

    fn judge(&mut self) -> Result<()> {
        let start = Instant::now();
        self.work.advance()?;
        let effort = start.elapsed();
        self.next_judging = if effort > QUICK_ROUND { start + effort * JUDGING_RESTRAINT } else { start };
        Ok(())
    }
}

impl Source for PipelineSource {
    fn task(&self, task: TaskIndex) -> TaskInfo<'_> {
        task_info(self.work.workflow(), task)
    }

    fn reason(&self, task: TaskIndex) -> Option<&Reason> {
        self.work.reason(task)
    }

    fn stage(&self, task: TaskIndex) -> Stage {
        match self.work.state(task) {
            State::Waiting | State::Ready => Stage::Waiting,
            State::Due => Stage::Due,
            State::Running => Stage::Running,
            State::UpToDate | State::Restored => Stage::Skipped,
            State::Abandoned | State::Cancelled => Stage::Abandoned,
            _ => Stage::Over,
        }
    }

    fn open_tasks(&self) -> Vec<TaskIndex> {
        self.work.open_tasks()
    }

    fn take_changed(&mut self) -> Vec<TaskIndex> {
        self.record_changed();
        std::mem::take(&mut self.changed)
    }

    fn outline(&mut self, tasks: &[TaskIndex], model: &Model) -> Outline {
        outline(&mut self.work, tasks, model)
    }

    fn advance(&mut self, round: Round) -> Result<()> {
        self.is_halted = round.is_halted;
        self.work.record_hashed();
        if !round.is_halted
            && self.work.has_ready()
            && (!round.has_due || Instant::now() >= self.next_judging)
        {
            self.judge()?;
        }
        self.record_changed();
        self.work.delete_spent_temps();
        Ok(())
    }

    fn outlook(&self) -> Outlook {
        let has_more = self.work.has_ready();
        let is_recording = self.work.is_hashing();
        let patience = if has_more && !self.is_halted && !self.work.is_running() {
            Some(Duration::ZERO)
        } else {
            is_recording.then_some(POLL)
        };
        Outlook { has_more, is_recording, patience, ..Outlook::default() }
    }

    fn begin(&mut self, task: TaskIndex, start: Start<'_>) -> Result<Prepared> {
        Ok(prepared(self.work.begin(task, start.attempt, start.kind, start.cores)?))
    }

    fn input_folders(&self, task: TaskIndex) -> Vec<PathBuf> {
        self.work.input_folders(task)
    }

    fn examine(&mut self, ended: &Ended) -> Finding {
        match self.work.examine(ended.task, end_of(ended), ended.exit == Exit::Code(0)) {
            rerun::Finding::Nothing => Finding::Nothing,
            rerun::Finding::OutputMissing(path) => Finding::OutputMissing(path),
            rerun::Finding::Raced => Finding::Void,
        }
    }

    fn end(&mut self, ended: &Ended, attempt: &Attempt) -> Option<Workload> {
        let task = ended.task;
        if let Some(details) = self.details.get_mut(&task)
            && attempt.status != Status::NotRun
        {
            details.attempts.reserve_exact(1);
            details.attempts.push(attempt.clone());
        }
        let setback = match (attempt.status, &attempt.failure) {
            (Status::Succeeded, _) => {
                let (input_bytes, output_bytes) = self.work.succeed(task, end_of(ended), attempt.seconds());
                let command = self.work.workflow().fingerprint(task) as u32;
                return Some(Workload { command, input_bytes, output_bytes });
            }
            (_, Some(failure)) => Setback::Failed { is_retried: failure.retried },
            (Status::Cancelled, _) if self.cancelled.remove(&self.work.workflow()[task].key) => {
                Setback::Cancelled
            }
            (Status::Cancelled, _) => Setback::Stopped,
            _ => Setback::Withdrawn,
        };
        self.work.set_back(task, end_of(ended), setback);
        None
    }

    fn remember(&mut self, lesson: Lesson) {
        self.work.note(match lesson {
            Lesson::Measured(measurement) => Record::Measured(measurement),
            Lesson::OutOfMemory { task, bytes } => Record::OutOfMemory { task, bytes },
            Lesson::TimedOut(task, overrun) => Record::TimedOut(task, overrun),
        });
    }

    fn report(&mut self, observer: &mut dyn FnMut(Event<'_>)) {
        for task in self.work.take_restored() {
            if !self.is_dry {
                observer(Event::Restored {
                    task: self.work.workflow().name(task),
                    reason: self.work.reason(task),
                });
            }
        }
        for text in self.work.take_warnings(false) {
            observer(Event::Warning(&text));
        }
    }

    fn warn(&mut self, topic: &'static str, text: String) {
        self.work.workflow_mut().warnings.add(topic, text);
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.work.flush()?)
    }

    /// The first word counts: the plan that a task first started under, or else the last plan.
    fn note_plan(&mut self, task: TaskIndex, planned: Placement, predicted: f64) {
        if self.details.contains_key(&task) {
            return;
        }
        let reason = self.reason(task).cloned().or_else(|| self.work.expected_reason(task));
        let task_type = self.work.workflow().task_type(task).into();
        self.details
            .insert(task, Details { task_type, reason, planned, predicted, attempts: Vec::new(), log: None });
    }

    fn as_batch(&mut self) -> Option<&mut dyn BatchSource> {
        Some(self)
    }
}

impl BatchSource for PipelineSource {
    fn receipt(&mut self, task: TaskIndex, kind: &str) -> String {
        self.work.receipt(task, kind)
    }

    fn adopt(&mut self, task: TaskIndex, receipt: &str, start: Start<'_>) -> Adopted {
        let taken = self.work.take_up(task, receipt, start.cores);
        let launch = match prepared(taken.begun) {
            Prepared::Command(launch) => Some(launch),
            Prepared::Nothing | Prepared::Refused(_) => None,
        };
        Adopted { kind: taken.kind, launch, is_current: taken.is_current }
    }
}

fn end_of(ended: &Ended) -> End<'_> {
    End {
        accesses: ended.accesses.as_ref(),
        at: ended.ran.as_ref().map(|ran| ran.end),
        has_begun: ended.exit != Exit::Withdrawn,
    }
}

fn prepared(begun: Begun) -> Prepared {
    match begun.invocation {
        Err(cause) => Prepared::Refused(cause),
        Ok(None) => Prepared::Nothing,
        Ok(Some(Invocation { command, written, may_skip_shell, cwd, env })) => {
            Prepared::Command(Box::new(Launch {
                command,
                written,
                may_skip_shell,
                cwd,
                env,
                log: begun.log,
                log_offset: Some(begun.log_offset),
                streams: None,
                outputs: begun.outputs,
                trace: begun.trace,
                trace_file: begun.trace_file,
                input_bytes: begun.input_bytes,
            }))
        }
    }
}
