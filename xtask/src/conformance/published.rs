//! The default planner on published problems, against their best known makespans.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::json_lines;
use heft::Best;
use serde::Deserialize;
use taskgraph::{Problem, Scheduler};

/// The most that plans may be of the best known, by geometric mean. The default work is fixed, so these
/// do not depend on the machine.
const FLEXIBLE_JOB_SHOPS: f64 = 1.018;
const FAMILIES: [(&str, f64); 5] = [
    ("stages", 1.077),
    ("resources-120", 1.0415),
    ("resources-60", 1.014),
    ("job-shop", 1.019),
    ("unlike-devices", 1.005),
];

#[derive(Deserialize)]
struct Case {
    name: String,
    #[serde(default)]
    family: String,
    best_known: f64,
    problem: Problem,
}

pub fn job_shops(cases: &Path) -> Result<String> {
    let cases: Vec<Case> = json_lines(&cases.join("job-shop.jsonl"))?;
    let mean = mean_within(&Vec::from_iter(&cases), FLEXIBLE_JOB_SHOPS)?;
    Ok(format!("{} valid plans, {mean:.4} of the best known, and no bound above it", cases.len()))
}

pub fn families(cases: &Path) -> Result<String> {
    let cases: Vec<Case> = json_lines(&cases.join("published.jsonl"))?;
    let mut means = Vec::new();
    for (family, target) in FAMILIES {
        let own: Vec<_> = cases.iter().filter(|case| case.family == family).collect();
        means.push(format!("{family} {:.4}", mean_within(&own, target).context(family)?));
    }
    Ok(format!("valid plans, and no bound above the best known: {}", means.join(", ")))
}

fn mean_within(cases: &[&Case], target: f64) -> Result<f64> {
    let mut logarithms = 0.0;
    for Case { name, best_known, problem, .. } in cases {
        let plan = Best.plan(problem).with_context(|| name.clone())?;
        plan.validate(problem).with_context(|| name.clone())?;
        let bound = plan.lower_bound();
        ensure!(bound <= *best_known, "{name}: the bound {bound} is above a known plan of {best_known}");
        logarithms += (plan.makespan() / best_known).ln();
    }
    let mean = (logarithms / cases.len() as f64).exp();
    ensure!(mean <= target, "plans are {mean:.4} of the best known, and should be at most {target}");
    Ok(mean)
}
