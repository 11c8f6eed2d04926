//! Temporary outputs: deleted once they have been read, and made again when a reader is due.

use ledger::files::{FileId, Files, Kind, PathId, Stat};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::Workflow;

use crate::judge::{Judge, Verdict};
use crate::states::{State, States};
use manifest::Workspace;
use manifest::{Inputs, Look, has_sources};
use outputs::{Destination, Disposal, Facts, Occasion, destination, files_of_success, is_tasks};

const MOST_CALL_BACKS: u32 = 100;

#[derive(Debug, Default)]
pub(crate) struct Temps {
    /// Tasks that are up to date, and run only to bring their temporary files back.
    pub remade: FxHashSet<TaskIndex>,
    /// Those whose files came back with other bytes, or twice. They stay until the run ends, or two such tasks could call
    /// each other's readers back for ever.
    unsteady: FxHashSet<TaskIndex>,
    /// How often each task has been called back.
    call_backs: FxHashMap<TaskIndex, u32>,
    /// Outputs that may have no more readers.
    to_check: Vec<FileId>,
    /// Outputs of which something could not be deleted.
    staying: FxHashSet<FileId>,
    /// What lasting links lead to or through, once that has been needed.
    linked: Option<FxHashSet<FileId>>,
}

/// The tasks that must run again before a reader can, since its temporary inputs are absent.
pub(crate) fn makers_needed(space: &mut Workspace, reader: TaskIndex) -> Vec<TaskIndex> {
    let Some(outputs) = space.workflow.temp_inputs.get(&reader).cloned() else { return Vec::new() };
    // What cannot be listed is reported when the task starts.
    let inputs = Inputs::take(space, reader, &FxHashSet::default()).unwrap_or_default();
    let files = &mut space.workflow.files;
    let mut absent = inputs.absent_temps(files);
    // The inputs do not show what was only traced, nor a folder that `--touch` never saw.
    let is_emptied = |files: &mut Files, output| {
        let first = files.children(output).find(|&file| files.recorded_temp(file).is_some());
        first.is_some_and(|file| files.stat(file).is_none())
    };
    absent.extend(
        outputs.into_iter().filter(|&output| files.is_absent_temp(output) || is_emptied(files, output)),
    );
    let mut makers = Vec::from_iter(absent.into_iter().filter_map(|file| space.writer(file)));
    makers.sort_unstable();
    makers.dedup();
    makers.retain(|&maker| space.follows(reader, maker) && space.success(maker).is_some());
    makers
}

/// Notes that a task which was done will read its temporary inputs again.
pub(crate) fn note_reader_reopened(workflow: &mut Workflow, task: TaskIndex) {
    for &file in workflow.temp_inputs.get(&task).into_iter().flatten() {
        workflow.temp_readers.entry(file).or_default().push(task);
    }
}

impl Temps {
    /// Notes the temporary files that a task which is done has read or made.
    pub fn note_done(&mut self, workflow: &mut Workflow, task: TaskIndex) {
        self.to_check.extend(workflow.temp_inputs.get(&task).into_iter().flatten());
        for at in 0..workflow.outputs(task).len() {
            let output = workflow.outputs(task)[at];
            if output.is_temp {
                let file = workflow.files.file(output.path);
                self.staying.remove(&file);
                self.to_check.push(file);
            }
        }
    }

    /// Notes that a task is to bring its files back, unless it has tried that too often: something else takes them.
    pub fn call_back(&mut self, task: TaskIndex) -> bool {
        let count = self.call_backs.entry(task).or_default();
        *count += 1;
        if *count > 1 {
            self.unsteady.insert(task);
        }
        *count <= MOST_CALL_BACKS && self.remade.insert(task)
    }

    /// Notes that a task has new outputs, and whether they differ from those that others have read.
    pub fn note_made(&mut self, task: TaskIndex, has_changed: bool) {
        if self.remade.remove(&task) && has_changed {
            self.unsteady.insert(task);
        }
    }

    /// Takes over what was known of tasks that have other indices now.
    pub fn inherit(&mut self, former: &Self, now: impl Fn(TaskIndex) -> Option<TaskIndex>, states: &States) {
        // One that has not begun is called back again if it is still needed.
        let remade = former.remade.iter().filter_map(|&task| now(task));
        self.remade = remade.filter(|&task| states.of(task).is_under_way()).collect();
        self.unsteady = former.unsteady.iter().filter_map(|&task| now(task)).collect();
    }

    /// Lets the files of unsteady tasks go, since nothing more will run.
    pub fn release_unsteady(&mut self, workflow: &mut Workflow) {
        for task in std::mem::take(&mut self.unsteady) {
            self.note_done(workflow, task);
        }
    }

