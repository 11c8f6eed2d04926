//! A task's command with its placeholders filled.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pipeline::Command;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::check::{command_texts, without_escapes};
use super::shell::{self, Filling};
use super::template::Piece;
use super::{Place, Scope, Slot, TaskIndex, Workflow};
use ledger::files::normal;

const VERSION_1_SHELL: [&str; 2] = ["/bin/sh", "-c"];
const VERSION_2_SHELL: [&str; 4] = ["bash", "-euo", "pipefail", "-c"];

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

/// A command as it would be typed into a shell.
pub fn display(command: &Command) -> String {
    match command {
        Command::Shell(line) => line.trim_end().into(),
        Command::Args(args) => args.iter().map(|arg| shell::quote(arg)).collect::<Vec<_>>().join(" "),
    }
}

/// Gives what goes in the place of a placeholder, which comes with its text.
pub type Filler<'f> = dyn for<'a> FnMut(Slot<'a>, &'a str) -> Filling + 'f;

/// How one task's command is filled in.
#[derive(Clone, Copy)]
pub struct Style {
    scope: Scope,
    /// `None` for a shell that does not read lines as `sh` does.
    is_bash: Option<bool>,
}

impl Style {
    pub fn joined(self, template: &str, filler: &mut Filler<'_>) -> String {
        let text = |piece| match piece {
            Piece::Text(text) => Cow::from(text),
            Piece::Slot(slot, text) => match filler(slot, text) {
                Filling::Values(values) => values.join(" ").into(),
                Filling::Verbatim(text) => text.into(),
            },
        };
        self.scope.pieces(template).map(text).collect()
    }

    /// An argument that is a placeholder and nothing else becomes one argument per value.
    pub fn arguments(self, templates: &[String], filler: &mut Filler<'_>) -> Vec<String> {
        let mut arguments = Vec::new();
        for template in templates {
            match self.scope.slots(template).next().filter(|(_, text)| text == template) {
                Some((slot, text)) => match filler(slot, text) {
                    Filling::Values(values) => arguments.extend(values),
                    Filling::Verbatim(text) => arguments.push(text),
                },
                None => arguments.push(self.joined(template, filler)),
            }
        }
        arguments
    }

    pub fn command(self, template: &Command, filler: &mut Filler<'_>) -> Result<Command, String> {
        let line = match template {
            Command::Args(args) => return Ok(Command::Args(self.arguments(args, filler))),
            Command::Shell(line) => line,
        };
        if let Some(is_bash) = self.is_bash {
            return shell::fill(line, self.scope, is_bash, filler).map(Command::Shell);
        }
        let mut odd = None;
        let line = self.joined(line, &mut |slot, text| {
            let filling = filler(slot, text);
            if let Filling::Values(values) = &filling {
                odd = odd.take().or(values.iter().find(|value| !shell::is_plain(value)).cloned());
            }
            filling
        });
        odd.map_or(Ok(Command::Shell(line)), |value| {
            Err(format!("{value:?} cannot be quoted for this `shell`; pass it through `env`"))
        })
    }
}

impl Workflow {
    fn shell(&self, task: TaskIndex) -> Vec<&str> {
        match &self.spec(task).extras().shell[..] {
            [] if self.is_version_2() => VERSION_2_SHELL.into(),
            [] => VERSION_1_SHELL.into(),
            own => own.iter().map(String::as_str).collect(),
        }
    }

