//! The default planner on published flexible job shops.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::json_lines;
use heft::Best;
use serde::Deserialize;
use taskgraph::{Problem, Scheduler};

/// The most that plans may be of the best known, by geometric mean. The default work is fixed, so this
/// does not depend on the machine.
const TARGET: f64 = 1.018;

#[derive(Deserialize)]
struct Case {
    name: String,
    best_known: f64,
    problem: Problem,
}

pub fn check(cases: &Path) -> Result<String> {
    let cases: Vec<Case> = json_lines(&cases.join("job-shop.jsonl"))?;
    let mut logarithms = 0.0;
    for Case { name, best_known, problem } in &cases {
        let plan = Best.plan(problem).with_context(|| name.clone())?;
        plan.validate(problem).with_context(|| name.clone())?;
        let bound = plan.lower_bound();
        ensure!(bound <= *best_known, "{name}: the bound {bound} is above a known plan of {best_known}");
        logarithms += (plan.makespan() / best_known).ln();
    }
    let mean = (logarithms / cases.len() as f64).exp();
    ensure!(mean <= TARGET, "plans are {mean:.4} of the best known, and should be at most {TARGET}");
    Ok(format!("{} valid plans, {mean:.4} of the best known, and no bound above it", cases.len()))
}
