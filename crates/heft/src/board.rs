//! A plan under construction: what every list scheduler places its tasks on.

use std::hint::black_box;

use critical_path::Direction;
use taskgraph::{DeviceId, Needs, NoPlan, Options, Placement, Problem, TaskId};

use crate::memory;
use crate::timeline::{GapSearch, Load, Timeline, Wish};

const BATCH: usize = 32;
/// A problem of up to this many tasks stays in the cache by itself.
const CACHED_TASKS: usize = 4096;
/// Once a device and its host have turned down each other's starts this often, a bounded search gives up
/// on the time they have passed over. More would fill more gaps, and take longer in proportion.
const REFUSALS_ALLOWED: usize = 64;

#[derive(Clone, Debug)]
struct Place {
    timeline: Timeline,
    cores: u32,
    /// Bytes that no placed task holds for the whole run.
    memory: f64,
    /// Whether cores can ever run out.
    counts_cores: bool,
    host: Option<DeviceId>,
    /// No task starts here sooner.
    free_from: f64,
    /// No task that also needs the host starts here sooner.
    hosted_from: f64,
}

impl Place {
    /// A load, less what cannot run out here.
    #[inline]
    fn counted(&self, cores: u32, memory: f64) -> Load {
        Load {
            cores: if self.counts_cores { cores } else { 0 },
            memory: if self.memory < f64::INFINITY { memory } else { 0.0 },
        }
    }

    /// The most that may be in use beside a task; `None` if it no longer fits at all.
    #[inline]
    fn limit(&self, cores: u32, memory: f64, resident: f64) -> Option<Load> {
        let left = self.memory - resident;
        (memory <= left && self.timeline.peak_memory() <= left)
            .then(|| Load { cores: self.cores - cores, memory: left - memory })
    }
}

/// When a task's inputs have arrived, on each device.
#[derive(Clone, Copy, Debug)]
enum Arrival {
    /// With equal links, only the device that sends the last input differs from the rest.
    Uniform {
        sender: DeviceId,
        there: f64,
        elsewhere: f64,
    },
    ByDevice,
}

#[derive(Clone, Debug)]
pub(crate) struct Board<'a> {
    problem: &'a Problem,
    direction: Direction,
    gap_search: GapSearch,
    places: Vec<Place>,
    placements: Vec<Placement>,
    /// Whether every task's resident memory has been taken in advance.
    residents_placed: bool,
}

impl<'a> Board<'a> {
    pub fn new(problem: &'a Problem, direction: Direction, gap_search: GapSearch) -> Self {
        let mut guests = vec![Vec::new(); problem.device_count()];
        for guest in problem.devices() {
            problem.host(guest).into_iter().for_each(|host| guests[host.index()].push(guest));
        }
        let places = problem.devices().zip(&guests).map(|(id, guests)| {
            let cores = problem.machine()[id].cores();
            let memory = memory::capacity(problem, id);
            let counts_cores =
                (cores as usize) < problem.task_count() || most_cores(problem, id, guests) > cores.into();
            Place {
                timeline: Timeline::new(gap_search),
                cores,
                memory,
                counts_cores,
                host: problem.host(id),
                free_from: 0.0,
                hosted_from: 0.0,
            }
        });
        let unplaced = Placement::new(DeviceId::new(0), 0.0, 0.0);
        let placements = vec![unplaced; problem.task_count()];
        Self { problem, direction, gap_search, places: places.collect(), placements, residents_placed: false }
    }

    /// A board for tasks whose devices are known. No order of placing them then runs out of memory.
    pub fn with_residents(
        problem: &'a Problem,
        direction: Direction,
        devices: impl Iterator<Item = DeviceId>,
    ) -> Self {
        let mut board = Self::new(problem, direction, GapSearch::Bounded);
        board.restart(devices);
        board
    }

    /// Starts again as [`Self::with_residents`] does, keeping the allocations.
    pub fn restart(&mut self, devices: impl Iterator<Item = DeviceId>) {
        for (place, device) in self.places.iter_mut().zip(self.problem.devices()) {
            place.memory = memory::capacity(self.problem, device);
            place.timeline.clear();
            place.hosted_from = 0.0;
        }
        for (task, device) in self.problem.tasks().zip(devices) {
            self.places[device.index()].memory -= self.problem.needs(task, device).resident;
        }
        self.residents_placed = true;
    }

    /// Lets no task start on the device, or use it as a host, before `time`.
    pub fn keep_busy(&mut self, device: DeviceId, time: f64) {
        self.places[device.index()].free_from = time;
    }

