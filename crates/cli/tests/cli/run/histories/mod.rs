//! The two rules, on random pipelines with random histories.
//!
//! After each command, every text that the user wrote or that cannot be made again is still in some file outside
//! the caches. After each run that is checked, the outputs are those of a first run, and a second run does nothing.
//! `HETSCHED_HISTORIES=1000..5000` tries other seeds, and more. Failures are shrunk, and their folders kept.

mod edits;
mod model;
mod runs;
mod steering;
mod world;

use std::ops::Range;
use std::sync::Mutex;

use fastrand::Rng;

use self::model::{Model, Stage, Unlisted};
use self::world::{Caching, Verdict, World};
use super::*;

const SEEDS: Range<u64> = 0..200;
const ROUNDS: usize = 3;
const MOST_FAILURES: usize = 20;
/// Shrinking plays a history dozens of times.
const SHRUNK_PER_KIND: usize = 2;

/// Takes a feature from a stage.
type Removal = fn(&mut Stage);

#[derive(Clone, Copy)]
enum Action {
    /// One that gives no cause to set a file aside.
    Harmless(fn(&mut World, &mut Rng)),
    Edit(fn(&mut World, &mut Rng)),
    Run(fn(&mut World, &mut Rng) -> Verdict),
    Check,
}

/// Each with how often it is drawn.
const ACTIONS: &[(usize, Action)] = &[
    (5, Action::Harmless(edits::edit_source)),
    (3, Action::Harmless(edits::edit_source_in_disguise)),
    (5, Action::Harmless(edits::change_parameter)),
    (1, Action::Harmless(edits::change_variable)),
    (2, Action::Harmless(edits::switch_module)),
    (1, Action::Harmless(edits::touch_output)),
    (3, Action::Harmless(edits::delete_output)),
    (2, Action::Harmless(edits::copy_project)),
    (2, Action::Harmless(edits::damage_caches)),
    (1, Action::Edit(edits::point_link_elsewhere)),
    (4, Action::Edit(edits::add_or_remove_source)),
    (2, Action::Edit(edits::add_or_remove_item)),
    (4, Action::Edit(edits::fill_inbox)),
    (3, Action::Edit(edits::replace_output)),
    (2, Action::Edit(edits::save_note)),
    (2, Action::Edit(edits::rename_pipeline)),
    (2, Action::Edit(edits::rename_tasks)),
    (1, Action::Edit(edits::damage_journal)),
    (2, Action::Run(runs::run_target)),
    (2, Action::Run(runs::clean)),
    (1, Action::Run(runs::empty_cache)),
    (4, Action::Run(runs::kill_at_random)),
    (5, Action::Run(runs::fail_or_kill)),
    (4, Action::Run(runs::edit_during_run)),
    (3, Action::Run(runs::save_during_run)),
    (3, Action::Run(runs::go_and_return)),
    (2, Action::Run(runs::check_out_anew)),
    (2, Action::Run(steering::cancel_during_run)),
    (5, Action::Run(steering::second_run)),
    (2, Action::Run(steering::steer_at_random)),
];

#[derive(Clone)]
struct History {
    model: Model,
    caching: Caching,
    /// Each with a seed of its own, so that it does the same when others are taken away.
    steps: Vec<(Action, u64)>,
}

struct Failure {
    cause: String,
    world: World,
}

impl Failure {
    fn kind(&self) -> &str {
        self.cause.split(':').next().unwrap()
    }
}

impl History {
    fn random(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let model = Model::random(&mut random);
        let caching = Caching {
            size: random.choice([None, None, None, Some(0), Some(15_000)]).unwrap(),
            is_shared: random.u32(0..3) == 0,
        };
        let actions = Vec::from_iter(ACTIONS.iter().flat_map(|&(weight, action)| vec![action; weight]));
        let mut steps = Vec::new();
        for round in 0..ROUNDS {
            for _ in 0..random.usize(if round == 0 { 0..2 } else { 1..5 }) {
                steps.push((actions[random.usize(..actions.len())], random.u64(..)));
            }
            steps.push((Action::Check, 0));
        }
        Self { model, caching, steps }
    }

