//! One GPU's streams, ordered with as few events as possible.
//!
//! Work on a stream is numbered. An event is recorded only when somebody needs to know about a
//! number, and covers all the earlier ones. A stream never waits twice for the same thing.

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaStream, result, sys};

use super::Fault;

/// Streams numbered below this run kernels. With the two for copies they fit a device's default 8 work queues.
pub const COMPUTE: usize = 4;
pub const UP: usize = COMPUTE;
pub const DOWN: usize = COMPUTE + 1;
pub const STREAMS: usize = COMPUTE + 2;

/// The most work that goes without an event, so that its end is noticed in good time.
const MOST_WITHOUT_EVENT: u64 = 64;

/// A point in a stream's work. The default one is always past.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub stream: usize,
    pub tick: u64,
}

#[derive(Default)]
struct Timeline {
    issued: u64,
    done: u64,
    /// Recorded events that have not been seen to complete, by rising tick.
    events: VecDeque<(u64, Arc<CudaEvent>)>,
    /// How far this stream already waits for each other one.
    awaited: [u64; STREAMS],
}

impl Timeline {
    fn recorded(&self) -> u64 {
        self.events.back().map_or(self.done, |&(tick, _)| tick)
    }
}

pub struct Streams {
    pooled: stream_pool::Streams<Arc<CudaStream>>,
    timelines: [Timeline; STREAMS],
    spare: Vec<Arc<CudaEvent>>,
    /// By stream for kernels: how many references to it the executor knows of.
    known_references: [usize; COMPUTE],
}

impl Streams {
    pub fn new(context: &Arc<CudaContext>) -> Result<Self, stream_pool::Error> {
        let pooled = stream_pool::take(context, STREAMS)?;
        let known_references = std::array::from_fn(|stream| Arc::strong_count(&pooled[stream]));
        Ok(Self { pooled, timelines: Default::default(), spare: Vec::new(), known_references })
    }

    pub fn get(&self, stream: usize) -> &Arc<CudaStream> {
        &self.pooled[stream]
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.pooled[0].context()
    }

    /// Makes the context current. A body, or dropping something of another GPU, may have changed that.
    pub fn bind(&self) -> Result<(), Fault> {
        self.context().bind_to_thread().map_err(Fault::during("use the GPU"))
    }

    /// The streams for kernels on which a user may have memory. Each `CudaSlice` refers to its stream.
    pub fn with_user_memory(&self, kept_per_stream: impl Fn(usize) -> usize) -> [bool; COMPUTE] {
        std::array::from_fn(|stream| {
            let same = (0..COMPUTE).filter(|&other| Arc::ptr_eq(self.get(other), self.get(stream)));
            Arc::strong_count(self.get(stream))
                != self.known_references[stream] + same.map(&kept_per_stream).sum::<usize>()
        })
    }

    /// The end of a stream's work so far.
    pub fn end(&self, stream: usize) -> Mark {
        Mark { stream, tick: self.timelines[stream].issued }
    }

    /// Makes a stream's later work wait for all kernels so far.
    pub fn wait_for_kernels(&mut self, stream: usize) -> Result<(), Fault> {
        (0..COMPUTE).try_for_each(|other| self.wait(stream, self.end(other)))
    }

    /// Numbers the work that has just been queued on a stream.
    pub fn advance(&mut self, stream: usize) -> Mark {
        self.timelines[stream].issued += 1;
        Mark { stream, tick: self.timelines[stream].issued }
    }

    pub fn is_done(&self, mark: Mark) -> bool {
        mark.tick <= self.timelines[mark.stream].done
    }

    pub fn is_idle(&self) -> bool {
        self.timelines.iter().all(|timeline| timeline.done == timeline.issued)
    }

    pub fn is_overdue(&self, mark: Mark) -> bool {
        mark.tick >= self.timelines[mark.stream].recorded() + MOST_WITHOUT_EVENT
    }

    /// A stream for work that follows `leaders`. Sharing a leader's stream saves an event, which is
    /// worth queuing behind other work only for a `tiny` task. Otherwise it is the emptiest.
    pub fn choose(&self, mut leaders: impl Iterator<Item = Mark>, tiny: bool) -> usize {
        let emptiest =
            || (0..COMPUTE).min_by_key(|&stream| self.timelines[stream].issued - self.timelines[stream].done);
        let continued = leaders
            .find(|&mark| !self.is_done(mark) && (tiny || mark.tick == self.timelines[mark.stream].issued));
        continued.map(|mark| mark.stream).or_else(emptiest).unwrap_or(0)
    }

