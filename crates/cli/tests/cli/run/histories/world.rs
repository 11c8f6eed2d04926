//! A project on disk, the commands that are run in it, and the checks after them.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::model::{FIXED, Kind, Model};
use super::*;

/// Commands source this with their stage and a word. It holds them while the test says so, and may then fail them.
const GATE: &str = r#"
if [ -e ../../hold-$1-$2 ]; then
    : > ../../held-$2
    while [ -e ../../hold-$1-$2 ]; do sleep 0.01; done
    [ ! -e ../../fail ] || exit 1
fi
"#;

/// What went wrong, if anything did.
pub type Verdict<T = ()> = Result<T, String>;

/// How a history's runs are to use the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Caching {
    pub size: Option<u64>,
    pub is_shared: bool,
}

/// A text that must stay in some file outside the caches.
pub struct Precious {
    pub text: String,
    /// The source or item whose return would let it be made again.
    pub until: Option<String>,
}

pub struct World {
    pub model: Model,
    /// The project is `home/w` in it.
    pub outer: Folder,
    pub file: &'static str,
    pub caching: Caching,
    pub precious: Vec<Precious>,
    pub story: Vec<String>,
    /// Whether nothing has happened since the outputs were checked.
    pub is_settled: bool,
    /// Whether anything has happened that may rightly set a file aside.
    pub may_set_aside: bool,
    /// Whether the caches may rightly lack a result.
    pub may_miss: bool,
    /// Whether a command may have been cut off.
    pub had_trouble: bool,
}

/// Every file and link below a folder.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let found = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    found.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect()
}

pub fn ensure(holds: bool, what: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(what.into()) }
}

impl World {
    pub fn new(model: Model, caching: Caching) -> Self {
        let leaves_files = [Kind::Split, Kind::Keep, Kind::Consume].iter().any(|kind| model.has(kind));
        let world = Self {
            model,
            outer: Folder(tempfile::tempdir().unwrap()),
            file: "p.toml",
            caching,
            precious: Vec::new(),
            story: vec![format!("{caching:?}")],
            is_settled: false,
            may_set_aside: leaves_files,
            may_miss: caching.size.is_some(),
            had_trouble: false,
        };
        world.outer.write("gate", GATE);
        world.check_out();
        world
    }

