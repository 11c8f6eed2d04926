//! A pipeline's tasks while they are being steered.
//!
//! The engine and the backend hold a task's index for as long as it runs, and fanning out anew gives it another.
//! So they know it by a *number*, which is its first index.

use rerun::{PipelineRun, State};
use runner::{PipelineSource, Source};
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::Workflow;

pub(crate) struct Tasks<'a> {
    pub source: &'a mut PipelineSource,
    /// By number, and by index. Both are empty until the first switch. Tasks that are found later follow both ends.
    indices: Vec<Option<TaskIndex>>,
    numbers: Vec<TaskIndex>,
    /// The numbers of the tasks whose stage a switch may have changed.
    pub switched: Vec<TaskIndex>,
    /// The numbers of the running tasks that the engine is to cancel.
    pub to_stop: Vec<TaskIndex>,
    /// What the run's own user is to hear.
    pub notices: Vec<String>,
}

impl<'a> Tasks<'a> {
    pub fn new(source: &'a mut PipelineSource) -> Self {
        let (indices, numbers, switched, to_stop, notices) = Default::default();
        Self { source, indices, numbers, switched, to_stop, notices }
    }

    pub fn work(&mut self) -> &mut PipelineRun {
        &mut self.source.work
    }

    pub fn workflow(&self) -> &Workflow {
        self.source.work.workflow()
    }

    pub fn state(&self, task: TaskIndex) -> State {
        self.source.work.state(task)
    }

    pub fn key(&self, task: TaskIndex) -> u64 {
        self.workflow()[task].key
    }

    pub fn name(&self, task: TaskIndex) -> &str {
        self.workflow().name(task)
    }

    /// `None` for a task that has been taken back.
    pub fn index(&self, number: TaskIndex) -> Option<TaskIndex> {
        let beyond = || Some(TaskIndex::new(number.index() - self.indices.len() + self.numbers.len()));
        self.indices.get(number.index()).copied().unwrap_or_else(beyond)
    }

    pub fn number(&self, task: TaskIndex) -> TaskIndex {
        let beyond = || TaskIndex::new(task.index() - self.numbers.len() + self.indices.len());
        self.numbers.get(task.index()).copied().unwrap_or_else(beyond)
    }

    /// Calls off tasks that are open. The running ones end when the engine has stopped them.
    pub fn cancel(&mut self, tasks: &[TaskIndex]) {
        for &task in tasks {
            if self.state(task) == State::Running {
                self.to_stop.push(self.number(task));
                self.source.cancelled.insert(self.key(task));
            } else {
                rerun::steer::cancel(self.work(), task);
            }
        }
    }

    /// Lets `act` [switch](rerun::switch) the run's tasks. Each that stays keeps its number.
    pub fn switch<T>(&mut self, act: impl FnOnce(&mut PipelineRun) -> T) -> T {
        self.source.take_changed();
        let workflow = self.source.work.workflow();
        let numbers = FxHashMap::from_iter(workflow.tasks().map(|task| (self.key(task), self.number(task))));
        let count = self.indices.len() + workflow.len() - self.numbers.len();
        let details = std::mem::take(&mut self.source.details).into_iter();
        let mut details = FxHashMap::from_iter(details.map(|(task, details)| (self.key(task), details)));

        let result = act(self.work());

        self.indices = vec![None; count];
        self.numbers.clear();
        for task in self.source.work.workflow().tasks() {
            let key = self.key(task);
            let number = numbers.get(&key).copied().unwrap_or_else(|| {
                self.indices.push(None);
                TaskIndex::new(self.indices.len() - 1)
            });
            self.indices[number.index()] = Some(task);
            self.numbers.push(number);
            self.source.details.extend(details.remove(&key).map(|details| (task, details)));
        }
        self.switched = (0..self.indices.len()).map(TaskIndex::new).collect();
        result
    }
}
