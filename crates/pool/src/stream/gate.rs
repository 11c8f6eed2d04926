//! Letting items into a serial stage one at a time, by their numbers.
//!
//! An item's turn needs two things: that it has arrived, and that the one before it has left. Each
//! swaps its news into the item's cell, so exactly one of them finds the other's there, with all that
//! the other thread did before. That one empties the cell and starts the item.
//!
//! The items that have not left are consecutive and all in flight. So a cell is used again only after
//! its item has left, if there are as many cells as slots.

use crossbeam_utils::CachePadded;

use super::values::Slot;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};

/// Any other value of a cell is the slot of an item that waits.
const EMPTY: usize = usize::MAX;
const OPEN: usize = usize::MAX - 1;

pub(super) struct Gate(Box<[CachePadded<AtomicUsize>]>);

impl Gate {
    pub fn new(slots: usize) -> Self {
        let cell = |number| AtomicUsize::new(if number == 0 { OPEN } else { EMPTY }).into();
        Self((0..slots.next_power_of_two()).map(cell).collect())
    }

    /// Says whether it is the item's turn. If not, [`leave`](Self::leave) returns its slot when it is.
    pub fn arrive(&self, number: u64, Slot(slot): Slot) -> bool {
        self.exchange(number, slot).is_some()
    }

    /// Returns the next item, if it is waiting.
    pub fn leave(&self, number: u64) -> Option<Slot> {
        self.exchange(number + 1, OPEN).map(Slot)
    }

    fn exchange(&self, number: u64, own: usize) -> Option<usize> {
        let cell = &self.0[number as usize & (self.0.len() - 1)];
        Some(cell.swap(own, AcqRel)).filter(|&other| other != EMPTY).inspect(|_| cell.store(EMPTY, Relaxed))
    }
}
