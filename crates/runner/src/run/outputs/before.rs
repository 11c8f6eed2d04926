//! Before a command starts: old outputs and leftovers get out of its way.

use std::{fs, io};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Found, Moved, Preparation, delete, prune_above, survey};
use crate::files::{FileId, Files, Kind, Made, Observed, Origin, Stat, split};
use crate::run::work::Work;
use crate::state::ledger::Claim;
use crate::state::record::{Entry, Last, key};
use crate::workflow::{Output, TaskIndex, type_of};

impl Work {
    /// Clears the way for an attempt. What is done is noted in `preparation` as it goes, so that it
    /// can be undone if a later step fails. `previous` is what was last known of the task.
    pub(crate) fn prepare(
        &mut self,
        task: TaskIndex,
        previous: Option<Entry>,
        preparation: &mut Preparation,
    ) -> Result<(), String> {
        preparation.since = self.store.began;
        self.workflow.declare_again(task)?;
        for output in self.workflow.outputs(task).to_vec() {
            let root = self.workflow.files.file(output.path);
            let found = survey(&mut self.workflow.files, output.path, Observed::at);
            preparation.looked_at.insert(root);
            preparation.stayed.extend(found.iter().map(|found| (found.file, found.seen)));
            let is_users = found
                .first()
                .is_some_and(|&old| !old.seen.stat.is_folder() && self.is_users_input(task, old));
            if is_users || self.is_edited_in_place(task, root) {
                preparation.edited.insert(root);
                continue;
            }
            let (path, before) =
                (self.workflow.files.text(output.path).to_owned(), found.first().map(|it| it.seen.stat));
            self.store.claim(
                self.workflow.maker(task),
                Claim { path, before, aside: None, since: preparation.since },
            );
            match found.first() {
                None => {}
                Some(_) if output.is_kept && !self.is_of_another_command(task, previous, &found) => {}
                Some(_) if output.is_kept || true => self.move_old(task, output, found, preparation)?,
                Some(&old) => self.discard_unfinished(task, old, previous, preparation)?,
            }
        }
        self.make_folders(task)
    }

    /// Whether a kept output was written by another command. A parameter in a name makes that another task.
    fn is_of_another_command(&self, task: TaskIndex, previous: Option<Entry>, found: &[Found]) -> bool {
        let own = self.workflow.maker(task);
        let mut records = found.iter().filter_map(|found| self.workflow.files.made(found.file));
        previous.is_some_and(|it| ![0, self.workflow.fingerprint(task)].contains(&it.command))
            || records.any(|made| made.maker.pipeline == own.pipeline && made.maker.task != own.task)
    }

    /// Whether an output is the task's own input or item, or the pipeline file.
    pub(super) fn is_edited_in_place(&mut self, task: TaskIndex, output: FileId) -> bool {
        let workflow = &mut self.workflow;
        let name = split(workflow.files.name(output)).1;
        // Most items are no paths at all, and need not be looked for on disk.
        let item = workflow
            .item(task)
            .filter(|item| item.label().contains(name) || item.path().is_some())
            .map(|item| item.label());
        let paths: Vec<_> = item
            .map(str::to_owned)
            .map(|item| workflow.path(&item))
            .into_iter()
            .chain(workflow.own_file())
            .collect();
        let mut named =
            if workflow[task].reads_own_output { workflow.disk().named_inputs(task) } else { Vec::new() };
        for path in paths {
            let target = workflow.files.follow(path, &mut named);
            named.push(target);
        }
        named.contains(&output)
    }

    /// Whether a file is one that the task reads through a folder, a pattern or a field, and that no task made.
    pub(super) fn is_users_input(&mut self, task: TaskIndex, found: Found) -> bool {
        let is_field = self
            .workflow
            .item(task)
            .is_some_and(|item| item.cells().any(|cell| cell == self.workflow.files.text(found.path)));
        let is_read = is_field
            || (self.workflow[task].reads_own_output
                && self.workflow.disk().is_covered_by_inputs(task, found.file));
        let is_doubtful =
            self.workflow.files.made(found.file).is_some_and(|made| made.origin == Origin::Doubtful);
        is_read && !is_doubtful && !self.workflow.files.is_disposable(found.file, found.seen.stat)
    }

