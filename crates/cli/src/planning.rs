//! The options that choose a planner, and the clock and signal that stop it.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;
use signal_hook::consts::SIGINT;
use taskgraph::{NoPlan, Options, Plan, Problem, Scheduler};

use crate::exit;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Algorithm {
    /// Search from the best of the others, and prove optimality where it can
    Best,
    /// Highest upward rank first, where it finishes first
    Heft,
    /// The critical path on one device, the rest as in HEFT
    Cpop,
    /// HEFT with a look-ahead at the cost of what follows
    Peft,
    /// File order, on the device that is free first
    Simple,
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "planning")]
pub struct Args {
    /// The planner
    #[arg(long, value_enum, ignore_case = true, default_value_t = Algorithm::Best)]
    algorithm: Algorithm,
    /// Let `best` search for this long, such as 200ms [default: a fixed amount of work]
    #[arg(long, value_name = "TIME", value_parser = formats::units::seconds)]
    budget: Option<f64>,
    /// The seed of the search
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

impl Args {
    /// A plan with its lower bound.
    pub fn plan(&self, problem: &Problem) -> Result<Plan, NoPlan> {
        Ok(self.bounded(problem, self.search(problem, &Interrupt::default())?))
    }

    /// The planner's own result: only `best` works out a lower bound.
    pub fn search(&self, problem: &Problem, interrupt: &Interrupt) -> Result<Plan, NoPlan> {
        let start = Instant::now();
        let stop =
            || interrupt.came() || self.budget.is_some_and(|budget| start.elapsed().as_secs_f64() >= budget);
        let options = Options::new().with_seed(self.seed);
        let options = if self.budget.is_some() { options.until(&stop) } else { options.with_stop(&stop) };
        let scheduler: &dyn Scheduler = match self.algorithm {
            Algorithm::Best => &heft::Best,
            Algorithm::Heft => &heft::Heft,
            Algorithm::Cpop => &heft::Cpop,
            Algorithm::Peft => &heft::Peft,
            Algorithm::Simple => &heft::Simple,
        };
        let plan = scheduler.schedule(problem, &options)?;
        Ok(if problem.costs_are_assumed() { plan.on_assumed_costs() } else { plan })
    }

    /// Whether the best plan is wanted, and not the very plan of one list scheduler.
    pub fn searches(&self) -> bool {
        self.algorithm == Algorithm::Best
    }

    /// Adds the lower bound, if the planner did not.
    pub fn bounded(&self, problem: &Problem, plan: Plan) -> Plan {
        match self.algorithm {
            Algorithm::Best => plan,
            _ => {
                let known = critical_path::lower_bound(problem);
                let bound = critical_path::refined_bound(problem, known, plan.makespan(), &Options::new());
                plan.with_lower_bound(bound)
            }
        }
    }
}

/// Whether Ctrl-C has been pressed. The default one never is.
#[derive(Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// From here on the first Ctrl-C ends the search, and the second ends the process.
    pub fn catch() -> Result<Self> {
        let Self(flag) = Self::default();
        signal_hook::flag::register_conditional_shutdown(SIGINT, exit::INTERRUPTED.into(), flag.clone())?;
        signal_hook::flag::register(SIGINT, flag.clone())?;
        Ok(Self(flag))
    }

    pub fn came(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// The status of a command that has otherwise succeeded.
    pub fn status(&self) -> ExitCode {
        if self.came() { exit::INTERRUPTED.into() } else { ExitCode::SUCCESS }
    }
}
