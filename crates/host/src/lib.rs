#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod gpus;

use std::path::PathBuf;

pub use gpus::{Gpu, GpuChoice};
use taskgraph::Machine;
use topo::{CpuSet, Layout, LayoutDevice, Split, Topology};

/// Which machine to use, and how much of it. The default is all that this process may use.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// An hwloc XML file to read in place of this machine, its limits and its driver.
    pub topology: Option<PathBuf>,
    /// Only these CPUs.
    pub cpus: Option<CpuSet>,
    /// Only these GPUs.
    pub gpus: GpuChoice,
    /// At most this many busy cores.
    pub jobs: Option<usize>,
    /// At most this many bytes of RAM.
    pub memory: Option<u64>,
    /// How CPUs are divided into devices.
    pub split: Split,
}

/// Why the machine that was asked for cannot be had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The topology cannot be read, or lacks a CPU that was asked for.
    #[error(transparent)]
    Topology(#[from] topo::Error),
    /// The GPUs that were asked for are not there, or cannot be used.
    #[error("{0}")]
    Gpus(String),
}

/// A machine's CPUs and selected GPUs.
#[derive(Clone, Debug)]
pub struct Host {
    wanted: Wanted,
    layout: Layout,
    gpus: Vec<Gpu>,
    visible_gpus: usize,
    warnings: Vec<String>,
}

impl Host {
    /// Finds the machine, and narrows it as asked.
    ///
    /// # Errors
    ///
    /// If the topology cannot be read, or CPUs or GPUs are asked for that cannot be used.
    pub fn discover(wanted: &Wanted) -> Result<Self, Error> {
        if let Some(path) = &wanted.topology {
            return Self::described(Topology::from_xml_file(path)?, wanted);
        }
        let topology = narrow(Topology::discover()?, wanted)?;
        let found = if wanted.gpus.is_none() { gpus::Found::default() } else { gpus::of_driver(&topology) };
        Self::select(&topology, found, wanted)
    }

    /// The machine that `topology` describes, narrowed as asked. All its GPUs count.
    ///
    /// # Errors
    ///
    /// If CPUs or GPUs are asked for that it lacks.
    pub fn described(topology: Topology, wanted: &Wanted) -> Result<Self, Error> {
        let topology = narrow(topology, wanted)?;
        Self::select(&topology, gpus::of_topology(&topology), wanted)
    }

    fn select(topology: &Topology, found: gpus::Found, wanted: &Wanted) -> Result<Self, Error> {
        let visible_gpus = found.count();
        let (gpus, warnings) = found.select(&wanted.gpus).map_err(Error::Gpus)?;
        let cpus = Layout::new(topology, wanted.split);
        let layout = gpus.iter().fold(cpus, |layout, gpu| layout.with_gpu(gpu.pci, gpu.memory));
        Ok(Self { wanted: wanted.clone(), layout, gpus, visible_gpus, warnings })
    }

    /// A later discovery of this machine, narrowed as the first was.
    ///
    /// # Errors
    ///
    /// If CPUs were asked for that it lacks now.
    pub fn narrow(&self, later: Topology) -> Result<Topology, Error> {
        narrow(later, &self.wanted)
    }

    /// The machine to plan for.
    pub fn machine(&self) -> Machine {
        self.layout.machine()
    }

    /// The CPUs, and the position in [`gpus`](Self::gpus), behind each device of the machine.
    pub fn devices(&self) -> &[LayoutDevice] {
        self.layout.devices()
    }

    /// The CPUs and memory that may be used.
    pub fn topology(&self) -> &Topology {
        self.layout.topology()
    }

    /// The selected GPUs: `gpu0`, `gpu1` and so on.
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// How many GPUs there were to select from.
    pub fn visible_gpus(&self) -> usize {
        self.visible_gpus
    }

    /// The variables that show a command just the GPUs at these positions, in this order.
    /// With no positions they hide every GPU.
    pub fn gpu_env(&self, positions: &[usize]) -> Vec<(&'static str, String)> {
        gpus::environment(self.topology(), &Vec::from_iter(positions.iter().map(|&at| &self.gpus[at])))
    }

    /// What the user should hear, such as why a driver gave no GPUs.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

fn narrow(mut topology: Topology, wanted: &Wanted) -> Result<Topology, Error> {
    if let Some(cpus) = &wanted.cpus {
        topology = topology.restrict(cpus)?;
    }
    if let Some(jobs) = wanted.jobs {
        topology = topology.limit_parallelism(jobs);
    }
    if let Some(bytes) = wanted.memory {
        topology = topology.limit_memory(bytes);
    }
    Ok(topology)
}
