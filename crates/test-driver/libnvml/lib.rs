//! A stand-in for `libnvidia-ml.so.1`, which `test_driver::Nvml` installs and describes.
//!
//! Each function keeps to NVML's reference manual in its types, its checks and its return codes.
#![allow(non_snake_case, reason = "these are NVML's names")]
#![allow(
    clippy::missing_safety_doc,
    reason = "as in NVML, a pointer is null or valid for what it is given for"
)]

mod machine;

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU32, Ordering};

use machine::Machine;

type Status = u32;
const SUCCESS: Status = 0;
const UNINITIALIZED: Status = 1;
const INVALID_ARGUMENT: Status = 2;
const NOT_SUPPORTED: Status = 3;
const NOT_FOUND: Status = 6;
const INSUFFICIENT_SIZE: Status = 7;
const DRIVER_NOT_LOADED: Status = 9;
const ARGUMENT_VERSION_MISMATCH: Status = 25;

const COMPUTE_MODE_DEFAULT: u32 = 0;
const COMPUTE_MODE_EXCLUSIVE_PROCESS: u32 = 3;
const TOPOLOGY_SYSTEM: u32 = 50;
const MOST_NVLINKS: u32 = 18;
/// The instance ids of a process on a card without MIG.
const NO_INSTANCE: u32 = u32::MAX;

/// A card's number plus 1, so that no handle is null.
type Device = usize;

/// Calls of `nvmlInit_v2` less calls of `nvmlShutdown`.
static USERS: AtomicU32 = AtomicU32::new(0);

/// `nvmlMemory_v2_t`.
#[repr(C)]
struct Memory {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

/// `nvmlProcessInfo_t`.
#[repr(C)]
struct ProcessInfo {
    pid: u32,
    used: u64,
    gpu_instance: u32,
    compute_instance: u32,
}

/// `nvmlPciInfo_t`.
#[repr(C)]
struct PciInfo {
    legacy_bus_id: [u8; 16],
    domain_bus_device: [u32; 3],
    ids: [u32; 2],
    bus_id: [u8; 32],
}

fn call(body: impl FnOnce(&Machine) -> Result<(), Status>) -> Status {
    match Machine::read().filter(|_| USERS.load(Ordering::Relaxed) > 0) {
        Some(machine) => body(&machine).err().unwrap_or(SUCCESS),
        None => UNINITIALIZED,
    }
}

fn card(machine: &Machine, device: Device) -> Result<usize, Status> {
    device.checked_sub(1).filter(|&card| card < machine.cards).ok_or(INVALID_ARGUMENT)
}

/// Writes a result. The caller's memory need not be initialised, so no reference to it is made.
unsafe fn put<T>(place: *mut T, value: T) -> Result<(), Status> {
    if place.is_null() {
        return Err(INVALID_ARGUMENT);
    }
    // SAFETY: it is not null, and so by the caller's promise it is valid.
    unsafe { place.write(value) };
    Ok(())
}

unsafe fn find(name: *const c_char, device: *mut Device, name_of: fn(usize) -> String) -> Status {
    call(|machine| {
        if name.is_null() {
            return Err(INVALID_ARGUMENT);
        }
        // SAFETY: it is not null, and so by the caller's promise it ends in NUL.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let card = (0..machine.cards).find(|&card| name_of(card).eq_ignore_ascii_case(&name));
        // SAFETY: the caller's promise.
        unsafe { put(device, card.ok_or(NOT_FOUND)? + 1) }
    })
}

/// With too little room, `count` is set to what is needed and nothing is listed.
unsafe fn list(processes: &[(u32, u64)], count: *mut u32, infos: *mut ProcessInfo) -> Result<(), Status> {
    // SAFETY: `count` is null, or holds how many entries `infos` has room for.
    let count = unsafe { count.as_mut() }.ok_or(INVALID_ARGUMENT)?;
    if std::mem::replace(count, processes.len() as u32) < processes.len() as u32 {
        return Err(INSUFFICIENT_SIZE);
    }
    if infos.is_null() && !processes.is_empty() {
        return Err(INVALID_ARGUMENT);
    }
    for (at, &(pid, used)) in processes.iter().enumerate() {
        let info = ProcessInfo { pid, used, gpu_instance: NO_INSTANCE, compute_instance: NO_INSTANCE };
        // SAFETY: `at` is below the count that the caller gave.
        unsafe { infos.add(at).write(info) };
    }
    Ok(())
}

fn padded<const LENGTH: usize>(text: &str) -> [u8; LENGTH] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}

