//! Waiting for another rank, and finding out why it does not come.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::cursor::slot_of;
use super::event_count::{EventCount, WaitKey};
use super::layout::{Memory, presence};
use super::sleepers::{Awaited, Sleeper};
use super::sync::{Edge, millis};
use super::{Broken, Endpoint, Fault, Signature};

/// How often sleepers look up, and how often the ranks' locks are tested.
const TICK: Duration = Duration::from_millis(50);

/// The most elements in a call whose work is small beside a context switch.
#[cfg(not(all(test, loom)))]
const SHORT_CALL: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// The peer has sent its message of the step.
    Post,
    /// The peer has released all earlier steps.
    Release,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) event: Event,
    pub(super) peer: usize,
    pub(super) step: u64,
}

/// Sleeps for at most a tick, and takes the time off `patience`.
fn sleep_one_tick(wakeups: &EventCount, key: WaitKey, patience: &mut Duration) {
    let start = Instant::now();
    wakeups.sleep(key, TICK.min(*patience));
    // Time for which the whole job was suspended is nobody's fault.
    *patience = patience.saturating_sub(start.elapsed().min(4 * TICK));
}

impl<M: Memory> Endpoint<M> {
    /// Waits, while this rank is in step `current`.
    #[inline]
    pub(super) fn wait(&self, wait: Wait, current: u64) -> Result<(), Broken> {
        if self.is_over(wait) { Ok(()) } else { self.poll_then_sleep(wait, current) }
    }

    #[inline]
    pub(super) fn released_by(&self, peer: usize) -> u64 {
        self.memory.control(peer).released.load(Edge::SeeRelease.needs(Acquire))
    }

    #[inline]
    pub(super) fn is_over(&self, Wait { event, peer, step }: Wait) -> bool {
        match event {
            Event::Post => {
                self.memory.outbox(peer).slots[slot_of(step)].flag.load(Edge::SeePost.needs(Acquire))
                    == step + 1
            }
            Event::Release => self.released_by(peer) >= step,
        }
    }

    #[inline(never)]
    fn poll_then_sleep(&self, wait: Wait, current: u64) -> Result<(), Broken> {
        if self.poll(|| self.is_over(wait)) {
            return Ok(());
        }
        if wait.event == Event::Post {
            self.status().waiting_in.store(self.call.0, Release);
            self.status().waiting.store(wait.step + 1, Release);
        }
        let diagnose = || self.disagreement(wait).or_else(|| self.missing_from(current));
        let outcome = self.sleep(Awaited::Peer(wait.peer), || self.is_over(wait), diagnose);
        self.status().waiting.store(0, Release);
        outcome
    }

    /// Looks at `is_over` for as long as that is cheaper than sleeping.
    #[inline]
    pub(super) fn poll(&self, is_over: impl Fn() -> bool) -> bool {
        #[cfg(not(all(test, loom)))]
        return self.backoff.poll(self.call.len() > SHORT_CALL, is_over);
        #[cfg(all(test, loom))]
        super::sync::poll(is_over)
    }

    /// Sleeps until `is_over`. `diagnose` gives a reason why it will never be, if it is not yet.
    pub(super) fn sleep(
        &self,
        awaited: Awaited,
        is_over: impl Fn() -> bool,
        diagnose: impl Fn() -> Option<Fault>,
    ) -> Result<(), Broken> {
        let wakeups = awaited.wakeups(&self.memory, self.rank);
        let mut patience = self.timeout;
        self.status().waiting_in.store(self.call.0, Release);
        let outcome = loop {
            let sleeper = Sleeper { rank: self.rank, awaited, key: wakeups.prepare_wait() };
            // Diagnosing first means that a peer which posted and then moved on is not blamed.
            let fault = diagnose();
            if is_over() {
                break Ok(());
            }
            if let Err(broken) = self.check() {
                break Err(broken);
            }
            if let Some(fault) = fault {
                break Err(self.raise(fault));
            }
            sleeper.announce(&self.memory);
            let Some(culprit) = sleeper.culprit(&self.memory) else {
                break Err(self.raise(self.deadlock(awaited.ranks()[0])));
            };
            if patience.is_zero() {
                let rank = if culprit == self.rank { awaited.ranks()[0] } else { culprit };
                break Err(self.raise(Fault::Timeout { rank, millis: self.timeout.as_millis() as u64 }));
            }
            sleep_one_tick(wakeups, sleeper.key, &mut patience);
            // Preparing to wait again would cost the peer a needless system call.
            if is_over() {
                break Ok(());
            }
        };
        Sleeper::withdraw(&self.memory, self.rank);
        outcome
    }

