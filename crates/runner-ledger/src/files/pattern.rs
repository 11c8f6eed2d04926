//! Patterns with `*`, `?`, `[...]` and `**`, matched against the disk and the outputs yet to come.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Instant;

use glob::{MatchOptions, Pattern};
use rustc_hash::FxHashSet;

use super::{FileId, Files, Moment, NameIndex, Stat, is_ours, join, split};

const LIKE_THE_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Reading folders again takes at most one part in this many of a run's time.
const REUSE: u32 = 100;

/// Checks a pattern.
///
/// # Errors
/// What is wrong with it.
pub fn compile(pattern: &str) -> Result<Pattern, String> {
    Pattern::new(pattern).map_err(|error| format!("bad pattern `{pattern}`: {}", error.msg))
}

/// How long what was read from folders may be used again.
#[derive(Clone, Copy, Debug)]
pub struct Freshness {
    taken: Moment,
    expires: Instant,
}

impl Freshness {
    /// For a reading that began at `start` and has just ended.
    pub fn since(start: Instant, files: &Files) -> Self {
        Self { taken: files.now, expires: start + start.elapsed() * REUSE }
    }

    /// Whether it serves a task whose last predecessor ended at `ready`. Only the user can have
    /// changed its files since, so it does for a while.
    pub fn serves(self, ready: Moment, files: &Files) -> bool {
        self.taken == files.now || (self.taken >= ready && Instant::now() < self.expires)
    }
}

/// The entries of all the folders that one pattern stands for.
#[derive(Debug)]
pub(super) struct Listing {
    folders: Vec<String>,
    names: NameIndex,
    /// For each name, its position in `folders`.
    homes: Vec<usize>,
    /// Entries whose names are not UTF-8, with their folders.
    odd: Vec<(usize, OsString)>,
    passed: Vec<FileId>,
    freshness: Freshness,
}

/// What fits a pattern.
#[derive(Debug, Default)]
pub struct Matches {
    /// Sorted.
    pub paths: Vec<String>,
    /// The outputs that were searched as folders, or that the search went through.
    pub passed: Vec<FileId>,
}

/// What a folder holds, or will.
#[derive(Debug, Default)]
pub struct Contents {
    /// Each name, and whether it is or may be a folder. A link to one is not.
    pub names: Vec<(String, bool)>,
    /// Names that are not UTF-8.
    pub odd: Vec<OsString>,
}

impl Files {
    /// The paths that fit a pattern in normal form. A final `**` gives the files below a folder.
    pub fn matches(&mut self, pattern: &str, ready: Moment) -> Result<Matches, String> {
        let (folders, last) = match split(pattern) {
            (_, "**") => {
                let mut found = self.matches(&format!("{pattern}/*"), ready)?;
                found.paths.retain(|path| !self.is_folder(path));
                return Ok(found);
            }
            (_, "" | "." | "..") => return self.folders(pattern, ready),
            parts => parts,
        };
        let listing = self.listing(folders, ready)?;
        let step = compile(last)?;
        let fits = |name: &str| step.matches_with(name, LIKE_THE_SHELL);
        // Passing over such a name would lose a file without a word.
        if let Some((home, name)) = listing.odd.iter().find(|(_, name)| fits(&name.to_string_lossy())) {
            let path = self.top.join(&listing.folders[*home]).join(name);
            return Err(format!("the name of {path:?} is not UTF-8; rename it"));
        }
        let found = listing.names.candidates(last).into_iter().filter(|&at| fits(listing.names.name(at)));
        let mut paths: Vec<_> =
            found.map(|at| join(&listing.folders[listing.homes[at]], listing.names.name(at))).collect();
        paths.sort_unstable();
        paths.dedup();
        Ok(Matches { paths, passed: listing.passed.clone() })
    }

    fn is_folder(&mut self, path: &str) -> bool {
        let file = self.find(path);
        self.holds_outputs(file)
            || self.declared(file).is_some_and(|output| output.is_folder)
            || self.stat_or_temp(file).is_some_and(Stat::is_folder)
    }

