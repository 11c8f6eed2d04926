//! Successes that were recorded before there were manifests.
//!
//! Each is judged as the release that wrote it would. If it holds, it is recorded anew, with today's manifest. What
//! its command read unasked is not known, but a file that the command names must not be newer than its result.

mod digests;
mod first;
mod second;

use ledger::state::old::OldSuccess;
use ledger::state::record::Success;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;

use self::digests::Digests;
use crate::Reason;
use crate::judge::count_followed;
use crate::restore;
use manifest::Workspace;
use manifest::{Hashes, Look, Traced};
use outputs::{Disposal, files_of_success};

/// What is worked out once for many tasks, while no command changes their files.
#[derive(Debug, Default)]
pub(crate) struct Migration {
    folders: first::Folders,
    digests: Digests,
    /// Whether the pipeline file asks for the rules that are now the only ones.
    has_new_rules: Option<bool>,
}

/// The digest by which version 2 knew a task's inputs from their names, sizes and times.
pub(crate) fn digest_by_time(space: &mut Workspace, task: TaskIndex) -> Option<u64> {
    Digests::default().of(space, task, false).map(|digest| digest.whole)
}

impl Migration {
    /// Migrates the successes of the tasks from `first` on, wanted or not, before any command changes their files.
    pub fn all(space: &mut Workspace, disposal: &Disposal, first: usize) {
        if !space.stored.history.has_old_successes() {
            return;
        }
        let mut migration = Self::default();
        for task in space.workflow.tasks().skip(first) {
            if !space.workflow[task].is_incomplete && !space.workflow.is_stand_in(task) {
                // One that fails here is tried again when its turn comes.
                let _ = migration.one(space, disposal, task);
            }
        }
    }

    /// Migrates a task's success, if it has one of an earlier release.
    ///
    /// # Errors
    /// That release would have run the task.
    pub fn one(&mut self, space: &mut Workspace, disposal: &Disposal, task: TaskIndex) -> Result<(), Reason> {
        let Some(old) = space.stored.history.old_success(space.workflow[task].key) else { return Ok(()) };
        if space.entry(task).is_none_or(|entry| entry.command != space.workflow.fingerprint(task)) {
            return Err(Reason::CommandChanged);
        }
        let mut success = Success::default();
        match old {
            OldSuccess::First(old) => {
                success.files = first::migrate(space, task, old, &mut self.folders)?;
                success.serial = old.serial;
                success.followed = count_followed(space, task);
            }
            OldSuccess::Second(old) => {
                let has_new_rules = *self.has_new_rules.get_or_insert_with(|| says_version_2(space));
                second::migrate(space, task, old, &mut self.digests, has_new_rules)?;
                success.files = old.files;
                success.serial = old.serial;
                success.followed = if has_new_rules { old.followed } else { count_followed(space, task) };
            }
        }
        success.execution = success.serial;
        let result_time = finish_outputs(space, task, success.serial);

        let mut look = Look::take(space, task).map_err(|_| Reason::InputsChanged)?;
        let outputs = look.named.outputs(space, task);
        space.workflow.learn_edges(task, &outputs);
        let mut is_stale = false;
        for member in look.named.files.iter_mut().filter(|member| member.stat.time > result_time) {
            // No file has these attributes, so it will count as changed.
            member.stat.size = u64::MAX;
            member.stat.inode = 0;
            is_stale = true;
        }
        let hashes = Hashes::of(space.hashes(task));
        success.manifest = look.manifest(space, task, &Traced::default(), &FxHashSet::default(), hashes);
        let success = space.note_success(task, success);
        // Nothing says what it read unasked, so a task that is traced from now on must not get this result back.
        if hashes == Hashes::Await && !is_stale && !space.workflow.spec(task).is_traced() {
            let key = space.workflow[task].key;
            let seconds = self.digests.seconds(space, key);
            if let Some(entry) = restore::entry(space, task, &look, &success, seconds) {
                disposal.cache.record(entry);
            }
        }
        Ok(())
    }
}

/// Waits for the hashes of a task's outputs, and gives the time of its result.
fn finish_outputs(space: &mut Workspace, task: TaskIndex, serial: u64) -> u64 {
    let hashes = space.hashes(task);
    let mut latest = serial;
    for output in space.workflow.outputs(task).to_vec() {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        for file in files_of_success(files, root, |made| made.success == serial) {
            let Some(stat) = files.stat(file) else { continue };
            latest = latest.max(stat.time);
            if hashes {
                files.hash(file, stat);
            }
        }
    }
    // Nothing tells when a task without outputs ran under the first release.
    if space.workflow.outputs(task).is_empty() { u64::MAX } else { latest }
}

/// The journal does not say under which rules a task ran. Under the old ones, a rerun could append to its output.
fn says_version_2(space: &Workspace) -> bool {
    let files = &space.workflow.files;
    let path =
        space.workflow.own_file().map(|path| files.location(files.text(path))).filter(|path| path.is_file());
    let mut bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    bytes.retain(|byte| !b" \t\"'".contains(byte));
    let text = String::from_utf8_lossy(&bytes);
    let mut keys = text.split(['\n', '\r', '{', ',', '}', '#', '\u{feff}']);
    keys.any(|key| key == "version=2" || key == "version:2")
}
