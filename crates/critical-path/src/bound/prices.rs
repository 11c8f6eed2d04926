//! Bounds from work on unlike devices.
//!
//! Put any price per second on each device's cores and memory, so that the whole machine costs 1.
//! A plan of length T can spend at most T, and each task costs at least what it does on its
//! cheapest device; so the sum of those is a lower bound. The best prices solve the dual of the
//! fractional assignment problem.
//!
//! A task that holds 60% of a GPU's memory keeps out any other like it, and may as well pay for all of it.
//! So shares can be [rounded], in a way that never makes tasks that fit together pay for more than the whole.

use taskgraph::{DeviceId, Problem, TaskId};

use crate::classes::Classes;

/// About how many task-class pairs tune the prices, and in how many rounds. More of either find
/// slightly better prices, and take longer in proportion.
const SAMPLED_PAIRS: usize = 8192;
const TUNING_ROUNDS: usize = 48;
/// How many single classes, and how many kinds, are priced alone.
const PRICED_ALONE: usize = 8;
/// Shares are rounded to multiples of a whole, a half and so on, down to one part in this many.
const FINEST_ROUNDING: u32 = 8;

/// Whether a task may go to a device. It must not tell interchangeable devices apart.
pub(super) type Allowed<'a> = &'a dyn Fn(TaskId, DeviceId) -> bool;

/// A task, and how many like it it stands for.
type Sampled = (TaskId, f64);

/// Seconds of whole resources. Each class has two, its cores and then its memory.
type Uses = [(usize, f64); 4];

#[derive(Clone, Debug)]
pub(super) struct Prices<'a> {
    problem: &'a Problem,
    classes: &'a Classes,
    /// What each resource costs. They add up to 1.
    shares: Vec<f64>,
    /// For each resource, the `parts` that its shares are [rounded] to.
    parts: Vec<u32>,
}

/// A share as a multiple of 1 / `parts`, or as it is if that is 0 (Fekete and Schepers' dual feasible function).
///
/// Cut the resource into `parts + 1` pieces, and count those that a task more than fills. Tasks that fit
/// together have at most `parts` of them.
#[inline]
fn rounded(share: f64, parts: u32) -> f64 {
    if parts == 0 {
        return share;
    }
    f64::from((share * f64::from(parts + 1) * (1.0 - 1e-8)) as u32) / f64::from(parts)
}

/// All tasks if they are few, and otherwise one from each equal part of the work. So a few long tasks are not
/// missed among many short ones. Its place in the part varies, since pipelines repeat and a stride could meet
/// the same stage every time.
fn sample(problem: &Problem, classes: &Classes) -> Vec<Sampled> {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let count = SAMPLED_PAIRS / classes.len();
    if problem.task_count() <= count {
        return problem.tasks().map(|task| (task, 1.0)).collect();
    }
    let size = |task| {
        let sizes = classes.firsts.iter().filter_map(|&device| {
            let share =
                f64::from(problem.needs(task, device).cores) / f64::from(problem.machine()[device].cores());
            Some(problem.cost(task, device)? * share)
        });
        sizes.fold(f64::INFINITY, f64::min)
    };
    let sizes: Vec<_> = problem.tasks().map(size).collect();
    let part = sizes.iter().sum::<f64>() / count as f64;
    let mut marks =
        (0..count).map(|mark| part * (mark as f64 + (mark as f64 * GOLDEN_RATIO).fract())).peekable();
    let (mut sample, mut passed) = (Vec::new(), 0.0);
    for (task, size) in problem.tasks().zip(sizes) {
        passed += size;
        let hits = std::iter::from_fn(|| marks.next_if(|&mark| mark < passed)).count();
        if hits > 0 {
            sample.push((task, hits as f64 * part / size));
        }
    }
    sample
}

impl<'a> Prices<'a> {
    /// Prices worth trying, the likeliest first.
    pub fn candidates(problem: &'a Problem, classes: &'a Classes, allowed: Allowed<'_>) -> Vec<Self> {
        let sample = sample(problem, classes);
        let exact = Self {
            problem,
            classes,
            shares: vec![0.0; 2 * classes.len()],
            parts: vec![0; 2 * classes.len()],
        };
        let rounded = Some(exact.clone().with_best_rounding(&sample, allowed));
        let rounded = rounded.filter(|prices| prices.parts != exact.parts);
        let mut all = Vec::new();
        for unpriced in [exact].into_iter().chain(rounded) {
            let family = unpriced.family(&sample, allowed).into_iter();
            all.extend(family.map(|prices| (prices.estimate(&sample, allowed), prices)));
        }
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        all.into_iter().map(|(_, prices)| prices).collect()
    }

