//! The system calls. Masks are sized by hand because `cpu_set_t` stops at 1,024 CPUs.

use std::ffi::{c_int, c_ulong};
use std::io;
use std::os::unix::process::CommandExt;
use std::os::unix::thread::JoinHandleExt;
use std::process::Command;
use std::thread::JoinHandle;

use topo::{CpuId, CpuSet};

use crate::Error;

const MASK_WORDS: usize = (CpuId::MAX.0 / c_ulong::BITS) as usize + 1;
const MPOL_PREFERRED: c_int = 1;
const MPOL_LOCAL: c_int = 4;
const MPOL_PREFERRED_MANY: c_int = 5;

/// The thread behind a handle, or the calling one.
fn pthread<T>(thread: Option<&JoinHandle<T>>) -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    thread.map_or_else(|| unsafe { libc::pthread_self() }, |handle| handle.as_pthread_t() as libc::pthread_t)
}

pub fn get<T>(thread: Option<&JoinHandle<T>>) -> Result<CpuSet, Error> {
    let mut mask = [0; MASK_WORDS];
    // SAFETY: the thread is the caller, or its borrowed handle keeps it from being joined or
    // detached. The size is that of `mask`.
    match unsafe {
        libc::pthread_getaffinity_np(pthread(thread), size_of_val(&mask), mask.as_mut_ptr().cast())
    } {
        0 => Ok(CpuSet::from_mask(&mask)),
        code => Err(Error::Os { action: "read a binding", source: io::Error::from_raw_os_error(code) }),
    }
}

/// Asks for `cpus`. The kernel may grant only some, or if it allows none, keep the old binding.
pub fn request<T>(thread: Option<&JoinHandle<T>>, cpus: &CpuSet) -> Result<(), Error> {
    let mask = cpus.to_mask();
    // SAFETY: as in `get`.
    match unsafe { libc::pthread_setaffinity_np(pthread(thread), size_of_val(&*mask), mask.as_ptr().cast()) }
    {
        0 | libc::EINVAL => Ok(()),
        code => Err(Error::Os { action: "bind a thread", source: io::Error::from_raw_os_error(code) }),
    }
}

pub fn bind_on_start(command: &mut Command, cpus: &CpuSet) -> Result<(), Error> {
    let wanted = cpus.to_mask();
    let bind = move || {
        let mut granted: [c_ulong; MASK_WORDS] = [0; MASK_WORDS];
        // SAFETY: each size is that of the buffer beside it.
        let failed = unsafe {
            libc::sched_setaffinity(0, size_of_val(&*wanted), wanted.as_ptr().cast()) != 0
                || libc::sched_getaffinity(0, size_of_val(&granted), granted.as_mut_ptr().cast()) != 0
        };
        match failed {
            true => Err(io::Error::last_os_error()),
            false if granted.starts_with(&wanted) => Ok(()),
            false => Err(io::Error::from_raw_os_error(libc::EINVAL)),
        }
    };
    // SAFETY: between fork and exec the closure makes only system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(bind) };
    Ok(())
}

pub fn prefer_nodes(nodes: &CpuSet) -> Result<(), Error> {
    set_preferred(&nodes.to_mask()).map_err(|source| Error::Os { action: "prefer local memory", source })
}

pub fn prefer_nodes_on_start(command: &mut Command, nodes: &CpuSet) {
    let mask = nodes.to_mask();
    // SAFETY: `set_preferred` makes only system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(move || set_preferred(&mask).or(Ok(()))) };
}

fn set_preferred(nodes: &[c_ulong]) -> io::Result<()> {
    let mut mode: c_int = 0;
    // SAFETY: the kernel writes one `c_int`, and is given no mask or address.
    let status =
        unsafe { libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, 0_usize, 0_usize, 0_usize, 0_usize) };
    // Flags are in the high bits. An earlier preference gives way, since it may be an outer launcher's.
    if status == 0
        && ![libc::MPOL_DEFAULT, MPOL_PREFERRED, MPOL_PREFERRED_MANY, MPOL_LOCAL].contains(&(mode & 0xff))
    {
        return Ok(());
    }
    let set = |mode: c_int, mask: &[c_ulong]| {
        // The kernel reads one bit fewer than it is told.
        let bits = mask.len() * c_ulong::BITS as usize + 1;
        // SAFETY: the kernel reads `bits - 1` bits from `mask`, which holds that many.
        let status = unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), bits) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    match nodes.iter().map(|word| word.count_ones()).sum() {
        1u32 => set(MPOL_PREFERRED, nodes),
        // Before Linux 5.15 only one node can be preferred. The running CPU's is among those wanted.
        _ => set(MPOL_PREFERRED_MANY, nodes).or_else(|_| set(MPOL_LOCAL, &[0])),
    }
}
