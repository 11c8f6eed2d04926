//! How the search spends its work.
//!
//! Work is counted in steps of roughly a nanosecond, never by a clock, and is dealt out as *trials*:
//! one tabu search, cooling, run of sweeps or share of a proof each. Their results are merged in a fixed order,
//! so the threads decide only how soon it is over.

use std::sync::OnceLock;

use critical_path::Direction::{Backward, Forward};
use critical_path::refined_bound;
use taskgraph::{Options, Plan, Problem};

use super::anneal::Annealer;
use super::evolve::Evolution;
use super::exact::{self, Branch};
use super::stages::{Origin, Stages};
use super::tabu::Tabu;
use super::{ALL_LISTS_TASKS, NAME, few_devices, is_huge, meets, parallel, seeds};
use crate::Ranks;
use crate::cores::Wishes;
use crate::random::Random;

/// The work of the first epoch: fresh list schedules, then rounds of search from the best plans so far.
/// It is all the work that is done by default. Under a budget each further epoch gets half of it more.
const EPOCH_WORK: u64 = 180_000_000;
/// The first temperature of the annealing in each round of an epoch, as a share of the gap to the bound.
/// More heat escapes deeper dips, and needs more work to settle. More rounds spread good plans sooner, and
/// leave each trial less time.
const HEAT: [f64; 4] = [0.15, 0.09, 0.055, 0.03];
/// The share of that heat in a mild cooling, which polishes a plan instead of leaving it.
const MILD: f64 = 0.25;
/// The most trials in a round, and plans in the population. More use more threads, and are shorter.
const MOST_TRIALS: usize = 8;
/// The trials in a round of tabu search, which gains more from long runs than from many.
const TABU_TRIALS: usize = 4;
/// The trials in a round of sweeps through stages, which gain as much from long runs.
const STAGES_TRIALS: usize = 2;
/// A trial must afford this many list schedules. With less, it is over before it has found anything.
const LEAST_TRIAL_PASSES: u64 = 8;
/// Blending two plans pays once a round has this much work for each pair of tasks. With less, the search
/// cannot repair a blend, and does better to go on from the best plan.
const BLEND_WORK: u64 = 100;
/// List schedules get this part of an epoch's work, up to [`MOST_SEEDS`] of them. They gain most on large
/// problems, where the search has time for few moves.
const SEED_SHARE: f64 = 0.2;
const MOST_SEEDS: usize = 64;
/// Up to this many tasks, list schedules are pushed late and early again, which triples their work.
const SHAKEN_TASKS: usize = 20_000;
/// Up to this many tasks, the default work is enough for a search to leave any list schedule behind.
const SEARCHED_TASKS: usize = 1000;
/// Branch and bound gets this much work before any thread starts, which settles many small problems.
const FIRST_PROOF_WORK: u64 = 3_000_000;
/// Up to this many tasks a proof is likely, and gets three quarters of the trials instead of an eighth.
const PROVABLE_TASKS: usize = 20;

/// Plans are given by their place in the population.
enum Trial {
    Tabu { parents: [usize; 2], seed: u64 },
    Anneal { parent: usize, hot: f64, seed: u64 },
    Balance { seed: u64 },
    Explore(Vec<Branch>),
}

pub(super) struct Search<'a> {
    problem: &'a Problem,
    options: &'a Options<'a>,
    bound: f64,
    /// Different plans, the shortest first, and the newest first among equals.
    population: Vec<Plan>,
    /// What the exact search has yet to rule out, if there is one.
    open: Option<Vec<Branch>>,
    seeds_used: usize,
    random: Random,
    /// These two are set up when they are first needed, as most large problems never get to them.
    tabu: OnceLock<Option<Tabu<'a>>>,
    annealer: OnceLock<Annealer<'a>>,
    /// Takes the place of those two, if the problem suits it and has no lanes.
    evolution: Option<Evolution<'a>>,
    /// Takes the place of all three, if it did better in a first round.
    stages: Option<Stages<'a>>,
}

impl<'a> Search<'a> {
    pub fn new(problem: &'a Problem, options: &'a Options<'a>, bound: f64) -> Self {
        Self {
            problem,
            options,
            bound,
            population: Vec::new(),
            open: Branch::root(problem).map(|root| vec![root]),
            seeds_used: 0,
            random: Random::new(options.seed()),
            tabu: OnceLock::new(),
            annealer: OnceLock::new(),
            evolution: None,
            stages: None,
        }
    }

