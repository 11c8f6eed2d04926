//! The end of an attempt: its verdict, and what is learned from it.

use backend::{Ended, Exit};
use ledger::state::record::{Measurement, Overrun, key};
use taskgraph::{CPU, Status, TaskIndex};

use super::attempts::Active;
use super::state::State;
use super::world::World;
use crate::events::{Attempt, Cause, Event, Failure};
use crate::gpu::SHARED_GPU;
use crate::model::{Lesson, Model, TaskInfo, is_far_above, kind_key, stated_memory};
use crate::source::{Finding, Halt, Launch, Workload};

/// After the kernel has killed a task for memory, it books this many times what it had or held.
const MEMORY_GROWTH: f64 = 2.0;
const MEBIBYTE: f64 = (1 << 20) as f64;

enum Verdict {
    Succeeded,
    Failed(Cause),
    /// The run stopped it.
    Cancelled,
    /// It does not count.
    Withdrawn,
}

pub(super) fn on_end(state: &mut State, world: &mut World<'_>, ended: Ended) {
    let task = ended.task;
    let Some(active) = state.attempts.take(task) else { return };
    let now = world.now();
    let mut attempt = Attempt::new(active.device, active.start, Status::Succeeded);
    attempt.end = now;
    attempt.cores = active.cores;
    attempt.cpu_seconds = ended.cpu_seconds;
    attempt.peak_memory = ended.peak_memory;
    let mut seconds = now - active.start;
    // It may have begun before this run.
    if let Some(ran) = &ended.ran {
        seconds = (ran.end - ran.start).as_secs_f64();
        attempt.start = world.time_of(ran.start).max(active.start);
        attempt.end = now.min(attempt.start + seconds);
        attempt.earlier = (seconds - (attempt.end - attempt.start)).max(0.0);
        state.pace.ended(active.device, seconds, now);
    }

    let verdict = verdict(world, &active, &ended);
    let mut had_shared = false;
    let succeeded = matches!(verdict, Verdict::Succeeded);
    if let Some(card_use) = state.admission.release(&mut state.model, task, succeeded, now) {
        attempt.gpu = Some(card_use.outcome.usage);
        attempt.cards = card_use.cards;
        had_shared = card_use.outcome.is_owed_attempt;
        if card_use.is_news {
            state.schedule.drift.learned();
        }
    }
    match verdict {
        Verdict::Succeeded => note_success(state, task, &attempt),
        Verdict::Failed(cause) => {
            attempt.status = Status::Failed;
            attempt.failure = Some(note_failure(state, world, &active, &ended, cause, had_shared));
        }
        Verdict::Cancelled => {
            attempt.status = Status::Cancelled;
            state.attempts.forget(task);
        }
        Verdict::Withdrawn => {
            attempt = Attempt::new(active.device, 0.0, Status::NotRun);
            // A replan may have tied it to the device that has given it back.
            state.schedule.drift.learned();
        }
    }

    if let Some(workload) = world.source.end(&ended, &attempt)
        && active.launch.is_some()
    {
        learn(state, world, task, &attempt, seconds, workload);
    }
    state.schedule.follow_end(world.source, task);
    world.source.report(world.observer);
    let device = state.model.machine()[attempt.device].name();
    (world.observer)(Event::Ended { task: world.source.task(task).name, device, attempt: &attempt });
}

fn verdict(world: &mut World<'_>, active: &Active, ended: &Ended) -> Verdict {
    let Ended { task, exit, .. } = ended;
    if active.is_cancelled {
        return Verdict::Cancelled;
    }
    if active.is_outdated || *exit == Exit::Withdrawn {
        return Verdict::Withdrawn;
    }
    if *exit == Exit::TimedOut || active.stopping.is_some_and(|stopping| stopping.is_for_timeout) {
        return Verdict::Failed(Cause::Timeout(world.source.task(*task).spec.timeout.unwrap_or_default()));
    }
    // A command may well exit with 0 when it is told to stop, its work undone.
    if active.stopping.is_some() {
        return Verdict::Cancelled;
    }
    match world.source.examine(ended) {
        Finding::Void => Verdict::Withdrawn,
        Finding::OutputMissing(path) => Verdict::Failed(Cause::OutputMissing(path)),
        Finding::Nothing if *exit == Exit::Code(0) => Verdict::Succeeded,
        Finding::Nothing => Verdict::Failed(Cause::Exit(exit.clone())),
    }
}

