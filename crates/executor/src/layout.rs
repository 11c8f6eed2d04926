//! An executor's devices and workers, as plain data.

use affinity::CpuSet;
use pool::raw::Group;
pub(crate) use taskgraph::CPU;
use taskgraph::{Device, Link, Machine};

/// It adds to the pool's layout, which knows only the devices that have workers.
#[derive(Debug)]
pub(crate) struct Layout {
    pub of_pool: pool::raw::Layout,
    /// The devices that have workers, then the GPUs.
    pub machine: Machine,
    /// Each worker's CPU, as a set of one.
    pub cpus: Vec<CpuSet>,
    /// Each GPU's link to the host.
    pub gpu_links: Vec<Link>,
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
        Self { of_pool, machine, cpus, gpu_links: Vec::new(), pinned: false, strict: false, kinds, kind_of }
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
