//! A plan under construction: what every list scheduler places its tasks on.

use std::collections::HashSet;
use std::hint::{black_box, select_unpredictable};

use critical_path::Direction;
use taskgraph::{DeviceId, Needs, NoPlan, Options, Placement, Problem, TaskId};

use crate::cores::Wishes;
use crate::limits::Limits;
use crate::timeline::{GapSearch, Load, Timeline, Wish};
use crate::{later, memory, zero_unless};

/// How many tasks' data are fetched at a time. More overlap more cache misses, until they evict each other.
const BATCH: usize = 96;
/// A problem of up to this many tasks stays in the cache by itself.
const CACHED_TASKS: usize = 4096;
/// Once a device and its host, or a named limit, have turned down each other's starts this often, a bounded search gives up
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
    /// From here on, any task fits once the timeline is idle. Infinite if memory or a host may forbid that.
    appends_from: f64,
    /// From here until the timeline is idle, no task fits. Infinite unless the device has one core.
    full_from: f64,
}

impl Place {
    /// Holds cores and memory for a while, unless they cannot run out here.
    #[inline]
    fn reserve(&mut self, at: Placement, cores: u32, memory: f64) {
        let leaves_gap = at.start > self.timeline.idle_from();
        self.full_from = later(self.full_from, zero_unless(leaves_gap, at.start));
        let load = Load {
            cores: if self.counts_cores { cores } else { 0 },
            memory: if self.memory < f64::INFINITY { memory } else { 0.0 },
        };
        self.timeline.reserve(at.start, at.end, load);
    }

    /// The most that may be in use beside a task; `None` if it no longer fits at all.
    #[inline]
    fn limit(&self, cores: u32, memory: f64, resident: f64) -> Option<Load> {
        let left = self.memory - resident;
        (memory <= left && self.timeline.peak_memory() <= left)
            .then(|| Load { cores: self.cores - cores, memory: left - memory })
    }
}

/// What one device offers the task in hand.
#[derive(Clone, Copy, Debug, Default)]
struct Offer {
    ready: f64,
    start: f64,
    cost: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Board<'a> {
    problem: &'a Problem,
    direction: Direction,
    gap_search: GapSearch,
    places: Vec<Place>,
    limits: Limits,
    wishes: Wishes,
    /// Whether every task holds a fixed number of cores, at least one, and no named limit.
    is_plain: bool,
    placements: Vec<Placement>,
    /// Working space of [`Self::place_best`]: each device's offer, and the devices that may have a better one.
    offers: Vec<Offer>,
    with_gaps: Vec<DeviceId>,
    /// Whether every task's resident memory has been taken in advance.
    residents_placed: bool,
}