    pub fn offer(&mut self, plan: Plan) {
        if self.population.iter().all(|known| known.placements() != plan.placements()) {
            let at = self.population.partition_point(|known| known.makespan() < plan.makespan());
            self.population.insert(at, plan);
            self.population.truncate(if self.problem.task_count() > ALL_LISTS_TASKS {
                1
            } else {
                MOST_TRIALS
            });
        }
    }

    /// Improves on the plans that were offered, of which there must be one.
    pub fn run(mut self) -> Plan {
        self.prove(FIRST_PROOF_WORK);
        if !self.is_over() {
            self.first_epoch();
        }
        for epoch in (1..).take_while(|_| self.options.is_open_ended()) {
            if self.is_over() {
                break;
            }
            // The shorter plan of an epoch later rules out more.
            if epoch == 1 {
                self.bound = refined_bound(self.problem, self.bound, self.best(), self.options);
            }
            self.later_epoch(EPOCH_WORK + epoch * EPOCH_WORK / 2);
        }
        let best = self.population.swap_remove(0);
        Plan::new(NAME, best.placements().to_vec()).with_lower_bound(self.bound)
    }

    fn first_epoch(&mut self) {
        let (problem, options) = (self.problem, self.options);
        self.population.truncate(1);
        let evolution = Evolution::new(problem, options, &self.population[0], self.bound);
        self.evolution = evolution.filter(|_| problem.task_count() > PROVABLE_TASKS && self.tabu().is_none());
        let stages = Stages::new(problem, options, self.bound).filter(|_| self.open.is_none());
        let seed_work = if stages.is_none() && self.gains_from_seeds() { EPOCH_WORK } else { 0 };
        let work = EPOCH_WORK.saturating_sub(self.add_seeds(seed_work) + self.try_few_devices());
        // A list schedule may turn out to be optimal.
        self.bound = refined_bound(problem, self.bound, self.best(), options);
        let Some(stages) = stages.filter(|_| !self.is_over()) else {
            return self.rounds(0..HEAT.len(), work);
        };

        let share = work / HEAT.len() as u64;
        self.rounds(0..1, share);
        let general = self.best();
        self.stages = Some(stages);
        self.stages_round(true, share);
        if self.best() < general {
            self.stages_round(false, 2 * share);
        } else {
            self.stages = None;
            self.rounds(1..HEAT.len(), 2 * share);
        }
    }

    fn later_epoch(&mut self, work: u64) {
        if self.stages.is_some() {
            // New orders of parts find better ends for short lines, and long lines need many sweeps.
            self.stages_round(true, work / 2);
            self.stages_round(false, work / 2);
            return;
        }
        self.population.truncate(1);
        let spent = self.add_seeds(if self.gains_from_seeds() { work } else { 0 });
        self.rounds(0..HEAT.len(), work.saturating_sub(spent));
    }

    /// Whether list schedules are worth more than the few that are essential. They mostly differ in their devices,
    /// and the evolution makes its own.
    fn gains_from_seeds(&self) -> bool {
        let is_searched = self.problem.task_count() <= SEARCHED_TASKS;
        self.evolution.is_none() && (!is_searched || self.tabu().is_none_or(Tabu::has_choices))
    }

    /// Spends work on some rounds of an epoch, which are one long one for the evolution.
    fn rounds(&mut self, rounds: std::ops::Range<usize>, work: u64) {
        let Some(evolution) = self.evolution.as_ref().filter(|_| !self.is_over()) else {
            for round in rounds.clone() {
                if !self.is_over() {
                    self.round(round, work / rounds.len() as u64);
                }
            }
            return;
        };
        let proof_work = if self.open.is_some() { work / 8 } else { 0 };
        if let Some(plan) = evolution.search(work - proof_work, &mut self.random) {
            self.offer(plan);
        }
        self.prove(proof_work);
    }

    /// Searches the stages from new orders of the parts, or from the best plans.
    fn stages_round(&mut self, is_fresh: bool, work: u64) {
        let Some(stages) = self.stages.as_ref().filter(|_| !self.is_over()) else { return };
        let threads = self.options.threads();
        let count = if self.options.is_open_ended() {
            STAGES_TRIALS.next_multiple_of(threads)
        } else {
            STAGES_TRIALS
        };
        let trials = (0..count).map(|trial| {
            let parent = &self.population[trial % STAGES_TRIALS % self.population.len()];
            let origin =
                if is_fresh { Origin::Entry([Forward, Backward][trial % 2]) } else { Origin::Plan(parent) };
            (origin, self.random.bits())
        });
        let plans = parallel::map(threads, trials, |(origin, seed)| {
            stages.search(origin, work / STAGES_TRIALS as u64, seed)
        });
        plans.into_iter().flatten().for_each(|plan| self.offer(plan));
    }

