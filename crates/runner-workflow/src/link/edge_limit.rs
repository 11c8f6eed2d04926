//! Refusing too many edges before they are built, by counting the groups that tasks follow.

use ledger::files::{Moment, has_wildcard, split};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::{TaskIndex, limits};

use super::Linker;
use crate::InputFiles;
use crate::error::{Error, Result};
use crate::fill::{Place, gathering, read};
use crate::gather::Plan;
use crate::template::Slot;

pub(super) const TOO_MANY_EDGES: &str =
    "it takes the pipeline past 200 million dependencies; let one task without `run` gather them";

/// `linked` is sorted, and has the tasks that are about to be linked. Those from `first` on are new.
pub(super) fn check(
    linker: &mut Linker<'_>,
    first: usize,
    linked: &[TaskIndex],
    edges: &[usize],
) -> Result<()> {
    let mut count = linker.workflow.edge_count + stated_edges(linker, first, edges)?;
    if linker.workflow.len().saturating_pow(2) <= limits::EDGES {
        return Ok(());
    }
    // Most tasks of a long list name only files, which their last names show without a look at the table.
    let files = &linker.workflow.files;
    let folders = files.all().filter(|&file| files.holds_outputs(file));
    let folders = FxHashSet::from_iter(folders.map(|folder| split(files.name(folder)).1.to_owned()));
    let is_file = |path: &String| {
        let name = split(path).1;
        !path.contains(['*', '?', '{']) && !matches!(name, "" | "." | "..") && !folders.contains(name)
    };
    let mut next = 0;
    while let Some(&task) = linked.get(next) {
        let tasks = &linker.workflow.table;
        if tasks.is_stand_in(task)
            || (tasks.spec(task).after.is_empty() && read(tasks.spec(task)).all(is_file))
        {
            next += 1;
            continue;
        }
        let all = tasks.entry(task).tasks.clone();
        let is_whole_entry = all.start as usize == task.index()
            && linked.get(next + all.len() - 1).is_some_and(|last| last.index() + 1 == all.end as usize);
        let alike = &linked[next..][..if is_whole_entry { all.len() } else { 1 }];
        let known: usize = alike.iter().map(|&task| tasks[task].before.len()).sum();
        // A mistake that this meets is reported when the task is linked.
        count = count.saturating_add(edges_into(linker, alike).unwrap_or(0).saturating_sub(known));
        if count > limits::EDGES {
            return Err(Error::task(&linker.workflow.spec(task).name, TOO_MANY_EDGES));
        }
        next += alike.len();
    }
    Ok(())
}

/// How many edges the file's `edges` give the tasks from `first` on, going by one task of each.
fn stated_edges(linker: &mut Linker<'_>, first: usize, edges: &[usize]) -> Result<usize> {
    let mut count = 0usize;
    for &edge in edges {
        let ends = linker.edge_end(edge, None)?;
        if let Some(&to) = ends.last().filter(|&&to| to.index() >= first && !linker.workflow.is_stand_in(to))
        {
            count = count.saturating_add(ends.len() * linker.edge_end(edge, Some(to))?.len());
            if count > limits::EDGES {
                return Err(Error::task(&linker.workflow.spec(to).name, TOO_MANY_EDGES));
            }
        }
    }
    Ok(count)
}

/// The edges into some tasks of one entry. It leaves out those that cannot be many for one item.
fn edges_into(linker: &mut Linker<'_>, tasks: &[TaskIndex]) -> Result<usize, String> {
    let pipeline = linker.workflow.pipeline.clone();
    let task = tasks[0];
    let position = linker.workflow.position(task);
    // Each group by its first task and its size, so that one which is named twice counts once.
    let mut groups = FxHashSet::default();
    let mut most = 0;
    for (at, (template, place)) in gathering(&pipeline.tasks[position]).enumerate() {
        let plan = linker.plan(task, at, template, place)?;
        let is_for_each =
            tasks.len() > 1 && linker.workflow.scope(position, place).uses(template, Slot::needs_item);
        if !matches!(*plan, Plan::Fixed) {
            let count = tasks.iter().map(|&task| plan.count(linker.workflow.item(task))).sum();
            most = most.max(count);
        } else if !is_for_each {
            groups.insert(group(linker, task, template, place)?);
        } else if has_wildcard(template) {
            most = most.max(matches(linker, tasks, template, place)?);
        }
    }
    Ok(most.max(tasks.len() * groups.iter().map(|(_, size)| size).sum::<usize>()))
}

/// The first of the tasks that a name, folder or pattern stands for, and how many there are.
fn group(
    linker: &mut Linker<'_>,
    task: TaskIndex,
    template: &str,
    place: Place,
) -> Result<(Option<TaskIndex>, usize), String> {
    if place == Place::After {
        let group = linker.named_by(task, template)?;
        return Ok((group.first().copied(), group.len()));
    }
    let mut disk = linker.workflow.disk();
    let files = disk.input_files(disk.tasks.filler(task, place), template)?;
    if let InputFiles::Path(path) = files {
        let file = disk.files.file(path);
        if !disk.files.holds_outputs(file) {
            return Ok((None, 0));
        }
    }
    let view = disk.viewer().view(files, Moment::default())?;
    Ok((view.writers.first().copied(), view.writers.len()))
}

/// The edges that tasks have from a pattern which each fills in. Many may fill it in alike.
fn matches(
    linker: &mut Linker<'_>,
    tasks: &[TaskIndex],
    template: &str,
    place: Place,
) -> Result<usize, String> {
    let mut sizes = FxHashMap::<String, usize>::default();
    let mut count = 0;
    for &task in tasks {
        let text = linker.workflow.filler(task, place).fill(template).into_owned();
        let size = match sizes.get(&text) {
            Some(&size) => size,
            None => group(linker, task, template, place)?.1,
        };
        sizes.insert(text, size);
        count += size;
    }
    Ok(count)
}
