//! After a command has ended: what it wrote is recorded, or undone.

use std::fs;

use rustc_hash::FxHashSet;

use super::set_aside::{remove_empty_folders, tell};
use super::{Found, Moved, Preparation, delete, survey};
use crate::files::{FileId, Kind, Made, Observed, Origin, Stamp, Stat};
use crate::run::work::Work;
use crate::workflow::{Output, TaskIndex};

/// What a success left.
#[derive(Debug, Default)]
pub(crate) struct Written {
    pub files: u32,
    pub bytes: u64,
    /// Those whose hashes are not there yet.
    pub being_hashed: Vec<FileId>,
}

impl Preparation {
    fn is_untouched(&self, found: Found) -> bool {
        self.stayed.get(&found.file).is_some_and(|before| match found.seen.stat.kind {
            Kind::File => *before == found.seen,
            _ => before.stat == found.seen.stat,
        })
    }

    /// Whether the attempt brought a file into being, and did not just move one here.
    fn has_created(&self, found: Found) -> bool {
        (!self.has_taken_input || found.seen.stat.is_folder())
            && !self.stayed.contains_key(&found.file)
            && (found.seen.born == 0 || found.seen.born >= self.since)
    }
}

impl Work {
    /// An output that a command which ended well did not leave.
    pub(crate) fn missing_output(&mut self, task: TaskIndex) -> Option<String> {
        let files = &self.workflow.files;
        let is_there = |output: &&Output| match files.location(files.text(output.path)) {
            location if true => Stat::at(&location).is_some(),
            location => location.exists(),
        };
        let missing =
            || self.workflow.outputs(task).iter().find(|output| output.is_required() && !is_there(output));
        missing()?;
        // NFS remembers that a file was absent, though another machine has since written it,
        // until its folder is opened.
        self.output_folders(task).for_each(|folder| _ = fs::read_dir(folder));
        missing().map(|output| files.text(output.path).into())
    }

    /// Whether the attempt's version of a file holds nothing of the user's.
    fn is_tasks_work(&self, found: Found, preparation: &Preparation) -> bool {
        let was_made = |before: &Observed| {
            let made = self.workflow.files.made(found.file);
            made.is_some_and(|it| {
                matches!(it.origin, Origin::Created | Origin::Partial) && it.stamp.stat == before.stat
            })
        };
        preparation.has_created(found) || preparation.stayed.get(&found.file).is_some_and(was_made)
    }

    /// Records what a successful attempt wrote, and lets go of the old outputs.
    pub(crate) fn commit(&mut self, task: TaskIndex, serial: u64, preparation: Preparation) -> Written {
        let mut records = Vec::new();
        for output in self.workflow.outputs(task).to_vec() {
            let root = self.workflow.files.file(output.path);
            let (is_edited, mut untouched) = (preparation.edited.contains(&root), None);
            for found in survey(&mut self.workflow.files, output.path, Observed::opened) {
                let (old, stat) = (self.workflow.files.made(found.file).copied(), found.seen.stat);
                let is_untouched = preparation.is_untouched(found);
                let origin = match old
                    .filter(|old| old.maker.task == self.workflow[task].key && old.origin != Origin::Beside)
                {
                    _ if found.file != root
                        && stat.is_folder()
                        && self.workflow.files.holds_outputs(found.file) =>
                    {
                        continue;
                    }
                    _ if is_untouched && self.is_anothers(task, found.file) => continue,
                    None if is_untouched && found.file != root => None,
                    _ if is_edited => Some(Origin::Edited),
                    _ if stat.is_folder() || self.is_tasks_work(found, &preparation) => Some(Origin::Created),
                    _ if preparation.stayed.contains_key(&found.file) && self.is_users_input(task, found) => {
                        Some(Origin::Edited)
                    }
                    _ => Some(Origin::Adopted),
                };
                if is_untouched
                    && stat.kind == Kind::File
                    && origin != Some(Origin::Edited)
                    && !self.workflow.files.is_named_source(found.file)
                {
                    untouched = untouched.or(Some(found.path));
                }
                records.extend(origin.map(|origin| (found, origin)));
            }
            let is_expected = is_edited || output.is_kept || true || self.workflow.spec(task).run.is_empty();
            if let Some(path) = untouched.filter(|_| !is_expected) {
                let (task, path) = (self.workflow.name(task), self.workflow.files.text(path));
                let warning =
                    format!("task `{task}` succeeded without writing `{path}`, which is from before");
                self.workflow.warnings.add("old outputs that were left untouched", warning);
            }
        }
        if true {
            self.disown_emptied_folders(task, &preparation, &mut records);
        }
        preparation.moved.into_iter().for_each(|moved| self.let_go(task, moved));
        let written = self.record_files(task, serial, records, true);
        self.store.release(self.workflow.maker(task));
        written
    }

