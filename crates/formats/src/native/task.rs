//! One entry of `tasks` or `edges`.

use std::ops::Range;

use serde::de::MapAccess;

use super::items::ItemsValue;
use super::shapes::{Checked, CommandValue, Strings, Varied, owned};
use super::table::{Fields, Table};
use crate::pipeline::{Check, Command, Items, Source, TaskSpec};
use crate::values::{Bytes, Count, Seconds, Text, Timeout};

const KEYS: &[&str] = &[
    "name",
    "cost",
    "after",
    "cores",
    "memory",
    "resident",
    "type",
    "run",
    "each",
    "inputs",
    "outputs",
    "env",
    "cwd",
    "timeout",
    "retries",
    "deps",
    "temp",
    "keep",
    "shell",
    "prefix",
    "check",
    "resources",
    "slurm",
    "gpus",
];

/// Which of a task's keys were given.
#[derive(Clone, Copy, Default)]
pub(super) struct Given(u32);

impl Given {
    fn add(&mut self, key: &str) {
        self.0 |= KEYS.iter().position(|&known| known == key).map_or(0, |at| 1 << at);
    }

    /// The keys that are here and not in `other`.
    pub(super) fn beyond(self, other: Self) -> impl Iterator<Item = &'static str> {
        (0..KEYS.len()).filter(move |at| self.0 & !other.0 & 1 << at != 0).map(|at| KEYS[at])
    }
}

#[derive(Default)]
pub(super) struct TaskRow<'de> {
    pub name: Text<'de>,
    pub task_type: Option<Text<'de>>,
    pub after: Vec<Text<'de>>,
    pub cost: Option<Varied<'de, Seconds>>,
    pub cores: Option<Varied<'de, Count>>,
    pub memory: Option<Varied<'de, Bytes>>,
    pub resident: Bytes,
    /// The keys that only pipelines have, if any was given.
    pub pipeline: Option<Box<TaskSpec>>,
    pub given: Given,
}

impl<'de> Fields<'de> for TaskRow<'de> {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = KEYS;
    const REQUIRED: usize = 1;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        self.given.add(key);
        match key {
            "name" => self.name = map.next_value()?,
            "cost" => self.cost = Some(map.next_value()?),
            "after" => self.after = map.next_value::<Strings<'de>>()?.into_vec(),
            "cores" => self.cores = Some(map.next_value()?),
            "memory" => {
                let (stated, is_auto) = map.next_value_seed(Checked(super::gpus::memory))?;
                self.memory = Some(stated);
                if is_auto {
                    self.pipeline.get_or_insert_default().extras.get_or_insert_default().auto_gpu_memory =
                        true;
                }
            }
            "resident" => self.resident = map.next_value()?,
            "type" => self.task_type = map.next_value()?,
            _ => read_pipeline_key(self.pipeline.get_or_insert_default(), key, map)?,
        }
        Ok(())
    }

    fn label(&self) -> Option<String> {
        self.name.quoted()
    }
}

/// A task of a graph, which must hold a core. In a pipeline, one with `resources` need not.
#[derive(Default)]
pub(super) struct GraphRow<'de>(pub TaskRow<'de>);

impl<'de> Fields<'de> for GraphRow<'de> {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = KEYS;
    const REQUIRED: usize = 1;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "cores" => map.next_value_seed(Checked(some_cores)).map(|cores| self.0.cores = Some(cores)),
            _ => self.0.read(key, map),
        }
    }

    fn label(&self) -> Option<String> {
        self.0.label()
    }
}

fn some_cores(cores: Varied<'_, Count>) -> Result<Varied<'_, Count>, &'static str> {
    let none = cores.entries().any(|(kind, count)| count.0 == 0 && kind != Some("host"));
    if none { Err("it is 0, and must be above 0") } else { Ok(cores) }
}

/// `[defaults]`: any key of a task but its name.
#[derive(Default)]
pub(super) struct DefaultsRow<'de>(pub TaskRow<'de>);

impl<'de> Fields<'de> for DefaultsRow<'de> {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = KEYS.split_at(1).1;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        self.0.read(key, map)
    }
}

fn commands(run: Varied<'_, CommandValue>) -> Result<Vec<(String, Command)>, &'static str> {
    match run {
        Varied::Plain(command) => Ok(vec![("cpu".into(), command.0)]),
        Varied::Table(commands) if commands.is_empty() => Err("the table has no command"),
        Varied::Table(commands) => Ok(commands.into_iter().map(|(kind, run)| (kind.into(), run.0)).collect()),
    }
}

type Names = Vec<(String, Range<usize>)>;

/// All the paths, and the positions that each name stands for.
fn paths<'a>(value: Varied<'a, Strings<'a>>) -> (Vec<String>, Names) {
    let (mut paths, mut names) = (Vec::new(), Vec::new());
    match value {
        Varied::Plain(list) => paths = list.into(),
        Varied::Table(entries) => {
            for (name, list) in entries {
                let first = paths.len();
                paths.extend(Vec::from(list));
                names.push((name.into(), first..paths.len()));
            }
        }
    }
    (paths, names)
}

