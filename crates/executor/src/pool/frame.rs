//! What a thread is in the middle of, and on whose behalf.

use std::cell::Cell;
use std::ptr;

use super::admission::Grant;
use super::job::Job;
use super::{Listing, Pool};
use crate::stop::Stop;
use crate::sync::Deque;

/// A stretch of work on some thread's stack. Its children, on any thread, refer to it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame<'a> {
    /// 0 outside all work. In a task, at least its listing's depth. It never falls as a stack grows.
    pub level: u32,
    pub stop: Option<&'a Stop<'a>>,
    /// The frame that made this work, and waits for it.
    parent: Option<&'a Frame<'a>>,
    /// The frame that this one interrupted on its thread.
    beneath: Option<&'a Frame<'a>>,
    listing: Option<&'a Listing<'a>>,
    grantee: Option<&'a Grantee<'a>>,
    /// Whether this frame, or one that cannot end before it, has a grantee.
    pub(super) keeps_resources: bool,
}

/// A running task that holds memory or further cores.
pub(crate) struct Grantee<'a> {
    pub grant: &'a Grant,
    pub name: &'a (dyn Fn() -> String + Sync),
}

impl<'a> Frame<'a> {
    /// That of a thread outside the pool, or of a worker between two pieces of work.
    pub const ROOT: &'static Frame<'static> = &Frame {
        level: 0,
        stop: None,
        parent: None,
        beneath: None,
        listing: None,
        grantee: None,
        keeps_resources: false,
    };

    /// Whether a thread in this frame may run a listing's tasks. "Who may run what" in the README says why.
    pub(super) fn may_serve(&self, listing: &Listing<'_>) -> bool {
        let is_inside = || {
            let mut stack = std::iter::successors(Some(self), |frame| frame.beneath);
            stack.any(|frame| frame.listing.is_some_and(|served| ptr::addr_eq(served, listing)))
        };
        self.level < listing.depth || (listing.is_open_to_all() && !is_inside())
    }

    /// The grantees among the tasks that this frame descends from.
    pub fn ancestor_grantees(&self) -> impl Iterator<Item = &'a Grantee<'a>> {
        let ancestors = std::iter::successors(Some(*self), |frame| frame.parent.copied());
        ancestors.take_while(|frame| frame.keeps_resources).filter_map(|frame| frame.grantee)
    }

    /// Every grantee that cannot end before all of `frames` have.
    pub(super) fn grantees_waiting_for(mut frames: Vec<&'a Frame<'a>>) -> Vec<&'a Grantee<'a>> {
        let (mut seen, mut grantees) = (rustc_hash::FxHashSet::default(), Vec::new());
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

/// What only a worker's own thread touches.
pub(crate) struct Worker {
    pub index: usize,
    pub(super) deque: Deque<Job>,
}

/// The calling thread's place in a pool.
pub(crate) struct Here<'a> {
    pub pool: &'a Pool,
    /// `None` on a thread outside the pool.
    pub worker: Option<&'a Worker>,
    pub frame: &'a Frame<'a>,
    /// The thread's place before this one, which may be in another pool.
    outer: *const (),
}

#[cfg(not(all(test, loom)))]
thread_local!(static INNERMOST: Cell<*const ()> = const { Cell::new(ptr::null()) });
#[cfg(all(test, loom))]
loom::thread_local!(static INNERMOST: Cell<*const ()> = Cell::new(ptr::null()));

impl<'a> Here<'a> {
    #[inline]
    pub fn with<R>(pool: &Pool, body: impl FnOnce(&Here<'_>) -> R) -> R {
        let outside;
        let mut place = INNERMOST.with(Cell::get);
        let here = loop {
            // SAFETY: `enter` links a place only while it is alive further down this thread's stack.
            match unsafe { place.cast::<Here<'_>>().as_ref() } {
                Some(here) if ptr::eq(here.pool, pool) => break here,
                Some(elsewhere) => place = elsewhere.outer,
                None => {
                    outside = Here::root(pool, None);
                    break &outside;
                }
            }
        };
        body(here)
    }

    pub(super) fn root(pool: &'a Pool, worker: Option<&'a Worker>) -> Self {
        Self { pool, worker, frame: Frame::ROOT, outer: ptr::null() }
    }

    pub fn worker_index(&self) -> Option<usize> {
        self.worker.map(|worker| worker.index)
    }

    /// Runs closures that `parent` made.
    pub fn on_behalf_of<R>(&self, parent: &Frame<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        self.enter(
            Frame { level: parent.level.max(1), stop: parent.stop, parent: Some(parent), ..Frame::default() },
            body,
        )
    }

    /// Runs closures that `stop` can end early.
    pub fn stopped_by<R>(&self, stop: &Stop<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        self.enter(Frame { stop: Some(stop), parent: Some(self.frame), ..Frame::default() }, body)
    }

    /// Runs tasks of a listing.
    pub fn serving<R>(&self, listing: &Listing<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        let (stop, parent) = (Some(&listing.stop), Some(listing.parent));
        self.enter(
            Frame { level: listing.depth, stop, parent, listing: Some(listing), ..Frame::default() },
            body,
        )
    }

    /// Runs a task that holds resources.
    pub fn holding<R>(&self, grantee: &Grantee<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        let (stop, parent) = (self.frame.stop, Some(self.frame));
        self.enter(
            Frame { stop, parent, grantee: Some(grantee), keeps_resources: true, ..Frame::default() },
            body,
        )
    }

    fn enter<R>(&self, frame: Frame<'_>, body: impl FnOnce(&Here<'_>) -> R) -> R {
        struct Leave(*const ());
        impl Drop for Leave {
            fn drop(&mut self) {
                INNERMOST.with(|innermost| innermost.set(self.0));
            }
        }

        let inherited =
            self.frame.keeps_resources || frame.parent.is_some_and(|parent| parent.keeps_resources);
        let frame = Frame {
            level: frame.level.max(self.frame.level),
            beneath: Some(self.frame),
            keeps_resources: frame.keeps_resources || inherited,
            ..frame
        };
        let here = Here { frame: &frame, outer: INNERMOST.with(Cell::get), ..*self };
        let _leave = Leave(INNERMOST.with(|innermost| innermost.replace((&raw const here).cast())));
        body(&here)
    }
}
