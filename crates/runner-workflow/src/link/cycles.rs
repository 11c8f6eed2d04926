//! Cycles: which edges give way to break one, and the error if none may.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use taskgraph::{TaskIndex, post_order};

use crate::error::{Error, Result};
use crate::tasks::Tasks;

/// How many tasks of a cycle a message names.
const NAMED: usize = 8;

/// Leaves no cycle through `starts`, and gives the tasks that lost an edge for it.
pub(super) fn break_all(tasks: &mut Tasks, starts: &[TaskIndex]) -> Result<Vec<TaskIndex>> {
    if tasks.tasks().all(|task| tasks.predecessors(task).all(|before| before < task)) {
        return Ok(Vec::new());
    }
    let mut dropped =
        Vec::from_iter(knots(tasks, starts).iter().flat_map(|knot| edges_against_order(tasks, knot)));
    dropped.sort_unstable();
    let gone = FxHashSet::from_iter(dropped.iter().copied());
    for task in FxHashSet::from_iter(gone.iter().flat_map(|&(to, from)| [from, to])) {
        tasks[task].before.retain(|edge| !gone.contains(&(task, edge.from)));
        tasks[task].after.retain(|&after| !gone.contains(&(after, task)));
    }
    match knots(tasks, starts).first() {
        Some(knot) => Err(Error::Invalid(describe(tasks, &cycle_in(tasks, knot)))),
        None => Ok(dropped.into_iter().map(|(task, _)| task).collect()),
    }
}

/// The groups of tasks that all lead to each other, by Kosaraju's two walks.
fn knots(tasks: &Tasks, starts: &[TaskIndex]) -> Vec<FxHashSet<TaskIndex>> {
    let order = post_order(starts.iter().copied(), |task| tasks.predecessors(task));
    let mut left = FxHashSet::from_iter(order.iter().copied());
    let mut knots = Vec::new();
    for &start in order.iter().rev() {
        let mut knot = Vec::from_iter(left.take(&start));
        let mut next = 0;
        while let Some(&task) = knot.get(next) {
            knot.extend(tasks[task].after.iter().filter(|after| left.remove(after)));
            next += 1;
        }
        if knot.len() > 1 || (knot.len() == 1 && tasks.predecessors(start).any(|before| before == start)) {
            knots.push(knot.into_iter().collect());
        }
    }
    knots
}

/// Orders a knot by its firm edges. Gives the others that run against that order, as a task and its predecessor.
fn edges_against_order(tasks: &Tasks, knot: &FxHashSet<TaskIndex>) -> Vec<(TaskIndex, TaskIndex)> {
    let edges = knot.iter().flat_map(|&task| tasks[task].before.iter().map(move |&edge| (task, edge)));
    let (firm, loose): (Vec<_>, Vec<_>) =
        edges.filter(|(_, edge)| knot.contains(&edge.from)).partition(|(_, edge)| edge.is_firm());
    let mut unmet = FxHashMap::<_, usize>::default();
    let mut followers = FxHashMap::<_, Vec<_>>::default();
    for (task, edge) in firm {
        *unmet.entry(task).or_default() += 1;
        followers.entry(edge.from).or_default().push(task);
    }
    let turn = |task: TaskIndex| Reverse((tasks.position(task), task));
    let mut free: BinaryHeap<_> =
        knot.iter().filter(|it| !unmet.contains_key(it)).map(|&it| turn(it)).collect();
    let mut ranks = FxHashMap::default();
    while let Some(Reverse((_, task))) = free.pop() {
        ranks.insert(task, ranks.len());
        for &next in followers.get(&task).into_iter().flatten() {
            if *unmet.entry(next).and_modify(|left| *left -= 1).or_default() == 0 {
                free.push(turn(next));
            }
        }
    }
    let rank = |task| ranks.get(&task).copied().unwrap_or(usize::MAX);
    loose
        .into_iter()
        .map(|(task, edge)| (task, edge.from))
        .filter(|&(task, from)| rank(from) >= rank(task))
        .collect()
}

/// One cycle of a knot, in the order that its tasks would run.
fn cycle_in(tasks: &Tasks, knot: &FxHashSet<TaskIndex>) -> Vec<TaskIndex> {
    let mut path = Vec::new();
    let mut seen = FxHashMap::default();
    let mut next = knot.iter().min().copied();
    while let Some(task) = next {
        if let Some(&at) = seen.get(&task) {
            path.drain(..at);
            break;
        }
        seen.insert(task, path.len());
        path.push(task);
        next = tasks.predecessors(task).find(|before| knot.contains(before));
    }
    path[1..].reverse();
    path
}

pub(super) fn describe(tasks: &Tasks, cycle: &[TaskIndex]) -> String {
    let mut names: Vec<_> = cycle.iter().take(NAMED).map(|&task| tasks.name(task).to_owned()).collect();
    if cycle.len() > NAMED {
        names.push(format!("({} more)", cycle.len() - NAMED));
    }
    format!("the tasks form a cycle: {} -> {}", names.join(" -> "), tasks.name(cycle[0]))
}
