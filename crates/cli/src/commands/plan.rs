//! `hetsched plan`.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Instant;

use serde::Serialize;
use taskgraph::NamedPlan;

use crate::exit::Outcome;
use crate::planning::Interrupt;
use crate::report::Subject;
use crate::{cluster, input, planning, report, terminal};

/// Plan a task graph or pipeline without running it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hetsched plan pipeline.toml
  hetsched plan montage.json --devices 4 --bandwidth 100MB/s --report plan.html
  hetsched plan graph.dot --machine server.toml --budget 2s --json > plan.json")]
pub struct Args {
    #[command(flatten)]
    input: input::Args,
    #[command(flatten)]
    cluster: cluster::Args,
    #[command(flatten)]
    planning: planning::Args,
    #[command(flatten)]
    report: report::Args,
    /// Also give the seconds spent reading and planning
    #[arg(long)]
    timings: bool,
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    plan: NamedPlan<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    costs_are_assumed: bool,
    /// For each task that holds several cards, all of them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    gpus: BTreeMap<&'a str, Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Timings>,
}

#[derive(Serialize)]
struct Timings {
    read: f64,
    plan: f64,
    /// The lower bound, where it is not part of planning.
    bound: f64,
}

pub fn main(args: Args, json: bool) -> Outcome {
    let mut start = Instant::now();
    let mut lap = || std::mem::replace(&mut start, Instant::now()).elapsed().as_secs_f64();
    let mut loaded = args.input.load(&args.cluster.site(args.input.hardware()))?;
    args.report.check(&args.input, &mut loaded)?;
    let commands = if args.report.wants_page() { loaded.commands()? } else { Vec::new() };
    let (problem, interrupt, read) = (&loaded.problem, Interrupt::catch()?, lap());
    let (plan, planning) = (args.planning.search(problem, &interrupt)?, lap());
    let (plan, bound) = (args.planning.bounded(problem, plan), lap());
    let plan = loaded.refine(plan, args.planning.searches());
    let (plan, cards) = match loaded.description() {
        Some(description) => description.with_cards(problem, plan),
        None => (plan, Default::default()),
    };
    let plan = loaded.mark_assumed(plan);
    let names = |cards: &Vec<_>| Vec::from_iter(cards.iter().map(|&card| problem.machine()[card].name()));
    let gpus: BTreeMap<_, _> =
        cards.iter().map(|(&task, cards)| (problem.task_name(task), names(cards))).collect();
    let timings = args.timings.then_some(Timings { read, plan: planning, bound });
    args.report.write(&args.input, Subject { commands: &commands, ..Subject::new(problem, &plan) })?;

    if json {
        let costs_are_assumed = plan.costs_are_assumed();
        terminal::print_json(&Output { plan: plan.named(problem), costs_are_assumed, gpus, timings })?;
    } else {
        let out = &mut std::io::stdout().lock();
        terminal::summary(out, problem, &plan)?;
        terminal::gantt(out, problem, &plan)?;
        for (task, cards) in &gpus {
            writeln!(out, "{} holds {}", terminal::label(task, 60), terminal::label(&cards.join(", "), 200))?;
        }
        if args.timings {
            let [read, planning, bound] = [read, planning, bound].map(terminal::seconds);
            eprintln!("read in {read}, planned in {planning}, bounded in {bound}");
        }
    }
    Ok(interrupt.status())
}
