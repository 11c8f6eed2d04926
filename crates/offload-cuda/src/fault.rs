//! The driver's errors as faults.

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;
use offload::Fault;

pub fn during(action: &'static str) -> impl Fn(DriverError) -> Fault {
    move |error| {
        // cudarc would crash on printing a code that it does not know.
        let source = stream_pool::printable(error.into());
        if source.is::<DriverError>() {
            let is_out_of_memory = error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY;
            Fault::with_source(action, format!("{:?}", error.0), Some(source), is_out_of_memory)
        } else {
            Fault::new(action, source)
        }
    }
}