    /// Writes the user's files into a new project.
    pub fn check_out(&self) {
        FIXED.iter().for_each(|(path, text)| self.write(path, text));
        self.model.sources.iter().for_each(|(path, text)| self.write(path, text));
        symlink(".", self.path("here")).unwrap();
        symlink(self.model.current, self.path("one.txt")).unwrap();
        for stage in self.model.stages.iter().filter(|stage| stage.is_elsewhere) {
            let scratch = format!("../scratch{}", stage.id);
            fs::create_dir(self.path(&scratch)).unwrap();
            symlink(scratch, self.path(&stage.output())).unwrap();
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.outer.path("home/w").join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        self.outer.write(&format!("home/w/{path}"), text);
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    pub fn tell(&mut self, what: impl Into<String>) {
        self.story.push(what.into());
    }

    pub fn start(&mut self, subcommand: &str, args: &[&str]) -> Started {
        let toml = self.model.toml();
        if self.read(self.file).as_ref() != Some(&toml) {
            self.write(self.file, &toml);
        }
        let mut words =
            Vec::from_iter([subcommand, self.file].iter().chain(args).map(|&word| word.to_owned()));
        if !["gc", "cancel"].contains(&subcommand) {
            let stages = self.model.stages.iter();
            words.extend(stages.filter_map(|stage| Some(format!("--set=p{}={}", stage.id, stage.set?))));
        }
        self.tell(format!("$ hetsched {}", words.join(" ")));
        if subcommand == "run" {
            words.extend(["--why", "--algorithm=heft", "--gpus=none"].map(String::from));
            words.extend(self.caching.size.map(|size| format!("--cache-size={size}")));
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
        command.args(words).arg("--json").current_dir(self.path(""));
        command.env("CUDA_VISIBLE_DEVICES", "").env("FLAVOUR", self.model.variable.to_string());
        command.env("HETSCHED_CACHE", if self.caching.is_shared { "../../shared" } else { "" });
        Started::new(&mut command)
    }

    /// Waits for a command, after which nothing precious may be gone.
    pub fn finish(&mut self, started: Started) -> Verdict<Ran> {
        let ran = started.wait();
        self.tell(format!("{}  status {:?}", ran.stderr, ran.code));
        // The commands of a killed run go on for a moment, until the lock is let go.
        if let Ok(lock) = fs::File::open(self.path(".hetsched/lock")) {
            eventually("the lock", || lock.try_lock().is_ok());
        }
        ensure(!ran.stderr.contains("panicked"), "it panicked")?;
        self.check_precious()?;
        Ok(ran)
    }

    pub fn call(&mut self, subcommand: &str, args: &[&str]) -> Verdict<Ran> {
        let started = self.start(subcommand, args);
        self.finish(started)
    }

    fn check_precious(&self) -> Verdict {
        if self.precious.is_empty() {
            return Ok(());
        }
        let is_lasting = |path: &PathBuf| {
            let name = path.strip_prefix(self.outer.path("")).unwrap().to_string_lossy();
            !path.is_symlink()
                && !name.starts_with("shared/")
                && !name.contains(".hetsched/cache/")
                && !name.contains(".hetsched/logs/")
        };
        let files = files_below(&self.outer.path("")).into_iter().filter(is_lasting);
        let texts: Vec<_> = files.filter_map(|path| fs::read_to_string(path).ok()).collect();
        for Precious { text, .. } in &self.precious {
            ensure(texts.iter().any(|found| found.contains(text)), format!("lost: {text:?}"))?;
        }
        Ok(())
    }

    /// A run must succeed and leave what a first run would, and a second one must do nothing. Gives the first.
    pub fn run_and_check(&mut self) -> Verdict<Ran> {
        let inboxes = self.model.stages.iter().filter(|stage| stage.kind == Kind::Consume);
        let has_mail = inboxes.clone().any(|stage| !files_below(&self.path(&stage.input)).is_empty());
        let mut ran = self.call("run", &[])?;
        if ran.code != Some(0) && self.had_trouble && self.model.has(&Kind::InPlace) {
            // A half-done edit is not retried on top of itself.
            self.tell("put back the files that are edited in place");
            for stage in self.model.stages.iter().filter(|stage| stage.kind == Kind::InPlace) {
                self.write(&stage.input, &self.model.sources[&stage.input]);
            }
            ran = self.call("run", &[])?;
        }
        ensure(ran.code == Some(0), "the run failed")?;
        if has_mail {
            // That run has changed its own sources.
            ensure(self.call("run", &[])?.code == Some(0), "the run failed")?;
        }
        self.check_outputs()?;
        let set_aside = files_below(&self.path(".hetsched/set-aside"));
        ensure(
            set_aside.is_empty() || self.may_set_aside,
            format!("set aside for no reason: {set_aside:?}"),
        )?;
        let again = self.call("run", &[])?;
        let is_idle = again.code == Some(0) && again.did() == ["", ""];
        ensure(is_idle, "a second run did something")?;
        self.is_settled = true;
        self.had_trouble = false;
        Ok(ran)
    }

    pub fn check_outputs(&self) -> Verdict {
        // All copies of a noisy line must come from one run of its command.
        let mut numbers = BTreeMap::new();
        for (path, expected) in self.model.expected() {
            let mut found = self.read(&path);
            if let Some(text) = &mut found {
                let mut quiet = String::new();
                for line in text.split_inclusive('\n') {
                    let Some((label, number)) = line.split_once('=') else {
                        quiet += line;
                        continue;
                    };
                    let first = numbers.entry(label.to_owned()).or_insert((number.to_owned(), path.clone()));
                    ensure(
                        first.0 == number,
                        format!("mixed results: {path} and {} differ in {label}", first.1),
                    )?;
                    quiet += &format!("{label}=\n");
                }
                *text = quiet;
            }
            ensure(found == expected, format!("wrong file: {path} is {found:?}, not {expected:?}"))?;
        }
        Ok(())
    }
}
