//! The things a machine is made of. Each lists only the CPUs that are allowed.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CpuSet, PciAddress};

/// A processor socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Package {
    /// The operating system's number for it.
    pub id: u32,
    /// Its hardware threads.
    pub cpus: CpuSet,
}

/// A bank of memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NumaNode {
    /// The operating system's number for it.
    pub id: u32,
    /// The hardware threads local to it. There may be none.
    pub cpus: CpuSet,
    /// Its size in bytes.
    pub memory: Option<u64>,
    /// The relative latency to each node, by id, where known. By convention a node is 10 from itself.
    pub distances: BTreeMap<u32, u32>,
    /// Whether it is a GPU's own memory, which Linux shows as a node on POWER9 and Grace machines.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gpu_memory: bool,
}

/// A data or unified cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cache {
    /// 1 for the level nearest the core.
    pub level: u8,
    /// Its size.
    pub bytes: Option<u64>,
    /// The hardware threads that share it.
    pub cpus: CpuSet,
}

/// A physical core. Its lowest CPU identifies it, since the firmware's core numbers repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Core {
    /// Its hardware threads.
    pub cpus: CpuSet,
    /// Its highest clock rate.
    pub max_mhz: Option<u32>,
}

/// Cores of one design and about one speed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CoreKind {
    /// Their hardware threads.
    pub cpus: CpuSet,
    /// The highest clock rate among them.
    pub max_mhz: Option<u32>,
    /// The kernel's estimate of their speed, on which the machine's fastest core scores 1024.
    pub capacity: Option<u32>,
    /// The design, such as `IntelAtom`.
    pub name: Option<String>,
}

/// Who made a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Vendor {
    /// NVIDIA.
    Nvidia,
    /// AMD.
    Amd,
    /// Intel.
    Intel,
}

impl Vendor {
    /// The maker of a PCI function, if it is a GPU. Other makers' display chips only drive a
    /// server's console, and these makers' other classes are switches, bridges and sound.
    pub(crate) fn of_gpu(class: u16, vendor: u16) -> Option<Self> {
        const DISPLAY: u16 = 0x03;
        const ACCELERATOR: u16 = 0x12;
        match (class >> 8, vendor) {
            (DISPLAY | ACCELERATOR, 0x10de) => Some(Self::Nvidia),
            (DISPLAY | ACCELERATOR, 0x1002) => Some(Self::Amd),
            (DISPLAY | ACCELERATOR, 0x8086) => Some(Self::Intel),
            _ => None,
        }
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Intel => "Intel",
        })
    }
}

/// A GPU on the PCI bus. Whether this process can use it is for its driver to say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Its address.
    pub pci: PciAddress,
    /// Its maker.
    pub vendor: Vendor,
    /// Its model.
    pub name: Option<String>,
    /// Its identifier, such as `GPU-d3977428-...`.
    pub uuid: Option<String>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
    /// The hardware threads local to it. There may be none.
    pub cpus: CpuSet,
    /// `cpus`, or if there are none, the nearest CPUs that are allowed. Never empty.
    pub nearest_cpus: CpuSet,
    /// What ROCm makes of an AMD card, where that is known: one device, or one for each partition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rocm_devices: Vec<RocmDevice>,
}

impl Gpu {
    pub(crate) fn new(pci: PciAddress, vendor: Vendor, cpus: CpuSet) -> Self {
        let (nearest_cpus, rocm_devices) = (cpus.clone(), Vec::new());
        Self { pci, vendor, name: None, uuid: None, memory: None, cpus, nearest_cpus, rocm_devices }
    }
}

/// An AMD card, or a partition of one, as ROCm lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RocmDevice {
    /// Its number in `ROCR_VISIBLE_DEVICES`.
    pub number: u32,
    /// Its identifier, such as `GPU-0a7c19da329a2b8c`. A card's partitions may all have the same.
    pub uuid: Option<String>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
}

impl RocmDevice {
    /// ROCm matches all 16 digits, while hwloc leaves out leading zeros.
    pub(crate) fn uuid_of(id: u64) -> String {
        format!("GPU-{id:016x}")
    }
}
