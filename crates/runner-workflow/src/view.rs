//! What a folder or a pattern holds. Tasks that read the same one share one look at it.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashSet;

use crate::{Disk, InputFiles, TaskIndex};
use ledger::files::{FileId, Freshness, Moment, PathId, Stat, join};

/// Looking at fewer files takes no longer than starting a command.
const LARGE_FOLDER: usize = 256;

/// A file that a task reads.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// Its path as the task sees it.
    pub path: PathId,
    /// Where that leads. A file whose name is not UTF-8 is not in the table.
    pub file: Option<FileId>,
    pub stat: Stat,
}

#[derive(Debug)]
pub struct View {
    /// A pattern's matches, or the one folder.
    pub paths: Vec<String>,
    /// The files that those are or hold.
    pub members: Vec<Member>,
    pub bytes: u64,
    /// The declared outputs that it is read through, holds or lies in.
    pub outputs: Vec<FileId>,
    /// Their tasks, sorted.
    pub writers: Vec<TaskIndex>,
    /// Outputs that are not there yet, and may be folders that the pattern would search.
    pub searched: Vec<FileId>,
    /// For each temporary output with members that were absent, one of those.
    pub temps: Vec<FileId>,
    /// Files that a first run would not have met. They are no members.
    pub leftovers: Vec<FileId>,
    /// Whether matches were left out, as a task's own outputs are.
    pub is_narrowed: bool,
    /// The members' files, for looking one up.
    index: OnceLock<FxHashSet<FileId>>,
    pub freshness: Freshness,
}

/// A view being built.
#[derive(Default)]
struct Walk {
    members: Vec<Member>,
    outputs: Vec<FileId>,
    leftovers: Vec<FileId>,
    /// Each folder is entered once, since links can lead in a circle.
    entered: FxHashSet<FileId>,
}

impl View {
    /// The same, for a task to which only some of it is an input.
    pub fn narrowed(&self, paths: Vec<String>, members: Vec<Member>) -> Self {
        let (outputs, writers, searched, index) = Default::default();
        let temps = self.temps.clone();
        let leftovers = self.leftovers.clone();
        let bytes = total_bytes(&members);
        Self {
            paths,
            members,
            bytes,
            outputs,
            writers,
            searched,
            temps,
            leftovers,
            index,
            is_narrowed: true,
            ..*self
        }
    }

    pub fn holds(&self, file: FileId) -> bool {
        self.index
            .get_or_init(|| self.members.iter().filter_map(|member| member.file).collect())
            .contains(&file)
    }
}

fn total_bytes(members: &[Member]) -> u64 {
    members.iter().fold(0, |sum, member| sum.saturating_add(member.stat.size))
}

/// Takes the looks, and keeps them for as long as they serve.
#[derive(Debug)]
pub struct Viewer<'a> {
    pub(crate) disk: Disk<'a>,
}

