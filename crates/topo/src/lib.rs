#![doc = include_str!("../README.md")]

mod builder;
mod cpu_set;
mod discover;
mod error;
#[cfg(feature = "hwloc")]
mod hwloc;
mod layout;
mod limits;
mod parts;
mod pci;
mod rank;
mod restrict;
mod summary;
mod sysfs;
mod topology;
mod xml;

pub use builder::Builder;
pub use cpu_set::{CpuId, CpuSet};
pub use discover::{cpus_of_process, process_cpus};
pub use error::Error;
pub use layout::{Layout, LayoutDevice, Split};
pub use limits::CgroupLimits;
pub use parts::{Cache, Core, CoreKind, Gpu, NumaNode, Package, RocmDevice, Vendor};
pub use pci::PciAddress;
pub use rank::{Divided, Launcher, LocalRank};
pub use summary::Summary;
pub use topology::Topology;
