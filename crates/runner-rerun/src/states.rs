//! Where each task stands in this run. [`States::set`] makes every transition.

use std::collections::VecDeque;

use taskgraph::TaskIndex;
use workflow::Workflow;

use crate::Reason;

/// Where a task stands in this run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// No target needs it. Every task begins here.
    #[default]
    Unwanted,
    /// A target needs it, and one of its predecessors is not done. A task comes back here to be retried, to
    /// bring its temporary files back, or because a predecessor has.
    Waiting,
    /// Its last predecessor is done, and it is about to be judged.
    Ready,
    /// It was judged, and must run.
    Due,
    /// Its attempt has begun.
    Running,
    /// Its command has succeeded, and its files are being hashed.
    Hashing,
    /// It was judged, and need not run.
    UpToDate,
    /// Its success is recorded.
    Succeeded,
    /// It was due, and has got its outputs from the cache. In a run that changes nothing: it would.
    Restored,
    /// `--touch` found no outputs to record, and went on without it.
    Passed,
    /// It stood for items that were not known, and now they are tasks of their own.
    Expanded,
    /// Its last attempt failed.
    Failed,
    /// A signal ended it.
    Stopped,
    /// The user has called it off.
    Cancelled,
    /// It follows one that failed.
    Abandoned,
}

impl State {
    /// Whether its successors may go on.
    pub fn is_done(self) -> bool {
        matches!(self, Self::UpToDate | Self::Succeeded | Self::Restored | Self::Passed | Self::Expanded)
    }

    /// Whether it runs, or may yet.
    pub fn is_open(self) -> bool {
        self.is_pending() || self == Self::Running
    }

    /// Whether it is wanted, and has no attempt under way.
    pub(crate) fn is_pending(self) -> bool {
        matches!(self, Self::Waiting | Self::Ready | Self::Due)
    }

    /// Whether its outputs are being written or recorded.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Running | Self::Hashing)
    }

    /// Whether it will not be done in this run.
    pub(crate) fn is_lost(self) -> bool {
        matches!(self, Self::Failed | Self::Stopped | Self::Cancelled | Self::Abandoned)
    }
}

#[derive(Debug, Default)]
struct Row {
    state: State,
    /// While it waits, how many of its predecessors hold it up.
    unmet: u32,
    /// Why it is due, once that is known.
    reason: Option<Box<Reason>>,
    /// How it got a new result in this run, if it has.
    renewed: Option<State>,
}

#[derive(Debug, Default)]
pub(crate) struct States {
    rows: Vec<Row>,
    /// Tasks that have become ready. One may have moved on since.
    ready: VecDeque<TaskIndex>,
    /// Tasks whose state has changed, once someone follows that.
    changed: Option<Vec<TaskIndex>>,
}

impl States {
    pub fn of(&self, task: TaskIndex) -> State {
        self.rows.get(task.index()).map_or(State::Unwanted, |row| row.state)
    }

    pub fn reason(&self, task: TaskIndex) -> Option<&Reason> {
        self.rows.get(task.index())?.reason.as_deref()
    }

    pub fn set_reason(&mut self, task: TaskIndex, reason: Reason) {
        self.rows[task.index()].reason = Some(Box::new(reason));
    }

    /// Moves a task to a state, and its successors as that calls for. A task that is set waiting goes on at
    /// once to `Ready` if nothing holds it up, and to `Abandoned` if it follows one that is lost.
    pub fn set(&mut self, workflow: &Workflow, task: TaskIndex, state: State) {
        if self.rows.len() < workflow.len() {
            self.rows.resize_with(workflow.len(), Row::default);
        }
        let mut next = Some((task, state));
        let mut abandoned = Vec::new();
        while let Some((task, mut state)) = next {
            if state == State::Waiting {
                state = self.count_unmet(workflow, task);
            }
            let old = self.enter(task, state);
            // The successors of a stand-in are linked anew.
            let is_news = old.is_done() != state.is_done() || old.is_lost() != state.is_lost();
            if is_news && state != State::Expanded {
                for &successor in &workflow[task].after {
                    let is_optional = is_optional(workflow, task, successor);
                    let held = |state: State| !(state.is_done() || (is_optional && is_failure(state)));
                    let row = &mut self.rows[successor.index()];
                    if !row.state.is_pending() || (held(old) == held(state) && !state.is_lost()) {
                        continue;
                    }
                    if held(state) && state.is_lost() {
                        abandoned.push(successor);
                    } else if held(state) {
                        row.unmet = if row.state == State::Waiting { row.unmet + 1 } else { 1 };
                        self.enter(successor, State::Waiting);
                    } else if row.state == State::Waiting && held(old) {
                        row.unmet -= 1;
                        if row.unmet == 0 {
                            self.enter(successor, State::Ready);
                        }
                    }
                }
            }
            next = abandoned.pop().map(|task| (task, State::Abandoned));
        }
    }

    /// Gives the state that a waiting task is really in.
    fn count_unmet(&mut self, workflow: &Workflow, task: TaskIndex) -> State {
        let mut unmet = 0;
        for edge in &workflow[task].before {
            let state = self.of(edge.from);
            if state.is_done() || (edge.is_optional && is_failure(state)) {
                continue;
            }
            if state.is_lost() {
                return State::Abandoned;
            }
            unmet += 1;
        }
        self.rows[task.index()].unmet = unmet;
        if unmet == 0 { State::Ready } else { State::Waiting }
    }

    /// Gives the state that the task has left.
    fn enter(&mut self, task: TaskIndex, state: State) -> State {
        if state == State::Ready {
            self.ready.push_back(task);
        }
        if let Some(changed) = &mut self.changed {
            changed.push(task);
        }
        let row = &mut self.rows[task.index()];
        if matches!(state, State::Succeeded | State::Restored) {
            row.renewed = Some(state);
        }
        // A task that is judged again, and stands, has still been run or restored.
        let state = if state == State::UpToDate { row.renewed.unwrap_or(state) } else { state };
        if state == State::UpToDate {
            row.reason = None;
        }
        std::mem::replace(&mut row.state, state)
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next task to judge.
    pub fn pop_ready(&mut self) -> Option<TaskIndex> {
        while let Some(task) = self.ready.pop_front() {
            if self.of(task) == State::Ready {
                return Some(task);
            }
        }
        None
    }

    /// The tasks that are about to be judged.
    pub fn ready(&self) -> impl Iterator<Item = TaskIndex> {
        self.ready.iter().copied().filter(|&task| self.of(task) == State::Ready)
    }

    /// Begins to note changes.
    pub fn watch(&mut self) {
        self.changed = Some(Vec::new());
    }

    pub fn take_changed(&mut self) -> Vec<TaskIndex> {
        self.changed.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// A reader can do without the optional inputs of such a task.
fn is_failure(state: State) -> bool {
    matches!(state, State::Failed | State::Cancelled | State::Abandoned)
}

fn is_optional(workflow: &Workflow, from: TaskIndex, to: TaskIndex) -> bool {
    let edges = &workflow[to].before;
    !workflow.spec(to).extras().optional.is_empty()
        && edges.binary_search_by_key(&from, |edge| edge.from).is_ok_and(|at| edges[at].is_optional)
}
