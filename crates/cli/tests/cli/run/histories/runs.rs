//! The commands that a user runs, and what befalls them.

use fastrand::Rng;
use nix::sys::signal::Signal;

use super::edits::{precious_line, set_source, some_source, some_stage};
use super::model::{Kind, Stage, Unlisted, lines};
use super::world::{Verdict, World, ensure};
use super::*;

const LATEST_KILL_MICROSECONDS: u64 = 50_000;

pub fn name(world: &World, at: usize) -> String {
    format!("{}{}", world.model.prefix, world.model.stages[at].id)
}

/// A run in which a stage's commands stop at their gates.
pub struct Held {
    pub started: Started,
    id: usize,
}

impl Held {
    pub fn start(world: &mut World, at: usize, gates: &[&str], random: &mut Rng) -> Self {
        let id = world.model.stages[at].id;
        gates.iter().for_each(|gate| world.outer.write(&format!("hold-{id}-{gate}"), ""));
        let name = name(world, at);
        let choices = [vec!["--keep-going"], vec!["--redo", &name], vec!["--force"]];
        let started = world.start("run", &choices[random.usize(..choices.len())]);
        world.had_trouble = true;
        Self { started, id }
    }

    /// Waits until a command is at this gate, or the run has ended without one.
    pub fn reach(&mut self, world: &mut World, gate: &str) -> bool {
        let sign = world.outer.path(&format!("held-{gate}"));
        eventually("a gate", || sign.exists() || self.started.child.try_wait().unwrap().is_some());
        if sign.exists() {
            world.tell(format!("stage {} is at the gate {gate} it reads", self.id));
        }
        sign.exists()
    }

    fn open(&self, world: &World, gate: &str) {
        let _ = fs::remove_file(world.outer.path(&format!("hold-{}-{gate}", self.id)));
    }

    /// Lets the commands go on, fails them, or kills the run.
    pub fn end(self, world: &mut World, fate: Fate) -> Verdict {
        self.end_with(world, fate, None)
    }

