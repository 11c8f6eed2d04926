//! Memory and further cores for the tasks that ask for them, across all runs.
//! "Cores and memory" in the README is the argument.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ptr;
use std::sync::PoisonError;

use crossbeam_utils::CachePadded;

use super::demand::Lender;
use super::reach::Seeker;
use super::turns::LENT;
use super::{Demand, Frame, Grant, Hold, Layout, Listing, Shared, TaskSource};
use crate::queues::Position;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64, fence};
use crate::sync::{Condvar, Mutex, MutexGuard, lock};

#[derive(Clone, Copy)]
enum Core {
    InUse,
    Offered(Lender),
    Lent,
}

/// A resting worker's core is on offer, until this goes to [`Shared::withdraw_core`].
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
    /// By device: how many tasks with several cores are running.
    wide_tasks: Vec<usize>,
}

/// Written under the lock, and read by every worker of a device without it.
#[derive(Default)]
struct Flags {
    has_claims: AtomicBool,
    /// A task lacks only cores, so the workers start no other task that is not nested.
    draining: AtomicBool,
    /// The address of that task's listing. Only a hint.
    drained_for: std::sync::atomic::AtomicUsize,
    /// Whether other sources may go on all the same. The watcher alone writes it.
    is_suspended: std::sync::atomic::AtomicBool,
}

pub struct Admission {
    state: Mutex<State>,
    cores_returned: Condvar,
    /// By device.
    flags: Box<[CachePadded<Flags>]>,
    /// By worker: bytes that its earlier tasks gave back, which its next can take without the lock.
    reserves: Box<[CachePadded<AtomicU64>]>,
}

