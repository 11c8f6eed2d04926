//! Issuing a stretch: by calling its bodies, by capturing what they queue, or as the graph that was captured.
//!
//! The first run calls the bodies on the streams that the capture will use. So they load their
//! kernels and make their per-stream values then, which a capture would not allow.

use std::collections::hash_map::Entry;
use std::error::Error;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUgraphNodeType as NodeType, CUmemorytype as MemoryType, CUresult};
use cudarc::driver::{CudaContext, CudaEvent, DriverError, result};
use handles::HandleId;
use offload::{COMPUTE, Member, Stopped, Stretch, Tasks, lock};
use pool::BoxError;
use rustc_hash::FxHashMap;
use taskgraph::TaskId;

use crate::fault::during;
use crate::handle::{BodyState, Capture, Gpu};
use crate::memory::Block;
use crate::streams::Streams;

/// The stream that a stretch forks from, joins, and is launched on.
const ORIGIN: usize = 0;

/// What a stretch remembers from run to run.
#[derive(Default)]
struct Recording {
    /// How many runs have called the bodies since a capture was first spoilt.
    since_spoilt: u64,
    /// One handle of each of its blocks.
    handles: Vec<HandleId>,
    state: CaptureState,
    /// By the place of the member that it follows. Those past the last fork and join the streams.
    events: FxHashMap<usize, CudaEvent>,
}

#[derive(Default)]
enum CaptureState {
    #[default]
    New,
    CalledOnce,
    /// With the addresses of the stretch's buffers, which are part of the graph.
    Captured(Executable, Vec<u64>),
    Declined,
}

struct Executable(sys::CUgraphExec, Arc<CudaContext>);

// SAFETY: any thread may use a graph, if only one does at a time.
unsafe impl Send for Executable {}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: it is ours. The driver frees one that is still running when it has finished.
        _ = self.1.bind_to_thread().and_then(|()| unsafe { result::graph::exec_destroy(self.0) });
    }
}

/// Why there is no capture.
enum Refusal {
    /// Another thread may have spoilt it, by waiting for the whole context. So it is tried again, less and less often.
    Spoilt(String),
    Because(String),
}

impl Refusal {
    fn of(error: Option<&(dyn Error + 'static)>, why: String) -> Self {
        let mut chain = std::iter::successors(error, |&error| error.source());
        let invalidated = DriverError(CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        if chain.any(|error| error.downcast_ref() == Some(&invalidated)) {
            Self::Spoilt(why)
        } else {
            Self::Because(why)
        }
    }
}

/// A stretch whose data is on the GPU, and for which [`ORIGIN`] waits.
pub struct Replay<'a, 'run> {
    pub members: &'a [Member],
    pub tasks: &'a Tasks<'run, Block>,
    pub call: &'a dyn Fn(TaskId, &Gpu<'_>) -> Result<(), BoxError>,
    pub streams: &'a Streams,
    pub bodies: &'a mut BodyState,
}

impl Replay<'_, '_> {
    /// Queues the stretch, and says whether as a graph. Whatever happens, all that it has queued ends before [`ORIGIN`]'s later work.
    pub fn issue(&mut self, stretch: &Stretch) -> Result<bool, Stopped> {
        let mut recording = lock(&stretch.recording);
        let recording = recording.get_or_insert_with(|| Box::new(self.new_recording()));
        let recording: &mut Recording = recording.downcast_mut().expect("a stretch has one driver");
        let tasks = self.tasks;
        let addresses =
            || recording.handles.iter().filter_map(|&handle| Some(tasks.place(handle)?.0.address));
        if let CaptureState::Captured(_, captured) = &recording.state
            && !addresses().eq(captured.iter().copied())
        {
            self.log("its data has moved within the GPU's memory, and it will be captured again");
            recording.state = CaptureState::New;
        }
        let is_due = recording.since_spoilt == 0 || recording.since_spoilt.is_power_of_two();
        match recording.state {
            CaptureState::CalledOnce if is_due => match self.capture(&mut recording.events) {
                Ok(executable) => {
                    recording.state = CaptureState::Captured(executable, addresses().collect());
                    recording.since_spoilt = 0;
                }
                Err(Refusal::Spoilt(why)) => {
                    if recording.since_spoilt == 0 {
                        self.log(&format!("{why}; the capture will be tried again"));
                    }
                    recording.since_spoilt += 1;
                }
                Err(Refusal::Because(why)) => {
                    self.log(&why);
                    recording.state = CaptureState::Declined;
                }
            },
            CaptureState::CalledOnce => recording.since_spoilt += 1,
            _ => {}
        }
        if let CaptureState::Captured(Executable(graph, _), _) = recording.state {
            // SAFETY: the graph touches the stretch's buffers, which are where they were, and the
            // feeder's kernels and per-stream values, which outlive the plan.
            let launched = unsafe { result::graph::launch(graph, self.streams.get(ORIGIN).cu_stream()) };
            launched.map_err(during("launch a CUDA Graph"))?;
            return Ok(true);
        }
        self.call_bodies(&mut recording.events)?;
        if let CaptureState::New = recording.state {
            recording.state = CaptureState::CalledOnce;
        }
        Ok(false)
    }

