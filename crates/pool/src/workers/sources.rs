//! The runs and streams in progress, where workers find them, and how each learns that it has ended.

use std::collections::VecDeque;
use std::ptr;
use std::time::Instant;

use super::listing::SourcePtr;
use super::reach::{LatchId, Reach, Seeker};
use super::{EligibleWorkers, Hold, Latch, Listing, Shared, TaskSource, Waiter};
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use crate::sync::{Mutex, lock};

struct Entry {
    source: SourcePtr,
    last_served: Option<Instant>,
}

/// A source's place in a thread's choice. The fields are compared in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_unawaited: bool,
    threads: usize,
    visitors: usize,
    last_served: Option<Instant>,
}

impl Rank {
    fn of(entry: &Entry, reach: Reach) -> Self {
        let listing = entry.source.listing();
        Self {
            is_unawaited: reach != Reach::PartOf(LatchId::of(&listing.ended)),
            threads: listing.request().threads(),
            visitors: listing.visitors(),
            last_served: entry.last_served,
        }
    }

    fn is_unbeatable(self, reach: Reach) -> bool {
        match reach {
            Reach::PartOf(_) => !self.is_unawaited,
            _ => self.threads == 0 && self.visitors == 0 && self.last_served.is_none(),
        }
    }
}

/// The sources that one worker started, and some that came from outside.
#[derive(Default)]
pub(super) struct Shard {
    /// Oldest first. Those tend to end first, so a long backlog is hardly searched or moved.
    entries: Mutex<VecDeque<Entry>>,
    /// A copy of `!entries.is_empty()`.
    occupied: AtomicBool,
}

impl Shard {
    pub fn new() -> Self {
        // Enough that usual nesting allocates nothing.
        Self { entries: Mutex::new(VecDeque::with_capacity(8)), ..Self::default() }
    }
}

impl Shared {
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
        entries.push_back(Entry { source: hold.0, last_served: None });
        shard.occupied.store(true, Relaxed);
        drop(entries);
        let listing = source.listing();
        match listing.ended.waiter {
            _ if listing.enclosing.is_some() => {}
            // The job that lists it is counted still, and has done what a new request does.
            Waiter::Then(_) => _ = self.requests.fetch_add(1, Relaxed),
            _ => self.note_new_request(self.sleepers.free_from(0).next().is_none()),
        }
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
            let is_own = |entry: &Entry| ptr::addr_eq(entry.source.0.as_ptr(), source.0.as_ptr());
            // A nested source is among the newest.
            let place = if listing.is_nested() {
                entries.iter().rposition(is_own)
            } else {
                entries.iter().position(is_own)
            };
            entries.remove(place.expect("a held source is listed"));
            shard.occupied.store(!entries.is_empty(), Relaxed);
            drop(entries);
            if listing.enclosing.is_none() {
                self.note_ended_request();
            }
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

    /// Ends the sources that were cancelled while nobody was working on them.
    pub(super) fn end_stopped_sources(&self) {
        let is_abandoned = |entry: &&Entry| {
            let listing = entry.source.listing();
            listing.counts.holds.load(Relaxed) == 0 && listing.stop.is_requested()
        };
        for shard in self.occupied_shards(0) {
            let holds: Vec<_> = lock(&shard.entries).iter().filter(is_abandoned).map(Entry::hold).collect();
            holds.into_iter().for_each(|hold| self.release(hold));
        }
    }

    /// Whether a worker is of the right kind for a listing, and not held back for a wide task.
    fn admits(&self, listing: &Listing<'_>, worker: usize) -> bool {
        let right_kind = match listing.eligible {
            EligibleWorkers::Kind(kind) => self.layout.kind_of_worker(worker) == kind,
            EligibleWorkers::Everyone | EligibleWorkers::ByTask => true,
        };
        right_kind && !self.admission.holds_back(listing, self.layout.device_of[worker])
    }

