//! `hetsched._native`: conversions between Python's values and ours. The public API is in `python/hetsched`.

#![cfg(feature = "extension-module")]
#![forbid(unsafe_code)]

mod arrays;
mod boundary;
mod input;
mod planning;

#[pyo3::pymodule]
mod _native {
    use hetsched::{affinity, formats, topo};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::boundary::InputError;
    use crate::boundary::{bad_input, in_background};
    #[pymodule_export]
    use crate::input::{Document, Machine};
    #[pymodule_export]
    use crate::planning::{Plan, Problem};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// A time with its unit, in seconds.
    #[pyfunction]
    fn seconds(text: &str) -> PyResult<f64> {
        formats::units::seconds(text).map_err(bad_input)
    }

    /// The same file in TOML.
    #[pyfunction]
    fn json_to_toml(py: Python<'_>, text: String) -> PyResult<String> {
        in_background(py, move |_| {
            let value: toml::Table = serde_json::from_str(&text).map_err(bad_input)?;
            toml::to_string(&value).map_err(bad_input)
        })
    }

    /// Whether torchrun, srun, mpirun or the like started this process.
    #[pyfunction]
    fn has_launcher() -> PyResult<bool> {
        Ok(topo::LocalRank::from_env().map_err(bad_input)?.is_some())
    }

    /// Makes the calling thread's new pages come from the NUMA nodes of these CPUs, where the system allows it.
    #[pyfunction]
    fn prefer_local_memory(cpus: Vec<u32>) {
        if let Ok(topology) = topo::Topology::discover() {
            let _ = affinity::prefer_local_memory(&topology, &cpus.into_iter().collect());
        }
    }
}
