//! Moving files out of the way, and the one place that deletes any.
//!
//! An old output waits in `.hetsched/set-aside/` while its command runs, so a crash leaves it where nothing is
//! deleted. Nothing there is overwritten.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cache::Cache;
use ledger::files::{FileId, Files, Stat, join, mode, split};
use ledger::state::{FOLDER, SET_ASIDE_BESIDE, StoredState};
use rustc_hash::FxHashSet;
use serde::Serialize;
use walkdir::WalkDir;
use workflow::Warnings;

/// How many folders of one run are tried for a path that is taken in each.
const MOST_FOLDERS: usize = 10_000;
/// In `.hetsched/set-aside/`: the runs' folders on other file systems, one on each line.
const ELSEWHERE: &str = "elsewhere";

/// A file or folder that was set aside, or would be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SetAside {
    /// Where it was.
    pub path: String,
    /// Where it is. If it would only be set aside, the folder that it would be in.
    pub place: String,
}

/// The places that a run moves files to, and what it has moved there.
#[derive(Debug)]
pub struct Disposal {
    /// The local cache, and perhaps a shared one.
    pub cache: Cache,
    /// What the user should hear.
    pub warnings: Warnings,
    /// What has been set aside, or would be.
    pub set_aside: Vec<SetAside>,
    /// The name of this run's folder.
    run: String,
    /// The folders that this run has moved files into.
    used: FxHashSet<String>,
    /// The folders of earlier runs in `.hetsched/set-aside/`, once they have been listed.
    earlier: Option<Vec<PathBuf>>,
}

fn home() -> String {
    join(FOLDER, "set-aside")
}

/// Deletes a file, a link or an empty folder. Nothing else in this crate does.
fn delete(location: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder { fs::remove_dir(location) } else { fs::remove_file(location) }
}

