//! One GPU's streams, ordered with as few events as possible.
//!
//! Work on a stream is numbered. An event is recorded only when somebody needs to know about a
//! number, and covers all the earlier ones. A stream never waits twice for the same thing.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::COMPUTE;
use crate::driver::{Damage, Driver};
use crate::fault::Fault;

/// The most that a driver has.
pub const STREAMS: usize = COMPUTE + 2;

/// The most work that goes without an event, so that its end is noticed in good time.
const MOST_WITHOUT_EVENT: u64 = 64;

/// A point in a stream's work. The default one is always past.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub stream: usize,
    pub tick: u64,
}

struct Timeline<E> {
    issued: u64,
    done: u64,
    /// Recorded events that have not been seen to complete, by rising tick.
    events: VecDeque<(u64, Arc<E>)>,
    /// How far this stream already waits for each other one.
    awaited: [u64; STREAMS],
}

impl<E> Timeline<E> {
    fn recorded(&self) -> u64 {
        self.events.back().map_or(self.done, |&(tick, _)| tick)
    }
}

pub struct Streams<D: Driver> {
    pub driver: D,
    timelines: [Timeline<D::Event>; STREAMS],
    spare: Vec<D::Event>,
}

impl<D: Driver> Streams<D> {
    pub fn new(driver: D) -> Self {
        let timeline = |_| Timeline { issued: 0, done: 0, events: VecDeque::new(), awaited: [0; STREAMS] };
        Self { driver, timelines: std::array::from_fn(timeline), spare: Vec::new() }
    }

    /// The end of a stream's work so far.
    pub fn end(&self, stream: usize) -> Mark {
        Mark { stream, tick: self.timelines[stream].issued }
    }

    /// Makes a stream's later work wait for all kernels so far.
    pub fn wait_for_kernels(&mut self, stream: usize) -> Result<(), Fault> {
        (0..D::QUEUES.compute).try_for_each(|other| self.wait(stream, self.end(other)))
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
        let emptiest = || {
            (0..D::QUEUES.compute)
                .min_by_key(|&stream| self.timelines[stream].issued - self.timelines[stream].done)
        };
        let continued = leaders
            .find(|&mark| !self.is_done(mark) && (tiny || mark.tick == self.timelines[mark.stream].issued));
        continued.map(|mark| mark.stream).or_else(emptiest).unwrap_or(0)
    }

    /// The earliest event that covers `mark`, which must not be done, and the tick that it stands for.
    pub fn event_for(&mut self, mark: Mark) -> Result<&(u64, Arc<D::Event>), Fault> {
        let timeline = &mut self.timelines[mark.stream];
        if timeline.recorded() < mark.tick {
            let event = self.driver.record(mark.stream, self.spare.pop())?;
            timeline.events.push_back((timeline.issued, Arc::new(event)));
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
            self.driver.wait(stream, &event)?;
            self.timelines[stream].awaited[mark.stream] = tick;
        }
        Ok(())
    }

    /// Notes the events that have completed, and says whether there were any.
    pub fn poll(&mut self) -> Result<bool, Fault> {
        let mut moved = false;
        for timeline in &mut self.timelines {
            while let Some(&(tick, ref event)) = timeline.events.front()
                && self.driver.is_complete(event)?
            {
                timeline.done = tick;
                moved = true;
                // Another GPU may have yet to wait for an event, which must then not be recorded again.
                let finished = timeline.events.pop_front().map(|(_, event)| event);
                self.spare.extend(finished.and_then(|event| Arc::try_unwrap(event).ok()));
            }
        }
        Ok(moved)
    }

    /// Halts, and counts all work as done, however it ended. Returns a test for the work whose results are intact.
    pub fn abandon(&mut self) -> impl Fn(Mark) -> bool + use<D> {
        let damage = self.driver.halt();
        let seen_done = self.timelines.each_ref().map(|timeline| timeline.done);
        for timeline in &mut self.timelines {
            timeline.done = timeline.issued;
            timeline.events.clear();
        }
        move |mark: Mark| match damage {
            Damage::None => true,
            Damage::Unfinished => mark.tick <= seen_done[mark.stream],
            Damage::Total => false,
        }
    }
}
