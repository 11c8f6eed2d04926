//! A whole run on a simulated clock, with costs that turn out wrong.
//!
//! The plans, the dispatcher and the decision to plan again are those of a real run. Nothing is learned from
//! one task about another, and a task's inputs take the time to arrive that the problem says.

use taskgraph::{DeviceId, Graph, NoPlan, Placement, Plan, Problem, TaskId};

use super::TICK;
use super::carry_over::{Rest, time_left};
use super::drift::Drift;
use super::rehearsal::{Rehearsal, Step};
use super::replan::{Hints, first_plan, next_plan};
use crate::dispatcher::Dispatcher;

/// The seconds that the first plan counts as having taken, and each later one for each task.
const FIRST_EFFORT: f64 = 0.1;
const EFFORT_PER_TASK: f64 = 50e-6;
/// While no task ends, the clock is looked at this often in a plan's length, and no more often than in a real run.
const LOOKS: f64 = 200.0;

/// Runs of one problem, which share their first plan. Tasks must hold no `resident` memory.
#[derive(Debug)]
pub struct Simulation<'a> {
    problem: &'a Problem,
    plan: Plan,
}

/// The stretch of a run that follows one plan.
struct Stretch {
    /// The time of the run at which it begins. Its own times count from there.
    origin: f64,
    /// The task behind each id of the plan's problem, but for senders.
    tasks: Vec<TaskId>,
    rest: Rest,
    plan: Plan,
    drift: Drift,
}

impl<'a> Simulation<'a> {
    /// Makes the first plan.
    ///
    /// # Errors
    /// There is none.
    pub fn new(problem: &'a Problem) -> Result<Self, NoPlan> {
        Ok(Self { problem, plan: first_plan(problem, 0, &Hints::default(), true)? })
    }

    /// What happens when each task takes its entry of `factors` times its cost, on any device.
    ///
    /// # Errors
    /// A later plan fails.
    pub fn run(&self, factors: &[f64]) -> Result<Plan, NoPlan> {
        let mut placements = vec![None; self.problem.task_count()];
        let mut next = Some(Stretch {
            origin: 0.0,
            tasks: self.problem.tasks().collect(),
            rest: Rest { problem: self.problem.clone(), running: Vec::new(), former: None },
            plan: self.plan.clone(),
            drift: Drift::new(0.0, FIRST_EFFORT),
        });
        while let Some(stretch) = next {
            next = self.follow(stretch, factors, &mut placements)?;
        }
        let placements: Option<_> = placements.into_iter().collect();
        Ok(Plan::new("run", placements.ok_or_else(|| NoPlan::not_found("a task never got room"))?))
    }

    /// Follows a plan until the run is over or has another. Each task that starts is added to `placements`.
    fn follow(
        &self,
        Stretch { origin, tasks, rest, plan, mut drift }: Stretch,
        factors: &[f64],
        placements: &mut [Option<Placement>],
    ) -> Result<Option<Stretch>, NoPlan> {
        let earlier: Vec<_> = tasks.iter().map(|task| placements[task.index()]).collect();
        let actual = |id: TaskId, cost: f64| match earlier.get(id.index()) {
            None => 0.0,
            Some(Some(running)) => (running.end - origin).max(0.0),
            Some(None) => cost * factors[tasks[id.index()].index()],
        };
        let tick = (plan.makespan() / LOOKS).max(TICK.as_secs_f64());
        let dispatcher = Dispatcher::new(rest.problem, plan, 0.0, true);
        let mut rehearsal = Rehearsal::new(dispatcher, &rest.running, &actual);
        let (mut now, mut is_over) = (0.0, vec![false; rehearsal.placements.len()]);
        let has_drifted = loop {
            let mut ended = Vec::new();
            rehearsal.pass_time(now, |step, id, _| {
                if step == Step::End {
                    ended.push(id);
                }
            });
            for id in ended {
                is_over[id.index()] = true;
                drift.ended(&rehearsal.dispatcher, id, now);
            }
            if drift.calls_for_a_plan(&rehearsal.dispatcher, now) {
                break true;
            }
            rehearsal.dispatch(now);
            let Some(time) = rehearsal.next_time() else { break false };
            now = time.min(now + tick);
        };
        for (&task, booked) in tasks.iter().zip(&rehearsal.placements) {
            if let (None, Some(at)) = (placements[task.index()], booked) {
                let start = origin + at.start;
                let seconds = self.cost(task, at.device) * factors[task.index()];
                placements[task.index()] = Some(Placement::new(at.device, start, start + seconds));
            }
        }
        if !has_drifted {
            return Ok(None);
        }

        let open = (0..tasks.len()).filter(|&id| !is_over[id]);
        let (former_ids, tasks): (Vec<_>, Vec<_>) = open.map(|id| (Some(TaskId::new(id)), tasks[id])).unzip();
        let origin = origin + now;
        let problem = with_costs(self.problem, &tasks, |task, device| match placements[task.index()] {
            None => Some(self.cost(task, device)),
            Some(at) => {
                (at.device == device).then(|| time_left(at.start, at.start + self.cost(task, device), origin))
            }
        });
        let running =
            problem.tasks().filter_map(|id| Some((id, placements[tasks[id.index()].index()]?.device)));
        let running = running.collect();
        let rest = Rest::new(problem, running, (&rehearsal.dispatcher, &former_ids), now);
        let plan = next_plan(&rest, &Hints::default(), true)?;
        let drift = Drift::new(0.0, EFFORT_PER_TASK * tasks.len() as f64);
        Ok(Some(Stretch { origin, tasks, rest, plan, drift }))
    }

    fn cost(&self, task: TaskId, device: DeviceId) -> f64 {
        self.problem.cost(task, device).unwrap_or(0.0)
    }
}

/// Some of a problem's tasks, with other costs on the devices that can run them.
/// A task must hold the same on all devices of a kind.
///
/// # Panics
/// If a task is left without a device, or a cost is no time.
pub fn with_costs(
    problem: &Problem,
    tasks: &[TaskId],
    cost: impl Fn(TaskId, DeviceId) -> Option<f64>,
) -> Problem {
    let (mut graph, mut ids) = (Graph::new(), vec![None; problem.task_count()]);
    for &id in tasks {
        let mut task = graph.task(problem.task_name(id));
        for (device, seconds) in problem.costs(id).filter_map(|(device, _)| Some((device, cost(id, device)?)))
        {
            let needs = problem.needs(id, device);
            let device = &problem.machine()[device];
            task.cost_on(device.name(), seconds);
            task.cores_on(device.kind(), needs.cores).memory_on(device.kind(), needs.memory);
            if device.host().is_some() {
                task.host_cores(needs.host_cores).host_memory(needs.host_memory);
            }
        }
        ids[id.index()] = Some(task.id());
    }
    for (from, to, bytes) in problem.edges() {
        if let (Some(from), Some(to)) = (ids[from.index()], ids[to.index()]) {
            graph.edge(from, to, bytes);
        }
    }
    Problem::new(graph, problem.machine().clone()).expect("only the costs differ")
}

#[cfg(test)]
mod tests;
