//! Which devices of a machine are cards, and which of those share a host.

use taskgraph::{DeviceId, GPU, Machine};

/// A machine's GPUs. A card is a position in this list.
pub fn cards(machine: &Machine) -> Vec<DeviceId> {
    let devices = machine.devices().iter().enumerate();
    devices.filter(|(_, device)| device.kind() == GPU).map(|(at, _)| DeviceId::new(at)).collect()
}

/// The cards of each host. One computer is one host, however its CPUs are divided into devices.
pub fn cards_by_host(machine: &Machine, is_one_computer: bool) -> Vec<Vec<usize>> {
    let mut groups = indexmap::IndexMap::<_, Vec<usize>>::new();
    for (card, device) in cards(machine).into_iter().enumerate() {
        groups.entry(machine[device].host().filter(|_| !is_one_computer)).or_default().push(card);
    }
    groups.into_values().collect()
}
