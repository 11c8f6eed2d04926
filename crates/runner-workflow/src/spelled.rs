//! Tasks as they would be written without `each`, `[params]` or `[defaults]`.

use pipeline::{Command, Pipeline, TaskSpec};

use super::shell::Filling;
use super::task::Role;
use super::{Output, Place, Scope, Slot, TaskIndex, Workflow};
use crate::error::{Error, Result};
use ledger::files::has_wildcard;

/// These take the place of the braces of a placeholder that must stay one, while the rest is escaped.
const OPEN: &str = "hetsched@open@";
const CLOSE: &str = "@close@hetsched";

impl Workflow {
    /// A pipeline of these tasks. Placeholders that are known only when a task starts stay as they are.
    pub fn spelled_out(&mut self, tasks: &[TaskIndex]) -> Result<Pipeline> {
        let mut pipeline = Pipeline::default();
        pipeline.resources.clone_from(&self.pipeline.resources);
        pipeline.slurm.clone_from(&self.pipeline.slurm);
        for &task in tasks {
            pipeline.tasks.push(self.spell_out(task).map_err(|cause| Error::task(self.name(task), cause))?);
        }
        Ok(pipeline)
    }

    fn spell_out(&mut self, task: TaskIndex) -> Result<TaskSpec, String> {
        let (pipeline, style) = (self.pipeline.clone(), self.style(task));
        let spec = &pipeline.tasks[self.position(task)];
        let scope = |place| Scope {
            fields: false,
            params: false,
            map: false,
            ..self.scope(self.family(task), place)
        };
        let (words, paths) = (scope(Place::Command), scope(Place::Written));
        let mut out = spec.clone();
        if self.is_stand_in(task) {
            return Ok(out);
        }
        let escape = |text: &String| words.escape(text).replace(OPEN, "{").replace(CLOSE, "}");
        let filler = &mut |slot: Slot<'_>, text: &str| match slot.is_late() {
            true => Filling::Verbatim([OPEN, text.trim_matches(['{', '}']), CLOSE].concat()),
            false => Filling::Values(self.values(task, slot).unwrap_or_default()),
        };
        for (_, command) in &mut out.run {
            *command = match style.command(command, filler)? {
                Command::Shell(line) => Command::Shell(escape(&line)),
                Command::Args(args) => Command::Args(args.iter().map(escape).collect()),
            };
        }
        out.env.iter_mut().for_each(|(_, value)| *value = escape(&style.joined(value, filler)));
        let mut extras = spec.extras().clone();
        (extras.items, extras.prefix) =
            (None, style.arguments(&extras.prefix, filler).iter().map(escape).collect());

        (out.inputs, extras.deps) = (Vec::new(), Vec::new());
        let mut positions = Vec::new();
        for input in self.inputs_of(task) {
            let text = match self.spelling(input.files) {
                (path, false) if has_wildcard(path) => paths.escape(&glob::Pattern::escape(path)),
                (text, _) => paths.escape(text),
            };
            match input.role {
                Role::Listed(position) => {
                    positions.push(position as usize);
                    out.inputs.push(text);
                }
                Role::Dep | Role::Item => extras.deps.push(text),
            }
        }
        let now_at = |position: usize| positions.partition_point(|&other| other < position);
        extras.input_names.iter_mut().for_each(|(_, at)| *at = now_at(at.start)..now_at(at.end));

        let literal = |text: &str| paths.escape(&text.replace('*', "[*]").replace('?', "[?]"));
        let filled = |template: &String| {
            literal(&self.fill(
                task,
                &super::check::without_escapes(template).unwrap_or_default(),
                Place::Written,
            ))
        };
        let having = |wanted: fn(&&Output) -> bool| {
            self.outputs(task)
                .iter()
                .filter(wanted)
                .map(|output| literal(self.files.text(output.path)))
                .collect()
        };
        out.outputs = spec.outputs.iter().map(filled).collect();
        (extras.temp, extras.keep) = (having(|output| output.is_temp), having(|output| output.is_kept));
        out.cwd = spec.cwd.as_ref().map(|cwd| paths.escape(&self.fill(task, cwd, Place::Written)));
        out.name = Scope { inputs_file: self.is_version_2(), ..Scope::default() }.escape(self.name(task));
        out.after = self.predecessors(task).map(|before| words.escape(self.name(before))).collect();
        out.task_type =
            Some(self.task_type(task).to_owned()).filter(|task_type| task_type != self.name(task));
        out.extras = (extras != Default::default()).then(|| extras.into());
        Ok(out)
    }
}