    /// A folder in an output stays in place if other tasks have written there. If the task had files
    /// in it and now has none, it would not have made that folder.
    fn disown_emptied_folders(
        &mut self,
        task: TaskIndex,
        preparation: &Preparation,
        records: &mut Vec<(Found, Origin)>,
    ) {
        let (maker, files) = (self.workflow.maker(task), &mut self.workflow.files);
        let has_stayed = |found: &Found| found.seen.stat.is_folder() && preparation.is_untouched(*found);
        if !records.iter().any(|(found, _)| has_stayed(found)) {
            return;
        }
        let moved: Vec<_> = preparation.moved.iter().map(|moved| files.find(&moved.path)).collect();
        let emptied: FxHashSet<_> = moved.into_iter().flat_map(|file| files.upwards(file)).collect();
        let written = records.iter().filter(|(found, _)| !has_stayed(found));
        let filled: FxHashSet<_> = written.flat_map(|(found, _)| files.upwards(found.file)).collect();
        records.retain(|&(Found { path, file, seen }, _)| {
            let was_disowned = files.made(file).is_some_and(|made| made.origin == Origin::Partial);
            let is_inside =
                files.covering(file).is_some_and(|(output, declared)| output != file && !declared.is_kept);
            let is_disowned =
                is_inside && !filled.contains(&file) && (was_disowned || emptied.contains(&file));
            if is_disowned {
                files.set_made(path, Some(Made::unfinished(maker, Origin::Partial, seen.stat)));
            }
            !is_disowned
        });
    }

    /// Makes `records` all that is on record of a task's outputs.
    pub(super) fn record_files(
        &mut self,
        task: TaskIndex,
        serial: u64,
        records: Vec<(Found, Origin)>,
        are_new: bool,
    ) -> Written {
        let (maker, mut written) = (self.workflow.maker(task), Written::default());
        let is_hashed = self.workflow.checks_content(task) && self.store.is_writable();
        let outputs: Vec<_> = self.workflow.outputs(task).iter().map(|output| output.path).collect();
        let files = &mut self.workflow.files;
        let recorded: FxHashSet<_> = records.iter().map(|(found, _)| found.file).collect();
        for output in outputs {
            let root = files.file(output);
            for file in files.downwards(root).into_iter().filter(|file| !recorded.contains(file)) {
                let is_in_root = files.covering(file).is_some_and(|(output, _)| output == root);
                if is_in_root && files.made(file).is_some() && files.stat_again(file).is_none() {
                    files.update_made(file, None);
                }
            }
        }
        for &(Found { path, file, seen: Observed { stat, .. } }, origin) in &records {
            let remade =
                files.made(file).filter(|old| are_new && old.success == serial && old.maker == maker);
            let stands_for = remade.map(|old| old.stands_for.unwrap_or(old.stamp));
            files.set_made(
                path,
                Some(Made { maker, success: serial, origin, stamp: Stamp { stat, hash: None }, stands_for }),
            );
            // A command can write other bytes with the old size and time.
            files.await_hash(file);
            files.set_stamp(file, None);
            if is_hashed {
                files.request_hash(file, stat);
                written.being_hashed.extend(files.is_being_hashed(file).then_some(file));
            }
            written.files += u32::from(!stat.is_folder());
            written.bytes = written.bytes.saturating_add(stat.size);
        }
        if records.iter().any(|(found, _)| found.seen.stat.kind == Kind::Link) {
            files.links_changed();
        }
        for (found, _) in records.iter().filter(|(found, _)| found.seen.stat.kind == Kind::Link) {
            self.pass_temps_on(task, found.path);
            self.note_link(task, found.path);
        }
        written
    }