    /// The earliest event that covers `mark`, which must not be done, and the tick that it stands for.
    pub fn event_for(&mut self, mark: Mark) -> Result<&(u64, Arc<CudaEvent>), Fault> {
        let timeline = &mut self.timelines[mark.stream];
        let stream = &self.pooled[mark.stream];
        if timeline.recorded() < mark.tick {
            let event = self.spare.pop().map_or_else(|| stream.context().new_event(None).map(Arc::new), Ok);
            let event = event.map_err(Fault::during("create an event"))?;
            record(&event, stream)?;
            timeline.events.push_back((timeline.issued, event));
        }
        Ok(&timeline.events[timeline.events.partition_point(|&(tick, _)| tick < mark.tick)])
    }

    /// Makes sure that polling will see the end of all work.
    pub fn record_ends(&mut self) -> Result<(), Fault> {
        for stream in 0..STREAMS {
            let end = self.end(stream);
            if !self.is_done(end) {
                self.event_for(end)?;
            }
        }
        Ok(())
    }

    /// Makes a stream's later work wait for `mark`.
    pub fn wait(&mut self, stream: usize, mark: Mark) -> Result<(), Fault> {
        if mark.stream != stream
            && !self.is_done(mark)
            && self.timelines[stream].awaited[mark.stream] < mark.tick
        {
            let (tick, event) = self.event_for(mark)?.clone();
            self.wait_for_event(stream, &event)?;
            self.timelines[stream].awaited[mark.stream] = tick;
        }
        Ok(())
    }

    pub fn wait_for_event(&self, stream: usize, event: &CudaEvent) -> Result<(), Fault> {
        let stream = self.pooled[stream].cu_stream();
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: both are alive. The stream names its context, so none need be current.
        unsafe { result::stream::wait_event(stream, event.cu_event(), flags) }
            .map_err(Fault::during("make a stream wait for an event"))
    }

    /// Blocks this thread until `mark` is done.
    pub fn block_on(&mut self, mark: Mark) -> Result<(), Fault> {
        if self.is_done(mark) {
            return Ok(());
        }
        self.event_for(mark)?.1.synchronize().map_err(Fault::during("wait for the GPU"))
    }

    /// Notes the events that have completed, and says whether there were any.
    pub fn poll(&mut self) -> Result<bool, Fault> {
        let mut moved = false;
        for timeline in &mut self.timelines {
            while let Some(&(tick, ref event)) = timeline.events.front()
                && event.try_is_complete().map_err(Fault::during("finish the work queued on its GPU"))?
            {
                timeline.done = tick;
                moved = true;
                // Another GPU may have yet to wait for an event, which must then not be recorded again.
                let finished = timeline.events.pop_front().map(|(_, event)| event);
                self.spare.extend(finished.filter(|event| Arc::strong_count(event) == 1));
            }
        }
        Ok(moved)
    }

    /// After a failure: blocks until nothing runs any more. A stream that cannot be waited for
    /// belongs to a ruined context, which runs nothing.
    pub fn halt(&self) {
        for stream in self.pooled.iter() {
            let _ = stream.synchronize().or_else(|_| stream.context().synchronize());
        }
    }

    /// Whether a fault has ruined the context, so that every call fails. The streams must be idle.
    pub fn is_ruined(&self) -> bool {
        // cudarc may first report an error that it had put aside.
        (0..3).all(|_| self.pooled[UP].synchronize().is_err())
    }

    /// Halts, and counts all work as done, however it ended.
    pub fn abandon(&mut self) {
        self.halt();
        for timeline in &mut self.timelines {
            timeline.done = timeline.issued;
            timeline.events.clear();
        }
    }
}

pub fn record(event: &CudaEvent, stream: &CudaStream) -> Result<(), Fault> {
    // SAFETY: both are alive. The stream names its context, so none need be current.
    unsafe { result::event::record(event.cu_event(), stream.cu_stream()) }
        .map_err(Fault::during("record an event"))
}
