//! A higher bound, from asking what a plan shorter than some limit would have to look like.
//!
//! Such a plan cannot put a task on a device where its longest path reaches the limit. What is left is
//! bounded by the devices' [capacity]. If that bound is below the limit it holds for all plans, and otherwise
//! the limit does.
//!
//! Paths take each task to be on the device that suits that path, so they miss transfers: each input of a
//! join assumes that the join comes to it. Trying each device for the join in turn, and taking the least
//! of those bounds, counts them.

mod capacity;
mod choices;

use taskgraph::{DeviceId, Link, Options, Problem, TaskId};

use self::capacity::PriceTable;
use self::choices::Choices;
use super::prices::Prices;
use super::{Paths, times_are_whole};
use crate::classes::Classes;
use crate::lengths::Direction;

/// The work allowed, in tasks and edges times devices: about 20 ms. More would try the devices of more
/// joins and forks, each of which adds less than the last.
const WORK: usize = 400_000;
/// How many limits are tried, each halfway between the last and the bound. A lower one rules out more.
const LIMITS_TRIED: usize = 4;
/// How many of the best prices are used again for each assignment.
const PRICES_KEPT: usize = 2;
/// Joins and forks are tried up to this many tasks; finding them takes quadratic time.
const MOST_BRANCHING_TASKS: usize = 2000;

/// The plans that give some tasks these devices, and a time that none of them beats.
#[derive(Debug)]
struct Branch {
    assigned: Vec<(TaskId, DeviceId)>,
    bound: f64,
}

/// A time that no plan can beat, from `known`, which is one, up to the `makespan` of a valid plan.
///
/// It is often much higher than [`lower_bound`](super::lower_bound), and takes some tens of milliseconds.
/// It is `known` if the problem is large or has ranges of cores, and whatever it has reached if `options` stop it.
pub fn refined_bound(problem: &Problem, known: f64, makespan: f64, options: &Options<'_>) -> f64 {
    let size = (problem.task_count() + problem.edge_count()) * problem.device_count();
    if size > WORK || problem.chooses_cores() || known >= makespan * (1.0 - 1e-10) || options.should_stop() {
        return known;
    }
    let classes = Classes::new(problem);
    let Paths { ahead, behind, .. } = Paths::new(problem, problem, &classes);
    let unlimited = Choices::new(problem, &ahead, &behind);
    let mut refiner = Refiner { problem, options, classes: &classes, size, work: WORK };

    let (mut bound, root) = refiner.root(&unlimited, known, makespan);
    let mut limit = makespan;
    for _ in 1..LIMITS_TRIED {
        let lower = (bound + limit) / 2.0;
        if refiner.is_over() || bound >= limit {
            break;
        }
        bound = refiner.root(&unlimited, bound, lower).0;
        limit = if bound < lower { lower } else { limit };
    }
    if let Some(root) = root {
        bound = refiner.branch(&root, bound);
    }
    if times_are_whole(problem) { (bound * (1.0 - 1e-12)).ceil().min(makespan) } else { bound }
}

/// The choices of all plans shorter than `limit`, and the prices that bound them best.
#[derive(Debug)]
struct Root<'a> {
    choices: Choices<'a>,
    tables: Vec<PriceTable>,
    limit: f64,
}

struct Refiner<'a> {
    problem: &'a Problem,
    options: &'a Options<'a>,
    classes: &'a Classes,
    size: usize,
    work: usize,
}

impl<'a> Refiner<'a> {
    fn is_over(&self) -> bool {
        self.work == 0 || self.options.should_stop()
    }

    fn spend(&mut self, work: usize) {
        self.work = self.work.saturating_sub(work);
    }

