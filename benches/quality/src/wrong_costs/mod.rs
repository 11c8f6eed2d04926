//! How long runs take when the costs that they were planned with are wrong.

mod inputs;
mod rules;

use anyhow::Result;
use bench_support::Row;
use dispatch::{Simulation, with_costs};
use heft::Best;
use taskgraph::{Problem, Scheduler, TaskId};

use self::inputs::{CostError, pipelines};
use self::rules::Rule;

const SEEDS: u64 = 5;
const ERRORS: [(&str, CostError); 3] = [
    ("10%", CostError::Uniform(0.1)),
    ("30%", CostError::Uniform(0.3)),
    ("heavy-tails", CostError::HeavyTails),
];
/// The error at which runs are also set beside plans for the true costs.
const ERROR_BESIDE_TRUTH: CostError = CostError::Uniform(0.3);
const RULES: [(&str, Rule); 3] = [
    ("baseline: file order", Rule::FileOrder),
    ("baseline: longest path", Rule::LongestPath),
    ("baseline: dmdas", Rule::Dmdas),
];

pub fn measure(workflows: Vec<Problem>, filter: &str) -> Result<()> {
    let sets =
        [("workflows", workflows), ("cpu-pipelines", pipelines(false)), ("gpu-pipelines", pipelines(true))];
    for (set, problems) in &sets {
        let cases = ERRORS.map(|(name, error)| (format!("wrong-costs/{set}/{name}"), error));
        let cases: Vec<_> = cases.iter().filter(|(case, _)| case.contains(filter)).collect();
        if cases.is_empty() {
            continue;
        }
        let simulations = problems.iter().map(Simulation::new).collect::<Result<Vec<_>, _>>()?;
        for (case, error) in cases {
            compare(case, problems.iter().zip(&simulations), *error)?;
        }
    }
    Ok(())
}

fn compare<'a>(
    case: &str,
    problems: impl Iterator<Item = (&'a Problem, &'a Simulation<'a>)>,
    error: CostError,
) -> Result<()> {
    // Our length over the other's, for each problem and then each seed.
    let (mut beside_rules, mut beside_truth) = (RULES.map(|_| Vec::new()), Vec::new());
    for (number, (problem, simulation)) in (0..).zip(problems) {
        let tasks: Vec<_> = problem.tasks().collect();
        for seed in 0..SEEDS {
            let factors = error.factors(problem, number * SEEDS + seed);
            let true_cost = |task: TaskId, device| Some(problem.cost(task, device)? * factors[task.index()]);
            let (truth, ours) = (with_costs(problem, &tasks, true_cost), simulation.run(&factors)?);
            ours.validate(&truth)?;
            for ((_, rule), ratios) in RULES.iter().zip(&mut beside_rules) {
                let theirs = rule.run(problem, &factors);
                theirs.validate(&truth)?;
                ratios.push(ours.makespan() / theirs.makespan());
            }
            if error == ERROR_BESIDE_TRUTH {
                beside_truth.push(ours.makespan() / Best.plan(&truth)?.makespan());
            }
        }
    }
    for ((peer, _), ratios) in RULES.iter().zip(&beside_rules) {
        row(case, peer, ratios).target(1.0).print();
    }
    if !beside_truth.is_empty() {
        row(case, "true costs", &beside_truth).target(1.05).print();
    }
    Ok(())
}

fn row(case: &str, peer: &str, ratios: &[f64]) -> Row {
    let mean =
        |ratios: &[f64]| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let worst = ratios.chunks(SEEDS as usize).map(mean).fold(0.0, f64::max);
    Row::new(case, peer, mean(ratios), 1.0, "ratio").note(format!("{worst:.3} on the worst problem"))
}
