//! The exported functions. Their names, arguments and errors follow NVIDIA's headers.

/// Exports functions whose bodies hold the lock and return a `Result`, and which a test can
/// count and override.
macro_rules! export {
    ($(fn $name:ident($state:tt $(, $argument:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_mut)]
        unsafe extern "C" fn $name($(mut $argument: $type),*) -> Status {
            super::enter(stringify!($name), |$state| $body)
        }
    )*};
}

mod blas;
mod copies;
mod devices;
mod graphs;
mod kernels;
mod nvrtc;
mod streams;

use std::time::Duration;

use crate::state::{State, lock};
use crate::status::*;

/// Where the caller wants a result.
type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

fn put<T>(out: &mut Out<'_, T>, value: T) -> Result {
    out.as_mut().ok_or(INVALID_VALUE)?.write(value);
    Ok(())
}

/// Not a CUDA status: the call has done nothing yet, and must wait until the test resumes.
const PAUSED: Status = Status::MAX;

fn enter(symbol: &'static str, mut body: impl FnMut(&mut State) -> Result) -> Status {
    if let Some(status) = lock().script.intercept(symbol) {
        return status;
    }
    loop {
        let result = body(&mut lock());
        match result {
            Ok(()) => return 0,
            Err(PAUSED) => std::thread::sleep(Duration::from_millis(1)),
            Err(status) => return status,
        }
    }
}
