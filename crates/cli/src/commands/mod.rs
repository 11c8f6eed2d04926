//! One module per subcommand: its `Args` and its `main`.

pub mod cancel;
pub mod check;
pub mod clean;
pub mod completions;
pub mod convert;
pub mod dask_worker;
pub mod explain;
pub mod gc;
pub mod history;
pub mod init;
pub mod launch;
pub mod logs;
pub mod map;
pub mod plan;
pub mod queue;
pub mod results;
pub mod run;
pub mod schema;
pub mod slurm_job;
pub mod status;
pub mod topo;
pub mod wait;
