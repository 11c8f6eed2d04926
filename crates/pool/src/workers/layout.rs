//! A pool's devices and workers, as plain data.

use std::ops::Range;

/// The workers of one device.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    /// Jobs move only between devices of one kind.
    pub kind: usize,
    pub workers: usize,
    /// The bytes that its tasks may hold at once.
    pub memory: u64,
}

impl Group {
    pub fn plain(workers: usize) -> Self {
        Self { name: "cpu".into(), kind: 0, workers, memory: u64::MAX }
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    /// By device.
    pub groups: Vec<Group>,
    pub workers_of: Vec<Range<usize>>,
    /// By worker.
    pub device_of: Vec<usize>,
    /// The kind of the workers that take `join`, loops and streams from outside the pool.
    pub default_kind: usize,
}

impl Layout {
    pub fn new(groups: Vec<Group>, default_kind: usize) -> Self {
        let mut workers_of = Vec::new();
        let mut device_of = Vec::new();
        for (device, group) in groups.iter().enumerate() {
            let first = device_of.len();
            device_of.resize(first + group.workers, device);
            workers_of.push(first..device_of.len());
        }
        Self { groups, workers_of, device_of, default_kind }
    }

    #[inline]
    pub fn workers(&self) -> usize {
        self.device_of.len()
    }

    /// How many devices have workers.
    #[inline]
    pub fn hosts(&self) -> usize {
        self.groups.len()
    }

    pub fn kind_of_worker(&self, worker: usize) -> usize {
        self.groups[self.device_of[worker]].kind
    }

    pub fn is_of_default_kind(&self, worker: usize) -> bool {
        self.kind_of_worker(worker) == self.default_kind
    }
}
