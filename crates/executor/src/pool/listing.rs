//! The runs and streams in progress, where workers find them, and how each learns that it has ended.

use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::admission::Grant;
use super::{Frame, Here, Latch, Pool, Waiter};
use crate::context::thread_key;
use crate::index::Position;
use crate::stop::{CancelToken, Stop};
use crate::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{MODELLED, Mutex, lock};

/// Something that has tasks for workers: a run of a graph, or a stream. No method may unwind.
pub(crate) trait TaskSource: Sync {
    fn listing(&self) -> &Listing<'_>;

    /// Whether `work` would find a task for this worker now.
    fn has_work(&self, worker: usize) -> bool;

    /// Whether any task is ready and has not been taken.
    fn has_ready_tasks(&self) -> bool;

    /// Runs tasks until there are none for this thread, or it should be elsewhere.
    fn work(&self, here: &Here<'_>, options: VisitOptions<'_>);

    /// Fails a task that can never have the resources that it waits for.
    fn refuse(&self, _position: Position, _why: String) {}
}

/// How a thread comes to work on a source.
#[derive(Default)]
pub(crate) struct VisitOptions<'a> {
    /// What the thread is waiting for, if anything. It leaves once that is set.
    pub awaited: Option<&'a Latch<'a>>,
    /// A task to begin with, and the resources that it had asked for.
    pub admitted: Option<(Position, Grant)>,
}

/// Which workers can run a source's tasks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EligibleWorkers {
    Everyone,
    /// Those on devices of this kind.
    Kind(usize),
    /// It depends on the task.
    ByTask,
}

/// What the pool keeps about a source.
pub(crate) struct Listing<'a> {
    pub parent: &'a Frame<'a>,
    /// 1 if it was started outside all work, and more if it is nested.
    pub depth: u32,
    pub stop: Stop<'a>,
    pub ended: Latch<'a>,
    eligible: EligibleWorkers,
    shard: usize,
    counts: CachePadded<Counts>,
}

struct Counts {
    /// How many parties may touch the source without its shard's lock.
    holds: AtomicUsize,
    /// How many threads work on it. Only a hint.
    visitors: AtomicUsize,
}

impl<'a> Listing<'a> {
    /// It has one hold, which [`Pool::list`] returns.
    pub fn new(
        here: &Here<'a>,
        eligible: EligibleWorkers,
        token: Option<&'a CancelToken>,
        waiter: Waiter<'a>,
    ) -> Self {
        Self {
            parent: here.frame,
            depth: here.frame.level + 1,
            stop: Stop::new(token, here.frame.stop),
            ended: Latch::new(waiter),
            eligible,
            shard: here.worker_index().unwrap_or_else(spread_by_thread) % here.pool.layout.workers(),
            counts: CachePadded::new(Counts { holds: 1.into(), visitors: 0.into() }),
        }
    }

    pub fn is_nested(&self) -> bool {
        self.depth > 1
    }

    /// Whether it may need a worker that is waiting at any level.
    pub(super) fn is_open_to_all(&self) -> bool {
        self.is_nested() && self.eligible == EligibleWorkers::ByTask
    }

    pub fn visitors(&self) -> usize {
        self.counts.visitors.load(Relaxed)
    }
}

/// A number that tends to differ between threads.
pub(super) fn spread_by_thread() -> usize {
    use std::hash::BuildHasher;
    if MODELLED { 0 } else { rustc_hash::FxBuildHasher.hash_one(thread_key()) as usize }
}

/// A source that is alive because it is listed under a lock that we have, or because we have a hold.
#[derive(Clone, Copy)]
struct SourcePtr(NonNull<dyn TaskSource>);

// SAFETY: sources are `Sync`.
unsafe impl Send for SourcePtr {}

impl Deref for SourcePtr {
    type Target = dyn TaskSource;

    fn deref(&self) -> &Self::Target {
        // SAFETY: this type exists only in a shard and in a `Hold`, and a source ends after it has left both.
        unsafe { self.0.as_ref() }
    }
}

/// Keeps a source from ending, until it is given to [`Pool::release`].
#[must_use]
pub(crate) struct Hold(SourcePtr);

impl Hold {
    /// # Safety
    ///
    /// The source is listed, and has a hold that lasts through this call.
    pub unsafe fn another(source: &dyn TaskSource) -> Self {
        source.listing().counts.holds.fetch_add(1, Relaxed);
        // SAFETY: the hold that was just counted.
        unsafe { Self::counted(source) }
    }