    /// The same, but before any file is looked at, `other` has ended too.
    pub fn end_with(mut self, world: &mut World, fate: Fate, other: Option<&mut Started>) -> Verdict {
        world.tell(format!("{fate:?}"));
        match fate {
            Fate::GoOn => {}
            Fate::Fail => world.outer.write("fail", ""),
            Fate::Kill if self.started.child.try_wait().unwrap().is_some() => {}
            Fate::Kill => {
                world.may_miss = true;
                self.started.signal(Signal::SIGKILL);
            }
        }
        self.open(world, "before");
        self.open(world, "after");
        if let Some(other) = other {
            eventually("the other run", || other.child.try_wait().unwrap().is_some());
        }
        let ended = world.finish(self.started);
        for sign in ["fail", "held-before", "held-after"] {
            let _ = fs::remove_file(world.outer.path(sign));
        }
        ended.map(drop)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    GoOn,
    Fail,
    Kill,
}

pub fn run_target(world: &mut World, random: &mut Rng) -> Verdict {
    let name = name(world, some_stage(world, random, |_| true).unwrap());
    world.call("run", &[&name]).map(drop)
}

pub fn clean(world: &mut World, _: &mut Rng) -> Verdict {
    world.may_miss = true;
    // The user asks for an output in place to go, even if its item has gone.
    let mut precious = std::mem::take(&mut world.precious);
    precious.retain(|it| it.until.as_ref().is_none_or(|gone| !world.path(gone).is_file()));
    world.precious = precious;
    world.call("clean", &[]).map(drop)
}

pub fn empty_cache(world: &mut World, _: &mut Rng) -> Verdict {
    world.may_miss = true;
    world.call("gc", &["--cache"]).map(drop)
}

/// Kills a run wherever it is, which may be between moving a file and recording that.
pub fn kill_at_random(world: &mut World, random: &mut Rng) -> Verdict {
    let started = world.start("run", if random.bool() { &["--force"] } else { &[] });
    let delay = random.u64(..LATEST_KILL_MICROSECONDS);
    std::thread::sleep(Duration::from_micros(delay));
    started.signal(Signal::SIGKILL);
    world.tell(format!("kill it after {delay} µs"));
    world.had_trouble = true;
    world.may_miss = true;
    world.finish(started).map(drop)
}

pub fn fail_or_kill(world: &mut World, random: &mut Rng) -> Verdict {
    let at = some_stage(world, random, |_| true).unwrap();
    let gate = if random.bool() { "before" } else { "after" };
    let mut held = Held::start(world, at, &[gate], random);
    held.reach(world, gate);
    held.end(world, if random.bool() { Fate::Fail } else { Fate::Kill })
}

/// Edits a source just before a command reads its inputs, and may undo that before it ends, or after the run.
pub fn edit_during_run(world: &mut World, random: &mut Rng) -> Verdict {
    let at = some_stage(world, random, |_| true).unwrap();
    let path = some_source(world, random);
    // Nobody can tell such an edit from the command's own.
    if world.model.stages.iter().any(|stage| stage.kind == Kind::InPlace && stage.input == path) {
        return Ok(());
    }
    let old = world.model.sources[&path].clone();
    let mut held = Held::start(world, at, &["before", "after"], random);
    held.reach(world, "before");
    set_source(world, &path, lines(random));
    held.open(world, "before");
    held.reach(world, "after");
    let undo = random.u32(0..3);
    if undo == 0 {
        set_source(world, &path, old.clone());
    }
    world.may_miss = true;
    held.end(world, random.choice([Fate::GoOn, Fate::GoOn, Fate::Fail, Fate::Kill]).unwrap())?;
    if undo == 1 {
        set_source(world, &path, old);
    }
    Ok(())
}

pub fn save_during_run(world: &mut World, random: &mut Rng) -> Verdict {
    let suits = |stage: &Stage| stage.kind == Kind::Split && !stage.is_temp;
    let Some(at) = some_stage(world, random, suits) else { return Ok(()) };
    let mut held = Held::start(world, at, &["after"], random);
    if held.reach(world, "after") {
        let text = precious_line(world);
        let path = format!("{}/note{}.md", world.model.stages[at].output(), world.story.len());
        world.tell(format!("write {path}: {text:?}"));
        world.write(&path, &text);
        world.may_miss = true;
    }
    held.end(world, random.choice([Fate::GoOn, Fate::GoOn, Fate::Fail, Fate::Kill]).unwrap())
}

/// Whether every result of the last check must be in the cache.
fn must_restore(world: &World) -> bool {
    let can_be_restored = |stage: &Stage| !matches!(stage.kind, Kind::InPlace | Kind::Consume);
    world.is_settled && !world.may_miss && world.model.stages.iter().all(can_be_restored)
}

/// Tries another value of a parameter, and goes back.
pub fn go_and_return(world: &mut World, random: &mut Rng) -> Verdict {
    let at = some_stage(world, random, |_| true).unwrap();
    // A temporary file that is made again with other content makes its readers due.
    let is_steady = !world.model.stages.iter().any(|stage| stage.is_temp && stage.is_noisy);
    let must_restore = must_restore(world) && is_steady;
    let before = world.model.stages[at].set.replace(9);
    world.call("run", &[])?;
    world.model.stages[at].set = before;
    let ran = world.run_and_check()?;
    ensure(!must_restore || ran.with("succeeded").is_empty(), "computed twice: going back ran a task")
}

pub fn check_out_anew(world: &mut World, _: &mut Rng) -> Verdict {
    // No link is shared. A read that nobody lists is no edge in a new folder, so its reader may start too soon.
    let is_shared = |stage: &Stage| {
        stage.kind != Kind::Link
            && !matches!(stage.unlisted, Unlisted::Output(_) | Unlisted::OptionalOutput(_))
    };
    let must_restore =
        must_restore(world) && world.caching.is_shared && world.model.stages.iter().all(is_shared);
    world.tell("go on in a new checkout");
    fs::rename(world.outer.path("home"), world.outer.path(&format!("old{}", world.story.len()))).unwrap();
    world.check_out();
    let ran = world.run_and_check()?;
    ensure(!must_restore || ran.with("succeeded").is_empty(), "computed twice: a second checkout ran a task")
}
