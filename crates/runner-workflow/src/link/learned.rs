//! Edges that no file states: a task has been seen to read another's output, or its command names one.

use ledger::files::FileId;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;

use crate::outline::Outline;
use crate::{Edge, Tasks, Workflow};

impl Workflow {
    /// Makes a task follow the writers of some files, unless that would close a cycle. Gives those that are new to it.
    pub fn learn_edges(&mut self, task: TaskIndex, outputs: &[FileId]) -> Vec<TaskIndex> {
        if outputs.is_empty() {
            return Vec::new();
        }
        let mut writers = Vec::new();
        for &file in outputs {
            match self.files.declared(file) {
                Some(declared) => writers.push(declared.writer),
                None => writers.extend(self.table.may_write(&Outline::exact(self.files.name(file)))),
            }
        }
        writers.sort_unstable();
        writers.dedup();
        let tasks = &mut self.table;
        writers.retain(|&writer| !follows(tasks, task, writer) && !leads_to(tasks, task, writer));
        for &writer in &writers {
            tasks[writer].after.push(task);
            tasks[task].before.push(Edge::order(writer));
            if let Some(unknown) = tasks.unknown.iter_mut().find(|unknown| unknown.stand_in == writer) {
                unknown.watchers.push(task);
            }
        }
        tasks[task].before.sort_unstable_by_key(|edge| edge.from);
        tasks.edge_count += writers.len();
        let is_temp = |&file: &FileId| {
            self.files.declared(file).is_some_and(|it| it.is_temp && follows(tasks, task, it.writer))
        };
        let temps = Vec::from_iter(outputs.iter().copied().filter(is_temp));
        self.note_temps_read(task, &temps);
        writers
    }

    /// Notes that a task reads some temporary outputs besides those that it states.
    pub fn note_temps_read(&mut self, task: TaskIndex, temps: &[FileId]) {
        for &temp in temps {
            let known = self.temp_inputs.entry(task).or_default();
            if let Err(at) = known.binary_search(&temp) {
                known.insert(at, temp);
                self.temp_readers.entry(temp).or_default().push(task);
            }
        }
    }
}

fn follows(tasks: &Tasks, task: TaskIndex, before: TaskIndex) -> bool {
    tasks[task].before.binary_search_by_key(&before, |edge| edge.from).is_ok()
}

/// Whether `to` is `from`, or comes after it. It walks from both ends in turn, since one side is often small.
fn leads_to(tasks: &Tasks, from: TaskIndex, to: TaskIndex) -> bool {
    let mut later = FxHashSet::from_iter([from]);
    let mut earlier = FxHashSet::from_iter([to]);
    let mut forwards = vec![from];
    let mut backwards = vec![to];
    while let Some((ahead, behind)) = forwards.pop().zip(backwards.pop()) {
        if earlier.contains(&ahead) || later.contains(&behind) {
            return true;
        }
        if tasks[ahead].after.is_empty() && forwards.is_empty()
            || tasks[behind].before.is_empty() && backwards.is_empty()
        {
            return false;
        }
        forwards.extend(tasks[ahead].after.iter().filter(|&&next| later.insert(next)));
        backwards.extend(tasks.predecessors(behind).filter(|&before| earlier.insert(before)));
    }
    false
}
