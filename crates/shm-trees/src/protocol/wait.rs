//! Waiting for another rank, and finding out why it does not come.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::cursor::slot_of;
use super::event_count::{EventCount, WaitKey};
use super::layout::{MAX_RANKS, Memory, presence};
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
    Post = 1,
    /// The peer has released all earlier steps.
    Release,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) event: Event,
    pub(super) peer: usize,
    pub(super) step: u64,
}

impl Wait {
    fn pack(self) -> u64 {
        (self.step * MAX_RANKS as u64 + self.peer as u64) << 2 | self.event as u64
    }

    fn unpack(word: u64) -> Option<Self> {
        let event = [Event::Post, Event::Release].into_iter().find(|&event| event as u64 == word & 3)?;
        Some(Self { event, peer: (word >> 2) as usize % MAX_RANKS, step: (word >> 2) / MAX_RANKS as u64 })
    }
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
        #[cfg(not(all(test, loom)))]
        let is_over = self.backoff.poll(self.call.len() > SHORT_CALL, || self.is_over(wait));
        #[cfg(all(test, loom))]
        let is_over = super::sync::poll(|| self.is_over(wait));
        if is_over {
            return Ok(());
        }
        self.status().waiting_in.store(self.call.0, Release);
        self.status().waiting.store(wait.pack(), Release);
        let outcome = self.sleep(wait, current);
        self.status().waiting.store(0, Release);
        outcome
    }

    fn sleep(&self, wait: Wait, current: u64) -> Result<(), Broken> {
        let wakeups = &self.memory.control(wait.peer).wakeups;
        let mut patience = self.timeout;
        loop {
            let key = wakeups.prepare_wait();
            // Diagnosing first means that a peer which posted and then moved on is not blamed.
            let disagreement = self.disagreement(wait);
            if self.is_over(wait) {
                return Ok(());
            }
            self.check()?;
            if let Some(fault) = disagreement {
                return Err(self.raise(fault));
            }
            self.check_presence(current)?;
            if patience.is_zero() {
                let millis = self.timeout.as_millis() as u64;
                return Err(self.raise(Fault::Timeout { rank: self.culprit(wait), millis }));
            }
            sleep_one_tick(wakeups, key, &mut patience);
            // Preparing to wait again would cost the peer a needless system call.
            if self.is_over(wait) {
                return Ok(());
            }
        }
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
        let waits_here = Wait::unpack(status.waiting.load(Acquire))
            .is_some_and(|theirs| theirs.event == Event::Post && theirs.step == wait.step);
        let theirs = Signature(status.waiting_in.load(Acquire));
        if status.finished.load(Acquire) > wait.step {
            return Some(self.mismatch(wait.peer, Signature::default()));
        }
        (waits_here && theirs != self.call).then(|| self.mismatch(wait.peer, theirs))
    }

    /// Follows the chain of waiting ranks to one that has no excuse.
    fn culprit(&self, wait: Wait) -> usize {
        let mut rank = wait.peer;
        for _ in 0..self.size() {
            match Wait::unpack(self.memory.control(rank).status.waiting.load(Acquire)) {
                Some(next) if next.peer != self.rank && !self.is_over(next) => rank = next.peer,
                _ => break,
            }
        }
        rank
    }

    /// Fails if a rank that has not finished step `current` is gone.
    #[inline]
    pub(super) fn check_presence(&self, current: u64) -> Result<(), Broken> {
        let health = &self.memory.common().health;
        let (last, now) = (health.locks_tested_at.load(Relaxed), millis());
        // One rank a tick tests the locks for all.
        if now.abs_diff(last) >= TICK.as_millis() as u64
            && health.locks_tested_at.compare_exchange(last, now, Relaxed, Relaxed).is_ok()
        {
            self.mark_the_dead();
        }
        if health.shrunk.load(Acquire) == 0 { Ok(()) } else { self.find_missing(current) }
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
    fn find_missing(&self, current: u64) -> Result<(), Broken> {
        for rank in self.peers() {
            let status = &self.memory.control(rank).status;
            let fault = match status.presence.load(Acquire) {
                presence::LEFT => Fault::Left { rank },
                presence::DEAD => Fault::Died { rank },
                _ => continue,
            };
            if status.finished.load(Acquire) <= current {
                return Err(self.raise(fault));
            }
        }
        Ok(())
    }
}