fn far_end(machine: &Machine, device: Device, link: u32) -> Result<Option<usize>, Status> {
    let ends = machine.nvlinks(card(machine, device)?);
    match link {
        MOST_NVLINKS.. => Err(INVALID_ARGUMENT),
        _ if ends.is_empty() => Err(NOT_SUPPORTED),
        _ => Ok(ends.get(link as usize).copied()),
    }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> Status {
    if Machine::read().is_none_or(|machine| machine.cards == 0) {
        return DRIVER_NOT_LOADED;
    }
    USERS.fetch_add(1, Ordering::Relaxed);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> Status {
    let left = USERS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |users| users.checked_sub(1));
    left.map_or(UNINITIALIZED, |_| SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetCount_v2(count: *mut u32) -> Status {
    // SAFETY: the caller's promise.
    call(|machine| unsafe { put(count, machine.cards as u32) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: *mut Device) -> Status {
    // NVML numbers cards in the order of the bus, which here is the reverse of CUDA's.
    // SAFETY: the caller's promise.
    call(|machine| unsafe { put(device, machine.cards - card(machine, index as usize + 1)?) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, device: *mut Device) -> Status {
    // SAFETY: the caller's promise.
    unsafe { find(uuid, device, machine::uuid) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByPciBusId_v2(address: *const c_char, device: *mut Device) -> Status {
    // SAFETY: the caller's promise.
    unsafe { find(address, device, machine::address) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetUUID(device: Device, uuid: *mut u8, length: u32) -> Status {
    call(|machine| {
        const NEEDED: usize = 41;
        let text = padded::<NEEDED>(&machine::uuid(card(machine, device)?));
        // SAFETY: the caller's buffer has `length` bytes.
        if length as usize >= NEEDED { unsafe { put(uuid.cast(), text) } } else { Err(INSUFFICIENT_SIZE) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetMemoryInfo_v2(device: Device, memory: *mut Memory) -> Status {
    call(|machine| {
        let used: u64 = machine.processes(card(machine, device)?).map(|process| process.bytes).sum();
        // SAFETY: it is null, or a structure whose version the caller has set.
        let version = unsafe { memory.cast::<u32>().as_ref() }.copied().ok_or(INVALID_ARGUMENT)?;
        if version != size_of::<Memory>() as u32 | 2 << 24 {
            return Err(ARGUMENT_VERSION_MISMATCH);
        }
        // CUDA's total leaves out what the driver reserves, and NVML's does not.
        let (reserved, used) = (machine.memory / 64, used.min(machine.memory));
        let (total, free) = (machine.memory + reserved, machine.memory - used);
        // SAFETY: the caller's promise.
        unsafe { put(memory, Memory { version, total, reserved, free, used }) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetUtilizationRates(device: Device, rates: *mut [u32; 2]) -> Status {
    call(|machine| {
        let busy: u32 = machine.processes(card(machine, device)?).map(|process| process.busy).sum();
        // SAFETY: the caller's promise.
        unsafe { put(rates, [busy.min(100), 0]) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeMode(device: Device, mode: *mut u32) -> Status {
    call(|machine| {
        card(machine, device)?;
        let value = if machine.is_exclusive { COMPUTE_MODE_EXCLUSIVE_PROCESS } else { COMPUTE_MODE_DEFAULT };
        // SAFETY: the caller's promise.
        unsafe { put(mode, value) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    device: Device,
    count: *mut u32,
    infos: *mut ProcessInfo,
) -> Status {
    // SAFETY: the caller's promise.
    call(|machine| unsafe { list(&machine.listed(card(machine, device)?), count, infos) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetGraphicsRunningProcesses_v3(
    device: Device,
    count: *mut u32,
    infos: *mut ProcessInfo,
) -> Status {
    // SAFETY: the caller's promise.
    call(|machine| card(machine, device).and_then(|_| unsafe { list(&[], count, infos) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetMPSComputeRunningProcesses_v3(
    device: Device,
    count: *mut u32,
    infos: *mut ProcessInfo,
) -> Status {
    // SAFETY: the caller's promise.
    call(|machine| card(machine, device).and_then(|_| unsafe { list(&[], count, infos) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetTopologyCommonAncestor(a: Device, b: Device, level: *mut u32) -> Status {
    call(|machine| {
        // SAFETY: the caller's promise.
        card(machine, a).and(card(machine, b)).and_then(|_| unsafe { put(level, TOPOLOGY_SYSTEM) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetNvLinkState(device: Device, link: u32, is_active: *mut u32) -> Status {
    // SAFETY: the caller's promise.
    call(|machine| unsafe { put(is_active, far_end(machine, device, link)?.is_some().into()) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetNvLinkRemotePciInfo_v2(
    device: Device,
    link: u32,
    pci: *mut PciInfo,
) -> Status {
    call(|machine| {
        let far = far_end(machine, device, link)?.ok_or(NOT_SUPPORTED)?;
        let (address, domain_bus_device) = (machine::address(far), [0, machine::bus(far), 0]);
        let (legacy_bus_id, bus_id) = (padded(&address[4..]), padded(&address));
        // SAFETY: the caller's promise.
        unsafe { put(pci, PciInfo { legacy_bus_id, domain_bus_device, ids: [0; 2], bus_id }) }
    })
}
