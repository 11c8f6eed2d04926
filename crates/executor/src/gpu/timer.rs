//! Timing tasks on the GPU's own clock.

use std::ops::Range;
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{CudaEvent, CudaStream};

/// A task that is being timed.
pub struct Timing {
    issued: Instant,
    start: CudaEvent,
    end: Option<CudaEvent>,
}

/// A measurement that fails is left out. If the failure matters, the task's own calls meet it too.
#[derive(Default)]
pub struct Timer {
    /// An event from when the GPU was last idle, and about when it happened.
    origin: Option<(CudaEvent, Instant)>,
    spare: Vec<CudaEvent>,
}

impl Timer {
    fn stamp(&mut self, stream: &CudaStream) -> Option<CudaEvent> {
        let event = self.spare.pop().or_else(|| stream.context().new_event(Some(CU_EVENT_DEFAULT)).ok())?;
        event.record(stream).ok().map(|()| event)
    }

    pub fn set_origin(&mut self, idle: &CudaStream) {
        self.spare.extend(self.origin.take().map(|(event, _)| event));
        self.origin = self.stamp(idle).map(|event| (event, Instant::now()));
    }

    pub fn start(&mut self, stream: &CudaStream) -> Option<Timing> {
        Some(Timing { issued: Instant::now(), start: self.stamp(stream)?, end: None })
    }

    pub fn stop(&mut self, timing: &mut Timing, stream: &CudaStream) {
        timing.end = self.stamp(stream);
    }

    /// Reads a timing whose task has finished.
    pub fn read(&mut self, timing: Timing) -> Option<Range<Instant>> {
        let mut span = None;
        let between = |from: &CudaEvent, to| {
            from.elapsed_ms(to).ok().map(|ms| Duration::from_secs_f64(f64::from(ms.max(0.0)) / 1e3))
        };
        if let (Some((origin, at)), Some(end)) = (&self.origin, &timing.end)
            && let (Some(offset), Some(took)) = (between(origin, &timing.start), between(&timing.start, end))
        {
            // The clocks agree only roughly, but the task surely ran between its issue and now.
            let took = took.min(timing.issued.elapsed());
            let start = (*at + offset).max(timing.issued).min(Instant::now() - took);
            span = Some(start..start + took);
        }
        self.spare.extend([timing.start].into_iter().chain(timing.end));
        span
    }
}

/// Splits each moment evenly among the spans that cover it.
///
/// The planner runs one task at a time on a GPU. Tasks that overlapped slowed each other down, so
/// their whole spans would count the same time several times over.
pub fn shares<'a>(spans: impl Iterator<Item = &'a Range<Instant>>) -> Vec<f64> {
    let edges =
        spans.enumerate().flat_map(|(index, span)| [(span.start, false, index), (span.end, true, index)]);
    let mut edges: Vec<_> = edges.collect();
    edges.sort_unstable();
    let mut shares = vec![0.0; edges.len() / 2];
    let mut running = 0;
    let mut served = 0.0;
    let mut previous = None;
    for (time, ends, index) in edges {
        if let Some(previous) = previous.replace(time).filter(|_| running > 0) {
            served += (time - previous).as_secs_f64() / f64::from(running);
        }
        running += if ends { -1 } else { 1 };
        shares[index] += if ends { served } else { -served };
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_tasks_share_the_time() {
        let zero = Instant::now();
        let at = |second| zero + Duration::from_secs(second);
        let spans = [0..4, 2..6, 9..10, 3..3].map(|span| at(span.start)..at(span.end));
        assert_eq!(shares(spans.iter()), [3.0, 3.0, 1.0, 0.0]);
    }
}
