//! Starting attempts.

use backend::{Assignment, BatchTask, Command, Ended, Exit, Stop};
use taskgraph::{CPU, DeviceId, Needs, TaskId, TaskIndex};

use super::admission::Moment;
use super::attempts::{Active, Whereabouts};
use super::state::State;
use super::world::World;
use crate::error::{Error, Result};
use crate::events::Event;
use crate::source::{Launch, Prepared, Start};

/// A task that has its room on a device.
#[derive(Clone, Copy)]
struct Booking {
    task: TaskIndex,
    id: TaskId,
    device: DeviceId,
    needs: Needs,
    /// Its share of CPU cores and of RAM: on its device, or on the host of its GPU.
    cpu_cores: u32,
    memory: f64,
    attempt: u32,
}

/// Starts whatever there is room for, and sends short tasks ahead to remote devices.
pub(super) fn start_fitting(state: &mut State, world: &mut World<'_>) {
    let outlook = world.source.outlook();
    let is_idle = state.attempts.is_empty() && !outlook.is_recording;
    let moment = Moment { now: world.now(), may_start: state.may_start() && !outlook.is_paused, is_idle };
    let booked = state.admission.book(&mut state.schedule, &state.model, world, moment);
    let is_stuck =
        booked.is_empty() && state.schedule.dispatcher.has_ready() && !state.admission.is_holding_back;
    if moment.may_start && is_idle && is_stuck {
        state.halt_on(Err(Error::Invalid("no task that is left fits in the memory that is".into())));
    }
    let whereabouts = if world.backend.is_remote() { Whereabouts::Sent } else { Whereabouts::Begun };
    start_all(state, world, booked, whereabouts);

    let now = world.now();
    withdraw_unwanted(state, world, now);
    if state.may_start() && !outlook.is_paused {
        let dispatcher = &mut state.schedule.dispatcher;
        let booked =
            state.pace.depths().flat_map(|(device, depth)| dispatcher.book_ahead(device, depth, now));
        let booked = booked.collect();
        start_all(state, world, booked, Whereabouts::Ahead);
    }
}

/// Takes back the attempts that should no longer wait on their devices.
fn withdraw_unwanted(state: &mut State, world: &mut World<'_>, now: f64) {
    let stalled = state.pace.stalled(now);
    let is_ahead = |active: &Active| active.whereabouts == Whereabouts::Ahead;
    if state.is_halted() {
        let is_batch = world.is_batch;
        state.attempts.withdraw(world.backend, |active| is_batch || is_ahead(active));
    } else if !stalled.is_empty() {
        state.attempts.withdraw(world.backend, |active| is_ahead(active) && stalled.contains(&active.device));
    }
}

fn start_all(
    state: &mut State,
    world: &mut World<'_>,
    booked: Vec<(TaskId, DeviceId)>,
    whereabouts: Whereabouts,
) {
    for (id, device) in booked {
        if state.is_halted() {
            return;
        }
        state.schedule.tell_place(world.source, id, Some(device));
        let booking = booking(state, id, device);
        if !adopt(state, world, booking) {
            let started = start(state, world, booking, whereabouts);
            state.halt_on(started);
        }
    }
}

fn booking(state: &State, id: TaskId, device: DeviceId) -> Booking {
    let task = state.schedule.tasks[id.index()];
    let dispatcher = &state.schedule.dispatcher;
    let needs = dispatcher.needs(id, device);
    let is_cpu = dispatcher.problem.machine()[device].kind() == CPU;
    Booking {
        task,
        id,
        device,
        needs,
        cpu_cores: if is_cpu { needs.cores } else { needs.host_cores },
        memory: if is_cpu { needs.memory } else { needs.host_memory },
        attempt: state.attempts.next_number(task),
    }
}

