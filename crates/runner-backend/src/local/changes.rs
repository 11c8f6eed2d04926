//! CPUs and memory that come and go during a run: CPUs by going offline, and both with the cgroup's limits.

use std::time::{Duration, Instant};

use host::Host;
use taskgraph::{CPU, Device, Machine};
use topo::{CgroupLimits, CpuSet, Topology};

/// A look at the mask is one system call, which short commands share. The limits take some dozen.
const MASK_INTERVAL: Duration = Duration::from_millis(10);
const LIMITS_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Changes {
    /// The host and the run's devices as they were at the start.
    host: Host,
    machine: Machine,
    /// The CPUs of each device, if the machine is divided.
    parts: Vec<CpuSet>,
    /// Whether the user has described the devices, which then do not grow.
    is_described: bool,
    /// What was last seen, and when it was looked for.
    mask: Option<CpuSet>,
    mask_read: Instant,
    limits: Option<CgroupLimits>,
    limits_read: Instant,
    /// The CPUs and devices that the run has last heard of.
    told: (CpuSet, Machine),
}

impl Changes {
    pub fn new(host: &Host, machine: &Machine) -> Self {
        let is_described = *machine != host.machine();
        let parts = if is_described || cpu_devices(machine).count() == 1 { &[] } else { host.devices() };
        Self {
            host: host.clone(),
            machine: machine.clone(),
            parts: parts.iter().map(|device| device.cpus.clone()).collect(),
            is_described,
            mask: Some(topo::process_cpus().clone()),
            mask_read: Instant::now(),
            limits: None,
            limits_read: Instant::now(),
            told: (host.topology().cpus().clone(), machine.clone()),
        }
    }

    /// What may be used and the run's devices on it, if either has changed since the last look.
    pub fn look(&mut self) -> Option<(Topology, Machine)> {
        if self.mask_read.elapsed() < MASK_INTERVAL {
            return None;
        }
        self.mask_read = Instant::now();
        let mask = topo::cpus_of_process(std::process::id());
        let mut limits = self.limits;
        if self.limits_read.elapsed() >= LIMITS_INTERVAL {
            self.limits_read = Instant::now();
            limits = Some(CgroupLimits::read());
        }
        if mask == self.mask && limits == self.limits {
            return None;
        }
        // In the middle of a change, sysfs may contradict itself. The next look then tries again.
        let topology = self.host.narrow(Topology::discover_again().ok()?).ok()?;
        self.mask = mask;
        self.limits = limits;
        let machine = self.machine_on(&topology);
        let now = (topology.cpus().clone(), machine.clone());
        if now == self.told {
            return None;
        }
        self.told = now;
        Some((topology, machine))
    }

    /// The run's devices, with the cores and memory that they have now.
    fn machine_on(&self, now: &Topology) -> Machine {
        let resized = |(index, device): (usize, &Device)| {
            if device.kind() != CPU {
                return device.clone();
            }
            device.clone().with_cores(self.cores_of(index, now)).with_memory(self.memory_of(device, now))
        };
        let devices = self.machine.devices().iter().enumerate().map(resized);
        let machine = Machine::from_iter(devices).with_network(self.machine.network());
        self.machine.links().fold(machine, |machine, (from, to, link)| machine.with_link(from, to, link))
    }

    fn cores_of(&self, device: usize, now: &Topology) -> u32 {
        let first = self.machine.devices()[device].cores();
        let is_oversubscribed = first as usize > self.host.topology().parallelism();
        let cores = match self.parts.get(device) {
            _ if is_oversubscribed => first,
            Some(part) => first.min(part.intersection(now.cpus()).len() as u32),
            None if self.is_described => first.min(now.parallelism() as u32),
            None => now.parallelism() as u32,
        };
        // Tasks may be tied to a device, so it keeps a core. The kernel runs them on what is left.
        cores.max(1)
    }

    /// Each device keeps its share of the whole.
    fn memory_of(&self, device: &Device, now: &Topology) -> f64 {
        let Some(whole) = now.memory().filter(|&bytes| Some(bytes) != self.host.topology().memory()) else {
            return device.memory();
        };
        let first: f64 = cpu_devices(&self.machine).map(Device::memory).sum();
        if !first.is_normal() {
            return device.memory().min(whole as f64);
        }
        let share = (device.memory() / first * whole as f64).floor();
        if self.is_described { share.min(device.memory()) } else { share }
    }
}

