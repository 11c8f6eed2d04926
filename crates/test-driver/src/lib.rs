//! A stand-in for `libcuda.so`, so that the real cudarc path runs in tests with no GPU.
//!
//! It keeps device memory on the host, interprets simple PTX, and runs each stream's work as late
//! as it can, in any order that the recorded events allow: a missing wait gives a wrong result.
//! It is never a back end of the product, and no timing comes from it.
//!
//! ```no_run
//! use cudarc::driver::{CudaContext, sys::CUresult};
//!
//! // In a #[test] function:
//! test_driver::Setup::new().devices(2).run(|driver| {
//!     assert_eq!(CudaContext::device_count(), Ok(2));
//!     driver.fail("cuStreamCreate", 0..1, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
//!     assert!(CudaContext::new(1).unwrap().new_stream().is_err());
//! });
//! ```
//!
//! Card `k` has a UUID of sixteen bytes `0xa0 + k` and the PCI bus `0xf0 - 0x10 * k`, so the bus
//! order is the reverse of the driver's. `CUDA_VISIBLE_DEVICES` takes numbers and `GPU-` prefixes.
#![cfg(target_os = "linux")]

mod control;
mod kernels;
mod nvml;
mod setup;

pub use control::Driver;
pub use kernels::{Kernels, mix};
pub use nvml::Nvml;
pub use setup::{Installed, Setup};
