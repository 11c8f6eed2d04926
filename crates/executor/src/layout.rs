//! An executor's devices and workers, as plain data.

use affinity::CpuSet;
use offload::Offer;
use pool::raw::Group;
pub(crate) use taskgraph::CPU;
use taskgraph::{Device, GPU, Link, Machine};

/// How one graph's tasks reach one GPU.
pub(crate) struct Route {
    /// The backend's place among the card's.
    pub lane: usize,
    pub backend: &'static str,
    pub offer: Offer,
    pub is_ruined: bool,
    /// The GPUs with lower numbers that it copies to directly, if their backend is the same.
    pub direct: Vec<usize>,
}

/// The devices that have workers, and then a GPU for each route.
pub(crate) fn machine_of(hosts: &[Device], routes: &[Route]) -> Machine {
    let mut machine: Machine = hosts.iter().cloned().collect();
    for (high, route) in routes.iter().enumerate() {
        let name = format!("{GPU}{high}");
        let link = route.offer.link;
        for host in hosts {
            machine = machine.with_link(host.name(), &name, link);
        }
        for (low, other) in routes[..high].iter().enumerate() {
            let is_direct = route.direct.contains(&low) && other.backend == route.backend;
            let through_host = Link::new(link.bandwidth() / 2.0).with_latency(2.0 * link.latency());
            machine =
                machine.with_link(format!("{GPU}{low}"), &name, if is_direct { link } else { through_host });
        }
        machine = machine.with_device(Device::gpu(name).with_memory(route.offer.budget as f64));
    }
    machine
}

/// It adds to the pool's layout, which knows only the devices that have workers.
#[derive(Debug)]
pub(crate) struct Layout {
    pub of_pool: pool::raw::Layout,
    /// The devices that have workers, then the GPUs.
    pub machine: Machine,
    /// Each worker's CPU, as a set of one.
    pub cpus: Vec<CpuSet>,
    pub pinned: bool,
    pub strict: bool,
    /// The distinct device kinds, and each device's index among them.
    pub kinds: Vec<String>,
    pub kind_of: Vec<usize>,
}

impl Layout {
    /// The first `hosts` devices of `machine` get a worker for each core, on `cpus` in order.
    pub fn new(machine: Machine, hosts: usize, cpus: Vec<CpuSet>) -> Self {
        let mut kinds: Vec<String> = machine.devices().iter().map(|device| device.kind().into()).collect();
        kinds.sort();
        kinds.dedup();
        let index_of = |device: &Device| kinds.partition_point(|kind| **kind < *device.kind());
        let kind_of: Vec<_> = machine.devices().iter().map(index_of).collect();
        let hosts = &machine.devices()[..hosts];
        let group = |device: &Device| Group {
            name: device.name().into(),
            kind: index_of(device),
            workers: device.cores() as usize,
            memory: device.memory() as u64,
        };
        let first_cpu = hosts.iter().position(|device| device.kind() == CPU);
        let of_pool =
            pool::raw::Layout::new(hosts.iter().map(group).collect(), kind_of[first_cpu.unwrap_or(0)]);
        Self { of_pool, machine, cpus, pinned: false, strict: false, kinds, kind_of }
    }

    pub fn devices(&self) -> &[Device] {
        self.machine.devices()
    }

    pub fn has_gpus(&self) -> bool {
        self.devices().len() > self.hosts()
    }
}

impl std::ops::Deref for Layout {
    type Target = pool::raw::Layout;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.of_pool
    }
}