    fn new_recording(&self) -> Recording {
        let handles =
            self.members.iter().flat_map(|member| self.tasks.uses(member.task)).map(|used| used.handle());
        let by_block: FxHashMap<_, _> =
            handles.filter_map(|handle| Some((self.tasks.place(handle)?.0.address, handle))).collect();
        Recording { handles: by_block.into_values().collect(), ..Recording::default() }
    }

    fn log(&self, why: &str) {
        let first = self.tasks.name(self.members[0].task);
        let count = self.members.len();
        tracing::warn!("the {count} GPU tasks from `{first}` on are launched one by one: {why}");
    }

    fn call_bodies(&mut self, events: &mut FxHashMap<usize, CudaEvent>) -> Result<(), Stopped> {
        let streams = self.streams;
        let members = self.members;
        let mark = |events: &mut FxHashMap<_, _>, place, stream| {
            let event = match events.entry(place) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(streams.new_event()?),
            };
            streams.record(event, stream)
        };
        let spare = members.len();
        let order = |events: &mut _, first, then| {
            mark(events, spare, first).and_then(|()| streams.wait(then, &events[&spare]))
        };
        let forked: Vec<_> = (0..COMPUTE)
            .filter(|&stream| stream != ORIGIN && members.iter().any(|member| member.stream == stream))
            .collect();

        forked.iter().try_for_each(|&stream| order(events, ORIGIN, stream))?;
        let outcome = members.iter().enumerate().try_for_each(|(place, member)| {
            member.waits.iter().try_for_each(|earlier| streams.wait(member.stream, &events[earlier]))?;
            if self.bodies.capture.get().is_none() {
                // As a feeder does between tasks.
                for owner in (0..COMPUTE).filter(|&owner| self.bodies.has_user_memory(streams, owner)) {
                    (0..COMPUTE)
                        .filter(|&other| other != owner)
                        .try_for_each(|other| order(events, other, owner))?;
                }
            }
            let called =
                self.bodies.call(streams, member.stream, self.tasks, |gpu| (self.call)(member.task, gpu));
            called.map_err(|cause| Stopped::Body(member.task, cause))?;
            if member.is_awaited {
                mark(events, place, member.stream)?;
            }
            Ok(())
        });
        let joined = forked.iter().try_for_each(|&stream| order(events, stream, ORIGIN));
        match (outcome, joined) {
            // Outside a capture, work that is not joined must not go unnoticed.
            (Err(Stopped::Body(task, cause)), joined)
                if joined.is_ok() || self.bodies.capture.get().is_some() =>
            {
                Err(Stopped::Body(task, cause))
            }
            (outcome, joined) => joined.map_err(Stopped::Driver).and(outcome),
        }
    }

