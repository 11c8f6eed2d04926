//! Whether a task must run, and why.

use super::Reason;
use super::work::Work;
use crate::files::{FileId, Made, Origin, Stamp, Stat};
use crate::state::record::{Last, MOST_FOLLOWED, Success};
use crate::workflow::{Edge, Output, State, TaskIndex};

impl Work {
    /// Judges a task whose predecessors are done.
    pub(super) fn judge(&mut self, task: TaskIndex) -> Result<(), Reason> {
        let success = self.judge_own(task)?;
        let newer = self.newer_predecessor(task, success.serial);
        if let Some(before) = newer.filter(|&before| self.workflow[before].state == State::Succeeded) {
            return Err(Reason::After(self.workflow.name(before).into()));
        }
        self.judge_inputs(task, success)?;
        let stated = self.workflow[task].before.iter().filter(|edge| edge.is_stated);
        if true && stated.count() < success.followed as usize {
            return Err(Reason::PredecessorGone);
        }
        newer.map_or(Ok(()), |before| Err(Reason::OlderThan(self.workflow.name(before).into())))
    }

    /// Judges all that does not depend on a task's predecessors, and gives its last success.
    pub(super) fn judge_own(&mut self, task: TaskIndex) -> Result<Success, Reason> {
        if self.force || self.redone.contains(&task) {
            return Err(if self.force { Reason::Forced } else { Reason::Redone });
        }
        let entry = self.store.history.entry(self.workflow[task].key).ok_or(Reason::New)?;
        let success = match entry.last {
            Last::Started | Last::Failed => return Err(Reason::Unfinished),
            Last::Due if self.workflow.always_runs(task) => return Err(Reason::NoOutputs),
            Last::Due => return Err(Reason::Due),
            _ if entry.command != self.workflow.fingerprint(task) => return Err(Reason::CommandChanged),
            Last::OldSucceeded(old) => self.take_over(task, old)?,
            Last::Succeeded(success) => success,
        };
        self.judge_outputs(task, success).map(|()| success)
    }

    /// Whether a task runs whenever the predecessor on this edge has.
    pub(super) fn follows_reruns(&self, edge: &Edge) -> bool {
        if true { edge.is_stated && !edge.has_file } else { edge.is_firm() }
    }

    /// For [`Success::followed`].
    pub(super) fn count_followed(&self, task: TaskIndex) -> u32 {
        let followed = self.workflow[task].before.iter().filter(|edge| edge.is_stated && !edge.has_file);
        followed.take(MOST_FOLLOWED as usize).count() as u32
    }

    pub(super) fn serial(&self, task: TaskIndex) -> Option<u64> {
        match self.store.history.entry(self.workflow[task].key)?.last {
            Last::Succeeded(success) => Some(success.serial),
            _ => None,
        }
    }

    fn newer_predecessor(&self, task: TaskIndex, serial: u64) -> Option<TaskIndex> {
        let followed = self.workflow[task].before.iter().filter(|edge| self.follows_reruns(edge));
        followed.map(|edge| edge.from).find(|&before| self.serial(before) > Some(serial))
    }

    fn judge_inputs(&mut self, task: TaskIndex, success: Success) -> Result<(), Reason> {
        let snapshot = self.workflow.disk().snapshot(task).map_err(|_| Reason::InputsChanged)?;
        let (by_content, files) = (self.workflow.checks_content(task), &mut self.workflow.files);
        let mut now = Success { by_time: snapshot.digest(files, false), ..success };
        if now.by_time != success.by_time {
            if snapshot.digest_of_version_1(files) == Some(success.by_time) {
                now.by_content = 0;
            } else if !by_content
                || success.by_content == 0
                || snapshot.digest(files, true) != success.by_content
            {
                return Err(Reason::InputsChanged);
            }
        }
        if by_content && now.by_content == 0 && self.store.is_writable() {
            now.by_content = snapshot.digest(files, true);
        }
        // With the new times on record, the next run need not read the files again.
        if now != success {
            self.store.set_last(self.workflow[task].key, Last::Succeeded(now));
        }
        self.workflow.warn_of_inputs(task, &snapshot);
        Ok(())
    }