    /// A task has made a link. Its successors may read, through that, the temporary files that it leads to.
    pub fn note_link(&mut self, workflow: &mut Workflow, task: TaskIndex, link: PathId) {
        let files = &mut workflow.files;
        if let Some(linked) = &mut self.linked {
            let file = files.file(link);
            add_if_lasting(files, file, linked);
        }
        let Some(own) = workflow.temp_inputs.get(&task) else { return };
        let mut way = Vec::new();
        let target = files.follow(link, &mut way);
        let above = way.into_iter().chain([target]).flat_map(|file| files.upwards(file));
        let reached = above.chain(files.downwards(target));
        let temps = Vec::from_iter(reached.filter(|file| own.binary_search(file).is_ok()));
        for reader in workflow[task].after.clone() {
            workflow.note_temps_read(reader, &temps);
        }
    }

    /// Deletes the temporary files whose readers are all up to date.
    pub fn delete_spent(&mut self, judge: &mut Judge<'_>, disposal: &mut Disposal) {
        let mut outputs = std::mem::take(&mut self.to_check);
        outputs.sort_unstable();
        outputs.dedup();
        for output in outputs {
            let workflow = &mut judge.space.workflow;
            let Some(writer) = workflow.files.declared(output).map(|declared| declared.writer) else {
                continue;
            };
            if judge.states.of(writer).is_done()
                && !self.unsteady.contains(&writer)
                && !self.staying.contains(&output)
                && !judge.targets.has_file(output)
                && workflow.files.stat(output).is_some()
                && !workflow.disk().may_yet_be_read(output)
                && !has_readers_left(judge, output)
            {
                self.delete(judge.space, disposal, writer, output);
            }
        }
    }

    fn delete(&mut self, space: &mut Workspace, disposal: &mut Disposal, writer: TaskIndex, output: FileId) {
        let files = &mut space.workflow.files;
        let own = files_of_success(files, output, |_| true);
        if own
            .iter()
            .filter_map(|&file| files.made_as(file))
            .any(|path| disposal.cache.is_copying(files.text(path)))
        {
            self.to_check.push(output);
            return;
        }
        let linked = self.linked.get_or_insert_with(|| {
            let mut linked = FxHashSet::default();
            for file in files.all() {
                add_if_lasting(files, file, &mut linked);
            }
            linked
        });
        let has_sources = space.success(writer).is_some_and(|success| has_sources(space, &success.manifest));
        let workflow = &mut space.workflow;
        let files = &mut workflow.files;
        for file in own.into_iter().rev() {
            let Some(stat) = files.stat_again(file) else { continue };
            // Without its sheet, the next run would not know its tasks.
            if workflow.sheets.contains(&file) || files.upwards(file).any(|above| linked.contains(&above)) {
                continue;
            }
            if stat.is_folder() {
                disposal.delete_folder(files, file);
                continue;
            }
            let facts = Facts { is_tasks: is_tasks(files, file, stat), has_sources };
            let deleted = match destination(Occasion::Unwanted, facts) {
                Destination::Nowhere => disposal.delete_file(files, file, stat),
                // It is in nobody's way.
                Destination::Cache | Destination::SetAside => {
                    let why = facts.why(workflow.table.name(writer));
                    Err(format!("the temporary `{}` stays: {why}", files.name(file)))
                }
            };
            if let Err(cause) = deleted {
                workflow.warnings.add("temporary files that stay", cause);
            }
        }
        let left = files.stat(output);
        if left.is_some() {
            self.staying.insert(output);
        }
        // Only a new look tells that part of a folder is absent.
        if left.is_some_and(Stat::is_folder) {
            workflow.disk().viewer().forget_views();
        }
    }
}

/// If a file is a link that a task has made to last, adds all that it leads to or through.
fn add_if_lasting(files: &mut Files, file: FileId, linked: &mut FxHashSet<FileId>) {
    let is_link = files.made(file).is_some_and(|made| made.stamp.stat.kind == Kind::Link);
    if is_link && files.covering(file).is_some_and(|(_, declared)| !declared.is_temp) {
        let mut way = Vec::new();
        let target = files.follow(file.shortest_path(), &mut way);
        // A link to a folder of many outputs does not hold them all.
        if files.covering(target).is_some() {
            linked.insert(target);
        }
        linked.extend(way);
    }
}

fn has_readers_left(judge: &mut Judge<'_>, output: FileId) -> bool {
    while let Some(&reader) =
        judge.space.workflow.temp_readers.get(&output).and_then(|readers| readers.last())
    {
        let is_done = match judge.states.of(reader) {
            State::Unwanted => {
                let look = Look::take(judge.space, reader).ok();
                judge.verdict(reader, look.as_ref()) == Verdict::UpToDate
            }
            state => state.is_done(),
        };
        if !is_done {
            return true;
        }
        judge.space.workflow.temp_readers.entry(output).or_default().pop();
    }
    false
}
