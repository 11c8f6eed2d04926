//! What a task's `inputs`, `deps` and item stand for on the disk.

use std::sync::Arc;

use ledger::files::{FileId, Kind, Made, Origin, PathId};
use taskgraph::TaskIndex;

use crate::fill::{Place, is_optional, read};
use crate::template::Slot;
use crate::{Disk, Input, InputFiles, Member, Role, View};

/// One task's side of the disk.
#[derive(Debug)]
pub struct TaskInputs<'a> {
    pub(crate) disk: Disk<'a>,
    pub(crate) task: TaskIndex,
}

impl TaskInputs<'_> {
    /// Whether a file is one of the task's outputs, or one that it wrote into its folder.
    pub fn is_own(&self, file: FileId) -> bool {
        let has_written =
            |made: &Made| made.maker.task == self.disk.tasks[self.task].key && made.origin != Origin::Beside;
        self.disk.tasks[self.task].reads_own_output
            && self.disk.files.covering(file).is_some_and(|(output, declared)| {
                declared.writer == self.task
                    && (output == file || self.disk.files.made(file).is_some_and(has_written))
            })
    }

    fn has_failed_writer(&self, file: FileId) -> bool {
        self.disk
            .files
            .covering(file)
            .is_some_and(|(_, output)| self.disk.views.failed.contains(&output.writer))
    }

    /// Whether an input is an optional path that is absent, or whose task has failed.
    pub fn is_left_out(&mut self, input: Input) -> bool {
        let Input { files: InputFiles::Path(path), is_optional: true, .. } = input else { return false };
        let named = self.disk.files.file(path);
        let file = self.disk.files.follow(path, &mut Vec::new());
        self.disk.files.stat_or_temp(file).is_none()
            || self.has_failed_writer(named)
            || self.has_failed_writer(file)
    }

    /// Whether a file is a settings file of which only some keys count for this task.
    pub fn is_read_by_key(&mut self, file: FileId) -> bool {
        let tasks = self.disk.tasks;
        !tasks.spec(self.task).extras().param_keys.is_empty()
            && tasks.pipeline.params_files.iter().any(|settings| {
                let path = self.disk.path(settings);
                self.disk.files.file(path) == file || self.disk.files.follow(path, &mut Vec::new()) == file
            })
    }

    /// A folder or pattern, less what the task writes itself and what tasks that failed have left.
    pub fn own_view(&mut self, files: InputFiles) -> Result<Arc<View>, String> {
        let view = self.disk.viewer().view_for(self.task, files)?;
        let holds_own =
            self.disk.tasks[self.task].reads_own_output && view.writers.binary_search(&self.task).is_ok();
        let failed = &self.disk.views.failed;
        let holds_failed = !failed.is_empty() && view.writers.iter().any(|writer| failed.contains(writer));
        if !holds_own && !holds_failed {
            return Ok(view);
        }
        let is_input = |inputs: &Self, file| !inputs.is_own(file) && !inputs.has_failed_writer(file);
        let is_member = |member: &Member| member.file.is_none_or(|file| is_input(self, file));
        let members: Vec<_> = view.members.iter().copied().filter(is_member).collect();
        let mut paths = view.paths.clone();
        if let InputFiles::Pattern(_) = files {
            paths.retain(|path| {
                let found = self.disk.files.find(path);
                let lies_in = |file| self.disk.files.upwards(file).any(|above| above == found);
                // A folder that is there only for such outputs is no input either.
                let is_only_for_those = self.disk.files.holds_outputs(found)
                    && !members.iter().filter_map(|member| member.file).any(lies_in)
                    && view.outputs.iter().all(|&output| !lies_in(output) || !is_input(self, output));
                is_input(self, found) && !is_only_for_those
            });
        }
        Ok(Arc::new(view.narrowed(paths, members)))
    }

    /// The paths that an input puts into a command.
    pub(crate) fn paths_of(&mut self, input: Input) -> Result<Vec<String>, String> {
        Ok(match input.files {
            InputFiles::Path(_) if self.is_left_out(input) => Vec::new(),
            InputFiles::Path(path) => vec![self.disk.files.text(path).to_owned()],
            InputFiles::Pattern(_) => self.own_view(input.files)?.paths.clone(),
        })
    }

    /// The files that the task names as inputs, with the links on the way to them.
    pub fn named_inputs(&mut self) -> Vec<FileId> {
        let mut files = Vec::new();
        for input in self.disk.tasks.inputs_of(self.task) {
            if let InputFiles::Path(path) = input.files {
                let target = self.disk.files.follow(path, &mut files);
                files.push(target);
            }
        }
        files
    }

    /// Whether a file lies in one of the task's input folders, or fits one of its patterns.
    pub fn is_covered_by_inputs(&mut self, file: FileId) -> bool {
        let tasks = self.disk.tasks;
        let mut inputs = tasks.inputs_of(self.task).iter().filter(|input| input.role != Role::Item);
        inputs.any(|input| {
            self.disk
                .viewer()
                .view(input.files, tasks[self.task].ready_since)
                .is_ok_and(|view| view.holds(file))
        })
    }

    /// The inputs that the task must have, or for a stand-in those that all its tasks will.
    fn needed_inputs(&mut self) -> Vec<InputFiles> {
        let tasks = self.disk.tasks;
        if !tasks.is_stand_in(self.task) {
            let needed = tasks
                .inputs_of(self.task)
                .iter()
                .filter(|input| input.role != Role::Item && !input.is_optional);
            return needed.map(|input| input.files).collect();
        }
        let spec = tasks.spec(self.task);
        let filler = tasks.filler(self.task, Place::Read);
        let shared =
            read(spec).filter(|it| !filler.scope.uses(it, Slot::needs_item) && !is_optional(spec, it));
        shared.filter_map(|template| self.disk.input_files(filler, template).ok()).collect()
    }

    /// An input that is not there, and that no task says it writes.
    pub fn unmade_input(&mut self) -> Option<PathId> {
        self.needed_inputs().into_iter().find_map(|files| {
            let InputFiles::Path(path) = files else { return None };
            let file = self.disk.files.follow(path, &mut Vec::new());
            (!self.disk.is_written(path) && self.disk.files.stat(file).is_none()).then_some(path)
        })
    }

    /// The bytes of each input as far as the disk tells, with the outputs among them that are yet to be written.
    /// While the task `is_waiting`, an old look at a folder is good enough.
    pub fn input_sizes(&mut self, is_waiting: bool) -> Vec<(Option<FileId>, Option<u64>)> {
        let mut sizes = Vec::new();
        for &Input { files, role, .. } in self.disk.tasks.inputs_of(self.task) {
            if let InputFiles::Path(path) = files {
                let file = self.disk.files.file(path);
                let stat = self.disk.files.last_stat(file).or(self.disk.files.recorded_temp(file));
                if role == Role::Item || self.is_own(file) {
                    continue;
                }
                if stat.map_or(!self.disk.files.holds_outputs(file), |stat| stat.kind == Kind::File) {
                    sizes.push((Some(file), stat.map(|stat| stat.size)));
                    continue;
                }
            }
            let old = if is_waiting { self.disk.views.known.get(&files).cloned() } else { None };
            let Some(view) = old.or_else(|| self.disk.viewer().view_for(self.task, files).ok()) else {
                continue;
            };
            let mut rest = view.bytes;
            for &output in &view.outputs {
                let size = self.disk.files.last_stat(output).map(|stat| stat.size);
                rest = rest.saturating_sub(size.unwrap_or(0));
                if !self.is_own(output) {
                    sizes.push((Some(output), size));
                }
            }
            sizes.push((None, Some(rest)));
        }
        sizes
    }
}
