//! The files that tasks read and write, which order them and give their edges sizes.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;
use taskgraph::TaskId;

/// A file's number, in order of first mention.
pub(super) type FileId = usize;

#[derive(Default)]
pub(super) struct Files<'a> {
    ids: FxHashMap<Cow<'a, str>, FileId>,
    read: Lists,
    written: Lists,
}

/// Each task's files with their sizes, sorted by file.
#[derive(Default)]
struct Lists {
    entries: Vec<(FileId, f64)>,
    ends: Vec<usize>,
}

impl Lists {
    fn end_task(&mut self) {
        let start = self.ends.last().copied().unwrap_or(0);
        self.entries[start..].sort_by_key(|&(file, _)| file);
        let mut end = start;
        for at in start..self.entries.len() {
            if end == start || self.entries[end - 1].0 != self.entries[at].0 {
                self.entries[end] = self.entries[at];
                end += 1;
            }
        }
        self.entries.truncate(end);
        self.ends.push(end);
    }

    fn span(&self, task: TaskId) -> Range<usize> {
        task.index().checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[task.index()]
    }
}

/// The tasks that write each file, by rising id.
pub(super) struct Writers {
    tasks: Vec<TaskId>,
    /// Where each file's tasks start, and then where the last one's end.
    starts: Vec<usize>,
}

impl Writers {
    pub(super) fn of(&self, file: FileId) -> &[TaskId] {
        &self.tasks[self.starts[file]..self.starts[file + 1]]
    }
}

impl<'a> Files<'a> {
    pub(super) fn id(&mut self, name: Cow<'a, str>) -> FileId {
        let next = self.ids.len();
        *self.ids.entry(name).or_insert(next)
    }

    /// The current task reads this file.
    pub(super) fn reads(&mut self, file: FileId) {
        self.read.entries.push((file, 0.0));
    }

    /// The current task writes this file. If it says so twice, the first size counts.
    pub(super) fn writes(&mut self, file: FileId, bytes: f64) {
        self.written.entries.push((file, bytes));
    }

    /// Moves on to the next task. Every task of the graph ends once, in order.
    pub(super) fn end_task(&mut self) {
        self.read.end_task();
        self.written.end_task();
    }

    pub(super) fn tasks(&self) -> impl DoubleEndedIterator<Item = TaskId> + use<> {
        (0..self.read.ends.len()).map(TaskId::new)
    }

    pub(super) fn inputs(&self, task: TaskId) -> impl Iterator<Item = FileId> {
        self.read.entries[self.read.span(task)].iter().map(|&(file, _)| file)
    }

    /// A counting sort of the outputs by file.
    pub(super) fn writers(&self) -> Writers {
        let mut starts = vec![0; self.ids.len() + 1];
        self.written.entries.iter().for_each(|&(file, _)| starts[file] += 1);
        (1..starts.len()).for_each(|file| starts[file] += starts[file - 1]);
        let mut tasks = vec![TaskId::new(0); self.written.entries.len()];
        for task in self.tasks().rev() {
            for &(file, _) in &self.written.entries[self.written.span(task)] {
                starts[file] -= 1;
                tasks[starts[file]] = task;
            }
        }
        Writers { tasks, starts }
    }

    /// The size of what `parent` writes and `child` reads.
    pub(super) fn passed(&self, parent: TaskId, child: TaskId) -> f64 {
        let written = &self.written.entries[self.written.span(parent)];
        let read = &self.read.entries[self.read.span(child)];
        let find = |list: &[(FileId, f64)], file| list.binary_search_by_key(&file, |&(file, _)| file).ok();
        // Walking the shorter list keeps a scatter or gather of n files from taking n * n steps.
        if written.len() <= read.len() {
            written
                .iter()
                .filter(|&&(file, _)| find(read, file).is_some())
                .fold(0.0, |sum, entry| sum + entry.1)
        } else {
            read.iter().filter_map(|&(file, _)| find(written, file)).fold(0.0, |sum, at| sum + written[at].1)
        }
    }
}
