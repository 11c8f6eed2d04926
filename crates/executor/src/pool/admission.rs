//! Memory and further cores for the tasks that ask for them, across all runs.
//! "Cores and memory" in the README is the argument.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ptr::{self, NonNull};
use std::sync::PoisonError;

use crossbeam_utils::CachePadded;

use super::{Frame, Grantee, Hold, Pool, TaskSource};
use crate::index::Position;
use crate::layout::Layout;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64, fence};
use crate::sync::{Condvar, Mutex, MutexGuard, lock};

/// What a task holds besides the worker that runs it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Demand {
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
        let offer = &layout.devices()[device];
        self.extra_cores + held().map(|held| held.extra_cores).sum::<u32>() < offer.cores()
            && self.memory.saturating_add(held().map(|held| held.memory).sum()) <= offer.memory() as u64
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
            layout.devices()[device].name(),
            held.join(" and "),
        )
    }
}

/// The frame in which a worker rests. It stays alive while the worker's core is offered or lent.
#[derive(Clone, Copy)]
struct RestingFrame(NonNull<Frame<'static>>);

// SAFETY: frames are `Sync`.
unsafe impl Send for RestingFrame {}
// SAFETY: as for `Send`.
unsafe impl Sync for RestingFrame {}

impl RestingFrame {
    fn get(&self) -> &Frame<'_> {
        // SAFETY: only `Core::Offered` and a `Grant` have one, and `withdraw_core` waits for both to go.
        unsafe { self.0.as_ref() }
    }
}

/// A demand that was met. It must go back to [`Pool::give_back`].
pub(crate) struct Grant {
    device: usize,
    demand: Demand,
    lenders: Vec<(usize, RestingFrame)>,
}

impl Grant {
    /// The other workers whose cores it holds.
    pub fn lenders(&self) -> impl Iterator<Item = usize> {
        self.lenders.iter().map(|&(worker, _)| worker)
    }

    pub(super) fn suspended_frames(&self) -> impl Iterator<Item = &Frame<'_>> {
        self.lenders.iter().map(|(_, frame)| frame.get())
    }
}

#[derive(Clone, Copy)]
enum Core {
    InUse,
    Offered(RestingFrame),
    Lent,
}

/// A resting worker's core is on offer, until this goes to [`Pool::withdraw_core`].
pub(super) struct Offer {
    worker: usize,
    /// Whether the worker could start a waiting task right away.
    pub could_admit: bool,
}

/// One source's tasks that wait on one device. There is at least one.
struct Claim {
    source: Hold,
    device: usize,
    tasks: BinaryHeap<Reverse<(Position, Demand)>>,
}

impl Claim {
    fn first(&self) -> (Position, Demand) {
        self.tasks.peek().expect("empty claims are removed").0
    }
}

struct State {
    /// In the order in which they are served.
    claims: Vec<Claim>,
    /// By device: the bytes that neither a task nor a worker's reserve has.
    free_memory: Vec<u64>,
    /// By worker.
    cores: Vec<Core>,
}

/// Written under the lock, and read by every worker of a device without it.
#[derive(Default)]
struct Flags {
    has_claims: AtomicBool,
    /// A task lacks only cores, so the workers start no other task that is not nested.
    draining: AtomicBool,
}

pub(crate) struct Admission {
    state: Mutex<State>,
    cores_returned: Condvar,
    /// By device.
    flags: Box<[CachePadded<Flags>]>,
    /// By worker: bytes that its earlier tasks gave back, which its next can take without the lock.
    reserves: Box<[CachePadded<AtomicU64>]>,
}

impl Admission {
    pub fn new(layout: &Layout) -> Self {
        let free_memory =
            layout.devices()[..layout.hosts()].iter().map(|device| device.memory() as u64).collect();
        Self {
            state: Mutex::new(State {
                claims: Vec::new(),
                free_memory,
                cores: vec![Core::InUse; layout.workers()],
            }),
            cores_returned: Condvar::new(),
            flags: (0..layout.hosts()).map(|_| CachePadded::default()).collect(),
            reserves: (0..layout.workers()).map(|_| CachePadded::default()).collect(),
        }
    }

    #[inline]
    pub fn has_claims(&self, device: usize) -> bool {
        self.flags[device].has_claims.load(Relaxed)
    }

    #[inline]
    pub fn is_draining(&self, device: usize) -> bool {
        self.flags[device].draining.load(Relaxed)
    }
}