    fn estimate(&self, sample: &[Sampled], allowed: Allowed<'_>) -> f64 {
        sample.iter().map(|&(task, count)| count * self.least(task, allowed)).sum()
    }

    /// Rounds each resource's shares in the way that makes its own tasks pay the most.
    fn with_best_rounding(mut self, sample: &[Sampled], allowed: Allowed<'_>) -> Self {
        for (class, &device) in self.classes.firsts.iter().enumerate() {
            let mut totals = [[0.0; FINEST_ROUNDING as usize + 1]; 2];
            for ((task, _), cost) in self.costs_on(device, sample, allowed) {
                let needs = self.problem.needs(task, device);
                for (totals, share) in totals.iter_mut().zip(self.held(device, needs.cores, needs.memory)) {
                    (0..).zip(totals).for_each(|(parts, total)| *total += cost * rounded(share, parts));
                }
            }
            for (parts, totals) in self.parts[2 * class..].iter_mut().zip(totals) {
                let better = |best: usize, next: usize| {
                    if totals[next] > totals[best] * (1.0 + 1e-9) { next } else { best }
                };
                *parts = (1..totals.len()).fold(0, better) as u32;
            }
        }
        self
    }

    /// The tasks that may go to a device, each with the cost there of all that it stands for.
    fn costs_on(&self, device: DeviceId, sample: &[Sampled], allowed: Allowed<'_>) -> Vec<(Sampled, f64)> {
        let tasks = sample.iter().filter(|&&(task, _)| allowed(task, device));
        tasks
            .filter_map(|&(task, count)| Some(((task, count), count * self.problem.cost(task, device)?)))
            .collect()
    }

    /// Tuned prices, then prices by speed: for the whole machine, for one kind, and for one class.
    fn family(&self, sample: &[Sampled], allowed: Allowed<'_>) -> Vec<Self> {
        let Self { problem, classes, .. } = *self;
        // Each class's scarcer resource, and the tasks that it lets through in a second.
        let rates = classes.firsts.iter().map(|&device| {
            let (tasks, mut seconds) = (self.costs_on(device, sample, allowed), [0.0; 2]);
            for &((task, _), cost) in &tasks {
                seconds
                    .iter_mut()
                    .zip(self.uses(task, device, cost))
                    .for_each(|(sum, (_, more))| *sum += more);
            }
            let scarcer = usize::from(seconds[1] > seconds[0]);
            let count: f64 = tasks.iter().map(|&((_, count), _)| count).sum();
            (scarcer, Some(count / seconds[scarcer]).filter(|&rate| rate < 1e290).unwrap_or(0.0))
        });
        let rates: Vec<_> = rates.collect();
        let by_rate = |is_priced: &dyn Fn(usize) -> bool| {
            let mut prices = self.clone();
            for (class, &(scarcer, rate)) in rates.iter().enumerate().filter(|&(class, _)| is_priced(class)) {
                prices.shares[2 * class + scarcer] = rate;
            }
            prices.normalised()
        };
        let mut all = vec![by_rate(&|_| true).tuned(sample, allowed), by_rate(&|_| true)];
        if classes.len() > 1 {
            let kind = |class: usize| problem.machine()[classes.firsts[class]].kind();
            let mut kinds: Vec<_> = (0..classes.len()).map(kind).collect();
            kinds.sort_unstable();
            kinds.dedup();
            for &only in kinds.iter().take(if kinds.len() > 1 { PRICED_ALONE } else { 0 }) {
                all.push(by_rate(&|class| kind(class) == only));
            }
            all.extend((0..classes.len().min(PRICED_ALONE)).map(|only| by_rate(&|class| class == only)));
        }
        all
    }

    fn normalised(mut self) -> Self {
        let total: f64 = self.shares.iter().sum();
        self.shares.iter_mut().filter(|_| total > 0.0).for_each(|share| *share /= total);
        self
    }

