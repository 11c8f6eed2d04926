//! Which of a worker's threads may run: its own, or one of its stand-ins.
//!
//! Turns only keep the number of running threads down. Nothing relies on them for exclusion, so a
//! thread that has waited too long may take the turn from one that is blocked.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::reach::Reach;
use super::worker::THREADS_A_WORKER;

/// The holder while the worker's core is lent to a task with several cores.
pub(super) const LENT: usize = THREADS_A_WORKER;

/// Threads are named by their places.
#[derive(Default)]
pub(super) struct Turns {
    state: Mutex<State>,
    /// By place.
    calls: [Condvar; THREADS_A_WORKER],
}

#[derive(Default)]
struct State {
    /// If there is none, nobody is waiting.
    holder: Option<usize>,
    waiting: VecDeque<usize>,
    /// How often the holder has changed.
    changes: u64,
    /// By place, less one.
    stand_ins: Vec<StandIn>,
    is_closed: bool,
}

struct StandIn {
    /// What it is working on, or is about to.
    orders: Option<Reach>,
    /// `None` once the pool has closed, or if the system refused the thread.
    thread: Option<JoinHandle<()>>,
}

impl State {
    fn set_holder(&mut self, holder: Option<usize>) {
        self.holder = holder;
        self.changes += 1;
    }
}

impl Turns {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn holder(&self) -> Option<usize> {
        self.state().holder
    }

    /// Whether this thread has the turn, and no other waits for it.
    pub fn is_alone(&self, place: usize) -> bool {
        let state = self.state();
        state.holder == Some(place) && state.waiting.is_empty()
    }

    /// Takes the turn if it is free, and says whether this thread has it.
    pub fn try_take(&self, place: usize) -> bool {
        let mut state = self.state();
        if state.holder.is_none() {
            state.set_holder(Some(place));
        }
        state.holder == Some(place)
    }

    /// Gives up the turn, if this thread has it.
    pub fn release(&self, place: usize) {
        let mut state = self.state();
        if state.holder == Some(place) {
            self.pass_on(&mut state);
        }
    }

    /// Lets all who are waiting go first. Returns with the turn, which is taken by force from a thread
    /// that keeps it for longer than `patience`.
    pub fn queue_up(&self, place: usize, patience: Duration) {
        let mut state = self.state();
        state.waiting.push_back(place);
        if state.holder.is_none_or(|holder| holder == place) {
            self.pass_on(&mut state);
        }
        while state.waiting.contains(&place) {
            let changes = state.changes;
            let timeout;
            (state, timeout) =
                self.calls[place].wait_timeout(state, patience).unwrap_or_else(PoisonError::into_inner);
            if timeout.timed_out() && state.changes == changes {
                self.pass_on(&mut state);
            }
        }
    }

    fn pass_on(&self, state: &mut State) {
        let next = state.waiting.pop_front();
        state.set_holder(next);
        if let Some(next) = next {
            self.calls[next].notify_one();
        }
    }

    /// Gives the turn, if it is free or is with `replaced`, to a spare stand-in, or to a new one that `start` makes
    /// for a place. Says whether it did.
    pub fn call_stand_in(
        &self,
        replaced: Option<usize>,
        reach: Reach,
        start: impl FnOnce(usize) -> Option<JoinHandle<()>>,
    ) -> bool {
        let mut state = self.state();
        // Another thread or a wide task may have taken the turn since the caller looked.
        if state.holder.is_some() && state.holder != replaced {
            return false;
        }
        let is_spare = |stand_in: &StandIn| stand_in.orders.is_none() && stand_in.thread.is_some();
        let index = state.stand_ins.iter().position(is_spare).unwrap_or(state.stand_ins.len());
        let place = index + 1;
        if state.is_closed || place == THREADS_A_WORKER {
            return false;
        }
        if index == state.stand_ins.len() {
            state.stand_ins.push(StandIn { orders: None, thread: start(place) });
        }
        if state.stand_ins[index].thread.is_none() {
            return false;
        }
        state.stand_ins[index].orders = Some(reach);
        state.set_holder(Some(place));
        drop(state);
        self.calls[place].notify_one();
        true
    }

    /// Blocks a stand-in until it is called, or the pool closes.
    pub fn wait_for_orders(&self, place: usize) -> Option<Reach> {
        let has_to_wait = |state: &mut State| state.stand_ins[place - 1].orders.is_none() && !state.is_closed;
        let state =
            self.calls[place].wait_while(self.state(), has_to_wait).unwrap_or_else(PoisonError::into_inner);
        state.stand_ins[place - 1].orders
    }

    /// Makes a stand-in spare again.
    pub fn retire(&self, place: usize) {
        let mut state = self.state();
        state.stand_ins[place - 1].orders = None;
        if state.holder == Some(place) {
            self.pass_on(&mut state);
        }
    }

    /// Ends the stand-ins, and returns their threads.
    pub fn close(&self) -> Vec<JoinHandle<()>> {
        let mut state = self.state();
        state.is_closed = true;
        self.calls[1..=state.stand_ins.len()].iter().for_each(Condvar::notify_one);
        state.stand_ins.iter_mut().filter_map(|stand_in| stand_in.thread.take()).collect()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    const FOR_EVER: Duration = Duration::from_secs(60);

    #[test]
    fn patient_threads_run_one_at_a_time() {
        let turns = &Turns::default();
        let running = &AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for place in 0..4 {
                scope.spawn(move || {
                    for _ in 0..20 {
                        turns.queue_up(place, FOR_EVER);
                        assert_eq!(running.fetch_add(1, SeqCst), 0);
                        std::thread::yield_now();
                        running.fetch_sub(1, SeqCst);
                    }
                    turns.release(place);
                });
            }
        });
        assert_eq!(turns.holder(), None);
    }

    #[test]
    fn a_stand_in_replaces_only_the_holder_that_its_caller_saw() {
        let turns = Turns::default();
        let call = |seen| turns.call_stand_in(seen, Reach::Anything, |_| Some(std::thread::spawn(|| ())));
        assert!(turns.try_take(LENT));
        assert!(!call(None) && !call(Some(0)));
        turns.release(LENT);
        assert!(turns.try_take(0));
        assert!(!call(None));
        assert!(call(Some(0)));
        assert_eq!(turns.holder(), Some(1));
    }

    #[test]
    fn a_thread_that_lost_its_turn_cannot_release_the_next_ones() {
        let turns = Turns::default();
        assert!(turns.try_take(0) && !turns.try_take(1));
        turns.queue_up(1, Duration::from_millis(1));
        turns.release(0);
        assert!(turns.is_alone(1));
    }
}