    /// The paths that a pattern stands for where folders are expected. They need not exist.
    pub fn folders(&mut self, pattern: &str, ready: Moment) -> Result<Matches, String> {
        if !pattern.contains(['*', '?', '[']) {
            return Ok(Matches { paths: vec![pattern.into()], passed: Vec::new() });
        }
        let (above, last) = split(pattern);
        if last != "**" && last.contains(['*', '?', '[']) {
            return self.matches(pattern, ready);
        }
        let mut found = self.folders(above, ready)?;
        if last != "**" {
            found.paths.iter_mut().for_each(|path| *path = join(path, last));
            return Ok(found);
        }
        let mut next = 0;
        while let Some(parent) = found.paths.get(next).cloned() {
            let path = self.path(&parent);
            let folder = self.follow(path, &mut Vec::new());
            let below = self.contents(folder)?.names.into_iter();
            let below = below.filter(|(name, is_folder)| *is_folder && !name.starts_with('.'));
            found.paths.extend(below.map(|(name, _)| join(&parent, &name)));
            next += 1;
        }
        Ok(found)
    }

    fn listing(&mut self, pattern: &str, ready: Moment) -> Result<Arc<Listing>, String> {
        if let Some(listing) = self.listings.get(pattern).filter(|old| old.freshness.serves(ready, self)) {
            return Ok(listing.clone());
        }
        let start = Instant::now();
        let Matches { paths: folders, mut passed } = self.folders(pattern, ready)?;
        let mut names = NameIndex::default();
        let mut homes = Vec::new();
        let mut odd = Vec::new();
        for (home, folder) in folders.iter().enumerate() {
            let path = self.path(folder);
            let mut way = Vec::new();
            let folder = self.follow(path, &mut way);
            way.push(folder);
            let above = way.iter().flat_map(|&file| self.upwards(file));
            passed.extend(above.filter(|&file| self.declared(file).is_some()));
            let contents = self.contents(folder)?;
            contents.names.iter().for_each(|(name, _)| names.push(name));
            homes.resize(homes.len() + contents.names.len(), home);
            odd.extend(contents.odd.into_iter().map(|name| (home, name)));
        }
        passed.sort_unstable();
        passed.dedup();
        let freshness = Freshness::since(start, self);
        let listing = Arc::new(Listing { folders, names, homes, odd, passed, freshness });
        self.listings.insert(pattern.into(), listing.clone());
        Ok(listing)
    }

    /// A folder's entries on disk, with the outputs that will be there and the temporary files that were.
    pub fn contents(&mut self, folder: FileId) -> Result<Contents, String> {
        let mut contents = Contents::default();
        let expected = self.children(folder).filter_map(|file| {
            let is_folder = self.holds_outputs(file)
                || self.declared(file).is_some()
                || self.recorded_temp(file).or_else(|| self.assumed(file))?.is_folder();
            Some((split(self.name(file)).1.to_owned(), is_folder))
        });
        contents.names.extend(expected.filter(|(name, _)| name != "."));
        let location = self.location(self.name(folder));
        if !fresh::find(&location, std::fs::metadata).is_ok_and(|found| found.is_dir()) {
            return Ok(contents);
        }
        let expected: FxHashSet<_> = contents.names.iter().map(|(name, _)| name.as_str()).collect();
        let unreadable = |error| format!("cannot list {}: {error}", self.top.join(&location).display());
        let mut others = Vec::new();
        for entry in location.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            match entry.file_name().into_string() {
                Ok(name) if expected.contains(name.as_str()) || is_ours(&name) => {}
                Ok(name) => others.push((name, entry.file_type().is_ok_and(|kind| kind.is_dir()))),
                Err(name) => contents.odd.push(name),
            }
        }
        contents.names.append(&mut others);
        Ok(contents)
    }
}
