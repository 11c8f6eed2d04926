//! Which work a thread may take. "Who may run what" in the README says why.

use super::{EligibleWorkers, Frame, Latch, Listing, Request};

/// The address of a latch. It is only ever compared, so it may outlive the latch.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct LatchId(pub usize);

impl LatchId {
    pub fn of(latch: &Latch<'_>) -> Self {
        Self(std::ptr::from_ref(latch).addr())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// For a worker between two pieces of work.
    Anything,
    /// For a thread that waits: what must end before this latch is set.
    PartOf(LatchId),
    /// For a stand-in: the work of requests that have fewer threads than this.
    FewerThreadsThan(usize),
    /// For a stand-in: the work of requests that have no thread, and keep one outside the pool waiting.
    Stranded,
    /// For a stand-in: the nested sources that need help on this device.
    HelpOn(usize),
}

impl Reach {
    /// Whether it includes the jobs that were made in a frame.
    pub fn includes(self, frame: &Frame<'_>) -> bool {
        match self {
            Self::PartOf(latch) => frame.is_part_of(latch),
            _ => self.includes_request(frame.request),
        }
    }

    pub fn includes_source(self, listing: &Listing<'_>) -> bool {
        match self {
            Self::PartOf(latch) => latch == LatchId::of(&listing.ended) || listing.parent.is_part_of(latch),
            Self::HelpOn(device) => listing.needs_help_on(device),
            _ => self.includes_request(Some(listing.request())),
        }
    }

    /// Submitted work has no request until it has begun.
    fn includes_request(self, request: Option<&Request>) -> bool {
        match self {
            Self::Anything => true,
            Self::PartOf(_) | Self::HelpOn(_) => false,
            Self::FewerThreadsThan(threads) => request.is_none_or(|request| request.threads() < threads),
            Self::Stranded => {
                request.is_some_and(|request| request.has_waiting_caller && request.threads() == 0)
            }
        }
    }
}

/// A thread that looks for work.
#[derive(Clone, Copy)]
pub(super) struct Seeker<'a> {
    pub worker: usize,
    pub frame: &'a Frame<'a>,
    pub reach: Reach,
    /// Whether it waits, and also looks for strangers that need help on its device.
    pub is_helping: bool,
}

impl Seeker<'_> {
    /// One that has nothing on its stack.
    pub fn new(worker: usize, reach: Reach) -> Self {
        Self { worker, frame: Frame::ROOT, reach, is_helping: false }
    }

    /// Whether it may start a source's tasks, as a worker of this device.
    pub fn may_visit(&self, listing: &Listing<'_>, device: usize) -> bool {
        self.reach.includes_source(listing)
            || (self.is_helping && listing.needs_help_on(device) && !self.frame.is_on_top_of(listing))
    }

    /// Whether its core may go to a source's task with several cores, be it on this thread or on another.
    pub fn may_lend_to(&self, listing: &Listing<'_>) -> bool {
        let is_waiting = matches!(self.reach, Reach::PartOf(_));
        self.reach.includes_source(listing)
            || (is_waiting && listing.is_nested() && !self.frame.is_on_top_of(listing))
    }
}

impl Listing<'_> {
    /// Whether it is nested, and may have tasks for a device that the thread which started it is not on.
    pub(super) fn needs_help_on(&self, device: usize) -> bool {
        self.is_nested() && self.eligible == EligibleWorkers::ByTask && self.home != Some(device)
    }
}
