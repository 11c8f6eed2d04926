//! A graph being read. It checks names and limits as it grows, while the place is still known.

use taskgraph::{Graph, Machine, TaskBuilder, TaskId, limits};

use crate::error::{Fault, Quoted, suggestion};
use crate::{Document, Work};

#[derive(Default)]
pub(crate) struct Draft {
    pub graph: Graph,
}

impl Draft {
    /// Adds a task, to be described further.
    pub(crate) fn describe(&mut self, name: &str) -> Result<TaskBuilder<'_>, Fault> {
        if self.known(name).is_some() {
            return Err(Fault::at(name, format!("two tasks are called {}", Quoted(name))));
        }
        limits::check(self.graph.task_count() + 1, 0, 0).map_err(|error| Fault::at(name, error))?;
        Ok(self.graph.task(name))
    }

    /// Adds a task with a plain cost.
    pub(crate) fn task(
        &mut self,
        name: &str,
        seconds: f64,
        task_type: Option<&str>,
    ) -> Result<TaskId, Fault> {
        let mut task = self.describe(name)?;
        if let Some(task_type) = task_type.filter(|&task_type| task_type != name) {
            task.task_type(task_type);
        }
        Ok(task.cost(seconds).id())
    }

    pub(crate) fn known(&self, name: &str) -> Option<TaskId> {
        self.graph.task_id(name)
    }

    /// The task that `place`, such as a key, refers to.
    pub(crate) fn find(&self, name: &str, place: &str) -> Result<TaskId, Fault> {
        self.known(name).ok_or_else(|| self.unknown(name, place))
    }

    /// The fault of a `place` that names no task.
    pub(crate) fn unknown(&self, name: &str, place: &str) -> Fault {
        let names = (0..self.graph.task_count()).map(|task| self.graph.task_name(TaskId::new(task)));
        let cure = suggestion(name, names);
        Fault::at(name, format!("{place} names {}, and no task is called that{cure}", Quoted(name)))
    }

    pub(crate) fn edge<'a>(
        &mut self,
        from: impl Into<taskgraph::TaskRef<'a>>,
        to: impl Into<taskgraph::TaskRef<'a>>,
        bytes: f64,
    ) -> Result<(), Fault> {
        self.graph.edge(from, to, bytes);
        limits::check(0, self.graph.edge_count(), 0).map_err(Fault::new)
    }

    pub(crate) fn finish(self, machine: Option<Machine>, warning: Option<String>) -> Document {
        Document { work: Work::Graph(self.graph), machine, network: None, warning, kinds: Vec::new() }
    }
}
