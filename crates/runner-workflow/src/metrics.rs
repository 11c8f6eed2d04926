//! The key `metrics`, and the values by which results are told apart.

use ledger::files::normal;
use pipeline::TaskSpec;
use taskgraph::TaskIndex;

use crate::fill::{templates, written};
use crate::template::Slot;
use crate::{Commands, Tasks};

/// Makes an output of each file of `metrics` that is none yet, and lies in none.
pub(crate) fn imply_outputs(spec: &mut TaskSpec) {
    let is_in_command = spec.outputs.is_empty();
    for file in spec.extras().metrics.clone() {
        let holds = |output: &String| {
            let rest = file.strip_prefix(output.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if !written(spec).any(holds) {
            spec.outputs.push(file);
            spec.extras_mut().implied_outputs += usize::from(!is_in_command);
        }
    }
}

impl Commands<'_> {
    /// The paths of a task's `metrics`.
    pub fn metrics(&self, task: TaskIndex) -> Vec<String> {
        let tasks = self.disk.tasks;
        let paths = tasks.spec(task).extras().metrics.iter().filter_map(|file| self.output(task, file));
        paths.map(|path| normal(path.into(), tasks.folder()).into_owned()).collect()
    }
}

impl Tasks {
    /// The parameters in a task's name, paths and command, and those that it reads by itself.
    pub fn params_used(&self, task: TaskIndex) -> Vec<(String, String)> {
        let position = self.position(task);
        let mut used = self.keys_read(task);
        for (text, place) in templates(&self.pipeline.tasks[position]) {
            for (slot, _) in self.scope(position, place).slots(text) {
                if let Slot::Param(name) = slot
                    && let Some(value) = self.pipeline.params.get(name)
                {
                    used.extend(value.leaves(name));
                }
            }
        }
        used.sort_unstable();
        used.dedup();
        used
    }
}
