//! Mistakes in the entries of the file, found before any work.

use ledger::files::has_wildcard;
use pipeline::{Items, PathNames, Pipeline, Source, TaskSpec};
use taskgraph::GPU;

use crate::error::{Error, Result};
use crate::fill::{Place, command_texts, read, templates, written};
use crate::items::{ItemSet, check_size, named, size};
use crate::tasks::Tasks;
use crate::template::{Scope, Slot};
use crate::{Warnings, Workflow, suggestion};

/// Refuses more tasks than the limit before any is made, as far as the file itself tells.
pub(crate) fn sizes(pipeline: &Pipeline) -> Result<()> {
    let is_whole = |items: &&Items| items.by.is_empty() && items.filter.is_empty();
    let mut total = 0;
    for spec in &pipeline.tasks {
        let count = spec.each().filter(is_whole).and_then(|items| match &items.source {
            Source::Named(name) => {
                size(&named(pipeline, name).ok().map(|set| set.1).filter(is_whole)?.source)
            }
            source => size(source),
        });
        check_size(count.unwrap_or(1), total).map_err(|cause| Error::task(&spec.name, cause))?;
        total += count.unwrap_or(1);
    }
    Ok(())
}

/// Checks the entry at a position, as it is written.
pub(crate) fn entry(tasks: &Tasks, position: usize, warnings: &mut Warnings) -> Result<(), String> {
    let spec = &tasks.pipeline.tasks[position];
    for (template, place) in templates(spec) {
        for (slot, text) in tasks.scope(position, place).slots(template) {
            if let Slot::Unknown(word) = slot {
                let hint = meant(tasks, word);
                return Err(format!(
                    "in `{template}`, {text} is no placeholder{hint}; {{{text}}} is the text itself"
                ));
            }
            placeholder(&tasks.pipeline, spec, slot, text, place)?;
        }
    }
    paths(spec)?;
    if let Some((name, _)) = spec.env.iter().find(|(name, _)| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(format!("{name:?} cannot be the name of an environment variable"));
    }
    if let Some(warning) = gpu_cores(spec) {
        warnings.add("tasks with several `cores` of a GPU", warning);
    }
    resources(&tasks.pipeline, spec)
}

fn placeholder(
    pipeline: &Pipeline,
    spec: &TaskSpec,
    slot: Slot<'_>,
    text: &str,
    place: Place,
) -> Result<(), String> {
    let named = |name: &str, key: &str, names: &PathNames| {
        if names.iter().any(|known| known.0 == name) {
            return Ok(());
        }
        Err(format!(
            "it has no {key} called `{name}`{}",
            suggestion(name, names.iter().map(|known| &*known.0))
        ))
    };
    let may_gather =
        matches!((slot, place), (_, Place::Read | Place::After) | (Slot::Field(_), Place::Command));
    match slot {
        _ if slot.is_late() && place != Place::Command => {
            Err(format!("{text} works only in `run` and `env`"))
        }
        _ if slot.needs_item() && spec.each().is_none() && !may_gather => {
            Err(format!("it uses {text} but has no `each`; add one, or write {{{text}}} for the text"))
        }
        Slot::Param(name) => {
            let value = pipeline.params.find(name)?;
            if value.words().is_none() {
                Err(format!("{text} holds a table; name one of its keys"))
            } else if value.text().is_none() && place != Place::Command {
                Err(format!("{text} is a list, and one value is needed here"))
            } else {
                Ok(())
            }
        }
        Slot::Inputs(Some(name)) => named(name, "input", &spec.extras().input_names),
        Slot::Outputs(Some(name)) => named(name, "output", &spec.extras().output_names),
        _ => Ok(()),
    }
}

/// The placeholder that a word in braces was probably meant to be.
fn meant(tasks: &Tasks, word: &str) -> String {
    let name = word.rsplit('.').next().unwrap_or(word);
    let near = suggestion(word, ["item", "stem"]);
    let meant = if tasks.pipeline.params.get(name).is_some() {
        format!("params.{name}")
    } else if word.starts_with("params.") {
        return ", as the file has no [params]".into();
    } else if word.starts_with("item.") {
        return ", as the task's items have no fields".into();
    } else if near.contains("stem") {
        "stem".into()
    } else if tasks.has_fields && (near.is_empty() || word.contains('.')) {
        format!("item.{name}")
    } else {
        "item".into()
    };
    format!(" (did you mean {{{meant}}}?)")
}

