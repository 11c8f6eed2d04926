//! Runs that no thread waits for.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::pool::{Here, Job, JobHeader, Waiter};
use crate::run::{FinishedRun, Run, RunMode};
use crate::sync::{Mutex, lock};
use crate::{CancelToken, Error, Executor, Graph, Summary};

type Output = (Graph<'static>, Result<Summary, Error>);

#[derive(Default)]
struct Delivery {
    output: Option<std::thread::Result<Output>>,
    waker: Option<Waker>,
}

/// A run in progress, from [`Executor::submit`]. It yields the graph, and how the run ended.
///
/// Dropping it cancels the run, without waiting for the tasks that have started.
#[must_use = "dropping it cancels the run"]
pub struct Submitted {
    delivery: Arc<Mutex<Delivery>>,
    token: CancelToken,
}

impl Future for Submitted {
    type Output = Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Output> {
        let mut delivery = lock(&self.delivery);
        match delivery.output.take() {
            Some(output) => Poll::Ready(output.unwrap_or_else(|payload| resume_unwind(payload))),
            None => {
                delivery.waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        self.token.cancel();
    }
}

impl fmt::Debug for Submitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submitted").finish_non_exhaustive()
    }
}

/// It is queued twice: to [`begin`] the run, and by the run's end, to [`conclude`] it.
#[repr(C)]
struct Submission {
    header: JobHeader,
    /// It borrows the fields below.
    run: Option<Run<'static, 'static>>,
    graph: Graph<'static>,
    executor: Executor,
    token: CancelToken,
    delivery: Arc<Mutex<Delivery>>,
}

pub(crate) fn submit(executor: &Executor, graph: Graph<'static>) -> Submitted {
    let future = Submitted { delivery: Arc::default(), token: CancelToken::new() };
    let (token, delivery) = (future.token.clone(), future.delivery.clone());
    let submission = Submission {
        header: JobHeader(begin),
        run: None,
        graph,
        executor: executor.share(),
        token,
        delivery,
    };
    // SAFETY: the header comes first, the rest is `Send`, and only `deliver` frees it.
    executor.runtime().pool.inject(unsafe { Job::new(NonNull::from(Box::leak(Box::new(submission)))) });
    future
}

unsafe fn begin(job: Job, here: &Here<'_>) {
    let this = job.cast::<Submission>().as_ptr();
    // SAFETY: this thread alone has the submission until the run is listed, and nothing frees it
    // before the first hold is released. The run's borrows end in `conclude`, before that frees it.
    // Injected jobs run in the root frame, which is static.
    unsafe {
        (*this).header = JobHeader(conclude);
        let request = (*this).executor.request(Some(&(*this).token), RunMode::Submitted);
        let here = std::mem::transmute::<&Here<'_>, &Here<'static>>(here);
        match catch_unwind(AssertUnwindSafe(|| {
            Run::new(&mut (*this).graph, request, here, Waiter::Then(job))
        })) {
            Ok(Ok(run)) => {
                let run = &*(*this).run.insert(run);
                run.start(here.worker_index());
                here.pool.wake_for(run);
                run.take_first_hold().into_iter().for_each(|hold| here.pool.release(hold));
            }
            Ok(Err(error)) => deliver(this, Ok(Err(error))),
            Err(payload) => deliver(this, Err(payload)),
        }
    }
}

unsafe fn conclude(job: Job, _: &Here<'_>) {
    let this = job.cast::<Submission>().as_ptr();
    // SAFETY: the listing has ended, and after `end` no other thread refers to the run.
    unsafe {
        (*this).run.iter().for_each(Run::end);
        let finished = (*this).run.take().expect("`begin` made it").into_outcome();
        deliver(this, Ok(Ok(finished)));
    }
}

/// # Safety
///
/// Nothing else refers to the submission.
unsafe fn deliver(submission: *mut Submission, finished: std::thread::Result<Result<FinishedRun, Error>>) {
    // SAFETY: `submit` leaked the box.
    let Submission { mut graph, executor, delivery, .. } = *unsafe { Box::from_raw(submission) };
    // What follows may run the user's destructors and the runtime's waker, and a worker must not unwind.
    let conclude = move |finished: Result<FinishedRun, Error>| {
        let outcome = finished.and_then(|finished| finished.conclude(&mut graph, executor.runtime()));
        (graph, outcome)
    };
    let output = finished.and_then(|finished| catch_unwind(AssertUnwindSafe(|| conclude(finished))));
    std::mem::forget(catch_unwind(AssertUnwindSafe(move || {
        let mut slot = lock(&delivery);
        slot.output = Some(output);
        let waker = slot.waker.take();
        drop(slot);
        waker.into_iter().for_each(Waker::wake);
    })));
}
