//! The calls into the driver. They do not go through cudarc, which panics on a missing library or
//! symbol, and whose enum of error codes a newer driver can exceed.

use std::ffi::{CStr, c_char, c_int};

use libloading::Library;

use super::{CudaDevice, library};
use crate::Error;

type Status = u32;
const SUCCESS: Status = 0;
const NO_DEVICE: Status = 100;

const COMPUTE_MODE: c_int = 20;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const COMPUTE_MODE_PROHIBITED: u32 = 2;

/// Calls a function of the driver. Every argument must have the type that `cuda.h` gives it, and
/// be a plain value or point to a live local.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($function);
        // SAFETY: these functions only write their results, within the sizes given, and keep no pointer.
        let status = unsafe { $driver.get::<unsafe extern "C" fn($($type),*) -> Status>(name).map(|function| function($($argument),*)) };
        check($driver, name, status.ok())
    }};
}

/// There is no status if the library lacks the function.
fn check(driver: &Library, function: &str, status: Option<Status>) -> Result<(), Error> {
    match status {
        Some(SUCCESS) => Ok(()),
        Some(NO_DEVICE) => Err(Error::NoDevices),
        Some(status) => Err(Error::Driver(format!("{function} failed with {}", name_of(driver, status)))),
        None => Err(Error::Driver(format!("its library lacks {function}, so it may be a stub"))),
    }
}

fn name_of(driver: &Library, status: Status) -> String {
    type Lookup = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;
    let mut name = std::ptr::null();
    // SAFETY: this is the function's type, and where it succeeds it gives a static C string.
    unsafe {
        match driver.get::<Lookup>("cuGetErrorName").is_ok_and(|lookup| lookup(status, &mut name) == SUCCESS)
            && !name.is_null()
        {
            true => CStr::from_ptr(name).to_string_lossy().into_owned(),
            false => format!("CUDA error {status}"),
        }
    }
}

pub(super) fn devices() -> Result<Vec<CudaDevice>, Error> {
    let driver = library::driver().ok_or(Error::NoDriver)?;
    let mut count = 0;
    match call!(driver, cuInit(0 => u32)) {
        Err(Error::NoDevices) => {}
        started => started.and_then(|()| call!(driver, cuDeviceGetCount(&mut count => *mut c_int)))?,
    }
    (0..count).map(|ordinal| describe(driver, ordinal)).collect()
}

fn describe(driver: &Library, ordinal: c_int) -> Result<CudaDevice, Error> {
    let (mut device, mut memory) = (0, 0);
    call!(driver, cuDeviceGet(&mut device => *mut c_int, ordinal => c_int))?;
    call!(driver, cuDeviceTotalMem_v2(&mut memory => *mut usize, device => c_int))?;
    let attribute = |attribute| {
        let mut value = 0;
        call!(driver, cuDeviceGetAttribute(&mut value => *mut c_int, attribute => c_int, device => c_int))
            .map(|()| value as u32)
    };
    let uuid = uuid(driver, device)?;
    Ok(CudaDevice {
        ordinal: ordinal as usize,
        name: text(|buffer, size| call!(driver, cuDeviceGetName(buffer => *mut c_char, size => c_int, device => c_int)))?,
        memory: memory as u64,
        visible_id: uuid.clone(),
        uuid,
        pci: text(|buffer, size| call!(driver, cuDeviceGetPCIBusId(buffer => *mut c_char, size => c_int, device => c_int)))?.to_lowercase(),
        compute_capability: (attribute(COMPUTE_CAPABILITY_MAJOR)?, attribute(COMPUTE_CAPABILITY_MINOR)?),
        is_prohibited: attribute(COMPUTE_MODE)? == COMPUTE_MODE_PROHIBITED,
    })
}

fn text(fill: impl FnOnce(*mut c_char, c_int) -> Result<(), Error>) -> Result<String, Error> {
    let mut buffer = [0u8; 256];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as c_int - 1)?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned())
}

/// The older call gives the card's UUID. The newer, from CUDA 11.4, gives a MIG instance its own.
fn uuid(driver: &Library, device: c_int) -> Result<String, Error> {
    let mut card = [0; 16];
    call!(driver, cuDeviceGetUuid(&mut card => *mut [u8; 16], device => c_int))?;
    let mut own = card;
    // SAFETY: the symbol is not used.
    if unsafe { driver.get::<unsafe extern "C" fn()>("cuDeviceGetUuid_v2") }.is_ok() {
        call!(driver, cuDeviceGetUuid_v2(&mut own => *mut [u8; 16], device => c_int))?;
    }
    let prefix = if own == card { "GPU" } else { "MIG" };
    let hex = format!("{:032x}", u128::from_be_bytes(own));
    Ok([prefix, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
