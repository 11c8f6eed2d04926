//! Recording a success that was not seen: for `--touch`, and for a record of the first release.

use super::survey;
use crate::files::{Kind, Made, Observed, Origin, PathId, Stat};
use crate::run::Reason;
use crate::run::work::Work;
use crate::state::record::{Entry, Last, Record, Success};
use crate::workflow::{State, TaskIndex};

impl Work {
    /// Records a success that was not seen, from the outputs that are there. `origin` is told
    /// whether a file is a whole output.
    pub(crate) fn adopt(
        &mut self,
        task: TaskIndex,
        serial: u64,
        origin: impl Fn(bool, Stat) -> Origin,
    ) -> Result<Success, Reason> {
        let mut records = Vec::new();
        for output in self.workflow.outputs(task).to_vec() {
            let root = self.workflow.files.file(output.path);
            let (found, is_edited) = (
                survey(&mut self.workflow.files, output.path, Observed::at),
                self.is_edited_in_place(task, root),
            );
            if found.is_empty() && output.is_required() && !output.is_temp {
                return Err(Reason::OutputMissing(self.workflow.files.text(output.path).into()));
            }
            for found in found {
                let is_shared_folder =
                    found.file != root && (is_edited || self.workflow.files.holds_outputs(found.file));
                let origin = match found.seen.stat {
                    _ if is_shared_folder || self.is_anothers(task, found.file) => continue,
                    _ if is_edited || self.is_users_input(task, found) => Origin::Edited,
                    stat if self.workflow.files.is_disposable(found.file, stat) => Origin::Created,
                    stat => origin(found.file == root, stat),
                };
                records.push((found, origin));
            }
        }
        let absent_temps = self.keep_absent_temps(task, serial)?;
        let files =
            self.record_files(task, serial, records, false).files + self.restore_records(absent_temps);
        let snapshot = self.workflow.disk().snapshot(task).map_err(|_| Reason::InputsChanged)?;
        let is_hashed = self.workflow.checks_content(task) && self.store.is_writable();
        let by_time = snapshot.digest(&mut self.workflow.files, false);
        let by_content = if is_hashed { snapshot.digest(&mut self.workflow.files, true) } else { 0 };
        let (key, followed) = (self.workflow[task].key, self.count_followed(task));
        let success = Success { serial, by_time, by_content, files, followed };
        let log_offset = self.store.history.entry(key).map_or(0, |entry| entry.log_offset);
        self.store.note(Record::Task(
            key,
            Entry { last: Last::Succeeded(success), command: self.workflow.fingerprint(task), log_offset },
        ));
        Ok(success)
    }

    /// The records of a task's absent temporary files, as those of a new success.
    fn keep_absent_temps(&mut self, task: TaskIndex, serial: u64) -> Result<Vec<(PathId, Made)>, Reason> {
        let (maker, mut records) = (self.workflow.maker(task), Vec::new());
        for output in self.workflow.outputs(task).to_vec().into_iter().filter(|output| output.is_temp) {
            let files = &mut self.workflow.files;
            let root = files.file(output.path);
            if files.stat_or_temp(root).is_none() {
                // Nothing says what a folder held, but a file that its readers name needs no more than a record.
                if output.is_folder || !files.is_named(root) {
                    return Err(Reason::OutputMissing(files.text(output.path).into()));
                }
                let unseen =
                    Made::unfinished(maker, Origin::Adopted, Stat { kind: Kind::File, size: 0, time: 0 });
                records.push((output.path, Made { success: serial, ..unseen }));
            }
            for file in files.downwards(root) {
                if files.is_absent_temp(file) {
                    records.extend(files.made_as(file).zip(files.made(file).map(|&made| Made {
                        maker,
                        success: serial,
                        ..made
                    })));
                }
            }
        }
        Ok(records)
    }

    /// Gives how many of them are files.
    fn restore_records(&mut self, records: Vec<(PathId, Made)>) -> u32 {
        records.iter().for_each(|&(path, made)| self.workflow.files.set_made(path, Some(made)));
        records.iter().filter(|(_, made)| !made.stamp.stat.is_folder()).count() as u32
    }

    /// `--touch`: a due task counts as done if its outputs are there.
    pub(crate) fn touch(&mut self, task: TaskIndex) {
        let adopted = match self.workflow.always_runs(task) {
            true => Err(Reason::NoOutputs),
            false => self.adopt(task, self.store.next_serial(), |_, _| Origin::Adopted),
        };
        if let Err(reason) = &adopted {
            let warning = format!("task `{}` stays due: {reason}", self.workflow.name(task));
            self.workflow.warnings.add("tasks that stay due", warning);
        }
        self.workflow[task].ready_since = self.workflow.files.tick();
        self.settle(task, if adopted.is_ok() { State::Succeeded } else { State::Passed });
    }
}
