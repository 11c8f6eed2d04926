//! Streams and events, and the order in which queued work runs.
//!
//! With seed 0, waiting for a point runs only what that point depends on. With any other seed,
//! work of any stream may run first, with a bias to the newest, which is the likeliest to
//! overtake something that it should have waited for.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::graphs::CapturedPoint;
use crate::memory::Memory;
use crate::state::Handle;
use crate::status::*;

/// A graph may run it many times.
pub type Work = Arc<dyn Fn(&mut Memory) -> Result + Send + Sync>;

pub enum Step {
    Run(Work),
    Await(Point),
}

/// Reached when a stream has run this many steps.
#[derive(Clone, Copy)]
pub struct Point {
    stream: Handle,
    steps: usize,
}

pub struct Event {
    pub device: usize,
    pub timed: bool,
    /// How many modules had been loaded when it was last recorded.
    pub loads: u64,
    pub point: Option<Point>,
    /// In place of `point`, if it was last recorded in a capture.
    pub captured: Option<CapturedPoint>,
}

#[derive(Default)]
struct Stream {
    device: usize,
    destroyed: bool,
    /// Each step with its place in the order of submission.
    waiting: VecDeque<(u64, Step)>,
    /// The tick at which each finished step ran.
    ran_at: Vec<u64>,
    polls: usize,
}

#[derive(Default)]
pub struct Queues {
    pub seed: u64,
    pub events: HashMap<Handle, Event>,
    streams: BTreeMap<Handle, Stream>,
    /// A fault stays for good, and ruins all devices, as the documentation says, unless this is set.
    pub faults_are_local: bool,
    faults: HashMap<usize, Status>,
    submitted: u64,
    ticks: u64,
}

impl Queues {
    pub fn open(&mut self, stream: Handle, device: usize) {
        self.streams.entry(stream).or_insert_with(|| Stream { device, ..Stream::default() });
    }

    /// Work already queued still runs.
    pub fn destroy(&mut self, stream: Handle) -> Result {
        self.device_of(stream)?;
        self.stream(stream).destroyed = true;
        Ok(())
    }

    pub fn device_of(&self, stream: Handle) -> Result<usize> {
        self.streams.get(&stream).filter(|s| !s.destroyed).map(|s| s.device).ok_or(INVALID_HANDLE)
    }

    pub fn healthy(&self, device: usize) -> Result {
        let any = self.faults.values().next().filter(|_| !self.faults_are_local);
        self.faults.get(&device).or(any).map_or(Ok(()), |&fault| Err(fault))
    }

    pub fn queued(&self, stream: Handle) -> usize {
        self.streams[&stream].waiting.len()
    }

    pub fn push(&mut self, stream: Handle, step: Step) {
        self.submitted += 1;
        let place = self.submitted;
        self.stream(stream).waiting.push_back((place, step));
    }

    pub fn end_of(&self, stream: Handle) -> Point {
        Point { stream, steps: self.streams[&stream].ran_at.len() + self.queued(stream) }
    }

    /// The ends of a device's streams, the newest stream first.
    pub fn ends_on(&self, device: usize) -> Vec<Point> {
        let streams = self.streams.iter().rev().filter(|(_, stream)| stream.device == device);
        streams.map(|(&stream, _)| self.end_of(stream)).collect()
    }

    pub fn reached(&self, point: Point) -> bool {
        self.streams[&point.stream].ran_at.len() >= point.steps
    }

    /// How many steps, of all streams, had run when `point` was reached.
    pub fn tick_of(&self, point: Point) -> Result<u64> {
        self.streams[&point.stream].ran_at.get(point.steps - 1).copied().ok_or(NOT_READY)
    }

    /// Polling a stream gets its way in the end, but never at once, and sooner if its work is newer.
    pub fn poll(&mut self, point: Point, memory: &mut Memory) {
        if !self.reached(point) {
            let head = |stream: &Stream| stream.waiting.front().map(|&(place, _)| place);
            let own = head(&self.streams[&point.stream]);
            let newer = self.streams.values().filter(|&other| head(other) > own).count();
            let stream = self.stream(point.stream);
            stream.polls += 1;
            if stream.polls >= 2 + 2 * newer {
                self.reach(point, memory);
            }
        }
    }

    pub fn reach(&mut self, point: Point, memory: &mut Memory) {
        while !self.reached(point) {
            let next = if self.seed == 0 { self.needed_for(point.stream) } else { self.any_runnable() };
            self.run_one(next, memory);
        }
    }

    fn blocker(&self, stream: Handle) -> Option<Handle> {
        match self.streams[&stream].waiting.front() {
            Some(&(_, Step::Await(point))) if !self.reached(point) => Some(point.stream),
            _ => None,
        }
    }

    /// A step only ever awaits earlier steps, so this ends.
    fn needed_for(&self, mut stream: Handle) -> Handle {
        while let Some(blocker) = self.blocker(stream) {
            stream = blocker;
        }
        stream
    }

    fn any_runnable(&self) -> Handle {
        let heads = self.streams.iter().filter_map(|(&id, stream)| Some((stream.waiting.front()?.0, id)));
        let mut runnable: Vec<_> = heads.filter(|&(_, id)| self.blocker(id).is_none()).collect();
        runnable.sort_unstable();
        let mut hasher = DefaultHasher::new();
        (self.seed, self.ticks).hash(&mut hasher);
        let draw = hasher.finish() as usize % (3 * runnable.len());
        runnable[draw.min(runnable.len() - 1)].1
    }

    fn run_one(&mut self, id: Handle, memory: &mut Memory) {
        self.ticks += 1;
        let tick = self.ticks;
        let stream = self.stream(id);
        let (device, step) = (stream.device, stream.waiting.pop_front());
        stream.ran_at.push(tick);
        stream.polls = 0;
        if let Some((_, Step::Run(work))) = step
            && let Err(fault) = self.healthy(device).and_then(|()| work(memory))
        {
            self.faults.insert(device, fault);
        }
    }

    fn stream(&mut self, stream: Handle) -> &mut Stream {
        self.streams.get_mut(&stream).expect("the handle was checked")
    }
}