impl Pool {
    /// Meets a task's demand on the worker's device now, or else queues the task for a later [`VisitOptions`](super::VisitOptions).
    ///
    /// # Safety
    ///
    /// The caller has a hold on the source.
    pub unsafe fn request(
        &self,
        worker: usize,
        source: &dyn TaskSource,
        position: Position,
        demand: Demand,
    ) -> Option<Grant> {
        let (admission, device) = (&self.admission, self.layout.device_of[worker]);
        let may_skip_queue = || demand.extra_cores == 0 && !admission.has_claims(device);
        let grant = Some(Grant { device, demand, lenders: Vec::new() });
        let spend = |reserve: u64| reserve.checked_sub(demand.memory);
        if may_skip_queue() && admission.reserves[worker].fetch_update(AcqRel, Acquire, spend).is_ok() {
            return grant;
        }
        let mut state = lock(&admission.state);
        if may_skip_queue() && self.has_memory(&mut state, device, demand) {
            state.free_memory[device] -= demand.memory;
            return grant;
        }
        let own = |claim: &Claim| claim.device == device && ptr::addr_eq(&*claim.source, source);
        let index = state.claims.iter().position(own).unwrap_or_else(|| {
            // SAFETY: passed on to the caller.
            let source = unsafe { Hold::another(source) };
            state.claims.push(Claim { source, device, tasks: BinaryHeap::new() });
            state.claims.len() - 1
        });
        state.claims[index].tasks.push(Reverse((position, demand)));
        if state.claims[index].first().0 == position {
            admission.flags[device].has_claims.store(true, Relaxed);
            fence(SeqCst);
            self.review(state);
        }
        None
    }

    /// Ends a grant. Says whether tasks are waiting on its device.
    pub fn give_back(&self, worker: usize, grant: Grant) -> bool {
        let admission = &self.admission;
        admission.reserves[worker].fetch_add(grant.demand.memory, AcqRel);
        fence(SeqCst);
        let has_claims = admission.has_claims(grant.device);
        if has_claims || !grant.lenders.is_empty() {
            let mut state = lock(&admission.state);
            grant.lenders().for_each(|lender| state.cores[lender] = Core::InUse);
            self.review(state);
        }
        if !grant.lenders.is_empty() {
            admission.cores_returned.notify_all();
            // One that slept through it all must offer its core anew.
            grant.lenders().for_each(|lender| _ = self.sleepers.wake(lender));
        }
        has_claims
    }

    /// Drops the claims of sources that are stopping.
    pub fn drop_stopped_claims(&self) {
        if (0..self.layout.hosts()).any(|device| self.admission.has_claims(device)) {
            self.review(lock(&self.admission.state));
        }
    }

    /// A waiting task that this worker can start now.
    pub(super) fn admit(&self, worker: usize, frame: &Frame<'_>) -> Option<(Hold, Position, Grant)> {
        let device = self.layout.device_of[worker];
        let mut state = self.admission.has_claims(device).then(|| lock(&self.admission.state))?;
        let index = self.admissible(&mut state, worker, frame)?;
        // Its source's next task goes to the back, so that sources take turns.
        let mut claim = state.claims.remove(index);
        let Reverse((position, demand)) = claim.tasks.pop()?;
        let lenders: Vec<_> =
            self.lenders(&state, worker, &claim).take(demand.extra_cores as usize).collect();
        lenders.iter().for_each(|&(lender, _)| state.cores[lender] = Core::Lent);
        state.free_memory[device] -= demand.memory;
        let source = if claim.tasks.is_empty() {
            claim.source
        } else {
            let source = claim.source.duplicate();
            state.claims.push(claim);
            source
        };
        self.review(state);
        Some((source, position, Grant { device, demand, lenders }))
    }

    /// Offers the core of a worker that has announced itself idle, if any task waits on its device.
    pub(super) fn offer_core(&self, worker: usize, frame: &Frame<'_>) -> Option<Offer> {
        let mut state =
            self.admission.has_claims(self.layout.device_of[worker]).then(|| lock(&self.admission.state))?;
        state.cores[worker] = Core::Offered(RestingFrame(NonNull::from(frame).cast()));
        Some(Offer { worker, could_admit: self.admissible(&mut state, worker, frame).is_some() })
    }

