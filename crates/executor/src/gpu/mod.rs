//! Tasks on CUDA GPUs. Add them with [`TaskMut::gpu`](crate::TaskMut::gpu) and
//! [`Graph::add_gpu`](crate::Graph::add_gpu).
// `README.md` in this folder explains how the parts fit.

mod blocks;
mod body;
mod buffers;
mod context;
mod copiers;
mod devices;
mod fault;
mod feeder;
mod handle;
mod link;
mod location;
mod mail;
mod module;
mod pieces;
mod pinned;
mod program;
mod replay;
mod session;
mod store;
mod streams;
mod stretch;
mod timer;
mod transfers;
mod view;

pub use cudarc;

pub(crate) use self::body::GraphSide;
pub(crate) use self::devices::{Gpus, Options};
use self::fault::Fault;
pub use self::handle::Gpu;
pub use self::module::Module;
pub(crate) use self::session::{Cache, Session};
pub use self::view::{Element, GpuAccess, GpuView};

/// All that a shared buffer has only for GPUs.
pub(crate) type SharedSide = std::sync::Arc<pieces::Pieces>;

/// Memory that this many runs in a row have not used goes back to the driver, unless a resident handle has it.
const KEEP_FOR_RUNS: u64 = 8;

/// No user code runs under these locks, so a panic cannot leave one half updated.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
