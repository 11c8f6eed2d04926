//! The memory of one large graph that was dropped, for the next to use.
//!
//! Allocators return blocks of this size to the system, and fetching their pages again takes
//! several times as long as building and running a graph of short tasks.

use std::sync::{Mutex, PoisonError};

/// A graph takes the spare memory when it reaches this many tasks.
pub(crate) const LARGE: usize = 2048;
/// The limit for each of three kinds: the tasks' tables, their closures, and their measurements.
const MOST_BYTES: usize = 8 << 20;

pub(crate) struct Spare<T>(Mutex<Option<T>>);

impl<T> Spare<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn take(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Keeps `memory` in place of any other, unless it has too many bytes.
    pub fn offer(&self, memory: T, bytes: usize) {
        if bytes <= MOST_BYTES {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(memory);
        }
    }
}

/// Moves a list into the memory of an empty one, if that has more room.
pub(crate) fn move_into<T>(list: &mut Vec<T>, mut empty: Vec<T>) {
    if empty.capacity() > list.capacity() {
        empty.append(list);
        *list = empty;
    }
}

/// Takes a list's memory, and adds its size to `bytes`.
pub(crate) fn emptied<T>(list: &mut Vec<T>, bytes: &mut usize) -> Vec<T> {
    *bytes += list.capacity() * size_of::<T>();
    list.clear();
    std::mem::take(list)
}