    /// Takes an offer back. If the core is lent, calls `before_blocking` and waits for its return.
    pub(super) fn withdraw_core(&self, Offer { worker, .. }: Offer, before_blocking: impl FnOnce()) {
        let mut state = lock(&self.admission.state);
        if matches!(state.cores[worker], Core::Lent) {
            drop(state);
            before_blocking();
            state = lock(&self.admission.state);
        }
        while matches!(state.cores[worker], Core::Lent) {
            state = self.admission.cores_returned.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.cores[worker] = Core::InUse;
    }

    /// Whether the device's free memory covers a demand, if need be after calling in the workers' reserves.
    fn has_memory(&self, state: &mut State, device: usize, demand: Demand) -> bool {
        let free = &mut state.free_memory[device];
        for worker in self.layout.workers_of[device].clone() {
            if *free >= demand.memory {
                break;
            }
            *free += self.admission.reserves[worker].swap(0, AcqRel);
        }
        *free >= demand.memory
    }

    /// The claims that may go next on a device and have their memory. Only a nested one may overtake,
    /// since those before it may be waiting for its parent.
    fn candidates(&self, state: &mut State, device: usize) -> Vec<usize> {
        let on_device = state.claims.iter().enumerate().filter(|(_, claim)| claim.device == device);
        let in_turn = on_device
            .enumerate()
            .filter(|(place, (_, claim))| *place == 0 || claim.source.listing().is_nested());
        let mut candidates: Vec<_> = in_turn.map(|(_, (index, _))| index).collect();
        candidates.retain(|&index| self.has_memory(state, device, state.claims[index].first().1));
        candidates
    }

    fn admissible(&self, state: &mut State, worker: usize, frame: &Frame<'_>) -> Option<usize> {
        self.candidates(state, self.layout.device_of[worker]).into_iter().find(|&index| {
            let claim = &state.claims[index];
            frame.may_serve(claim.source.listing())
                && self.lenders(state, worker, claim).count() >= claim.first().1.extra_cores as usize
        })
    }

    /// The other workers that offer their cores, and could as well run the task themselves.
    fn lenders(
        &self,
        state: &State,
        worker: usize,
        claim: &Claim,
    ) -> impl Iterator<Item = (usize, RestingFrame)> {
        self.layout.workers_of[claim.device].clone().filter_map(move |other| match state.cores[other] {
            Core::Offered(frame) if other != worker && frame.get().may_serve(claim.source.listing()) => {
                Some((other, frame))
            }
            _ => None,
        })
    }

    /// After any change: removes the claims that will never be met, sets the flags, and wakes those who can act.
    fn review(&self, mut state: MutexGuard<'_, State>) {
        let mut dropped = Vec::new();
        loop {
            dropped.extend(state.claims.extract_if(.., |claim| claim.source.listing().stop.is_requested()));
            let Some((claim, why)) = self.deadlocked(&state.claims) else { break };
            claim.source.refuse(claim.first().0, why);
        }
        for (device, flags) in self.admission.flags.iter().enumerate() {
            if !flags.has_claims.load(Relaxed) {
                continue;
            }
            let candidates = self.candidates(&mut state, device);
            let draining = candidates.iter().any(|&index| state.claims[index].first().1.extra_cores > 0);
            let was_draining = flags.draining.swap(draining, Relaxed);
            flags.has_claims.store(state.claims.iter().any(|claim| claim.device == device), Relaxed);
            if was_draining || !candidates.is_empty() {
                self.sleepers.wake_all(self.layout.workers_of[device].clone());
            }
        }
        drop(state);
        dropped.into_iter().for_each(|claim| self.release(claim.source));
    }

    /// The last of a set of claims that each need what a task holds which waits for one of them, and why.
    fn deadlocked<'a>(&self, claims: &'a [Claim]) -> Option<(&'a Claim, String)> {
        let parent = |claim: &&'a Claim| claim.source.listing().parent;
        let mut stuck: Vec<_> = claims.iter().filter(|claim| parent(claim).keeps_resources).collect();
        loop {
            let (grantees, before) =
                (Frame::grantees_waiting_for(stuck.iter().map(parent).collect()), stuck.len());
            stuck.retain(|claim| !claim.first().1.fits_beside(&grantees, &self.layout, claim.device));
            let &last = stuck.last()?;
            if stuck.len() == before {
                return Some((last, last.first().1.explain(&grantees, &self.layout, last.device)));
            }
        }
    }
}
