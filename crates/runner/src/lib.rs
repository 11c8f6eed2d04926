#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod clean;
mod emulate;
mod engine;
mod error;
mod events;
mod gpu;
mod inspect;
mod model;
mod options;
mod outcome;
mod run;
mod site;
mod sites;
mod source;

pub use backend::Bind;
pub use clean::{CleanOptions, awaited_files, clean};
pub use cores::waiting_slots;
pub use emulate::emulate;
pub use engine::{Engine, Planner, Policy, Summary, System};
pub use error::Error;
pub use events::{Attempt, Cause, Event, Failure};
pub use gpu::{GpuHistory, StoredProfiles};
pub use inspect::{CoresHistory, Description, Inspection, Log, Standing, TaskStatus, TypeHistory};
pub use ledger::state::StateLoader;
pub use ledger::state::record::Measurement;
pub use ledger::state::runs::PastRun;
pub use model::{Lesson, Model, Outline, Target, TaskInfo, kind_key, waiting_limit};
pub use options::{Helm, Options, PictureOptions, RunEngine};
pub use outcome::{Details, Ending, JOINED, Outcome, Picture, TaskResult};
pub use pipeline::Overrides;
pub use rerun::{Cleaned, Listing, ListingEntry, Reason, Selection, SetAside};
pub use run::{MemoryKills, PipelineSource, cancel_left_jobs, check_fit, run, task_result};
pub use site::Site;
pub use sites::{Hardware, SiteChoice};
pub use source::{
    Adopted, BatchSource, Finding, Halt, Launch, Outlook, Prepared, Round, Source, Stage, Start, Workload,
};
pub use supervise::Signals;
pub use workflow::Gathering;
