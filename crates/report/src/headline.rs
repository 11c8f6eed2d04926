//! The facts above the makespan, and what it is compared with.

use taskgraph::Status;

use crate::Subject;
use crate::text::count;
use crate::units::seconds;

fn is_guess(subject: Subject<'_>) -> bool {
    subject.ended.is_some_and(|ended| !ended.informed)
}

pub fn facts(subject: Subject<'_>) -> Vec<String> {
    let Subject { problem, plan, ended, time_scale, .. } = subject;
    let (tasks, devices) = (count(problem.task_count(), "task"), count(problem.device_count(), "device"));
    let has_tasks = problem.task_count() > 0;
    let having = |status, words: &str| {
        let tasks = ended?.having(status);
        (tasks > 0).then(|| format!("{} {words}", count(tasks, "task")))
    };
    let facts = [
        has_tasks.then(|| format!("{tasks} on {devices}")),
        having(Status::UpToDate, "up to date, and not shown"),
        having(
            Status::Restored,
            if subject.trace.is_some() { "restored from the cache" } else { "to be restored" },
        ),
        has_tasks.then(|| format!("planned by {}", plan.algorithm())),
        ended.filter(|it| it.replans > 0).map(|it| format!("planned anew {}", count(it.replans, "time"))),
        is_guess(subject).then(|| "some costs were guesses".into()),
        time_scale.map(|scale| match scale {
            0.0 | 1.0 => "emulated".into(),
            _ => format!("emulated at a time scale of {scale}, and shown at full length"),
        }),
    ];
    facts.into_iter().flatten().collect()
}

/// The time that a chart marks, and its label. It is the one that [`comparisons`] gives.
pub fn mark(subject: Subject<'_>, is_measured: bool) -> (String, f64) {
    let (name, time) = match subject.first_of_several_plans() {
        Some(time) => ("first plan", time),
        None if is_measured => ("planned", subject.plan.makespan()),
        None => ("lower bound", subject.plan.lower_bound()),
    };
    (format!("{name} {}", seconds(time)), time)
}

/// The makespan beside its lower bound or, if it was `measured`, beside the plan.
pub fn comparisons(subject: Subject<'_>, measured: Option<f64>) -> Vec<String> {
    let (plan, is_guess, first) = (subject.plan, is_guess(subject), subject.first_of_several_plans());
    let (the_plan, predicted) = first.map_or(("the plan", plan.makespan()), |time| ("the first plan", time));
    let makespan = measured.unwrap_or(plan.makespan());
    let against = |what: &str, other: f64| {
        let side = if makespan < other { "below" } else { "above" };
        let distance = match (makespan / other - 1.0).abs() * 100.0 {
            ..0.05 => "within 0.1% of".into(),
            percent @ ..200.0 => format!("{percent:.1}% {side}"),
            _ => format!("{:.1} times", makespan / other),
        };
        (other > 0.0).then(|| format!("{distance} {what} of {}", seconds(other)))
    };
    match measured {
        _ if plan.costs_are_assumed() => vec!["on assumed costs".into()],
        None if is_guess => vec!["partly from guessed costs".into()],
        Some(_) if is_guess => vec![format!("{the_plan} of {} was partly a guess", seconds(predicted))],
        Some(_) if first.is_some() => against(the_plan, predicted).into_iter().collect(),
        _ if plan.makespan() == 0.0 => Vec::new(),
        None if plan.is_optimal() => vec!["optimal: it meets the lower bound".into()],
        None => against("the lower bound", plan.lower_bound()).into_iter().collect(),
        Some(_) => {
            let bound = match plan.is_optimal() {
                true => Some("that plan meets its lower bound".into()),
                false => against("its lower bound", plan.lower_bound()),
            };
            against(the_plan, predicted).into_iter().chain(bound).collect()
        }
    }
}