impl Viewer<'_> {
    /// A folder or pattern as it is for a task whose last predecessor ended at `ready`.
    pub fn view(&mut self, files: InputFiles, ready: Moment) -> Result<Arc<View>, String> {
        if let Some(view) =
            self.disk.views.known.get(&files).filter(|view| view.freshness.serves(ready, self.disk.files))
        {
            return Ok(view.clone());
        }
        let start = Instant::now();
        let mut walk = Walk::default();
        let (mut paths, passed) = match files {
            InputFiles::Path(path) => (vec![self.disk.files.text(path).to_owned()], Vec::new()),
            InputFiles::Pattern(pattern) => {
                let found = self.disk.files.matches(&self.disk.views.patterns[pattern as usize], ready)?;
                (found.paths, found.passed)
            }
        };
        let mut failure = Ok(());
        paths.retain(|path| {
            let is_there = self.walk(path, &mut walk).map_err(|cause| failure = Err(cause));
            is_there == Ok(true) || matches!(files, InputFiles::Path(_))
        });
        failure?;
        let Walk { members, mut outputs, leftovers, .. } = walk;
        let mut searched = Vec::new();
        for output in passed {
            let is_sure = self.disk.files.declared(output).is_some_and(|it| it.is_folder)
                || self.disk.is_folder(output);
            if is_sure {
                outputs.push(output);
            } else if self.disk.may_be_folder(output) {
                searched.push(output);
            }
        }
        outputs.sort_unstable();
        outputs.dedup();
        let mut writers: Vec<_> =
            outputs.iter().filter_map(|&it| Some(self.disk.files.declared(it)?.writer)).collect();
        writers.sort_unstable();
        writers.dedup();
        let mut temps = Vec::from_iter(members.iter().filter_map(|it| it.file));
        let mut met = FxHashSet::default();
        temps.retain(|&file| {
            self.disk.files.is_absent_temp(file)
                && met.insert(self.disk.files.covering(file).map(|(output, _)| output))
        });
        let bytes = total_bytes(&members);
        let freshness = Freshness::since(start, self.disk.files);
        let view = Arc::new(View {
            paths,
            members,
            bytes,
            outputs,
            writers,
            searched,
            temps,
            leftovers,
            is_narrowed: false,
            index: OnceLock::new(),
            freshness,
        });
        self.disk.views.known.insert(files, view.clone());
        Ok(view)
    }

    /// The view that a task is to have. A large folder is read again for the sake of its own writers
    /// alone, or each of many readers would do so. A pattern's paths go into the command, and must be current.
    pub fn view_for(&mut self, task: TaskIndex, files: InputFiles) -> Result<Arc<View>, String> {
        let is_large_folder =
            |view: &&Arc<View>| matches!(files, InputFiles::Path(_)) && view.members.len() >= LARGE_FOLDER;
        let ready = match self.disk.views.known.get(&files).filter(is_large_folder) {
            Some(view) if !self.disk.tasks[task].reads_own_output => view
                .writers
                .iter()
                .map(|&writer| self.disk.tasks[writer].ready_since)
                .max()
                .unwrap_or_default(),
            _ => self.disk.tasks[task].ready_since,
        };
        self.view(files, ready)
    }

    /// Drops every view, when files have gone that they hold.
    pub fn forget_views(&mut self) {
        self.disk.views.known.clear();
    }

    /// Adds a path and all below it, and tells whether it holds more than leftovers.
    fn walk(&mut self, top: &str, walk: &mut Walk) -> Result<bool, String> {
        let leftovers = walk.leftovers.len();
        let mut is_there = false;
        let mut paths = vec![top.to_owned()];
        while let Some(text) = paths.pop() {
            let path = self.disk.files.path(&text);
            let file = self.disk.files.file(path);
            if self.disk.leftovers().is_leftover(file) || self.disk.leftovers().is_stray(file) {
                walk.leftovers.push(file);
                if !self.disk.is_folder(file) {
                    continue;
                }
            }
            let target = self.disk.reach(path, &mut walk.outputs);
            let stat = self.disk.files.stat_or_temp(target);
            is_there |=
                self.disk.files.declared(file).is_some() || stat.is_some_and(|stat| !stat.is_folder());
            let member = |stat| Member { path, file: Some(target), stat };
            if !self.disk.files.holds_outputs(target) && !stat.is_some_and(Stat::is_folder) {
                walk.members.extend(stat.map(member));
            } else if walk.entered.insert(target) {
                // A folder that a task has made counts even if it is empty.
                let is_in_output =
                    self.disk.files.covering(target).is_some_and(|(output, _)| output != target);
                let counts = is_in_output
                    && !self.disk.files.holds_outputs(target)
                    && walk.leftovers.last() != Some(&file);
                walk.members.extend(stat.filter(|_| counts).map(member));
                // What cannot be listed, the command cannot read either.
                let mut contents = self.disk.files.contents(target).unwrap_or_default();
                // A folder that is met twice takes its name from the first path, so the order is fixed.
                contents.names.sort_unstable();
                paths.extend(contents.names.iter().map(|(name, _)| join(&text, name)));
                for name in contents.odd {
                    let stat = Stat::at(&self.disk.files.location(&text).join(&name));
                    let path = self.disk.files.path(&join(&text, &name.to_string_lossy()));
                    walk.members.extend(stat.map(|stat| Member { path, file: None, stat }));
                }
            }
        }
        Ok(is_there || walk.leftovers.len() == leftovers)
    }
}
