//! One run of a stream.
//!
//! A task is one stage for the item in one slot, or reading the next item. An item takes any free
//! slot, so a slow one keeps only its own. Each serial stage has a [`Gate`].

use std::cmp::Reverse;

use crossbeam_utils::CachePadded;
use taskgraph::TaskId;

use super::Stream;
use super::gate::Gate;
use super::values::Slot;
use crate::Error;
use crate::failures::{Failures, attempt};
use crate::index::{Index, Position};
use crate::pool::{EligibleWorkers, Here, Listing, Pool, TaskSource, VisitOptions, Waiter};
use crate::queues::{Next, Queues, Released, TaskRunner, Visit};
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Mutex, current_thread, lock};

const INPUT: usize = 0;
/// Stages are not timed. This many nanoseconds are assumed, which sets how often a worker looks around.
const ASSUMED_COST: u64 = 2_000;

struct ItemState {
    number: AtomicU64,
    /// By stage with several waits: how many are left.
    pending: Box<[AtomicU32]>,
    /// How many stages with no successor are left, if there are several.
    unfinished: AtomicU32,
    /// While the slot is free, the next one that is. The intake's lock guards it.
    next_free: AtomicUsize,
}

struct Intake {
    /// The slot that came free last, and so is warmest, or else the number of slots.
    first_free: usize,
    /// Whether a read is queued or running, or the input has ended. A queued read has a free slot.
    is_reading: bool,
    items_read: u64,
}

/// Takes one from a count that starts at `full`. True for the last, which sees what the others did
/// and makes the count ready for the slot's next item.
fn is_last(count: &AtomicU32, full: u32) -> bool {
    full == 1 || (count.fetch_sub(1, AcqRel) == 1).then(|| count.store(full, Relaxed)).is_some()
}

struct Flow<'a, 'env> {
    stream: &'a Stream<'env>,
    listing: Listing<'a>,
    queues: Queues,
    /// The stages from the most urgent to the least, and each one's place among them.
    by_urgency: Vec<usize>,
    urgency_of: Vec<usize>,
    /// A position has its slot in this many low bits, under its urgency.
    slot_bits: u32,
    final_stages: u32,
    /// By slot.
    items: Vec<CachePadded<ItemState>>,
    /// By stage.
    gates: Vec<Option<Gate>>,
    intake: CachePadded<Mutex<Intake>>,
    failures: Failures,
}

/// Returns how many items there were.
pub(crate) fn run(pool: &Pool, stream: &Stream<'_>) -> Result<u64, Error> {
    stream.mistake.clone().map_or(Ok(()), |problem| Err(Error::Graph(problem)))?;
    Here::with(pool, |here| {
        let (thread, worker) = (current_thread(), here.worker_index());
        let kind = worker.map_or(pool.layout.default_kind, |worker| pool.layout.kind_of_worker(worker));
        let listing = Listing::new(
            here,
            EligibleWorkers::Kind(kind),
            None,
            worker.map_or(Waiter::Thread(&thread), Waiter::Worker),
        );
        let flow = Flow::new(stream, listing, pool.layout.workers());
        flow.queues[flow.queues.of(worker)].change(|ready| ready.insert(flow.next_read()));
        // SAFETY: nothing unwinds from here until the listing has ended.
        let hold = unsafe { pool.list(&flow) };
        pool.wake_for(&flow);
        pool.release(hold);
        here.wait_for(&flow.listing.ended);
        let items = lock(&flow.intake).items_read;
        flow.failures.outcome(&flow.listing.stop).map(|()| items)
    })
}

impl<'a, 'env> Flow<'a, 'env> {
    fn new(stream: &'a Stream<'env>, listing: Listing<'a>, workers: usize) -> Self {
        let (stages, slots) = (&stream.stages, stream.in_flight);
        // A serial stage may be the bottleneck, and a later one frees a slot sooner.
        let mut by_urgency: Vec<_> = (0..stages.len()).collect();
        by_urgency.sort_by_key(|&stage| Reverse((stage != INPUT && stages[stage].is_serial, stage)));
        let mut urgency_of = vec![0; stages.len()];
        by_urgency.iter().enumerate().for_each(|(urgency, &stage)| urgency_of[stage] = urgency);
        let final_stages = stages.iter().filter(|stage| stage.successors.is_empty()).count() as u32;
        let item = |slot: usize| ItemState {
            number: 0.into(),
            pending: stages.iter().map(|stage| stage.waits.into()).collect(),
            unfinished: final_stages.into(),
            next_free: (slot + 1).into(),
        };
        let gate = |stage: usize| (stage != INPUT && stages[stage].is_serial).then(|| Gate::new(slots));
        let slot_bits = slots.next_power_of_two().ilog2();
        Self {
            stream,
            listing,
            queues: Queues::new(stages.len() << slot_bits, workers),
            by_urgency,
            urgency_of,
            slot_bits,
            final_stages,
            items: (0..slots).map(item).map(CachePadded::new).collect(),
            gates: (0..stages.len()).map(gate).collect(),
            intake: Mutex::new(Intake { first_free: 0, is_reading: true, items_read: 0 }).into(),
            failures: Failures::default(),
        }
    }

