//! A run goes in rounds: find what is due, start what fits, and wait for something to end.

use std::time::Duration;

use backend::{Ended, Stop};
use dispatch::TICK;

use super::end::on_end;
use super::news::{hear_news, hear_start};
use super::start::start_fitting;
use super::state::State;
use super::world::World;
use crate::error::Result;
use crate::events::Event;
use crate::source::{Halt, Outlook, Round};

pub(super) fn run(state: &mut State, world: &mut World<'_>) {
    loop {
        hear_signals(state, world);
        let advanced = advance(state, world);
        state.halt_on(advanced);
        start_fitting(state, world);
        state.halt_on(world.source.flush());
        world.source.report(world.observer);
        let outlook = heed_source(state, world);
        if is_over(state, outlook) {
            break;
        }
        for ended in wait(state, world, outlook) {
            hear_start(state, world, &ended);
            on_end(state, world, ended);
            heed_source(state, world);
        }
        hear_news(state, world);
    }
    state.schedule.follow_changes(world.source);
    state.schedule.tell_open_places(world.source);
}

fn hear_signals(state: &mut State, world: &mut World<'_>) {
    if world.system.take_suspension() {
        world.suspend();
    }
    if world.system.interrupts() > 0 && !state.is_interrupted {
        state.is_interrupted = true;
        state.halt(Halt::Now);
        (world.observer)(Event::Stopping);
    }
}

fn heed_source(state: &mut State, world: &World<'_>) -> Outlook {
    let outlook = world.source.outlook();
    state.halt = state.halt.max(outlook.halt);
    outlook
}

/// Has the source find what is due, and plans again if that is called for.
fn advance(state: &mut State, world: &mut World<'_>) -> Result<()> {
    let has_due = state.schedule.dispatcher.has_ready();
    let round = Round { is_halted: state.is_halted(), has_due };
    for task in world.source.steer(&state.model, round)? {
        state.attempts.cancel(task);
    }
    world.source.advance(round)?;
    heed_source(state, world);
    state.schedule.follow_changes(world.source);
    if !state.may_start() {
        return Ok(());
    }
    let now = world.now();
    if state.schedule.needs_a_plan(now) {
        return state.replan(world);
    }
    if state.schedule.drift.calls_for_a_plan(&state.schedule.dispatcher, now) {
        // If this fails, the old plan still holds.
        let _ = state.replan(world);
    }
    Ok(())
}

fn is_over(state: &State, outlook: Outlook) -> bool {
    let is_paused = outlook.is_paused && !state.schedule.is_finished();
    let has_more =
        outlook.has_more || is_paused || state.stranded.is_some() || state.admission.is_holding_back;
    state.attempts.is_empty() && !outlook.is_recording && (state.is_halted() || !has_more)
}

/// Waits for commands to end, but no longer than the run can leave other things alone.
fn wait(state: &mut State, world: &mut World<'_>, outlook: Outlook) -> Vec<Ended> {
    let now = world.now();
    let order = match state.halt {
        Some(Halt::Now) if world.system.interrupts() > 1 => Some(Stop::Kill),
        Some(Halt::Now) => Some(Stop::Ask),
        Some(Halt::Soon) | None => None,
    };
    let to_deadline = state.attempts.enforce_deadlines(world.backend, order, state.policy.grace, now);
    let mut patience = Duration::from_secs_f64(to_deadline.min(TICK.as_secs_f64()));
    patience = patience.min(outlook.patience.unwrap_or(TICK));
    let mut ended = std::mem::take(&mut state.attempts.over);
    if !ended.is_empty() {
        patience = Duration::ZERO;
    }
    let time_left = if state.is_halted() { None } else { state.schedule.time_left(now) };
    (world.observer)(Event::Waiting { time_left, total: state.ended + state.schedule.open() });
    match world.backend.wait(patience) {
        Ok(more) => ended.extend(more),
        Err(error) => {
            state.halt_on(Err(error.into()));
            ended = state.attempts.give_up(now);
        }
    }
    ended
}
