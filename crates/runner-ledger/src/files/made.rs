//! Whose file it is: what tasks say they write, and what they were seen to write.

use serde::{Deserialize, Serialize};
use taskgraph::TaskIndex;

use super::{FileId, Files, PathId, Stamp, Stat};

/// A file that a task of this pipeline lists as an output.
#[derive(Clone, Copy, Debug)]
pub struct Declared {
    /// The task.
    pub writer: TaskIndex,
    /// How it spells the file.
    pub path: PathId,
    /// Whether it is in `temp`.
    pub is_temp: bool,
    /// Whether it is in `keep`.
    pub is_kept: bool,
    /// Whether it was written with a final `/`.
    pub is_folder: bool,
}

/// A task as stored state knows it, by the hashes of three names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Maker {
    /// That of its pipeline file.
    pub pipeline: u64,
    /// Its own.
    pub task: u64,
    /// That of its type.
    pub task_type: u64,
}

/// How a file came to be a task's. Variants are stored by position, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// A success is known to have created it.
    Created,
    /// A failed attempt did.
    Partial,
    /// An attempt that was cut off may have written it, and so may the user since.
    Doubtful,
    /// It counts as the task's output, but holds what no task is known to have made.
    Adopted,
    /// It is the user's, and the task edits it in place. In a record of no success, it is half edited.
    Edited,
    /// It appeared in the task's folder while other tasks ran, as an index does beside its data.
    Beside,
    /// It appeared in the task's folder while its command ran. The user may have saved it there.
    Appeared,
}

/// The last task that wrote a file, and how it left it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Made {
    /// The task.
    pub maker: Maker,
    /// The serial number of that success; 0 for none.
    pub success: u64,
    /// How sure it is that the task made it.
    pub origin: Origin,
    /// The file as the task left it.
    pub stamp: Stamp,
    /// Whether its pipeline has no task for it any more. It is then a leftover to every pipeline of the folder.
    pub is_left_over: bool,
}

impl Made {
    /// A record that belongs to no success.
    pub fn unfinished(maker: Maker, origin: Origin, stat: Stat) -> Self {
        Self { maker, success: 0, origin, stamp: Stamp::unread(stat), is_left_over: false }
    }
}

impl Files {
    /// What a task says of a file that it lists as an output.
    pub fn declared(&self, file: FileId) -> Option<Declared> {
        self.entry(file).declared
    }

    /// Notes that a task lists a file as an output.
    pub fn declare(&mut self, file: FileId, declared: Declared) {
        self.entry_mut(file).declared = Some(declared);
        let mut next = self.parent(file);
        while let Some(folder) = next
            && !self.holds_outputs(folder)
        {
            self.entry_mut(folder).holds_outputs = true;
            next = self.parent(folder);
        }
        self.listings.clear();
    }

    /// Undoes every [`Files::declare`].
    pub fn forget_declarations(&mut self) {
        for entry in &mut self.entries {
            entry.declared = None;
            entry.holds_outputs = false;
        }
        self.listings.clear();
    }

    /// Undoes every [`Files::mark_named`].
    pub fn forget_names(&mut self) {
        for entry in &mut self.entries {
            entry.is_named = false;
        }
    }

    /// Whether a declared output lies below it.
    pub fn holds_outputs(&self, file: FileId) -> bool {
        self.entry(file).holds_outputs
    }

    /// The output that a file is, or else the innermost one that it lies in.
    pub fn covering(&self, file: FileId) -> Option<(FileId, Declared)> {
        self.upwards(file).find_map(|file| Some((file, self.declared(file)?)))
    }

    /// Whether it is a declared output, lies in one, or holds one.
    pub fn overlaps_outputs(&self, file: FileId) -> bool {
        self.covering(file).is_some() || self.holds_outputs(file)
    }

    /// Whether some task names it as an input.
    pub fn is_named(&self, file: FileId) -> bool {
        self.entry(file).is_named
    }

    /// The same, for a file that is no declared output itself.
    pub fn is_named_source(&self, file: FileId) -> bool {
        self.is_named(file) && self.declared(file).is_none()
    }

    /// Notes that a task names a file as an input.
    pub fn mark_named(&mut self, file: FileId) {
        self.entry_mut(file).is_named = true;
    }

    /// A file's record.
    pub fn made(&self, file: FileId) -> Option<&Made> {
        self.entry(file).made.as_ref().map(|(_, made)| made)
    }

    /// The spelling under which a file's record is stored. It stays right when the folder is moved.
    pub fn made_as(&self, file: FileId) -> Option<PathId> {
        self.entry(file).made.as_ref().map(|&(path, _)| path)
    }

    /// Changes a file's record; the next flush stores it.
    pub fn set_made(&mut self, path: PathId, made: Option<Made>) {
        let file = self.file(path);
        self.entry_mut(file).made = made.map(|made| (path, made));
        self.unsaved.push(path);
    }

    /// Changes the record of a file that has one.
    pub fn update_made(&mut self, file: FileId, made: Option<Made>) {
        if let Some(path) = self.made_as(file) {
            self.entry_mut(file).made = made.map(|made| (path, made));
            self.unsaved.push(path);
        }
    }

    /// The paths whose records or hashes have changed since the last call.
    pub(crate) fn take_unsaved(&mut self) -> Vec<PathId> {
        std::mem::take(&mut self.unsaved)
    }

    /// What a temporary file was when it was made. It stands in for the file while that is absent.
    pub fn recorded_temp(&self, file: FileId) -> Option<Stat> {
        let made = self.made(file).filter(|made| made.success != 0)?;
        self.covering(file)?.1.is_temp.then_some(made.stamp.stat)
    }

    /// Whether a temporary file has been made, and is not there.
    pub fn is_absent_temp(&mut self, file: FileId) -> bool {
        self.recorded_temp(file).is_some() && self.stat(file).is_none()
    }

    /// [`Files::stat`], or else [`Files::recorded_temp`].
    pub fn stat_or_temp(&mut self, file: FileId) -> Option<Stat> {
        self.stat(file).or_else(|| self.recorded_temp(file))
    }

    /// Notes that a command has changed the mode, times or links of another's output, and not its bytes.
    pub fn note_retouched(&mut self, file: FileId) {
        let Some((stat, &made)) = self.stat(file).zip(self.made(file)) else { return };
        let old = made.stamp;
        let has_same_bytes = match old.hash {
            Some(_) => old.stat.size == stat.size && self.hash(file, stat) == old.hash,
            None => old.stat.is_like(stat) && old.stat.inode == stat.inode,
        };
        if has_same_bytes && old.stat != stat {
            let stamp = self.known_stamp(file, stat).copied();
            let stamp = stamp.unwrap_or(Stamp { hash: old.hash, ..Stamp::unread(stat) });
            self.update_made(file, Some(Made { stamp, ..made }));
        }
    }

    /// Whether a file is as its record says: by content if that was read, and else by every attribute.
    pub fn is_as_made(&mut self, file: FileId, stat: Stat) -> bool {
        let Some(&Made { stamp, .. }) = self.made(file) else { return false };
        if stamp.hash.is_none() {
            return stamp.stat == stat;
        }
        stamp.stat.kind == stat.kind
            && stamp.stat.size == stat.size
            && stamp.stat.is_executable() == stat.is_executable()
            && self.hash(file, stat) == stamp.hash
    }
}
