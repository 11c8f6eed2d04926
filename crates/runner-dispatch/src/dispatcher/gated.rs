//! Devices whose room is not the dispatcher's to count: a gate has the last word on what starts there.

use taskgraph::{DeviceId, TaskId};

use super::Dispatcher;

/// A task may go to another card than the planned one if it takes at most this many times as long there.
const SLOWER_CARD: f64 = 1.25;

/// Has the last word on what starts on some devices.
pub trait Gatekeeper {
    /// Whether it counts the room on this device itself.
    fn keeps(&self, _device: DeviceId) -> bool {
        false
    }

    /// Gives a task one of `devices`, of which the first is preferred, or refuses it for now.
    fn admit(&mut self, dispatcher: &Dispatcher, task: TaskId, devices: &[DeviceId]) -> Option<DeviceId>;

    /// Whether a task needs several devices, and so cannot be particular.
    fn is_wide(&self, _task: TaskId) -> bool {
        false
    }

    /// Hears that a task has ended in a rehearsal.
    fn release(&mut self, _task: TaskId) {}
}

/// Lets every task through.
#[derive(Debug)]
pub struct NoGate;

impl Gatekeeper for NoGate {
    fn admit(&mut self, _: &Dispatcher, _: TaskId, devices: &[DeviceId]) -> Option<DeviceId> {
        devices.first().copied()
    }
}

impl Dispatcher {
    /// Offers the gate a task that its planned device admits, with the other devices that would do as well.
    pub(super) fn offer(
        &self,
        task: TaskId,
        planned: DeviceId,
        now: f64,
        gate: &mut impl Gatekeeper,
    ) -> Option<DeviceId> {
        if !gate.keeps(planned) || self.problem.needs(task, planned).resident > 0.0 {
            return gate.admit(self, task, &[planned]);
        }
        let longest = self.problem.cost(task, planned)? * SLOWER_CARD;
        let others = self.problem.costs(task).filter(|&(device, cost)| {
            let is_quick =
                || cost + self.transfer_time(task, device) <= longest + self.transfer_time(task, planned);
            device != planned
                && gate.keeps(device)
                && (gate.is_wide(task) || is_quick() && self.admits(task, device, now, gate))
        });
        let devices = Vec::from_iter([planned].into_iter().chain(others.map(|(device, _)| device)));
        gate.admit(self, task, &devices)
    }
}
