//! How many cores each task with a range should ask a list scheduler for.
//!
//! Counts come from two places. [`shares`] divides the machine among the tasks that can run at the same time,
//! with no plan at hand. [`widened`] then hands out the cores that a plan still leaves idle, as in a last wave
//! of tasks, or where memory or a named limit lets few run at once. The [board](crate::board) may give a task
//! fewer than it asks for, if it ends sooner that way.

mod density;
mod shares;

use taskgraph::{DeviceId, NoPlan, Plan, Problem, TaskId};

use self::density::Timespans;
pub(crate) use self::shares::shares;

/// How often a plan's idle cores are handed out. Each time costs a list schedule, and gains less than the last.
const WIDENINGS: usize = 2;
/// A plan with more cores must be shorter by this share.
const ROUNDING: f64 = 1e-9;

/// The cores that each task asks for on a CPU. If it is empty, all have their fewest.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Wishes(Vec<u32>);

impl Wishes {
    /// The cores that a plan gives.
    pub fn of(problem: &Problem, placements: &[taskgraph::Placement]) -> Self {
        if !problem.chooses_cores() {
            return Self::default();
        }
        Self(placements.iter().map(|at| at.cores().unwrap_or(1)).collect())
    }

    /// Whole counts from [`shares`].
    pub fn rounded(shares: &[f64], mut round: impl FnMut(f64) -> f64) -> Self {
        Self(shares.iter().map(|&share| (round(share) as u32).max(1)).collect())
    }

    /// What a task asks for on a device that can run it.
    #[inline]
    pub fn on(&self, problem: &Problem, task: TaskId, device: DeviceId) -> u32 {
        let (fewest, most) = problem.core_range(task, device).into_inner();
        self.0.get(task.index()).map_or(fewest, |&cores| cores.clamp(fewest, most))
    }

    /// Changes a task's wish, and returns the former one.
    pub fn replace(&mut self, task: TaskId, cores: u32) -> u32 {
        std::mem::replace(&mut self.0[task.index()], cores)
    }

    /// The devices that can run a task, each with its cost there on the cores that it asks for.
    #[inline]
    pub fn costs(&self, problem: &Problem, task: TaskId) -> impl Iterator<Item = f64> {
        let has_choice = !self.0.is_empty();
        problem.costs(task).map(move |(device, cost)| {
            if has_choice {
                problem.cost_with(task, device, self.on(problem, task, device)).unwrap_or(cost)
            } else {
                cost
            }
        })
    }
}

/// The shortest plan that a list scheduler makes from a few choices of cores, the fewest among them.
pub(crate) fn choose(
    problem: &Problem,
    schedule: impl Fn(&Wishes) -> Result<Plan, NoPlan>,
) -> Result<Plan, NoPlan> {
    if !problem.chooses_cores() {
        return schedule(&Wishes::default());
    }
    let shares = shares(problem, 1.0);
    // A share that is whole but for rounding stays as it is.
    let mut choices = vec![
        Wishes::rounded(&shares, |_| 1.0),
        Wishes::rounded(&shares, |share| (share + 0.01).floor()),
        Wishes::rounded(&shares, |share| (share - 0.01).ceil()),
    ];
    choices.dedup();
    let plans = choices.iter().map(|wishes| with_idle_cores(problem, wishes, &schedule));
    let better = |best: Result<Plan, NoPlan>, next: Result<Plan, NoPlan>| match (&best, &next) {
        (Ok(kept), Ok(plan)) if is_shorter(plan, kept) => next,
        (Err(_), Ok(_)) => next,
        _ => best,
    };
    plans.reduce(better).expect("there is a choice")
}

/// The plan for some wishes, or a shorter one that also uses the cores that it leaves idle.
pub(crate) fn with_idle_cores(
    problem: &Problem,
    wishes: &Wishes,
    mut schedule: impl FnMut(&Wishes) -> Result<Plan, NoPlan>,
) -> Result<Plan, NoPlan> {
    let mut best = schedule(wishes)?;
    for _ in 0..WIDENINGS {
        match widened(problem, &best).map(|wishes| schedule(&wishes)) {
            Some(Ok(plan)) if is_shorter(&plan, &best) => best = plan,
            _ => break,
        }
    }
    Ok(best)
}

fn is_shorter(plan: &Plan, other: &Plan) -> bool {
    plan.makespan() < other.makespan() * (1.0 - ROUNDING)
}

/// Shares each device's idle cores among the tasks that run meanwhile and can use more. `None` if none gets any.
fn widened(problem: &Problem, plan: &Plan) -> Option<Wishes> {
    if !problem.chooses_cores() {
        return None;
    }
    // For each device: the task, the cores that it holds there, and whether it can use more.
    let mut holders = vec![Vec::new(); problem.device_count()];
    for task in problem.tasks() {
        let (device, needs) = (plan[task].device, plan.needs(problem, task));
        let gains = problem.scaling(task).is_some_and(|scaling| scaling.serial < 1.0);
        let can_grow = gains && needs.cores < *problem.core_range(task, device).end();
        holders[device.index()].push((task, needs.cores, can_grow));
        if let Some(host) = problem.host(device) {
            holders[host.index()].push((task, needs.host_cores, false));
        }
    }
    let (mut wishes, mut has_grown) = (Wishes::of(problem, plan.placements()), false);
    for (device, holders) in problem.devices().zip(holders) {
        let spans = Timespans::new(holders.iter().map(|&(task, ..)| (plan[task].start, plan[task].end)));
        let in_use = spans.means(|holder| holders[holder].1.into());
        let growing = spans.means(|holder| if holders[holder].2 { holders[holder].1.into() } else { 0.0 });
        for (holder, &(task, cores, can_grow)) in holders.iter().enumerate() {
            if !can_grow || growing[holder] <= 0.0 {
                continue;
            }
            let idle = f64::from(problem.machine()[device].cores()) - in_use[holder];
            let more = (idle * f64::from(cores) / growing[holder] + 0.01) as u32;
            wishes.replace(task, cores.saturating_add(more));
            has_grown |= more > 0;
        }
    }
    has_grown.then_some(wishes)
}