impl Admission {
    pub fn new(layout: &Layout) -> Self {
        let free_memory = layout.groups.iter().map(|group| group.memory).collect();
        Self {
            state: Mutex::new(State {
                claims: Vec::new(),
                free_memory,
                cores: vec![Core::InUse; layout.workers()],
                wide_tasks: vec![0; layout.hosts()],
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

    /// Whether a source must start no task on a device, so that its workers come free for a wide one.
    #[inline]
    pub(crate) fn holds_back(&self, listing: &Listing<'_>, device: usize) -> bool {
        let flags = &self.flags[device];
        flags.draining.load(Relaxed)
            && !listing.is_nested()
            && (!flags.is_suspended.load(Relaxed)
                || flags.drained_for.load(Relaxed) == ptr::from_ref(listing).addr())
    }
}

impl Shared {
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
        let admission = &self.admission;
        let device = self.layout.device_of[worker];
        if demand.extra_cores > 0 {
            self.keeps_to_cores.store(true, Relaxed);
        }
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
            state.wide_tasks[grant.device] -= usize::from(grant.is_wide());
            for lender in grant.lenders.iter().filter(|lender| lender.is_resting) {
                state.cores[lender.worker] = Core::InUse;
                self.turns[lender.worker].release(LENT);
            }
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

    pub(super) fn suspend_drain(&self, device: usize, is_suspended: bool) {
        let was_suspended = self.admission.flags[device].is_suspended.swap(is_suspended, Relaxed);
        if is_suspended && !was_suspended {
            self.sleepers.wake_all(self.layout.workers_of[device].clone());
        }
    }

    /// For a stand-in that has given up its turn, which may be all that a wide task was waiting for.
    pub(super) fn wake_for_claims(&self, worker: usize) {
        if self.admission.has_claims(self.layout.device_of[worker]) {
            self.review(lock(&self.admission.state));
        }
    }

    pub(super) fn could_admit(&self, seeker: Seeker<'_>) -> bool {
        self.admission.has_claims(self.layout.device_of[seeker.worker])
            && self.admissible(&mut lock(&self.admission.state), seeker).is_some()
    }

    /// A waiting task that this thread can start now.
    pub(super) fn admit(&self, seeker: Seeker<'_>) -> Option<(Hold, Position, Grant)> {
        let device = self.layout.device_of[seeker.worker];
        let mut state = self.admission.has_claims(device).then(|| lock(&self.admission.state))?;
        let index = self.admissible(&mut state, seeker)?;
        let lenders = self.borrow_cores(&mut state, seeker.worker, index)?;
        // Its source's next task goes to the back, so that sources take turns.
        let mut claim = state.claims.remove(index);
        let Reverse((position, demand)) = claim.tasks.pop()?;
        state.free_memory[device] -= demand.memory;
        state.wide_tasks[device] += usize::from(!lenders.is_empty());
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
    pub(super) fn offer_core(&self, seeker: Seeker<'_>) -> Option<Offer> {
        let worker = seeker.worker;
        let mut state =
            self.admission.has_claims(self.layout.device_of[worker]).then(|| lock(&self.admission.state))?;
        state.cores[worker] = Core::Offered(Lender::new(seeker));
        Some(Offer { worker, could_admit: self.admissible(&mut state, seeker).is_some() })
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

    fn admissible(&self, state: &mut State, seeker: Seeker<'_>) -> Option<usize> {
        self.candidates(state, self.layout.device_of[seeker.worker]).into_iter().find(|&index| {
            let claim = &state.claims[index];
            let wanted = claim.first().1.extra_cores as usize;
            let listing = claim.source.listing();
            (seeker.may_visit(listing, claim.device) || (wanted > 0 && seeker.may_lend_to(listing)))
                && self.lenders(state, seeker.worker, claim).take(wanted).count() == wanted
        })
    }

    /// The other workers that offer their cores, have no stand-in running, and could as well run the task
    /// themselves. Then come those that have long been blocked, if they may be waiting for this very task.
    fn lenders(&self, state: &State, worker: usize, claim: &Claim) -> impl Iterator<Item = Lender> {
        let listing = claim.source.listing();
        let others = self.layout.workers_of[claim.device].clone().filter(move |&other| other != worker);
        let offered = others.clone().filter_map(|other| match state.cores[other] {
            Core::Offered(lender) => Some(lender),
            Core::InUse | Core::Lent => None,
        });
        let resting = offered.filter(|lender| {
            lender.seeker().may_lend_to(listing) && self.turns[lender.worker].holder().is_none()
        });
        // A wide task's own thread is often blocked while others use its cores.
        let may_be_awaited =
            state.wide_tasks[claim.device] == 0 && (listing.is_nested() || listing.request().threads() == 0);
        let blocked = others.filter(move |&other| {
            may_be_awaited && matches!(state.cores[other], Core::InUse) && self.has_long_been_blocked(other)
        });
        resting.chain(blocked.map(Lender::blocked))
    }

    /// The further cores for a claim's first task, unless a stand-in has just taken one.
    fn borrow_cores(&self, state: &mut State, worker: usize, claim: usize) -> Option<Vec<Lender>> {
        let claim = &state.claims[claim];
        let wanted = claim.first().1.extra_cores as usize;
        let take = |lender: &Lender| !lender.is_resting || self.turns[lender.worker].try_take(LENT);
        let lenders: Vec<_> = self.lenders(state, worker, claim).filter(take).take(wanted).collect();
        let resting = lenders.iter().filter(|lender| lender.is_resting);
        if lenders.len() < wanted {
            resting.for_each(|lender| self.turns[lender.worker].release(LENT));
            return None;
        }
        resting.for_each(|lender| state.cores[lender.worker] = Core::Lent);
        Some(lenders)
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
            let wide = candidates
                .iter()
                .map(|&index| &state.claims[index])
                .find(|claim| claim.first().1.extra_cores > 0);
            flags
                .drained_for
                .store(wide.map_or(0, |claim| ptr::from_ref(claim.source.listing()).addr()), Relaxed);
            let was_draining = flags.draining.swap(wide.is_some(), Relaxed);
            // A drain needs the watcher, even if there is only one request.
            match (was_draining, wide.is_some()) {
                (false, true) => self.note_new_request(false),
                (true, false) => self.note_ended_request(),
                _ => {}
            }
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
            let grantees = Frame::grantees_waiting_for(stuck.iter().map(parent).collect());
            let before = stuck.len();
            stuck.retain(|claim| !claim.first().1.fits_beside(&grantees, &self.layout, claim.device));
            let &last = stuck.last()?;
            if stuck.len() == before {
                return Some((last, last.first().1.explain(&grantees, &self.layout, last.device)));
            }
        }
    }
}
