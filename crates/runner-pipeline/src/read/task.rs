//! One entry of `tasks`, and `[defaults]`.

use formats::syntax::{
    Bytes, Checked, Count, Fields, Quoted, Seconds, Share, Strings, Table, Text, Varied, owned,
};
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess};

use super::items::ItemsValue;
use super::{needs, values};
use crate::{Check, Command, Extras, PathNames, TaskSpec};

pub(super) const KEYS: &[&str] = &[
    "name",
    "cost",
    "after",
    "cores",
    "memory",
    "resident",
    "serial",
    "memory_per_core",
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
    "metrics",
    "optional",
    "when",
    "params",
    "shell",
    "prefix",
    "check",
    "cache",
    "trace",
    "ignore",
    "resources",
    "slurm",
    "gpus",
];

/// Which of a task's keys were given.
#[derive(Clone, Copy, Default)]
pub(super) struct Given(u64);

impl Given {
    fn add(&mut self, key: &str) {
        self.0 |= KEYS.iter().position(|&known| known == key).map_or(0, |at| 1 << at);
    }

    /// The keys that are here and not in `other`.
    fn beyond(self, other: Self) -> impl Iterator<Item = &'static str> {
        (0..KEYS.len()).filter(move |at| self.0 & !other.0 & 1 << at != 0).map(|at| KEYS[at])
    }
}

#[derive(Default)]
pub(super) struct TaskRow {
    pub spec: TaskSpec,
    pub given: Given,
}

