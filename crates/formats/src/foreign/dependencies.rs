//! A workflow's edges: those that it lists, and those that its files imply.

use std::collections::VecDeque;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use taskgraph::TaskId;

use super::files::Files;
use super::repairs::Repairs;
use crate::draft::Draft;
use crate::error::Fault;

/// Bounds the search for ancestors, which could take n * n steps. Past it an edge is added, needed or not.
const SEARCH_STEPS: usize = 20_000_000;

/// Ordered by child, so that each task's parents lie together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    child: TaskId,
    parent: TaskId,
}

pub(super) struct Dependencies {
    listed: Vec<Edge>,
    implied: Vec<Edge>,
    limit: usize,
}

impl Dependencies {
    /// For a file of this many bytes.
    pub(super) fn new(bytes: usize) -> Self {
        Self { listed: Vec::new(), implied: Vec::new(), limit: super::edge_limit(bytes) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.implied.is_empty()
    }

    /// An edge that the file states.
    pub(super) fn list(&mut self, parent: TaskId, child: TaskId) {
        self.listed.push(Edge { child, parent });
    }

    /// An edge that the file only suggests. It gives way if it would close a cycle.
    pub(super) fn imply(&mut self, parent: TaskId, child: TaskId) -> Result<(), Fault> {
        if self.implied.len() == self.limit {
            let limit = self.limit;
            return Err(Fault::new(format!(
                "tasks that share a name or an output imply more than {limit} edges, the limit for a file of this size"
            )));
        }
        self.implied.extend((parent != child).then_some(Edge { child, parent }));
        Ok(())
    }

    /// Every implied edge so far, as `(parent, child)`.
    pub(super) fn implied(&self) -> impl Iterator<Item = (TaskId, TaskId)> {
        self.implied.iter().map(|edge| (edge.parent, edge.child))
    }

    /// Makes each task follow the writers of its inputs, unless it lists one of them as a parent.
    pub(super) fn follow_writers(&mut self, files: &Files<'_>) -> Result<(), Fault> {
        self.listed.sort_unstable();
        self.listed.dedup();
        let (writers, listed) = (files.writers(), std::mem::take(&mut self.listed));
        let mut rest = &listed[..];
        for child in files.tasks() {
            let parents;
            (parents, rest) = rest.split_at(rest.iter().take_while(|edge| edge.child == child).count());
            for file in files.inputs(child) {
                let writers = writers.of(file);
                if lists_any(parents, writers) {
                    continue;
                }
                // Tasks that change a file in place take turns, in the order of the workflow.
                let followed = match writers.binary_search(&child) {
                    Ok(turn) => &writers[turn.saturating_sub(1)..turn],
                    Err(_) => writers,
                };
                followed.iter().try_for_each(|&writer| self.imply(writer, child))?;
            }
        }
        self.listed = listed;
        Ok(())
    }

    /// Adds the edges to the graph, each with the bytes that it passes.
    pub(super) fn add_to(
        mut self,
        draft: &mut Draft,
        files: &Files<'_>,
        repairs: &mut Repairs,
    ) -> Result<(), Fault> {
        self.implied.sort_unstable();
        self.implied.dedup();
        self.drop_already_ordered(draft.graph.task_count());
        if !self.implied.is_empty() {
            let component = self.components(draft.graph.task_count());
            self.implied.retain(|&Edge { child, parent }| {
                let closes_cycle = component[child.index()] == component[parent.index()];
                let repair = match closes_cycle {
                    true => "implied edges that would close a cycle are left out",
                    false => "edges that the file only implies are added",
                };
                repairs.count(repair, draft.graph.task_name(child));
                !closes_cycle
            });
        }
        let mut edges = self.listed.into_iter().chain(self.implied);
        edges.try_for_each(|Edge { child, parent }| draft.edge(parent, child, files.passed(parent, child)))
    }

    /// Drops the implied edges whose order follows from the listed ones, so that a complete file is read as it is.
    fn drop_already_ordered(&mut self, tasks: usize) {
        let mut steps_left = SEARCH_STEPS + self.listed.len();
        let mut ancestor_of = vec![None; tasks];
        let mut needed = Vec::new();
        for edges in self.implied.chunk_by(|a, b| a.child == b.child) {
            let child = edges[0].child;
            let (mut open, mut unfound) = (VecDeque::from([child]), edges.len());
            while let Some(task) = open.pop_front().filter(|_| unfound > 0 && steps_left > 0) {
                let from_first = &self.listed[self.listed.partition_point(|edge| edge.child < task)..];
                for &Edge { parent, .. } in from_first.iter().take_while(|edge| edge.child == task) {
                    steps_left = steps_left.saturating_sub(1);
                    if ancestor_of[parent.index()].replace(child) != Some(child) {
                        unfound -= usize::from(edges.binary_search(&Edge { child, parent }).is_ok());
                        open.push_back(parent);
                    }
                }
            }
            let is_ordered = |edge: &Edge| {
                ancestor_of[edge.parent.index()] == Some(child) || self.listed.binary_search(edge).is_ok()
            };
            needed.extend(edges.iter().filter(|edge| !is_ordered(edge)));
        }
        self.implied = needed;
    }

    /// A number for each task, which the tasks of a cycle share.
    fn components(&self, tasks: usize) -> Vec<usize> {
        let ends = |edge: &Edge| (edge.parent.index() as u32, edge.child.index() as u32);
        let graph = DiGraph::<(), ()>::from_edges(self.listed.iter().chain(&self.implied).map(ends));
        let mut numbers = vec![0; tasks];
        for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
            members.into_iter().for_each(|task| numbers[task.index()] = number);
        }
        numbers
    }
}

/// Both lists are sorted. Walking the shorter keeps a gather of n files from taking n * n steps.
fn lists_any(parents: &[Edge], writers: &[TaskId]) -> bool {
    if parents.len() <= writers.len() {
        parents.iter().any(|edge| writers.binary_search(&edge.parent).is_ok())
    } else {
        writers.iter().any(|writer| parents.binary_search_by_key(writer, |edge| edge.parent).is_ok())
    }
}
