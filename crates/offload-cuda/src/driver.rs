//! Opening a card, and the calls that its feeder makes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{CudaEvent, CudaStream, CudaView, CudaViewMut, DriverError, result, sys};
use device_select::Backend;
use device_select::cuda::CudaDevice;
use handles::HandleId;
use offload::{
    Called, Damage, Direction, Driver, Fault, HostEnd, Lends, Limits, Offer, Opened, Queues, Stopped,
    Stretch, Tasks, link,
};
use pool::BoxError;
use taskgraph::TaskId;

use crate::context::{SharedContext, probe_all};
use crate::fault::during;
use crate::handle::{BodyState, Element, Gpu};
use crate::memory::{Block, Pinned};
use crate::replay::Replay;
use crate::streams::{QUEUES, Streams};

/// One NVIDIA GPU.
pub struct Cuda {
    context: &'static SharedContext,
    bodies: BodyState,
    streams: Streams,
}

impl Cuda {
    /// Opens a card for the calling thread. Handles get at most `limit` bytes.
    pub fn open(device: &CudaDevice, limit: usize) -> Result<Opened<Self>, BoxError> {
        let open = || {
            let context = SharedContext::of(device.ordinal())?;
            let streams = Streams::new(&context.cuda)?;
            // The rest is left to bodies and their libraries.
            let budget = (context.cuda.mem_get_info()?.0 / 10 * 9).min(limit);
            let identity = format!("{}-{}", device.uuid(), device.pci());
            let link = link::of(&identity, budget, |bytes| time_copy(streams.get(QUEUES.up), bytes))?;
            let is_ruined = context.is_ruined.clone();
            let offer = Offer {
                kind: taskgraph::GPU.into(),
                budget,
                link,
                limits: Limits::NONE,
                is_software: false,
                is_ruined,
            };
            Ok(Opened { driver: Self { context, bodies: BodyState::new(context), streams }, offer })
        };
        open().map_err(stream_pool::printable)
    }
}

/// Times the whole way that a handle takes, the copy into and out of pinned memory included.
fn time_copy(stream: &Arc<CudaStream>, bytes: usize) -> Result<f64, DriverError> {
    let mut host = vec![1u8; bytes];
    let mut device = stream.alloc_zeros::<u8>(bytes)?;
    // SAFETY: it is filled before it is read.
    let mut pinned = unsafe { stream.context().alloc_pinned_with_flags::<u8>(bytes, 0) }?;
    let mut best = f64::INFINITY;
    for _ in 0..5 {
        let start = Instant::now();
        pinned.as_mut_slice()?.copy_from_slice(&host);
        stream.memcpy_htod(&pinned, &mut device)?;
        stream.synchronize()?;
        stream.memcpy_dtoh(&device, &mut pinned)?;
        stream.synchronize()?;
        std::hint::black_box(&mut host).copy_from_slice(pinned.as_slice()?);
        best = best.min(start.elapsed().as_secs_f64() / 2.0);
    }
    // The probe's memory returns to the device only when the stream reaches its release.
    drop(device);
    stream.synchronize()?;
    Ok(best)
}

impl Driver for Cuda {
    const NAME: &'static str = Backend::CUDA.name();
    const QUEUES: Queues = QUEUES;
    const BACKLOG: f32 = 2e-3;
    const SAMPLED: u32 = 64;
    const OUT_OF_MEMORY: &'static str = "CUDA_ERROR_OUT_OF_MEMORY";
    const HAS_PEERS: bool = true;
    const COPIES_PINNED: bool = true;
    const REPLAYS: bool = true;

