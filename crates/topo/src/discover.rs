//! The machine that this process runs on.

use std::path::Path;
use std::sync::OnceLock;

use crate::limits::Limits;
use crate::topology::Parts;
use crate::{CpuSet, Error, Topology, sysfs};

impl Topology {
    /// Finds what this process may use: the online CPUs that are in [`process_cpus`] and in its
    /// cgroup's CPU set, with the cgroup's CPU quota and memory limit.
    ///
    /// # Errors
    ///
    /// If the system's description is inconsistent, or hwloc fails.
    pub fn discover() -> Result<Self, Error> {
        Limits::read(Path::new("/"), Some(process_cpus().clone())).apply(hardware()?)
    }

    /// As [`discover`](Self::discover), with the main thread's mask as it is now. The kernel changes that mask
    /// when CPUs go offline or come back, and when the cgroup's CPU set changes.
    ///
    /// # Errors
    ///
    /// As for [`discover`](Self::discover).
    pub fn discover_again() -> Result<Self, Error> {
        Limits::read(Path::new("/"), cpus_of_process(std::process::id())).apply(hardware()?)
    }

    /// Finds everything that is online, whatever this process may use. Processes that are bound
    /// differently all get the same answer.
    ///
    /// # Errors
    ///
    /// As for [`discover`](Self::discover).
    pub fn discover_installed() -> Result<Self, Error> {
        hardware()?.finish(None, None)
    }

    /// Reads the `sys` and `proc` folders under `root`, which is `/` for this machine. The mask and
    /// cgroups are those of `proc/self` there.
    ///
    /// # Errors
    ///
    /// If `sys/devices/system/cpu/online` cannot be read, or no CPU is allowed.
    pub fn from_sysfs(root: impl AsRef<Path>) -> Result<Self, Error> {
        let root = root.as_ref();
        Limits::read(root, sysfs::status_list(root, "Cpus_allowed_list")).apply(sysfs::read(root)?)
    }
}

/// A sandbox may have no sysfs, and other systems never do.
#[cfg(not(feature = "hwloc"))]
fn hardware() -> Result<Parts, Error> {
    Ok(sysfs::read(Path::new("/")).unwrap_or_else(|_| Parts::new(process_cpus().clone())))
}

#[cfg(feature = "hwloc")]
fn hardware() -> Result<Parts, Error> {
    crate::hwloc::read()
}

/// The process's affinity mask, as it was at the first call.
///
/// Linux has a mask per thread and none for the process, so this is the main thread's. The
/// `affinity` crate calls this before it pins anything; call it before pinning the main thread
/// by other means.
pub fn process_cpus() -> &'static CpuSet {
    static CPUS: OnceLock<CpuSet> = OnceLock::new();
    CPUS.get_or_init(|| {
        let count = || std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
        cpus_of_process(std::process::id()).unwrap_or_else(|| (0..count()).collect())
    })
}

/// The present affinity mask of a process's main thread, if there is such a process and this is Linux.
pub fn cpus_of_process(pid: u32) -> Option<CpuSet> {
    main_thread_mask(pid.try_into().ok().filter(|&pid| pid > 0)?)
}

#[cfg(target_os = "linux")]
fn main_thread_mask(pid: i32) -> Option<CpuSet> {
    let mut mask = CpuSet::from(crate::CpuId::MAX).to_mask();
    mask.fill(0);
    // SAFETY: the size is that of `mask`, which is alive and borrowed by nothing else.
    let status = unsafe { libc::sched_getaffinity(pid, size_of_val(&*mask), mask.as_mut_ptr().cast()) };
    (status == 0).then(|| CpuSet::from_mask(&mask))
}

#[cfg(not(target_os = "linux"))]
fn main_thread_mask(_: i32) -> Option<CpuSet> {
    None
}
