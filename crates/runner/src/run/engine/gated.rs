//! The engine's side of the gate, which only a run with GPU commands or `--share` has.

use taskgraph::{DeviceId, Problem, TaskId};

use super::Engine;
use crate::gpu::policy::{Outcome, Reading};
use crate::gpu::{Ask, GPU, Gate, want};
use crate::model::CPU;
use crate::run::events::Event;
use crate::state::record::key;
use crate::workflow::{TaskIndex, Workflow};
use dispatch::Gatekeeper;

/// One round of offers.
struct Round<'a> {
    gate: &'a mut Gate,
    workflow: &'a Workflow,
    /// The task behind each id of the problem.
    tasks: &'a [TaskIndex],
    is_card: Vec<bool>,
    now: f64,
}

impl Gatekeeper for Round<'_> {
    fn keeps(&self, device: DeviceId) -> bool {
        self.is_card[device.index()]
    }

    fn admit(&mut self, problem: &Problem, id: TaskId, devices: &[DeviceId]) -> Option<DeviceId> {
        let (task, first) = (self.tasks[id.index()], *devices.first()?);
        let (spec, needs, device) =
            (self.workflow.spec(task), problem.needs(id, first), &problem.machine()[first]);
        // A task that only gathers others starts nothing.
        if spec.run.is_empty() || !(self.keeps(first) || self.gate.cards.shares()) {
            return Some(first);
        }
        let (cores, memory) = if device.kind() == CPU {
            (needs.cores, needs.memory)
        } else {
            (needs.host_cores, needs.host_memory)
        };
        let ask = Ask {
            task: task.index(),
            name: self.workflow.name(task),
            task_type: key(self.workflow.task_type(task)),
            want: self.keeps(first).then(|| want(spec, needs, device)),
            cores: if crate::model::holds_no_cores(spec) { 0 } else { cores },
            memory: memory as u64,
        };
        self.gate.cards.admit(&ask, devices, self.now)
    }

    fn is_wide(&self, id: TaskId) -> bool {
        self.workflow.spec(self.tasks[id.index()]).extras().gpus > 1
    }
}

impl Engine<'_> {
    /// Books the tasks that fit and that the gate lets through, if there is a gate.
    /// `is_idle` says that nothing runs.
    pub(super) fn dispatch_gated(&mut self, is_idle: bool) -> Option<Vec<(TaskId, DeviceId)>> {
        let (now, may_start) = (self.now(), self.may_start());
        let gate = self.gate.as_mut()?;
        let machine = self.model.machine();
        if self.backend.is_remote() {
            gate.cards.follow(machine);
            for card in self.backend.read_cards() {
                gate.cards.hear(
                    card.device,
                    &Reading { memory: card.total, used: card.used, ..Reading::default() },
                    now,
                );
            }
        }
        let (dispatcher, tasks) = self.guide.parts();
        if !is_idle || dispatcher.has_ready() {
            gate.cards.read(now, |task| self.backend.first_process(TaskIndex::new(task)));
        }
        let is_card = machine.devices().iter().map(|device| device.kind() == GPU).collect();
        let mut round = Round { gate, workflow: &self.work.workflow, tasks, is_card, now };
        let mut fitting = if may_start { dispatcher.dispatch_through(now, &mut round) } else { Vec::new() };
        if may_start && is_idle && fitting.is_empty() {
            fitting = dispatcher.dispatch_idle(now, &mut round);
        }
        self.is_held_back = gate.cards.is_waiting();
        gate.end_round(now).iter().for_each(|text| (self.observer)(Event::Warning(text)));
        Some(fitting)
    }

    /// Frees what a task held at the gate. If that was cards, gives what it did on them, and which they were.
    pub(super) fn leave_gate(
        &mut self,
        task: TaskIndex,
        succeeded: bool,
    ) -> Option<(Outcome, Vec<DeviceId>)> {
        let now = self.now();
        let gate = self.gate.as_mut()?;
        let cards = gate.cards.cards_of(task.index());
        let outcome = gate.cards.end(task.index(), succeeded, now)?;
        if self.model.cards.expect(gate.cards.profiles()) {
            self.drift.learned();
        }
        Some((outcome, cards))
    }
}
