//! Where the tasks' paths lead on the disk, and whose outputs lie there.

use std::sync::Arc;

use indexmap::IndexSet;
use ledger::files::{FileId, Files, PathId, Stat, compile, has_wildcard, join, normal, split};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use taskgraph::TaskIndex;

use crate::fill::Filler;
use crate::inputs::TaskInputs;
use crate::leftovers::Leftovers;
use crate::outline::Outline;
use crate::task::InputFiles;
use crate::tasks::Tasks;
use crate::view::{View, Viewer};

/// The tasks, together with the disk as it was last seen. It changes no file.
#[derive(Debug)]
pub struct Disk<'a> {
    pub tasks: &'a Tasks,
    pub files: &'a mut Files,
    pub(crate) views: &'a mut Views,
}

/// The patterns that tasks read, and the last look at each of those and at each folder.
#[derive(Debug, Default)]
pub(crate) struct Views {
    pub patterns: IndexSet<Box<str>, FxBuildHasher>,
    pub known: FxHashMap<InputFiles, Arc<View>>,
    /// The tasks whose outputs are not to be read, since they have failed or will not run.
    pub failed: FxHashSet<TaskIndex>,
}

impl Views {
    /// An input's text, and whether that is a pattern.
    pub fn spelling<'a>(&'a self, files: &'a Files, input: InputFiles) -> (&'a str, bool) {
        match input {
            InputFiles::Path(path) => (files.text(path), false),
            InputFiles::Pattern(pattern) => (&self.patterns[pattern as usize], true),
        }
    }
}

/// The folder that a pattern names before its first wildcard.
pub(crate) fn fixed_folder(pattern: &str) -> &str {
    split(pattern.split(['*', '?', '[']).next().unwrap_or_default()).0
}

