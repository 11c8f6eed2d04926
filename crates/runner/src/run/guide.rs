//! The current plan: a view of the open tasks, which is thrown away when the next is made.

use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Placement, Plan, Problem, Scheduler, TaskId};

use super::dispatch::Dispatcher;
use super::options::Planner;
use super::replan::{TIE, improve, plan_around};
use crate::backend::Briefing;
use crate::error::Result;
use crate::model::{CPU, Described, Model, Underway};
use crate::workflow::{State, TaskIndex, Workflow};

#[derive(Debug)]
pub(super) struct Guide {
    pub dispatcher: Dispatcher,
    /// The task behind each id of the dispatcher's problem. The table has the way back.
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
        let plan = match planner {
            Planner::Own(plan) => plan(&described.problem)?,
            Planner::Usual(seed) => usual_plan(&described.problem, seed)?,
        };
        let plan = improve(&described.problem, plan, &[], &described.hints);
        Ok(Self::new(workflow, tasks, described, plan, 0.0))
    }

    /// A plan for `tasks` from `now` on, of which those in `underway` are running.
    pub fn next(
        workflow: &mut Workflow,
        model: &Model,
        tasks: Vec<TaskIndex>,
        underway: &FxHashMap<TaskIndex, Underway>,
        now: f64,
    ) -> Result<Self> {
        let described = model.describe(workflow, &tasks, underway)?;
        let running =
            described.problem.tasks().filter_map(|id| Some((id, underway.get(&tasks[id.index()])?.device)));
        let running: Vec<_> = running.collect();
        let plan = plan_around(&described.problem, &running, &described.hints)?;
        let mut guide = Self::new(workflow, tasks, described, plan, now);
        running.into_iter().for_each(|(id, device)| guide.dispatcher.book(id, device, now));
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
    ) -> Briefing<'a> {
        let (task, problem, kind) = (self.task(id), &self.dispatcher.problem, model.machine()[device].kind());
        let (needs, (expected_seconds, learned_bytes)) =
            (problem.needs(id, device), model.expectation(workflow, task, kind, input_bytes));
        let (cpu_cores, gpus) = if kind == CPU {
            (needs.cores, 0)
        } else {
            (needs.host_cores, workflow.spec(task).extras().gpus.max(1))
        };
        Briefing {
            name: workflow.name(task),
            task_type: workflow.task_type(task),
            spec: workflow.spec(task),
            kind,
            cpu_cores,
            gpus,
            expected_seconds,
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

/// A search cannot really beat a HEFT plan that ties with the bound: it would delay the start, and
/// may put long tasks later.
fn usual_plan(problem: &Problem, seed: u64) -> Result<Plan, taskgraph::NoPlan> {
    let quick =
        heft::Heft.plan(problem).map(|plan| plan.with_lower_bound(critical_path::lower_bound(problem)));
    match quick {
        Ok(plan) if plan.makespan() <= (1.0 + TIE) * plan.lower_bound() => Ok(plan),
        _ => heft::Best.schedule(problem, &taskgraph::Options::new().with_seed(seed)),
    }
}
