//! Trying a type of task on another number of cores, where the plan shows that to be cheap.

use taskgraph::{CPU, Placement, Plan, Problem, TaskId};

use crate::replan::{Hints, Running, around, repays_care};

/// The share by which trials may lengthen a plan if they gain nothing: where a gain is likely, and elsewhere.
const PROMISING: f64 = 0.04;
const DOUBTFUL: f64 = 0.01;
/// A wider or earlier trial does more for the run, so a later candidate must be shorter by this share of the plan.
const EARLINESS: f64 = 0.005;
/// The longest task of a promising type is tried on this many times its cores, and the others in proportion.
const SPREADS: [f64; 3] = [8.0, 4.0, 2.0];
/// Each trial takes a few plans' time to weigh. Other types get their turn with a later plan.
const MOST_TRIALS: usize = 4;

/// A type that has run on one number of cores only.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Its open tasks, which have ranges of cores. None of them is running on another number.
    pub tasks: Vec<TaskId>,
    /// The number that it has run on.
    pub tried: u32,
    /// The number to try, which may lie beyond those ranges.
    pub cores: u32,
    /// The most that its long tasks may get.
    pub most: u32,
    /// Whether it is likely to be the better number.
    pub is_promising: bool,
}

/// The problem and its plan, with tasks of some types tied to the cores of their trials.
pub fn with_trials(
    mut problem: Problem,
    mut plan: Plan,
    running: &Running,
    hints: &Hints,
) -> (Problem, Plan) {
    if !hints.wide.counts.is_empty() || !repays_care(&problem, &plan, true) {
        return (problem, plan);
    }
    let length = plan.makespan();
    let is_needed =
        |trial: &&Trial| trial.tasks.iter().all(|&task| plan.needs(&problem, task).cores == trial.tried);
    for trial in Vec::from_iter(hints.trials.iter().filter(is_needed).take(MOST_TRIALS)) {
        let mut longest = length * (1.0 + if trial.is_promising { PROMISING } else { DOUBTFUL });
        let mut best = None;
        let spread =
            SPREADS.into_iter().filter(|_| trial.is_promising).map(|times| long_ones(trial, &plan, times));
        let single = candidates(trial, &plan).into_iter().map(|task| vec![(task, trial.cores)]);
        for choice in spread.filter(|choice| !choice.is_empty()).chain(single) {
            if let Some(tried) = with_trial(&problem, &plan, running, &choice, trial.tried)
                && tried.1.makespan() <= longest
            {
                longest = tried.1.makespan() - EARLINESS * length;
                best = Some(tried);
            }
        }
        (problem, plan) = best.unwrap_or((problem, plan));
    }
    (problem, plan)
}

/// Cores for the tasks that would set the length of the run, should the others gain as they may. Empty if all are long.
fn long_ones(trial: &Trial, plan: &Plan, times: f64) -> Vec<(TaskId, u32)> {
    let seconds = |task: TaskId| plan[task].end - plan[task].start;
    let longest = trial.tasks.iter().map(|&task| seconds(task)).fold(0.0, f64::max);
    let cores =
        |task| ((f64::from(trial.tried) * times * seconds(task) / longest).ceil() as u32).min(trial.most);
    let mut wider = Vec::from_iter(trial.tasks.iter().map(|&task| (task, cores(task))));
    wider.retain(|&(_, cores)| cores > trial.tried);
    if wider.len() == trial.tasks.len() { Vec::new() } else { wider }
}

/// The first task, the shortest and the last, by their starts.
fn candidates(trial: &Trial, plan: &Plan) -> Vec<TaskId> {
    let least = |measure: fn(Placement) -> f64| {
        trial.tasks.iter().copied().min_by(|&a, &b| measure(plan[a]).total_cmp(&measure(plan[b])))
    };
    let picks = [least(|at| at.start), least(|at| at.end - at.start), least(|at| -at.start)];
    let mut tasks = Vec::from_iter(picks.into_iter().flatten());
    tasks.dedup();
    tasks
}

/// More cores are taken to save no time, and to need memory in proportion. `None` if that does not fit.
fn with_trial(
    problem: &Problem,
    plan: &Plan,
    running: &Running,
    choice: &[(TaskId, u32)],
    tried: u32,
) -> Option<(Problem, Plan)> {
    let mut graph = problem.to_graph();
    let mut placements = plan.placements().to_vec();
    for &(task, cores) in choice {
        let scaling = problem.scaling(task)?;
        let mut edited = graph.edit(task);
        edited.cores_between(cores, cores);
        if cores > tried {
            let share = 1.0 / f64::from(cores);
            edited.serial(((scaling.factor(tried) - share) / (1.0 - share)).clamp(0.0, 1.0));
            edited.memory_on(CPU, scaling.memory * f64::from(cores) / f64::from(tried));
        }
        placements[task.index()] = plan[task].with_cores(cores);
    }
    let problem = Problem::new(graph, problem.machine().clone()).ok()?;
    let retimed = around(&problem, running).retime(&Plan::new(plan.algorithm(), placements)).ok()?;
    // With fewer cores than before, the bound still holds. With more, the time is no shorter.
    let plan = retimed.with_lower_bound(plan.lower_bound());
    Some((problem, plan))
}

#[cfg(test)]
mod tests {
    use heft::Heft;
    use taskgraph::{Device, Graph, Machine, Scheduler};

    use super::*;

    /// The cores of tasks with these costs on two cores, and the makespan, once two cores have been weighed.
    fn tried(costs: &[f64]) -> (Vec<u32>, f64) {
        tried_on(2, costs)
    }

    fn tried_on(cores: u32, costs: &[f64]) -> (Vec<u32>, f64) {
        let mut graph = Graph::new();
        for (index, &cost) in costs.iter().enumerate() {
            graph.task(index.to_string()).cost(cost).cores_between(1, 1);
        }
        let problem =
            Problem::new(graph, Machine::new().with_device(Device::cpu("cpu").with_cores(cores))).unwrap();
        let trial =
            Trial { tasks: problem.tasks().collect(), tried: 1, cores: 2, most: cores, is_promising: true };
        let plan = Heft.plan(&problem).unwrap();
        let (problem, plan) =
            with_trials(problem, plan, &[], &Hints { trials: vec![trial], ..Hints::default() });
        plan.validate(&problem).unwrap();
        (problem.tasks().map(|task| plan.needs(&problem, task).cores).collect(), plan.makespan())
    }

    #[test]
    fn all_the_long_tasks_are_tried_wider_where_short_ones_have_time_to_wait() {
        let (cores, makespan) = tried_on(16, &[&[80.0, 40.0], &[1.0; 14][..]].concat());
        assert_eq!((&cores[..3], makespan), (&[8, 4, 1][..], 80.0));
    }

    #[test]
    fn one_task_is_tried_wider_if_that_costs_next_to_nothing_even_should_it_not_gain() {
        assert_eq!(tried(&[10.0, 10.0]), (vec![1, 1], 10.0));
        assert_eq!(tried(&[10.0, 7.0, 6.0]), (vec![1, 1, 1], 13.0));
        assert_eq!(tried(&[10.0, 9.75, 9.5]).1, 19.5);
        let (cores, makespan) = tried(&[10.0; 101]);
        assert_eq!((cores[0], cores.iter().sum(), makespan), (2, 102, 510.0));
    }
}
