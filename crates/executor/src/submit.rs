//! Runs that no thread waits for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use pool::raw::{Frame, Here, Job, JobHeader, Promise, Waiter};

use crate::run::{FinishedRun, Run, RunMode};
use crate::{CancelToken, Error, Executor, Graph, Summary};

type Output = (Graph<'static>, Result<Summary, Error>);

/// Work in progress, as a future. From [`Executor::submit`] it yields the graph, and how the run ended.
///
/// Dropping it cancels the work. So does its `cancel`, after which it still yields its output.
pub type Submitted<T = (Graph<'static>, Result<Summary, Error>)> = pool::Submitted<T>;

/// It is queued twice: to [`begin`] the run, and by the run's end, to [`conclude`] it.
#[repr(C)]
struct Submission {
    header: JobHeader<'static>,
    /// It borrows the fields below.
    run: Option<Run<'static, 'static>>,
    graph: Graph<'static>,
    /// It has the future's token.
    executor: Executor,
    promise: Promise<Output>,
}

pub(crate) fn submit(executor: &Executor, graph: Graph<'static>) -> Submitted {
    let token = CancelToken::new();
    let cancellable = executor.with_token(&token);
    let (promise, future) = Promise::new(token);
    let header = JobHeader { run: begin, parent: Frame::ROOT };
    let submission = Box::new(Submission { header, run: None, graph, executor: cancellable, promise });
    // SAFETY: the header comes first, the rest is `Send`, and only `deliver` frees it.
    executor.runtime().pool.inject(unsafe { Job::new(NonNull::from(Box::leak(submission))) });
    future
}

unsafe fn begin(job: Job, here: &Here<'_>) {
    let this = job.cast::<Submission>().as_ptr();
    // SAFETY: this thread alone has the submission until the run is listed, and nothing frees it
    // before the first hold is released. The run's borrows end in `conclude`, before that frees it.
    // Injected jobs run in the root frame, which is static.
    unsafe {
        (*this).header.run = conclude;
        let request = (*this).executor.request(RunMode::Submitted);
        let here = std::mem::transmute::<&Here<'_>, &Here<'static>>(here);
        let prepare = || Run::new(&mut (*this).graph, request, here, Waiter::Then(job));
        match catch_unwind(AssertUnwindSafe(prepare)) {
            Ok(Ok(run)) => {
                let run = &*(*this).run.insert(run);
                run.start(here.worker_index());
                here.pool.wake_for(run);
                if let Some(hold) = run.take_first_hold() {
                    here.pool.release(hold);
                }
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
    let Submission { mut graph, executor, promise, .. } = *unsafe { Box::from_raw(submission) };
    // This may run the user's destructors, and a worker must not unwind.
    let output = catch_unwind(AssertUnwindSafe(move || {
        let outcome = finished?.and_then(|finished| finished.conclude(&mut graph, executor.runtime()));
        Ok((graph, outcome))
    }));
    promise.fulfil(output.flatten());
}
