//! One thread's spell of work on one run or stream.
//!
//! It keeps the tasks that it made ready in its own queue, where their inputs are warm, and runs
//! the most urgent. It turns to other queues when its own is empty, and whenever it has worked long
//! enough to afford a look for something more urgent.
//!
//! The system cannot move a pinned worker off a CPU that another process wants. So a worker that
//! keeps losing its CPU steps aside: it leaves its next task to an idle worker, if there is one.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::{Position, Queue, Queues};
use crate::sync::MODELLED;
use crate::sync::atomic::Ordering::Relaxed;
use crate::workers::{CpuShare, Here, Latch, Listing, Worker};

/// How many nanoseconds of work pay for a look at the other queues.
const LOOK_EVERY: u64 = 40_000;
/// How long a worker stays with one source while others go short.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// The most tasks taken in one steal.
const MOST_STOLEN: usize = 128;
/// How long a worker with no task stays, so that short gaps need no lock of the pool and no wake-up...
const LINGER: Duration = Duration::from_micros(10);
/// ...and how often it looks meanwhile. Each look costs a working thread a cache miss...
const LINGER_STEP: Duration = Duration::from_micros(1);
/// ...which tasks of at least that length can afford more often.
const EAGER_STEP: Duration = Duration::from_nanos(100);

/// What to do with the tasks that a visit takes.
pub trait TaskRunner {
    /// Runs a task, and adds those that this makes ready.
    fn run(&mut self, position: Position, released: &mut Released<'_>) -> Next;

    /// Takes a task from beyond the queues that the visit takes from freely.
    fn find_further(&mut self) -> Option<Position> {
        None
    }

    /// Tasks were left in a queue, and none of the visit's peers was idle.
    fn no_peer_is_idle(&mut self) {}
}

pub enum Next {
    /// With the task's time, if that was measured.
    Continue(Option<Duration>),
    Leave,
}

/// The tasks that one task made ready.
pub struct Released<'a> {
    queue: &'a Queue,
    most_urgent: Position,
    others: [Position; 32],
    count: usize,
}

impl Released<'_> {
    #[inline]
    pub fn add(&mut self, position: Position) {
        if self.most_urgent != Position::NONE {
            if self.count == self.others.len() {
                self.queue.change(|ready| self.others.iter().for_each(|&other| ready.insert(other)));
                self.count = 0;
            }
            self.others[self.count] = self.most_urgent.max(position);
            self.count += 1;
        }
        self.most_urgent = self.most_urgent.min(position);
    }
}

pub struct Visit<'a> {
    pub here: &'a Here<'a>,
    pub listing: &'a Listing<'a>,
    pub queues: &'a Queues,
    /// The queues whose tasks this thread can all run, its own among them.
    pub peers: Range<usize>,
    /// Stands in for the nanoseconds of a task that was not measured.
    pub mean: u64,
    pub awaited: Option<&'a Latch<'a>>,
}

/// What a visit remembers between its looks around.
#[derive(Default)]
struct LookState {
    cpu: CpuShare,
    slice_began: Option<Instant>,
}

