//! CPUs that come and go during a run: by going offline, or with the cgroup's CPU set.

use std::time::{Duration, Instant};

use host::Host;
use taskgraph::{CPU, Device, Machine};
use topo::{CpuSet, Topology};

/// A look is one system call, which short commands share.
const INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Changes {
    /// The machine and its CPUs as they were at the start.
    machine: Machine,
    topology: Topology,
    /// The CPUs of each device, if the machine is divided.
    parts: Vec<CpuSet>,
    /// Whether the user has described the devices, which then do not grow.
    is_described: bool,
    mask: Option<CpuSet>,
    looked: Instant,
}

impl Changes {
    pub fn new(host: &Host, machine: &Machine) -> Self {
        let is_described = *machine != host.machine();
        let cpu_devices = machine.devices().iter().filter(|device| device.kind() == CPU).count();
        let parts = if is_described || cpu_devices == 1 { &[] } else { host.devices() };
        Self {
            machine: machine.clone(),
            topology: host.topology().clone(),
            parts: parts.iter().map(|device| device.cpus.clone()).collect(),
            is_described,
            mask: Some(topo::process_cpus().clone()),
            looked: Instant::now(),
        }
    }

    /// The CPUs that may be used, if they are others than at the last look.
    pub fn look(&mut self) -> Option<Topology> {
        if self.looked.elapsed() < INTERVAL {
            return None;
        }
        self.looked = Instant::now();
        let mask = topo::cpus_of_process(std::process::id());
        if mask == self.mask {
            return None;
        }
        // In the middle of a change, sysfs may contradict itself. The next look then tries again.
        let topology = Topology::discover_again().ok()?;
        self.mask = mask;
        Some(topology)
    }

    /// The run's devices, with the cores that they have on these CPUs.
    pub fn machine_on(&self, now: &Topology) -> Machine {
        // The first quota includes `--jobs`.
        let quota = self.topology.cpu_quota().map_or(usize::MAX, |quota| quota.ceil() as usize);
        let all = now.parallelism().min(quota) as u32;
        let resized = |(index, device): (usize, &Device)| {
            let is_oversubscribed = device.cores() as usize > self.topology.parallelism();
            if device.kind() != CPU || is_oversubscribed {
                return device.clone();
            }
            let cores = match self.parts.get(index) {
                Some(part) => device.cores().min(part.intersection(now.cpus()).len() as u32),
                None if self.is_described => device.cores().min(all),
                None => all,
            };
            // Tasks may be tied to a device, so it keeps a core. The kernel runs them on what is left.
            device.clone().with_cores(cores.max(1))
        };
        let devices = self.machine.devices().iter().enumerate().map(resized);
        let machine = Machine::from_iter(devices).with_network(self.machine.network());
        self.machine.links().fold(machine, |machine, (from, to, link)| machine.with_link(from, to, link))
    }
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
        changes.machine_on(&within(then)).devices().iter().map(Device::cores).collect()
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
}
