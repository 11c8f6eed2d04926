//! A task's inputs, and the edges from the tasks that write them.

use ledger::files::{FileId, Moment, Origin, PathId};
use ledger::state::record::key;
use taskgraph::TaskIndex;

use crate::fill::{Filler, Place, is_optional};
use crate::gather::Plan;
use crate::items::Kind;
use crate::outline::Outline;
use crate::{Disk, Edge, Input, InputFiles, Role, Workflow};

/// Adds the inputs that one template stands for.
pub(super) fn add_inputs(
    disk: &mut Disk<'_>,
    task: TaskIndex,
    plan: &Plan,
    template: &str,
    role: Role,
    inputs: &mut Vec<Input>,
) -> Result<(), String> {
    let tasks = disk.tasks;
    let filler = tasks.filler(task, Place::Read);
    let may_be_absent = is_optional(tasks.spec(task), template);
    let mut add = |filler: Filler<'_>| -> Result<(), String> {
        if filler.gives_path(template, may_be_absent)? {
            let files = disk.input_files(filler, template)?;
            if let InputFiles::Path(path) = files
                && let Some(field) = filler.scope.fields(template).next()
                && let Some(writer) = former_writer(disk, path)
            {
                if may_be_absent {
                    return Ok(());
                }
                let place =
                    filler.row_with(field).map(|(row, column)| row.place_of(column)).unwrap_or_default();
                let text = disk.files.text(path);
                return Err(format!(
                    "`{field}` in {place} leads to `{text}`, which `{writer}` wrote for an item that is gone"
                ));
            }
            let is_meant = matches!(files, InputFiles::Path(path) if may_be_absent && is_typed(filler, template) && !disk.is_written(path));
            inputs.push(Input { files, role, is_optional: may_be_absent && !is_meant });
        }
        Ok(())
    };
    if let Plan::Fixed = plan {
        return add(filler);
    }
    let gathered = plan.gathered(filler.own);
    if let Some(own) = filler.own
        && gathered.is_empty()
        && !may_be_absent
        && !tasks.has_old_items
    {
        let place = own.row().place();
        return Err(format!(
            "`{template}` gathers nothing for {place}; if that is meant, make it `optional`"
        ));
    }
    gathered.into_iter().try_for_each(|gathered| add(filler.with(gathered)))
}

/// The entry that wrote a file for an item which it no longer has. A first run would not find that file.
fn former_writer<'a>(disk: &mut Disk<'a>, path: PathId) -> Option<&'a str> {
    let tasks = disk.tasks;
    let file = disk.files.file(path);
    if disk.files.declared(file).is_some() || tasks.has_old_items {
        return None;
    }
    let made = disk
        .files
        .made(file)
        .copied()
        .filter(|made| disk.leftovers().is_product(made) && made.origin != Origin::Adopted)?;
    if disk.is_written(path) {
        return None;
    }
    let mut entries = tasks.pipeline.tasks.iter().filter(|spec| spec.each().is_some());
    entries.find(|spec| key(spec.type_name()) == made.maker.task_type).map(|spec| spec.name.as_str())
}

/// Whether a cell or parameter spells the whole path, or the file's name with its extension. Whoever typed
/// that means the file to be there: to be without one, the cell is left empty.
fn is_typed(filler: Filler<'_>, template: &str) -> bool {
    let (folder, name) = template.rsplit_once('/').unwrap_or(("", template));
    let value = filler.scope.lone_slot(name).and_then(|slot| filler.value(slot));
    value.is_some_and(|value| folder.is_empty() || value.contains('.'))
}

/// The path that `each` found, if it counts as an input though `inputs` leaves it out.
pub(super) fn item_input(disk: &mut Disk<'_>, task: TaskIndex) -> Option<Input> {
    let tasks = disk.tasks;
    let text = tasks.item(task)?.path()?;
    let entry = tasks.entry(task);
    // The command may spell by its parts what `match` found, or what was found while running.
    let is_implied = (entry.has_fields || entry.stand_in.is_some())
        && !tasks.spec(task).inputs.iter().any(|input| input == "{item}");
    if !is_implied && tasks.unlisted_item(task).is_none() {
        return None;
    }
    let path = disk.files.path(text);
    let file = disk.files.file(path);
    // What a task further down edits in place is read as it was before.
    let is_earlier =
        disk.files.declared(file).is_none_or(|it| tasks.position(it.writer) <= tasks.position(task));
    is_earlier.then_some(Input { files: InputFiles::Path(path), role: Role::Item, is_optional: false })
}

