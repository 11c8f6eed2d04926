//! What most of the makespan goes to, in a sentence.

use std::collections::BTreeMap;

use formats::write::chart::Legend;
use heft::Wait;
use taskgraph::{DeviceId, Problem, Span, TaskId};

use super::attempts::Attempts;
use super::schedule::Schedule;
use super::unlimited;
use super::usage::Usage;
use crate::terminal::{label, seconds};

/// Cores or memory are not blamed unless an unlimited supply would save this share of the makespan.
const WORTH_MORE_DEVICES: f64 = 0.1;
const NAME_WIDTH: usize = 120;

/// Why a stretch of the critical chain delays what follows it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    /// Nothing held the next task back, yet it had not started.
    Gap,
    Transfer,
    /// A task waited for memory on a device of this kind, or held what the next one waited for.
    Memory(&'a str),
    /// Likewise for cores.
    Cores(&'a str),
    /// A task neither waited for a device nor kept one from the next.
    Dependency,
    /// An attempt failed, and another followed.
    Retry,
}

/// The makespan, split among its causes.
#[derive(Default)]
struct Causes<'a>(BTreeMap<Cause<'a>, Vec<Stretch>>);

impl<'a> Causes<'a> {
    fn blame(&mut self, cause: Cause<'a>, seconds: f64, task: TaskId, device: DeviceId) {
        if seconds > 0.0 {
            self.0.entry(cause).or_default().push(Stretch { seconds, task, device });
        }
    }

    fn largest(self) -> Option<(Cause<'a>, Vec<Stretch>)> {
        self.0.into_iter().max_by(|a, b| total(&a.1).total_cmp(&total(&b.1)))
    }
}

fn total(stretches: &[Stretch]) -> f64 {
    stretches.iter().map(|stretch| stretch.seconds).sum()
}

struct Stretch {
    seconds: f64,
    task: TaskId,
    device: DeviceId,
}

/// `run` is `None` for a plan.
pub fn sentence(
    problem: &Problem,
    run: Option<&Attempts<'_>>,
    schedule: &Schedule,
    usage: &[Usage],
    legend: &Legend<'_>,
) -> String {
    let is_retried = |task| run.is_some_and(|run| run.is_earlier(task));
    let path = match run {
        Some(_) => unlimited::of_run(problem, &schedule.chart),
        None => unlimited::of_costs(problem),
    };
    let (makespan, on_chain) = (schedule.chart.makespan, chain_causes(problem, schedule, usage, is_retried));
    // No number of cores closes the gaps of a run.
    let unlimited = unlimited::length(&path) + on_chain.0.get(&Cause::Gap).map_or(0.0, |gaps| total(gaps));
    let saving = 1.0 - unlimited / makespan;
    let largest = match on_chain.largest() {
        Some((Cause::Cores(_) | Cause::Memory(_), _)) if saving < WORTH_MORE_DEVICES => {
            path_causes(&path, is_retried).largest()
        }
        largest => largest,
    };
    let Some((cause, stretches)) = largest else {
        return "There is no work, and so no bottleneck.".into();
    };
    let blamed = describe(problem, legend, cause, &stretches, makespan);
    match (saving * 100.0).round() {
        percent @ 1.0.. => {
            format!(
                "{blamed} With unlimited cores and memory it would take {}, or {percent}% less.",
                seconds(unlimited)
            )
        }
        _ => blamed,
    }
}

