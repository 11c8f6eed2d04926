//! What a task's `inputs`, `deps` and item stand for on the disk.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::check::read;
use super::snapshot::{Part, Snapshot, mix};
use super::task::Role;
use super::view::{Member, View};
use super::{Input, InputFiles, Place, Slot, TaskIndex, Workflow};
use ledger::files::{FileId, Files, Kind, Made, Origin, PathId};

impl Workflow {
    pub fn inputs_of(&self, task: TaskIndex) -> &[Input] {
        &self.inputs[self[task].inputs.start as usize..self[task].inputs.end as usize]
    }

    /// A task's inputs as they are now, less those that it writes itself.
    pub fn snapshot(&mut self, task: TaskIndex) -> Result<Snapshot, String> {
        let mut snapshot = Snapshot::default();
        for at in self[task].inputs.clone() {
            let Input { files, role } = self.inputs[at as usize];
            let part = match files {
                InputFiles::Pattern(_) => Part::Many(self.own_view(task, files)?),
                InputFiles::Path(path) => {
                    let (name, named) = (xxh3_64(self.files.text(path).as_bytes()), self.files.file(path));
                    let file = self.files.follow(path, &mut Vec::new());
                    match self.files.stat_or_temp(file) {
                        Some(stat) if stat.is_folder() && role != Role::Item => {
                            Part::Many(self.own_view(task, files)?)
                        }
                        // Other tasks may well write into the folder that this one only works in.
                        Some(stat) if stat.is_folder() => {
                            snapshot.item_files =
                                self.is_version_2().then(|| self.sources_in(task, files)).transpose()?;
                            Part::Name(name ^ self.folder_item_signature(file))
                        }
                        _ if self.is_own(task, named) || self.is_own(task, file) => Part::Name(name),
                        Some(stat) => Part::File(Member {
                            name,
                            file: Some(file),
                            stat,
                            links: self.files.links_signature(path, file),
                        }),
                        None => {
                            snapshot.missing = snapshot.missing.or((role != Role::Item).then_some(path));
                            Part::Name(!name)
                        }
                    }
                }
            };
            snapshot.bytes = snapshot.bytes.saturating_add(match &part {
                Part::File(member) if role != Role::Item => member.stat.size,
                Part::Many(view) => view.bytes,
                _ => 0,
            });
            snapshot.parts.push((role, part));
        }
        Ok(snapshot)
    }

    /// The files in a folder that no task makes, or one above this in the file.
    fn sources_in(&mut self, task: TaskIndex, folder: InputFiles) -> Result<Vec<Member>, String> {
        let view = self.view(folder, self[task].ready_since)?;
        let is_source = |file| match self.files.covering(file) {
            Some((output, _)) => output == file && self.is_above(output, self.position(task)),
            None => self.files.made(file).is_none(),
        };
        Ok(view.members.iter().copied().filter(|member| member.file.is_none_or(is_source)).collect())
    }

    /// Changes with what a folder's own writer put there, if it is or lies in an output.
    fn folder_item_signature(&self, folder: FileId) -> u64 {
        let Some((_, output)) = self.files.covering(folder) else { return 0 };
        let signature = |file| {
            let made = self
                .files
                .made(file)
                .filter(|it| it.maker.task == self[output.writer].key && it.success != 0)?;
            let stamp = made.stands_for.unwrap_or(made.stamp);
            let name = self.files.name(file).strip_prefix(self.files.name(folder))?;
            Some(mix(xxh3_64(name.as_bytes()), stamp.hash.unwrap_or(stamp.stat.signature())))
        };
        self.files.downwards(folder).into_iter().filter_map(signature).fold(0, u64::wrapping_add)
    }

    /// Whether a file is one of a task's outputs, or one that it wrote into its folder.
    fn is_own(&self, task: TaskIndex, file: FileId) -> bool {
        let has_written = |made: &Made| made.maker.task == self[task].key && made.origin != Origin::Beside;
        self[task].reads_own_output
            && self.files.covering(file).is_some_and(|(output, declared)| {
                declared.writer == task && (output == file || self.files.made(file).is_some_and(has_written))
            })
    }

