//! Timing tasks on the GPU's own clock.

use std::ops::Range;
use std::time::Instant;

use crate::driver::Driver;

/// A task that is being timed.
pub struct Timing<D: Driver> {
    issued: Instant,
    start: D::Stamp,
    end: Option<D::Stamp>,
    /// When its body had compiled or loaded what it needs, if it did.
    set_up_until: Option<Instant>,
}

/// When a task ran.
pub struct Measurement {
    pub span: Range<Instant>,
    /// Whether it says what the task will take next time. Drivers finish compiling only when a kernel first runs.
    pub is_typical: bool,
}

pub struct Timer<D: Driver> {
    /// A stamp from when the GPU was last idle, and the earliest that it can have been taken.
    origin: Option<(D::Stamp, Instant)>,
    spare: Vec<D::Stamp>,
}

impl<D: Driver> Timer<D> {
    pub fn new() -> Self {
        Self { origin: None, spare: Vec::new() }
    }

    /// The GPU is idle.
    pub fn set_origin(&mut self, driver: &mut D) {
        self.spare.extend(self.origin.take().map(|(stamp, _)| stamp));
        self.origin = driver.stamp(D::QUEUES.up, self.spare.pop()).map(|stamp| (stamp, Instant::now()));
    }

    pub fn start(&mut self, driver: &mut D, stream: usize) -> Option<Timing<D>> {
        let issued = Instant::now();
        Some(Timing { issued, start: driver.stamp(stream, self.spare.pop())?, end: None, set_up_until: None })
    }

    pub fn stop(
        &mut self,
        timing: &mut Timing<D>,
        driver: &mut D,
        stream: usize,
        set_up_until: Option<Instant>,
    ) {
        timing.end = driver.stamp(stream, self.spare.pop());
        timing.set_up_until = set_up_until;
    }

    /// Reads a timing whose task has finished.
    pub fn read(&mut self, timing: Timing<D>, driver: &D) -> Option<Measurement> {
        let mut measurement = None;
        if let (Some((origin, at)), Some(end)) = (&mut self.origin, &timing.end)
            && let (Some(offset), Some(took)) =
                (driver.between(origin, &timing.start), driver.between(&timing.start, end))
        {
            // The clocks agree only roughly, but the task surely ran between its issue and now.
            *at += timing.issued.saturating_duration_since(*at + offset);
            let took = took.min(timing.issued.elapsed());
            let start = (*at + offset).min(Instant::now() - took);
            let end = start + took;
            let start = timing.set_up_until.map_or(start, |until| until.clamp(start, end));
            measurement = Some(Measurement { span: start..end, is_typical: timing.set_up_until.is_none() });
        }
        self.spare.extend([timing.start].into_iter().chain(timing.end));
        measurement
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
    use std::time::Duration;

    use super::*;

    #[test]
    fn overlapping_tasks_share_the_time() {
        let zero = Instant::now();
        let at = |second| zero + Duration::from_secs(second);
        let spans = [0..4, 2..6, 9..10, 3..3].map(|span| at(span.start)..at(span.end));
        assert_eq!(shares(spans.iter()), [3.0, 3.0, 1.0, 0.0]);
    }
}