fn describe(
    problem: &Problem,
    legend: &Legend<'_>,
    cause: Cause<'_>,
    stretches: &[Stretch],
    makespan: f64,
) -> String {
    let share = format!("{:.0}% of the makespan", 100.0 * total(stretches) / makespan);
    let longest = stretches.iter().fold(&stretches[0], |a, b| if b.seconds > a.seconds { b } else { a });
    let name = label(legend.without_prefix(problem.task_name(longest.task)), NAME_WIDTH);
    let time = seconds(longest.seconds);
    // A queue on one of several identical devices says nothing about that one.
    let twins = problem.devices().filter(|&device| problem.twin(device) == problem.twin(longest.device));
    let is_one = twins.count() == 1 && stretches.iter().all(|stretch| stretch.device == longest.device);
    let devices = |kind: &str| match is_one {
        true => label(problem.machine()[longest.device].name(), NAME_WIDTH),
        false => format!("the {} devices", label(kind, NAME_WIDTH)),
    };
    let queued = |what: String, them: &str| {
        format!("The bottleneck is {what}: critical tasks that queue for {them} take {share}.")
    };
    match (cause, stretches.len()) {
        (Cause::Dependency, 1) => format!("The bottleneck is the task {name}: its {time} are {share}."),
        (Cause::Dependency, count) => format!(
            "The bottleneck is the graph's dependencies: {count} tasks that must run in turn take {share}. \
             The longest is {name}, at {time}."
        ),
        (Cause::Cores(kind @ "cpu"), _) => queued(format!("the cores of {}", devices(kind)), "them"),
        (Cause::Cores(kind), _) => queued(devices(kind), "a turn there"),
        (Cause::Memory(kind), _) => queued(format!("the memory of {}", devices(kind)), "it"),
        (Cause::Transfer, _) => format!(
            "The bottleneck is moving data: transfers between devices take {share}. \
             The longest brings {name} its input, in {time}."
        ),
        (Cause::Retry, _) => format!(
            "The bottleneck is retries: attempts that failed and were repeated take {share}. \
             The longest is {name}, at {time}."
        ),
        (Cause::Gap, _) => format!(
            "The bottleneck is starting tasks: for {share}, the next critical task is ready but not yet running."
        ),
    }
}

/// What would still take time with unlimited cores and memory.
fn path_causes(path: &[unlimited::Step], is_retried: impl Fn(TaskId) -> bool) -> Causes<'static> {
    let mut causes = Causes::default();
    for &unlimited::Step { task, device, transfer, seconds } in path {
        causes.blame(Cause::Transfer, transfer, task, device);
        causes.blame(if is_retried(task) { Cause::Retry } else { Cause::Dependency }, seconds, task, device);
    }
    causes
}

/// What takes time along the critical chain.
fn chain_causes<'a>(
    problem: &'a Problem,
    Schedule { chain, chart }: &Schedule,
    usage: &[Usage],
    is_retried: impl Fn(TaskId) -> bool,
) -> Causes<'a> {
    let mut causes = Causes::default();
    // What a task lacked until the step before it ended, if that was not its input.
    let queue = |wait, span: &Span, until: f64| {
        let Wait::Device(id) = wait else { return None };
        let (device, needs) = (&problem.machine()[id], problem.needs(span.task, span.device));
        let (cores, memory) = match id == span.device {
            true => (needs.cores, needs.memory),
            false => (needs.host_cores, needs.host_memory),
        };
        let in_use = usage[id.index()].cores.at(until - chart.makespan * 1e-8);
        let has_cores = in_use + f64::from(cores) <= device.cores().into();
        let lacks_memory = has_cores && memory > 0.0 && device.memory().is_finite();
        Some((if lacks_memory { Cause::Memory(device.kind()) } else { Cause::Cores(device.kind()) }, id))
    };
    let steps = chain.steps().iter().filter_map(|step| Some((step.wait, chart.spans[step.task.index()]?)));
    let (mut steps, mut now) = (steps.peekable(), 0.0);
    while let Some((wait, span)) = steps.next() {
        // A run may move data faster than its links promise.
        let gap = (span.start - now).max(0.0);
        let transfer = if let Wait::Input(transfer) = wait { transfer.min(gap) } else { 0.0 };
        causes.blame(Cause::Transfer, transfer, span.task, span.device);
        causes.blame(Cause::Gap, gap - transfer, span.task, span.device);

        let ahead = steps.peek().and_then(|&(wait, next)| queue(wait, &next, span.end));
        let retry = is_retried(span.task).then_some((Cause::Retry, span.device));
        let (cause, device) =
            retry.or(ahead).or_else(|| queue(wait, &span, now)).unwrap_or((Cause::Dependency, span.device));
        causes.blame(cause, span.end - span.start.max(now), span.task, device);
        now = span.end;
    }
    causes
}
