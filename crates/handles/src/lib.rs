#![doc = include_str!("../README.md")]
#![allow(missing_docs, reason = "only the executor's own crates use it")]

mod index;
mod parts;
mod region;
mod shape;
mod uses;

use taskgraph::TaskId;

pub use self::index::{HandleId, Index, Table, indices};
pub use self::parts::Parts;
pub use self::region::{Region, Residence};
pub use self::shape::{Shape, ShapeMap};
pub use self::uses::{Mode, Use};

/// One graph's handles, and its tasks' uses of them.
#[derive(Debug, Default)]
pub struct Handles {
    pub regions: Table<HandleId, Region>,
    pub parts: Parts,
    uses: Vec<Use>,
    /// Where each task's part of `uses` ends, up to the last task that has any.
    uses_end: Table<TaskId, u32>,
}

impl Handles {
    /// Notes a use by the task that is being added.
    #[inline]
    pub fn push_use(&mut self, task: TaskId, used: Use) {
        *self.uses_end.reach(task, self.uses.len() as u32) += 1;
        push_frugally(&mut self.uses, used);
    }

    #[inline]
    pub fn uses(&self, task: TaskId) -> &[Use] {
        let Some(&end) = self.uses_end.get(task) else { return &[] };
        let start = task.index().checked_sub(1).map_or(0, |previous| self.uses_end[TaskId::new(previous)]);
        &self.uses[start as usize..end as usize]
    }

    /// In the order of their tasks.
    #[inline]
    pub fn all_uses(&self) -> &[Use] {
        &self.uses
    }

    /// A handle's place in its whole buffer.
    pub fn shape_of(&self, handle: HandleId) -> Shape {
        self.parts.shape(handle).unwrap_or_else(|| Shape::of_range(0..self.regions[handle].bytes))
    }

    /// That of its whole buffer.
    #[inline]
    pub fn residence_of(&self, handle: HandleId) -> Residence {
        self.regions[self.parts.whole_of(handle)].residence
    }
}

/// Grows by half, where `push` would double: spare capacity counts against a graph's size.
#[inline]
pub fn push_frugally<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(16 + list.len() / 2);
    }
    list.push(item);
}