    fn play(&self) -> Option<Failure> {
        let mut world = World::new(self.model.clone(), self.caching);
        for &(action, seed) in &self.steps {
            let random = &mut Rng::with_seed(seed);
            let told = world.story.len();
            world.may_set_aside |= matches!(action, Action::Edit(_) | Action::Run(_));
            let verdict = match action {
                Action::Harmless(edit) | Action::Edit(edit) => {
                    edit(&mut world, random);
                    Ok(())
                }
                Action::Run(run) => run(&mut world, random),
                Action::Check => world.run_and_check().map(drop),
            };
            if let Err(cause) = verdict {
                return Some(Failure { cause, world });
            }
            if world.story.len() > told {
                world.is_settled = matches!(action, Action::Check);
            }
        }
        None
    }

    /// The histories that lack one step, stage or feature of this one.
    fn simpler(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |change: &dyn Fn(&mut Self)| {
            let mut simpler = self.clone();
            change(&mut simpler);
            all.push(simpler);
        };
        for at in (0..self.steps.len()).rev() {
            add(&|history| _ = history.steps.remove(at));
        }
        let stages = &self.model.stages;
        for (at, stage) in stages.iter().enumerate().rev() {
            if stages.len() > 1 && !stages.iter().any(|other| other.needs(stage)) {
                add(&|history| _ = history.model.stages.remove(at));
            }
            let features: [(bool, Removal); 4] = [
                (stage.is_temp, |stage| stage.is_temp = false),
                (stage.is_noisy, |stage| stage.is_noisy = false),
                (stage.is_elsewhere, |stage| stage.is_elsewhere = false),
                (stage.unlisted != Unlisted::Nothing, |stage| stage.unlisted = Unlisted::Nothing),
            ];
            for (_, remove) in features.into_iter().filter(|(is_there, _)| *is_there) {
                add(&|history| remove(&mut history.model.stages[at]));
            }
        }
        if self.caching != Caching::default() {
            add(&|history| history.caching = Caching::default());
        }
        all
    }

    /// A failure of the same kind, in a history from which as much as can be is taken away.
    fn shrink(mut self, mut failure: Failure) -> Failure {
        let mut next = 0;
        while let Some(simpler) = self.simpler().into_iter().nth(next) {
            match simpler.play().filter(|found| found.kind() == failure.kind()) {
                Some(found) => {
                    self = simpler;
                    failure = found;
                }
                None => next += 1,
            }
        }
        failure
    }
}

fn seeds() -> Range<u64> {
    let Ok(stated) = std::env::var("HETSCHED_HISTORIES") else { return SEEDS };
    let (start, end) = stated.split_once("..").expect("HETSCHED_HISTORIES is a range, such as 0..5000");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn whatever_happened_before_nothing_is_lost_and_a_run_leaves_what_a_first_run_would() {
    let seeds = Mutex::new(seeds());
    let failed = Mutex::new(Vec::<(u64, String)>::new());
    let next_seed = || seeds.lock().unwrap().next();
    let try_seeds = || {
        while let Some(seed) = next_seed() {
            let history = History::random(seed);
            let Some(failure) = history.play() else { continue };
            let mut failed = failed.lock().unwrap();
            let alike = failed.iter().filter(|(_, kind)| kind == failure.kind()).count();
            failed.push((seed, failure.kind().to_owned()));
            if failed.len() >= MOST_FAILURES {
                *seeds.lock().unwrap() = 0..0;
            }
            drop(failed);
            let Failure { cause, world } =
                if alike < SHRUNK_PER_KIND { history.shrink(failure) } else { failure };
            let text = format!("{}\n{}", world.story.join("\n"), world.model.toml());
            eprintln!("==== seed {seed}, kept in {}: {cause}\n{text}", world.outer.0.keep().display());
        }
    };
    std::thread::scope(|scope| (0..cpus().clamp(2, 8)).for_each(|_| _ = scope.spawn(try_seeds)));
    assert_eq!(failed.into_inner().unwrap(), [], "these seeds failed");
}
