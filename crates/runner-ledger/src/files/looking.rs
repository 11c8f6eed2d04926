//! Asking the disk about a file as seldom as possible.

use super::{FileId, Files, Moment, PathId, Stat};

/// Looking at this many files takes far longer than starting a thread.
const FILES_PER_THREAD: usize = 2048;
const MOST_THREADS: usize = 8;
/// What is assumed counts as seen at this moment, and so is never out of date.
const FOR_EVER: Moment = Moment(u32::MAX);

impl Files {
    /// The present moment.
    pub fn now(&self) -> Moment {
        self.now
    }

    /// Notes that commands may have changed the disk.
    pub fn tick(&mut self) -> Moment {
        fresh::expire();
        self.now.0 += 1;
        self.now
    }

    /// What is at a file's path. The disk is asked once in each moment.
    pub fn stat(&mut self, file: FileId) -> Option<Stat> {
        match self.entry(file).seen {
            Some((moment, stat)) if moment >= self.now => stat,
            _ => self.stat_again(file),
        }
    }

    /// What is at a file's path, though the disk may have been asked in this moment.
    pub fn stat_again(&mut self, file: FileId) -> Option<Stat> {
        if let Some((FOR_EVER, stat)) = self.entry(file).seen {
            return stat;
        }
        let stat = Stat::at(&self.location(self.name(file)));
        self.note_stat(file, stat);
        stat
    }

    /// Notes what was just seen at a file's path.
    pub fn note_stat(&mut self, file: FileId, stat: Option<Stat>) {
        self.entry_mut(file).seen = Some((self.now, stat));
    }

    /// What was at a file's path when this run last looked.
    pub fn last_stat(&mut self, file: FileId) -> Option<Stat> {
        match self.entry(file).seen {
            Some((_, stat)) => stat,
            None => self.stat_again(file),
        }
    }

    /// The same, if this run has found a file there. It never asks the disk.
    pub fn seen_before(&self, file: FileId) -> Option<Stat> {
        self.entry(file).seen.filter(|&(moment, _)| moment < self.now)?.1
    }

    /// Takes a file to be like this from now on, whatever the disk says. It is for runs that change nothing.
    pub fn assume(&mut self, file: FileId, stat: Option<Stat>) {
        self.entry_mut(file).seen = Some((FOR_EVER, stat));
    }

    pub(super) fn assumed(&self, file: FileId) -> Option<Stat> {
        match self.entry(file).seen {
            Some((FOR_EVER, stat)) => stat,
            _ => None,
        }
    }

    /// [`Files::stat_all`] for those of these paths that this run has never looked at.
    pub fn stat_unseen(&mut self, paths: &[PathId]) {
        if paths.len() >= FILES_PER_THREAD {
            let mut files = Vec::from_iter(paths.iter().map(|&path| self.file(path)));
            files.retain(|&file| self.entry(file).seen.is_none());
            self.stat_all(files);
        }
    }

    /// Looks at many files on several threads, so that [`Files::stat`] need not.
    pub fn stat_all(&mut self, mut files: Vec<FileId>) {
        if files.len() < FILES_PER_THREAD {
            return;
        }
        files.retain(|&file| self.entry(file).seen.is_none_or(|(moment, _)| moment < self.now));
        files.sort_unstable();
        files.dedup();
        if files.len() < FILES_PER_THREAD {
            return;
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let share = files.len().div_ceil(threads).max(FILES_PER_THREAD);
        let base = &self.base;
        let texts = &self.texts;
        let mut stats = vec![None; files.len()];
        std::thread::scope(|scope| {
            for (files, stats) in files.chunks(share).zip(stats.chunks_mut(share)) {
                scope.spawn(move || {
                    for (file, stat) in files.iter().zip(stats) {
                        *stat = Stat::at(&base.join(&*texts[file.0 as usize]));
                    }
                });
            }
        });
        for (file, stat) in files.into_iter().zip(stats) {
            self.note_stat(file, stat);
        }
    }
}
