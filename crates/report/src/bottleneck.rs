//! What most of the makespan goes to, in a sentence.

use std::collections::BTreeMap;

use formats::write::chart::Legend;
use heft::Wait;
use taskgraph::{DeviceId, Problem, ResourceId, Span, TaskId};

use crate::attempts::Attempts;
use crate::schedule::Schedule;
use crate::text::{count, label};
use crate::units::seconds;
use crate::usage::{Usage, needs};

/// A queue is not blamed unless an unlimited supply would save this share of the makespan.
const WORTH_MORE_DEVICES: f64 = 0.1;
/// In its place, a part of the chain is blamed only if it takes this share.
const WORTH_NAMING: f64 = 0.5;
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
    /// Likewise for a named limit.
    Limit(ResourceId),
    /// A task neither waited for any of those nor kept them from the next.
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

/// A task of the critical chain, and what it waited for.
type Step = (Wait, Span);

/// `run` is `None` for a plan. `path` is the length of the longest path through the graph.
///
/// Whatever task the sentence names is on the chain that the chart marks.
pub fn sentence(
    problem: &Problem,
    run: Option<&Attempts<'_>>,
    Schedule { chain, chart }: &Schedule,
    path: f64,
    usage: &[Usage],
    legend: &Legend<'_>,
) -> String {
    let makespan = chart.makespan;
    let is_retried = |task| run.is_some_and(|run| run.is_earlier(task));
    let steps = chain.steps().iter().filter_map(|step| Some((step.wait, chart.spans[step.task.index()]?)));
    let steps = Vec::from_iter(steps);
    let lacked = |step: &Step, until: f64| queue(problem, usage, step, until - makespan * 1e-8);
    let causes = split(&steps, 0.0, is_retried, lacked);
    // No number of cores closes the gaps of a run.
    let unlimited = path + causes.0.get(&Cause::Gap).map_or(0.0, |gaps| total(gaps));
    let saving = 1.0 - unlimited / makespan;
    let blamed = match causes.largest() {
        None => return "There is no work, and so no bottleneck.".into(),
        Some((Cause::Cores(_) | Cause::Memory(_) | Cause::Limit(_), _)) if saving < WORTH_MORE_DEVICES => {
            let part = longest_without_queue(&steps);
            if length(part) >= WORTH_NAMING * makespan
                && let Some((cause, stretches)) =
                    split(part, part[0].1.start, is_retried, |_, _| None).largest()
            {
                describe(problem, legend, cause, &stretches, makespan)
            } else {
                "The bottleneck is the graph's dependencies: beside the critical chain is a path that \
                 queues for nothing, and is about as long."
                    .into()
            }
        }
        Some((cause, stretches)) => describe(problem, legend, cause, &stretches, makespan),
    };
    let has_limits = problem.tasks().any(|task| !problem.holdings(task).is_empty());
    let supply = if has_limits { "cores, memory and resources" } else { "cores and memory" };
    match (saving * 100.0).round() {
        percent @ 1.0.. => {
            format!(
                "{blamed} With unlimited {supply} it would take {}, or {percent}% less.",
                seconds(unlimited)
            )
        }
        _ => blamed,
    }
}

/// The longest part of the chain in which each task needs the result of the one before.
fn longest_without_queue(steps: &[Step]) -> &[Step] {
    let parts = steps.chunk_by(|_, next| matches!(next.0, Wait::Input(_)));
    parts.max_by(|a, b| length(a).total_cmp(&length(b))).unwrap_or_default()
}

fn length(steps: &[Step]) -> f64 {
    steps.first().zip(steps.last()).map_or(0.0, |(first, last)| last.1.end - first.1.start)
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
        (Cause::Dependency, tasks) => format!(
            "The bottleneck is the graph's dependencies: {tasks} tasks that must run in turn take {share}. \
             The longest is {name}, at {time}."
        ),
        (Cause::Cores(kind @ "cpu"), _) => queued(format!("the cores of {}", devices(kind)), "them"),
        (Cause::Cores(kind), _) => queued(devices(kind), "a turn there"),
        (Cause::Memory(kind), _) => queued(format!("the memory of {}", devices(kind)), "it"),
        (Cause::Limit(limit), _) => queued(
            format!("the limit “{}”", label(problem.resource_name(limit), NAME_WIDTH)),
            &format!("its {}", count(problem.resource_units(limit) as usize, "unit")),
        ),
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

/// What a task lacked at a time when it was waiting, and where, if that was not its input.
fn queue<'a>(
    problem: &'a Problem,
    usage: &[Usage],
    (wait, span): &Step,
    time: f64,
) -> Option<(Cause<'a>, DeviceId)> {
    let id = match *wait {
        Wait::Device(id) => id,
        Wait::Resource(limit) => return Some((Cause::Limit(limit), span.device)),
        _ => return None,
    };
    let (device, needs) = (&problem.machine()[id], needs(problem, span));
    let (cores, memory) = match id == span.device {
        true => (needs.cores, needs.memory),
        false => (needs.host_cores, needs.host_memory),
    };
    let has_cores = usage[id.index()].cores.at(time) + f64::from(cores) <= device.cores().into();
    let lacks_memory = has_cores && memory > 0.0 && device.memory().is_finite();
    Some((if lacks_memory { Cause::Memory(device.kind()) } else { Cause::Cores(device.kind()) }, id))
}

/// What takes the time from `now` to the end of some steps. `lacked` tells what one queued for until a time.
fn split<'a>(
    steps: &[Step],
    mut now: f64,
    is_retried: impl Fn(TaskId) -> bool,
    lacked: impl Fn(&Step, f64) -> Option<(Cause<'a>, DeviceId)>,
) -> Causes<'a> {
    let mut causes = Causes::default();
    for (position, step @ (wait, span)) in steps.iter().enumerate() {
        // A run may move data faster than its links promise.
        let gap = (span.start - now).max(0.0);
        let transfer = if let Wait::Input(transfer) = wait { transfer.min(gap) } else { 0.0 };
        causes.blame(Cause::Transfer, transfer, span.task, span.device);
        causes.blame(Cause::Gap, gap - transfer, span.task, span.device);

        let ahead = steps.get(position + 1).and_then(|next| lacked(next, span.end));
        let retry = is_retried(span.task).then_some((Cause::Retry, span.device));
        let (cause, device) =
            retry.or(ahead).or_else(|| lacked(step, now)).unwrap_or((Cause::Dependency, span.device));
        causes.blame(cause, span.end - span.start.max(now), span.task, device);
        now = span.end;
    }
    causes
}
