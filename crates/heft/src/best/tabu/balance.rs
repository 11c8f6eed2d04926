//! Annealing for tasks that do not depend on each other. Only each lane's load matters then, so a move is judged in
//! a few nanoseconds.
//!
//! It aims just below the best makespan so far, and lowers the sum of all work plus a penalty for each lane's
//! excess. That rewards every step towards a shorter plan, where the makespan counts only the last.

use taskgraph::{Options, Plan, Problem, TaskId};

use super::layout::{Choice, Layout};
use crate::best::lists::Lists;
use crate::best::meets;
use crate::later;
use crate::random::{Random, fall};
use crate::ranks::mean;

/// The aim is this share below the best makespan, or a second if times are whole.
const STEP: f64 = 0.001;
/// What a second above the aim counts for, beside a second of work.
const PENALTY: f64 = 10.0;
/// The first and last temperature, as shares of the regret.
const HOT: f64 = 0.6;
const COLD: f64 = 0.2;
const MOVE_WORK: u64 = 30;
const MOVES_BETWEEN_POLLS: u64 = 512;

#[derive(Debug)]
pub(super) struct Balancer {
    /// Each task's devices, by rising work.
    choices: Lists<Choice>,
    /// The mean work that a task adds on its second best device.
    regret: f64,
    times_are_whole: bool,
}

impl Balancer {
    /// `None` if there are edges, or no task suits one device more than another.
    pub fn new(problem: &Problem, layout: &Layout) -> Option<Self> {
        (problem.edge_count() == 0).then_some(())?;
        let work = |choice: &Choice| layout.work(choice.cost, choice.first_lane);
        let sorted = |task| {
            let mut choices = layout.choices(task).to_vec();
            choices.sort_by(|a, b| work(a).total_cmp(&work(b)));
            choices
        };
        let choices: Lists<_> = (0..problem.task_count()).map(sorted).collect();
        let pairs = || (0..choices.len()).filter_map(|task| choices.of(task).first_chunk());
        let regret = mean(pairs().map(|[best, second]| work(second) - work(best)));
        let is_unlike = regret > 1e-6 * mean(pairs().map(|[best, _]| work(best)));
        is_unlike.then(|| Self { choices, regret, times_are_whole: critical_path::times_are_whole(problem) })
    }

    /// Each task's lane in a plan that is shorter than `start`, if so much work finds one.
    pub fn search(
        &self,
        (problem, layout, options): (&Problem, &Layout, &Options<'_>),
        start: &Plan,
        bound: f64,
        work: u64,
        mut random: Random,
    ) -> Option<Vec<u32>> {
        let mut lanes = layout.lanes_of(start, &start.order(problem));
        let mut costs: Vec<_> = problem.tasks().map(|task| start[task].end - start[task].start).collect();
        let (mut loads, mut members) =
            (vec![0.0; layout.devices.len()], vec![Vec::new(); layout.devices.len()]);
        for (task, &lane) in lanes.iter().enumerate() {
            loads[lane as usize] += costs[task];
            members[lane as usize].push(task);
        }
        let below =
            |makespan: f64| if self.times_are_whole { makespan - 1.0 } else { makespan * (1.0 - STEP) };
        let (mut aim, mut best) = (below(start.makespan()), None);
        let mut overfull = loads.iter().filter(|&&load| load > aim).count();

        let polls = work / (MOVE_WORK * MOVES_BETWEEN_POLLS);
        for poll in (0..polls).take_while(|_| !options.should_stop()) {
            let temperature = self.regret * fall(HOT, COLD, poll as f64 / polls as f64);
            for _ in 0..MOVES_BETWEEN_POLLS {
                let task = random.below(lanes.len());
                let choices = self.choices.of(task);
                // Mostly one of the best few.
                let choice = choices[(random.unit().powi(4) * choices.len() as f64) as usize];
                let (from, to) =
                    (lanes[task] as usize, choice.first_lane as usize + random.below(choice.lanes as usize));
                // Two in three moves take a task back in exchange.
                let at = random.below(members[to].len() * 3 / 2 + 1);
                let other = members[to].get(at).copied();
                let (leaves, comes) = match other {
                    Some(other) => (costs[other], problem.cost(TaskId::new(other), layout.devices[from])),
                    None => (0.0, Some(0.0)),
                };
                let Some(comes) = comes.filter(|_| from != to) else { continue };
                let changed =
                    [(from, loads[from] - costs[task] + comes), (to, loads[to] - leaves + choice.cost)];
                let energy = |lane: usize, load: f64| {
                    layout.work(load + PENALTY * later(load - aim, 0.0), lane as u32)
                };
                let rise: f64 =
                    changed.iter().map(|&(lane, load)| energy(lane, load) - energy(lane, loads[lane])).sum();
                if rise > temperature * random.exponential() {
                    continue;
                }

                for (lane, load) in changed {
                    overfull = overfull + usize::from(load > aim) - usize::from(loads[lane] > aim);
                    loads[lane] = load;
                }
                members[from].retain(|&member| member != task);
                if let Some(other) = other {
                    members[to].swap_remove(at);
                    members[from].push(other);
                    (lanes[other], costs[other]) = (from as u32, comes);
                }
                members[to].push(task);
                (lanes[task], costs[task]) = (to as u32, choice.cost);
                if overfull == 0 {
                    let makespan = loads.iter().copied().fold(0.0, f64::max);
                    best = Some(lanes.clone());
                    if meets(makespan, bound) {
                        return best;
                    }
                    aim = below(makespan);
                    overfull = loads.iter().filter(|&&load| load > aim).count();
                }
            }
        }
        best
    }
}
