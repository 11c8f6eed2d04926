//! A task's command with its placeholders filled.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ledger::files::normal;
use pipeline::{Command, PathNames};
use taskgraph::TaskIndex;

use crate::fill::{Gathered, Place, command_texts, gathering, is_optional, read, without_escapes};
use crate::gather::{FieldPlan, Gathers};
use crate::style::{Fill, Filling, Style, shell_of};
use crate::template::Slot;
use crate::{Disk, Input, Role};

/// What to start, where, and with which of the task's own variables.
#[derive(Debug)]
pub struct Invocation {
    /// With its prefix and its shell, unless that is `/bin/sh`.
    pub command: Command,
    /// As the file has it, filled in.
    pub written: Command,
    /// Whether `written` may run without a shell if it has no shell syntax.
    pub may_skip_shell: bool,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
}

/// What a task does, wherever and however it starts. `{cores}` and `{inputs_file}` stay as they are
/// written, and paths stay relative to the pipeline's folder.
#[derive(Debug)]
pub struct Recipe {
    /// For each kind of device.
    pub commands: Vec<(String, Command)>,
    pub prefix: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
}

/// What one template of a task gathers.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Gathering {
    pub template: String,
    /// Paths or patterns, names of tasks for `after`, or for a field in the command its values.
    pub values: Vec<String>,
}

/// Fills in commands.
#[derive(Debug)]
pub struct Commands<'a> {
    pub(crate) disk: Disk<'a>,
    pub(crate) gathers: &'a Gathers,
    /// Whether a gathered field has values for optional files that are absent now.
    pub(crate) counts_absent: bool,
}

