//! HEFT's speed: beside SAGA's, and beside two baselines of our own.

#[path = "../../../crates/heft/tests/planners/linear_scan.rs"]
mod linear_scan;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_planner::peers::Peer;
use bench_planner::{BY_SPEED, WORKLOADS, Workload};
use bench_support::workspace::output;
use bench_support::{Row, interleave, missing, seconds};
use heft::{Best, Heft, Ranks, Replan};
use taskgraph::{DeviceId, Placement, Problem, Scheduler};

const TASKS: usize = 100_000;
const SAGA_TASKS: usize = 2000;
/// The first argument of a process that times one call: the planner, workload and size follow.
const FIRST_CALL: &str = "--first-call";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, planner, name, tasks] = arguments.as_slice()
        && flag == FIRST_CALL
    {
        let workload = WORKLOADS.iter().chain(&BY_SPEED).find(|workload| workload.name == name);
        let problem = workload.context("no such workload")?.problem(tasks.parse()?);
        let time = if planner == "heft" {
            seconds(|| Ok(Heft.plan(&problem)?))
        } else {
            seconds(|| Ok(append(&problem)))
        };
        println!("{}", time?);
        return Ok(());
    }
    let filter = arguments.first().map_or("", String::as_str);
    let comparisons: [(&str, &[Workload], Comparison); 4] = [
        ("saga", &BY_SPEED, beside_saga),
        ("heft", &WORKLOADS, beside_append),
        ("scan", &WORKLOADS, beside_linear_scan),
        ("scaling", &WORKLOADS, at_ten_times_the_size),
    ];
    for (prefix, workloads, compare) in comparisons {
        for &workload in workloads {
            let case = format!("{prefix}/{}", workload.name);
            if case.contains(filter) {
                compare(&case, workload)?;
            }
        }
    }
    Ok(())
}

type Comparison = fn(&str, Workload) -> Result<()>;

/// Microseconds a task of the first call in a new process.
fn first_call(planner: &str, workload: Workload, tasks: usize) -> Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    let seconds: f64 =
        output(command.args([FIRST_CALL, planner, workload.name, &tasks.to_string()]))?.trim().parse()?;
    Ok(seconds * 1e6 / tasks as f64)
}

fn beside_saga(case: &str, workload: Workload) -> Result<()> {
    let (problem, mut makespan) = (workload.problem(SAGA_TASKS), 0.0);
    let mut saga = || {
        let (plan, seconds) =
            Peer::Saga(&["Heft"]).plan(&[&problem])?.pop().context("SAGA gave no answer")?;
        makespan = plan.makespan();
        Ok(seconds * 1e6 / SAGA_TASKS as f64)
    };
    match interleave(3, &mut [&mut || first_call("heft", workload, SAGA_TASKS), &mut saga]) {
        Ok(samples) => {
            let note = format!("our makespan is {:.3} of SAGA's", Heft.plan(&problem)?.makespan() / makespan);
            Row::new(case, "saga", samples[0], samples[1], "µs/task").note(note).print();
        }
        Err(error) => missing("SAGA", error),
    }
    Ok(())
}

fn beside_append(case: &str, workload: Workload) -> Result<()> {
    for (tasks, case) in [(TASKS, case.into()), (TASKS / 10, format!("{case}/10000"))] {
        let [mut heft, mut append] =
            ["heft", "append"].map(|planner| move || first_call(planner, workload, tasks));
        let samples = interleave(7, &mut [&mut heft, &mut append])?;
        Row::new(case, "baseline: append", samples[0], samples[1], "µs/task").target(5.0).print();
    }
    Ok(())
}

fn beside_linear_scan(case: &str, workload: Workload) -> Result<()> {
    let (problem, mut scanned) = (workload.problem(TASKS), None);
    let per_task = |seconds: f64| seconds * 1e6 / TASKS as f64;
    let scan = seconds(|| Ok(scanned.replace(linear_scan::heft(&problem).context("no plan")?)))?;
    ensure!(scanned.as_deref() == Some(Heft.plan(&problem)?.placements()), "{case}: the plans differ");
    let ours = interleave(5, &mut [&mut || seconds(|| Ok(Heft.plan(&problem)?)).map(per_task)])?[0];
    Row::new(case, "baseline: linear-scan", ours, per_task(scan), "µs/task").target(1.0 / 30.0).print();
    Ok(())
}

fn at_ten_times_the_size(case: &str, workload: Workload) -> Result<()> {
    let (small, large) = (workload.problem(TASKS), workload.problem(10 * TASKS));
    // Prints a row, and returns the large problem's time and makespan.
    let measure = |case: String, planner: &dyn Fn(&Problem) -> Result<f64>, exact_makespan: Option<f64>| {
        let mut makespan = 0.0;
        let mut on_large = || seconds(|| planner(&large).map(|length| makespan = length));
        let samples = interleave(3, &mut [&mut on_large, &mut || seconds(|| planner(&small))])?;
        let note = exact_makespan.map(|exact| format!("its makespan is {:.3} of HEFT's", makespan / exact));
        let row = Row::new(case, "a tenth of the size", samples[0], samples[1], "s");
        row.target(20.0).note(note.unwrap_or_default()).print();
        anyhow::Ok((samples[0], makespan))
    };
    let (heft, exact) = measure(format!("{case}/heft"), &|problem| Ok(Heft.plan(problem)?.makespan()), None)?;
    if workload.name.ends_with("memory") {
        measure(
            format!("{case}/bounded"),
            &|problem| Ok(Replan::new(problem).plan()?.makespan()),
            Some(exact),
        )?;
    }
    let (best, _) =
        measure(format!("{case}/best"), &|problem| Ok(Best.plan(problem)?.makespan()), Some(exact))?;
    Row::new(format!("best/{}", workload.name), "baseline: heft", best, heft, "s").target(3.0).print();
    Ok(())
}

fn append(problem: &Problem) -> Vec<Placement> {
    let mut placements = vec![Placement::new(DeviceId::new(0), 0.0, 0.0); problem.task_count()];
    let (mut free, link) = (vec![0.0; problem.device_count()], problem.mean_link());
    let mut starts = free.clone();
    for &task in Ranks::new(problem).order() {
        starts.copy_from_slice(&free);
        for (input, bytes) in problem.predecessors(task) {
            let input = placements[input.index()];
            let sent = input.end + link.time(bytes);
            for (device, start) in starts.iter_mut().enumerate() {
                *start = f64::max(*start, if device == input.device.index() { input.end } else { sent });
            }
        }
        let choices = problem
            .costs(task)
            .map(|(on, cost)| Placement::new(on, starts[on.index()], starts[on.index()] + cost));
        let first = choices.min_by(|a, b| a.end.total_cmp(&b.end)).expect("a task has a device");
        (placements[task.index()], free[first.device.index()]) = (first, first.end);
    }
    placements
}