fn note_success(state: &mut State, task: TaskIndex, attempt: &Attempt) {
    state.attempts.forget(task);
    state.ended += 1;
    let schedule = &mut state.schedule;
    if let Some(id) = schedule.id(task) {
        schedule.dispatcher.note_success(id, attempt.device, attempt.end);
        schedule.drift.ended(&schedule.dispatcher, id, attempt.end);
    }
}

/// Decides whether the task is tried again, and whether the run goes on.
fn note_failure(
    state: &mut State,
    world: &mut World<'_>,
    active: &Active,
    ended: &Ended,
    cause: Cause,
    had_shared: bool,
) -> Failure {
    let task = ended.task;
    let info = world.source.task(task);
    let exit = if let Cause::Exit(exit) = &cause { Some(exit) } else { None };
    let retried =
        state.attempts.count_failure(task, exit, info.spec.retries, had_shared) && !state.is_halted();
    if let Some(lesson) = lesson_of_failure(&state.model, info, active, ended, &cause) {
        state.model.learn(lesson);
        world.source.remember(lesson);
        // The plan has the old booking, so the task must wait for the next.
        state.schedule.remove(task);
    }
    if !retried {
        state.attempts.forget(task);
        state.ended += 1;
        if !state.policy.keep_going && !world.source.may_fail(task) {
            state.halt(Halt::Soon);
        }
    }
    let launch = active.launch.as_deref();
    Failure {
        cause,
        exit_code: ended.exit.code(),
        command: launch.map(Launch::shown),
        log: launch.and_then(|launch| Some((launch.log.clone(), launch.log_offset?))),
        retried,
        had_shared,
    }
}

/// What makes the next attempt book more memory or cores.
fn lesson_of_failure(
    model: &Model,
    info: TaskInfo<'_>,
    active: &Active,
    ended: &Ended,
    cause: &Cause,
) -> Option<Lesson> {
    let device = &model.machine()[active.device];
    match cause {
        Cause::Exit(Exit::OutOfMemory) => {
            let bytes = MEMORY_GROWTH * active.booked_memory.max(ended.peak_memory.unwrap_or(0.0));
            Some(Lesson::OutOfMemory { task: info.key, bytes: bytes as u64 })
        }
        Cause::Timeout(_) if device.kind() == CPU && info.spec.extras().core_range.is_some() => {
            let seconds = (info.spec.timeout? * device.speed()) as f32;
            Some(Lesson::TimedOut(info.key, Overrun { cores: active.cores?, seconds }))
        }
        _ => None,
    }
}

fn learn(
    state: &mut State,
    world: &mut World<'_>,
    task: TaskIndex,
    attempt: &Attempt,
    seconds: f64,
    workload: Workload,
) {
    let info = world.source.task(task);
    if state.model.end_shortage_of_type(info.task_type) {
        state.schedule.drift.hurry();
    }
    let device = &state.model.machine()[attempt.device];
    let has_range = info.spec.extras().core_range.is_some();
    // Its time says nothing without the cores that an earlier run gave it.
    if has_range && attempt.cores.is_none() {
        return;
    }
    let peak = attempt.peak_memory.unwrap_or(0.0);
    let was_shared = attempt.gpu.is_some_and(|usage| usage.is_shared());
    let lesson = Lesson::Measured(Measurement {
        task: info.key,
        task_type: key(info.task_type),
        kind: kind_key(if was_shared { SHARED_GPU } else { device.kind() }),
        command: workload.command,
        seconds: (seconds * device.speed()) as f32,
        peak_memory: peak as f32,
        input_bytes: workload.input_bytes,
        output_bytes: workload.output_bytes,
        cores: attempt.cores.filter(|_| device.kind() == CPU),
        cpu_seconds: attempt.cpu_seconds.map(|seconds| (seconds * device.speed()) as f32),
    });
    if let Some(stated) = stated_memory(info.spec, device.kind(), attempt.cores.unwrap_or(1).max(1))
        && is_far_above(peak, stated)
    {
        let text = format!(
            "task `{}` used {} MiB of memory and states {} MiB; it books what it used from now on",
            info.name,
            (peak / MEBIBYTE).ceil(),
            (stated / MEBIBYTE).ceil(),
        );
        world.source.warn("tasks that used more memory than they state", text);
        state.schedule.drift.learned();
    }
    let novelty = state.model.learn(lesson);
    if (novelty.is_first && !state.schedule.is_informed()) || (novelty.has_new_cores && has_range) {
        state.schedule.drift.learned();
    }
    world.source.remember(lesson);
}
