//! What the pool knows of a run or a stream, and the holds that keep it from ending.

use std::ops::Deref;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

use super::{Frame, Grant, Here, Latch, Request, Waiter};
use crate::cancel::{CancelToken, Stop};
use crate::queues::Position;
use crate::sync::MODELLED;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::Relaxed;

/// Something that has tasks for workers: a run of a graph, or a stream. No method may unwind.
pub trait TaskSource: Sync {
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
pub struct VisitOptions<'a> {
    /// What the thread is waiting for, if anything. It leaves once that is set.
    pub awaited: Option<&'a Latch<'a>>,
    /// A task to begin with, and the resources that it had asked for.
    pub admitted: Option<(Position, Grant)>,
}

/// Which workers can run a source's tasks.
#[derive(Clone, Copy, PartialEq)]
pub enum EligibleWorkers {
    Everyone,
    /// Those on devices of this kind.
    Kind(usize),
    /// It depends on the task.
    ByTask,
}

/// What the pool keeps about a source.
pub struct Listing<'a> {
    pub(super) parent: &'a Frame<'a>,
    pub stop: Stop<'a>,
    pub ended: Latch<'a>,
    pub(super) eligible: EligibleWorkers,
    /// The device of the thread that started it, if that is in the pool.
    pub(super) home: Option<usize>,
    /// The request that it is part of, unless it is one itself.
    pub(super) enclosing: Option<&'a Request>,
    pub(super) shard: usize,
    pub(super) counts: CachePadded<Counts>,
}

pub(super) struct Counts {
    /// How many parties may touch the source without its shard's lock.
    pub holds: AtomicUsize,
    /// How many threads work on it. Only a hint.
    visitors: AtomicUsize,
    own_request: Request,
}

impl<'a> Listing<'a> {
    /// It has one hold, which [`list`](super::Shared::list) returns.
    pub fn new(
        here: &Here<'a>,
        eligible: EligibleWorkers,
        token: Option<&'a CancelToken>,
        waiter: Waiter<'a>,
    ) -> Self {
        let layout = &here.pool.layout;
        // Tasks that name a device count on its limit of cores, which a caller's CPU does not raise.
        let has_waiting_caller = matches!(waiter, Waiter::Thread(_)) && eligible != EligibleWorkers::ByTask;
        let own_request = Request::new(has_waiting_caller);
        Self {
            parent: here.frame,
            stop: Stop::new(token, here.frame.stop),
            ended: Latch::new(waiter),
            eligible,
            home: here.worker_index().map(|worker| layout.device_of[worker]),
            enclosing: if here.worker.is_some() { here.frame.request } else { None },
            shard: here.worker_index().unwrap_or_else(spread_by_thread) % layout.workers(),
            counts: CachePadded::new(Counts { holds: 1.into(), visitors: 0.into(), own_request }),
        }
    }

    /// Whether other work of the pool waits for it.
    #[inline]
    pub(crate) fn is_nested(&self) -> bool {
        self.parent.request.is_some()
    }

    pub(super) fn request(&self) -> &Request {
        self.enclosing.unwrap_or(&self.counts.own_request)
    }

    pub fn visitors(&self) -> usize {
        self.counts.visitors.load(Relaxed)
    }
}

/// A number that tends to differ between threads.
pub(super) fn spread_by_thread() -> usize {
    use std::hash::BuildHasher;
    thread_local!(static MARK: u8 = const { 0 });
    if MODELLED {
        0
    } else {
        MARK.with(|mark| rustc_hash::FxBuildHasher.hash_one(std::ptr::from_ref(mark)) as usize)
    }
}

/// A source that is alive because it is listed under a lock that we have, or because we have a hold.
#[derive(Clone, Copy)]
pub(super) struct SourcePtr(pub NonNull<dyn TaskSource>);

// SAFETY: sources are `Sync`.
unsafe impl Send for SourcePtr {}

impl Deref for SourcePtr {
    type Target = dyn TaskSource;

    fn deref(&self) -> &Self::Target {
        // SAFETY: this type exists only in a shard and in a `Hold`, and a source ends after it has left both.
        unsafe { self.0.as_ref() }
    }
}

/// Keeps a source from ending, until it is given to [`release`](super::Shared::release).
#[must_use]
pub struct Hold(pub(super) SourcePtr);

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
    pub(super) unsafe fn counted(source: &dyn TaskSource) -> Self {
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

impl Here<'_> {
    /// Works on a source on which the caller has a hold.
    pub fn visit(&self, source: &dyn TaskSource, options: VisitOptions<'_>) {
        let visitors = &source.listing().counts.visitors;
        visitors.fetch_add(1, Relaxed);
        self.serving(source.listing(), |here| source.work(here, options));
        visitors.fetch_sub(1, Relaxed);
    }
}
