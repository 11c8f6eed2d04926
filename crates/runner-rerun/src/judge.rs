//! Whether a task must run, and why. Judging changes no state, record or file; it only learns hashes.

use ledger::files::{FileId, Kind, Made};
use ledger::state::record::{Last, Success};
use taskgraph::TaskIndex;
use workflow::{Edge, Output};

use crate::Reason;
use crate::states::{State, States};
use crate::targets::Targets;
use manifest::Workspace;
use manifest::{Leniency, Look, difference, recipe_difference};
use outputs::files_of_success;

/// What the judge finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    UpToDate,
    Due(Reason),
}

pub(crate) struct Judge<'a> {
    pub space: &'a mut Workspace,
    pub states: &'a States,
    pub targets: &'a Targets,
}

/// Whether a task runs whenever the predecessor on this edge has: no file shows what it takes from that.
pub(crate) fn follows_reruns(edge: &Edge) -> bool {
    edge.is_stated && !edge.has_file
}

/// For [`Success::followed`].
pub(crate) fn count_followed(space: &Workspace, task: TaskIndex) -> u32 {
    space.workflow[task].before.iter().filter(|edge| follows_reruns(edge)).count() as u32
}

impl Judge<'_> {
    /// Judges a task whose predecessors are done. There is no `look` if its inputs cannot be listed.
    pub fn verdict(&mut self, task: TaskIndex, look: Option<&Look>) -> Verdict {
        match self.check(task, look) {
            Ok(()) => Verdict::UpToDate,
            Err(reason) => Verdict::Due(reason),
        }
    }

    /// Why a task is due whatever its predecessors do, if it is.
    pub fn own_reason(&mut self, task: TaskIndex) -> Option<Reason> {
        let success = match self.standing_success(task) {
            Ok(success) => success,
            Err(reason) => return Some(reason),
        };
        // The paths in its command may yet change, so its recipe alone proves nothing.
        if self.space.entry(task)?.command != self.space.workflow.fingerprint(task)
            && let Ok(look) = Look::take(self.space, task)
            && look.recipe != success.manifest.recipe
        {
            return Some(recipe_difference(self.space, task, &look, &success.manifest));
        }
        self.check_outputs(task, &success).err()
    }

    fn check(&mut self, task: TaskIndex, look: Option<&Look>) -> Result<(), Reason> {
        let success = self.standing_success(task)?;
        let look = look.ok_or(Reason::InputsChanged)?;
        if look.recipe != success.manifest.recipe {
            return Err(recipe_difference(self.space, task, look, &success.manifest));
        }
        self.check_outputs(task, &success)?;
        let newer = self.newer_predecessor(task, success.serial);
        let name = |space: &Workspace, task| space.workflow.name(task).to_owned();
        if let Some(before) = newer
            && matches!(self.states.of(before), State::Succeeded | State::Restored)
        {
            return Err(Reason::After(name(self.space, before)));
        }
        if let Some(reason) = difference(self.space, task, look, &success.manifest, Leniency::None) {
            return Err(reason);
        }
        let stated = self.space.workflow[task].before.iter().filter(|edge| edge.is_stated);
        if stated.count() < success.followed as usize {
            return Err(Reason::PredecessorGone);
        }
        match newer {
            Some(before) => Err(Reason::OlderThan(name(self.space, before))),
            None => Ok(()),
        }
    }

    /// A task's last success, if nothing but its manifest and its outputs can speak against it.
    fn standing_success(&self, task: TaskIndex) -> Result<std::sync::Arc<Success>, Reason> {
        if let Some(reason) = self.targets.forcing(task) {
            return Err(reason);
        }
        let entry = self.space.entry(task).ok_or(Reason::New)?;
        match entry.last {
            Last::Started | Last::Failed => return Err(Reason::Unfinished),
            Last::Cancelled => return Err(Reason::Cancelled),
            Last::Due if self.space.workflow.always_runs(task) => return Err(Reason::NoOutputs),
            Last::Due => return Err(Reason::Due),
            Last::Succeeded => {}
        }
        match self.space.success(task) {
            Some(success) => match &success.disturbed_by {
                Some(path) => Err(Reason::Disturbed(path.to_string())),
                None => Ok(success),
            },
            // An earlier release recorded it, and it could not be migrated.
            None if entry.command != self.space.workflow.fingerprint(task) => Err(Reason::CommandChanged),
            None => Err(Reason::InputsChanged),
        }
    }

    fn newer_predecessor(&self, task: TaskIndex, serial: u64) -> Option<TaskIndex> {
        let followed = self.space.workflow[task].before.iter().filter(|edge| follows_reruns(edge));
        let is_newer = |&before: &TaskIndex| self.space.success(before).is_some_and(|it| it.serial > serial);
        followed.map(|edge| edge.from).find(is_newer)
    }

    fn check_outputs(&mut self, task: TaskIndex, success: &Success) -> Result<(), Reason> {
        let key = self.space.workflow[task].key;
        let is_own = |made: &Made| made.success == success.serial && made.maker.task == key;
        let mut count = 0;
        for at in 0..self.space.workflow.outputs(task).len() {
            let output = self.space.workflow.outputs(task)[at];
            let files = &mut self.space.workflow.files;
            let root = files.file(output.path);
            let stat = files.stat(root);
            match (files.made(root).filter(|made| is_own(made)), stat) {
                (Some(made), _) if !made.stamp.stat.is_folder() => {
                    count += 1;
                    self.check_file(task, root, root, output)?;
                    continue;
                }
                (None, None) if output.is_required() => {
                    return Err(Reason::OutputMissing(files.text(output.path).into()));
                }
                // Several pipelines may write into one folder, each its own files.
                (None, Some(stat)) if !stat.is_folder() && (output.is_listed || output.is_temp) => {
                    return Err(Reason::OutputNotOwn(files.text(output.path).into()));
                }
                _ => {}
            }
            let below = files_of_success(files, root, is_own);
            files.stat_all(below.clone());
            for file in below {
                let made = self.space.workflow.files.made(file);
                count += u32::from(made.is_some_and(|made| !made.stamp.stat.is_folder()));
                self.check_file(task, file, root, output)?;
            }
        }
        match self.space.workflow.listed_outputs(task).next() {
            Some(output) if count != success.files => Err(Reason::OutputNotOwn(output.into())),
            _ => Ok(()),
        }
    }

    /// Checks one file that a task made, as or in the output `root`.
    fn check_file(
        &mut self,
        task: TaskIndex,
        file: FileId,
        root: FileId,
        output: Output,
    ) -> Result<(), Reason> {
        let hashes = self.space.hashes(task);
        let files = &mut self.space.workflow.files;
        let name =
            |files: &ledger::files::Files| files.made_as(file).map_or("", |path| files.text(path)).to_owned();
        let Some(stat) = files.stat(file) else {
            let may_be_absent = if output.is_temp { !self.targets.has_file(root) } else { !output.is_listed };
            return if may_be_absent { Ok(()) } else { Err(Reason::OutputMissing(name(files))) };
        };
        if !files.is_as_made(file, stat) {
            return Err(Reason::OutputChanged(name(files)));
        }
        if hashes && stat.can_be_hashed() && files.made(file).is_some_and(|made| made.stamp.hash.is_none()) {
            files.hash(file, stat);
        }
        if stat.kind == Kind::Link && !output.is_temp {
            let target = files.follow(file.shortest_path(), &mut Vec::new());
            if files.is_absent_temp(target) {
                return Err(Reason::OutputMissing(name(files)));
            }
        }
        Ok(())
    }
}