    fn has_work_in(&self, source: &dyn TaskSource, seeker: Seeker<'_>) -> bool {
        seeker.may_visit(source.listing(), self.layout.device_of[seeker.worker])
            && self.admits(source.listing(), seeker.worker)
            && source.has_work(seeker.worker)
    }

    /// Whether a source that passes `test` has a task for this thread.
    pub(super) fn any_source(&self, seeker: Seeker<'_>, test: impl Fn(&Listing<'_>) -> bool) -> bool {
        let is_wanted =
            |entry: &Entry| test(entry.source.listing()) && self.has_work_in(&*entry.source, seeker);
        self.occupied_shards(seeker.worker).any(|shard| lock(&shard.entries).iter().any(is_wanted))
    }

    /// The source to work on next: that of the least [`Rank`].
    pub(super) fn choose_source(&self, seeker: Seeker<'_>) -> Option<Hold> {
        let mut best: Option<(Rank, Hold)> = None;
        for shard in self.occupied_shards(seeker.worker) {
            let mut best_rank = best.as_ref().map(|&(rank, _)| rank);
            if best_rank.is_some_and(|rank| rank.is_unbeatable(seeker.reach)) {
                break;
            }
            let entries = lock(&shard.entries);
            let mut found = None;
            for entry in entries.iter() {
                let rank = Rank::of(entry, seeker.reach);
                if best_rank.is_none_or(|best| rank < best) && self.has_work_in(&*entry.source, seeker) {
                    best_rank = Some(rank);
                    found = Some((rank, entry));
                    if rank.is_unbeatable(seeker.reach) {
                        break;
                    }
                }
            }
            let found = found.map(|(rank, entry)| (rank, entry.hold()));
            drop(entries);
            if let Some((_, beaten)) = found.and_then(|found| best.replace(found)) {
                self.release(beaten);
            }
        }
        best.map(|(_, hold)| hold)
    }

    /// Whether a worker that has worked on `listing` for a while should give others their turn.
    pub(crate) fn is_wanted_elsewhere(&self, worker: usize, listing: &Listing<'_>) -> bool {
        let threads = listing.request().threads();
        let is_needier = |other: &Listing<'_>| {
            (other.request().threads(), other.visitors()) < (threads, listing.visitors())
        };
        let wanted = self.has_injected_for(worker, Reach::Anything)
            || self.admission.has_claims(self.layout.device_of[worker])
            || self.has_jobs_for(worker, Reach::FewerThreadsThan(threads - 1))
            || self.any_source(Seeker::new(worker, Reach::Anything), is_needier);
        if wanted {
            let mut entries = lock(&self.shards[listing.shard].entries);
            if let Some(own) = entries.iter_mut().find(|entry| ptr::addr_eq(entry.source.listing(), listing))
            {
                own.last_served = Some(Instant::now());
            }
        }
        wanted
    }

    /// Wakes a worker for a task that any of `workers` could take. Call it after [`anyone_idle`](super::sleepers::Sleepers::anyone_idle).
    pub fn wake_among(
        &self,
        listing: &Listing<'_>,
        first: usize,
        mut workers: impl FnMut(usize) -> bool,
    ) -> bool {
        let suits = |worker, reach: Reach| {
            reach.includes_source(listing) && self.admits(listing, worker) && workers(worker)
        };
        let woken = self.sleepers.wake_one(first, suits);
        if !woken && listing.is_nested() && listing.eligible == EligibleWorkers::ByTask {
            // Only each of them can tell whether it may help.
            for (worker, _) in self.sleepers.idle_from(first) {
                if listing.needs_help_on(self.layout.device_of[worker]) && workers(worker) {
                    self.sleepers.wake(worker);
                }
            }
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
            for entry in lock(&shard.entries).iter().filter(is_other) {
                if !self.sleepers.anyone_idle() {
                    return;
                }
                self.wake_for(&*entry.source);
            }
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
