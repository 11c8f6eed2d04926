//! `.hetsched/set-aside/`: where files go that must get out of the way. Nothing there is overwritten.

use std::fs;
use std::io::{self, ErrorKind};
use std::time::{Duration, UNIX_EPOCH};

use rustc_hash::FxHashSet;
use walkdir::WalkDir;

use crate::files::{Files, Stat, join, split};
use crate::state::{FOLDER, SET_ASIDE_BESIDE, Store};
use crate::workflow::Warnings;

/// How many folders of one run are tried for a path that is taken in each.
const MOST_FOLDERS: usize = 10_000;

#[derive(Debug)]
pub(crate) struct SetAside {
    /// The name of this run's folder.
    run: String,
    /// The folders that this run has moved files into.
    used: FxHashSet<String>,
}

impl SetAside {
    pub fn new(store: &Store) -> Self {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(store.began));
        Self {
            run: format!("{}-{}", time.to_string().replace(':', ""), std::process::id()),
            used: FxHashSet::default(),
        }
    }

    /// Moves a file or folder, and gives its new path. `announce` hears of each place before it is tried.
    pub fn move_out(
        &mut self,
        files: &mut Files,
        path: &str,
        announce: &mut dyn FnMut(&mut Files, &str) -> io::Result<()>,
    ) -> Result<String, String> {
        let file = files.find(path);
        let name = files.name(file).to_owned();
        let (folder, last) = split(&name);
        let homes = [
            (join(FOLDER, "set-aside"), name.trim_start_matches('/')),
            (join(folder, SET_ASIDE_BESIDE), last),
        ];
        let mut failure = io::Error::from(ErrorKind::CrossesDevices);
        for (home, below) in homes {
            if failure.kind() != ErrorKind::CrossesDevices {
                break;
            }
            let moved = self.free_place(files, &home, below).and_then(|aside| {
                announce(files, &aside)?;
                fs::rename(files.location(&name), files.location(&aside)).map(|()| aside)
            });
            match moved {
                Ok(aside) => {
                    files.stat_again(file);
                    return Ok(aside);
                }
                Err(error) => failure = error,
            }
        }
        Err(format!("cannot move {path} out of the way: {failure}"))
    }

    /// Moves a file or folder for good, and tells the user where it is and `why`.
    pub fn keep(
        &mut self,
        files: &mut Files,
        warnings: &mut Warnings,
        path: &str,
        why: &str,
    ) -> Result<(), String> {
        let aside = self.move_out(files, path, &mut |_, _| Ok(()))?;
        files.links_changed();
        tell(warnings, path, &aside, why);
        Ok(())
    }

    /// Moves an old output back. Whatever is in its place is set aside.
    pub fn bring_back(
        &mut self,
        files: &mut Files,
        warnings: &mut Warnings,
        path: &str,
        aside: &str,
    ) -> Result<(), String> {
        let location = files.location(path);
        if Stat::at(&location).is_some() && fs::remove_dir(&location).is_err() {
            self.keep(files, warnings, path, "an attempt that did not succeed may have left it")?;
        }
        let moved = fs::create_dir_all(files.location(split(path).0))
            .and_then(|()| fs::rename(files.location(aside), location));
        moved.map_err(|error| format!("cannot bring {path} back from {aside}: {error}"))
    }

    fn free_place(&mut self, files: &Files, home: &str, below: &str) -> io::Result<String> {
        for number in 1..=MOST_FOLDERS {
            let folder = if number == 1 {
                format!("{home}/{}", self.run)
            } else {
                format!("{home}/{}~{number}", self.run)
            };
            let place = join(&folder, below);
            // A link among the parents is an old output, and would lead out of here.
            let parents = place
                .match_indices('/')
                .map(|(at, _)| &place[..at])
                .filter(|parent| parent.len() > folder.len());
            let mut found = parents.filter_map(|parent| Stat::at(&files.location(parent)));
            if found.all(Stat::is_folder) && Stat::at(&files.location(&place)).is_none() {
                fs::create_dir_all(files.location(split(&place).0))?;
                self.used.insert(folder);
                return Ok(place);
            }
        }
        Err(io::Error::other("there is no free place for it"))
    }

    /// Removes the folders that this run made and left empty.
    pub fn tidy(&mut self, files: &Files) {
        for folder in self.used.drain() {
            remove_empty_folders(files, &folder);
            let _ = fs::remove_dir(files.location(split(&folder).0));
        }
    }
}

pub(super) fn remove_empty_folders(files: &Files, top: &str) {
    let entries =
        WalkDir::new(files.location(top)).follow_root_links(false).contents_first(true).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_dir()).for_each(|entry| _ = fs::remove_dir(entry.path()));
}

pub(super) fn tell(warnings: &mut Warnings, path: &str, aside: &str, why: &str) {
    warnings.add("files set aside, in .hetsched/set-aside/", format!("set aside `{path}` as {aside}: {why}"));
}
