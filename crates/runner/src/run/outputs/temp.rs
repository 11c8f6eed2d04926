//! Temporary outputs: deleted once they have been read, and made again when a reader is due.

use super::delete;
use crate::files::{FileId, Made, PathId, Stat};
use crate::run::Reason;
use crate::run::work::Work;
use crate::workflow::{State, TaskIndex};

impl Work {
    /// Has the makers of a task's absent temporary inputs run again before it.
    pub(crate) fn call_back_makers(&mut self, reader: TaskIndex) {
        if !self.workflow.temp_inputs.contains_key(&reader) {
            return;
        }
        // What cannot be listed is reported when the task starts.
        let snapshot = self.workflow.disk().snapshot(reader).unwrap_or_default();
        let files = &mut self.workflow.files;
        let mut absent = snapshot.absent_temps(files);
        // A snapshot does not show what an item's folder held, nor one that `--touch` never saw.
        absent.extend(
            self.workflow.temp_inputs[&reader].iter().filter(|&&output| files.is_absent_temp(output)),
        );
        for file in absent {
            let Some(maker) = self.workflow.files.covering(file).map(|(_, output)| output.writer) else {
                continue;
            };
            let is_predecessor =
                self.workflow[reader].before.binary_search_by_key(&maker, |edge| edge.from).is_ok();
            if let Some(serial) =
                self.serial(maker).filter(|_| is_predecessor && self.workflow[maker].state.is_done())
            {
                self.remade.insert(maker, serial);
                self.workflow[maker].reason =
                    Some(Reason::TempNeededBy(self.workflow.name(reader).into()).into());
                self.reopen(maker);
            }
        }
    }

    /// Makes a task that was done wait again, and with it every successor that has not started.
    fn reopen(&mut self, task: TaskIndex) {
        for next in self.workflow[task].after.clone() {
            match self.workflow[next].state {
                State::Waiting => self.workflow[next].unmet += 1,
                State::Ready | State::Due => {
                    self.workflow[next].unmet = 1;
                    self.set_state(next, State::Waiting);
                }
                _ => {}
            }
        }
        for &file in self.workflow.temp_inputs.get(&task).into_iter().flatten() {
            self.workflow.temp_readers.entry(file).or_default().push(task);
        }
        self.retry(task);
    }

    /// A task that ran only for its temporary files may have written other bytes to its lasting ones.
    /// What was judged up to date after it is then judged again.
    pub(crate) fn note_changes_of_remake(&mut self, task: TaskIndex) {
        if !self.remade.contains_key(&task) {
            return;
        }
        let mut changed = Vec::new();
        for output in self.workflow.outputs(task).to_vec().into_iter().filter(|output| !output.is_temp) {
            let files = &mut self.workflow.files;
            let root = files.file(output.path);
            for file in files.downwards(root) {
                let has_other_bytes = |made: &&Made| {
                    let hashes = made.stands_for.and_then(|old| old.hash).zip(made.stamp.hash);
                    hashes.is_some_and(|(old, new)| old != new) && files.recorded_temp(file).is_none()
                };
                if let Some(&made) = files.made(file).filter(has_other_bytes) {
                    files.update_made(file, Some(Made { stands_for: None, ..made }));
                    changed = vec![task];
                }
            }
        }
        while let Some(task) = changed.pop() {
            for next in self.workflow[task].after.clone() {
                if self.workflow[next].state == State::UpToDate {
                    self.reopen(next);
                    changed.push(next);
                }
            }
        }
    }

    /// A task has made a link. Its successors may read, through that, the temporary files that it leads to.
    pub(crate) fn pass_temps_on(&mut self, task: TaskIndex, link: PathId) {
        let workflow = &mut self.workflow;
        let Some(own) = workflow.temp_inputs.get(&task) else { return };
        let files = &mut workflow.files;
        let target = files.follow(link, &mut Vec::new());
        let reached = files.upwards(target).skip(1).chain(files.downwards(target));
        let temps: Vec<_> = reached.filter(|file| own.binary_search(file).is_ok()).collect();
        for (reader, &temp) in
            workflow[task].after.clone().into_iter().flat_map(|it| temps.iter().map(move |temp| (it, temp)))
        {
            let known = workflow.temp_inputs.entry(reader).or_default();
            if let Err(at) = known.binary_search(&temp) {
                known.insert(at, temp);
                workflow.temp_readers.entry(temp).or_default().push(reader);
            }
        }
    }