/// Adds an edge from each task that writes one of this task's inputs.
pub(super) fn follow(workflow: &mut Workflow, task: TaskIndex, edges: &mut Vec<Edge>) -> Result<(), String> {
    let mut disk = workflow.disk();
    let tasks = disk.tasks;
    let mut read = Vec::new();
    let mut ordered = Vec::new();
    for &input in tasks.inputs_of(task) {
        let first = read.len();
        let outline = reach(&mut disk, task, input, &mut read, &mut ordered)?;
        edges.extend(outline.iter().flat_map(|outline| tasks.may_write(outline)).map(Edge::order));
        let edge = |from| Edge { is_optional: input.is_optional, ..Edge::order(from) };
        edges.extend(writers(&disk, &read[first..]).map(|from| Edge { has_file: true, ..edge(from) }));
        edges.extend(writers(&disk, &ordered).map(edge));
        ordered.clear();
    }
    // Whatever made its item known comes first, even if the command does not read that.
    if let Some(item) = tasks.item(task)
        && tasks.entry(task).stand_in.is_some()
    {
        let sheet = if let Kind::Sheet(path) = item.set.kind { Some(path) } else { None };
        if let Some(path) = sheet.or(item.path().map(|text| disk.files.path(text))) {
            disk.reach(path, &mut ordered);
            edges.extend(writers(&disk, &ordered).map(Edge::order));
        }
    }
    workflow[task].reads_own_output = edges.iter().any(|edge| edge.from == task && edge.has_file);
    edges.retain(|edge| edge.from != task || edge.is_stated);
    note_temp_inputs(workflow, task, read);
    Ok(())
}

fn writers(disk: &Disk<'_>, outputs: &[FileId]) -> impl Iterator<Item = TaskIndex> {
    outputs.iter().filter_map(|&output| Some(disk.files.declared(output)?.writer))
}

/// Adds the outputs that an input reads, and those that it only must come after. Gives its outline,
/// if some entry's outputs are not known yet.
fn reach(
    disk: &mut Disk<'_>,
    task: TaskIndex,
    input: Input,
    read: &mut Vec<FileId>,
    ordered: &mut Vec<FileId>,
) -> Result<Option<Outline>, String> {
    let has_unknown = !disk.tasks.unknown.is_empty();
    let InputFiles::Path(path) = input.files else {
        let view = disk.viewer().view(input.files, Moment::default())?;
        read.extend(&view.outputs);
        ordered.extend(&view.searched);
        let pattern = has_unknown.then(|| disk.spelling(input.files).0.to_owned());
        return Ok(pattern.map(|pattern| disk.outline(&pattern)));
    };
    let file = disk.reach(path, read);
    refuse_edit_in_other_output(disk, task, file)?;
    let is_folder = disk.files.holds_outputs(file) || disk.is_folder(file);
    if is_folder && input.role != Role::Item {
        read.extend(&disk.viewer().view(input.files, Moment::default())?.outputs);
    } else if is_folder {
        let below = disk.files.downwards(file).into_iter();
        ordered.extend(below.filter(|&output| disk.is_above(output, disk.tasks.position(task))));
    }
    Ok(has_unknown.then(|| Outline::exact(disk.files.name(file))))
}

/// Such a file would have two writers.
fn refuse_edit_in_other_output(disk: &Disk<'_>, task: TaskIndex, input: FileId) -> Result<(), String> {
    let files = &*disk.files;
    if files.declared(input).is_some_and(|output| output.writer == task)
        && let Some((_, outer)) = files.parent(input).and_then(|parent| files.covering(parent))
        && outer.writer != task
    {
        let writer = disk.tasks.name(outer.writer);
        return Err(format!(
            "it edits `{}`, which lies in an output of `{writer}`; write to a new file",
            files.name(input)
        ));
    }
    Ok(())
}

fn note_temp_inputs(workflow: &mut Workflow, task: TaskIndex, mut outputs: Vec<FileId>) {
    outputs.retain(|&file| workflow.files.declared(file).is_some_and(|it| it.is_temp && it.writer != task));
    if !outputs.is_empty() {
        outputs.sort_unstable();
        outputs.dedup();
        outputs.iter().for_each(|&file| workflow.temp_readers.entry(file).or_default().push(task));
        workflow.temp_inputs.insert(task, outputs);
    }
}
