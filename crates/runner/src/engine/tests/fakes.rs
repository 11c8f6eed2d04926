//! A source, a backend and a clock that follow a script, so that an hour's run takes microseconds.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use backend::{Assignment, Backend, BatchBackend, BatchTask, Command, Ended, Error, Exit, News, Stop};
use pipeline::TaskSpec;
use taskgraph::{Status, TaskId, TaskIndex};

use crate::engine::world::System;
use crate::error::Result;
use crate::events::{Attempt, Event};
use crate::model::{Lesson, Model, Outline, TaskInfo};
use crate::source::{
    Adopted, BatchSource, Halt, Launch, Outlook, Prepared, Round, Source, Stage, Start, Workload,
};

pub struct Clock {
    origin: Instant,
    pub seconds: Cell<f64>,
    /// When Ctrl-C is pressed.
    pub interrupts: Vec<f64>,
    /// When Ctrl-Z is, and for how long the process then stays suspended.
    pub suspension: Cell<Option<(f64, f64)>>,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            seconds: Cell::new(0.0),
            interrupts: Vec::new(),
            suspension: Cell::new(None),
        }
    }

    fn at(&self, seconds: f64) -> Instant {
        self.origin + Duration::from_secs_f64(seconds)
    }
}

impl System for Clock {
    fn now(&self) -> Instant {
        self.at(self.seconds.get())
    }

    fn interrupts(&self) -> usize {
        self.interrupts.iter().filter(|&&at| at <= self.seconds.get()).count()
    }

    fn take_suspension(&self) -> bool {
        self.suspension.get().is_some_and(|(at, _)| at <= self.seconds.get())
    }

    fn suspend_self(&self) {
        let (_, length) = self.suspension.take().unwrap();
        self.seconds.set(self.seconds.get() + length);
    }
}

/// What becomes of one attempt.
#[derive(Clone, Debug)]
pub struct Fate {
    /// The seconds before its command begins, on a remote backend.
    pub delay: f64,
    pub seconds: f64,
    pub exit: Exit,
    /// How it ends when it is asked to, if it does.
    pub when_asked: Option<Exit>,
}

pub fn fate(seconds: f64, exit: Exit) -> Fate {
    Fate { delay: 0.0, seconds, exit, when_asked: Some(Exit::Signal(15)) }
}

pub fn success(seconds: f64) -> Fate {
    fate(seconds, Exit::Code(0))
}

struct Running {
    task: TaskIndex,
    fate: Fate,
    /// Until it has begun.
    begins: Option<f64>,
    ends: f64,
}

pub struct FakeBackend<'a> {
    clock: &'a Clock,
    /// By task.
    fates: Vec<VecDeque<Fate>>,
    pub is_remote: bool,
    pub is_batch: bool,
    /// The tasks that an earlier run has left running, with their receipts.
    pub orphans: Vec<(usize, &'static str)>,
    pub coming_news: VecDeque<(f64, News)>,
    pub fails_at: f64,
    running: Vec<Running>,
    news: Vec<News>,
    suspended_at: f64,
    /// `(task, device, bytes of RAM)` of each assignment.
    pub started: Vec<(usize, usize, f64)>,
    pub stops: Vec<(Stop, f64)>,
}

impl<'a> FakeBackend<'a> {
    pub fn new(clock: &'a Clock, fates: impl IntoIterator<Item = Vec<Fate>>) -> Self {
        Self {
            clock,
            fates: fates.into_iter().map(VecDeque::from).collect(),
            is_remote: false,
            is_batch: false,
            orphans: Vec::new(),
            coming_news: VecDeque::new(),
            fails_at: f64::INFINITY,
            running: Vec::new(),
            news: Vec::new(),
            suspended_at: 0.0,
            started: Vec::new(),
            stops: Vec::new(),
        }
    }

    fn begin(&mut self, task: TaskIndex) {
        let fate = self.fates[task.index()].pop_front().expect("the script has a fate for each attempt");
        let begins = self.clock.seconds.get() + fate.delay;
        self.running.push(Running {
            task,
            begins: self.is_remote.then_some(begins),
            ends: begins + fate.seconds,
            fate,
        });
    }

    fn end_now(&mut self, task: TaskIndex, exit: impl Fn(&Running) -> Option<Exit>) {
        let running = self.running.iter_mut().find(|running| running.task == task).unwrap();
        if let Some(exit) = exit(running) {
            running.fate.exit = exit;
            running.ends = self.clock.seconds.get();
        }
    }
}

impl Backend for FakeBackend<'_> {
    fn start(&mut self, assignment: Assignment<'_>) {
        assert_eq!(assignment.batch.is_some(), self.is_batch);
        self.started.push((assignment.task.index(), assignment.device.index(), assignment.needs.memory));
        self.begin(assignment.task);
    }

    fn stop(&mut self, task: TaskIndex, how: Stop) {
        self.stops.push((how, tenths(self.clock.seconds.get())));
        self.end_now(task, |running| match how {
            Stop::Ask => running.fate.when_asked.clone(),
            Stop::Kill => Some(Exit::Signal(9)),
        });
    }

    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        // A real clock moves on even in the shortest wait.
        let latest = self.clock.seconds.get() + timeout.as_secs_f64() + 1e-6;
        let now = self.running.iter().map(|running| running.ends).fold(latest, f64::min);
        assert!(now < 10_000.0, "the run hangs");
        self.clock.seconds.set(now);
        if now >= self.fails_at {
            return Err(Error::Cluster("the scheduler has gone".into()));
        }
        for running in &mut self.running {
            if let Some(at) = running.begins.take_if(|at| *at <= now) {
                self.news.push(News::Began { task: running.task, at: self.clock.at(at) });
            }
        }
        while self.coming_news.front().is_some_and(|(at, _)| *at <= now) {
            self.news.extend(self.coming_news.pop_front().map(|(_, news)| news));
        }
        let ended = self.running.extract_if(.., |running| running.ends <= now);
        Ok(ended.map(|running| Ended::new(running.task, running.fate.exit)).collect())
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    fn suspend(&mut self, is_suspended: bool) {
        let now = self.clock.seconds.get();
        if is_suspended {
            self.suspended_at = now;
        }
        for running in &mut self.running {
            running.ends += now - self.suspended_at;
        }
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn withdraw(&mut self, task: TaskIndex) {
        self.end_now(task, |running| running.begins.map(|_| Exit::Withdrawn));
    }

    fn as_batch(&mut self) -> Option<&mut dyn BatchBackend> {
        if self.is_batch { Some(self) } else { None }
    }
}

impl BatchBackend for FakeBackend<'_> {
    fn adopt(&mut self, task: TaskIndex, _: &BatchTask<'_>) -> Option<String> {
        let position = self.orphans.iter().position(|&(orphan, _)| orphan == task.index())?;
        self.begin(task);
        Some(self.orphans.remove(position).1.into())
    }
}

pub fn tenths(seconds: f64) -> f64 {
    (seconds * 10.0).round() / 10.0
}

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