    /// Whether a file in a task's folder is the output of another pipeline, or of a task whose item is not known yet.
    pub(super) fn is_anothers(&self, task: TaskIndex, file: FileId) -> bool {
        let (own, files) = (self.workflow.maker(task), &self.workflow.files);
        files.declared(file).is_none()
            && files.made(file).is_some_and(|made| {
                let is_awaited = |stand_in| key(self.workflow.task_type(stand_in)) == made.maker.task_type;
                made.maker.pipeline != own.pipeline
                    || (made.maker.task != own.task && self.workflow.stand_ins().into_iter().any(is_awaited))
            })
    }

    /// Version 2: moves an old output away, but for the parts of a folder that are not the task's.
    fn move_old(
        &mut self,
        task: TaskIndex,
        output: Output,
        found: Vec<Found>,
        preparation: &mut Preparation,
    ) -> Result<(), String> {
        let (root, mut staying) = (found[0].file, FxHashSet::default());
        let named = FxHashSet::from_iter(
            self.workflow[task]
                .reads_own_output
                .then(|| self.workflow.disk().named_inputs(task))
                .into_iter()
                .flatten(),
        );
        for &entry in &found {
            if entry.seen.stat.kind == Kind::Special
                || self.workflow.files.holds_outputs(entry.file)
                || named.contains(&entry.file)
                || self.is_anothers(task, entry.file)
                || self.is_users_input(task, entry)
            {
                staying.extend(self.workflow.files.upwards(entry.file));
            }
        }
        // Each part to move, with all that is in it. A folder comes before its contents.
        let (mut parts, mut part_of) = (Vec::<Vec<Found>>::new(), FxHashMap::<_, usize>::default());
        for &entry in found.iter().filter(|entry| !staying.contains(&entry.file)) {
            let parent = self.workflow.files.parent(entry.file).filter(|_| entry.file != root);
            let part = parent.and_then(|parent| part_of.get(&parent).copied()).unwrap_or(parts.len());
            parts.resize_with(parts.len().max(part + 1), Vec::new);
            parts[part].push(entry);
            part_of.insert(entry.file, part);
        }
        while let Some(part) = parts.pop() {
            match self.move_part(task, output, &part, preparation) {
                // A mount point cannot be moved, but what is in it can.
                Err(_) if part[0].seen.stat.is_folder() => {
                    let is_child =
                        |entry: &Found| self.workflow.files.parent(entry.file) == Some(part[0].file);
                    parts.extend(part[1..].chunk_by(|_, next| !is_child(next)).map(<[_]>::to_vec));
                }
                moved => moved?,
            }
        }
        Ok(())
    }

    fn move_part(
        &mut self,
        task: TaskIndex,
        output: Output,
        part: &[Found],
        preparation: &mut Preparation,
    ) -> Result<(), String> {
        let (maker, since) = (self.workflow.maker(task), preparation.since);
        let (files, path) = (&mut self.workflow.files, part[0].path);
        let path = files.text(path).to_owned();
        if output.is_kept {
            let why = format!("the command of `{}` has changed", self.workflow.name(task));
            self.set_aside.keep(&mut self.workflow.files, &mut self.workflow.warnings, &path, &why)?;
        } else {
            let mut contents = part.iter().filter(|entry| !entry.seen.stat.is_folder());
            let mut disposable = Vec::new();
            for entry in contents.clone() {
                if files.is_disposable(entry.file, entry.seen.stat) {
                    disposable.push((files.text(entry.path)[path.len()..].to_owned(), entry.seen.stat));
                }
            }
            let is_precious = disposable.len() < contents.clone().count();
            let aside = self.set_aside.move_out(files, &path, &mut |files, aside| {
                self.store.claim(
                    maker,
                    Claim { path: path.clone(), before: None, aside: Some(aside.into()), since },
                );
                // What cannot be made again must be found again even after a power cut.
                if is_precious { self.store.sync(files) } else { self.store.flush(files) }
                    .map_err(io::Error::other)
            })?;
            let has_links = contents.any(|entry| entry.seen.stat.kind == Kind::Link);
            if has_links {
                files.links_changed();
            }
            preparation.moved.push(Moved { path, aside, disposable, has_links });
        }
        part.iter().for_each(|entry| _ = preparation.stayed.remove(&entry.file));
        Ok(())
    }

