//! The current plan: a view of the open tasks, which is thrown away when the next is made.

use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Placement, Plan, TaskId};

use super::options::Planner;
use crate::error::Result;
use crate::model::{CPU, Described, Model, Underway, stated_memory};
use crate::workflow::{State, TaskIndex, Workflow};
use backend::BatchTask;
use dispatch::Dispatcher;
use dispatch::Rest;
use dispatch::{first_plan, improve, next_plan};

#[derive(Debug)]
pub(super) struct Guide {
    pub dispatcher: Dispatcher,
    /// The task behind each id of the dispatcher's problem, but for senders. The table has the way back.
    tasks: Vec<TaskIndex>,
    /// Whether nearly every cost was measured or stated.
    pub informed: bool,
    /// How many of its tasks are open.
    pub open: usize,
    /// Whether some open task is not in it.
    pub is_incomplete: bool,
    ranks: std::cell::OnceCell<heft::Ranks>,
}

impl Guide {
    /// The first plan, for `tasks`.
    pub fn first(
        workflow: &mut Workflow,
        model: &Model,
        tasks: Vec<TaskIndex>,
        planner: Planner<'_>,
    ) -> Result<Self> {
        let described = model.describe(workflow, &tasks, &FxHashMap::default())?;
        let Described { problem, hints, informed } = &described;
        let plan = match planner {
            Planner::Own(plan) => improve(problem, plan(problem)?, &[], hints),
            Planner::Usual(seed) => first_plan(problem, seed, hints, *informed)?,
        };
        Ok(Self::new(workflow, tasks, described, plan, 0.0))
    }

    /// A plan for `tasks` from `now` on, of which those in `underway` are running.
    pub fn next(
        &self,
        workflow: &mut Workflow,
        model: &Model,
        tasks: Vec<TaskIndex>,
        underway: &FxHashMap<TaskIndex, Underway>,
        now: f64,
    ) -> Result<Self> {
        let described = model.describe(workflow, &tasks, underway)?;
        let running =
            described.problem.tasks().filter_map(|id| Some((id, underway.get(&tasks[id.index()])?.device)));
        let running = running.collect();
        let former_ids: Vec<_> = tasks.iter().map(|&task| workflow[task].planned).collect();
        let rest = Rest::new(described.problem, running, (&self.dispatcher, &former_ids), now);
        let plan = next_plan(&rest, &described.hints, described.informed)?;
        let mut guide =
            Self::new(workflow, tasks, Described { problem: rest.problem, ..described }, plan, now);
        for (id, device) in rest.running {
            if id.index() < guide.tasks.len() {
                guide.dispatcher.book(id, device, now);
            } else {
                guide.dispatcher.note_success(id, device, now);
                guide.dispatcher.remove(id);
            }
        }
        Ok(guide)
    }

    fn new(
        workflow: &mut Workflow,
        tasks: Vec<TaskIndex>,
        described: Described,
        plan: Plan,
        now: f64,
    ) -> Self {
        let Described { problem, hints, informed } = described;
        let mut dispatcher = Dispatcher::new(problem, plan, hints.limits, now, informed);
        workflow.tasks().for_each(|task| workflow[task].planned = None);
        for (id, &task) in (0..).map(TaskId::new).zip(&tasks) {
            workflow[task].planned = Some(id);
            if workflow[task].state == State::Due {
                dispatcher.enqueue(id);
            }
        }
        Self {
            dispatcher,
            open: tasks.len(),
            tasks,
            informed,
            is_incomplete: false,
            ranks: Default::default(),
        }
    }

    /// The dispatcher, and the task behind each of its ids.
    pub fn parts(&mut self) -> (&mut Dispatcher, &[TaskIndex]) {
        (&mut self.dispatcher, &self.tasks)
    }

    pub fn task(&self, id: TaskId) -> TaskIndex {
        self.tasks[id.index()]
    }

    /// A task's place in the plan, in seconds of the run.
    pub fn placement(&self, id: TaskId) -> Placement {
        let (Placement { device, start, end, .. }, origin) =
            (self.dispatcher.plan[id], self.dispatcher.origin);
        Placement::new(device, origin + start, origin + end)
    }

    /// What a batch system is told of a task on a device, but for the receipt.
    pub fn briefing<'a>(
        &self,
        workflow: &'a Workflow,
        model: &'a Model,
        id: TaskId,
        device: DeviceId,
        input_bytes: Option<u64>,
    ) -> BatchTask<'a> {
        let (task, problem, kind) = (self.task(id), &self.dispatcher.problem, model.machine()[device].kind());
        let (needs, (expected_seconds, learned_bytes)) =
            (problem.needs(id, device), model.expectation(workflow, task, kind, input_bytes));
        let (cpu_cores, gpus) = if kind == CPU {
            (needs.cores, 0)
        } else {
            (needs.host_cores, workflow.spec(task).extras().gpus.max(1))
        };
        BatchTask {
            name: workflow.name(task),
            task_type: workflow.task_type(task),
            spec: workflow.spec(task),
            kind,
            cpu_cores,
            gpus,
            expected_seconds,
            stated_bytes: stated_memory(workflow.spec(task), kind),
            learned_bytes,
            urgency: self.ranks.get_or_init(|| heft::Ranks::new(problem)).rank(id),
            receipt: String::new(),
        }
    }

    /// Brings the dispatcher into line with a task's state.
    pub fn follow(&mut self, workflow: &mut Workflow, task: TaskIndex) {
        match (workflow[task].planned, workflow[task].state) {
            (None, state) => self.is_incomplete |= state.is_open(),
            (Some(id), State::Due) => self.dispatcher.enqueue(id),
            (Some(id), State::Waiting | State::Ready) => self.dispatcher.withdraw(id),
            (Some(_), State::Running) => {}
            (Some(id), _) => {
                self.dispatcher.remove(id);
                (workflow[task].planned, self.open) = (None, self.open - 1);
            }
        }
    }
}