    /// Calls makers back for the waiting tasks that are sure to run, so that they need not wait
    /// their turn. With `for_all`, every waiting task is taken to run.
    pub(crate) fn call_back_early(&mut self, for_all: bool) -> crate::error::Result<()> {
        let mut readers: Vec<_> = self.workflow.temp_inputs.keys().copied().collect();
        readers.sort_unstable();
        let mut left = usize::MAX;
        while readers.len() < std::mem::replace(&mut left, readers.len()) {
            for reader in std::mem::take(&mut readers) {
                match self.workflow[reader].state == State::Waiting
                    && (for_all || self.is_sure_to_run(reader))
                {
                    true => self.call_back_makers(reader),
                    false => readers.push(reader),
                }
            }
            self.advance()?;
        }
        Ok(())
    }

    fn is_sure_to_run(&mut self, task: TaskIndex) -> bool {
        let workflow = &self.workflow;
        let brings_change = |edge: &crate::workflow::Edge| {
            let is_new = edge.has_file && self.store.history.entry(workflow[edge.from].key).is_none();
            workflow[edge.from].state.is_open()
                && !self.remade.contains_key(&edge.from)
                && (is_new || self.follows_reruns(edge))
        };
        self.remade.contains_key(&task)
            || workflow[task].before.iter().any(brings_change)
            || self.judge_own(task).is_err()
    }

    /// Notes the temporary files that a task which is done has read or made.
    pub(crate) fn note_spent_temps(&mut self, task: TaskIndex) {
        self.temps_to_check.extend(self.workflow.temp_inputs.get(&task).into_iter().flatten());
        for at in 0..self.workflow.outputs(task).len() {
            let output = self.workflow.outputs(task)[at];
            self.temps_to_check.extend(output.is_temp.then(|| self.workflow.files.file(output.path)));
        }
    }

    /// Notes every temporary file, once tasks are known that might have read them.
    pub(crate) fn note_all_temps(&mut self) {
        if self.workflow.pipeline.tasks.iter().any(|spec| !spec.extras().temp.is_empty()) {
            let done: Vec<_> =
                self.workflow.tasks().filter(|&task| self.workflow[task].state.is_done()).collect();
            done.into_iter().for_each(|task| self.note_spent_temps(task));
        }
    }

    /// Deletes the temporary files whose readers are all up to date.
    pub(crate) fn delete_spent_temps(&mut self) {
        for output in std::mem::take(&mut self.temps_to_check) {
            let is_made = self
                .workflow
                .files
                .declared(output)
                .is_some_and(|it| self.workflow[it.writer].state.is_done());
            if is_made
                && !self.targeted.contains(&output)
                && self.workflow.files.stat(output).is_some()
                && !self.workflow.disk().may_yet_be_read(output)
                && !self.has_readers_left(output)
            {
                self.delete_temp(output);
            }
        }
    }

    fn has_readers_left(&mut self, output: FileId) -> bool {
        while let Some(&reader) = self.workflow.temp_readers.get(&output).and_then(|readers| readers.last()) {
            let is_done = match self.workflow[reader].state {
                State::Unwanted => self.judge(reader).is_ok(),
                state => state.is_done(),
            };
            if !is_done {
                return true;
            }
            self.workflow.temp_readers.entry(output).and_modify(|readers| _ = readers.pop());
        }
        false
    }

    fn delete_temp(&mut self, output: FileId) {
        let files = &mut self.workflow.files;
        for file in files.downwards(output).into_iter().rev() {
            // Without its sheet, the next run would not know its tasks.
            let is_own = files.covering(file).is_some_and(|(covering, _)| covering == output)
                && !self.workflow.sheets.contains(&file);
            let Some(stat) = files.stat_again(file).filter(|_| is_own) else { continue };
            let deleted = match files.is_disposable(file, stat) {
                true => delete(files, file, stat),
                false => Err(format!(
                    "the temporary `{}` stays, as it may hold what no task made",
                    files.name(file)
                )),
            };
            if let Some(cause) = deleted.err().filter(|_| !stat.is_folder()) {
                self.workflow.warnings.add("temporary files that stay", cause);
            }
        }
        // Only a new look tells that part of a folder is absent.
        if self.workflow.files.stat(output).is_some_and(Stat::is_folder) {
            self.workflow.disk().forget_views();
        }
    }
}