    /// Version 1: a file that an attempt may have left half written goes, so that the next can
    /// neither add to it nor pass it off as its own. Folders stay.
    fn discard_unfinished(
        &mut self,
        task: TaskIndex,
        old: Found,
        previous: Option<Entry>,
        preparation: &mut Preparation,
    ) -> Result<(), String> {
        let unfinished = previous.filter(|entry| matches!(entry.last, Last::Started | Last::Failed));
        let made = self.workflow.files.made(old.file).copied();
        // A version 1 journal does not say which files an attempt wrote.
        let is_suspect = made.map_or(unfinished.is_some_and(|entry| entry.command == 0), |made| {
            matches!(made.origin, Origin::Partial | Origin::Doubtful)
        });
        if old.seen.stat.kind != Kind::File
            || (!is_suspect && unfinished.is_none())
            || self.is_users_input(task, old)
        {
            return Ok(());
        }
        let (files, is_own) = (
            &mut self.workflow.files,
            made.is_some_and(|made| made.maker.pipeline == self.store.layout.pipeline),
        );
        if is_own && files.is_disposable(old.file, old.seen.stat) {
            delete(files, old.file, old.seen.stat)?;
        } else if is_suspect {
            let path = files.text(old.path).to_owned();
            self.set_aside.keep(
                files,
                &mut self.workflow.warnings,
                &path,
                "an attempt that did not succeed may have written it",
            )?;
        } else {
            return Ok(());
        }
        self.workflow.files.update_made(old.file, None);
        preparation.stayed.remove(&old.file);
        Ok(())
    }

    /// The folders that a task's outputs go into, and the outputs that were written with a final `/`.
    pub(super) fn output_folders(&self, task: TaskIndex) -> impl Iterator<Item = std::path::PathBuf> {
        let files = &self.workflow.files;
        self.workflow.outputs(task).iter().map(|output| {
            let text = files.text(output.path);
            files.location(if output.is_folder { text } else { split(text).0 })
        })
    }

    /// Version 2 records the new ones that lie in no output, so that they can go when their task has.
    fn make_folders(&mut self, task: TaskIndex) -> Result<(), String> {
        for folder in Vec::from_iter(self.output_folders(task).filter(|folder| !folder.is_dir())) {
            let in_the_way = folder.ancestors().find(|above| above.is_file()).and_then(|file| file.to_str());
            if let Some(path) = in_the_way.filter(|_| true).map(|text| self.workflow.path(text)) {
                let file = self.workflow.files.file(path);
                if self.workflow.files.made(file).is_some_and(|made| made.maker == self.workflow.maker(task))
                {
                    self.evict(task, vec![file])?;
                }
            }
            let new: Vec<_> = folder.ancestors().take_while(|folder| Stat::at(folder).is_none()).collect();
            fs::create_dir_all(&folder)
                .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
            for (text, stat) in new.into_iter().filter_map(|folder| folder.to_str().zip(Stat::at(folder))) {
                let (path, maker) = (self.workflow.path(text), self.workflow.maker(task));
                let file = self.workflow.files.file(path);
                if true && self.workflow.files.covering(file).is_none() {
                    self.workflow.files.set_made(path, Some(Made::unfinished(maker, Origin::Created, stat)));
                }
            }
        }
        Ok(())
    }

    /// Version 2: takes away the files that a task would read though a first run would not have them.
    pub(crate) fn evict(&mut self, reader: TaskIndex, leftovers: Vec<FileId>) -> Result<(), String> {
        let types: FxHashSet<_> =
            self.workflow.pipeline.tasks.iter().map(|spec| key(type_of(spec))).collect();
        // Contents come after their folder, and must go first.
        for file in leftovers.into_iter().rev() {
            let files: &mut Files = &mut self.workflow.files;
            let Some(stat) = files.stat_again(file) else { continue };
            // If a whole entry was taken out of the file, its outputs may have been meant to stay as sources.
            let has_lost_item = files.made(file).is_some_and(|made| types.contains(&made.maker.task_type));
            if stat.is_folder() {
                if delete(files, file, stat).is_err() {
                    continue;
                }
            } else if has_lost_item && files.is_disposable(file, stat) {
                delete(files, file, stat)?;
            } else {
                let (path, reader) = (self.workflow.files.name(file).to_owned(), self.workflow.name(reader));
                let why =
                    format!("no task makes it, and `{reader}` would read it; name it in `inputs` to keep it");
                self.set_aside.keep(&mut self.workflow.files, &mut self.workflow.warnings, &path, &why)?;
            }
            self.workflow.files.update_made(file, None);
            if self.workflow.files.covering(file).is_none() {
                prune_above(&mut self.workflow.files, file);
            }
        }
        Ok(())
    }
}
