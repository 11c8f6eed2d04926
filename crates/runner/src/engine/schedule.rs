//! The current plan: a view of the open tasks, which is thrown away when the next is made.

use std::cell::OnceCell;
use std::fmt;
use std::time::Instant;

use backend::BatchTask;
use dispatch::{Dispatcher, Drift, Rest, first_plan, improve, next_plan, with_trials};
use rustc_hash::FxHashMap;
use taskgraph::{CPU, DeviceId, NoPlan, Placement, Plan, Problem, TaskId, TaskIndex};

use crate::error::Result;
use crate::model::{Described, Model, Underway, stated_memory};
use crate::source::{Source, Stage};

/// Makes a run's first plan.
#[derive(Clone, Copy)]
pub enum Planner<'a> {
    /// HEFT if that comes within 1% of the bound, and otherwise the search with this seed.
    Usual(u64),
    /// The caller's own.
    Own(&'a dyn Fn(&Problem) -> Result<Plan, NoPlan>),
}

impl Default for Planner<'_> {
    fn default() -> Self {
        Self::Usual(0)
    }
}

impl fmt::Debug for Planner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usual(seed) => write!(f, "Usual({seed})"),
            Self::Own(_) => f.write_str("Own"),
        }
    }
}

#[derive(Debug)]
pub(super) struct Schedule {
    pub dispatcher: Dispatcher,
    pub drift: Drift,
    /// The task behind each id of the dispatcher's problem, but for senders.
    pub tasks: Vec<TaskIndex>,
    /// The way back, for the tasks that are still open.
    ids: Vec<Option<TaskId>>,
    /// How many those are.
    open: usize,
    /// Whether some open task is not among them.
    is_incomplete: bool,
    ranks: OnceCell<heft::Ranks>,
}

impl Schedule {
    pub fn first(source: &mut dyn Source, model: &Model, planner: Planner<'_>) -> Result<Self> {
        let start = Instant::now();
        source.take_changed();
        let tasks = source.open_tasks();
        let Described { problem, hints, informed, keeps_order } =
            describe(source, model, &tasks, &FxHashMap::default())?;
        let plan = match planner {
            Planner::Own(plan) => improve(&problem, plan(&problem)?, &[], &hints),
            Planner::Usual(seed) => first_plan(&problem, seed, &hints, informed)?,
        };
        // Memory that is held for the whole run ties tasks to the first plan.
        let is_fixed = tasks.iter().any(|&task| source.task(task).spec.resident > 0.0);
        let (problem, plan) = with_trials(problem, plan, &[], &hints);
        let mut dispatcher = dispatcher(problem, plan, keeps_order);
        dispatcher.informed = informed;
        let mut schedule = Self::new(source, tasks, dispatcher);
        schedule.drift =
            Drift::new(0.0, if is_fixed { f64::INFINITY } else { start.elapsed().as_secs_f64() });
        Ok(schedule)
    }

    /// Plans the open tasks from `now` on, of which those in `underway` are running.
    pub fn replan(
        &mut self,
        source: &mut dyn Source,
        model: &Model,
        underway: &FxHashMap<TaskIndex, Underway>,
        now: f64,
    ) -> Result<()> {
        let tasks = source.open_tasks();
        let Described { problem, hints, informed, keeps_order } = describe(source, model, &tasks, underway)?;
        let running = problem.tasks().filter_map(|id| Some((id, underway.get(&tasks[id.index()])?.device)));
        let running = running.collect();
        let former_ids = Vec::from_iter(tasks.iter().map(|&task| self.id(task)));
        let rest = Rest::new(problem, running, (&self.dispatcher, &former_ids), now);
        let plan = next_plan(&rest, &hints, informed)?;
        let (problem, plan) = with_trials(rest.problem, plan, &rest.running, &hints);
        let mut dispatcher = dispatcher(problem, plan, keeps_order);
        dispatcher.informed = informed;
        dispatcher.origin = now;
        *self = Self::new(source, tasks, dispatcher);
        for (id, device) in rest.running {
            if id.index() < self.tasks.len() {
                self.dispatcher.book(id, device, now);
            } else {
                self.dispatcher.note_success(id, device, now);
                self.dispatcher.remove(id);
            }
        }
        Ok(())
    }

    fn new(source: &dyn Source, tasks: Vec<TaskIndex>, mut dispatcher: Dispatcher) -> Self {
        let mut ids = vec![None; tasks.iter().max().map_or(0, |last| last.index() + 1)];
        for (id, &task) in (0..).map(TaskId::new).zip(&tasks) {
            ids[task.index()] = Some(id);
            if source.stage(task) == Stage::Due {
                dispatcher.enqueue(id);
            }
        }
        Self {
            drift: Drift::new(dispatcher.origin, 0.0),
            dispatcher,
            open: tasks.len(),
            tasks,
            ids,
            is_incomplete: false,
            ranks: OnceCell::new(),
        }
    }

    /// Puts off the next plan by how long the last try at one took.
    pub fn note_effort(&mut self, start: f64, end: f64) {
        self.drift = Drift::new(end, end - start);
    }

    pub fn id(&self, task: TaskIndex) -> Option<TaskId> {
        *self.ids.get(task.index())?
    }

    /// How many of its tasks are still open.
    pub fn open(&self) -> usize {
        self.open
    }

    pub fn is_finished(&self) -> bool {
        self.open == 0 && !self.is_incomplete
    }