    fn position(&self, stage: usize, Slot(slot): Slot) -> Position {
        Position::from_index(self.urgency_of[stage] << self.slot_bits | slot)
    }

    fn next_read(&self) -> Position {
        self.position(INPUT, Slot(0))
    }

    fn number(&self, Slot(slot): Slot) -> u64 {
        self.items[slot].number.load(Relaxed)
    }

    /// Reads an item into a free slot, unless the input has ended.
    fn read(&self, released: &mut Released<'_>) -> Option<Slot> {
        let mut intake = lock(&self.intake);
        let (slot, item) = (Slot(intake.first_free), &self.items[intake.first_free]);
        intake.first_free = item.next_free.load(Relaxed);
        item.number.store(intake.items_read, Relaxed);
        drop(intake);
        if !(self.stream.reader)(slot) {
            return None;
        }
        let mut intake = lock(&self.intake);
        intake.items_read += 1;
        intake.is_reading = intake.first_free < self.items.len();
        if intake.is_reading {
            released.add(self.next_read());
        }
        Some(slot)
    }

    /// Releases what waited for a stage to finish with an item.
    fn depart(&self, stage: usize, slot: Slot, released: &mut Released<'_>) {
        if let Some(next) = self.gates[stage].as_ref().and_then(|gate| gate.leave(self.number(slot))) {
            released.add(self.position(stage, next));
        }
        let (item, successors) = (&self.items[slot.0], &self.stream.stages[stage].successors);
        for &next in successors {
            if is_last(&item.pending[next], self.stream.stages[next].waits)
                && self.gates[next].as_ref().is_none_or(|gate| gate.arrive(self.number(slot), slot))
            {
                released.add(self.position(next, slot));
            }
        }
        if successors.is_empty() && is_last(&item.unfinished, self.final_stages) {
            let mut intake = lock(&self.intake);
            item.next_free.store(std::mem::replace(&mut intake.first_free, slot.0), Relaxed);
            if !std::mem::replace(&mut intake.is_reading, true) {
                released.add(self.next_read());
            }
        }
    }
}

impl TaskRunner for &Flow<'_, '_> {
    fn run(&mut self, position: Position, released: &mut Released<'_>) -> Next {
        let stage = self.by_urgency[position.to_index() >> self.slot_bits];
        let slot = Slot(position.to_index() & ((1 << self.slot_bits) - 1));
        let mut departing = Some(slot);
        let outcome = attempt(|| match &self.stream.stages[stage].body {
            Some(body) => body(slot),
            None => {
                departing = self.read(released);
                Ok(())
            }
        });
        match outcome {
            Ok(()) => departing.into_iter().for_each(|slot| self.depart(stage, slot, released)),
            Err(cause) => {
                let item = if stage == INPUT { lock(&self.intake).items_read } else { self.number(slot) };
                let name = format!("{}, item {item}", self.stream.name(stage));
                self.failures.add(&self.listing.stop, TaskId::new(stage), name, cause);
                return Next::Leave;
            }
        }
        Next::Continue(None)
    }
}

impl TaskSource for Flow<'_, '_> {
    fn listing(&self) -> &Listing<'_> {
        &self.listing
    }

    fn has_work(&self, worker: usize) -> bool {
        self.queues.have_work(self.queues.all(), worker)
    }

    fn has_ready_tasks(&self) -> bool {
        !self.queues.are_empty()
    }

    fn work(&self, here: &Here<'_>, options: VisitOptions<'_>) {
        let (listing, queues) = (&self.listing, &self.queues);
        Visit { here, listing, queues, peers: queues.all(), mean: ASSUMED_COST, awaited: options.awaited }
            .run(&mut &*self, None);
    }
}