fn start(state: &mut State, world: &mut World<'_>, booking: Booking, whereabouts: Whereabouts) -> Result<()> {
    let Booking { task, id, device, attempt, .. } = booking;
    let kind = state.model.machine()[device].kind();
    let prepared = world.source.begin(task, Start { attempt, kind, cores: booking.cpu_cores.max(1) })?;
    let start = world.now();
    let launch = match prepared {
        Prepared::Command(mut launch) => {
            hand_over(state, world, booking, &launch);
            // Whoever reads a pipe sees its end only when we have closed it too.
            launch.streams = None;
            Some(launch)
        }
        Prepared::Nothing => {
            state.attempts.over.push(Ended::new(task, Exit::Code(0)));
            None
        }
        Prepared::Refused(cause) => {
            state.attempts.over.push(Ended::new(task, Exit::Error(cause)));
            None
        }
    };
    let info = world.source.task(task);
    let active = Active {
        device,
        start,
        expected: state.schedule.dispatcher.cost(id, device).unwrap_or(0.0),
        timeout: if world.is_batch { None } else { info.spec.timeout },
        cores: Some(booking.needs.cores),
        booked_memory: booking.memory,
        launch,
        whereabouts,
        is_outdated: false,
        is_cancelled: false,
        stopping: None,
    };
    if world.is_batch {
        (world.observer)(Event::Queued { task: info.name });
    } else {
        let device = state.model.machine()[device].name();
        let log = active.launch.as_deref().and_then(Launch::own_log);
        (world.observer)(Event::Started { task: info.name, device, reason: world.source.reason(task), log });
    }
    state.attempts.add(task, active);
    Ok(())
}

fn hand_over(state: &State, world: &mut World<'_>, booking: Booking, launch: &Launch) {
    let Booking { task, id, device, needs, cpu_cores, attempt, .. } = booking;
    let machine = state.model.machine();
    let mut batch = None;
    if world.is_batch {
        let receipt = world.source.as_batch().map(|source| source.receipt(task, machine[device].kind()));
        let described =
            state.schedule.batch_task(world.source, &state.model, id, device, Some(launch.input_bytes));
        batch = Some(BatchTask { receipt: receipt.unwrap_or_default(), ..described });
    }
    let ours = [
        ("OMP_NUM_THREADS", cpu_cores.max(1).to_string()),
        ("HETSCHED_TASK", world.source.task(task).name.into()),
        ("HETSCHED_DEVICE", machine[device].name().into()),
        ("HETSCHED_ATTEMPT", attempt.to_string()),
    ];
    let ours = ours.into_iter().chain(state.admission.environment(task));
    let env =
        Vec::from_iter(ours.map(|(name, value)| (name.into(), value)).chain(launch.env.iter().cloned()));
    let input_folders = if world.backend.is_remote() { world.source.input_folders(task) } else { Vec::new() };
    world.backend.start(Assignment {
        task,
        command: &launch.command,
        line: match &launch.written {
            Command::Shell(line) if launch.may_skip_shell => Some(line),
            _ => None,
        },
        cwd: &launch.cwd,
        env: &env,
        log: &launch.log,
        outputs: &launch.outputs,
        input_folders: &input_folders,
        trace: &launch.trace,
        trace_file: launch.trace_file.as_deref(),
        streams: launch.streams.as_ref(),
        attempt,
        device,
        cards: &state.admission.cards_of(task),
        needs,
        cpu_cores,
        planned_start: state.schedule.placement(id).start,
        batch: batch.as_ref(),
    });
}

/// Takes up the attempt that an earlier run left, if there is one. One whose result would not
/// be right any more is stopped, and the task starts afresh when it has ended.
fn adopt(state: &mut State, world: &mut World<'_>, booking: Booking) -> bool {
    let Booking { task, id, device, attempt, .. } = booking;
    let Some(backend) = world.backend.as_batch() else { return false };
    let described = state.schedule.batch_task(world.source, &state.model, id, device, None);
    let expected = described.expected_seconds.unwrap_or(0.0);
    let Some(receipt) = backend.adopt(task, &described) else { return false };
    let machine = state.model.machine();
    let start = Start { attempt, kind: machine[device].kind(), cores: booking.cpu_cores.max(1) };
    let source = world.source.as_batch().expect("only a batch source leaves attempts behind");
    let adopted = source.adopt(task, &receipt, start);
    if !adopted.is_current {
        backend.stop(task, Stop::Ask);
    }
    let of_its_kind = machine.devices().iter().position(|device| device.kind() == adopted.kind);
    let active = Active {
        device: of_its_kind.map_or(device, DeviceId::new),
        start: world.now(),
        expected,
        timeout: None,
        cores: world.source.task(task).spec.extras().core_range.is_none().then_some(booking.needs.cores),
        booked_memory: 0.0,
        launch: adopted.launch,
        whereabouts: Whereabouts::Sent,
        is_outdated: !adopted.is_current,
        is_cancelled: false,
        stopping: None,
    };
    state.attempts.add(task, active);
    (world.observer)(Event::Queued { task: world.source.task(task).name });
    true
}
