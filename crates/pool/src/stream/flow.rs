//! One run of a stream.
//!
//! A task is one stage for the item in one slot, or reading a section's next item. Each serial stage has a [`Gate`].
//!
//! After a failure, that item and the later ones pass through the stages without their closures being
//! called. When no earlier item is left the stream is stopped, which cancels what later ones have started.

use std::cmp::Reverse;

use super::Stream;
use super::gate::Gate;
use super::section::Section;
use super::stages::{Action, Stages};
use super::values::Slot;
use crate::error::{attempt, drop_without_unwinding};
use crate::queues::{Next, Position, Queues, Released, TaskRunner, Visit};
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Mutex, current_thread, lock};
use crate::workers::{EligibleWorkers, Here, Listing, TaskSource, VisitOptions, Waiter};
use crate::{CancelToken, Cause, Error, Failure};

/// Stages are not timed. This many nanoseconds are assumed, which sets how often a worker looks around.
const ASSUMED_COST: u64 = 2_000;

/// The earliest failure has the least. The items of a later section come from items that were still wanted.
type FailureRank = (Reverse<usize>, u64);

struct Flow<'a, 'env> {
    stages: &'a Stages<'env>,
    listing: Listing<'a>,
    queues: Queues,
    /// The stages from the most urgent to the least, and each one's place among them.
    by_urgency: Vec<usize>,
    urgency_of: Vec<usize>,
    /// A position has its slot in this many low bits, under its urgency.
    slot_bits: u32,
    sections: Vec<Section>,
    /// By stage.
    gates: Vec<Option<Gate>>,
    has_failed: AtomicBool,
    failure: Mutex<Option<(FailureRank, Failure)>>,
}

/// Returns how many items the input had.
pub(crate) fn run(here: &Here<'_>, token: Option<&CancelToken>, stream: &Stream<'_>) -> Result<u64, Error> {
    if let Some(problem) = stream.stages.mistake() {
        return Err(Error::Stream(problem));
    }
    let pool = here.pool;
    let thread = current_thread();
    let worker = here.worker_index();
    let kind = worker.map_or(pool.layout.default_kind, |worker| pool.layout.kind_of_worker(worker));
    let waiter = here.worker.map_or(Waiter::Thread(&thread), |worker| worker.waiter());
    let listing = Listing::new(here, EligibleWorkers::Kind(kind), token, waiter);
    let flow = Flow::new(stream, listing, pool.layout.workers());
    flow.queues[flow.queues.of(worker)].change(|ready| ready.insert(flow.position(0, Slot(0))));
    // SAFETY: nothing unwinds from here until the listing has ended.
    let hold = unsafe { pool.list(&flow) };
    pool.wake_for(&flow);
    pool.release(hold);
    here.wait_for(&flow.listing.ended);

    let error = match lock(&flow.failure).take() {
        Some((_, failure)) => Error::Failed(failure),
        None if flow.listing.stop.is_requested() => Error::Cancelled,
        None => return Ok(flow.sections[0].items_read()),
    };
    // The user may still have a `Stage`, which would keep the unfinished items alive.
    for results in stream.stages.iter().filter_map(|stage| stage.results.as_ref()) {
        // SAFETY: the listing has ended, so no stage is running.
        (0..stream.in_flight).for_each(|slot| unsafe { results.clear(Slot(slot)) });
    }
    Err(error)
}

impl<'a, 'env> Flow<'a, 'env> {
    fn new(stream: &'a Stream<'env>, listing: Listing<'a>, workers: usize) -> Self {
        let stages = &stream.stages;
        let slots = stream.in_flight;
        // A serial stage may be the bottleneck, and a later one frees a slot sooner.
        let is_urgent = |stage: usize| matches!(stages[stage].action, Action::Call { is_serial: true, .. });
        let mut by_urgency: Vec<_> = (0..stages.len()).collect();
        by_urgency.sort_by_key(|&stage| Reverse((is_urgent(stage), stage)));
        let mut urgency_of = vec![0; stages.len()];
        by_urgency.iter().enumerate().for_each(|(urgency, &stage)| urgency_of[stage] = urgency);
        let slot_bits = slots.next_power_of_two().ilog2();
        Self {
            stages,
            listing,
            queues: Queues::new(stages.len() << slot_bits, workers),
            by_urgency,
            urgency_of,
            slot_bits,
            sections: (0..stages.upstream.len()).map(|index| Section::new(stages, index, slots)).collect(),
            gates: stages.iter().map(|stage| stage.is_serial().then(|| Gate::new(slots))).collect(),
            has_failed: AtomicBool::new(false),
            failure: Mutex::new(None),
        }
    }

    fn position(&self, stage: usize, Slot(slot): Slot) -> Position {
        Position((self.urgency_of[stage] << self.slot_bits | slot) as u32)
    }

