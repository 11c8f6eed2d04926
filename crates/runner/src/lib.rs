#![doc = include_str!("../README.md")]

pub mod dask;
mod error;
pub mod gpu;
mod inspect;
pub mod launch;
mod map;
mod model;
mod run;
mod signals;
mod site;
pub mod slurm;

use host as machine;

use ::workflow;

use ledger::{files, state};

pub use backend;
pub use error::Error;
pub use inspect::{CleanOptions, Description, Inspection, Log, Standing, TaskStatus, TypeHistory, clean};
pub use map::{Map, MapItems, map};
pub use run::{
    Attempt, Cause, Cleaned, Details, Ending, Event, Failure, Options, Outcome, Overrides, Picture,
    PictureOptions, Planner, Reason, Selection, TaskResult, emulate, run,
};
pub use signals::Signals;
pub use site::{Hardware, Site, Target};
pub use state::Stored;
pub use state::runs::PastRun;
pub use workflow::TaskIndex;
