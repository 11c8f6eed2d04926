//! A run in which each task is held for its cost, and no command starts.

use std::time::{Duration, Instant};

use taskgraph::{Plan, Problem, Status};

use crate::events::{Attempt, Event};
use crate::inspect::Description;
use crate::outcome::{Details, Ending, Outcome, TaskResult};
use dispatch::Dispatcher;
use dispatch::PlannedCards;
use dispatch::TICK;
use dispatch::{AS_PLANNED, Rehearsal, Step};
use supervise::Signals;

/// A sleep may overshoot by about this many seconds.
const SLEEP_ERROR: f64 = 200e-6;

/// Has a run's dispatcher follow a plan by the clock, with every time multiplied by `scale`.
///
/// `pipeline` is what the problem was made from, if it is one. Transfers are waited out. All times
/// are measured, so whatever the machine adds shows. If there is a CPU for every device, the end of
/// each wait is spun, which is more exact than sleeping.
pub fn emulate(
    (problem, plan): (&Problem, &Plan),
    pipeline: Option<&Description>,
    scale: f64,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Outcome {
    let spin = std::thread::available_parallelism().is_ok_and(|cpus| problem.device_count() <= cpus.get());
    let (plan, wide) = &match pipeline {
        Some(pipeline) => pipeline.with_cards(problem, plan.clone()),
        None => (plan.clone(), Default::default()),
    };
    let mut rehearsal =
        Rehearsal::new(Dispatcher::new(problem.clone(), plan.clone(), 0.0, true), &[], AS_PLANNED);
    rehearsal.cards = PlannedCards::new(problem, plan, wide);
    let mut attempts: Vec<Option<Attempt>> = vec![None; problem.task_count()];
    let clock = Instant::now();
    let total = problem.task_count();
    signals.defer();
    while signals.interrupts() == 0
        && let Some(next) = rehearsal.next_time()
    {
        let now = clock.elapsed().as_secs_f64();
        if now < next * scale {
            observer(Event::Waiting { time_left: Some((plan.makespan() * scale - now).max(0.0)), total });
            wait_until(clock, (next * scale).min(now + TICK.as_secs_f64()), spin);
            continue;
        }
        // With no time to spend, only the order is left.
        let time = if now / scale < 1e300 { next.max(now / scale) } else { next };
        rehearsal.advance(time, |step, id, device| {
            let task = problem.task_name(id);
            let name = problem.machine()[device].name();
            let attempt =
                attempts[id.index()].get_or_insert_with(|| Attempt::new(device, now, Status::Cancelled));
            attempt.end = now;
            if step == Step::End {
                attempt.status = Status::Succeeded;
                observer(Event::Ended { task, device: name, attempt });
            } else {
                observer(Event::Started { task, device: name, reason: None, log: None });
            }
        });
    }
    let cut_off = attempts.iter_mut().flatten().filter(|attempt| attempt.status == Status::Cancelled);
    cut_off.for_each(|attempt| attempt.end = clock.elapsed().as_secs_f64());
    let dispatcher = rehearsal.dispatcher();
    let result = |(id, mut attempt): (taskgraph::TaskId, Option<Attempt>)| {
        if let Some(attempt) = &mut attempt {
            attempt.cores = Some(dispatcher.needs(id, attempt.device).cores);
        }
        let device = attempt.as_ref().map_or(plan[id].device, |attempt| attempt.device);
        let details = Details {
            task_type: problem.task_type(id).into(),
            reason: None,
            planned: plan[id].with_cores(plan.needs(problem, id).cores),
            predicted: dispatcher.cost(id, device).unwrap_or(0.0) * scale,
            attempts: attempt.into_iter().collect(),
            log: None,
        };
        TaskResult {
            restored_for: None,
            name: problem.task_name(id).into(),
            status: details.status(),
            details: Some(details.into()),
        }
    };
    let tasks: Vec<_> = problem.tasks().zip(attempts).map(result).collect();
    let ending = if tasks.iter().all(|task| task.status == Status::Succeeded) {
        Ending::Succeeded
    } else if signals.interrupts() > 0 {
        Ending::Interrupted
    } else {
        Ending::Failed
    };
    Outcome {
        machine: problem.machine().clone(),
        algorithm: Some(plan.algorithm().into()),
        lower_bound: plan.lower_bound() * scale,
        predicted_makespan: plan.makespan() * scale,
        ..Outcome::new(tasks, ending)
    }
}

fn wait_until(clock: Instant, time: f64, spin: bool) {
    let left = || time - clock.elapsed().as_secs_f64();
    if let Ok(sleep) = Duration::try_from_secs_f64(left() - if spin { SLEEP_ERROR } else { 0.0 }) {
        std::thread::sleep(sleep);
    }
    while spin && left() > 0.0 {
        std::hint::spin_loop();
    }
}