fn paths(spec: &TaskSpec) -> Result<(), String> {
    let is_pattern =
        |path: &&String| has_wildcard(path) && has_wildcard(&path.replace("[*]", "").replace("[?]", ""));
    if let Some(output) = written(spec).find(is_pattern) {
        return Err(format!("the output `{output}` has a wildcard; name each file, or their folder"));
    }
    let all = || read(spec).chain(written(spec)).map(String::as_str);
    if all().any(str::is_empty) {
        return Err("a path in `inputs` or `outputs` is empty".into());
    }
    match spec.extras().optional.iter().find(|optional| !all().any(|path| path == *optional)) {
        Some(path) => Err(format!(
            "`optional` has `{path}`, which is no input or output of it{}",
            suggestion(path, all())
        )),
        None => Ok(()),
    }
}

/// `cores.gpu` is easily taken for a number of cards.
fn gpu_cores(spec: &TaskSpec) -> Option<String> {
    /// What `convert` writes, beside `host`, for a task that has a whole card.
    const ALL_SLOTS: u32 = 8;
    let cores = spec.cores.as_ref()?;
    let slots = *cores.entry(GPU)?;
    let is_converted = slots == ALL_SLOTS && cores.entry("host").is_some();
    (slots > 1 && spec.extras().gpus == 0 && !is_converted).then(|| {
        let name = &spec.name;
        format!("task `{name}`: `cores.gpu` counts slots of one card; for {slots} whole cards, write `gpus = {slots}`")
    })
}

pub(crate) fn resources(pipeline: &Pipeline, spec: &TaskSpec) -> Result<(), String> {
    let held = &spec.extras().resources;
    for (name, units) in held {
        let Some((_, limit)) = pipeline.resources.iter().find(|(known, _)| known == name) else {
            let hint = suggestion(name, pipeline.resources.iter().map(|(known, _)| known.as_str()));
            return Err(format!("neither [resources] nor --resource gives a limit for `{name}`{hint}"));
        };
        if units > limit {
            return Err(format!("it holds {units} of `{name}`, and the limit is {limit}"));
        }
    }
    if spec.holds_no_cores() && held.iter().all(|&(_, units)| units == 0) {
        return Err("`cores` is 0, and must be above 0 unless the task holds `resources`".into());
    }
    Ok(())
}

/// Checks that the items have every field that cannot be gathered, and that what is used of them is text.
pub(crate) fn fields(tasks: &Tasks, position: usize, set: &ItemSet) -> Result<(), String> {
    let may_gather_in_command = tasks.entries[position].reads_fields;
    for (template, place) in templates(&tasks.pipeline.tasks[position]) {
        let may_gather =
            matches!(place, Place::Read | Place::After) || (place == Place::Command && may_gather_in_command);
        for (slot, _) in tasks.scope(position, place).slots(template) {
            match slot {
                Slot::Field(name) if !may_gather || set.items.column(name).is_some() => {
                    set.check_field(name)?
                }
                Slot::Item | Slot::Stem => set.items.check_labels().map_err(|error| error.to_string())?,
                _ => {}
            }
        }
    }
    Ok(())
}

/// Checks what shows only once every entry is fanned out.
pub(crate) fn whole(workflow: &mut Workflow) -> Result<()> {
    for name in &workflow.pipeline.clone().params_files {
        let path = workflow.path(name);
        if workflow.disk().is_written(path) && workflow.stand_ins().is_empty() {
            return Err(Error::Invalid(format!(
                "the settings file {name} is read before any work, so no task may write it"
            )));
        }
        let file = workflow.files.file(path);
        workflow.files.mark_named(file);
    }
    if !workflow.has_fields {
        return Ok(());
    }
    // Without fields of its own, a command may hold `{item.name}` as code. One of the pipeline's fields is no accident.
    let sets = Vec::from_iter(workflow.entries.iter().filter_map(|entry| entry.items.as_ref()));
    let scope = Scope { fields: true, ..Scope::default() };
    for (spec, entry) in workflow.pipeline.tasks.iter().zip(&workflow.entries) {
        let mut fields = command_texts(spec).chain([&spec.name]).flat_map(|text| scope.fields(text));
        if !entry.has_fields
            && !entry.reads_fields
            && let Some(field) = fields.find(|field| sets.iter().any(|set| set.rows.column(field).is_some()))
        {
            let cause = format!(
                "it uses {{item.{field}}}, but neither its `each` nor a field in its `inputs` gives it one"
            );
            return Err(Error::task(&spec.name, cause));
        }
    }
    Ok(())
}
