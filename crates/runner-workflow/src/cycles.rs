//! Cycles: which edges give way to break one, and the error if none may.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::post_order;

use super::task::Role;
use super::{Edge, InputFiles, TaskIndex, Workflow};
use crate::error::{Error, Result};

/// How many tasks of a cycle a message names.
const NAMED: usize = 8;

impl Workflow {
    pub fn predecessors(&self, task: TaskIndex) -> impl Iterator<Item = TaskIndex> {
        self[task].before.iter().map(|edge| edge.from)
    }

    /// Leaves no cycle through `tasks`, and gives the tasks that lost an edge for it.
    pub fn break_cycles(&mut self, tasks: &[TaskIndex]) -> Result<Vec<TaskIndex>> {
        let rises = |task: TaskIndex| self.predecessors(task).all(|before| before < task);
        if self.tasks().all(rises) {
            return Ok(Vec::new());
        }
        // Edges that only keep order give way first, so that none of them costs a firm one its place.
        let mut freed = self.drop_edges(tasks, |_, _, edge| !edge.is_firm());
        if !self.is_version_2() {
            freed.extend(self.drop_edges(tasks, |workflow, task, edge| !workflow.is_old_edge(task, edge)));
        }
        match self.knots(tasks).first() {
            Some(knot) => Err(Error::Invalid(self.describe_cycle(&self.cycle_in(knot)))),
            None => Ok(freed),
        }
    }

    /// The groups of tasks that all lead to each other, by Kosaraju's two walks.
    fn knots(&self, tasks: &[TaskIndex]) -> Vec<FxHashSet<TaskIndex>> {
        let order = post_order(tasks.iter().copied(), |task| self.predecessors(task));
        let (mut left, mut knots) = (FxHashSet::from_iter(order.iter().copied()), Vec::new());
        for &start in order.iter().rev() {
            let (mut knot, mut next) = (Vec::from_iter(left.take(&start)), 0);
            while let Some(&task) = knot.get(next) {
                knot.extend(self[task].after.iter().filter(|after| left.remove(after)));
                next += 1;
            }
            if knot.len() > 1 || (knot.len() == 1 && self.predecessors(start).any(|before| before == start)) {
                knots.push(knot.into_iter().collect());
            }
        }
        knots
    }

    /// Orders each knot by the edges that must stay, and drops the others that run against that order.
    fn drop_edges(
        &mut self,
        tasks: &[TaskIndex],
        may_go: impl Fn(&Self, TaskIndex, Edge) -> bool,
    ) -> Vec<TaskIndex> {
        let mut dropped = Vec::new();
        for knot in self.knots(tasks) {
            let within = |task: TaskIndex| self[task].before.iter().filter(|edge| knot.contains(&edge.from));
            let (mut unmet, mut followers) =
                (FxHashMap::<_, usize>::default(), FxHashMap::<_, Vec<_>>::default());
            for (task, edge) in knot.iter().flat_map(|&task| within(task).map(move |&edge| (task, edge))) {
                if !may_go(self, task, edge) {
                    *unmet.entry(task).or_default() += 1;
                    followers.entry(edge.from).or_default().push(task);
                }
            }
            let turn = |task: TaskIndex| Reverse((self.position(task), task));
            let mut free: BinaryHeap<_> =
                knot.iter().filter(|it| !unmet.contains_key(it)).map(|&it| turn(it)).collect();
            let mut ranks = FxHashMap::default();
            while let Some(Reverse((_, task))) = free.pop() {
                ranks.insert(task, ranks.len());
                for &next in followers.get(&task).into_iter().flatten() {
                    let left = unmet.entry(next).and_modify(|left| *left -= 1).or_default();
                    free.extend((*left == 0).then(|| turn(next)));
                }
            }
            let rank = |task| ranks.get(&task).copied().unwrap_or(usize::MAX);
            for &task in &knot {
                let against =
                    within(task).filter(|edge| rank(edge.from) >= rank(task) && may_go(self, task, **edge));
                dropped.extend(against.map(|&edge| (task, edge)));
            }
        }
        dropped.sort_unstable_by_key(|&(task, edge)| (task, edge.from));
        for &(task, edge) in dropped.iter().filter(|(_, edge)| edge.is_firm()) {
            self.warn_of_cycle(task, edge.from);
        }
        let gone: FxHashSet<_> = dropped.iter().map(|&(task, edge)| (edge.from, task)).collect();
        for task in FxHashSet::from_iter(gone.iter().flat_map(|&(from, to)| [from, to])) {
            self[task].before.retain(|edge| !gone.contains(&(edge.from, task)));
            self[task].after.retain(|&after| !gone.contains(&(task, after)));
        }
        dropped.into_iter().map(|(task, _)| task).collect()
    }

    /// Whether an edge is one that version 1 has always had: stated, or plain from the paths as text.
    fn is_old_edge(&self, task: TaskIndex, edge: Edge) -> bool {
        let lies_in =
            |path: &str, folder: &str| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        let mut outputs = self.outputs(edge.from).iter().map(|output| self.files.text(output.path));
        let reaches = |output: &str| {
            self.inputs_of(task).iter().any(|input| match (input.files, input.role) {
                (InputFiles::Path(path), Role::Item) => self.files.text(path) == output,
                (InputFiles::Path(path), _) => {
                    let is_output = self.files.declared_as(path);
                    let path = self.files.text(path);
                    path == output || (!is_output && (lies_in(path, output) || lies_in(output, path)))
                }
                (InputFiles::Pattern(pattern), _) => {
                    ledger::files::may_search(&self.patterns[pattern as usize], output)
                }
            })
        };
        edge.is_stated || (edge.has_file && outputs.any(reaches))
    }

    fn warn_of_cycle(&mut self, reader: TaskIndex, writer: TaskIndex) {
        let file = self.outputs(writer).first().map_or("", |output| self.files.text(output.path));
        let (reader, writer) = (self.name(reader), self.name(writer));
        let text = format!(
            "task `{reader}` reads outputs of `{writer}`, such as `{file}`, but does not wait for it: \
             that would close a cycle"
        );
        self.warnings.add("edges that would close a cycle", text);
    }

    /// For a reader that has gone ahead of a writer which was found after it.
    pub fn refuse_cycle(&mut self, &[reader, writer]: &[TaskIndex; 2]) -> Result<(), String> {
        if self.is_version_2() {
            return Err(self.describe_cycle(&[reader, writer]));
        }
        self.warn_of_cycle(reader, writer);
        Ok(())
    }

    /// One cycle of a knot, in the order that its tasks would run.
    fn cycle_in(&self, knot: &FxHashSet<TaskIndex>) -> Vec<TaskIndex> {
        let (mut path, mut seen) = (Vec::new(), FxHashMap::default());
        let mut next = knot.iter().min().copied();
        while let Some(task) = next {
            if let Some(&at) = seen.get(&task) {
                path.drain(..at);
                break;
            }
            seen.insert(task, path.len());
            path.push(task);
            next = self.predecessors(task).find(|before| knot.contains(before));
        }
        path[1..].reverse();
        path
    }

    fn describe_cycle(&self, cycle: &[TaskIndex]) -> String {
        let mut names: Vec<_> = cycle.iter().take(NAMED).map(|&task| self.name(task).to_owned()).collect();
        names.extend((cycle.len() > NAMED).then(|| format!("({} more)", cycle.len() - NAMED)));
        format!("the tasks form a cycle: {} -> {}", names.join(" -> "), self.name(cycle[0]))
    }
}