    /// Gives branch and bound some work on this thread.
    fn prove(&mut self, work: u64) {
        if !self.is_over()
            && let Some(open) = self.open.take()
        {
            let explored = self.explore(open, work);
            self.merge([explored], true);
        }
    }

    fn best(&self) -> f64 {
        self.population[0].makespan()
    }

    fn is_over(&self) -> bool {
        meets(self.best(), self.bound) || self.options.should_stop()
    }

    /// The work of one list schedule.
    fn pass_work(&self) -> u64 {
        let problem = self.problem;
        (problem.task_count() * (100 + 12 * problem.device_count()) + 8 * problem.edge_count()) as u64
    }

    fn tabu(&self) -> Option<&Tabu<'a>> {
        self.tabu.get_or_init(|| Tabu::new(self.problem, self.options, self.bound)).as_ref()
    }

    fn annealer(&self) -> &Annealer<'a> {
        self.annealer.get_or_init(|| Annealer::new(self.problem, self.options, self.bound))
    }

    /// Adds list schedules to the population, and returns the work that they took.
    fn add_seeds(&mut self, work: u64) -> u64 {
        let (problem, options, seed_work) = (self.problem, self.options, 3 * self.pass_work());
        // Choosing cores takes several list schedules.
        let seed_work = if problem.chooses_cores() { 3 * seed_work } else { seed_work };
        if is_huge(problem, options) {
            return 0;
        }
        let affordable = (work as f64 * SEED_SHARE / seed_work as f64) as usize;
        let least = if problem.chooses_cores() { seeds::ESSENTIAL_WITH_RANGES } else { seeds::ESSENTIAL };
        let count = affordable.clamp(least, MOST_SEEDS);
        let numbers = self.seeds_used..self.seeds_used + count;
        self.seeds_used += count;
        let shake = problem.task_count() <= SHAKEN_TASKS;
        let plans = parallel::map(options.threads(), numbers, |number| {
            let plan = seeds::seed(problem, number, options)?;
            let shaken = shake.then(|| seeds::shaken(problem, &plan, options)).flatten();
            Some(shaken.filter(|shaken| shaken.makespan() < plan.makespan()).unwrap_or(plan))
        });
        plans.into_iter().flatten().for_each(|plan| self.offer(plan));
        count as u64 * seed_work
    }

    /// Doubles the devices in use for as long as that helps, and returns the work that it took.
    fn try_few_devices(&mut self) -> u64 {
        let (problem, options) = (self.problem, self.options);
        let mut sets = if self.is_over() { Vec::new() } else { few_devices::sets(problem, self.best()) };
        if is_huge(problem, options) {
            // There is time for one more plan at most, and one device alone waits for no transfer.
            sets.retain(|set| set.iter().filter(|&&used| used).count() == 1);
        }
        let wishes = Wishes::of(problem, self.population[0].placements());
        let (mut ranks, mut last, mut work) = (None, f64::INFINITY, 0);
        for set in sets {
            work += self.pass_work();
            let order = ranks.get_or_insert_with(|| Ranks::new(problem)).order();
            let Some(plan) = few_devices::plan(problem, order, &set, &wishes, options) else {
                if options.should_stop() { break } else { continue }
            };
            if plan.makespan() >= std::mem::replace(&mut last, plan.makespan()) {
                break;
            }
            if plan.makespan() < self.best() {
                self.offer(plan);
            }
        }
        work
    }

    fn round(&mut self, round: usize, work: u64) {
        let affordable = (work / (self.pass_work() * LEAST_TRIAL_PASSES)) as usize;
        if affordable == 0 {
            return;
        }
        let blends = work / (self.problem.task_count() as u64).pow(2) >= BLEND_WORK;
        let count = affordable.min(match self.tabu() {
            Some(tabu) if self.open.is_none() && blends && tabu.has_choices() => TABU_TRIALS,
            Some(_) if self.open.is_none() => TABU_TRIALS / 2,
            _ => MOST_TRIALS,
        });
        let (work, threads) = (work / count as u64, self.options.threads());
        let count = if self.options.is_open_ended() { count.next_multiple_of(threads) } else { count };

        let proofs = self.proof_trials(round, count);
        let (explored, count) = (!proofs.is_empty(), count - proofs.len());
        let coolings = match self.tabu() {
            None => count,
            // Only annealing moves a group of tasks at once, which transfers can call for.
            Some(tabu) if tabu.has_transfers() && blends => count.div_ceil(TABU_TRIALS),
            Some(_) => 0,
        };
        let balancings = if self.tabu().is_some_and(Tabu::can_balance) { count / 2 } else { 0 };
        let mut trials = self.tabu_trials(round, count.saturating_sub(coolings + balancings), blends);
        trials.extend((0..balancings).map(|_| Trial::Balance { seed: self.random.bits() }));
        trials.extend(self.annealing_trials(round, coolings, work).into_iter().chain(proofs));
        let results = parallel::map(threads, trials, |trial| match trial {
            Trial::Tabu { parents, seed } => {
                let parents = parents.map(|parent| &self.population[parent]);
                (self.tabu().and_then(|tabu| tabu.search(parents, work, seed)), Vec::new())
            }
            Trial::Anneal { parent, hot, seed } => {
                (self.annealer().anneal(&self.population[parent], hot, work, seed), Vec::new())
            }
            Trial::Balance { seed } => {
                (self.tabu().and_then(|tabu| tabu.balance(&self.population[0], work, seed)), Vec::new())
            }
            Trial::Explore(open) => self.explore(open, work),
        });
        self.merge(results, explored);
    }

    /// The first round improves the best list schedules. Later ones blend each of the best plans with another.
    fn tabu_trials(&mut self, round: usize, count: usize, blends: bool) -> Vec<Trial> {
        let least = if self.tabu().is_some_and(Tabu::has_choices) { TABU_TRIALS } else { TABU_TRIALS / 2 };
        let breeders = count.max(least).min(self.population.len());
        let trial = |trial: usize| {
            let first = trial % breeders;
            let other = (first + 1 + self.random.below(breeders - 1)) % breeders;
            Trial::Tabu {
                parents: [first, if round > 0 && blends { other } else { first }],
                seed: self.random.bits(),
            }
        };
        (0..count).map(trial).collect()
    }

    /// After the first round, each of the better plans gets one mild cooling and one hot.
    fn annealing_trials(&mut self, round: usize, count: usize, work: u64) -> Vec<Trial> {
        // With few sweeps over the tasks to spend, there is no time to recover from much heat.
        let sweeps = work as f64 / (self.pass_work() * self.problem.task_count() as u64) as f64;
        let hot = HEAT[round] * (self.best() - self.bound) * sweeps.min(1.0);
        let half = count.div_ceil(2);
        let trial = |trial: usize| Trial::Anneal {
            parent: if round == 0 { trial } else { trial % half } % self.population.len(),
            hot: if trial < half { hot * MILD } else { hot },
            seed: self.random.bits(),
        };
        (0..count).map(trial).collect()
    }

    /// Deals the open branches out to some of `count` trials, once a first round has found a plan to beat.
    fn proof_trials(&mut self, round: usize, count: usize) -> Vec<Trial> {
        let count = if self.problem.task_count() <= PROVABLE_TASKS { count * 3 / 4 } else { count / 8 };
        let Some(open) = self.open.take_if(|_| round > 0 && count > 0) else { return Vec::new() };
        let mut hands = vec![Vec::new(); count.min(open.len())];
        for (number, branch) in open.into_iter().enumerate() {
            hands[number % count].push(branch);
        }
        hands.into_iter().map(Trial::Explore).collect()
    }

    fn explore(&self, mut open: Vec<Branch>, work: u64) -> (Option<Plan>, Vec<Branch>) {
        (exact::explore(self.problem, &mut open, self.best(), work, self.options), open)
    }

    fn merge(&mut self, results: impl IntoIterator<Item = (Option<Plan>, Vec<Branch>)>, explored: bool) {
        let mut open = Vec::new();
        for (plan, branches) in results {
            plan.into_iter().for_each(|plan| self.offer(plan));
            open.extend(branches);
        }
        if explored {
            if open.is_empty() {
                self.bound = self.best();
            }
            self.open = Some(open);
        }
    }
}
