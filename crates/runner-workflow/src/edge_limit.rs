//! Refusing too many edges before they are built, by counting the groups that tasks follow.

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::limits;

use super::check::read;
use super::gather::Gathered;
use super::{InputFiles, Place, Slot, TaskIndex, Workflow};
use crate::error::{Error, Result};
use ledger::files::{Moment, has_wildcard, split};

pub const TOO_MANY_EDGES: &str =
    "it takes the pipeline past 200 million dependencies; let one task without `run` gather them";

impl Workflow {
    /// `linked` is sorted, and has the tasks that are about to be linked. Those from `first` on are new.
    pub fn check_edge_limit(&mut self, first: usize, linked: &[TaskIndex], edges: &[usize]) -> Result<()> {
        let mut count = self.edge_count + self.count_stated_edges(first, edges)?;
        if self.len().saturating_mul(self.len()) <= limits::EDGES {
            return Ok(());
        }
        // Most tasks of a long list name only files, which their last names show without a look at the table.
        let folders = self.files.all().filter(|&file| self.files.holds_outputs(file));
        let folders: FxHashSet<_> =
            folders.map(|folder| split(self.files.name(folder)).1.to_owned()).collect();
        let is_file = |path: &String| {
            let name = split(path).1;
            !path.contains(['*', '?', '{']) && !matches!(name, "" | "." | "..") && !folders.contains(name)
        };
        let mut next = 0;
        while let Some(&task) = linked.get(next) {
            if self.spec(task).after.is_empty() && read(self.spec(task)).all(is_file) {
                next += 1;
                continue;
            }
            let tasks = self.family(task).tasks.clone();
            let is_whole_family = tasks.start as usize == task.index()
                && tasks.len() > 1
                && linked
                    .get(next + tasks.len() - 1)
                    .is_some_and(|last| last.index() + 1 == tasks.end as usize);
            let tasks = if is_whole_family { tasks.len() } else { 1 };
            let known: usize = linked[next..][..tasks].iter().map(|&task| self[task].before.len()).sum();
            // A mistake that this meets is reported when the task is linked.
            count =
                count.saturating_add(self.count_group_edges(task, tasks).unwrap_or(0).saturating_sub(known));
            if count > limits::EDGES {
                return Err(Error::task(&self.spec(task).name, TOO_MANY_EDGES));
            }
            next += tasks;
        }
        Ok(())
    }

    /// How many edges the file's `edges` give the tasks from `first` on, going by one task of each.
    fn count_stated_edges(&mut self, first: usize, edges: &[usize]) -> Result<usize> {
        let mut count = 0usize;
        for &edge in edges {
            let ends = self.edge_end(edge, false, None)?;
            if let Some(&to) = ends.last().filter(|&&to| to.index() >= first && !self.is_stand_in(to)) {
                count = count.saturating_add(ends.len() * self.edge_end(edge, true, Some(to))?.len());
                if count > limits::EDGES {
                    return Err(Error::task(&self.spec(to).name, TOO_MANY_EDGES));
                }
            }
        }
        Ok(count)
    }

    /// The edges into a family that begins with `task`. It leaves out those that cannot be many for one item.
    fn count_group_edges(&mut self, task: TaskIndex, tasks: usize) -> Result<usize, String> {
        let pipeline = self.pipeline.clone();
        let spec = &pipeline.tasks[self.position(task)];
        // Each group by its first task and its size, so that one which is named twice counts once.
        let (mut groups, mut gathered) = (FxHashSet::default(), 0);
        let templates = spec.after.iter().map(|name| (name, Place::After));
        for (template, place) in templates.chain(read(spec).map(|path| (path, Place::Read))) {
            match self.gather(task, template, place)? {
                Gathered::From(gathers) => {
                    let family =
                        (task.index()..task.index() + tasks).map(|task| self.item(TaskIndex::new(task)));
                    let sizes =
                        family.flat_map(|item| gathers.iter().map(move |gather| gather.items(item).len()));
                    gathered = sizes.sum::<usize>().max(gathered);
                }
                Gathered::Later(_) => {}
                _ if tasks > 1 && self.scope(self.family(task), place).uses(template, Slot::needs_item) => {
                    if has_wildcard(template) {
                        gathered = self.count_matches(task, tasks, template, place)?.max(gathered);
                    }
                }
                _ if place == Place::After => {
                    let group = self.named(&self.name_for(task, template, None))?;
                    groups.insert((group.first().copied(), group.len()));
                }
                _ => {
                    let files = self.input_files(task, template, None)?;
                    let is_plain = |workflow: &mut Self, path| {
                        let file = workflow.files.file(path);
                        !workflow.files.holds_outputs(file)
                    };
                    if !matches!(files, InputFiles::Path(path) if is_plain(self, path)) {
                        let view = self.view(files, Moment::default())?;
                        groups.insert((view.writers.first().copied(), view.writers.len()));
                    }
                }
            }
        }
        Ok(gathered.max(tasks * groups.iter().map(|(_, size)| size).sum::<usize>()))
    }

    /// The edges that a family has from a pattern which each task fills in. Many may fill it in alike.
    fn count_matches(
        &mut self,
        first: TaskIndex,
        tasks: usize,
        template: &str,
        place: Place,
    ) -> Result<usize, String> {
        let (mut sizes, mut count) = (FxHashMap::<String, usize>::default(), 0);
        for task in (first.index()..first.index() + tasks).map(TaskIndex::new) {
            let text = self.fill(task, template, place).into_owned();
            let size = match sizes.get(&text) {
                Some(&size) => size,
                None if place == Place::After => self.named(&self.name_for(task, template, None))?.len(),
                None => {
                    let files = self.input_files(task, template, None)?;
                    self.view(files, Moment::default())?.writers.len()
                }
            };
            sizes.insert(text, size);
            count += size;
        }
        Ok(count)
    }
}
