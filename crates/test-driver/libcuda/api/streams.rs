//! Streams, events and waiting.

use std::sync::Arc;

use super::{Out, PAUSED, put};
use crate::queues::{Event, Point, Step};
use crate::state::{Handle, State};
use crate::status::*;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

impl State {
    fn event(&mut self, event: Handle) -> Result<&mut Event> {
        self.queues.healthy(self.queues.events.get(&event).ok_or(INVALID_HANDLE)?.device)?;
        self.queues.events.get_mut(&event).ok_or(INVALID_HANDLE)
    }

    pub(super) fn wait_for(&mut self, device: usize, points: impl IntoIterator<Item = Point>) -> Result {
        for point in points {
            require(self.queues.reached(point) || !self.script.paused, PAUSED)?;
            self.queues.reach(point, &mut self.memory);
        }
        self.queues.healthy(device)
    }

    fn query(&mut self, device: usize, point: Point) -> Result {
        if !self.script.paused {
            self.queues.poll(point, &mut self.memory);
        }
        self.queues.healthy(device)?;
        require(self.queues.reached(point), NOT_READY)
    }

    fn tick_of(&mut self, event: Handle) -> Result<u64> {
        let event = self.event(event)?;
        let point = event.point.filter(|_| event.timed).ok_or(INVALID_HANDLE)?;
        self.queues.tick_of(point)
    }
}

export! {
    fn cuStreamCreate(state, stream: Out<Handle>, flags: u32) {
        // Streams that synchronise with the default stream are not modelled.
        require(flags == NON_BLOCKING, NOT_SUPPORTED)?;
        let (device, handle) = (state.device()?, state.new_handle());
        state.queues.open(handle, device);
        put(&mut stream, handle)
    }

    fn cuStreamDestroy_v2(state, stream: Handle) {
        state.queues.destroy(stream)
    }

    fn cuStreamWaitEvent(state, stream: Handle, event: Handle, flags: u32) {
        require(flags == 0, INVALID_VALUE)?;
        let stream = state.stream(stream)?;
        if let Some(point) = state.event(event)?.captured.clone() {
            return state.graphs.wait(stream, &point);
        }
        if let Some(point) = state.event(event)?.point {
            state.graphs.forbid(stream, STREAM_CAPTURE_ISOLATION)?;
            state.queues.push(stream, Step::Await(point));
        }
        Ok(())
    }

    fn cuStreamQuery(state, stream: Handle) {
        let stream = state.stream(stream)?;
        state.graphs.forbid(stream, STREAM_CAPTURE_UNSUPPORTED)?;
        state.query(state.queues.device_of(stream)?, state.queues.end_of(stream))
    }

    fn cuStreamSynchronize(state, stream: Handle) {
        let stream = state.stream(stream)?;
        state.graphs.forbid(stream, STREAM_CAPTURE_UNSUPPORTED)?;
        state.wait_for(state.queues.device_of(stream)?, [state.queues.end_of(stream)])
    }

    fn cuCtxSynchronize(state) {
        let device = state.device()?;
        state.graphs.forbid_on_thread()?;
        state.graphs.forbid_on_device(device)?;
        state.wait_for(device, state.queues.ends_on(device))
    }

    fn cuEventCreate(state, event: Out<Handle>, flags: u32) {
        require(flags < 8, INVALID_VALUE)?;
        let (device, handle) = (state.device()?, state.new_handle());
        state.queues.events.insert(handle, Event { device, timed: flags & DISABLE_TIMING == 0, loads: 0, point: None, captured: None });
        put(&mut event, handle)
    }

    fn cuEventDestroy_v2(state, event: Handle) {
        state.queues.events.remove(&event).map(drop).ok_or(INVALID_HANDLE)
    }

    fn cuEventRecord(state, event: Handle, stream: Handle) {
        let stream = state.stream(stream)?;
        require(state.queues.device_of(stream)? == state.event(event)?.device, INVALID_HANDLE)?;
        state.event(event)?.captured = state.graphs.point(stream)?;
        if state.graphs.is_capturing(stream) {
            return Ok(());
        }
        state.queues.push(stream, Step::Run(Arc::new(|_| Ok(()))));
        state.event(event)?.loads = state.script.calls("cuModuleLoadData");
        state.event(event)?.point = Some(state.queues.end_of(stream));
        Ok(())
    }

    fn cuEventQuery(state, event: Handle) {
        require(state.event(event)?.captured.is_none(), CAPTURED_EVENT)?;
        let Event { device, point, .. } = *state.event(event)?;
        point.map_or(Ok(()), |point| state.query(device, point))
    }

    fn cuEventSynchronize(state, event: Handle) {
        require(state.event(event)?.captured.is_none(), CAPTURED_EVENT)?;
        let Event { device, point, .. } = *state.event(event)?;
        state.wait_for(device, point)
    }

    // Not a time: each step that ran in between counts as a microsecond, and each module that was loaded as a second.
    fn cuEventElapsedTime(state, milliseconds: Out<f32>, start: Handle, end: Handle) {
        require(state.event(start)?.device == state.event(end)?.device, INVALID_HANDLE)?;
        let ticks = state.tick_of(end)? as f64 - state.tick_of(start)? as f64;
        let loads = state.event(end)?.loads as f64 - state.event(start)?.loads as f64;
        put(&mut milliseconds, (ticks / 1000.0 + loads * 1000.0) as f32)
    }
}
