//! A pipeline whose items are spelt out, as JSON or TOML.

use std::io::{self, Write};
use std::ops::Range;

use formats::Format;
use formats::write::Additions;
use serde::Serialize;
use serde_json::{Value, json};
use taskgraph::{Problem, TaskId};

use crate::{Check, Command, PerKind, Pipeline, SlurmOptions, SlurmSettings, TaskSpec};

/// Writes a problem with the pipeline that it was made from, which has a task for each of the problem's.
///
/// # Errors
/// If `out` fails, or the format is neither JSON nor TOML.
pub fn write(out: impl Write, format: Format, problem: &Problem, pipeline: &Pipeline) -> io::Result<()> {
    formats::write::with_additions(out, format, problem, pipeline)
}

impl Additions for Pipeline {
    fn version(&self) -> u32 {
        2
    }

    fn at_top(&self) -> Vec<(&'static str, Value)> {
        let mut keys =
            vec![("params_files", list(&self.params_files)), ("resources", json!(table(&self.resources)))];
        if self.slurm != SlurmSettings::default() {
            let mut slurm = slurm_options(&self.slurm.options);
            slurm.insert("pack".into(), json!(self.slurm.pack));
            slurm.insert("max_jobs".into(), json!(self.slurm.max_jobs));
            keys.push(("slurm", Value::Object(slurm)));
        }
        keys.retain(|(_, value)| !value.is_null());
        keys
    }

    fn name(&self, task: TaskId) -> Option<&str> {
        self.tasks.get(task.index()).map(|spec| spec.name.as_str())
    }

    fn add_to_task(&self, task: TaskId, entry: &mut Value) {
        if let Some(spec) = self.tasks.get(task.index()) {
            add_command(entry, spec);
        }
    }
}

fn add_command(entry: &mut Value, task: &TaskSpec) {
    let command = |command: &Command| match command {
        Command::Shell(line) => json!(line),
        Command::Args(args) => json!(args),
    };
    let run = match &task.run[..] {
        [] => Value::Null,
        [(kind, only)] if kind == "cpu" => command(only),
        several => several.iter().map(|(kind, each)| (kind, command(each))).collect(),
    };
    let extras = task.extras();
    let check = extras.check.map(|check| if check == Check::Time { "time" } else { "content" });
    let keys = [
        ("run", run),
        ("inputs", paths(&task.inputs, &extras.input_names)),
        ("outputs", paths(&task.outputs, &extras.output_names)),
        ("deps", list(&extras.deps)),
        ("temp", list(&extras.temp)),
        ("keep", list(&extras.keep)),
        ("metrics", list(&extras.metrics)),
        ("optional", list(&extras.optional)),
        ("params", list(&extras.param_keys)),
        ("ignore", list(&extras.ignore)),
        ("cache", json!(extras.cache)),
        ("trace", json!(extras.trace)),
        ("shell", list(&extras.shell)),
        ("prefix", list(&extras.prefix)),
        ("check", json!(check)),
        ("gpus", json!((extras.gpus > 0).then_some(extras.gpus))),
        ("slurm", json!(extras.slurm.as_ref().map(slurm_options))),
        ("env", json!(table(&task.env))),
        ("cwd", json!(task.cwd)),
        ("timeout", json!(task.timeout)),
        ("retries", json!((task.retries > 0).then_some(task.retries))),
    ];
    keys.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| entry[key] = value);

    // The problem has what the plan expects such a task to hold, which is not to be frozen.
    if extras.auto_gpu_memory {
        if entry["memory"].is_number() {
            entry["memory"] = json!({ "cpu": entry["memory"] });
        }
        entry["memory"]["gpu"] = json!("auto");
    }

    for (name, units) in &extras.resources {
        entry["resources"][name] = json!(units);
    }
    // The problem leaves out a share of 0, but a command that states none is assumed to have some.
    if entry["cores"].get("min").is_some() && entry.get("serial").is_none() {
        entry["serial"] = json!(0.0);
    }
    restore_cores(entry, task);
}

/// The problem has the cores that fit its machine, and leaves out a `host` of 0, though a command's default is 1.
/// A range stays as the problem has it, so that both have the same plans.
fn restore_cores(entry: &mut Value, task: &TaskSpec) {
    let mut cores = match entry["cores"].take() {
        Value::Object(table) => table,
        Value::Null => Default::default(),
        plain => [("cpu".into(), plain)].into_iter().collect(),
    };
    let stated = match &task.cores {
        Some(PerKind::Plain(count)) => vec![("cpu", *count)],
        Some(PerKind::Table(counts)) => counts.iter().map(|(kind, count)| (&**kind, *count)).collect(),
        None => Vec::new(),
    };
    for (kind, count) in stated {
        if count == 0 || (["cpu", "host"].contains(&kind) && (count > 1 || cores.contains_key(kind))) {
            cores.insert(kind.into(), json!(count));
        }
    }
    let Value::Object(entry) = entry else { return };
    match (cores.len(), cores.get("cpu")) {
        (0, _) => entry.shift_remove("cores"),
        (1, Some(plain)) => entry.insert("cores".into(), plain.clone()),
        _ => entry.insert("cores".into(), cores.into()),
    };
}

fn list(texts: &[String]) -> Value {
    json!((!texts.is_empty()).then_some(texts))
}

fn table(entries: &[(String, impl Serialize)]) -> Option<Value> {
    (!entries.is_empty()).then(|| entries.iter().map(|(name, value)| (name, json!(value))).collect())
}

fn paths(paths: &[String], names: &[(String, Range<usize>)]) -> Value {
    let named: Vec<_> = names.iter().map(|(name, at)| (name.clone(), paths.get(at.clone()))).collect();
    table(&named).unwrap_or_else(|| list(paths))
}

fn slurm_options(options: &SlurmOptions) -> serde_json::Map<String, Value> {
    fn by_kind<T: serde::Serialize>(value: Option<&PerKind<T>>) -> Value {
        match value {
            None => Value::Null,
            Some(PerKind::Plain(value)) => json!(value),
            Some(PerKind::Table(entries)) => {
                entries.iter().map(|(kind, value)| (kind, json!(value))).collect()
            }
        }
    }
    let entries = [
        ("account", json!(options.account)),
        ("partition", by_kind(options.partition.as_ref())),
        ("flags", by_kind(options.flags.as_ref())),
        ("time", json!(options.time)),
    ];
    entries
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.into(), value))
        .collect()
}