impl Disposal {
    /// Reads and writes nothing.
    pub fn new(stored: &StoredState, files: &Files, settings: &cache::Settings) -> Self {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(stored.began));
        Self {
            cache: Cache::new(files.top(), &stored.layout.folder.join("cache"), settings),
            warnings: Warnings::default(),
            set_aside: Vec::new(),
            run: format!("{}-{}", time.to_string().replace(':', ""), std::process::id()),
            used: FxHashSet::default(),
            earlier: None,
        }
    }

    /// Deletes a file or link whose [destination](super::destination) is nowhere.
    pub fn delete_file(&mut self, files: &mut Files, file: FileId, stat: Stat) -> Result<(), String> {
        let deleted = delete(&files.location(files.name(file)), false);
        files.stat_again(file);
        if stat.kind == ledger::files::Kind::Link {
            files.links_changed();
        }
        deleted.map_err(|error| format!("cannot remove {}: {error}", files.name(file)))
    }

    /// Deletes what waits at `place` and holds nothing of its own: a copy that is not needed, or a link that the cache knows.
    pub fn delete_spare(&mut self, files: &Files, place: &str) {
        let _ = delete(&files.location(place), false);
    }

    /// Deletes a module that Python has cached, and would make again. Tells whether it did.
    pub fn delete_cached_module(&mut self, location: &Path) -> bool {
        delete(location, false).is_ok()
    }

    /// Deletes a folder if it is empty, and tells whether it did. An output folder stays if it would not come back
    /// as it is: the user's link leads to it, or it is more private than the folder above.
    pub fn delete_folder(&mut self, files: &mut Files, folder: FileId) -> bool {
        let location = files.location(files.name(folder));
        if let Some(declared) = files.declared(folder) {
            let shared = |path: &Path| fs::metadata(path).map_or(0, |found| mode(&found) & 0o044);
            let is_private = shared(&location.join("..")) & !shared(&location) != 0;
            if files.location(files.text(declared.path)).is_symlink() || (is_private && declared.is_folder) {
                return false;
            }
        }
        let is_deleted = delete(&location, true).is_ok();
        files.stat_again(folder);
        is_deleted
    }

    /// Deletes the folders above a file that it leaves empty, as far as they are the pipeline's and no task needs them.
    pub fn prune_above(&mut self, files: &mut Files, file: FileId) {
        for folder in Vec::from_iter(files.upwards(file).skip(1)) {
            let is_needed = folder == Files::TOP || files.holds_outputs(folder) || files.is_named(folder);
            if is_needed || files.name(folder).starts_with('/') || !self.delete_folder(files, folder) {
                break;
            }
            files.update_made(folder, None);
        }
    }

    /// Deletes the empty folders at and below a place in `set-aside/`.
    pub fn delete_empty_folders(&mut self, files: &Files, place: &str) {
        let entries = WalkDir::new(files.location(place)).follow_root_links(false).contents_first(true);
        for entry in entries.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            let _ = delete(entry.path(), true);
        }
    }

    /// The same, and those above it that this leaves empty.
    pub fn delete_empty_folders_around(&mut self, files: &Files, place: &str) {
        self.delete_empty_folders(files, place);
        let parents = place.rmatch_indices('/').map(|(at, _)| &place[..at]);
        for parent in parents.take_while(|parent| parent.contains("set-aside")) {
            if delete(&files.location(parent), true).is_err() {
                break;
            }
        }
    }

    /// Moves a file or folder into `set-aside/`, and gives its new path. `announce` hears of each place before it is tried.
    pub fn move_out(
        &mut self,
        files: &mut Files,
        file: FileId,
        announce: &mut dyn FnMut(&mut Files, &str) -> io::Result<()>,
    ) -> Result<String, String> {
        let name = files.name(file).to_owned();
        let place = self.put(files, &name, &mut |files, place| {
            announce(files, place)?;
            fs::rename(files.location(&name), files.location(place))
        });
        files.stat_again(file);
        place.map_err(|error| format!("cannot move {name} out of the way: {error}"))
    }

    /// Copies a file into `set-aside/`, on its own file system, and gives the copy's path.
    pub fn copy_out(&mut self, files: &mut Files, file: FileId) -> io::Result<String> {
        let name = files.name(file).to_owned();
        self.put(files, &name, &mut |files, place| {
            let original = files.location(&name);
            let copy = files.location(place);
            if device(&original) != device(&files.location(split(place).0)) {
                return Err(ErrorKind::CrossesDevices.into());
            }
            let copied = fs::copy(&original, &copy)
                .and_then(|_| fs::File::open(&copy)?.set_modified(fs::metadata(&original)?.modified()?));
            if copied.is_err() {
                let _ = delete(&copy, false);
            }
            copied
        })
    }

    /// Has `put` fill a free place for a file: in the state's folder or, on another file system, beside the file.
    fn put(
        &mut self,
        files: &mut Files,
        name: &str,
        put: &mut dyn FnMut(&mut Files, &str) -> io::Result<()>,
    ) -> io::Result<String> {
        let place = self.free_place(files, &home(), name.trim_start_matches('/'))?;
        match put(files, &place) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
            done => return done.map(|()| place),
        }
        let (folder, last) = split(name);
        let beside = join(folder, SET_ASIDE_BESIDE);
        let place = self.free_place(files, &beside, last)?;
        put(files, &place).map(|()| place)
    }

    fn free_place(&mut self, files: &Files, home: &str, below: &str) -> io::Result<String> {
        for number in 1..=MOST_FOLDERS {
            let suffix = if number == 1 { String::new() } else { format!("~{number}") };
            let folder = format!("{home}/{}{suffix}", self.run);
            let place = join(&folder, below);
            // A link among the parents is an old output, and would lead out of here.
            let parents = place.match_indices('/').map(|(at, _)| &place[..at]);
            let parents = parents.filter(|parent| parent.len() > folder.len());
            let mut found = parents.filter_map(|parent| Stat::at(&files.location(parent)));
            if !found.all(Stat::is_folder) || Stat::at(&files.location(&place)).is_some() {
                continue;
            }
            if !self.used.contains(&folder) {
                fs::create_dir_all(files.location(home))?;
                create_private_folder(&files.location(&folder))?;
                if home.ends_with(SET_ASIDE_BESIDE) {
                    note_elsewhere(files, &folder)?;
                }
                self.used.insert(folder);
            }
            fs::create_dir_all(files.location(split(&place).0))?;
            return Ok(place);
        }
        Err(io::Error::other("there is no free place for it"))
    }

    /// Moves a file or folder for good, and tells the user where it is and `why`.
    pub fn set_aside(&mut self, files: &mut Files, file: FileId, why: &str) -> Result<(), String> {
        let holds_no_link = files.stat_again(file).is_some_and(|stat| stat.kind == ledger::files::Kind::File);
        let place = self.move_out(files, file, &mut |_, _| Ok(()))?;
        if !holds_no_link {
            files.links_changed();
        }
        self.tell(files.name(file), &place, why);
        Ok(())
    }

    /// Tells the user that what was at `path` stays at `place`.
    pub fn tell(&mut self, path: &str, place: &str, why: &str) {
        let text = format!("set aside `{path}` as {place}: {why}");
        self.warnings.add("files set aside, in .hetsched/set-aside/", text);
        self.set_aside.push(SetAside { path: path.into(), place: place.into() });
    }

    /// Tells the user that a run would set a file aside.
    pub fn foretell(&mut self, path: &str, why: &str) {
        if self.used.insert(path.into()) {
            let place = home() + "/";
            let text = format!("would set aside `{path}`, in {place}: {why}");
            self.warnings.add("files that would be set aside", text);
            self.set_aside.push(SetAside { path: path.into(), place });
        }
    }

    /// Moves an old output back. Whatever is in its place is set aside.
    pub fn bring_back(&mut self, files: &mut Files, path: &str, place: &str) -> Result<(), String> {
        let file = files.find(path);
        let location = files.location(files.name(file));
        if Stat::at(&location).is_some() && delete(&location, true).is_err() {
            self.set_aside(files, file, "an attempt that did not succeed may have left it")?;
        }
        let moved = fs::create_dir_all(files.location(split(files.name(file)).0))
            .and_then(|()| fs::rename(files.location(place), location));
        files.stat_again(file);
        moved.map_err(|error| format!("cannot bring {path} back from {place}: {error}"))
    }

    /// The places in `set-aside/` where a file of this name may have gone.
    pub fn places_of(&mut self, files: &Files, name: &str) -> Vec<PathBuf> {
        let runs = |home: &str| {
            let entries = fs::read_dir(files.top().join(home)).into_iter().flatten().flatten();
            Vec::from_iter(entries.map(|entry| entry.path()))
        };
        let earlier = self.earlier.get_or_insert_with(|| runs(&home()));
        let mut places = Vec::from_iter(earlier.iter().map(|run| run.join(name.trim_start_matches('/'))));
        if earlier.iter().any(|path| path.ends_with(ELSEWHERE)) {
            for (at, _) in name.match_indices('/').filter(|&(at, _)| at > 0) {
                let beside = runs(&join(&name[..at], SET_ASIDE_BESIDE));
                places.extend(beside.iter().map(|run| run.join(&name[at + 1..])));
            }
        }
        places
    }

    /// Removes the folders that this run made and left empty.
    pub fn tidy(&mut self, files: &Files) {
        for folder in std::mem::take(&mut self.used) {
            self.delete_empty_folders_around(files, &folder);
        }
    }
}

/// What lay in a private folder must not become readable, so only its owner may enter a run's folder.
fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Lets `gc` find a run's folder on another file system.
fn note_elsewhere(files: &Files, folder: &str) -> io::Result<()> {
    let path = files.location(&join(&home(), ELSEWHERE));
    writeln!(fs::File::options().create(true).append(true).open(path)?, "{folder}")
}

#[cfg(unix)]
fn device(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|found| std::os::unix::fs::MetadataExt::dev(&found))
}

#[cfg(not(unix))]
fn device(_: &Path) -> Option<u64> {
    None
}
