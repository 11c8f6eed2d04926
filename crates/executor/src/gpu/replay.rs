//! Issuing a stretch: by calling its bodies, by capturing what they queue, or as the graph that was captured.
//!
//! The first run calls the bodies on the streams that the capture will use. So they load their
//! kernels and make their per-stream values then, which a capture would not allow.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUgraphNodeType as NodeType, CUmemorytype as MemoryType};
use cudarc::driver::{CudaContext, CudaEvent, DriverError, result};
use rustc_hash::FxHashMap;
use taskgraph::TaskId;

use super::Fault;
use super::handle::{BodyState, Capture};
use super::program::{Launch, Program};
use super::store::Store;
use super::streams::{COMPUTE, record};
use super::stretch::Member;
use crate::Cause;
use crate::graph::Tasks;

/// The stream that a stretch forks from, joins, and is launched on.
pub const ORIGIN: usize = 0;

/// What a stretch remembers from run to run.
#[derive(Default)]
pub struct Recording {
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

pub enum Stopped {
    Body(TaskId, Cause),
    Driver(Fault),
}

impl From<Fault> for Stopped {
    fn from(fault: Fault) -> Self {
        Self::Driver(fault)
    }
}

/// A stretch whose data is on the GPU, and for which [`ORIGIN`] waits.
pub struct Stretch<'a, 'env> {
    pub launch: &'a Launch,
    pub members: &'a [Member],
    pub tasks: &'a Tasks<'env>,
    pub program: &'a Program,
    pub store: &'a Store,
    pub bodies: &'a mut BodyState,
}

impl Stretch<'_, '_> {
    /// Queues the stretch. Whatever happens, all that it has queued ends before [`ORIGIN`]'s later work.
    pub fn issue(&mut self, recording: &mut Recording) -> Result<(), Stopped> {
        let store = self.store;
        let addresses = || self.launch.buffers.iter().map(|used| store.address(used.buffer.id));
        if let CaptureState::Captured(_, captured) = &recording.state
            && !addresses().eq(captured.iter().copied())
        {
            self.log("its data has moved within the GPU's memory, and it will be captured again");
            recording.state = CaptureState::New;
        }
        if let CaptureState::CalledOnce = recording.state {
            recording.state = match self.capture(&mut recording.events) {
                Ok(executable) => CaptureState::Captured(executable, addresses().collect()),
                Err(why) => {
                    self.log(&why);
                    CaptureState::Declined
                }
            };
        }
        if let CaptureState::Captured(Executable(graph, _), _) = recording.state {
            self.tasks.gpu.was_captured.store(true, std::sync::atomic::Ordering::Relaxed);
            // SAFETY: the graph touches the stretch's buffers, which are where they were, and the
            // feeder's kernels and per-stream values, which outlive the plan.
            let launched = unsafe { result::graph::launch(graph, store.streams.get(ORIGIN).cu_stream()) };
            return Ok(launched.map_err(Fault::during("launch a CUDA Graph"))?);
        }
        self.call_bodies(&mut recording.events)?;
        if let CaptureState::New = recording.state {
            recording.state = CaptureState::CalledOnce;
        }
        Ok(())
    }

    fn log(&self, why: &str) {
        let first = self.tasks.name(self.members[0].task);
        let count = self.members.len();
        tracing::warn!("the {count} GPU tasks from `{first}` on are launched one by one: {why}");
    }

    fn call_bodies(&mut self, events: &mut FxHashMap<usize, CudaEvent>) -> Result<(), Stopped> {
        let streams = &self.store.streams;
        let members = self.members;
        let mark = |events: &mut FxHashMap<_, _>, place, stream| {
            let event = match events.entry(place) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(streams.context().new_event(None).map_err(Fault::during("create an event"))?)
                }
            };
            record(event, streams.get(stream))
        };
        let spare = members.len();
        let order = |events: &mut _, first, then| {
            mark(events, spare, first).and_then(|()| streams.wait_for_event(then, &events[&spare]))
        };
        let forked: Vec<_> = (0..COMPUTE)
            .filter(|&stream| stream != ORIGIN && members.iter().any(|member| member.stream == stream))
            .collect();

        forked.iter().try_for_each(|&stream| order(events, ORIGIN, stream))?;
        let outcome = members.iter().enumerate().try_for_each(|(place, member)| {
            member
                .waits
                .iter()
                .try_for_each(|earlier| streams.wait_for_event(member.stream, &events[earlier]))?;
            if self.bodies.capture.get().is_none() {
                // As `RunOnGpu::order` does between tasks.
                let with_user_memory = self.bodies.streams_with_user_memory(self.store);
                for owner in (0..COMPUTE).filter(|&owner| with_user_memory[owner]) {
                    (0..COMPUTE)
                        .filter(|&other| other != owner)
                        .try_for_each(|other| order(events, other, owner))?;
                }
            }
            let called = self.bodies.call(member.task, member.stream, self.tasks, self.program, self.store);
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
    fn capture(&mut self, events: &mut FxHashMap<usize, CudaEvent>) -> Result<Executable, String> {
        if self.bodies.streams_with_user_memory(self.store).contains(&true) {
            return Err("a body keeps GPU memory of its own, which could be freed under a replay".into());
        }
        let context = self.store.streams.context();
        let origin = self.store.streams.get(ORIGIN).cu_stream();
        let during = |action| move |error| Fault::during(action)(error).to_string();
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
                let failure = crate::Failure { task, name: self.tasks.name(task), cause };
                return Err(format!("in the capture, {failure}"));
            }
            Err(Stopped::Driver(fault)) => return Err(format!("in the capture, {fault}")),
            Ok(()) if verdict != Some(Capture::Sound) => {
                return Err("a body made a per-stream value in the capture".into());
            }
            Ok(()) => {}
        }
        let graph = captured.map_err(during("end the capture"))?;
        if let Some(why) = graph.flaw().map_err(during("inspect the capture"))? {
            return Err(why.into());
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
