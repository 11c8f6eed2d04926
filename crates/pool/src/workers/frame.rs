//! What a thread is in the middle of, and on whose behalf.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::reach::LatchId;
use super::{Grantee, Latch, Listing, Shared, Worker};
use crate::cancel::Stop;

/// One call from outside the pool, with all the work that it leads to. Workers are shared between requests.
#[derive(Default)]
pub struct Request {
    /// How many threads are inside its work. Only a hint.
    threads: AtomicUsize,
    /// Whether a thread does nothing until it has ended, and so leaves a CPU free.
    pub(super) has_waiting_caller: bool,
}

impl Request {
    pub(crate) fn new(has_waiting_caller: bool) -> Self {
        Self { threads: AtomicUsize::new(0), has_waiting_caller }
    }

    pub(super) fn threads(&self) -> usize {
        self.threads.load(Relaxed)
    }
}

/// A stretch of work on some thread's stack. The jobs and sources that it makes refer to it, and
/// whoever runs those takes the cancellation, the request and the held resources from there.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub stop: Option<&'a Stop<'a>>,
    /// `None` outside all work.
    pub(super) request: Option<&'a Request>,
    /// The frame that made this work, and waits for it.
    parent: Option<&'a Frame<'a>>,
    /// A latch that is not set before this frame has ended.
    part_of: Option<LatchId>,
    /// The frame that this one interrupted on its thread.
    beneath: Option<&'a Frame<'a>>,
    listing: Option<&'a Listing<'a>>,
    grantee: Option<&'a Grantee<'a>>,
    /// Whether this frame, or one that cannot end before it, has a grantee.
    pub(super) keeps_resources: bool,
}

impl<'a> Frame<'a> {
    /// That of a thread outside the pool, or of a worker between two pieces of work.
    pub const ROOT: &'static Frame<'static> = &Frame {
        stop: None,
        request: None,
        parent: None,
        part_of: None,
        beneath: None,
        listing: None,
        grantee: None,
        keeps_resources: false,
    };

    fn child(&'a self) -> Self {
        let Self { stop, request, keeps_resources, .. } = *self;
        Self { stop, request, parent: Some(self), keeps_resources, ..*Frame::ROOT }
    }

    /// A child whose work counts as a request of its own.
    pub(crate) fn for_request(&'a self, request: &'a Request) -> Self {
        Self { request: Some(request), ..self.child() }
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |frame| frame.parent)
    }

    pub(super) fn is_part_of(&self, latch: LatchId) -> bool {
        self.lineage().any(|frame| frame.part_of == Some(latch))
    }

    /// Whether its thread is inside a task of this source.
    pub(super) fn is_on_top_of(&self, listing: &Listing<'_>) -> bool {
        let mut stack = std::iter::successors(Some(self), |frame| frame.beneath);
        stack.any(|frame| frame.listing.is_some_and(|served| ptr::addr_eq(served, listing)))
    }

    /// The grantees among the tasks that this frame descends from.
    pub fn ancestor_grantees(&self) -> impl Iterator<Item = &'a Grantee<'a>> {
        self.lineage().take_while(|frame| frame.keeps_resources).filter_map(|frame| frame.grantee)
    }

    /// Every grantee that cannot end before all of `frames` have.
    pub(super) fn grantees_waiting_for(mut frames: Vec<&'a Frame<'a>>) -> Vec<&'a Grantee<'a>> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut grantees = Vec::new();
        while let Some(frame) = frames.pop() {
            if frame.keeps_resources && seen.insert(ptr::from_ref(frame)) {
                frames.extend(frame.parent.into_iter().chain(frame.beneath));
                frames.extend(frame.grantee.into_iter().flat_map(|grantee| grantee.grant.suspended_frames()));
                grantees.extend(frame.grantee);
            }
        }
        grantees
    }
}

/// The calling thread's place in a pool.
pub struct Here<'a> {
    pub pool: &'a Shared,
    /// `None` on a thread outside the pool.
    pub worker: Option<&'a Worker>,
    pub frame: &'a Frame<'a>,
    /// The thread's place before this one, which may be in another pool.
    outer: *const (),
}