    /// Puts tasks where they are said to be, whether or not they fit.
    pub fn impose(&mut self, placed: impl Iterator<Item = (TaskId, Placement)>) {
        for (task, at) in placed {
            self.commit(task, Placement::new(at.device, at.start.max(0.0), at.end.max(0.0)));
            self.placements[task.index()] = at;
        }
        // A device that is overfull for a while must still take tasks afterwards.
        for place in &mut self.places {
            place.memory = place.memory.max(0.0);
            if place.timeline.peak_memory() > place.memory {
                place.timeline.forget_peak_memory();
            }
        }
    }

    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    pub fn into_placements(self) -> Vec<Placement> {
        self.placements
    }

    /// Places tasks in order, each by `place`. Stopping is an error, as half a plan is of no use.
    pub fn place_all(
        &mut self,
        order: &[TaskId],
        options: &Options<'_>,
        mut place: impl FnMut(&mut Self, TaskId) -> Result<(), NoPlan>,
    ) -> Result<(), NoPlan> {
        for (number, batch) in order.chunks(BATCH).enumerate() {
            if number % 8 == 0 && options.should_stop() {
                return Err(NoPlan::not_found("it was stopped"));
            }
            if order.len() > CACHED_TASKS {
                self.warm(batch);
            }
            batch.iter().try_for_each(|&task| place(self, task))?;
        }
        Ok(())
    }

    /// Reads what placing these tasks will. Here the cache misses overlap; there each would stall.
    fn warm(&self, tasks: &[TaskId]) {
        let (problem, ends) = (self.problem, [0, self.places.len() - 1].map(DeviceId::new));
        let before = |&task: &TaskId| self.direction.before(problem, task);
        for task in tasks {
            black_box((before(task).len(), self.placements[task.index()].end));
            black_box(ends.map(|device| (problem.cost(*task, device), problem.needs(*task, device).cores)));
        }
        tasks.iter().for_each(|task| _ = black_box(before(task).next()));
        tasks
            .iter()
            .flat_map(before)
            .for_each(|(input, _)| _ = black_box(self.placements[input.index()].end));
    }

    /// Places a task where its end, plus `outlook` of that device, is least; ties go to the lower device.
    #[inline]
    pub fn place_best(&mut self, task: TaskId, outlook: impl Fn(DeviceId, f64) -> f64) -> Result<(), NoPlan> {
        let (problem, arrival) = (self.problem, self.arrival(task));
        let (mut best, mut least) = (None, f64::INFINITY);
        for (device, cost) in problem.costs(task) {
            let (ready, extra) = (self.ready(task, arrival, device), outlook(device, cost));
            if ready + cost + extra >= least {
                continue;
            }
            let deadline = least * (1.0 + 4.0 * f64::EPSILON) - extra;
            if let Some(start) = self.earliest(task, device, ready, cost, deadline)
                && start + cost + extra < least
            {
                (best, least) = (Some(Placement::new(device, start, start + cost)), start + cost + extra);
            }
        }
        let placement = best.ok_or_else(|| self.no_room(task))?;
        self.commit(task, placement);
        Ok(())
    }

    /// Places a task on this device, no sooner than `from`, if it fits there.
    pub fn place_on(&mut self, task: TaskId, device: DeviceId, from: f64) -> Option<Placement> {
        self.place_for(task, device, from, self.problem.cost(task, device)?)
    }

    /// As [`Self::place_on`], with a cost other than the problem's.
    pub fn place_for(&mut self, task: TaskId, device: DeviceId, from: f64, cost: f64) -> Option<Placement> {
        let ready = self.ready(task, Arrival::ByDevice, device).max(from);
        let start = self.earliest(task, device, ready, cost, f64::INFINITY)?;
        let placement = Placement::new(device, start, start + cost);
        self.commit(task, placement);
        Some(placement)
    }

