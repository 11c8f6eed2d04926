//! Allreduces that go on while their caller does something else.
//!
//! They take their steps in a second segment, so they neither wait for the group's other calls nor hold
//! them up. Whichever comes first runs each, in order: a helper thread, or the caller when it waits.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use bytemuck::cast_slice_mut;

use crate::op::Kernel;
use crate::protocol::layout::Memory;
use crate::protocol::{Broken, Endpoint, Fault, Signature};
use crate::routes::Routes;
use crate::segment::Segment;
use crate::{Element, Error, Op, algorithms};

/// Waking the helper costs about as much as an allreduce of this many bytes.
const WORTH_A_WAKE_UP: usize = 256 << 10;
/// So while shorter ones are being started, it looks for them this often.
const LOOK: Duration = Duration::from_millis(1);

/// An allreduce that [`Group::start_allreduce`](crate::Group::start_allreduce) has started.
#[must_use = "the result comes from `Group::wait`"]
pub struct Pending<T> {
    /// How many its rank had started, with this one.
    pub(crate) number: u64,
    shared: Arc<Shared>,
    outcome: Arc<Mutex<Option<Outcome<T>>>>,
}

/// The result, the group's fault, or the operation's panic.
type Outcome<T> = std::thread::Result<Result<Vec<T>, Fault>>;

impl<T> Pending<T> {
    /// Whether it has ended, with a result or an error.
    pub fn is_finished(&self) -> bool {
        lock(&self.outcome).is_some()
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("is_finished", &self.is_finished()).finish_non_exhaustive()
    }
}

/// What it takes to run an allreduce. One thread has it at a time.
struct Channel {
    endpoint: Endpoint<Segment>,
    routes: Routes,
}

type Job = Box<dyn FnOnce(&mut Channel) + Send>;

#[derive(Default)]
struct State {
    /// `None` while a job runs.
    channel: Option<Box<Channel>>,
    jobs: VecDeque<Job>,
    started: u64,
    /// Whether the helper has stopped looking, and must be woken.
    is_helper_parked: bool,
    is_caller_waiting: bool,
    is_closing: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    job_added: Condvar,
    job_ended: Condvar,
}

/// No lock is held while a user's code runs, so none is poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    /// Runs the next job, which there must be, on the channel, which must be free.
    fn run_next<'a>(&'a self, mut state: MutexGuard<'a, State>, may_spin: bool) -> MutexGuard<'a, State> {
        let mut channel = state.channel.take().expect("the channel is free");
        let job = state.jobs.pop_front().expect("there is a job");
        drop(state);
        channel.endpoint.set_crowded(!may_spin);
        job(&mut channel);
        let mut state = lock(&self.state);
        state.channel = Some(channel);
        if state.is_caller_waiting {
            self.job_ended.notify_one();
        }
        state
    }

    fn help(&self) {
        let mut state = lock(&self.state);
        let mut seen = 0;
        while !state.is_closing {
            if state.channel.is_some() && !state.jobs.is_empty() {
                // It may share its CPU with the caller.
                state = self.run_next(state, false);
            } else if state.started == seen && state.jobs.is_empty() {
                state.is_helper_parked = true;
                state = self.job_added.wait(state).unwrap_or_else(PoisonError::into_inner);
            } else {
                seen = state.started;
                state = self.job_added.wait_timeout(state, LOOK).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }
}

/// One rank's started allreduces.
pub(crate) struct Background {
    shared: Arc<Shared>,
    helper: Option<JoinHandle<()>>,
    /// A second view of the channel's memory, through which a job that is running can be stopped.
    memory: Segment,
    rank: usize,
}

impl Background {
    /// Sets up the second segment and the helper. It waits for no other rank.
    ///
    /// # Safety
    /// It is called at most once for this endpoint, unless it fails.
    pub(crate) unsafe fn open(main: &Endpoint<Segment>, routes: &Routes) -> Result<Self, Error> {
        let rank = main.rank;
        let memory = main.memory.second(rank)?;
        // SAFETY: only this function makes an endpoint of the second segment, and none has made a call yet.
        let endpoint = unsafe { Endpoint::new(main.memory.second(rank)?, rank, main.timeout) };
        let shared = Arc::new(Shared::default());
        lock(&shared.state).channel = Some(Box::new(Channel { endpoint, routes: routes.clone() }));
        let for_helper = shared.clone();
        let helper = std::thread::Builder::new().name("shm-trees".into()).spawn(move || for_helper.help());
        let helper = helper.map_err(|cause| Error::Io { path: memory.backing.path.clone(), cause })?;
        memory.arrive(rank);
        Ok(Self { shared, helper: Some(helper), memory, rank })
    }

    pub(crate) fn start<T: Element, O: Op<T> + Send + 'static>(
        &self,
        call: Signature,
        mut data: Vec<T>,
        op: O,
    ) -> Pending<T> {
        let is_long = size_of_val(&*data) >= WORTH_A_WAKE_UP;
        let outcome = Arc::new(Mutex::new(None));
        let for_job = outcome.clone();
        let mut state = lock(&self.shared.state);
        state.started += 1;
        let number = state.started;
        self.memory.control(self.rank).announce_start(number);
        let job = move |Channel { endpoint, routes }: &mut Channel| {
            let ended = catch_unwind(AssertUnwindSafe(|| {
                let op = Kernel::new(op);
                endpoint.call(call, |at| {
                    // Until its caller waits, a rank that starts late holds nobody up.
                    let timeout = std::mem::replace(&mut at.timeout, Duration::MAX);
                    let started = at.wait_for_starts(number);
                    at.timeout = timeout;
                    started?;
                    algorithms::allreduce(at, routes, None, cast_slice_mut(&mut data), &op)
                })
            }));
            let fault = |Broken| Fault::of(&endpoint.memory).expect("a broken group has a fault");
            *lock(&for_job) = Some(ended.map(|result| result.map(|()| data).map_err(fault)));
        };
        state.jobs.push_back(Box::new(job));
        let must_wake = std::mem::take(&mut state.is_helper_parked) || is_long;
        drop(state);
        if must_wake {
            self.shared.job_added.notify_one();
        }
        Pending { number, shared: self.shared.clone(), outcome }
    }

    pub(crate) fn has_started<T>(&self, pending: &Pending<T>) -> bool {
        Arc::ptr_eq(&self.shared, &pending.shared)
    }

    /// Sees an allreduce to its end. If its operation panicked, so does this.
    pub(crate) fn finish<T>(&self, pending: Pending<T>, may_spin: bool) -> Result<Vec<T>, Fault> {
        let mut state = lock(&self.shared.state);
        let outcome = loop {
            if let Some(outcome) = lock(&pending.outcome).take() {
                break outcome;
            }
            if state.channel.is_some() {
                state = self.shared.run_next(state, may_spin);
            } else {
                state.is_caller_waiting = true;
                state = self.shared.job_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.is_caller_waiting = false;
            }
        };
        drop(state);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        state.is_closing = true;
        state.jobs.clear();
        let channel = state.channel.take();
        drop(state);
        match channel {
            Some(channel) => channel.endpoint.leave(),
            // The job that is running may wait for a rank that will never come.
            None => _ = Fault::Left { rank: self.rank }.raise(&self.memory, self.rank),
        }
        self.shared.job_added.notify_one();
        if let Some(helper) = self.helper.take() {
            let _ = helper.join();
        }
    }
}