#[cfg(not(loom))]
thread_local!(static INNERMOST: Cell<*const ()> = const { Cell::new(ptr::null()) });
#[cfg(loom)]
loom::thread_local!(static INNERMOST: Cell<*const ()> = Cell::new(ptr::null()));

impl<'a> Here<'a> {
    /// Finds the place. A thread that is in none of the pool's work acts in the frame `outside`.
    #[inline]
    pub(crate) fn with<R>(
        pool: &'a Shared,
        outside: impl FnOnce() -> &'a Frame<'a>,
        body: impl FnOnce(&Here<'_>) -> R,
    ) -> R {
        let new;
        let mut place = INNERMOST.with(Cell::get);
        let here = loop {
            // SAFETY: `link` links a place only while it is alive further down this thread's stack.
            match unsafe { place.cast::<Here<'_>>().as_ref() } {
                Some(here) if ptr::eq(here.pool, pool) => break here,
                Some(elsewhere) => place = elsewhere.outer,
                None => {
                    new = Here { pool, worker: None, frame: outside(), outer: ptr::null() };
                    break &new;
                }
            }
        };
        body(here)
    }

    /// Makes the calling thread one of the pool's, also for the destructors that it runs between two pieces of work.
    pub(super) fn as_worker(pool: &Shared, worker: &Worker, body: impl FnOnce(&Here<'_>)) {
        Here { pool, worker: Some(worker), frame: Frame::ROOT, outer: ptr::null() }.link(Frame::ROOT, body);
    }

    #[inline]
    pub fn worker_index(&self) -> Option<usize> {
        self.worker.map(|worker| worker.index)
    }

    /// Runs closures that `parent` made, and that must end before `done` is set.
    pub(crate) fn on_behalf_of<R>(
        &self,
        parent: &Frame<'_>,
        done: Option<&Latch<'_>>,
        body: impl FnOnce(&Here<'_>) -> R,
    ) -> R {
        self.enter(Frame { part_of: done.map(LatchId::of), ..parent.child() }, body)
    }

    /// Runs closures that `stop` can end early, and that must end before `done` is set.
    pub(crate) fn stopped_by<R>(
        &self,
        stop: &Stop<'_>,
        done: Option<&Latch<'_>>,
        body: impl FnOnce(&Here<'_>) -> R,
    ) -> R {
        self.enter(Frame { stop: Some(stop), part_of: done.map(LatchId::of), ..self.frame.child() }, body)
    }

    /// Runs tasks of a listing.
    pub fn serving<R>(&self, listing: &Listing<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        let frame = Frame {
            stop: Some(&listing.stop),
            part_of: Some(LatchId::of(&listing.ended)),
            listing: Some(listing),
            ..listing.parent.for_request(listing.request())
        };
        self.enter(frame, body)
    }

    /// Runs a task that holds resources.
    pub fn holding<R>(&self, grantee: &Grantee<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        self.enter(Frame { grantee: Some(grantee), keeps_resources: true, ..self.frame.child() }, body)
    }

    fn enter<R>(&self, frame: Frame<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        struct Counted<'a>(&'a Request);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.threads.fetch_sub(1, Relaxed);
            }
        }

        let _counted = match frame.request {
            Some(request) if !self.frame.request.is_some_and(|present| ptr::eq(present, request)) => {
                request.threads.fetch_add(1, Relaxed);
                Some(Counted(request))
            }
            _ => None,
        };
        let keeps_resources = frame.keeps_resources || self.frame.keeps_resources;
        self.link(&Frame { beneath: Some(self.frame), keeps_resources, ..frame }, body)
    }

    fn link<R>(&self, frame: &Frame<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        struct Unlink(*const ());
        impl Drop for Unlink {
            fn drop(&mut self) {
                INNERMOST.with(|innermost| innermost.set(self.0));
            }
        }

        let here = Here { frame, outer: INNERMOST.with(Cell::get), ..*self };
        let _unlink = Unlink(INNERMOST.with(|innermost| innermost.replace((&raw const here).cast())));
        body(&here)
    }
}