impl<'a> Board<'a> {
    pub fn new(problem: &'a Problem, direction: Direction, gap_search: GapSearch, wishes: &Wishes) -> Self {
        let mut guests = vec![Vec::new(); problem.device_count()];
        for guest in problem.devices() {
            problem.host(guest).into_iter().for_each(|host| guests[host.index()].push(guest));
        }
        let places = problem.devices().zip(&guests).map(|(id, guests)| {
            let cores = problem.machine()[id].cores();
            let memory = memory::capacity(problem, id);
            let is_plain = memory == f64::INFINITY && problem.host(id).is_none();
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
                appends_from: if is_plain { 0.0 } else { f64::INFINITY },
                full_from: if is_plain && cores == 1 { 0.0 } else { f64::INFINITY },
            }
        });
        let offers = vec![Offer::default(); problem.device_count()];
        let with_gaps = problem.devices().collect();
        let unplaced = Placement::new(DeviceId::new(0), 0.0, 0.0);
        let placements = vec![unplaced; problem.task_count()];
        Self {
            problem,
            direction,
            gap_search,
            places: places.collect(),
            limits: Limits::new(problem, gap_search),
            wishes: wishes.clone(),
            is_plain: !problem.chooses_cores() && problem.resources().len() == 0 && !has_coreless(problem),
            placements,
            offers,
            with_gaps,
            residents_placed: false,
        }
    }

    /// Has tasks ask for these cores from now on.
    pub fn set_wishes(&mut self, wishes: &Wishes) {
        self.wishes.clone_from(wishes);
    }

    /// Starts again for tasks whose devices are known. No order of placing them then runs out of memory.
    pub fn restart(&mut self, devices: impl Iterator<Item = DeviceId>) {
        for (place, device) in self.places.iter_mut().zip(self.problem.devices()) {
            place.memory = memory::capacity(self.problem, device);
            place.timeline.clear();
            place.hosted_from = 0.0;
            if place.full_from < f64::INFINITY {
                place.full_from = 0.0;
            }
        }
        self.limits.clear();
        for (task, device) in self.problem.tasks().zip(devices) {
            self.places[device.index()].memory -= self.problem.needs(task, device).resident;
        }
        self.residents_placed = true;
    }

    /// Lets no task start on the device, or use it as a host, before `time`.
    pub fn keep_busy(&mut self, device: DeviceId, time: f64) {
        let place = &mut self.places[device.index()];
        (place.free_from, place.appends_from) = (time, later(place.appends_from, time));
    }

    /// Puts tasks where they are said to be, whether or not they fit.
    pub fn impose(&mut self, placed: impl Iterator<Item = (TaskId, Placement)>) {
        for (task, at) in placed {
            let mut ahead = at;
            (ahead.start, ahead.end) = (at.start.max(0.0), at.end.max(0.0));
            self.commit(task, ahead);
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
        let mut sum = 0;
        for task in tasks {
            let [first, last] = [problem.cost(*task, ends[0]), problem.cost(*task, ends[1])];
            sum += before(task).len()
                + usize::from(first.is_some() & last.is_some())
                + problem.needs(*task, ends[0]).cores as usize;
        }
        for task in tasks {
            before(task).for_each(|(input, _)| sum += self.placements[input.index()].device.index());
        }
        black_box(sum);
    }

    /// Places a task where its end, plus `outlook` of that device, is least; ties go to the lower device.
    #[inline]
    pub fn place_best(&mut self, task: TaskId, outlook: impl Fn(DeviceId, f64) -> f64) -> Result<(), NoPlan> {
        let problem = self.problem;
        self.set_arrivals(task);
        if !self.is_plain {
            return self.place_best_by_search(task, outlook);
        }
        // Going after a device's last task needs no search, and no branch that could be mispredicted.
        // The best such place then rules out most gaps.
        let (mut least, mut chosen, mut searches) = (f64::INFINITY, DeviceId::new(0), 0);
        for (device, cost) in problem.costs(task) {
            let (place, offer) = (&self.places[device.index()], &mut self.offers[device.index()]);
            let start = later(offer.ready, later(place.timeline.idle_from(), place.appends_from));
            (offer.start, offer.cost) = (start, cost);
            let value = start + cost + outlook(device, cost);
            chosen = select_unpredictable(value < least, device, chosen);
            least = if value < least { value } else { least };
            self.with_gaps[searches] = device;
            searches += usize::from(
                (offer.ready < start) & ((offer.ready + cost <= place.full_from) | (cost == 0.0)),
            );
        }
        for number in 0..searches {
            let device = self.with_gaps[number];
            let Offer { ready, cost, .. } = self.offers[device.index()];
            let outlook = outlook(device, cost);
            let wins = |value: f64| value < least || (value == least && device < chosen);
            let deadline = least * (1.0 + 4.0 * f64::EPSILON) - outlook;
            if wins(ready + cost + outlook)
                && let Some(start) = self.room_for(problem.needs(task, device), device, ready, cost, deadline)
                && wins(start + cost + outlook)
            {
                (least, chosen, self.offers[device.index()].start) = (start + cost + outlook, device, start);
            }
        }
        if least == f64::INFINITY {
            return Err(self.no_room(task));
        }
        let Offer { start, cost, .. } = self.offers[chosen.index()];
        self.commit(task, Placement::new(chosen, start, start + cost));
        Ok(())
    }

    /// [`Self::place_best`] for any task. The outlook is given the cost on the fewest cores.
    fn place_best_by_search(
        &mut self,
        task: TaskId,
        outlook: impl Fn(DeviceId, f64) -> f64,
    ) -> Result<(), NoPlan> {
        let (mut least, mut chosen) = (f64::INFINITY, None);
        for (device, cost) in self.problem.costs(task) {
            let (ready, outlook) = (self.offers[device.index()].ready, outlook(device, cost));
            if outlook < least
                && let Some(at) = self.fit(task, device, ready, least * (1.0 + 4.0 * f64::EPSILON) - outlook)
                && at.end + outlook < least
            {
                (least, chosen) = (at.end + outlook, Some(at));
            }
        }
        let at = chosen.ok_or_else(|| self.no_room(task))?;
        self.commit(task, at);
        Ok(())
    }

    /// Places a task on this device, no sooner than `from`, if it fits there.
    #[inline]
    pub fn place_on(&mut self, task: TaskId, device: DeviceId, from: f64) -> Option<Placement> {
        let at = self.fit(task, device, self.ready(task, device).max(from), f64::INFINITY)?;
        self.commit(task, at);
        Some(at)
    }

    /// Places a task on the device and cores of a former placement, with a cost other than the problem's.
    pub fn place_like(&mut self, task: TaskId, mut at: Placement, cost: f64) -> Option<Placement> {
        let (needs, ready) = (at.needs(self.problem, task), self.ready(task, at.device));
        at.start = self.earliest(task, needs, at.device, ready, cost, f64::INFINITY)?;
        at.end = at.start + cost;
        self.commit(task, at);
        Some(at)
    }

    /// Where a task ends first on a device, from `from` on, with the cores that it asks for or fewer.
    /// A placement that ends after `deadline` may not be the first, nor have room.
    #[inline]
    pub fn fit(&mut self, task: TaskId, device: DeviceId, from: f64, mut deadline: f64) -> Option<Placement> {
        let problem = self.problem;
        let (cost, needs) = (problem.cost(task, device)?, problem.needs(task, device));
        let mut best = None;
        if problem.chooses_cores() {
            let mut cores = self.wishes.on(problem, task, device);
            while cores > needs.cores {
                let cost = problem.cost_with(task, device, cores)?;
                if from + cost > deadline {
                    return best;
                }
                let wider = problem.needs_with(task, device, cores);
                if let Some(start) = self.earliest(task, wider, device, from, cost, deadline)
                    && start + cost <= deadline
                {
                    deadline = start + cost;
                    best = Some(Placement::new(device, start, deadline).with_cores(cores));
                }
                // Every count up to 16, and ever fewer of those above.
                cores -= (cores / 8).max(1);
            }
            if from + cost > deadline {
                return best;
            }
        }
        match self.earliest(task, needs, device, from, cost, deadline) {
            Some(start) if start + cost <= deadline => Some(Placement::new(device, start, start + cost)),
            _ => best,
        }
    }

    /// [`Self::room_for`] a task, at a time when its named limits have room too.
    #[inline]
    fn earliest(
        &mut self,
        task: TaskId,
        needs: Needs,
        device: DeviceId,
        from: f64,
        cost: f64,
        deadline: f64,
    ) -> Option<f64> {
        let mut start = self.room_for(needs, device, from, cost, deadline)?;
        if self.problem.holdings(task).is_empty() || cost == 0.0 {
            return Some(start);
        }
        for refusals in 0.. {
            let wish = Wish { from: start, duration: cost, limit: Load::default(), deadline };
            let chance = self.limits.next_chance(self.problem, task, wish);
            if chance == start {
                break;
            }
            if self.gap_search == GapSearch::Bounded && refusals >= REFUSALS_ALLOWED && chance.is_finite() {
                self.limits.give_up_before(self.problem, task, chance);
            }
            start = self.room_for(needs, device, chance, cost, deadline)?;
        }
        Some(start)
    }

    /// The earliest start with room on the device and its host; `None` if memory has run out there.
    /// A start that ends after `deadline` may not be the earliest, nor have room.
    #[inline]
    fn room_for(
        &mut self,
        needs: Needs,
        device: DeviceId,
        from: f64,
        cost: f64,
        deadline: f64,
    ) -> Option<f64> {
        let needs = self.still_needed(needs, cost);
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
    fn still_needed(&self, mut needs: Needs, cost: f64) -> Needs {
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
        let needs = self.still_needed(at.needs(self.problem, task), at.end - at.start);
        let place = &mut self.places[at.device.index()];
        place.memory -= needs.resident;
        place.reserve(at, needs.cores, needs.memory);
        if let Some(host) = place.host {
            self.places[host.index()].reserve(at, needs.host_cores, needs.host_memory);
        }
        self.limits.reserve(self.problem, task, at);
        self.placements[task.index()] = at;
    }

    /// Sets when the task is ready in each offer.
    #[inline]
    fn set_arrivals(&mut self, task: TaskId) {
        let Some(link) = self.problem.uniform_link() else {
            for (device, _) in self.problem.costs(task) {
                self.offers[device.index()].ready = self.ready(task, device);
            }
            return;
        };
        // With equal links, only the device that sends the last input differs from the rest.
        let (mut sender, mut there, mut elsewhere) = (DeviceId::new(0), 0.0, 0.0);
        for (input, bytes) in self.direction.before(self.problem, task) {
            let input = self.placements[input.index()];
            let sent = input.end + link.time(bytes);
            // Of two devices, the one that does not send last has to send to the other.
            let sooner = if sent < elsewhere { sent } else { elsewhere };
            there = later(there, later(input.end, zero_unless(input.device != sender, sooner)));
            sender = select_unpredictable(sent > elsewhere, input.device, sender);
            elsewhere = later(elsewhere, sent);
        }
        self.offers.iter_mut().for_each(|offer| offer.ready = elsewhere);
        self.offers[sender.index()].ready = there;
    }

    /// When the task's inputs have arrived on a device.
    #[inline]
    fn ready(&self, task: TaskId, device: DeviceId) -> f64 {
        let arrivals = self.direction.before(self.problem, task).map(|(input, bytes)| {
            let input = self.placements[input.index()];
            input.end + self.direction.link(self.problem, input.device, device).time(bytes)
        });
        arrivals.fold(0.0, later)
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

fn has_coreless(problem: &Problem) -> bool {
    // A task's cores depend only on the kind of device.
    let mut kinds = HashSet::new();
    let mut firsts = problem.devices().filter(|&device| kinds.insert(problem.machine()[device].kind()));
    firsts.any(|device| problem.tasks().any(|task| problem.needs(task, device).cores == 0))
}

/// The cores that a device would hold if every task ran on it, or on what it hosts, at once.
fn most_cores(problem: &Problem, holder: DeviceId, guests: &[DeviceId]) -> u64 {
    let held = problem.tasks().map(|task| {
        let hosted = guests.iter().map(|&guest| problem.needs(task, guest).host_cores);
        u64::from(hosted.fold(*problem.core_range(task, holder).end(), u32::max))
    });
    held.sum()
}