    /// A bound on all plans, and their root unless none is shorter than `limit`.
    fn root(&mut self, unlimited: &Choices<'a>, known: f64, limit: f64) -> (f64, Option<Root<'a>>) {
        let (problem, mut choices) = (self.problem, unlimited.clone());
        let known = known.max(choices.narrow(limit));
        if known >= limit {
            return (limit, None);
        }
        let orders = capacity::orders(problem, &choices);
        let mut tables = Vec::new();
        for prices in
            Prices::candidates(problem, self.classes, &|task, on| choices.of(task)[on.index()].is_open())
        {
            let table = PriceTable::new(problem, &prices);
            let bounds = orders.iter().map(|order| table.bound(problem, &choices, order, known));
            let bound = bounds.fold(0.0, f64::max);
            tables.insert(tables.partition_point(|&(better, _)| better >= bound), (bound, table));
            tables.truncate(PRICES_KEPT);
            self.spend(problem.task_count() * problem.device_count() / 2);
            if self.options.should_stop() {
                break;
            }
        }
        self.spend(2 * self.size);
        let bound = capacity::whole_tasks(problem, &choices, &orders[0], known.max(tables[0].0)).min(limit);
        let tables = tables.into_iter().map(|(_, table)| table).collect();
        (bound, (bound < limit).then_some(Root { choices, tables, limit }))
    }

    /// Keeps splitting the branch with the lowest bound, by the device of one more join or fork.
    fn branch(&mut self, root: &Root<'a>, known: f64) -> f64 {
        let problem = self.problem;
        let has_transfers = problem.edge_count() > 0 && problem.mean_link() != Link::default();
        if !has_transfers || problem.task_count() > MOST_BRANCHING_TASKS || self.is_over() {
            return known;
        }
        let hubs = hubs(problem, &root.choices);
        let mut branches = vec![Branch { assigned: Vec::new(), bound: known }];
        while let Some(Branch { assigned, bound }) = branches.pop() {
            let (choices, _) = self.narrowed(root, &assigned);
            let Some(&hub) = hubs.iter().find(|&&task| choices.open(task).count() > 1) else { return bound };
            // Of interchangeable devices that have no task yet, one stands for all.
            let is_used = |device| assigned.iter().any(|&(_, used)| used == device);
            let mut tried = vec![false; problem.device_count()];
            for (device, _) in choices.open(hub) {
                if self.is_over() {
                    return bound;
                }
                if is_used(device) || !std::mem::replace(&mut tried[problem.twin(device).index()], true) {
                    let assigned = [&assigned[..], &[(hub, device)]].concat();
                    let bound = self.bound(root, &assigned, bound);
                    if bound < root.limit {
                        branches.insert(
                            branches.partition_point(|other| other.bound >= bound),
                            Branch { assigned, bound },
                        );
                    }
                }
            }
        }
        root.limit
    }

    fn narrowed(&mut self, root: &Root<'a>, assigned: &[(TaskId, DeviceId)]) -> (Choices<'a>, f64) {
        let mut choices = root.choices.clone();
        assigned.iter().for_each(|&(task, device)| choices.assign(task, device));
        let path = choices.narrow(root.limit);
        self.spend(self.size / 2);
        (choices, path)
    }

    fn bound(&mut self, root: &Root<'a>, assigned: &[(TaskId, DeviceId)], known: f64) -> f64 {
        let (problem, (choices, path)) = (self.problem, self.narrowed(root, assigned));
        let mut bound = known.max(path);
        if bound >= root.limit {
            return bound;
        }
        self.spend(problem.task_count() * problem.device_count());
        let orders = capacity::orders(problem, &choices);
        for table in &root.tables {
            bound = orders
                .iter()
                .fold(bound, |bound, order| bound.max(table.bound(problem, &choices, order, bound)));
        }
        capacity::whole_tasks(problem, &choices, &orders[0], bound)
    }
}

/// The tasks by how much work comes before or after them, most first.
fn hubs(problem: &Problem, choices: &Choices<'_>) -> Vec<TaskId> {
    let costs: Vec<_> = problem.tasks().map(|task| choices.least(task, |_, choice| choice.cost)).collect();
    let mut reach = vec![0.0_f64; costs.len()];
    for direction in [Direction::Forward, Direction::Backward] {
        let sets = super::descendants::sets(problem, direction);
        for (reach, set) in reach.iter_mut().zip(&sets) {
            let later = costs.iter().enumerate().filter(|&(task, _)| set.contains(task));
            *reach = reach.max(later.map(|(_, cost)| cost).sum());
        }
    }
    let mut hubs: Vec<_> = problem.tasks().collect();
    hubs.sort_by(|a, b| reach[b.index()].total_cmp(&reach[a.index()]));
    hubs
}