impl Visit<'_> {
    /// Runs `first`, and then queued tasks, until there are none or the thread is needed elsewhere.
    #[inline]
    pub fn run(&self, runner: &mut impl TaskRunner, first: Option<Position>) {
        let own = self.own();
        let stop = &self.listing.stop;
        let mut released =
            Released { queue: own, most_urgent: Position::NONE, others: Default::default(), count: 0 };
        let device = self.here.worker.map(|worker| self.here.pool.layout.device_of[worker.index]);
        let mut since_look = 0;
        let mut looks = LookState::default();
        own.working.store(true, Relaxed);
        let mut next = first;
        while let Some(position) = next.or_else(|| self.find_or_linger(runner))
            && !stop.is_requested()
        {
            let outcome = runner.run(position, &mut released);
            next = self.take_next(&mut released, runner);
            let is_called_away = self.awaited.is_some_and(Latch::is_set)
                || device.is_some_and(|device| self.here.pool.admission.holds_back(self.listing, device))
                || self.here.worker.is_some_and(|worker| worker.is_asked() && self.answer(worker));
            match outcome {
                Next::Continue(took) if !is_called_away => {
                    since_look += match took {
                        Some(took) if !MODELLED => took.as_nanos() as u64,
                        _ => self.mean,
                    };
                }
                _ => {
                    self.put_back(next);
                    break;
                }
            }
            if since_look >= LOOK_EVERY {
                since_look = 0;
                if !self.look_around(&mut next, &mut looks, runner) {
                    break;
                }
            }
        }
        own.working.store(false, Relaxed);
        if stop.is_requested() {
            self.queues.clear();
        }
    }

    /// Lets other requests have the worker. Says whether the visit must end for that.
    #[cold]
    fn answer(&self, worker: &Worker) -> bool {
        if self.awaited.is_none() {
            return self.here.should_leave(worker, self.listing);
        }
        self.here.pause_for_others(worker);
        false
    }

    #[inline]
    fn own_index(&self) -> usize {
        self.queues.of(self.here.worker_index())
    }

    #[inline]
    fn own(&self) -> &Queue {
        &self.queues[self.own_index()]
    }

    fn put_back(&self, task: Option<Position>) {
        task.inspect(|&task| self.own().change(|ready| ready.insert(task)));
    }

    /// Queues the released tasks, and takes the most urgent of them and the own queue.
    #[inline(always)]
    fn take_next(&self, released: &mut Released<'_>, runner: &mut impl TaskRunner) -> Option<Position> {
        let best = std::mem::replace(&mut released.most_urgent, Position::NONE);
        let count = std::mem::take(&mut released.count);
        if count == 0 && best <= released.queue.first() {
            return best.some();
        }
        let (next, spare) = released.queue.change(|ready| {
            released.others[..count].iter().for_each(|&other| ready.insert(other));
            if best < ready.first() {
                return (Some(best), ready.len());
            }
            best.some().inspect(|&best| ready.insert(best));
            (ready.pop(), ready.len())
        });
        self.share(spare, runner);
        next
    }

    /// Wakes workers for tasks that were just left in a queue.
    #[inline]
    fn share(&self, spare: u32, runner: &mut impl TaskRunner) {
        if spare > 0 && self.here.pool.sleepers.anyone_idle() && !(0..spare.min(2)).all(|_| self.wake_peer())
        {
            runner.no_peer_is_idle();
        }
    }

    #[inline(never)]
    fn wake_peer(&self) -> bool {
        self.here.pool.wake_among(self.listing, self.own_index(), |worker| self.peers.contains(&worker))
    }

    /// The queue whose first task is the most urgent: on a tie the own one, or a neighbour's.
    fn best_queue(&self) -> Option<(Position, &Queue)> {
        let own = self.own_index();
        let queues = (own..self.peers.end).chain(self.peers.start..own).map(|index| &self.queues[index]);
        queues.filter_map(|queue| Some((queue.first().some()?, queue))).min_by_key(|&(first, _)| first)
    }

    /// Takes the most urgent ready task. If tasks are short, takes half of its queue along.
    fn find(&self, runner: &mut impl TaskRunner) -> Option<Position> {
        while let Some((_, queue)) = self.best_queue() {
            let alone = std::ptr::eq(queue, self.own()) || self.mean >= LOOK_EVERY;
            let mut stolen = [Position::NONE; MOST_STOLEN];
            let (found, count, mut spare) = queue.change(|ready| {
                let found = ready.pop();
                let count = if alone { 0 } else { MOST_STOLEN.min(ready.len() as usize / 2) };
                stolen[..count].fill_with(|| ready.pop().expect("at most half are taken"));
                (found, count, ready.len())
            });
            if found.is_none() {
                continue;
            }
            if count > 0 {
                self.own()
                    .change(|ready| stolen[..count].iter().for_each(|&position| ready.insert(position)));
                spare += count as u32;
            }
            // This worker may have been woken for another task than the one that it took.
            self.share(if spare == 0 { self.best_queue().is_some().into() } else { spare }, runner);
            return found;
        }
        runner.find_further()
    }

    #[inline(never)]
    fn find_or_linger(&self, runner: &mut impl TaskRunner) -> Option<Position> {
        self.find(runner).or_else(|| {
            let pool = self.here.pool;
            let worker = self.here.worker?.index;
            self.own().working.store(false, Relaxed);
            let more_may_come = || {
                self.queues.all().any(|index| self.queues[index].working.load(Relaxed))
                    && !self.awaited.is_some_and(Latch::is_set)
                    && !pool.has_any_jobs_for(worker)
            };
            let start = (!pool.spin.is_zero() && more_may_come()).then(Instant::now)?;
            let step = if Duration::from_nanos(self.mean) < LINGER_STEP { LINGER_STEP } else { EAGER_STEP };
            let mut until = Duration::ZERO;
            loop {
                until += step;
                while start.elapsed() < until {
                    std::hint::spin_loop();
                }
                if let Some(found) = self.find(runner) {
                    self.own().working.store(true, Relaxed);
                    return Some(found);
                }
                if until >= LINGER.min(pool.spin) || !more_may_come() {
                    return None;
                }
            }
        })
    }

    /// May swap `next` for a more urgent task. If it returns false, `next` is queued and the visit ends.
    #[inline(never)]
    fn look_around(
        &self,
        next: &mut Option<Position>,
        looks: &mut LookState,
        runner: &mut impl TaskRunner,
    ) -> bool {
        if self.should_give_way(looks) {
            self.put_back(next.take());
            return false;
        }
        let Some(task) = *next else { return true };
        let is_pinned = self.here.pool.is_pinned() && self.here.worker.is_some();
        let crowded = is_pinned.then(|| looks.cpu.is_losing_cpu()).flatten();
        crowded.inspect(|&crowded| self.own().crowded.store(crowded, Relaxed));
        if crowded == Some(true) {
            *next = None;
            return !self.step_aside(task);
        }
        *next = Some(self.trade(task, runner));
        true
    }

    /// A caller from outside gives way to any worker, and a worker to other work after its time slice.
    fn should_give_way(&self, looks: &mut LookState) -> bool {
        let Some(worker) = self.here.worker else { return self.listing.visitors() > 1 };
        if self.awaited.is_some() || MODELLED {
            return false;
        }
        let now = Instant::now();
        if now - *looks.slice_began.get_or_insert(now) < TIME_SLICE {
            return false;
        }
        looks.slice_began = Some(now);
        self.here.pool.is_wanted_elsewhere(worker.index, self.listing)
    }

    /// Returns a more urgent task than `task` if one is waiting, and then queues `task`.
    fn trade(&self, task: Position, runner: &mut impl TaskRunner) -> Position {
        let better = self.best_queue().filter(|&(first, _)| first < task);
        let better = better
            .and_then(|(_, queue)| queue.change(|ready| (ready.first() < task).then(|| ready.pop())?));
        let Some(better) = better else { return task };
        self.put_back(Some(task));
        self.share(1, runner);
        better
    }

    /// Queues `task`. Returns whether that is the queue's only task, and another worker was woken for it.
    #[cold]
    fn step_aside(&self, task: Position) -> bool {
        let is_only = self.own().change(|ready| {
            ready.insert(task);
            ready.len() == 1
        });
        // Set first, so that the thief's `change` comes later and clears it.
        self.own().stepped_aside.store(is_only, Relaxed);
        is_only && self.here.pool.sleepers.anyone_idle() && self.wake_peer()
    }
}
