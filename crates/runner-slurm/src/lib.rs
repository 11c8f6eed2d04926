#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod backend;
mod caller;
mod client;
mod cluster;
mod earlier;
mod ending;
mod exits;
mod fault;
mod folder;
mod node;
mod packing;
mod partitions;
mod pending;
mod pool;
mod records;
mod request;
mod setbacks;
mod vacancy;
mod waits;

pub use self::backend::SlurmBackend;
pub use self::cluster::Cluster;
pub use self::earlier::{EarlierJobs, Stage, survey};
pub use self::node::serve;
pub use self::records::SUBCOMMAND;