    /// Nothing has been queued when this returns.
    fn capture(&mut self, events: &mut FxHashMap<usize, CudaEvent>) -> Result<Executable, Refusal> {
        if (0..COMPUTE).any(|stream| self.bodies.has_user_memory(self.streams, stream)) {
            return Err(Refusal::Because(
                "a body keeps GPU memory of its own, which could be freed under a replay".into(),
            ));
        }
        let context = self.streams.context();
        let origin = self.streams.get(ORIGIN).cu_stream();
        let during = |action| move |error| Refusal::of(Some(&error), during(action)(error).to_string());
        // SAFETY: the stream is alive, and the capture ends below.
        unsafe {
            result::stream::begin_capture(
                origin,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            )
        }
        .map_err(during("begin a capture"))?;
        self.bodies.capture.set(Some(Capture::Sound));
        let called = self.call_bodies(events);
        let verdict = self.bodies.capture.take();
        // SAFETY: this thread began it.
        let captured = unsafe { result::stream::end_capture(origin) }.map(Captured);
        match called {
            Err(Stopped::Body(task, cause)) => {
                let why = format!("in the capture, task `{}` {cause}", self.tasks.name(task));
                return Err(Refusal::of(cause.error(), why));
            }
            Err(Stopped::Driver(fault)) => {
                return Err(Refusal::of(Some(&fault), format!("in the capture, {fault}")));
            }
            Ok(()) if verdict != Some(Capture::Sound) => {
                return Err(Refusal::Because("a body made a per-stream value in the capture".into()));
            }
            Ok(()) => {}
        }
        let graph = captured.map_err(during("end the capture"))?;
        if let Some(why) = graph.flaw().map_err(during("inspect the capture"))? {
            return Err(Refusal::Because(why.into()));
        }
        let mut executable = std::ptr::null_mut();
        // SAFETY: the graph is alive, and the call writes one handle.
        unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, graph.0, 0) }
            .result()
            .map_err(during("instantiate the capture"))?;
        Ok(Executable(executable, context.clone()))
    }
}

struct Captured(sys::CUgraph);

impl Captured {
    /// Why launching it again and again would be wrong.
    fn flaw(&self) -> Result<Option<&'static str>, DriverError> {
        const KERNEL: u32 = NodeType::CU_GRAPH_NODE_TYPE_KERNEL as u32;
        const COPY: u32 = NodeType::CU_GRAPH_NODE_TYPE_MEMCPY as u32;
        const FILL: u32 = NodeType::CU_GRAPH_NODE_TYPE_MEMSET as u32;
        const EMPTY: u32 = NodeType::CU_GRAPH_NODE_TYPE_EMPTY as u32;
        const ALLOCATE: u32 = NodeType::CU_GRAPH_NODE_TYPE_MEM_ALLOC as u32;
        const FREE: u32 = NodeType::CU_GRAPH_NODE_TYPE_MEM_FREE as u32;

        let mut count = 0;
        let mut allocations = 0;
        // SAFETY: the graph is alive. Given no array, the call writes only the count.
        unsafe { sys::cuGraphGetNodes(self.0, std::ptr::null_mut(), &mut count) }.result()?;
        let mut nodes = vec![std::ptr::null_mut(); count];
        if count > 0 {
            // SAFETY: the array has room for `count`.
            unsafe { sys::cuGraphGetNodes(self.0, nodes.as_mut_ptr(), &mut count) }.result()?;
        }
        for node in nodes {
            // A number, since the driver may know more types than cudarc.
            let mut node_type = 0u32;
            // SAFETY: the node is the graph's, and its type is written as 32 bits.
            unsafe { sys::cuGraphNodeGetType(node, (&raw mut node_type).cast()) }.result()?;
            match node_type {
                KERNEL | FILL | EMPTY => {}
                ALLOCATE => allocations += 1,
                FREE => allocations -= 1,
                COPY if is_within_gpu(node)? => {}
                COPY => {
                    return Ok(Some("a body copies to or from host memory, which may be gone by a replay"));
                }
                _ => return Ok(Some("a body queues something other than kernels, fills and copies")),
            }
        }
        Ok((allocations != 0).then_some("a body allocates GPU memory that the stretch does not free"))
    }
}

fn is_within_gpu(copy: sys::CUgraphNode) -> Result<bool, DriverError> {
    let mut parameters = std::mem::MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
    // SAFETY: the node is a copy, whose parameters the call writes. The two fields are read as numbers.
    unsafe {
        let parameters = parameters.as_mut_ptr();
        sys::cuGraphMemcpyNodeGetParams(copy, parameters).result()?;
        let ends = [&raw const (*parameters).srcMemoryType, &raw const (*parameters).dstMemoryType];
        Ok(ends.into_iter().all(|end| end.cast::<u32>().read() == MemoryType::CU_MEMORYTYPE_DEVICE as u32))
    }
}

impl Drop for Captured {
    fn drop(&mut self) {
        // SAFETY: it is ours, and an executable graph does not need it.
        _ = unsafe { result::graph::destroy(self.0) };
    }
}