fn cpu_devices(machine: &Machine) -> impl Iterator<Item = &Device> {
    machine.devices().iter().filter(|device| device.kind() == CPU)
}

/// What the user is told of a change.
pub(super) fn notice(topology: &Topology) -> String {
    let (cores, cpus) = (topology.parallelism(), topology.cpus());
    let memory = topology.memory().map_or(String::new(), |bytes| format!(", and {} MiB", bytes >> 20));
    format!("the machine has changed: the run may now use {cores} of the CPUs [{cpus}]{memory}")
}

#[cfg(test)]
mod tests {
    use host::Wanted;
    use topo::Split;

    use super::*;

    /// The cores of each device when the CPUs of a server with two nodes of 8 go from `first` to `then`.
    fn cores(wanted: Wanted, described: Option<u32>, first: &str, then: &str) -> Vec<u32> {
        let server = Topology::builder().packages(2).cores(4, 2).build().unwrap();
        let within = |cpus: &str| server.restrict(&cpus.parse().unwrap()).unwrap();
        let host = Host::described(within(first), &wanted).unwrap();
        let described = described.map(|cores| Machine::from_iter([Device::cpu("own").with_cores(cores)]));
        let changes = Changes::new(&host, &described.unwrap_or_else(|| host.machine()));
        changes.machine_on(&host.narrow(within(then)).unwrap()).devices().iter().map(Device::cores).collect()
    }

    #[test]
    fn the_machine_follows_its_cpus_within_what_the_user_asked_for() {
        assert_eq!(cores(Wanted::default(), None, "0-15", "0-2"), [3]);
        assert_eq!(cores(Wanted::default(), None, "0-2", "0-15"), [16]);
        assert_eq!(cores(Wanted { jobs: Some(6), ..Wanted::default() }, None, "0-2", "0-15"), [6]);
        assert_eq!(cores(Wanted { split: Split::Numa, ..Wanted::default() }, None, "0-15", "0-2"), [3, 1]);
        assert_eq!(cores(Wanted::default(), Some(4), "0-7", "0-15"), [4]);
        assert_eq!(cores(Wanted::default(), Some(4), "0-7", "0-1"), [2]);
        assert_eq!(cores(Wanted::default(), Some(64), "0-7", "0-1"), [64]);
    }

    /// The gibibytes of each device when the limit of a server with two nodes goes from `first` to `then`.
    fn memory(wanted: Wanted, described: Option<f64>, first: u64, then: u64) -> Vec<f64> {
        const GIB: f64 = (1 << 30) as f64;
        let server = Topology::builder().packages(2).cores(4, 2).build().unwrap();
        let within = |limit: u64| server.clone().limit_memory(limit << 30);
        let host = Host::described(within(first), &wanted).unwrap();
        let described =
            described.map(|size| Machine::from_iter([Device::cpu("own").with_memory(size * GIB)]));
        let changes = Changes::new(&host, &described.unwrap_or_else(|| host.machine()));
        let machine = changes.machine_on(&host.narrow(within(then)).unwrap());
        machine.devices().iter().map(|device| device.memory() / GIB).collect()
    }

    #[test]
    fn the_machine_follows_its_memory_limit_within_what_the_user_asked_for() {
        assert_eq!(memory(Wanted::default(), None, 8, 2), [2.0]);
        assert_eq!(memory(Wanted::default(), None, 2, 8), [8.0]);
        assert_eq!(memory(Wanted { memory: Some(4 << 30), ..Wanted::default() }, None, 2, 8), [4.0]);
        assert_eq!(memory(Wanted { split: Split::Numa, ..Wanted::default() }, None, 8, 2), [1.0, 1.0]);
        assert_eq!(memory(Wanted::default(), Some(3.0), 4, 8), [3.0]);
        assert_eq!(memory(Wanted::default(), Some(3.0), 4, 2), [2.0]);
    }
}
