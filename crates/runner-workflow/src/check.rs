//! Mistakes in one entry of the file, found before any work.

use pipeline::{Command, Source, TaskSpec};

use super::items::{Table, check_size, size};
use super::{Family, Place, Scope, Slot, Workflow, fans_out, suggestion};
use crate::error::{Error, Result};

/// The templates that a command is given: its own words, those before it, and the values of `env`.
pub fn command_texts(spec: &TaskSpec) -> impl Iterator<Item = &String> {
    let words = spec.run.iter().flat_map(|(_, command)| match command {
        Command::Shell(line) => std::slice::from_ref(line),
        Command::Args(args) => args,
    });
    words.chain(&spec.extras().prefix).chain(spec.env.iter().map(|(_, value)| value))
}

pub fn written(spec: &TaskSpec) -> impl Iterator<Item = &String> {
    spec.outputs.iter().chain(&spec.extras().temp).chain(&spec.extras().keep)
}

pub fn read(spec: &TaskSpec) -> impl Iterator<Item = &String> {
    spec.inputs.iter().chain(&spec.extras().deps)
}

/// Each template of an entry that may hold a placeholder, with its place.
pub fn templates(spec: &TaskSpec) -> impl Iterator<Item = (&String, Place)> {
    let at = |place| move |text| (text, place);
    ([&spec.name].into_iter().map(at(Place::Name)))
        .chain(command_texts(spec).map(at(Place::Command)))
        .chain(written(spec).chain(&spec.cwd).map(at(Place::Written)))
        .chain(read(spec).map(at(Place::Read)))
        .chain(spec.after.iter().map(at(Place::After)))
        .filter(|(text, _)| text.contains('{'))
}

/// An output's template with `[*]` and `[?]` as the characters themselves, unless it has a wildcard.
pub fn without_escapes(output: &str) -> Option<String> {
    let is_plain = !ledger::files::has_wildcard(&output.replace("[*]", "").replace("[?]", ""));
    is_plain.then(|| output.replace("[*]", "*").replace("[?]", "?"))
}

impl Workflow {
    /// Refuses more tasks than the limit before any is made, as far as the file itself tells.
    pub fn check_sizes(&self) -> Result<()> {
        let mut total = 0;
        for spec in &self.pipeline.tasks {
            let count = match spec.each() {
                Some(items) if items.by.is_empty() && items.filter.is_empty() => match &items.source {
                    Source::Named(name) => (self.pipeline.items.iter())
                        .find(|(known, set)| known == name && set.by.is_empty() && set.filter.is_empty())
                        .and_then(|(_, set)| size(&set.source)),
                    source => size(source),
                },
                _ => None,
            };
            check_size(count.unwrap_or(1), total).map_err(|cause| Error::task(&spec.name, cause))?;
            total += count.unwrap_or(1);
        }
        Ok(())
    }

    pub fn check_spec(&mut self, family: &Family, spec: &TaskSpec) -> Result<(), String> {
        for (template, place) in templates(spec) {
            let is_path = matches!(place, Place::Read | Place::Written);
            for (slot, text) in (Scope { unknown: is_path, ..self.scope(family, place) }).slots(template) {
                self.check_slot(spec, slot, text, place).or_else(|cause| match slot {
                    Slot::Unknown(_) if !self.is_version_2() => {
                        let warning = format!("task `{}`: in `{template}`, {cause}", spec.name);
                        self.warnings.add("paths with braces that are no placeholder", warning);
                        Ok(())
                    }
                    Slot::Unknown(_) => {
                        Err(format!("in `{template}`, {cause}; {{{text}}} is the text itself"))
                    }
                    _ => Err(cause),
                })?;
            }
        }
        let has_wildcard =
            |output: &&String| ledger::files::has_wildcard(output) && without_escapes(output).is_none();
        if let Some(output) = written(spec).find(has_wildcard) {
            return Err(format!("the output `{output}` has a wildcard; name each file, or their folder"));
        }
        if read(spec).chain(written(spec)).any(String::is_empty) {
            return Err("a path in `inputs` or `outputs` is empty".into());
        }
        if let Some((name, _)) =
            spec.env.iter().find(|(name, _)| name.is_empty() || name.contains(['=', '\0']))
        {
            return Err(format!("{name:?} cannot be the name of an environment variable"));
        }
        if let Some(warning) = cores_warning(spec) {
            self.warnings.add("tasks with several `cores` of a GPU", warning);
        }
        self.check_resources(spec)
    }

