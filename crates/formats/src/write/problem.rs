//! A problem as JSON or TOML, one device, task or edge to a line.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use serde::Serialize;
use serde_json::{Value, json};
use taskgraph::{Problem, TaskId};

use crate::Format;
use crate::pipeline::{Check, Command, PerKind, Pipeline, SlurmOptions, SlurmSettings, TaskSpec};

/// Writes a problem as JSON: plain numbers, one edge per pair, and costs only where a task can run.
///
/// `commands` is empty, or has an entry for each task in order, whose `run`, `inputs`, `outputs`
/// and other keys of a pipeline are written too.
///
/// # Errors
///
/// If `out` fails.
pub fn json(out: impl Write, problem: &Problem, commands: &[TaskSpec]) -> io::Result<()> {
    File { out: BufWriter::new(out), syntax: Syntax::Json }.write(problem, commands, None)
}

/// Writes what [`json()`] does, as TOML.
///
/// # Errors
///
/// If `out` fails.
pub fn toml(out: impl Write, problem: &Problem, commands: &[TaskSpec]) -> io::Result<()> {
    File { out: BufWriter::new(out), syntax: Syntax::Toml }.write(problem, commands, None)
}

/// Writes a problem with the pipeline that it was made from, which has a task for each of the problem's.
///
/// The pipeline gives the version, the resources and the tasks' names.
///
/// # Errors
///
/// If `out` fails, or the format is neither JSON nor TOML.
pub fn pipeline(out: impl Write, format: Format, problem: &Problem, pipeline: &Pipeline) -> io::Result<()> {
    let syntax = match format {
        Format::Json => Syntax::Json,
        Format::Toml => Syntax::Toml,
        _ => return Err(io::Error::new(io::ErrorKind::InvalidInput, "a pipeline is JSON or TOML")),
    };
    File { out: BufWriter::new(out), syntax }.write(problem, &pipeline.tasks, Some(pipeline))
}

#[derive(Clone, Copy)]
enum Syntax {
    Json,
    Toml,
}

struct File<W: Write> {
    out: BufWriter<W>,
    syntax: Syntax,
}

#[derive(Serialize)]
struct Edge<'a> {
    from: &'a str,
    to: &'a str,
    bytes: f64,
}

impl<W: Write> File<W> {
    fn write(mut self, problem: &Problem, commands: &[TaskSpec], whole: Option<&Pipeline>) -> io::Result<()> {
        let (start, end) = match self.syntax {
            Syntax::Json => ("{\n  \"version\": ", "\n}\n"),
            Syntax::Toml => ("version = ", "\n"),
        };
        write!(self.out, "{start}{}", whole.map_or(1, |pipeline| pipeline.version as u32))?;
        if let Some(limits) = whole.and_then(|pipeline| table(&pipeline.resources)) {
            self.key("resources")?;
            self.value(&limits)?;
        }
        if let Some(slurm) =
            whole.map(|pipeline| &pipeline.slurm).filter(|slurm| **slurm != SlurmSettings::default())
        {
            let mut table = slurm_options(&slurm.options);
            table.extend([("pack".into(), json!(slurm.pack)), ("max_jobs".into(), json!(slurm.max_jobs))]);
            self.key("slurm")?;
            self.value(&Value::Object(table))?;
        }
        let renamed = whole.map_or(&[][..], |pipeline| &pipeline.tasks);
        let name =
            |task: TaskId| renamed.get(task.index()).map_or(problem.task_name(task), |spec| &spec.name);
        self.problem(problem, commands, name)?;
        self.out.write_all(end.as_bytes())?;
        self.out.flush()
    }

    fn problem<'a>(
        &mut self,
        problem: &Problem,
        commands: &[TaskSpec],
        name: impl Fn(TaskId) -> &'a str,
    ) -> io::Result<()> {
        let machine = serde_json::to_value(problem.machine())?;
        self.list("devices", problem.machine().devices())?;
        if let Some(network) = machine.get("network") {
            self.key("network")?;
            self.value(network)?;
        }
        if let Some(Value::Array(links)) = machine.get("links") {
            self.list("links", links)?;
        }
        if commands.is_empty() {
            self.list("tasks", problem.task_entries())?;
        } else {
            let entries = problem.tasks().zip(problem.task_entries()).map(|(task, entry)| {
                let mut entry = with_command(json!(entry), commands.get(task.index()));
                entry["name"] = json!(name(task));
                entry
            });
            self.list("tasks", entries)?;
        }
        self.list(
            "edges",
            problem.edges().map(|(from, to, bytes)| Edge { from: name(from), to: name(to), bytes }),
        )
    }

    fn key(&mut self, key: &str) -> io::Result<()> {
        match self.syntax {
            Syntax::Json => write!(self.out, ",\n  \"{key}\": "),
            Syntax::Toml => write!(self.out, "\n\n{key} = "),
        }
    }

    fn value(&mut self, value: &impl Serialize) -> io::Result<()> {
        match self.syntax {
            Syntax::Json => Ok(serde_json::to_writer(&mut self.out, value)?),
            Syntax::Toml => write!(self.out, "{}", ::toml::Value::try_from(value).map_err(io::Error::other)?),
        }
    }

    fn list(&mut self, key: &str, rows: impl IntoIterator<Item: Serialize>) -> io::Result<()> {
        let indent = match self.syntax {
            Syntax::Json => "  ",
            Syntax::Toml => "",
        };
        self.key(key)?;
        let mut before = "[";
        for row in rows {
            write!(self.out, "{before}\n{indent}  ")?;
            self.value(&row)?;
            before = ",";
        }
        if before == "[" { self.out.write_all(b"[]") } else { write!(self.out, "\n{indent}]") }
    }
}

fn with_command(mut entry: Value, task: Option<&TaskSpec>) -> Value {
    let Some(task) = task else { return entry };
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
        ("shell", list(&extras.shell)),
        ("prefix", list(&extras.prefix)),
        ("check", json!(check)),
        ("gpus", json!((extras.gpus > 0).then_some(extras.gpus))),
        ("resources", json!(table(&extras.resources))),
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

    // A command takes a core unless it says otherwise, so a stated 0 must stay.
    let none_on = match &task.cores {
        Some(PerKind::Plain(0)) => vec!["cpu"],
        Some(PerKind::Table(cores)) => cores.iter().filter(|on| on.1 == 0).map(|on| &*on.0).collect(),
        _ => Vec::new(),
    };
    for kind in none_on {
        if entry["cores"].is_number() {
            entry["cores"] = json!({ "cpu": entry["cores"] });
        }
        entry["cores"][kind] = json!(0);
    }
    entry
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