    type Block = Block;
    type Staging = Pinned;
    type Event = CudaEvent;
    type Stamp = CudaEvent;
    type Gpu<'a> = Gpu<'a>;

    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        self.streams.bind()?;
        Block::new(&self.context.cuda, bytes)
    }

    fn allocate_staging(&mut self, _: Direction, bytes: usize) -> Result<Pinned, Fault> {
        Pinned::new(&self.context.cuda, bytes)
    }

    unsafe fn copy(
        &mut self,
        direction: Direction,
        stream: usize,
        host: HostEnd<'_, Pinned>,
        block: &Block,
        bytes: Range<usize>,
    ) -> Result<(), Fault> {
        let host = match host {
            HostEnd::Staged(buffer) => buffer.address(),
            HostEnd::Pinned(address) => address,
        };
        let device = block.address + bytes.start as u64;
        let stream = self.streams.get(stream).cu_stream();
        self.streams.bind()?;
        // SAFETY: passed on to the caller.
        unsafe {
            match direction {
                Direction::Up => sys::cuMemcpyHtoDAsync_v2(device, host.cast(), bytes.len(), stream)
                    .result()
                    .map_err(during("copy data to the GPU")),
                Direction::Down => sys::cuMemcpyDtoHAsync_v2(host.cast(), device, bytes.len(), stream)
                    .result()
                    .map_err(during("copy data from the GPU")),
            }
        }
    }

    /// The driver copies directly where peer access is on, and otherwise through the host.
    unsafe fn copy_from_peer(
        &mut self,
        stream: usize,
        from: &Block,
        to: &Block,
        bytes: Range<usize>,
    ) -> Result<(), Fault> {
        self.streams.bind()?;
        let stream = self.streams.get(stream).cu_stream();
        let [source, destination] = [from, to].map(|block| block.address + bytes.start as u64);
        // SAFETY: passed on to the caller.
        unsafe {
            result::memcpy_peer_async(
                to.context.cu_ctx(),
                destination,
                from.context.cu_ctx(),
                source,
                bytes.len(),
                stream,
            )
        }
        .map_err(during("copy data from another GPU"))
    }

    fn record(&mut self, stream: usize, spare: Option<CudaEvent>) -> Result<CudaEvent, Fault> {
        let event = spare.map_or_else(|| self.streams.new_event(), Ok)?;
        self.streams.record(&event, stream)?;
        Ok(event)
    }

    fn wait(&mut self, stream: usize, event: &CudaEvent) -> Result<(), Fault> {
        self.streams.wait(stream, event)
    }

    fn is_complete(&mut self, event: &CudaEvent) -> Result<bool, Fault> {
        event.try_is_complete().map_err(during("finish the work queued on its GPU"))
    }

    fn halt(&mut self) -> Damage {
        self.streams.halt();
        if !self.streams.is_ruined() {
            return Damage::None;
        }
        self.context.is_ruined.store(true, Relaxed);
        probe_all();
        Damage::Total
    }

    fn stamp(&mut self, stream: usize, spare: Option<CudaEvent>) -> Option<CudaEvent> {
        let event = spare.or_else(|| self.context.cuda.new_event(Some(CU_EVENT_DEFAULT)).ok())?;
        event.record(self.streams.get(stream)).ok()?;
        Some(event)
    }

    fn between(&self, from: &CudaEvent, to: &CudaEvent) -> Option<Duration> {
        let milliseconds = from.elapsed_ms(to).ok()?;
        Some(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }

    fn call(&mut self, tasks: &Tasks<'_, Block>, task: TaskId, stream: usize) -> Called {
        let outcome = self.bodies.call(&self.streams, stream, tasks, |gpu| call_body(tasks, task, gpu));
        Called { outcome, set_up_until: self.bodies.set_up_until.take() }
    }

    /// cudarc frees a slice on the stream that allocated it, and waits only for its latest reader.
    /// Any body may drop one, so that stream must have waited for all the others by then.
    fn follows_all_kernels(&self, stream: usize) -> bool {
        self.bodies.has_user_memory(&self.streams, stream)
    }

    fn replay(&mut self, tasks: &Tasks<'_, Block>, stretch: &Stretch) -> Result<bool, Stopped> {
        self.streams.bind()?;
        let call = &|task, gpu: &Gpu<'_>| call_body(tasks, task, gpu);
        let members = &stretch.members;
        Replay { members, tasks, call, streams: &self.streams, bodies: &mut self.bodies }.issue(stretch)
    }
}

fn call_body(tasks: &Tasks<'_, Block>, task: TaskId, gpu: &Gpu<'_>) -> Result<(), BoxError> {
    // SAFETY: both callers make `gpu` for this task.
    unsafe { tasks.call::<Cuda>(task, gpu) }
}

impl<'a, T: Element> Lends<'a, T> for Cuda {
    type View = CudaView<'a, T>;
    type ViewMut = CudaViewMut<'a, T>;

    unsafe fn view(gpu: &'a Gpu<'a>, handle: HandleId) -> Self::View {
        // SAFETY: passed on to the caller.
        unsafe { gpu.view(handle) }
    }

    unsafe fn view_mut(gpu: &'a Gpu<'a>, handle: HandleId) -> Self::ViewMut {
        // SAFETY: passed on to the caller.
        unsafe { gpu.view_mut(handle) }
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cuda").field("ordinal", &self.context.cuda.ordinal()).finish_non_exhaustive()
    }
}
