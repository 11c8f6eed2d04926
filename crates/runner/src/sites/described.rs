//! Finding the devices that a file describes on this machine.

use taskgraph::{Device, Machine};

pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn of_kind<'a>(machine: &'a Machine, kind: &'a str) -> impl Iterator<Item = &'a Device> + Clone {
    machine.devices().iter().filter(move |device| device.kind() == kind)
}

/// The described machine with its unstated memory filled in, or what `real` lacks to be it.
pub(super) fn within(real: &Machine, described: &Machine) -> Result<Machine, String> {
    if let Some(other) = described.devices().iter().find(|device| !["cpu", "gpu"].contains(&device.kind())) {
        return Err(format!("it has no {}", other.kind()));
    }
    let cores = |machine| of_kind(machine, "cpu").map(|cpu| cpu.cores() as usize).sum::<usize>();
    if cores(described) > cores(real) {
        return Err(format!("it has {}, not {}", count(cores(real), "CPU"), cores(described)));
    }
    let stated = |machine| of_kind(machine, "cpu").map(Device::memory).filter(|bytes| bytes.is_finite());
    let spare = of_kind(real, "cpu").map(Device::memory).sum::<f64>() - stated(described).sum::<f64>();
    if spare < 0.0 {
        return Err("it has less memory".into());
    }
    let unstated = of_kind(described, "cpu").count() - stated(described).count();
    let first_cpu = of_kind(described, "cpu").next();
    let mut machine = Machine::new().with_network(described.network());
    let mut cards = of_kind(real, "gpu");
    for device in described.devices() {
        let mut device = device.clone();
        let mut memory = spare / unstated as f64;
        if device.kind() == "gpu" {
            let card = cards
                .next()
                .ok_or_else(|| format!("it has {}", count(of_kind(real, "gpu").count(), "GPU")))?;
            memory = card.memory();
            if device.memory().is_finite() && device.memory() > memory {
                return Err(format!("its {} has less memory than `{}`", card.name(), device.name()));
            }
            // A command on a GPU runs on a CPU too, whether or not the file says which.
            if let (None, Some(cpu)) = (device.host(), first_cpu) {
                device = device.with_host(cpu.name());
            }
        }
        machine = machine.with_device(if device.memory().is_finite() {
            device
        } else {
            device.with_memory(memory)
        });
    }
    Ok(described.links().fold(machine, |machine, (from, to, link)| machine.with_link(from, to, link)))
}
