//! Files that someone saves at a task's outputs while it waits in the queue.
//!
//! The run clears the outputs when it queues a task, and the command would overwrite what has come since. So the job
//! looks again, and gives such a task back. The run then sets the file aside, and queues the task anew.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

/// How often a task is given back in one run. A program that keeps writing there must not hold it up for ever.
const MOST_RETURNS: u32 = 3;

/// Whether there is nothing at a path, or only an empty folder.
pub(crate) fn is_vacant(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => fs::symlink_metadata(path).is_err(),
    }
}

/// How often each task has come back before it began, by name.
#[derive(Debug, Default)]
pub(crate) struct Returns(FxHashMap<String, u32>);

impl Returns {
    pub fn note(&mut self, task: &str) {
        *self.0.entry(task.into()).or_default() += 1;
    }

    /// Those of a task's outputs that its job must find vacant.
    pub fn to_watch(&self, task: &str, outputs: &[PathBuf]) -> Vec<PathBuf> {
        if self.0.get(task).is_some_and(|&count| count >= MOST_RETURNS) {
            return Vec::new();
        }
        outputs.iter().filter(|path| is_vacant(path)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absent_outputs_and_empty_folders_are_watched_until_a_task_has_come_back_too_often() {
        let top = tempfile::tempdir().unwrap();
        let outputs = ["absent", "empty", "full", "full/kept"].map(|name| top.path().join(name));
        fs::create_dir(&outputs[1]).unwrap();
        fs::create_dir(&outputs[2]).unwrap();
        fs::write(&outputs[3], "").unwrap();
        let mut returns = Returns::default();
        for _ in 0..MOST_RETURNS {
            assert_eq!(returns.to_watch("t", &outputs), outputs[..2]);
            returns.note("t");
        }
        assert!(returns.to_watch("t", &outputs).is_empty());
    }
}
