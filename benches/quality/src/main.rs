//! How short the default planner's plans are.

mod cores;
mod wrong_costs;

use std::time::{Duration, Instant};

use anyhow::Result;
use bench_planner::peers::Peer;
use bench_support::workspace::{cases, json_lines};
use bench_support::{Row, Sample, missing};
use heft::Best;
use serde::Deserialize;
use taskgraph::{Options, Plan, Problem, Scheduler};

const SEEDS: u64 = 3;
/// CP-SAT's time, as a multiple of ours.
const CP_SAT_BUDGET: f64 = 3.0;
/// Its seconds to find the optimum of a problem with ranges of cores.
const CP_SAT_PROOF: f64 = 10.0;
/// The published families, each with its targets in 1 s and by default.
const FAMILIES: [(&str, f64, f64); 5] = [
    ("stages", 1.02, 1.077),
    ("resources-120", 1.025, 1.0415),
    ("resources-60", 1.005, 1.014),
    ("job-shop", 1.012, 1.019),
    ("unlike-devices", 1.003, 1.005),
];
/// Those that are best on some workflow.
const SAGA_SCHEDULERS: [&str; 8] = ["Heft", "Cpop", "ETF", "MCT", "Duplex", "Sufferage", "DPS", "Msbc"];

#[derive(Deserialize)]
struct Case {
    name: String,
    family: Option<String>,
    problem: Problem,
    #[serde(alias = "optimum")]
    best_known: Option<f64>,
    reference: Option<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    heft: f64,
    saga: f64,
}

impl Case {
    fn recorded(&self) -> f64 {
        let references = self.reference.iter().flat_map(|known| [known.heft, known.saga]);
        references.chain(self.best_known).fold(f64::NAN, f64::min)
    }

    /// The plan, and the seconds that it took.
    fn plan(&self, seed: u64, budget: Option<Duration>) -> Result<(Plan, f64)> {
        let (start, options) = (Instant::now(), Options::new().with_seed(seed));
        let stop = || budget.is_some_and(|budget| start.elapsed() >= budget);
        let plan =
            Best.schedule(&self.problem, &if budget.is_some() { options.until(&stop) } else { options })?;
        let seconds = start.elapsed().as_secs_f64();
        plan.validate(&self.problem)?;
        Ok((plan, seconds))
    }
}

/// For each case, its plan and the seconds that took.
type Run = [(Plan, f64)];

/// A run for each seed.
struct Runs(Vec<Vec<(Plan, f64)>>);

impl Runs {
    fn new(cases: &[Case], budget: Option<Duration>) -> Result<Self> {
        let seeds = (0..SEEDS).map(|seed| cases.iter().map(|case| case.plan(seed, budget)).collect());
        seeds.collect::<Result<_>>().map(Self)
    }

    fn sample(&self, figure: impl Fn(&Run) -> f64) -> Sample {
        Sample::of(self.0.iter().map(|run| figure(run)).collect())
    }

    fn mean_ratio(&self, theirs: &[f64]) -> Sample {
        self.sample(|run| (ratios(run, theirs).map(f64::ln).sum::<f64>() / theirs.len() as f64).exp())
    }

    fn longest_milliseconds(&self) -> Sample {
        self.sample(|run| run.iter().map(|(_, seconds)| seconds * 1e3).fold(0.0, f64::max))
    }
}

fn ratios(run: &Run, theirs: &[f64]) -> impl Iterator<Item = f64> {
    run.iter().zip(theirs).map(|((plan, _), theirs)| plan.makespan() / theirs)
}

/// A file of cases, planned with and without a budget.
struct Set {
    name: String,
    cases: Vec<Case>,
    recorded: Vec<f64>,
    budget: Duration,
    budgeted: Runs,
    default: Runs,
}

fn main() -> Result<()> {
    let folder = match cases() {
        Ok(folder) => folder,
        Err(error) => {
            missing("the cases", error);
            return Ok(());
        }
    };
    let filter = std::env::args().nth(1).unwrap_or_default();
    let sets = [
        ("optimal", "optimal.jsonl", 200, optimal as fn(&Set)),
        ("workflows", "quality.jsonl", 200, workflows),
        ("job-shop", "job-shop.jsonl", 1000, job_shops),
    ];
    for (name, file, milliseconds, report) in sets.into_iter().filter(|set| set.0.contains(&filter)) {
        report(&Set::new(name.into(), json_lines(&folder.join(file))?, milliseconds)?);
    }
    for (family, budgeted, default) in FAMILIES {
        let name = format!("published/{family}");
        if name.starts_with(&filter) {
            let mut cases: Vec<Case> = json_lines(&folder.join("published.jsonl"))?;
            cases.retain(|case| case.family.as_deref() == Some(family));
            published(&Set::new(name, cases, 1000)?, [budgeted, default]);
        }
    }
    if "cores".contains(&filter) {
        chosen_cores(&Set::new("cores".into(), cores::cases()?, 200)?);
    }
    let workflows: Vec<Case> = json_lines(&folder.join("quality.jsonl"))?;
    wrong_costs::measure(workflows.into_iter().map(|case| case.problem).collect(), &filter)
}

