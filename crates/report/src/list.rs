//! The parts of the page's lists.

use formats::write::chart::Legend;
use taskgraph::{Problem, TaskId};

/// A task's name, as a link to it.
pub struct TaskLink<'a> {
    /// `None` if the charts do not have it.
    pub task: Option<usize>,
    pub name: &'a str,
    /// Without the prefix that all names share.
    pub shown: &'a str,
}

impl<'a> TaskLink<'a> {
    pub fn new(problem: &'a Problem, legend: &Legend<'_>, task: TaskId) -> Self {
        let name = problem.task_name(task);
        Self { task: Some(task.index()), name, shown: legend.without_prefix(name) }
    }
}

/// The first items of a list that may be long.
pub struct Listed<T> {
    pub first: Vec<T>,
    pub more: usize,
}

impl<T> Listed<T> {
    pub fn new(mut items: impl Iterator<Item = T>, most: usize) -> Self {
        Self { first: items.by_ref().take(most).collect(), more: items.count() }
    }

    pub fn count(&self) -> usize {
        self.first.len() + self.more
    }
}