    /// The earliest start with room on the device and its host; `None` if memory has run out there.
    /// A start that ends after `deadline` may not be the earliest, nor have room.
    #[inline]
    pub fn earliest(
        &mut self,
        task: TaskId,
        device: DeviceId,
        from: f64,
        cost: f64,
        deadline: f64,
    ) -> Option<f64> {
        let needs = self.needs(task, device, cost);
        let place = &mut self.places[device.index()];
        let limit = place.limit(needs.cores, needs.memory, needs.resident)?;
        let from = if place.free_from > from { place.free_from } else { from };
        if cost == 0.0 {
            return Some(from);
        }
        let wish = Wish { from, duration: cost, limit, deadline };
        let start = place.timeline.earliest(&wish);
        match place.host {
            Some(host) if needs.host_cores > 0 || needs.host_memory > 0.0 => {
                let from = start.max(place.hosted_from).max(self.places[host.index()].free_from);
                let on_host = self.places[host.index()].limit(needs.host_cores, needs.host_memory, 0.0)?;
                Some(self.agree([(host, on_host), (device, limit)], start, Wish { from, ..wish }))
            }
            _ => Some(start),
        }
    }

    /// Asks a host and its guest in turn until one accepts the other's start. The guest has made the first `offer`.
    fn agree(&mut self, holders: [(DeviceId, Load); 2], mut offer: f64, mut wish: Wish) -> f64 {
        let [_, (guest, _)] = holders;
        for (refusals, (holder, limit)) in holders.into_iter().cycle().enumerate() {
            if self.gap_search == GapSearch::Bounded && refusals >= REFUSALS_ALLOWED && offer.is_finite() {
                self.places[guest.index()].hosted_from = offer;
            }
            wish.from = self.places[holder.index()].timeline.earliest(&Wish { limit, ..wish });
            if std::mem::replace(&mut offer, wish.from) == wish.from {
                break;
            }
        }
        wish.from
    }

    /// A task that takes no time holds only its resident memory.
    #[inline]
    fn needs(&self, task: TaskId, device: DeviceId, cost: f64) -> Needs {
        let mut needs = self.problem.needs(task, device);
        if cost == 0.0 {
            needs.memory = 0.0;
        }
        if self.residents_placed {
            needs.resident = 0.0;
        }
        needs
    }

    #[inline]
    pub fn commit(&mut self, task: TaskId, at: Placement) {
        let needs = self.needs(task, at.device, at.end - at.start);
        let place = &mut self.places[at.device.index()];
        place.memory -= needs.resident;
        place.timeline.reserve(at.start, at.end, place.counted(needs.cores, needs.memory));
        if let Some(host) = place.host {
            let host = &mut self.places[host.index()];
            host.timeline.reserve(at.start, at.end, host.counted(needs.host_cores, needs.host_memory));
        }
        self.placements[task.index()] = at;
    }

    #[inline]
    fn arrival(&self, task: TaskId) -> Arrival {
        let Some(link) = self.problem.uniform_link() else { return Arrival::ByDevice };
        let inputs = self.direction.before(self.problem, task).map(|(input, bytes)| {
            let input = self.placements[input.index()];
            (input, input.end + link.time(bytes))
        });
        let later = |a: f64, b: f64| if b > a { b } else { a };
        let (sender, elsewhere) = inputs.clone().fold((DeviceId::new(0), 0.0), |last, (input, sent)| {
            if sent > last.1 { (input.device, sent) } else { last }
        });
        let there = inputs
            .map(|(input, sent)| if input.device == sender { input.end } else { sent })
            .fold(0.0, later);
        Arrival::Uniform { sender, there, elsewhere }
    }

    #[inline]
    fn ready(&self, task: TaskId, arrival: Arrival, device: DeviceId) -> f64 {
        match arrival {
            Arrival::Uniform { sender, there, .. } if sender == device => there,
            Arrival::Uniform { elsewhere, .. } => elsewhere,
            Arrival::ByDevice => {
                let arrivals = self.direction.before(self.problem, task).map(|(input, bytes)| {
                    let input = self.placements[input.index()];
                    input.end + self.direction.link(self.problem, input.device, device).time(bytes)
                });
                arrivals.fold(0.0, f64::max)
            }
        }
    }

    #[cold]
    pub fn no_room(&self, task: TaskId) -> NoPlan {
        let left = |device: DeviceId| {
            let place = &self.places[device.index()];
            memory::Left { unreserved: place.memory, peak: place.timeline.peak_memory() }
        };
        memory::no_room(self.problem, task, left)
    }
}

/// The cores that a device would hold if every task ran on it, or on what it hosts, at once.
fn most_cores(problem: &Problem, holder: DeviceId, guests: &[DeviceId]) -> u64 {
    let held = problem.tasks().map(|task| {
        let hosted = guests.iter().map(|&guest| problem.needs(task, guest).host_cores);
        u64::from(hosted.fold(problem.needs(task, holder).cores, u32::max))
    });
    held.sum()
}
