//! What a backend reports besides ends: commands that begin late, queues, and devices that come and go.

use backend::{Ended, News};
use taskgraph::TaskIndex;

use super::state::{State, Stranded};
use super::world::World;
use crate::events::Event;
use crate::source::Launch;

/// How many seconds a run waits, with nothing running, for a device that the other tasks need.
const DEVICE_PATIENCE: f64 = 120.0;

pub(super) fn hear_news(state: &mut State, world: &mut World<'_>) {
    for news in world.backend.news() {
        match news {
            News::Began { task, at } => on_began(state, world, task, world.time_of(at)),
            News::QueueWaits(waits) => {
                state.model.devices.queue_waits = Some(waits);
                state.schedule.drift.learned();
            }
            News::Warning(text) => (world.observer)(Event::Warning(&text)),
            News::Resized(machine) => {
                state.model.devices.resize(machine);
                state.schedule.drift.hurry();
            }
            News::Devices { machine, absent } => {
                let only_gains = state.model.devices.set(machine, absent);
                if only_gains && state.stranded.is_none() {
                    state.schedule.drift.learned();
                } else {
                    replan_for_devices(state, world);
                }
            }
        }
    }
    let Some(stranded) = &mut state.stranded else { return };
    if !state.attempts.is_empty() {
        stranded.since = world.now();
    } else if world.now() > stranded.since + DEVICE_PATIENCE {
        let text = format!("{}; add workers, and run again to resume", stranded.cause);
        state.halt_on(Err(backend::Error::Cluster(text).into()));
    }
}

/// A command that was short, or ended before this run, is first heard of at its end.
pub(super) fn hear_start(state: &mut State, world: &mut World<'_>, ended: &Ended) {
    if let Some(ran) = &ended.ran {
        on_began(state, world, ended.task, world.time_of(ran.start));
    }
}

fn on_began(state: &mut State, world: &mut World<'_>, task: TaskIndex, at: f64) {
    // Elsewhere the user has heard of the start already.
    if let Some(active) = state.attempts.note_began(task, at)
        && world.is_batch
    {
        let device = state.model.machine()[active.device].name();
        (world.observer)(Event::Started {
            task: world.source.task(task).name,
            device,
            reason: world.source.reason(task),
            log: active.launch.as_deref().and_then(Launch::own_log),
        });
    }
}

/// The old plan may use devices that have gone, so nothing starts until there is a new one.
fn replan_for_devices(state: &mut State, world: &mut World<'_>) {
    if state.is_halted() || state.schedule.is_finished() {
        return;
    }
    match state.replan(world) {
        Ok(()) => state.stranded = None,
        Err(_) if state.stranded.is_some() => {}
        Err(error) => {
            let cause = if state.model.devices.present().next().is_some() {
                format!("the workers that are left cannot finish the run: {error}")
            } else {
                "no worker is left".into()
            };
            (world.observer)(Event::Warning(&format!("{cause}; waiting {DEVICE_PATIENCE} s for another")));
            state.stranded = Some(Stranded { since: world.now(), cause });
        }
    }
}
