//! The items in flight in one section of a stream. An item takes any free slot, so a slow one keeps only its own.

use crossbeam_utils::CachePadded;

use super::stages::Stages;
use super::values::Slot;
use crate::queues::Position;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use crate::sync::{Mutex, lock};

/// The number in a free slot, and the limit while nothing has failed.
const NONE: u64 = u64::MAX;

struct Item {
    number: AtomicU64,
    /// By stage with several waits: how many are left.
    pending: Box<[AtomicU32]>,
    /// How many of the section's last stages are left, if there are several.
    unfinished: AtomicU32,
}

struct Intake {
    /// The last came free last, and so is warmest. A read that is queued has one of them.
    free: Vec<Slot>,
    /// The read that waits for a free slot.
    paused: Option<Position>,
    items_read: u64,
}

pub(super) struct Section {
    /// By slot.
    items: Vec<CachePadded<Item>>,
    intake: CachePadded<Mutex<Intake>>,
    /// How many stages no other waits for, counting the readers of later sections.
    last_stages: u32,
    /// The number of the earliest item that has failed.
    limit: AtomicU64,
    /// Whether it reads no more, since one of its items has failed, or one that came from them.
    is_closed: AtomicBool,
}

/// Takes one from a count that starts at `full`. True for the last, which sees what the others did
/// and makes the count ready for the slot's next item.
#[inline]
fn is_last(count: &AtomicU32, full: u32) -> bool {
    if full == 1 {
        return true;
    }
    let is_last = count.fetch_sub(1, AcqRel) == 1;
    if is_last {
        count.store(full, Relaxed);
    }
    is_last
}

impl Section {
    pub fn new(stages: &Stages<'_>, index: usize, slots: usize) -> Self {
        let ends =
            stages.iter().filter(|stage| stage.section == index && stage.successors.is_empty()).count();
        let readers = stages.upstream.iter().filter(|&&upstream| upstream == Some(index)).count();
        let last_stages = (ends + readers) as u32;
        let item = |_| Item {
            number: NONE.into(),
            pending: stages.iter().map(|stage| stage.waits.into()).collect(),
            unfinished: last_stages.into(),
        };
        let intake = Intake { free: (0..slots).rev().map(Slot).collect(), paused: None, items_read: 0 };
        Self {
            items: (0..slots).map(item).map(CachePadded::new).collect(),
            intake: Mutex::new(intake).into(),
            last_stages,
            limit: NONE.into(),
            is_closed: false.into(),
        }
    }

    #[inline]
    pub fn number(&self, Slot(slot): Slot) -> u64 {
        self.items[slot].number.load(Relaxed)
    }

    pub fn items_read(&self) -> u64 {
        lock(&self.intake).items_read
    }

    /// A slot for the next item. Either [`end_read`](Self::end_read) or [`free`](Self::free) follows.
    pub fn begin_read(&self) -> Slot {
        let mut intake = lock(&self.intake);
        let slot = intake.free.pop().expect("a read is queued only while a slot is free");
        self.items[slot.0].number.store(intake.items_read, Relaxed);
        slot
    }

    /// Counts an item, and says whether the next read can go on. If not, [`free`](Self::free) returns it when it can.
    pub fn end_read(&self, next_read: Position) -> bool {
        let mut intake = lock(&self.intake);
        intake.items_read += 1;
        if intake.free.is_empty() {
            intake.paused = Some(next_read);
        }
        intake.paused.is_none()
    }

    /// Returns the read that was waiting for a slot.
    pub fn free(&self, slot: Slot) -> Option<Position> {
        let mut intake = lock(&self.intake);
        self.items[slot.0].number.store(NONE, Relaxed);
        intake.free.push(slot);
        intake.paused.take()
    }

    /// Notes that one of a stage's `waits` is over for an item, and says whether that was the last.
    #[inline]
    pub fn is_ready(&self, Slot(slot): Slot, stage: usize, waits: u32) -> bool {
        is_last(&self.items[slot].pending[stage], waits)
    }

    /// Notes that one of the last stages has finished with an item, and says whether all have.
    pub fn is_finished(&self, Slot(slot): Slot) -> bool {
        is_last(&self.items[slot].unfinished, self.last_stages)
    }

    pub fn note_failure(&self, number: u64) {
        self.limit.fetch_min(number, Relaxed);
    }

    /// Whether an item comes before all that have failed.
    #[inline]
    pub fn is_wanted(&self, slot: Slot) -> bool {
        self.number(slot) < self.limit.load(Relaxed)
    }

    /// It takes the lock under which slots come free. So a thread that has noted a failure sees such a
    /// slot as free, or the thread that freed it sees the failure.
    pub fn has_wanted_items(&self) -> bool {
        let _intake = lock(&self.intake);
        (0..self.items.len()).any(|slot| self.is_wanted(Slot(slot)))
    }

    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }
}
