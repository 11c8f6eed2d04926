//! How work, errors and Ctrl-C cross between Python and Rust.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// How soon Ctrl-C is noticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);
/// As much as a program's main thread has.
const STACK_BYTES: usize = 8 << 20;

pyo3::create_exception!(
    hetsched,
    InputError,
    PyValueError,
    "A graph, machine, pipeline or option is not valid."
);

pub fn bad_input(error: impl Display) -> PyErr {
    InputError::new_err(error.to_string())
}

/// Does `work` on a thread of its own, while the caller releases the GIL and lets Python handle signals.
///
/// If a handler raises, as Ctrl-C's does, the call ends at once and sets the flag that `work` is given.
/// A panic becomes a `RuntimeError`.
pub fn in_background<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (abandoned, (sender, receiver)) = (Arc::new(AtomicBool::new(false)), channel());
    let flag = abandoned.clone();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(work(&flag))))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err(
                        "hetsched met a bug; standard error has the details",
                    ));
                }
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                    .inspect_err(|_| abandoned.store(true, Ordering::Relaxed))?,
            }
        }
    })
}