    fn deadlock(&self, peer: usize) -> Fault {
        let theirs = Signature(self.memory.control(peer).status.waiting_in.load(Acquire));
        Fault::Deadlock { ranks: [self.rank, peer], calls: [self.call, theirs] }
    }

    /// Waits until every rank has joined. The last to do so notifies those who wait on rank 0.
    pub(crate) fn wait_for_arrivals(&self) -> Result<(), Broken> {
        let wakeups = &self.memory.control(0).wakeups;
        let mut patience = self.timeout;
        loop {
            let key = wakeups.prepare_wait();
            self.check()?;
            let Some(rank) = self.memory.absent().next() else { return Ok(()) };
            self.check_presence(0)?;
            if patience.is_zero() {
                return Err(self.raise(Fault::Absent { rank, millis: self.timeout.as_millis() as u64 }));
            }
            sleep_one_tick(wakeups, key, &mut patience);
        }
    }

    /// Why the peer will never send in this step, if it has not yet.
    fn disagreement(&self, wait: Wait) -> Option<Fault> {
        if wait.event != Event::Post {
            return None;
        }
        let status = &self.memory.control(wait.peer).status;
        let waits_here = status.waiting.load(Acquire) == wait.step + 1;
        let theirs = Signature(status.waiting_in.load(Acquire));
        if status.finished.load(Acquire) > wait.step {
            return Some(self.mismatch(wait.peer, Signature::default()));
        }
        (waits_here && theirs != self.call).then(|| self.mismatch(wait.peer, theirs))
    }

    /// Fails if a rank that has not finished step `current` is gone.
    #[inline]
    pub(super) fn check_presence(&self, current: u64) -> Result<(), Broken> {
        match self.missing_from(current) {
            Some(fault) => Err(self.raise(fault)),
            None => Ok(()),
        }
    }

    #[inline]
    fn missing_from(&self, current: u64) -> Option<Fault> {
        if !self.has_shrunk() {
            return None;
        }
        self.peers().find_map(|rank| {
            let fault = self.departure_of(rank)?;
            (self.memory.control(rank).status.finished.load(Acquire) <= current).then_some(fault)
        })
    }

    /// How a rank has gone, if it has.
    #[inline]
    pub(super) fn absence_of(&self, rank: usize) -> Option<Fault> {
        if self.has_shrunk() { self.departure_of(rank) } else { None }
    }

    /// Whether any rank has left or died.
    #[inline]
    fn has_shrunk(&self) -> bool {
        let health = &self.memory.common().health;
        let (last, now) = (health.locks_tested_at.load(Relaxed), millis());
        // One rank a tick tests the locks for all.
        if now.abs_diff(last) >= TICK.as_millis() as u64
            && health.locks_tested_at.compare_exchange(last, now, Relaxed, Relaxed).is_ok()
        {
            self.mark_the_dead();
        }
        health.shrunk.load(Acquire) != 0
    }

    #[cold]
    fn mark_the_dead(&self) {
        for peer in self.peers() {
            let presence = &self.memory.control(peer).status.presence;
            if presence.load(Acquire) == presence::JOINED && !self.memory.is_alive(peer) {
                let _ = presence.compare_exchange(presence::JOINED, presence::DEAD, Release, Relaxed);
                self.memory.common().health.shrunk.store(1, Release);
            }
        }
    }

    #[cold]
    fn departure_of(&self, rank: usize) -> Option<Fault> {
        match self.memory.control(rank).status.presence.load(Acquire) {
            presence::LEFT => Some(Fault::Left { rank }),
            presence::DEAD => Some(Fault::Died { rank }),
            _ => None,
        }
    }
}
