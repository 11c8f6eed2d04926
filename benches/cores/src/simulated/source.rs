//! A workload as the engine's source of tasks.

use backend::{Command, Ended};
use pipeline::{CoreRange, PerKind, TaskSpec};
use runner::{Attempt, Error, Event, Launch, Lesson, Model, Outline, Outlook, Prepared, Round, Source};
use runner::{Stage, Start, TaskInfo};
use taskgraph::{TaskId, TaskIndex};

use super::machine::Clock;
use super::workload::Workload;

const PLANNING_SECONDS: f64 = 0.05;

pub struct Tasks<'a> {
    workload: &'a Workload,
    clock: &'a Clock,
    /// By step.
    specs: Vec<TaskSpec>,
    names: Vec<String>,
    stages: Vec<Stage>,
    changed: Vec<TaskIndex>,
    lessons: &'a mut Vec<Lesson>,
}

impl<'a> Tasks<'a> {
    /// With these cores for its steps, or else `"auto"`. What is learned is added to `lessons`.
    pub fn new(
        workload: &'a Workload,
        choice: Option<&[u32]>,
        clock: &'a Clock,
        lessons: &'a mut Vec<Lesson>,
    ) -> Self {
        let spec = |step: usize| {
            let mut spec = TaskSpec::new(step.to_string());
            let line = if workload.steps[step].has_threads() { "work -t {cores}" } else { "work" };
            spec.run.push(("cpu".into(), Command::Shell(line.into())));
            spec.cores = choice.map(|cores| PerKind::Plain(cores[step]));
            spec.extras_mut().core_range = choice.is_none().then(CoreRange::default);
            if spec.holds_no_cores() {
                spec.extras_mut().resources.push(("net".into(), 1));
            }
            spec
        };
        let stage = |after: &[usize]| if after.is_empty() { Stage::Due } else { Stage::Waiting };
        Self {
            workload,
            clock,
            specs: (0..workload.steps.len()).map(spec).collect(),
            names: (0..workload.tasks.len()).map(|task| format!("t{task}")).collect(),
            stages: workload.tasks.iter().map(|task| stage(&task.after)).collect(),
            changed: Vec::new(),
            lessons,
        }
    }

    pub fn is_done(&self) -> bool {
        self.stages.iter().all(|&stage| stage == Stage::Over)
    }
}

impl Source for Tasks<'_> {
    fn task(&self, task: TaskIndex) -> TaskInfo<'_> {
        let spec = &self.specs[self.workload.tasks[task.index()].step];
        TaskInfo {
            name: &self.names[task.index()],
            task_type: &spec.name,
            key: task.index() as u64,
            spec,
            last: None,
        }
    }

    fn stage(&self, task: TaskIndex) -> Stage {
        self.stages[task.index()]
    }

    fn open_tasks(&self) -> Vec<TaskIndex> {
        (0..self.stages.len()).filter(|&task| self.stages[task] != Stage::Over).map(TaskIndex::new).collect()
    }

    fn take_changed(&mut self) -> Vec<TaskIndex> {
        std::mem::take(&mut self.changed)
    }

    fn outline(&mut self, tasks: &[TaskIndex], _: &Model) -> Outline {
        self.clock.seconds.set(self.clock.seconds.get() + PLANNING_SECONDS);
        let mut outline = Outline::default();
        if self.specs.iter().any(TaskSpec::holds_no_cores) {
            outline.resources.push(("net".into(), cores::waiting_slots(self.workload.cores)));
        }
        for (id, task) in tasks.iter().enumerate() {
            let task = &self.workload.tasks[task.index()];
            outline.input_bytes.push(Some(task.input_bytes as f64));
            let open =
                task.after.iter().filter_map(|&before| tasks.binary_search(&TaskIndex::new(before)).ok());
            outline.edges.extend(open.map(|before| (TaskId::new(before), TaskId::new(id), 0.0)));
        }
        outline
    }

    fn advance(&mut self, _: Round) -> Result<(), Error> {
        for (index, task) in self.workload.tasks.iter().enumerate() {
            let is_ready = task.after.iter().all(|&before| self.stages[before] == Stage::Over);
            if is_ready && self.stages[index] == Stage::Waiting {
                self.stages[index] = Stage::Due;
                self.changed.push(TaskIndex::new(index));
            }
        }
        Ok(())
    }

    fn outlook(&self) -> Outlook {
        Outlook::default()
    }

    fn begin(&mut self, task: TaskIndex, _: Start<'_>) -> Result<Prepared, Error> {
        self.stages[task.index()] = Stage::Running;
        let command = self.task(task).spec.run[0].1.clone();
        Ok(Prepared::Command(Box::new(Launch {
            written: command.clone(),
            command,
            may_skip_shell: false,
            cwd: Default::default(),
            env: Vec::new(),
            log: Default::default(),
            log_offset: None,
            streams: None,
            outputs: Vec::new(),
            trace: Vec::new(),
            trace_file: None,
            input_bytes: 0,
        })))
    }

    fn end(&mut self, ended: &Ended, _: &Attempt) -> Option<runner::Workload> {
        self.stages[ended.task.index()] = Stage::Over;
        let input_bytes = self.workload.tasks[ended.task.index()].input_bytes;
        Some(runner::Workload { input_bytes, ..Default::default() })
    }

    fn remember(&mut self, lesson: Lesson) {
        self.lessons.push(lesson);
    }

    fn report(&mut self, _: &mut dyn FnMut(Event<'_>)) {}

    fn warn(&mut self, _: &'static str, _: String) {}

    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