fn shell(words: Strings<'_>) -> Result<Vec<String>, &'static str> {
    match words {
        Strings::Many(words) if !words.is_empty() => Ok(owned(words)),
        _ => Err("expected a list such as [\"bash\", \"-c\"]; the command itself goes in `run`"),
    }
}

fn prefix(words: Strings<'_>) -> Result<Vec<String>, &'static str> {
    match words {
        Strings::One(word) if word.contains(' ') => Err("expected a list with one entry for each word"),
        words => Ok(words.into()),
    }
}

fn check(word: Text<'_>) -> Result<Check, &'static str> {
    match &*word.to_lowercase() {
        "content" => Ok(Check::Content),
        "time" => Ok(Check::Time),
        _ => Err("expected \"content\" or \"time\""),
    }
}

fn read_pipeline_key<'de, A: MapAccess<'de>>(
    task: &mut TaskSpec,
    key: &str,
    map: &mut A,
) -> Result<(), A::Error> {
    match key {
        "inputs" => {
            let names;
            (task.inputs, names) = paths(map.next_value()?);
            if !names.is_empty() {
                task.extras.get_or_insert_default().input_names = names;
            }
        }
        "outputs" => {
            let names;
            (task.outputs, names) = paths(map.next_value()?);
            if !names.is_empty() {
                task.extras.get_or_insert_default().output_names = names;
            }
        }
        "run" => task.run = map.next_value_seed(Checked(commands))?,
        "each" => match map.next_value::<ItemsValue>()?.0 {
            Items { source: Source::Plain(each), by, filter } if by.is_empty() && filter.is_empty() => {
                task.each = Some(each);
            }
            items => task.extras.get_or_insert_default().items = Some(items),
        },
        "env" => task.env = map.next_value_seed(Checked(Varied::<Text<'de>>::into_table))?,
        "cwd" => task.cwd = Some(map.next_value::<Text<'de>>()?.into()),
        "timeout" => task.timeout = Some(map.next_value::<Timeout>()?.0),
        "retries" => task.retries = map.next_value::<Count>()?.0,
        _ => {
            let extras = task.extras.get_or_insert_default();
            match key {
                "gpus" => extras.gpus = map.next_value::<Count>()?.0,
                "deps" => extras.deps = map.next_value::<Strings<'de>>()?.into(),
                "temp" => extras.temp = map.next_value::<Strings<'de>>()?.into(),
                "keep" => extras.keep = map.next_value::<Strings<'de>>()?.into(),
                "shell" => extras.shell = map.next_value_seed(Checked(shell))?,
                "prefix" => extras.prefix = map.next_value_seed(Checked(prefix))?,
                "slurm" => map.next_value_seed(Table(extras.slurm.insert(Default::default())))?,
                "check" => extras.check = Some(map.next_value_seed(Checked(check))?),
                _ => extras.resources = map.next_value_seed(Checked(Varied::<Count>::into_table))?,
            }
        }
    }
    Ok(())
}

impl From<TaskRow<'_>> for TaskSpec {
    fn from(row: TaskRow<'_>) -> Self {
        Self {
            name: row.name.into(),
            task_type: row.task_type.map(String::from),
            after: owned(row.after),
            cost: row.cost.map(Varied::into_owned),
            cores: row.cores.map(Varied::into_owned),
            memory: row.memory.map(Varied::into_owned),
            resident: row.resident.0,
            ..row.pipeline.map(|task| *task).unwrap_or_default()
        }
    }
}

#[derive(Default)]
pub(super) struct EdgeRow<'de> {
    pub from: Text<'de>,
    pub to: Text<'de>,
    pub bytes: Bytes,
}

impl<'de> Fields<'de> for EdgeRow<'de> {
    const WHAT: &'static str = "edge";
    const KEYS: &'static [&'static str] = &["from", "to", "bytes"];
    const REQUIRED: usize = 2;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "from" => self.from = map.next_value()?,
            "to" => self.to = map.next_value()?,
            _ => self.bytes = map.next_value()?,
        }
        Ok(())
    }

    fn label(&self) -> Option<String> {
        Some(format!("from {} to {}", self.from.quoted()?, self.to.quoted()?))
    }
}
