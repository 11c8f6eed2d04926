//! Requests to a run that is going on.

use fastrand::Rng;
use nix::sys::signal::Signal;

use super::edits::{self, some_stage};
use super::model::Kind;
use super::runs::{Fate, Held, name};
use super::world::{Verdict, World, ensure};
use super::*;

/// A run looks for requests this often.
const LATEST_MICROSECONDS: u64 = 100_000;

/// Cancels a stage, or everything. The run may be moving files meanwhile, so none is looked at.
fn cancel(world: &mut World, random: &mut Rng) -> Verdict {
    let name = name(world, some_stage(world, random, |_| true).unwrap());
    let targets = if random.u32(0..4) == 0 { vec![] } else { vec![name.as_str()] };
    world.may_miss = true;
    let ran = world.start("cancel", &targets).wait();
    world.tell(format!("{}  {}", ran.stderr, ran.json));
    ensure(!ran.stderr.contains("panicked"), "it panicked")
}

/// Mostly one that adds tasks.
fn edit(world: &mut World, random: &mut Rng) {
    world.is_settled = false;
    world.may_miss = true;
    let has_list = world.model.stages.iter().any(|stage| matches!(stage.kind, Kind::List(_)));
    match random.u32(0..8) {
        0 => {}
        1 => edits::change_parameter(world, random),
        2..=5 if has_list => edits::add_or_remove_item(world, random),
        _ => edits::add_or_remove_source(world, random),
    }
}

fn hold(world: &mut World, random: &mut Rng) -> Held {
    let at = some_stage(world, random, |_| true).unwrap();
    let gate = if random.bool() { "before" } else { "after" };
    let mut held = Held::start(world, at, &[gate], random);
    held.reach(world, gate);
    held
}

pub fn cancel_during_run(world: &mut World, random: &mut Rng) -> Verdict {
    let held = hold(world, random);
    cancel(world, random)?;
    held.end(world, random.choice([Fate::GoOn, Fate::GoOn, Fate::Kill]).unwrap())
}

/// A second run that succeeds must leave what a first run would, whether it has joined or waited.
pub fn second_run(world: &mut World, random: &mut Rng) -> Verdict {
    let held = hold(world, random);
    edit(world, random);
    let mut second = world.start("run", &[]);
    eventually("the second run to be answered", || {
        let said = fs::read_to_string(&second.printed[1]).unwrap();
        ["joined", "waiting for", "start "].iter().any(|word| said.contains(word))
            || second.child.try_wait().unwrap().is_some()
    });
    let is_live = second.child.try_wait().unwrap().is_none();
    match random.u32(0..8) {
        0 => cancel(world, random)?,
        1 | 2 if is_live => {
            let signal = if random.bool() { Signal::SIGINT } else { Signal::SIGKILL };
            world.tell(format!("{signal} to the second run"));
            second.signal(signal);
            std::thread::sleep(Duration::from_micros(random.u64(..2 * LATEST_MICROSECONDS)));
        }
        _ => {}
    }
    let fate = random.choice([Fate::GoOn, Fate::GoOn, Fate::GoOn, Fate::Fail, Fate::Kill]).unwrap();
    held.end_with(world, fate, Some(&mut second))?;
    let ran = world.finish(second)?;
    // A run that consumes its sources needs another before its outputs are a first run's.
    if ran.code == Some(0) && !world.model.has(&Kind::Consume) { world.check_outputs() } else { Ok(()) }
}

/// Two runs, a cancellation and a kill, each wherever the others happen to be.
pub fn steer_at_random(world: &mut World, random: &mut Rng) -> Verdict {
    let pause = |world: &mut World, random: &mut Rng| {
        let delay = random.u64(..LATEST_MICROSECONDS);
        world.tell(format!("after {delay} µs"));
        std::thread::sleep(Duration::from_micros(delay));
    };
    world.had_trouble = true;
    let first = world.start("run", if random.bool() { &["--force"] } else { &[] });
    pause(world, random);
    edit(world, random);
    let mut runs = [first, world.start("run", &[])];
    pause(world, random);
    if random.bool() {
        cancel(world, random)?;
    }
    if let Some(run) = runs.get(random.usize(0..3)) {
        world.tell(format!("kill process {}", run.child.id()));
        run.signal(Signal::SIGKILL);
    }
    eventually("both runs", || runs.iter_mut().all(|run| run.child.try_wait().unwrap().is_some()));
    runs.into_iter().try_for_each(|run| world.finish(run).map(drop))
}