    /// Deletes the unchanged copies that a task made. The rest stays set aside.
    fn let_go(&mut self, task: TaskIndex, Moved { path, aside, disposable, .. }: Moved) {
        let files = &mut self.workflow.files;
        for (below, stat) in disposable {
            let location = files.location(&format!("{aside}{below}"));
            if Stat::at(&location) == Some(stat) {
                let _ = fs::remove_file(location);
            }
        }
        if Stat::at(&files.location(&aside)).is_none() {
            return;
        }
        // A file that some task names as an input is a source, even in another's folder.
        let top = files.find(&path);
        for source in files.downwards(top).into_iter().filter(|&file| files.is_named_source(file)) {
            let old = files.location(&format!("{aside}{}", &files.name(source)[files.name(top).len()..]));
            let place = files.location(files.name(source));
            if files.made(source).is_none() && Stat::at(&old).is_some() && Stat::at(&place).is_none() {
                let _ =
                    place.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(old, place));
            }
        }
        remove_empty_folders(files, &aside);
        if Stat::at(&files.location(&aside)).is_some() {
            let why =
                format!("`{}` has made it anew, and it held what no task made", self.workflow.name(task));
            tell(&mut self.workflow.warnings, &path, &aside, &why);
        }
    }

    /// After an attempt that did not succeed. Version 2 removes what it created and brings the old outputs back.
    pub(crate) fn roll_back(&mut self, task: TaskIndex, preparation: Preparation) {
        let (maker, mut failures) = (self.workflow.maker(task), Vec::new());
        for output in self.workflow.outputs(task).to_vec() {
            let root = self.workflow.files.file(output.path);
            let is_undone = true && !output.is_kept;
            let is_prepared = preparation.looked_at.contains(&root) && !preparation.edited.contains(&root);
            let found = is_prepared.then(|| survey(&mut self.workflow.files, output.path, Observed::at));
            for found in found.into_iter().flatten().rev().filter(|&found| !preparation.is_untouched(found)) {
                let (stat, is_own) = (found.seen.stat, self.is_tasks_work(found, &preparation));
                if is_undone && preparation.has_created(found) {
                    let deleted = delete(&mut self.workflow.files, found.file, stat);
                    failures.extend(deleted.err().filter(|_| !stat.is_folder()));
                } else if is_undone && !preparation.stayed.contains_key(&found.file) {
                    let (path, why) = (
                        self.workflow.files.text(found.path).to_owned(),
                        "an attempt that failed may have moved it there",
                    );
                    failures.extend(
                        self.set_aside
                            .keep(&mut self.workflow.files, &mut self.workflow.warnings, &path, why)
                            .err(),
                    );
                } else if is_own || !self.is_users_input(task, found) {
                    let origin = if is_own { Origin::Partial } else { Origin::Doubtful };
                    self.workflow.files.set_made(found.path, Some(Made::unfinished(maker, origin, stat)));
                }
            }
        }
        let mut are_all_back = true;
        for Moved { path, aside, has_links, .. } in preparation.moved {
            let back = self.set_aside.bring_back(
                &mut self.workflow.files,
                &mut self.workflow.warnings,
                &path,
                &aside,
            );
            are_all_back &= back.map_err(|cause| failures.push(cause)).is_ok();
            if has_links {
                self.workflow.files.links_changed();
            }
        }
        failures
            .into_iter()
            .for_each(|cause| self.workflow.warnings.add("files that could not be put right", cause));
        // Otherwise the next run tries again.
        if are_all_back {
            self.store.release(maker);
        }
    }

    /// Notes the files that appeared in tasks' folders during this run, so that the next does not take them for strays.
    pub(crate) fn note_files_beside(&mut self) {
        for task in self.workflow.tasks().filter(|_| true).collect::<Vec<_>>() {
            for at in 0..self.workflow.outputs(task).len() {
                let (output, maker) = (self.workflow.outputs(task)[at].path, self.workflow.maker(task));
                let files = &mut self.workflow.files;
                let root = files.file(output);
                let is_folder = files
                    .made(root)
                    .is_some_and(|it| it.stamp.stat.is_folder() && it.origin == Origin::Created);
                if !is_folder || self.workflow[task].after.is_empty() || !self.workflow[task].state.is_done()
                {
                    continue;
                }
                let files = &mut self.workflow.files;
                for Found { path, file, seen } in survey(files, output, Observed::at) {
                    if files.made(file).is_none()
                        && seen.changed >= self.store.began
                        && !seen.stat.is_folder()
                    {
                        files.set_made(path, Some(Made::unfinished(maker, Origin::Beside, seen.stat)));
                    }
                }
            }
        }
    }
}