    fn own_view(&mut self, task: TaskIndex, files: InputFiles) -> Result<Arc<View>, String> {
        let view = self.view_for(task, files)?;
        if !self[task].reads_own_output || view.writers.binary_search(&task).is_err() {
            return Ok(view);
        }
        let is_input = |member: &Member| member.file.is_none_or(|file| !self.is_own(task, file));
        let members: Vec<_> = view.members.iter().copied().filter(is_input).collect();
        let mut paths = view.paths.clone();
        if let InputFiles::Pattern(_) = files {
            paths.retain(|path| {
                let found = self.files.find(path);
                let lies_in = |file| self.files.upwards(file).any(|above| above == found);
                let is_writers =
                    |output: &FileId| self.files.declared(*output).is_some_and(|it| it.writer == task);
                // A folder that is there only for the task's own outputs is no input either.
                let is_only_for_own = self.files.holds_outputs(found)
                    && !members.iter().filter_map(|member| member.file).any(lies_in)
                    && view.outputs.iter().filter(|&&output| lies_in(output)).all(is_writers);
                !self.is_own(task, found) && !is_only_for_own
            });
        }
        Ok(Arc::new(view.narrowed(paths, members)))
    }

    /// What `{inputs}` stands for, or the part of it that comes from some positions of `inputs`.
    pub fn listed_inputs(&mut self, task: TaskIndex, positions: Range<usize>) -> Result<Vec<String>, String> {
        let mut paths = Vec::new();
        for at in self[task].inputs.clone() {
            match self.inputs[at as usize] {
                Input { role: Role::Listed(position), files } if positions.contains(&(position as usize)) => {
                    match files {
                        InputFiles::Path(path) => paths.push(self.files.text(path).to_owned()),
                        InputFiles::Pattern(_) => paths.extend_from_slice(&self.own_view(task, files)?.paths),
                    }
                }
                _ => {}
            }
        }
        Ok(paths)
    }

    /// Each entry of `inputs`: its path or pattern, and whether it is a pattern.
    pub fn spelt_inputs(&self, task: TaskIndex) -> impl Iterator<Item = (&str, bool)> {
        let listed = self.inputs_of(task).iter().filter(|input| matches!(input.role, Role::Listed(_)));
        listed.map(|input| self.spelling(input.files))
    }

    pub fn spelling(&self, files: InputFiles) -> (&str, bool) {
        match files {
            InputFiles::Path(path) => (self.files.text(path), false),
            InputFiles::Pattern(pattern) => (&self.patterns[pattern as usize], true),
        }
    }

    /// The files that a task names as inputs, with the links on the way to them.
    pub fn named_inputs(&mut self, task: TaskIndex) -> Vec<FileId> {
        let mut files = Vec::new();
        for at in self[task].inputs.clone() {
            if let InputFiles::Path(path) = self.inputs[at as usize].files {
                let target = self.files.follow(path, &mut files);
                files.push(target);
            }
        }
        files
    }

    /// Whether a file lies in one of a task's input folders, or fits one of its patterns.
    pub fn is_covered_by_inputs(&mut self, task: TaskIndex, file: FileId) -> bool {
        self[task].inputs.clone().any(|at| {
            let Input { files, role } = self.inputs[at as usize];
            role != Role::Item && self.view(files, self[task].ready_since).is_ok_and(|view| view.holds(file))
        })
    }

    /// The inputs that a task names, or for a stand-in those that all its tasks will.
    fn needed_paths(&mut self, task: TaskIndex) -> Vec<PathId> {
        let (pipeline, scope) = (self.pipeline.clone(), self.scope(self.family(task), Place::Read));
        let inputs: Vec<_> = match self.is_stand_in(task) {
            true => read(&pipeline.tasks[self.position(task)])
                .filter(|template| !scope.uses(template, Slot::needs_item))
                .filter_map(|template| self.input_files(task, template, None).ok())
                .collect(),
            false => self
                .inputs_of(task)
                .iter()
                .filter(|input| input.role != Role::Item)
                .map(|input| input.files)
                .collect(),
        };
        let path = |files| if let InputFiles::Path(path) = files { Some(path) } else { None };
        inputs.into_iter().filter_map(path).collect()
    }

