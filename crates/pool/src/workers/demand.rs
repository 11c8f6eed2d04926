//! What a task asks for besides its worker, and what it was given.

use std::ptr::NonNull;

use super::reach::{Reach, Seeker};
use super::{Frame, Layout};

/// What a task holds besides the worker that runs it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub extra_cores: u32,
    pub memory: u64,
}

impl Demand {
    /// Whether a device could meet it while `grantees` keep what they have.
    pub fn fits_beside(self, grantees: &[&Grantee<'_>], layout: &Layout, device: usize) -> bool {
        let held = || {
            grantees
                .iter()
                .filter(|grantee| grantee.grant.device == device)
                .map(|grantee| grantee.grant.demand)
        };
        let offer = &layout.groups[device];
        self.extra_cores + held().map(|held| held.extra_cores).sum::<u32>() < offer.workers as u32
            && self.memory.saturating_add(held().map(|held| held.memory).sum()) <= offer.memory
    }

    /// Why it does not [fit beside](Self::fits_beside) `grantees`.
    pub fn explain(self, grantees: &[&Grantee<'_>], layout: &Layout, device: usize) -> String {
        let amounts = |Self { extra_cores, memory }| match extra_cores {
            0 => format!("1 core and {memory} bytes"),
            _ => format!("{} cores and {memory} bytes", extra_cores + 1),
        };
        let held = grantees.iter().filter(|grantee| grantee.grant.device == device);
        let held: Vec<_> = held
            .map(|grantee| format!("`{}` holds {}", (grantee.name)(), amounts(grantee.grant.demand)))
            .collect();
        format!(
            "needs {} of `{}`, where {} while waiting for nested tasks; a parent must leave room for its children",
            amounts(self),
            layout.groups[device].name,
            held.join(" and "),
        )
    }
}

/// A resting worker whose core is offered or lent. Its frame stays alive for that long.
#[derive(Clone, Copy)]
pub(super) struct Lender {
    pub worker: usize,
    frame: NonNull<Frame<'static>>,
    reach: Reach,
    /// Otherwise it is blocked in a closure, has offered nothing, and knows nothing of the loan.
    pub is_resting: bool,
}

// SAFETY: frames are `Sync`.
unsafe impl Send for Lender {}
// SAFETY: as for `Send`.
unsafe impl Sync for Lender {}

impl Lender {
    pub fn new(Seeker { worker, frame, reach, .. }: Seeker<'_>) -> Self {
        Self { worker, frame: NonNull::from(frame).cast(), reach, is_resting: true }
    }

    pub fn blocked(worker: usize) -> Self {
        Self { worker, frame: Frame::ROOT.into(), reach: Reach::Anything, is_resting: false }
    }

    pub fn seeker(&self) -> Seeker<'_> {
        // SAFETY: only an offered core and a `Grant` have a lender, and `withdraw_core` waits for both to go.
        Seeker { frame: unsafe { self.frame.as_ref() }, ..Seeker::new(self.worker, self.reach) }
    }
}

/// A demand that was met. It must go back to [`give_back`](super::Shared::give_back).
pub struct Grant {
    pub(super) device: usize,
    pub(super) demand: Demand,
    pub(super) lenders: Vec<Lender>,
}

impl Grant {
    /// The other workers whose cores it holds.
    pub fn lenders(&self) -> impl Iterator<Item = usize> {
        self.lenders.iter().map(|lender| lender.worker)
    }

    pub(super) fn suspended_frames(&self) -> impl Iterator<Item = &Frame<'_>> {
        self.lenders.iter().map(|lender| lender.seeker().frame)
    }

    pub(super) fn is_wide(&self) -> bool {
        !self.lenders.is_empty()
    }
}

/// A running task that holds memory or further cores.
pub struct Grantee<'a> {
    pub grant: &'a Grant,
    pub name: &'a (dyn Fn() -> String + Sync),
}
