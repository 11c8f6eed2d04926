//! All that the rest of the crate needs from a GPU's driver.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use handles::HandleId;
use pool::Cause;
use taskgraph::{Link, TaskId};

use crate::calls::Tasks;
use crate::fault::Fault;
use crate::stretch::Stretch;

/// One GPU, as its feeder's thread drives it. Only [`halt`](Self::halt) and [`doze`](Self::doze) may wait for the GPU.
///
/// Work is queued on numbered streams, each of which runs in order. The methods with default bodies are for
/// what a driver may lack.
pub trait Driver: Sized + 'static {
    /// As `device_select::Backend` has it.
    const NAME: &'static str;
    const QUEUES: Queues;
    /// The seconds of work that are queued at most, since a launch that becomes ready cannot overtake them.
    const BACKLOG: f32;
    /// Short tasks are timed one in this many.
    const SAMPLED: u32;
    /// What the driver calls a lack of memory.
    const OUT_OF_MEMORY: &'static str;
    /// Whether its GPUs wait for each other's events, and copy each other's blocks.
    const HAS_PEERS: bool = false;
    /// Whether it copies from and to pinned memory with no staging.
    const COPIES_PINNED: bool = false;
    /// Whether it has [`replay`](Self::replay).
    const REPLAYS: bool = false;

    /// Device memory. It is dropped only when no work uses it.
    type Block: Send + Sync + 'static;
    type Staging: Staging;
    /// A point in a stream's work.
    type Event: Send + Sync + 'static;
    /// A reading of the GPU's clock, at a point in a stream's work.
    type Stamp;
    /// What a body receives.
    type Gpu<'a>;

    fn allocate(&mut self, bytes: usize) -> Result<Self::Block, Fault>;

    fn allocate_staging(&mut self, direction: Direction, bytes: usize) -> Result<Self::Staging, Fault>;

    /// Queues a copy between the host and some bytes of a block.
    ///
    /// # Safety
    ///
    /// Both ends have that many bytes, and live until the copy has run.
    unsafe fn copy(
        &mut self,
        direction: Direction,
        stream: usize,
        host: HostEnd<'_, Self::Staging>,
        block: &Self::Block,
        bytes: Range<usize>,
    ) -> Result<(), Fault>;

    /// Queues a copy of some bytes of another GPU's block to the same place in one's own.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    unsafe fn copy_from_peer(
        &mut self,
        _stream: usize,
        _from: &Self::Block,
        _to: &Self::Block,
        _bytes: Range<usize>,
    ) -> Result<(), Fault> {
        Err(Fault::new("copy data from another GPU", "the driver has no way to"))
    }

    /// An event for a stream's work so far. It may be made of a `spare` one, which has completed.
    fn record(&mut self, stream: usize, spare: Option<Self::Event>) -> Result<Self::Event, Fault>;

    /// Makes a stream's later work wait for the event of another stream, or of a peer.
    fn wait(&mut self, stream: usize, event: &Self::Event) -> Result<(), Fault>;

    fn is_complete(&mut self, event: &Self::Event) -> Result<bool, Fault>;

    /// Sends off any work that the driver has been collecting. It may keep that if more is coming.
    fn flush(&mut self, _more_is_coming: bool) -> Result<(), Fault> {
        Ok(())
    }

    /// Where polling would take CPU time from the GPU's work: waits a moment for that to end, and returns true.
    fn doze(&mut self) -> bool {
        false
    }

    /// After a failed call: blocks until nothing runs any more.
    fn halt(&mut self) -> Damage;

    /// A measurement that fails is left out. If the failure matters, other calls meet it too.
    fn stamp(&mut self, stream: usize, spare: Option<Self::Stamp>) -> Option<Self::Stamp>;

    /// The time between two stamps whose work has run.
    fn between(&self, from: &Self::Stamp, to: &Self::Stamp) -> Option<Duration>;

    /// Calls a task's body, whose work goes to the stream.
    fn call(&mut self, tasks: &Tasks<'_, Self::Block>, task: TaskId, stream: usize) -> Called;

    /// Whether a stream has to wait for all kernels before the next body is called, on whichever stream.
    fn follows_all_kernels(&self, _stream: usize) -> bool {
        false
    }

    /// Queues a stretch behind stream 0. Whatever happens, all that it queues ends before that stream's later work.
    /// Says whether it was launched as a capture.
    fn replay(&mut self, _tasks: &Tasks<'_, Self::Block>, _stretch: &Stretch) -> Result<bool, Stopped> {
        Err(Fault::new("replay tasks", "the driver has no way to").into())
    }

    /// Drops what it keeps for blocks that are gone, or has long not used. The GPU is idle, after this many runs.
    fn trim(&mut self, _runs: u64) {}
}