    /// Reads one item of a section from the iterator in `from`, which is a slot of the section before.
    fn read(
        &self,
        stage: usize,
        from: Slot,
        reader: impl Fn(Slot, Slot) -> bool,
        released: &mut Released<'_>,
    ) {
        let index = self.stages[stage].section;
        let section = &self.sections[index];
        let upstream = self.stages.upstream[index];
        let slot = section.begin_read();
        let is_open =
            !section.is_closed() && upstream.is_none_or(|upstream| self.sections[upstream].is_wanted(from));
        let has_item = is_open
            && attempt(|| Ok(reader(from, slot))).unwrap_or_else(|cause| {
                self.fail(stage, slot, cause);
                false
            });
        if has_item {
            let again = self.position(stage, from);
            if section.end_read(again) {
                released.add(again);
            }
            return self.pass_on(stage, slot, released);
        }
        self.free(index, slot, released);
        if let Some(upstream) = upstream {
            self.leave_gate(stage, self.sections[upstream].number(from), released);
            self.leave_last_stage(upstream, from, released);
        }
    }

    fn leave_gate(&self, stage: usize, number: u64, released: &mut Released<'_>) {
        if let Some(next) = self.gates[stage].as_ref().and_then(|gate| gate.leave(number)) {
            released.add(self.position(stage, next));
        }
    }

    /// Releases the stages that waited for this one's result.
    fn pass_on(&self, stage: usize, slot: Slot, released: &mut Released<'_>) {
        let definition = &self.stages[stage];
        let section = &self.sections[definition.section];
        for &next in &definition.successors {
            if section.is_ready(slot, next, self.stages[next].waits)
                && self.gates[next].as_ref().is_none_or(|gate| gate.arrive(section.number(slot), slot))
            {
                released.add(self.position(next, slot));
            }
        }
        if definition.successors.is_empty() {
            self.leave_last_stage(definition.section, slot, released);
        }
    }

    /// If no other stage is left for the item, drops its results and frees its slot.
    fn leave_last_stage(&self, index: usize, slot: Slot, released: &mut Released<'_>) {
        let section = &self.sections[index];
        if !section.is_finished(slot) {
            return;
        }
        let has_skipped_stages = !section.is_wanted(slot);
        for (stage, definition) in self.stages.iter().enumerate() {
            if let Some(results) = &definition.results
                && definition.section == index
                && (has_skipped_stages || !definition.is_taken)
            {
                let outcome = attempt(|| {
                    // SAFETY: every stage has finished with the item, and its slot is not free yet.
                    unsafe { results.clear(slot) };
                    Ok(())
                });
                outcome.unwrap_or_else(|cause| self.fail(stage, slot, cause));
            }
        }
        self.free(index, slot, released);
    }

    fn free(&self, section: usize, slot: Slot, released: &mut Released<'_>) {
        if let Some(read) = self.sections[section].free(slot) {
            released.add(read);
        }
        if self.has_failed.load(Relaxed) {
            self.stop_if_nothing_is_wanted();
        }
    }

    #[cold]
    fn fail(&self, stage: usize, slot: Slot, cause: Cause) {
        // A stage that returns an error after that has most likely only noticed it.
        if matches!(cause, Cause::Error(_)) && self.listing.stop.is_requested() {
            return drop_without_unwinding(cause);
        }
        let definition = &self.stages[stage];
        let section = &self.sections[definition.section];
        let number = section.number(slot);
        section.note_failure(number);
        for index in std::iter::successors(Some(definition.section), |&index| self.stages.upstream[index]) {
            self.sections[index].close();
        }
        let name = format!("{}, item {number}", definition.name());
        let rank = (Reverse(definition.section), number);
        let mut later = Some((rank, Failure { stage: definition.number, name, cause }));
        let mut earliest = lock(&self.failure);
        if earliest.as_ref().is_none_or(|(earliest, _)| rank < *earliest) {
            std::mem::swap(&mut *earliest, &mut later);
        }
        drop(earliest);
        drop_without_unwinding(later);
        self.has_failed.store(true, Relaxed);
        self.stop_if_nothing_is_wanted();
    }

    /// An item takes its slot before the one that it came from leaves its own, so none is missed in this order.
    #[cold]
    fn stop_if_nothing_is_wanted(&self) {
        if !self.sections.iter().any(Section::has_wanted_items) {
            self.listing.stop.request();
        }
    }
}

impl TaskRunner for &Flow<'_, '_> {
    fn run(&mut self, Position(position): Position, released: &mut Released<'_>) -> Next {
        let stage = self.by_urgency[position as usize >> self.slot_bits];
        let slot = Slot(position as usize & ((1 << self.slot_bits) - 1));
        match &self.stages[stage].action {
            Action::Read(reader) => self.read(stage, slot, reader, released),
            Action::Call { body, .. } => {
                let section = &self.sections[self.stages[stage].section];
                if section.is_wanted(slot) {
                    attempt(|| body(slot)).unwrap_or_else(|cause| self.fail(stage, slot, cause));
                }
                self.leave_gate(stage, section.number(slot), released);
                self.pass_on(stage, slot, released);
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
        let queues = &self.queues;
        let awaited = options.awaited;
        let visit =
            Visit { here, listing: &self.listing, queues, peers: queues.all(), mean: ASSUMED_COST, awaited };
        visit.run(&mut &*self, None);
    }
}
