//! What a user does to files between runs.

use std::path::Path;
use std::time::SystemTime;

use fastrand::Rng;

use super::model::{Kind, Stage, lines};
use super::world::{Precious, World, files_below};
use super::*;

/// A stage's position. The choice stays the same when others are taken away, as shrinking needs.
pub fn some_stage(world: &World, random: &mut Rng, suits: impl Fn(&Stage) -> bool) -> Option<usize> {
    let seed = random.u64(..);
    let stages = &world.model.stages;
    let suitable = (0..stages.len()).filter(|&at| suits(&stages[at]));
    suitable.max_by_key(|&at| Rng::with_seed(seed ^ stages[at].id as u64).u64(..))
}

/// A source, and more often one that a task reads.
pub fn some_source(world: &World, random: &mut Rng) -> String {
    let likely = [world.model.current, "src/a.txt", "lib/a.txt"].map(String::from);
    let texts = world.model.sources.keys().filter(|path| path.ends_with(".txt")).cloned();
    let all = Vec::from_iter(likely.iter().chain(&likely).cloned().chain(texts));
    let seed = random.u64(..);
    let draw = |(at, path): &(usize, String)| {
        let salt = if *at < 2 * likely.len() {
            *at as u64
        } else {
            path.bytes().fold(7, |sum, byte| sum * 31 + u64::from(byte))
        };
        Rng::with_seed(seed ^ salt).u64(..)
    };
    all.into_iter().enumerate().max_by_key(draw).unwrap().1
}

fn some_output(world: &World, random: &mut Rng) -> Option<String> {
    let stage = &world.model.stages[some_stage(world, random, |stage| stage.kind != Kind::InPlace)?];
    let output = stage.output();
    let paths = world.model.expected().into_keys();
    let own = paths.filter(|path| *path == output || path.starts_with(&format!("{output}/")));
    random.choice(Vec::from_iter(own.filter(|path| world.path(path).exists())))
}

pub fn set_source(world: &mut World, path: &str, text: String) {
    world.tell(format!("write {path}: {text:?}"));
    world.write(path, &text);
    world.model.sources.insert(path.into(), text);
}