    /// # Safety
    ///
    /// The source's count includes a hold that no other value stands for.
    pub unsafe fn counted(source: &dyn TaskSource) -> Self {
        // SAFETY: only the lifetime changes, and the hold keeps the source alive.
        Self(SourcePtr(NonNull::from(unsafe {
            std::mem::transmute::<&dyn TaskSource, &'static dyn TaskSource>(source)
        })))
    }

    pub(super) fn duplicate(&self) -> Self {
        // SAFETY: `self` is a hold.
        unsafe { Self::another(&**self) }
    }
}

impl Deref for Hold {
    type Target = dyn TaskSource;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

struct Entry {
    source: SourcePtr,
    last_served: Option<Instant>,
}

/// The sources that one worker started, and some that came from outside.
#[derive(Default)]
pub(super) struct Shard {
    entries: Mutex<Vec<Entry>>,
    /// A copy of `!entries.is_empty()`.
    occupied: AtomicBool,
}

impl Shard {
    pub fn new() -> Self {
        // Enough that usual nesting allocates nothing.
        Self { entries: Mutex::new(Vec::with_capacity(8)), ..Self::default() }
    }
}

impl Pool {
    /// Lets workers find a source. It wakes none.
    ///
    /// # Safety
    ///
    /// A source is listed once. It stays alive and in place until its `ended` latch is set.
    pub unsafe fn list(&self, source: &dyn TaskSource) -> Hold {
        // SAFETY: a listing begins with this hold.
        let hold = unsafe { Hold::counted(source) };
        let shard = &self.shards[source.listing().shard];
        let mut entries = lock(&shard.entries);
        entries.push(Entry { source: hold.0, last_served: None });
        shard.occupied.store(true, Relaxed);
        hold
    }

    /// Gives up a hold. The last one ends the source, unless tasks are ready and may still run.
    pub fn release(&self, Hold(source): Hold) {
        let fewer = |holds: usize| (holds > 1).then(|| holds - 1);
        if source.listing().counts.holds.fetch_update(Release, Relaxed, fewer).is_ok() {
            return;
        }
        let listing = source.listing();
        let shard = &self.shards[listing.shard];
        let mut entries = lock(&shard.entries);
        let is_last = listing.counts.holds.fetch_sub(1, AcqRel) == 1;
        if is_last && (listing.stop.is_requested() || !source.has_ready_tasks()) {
            entries.retain(|entry| !ptr::addr_eq(entry.source.0.as_ptr(), source.0.as_ptr()));
            shard.occupied.store(!entries.is_empty(), Relaxed);
            drop(entries);
            // SAFETY: with no hold and no entry, nobody else can reach the source to end it.
            unsafe { Latch::set(&raw const listing.ended, self) };
        }
    }

    /// A hold on a source, unless it has ended.
    pub fn hold_if_listed(&self, source: &dyn TaskSource) -> Option<Hold> {
        let entries = lock(&self.shards[source.listing().shard].entries);
        entries.iter().find(|entry| ptr::addr_eq(entry.source.0.as_ptr(), source)).map(Entry::hold)
    }

    fn occupied_shards(&self, first: usize) -> impl Iterator<Item = &Shard> {
        let (before, after) = self.shards.split_at(first);
        after.iter().chain(before).map(|shard| &**shard).filter(|shard| shard.occupied.load(Relaxed))
    }

    /// Whether a worker is of the right kind for a listing, and not held back for a wide task.
    fn admits(&self, listing: &Listing<'_>, worker: usize) -> bool {
        let right_kind = match listing.eligible {
            EligibleWorkers::Kind(kind) => self.layout.kind_of_worker(worker) == kind,
            EligibleWorkers::Everyone | EligibleWorkers::ByTask => true,
        };
        right_kind && (listing.is_nested() || !self.admission.is_draining(self.layout.device_of[worker]))
    }

    fn has_work_in(&self, source: &dyn TaskSource, worker: usize, frame: &Frame<'_>) -> bool {
        frame.may_serve(source.listing()) && self.admits(source.listing(), worker) && source.has_work(worker)
    }