impl Set {
    /// Plans the cases, and prints how well the budget was kept.
    fn new(name: String, cases: Vec<Case>, milliseconds: u64) -> Result<Self> {
        let budget = Duration::from_millis(milliseconds);
        let (budgeted, default) = (Runs::new(&cases, Some(budget))?, Runs::new(&cases, None)?);
        let longest = budgeted.longest_milliseconds();
        Row::new(format!("{name}/longest-search"), "the budget", longest, milliseconds as f64, "ms")
            .target(1.1)
            .print();
        let recorded = cases.iter().map(Case::recorded).collect();
        Ok(Self { name, cases, recorded, budget, budgeted, default })
    }

    fn row(&self, case: &str, peer: &str, ours: Sample) -> Row {
        Row::new(format!("{}/{case}", self.name), peer, ours, 1.0, "ratio")
    }

    /// The rows with and without a budget.
    fn means(&self, peer: &str) -> [Row; 2] {
        let note = format!("at most {:.0} ms", self.default.longest_milliseconds().median);
        [
            self.row("geometric-mean", peer, self.budgeted.mean_ratio(&self.recorded)),
            self.row("default", peer, self.default.mean_ratio(&self.recorded)).note(note),
        ]
    }

    fn print_each_case(&self, peer: &str) {
        for (index, case) in self.cases.iter().enumerate() {
            let ours = self.budgeted.sample(|run| run[index].0.makespan());
            let note = format!("bound {:.1}", self.budgeted.0[0][index].0.lower_bound());
            Row::new(format!("{}/{}", self.name, case.name), peer, ours, case.recorded(), "s")
                .note(note)
                .print();
        }
    }

    fn print_beside(&self, name: &str, peer: Peer<'_>) {
        let plans = match peer.plan(&self.cases.iter().map(|case| &case.problem).collect::<Vec<_>>()) {
            Ok(plans) => plans,
            Err(error) => return missing(name, error),
        };
        let theirs: Vec<_> = plans.iter().map(|(plan, _)| plan.makespan()).collect();
        let lost = self
            .budgeted
            .sample(|run| ratios(run, &theirs).filter(|&ratio| ratio > 1.0 + 1e-6).count() as f64);
        let note = format!("its plan is shorter in {} of {} cases", lost.median, theirs.len());
        self.row("geometric-mean", name, self.budgeted.mean_ratio(&theirs)).note(note).print();
    }

    fn print_beside_cp_sat(&self) {
        self.print_beside("cp-sat", Peer::CpSat(CP_SAT_BUDGET * self.budget.as_secs_f64()));
    }
}

fn optimal(set: &Set) {
    set.means("optimum").into_iter().for_each(|row| row.target(1.005).print());
    let missed = set
        .budgeted
        .sample(|run| ratios(run, &set.recorded).filter(|&ratio| ratio > 1.0 + 1e-9).count() as f64);
    let proven = set.budgeted.sample(|run| run.iter().filter(|(plan, _)| plan.is_optimal()).count() as f64);
    let row = Row::new("optimal/not-optimal", "all", missed, set.cases.len() as f64, "problems");
    row.target(8.0 / 48.0).note(format!("{} are also proven optimal", proven.median)).print();
}

fn workflows(set: &Set) {
    let peer = "heft or saga";
    set.means(peer).into_iter().for_each(|row| row.target(0.92).print());
    let worst = set.budgeted.sample(|run| ratios(run, &set.recorded).fold(0.0, f64::max));
    set.row("worst", peer, worst).target(1.0).print();
    let gaps =
        |run: &Run| run.iter().map(|(plan, _)| plan.makespan() / plan.lower_bound()).collect::<Vec<_>>();
    let mean_gap = set.default.sample(|run| gaps(run).iter().sum::<f64>() / run.len() as f64);
    set.row("gap-mean", "our bound", mean_gap).target(1.0295).print();
    let worst_gap = set.default.sample(|run| gaps(run).into_iter().fold(0.0, f64::max));
    set.row("gap-worst", "our bound", worst_gap).target(1.36).print();
    set.print_each_case(peer);
    set.print_beside_cp_sat();
    set.print_beside("saga", Peer::Saga(&SAGA_SCHEDULERS));
}

fn job_shops(set: &Set) {
    set.print_each_case("best known");
    published(set, [1.006, 1.018]);
}

fn published(set: &Set, targets: [f64; 2]) {
    set.means("best known").into_iter().zip(targets).for_each(|(row, target)| row.target(target).print());
    set.print_beside_cp_sat();
}

fn chosen_cores(set: &Set) {
    let problems: Vec<_> = set.cases.iter().map(|case| &case.problem).collect();
    let plans = match Peer::CpSat(CP_SAT_PROOF).plan(&problems) {
        Ok(plans) => plans,
        Err(error) => return missing("cp-sat", error),
    };
    let theirs: Vec<_> = plans.iter().map(|(plan, _)| plan.makespan()).collect();
    let proven = plans.iter().filter(|(plan, _)| plan.is_optimal()).count();
    let note = format!("it proves {proven} of {} optimal", plans.len());
    set.row("geometric-mean", "cp-sat", set.budgeted.mean_ratio(&theirs)).target(1.02).note(note).print();
    set.row("default", "cp-sat", set.default.mean_ratio(&theirs)).target(1.02).print();
    let worst = set.default.sample(|run| ratios(run, &theirs).fold(0.0, f64::max));
    set.row("default-worst", "cp-sat", worst).target(1.02).print();
}
