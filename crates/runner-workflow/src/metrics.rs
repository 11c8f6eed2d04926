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
    /// A task's files of `metrics`.
    pub fn metrics(&self, task: TaskIndex) -> Vec<MetricsFile> {
        let tasks = self.disk.tasks;
        let file = |template: &String| {
            let path = normal(self.output(task, template)?.into(), tasks.folder()).into_owned();
            Some(MetricsFile { path, label: label(template) })
        };
        tasks.spec(task).extras().metrics.iter().filter_map(file).collect()
    }
}

/// One of a task's `metrics`.
#[derive(Debug)]
#[non_exhaustive]
pub struct MetricsFile {
    /// Filled in.
    pub path: String,
    /// A word for it that is the same for all its entry's tasks.
    pub label: String,
}

/// A file's stem without its placeholders, or else the nearest folder that has more than those.
fn label(template: &str) -> String {
    let fixed = String::from_iter(template.split(['{', '}']).step_by(2));
    let without_ending = fixed.rsplit_once('.').filter(|(_, ending)| !ending.contains('/'));
    let steps = without_ending.map_or(&*fixed, |(start, _)| start).rsplit('/');
    let mut words = steps.map(|step| step.trim_matches(|c: char| !c.is_alphanumeric()));
    words.find(|word| !word.is_empty()).unwrap_or("other").into()
}

impl Tasks {
    /// The parameters in a task's name, paths, command and `when`, and those that it reads by itself.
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
        for condition in &self.pipeline.tasks[position].extras().when {
            if let Some(value) = self.pipeline.params.get(&condition.name) {
                used.extend(value.leaves(&condition.name));
            }
        }
        used.sort_unstable();
        used.dedup();
        used
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_has_no_placeholder() {
        let templates = [
            "val.json",
            "val/{item.lr}.json",
            "{item}/val.json",
            "m/{item.a}-val_{item.b}.json",
            "val/{item}",
        ];
        assert_eq!(templates.map(super::label), ["val"; 5]);
    }
}
