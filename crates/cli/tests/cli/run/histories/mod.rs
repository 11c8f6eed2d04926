//! The two rules, on random pipelines with random histories.
//!
//! After each run that succeeds the outputs are those of a first run, no file of the user's is gone,
//! and a second run does nothing. `HETSCHED_HISTORIES=1000..5000` tries other seeds, and more.

mod model;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use fastrand::Rng;

use self::model::{Kind, Model, lines};
use super::*;

const SEEDS: std::ops::Range<u64> = 0..200;
const ROUNDS: usize = 3;
const LATEST_KILL_MICROSECONDS: u64 = 50_000;

struct History {
    random: Rng,
    model: Model,
    /// The pipeline's folder is `w` in it.
    outer: Folder,
    /// Texts that the user put among the outputs. They may move, but never vanish.
    precious: Vec<String>,
    was_killed: bool,
    story: Vec<String>,
}

/// Every file and link below a folder.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let below =
        |path: PathBuf| if path.is_dir() && !path.is_symlink() { files_below(&path) } else { vec![path] };
    paths.into_iter().flat_map(below).collect()
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (model, outer) = (Model::random(&mut random), Folder::new(""));
        model.sources.iter().for_each(|(path, text)| outer.write(&format!("w/{path}"), text));
        outer.write("w/p.lib", "");
        std::os::unix::fs::symlink(".", outer.path("w/here")).unwrap();
        let story = vec![format!("seed {seed}")];
        Self { random, model, outer, precious: Vec::new(), was_killed: false, story }
    }

    fn start(&self, args: &[&str]) -> Started {
        self.outer.write("w/p.toml", &self.model.toml());
        let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
        command.args([args[0], "p.toml", "--json"]).args(&args[1..]).env("CUDA_VISIBLE_DEVICES", "");
        Started::new(command.current_dir(self.outer.path("w")))
    }

    fn start_run(&self, args: &[&str]) -> Started {
        self.start(&[&["run", "--why", "--algorithm", "heft", "--gpus", "none"], args].concat())
    }

    fn finish(&mut self, what: &str, started: Started) -> Ran {
        let ran = started.wait();
        self.story.push(format!("{what} gave {:?}\n{}", ran.code, ran.stderr));
        self.was_killed |= ran.code.is_none();
        // The commands of a killed run go on for a moment, until the lock is let go.
        if let Ok(lock) = fs::File::open(self.outer.path("w/.hetsched/lock")) {
            eventually("the lock", || lock.try_lock().is_ok());
        }
        ran
    }

    fn run(&mut self, args: &[&str]) -> Ran {
        self.finish(&format!("run {args:?}"), self.start_run(args))
    }

    /// Kills a run wherever it is, which may be between moving a file and recording that.
    fn kill_at_random(&mut self) {
        let (started, delay) = (self.start_run(&["--force"]), self.random.u64(..LATEST_KILL_MICROSECONDS));
        std::thread::sleep(Duration::from_micros(delay));
        started.signal(nix::sys::signal::Signal::SIGKILL);
        self.finish(&format!("a forced run, killed after {delay} µs,"), started);
    }

    #[track_caller]
    fn ensure(&self, holds: bool, what: &str) {
        assert!(holds, "{what}\n{}\n{}", self.story.join("\n"), self.model.toml());
    }

    fn set_source(&mut self, path: String) {
        let text = lines(&mut self.random);
        self.story.push(format!("write {path}: {text:?}"));
        self.outer.write(&format!("w/{path}"), &text);
        self.model.sources.insert(path, text);
    }

    fn some_output(&mut self) -> Option<PathBuf> {
        let top = self.outer.path("w");
        let is_output = |path: &PathBuf| {
            let path = path.strip_prefix(&top).unwrap().to_str().unwrap();
            path.starts_with('s') && !self.model.sources.contains_key(path) && !path.contains("note")
        };
        let outputs: Vec<_> = files_below(&top).into_iter().filter(is_output).collect();
        self.random.choice(outputs)
    }

    /// Takes an output away. If that is the user's own text, so much the worse for it.
    fn remove(&mut self, path: &Path) {
        let text = fs::read_to_string(path).ok().filter(|_| !path.is_symlink());
        self.precious.retain(|precious| Some(precious) != text.as_ref());
        fs::remove_file(path).unwrap();
    }

    fn put_precious(&mut self, path: &Path) {
        let text = format!("the user's own, number {}\n", self.story.len());
        self.story.push(format!("put the user's text in {}", path.display()));
        fs::write(path, &text).unwrap();
        self.precious.push(text);
    }

    fn change_something(&mut self) {
        let (stage, letter) = (self.random.usize(..self.model.stages.len()), self.random.char('a'..='d'));
        let output = self.some_output();
        let split = self.model.stages.iter().position(|stage| matches!(stage.kind, Kind::Split));
        match (self.random.u32(0..16), output) {
            (0 | 1, _) => {
                let path = self.random.choice(self.model.sources.keys()).unwrap().clone();
                self.set_source(path);
            }
            (2, _) => match format!("src/{letter}.txt") {
                path if letter != 'a' && self.model.sources.remove(&path).is_some() => {
                    self.story.push(format!("remove {path}"));
                    self.outer.remove(&format!("w/{path}"));
                }
                path => self.set_source(path),
            },
            (3, _) => {
                self.story.push(format!("change the items or command of s{stage}"));
                match &mut self.model.stages[stage].kind {
                    Kind::List(items) if items.len() > 1 && self.random.bool() => _ = items.pop_first(),
                    Kind::List(items) => _ = items.insert(letter.into()),
                    _ => self.model.stages[stage].tag ^= 1,
                }
            }
            (4, Some(path)) if path.exists() => {
                self.story.push(format!("touch {}", path.display()));
                fs::File::open(path).unwrap().set_modified(SystemTime::now()).unwrap();
            }
            (5, Some(path)) => {
                self.story.push(format!("delete {}", path.display()));
                self.remove(&path);
            }
            (6, Some(path)) => {
                self.remove(&path);
                self.put_precious(&path);
            }
            (7, _) if split.is_some() => {
                let path = self.outer.path(&format!("w/s{}/note{}.txt", split.unwrap(), self.story.len()));
                if path.parent().unwrap().exists() {
                    self.put_precious(&path);
                }
            }
            (8, _) => self.damage_journal(),
            (9, _) => _ = self.run(&[&format!("s{stage}")]),
            (10, _) => _ = self.finish("clean", self.start(&["clean"])),
            (11 | 12, _) => self.kill_at_random(),
            (choice, _) => self.run_into_trouble(if choice % 2 == 0 { "kill" } else { "fail" }, stage),
        }
    }

    fn damage_journal(&mut self) {
        let path = self.outer.path("w/.hetsched/p.toml.journal");
        let Some(mut bytes) = fs::read(&path).ok().filter(|bytes| !bytes.is_empty()) else { return };
        let at = self.random.usize(..bytes.len());
        if self.random.bool() {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1
        }
        self.story.push(format!("damage the journal at {at}, leaving {} bytes", bytes.len()));
        fs::write(path, bytes).unwrap();
    }

    fn run_into_trouble(&mut self, trouble: &str, stage: usize) {
        let (switch, name) = (format!("{trouble}{stage}"), format!("s{stage}"));
        self.story.push(switch.clone());
        self.outer.write(&switch, "");
        let choices = [vec!["--keep-going"], vec!["--redo", &name], vec!["--force"]];
        let args = &choices[self.random.usize(..choices.len())];
        self.run(args);
        self.outer.remove(&switch);
    }

    fn run_and_check(&mut self) {
        let ran = self.run(&[]);
        self.ensure(ran.code == Some(0), "the run failed");
        for (path, expected) in self.model.expected() {
            let found = fs::read_to_string(self.outer.path(&format!("w/{path}"))).ok();
            self.ensure(found == expected, &format!("{path} is {found:?}, not {expected:?}"));
        }
        let texts: Vec<_> =
            files_below(&self.outer.path("w")).iter().filter_map(|it| fs::read_to_string(it).ok()).collect();
        for precious in &self.precious {
            self.ensure(texts.contains(precious), &format!("{precious:?} is gone"));
        }
        let set_aside = files_below(&self.outer.path("w/.hetsched/set-aside"));
        let has_cause = self.was_killed
            || self.story.iter().any(|step| step.starts_with("put") || step.starts_with("touch"));
        self.ensure(
            set_aside.is_empty() || has_cause,
            &format!("{set_aside:?} were set aside for no reason"),
        );
        if self.random.u32(0..4) == 0 {
            self.story.push("copy the folder".into());
            let script = "cp -RP w copy && rm -r w && mv copy w";
            assert!(
                Command::new("sh")
                    .args(["-c", script])
                    .current_dir(self.outer.path(""))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let again = self.run(&[]);
        self.ensure(
            again.code == Some(0) && again.with("succeeded").is_empty(),
            "a second run did something",
        );
    }
}

#[test]
#[ignore = "its model does not know the cache"]
fn whatever_happened_before_a_run_that_succeeds_leaves_what_a_first_run_would() {
    let stated = std::env::var("HETSCHED_HISTORIES").ok();
    let seeds = stated
        .as_ref()
        .and_then(|range| range.split_once(".."))
        .map(|(a, b)| a.parse().unwrap()..b.parse().unwrap());
    let seeds = seeds.unwrap_or(SEEDS);
    let next = AtomicU64::new(seeds.start);
    let try_seeds = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&seed| seed < seeds.end) {
            let mut history = History::new(seed);
            for round in 0..ROUNDS {
                let changes = history.random.usize(if round == 0 { 0..2 } else { 1..4 });
                (0..changes).for_each(|_| history.change_something());
                history.run_and_check();
            }
        }
    };
    std::thread::scope(|scope| (0..cpus().clamp(2, 8)).for_each(|_| _ = scope.spawn(try_seeds)));
}