    fn check_slot(&self, spec: &TaskSpec, slot: Slot<'_>, text: &str, place: Place) -> Result<(), String> {
        let named =
            |name: &str, key: &str, names: &[(String, _)]| match names.iter().any(|known| known.0 == name) {
                true => Ok(()),
                false => Err(format!(
                    "it has no {key} called `{name}`{}",
                    suggestion(name, names.iter().map(|n| &*n.0))
                )),
            };
        match slot {
            _ if slot.is_late() && place != Place::Command => {
                Err(format!("{text} works only in `run` and `env`"))
            }
            _ if slot.needs_item() && !fans_out(spec) && !matches!(place, Place::Read | Place::After) => {
                Err(format!("it uses {text} but has no `each`; add one, or write {{{text}}} for the text"))
            }
            Slot::Param(name) => self.check_param(name),
            Slot::Inputs(Some(name)) => named(name, "input", &spec.extras().input_names),
            Slot::Outputs(Some(name)) => named(name, "output", &spec.extras().output_names),
            Slot::Unknown(word) => Err(format!("{text} is no placeholder{}", self.meant(word))),
            _ => Ok(()),
        }
    }

    pub fn check_param(&self, name: &str) -> Result<(), String> {
        let known = self.pipeline.params.iter().map(|(name, _)| name);
        self.param(name)
            .map(drop)
            .ok_or_else(|| format!("there is no parameter `{name}`{}", suggestion(name, known)))
    }

    /// The placeholder that a word in braces was probably meant to be.
    fn meant(&self, word: &str) -> String {
        let name = word.rsplit('.').next().unwrap_or(word);
        let meant = match suggestion(word, ["item", "stem"].into_iter()) {
            _ if self.param(name).is_some() => format!("params.{name}"),
            _ if word.starts_with("params.") => return ", as the file has no [params]".into(),
            hint if !hint.is_empty() && !word.contains('.') => {
                if hint.contains("stem") { "stem" } else { "item" }.into()
            }
            _ if self.has_fields && !word.starts_with("item.") => format!("item.{name}"),
            _ if word.starts_with("item.") => {
                return ", as the task's items have no fields".into();
            }
            _ => "item".into(),
        };
        format!(" (did you mean {{{meant}}}?)")
    }

    fn check_resources(&self, spec: &TaskSpec) -> Result<(), String> {
        let (held, limits) = (&spec.extras().resources, &self.pipeline.resources);
        for (name, units) in held {
            let Some((_, limit)) = limits.iter().find(|(known, _)| known == name) else {
                let hint = suggestion(name, limits.iter().map(|(known, _)| known.as_str()));
                return Err(format!("neither [resources] nor --resource gives a limit for `{name}`{hint}"));
            };
            if units > limit {
                return Err(format!("it holds {units} of `{name}`, and the limit is {limit}"));
            }
        }
        match spec.holds_no_cores() && held.iter().all(|&(_, units)| units == 0) {
            true => Err("`cores` is 0, and must be above 0 unless the task holds `resources`".into()),
            false => Ok(()),
        }
    }

    /// Checks that the items have every field which they must fix themselves, filled in where a path needs it.
    pub fn check_fields(&self, family: &Family, table: &Table) -> Result<(), String> {
        for (template, place) in templates(&self.pipeline.tasks[family.spec as usize]) {
            for (slot, _) in self.scope(family, place).slots(template) {
                let Slot::Field(name) = slot else { continue };
                let column = match place {
                    Place::Read | Place::After if table.column(name).is_none() => continue,
                    _ => table.known_column(name)?,
                };
                if matches!(place, Place::Read | Place::Written) {
                    check_cells(table, column, template)?;
                }
            }
        }
        Ok(())
    }
}

pub fn check_cells(table: &Table, column: usize, path: &str) -> Result<(), String> {
    match table.items().find(|item| item.cells()[column].is_empty()) {
        Some(item) => {
            Err(format!("`{}` is empty in {}, and `{path}` needs it", table.fields[column], item.place()))
        }
        None => Ok(()),
    }
}

/// The warning for a task that seems to ask for several cards with `cores`.
fn cores_warning(spec: &TaskSpec) -> Option<String> {
    /// What `convert` writes, beside `host`, for a task that has a whole card.
    const ALL_SLOTS: u32 = 8;
    let cores = spec.cores.as_ref()?;
    let slots = *cores.entry(taskgraph::GPU)?;
    let is_converted = slots == ALL_SLOTS && cores.entry("host").is_some();
    (slots > 1 && spec.extras().gpus == 0 && !is_converted).then(|| {
        let name = &spec.name;
        format!("task `{name}`: `cores.gpu` counts slots of one card; for {slots} whole cards, write `gpus = {slots}`")
    })
}
