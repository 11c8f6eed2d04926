//! The edges that follow from tasks' use of handles.

use handles::{HandleId, Mode, Residence, Use};

use super::access::{Access, Key};
use super::{Graph, MAX_EDGES};
use crate::TaskId;

const TAKEN: &str = "uses a value that was taken out of the graph";

/// Who has used a handle, back to its last writer, in the order added.
#[derive(Default)]
pub(super) struct Users {
    writer: Option<TaskId>,
    readers: Vec<TaskId>,
}

impl Users {
    fn latest(&self) -> Option<TaskId> {
        self.readers.last().copied().or(self.writer)
    }

    /// Those whom a new user must follow, from the latest back. The readers already follow the writer.
    fn conflicting(&self, writes: bool) -> impl Iterator<Item = TaskId> {
        let readers = if writes { &self.readers[..] } else { &[] };
        let writer = if readers.is_empty() { self.writer } else { None };
        readers.iter().rev().copied().chain(writer)
    }
}

impl Graph<'_> {
    /// Orders a new task against earlier users of its handles, so that a writer overlaps nobody.
    #[inline]
    pub(super) fn declare(&mut self, task: TaskId, access: &impl Access) {
        access.declare(&mut |key, mode| {
            if let Err(problem) = self.declare_one(task, key, mode) {
                self.reject_task(task, problem);
            }
        });
    }

    fn declare_one(&mut self, task: TaskId, key: Key, mode: Mode) -> Result<(), &'static str> {
        if key.graph != self.id {
            return Err("uses a data handle from another graph");
        }
        let handle = key.index;
        let writes = mode.writes();
        if self.is_taken(handle) {
            return Err(TAKEN);
        }
        let is_scratch = self.tasks.handles.residence_of(handle) == Residence::Scratch;
        if is_scratch
            && mode != Mode::Overwrite
            && self.tasks.handles.parts.family(handle).all(|other| self.users[other].writer.is_none())
        {
            return Err("is the first to use a scratch buffer, which has no value yet; use `overwrite()`");
        }
        let users = &self.users[handle];
        if users.latest() == Some(task) {
            return match mode {
                Mode::Read if users.writer != Some(task) => Ok(()),
                Mode::OwnValue => Err("lists a per-worker value twice"),
                _ => Err("lists a data handle twice and writes it; `write()` alone also allows reading"),
            };
        }
        if self.tasks.handles.all_uses().len().max(self.tasks.edges.len()) >= MAX_EDGES {
            return Err("takes the graph past its limit of 200 million edges or accesses");
        }
        self.tasks.handles.push_use(task, Use::new(handle, mode));
        users.conflicting(writes).for_each(|earlier| self.tasks.push_edge(earlier, task));

        for other in self.tasks.handles.parts.overlapping(handle) {
            // The handle's own last writer follows all who came before it.
            for earlier in self.users[other].conflicting(writes).take_while(|&user| Some(user) > users.writer)
            {
                if earlier == task {
                    return Err("lists two handles that overlap, and writes one of them");
                }
                self.tasks.push_edge(earlier, task);
            }
        }

        let users = &mut self.users[handle];
        if writes {
            users.writer = Some(task);
            users.readers.clear();
        } else {
            users.readers.push(task);
        }
        if mode == Mode::OwnValue {
            self.reductions.note_contribution(handle);
        }
        Ok(())
    }

    /// Refuses the graph if a task uses any of a value that is leaving it.
    pub(super) fn reject_users_of(&mut self, handle: HandleId) {
        let handles = self.tasks.handles.parts.family(handle);
        if let Some(task) = handles.filter_map(|handle| self.users[handle].latest()).max() {
            self.reject_task(task, TAKEN);
        }
    }
}