    /// Raises the price of what is in most demand, in shrinking steps, and keeps the best prices seen.
    fn tuned(self, sample: &[Sampled], allowed: Allowed<'_>) -> Self {
        let choices = sample.iter().map(|&(task, count)| {
            let scaled = |uses: Uses| uses.map(|(resource, seconds)| (resource, count * seconds));
            self.choices(task, allowed).map(scaled).collect::<Vec<_>>()
        });
        let choices: Vec<_> = choices.collect();
        let demand = |prices: &Self| {
            let (mut work, mut loads) = (0.0, vec![0.0; prices.shares.len()]);
            for choices in &choices {
                let priced = choices.iter().map(|uses| (prices.price_of(uses), uses));
                let Some((price, uses)) = priced.reduce(|a, b| if b.0 < a.0 { b } else { a }) else {
                    continue;
                };
                work += price;
                uses.iter().for_each(|&(resource, seconds)| loads[resource] += seconds);
            }
            (work, loads)
        };
        let mut best = (demand(&self).0, self.clone());
        let mut prices = self;
        let floor = 0.02 / prices.shares.len() as f64;
        prices.shares.iter_mut().for_each(|share| *share += floor);
        for round in 0..TUNING_ROUNDS {
            prices = prices.normalised();
            let (work, loads) = demand(&prices);
            if work > best.0 {
                best = (work, prices.clone());
            }
            let most = loads.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            let step = 2.0 * 0.9_f64.powi(round as i32);
            prices.shares.iter_mut().zip(loads).for_each(|(share, load)| *share *= 1.0 + step * load / most);
        }
        best.1
    }

    /// The least that the task can cost: its part of the bound, in seconds.
    pub fn work(&self, task: TaskId) -> f64 {
        self.least(task, |_, _| true)
    }

    #[inline]
    fn least(&self, task: TaskId, allowed: impl Fn(TaskId, DeviceId) -> bool) -> f64 {
        self.choices(task, allowed).map(|uses| self.price_of(&uses)).fold(f64::INFINITY, f64::min)
    }

    /// What a task costs on a device; infinite if it cannot run there.
    pub fn price(&self, task: TaskId, device: DeviceId) -> f64 {
        self.problem
            .cost(task, device)
            .map_or(f64::INFINITY, |cost| self.price_of(&self.uses(task, device, cost)))
    }

    /// What a second of the whole device costs.
    pub fn rate(&self, device: DeviceId) -> f64 {
        let class = self.classes.of(device);
        (self.shares[2 * class] + self.shares[2 * class + 1]) / f64::from(self.classes.sizes[class])
    }

    #[inline]
    fn price_of(&self, uses: &Uses) -> f64 {
        uses.iter().map(|&(resource, seconds)| self.shares[resource] * seconds).sum()
    }

    #[inline]
    fn choices(
        &self,
        task: TaskId,
        allowed: impl Fn(TaskId, DeviceId) -> bool,
    ) -> impl Iterator<Item = Uses> {
        let devices = self.classes.firsts.iter().filter(move |&&device| allowed(task, device));
        devices.filter_map(move |&device| Some(self.uses(task, device, self.problem.cost(task, device)?)))
    }

    /// What a task buys on a device, and then on its host.
    #[inline]
    fn uses(&self, task: TaskId, device: DeviceId, cost: f64) -> Uses {
        let mut uses = self.uses_for(task, device, cost);
        if self.problem.chooses_cores() {
            // More cores hold everything for a shorter time. Only the sum of core-seconds is sure not to fall.
            let most = *self.problem.core_range(task, device).end();
            let whole = self.problem.cost(task, device).filter(|&cost| cost > 0.0);
            let part = self.problem.cost_with(task, device, most).zip(whole).map_or(1.0, |(a, b)| a / b);
            let kept = usize::from(self.parts[uses[0].0] == 0);
            uses[kept..].iter_mut().for_each(|(_, seconds)| *seconds *= part);
        }
        uses
    }

    /// The same if it holds its fewest cores for `cost` seconds.
    #[inline]
    fn uses_for(&self, task: TaskId, device: DeviceId, cost: f64) -> Uses {
        let on = |holder, cores: u32, memory: f64| {
            let (class, held) = (self.classes.of(holder), self.held(holder, cores, memory));
            let seconds = cost / f64::from(self.classes.sizes[class]);
            [0, 1].map(|at| (2 * class + at, seconds * rounded(held[at], self.parts[2 * class + at])))
        };
        let needs = self.problem.needs(task, device);
        let [a, b] = on(device, needs.cores, needs.memory);
        let [c, d] = self
            .problem
            .host(device)
            .map_or([(0, 0.0); 2], |host| on(host, needs.host_cores, needs.host_memory));
        [a, b, c, d]
    }

    /// Cores and bytes as shares of a device's.
    #[inline]
    fn held(&self, device: DeviceId, cores: u32, memory: f64) -> [f64; 2] {
        let room = &self.problem.machine()[device];
        [
            f64::from(cores) / f64::from(room.cores()),
            if memory > 0.0 { (memory / room.memory()).min(1.0) } else { 0.0 },
        ]
    }
}
