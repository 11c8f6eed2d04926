//! Tasks as they would be written without `each`, `when`, `[params]` or `[defaults]`.

use ledger::files::has_wildcard;
use pipeline::{Command, PathNames, Pipeline, TaskSpec};
use taskgraph::TaskIndex;

use crate::error::{Error, Result};
use crate::fill::{Place, is_optional};
use crate::template::{Scope, Slot};
use crate::{Commands, Output, Role};

/// These take the place of the braces of a placeholder that must stay one, while the rest is escaped.
const OPEN: &str = "hetsched@open@";
const CLOSE: &str = "@close@hetsched";

pub(crate) fn pipeline(commands: &mut Commands<'_>, tasks: &[TaskIndex]) -> Result<Pipeline> {
    let table = commands.disk.tasks;
    let mut pipeline = Pipeline::default();
    pipeline.resources.clone_from(&table.pipeline.resources);
    pipeline.slurm.clone_from(&table.pipeline.slurm);
    if tasks.iter().any(|&task| !table.spec(task).extras().param_keys.is_empty()) {
        pipeline.params_files.clone_from(&table.pipeline.params_files);
    }
    let params = Scope::of_params(&pipeline).params;
    for &task in tasks {
        let mut spec = table.spec(task).clone();
        if !table.is_stand_in(task) {
            let scope = |place| Scope { fields: false, params, ..table.scope(table.position(task), place) };
            let mut speller =
                Speller { commands, task, words: scope(Place::Command), paths: scope(Place::Written) };
            speller.spell_out(&mut spec).map_err(|cause| Error::task(table.name(task), cause))?;
        }
        pipeline.tasks.push(spec);
    }
    Ok(pipeline)
}

/// Spells out one task. Its scopes are those of the pipeline that is written.
struct Speller<'a, 'b> {
    commands: &'a mut Commands<'b>,
    task: TaskIndex,
    words: Scope,
    paths: Scope,
}

impl Speller<'_, '_> {
    fn spell_out(&mut self, out: &mut TaskSpec) -> Result<(), String> {
        let tasks = self.commands.disk.tasks;
        let name = tasks.name(self.task);
        out.name = Scope { params: self.words.params, ..Scope::default() }.escape(name);
        out.task_type = Some(tasks.task_type(self.task).to_owned()).filter(|task_type| task_type != name);
        let needed = tasks[self.task].before.iter().filter(|edge| !edge.is_optional);
        out.after = needed.map(|edge| self.words.escape(tasks.name(edge.from))).collect();
        let extras = out.extras_mut();
        extras.items = None;
        extras.when.clear();
        extras.open_needs.clear();
        extras.optional.clear();
        self.spell_commands(out)?;
        self.spell_inputs(out);
        self.spell_outputs(out);
        out.extras.take_if(|extras| **extras == Default::default());
        Ok(())
    }

    fn spell_commands(&mut self, out: &mut TaskSpec) -> Result<(), String> {
        let kept = |slot: Slot<'_>, text: &str| {
            slot.is_late().then(|| [OPEN, text.trim_matches(['{', '}']), CLOSE].concat())
        };
        let recipe = self.commands.recipe_with(self.task, kept, true)?;
        let escape = |text: &String| self.words.escape(text).replace(OPEN, "{").replace(CLOSE, "}");
        let escaped = |command| match command {
            Command::Shell(line) => Command::Shell(escape(&line)),
            Command::Args(args) => Command::Args(args.iter().map(escape).collect()),
        };
        out.run = recipe.commands.into_iter().map(|(kind, command)| (kind, escaped(command))).collect();
        out.env = recipe.env.into_iter().map(|(name, value)| (name, escape(&value))).collect();
        out.cwd = recipe.cwd.map(|cwd| self.paths.escape(&cwd));
        out.extras_mut().prefix = recipe.prefix.iter().map(escape).collect();
        Ok(())
    }

    fn spell_inputs(&self, out: &mut TaskSpec) {
        let disk = &self.commands.disk;
        // Gathered values are now text in the command, so the files must stay those that they go with.
        let has_gathered_values = !self.commands.gathers.fields(disk.tasks.position(self.task)).is_empty();
        let extras = out.extras.get_or_insert_default();
        out.inputs.clear();
        extras.deps.clear();
        let mut positions = Vec::new();
        for input in disk.tasks.inputs_of(self.task) {
            let text = match disk.spelling(input.files) {
                (path, false) if has_wildcard(path) => self.paths.escape(&glob::Pattern::escape(path)),
                (text, _) => self.paths.escape(text),
            };
            if input.is_optional && !has_gathered_values {
                extras.optional.push(text.clone());
            }
            if let Role::Listed(position) = input.role {
                positions.push(position as usize);
                out.inputs.push(text);
            } else {
                extras.deps.push(text);
            }
        }
        move_names(&mut extras.input_names, &positions);
    }

    fn spell_outputs(&self, out: &mut TaskSpec) {
        let disk = &self.commands.disk;
        let spec = disk.tasks.spec(self.task);
        let literal = |text: &str| self.paths.escape(&text.replace('*', "[*]").replace('?', "[?]"));
        let extras = out.extras.get_or_insert_default();
        out.outputs.clear();
        let mut positions = Vec::new();
        for (position, template) in spec.outputs.iter().enumerate() {
            let Some(path) = self.commands.output(self.task, template) else { continue };
            positions.push(position);
            out.outputs.push(literal(&path));
            if is_optional(spec, template) {
                extras.optional.push(literal(&path));
            }
        }
        move_names(&mut extras.output_names, &positions);
        let having = |wanted: fn(&&Output) -> bool| {
            let outputs = disk.tasks.outputs(self.task).iter().filter(wanted);
            Vec::from_iter(outputs.map(|output| literal(disk.files.text(output.path))))
        };
        extras.temp = having(|output| output.is_temp);
        extras.keep = having(|output| output.is_kept);
        extras.metrics = self.commands.metrics(self.task).iter().map(|file| literal(&file.path)).collect();
        extras.implied_outputs = 0;
        extras.optional.extend(having(|output| output.is_optional && !output.is_listed));
    }
}

/// `positions` has, for each path that is written, the position of its template.
fn move_names(names: &mut PathNames, positions: &[usize]) {
    let now_at = |position: usize| positions.partition_point(|&other| other < position);
    for (_, at) in names {
        *at = now_at(at.start)..now_at(at.end);
    }
}