    /// Whether nearly every cost was measured or stated.
    pub fn is_informed(&self) -> bool {
        self.dispatcher.informed
    }

    /// Whether tasks are waiting for a new plan, and it is time to make one.
    pub fn needs_a_plan(&self, now: f64) -> bool {
        self.is_incomplete && (self.drift.allows_a_plan(now) || !self.dispatcher.has_ready())
    }

    /// The seconds that the rest should take, unless that would be a guess.
    pub fn time_left(&self, now: f64) -> Option<f64> {
        (self.is_informed() && !self.is_incomplete).then(|| self.dispatcher.expected_end(now) - now)
    }

    /// A task's place in the plan, in seconds of the run, and with its cores.
    pub fn placement(&self, id: TaskId) -> Placement {
        let Dispatcher { problem, plan, origin, .. } = &self.dispatcher;
        let Placement { device, start, end, .. } = plan[id];
        Placement::new(device, origin + start, origin + end).with_cores(plan.needs(problem, id).cores)
    }

    /// Tells the source where a task is planned. It starts on `device`, if that is given.
    pub fn tell_place(&self, source: &mut dyn Source, id: TaskId, device: Option<DeviceId>) {
        let planned = self.placement(id);
        let predicted = device.and_then(|device| self.dispatcher.cost(id, device));
        source.note_plan(self.tasks[id.index()], planned, predicted.unwrap_or(planned.end - planned.start));
    }

    pub fn tell_open_places(&self, source: &mut dyn Source) {
        for &id in self.ids.iter().flatten() {
            self.tell_place(source, id, None);
        }
    }

    /// Brings the dispatcher into line with what has changed in the source.
    pub fn follow_changes(&mut self, source: &mut dyn Source) {
        for task in source.take_changed() {
            self.follow(source, task);
        }
    }

    /// The same when a task's attempt has ended, which frees its room.
    pub fn follow_end(&mut self, source: &mut dyn Source, task: TaskIndex) {
        if let Some(id) = self.id(task)
            && source.stage(task) == Stage::Due
        {
            self.dispatcher.withdraw(id);
        }
        self.follow(source, task);
        self.follow_changes(source);
    }

    fn follow(&mut self, source: &mut dyn Source, task: TaskIndex) {
        let stage = source.stage(task);
        let Some(id) = self.id(task) else {
            self.is_incomplete |= matches!(stage, Stage::Waiting | Stage::Due | Stage::Running);
            return;
        };
        match stage {
            Stage::Waiting => self.dispatcher.withdraw(id),
            Stage::Due => self.dispatcher.enqueue(id),
            Stage::Running => {}
            Stage::Skipped => {
                self.drift.learned();
                self.remove(task);
            }
            Stage::Abandoned => {
                self.tell_place(source, id, None);
                self.remove(task);
            }
            Stage::Over => self.remove(task),
        }
    }

    /// Takes a task out of the plan. If it stays open, it waits for the next.
    pub fn remove(&mut self, task: TaskIndex) {
        if let Some(id) = self.ids.get_mut(task.index()).and_then(Option::take) {
            self.dispatcher.remove(id);
            self.open -= 1;
        }
    }

    /// What a batch system is told of a task on a device, but for the receipt.
    pub fn batch_task<'a>(
        &self,
        source: &'a dyn Source,
        model: &'a Model,
        id: TaskId,
        device: DeviceId,
        input_bytes: Option<u64>,
    ) -> BatchTask<'a> {
        let task = source.task(self.tasks[id.index()]);
        let problem = &self.dispatcher.problem;
        let kind = model.machine()[device].kind();
        let needs = self.dispatcher.needs(id, device);
        let (expected_seconds, learned_bytes) = model.expectation(task, kind, needs.cores, input_bytes);
        BatchTask {
            name: task.name,
            task_type: task.task_type,
            spec: task.spec,
            kind,
            cpu_cores: if kind == CPU { needs.cores } else { needs.host_cores },
            gpus: if kind == CPU { 0 } else { task.spec.extras().gpus.max(1) },
            expected_seconds,
            stated_bytes: stated_memory(task.spec, kind, needs.cores),
            learned_bytes,
            urgency: self.ranks.get_or_init(|| heft::Ranks::new(problem)).rank(id),
            receipt: String::new(),
        }
    }

    /// The same for each task that has a command, on its planned device.
    pub fn batch_tasks<'a>(
        &'a self,
        source: &'a dyn Source,
        model: &'a Model,
    ) -> impl Iterator<Item = BatchTask<'a>> {
        let ids = (0..self.tasks.len()).map(TaskId::new);
        ids.filter(|id| !source.task(self.tasks[id.index()]).spec.run.is_empty())
            .map(move |id| self.batch_task(source, model, id, self.placement(id).device, None))
    }
}

fn dispatcher(problem: Problem, plan: Plan, keeps_order: bool) -> Dispatcher {
    if keeps_order {
        Dispatcher::greedy(problem.tasks().collect(), problem, plan)
    } else {
        Dispatcher::new(problem, plan, 0.0, false)
    }
}

fn describe(
    source: &mut dyn Source,
    model: &Model,
    tasks: &[TaskIndex],
    underway: &FxHashMap<TaskIndex, Underway>,
) -> Result<Described> {
    let outline = source.outline(tasks, model);
    model.describe(tasks, |task| source.task(task), outline, underway)
}
