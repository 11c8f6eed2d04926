//! Reading cards through NVML, which is loaded when it is first needed.

use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use topo::Vendor;

use super::policy::{Links, Reading};
use host::Gpu;

/// `NVML_NVLINK_MAX_LINKS`.
const MOST_NVLINKS: u32 = 18;
/// One NVLink counts for more than the nearest path over PCIe.
const NVLINK_WORTH: u32 = 10;

/// A process with a context on a card. In a container, its id may be one from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process {
    pub pid: u32,
    pub bytes: Option<u64>,
    /// Whether it has a context of its own for computing.
    pub computes: bool,
}

#[derive(Debug)]
pub(super) struct Meter(Nvml);

impl Meter {
    /// The error says why there is no NVML.
    pub fn open() -> Result<Self, String> {
        Nvml::init().map(Self).map_err(|error| format!("NVML cannot be used ({})", explain(&error)))
    }

    fn device(&self, gpu: &Gpu) -> Result<Device<'_>, NvmlError> {
        self.0.device_by_uuid(gpu.identity())
    }

    /// A card as it is now, with no process tied to a task yet, and its processes.
    pub fn read(&self, gpu: &Gpu) -> Result<(Reading, Vec<Process>), String> {
        if gpu.vendor != Vendor::Nvidia {
            return Err(format!("NVML does not know {} cards", gpu.vendor));
        }
        let failed = |error| format!("NVML cannot read {} ({})", gpu.identity(), explain(&error));
        let device = self.device(gpu).map_err(failed)?;
        let memory = device.memory_info().map_err(failed)?;
        let usable = memory.total.saturating_sub(memory.reserved);
        // MIG instances and some containers give none of the rest.
        let mut reading = Reading {
            memory: usable,
            used: usable.saturating_sub(memory.free),
            busy: device.utilization_rates().ok().map(|rates| f64::from(rates.gpu) / 100.0),
            takes_one_process: device.compute_mode().is_ok_and(|mode| mode != ComputeMode::Default),
            ..Reading::default()
        };
        // The first list has MPS's server, and may lack its clients.
        let lists = [
            (device.running_compute_processes(), true),
            (device.mps_running_compute_processes(), false),
            (device.running_graphics_processes(), false),
        ];
        let mut processes = Vec::new();
        for (listed, computes) in lists {
            processes.extend(listed.into_iter().flatten().map(|process| {
                let bytes = match process.used_gpu_memory {
                    UsedGpuMemory::Used(bytes) => Some(bytes),
                    UsedGpuMemory::Unavailable => None,
                };
                Process { pid: process.pid, bytes, computes }
            }));
        }
        // One that both computes and draws is in two lists, with all its memory in each.
        processes.sort_by_key(|process| process.pid);
        processes.dedup_by_key(|process| process.pid);
        if gpu.is_numa_node {
            reading.used = processes.iter().filter_map(|process| process.bytes).sum();
        }
        Ok((reading, processes))
    }

    /// How well each two cards are linked. An NVSwitch links all alike, and so does not count.
    pub fn links(&self, gpus: &[Gpu]) -> Links {
        let far_ends = |gpu| {
            let Ok(device) = self.device(gpu) else { return Vec::new() };
            let links = (0..MOST_NVLINKS).map(|link| device.link_wrapper_for(link));
            let ends = links
                .filter(|link| link.is_active().unwrap_or(false))
                .flat_map(|link| link.remote_pci_info());
            ends.filter_map(|end| self.0.device_by_pci_bus_id(end.bus_id).and_then(|far| far.uuid()).ok())
                .collect()
        };
        let far_ends: Vec<Vec<String>> = gpus.iter().map(far_ends).collect();
        Links::new(gpus.len(), |a, b| {
            let nvlinks = far_ends[a].iter().filter(|&uuid| *uuid == gpus[b].identity()).count() as u32;
            nvlinks * NVLINK_WORTH + self.nearness_over_pcie(&gpus[a], &gpus[b]).unwrap_or(0)
        })
    }

    #[cfg(target_os = "linux")]
    fn nearness_over_pcie(&self, a: &Gpu, b: &Gpu) -> Result<u32, NvmlError> {
        use nvml_wrapper::enum_wrappers::device::TopologyLevel;
        Ok(match self.device(a)?.topology_common_ancestor(self.device(b)?)? {
            TopologyLevel::Internal => 5,
            TopologyLevel::Single => 4,
            TopologyLevel::Multiple => 3,
            TopologyLevel::HostBridge => 2,
            TopologyLevel::Node => 1,
            TopologyLevel::System => 0,
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn nearness_over_pcie(&self, _: &Gpu, _: &Gpu) -> Result<u32, NvmlError> {
        Err(NvmlError::NotSupported)
    }
}

/// How well each two cards are linked. Without NVML, those near the same CPUs count as closer.
pub(super) fn links(meter: Option<&Meter>, gpus: &[Gpu]) -> Links {
    let by_cpus = || Links::new(gpus.len(), |a, b| u32::from(gpus[a].near == gpus[b].near));
    meter.map_or_else(by_cpus, |meter| meter.links(gpus))
}

/// How well each two of this machine's cards are linked.
pub fn measure_links(gpus: &[Gpu]) -> Links {
    if gpus.is_empty() {
        return Links::default();
    }
    links(Meter::open().ok().as_ref(), gpus)
}

fn explain(error: &NvmlError) -> String {
    match error {
        NvmlError::LibloadingError(cause) => cause.to_string(),
        other => other.to_string(),
    }
}
