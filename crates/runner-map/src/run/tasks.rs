//! The jobs that the engine has. A task's index serves again once it is over.

use std::ops::{Index, IndexMut};

use runner::Stage;
use taskgraph::TaskIndex;

use super::job::Job;
use super::launcher::Underway;
use crate::state::Ticket;

#[derive(Debug)]
pub(super) struct Task {
    pub job: Job,
    pub ticket: Ticket,
    /// Its place in the output.
    pub position: u64,
    pub attempts: u32,
}

#[derive(Debug)]
pub(super) enum State {
    Due,
    Running(Box<Underway>),
    Over,
}

#[derive(Debug, Default)]
pub(super) struct Tasks {
    table: Vec<Option<(Task, State)>>,
    /// The engine may ask about these until its next round.
    over: Vec<TaskIndex>,
    free: Vec<TaskIndex>,
    /// Those that the engine has yet to hear of.
    pub new: Vec<TaskIndex>,
    due: usize,
}

impl Tasks {
    pub fn add(&mut self, task: Task) {
        let index = self.free.pop().unwrap_or(TaskIndex::new(self.table.len()));
        self.table.resize_with(self.table.len().max(index.index() + 1), || None);
        self.table[index.index()] = Some((task, State::Due));
        self.new.push(index);
        self.due += 1;
    }

    /// Gives the former state.
    pub fn set(&mut self, index: TaskIndex, state: State) -> State {
        match state {
            State::Due => self.due += 1,
            State::Running(_) => {}
            State::Over => self.over.push(index),
        }
        let (_, current) = self.table[index.index()].as_mut().expect("the engine names only its tasks");
        self.due -= usize::from(matches!(current, State::Due));
        std::mem::replace(current, state)
    }

    pub fn stage(&self, index: TaskIndex) -> Stage {
        match self.table.get(index.index()) {
            Some(Some((_, State::Due))) => Stage::Due,
            Some(Some((_, State::Running(_)))) => Stage::Running,
            _ => Stage::Over,
        }
    }

    pub fn has_due(&self) -> bool {
        self.due > 0
    }

    /// In the order of the input.
    pub fn open(&self) -> Vec<TaskIndex> {
        let all = (0..self.table.len()).map(TaskIndex::new);
        let mut open = Vec::from_iter(all.filter(|&index| self.stage(index) != Stage::Over));
        open.sort_unstable_by_key(|&index| self[index].position);
        open
    }

    pub fn forget_those_over(&mut self) {
        for index in self.over.drain(..) {
            self.table[index.index()] = None;
            self.free.push(index);
        }
    }
}

impl Index<TaskIndex> for Tasks {
    type Output = Task;

    fn index(&self, index: TaskIndex) -> &Task {
        &self.table[index.index()].as_ref().expect("the engine names only its tasks").0
    }
}

impl IndexMut<TaskIndex> for Tasks {
    fn index_mut(&mut self, index: TaskIndex) -> &mut Task {
        &mut self.table[index.index()].as_mut().expect("the engine names only its tasks").0
    }
}