/// Writes other bytes, and leaves the size, the inode and the time of modification.
fn write_in_disguise(path: &Path, text: &str) {
    let time = fs::metadata(path).unwrap().modified().unwrap();
    fs::write(path, text).unwrap();
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

/// A line that nothing else holds, and that must not be lost.
pub fn precious_line(world: &mut World) -> String {
    let text = format!("u{}\n", world.story.len());
    world.precious.push(Precious { text: text.clone(), until: None });
    text
}

/// The user is about to destroy a file, and with it what it holds.
fn give_up(world: &mut World, path: &str) {
    if !world.path(path).is_symlink() {
        let text = world.read(path).unwrap_or_default();
        world.precious.retain(|precious| !text.contains(&precious.text));
    }
}

/// The outputs at these paths can no longer be made, for as long as `gone` is.
fn note_orphans(world: &mut World, paths: &[String], gone: &str) {
    if world.is_settled {
        let texts = Vec::from_iter(paths.iter().filter_map(|path| world.read(path)));
        world.precious.extend(texts.into_iter().map(|text| Precious { text, until: Some(gone.into()) }));
    }
}

fn note_return(world: &mut World, what: &str) {
    world.precious.retain(|precious| precious.until.as_deref() != Some(what));
}

pub fn edit_source(world: &mut World, random: &mut Rng) {
    let path = some_source(world, random);
    // One of few texts, so that edits often go back.
    let text = if random.bool() { format!("{}\n", random.char('a'..='b')) } else { lines(random) };
    set_source(world, &path, text);
}

pub fn edit_source_in_disguise(world: &mut World, random: &mut Rng) {
    let path = some_source(world, random);
    let old = &world.model.sources[&path];
    let text = format!("{}{}", if old.starts_with('a') { 'b' } else { 'a' }, &old[1..]);
    world.tell(format!("write {path}, keeping its size and time: {text:?}"));
    write_in_disguise(&world.path(&path), &text);
    world.model.sources.insert(path, text);
}

pub fn add_or_remove_source(world: &mut World, random: &mut Rng) {
    let folder = if random.u32(0..3) == 0 { "extra" } else { "src" };
    let name = format!("{}.txt", random.choice(['b', 'b', 'c']).unwrap());
    let path = format!("{folder}/{name}");
    if world.model.sources.remove(&path).is_none() {
        note_return(world, &path);
        return set_source(world, &path, lines(random));
    }
    let readers = world.model.stages.iter().filter(|stage| stage.input == folder);
    let made = |stage: &Stage| {
        if stage.makes_folder() { format!("{}/{name}", stage.output()) } else { stage.output() }
    };
    let orphans = Vec::from_iter(readers.map(made));
    note_orphans(world, &orphans, &path);
    world.tell(format!("remove {path}"));
    fs::remove_file(world.path(&path)).unwrap();
}

pub fn add_or_remove_item(world: &mut World, random: &mut Rng) {
    let Some(at) = some_stage(world, random, |stage| matches!(stage.kind, Kind::List(_))) else { return };
    let item = random.char('y'..='z').to_string();
    let path = format!("{}/{item}.txt", world.model.stages[at].output());
    world.tell(format!("add or remove the item of {path}"));
    let Kind::List(items) = &mut world.model.stages[at].kind else { unreachable!() };
    if items.remove(&item) {
        note_orphans(world, std::slice::from_ref(&path), &path);
    } else {
        items.insert(item);
        note_return(world, &path);
    }
}

pub fn change_parameter(world: &mut World, random: &mut Rng) {
    let at = some_stage(world, random, |_| true).unwrap();
    let stage = &mut world.model.stages[at];
    if random.bool() {
        stage.value ^= 1;
    } else {
        stage.set = if stage.set.is_some() { None } else { Some(random.u32(1..3)) };
    }
    let text = format!("p{} is {} in the file, and {:?} by --set", stage.id, stage.value, stage.set);
    world.tell(text);
}

pub fn change_variable(world: &mut World, _: &mut Rng) {
    world.model.variable ^= 1;
    world.tell(format!("FLAVOUR={}", world.model.variable));
}

pub fn switch_module(world: &mut World, _: &mut Rng) {
    let other = if world.model.sources["lib/which"] == "a.txt" { "b.txt" } else { "a.txt" };
    set_source(world, "lib/which", other.into());
}

pub fn point_link_elsewhere(world: &mut World, _: &mut Rng) {
    world.model.current = if world.model.current == "pool/x.txt" { "pool/y.txt" } else { "pool/x.txt" };
    world.tell(format!("point one.txt at {}", world.model.current));
    fs::remove_file(world.path("one.txt")).unwrap();
    std::os::unix::fs::symlink(world.model.current, world.path("one.txt")).unwrap();
}

pub fn fill_inbox(world: &mut World, random: &mut Rng) {
    let Some(at) = some_stage(world, random, |stage| stage.kind == Kind::Consume) else { return };
    let path = format!("{}/{}.txt", world.model.stages[at].input, random.char('a'..='b'));
    if !world.path(&path).exists() {
        let text = precious_line(world);
        world.tell(format!("write {path}: {text:?}"));
        world.write(&path, &text);
    }
}

pub fn touch_output(world: &mut World, random: &mut Rng) {
    let Some(path) = some_output(world, random) else { return };
    world.tell(format!("touch {path}"));
    fs::File::open(world.path(&path)).unwrap().set_modified(SystemTime::now()).unwrap();
}

pub fn delete_output(world: &mut World, random: &mut Rng) {
    let Some(path) = some_output(world, random) else { return };
    world.tell(format!("delete {path}"));
    give_up(world, &path);
    fs::remove_file(world.path(&path)).unwrap();
}

pub fn replace_output(world: &mut World, random: &mut Rng) {
    let Some(path) = some_output(world, random) else { return };
    give_up(world, &path);
    let text = precious_line(world);
    let size = world.read(&path).unwrap().len();
    if random.bool() && size >= text.len() && !world.path(&path).is_symlink() {
        world.tell(format!("write {path}, keeping its size and time: {text:?}"));
        write_in_disguise(&world.path(&path), &format!("{text:_>size$}"));
    } else {
        world.tell(format!("replace {path}: {text:?}"));
        fs::remove_file(world.path(&path)).unwrap();
        world.write(&path, &text);
    }
}

pub fn save_note(world: &mut World, random: &mut Rng) {
    let Some(at) = some_stage(world, random, |stage| stage.kind == Kind::Split) else { return };
    let folder = world.model.stages[at].output();
    if world.path(&folder).exists() {
        let text = precious_line(world);
        let path = format!("{folder}/note{}.txt", world.story.len());
        world.tell(format!("write {path}: {text:?}"));
        world.write(&path, &text);
    }
}

pub fn rename_pipeline(world: &mut World, _: &mut Rng) {
    let other = if world.file == "p.toml" { "q.toml" } else { "p.toml" };
    world.tell(format!("rename {} to {other}", world.file));
    let _ = fs::rename(world.path(world.file), world.path(other));
    world.file = other;
}

pub fn rename_tasks(world: &mut World, _: &mut Rng) {
    world.model.prefix = if world.model.prefix == 's' { 'r' } else { 's' };
    world.tell("rename the tasks");
}

pub fn copy_project(world: &mut World, _: &mut Rng) {
    world.tell("copy the project, and delete the original");
    let script = "cp -RP home copy && rm -r home && mv copy home";
    assert!(
        Command::new("sh").args(["-c", script]).current_dir(world.outer.path("")).status().unwrap().success()
    );
}

fn damage(path: &Path, random: &mut Rng) {
    let Some(mut bytes) = fs::read(path).ok().filter(|bytes| !bytes.is_empty()) else { return };
    let at = random.usize(..bytes.len());
    if random.bool() {
        bytes.truncate(at);
    } else {
        bytes[at] ^= 1;
    }
    fs::write(path, bytes).unwrap();
}

pub fn damage_journal(world: &mut World, random: &mut Rng) {
    world.tell("damage the journal");
    world.may_miss = true;
    damage(&world.path(&format!(".hetsched/{}.journal", world.file)), random);
}

pub fn damage_caches(world: &mut World, random: &mut Rng) {
    world.tell("damage the caches");
    world.may_miss = true;
    for path in
        [files_below(&world.path(".hetsched/cache")), files_below(&world.outer.path("shared"))].concat()
    {
        match random.u32(0..8) {
            0 => fs::remove_file(path).unwrap(),
            1..=3 => damage(&path, random),
            _ => {}
        }
    }
}
