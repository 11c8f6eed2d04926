//! Which tasks start now. A run with GPU commands or `--share` has a gate that they must pass too.

use dispatch::{Dispatcher, Gatekeeper, NoGate};
use gpu_share::Ask;
use gpu_share::policy::{Outcome, Reading};
use ledger::state::record::key;
use taskgraph::{CPU, DeviceId, GPU, TaskId, TaskIndex};

use super::schedule::Schedule;
use super::world::World;
use crate::events::Event;
use crate::gpu::{Gate, want};
use crate::model::Model;
use crate::source::Source;

pub(super) struct Admission {
    gate: Option<Gate>,
    /// Whether the gate keeps a due task waiting.
    pub is_holding_back: bool,
}

/// What a task did on cards.
pub(super) struct CardUse {
    pub outcome: Outcome,
    pub cards: Vec<DeviceId>,
    /// Whether plans should now expect something else of cards.
    pub is_news: bool,
}

/// How the run stands when tasks are picked.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub now: f64,
    pub may_start: bool,
    /// Whether nothing runs, so that no room need be kept for a task that is not due.
    pub is_idle: bool,
}

impl Admission {
    pub fn new(gate: Option<Gate>) -> Self {
        Self { gate, is_holding_back: false }
    }

    /// Books the tasks that fit and that the gate lets through.
    pub fn book(
        &mut self,
        schedule: &mut Schedule,
        model: &Model,
        world: &mut World<'_>,
        moment: Moment,
    ) -> Vec<(TaskId, DeviceId)> {
        let Schedule { dispatcher, tasks, .. } = schedule;
        let Some(gate) = &mut self.gate else { return dispatch(dispatcher, &mut NoGate, moment) };
        if world.backend.is_remote() {
            gate.cards.follow(model.machine());
            for card in world.backend.read_cards() {
                let reading = Reading { memory: card.total, used: card.used, ..Reading::default() };
                gate.cards.hear(card.device, &reading, moment.now);
            }
        }
        if !moment.is_idle || dispatcher.has_ready() {
            gate.cards.read(moment.now, |task| world.backend.first_process(TaskIndex::new(task)));
        }
        let is_card = model.machine().devices().iter().map(|device| device.kind() == GPU).collect();
        let mut offers =
            Offers { gate: &mut gate.cards, source: world.source, tasks, is_card, now: moment.now };
        let booked = dispatch(dispatcher, &mut offers, moment);
        self.is_holding_back = gate.cards.is_waiting();
        for text in gate.end_round(moment.now) {
            (world.observer)(Event::Warning(&text));
        }
        booked
    }

    /// The cards that a booked task has been given.
    pub fn cards_of(&self, task: TaskIndex) -> Vec<DeviceId> {
        self.gate.as_ref().map(|gate| gate.cards.cards_of(task.index())).unwrap_or_default()
    }

    /// The variables that tell a booked task what it has been given.
    pub fn environment(&self, task: TaskIndex) -> Vec<(&'static str, String)> {
        self.gate.as_ref().map(|gate| gate.cards.environment(task.index())).unwrap_or_default()
    }

    /// Frees what a task held at the gate.
    pub fn release(
        &mut self,
        model: &mut Model,
        task: TaskIndex,
        succeeded: bool,
        now: f64,
    ) -> Option<CardUse> {
        let gate = self.gate.as_mut()?;
        let cards = gate.cards.cards_of(task.index());
        let outcome = gate.cards.end(task.index(), succeeded, now)?;
        Some(CardUse { outcome, cards, is_news: model.devices.cards.expect(gate.cards.profiles()) })
    }
}

fn dispatch(
    dispatcher: &mut Dispatcher,
    gate: &mut impl Gatekeeper,
    moment: Moment,
) -> Vec<(TaskId, DeviceId)> {
    if !moment.may_start {
        return Vec::new();
    }
    let booked = dispatcher.dispatch_through(moment.now, gate);
    if booked.is_empty() && moment.is_idle {
        return dispatcher.dispatch_idle(moment.now, gate);
    }
    booked
}

/// One round of offers to the gate.
struct Offers<'a> {
    gate: &'a mut gpu_share::Gate,
    source: &'a dyn Source,
    /// The task behind each id of the problem.
    tasks: &'a [TaskIndex],
    is_card: Vec<bool>,
    now: f64,
}

impl Gatekeeper for Offers<'_> {
    fn keeps(&self, device: DeviceId) -> bool {
        self.is_card[device.index()]
    }

    fn admit(&mut self, dispatcher: &Dispatcher, id: TaskId, devices: &[DeviceId]) -> Option<DeviceId> {
        let first = *devices.first()?;
        let task = self.tasks[id.index()];
        let info = self.source.task(task);
        // A task that only gathers others starts nothing.
        if info.spec.run.is_empty() || !(self.keeps(first) || self.gate.shares()) {
            return Some(first);
        }
        let needs = dispatcher.needs(id, first);
        let device = &dispatcher.problem.machine()[first];
        let cores = if device.kind() == CPU { needs.cores } else { needs.host_cores };
        let memory = if device.kind() == CPU { needs.memory } else { needs.host_memory };
        let ask = Ask {
            task: task.index(),
            name: info.name,
            task_type: key(info.task_type),
            want: self.keeps(first).then(|| want(info.spec, needs, device)),
            cores: if info.spec.holds_no_cores() { 0 } else { cores },
            memory: memory as u64,
        };
        self.gate.admit(&ask, devices, self.now)
    }

    fn is_wide(&self, id: TaskId) -> bool {
        self.source.task(self.tasks[id.index()]).spec.extras().gpus > 1
    }
}