impl Commands<'_> {
    fn style(&self, task: TaskIndex) -> Style {
        let tasks = self.disk.tasks;
        Style::new(tasks.spec(task), tasks.scope(tasks.position(task), Place::Command))
    }

    pub fn recipe(&mut self, task: TaskIndex) -> Result<Recipe, String> {
        self.recipe_with(
            task,
            |slot, text| matches!(slot, Slot::Cores | Slot::InputsFile).then(|| text.into()),
            false,
        )
    }

    /// `verbatim` gives the text for placeholders that are not to be filled. With `is_usable`, paths are as a command needs them.
    pub(crate) fn recipe_with(
        &mut self,
        task: TaskIndex,
        verbatim: impl Fn(Slot<'_>, &str) -> Option<String>,
        is_usable: bool,
    ) -> Result<Recipe, String> {
        let tasks = self.disk.tasks;
        let spec = tasks.spec(task);
        let style = self.style(task);
        let fill: &mut Fill<'_> = &mut |slot, text| match verbatim(slot, text) {
            Some(text) => Ok(Filling::Verbatim(text)),
            None if is_usable => self.usable_values(task, slot).map(Filling::Values),
            None => self.values(task, slot).map(Filling::Values),
        };
        let commands =
            spec.run.iter().map(|(kind, command)| Ok((kind.clone(), style.command(command, fill)?)));
        let commands = commands.collect::<Result<_, String>>()?;
        let prefix = style.arguments(&spec.extras().prefix, fill)?;
        let env = spec.env.iter().map(|(name, value)| Ok((name.clone(), style.joined(value, fill)?)));
        let env = env.collect::<Result<_, String>>()?;
        let cwd = spec.cwd.as_ref().map(|cwd| tasks.filler(task, Place::Written).fill(cwd).into_owned());
        Ok(Recipe { commands, prefix, env, cwd })
    }

    /// The command for a kind of device and a share of CPU cores, if the task has one. Files that
    /// it needs are written beside `log`.
    pub fn invocation(
        &mut self,
        task: TaskIndex,
        kind: &str,
        cores: u32,
        log: &Path,
    ) -> Result<Option<Invocation>, String> {
        let tasks = self.disk.tasks;
        let spec = tasks.spec(task);
        let style = self.style(task);
        let Some((_, template)) = spec.run.iter().find(|(known, _)| known == kind) else { return Ok(None) };
        let fill: &mut Fill<'_> = &mut |slot, _| {
            Ok(Filling::Values(match slot {
                Slot::Cores => vec![cores.to_string()],
                Slot::InputsFile => vec![self.write_inputs_file(task, &log.with_extension("inputs"))?],
                _ => self.usable_values(task, slot)?,
            }))
        };
        let written = style.command(template, fill)?;
        let mut words = style.arguments(&spec.extras().prefix, fill)?;
        let env = spec.env.iter().map(|(name, value)| Ok((name.clone(), style.joined(value, fill)?)));
        let env = env.collect::<Result<_, String>>()?;
        let shell = shell_of(spec);
        let may_skip_shell = words.is_empty() && spec.extras().shell.is_empty();
        let command = match &written {
            Command::Shell(_) if words.is_empty() && shell == ["/bin/sh", "-c"] => written.clone(),
            Command::Shell(line) => {
                words.extend(shell.into_iter().map(String::from));
                if line.len() > shell::LONGEST_ARGUMENT && style.is_like_sh() {
                    words.push(format!(". {}", shell::quote(&write(&log.with_extension("sh"), line)?)));
                } else {
                    words.push(line.clone());
                }
                Command::Args(words)
            }
            Command::Args(args) if args.is_empty() => return Err("its command is an empty list".into()),
            Command::Args(args) => Command::Args([words, args.clone()].concat()),
        };
        let cwd = match &spec.cwd {
            Some(cwd) => tasks.folder().join(&*tasks.filler(task, Place::Written).fill(cwd)),
            None => tasks.folder().into(),
        };
        Ok(Some(Invocation { command, written, may_skip_shell, cwd, env }))
    }

    fn write_inputs_file(&mut self, task: TaskIndex, path: &Path) -> Result<String, String> {
        let inputs = self.usable_values(task, Slot::Inputs(None))?;
        if let Some(input) = inputs.iter().find(|input| input.contains('\n')) {
            return Err(format!("{input:?} has a line break, so it cannot go into {{inputs_file}}"));
        }
        write(path, &String::from_iter(inputs.iter().flat_map(|input| [input, "\n"])))
    }

    /// The command must find a file from its own folder, and not take it for an option.
    fn usable_values(&mut self, task: TaskIndex, slot: Slot<'_>) -> Result<Vec<String>, String> {
        let tasks = self.disk.tasks;
        let mut values = self.values(task, slot)?;
        let is_found_path = slot == Slot::Item && tasks.item(task).is_some_and(|item| item.path().is_some());
        if is_found_path || matches!(slot, Slot::Inputs(_) | Slot::Outputs(_)) {
            for path in &mut values {
                if tasks.spec(task).cwd.is_some() {
                    *path = tasks.folder().join(&*path).to_string_lossy().into_owned();
                } else if path.starts_with('-') {
                    path.insert_str(0, "./");
                }
            }
        }
        Ok(values)
    }

    /// What a placeholder for the item, a parameter or paths stands for.
    fn values(&mut self, task: TaskIndex, slot: Slot<'_>) -> Result<Vec<String>, String> {
        let tasks = self.disk.tasks;
        let spec = tasks.spec(task);
        let mut values = Vec::new();
        match slot {
            Slot::Inputs(name) => {
                let positions = positions(&spec.extras().input_names, name);
                for &input in tasks.inputs_of(task) {
                    if matches!(input.role, Role::Listed(position) if positions.contains(&(position as usize)))
                    {
                        values.extend(self.disk.inputs(task).paths_of(input)?);
                    }
                }
            }
            Slot::Outputs(None) => {
                let listed =
                    tasks.outputs(task).iter().filter(|output| output.is_listed && !output.is_implied);
                values.extend(listed.map(|output| self.disk.files.text(output.path).to_owned()));
            }
            Slot::Outputs(name) => {
                let templates = &spec.outputs[positions(&spec.extras().output_names, name)];
                let paths = templates.iter().filter_map(|template| self.output(task, template));
                values.extend(paths.map(|path| normal(path.into(), tasks.folder()).into_owned()));
            }
            Slot::Param(name) => {
                let words = tasks.pipeline.params.get(name).and_then(|value| value.words());
                values.extend(words.into_iter().flatten().map(String::from));
            }
            _ => match self
                .gathers
                .fields(tasks.position(task))
                .iter()
                .find(|it| slot == Slot::Field(&it.field))
            {
                Some(plan) => return self.values_of_files(task, plan),
                None => values.extend(tasks.filler(task, Place::Command).value(slot).map(String::from)),
            },
        }
        Ok(values)
    }

    /// An output's template filled in, unless it is left out.
    pub(crate) fn output(&self, task: TaskIndex, template: &str) -> Option<String> {
        let filler = self.disk.tasks.filler(task, Place::Written);
        let is_optional = is_optional(self.disk.tasks.spec(task), template);
        let template = without_escapes(template);
        filler.gives_path(&template, is_optional).ok()?.then(|| filler.fill(&template).into_owned())
    }

    /// A gathered field's value for each path that the command gets, so that the two stay in step.
    fn values_of_files(&mut self, task: TaskIndex, plan: &FieldPlan) -> Result<Vec<String>, String> {
        let tasks = self.disk.tasks;
        let Some(found) = plan.values(tasks.item(task)) else { return Ok(Vec::new()) };
        let Some(template) = read(tasks.spec(task)).nth(found.template) else {
            return Ok(found.values().map(String::from).collect());
        };
        let is_optional = is_optional(tasks.spec(task), template);
        let mut values = Vec::new();
        for (&row, value) in found.rows.iter().zip(found.values()) {
            let filler = tasks.filler(task, Place::Read).with(Gathered::Row(row));
            if filler.gives_path(template, is_optional)? {
                let is_optional = is_optional && !self.counts_absent;
                let input =
                    Input { files: self.disk.input_files(filler, template)?, role: Role::Dep, is_optional };
                values.extend(self.disk.inputs(task).paths_of(input)?.iter().map(|_| value.to_owned()));
            }
        }
        Ok(values)
    }

    /// The parameters and fields that a task's commands use, by name, to explain why it runs.
    pub fn values_used(&mut self, task: TaskIndex) -> Vec<(String, String)> {
        let tasks = self.disk.tasks;
        let spec = tasks.spec(task);
        let scope = tasks.scope(tasks.position(task), Place::Command);
        let mut used = Vec::new();
        for (slot, _) in command_texts(spec).chain(&spec.cwd).flat_map(|text| scope.slots(text)) {
            let name = match slot {
                Slot::Param(name) => name.to_owned(),
                Slot::Field(name) => format!("item.{name}"),
                _ => continue,
            };
            used.push((name, self.values(task, slot).unwrap_or_default().join(" ")));
        }
        used.sort_unstable();
        used.dedup();
        used
    }

    /// What each template of a task gathers, and then each gathered field of its command. Files that are not there yet count.
    pub fn gatherings(&self, task: TaskIndex) -> Vec<Gathering> {
        let tasks = self.disk.tasks;
        let spec = tasks.spec(task);
        let position = tasks.position(task);
        let mut all = Vec::new();
        if tasks.is_stand_in(task) {
            return all;
        }
        for (at, (template, place)) in gathering(spec).enumerate() {
            let Some(plan) = self.gathers.plan(position, at) else { continue };
            let fillers =
                plan.gathered(tasks.item(task)).into_iter().map(|it| tasks.filler(task, place).with(it));
            let given = fillers
                .filter(|filler| filler.gives_path(template, is_optional(spec, template)) != Ok(false));
            all.push(Gathering {
                template: template.clone(),
                values: given.map(|it| it.fill(template).into()).collect(),
            });
        }
        for plan in self.gathers.fields(position) {
            let values =
                plan.values(tasks.item(task)).map(|found| found.values().map(String::from).collect());
            all.push(Gathering {
                template: format!("{{item.{}}}", plan.field),
                values: values.unwrap_or_default(),
            });
        }
        all
    }
}

/// The positions of the paths with a name, or of all.
fn positions(names: &PathNames, name: Option<&str>) -> Range<usize> {
    names.iter().find(|known| Some(&*known.0) == name).map_or(0..usize::MAX, |known| known.1.clone())
}

/// Writes a file for a command, and gives its path. It may hold values of `--set`, so only its owner can read it.
fn write(path: &Path, text: &str) -> Result<String, String> {
    let mut options = std::fs::File::options();
    options.write(true).create(true).truncate(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written = options.open(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(path.to_string_lossy().into())
}
