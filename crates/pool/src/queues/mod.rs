//! The ready tasks of one run or stream: a queue for each worker, in order of urgency.

mod ready;
mod visit;

use crossbeam_utils::CachePadded;

pub use self::ready::ReadySet;
pub use self::visit::{Next, Released, TaskRunner, Visit};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU32};
use crate::sync::{Mutex, lock};

/// A task's place in the order of its source. Of the ready tasks, the least position goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u32);

impl Position {
    /// Sorts after every position.
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn some(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

pub struct Queue {
    ready: Mutex<ReadySet>,
    /// A copy of `ready.first()`, to be read without the lock.
    first: AtomicU32,
    /// Whether its owner is running tasks, and so may soon queue more. Only a hint.
    working: AtomicBool,
    /// Set while its owner has left the one task in it to another worker.
    stepped_aside: AtomicBool,
    /// Whether its owner was losing its CPU when it last checked. Only a hint.
    crowded: AtomicBool,
}

impl Queue {
    /// The most urgent task, or `Position::NONE`.
    #[inline]
    pub fn first(&self) -> Position {
        Position(self.first.load(Relaxed))
    }

    #[inline]
    pub fn change<R>(&self, change: impl FnOnce(&mut ReadySet) -> R) -> R {
        let mut ready = lock(&self.ready);
        let result = change(&mut ready);
        self.first.store(ready.first().0, Relaxed);
        self.stepped_aside.store(false, Relaxed);
        result
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed)
    }
}

/// A queue for each worker, and a last one for a caller from outside the pool.
pub struct Queues(Box<[CachePadded<Queue>]>);

impl Queues {
    pub fn new(positions: usize, workers: usize) -> Self {
        let queue = |_| Queue {
            ready: Mutex::new(ReadySet::new(positions)),
            first: AtomicU32::new(Position::NONE.0),
            working: AtomicBool::new(false),
            stepped_aside: AtomicBool::new(false),
            crowded: AtomicBool::new(false),
        };
        Self((0..=workers).map(queue).map(CachePadded::new).collect())
    }

    #[inline]
    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.0.len()
    }

    /// The index of a thread's own queue.
    #[inline]
    pub fn of(&self, worker: Option<usize>) -> usize {
        worker.unwrap_or(self.0.len() - 1)
    }

    pub fn are_empty(&self) -> bool {
        self.0.iter().all(|queue| queue.first() == Position::NONE)
    }

    /// Whether any of these queues has a task for `worker`.
    pub fn have_work(&self, mut among: std::ops::Range<usize>, worker: usize) -> bool {
        let left_behind = |index: usize| index == worker && self[index].stepped_aside.load(Relaxed);
        among.any(|index| self[index].first() != Position::NONE && !left_behind(index))
    }

    pub fn clear(&self) {
        self.0
            .iter()
            .filter(|queue| queue.first() != Position::NONE)
            .for_each(|queue| queue.change(ReadySet::clear));
    }
}

impl std::ops::Index<usize> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, index: usize) -> &Queue {
        &self.0[index]
    }
}