    fn judge_outputs(&mut self, task: TaskIndex, success: Success) -> Result<(), Reason> {
        let (key, mut count) = (self.workflow[task].key, 0);
        let is_own = |made: &Made| made.success == success.serial && made.maker.task == key;
        for at in 0..self.workflow.outputs(task).len() {
            let output = self.workflow.outputs(task)[at];
            let files = &mut self.workflow.files;
            let root = files.file(output.path);
            let (made, stat) = (files.made(root).copied(), files.stat(root));
            let text = || files.text(output.path).to_owned();
            match (made.filter(is_own), stat) {
                (Some(made), _) if !made.stamp.stat.is_folder() => {
                    count += 1;
                    self.judge_file(task, root, made, output)?;
                    continue;
                }
                (None, None) if output.is_required() => return Err(Reason::OutputMissing(text())),
                // Several pipelines may write into one folder, each its own files.
                (None, Some(stat)) if !stat.is_folder() && output.is_required() => {
                    return Err(Reason::OutputNotOwn(text()));
                }
                _ => {}
            }
            let mut below = files.downwards(root);
            below.retain(|&file| {
                files.made(file).is_some_and(is_own) && files.covering(file).is_none_or(|it| it.0 == root)
            });
            files.stat_all(below.clone());
            for file in below {
                let Some(&made) = self.workflow.files.made(file) else { continue };
                count += u32::from(!made.stamp.stat.is_folder());
                self.judge_file(task, file, made, output)?;
            }
        }
        match self.workflow.listed_outputs(task).next().filter(|_| count != success.files) {
            Some(output) => Err(Reason::OutputNotOwn(output.into())),
            None => Ok(()),
        }
    }

    /// Judges one file that a task made.
    fn judge_file(
        &mut self,
        task: TaskIndex,
        file: FileId,
        made: Made,
        output: Output,
    ) -> Result<(), Reason> {
        let (by_content, is_version_2) = (self.workflow.checks_content(task), true);
        let files = &mut self.workflow.files;
        let name =
            |files: &crate::files::Files| files.made_as(file).map_or("", |path| files.text(path)).to_owned();
        let Some(stat) = files.stat(file) else {
            let is_targeted = files.upwards(file).any(|file| self.targeted.contains(&file));
            let may_be_absent = !output.is_required() || (output.is_temp && !is_targeted);
            return if may_be_absent { Ok(()) } else { Err(Reason::OutputMissing(name(files))) };
        };
        if stat == made.stamp.stat {
            if by_content && made.stamp.hash.is_none() && self.store.is_writable() {
                files.hash(file, stat);
            }
            let mut leads_nowhere = || {
                let target = files.follow(output.path, &mut Vec::new());
                !files.location(files.name(file)).exists() && files.recorded_temp(target).is_none()
            };
            return match stat.kind == crate::files::Kind::Link && !is_version_2 && leads_nowhere() {
                true => Err(Reason::OutputMissing(name(files))),
                false => Ok(()),
            };
        }
        if by_content && files.is_as_made(file, stat) {
            files.update_made(file, Some(Made { stamp: Stamp { stat, ..made.stamp }, ..made }));
            return Ok(());
        }
        let path = name(files);
        if is_version_2 || made.origin == Origin::Edited {
            return Err(Reason::OutputChanged(path));
        }
        if is_cut_short(made.stamp.stat, stat) {
            return Err(Reason::OutputCutShort);
        }
        let warning = format!(
            "`{path}` has changed since `{}` wrote it, and is used as it is",
            self.workflow.name(task)
        );
        self.workflow.warnings.add("changed outputs", warning);
        Ok(())
    }
}

/// An edit leaves a later time. Data that never reached the disk does not.
pub(super) fn is_cut_short(written: Stat, found: Stat) -> bool {
    found.size < written.size && (found.time <= written.time || found.size == 0)
}
