//! One run of a stream.
//!
//! A task is one stage for the item in one slot. An item takes any free slot, so a slow one keeps
//! only its own. Each serial stage has a gate that lets items through by their numbers. Those that
//! have not passed it are consecutive and all in flight, so their numbers differ modulo the slots.

use std::cmp::Reverse;
use std::sync::PoisonError;

use crossbeam_utils::CachePadded;
use taskgraph::TaskId;

use super::Stream;
use super::values::Slot;
use crate::Error;
use crate::failures::{Failures, attempt};
use crate::index::{Index, Position};
use crate::pool::{EligibleWorkers, Here, Listing, Pool, TaskSource, VisitOptions, Waiter};
use crate::queues::{Next, Queues, Released, TaskRunner, Visit};
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::atomic::{AtomicU32, AtomicU64};
use crate::sync::{Mutex, current_thread, lock};

const INPUT: usize = 0;
/// Stages are not timed. This many nanoseconds are assumed, which sets how often a worker looks around.
const ASSUMED_COST: u64 = 2_000;

struct ItemState {
    number: AtomicU64,
    /// By stage: how many of its waits are left.
    pending: Box<[AtomicU32]>,
    /// How many stages with no successor are left.
    unfinished: AtomicU32,
}

struct Gate {
    next: u64,
    /// By item number, modulo the slots.
    waiting: Vec<Option<Slot>>,
}

struct Intake {
    free: Vec<Slot>,
    /// Whether a read is queued or running, or the input has ended.
    is_busy: bool,
    items_read: u64,
}

struct Flow<'a, 'env> {
    stream: &'a Stream<'env>,
    listing: Listing<'a>,
    queues: Queues,
    /// The stages from the most urgent to the least, and each one's place among them.
    by_urgency: Vec<usize>,
    urgency_of: Vec<usize>,
    final_stages: u32,
    /// By slot.
    items: Vec<CachePadded<ItemState>>,
    /// By stage.
    gates: Vec<Option<CachePadded<Mutex<Gate>>>>,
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
        flow.queues[flow.queues.of(worker)].change(|ready| ready.insert(flow.position(INPUT, Slot(0))));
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
        let item = |_| ItemState {
            number: 0.into(),
            pending: stages.iter().map(|_| 0.into()).collect(),
            unfinished: 0.into(),
        };
        let gate = || Mutex::new(Gate { next: 0, waiting: vec![None; slots] }).into();
        Self {
            stream,
            listing,
            queues: Queues::new(stages.len() * slots, workers),
            by_urgency,
            urgency_of,
            final_stages: stages.iter().filter(|stage| stage.successors.is_empty()).count() as u32,
            items: (0..slots).map(item).map(CachePadded::new).collect(),
            gates: (0..stages.len())
                .map(|stage| (stage != INPUT && stages[stage].is_serial).then(gate))
                .collect(),
            intake: Mutex::new(Intake {
                free: (1..slots).rev().map(Slot).collect(),
                is_busy: true,
                items_read: 0,
            })
            .into(),
            failures: Failures::default(),
        }
    }

    fn position(&self, stage: usize, Slot(slot): Slot) -> Position {
        Position::from_index(self.urgency_of[stage] * self.items.len() + slot)
    }

    /// Reads an item into a slot, and says whether there was one.
    fn read(&self, slot: Slot, released: &mut Released<'_>) -> bool {
        if !self.stream.reader.lock().unwrap_or_else(PoisonError::into_inner)(slot) {
            return false;
        }
        let item = &self.items[slot.0];
        item.pending
            .iter()
            .zip(&self.stream.stages)
            .for_each(|(pending, stage)| pending.store(stage.waits, Relaxed));
        item.unfinished.store(self.final_stages, Relaxed);
        let mut intake = lock(&self.intake);
        item.number.store(intake.items_read, Relaxed);
        intake.items_read += 1;
        let next = intake.free.pop();
        intake.is_busy = next.is_some();
        drop(intake);
        next.inspect(|&next| released.add(self.position(INPUT, next)));
        true
    }

    /// An item has all that a stage needs, but for its turn.
    fn arrive(&self, stage: usize, slot: Slot, released: &mut Released<'_>) {
        if let Some(gate) = &self.gates[stage] {
            let (mut gate, number) = (lock(gate), self.items[slot.0].number.load(Relaxed));
            if gate.next != number {
                gate.waiting[(number % self.items.len() as u64) as usize] = Some(slot);
                return;
            }
        }
        released.add(self.position(stage, slot));
    }

    fn depart(&self, stage: usize, slot: Slot, released: &mut Released<'_>) {
        let next_in_turn = self.gates[stage].as_ref().and_then(|gate| {
            let mut gate = lock(gate);
            gate.next += 1;
            let place = gate.next % self.items.len() as u64;
            gate.waiting[place as usize].take()
        });
        next_in_turn.inspect(|&next| released.add(self.position(stage, next)));

        let (item, successors) = (&self.items[slot.0], &self.stream.stages[stage].successors);
        for &next in successors {
            if self.stream.stages[next].waits == 1 || item.pending[next].fetch_sub(1, AcqRel) == 1 {
                self.arrive(next, slot, released);
            }
        }
        if successors.is_empty() && (self.final_stages == 1 || item.unfinished.fetch_sub(1, AcqRel) == 1) {
            let mut intake = lock(&self.intake);
            match std::mem::replace(&mut intake.is_busy, true) {
                true => intake.free.push(slot),
                false => released.add(self.position(INPUT, slot)),
            }
        }
    }
}

impl TaskRunner for &Flow<'_, '_> {
    fn run(&mut self, position: Position, released: &mut Released<'_>) -> Next {
        let slots = self.items.len();
        let (stage, slot) = (self.by_urgency[position.to_index() / slots], Slot(position.to_index() % slots));
        let mut has_item = true;
        let outcome = attempt(|| match &self.stream.stages[stage].body {
            Some(body) => body(slot),
            None => {
                has_item = self.read(slot, released);
                Ok(())
            }
        });
        match outcome {
            Ok(()) if has_item => self.depart(stage, slot, released),
            Ok(()) => {}
            Err(cause) => {
                let item = if stage == INPUT {
                    lock(&self.intake).items_read
                } else {
                    self.items[slot.0].number.load(Relaxed)
                };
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