/// The numbers of a driver's streams, which are below six. They may all be 0.
#[derive(Clone, Copy)]
pub struct Queues {
    /// The streams below this run kernels. It is at most [`COMPUTE`](crate::COMPUTE).
    pub compute: usize,
    pub up: usize,
    pub down: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

/// Host memory that the GPU can copy.
pub trait Staging {
    /// Where the bytes lie that a copy takes to, or has brought from, this offset of a block.
    ///
    /// No copy is using the buffer. Any thread may use the address until [`close`](Self::close).
    fn open(&mut self, offset: usize) -> Result<*mut u8, Fault>;

    fn close(&mut self) {}
}

pub enum HostEnd<'a, S> {
    /// It is closed.
    Staged(&'a mut S),
    Pinned(*mut u8),
}

/// What a failed call has cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Damage {
    /// All that was queued has run.
    None,
    /// Work that was not seen to end may not have run.
    Unfinished,
    /// The GPU has lost its memory, and can do no more work.
    Total,
}

pub struct Called {
    pub outcome: Result<(), Cause>,
    /// When the body had last compiled, loaded or created something that later calls will find ready.
    pub set_up_until: Option<Instant>,
}

pub enum Stopped {
    Body(TaskId, Cause),
    Driver(Fault),
}

impl From<Fault> for Stopped {
    fn from(fault: Fault) -> Self {
        Self::Driver(fault)
    }
}

/// How a driver's bodies see handles of `T`s.
pub trait Lends<'a, T>: Driver {
    type View;
    type ViewMut;

    /// # Safety
    ///
    /// The body's task declared the handle, whose elements are `T`s.
    unsafe fn view(gpu: &'a Self::Gpu<'a>, handle: HandleId) -> Self::View;

    /// # Safety
    ///
    /// As for [`view`](Self::view), and the task has no other view of these elements.
    unsafe fn view_mut(gpu: &'a Self::Gpu<'a>, handle: HandleId) -> Self::ViewMut;
}

/// A GPU that works.
pub struct Opened<D> {
    pub driver: D,
    pub offer: Offer,
}

/// What a planner needs to know of a GPU.
#[derive(Clone)]
pub struct Offer {
    /// The kind under which its tasks' costs are learned.
    pub kind: String,
    /// The bytes that handles may take.
    pub budget: usize,
    /// To the host.
    pub link: Link,
    pub limits: Limits,
    /// Whether its work runs on the CPUs, so that nobody should spin while waiting for it.
    pub is_software: bool,
    /// Set by the driver once the GPU can do no more work. It publishes nothing else.
    pub is_ruined: Arc<AtomicBool>,
}

/// What a driver cannot give to a body, in bytes.
#[derive(Clone, Copy)]
pub struct Limits {
    pub largest_block: usize,
    pub largest_handle: usize,
    /// Within a block, a handle begins and ends at a multiple of this.
    pub alignment: usize,
}

impl Limits {
    pub const NONE: Self = Self { largest_block: usize::MAX, largest_handle: usize::MAX, alignment: 1 };
}