    /// An input that is not there, and that no task says it writes.
    pub fn unmade_input(&mut self, task: TaskIndex) -> Option<PathId> {
        self.needed_paths(task).into_iter().find(|&path| {
            let mut outputs = Vec::new();
            let file = self.reach(path, &mut outputs);
            let is_there =
                !outputs.is_empty() || self.files.holds_outputs(file) || self.files.stat(file).is_some();
            let outline = || super::outline::Outline::exact(self.files.name(file));
            !is_there && self.may_write(&outline()).next().is_none()
        })
    }

    /// Warns of a task's patterns that match nothing, and in version 1 of the leftovers that it would read.
    pub fn warn_of_inputs(&mut self, task: TaskIndex, snapshot: &Snapshot) {
        for (at, (_, part)) in self[task].inputs.clone().zip(&snapshot.parts) {
            let Part::Many(view) = part else { continue };
            let text = self.spelling(self.inputs[at as usize].files).0;
            let leftover =
                view.leftovers.iter().find(|_| !self.is_version_2()).map(|&file| self.files.name(file));
            let warning = match leftover {
                _ if view.paths.is_empty() => format!("the input pattern `{text}` matches nothing"),
                Some(file) => {
                    format!("the input `{text}` takes in `{file}`, which a task that is gone left behind")
                }
                None => continue,
            };
            self.warnings.add("doubtful inputs", format!("task `{}`: {warning}", self.name(task)));
        }
        if let Some(path) = self.item(task).and_then(|item| item.path()).map(str::to_owned) {
            let file = self.files.find(&path);
            if self.is_leftover(file) {
                let warning =
                    format!("task `{}`: a task that is gone left its item `{path}` behind", self.name(task));
                self.warnings.add("doubtful inputs", warning);
            }
        }
    }

    /// The bytes of each input as far as the disk tells, with the outputs among them that are yet to be written.
    pub fn input_sizes(
        &mut self,
        task: TaskIndex,
        mut visit: impl FnMut(&mut Self, Option<FileId>, Option<u64>),
    ) {
        for at in self[task].inputs.clone() {
            let Input { files, role } = self.inputs[at as usize];
            if let InputFiles::Path(path) = files {
                let file = self.files.file(path);
                let stat = self.files.last_stat(file).or(self.files.recorded_temp(file));
                if role == Role::Item || self.is_own(task, file) {
                    continue;
                }
                if stat.map_or(!self.files.holds_outputs(file), |stat| stat.kind == Kind::File) {
                    visit(self, Some(file), stat.map(|stat| stat.size));
                    continue;
                }
            }
            let old = self.views.get(&files).filter(|_| self[task].unmet > 0).cloned();
            let Some(view) = old.or_else(|| self.view_for(task, files).ok()) else { continue };
            let mut rest = view.bytes;
            for &output in &view.outputs {
                let size = self.files.last_stat(output).map(|stat| stat.size);
                rest = rest.saturating_sub(size.unwrap_or(0));
                if !self.is_own(task, output) {
                    visit(self, Some(output), size);
                }
            }
            visit(self, None, Some(rest));
        }
    }

    /// Whether the pipeline reads or writes a file, or reads its folder.
    pub fn uses(&mut self, file: FileId) -> bool {
        let own = self.origin.file.map(|path| self.files.follow(path, &mut Vec::new()));
        let is_there = self.files.stat(file).is_some();
        let mut read =
            self.inputs.iter().map(|input| input.files).collect::<rustc_hash::FxHashSet<_>>().into_iter();
        let is_member = |workflow: &mut Self, files| match files {
            // Everything lies in the pipeline's own folder, its earlier reports too.
            InputFiles::Path(path) if workflow.files.file(path) == Files::TOP => false,
            _ => workflow.view(files, workflow.files.now()).is_ok_and(|view| view.holds(file)),
        };
        own == Some(file)
            || self.files.declared(file).is_some()
            || self.files.is_named(file)
            || (is_there && read.any(|files| is_member(self, files)))
    }
}
