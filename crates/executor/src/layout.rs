//! An executor's devices and workers, as plain data.

use std::ops::Range;

use affinity::CpuSet;
use taskgraph::{Device, Link, Machine};

pub(crate) const CPU: &str = "cpu";

#[derive(Debug)]
pub(crate) struct Layout {
    /// The devices that have workers, then the GPUs.
    pub machine: Machine,
    /// The workers of each device that has any.
    pub workers_of: Vec<Range<usize>>,
    pub device_of: Vec<usize>,
    /// Each worker's CPU, as a set of one.
    pub cpus: Vec<CpuSet>,
    /// Each GPU's link to the host.
    pub gpu_links: Vec<Link>,
    pub pinned: bool,
    pub strict: bool,
    /// The distinct device kinds, and each device's index among them.
    pub kinds: Vec<String>,
    pub kind_of: Vec<usize>,
    /// The kind of the workers that take `join`, loops and streams from outside the pool.
    pub default_kind: usize,
}

impl Layout {
    /// The first `hosts` devices of `machine` get a worker for each core, on `cpus` in order.
    pub fn new(machine: Machine, hosts: usize, cpus: Vec<CpuSet>) -> Self {
        let (mut workers_of, mut device_of) = (Vec::new(), Vec::new());
        for (index, device) in machine.devices()[..hosts].iter().enumerate() {
            let first = device_of.len();
            device_of.resize(first + device.cores() as usize, index);
            workers_of.push(first..device_of.len());
        }
        let mut kinds: Vec<String> = machine.devices().iter().map(|device| device.kind().into()).collect();
        kinds.sort();
        kinds.dedup();
        let index_of = |device: &Device| kinds.partition_point(|kind| **kind < *device.kind());
        let kind_of: Vec<_> = machine.devices().iter().map(index_of).collect();
        let first_cpu = machine.devices()[..hosts].iter().position(|device| device.kind() == CPU);
        Self {
            machine,
            workers_of,
            device_of,
            cpus,
            gpu_links: Vec::new(),
            pinned: false,
            strict: false,
            kinds,
            default_kind: kind_of[first_cpu.unwrap_or(0)],
            kind_of,
        }
    }

    pub fn workers(&self) -> usize {
        self.device_of.len()
    }

    pub fn kind_of_worker(&self, worker: usize) -> usize {
        self.kind_of[self.device_of[worker]]
    }

    /// How many devices have workers.
    pub fn hosts(&self) -> usize {
        self.workers_of.len()
    }

    pub fn devices(&self) -> &[Device] {
        self.machine.devices()
    }

    pub fn has_gpus(&self) -> bool {
        self.devices().len() > self.hosts()
    }
}