impl<'de> Fields<'de> for TaskRow {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = KEYS;
    const REQUIRED: usize = 1;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        self.given.add(key);
        let task = &mut self.spec;
        match key {
            "name" => task.name = map.next_value::<Text<'de>>()?.into(),
            "cost" => task.cost = Some(map.next_value::<Varied<'de, Seconds>>()?.into()),
            "after" => task.after = map.next_value::<Strings<'de>>()?.into(),
            "cores" => needs::cores(task, map.next_value_seed(Checked(needs::split_range))?)
                .map_err(A::Error::custom)?,
            "memory" => needs::memory(task, map.next_value()?).map_err(A::Error::custom)?,
            "memory_per_core" => needs::memory_per_core(task, map.next_value()?).map_err(A::Error::custom)?,
            "timeout" => needs::timeout(task, map.next_value()?).map_err(A::Error::custom)?,
            "resident" => task.resident = map.next_value::<Bytes>()?.0,
            "type" => task.task_type = map.next_value::<Option<Text<'de>>>()?.map(String::from),
            "run" => task.run = map.next_value_seed(Checked(commands))?,
            "inputs" => {
                let names;
                (task.inputs, names) = paths(map.next_value()?);
                if !names.is_empty() {
                    task.extras_mut().input_names = names;
                }
            }
            "outputs" => {
                let names;
                (task.outputs, names) = paths(map.next_value()?);
                if !names.is_empty() {
                    task.extras_mut().output_names = names;
                }
            }
            "env" => task.env = map.next_value_seed(Checked(Varied::<Text<'de>>::into_table))?,
            "cwd" => task.cwd = Some(map.next_value::<Text<'de>>()?.into()),
            "retries" => task.retries = map.next_value::<Count>()?.0,
            _ => read_extra(task.extras_mut(), key, map)?,
        }
        Ok(())
    }

    fn label(&self) -> Option<String> {
        (!self.spec.name.is_empty()).then(|| Quoted(&self.spec.name).to_string())
    }
}

fn read_extra<'de, A: MapAccess<'de>>(extras: &mut Extras, key: &str, map: &mut A) -> Result<(), A::Error> {
    match key {
        "each" => extras.items = Some(map.next_value::<ItemsValue>()?.0),
        "gpus" => extras.gpus = map.next_value::<Count>()?.0,
        "serial" => extras.serial = Some(map.next_value::<Share>()?.0),
        "deps" => extras.deps = map.next_value::<Strings<'de>>()?.into(),
        "temp" => extras.temp = map.next_value::<Strings<'de>>()?.into(),
        "keep" => extras.keep = map.next_value::<Strings<'de>>()?.into(),
        "metrics" => extras.metrics = map.next_value::<Strings<'de>>()?.into(),
        "optional" => extras.optional = map.next_value::<Strings<'de>>()?.into(),
        "ignore" => extras.ignore = map.next_value::<Strings<'de>>()?.into(),
        "params" => extras.param_keys = map.next_value::<Strings<'de>>()?.into(),
        "when" => extras.when = map.next_value_seed(Checked(values::when))?,
        "shell" => extras.shell = map.next_value_seed(Checked(shell))?,
        "prefix" => extras.prefix = map.next_value_seed(Checked(prefix))?,
        "slurm" => map.next_value_seed(Table(extras.slurm.insert(Default::default())))?,
        "check" => extras.check = Some(map.next_value_seed(Checked(check))?),
        "cache" => extras.cache = Some(map.next_value()?),
        "trace" => extras.trace = Some(map.next_value()?),
        _ => extras.resources = map.next_value_seed(Checked(Varied::<Count>::into_table))?,
    }
    Ok(())
}

/// `[defaults]`: any key of a task but its name.
#[derive(Default)]
pub(super) struct DefaultsRow(TaskRow);

impl<'de> Fields<'de> for DefaultsRow {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = KEYS.split_at(1).1;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        self.0.read(key, map)
    }
}

impl DefaultsRow {
    /// Gives a task the keys that it lacks. `env`, `deps` and `ignore` add to its own.
    pub fn fill_in(&self, task: &mut TaskSpec, given: Given) {
        let defaults = &self.0.spec;
        for key in self.0.given.beyond(given) {
            inherit(task, defaults, key);
        }
        for (name, value) in &defaults.env {
            if task.env.iter().all(|(own, _)| own != name) {
                task.env.push((name.clone(), value.clone()));
            }
        }
        for dep in &defaults.extras().deps {
            add_once(&mut task.extras_mut().deps, dep);
        }
        for pattern in &defaults.extras().ignore {
            add_once(&mut task.extras_mut().ignore, pattern);
        }
    }
}

fn add_once(list: &mut Vec<String>, entry: &String) {
    if !list.contains(entry) {
        list.push(entry.clone());
    }
}

fn inherit(task: &mut TaskSpec, defaults: &TaskSpec, key: &str) {
    let extras = task.extras.get_or_insert_default();
    let from = defaults.extras();
    extras.open_needs.extend(from.open_needs.iter().filter(|open| open.need.key() == key).cloned());
    match key {
        "cost" => task.cost.clone_from(&defaults.cost),
        "after" => task.after.clone_from(&defaults.after),
        "cores" => {
            task.cores.clone_from(&defaults.cores);
            extras.core_range = from.core_range;
        }
        "serial" => extras.serial = from.serial,
        "memory_per_core" => extras.memory_per_core = from.memory_per_core,
        "memory" => {
            task.memory.clone_from(&defaults.memory);
            extras.auto_gpu_memory = from.auto_gpu_memory;
        }
        "gpus" => extras.gpus = from.gpus,
        "resident" => task.resident = defaults.resident,
        "type" => task.task_type.clone_from(&defaults.task_type),
        "run" => task.run.clone_from(&defaults.run),
        "each" => extras.items.clone_from(&from.items),
        "inputs" => {
            task.inputs.clone_from(&defaults.inputs);
            extras.input_names.clone_from(&from.input_names);
        }
        "outputs" => {
            task.outputs.clone_from(&defaults.outputs);
            extras.output_names.clone_from(&from.output_names);
        }
        "cwd" => task.cwd.clone_from(&defaults.cwd),
        "timeout" => task.timeout = defaults.timeout,
        "retries" => task.retries = defaults.retries,
        "temp" => extras.temp.clone_from(&from.temp),
        "keep" => extras.keep.clone_from(&from.keep),
        "metrics" => extras.metrics.clone_from(&from.metrics),
        "optional" => extras.optional.clone_from(&from.optional),
        "when" => extras.when.clone_from(&from.when),
        "params" => extras.param_keys.clone_from(&from.param_keys),
        "shell" => extras.shell.clone_from(&from.shell),
        "prefix" => extras.prefix.clone_from(&from.prefix),
        "slurm" => extras.slurm.clone_from(&from.slurm),
        "check" => extras.check = from.check,
        "cache" => extras.cache = from.cache,
        "trace" => extras.trace = from.trace,
        "resources" => extras.resources.clone_from(&from.resources),
        _ => {}
    }
}

/// A shell line or an argument list.
struct CommandValue(Command);

impl<'de> Deserialize<'de> for CommandValue {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Strings::deserialize(input)? {
            Strings::One(line) => Ok(Self(Command::Shell(line.into()))),
            Strings::Many(args) if args.is_empty() => Err(D::Error::custom("the list names no program")),
            Strings::Many(args) => Ok(Self(Command::Args(owned(args)))),
        }
    }
}

fn commands(run: Varied<'_, CommandValue>) -> Result<Vec<(String, Command)>, &'static str> {
    match run {
        Varied::Plain(command) => Ok(vec![("cpu".into(), command.0)]),
        Varied::Table(commands) if commands.is_empty() => Err("the table has no command"),
        Varied::Table(commands) => Ok(commands.into_iter().map(|(kind, run)| (kind.into(), run.0)).collect()),
    }
}

/// All the paths, and the positions that each name stands for.
fn paths<'a>(value: Varied<'a, Strings<'a>>) -> (Vec<String>, PathNames) {
    let mut paths = Vec::new();
    let mut names = Vec::new();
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
