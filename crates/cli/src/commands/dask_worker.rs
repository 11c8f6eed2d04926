//! `hetsched dask-worker`, which `run --dask` has each worker run.

use std::process::ExitCode;

use crate::exit::Outcome;

pub fn main() -> Outcome {
    dask::serve().map_err(runner::Error::from)?;
    Ok(ExitCode::SUCCESS)
}
