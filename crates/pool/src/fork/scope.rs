//! Spawning any number of closures that borrow from the stack.
//!
//! `ScopeState::unfinished` is never less than the number of jobs that have not ended. A thread that
//! works in the scope has a share of it: one unit for being there, and a credit from which its
//! spawns draw and to which its finished jobs return. It gives the share up when its deque has no
//! more of the scope's jobs. So the count reaches zero once, after the last job, and a job that is
//! not stolen never touches it.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

use super::join::worker_of;
use crate::cancel::Stop;
use crate::error::drop_without_unwinding;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::{Mutex, lock};
use crate::workers::{Frame, Here, Job, JobHeader, Latch, Shared, Worker};
use crate::{CancelToken, Error};

/// How many spawns one change of the shared count pays for.
const CREDIT: u64 = 1 << 10;

struct ScopeState<'a> {
    frame: &'a Frame<'a>,
    stop: &'a Stop<'a>,
    unfinished: AtomicU64,
    done: &'a Latch<'a>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Spawns closures that may borrow whatever outlives `'env`. See [`scope`](crate::Pool::scope).
///
/// It stays on its thread. Each spawned closure gets one of its own, to spawn more.
pub struct Scope<'env> {
    // These three outlive every use, since closures see a scope only by reference.
    shared: NonNull<ScopeState<'static>>,
    pool: NonNull<Shared>,
    worker: NonNull<Worker>,
    credit: Cell<u64>,
    /// How many of the jobs that it spawned it has not taken back.
    queued: Cell<u64>,
    invariant: PhantomData<Cell<&'env ()>>,
}

#[repr(C)]
struct Spawned<F> {
    header: JobHeader<'static>,
    shared: NonNull<ScopeState<'static>>,
    /// Frees the job, and calls its closure.
    call: unsafe fn(Job, &Scope<'static>),
    body: F,
}

impl<'env> Scope<'env> {
    /// Queues a closure, which idle workers may take. It ends before the scope does.
    pub fn spawn<F: FnOnce(&Scope<'env>) + Send + 'env>(&self, body: F) {
        unsafe fn call<'env, F: FnOnce(&Scope<'env>)>(job: Job, scope: &Scope<'static>) {
            // SAFETY: `spawn` leaked this box, and `scope` is of the same scope, whose lifetime is `'env`.
            let (job, scope) = unsafe {
                (
                    Box::from_raw(job.cast::<Spawned<F>>().as_ptr()),
                    NonNull::from(scope).cast::<Scope<'env>>().as_ref(),
                )
            };
            if !scope.shared().stop.is_requested() {
                (job.body)(scope);
            }
        }

        if self.credit.get() == 0 {
            self.shared().unfinished.fetch_add(CREDIT, Relaxed);
            self.credit.set(CREDIT);
        }
        self.credit.set(self.credit.get() - 1);
        self.queued.set(self.queued.get() + 1);
        // SAFETY: the header comes first, the closure is `Send`, and the scope waits for the unit of
        // credit that goes with the job. The scope's state, the pool and the worker outlive this value.
        unsafe {
            let parent = self.shared.as_ref().frame;
            let header = JobHeader { run: run_stolen, parent };
            let job = Box::new(Spawned { header, shared: self.shared, call: call::<F>, body });
            self.worker.as_ref().push(self.pool.as_ref(), parent, Job::new(NonNull::from(Box::leak(job))));
        }
    }

    fn shared(&self) -> &ScopeState<'_> {
        // SAFETY: this thread's share keeps the scope from ending.
        unsafe { self.shared.as_ref() }
    }

    fn catching<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        let note = |payload| {
            self.shared().stop.request();
            let earlier = lock(&self.shared().panic).replace(payload);
            drop_without_unwinding(earlier);
        };
        catch_unwind(AssertUnwindSafe(body)).map_err(note).ok()
    }

    /// Whether a job that the caller took from a queue is this scope's. If it wrongly says no, the job runs as a stolen one.
    fn has_spawned(&self, job: Job) -> bool {
        // SAFETY: a job is alive until it has run, and only a `Spawned` has this function in its header.
        unsafe {
            std::ptr::fn_addr_eq(job.header().run, run_stolen as unsafe fn(Job, &Here<'_>))
                && job.cast::<Spawned<()>>().as_ref().shared == self.shared
        }
    }

    /// # Safety
    ///
    /// The job is this scope's, and the caller took it from a queue.
    unsafe fn run(&self, job: Job) {
        // SAFETY: the fields before `body` lie at the same places in every `Spawned`.
        self.catching(|| unsafe {
            (job.cast::<Spawned<()>>().as_ref().call)(job, NonNull::from(self).cast().as_ref())
        });
    }

    /// Runs `first`, and then the jobs that it leaves on this worker. Returns the thread's share of the count.
    ///
    /// # Safety
    ///
    /// The caller owns one unit of the count.
    unsafe fn work(shared: NonNull<ScopeState<'static>>, here: &Here<'_>, first: impl FnOnce(&Self)) -> u64 {
        let worker = worker_of(here);
        let scope = Self {
            shared,
            pool: here.pool.into(),
            worker: worker.into(),
            credit: Cell::new(0),
            queued: Cell::new(0),
            invariant: PhantomData,
        };
        first(&scope);
        while scope.queued.get() > 0 {
            here.give_way();
            let Some(job) = worker.pop() else { break };
            if !scope.has_spawned(job) {
                // A closure has spawned into an enclosing scope, which a thread-local variable can give it.
                job.execute(here);
                continue;
            }
            scope.queued.set(scope.queued.get() - 1);
            // SAFETY: it is the scope's, and was just taken.
            unsafe { scope.run(job) };
            scope.credit.set(scope.credit.get() + 1);
        }
        scope.credit.get() + 1
    }
}

#[inline(never)]
unsafe fn run_stolen(job: Job, here: &Here<'_>) {
    // SAFETY: the job's unit of the count keeps the scope alive up to the subtraction, and after it
    // if that was the last, since the scope then waits for the latch.
    unsafe {
        let shared = job.cast::<Spawned<()>>().as_ref().shared;
        let work = |here: &Here<'_>| Scope::work(shared, here, |scope| scope.run(job));
        let share = here.on_behalf_of(shared.as_ref().frame, None, work);
        if (*shared.as_ptr()).unfinished.fetch_sub(share, AcqRel) == share {
            Latch::set((*shared.as_ptr()).done, here.pool);
        }
    }
}

pub(crate) fn scope<'env, R>(
    here: &Here<'_>,
    token: Option<&CancelToken>,
    body: impl FnOnce(&Scope<'env>) -> R,
) -> Result<R, Error> {
    let done = &Latch::new(worker_of(here).waiter());
    super::cancellable(here, token, Some(done), |here, stop| {
        let shared =
            ScopeState { frame: here.frame, stop, unfinished: 1.into(), done, panic: Mutex::new(None) };
        let mut result = None;
        // SAFETY: the count begins with this thread's unit, and nothing unwinds until it is zero.
        let share = unsafe {
            Scope::work(NonNull::from(&shared).cast(), here, |scope| result = scope.catching(|| body(scope)))
        };
        if shared.unfinished.fetch_sub(share, AcqRel) != share {
            here.wait_for(done);
        }
        let panic = lock(&shared.panic).take();
        panic.map_or_else(|| result.expect("the body did not panic"), |payload| resume_unwind(payload))
    })
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