impl Disk<'_> {
    fn reborrow(&mut self) -> Disk<'_> {
        Disk { tasks: self.tasks, files: self.files, views: self.views }
    }

    /// What folders and patterns hold.
    pub fn viewer(&mut self) -> Viewer<'_> {
        Viewer { disk: self.reborrow() }
    }

    /// What a task's inputs stand for.
    pub fn inputs(&mut self, task: TaskIndex) -> TaskInputs<'_> {
        TaskInputs { disk: self.reborrow(), task }
    }

    /// Which files a first run would not meet.
    pub fn leftovers(&self) -> Leftovers<'_> {
        Leftovers { tasks: self.tasks, files: self.files }
    }

    /// Keeps a task's outputs from those that go on without it, even if an earlier run left them.
    pub fn leave_out_outputs_of(&mut self, failed: TaskIndex) {
        self.views.failed.insert(failed);
    }

    /// The id of a path as a user spelt it.
    pub fn path(&mut self, text: &str) -> PathId {
        self.files.path(&normal(text.into(), self.tasks.folder()))
    }

    /// An input's text, and whether that is a pattern.
    pub fn spelling(&self, input: InputFiles) -> (&str, bool) {
        self.views.spelling(self.files, input)
    }

    /// A template of `inputs` or `deps`, filled in. Only its own wildcards count, not those in values.
    pub(crate) fn input_files(&mut self, filler: Filler<'_>, template: &str) -> Result<InputFiles, String> {
        if !has_wildcard(template) {
            let text = filler.fill(template);
            if text.is_empty() {
                return Err(format!("its input `{template}` is an empty path"));
            }
            return Ok(InputFiles::Path(self.path(&text)));
        }
        let escaped = |slot| filler.value(slot).map(|value| glob::Pattern::escape(value).into());
        let pattern = normal(filler.scope.fill(template, escaped), self.tasks.folder());
        compile(&pattern)?;
        Ok(InputFiles::Pattern(self.views.patterns.insert_full(pattern.into()).0 as u32))
    }

    /// The file that reading a path reads. Adds the declared outputs on the way to `outputs`.
    pub fn reach(&mut self, path: PathId, outputs: &mut Vec<FileId>) -> FileId {
        let mut links = Vec::new();
        let target = self.files.follow(path, &mut links);
        for &file in links.iter().chain([&target]) {
            match self.files.declared(file) {
                Some(_) => outputs.push(file),
                None => {
                    outputs.extend(self.files.upwards(file).filter(|&it| self.files.declared(it).is_some()))
                }
            }
        }
        target
    }

    /// Adds the declared outputs that reading a path reads, and its file if a task that is not known yet may write that.
    pub fn writers_of(&mut self, path: PathId, outputs: &mut Vec<FileId>) {
        let file = self.files.follow_as_last_seen(path);
        if file.shortest_path() == path {
            outputs.extend(self.files.covering(file).map(|(output, _)| output));
        } else {
            self.reach(path, outputs);
        }
        let may_be_written = || self.tasks.may_write(&Outline::exact(self.files.name(file))).next().is_some();
        if !self.tasks.unknown.is_empty() && may_be_written() {
            outputs.push(file);
        }
    }

    pub fn is_folder(&mut self, file: FileId) -> bool {
        self.files.stat_or_temp(file).is_some_and(Stat::is_folder)
    }

    /// Whether an output is a folder, or is not there yet and is named like one.
    pub(crate) fn may_be_folder(&mut self, output: FileId) -> bool {
        let target = self.files.follow(output.shortest_path(), &mut Vec::new());
        self.files.declared(output).is_some_and(|output| output.is_folder)
            || (self.files.stat_or_temp(target))
                .map_or_else(|| !split(self.files.name(output)).1.contains('.'), Stat::is_folder)
    }

    /// Whether an output is that of an entry above this position in the file.
    pub fn is_above(&self, output: FileId, position: usize) -> bool {
        self.files.declared(output).is_some_and(|output| self.tasks.position(output.writer) < position)
    }

    /// The outline of a pattern, with its fixed folder under that folder's shortest path.
    pub(crate) fn outline(&mut self, pattern: &str) -> Outline {
        let spelt = fixed_folder(pattern);
        let rest = if spelt == "." { pattern } else { pattern[spelt.len()..].trim_start_matches('/') };
        let path = self.files.path(spelt);
        let folder = self.files.follow(path, &mut Vec::new());
        Outline::of_pattern(&join(self.files.name(folder), rest))
    }

    /// Whether a task whose items are not known yet may read a file.
    pub fn may_yet_be_read(&self, file: FileId) -> bool {
        let mut reads = self.tasks.unknown.iter().flat_map(|unknown| &unknown.reads).peekable();
        reads.peek().is_some() && reads.any(|read| read.may_touch(&Outline::exact(self.files.name(file))))
    }

    /// Whether some task writes a path, or what lies in it, or may turn out to.
    pub(crate) fn is_written(&mut self, path: PathId) -> bool {
        let mut outputs = Vec::new();
        let file = self.reach(path, &mut outputs);
        let may_be = || self.tasks.may_write(&Outline::exact(self.files.name(file))).next().is_some();
        !outputs.is_empty() || self.files.holds_outputs(file) || (!self.tasks.unknown.is_empty() && may_be())
    }

    /// Whether the pipeline reads or writes a file, or reads its folder.
    pub fn uses(&mut self, file: FileId) -> bool {
        let own = self.tasks.origin.file.map(|path| self.files.follow(path, &mut Vec::new()));
        if own == Some(file) || self.files.declared(file).is_some() || self.files.is_named(file) {
            return true;
        }
        let inputs = FxHashSet::from_iter(self.tasks.inputs.iter().map(|input| input.files));
        let now = self.files.now();
        self.files.stat(file).is_some()
            && inputs.into_iter().any(|files| match files {
                // Everything lies in the pipeline's own folder, its earlier reports too.
                InputFiles::Path(path) if self.files.file(path) == Files::TOP => false,
                _ => self.viewer().view(files, now).is_ok_and(|view| view.holds(file)),
            })
    }
}
