//! `hetsched explain`.

mod text;
mod what_if;

use critical_path::CriticalPath;
use heft::{Chain, Wait};
use serde::Serialize;
use taskgraph::{Plan, Problem};

use self::what_if::WhatIf;
use crate::exit::Outcome;
use crate::planning::Interrupt;
use crate::{input, planning, terminal};

/// About how many tasks and edges the replays behind the spread go through.
const REPLAY_WORK: usize = 2_000_000;

/// Say why a plan takes as long as it does, and what would shorten it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hetsched explain pipeline.toml
  hetsched explain montage.json --devices 4 --bandwidth 100MB/s --cost-error 25%")]
pub struct Args {
    #[command(flatten)]
    input: input::Args,
    #[command(flatten)]
    planning: planning::Args,
    /// How far each cost may be off, in percent, for the spread of the makespan
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = percent)]
    cost_error: f64,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').trim().parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("give a percentage from 0 to 100")
}

#[derive(Serialize)]
struct Explanation<'a> {
    version: u32,
    algorithm: &'a str,
    makespan: f64,
    lower_bound: f64,
    optimal: bool,
    critical_path: Path<'a>,
    chain: Vec<ChainStep<'a>>,
    what_if: Vec<WhatIf>,
    spread: Spread,
    tasks: Vec<Slack<'a>>,
    /// Of a pipeline's types whose cores the plan chooses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    learned: Vec<runner::TypeHistory>,
}

#[derive(Serialize)]
struct Path<'a> {
    length: f64,
    steps: Vec<PathStep<'a>>,
}

#[derive(Serialize)]
struct PathStep<'a> {
    task: &'a str,
    device: &'a str,
}

#[derive(Serialize)]
struct ChainStep<'a> {
    task: &'a str,
    device: &'a str,
    start: f64,
    end: f64,
    /// The cores that the plan gives it, if it has a range of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    cores: Option<u32>,
    /// Seconds that its input from the step before spent on a link.
    transfer: f64,
    /// The device that the step before kept busy, if that is what it waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_for_device: Option<&'a str>,
    /// The named limit that the step before held, if that is what it waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_for_resource: Option<&'a str>,
}

#[derive(Serialize)]
struct Slack<'a> {
    name: &'a str,
    /// In this plan.
    slack: f64,
    /// With unlimited resources.
    path_slack: f64,
}

#[derive(Serialize)]
struct Spread {
    cost_error_percent: f64,
    runs: usize,
    p5: f64,
    median: f64,
    p95: f64,
}

pub fn main(args: Args, json: bool) -> Outcome {
    let loaded = args.input.load_here()?;
    let (problem, interrupt) = (&loaded.problem, Interrupt::catch()?);
    let plan =
        loaded.mark_assumed(args.planning.bounded(problem, args.planning.search(problem, &interrupt)?));
    let mut explanation = explain(problem, &plan, &args, &interrupt);
    let types = loaded.pipeline.iter().flat_map(|(inspection, _)| inspection.types());
    explanation.learned.extend(types.filter(|it| it.cores.is_some_and(|cores| cores.chooses_cores)));
    if json {
        terminal::print_json(&explanation)?;
    } else {
        text::write(&mut std::io::stdout().lock(), &plan, &explanation)?;
        terminal::learned_cores(&mut std::io::stdout().lock(), &explanation.learned)?;
    }
    Ok(interrupt.status())
}

fn explain<'a>(problem: &'a Problem, plan: &'a Plan, args: &Args, interrupt: &Interrupt) -> Explanation<'a> {
    let (path, chain) = (CriticalPath::new(problem), Chain::new(problem, plan));
    let name = |device| problem.machine()[device].name();
    let path_steps =
        path.steps().iter().map(|&(task, on)| PathStep { task: problem.task_name(task), device: name(on) });
    let chain_steps = chain.steps().iter().map(|step| ChainStep {
        task: problem.task_name(step.task),
        device: name(plan[step.task].device),
        start: plan[step.task].start,
        end: plan[step.task].end,
        cores: problem.scaling(step.task).map(|_| plan.needs(problem, step.task).cores),
        transfer: if let Wait::Input(transfer) = step.wait { transfer } else { 0.0 },
        waited_for_device: if let Wait::Device(device) = step.wait { Some(name(device)) } else { None },
        waited_for_resource: if let Wait::Resource(id) = step.wait {
            Some(problem.resource_name(id))
        } else {
            None
        },
    });
    let tasks = problem.tasks().map(|task| Slack {
        name: problem.task_name(task),
        slack: chain.slack(task),
        path_slack: path.slack(task),
    });

    let runs = (REPLAY_WORK / (problem.task_count() + problem.edge_count() + problem.device_count()))
        .clamp(3, 400)
        | 1;
    let makespans = heft::spread(problem, plan, args.cost_error / 100.0, runs, args.planning.seed);
    let [p5, median, p95] =
        [0.05, 0.5, 0.95].map(|share| makespans[(share * (runs - 1) as f64).round() as usize]);
    Explanation {
        version: 1,
        algorithm: plan.algorithm(),
        makespan: plan.makespan(),
        lower_bound: plan.lower_bound(),
        optimal: plan.is_optimal(),
        critical_path: Path { length: path.length(), steps: path_steps.collect() },
        chain: chain_steps.collect(),
        what_if: what_if::all(problem, plan, &chain, &args.planning, interrupt),
        spread: Spread { cost_error_percent: args.cost_error, runs, p5, median, p95 },
        tasks: tasks.collect(),
        learned: Vec::new(),
    }
}