    /// Whether a source that passes `test` has a task for this worker.
    pub(super) fn any_source(
        &self,
        worker: usize,
        frame: &Frame<'_>,
        test: impl Fn(&Listing<'_>) -> bool,
    ) -> bool {
        self.occupied_shards(worker).any(|shard| {
            let wanted = |entry: &Entry| {
                test(entry.source.listing()) && self.has_work_in(&*entry.source, worker, frame)
            };
            lock(&shard.entries).iter().any(wanted)
        })
    }

    /// The source to work on next: the awaited one, else that with the fewest threads, else the longest unserved.
    pub(super) fn choose_source(
        &self,
        worker: usize,
        frame: &Frame<'_>,
        awaited: Option<&Latch<'_>>,
    ) -> Option<Hold> {
        let rank = |entry: &Entry| {
            let listing = entry.source.listing();
            let is_awaited = awaited.is_some_and(|latch| ptr::addr_eq(latch, &listing.ended));
            (!is_awaited, listing.visitors(), entry.last_served)
        };
        let mut best: Option<(_, Hold)> = None;
        for shard in self.occupied_shards(worker) {
            let entries = lock(&shard.entries);
            let better =
                entries.iter().filter(|entry| best.as_ref().is_none_or(|(best, _)| rank(entry) < *best));
            let found = better
                .filter(|entry| self.has_work_in(&*entry.source, worker, frame))
                .min_by_key(|entry| rank(entry));
            let found = found.map(|entry| (rank(entry), entry.hold()));
            drop(entries);
            if let Some((_, beaten)) = found.and_then(|found| best.replace(found)) {
                self.release(beaten);
            }
        }
        best.map(|(_, hold)| hold)
    }

    /// Whether a worker that has worked on `listing` for a while should give others their turn.
    pub fn is_wanted_elsewhere(&self, worker: usize, listing: &Listing<'_>) -> bool {
        let wanted = (self.takes_injected(worker, 0) && !self.injected.is_empty())
            || self.admission.has_claims(self.layout.device_of[worker])
            || self.any_source(worker, Frame::ROOT, |other| other.visitors() < listing.visitors());
        if wanted {
            let mut entries = lock(&self.shards[listing.shard].entries);
            let own = entries.iter_mut().filter(|entry| ptr::addr_eq(entry.source.listing(), listing));
            own.for_each(|entry| entry.last_served = Some(Instant::now()));
        }
        wanted
    }

    /// Wakes a worker for a task that any of `workers` could take. Call it after [`anyone_idle`](super::Sleepers::anyone_idle).
    pub fn wake_among(
        &self,
        listing: &Listing<'_>,
        first: usize,
        mut workers: impl FnMut(usize) -> bool,
    ) -> bool {
        let suits = |worker, level| level < listing.depth && self.admits(listing, worker) && workers(worker);
        let woken = self.sleepers.wake_one(first, suits);
        if !woken && listing.is_open_to_all() {
            // Only each of them can tell whether it may help.
            let idle = self.sleepers.idle_from(first).filter(|&(worker, _)| workers(worker));
            idle.for_each(|(worker, _)| _ = self.sleepers.wake(worker));
        }
        woken
    }

    /// Wakes a worker on each device for which the source has a task.
    pub fn wake_for(&self, source: &dyn TaskSource) {
        if self.sleepers.anyone_idle() {
            for workers in &self.layout.workers_of {
                let mut has_work = None;
                self.wake_among(source.listing(), workers.start, |worker| {
                    workers.contains(&worker) && *has_work.get_or_insert_with(|| source.has_work(worker))
                });
            }
        }
    }

    pub(super) fn wake_for_sources(&self, except: Option<&Hold>) {
        for shard in self.occupied_shards(0) {
            let is_other = |entry: &&Entry| except.is_none_or(|hold| !ptr::addr_eq(&**hold, &*entry.source));
            lock(&shard.entries).iter().filter(is_other).for_each(|entry| self.wake_for(&*entry.source));
        }
    }
}

impl Entry {
    /// The caller has the shard's lock, under which a count may rise from zero.
    fn hold(&self) -> Hold {
        self.source.listing().counts.holds.fetch_add(1, Relaxed);
        Hold(self.source)
    }
}

impl Here<'_> {
    /// Works on a source on which the caller has a hold.
    pub fn visit(&self, source: &dyn TaskSource, options: VisitOptions<'_>) {
        let visitors = &source.listing().counts.visitors;
        visitors.fetch_add(1, Relaxed);
        self.serving(source.listing(), |here| source.work(here, options));
        visitors.fetch_sub(1, Relaxed);
    }
}
