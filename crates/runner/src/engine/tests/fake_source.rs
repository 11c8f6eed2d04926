//! A source whose tasks have no files, and which keeps what the engine tells it.

use backend::{Command, Ended};
use pipeline::TaskSpec;
use taskgraph::{Status, TaskId, TaskIndex};

use super::fake_clock::{Clock, tenths};
use crate::error::Result;
use crate::events::{Attempt, Event};
use crate::model::{Lesson, Model, Outline, TaskInfo};
use crate::source::{
    Adopted, BatchSource, Halt, Launch, Outlook, Prepared, Round, Source, Stage, Start, Workload,
};

pub struct FakeTask {
    pub spec: TaskSpec,
    /// The one task that it waits for.
    pub after: Option<usize>,
    /// When the source learns of it.
    pub arrives: f64,
    /// `None` until then.
    stage: Option<Stage>,
    pub attempts: Vec<Attempt>,
}

pub struct FakeSource<'a> {
    clock: &'a Clock,
    pub tasks: Vec<FakeTask>,
    pub keeps_order: bool,
    pub paused_until: f64,
    /// What it wants once a task has failed.
    pub on_failure: Option<Halt>,
    halt: Option<Halt>,
    changed: Vec<TaskIndex>,
    pub lessons: Vec<Lesson>,
}

impl<'a> FakeSource<'a> {
    pub fn new(clock: &'a Clock, count: usize) -> Self {
        let task = |index| {
            let mut spec = TaskSpec::new(format!("t{index}"));
            spec.run.push(("cpu".into(), Command::Shell("true".into())));
            FakeTask { spec, after: None, arrives: 0.0, stage: None, attempts: Vec::new() }
        };
        Self {
            clock,
            tasks: (0..count).map(task).collect(),
            keeps_order: false,
            paused_until: 0.0,
            on_failure: None,
            halt: None,
            changed: Vec::new(),
            lessons: Vec::new(),
        }
    }

    /// The status, start and end of each attempt at a task.
    pub fn history(&self, task: usize) -> Vec<(Status, f64, f64)> {
        let attempts = self.tasks[task].attempts.iter();
        attempts.map(|attempt| (attempt.status, tenths(attempt.start), tenths(attempt.end))).collect()
    }

    fn stage_before_start(&self, task: &FakeTask) -> Stage {
        let Some(before) = task.after.map(|before| &self.tasks[before]) else { return Stage::Due };
        match (before.stage, before.attempts.last()) {
            (Some(Stage::Over), Some(last)) if last.status == Status::Succeeded => Stage::Due,
            (Some(Stage::Over | Stage::Abandoned), _) => Stage::Abandoned,
            _ => Stage::Waiting,
        }
    }
}

fn launch() -> Box<Launch> {
    let command = Command::Shell("true".into());
    Box::new(Launch {
        written: command.clone(),
        command,
        may_skip_shell: false,
        cwd: "/".into(),
        env: Vec::new(),
        log: "/log".into(),
        log_offset: None,
        streams: None,
        outputs: Vec::new(),
        trace: Vec::new(),
        trace_file: None,
        input_bytes: 0,
    })
}

impl Source for FakeSource<'_> {
    fn task(&self, task: TaskIndex) -> TaskInfo<'_> {
        let spec = &self.tasks[task.index()].spec;
        TaskInfo { name: &spec.name, task_type: &spec.name, key: task.index() as u64, spec, last: None }
    }

    fn stage(&self, task: TaskIndex) -> Stage {
        self.tasks[task.index()].stage.unwrap()
    }

    fn open_tasks(&self) -> Vec<TaskIndex> {
        let is_open = |&task: &usize| {
            matches!(self.tasks[task].stage, Some(Stage::Waiting | Stage::Due | Stage::Running))
        };
        (0..self.tasks.len()).filter(is_open).map(TaskIndex::new).collect()
    }

    fn take_changed(&mut self) -> Vec<TaskIndex> {
        std::mem::take(&mut self.changed)
    }

    fn outline(&mut self, tasks: &[TaskIndex], _: &Model) -> Outline {
        let id = |task: usize| tasks.iter().position(|listed| listed.index() == task).map(TaskId::new);
        let edges =
            (0..self.tasks.len()).filter_map(|task| Some((id(self.tasks[task].after?)?, id(task)?, 0.0)));
        Outline { edges: edges.collect(), keeps_order: self.keeps_order, ..Outline::default() }
    }

    fn advance(&mut self, _: Round) -> Result<()> {
        for index in 0..self.tasks.len() {
            let task = &self.tasks[index];
            let stage = Some(self.stage_before_start(task));
            let has_arrived = task.arrives <= self.clock.seconds.get();
            if has_arrived && matches!(task.stage, None | Some(Stage::Waiting)) && task.stage != stage {
                self.tasks[index].stage = stage;
                self.changed.push(TaskIndex::new(index));
            }
        }
        Ok(())
    }

    fn outlook(&self) -> Outlook {
        Outlook {
            has_more: self.tasks.iter().any(|task| task.stage.is_none()),
            is_paused: self.clock.seconds.get() < self.paused_until,
            halt: self.halt,
            ..Outlook::default()
        }
    }

    fn begin(&mut self, task: TaskIndex, start: Start<'_>) -> Result<Prepared> {
        let task = &mut self.tasks[task.index()];
        assert_eq!(task.stage.replace(Stage::Running), Some(Stage::Due));
        assert_eq!(start.attempt as usize, task.attempts.len() + 1);
        Ok(Prepared::Command(launch()))
    }

    fn end(&mut self, ended: &Ended, attempt: &Attempt) -> Option<Workload> {
        let task = &mut self.tasks[ended.task.index()];
        let is_retried = attempt.failure.as_ref().is_some_and(|failure| failure.retried);
        let stage = if is_retried || attempt.status == Status::NotRun { Stage::Due } else { Stage::Over };
        assert_eq!(task.stage.replace(stage), Some(Stage::Running));
        if attempt.status != Status::NotRun {
            task.attempts.push(attempt.clone());
        }
        if attempt.status == Status::Failed {
            self.halt = self.on_failure;
        }
        (attempt.status == Status::Succeeded).then(Workload::default)
    }

    fn remember(&mut self, lesson: Lesson) {
        self.lessons.push(lesson);
    }

    fn report(&mut self, _: &mut dyn FnMut(Event<'_>)) {}

    fn warn(&mut self, _: &'static str, _: String) {}

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn as_batch(&mut self) -> Option<&mut dyn BatchSource> {
        Some(self)
    }
}

impl BatchSource for FakeSource<'_> {
    fn receipt(&mut self, _: TaskIndex, _: &str) -> String {
        "current".into()
    }

    fn adopt(&mut self, task: TaskIndex, receipt: &str, start: Start<'_>) -> Adopted {
        self.tasks[task.index()].stage = Some(Stage::Running);
        Adopted { kind: start.kind.into(), launch: Some(launch()), is_current: receipt == "current" }
    }
}