    pub fn style(&self, task: TaskIndex) -> Style {
        // In `["env", "bash", "-c"]` it is not the first word.
        let program = self.shell(task).into_iter().find(|word| shell::is_like_sh(word));
        let is_bash =
            program.map(|program| ["bash", "zsh", "ksh"].iter().any(|name| program.ends_with(name)));
        Style { scope: self.scope(self.family(task), Place::Command), is_bash }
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
        let (pipeline, style) = (self.pipeline.clone(), self.style(task));
        let spec = &pipeline.tasks[self.position(task)];
        let Some((_, template)) = spec.run.iter().find(|(known, _)| known == kind) else { return Ok(None) };
        let mut failure = Ok(());
        let filler = &mut |slot: Slot<'_>, _: &str| {
            let values = match slot {
                Slot::Cores => Ok(vec![cores.to_string()]),
                Slot::InputsFile => self.write_inputs_file(task, &log.with_extension("inputs")),
                _ => self.values(task, slot),
            };
            Filling::Values(values.map_err(|cause| failure = Err(cause)).unwrap_or_default())
        };
        let written = style.command(template, filler)?;
        let mut words = style.arguments(&spec.extras().prefix, filler);
        let env = spec.env.iter().map(|(name, value)| (name.clone(), style.joined(value, filler))).collect();
        failure?;
        let (shell, may_skip_shell) = (self.shell(task), words.is_empty() && spec.extras().shell.is_empty());
        let command = match &written {
            Command::Shell(_) if words.is_empty() && shell == VERSION_1_SHELL => written.clone(),
            Command::Shell(line) => {
                words.extend(shell.into_iter().map(String::from));
                words.push(match line.len() > shell::LONGEST_ARGUMENT && style.is_bash.is_some() {
                    true => format!(". {}", shell::quote(&write(&log.with_extension("sh"), line)?)),
                    false => line.clone(),
                });
                Command::Args(words)
            }
            Command::Args(args) if args.is_empty() => return Err("its command is an empty list".into()),
            Command::Args(args) => Command::Args([words, args.clone()].concat()),
        };
        let cwd = match &spec.cwd {
            Some(cwd) => self.folder().join(&*self.fill(task, cwd, Place::Written)),
            None => self.folder().into(),
        };
        Ok(Some(Invocation { command, written, may_skip_shell, cwd, env }))
    }

    fn write_inputs_file(&mut self, task: TaskIndex, path: &Path) -> Result<Vec<String>, String> {
        let inputs = self.values(task, Slot::Inputs(None))?;
        if let Some(input) = inputs.iter().find(|input| input.contains('\n')) {
            return Err(format!("{input:?} has a line break, so it cannot go into {{inputs_file}}"));
        }
        Ok(vec![write(path, &String::from_iter(inputs.iter().flat_map(|input| [input, "\n"])))?])
    }

    /// What a placeholder for the item, a parameter or paths stands for.
    pub fn values(&mut self, task: TaskIndex, slot: Slot<'_>) -> Result<Vec<String>, String> {
        let pipeline = self.pipeline.clone();
        let spec = &pipeline.tasks[self.position(task)];
        let positions = |names: &[(String, Range<usize>)], name: Option<&str>| {
            names.iter().find(|known| Some(&*known.0) == name).map_or(0..usize::MAX, |known| known.1.clone())
        };
        let paths = match slot {
            Slot::Inputs(name) => self.listed_inputs(task, positions(&spec.extras().input_names, name))?,
            Slot::Outputs(None) => self.listed_outputs(task).map(String::from).collect(),
            Slot::Outputs(name) => (spec.outputs[positions(&spec.extras().output_names, name)].iter())
                .map(|output| without_escapes(output).unwrap_or_default())
                .map(|output| normal(self.fill(task, &output, Place::Written), self.folder()).into())
                .collect(),
            Slot::Item if self.origin.map == Some(true) => {
                return Ok(self.cells(task).iter().map(|cell| cell.to_string()).collect());
            }
            Slot::Item if self.item_is_path(task) => Vec::from_iter(self.label(task).map(String::from)),
            _ => {
                return Ok(Vec::from_iter(self.early_value(slot, [self.item(task), None]).map(String::from)));
            }
        };
        // The command must find the file from its own folder, and not take it for an option.
        let usable = |path: String| match spec.cwd {
            Some(_) => self.folder().join(path).to_string_lossy().into_owned(),
            None if path.starts_with('-') => format!("./{path}"),
            None => path,
        };
        Ok(paths.into_iter().map(usable).collect())
    }

    pub fn listed_outputs(&self, task: TaskIndex) -> impl Iterator<Item = &str> {
        self.outputs(task).iter().filter(|output| output.is_listed).map(|output| self.files.text(output.path))
    }

    /// A hash of what a task does. Its cores, cost and device are left out: they change how long it
    /// takes, not what it makes. So are the file's version, and fields and parameters that it does not use.
    ///
    /// A task with only the first release's keys has the hash that it had then.
    pub fn fingerprint(&self, task: TaskIndex) -> u64 {
        let (spec, item) = (self.spec(task), self.item(task));
        let add = |hash, text: &str| xxh3_64_with_seed(text.as_bytes(), hash);
        let commands = spec.run.iter().map(|(kind, command)| match command {
            Command::Shell(line) => add(add(1, kind), line),
            Command::Args(args) => args.iter().fold(add(2, kind), |hash, arg| add(hash, arg)),
        });
        let env = spec.env.iter().map(|(name, value)| add(add(3, name), value));
        // Summed, because the order of a table's keys means nothing.
        let mut hash = commands.chain(env).fold(0, u64::wrapping_add);
        let is_plain = item.is_none_or(|item| item.table.fields.is_empty());
        if spec.extras.is_some() || !self.pipeline.params.is_empty() {
            let (extras, scope) = (spec.extras(), self.scope(self.family(task), Place::Command));
            let slots = command_texts(spec).chain(&spec.cwd).flat_map(|text| scope.slots(text));
            let slots = slots.filter(|(slot, _)| !(is_plain && slot.is_whole_item()));
            let values = slots
                .filter_map(|(slot, text)| Some(add(add(4, text), self.early_value(slot, [item, None])?)));
            let named = extras.input_names.iter().chain(&extras.output_names);
            let named = named.map(|(name, positions)| add(add(5, name), &format!("{positions:?}")));
            let words =
                [(6, &extras.shell), (7, &extras.prefix)].into_iter().filter(|(_, words)| !words.is_empty());
            let words = words.map(|(seed, words)| words.iter().fold(seed, |hash, word| add(hash, word)));
            hash = values.chain(named).chain(words).fold(hash, u64::wrapping_add);
        }
        let texts =
            [self.label(task).filter(|_| is_plain), spec.cwd.as_deref()].map(Option::unwrap_or_default);
        texts.into_iter().chain(self.listed_outputs(task)).fold(hash, add)
    }
}

/// Writes a file for a command, and gives its path.
fn write(path: &Path, text: &str) -> Result<String, String> {
    std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(path.to_string_lossy().into())
}
