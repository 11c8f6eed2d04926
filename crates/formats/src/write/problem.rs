//! A problem as JSON or TOML, one device, task or edge to a line.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::{Map, Value, json};
use taskgraph::{Problem, TaskId};

use crate::Format;

/// Writes a problem as JSON: plain numbers, one edge per pair, and costs only where a task can run.
///
/// `more` is empty, or has for each task in order the further keys to write, such as `run`.
///
/// # Errors
///
/// If `out` fails.
pub fn json(out: impl Write, problem: &Problem, more: &[Map<String, Value>]) -> io::Result<()> {
    write(out, Syntax::Json, problem, more)
}

/// Writes what [`json()`] does, as TOML.
///
/// # Errors
///
/// If `out` fails.
pub fn toml(out: impl Write, problem: &Problem, more: &[Map<String, Value>]) -> io::Result<()> {
    write(out, Syntax::Toml, problem, more)
}

fn write(out: impl Write, syntax: Syntax, problem: &Problem, more: &[Map<String, Value>]) -> io::Result<()> {
    let additions = (!more.is_empty()).then_some(&more as &dyn Additions);
    File { out: BufWriter::new(out), syntax }.write(problem, additions)
}

/// What a file has besides a problem.
#[doc(hidden)]
pub trait Additions {
    fn version(&self) -> u32 {
        1
    }

    fn at_top(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// A task's name in the file, if that is not the problem's.
    fn name(&self, _: TaskId) -> Option<&str> {
        None
    }

    fn add_to_task(&self, task: TaskId, entry: &mut Value);
}

impl Additions for &[Map<String, Value>] {
    fn add_to_task(&self, task: TaskId, entry: &mut Value) {
        for (key, value) in self.get(task.index()).into_iter().flatten() {
            entry[key] = value.clone();
        }
    }
}

#[doc(hidden)]
pub fn with_additions(
    out: impl Write,
    format: Format,
    problem: &Problem,
    additions: &dyn Additions,
) -> io::Result<()> {
    let syntax = match format {
        Format::Json => Syntax::Json,
        Format::Toml => Syntax::Toml,
        _ => return Err(io::Error::new(io::ErrorKind::InvalidInput, "a pipeline is JSON or TOML")),
    };
    File { out: BufWriter::new(out), syntax }.write(problem, Some(additions))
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
    fn write(mut self, problem: &Problem, additions: Option<&dyn Additions>) -> io::Result<()> {
        let (start, end) = match self.syntax {
            Syntax::Json => ("{\n  \"version\": ", "\n}\n"),
            Syntax::Toml => ("version = ", "\n"),
        };
        write!(self.out, "{start}{}", additions.map_or(1, Additions::version))?;
        let mut at_top = additions.map(Additions::at_top).unwrap_or_default();
        if problem.resources().len() > 0 {
            let limits = problem.resource_entries();
            match at_top.iter_mut().find(|(key, _)| *key == "resources") {
                Some((_, stated)) => limits.iter().for_each(|(name, units)| stated[name] = json!(units)),
                None => at_top.push(("resources", json!(limits))),
            }
        }
        for (key, value) in at_top {
            self.key(key)?;
            self.value(&value)?;
        }
        self.problem(problem, additions)?;
        self.out.write_all(end.as_bytes())?;
        self.out.flush()
    }

    fn problem(&mut self, problem: &Problem, additions: Option<&dyn Additions>) -> io::Result<()> {
        let name = |task| additions.and_then(|more| more.name(task)).unwrap_or(problem.task_name(task));
        let machine = serde_json::to_value(problem.machine())?;
        self.list("devices", problem.machine().devices())?;
        if let Some(network) = machine.get("network") {
            self.key("network")?;
            self.value(network)?;
        }
        if let Some(Value::Array(links)) = machine.get("links") {
            self.list("links", links)?;
        }
        if let Some(additions) = additions {
            let entries = problem.tasks().zip(problem.task_entries()).map(|(task, entry)| {
                let mut entry = json!(entry);
                additions.add_to_task(task, &mut entry);
                entry["name"] = json!(name(task));
                entry
            });
            self.list("tasks", entries)?;
        } else {
            self.list("tasks", problem.task_entries())?;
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
