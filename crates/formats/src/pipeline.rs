//! The tasks of a file that has commands, as written: nothing is expanded or substituted here.

use std::ops::Range;

/// A JSON or TOML file in which some task has a command, fans out or names files.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pipeline {
    /// The tasks, in the file's order.
    pub tasks: Vec<TaskSpec>,
    /// The file's `edges`, whose names have not been looked up.
    pub edges: Vec<EdgeSpec>,
    /// Which rules its tasks run by.
    pub version: Version,
    /// `[params]`: names, and values as they were typed.
    pub params: Vec<(String, String)>,
    /// `[items]`: sets of items, by name.
    pub items: Vec<(String, Items)>,
    /// `[resources]`: how many units there are of each limit.
    pub resources: Vec<(String, u32)>,
    /// `[slurm]`: how its tasks become batch jobs.
    pub slurm: SlurmSettings,
}

/// The `version` of a pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Version {
    /// `version = 1`, or none.
    #[default]
    V1 = 1,
    /// `version = 2`.
    V2 = 2,
}

/// One entry of `tasks`, with `[defaults]` filled in. Numbers are finite and not negative, in seconds and bytes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskSpec {
    /// The name, which may hold placeholders.
    pub name: String,
    /// The key `type`: tasks of one type share learned costs.
    pub task_type: Option<String>,
    /// The tasks that must end first.
    pub after: Vec<String>,
    /// Seconds, for every device, or by device name or kind.
    pub cost: Option<PerKind<f64>>,
    /// Cores, for CPUs, or by kind and `host`.
    pub cores: Option<PerKind<u32>>,
    /// Bytes held while it runs, for every device, or by kind and `host`.
    pub memory: Option<PerKind<f64>>,
    /// Bytes held on its device for the whole run.
    pub resident: f64,
    /// The command for each kind of device. A plain command is listed under `cpu`.
    pub run: Vec<(String, Command)>,
    /// The items that it fans out over, unless [`Extras::items`] gives them.
    pub each: Option<Each>,
    /// The files that it reads.
    pub inputs: Vec<String>,
    /// The files that it writes.
    pub outputs: Vec<String>,
    /// Environment variables to set.
    pub env: Vec<(String, String)>,
    /// The folder to run in.
    pub cwd: Option<String>,
    /// Seconds after which an attempt is stopped; above zero.
    pub timeout: Option<f64>,
    /// How many more attempts follow a failure.
    pub retries: u32,
    /// The keys that most tasks of a large file lack, if it has any of them.
    pub extras: Option<Box<Extras>>,
}

/// The rarer keys of a task.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Extras {
    /// An `each` that is not an [`Each`].
    pub items: Option<Items>,
    /// If `inputs` is a table: each name, with its positions in [`TaskSpec::inputs`].
    pub input_names: Vec<(String, Range<usize>)>,
    /// The same for `outputs`.
    pub output_names: Vec<(String, Range<usize>)>,
    /// Inputs that are left out of `{inputs}`.
    pub deps: Vec<String>,
    /// Outputs that are deleted once they have been read.
    pub temp: Vec<String>,
    /// Outputs that stay in place between attempts.
    pub keep: Vec<String>,
    /// The words that a `run` line is put after; empty for the version's own shell.
    pub shell: Vec<String>,
    /// Words that are put before the shell or program.
    pub prefix: Vec<String>,
    /// What makes a file count as changed, if not the version's own rule.
    pub check: Option<Check>,
    /// What its batch jobs have in place of `[slurm]`'s options, or beside them.
    pub slurm: Option<SlurmOptions>,
    /// How many whole cards of one host it holds; 0 if it does not say.
    pub gpus: u32,
    /// Whether its command on a GPU shares the card as far as measurements allow: `memory = { gpu = "auto" }`.
    pub auto_gpu_memory: bool,
    /// The units that it holds of each limit.
    pub resources: Vec<(String, u32)>,
}

/// What makes a file count as changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// Other bytes.
    Content,
    /// Another size or modification time.
    Time,
}

impl TaskSpec {
    /// A task with this name and no other key.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Its rarer keys, which are empty if it has none.
    pub fn extras(&self) -> &Extras {
        static NONE: std::sync::LazyLock<Extras> = std::sync::LazyLock::new(Extras::default);
        self.extras.as_deref().unwrap_or_else(|| &NONE)
    }
}

/// One entry of `edges`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct EdgeSpec {
    /// The task that ends first.
    pub from: String,
    /// The task that waits for it.
    pub to: String,
    /// The data passed.
    pub bytes: f64,
}

/// A value that is written once, or as a table.
#[derive(Clone, Debug, PartialEq)]
pub enum PerKind<T> {
    /// A single value.
    Plain(T),
    /// Values under distinct keys.
    Table(Vec<(String, T)>),
}

impl<T> PerKind<T> {
    /// The table's value under this key. A plain value has no keys.
    pub fn entry(&self, key: &str) -> Option<&T> {
        match self {
            Self::Plain(_) => None,
            Self::Table(entries) => entries.iter().find(|(known, _)| known == key).map(|(_, value)| value),
        }
    }
}

/// What a task runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// A line for the shell.
    Shell(String),
    /// A program and its arguments; never empty.
    Args(Vec<String>),
}

/// The items that a task fans out over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Each {
    /// `each = ["a", "b", 3]`; numbers are kept as text.
    List(Vec<String>),
    /// `each = { from = 1, to = 10, step = 3 }`.
    Range {
        /// The first item.
        from: i64,
        /// The highest item allowed, itself included; not below `from`.
        to: i64,
        /// The distance between items; at least 1.
        step: u64,
    },
    /// `each = "videos/*.mp4"`.
    Glob(String),
}

/// A set of items, which may have fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Items {
    /// Where they come from.
    pub source: Source,
    /// The key `by`: if not empty, there is one item for each distinct value of these fields.
    pub by: Vec<String>,
    /// The key `where`: fields, each with the values that it may have.
    pub filter: Vec<(String, Vec<String>)>,
}

impl From<Source> for Items {
    fn from(source: Source) -> Self {
        Self { source, by: Vec::new(), filter: Vec::new() }
    }
}

/// Where a set of items comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A list, range or pattern, whose items have no fields.
    Plain(Each),
    /// `{ csv = "samples.csv" }`.
    Sheet(String),
    /// `{ grid = { lr = [0.1, 0.01] } }`: each field with a list or a range.
    Grid(Vec<(String, Each)>),
    /// `[{ sample = "a" }, { sample = "b" }]`.
    Tables(Vec<Vec<(String, String)>>),
    /// `{ match = "reads/{sample}.fq" }`.
    Match(String),
    /// `{ items = "samples" }`: a set of [`Pipeline::items`].
    Named(String),
}

/// The `[slurm]` table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SlurmSettings {
    /// What holds for every task that does not say otherwise.
    pub options: SlurmOptions,
    /// How many seconds of short tasks go into one job.
    pub pack: f64,
    /// The most jobs that are pending or running at once; at least 1.
    pub max_jobs: u32,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { options: SlurmOptions::default(), pack: 600.0, max_jobs: 200 }
    }
}

/// The keys of `[slurm]` that a task's own `slurm` may have too.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SlurmOptions {
    /// The account to charge.
    pub account: Option<String>,
    /// The partition, for every kind of device or by kind.
    pub partition: Option<PerKind<String>>,
    /// More arguments for `sbatch`, for every kind of device or by kind.
    pub flags: Option<PerKind<Vec<String>>>,
    /// The seconds that one task may take; above zero.
    pub time: Option<f64>,
}

impl SlurmOptions {
    /// The partition for a kind of device.
    pub fn partition_for(&self, kind: &str) -> Option<&str> {
        Self::for_kind(self.partition.as_ref(), kind).map(String::as_str)
    }

    /// The flags for a kind of device.
    pub fn flags_for(&self, kind: &str) -> &[String] {
        Self::for_kind(self.flags.as_ref(), kind).map_or(&[], Vec::as_slice)
    }

    fn for_kind<'a, T>(value: Option<&'a PerKind<T>>, kind: &str) -> Option<&'a T> {
        match value? {
            PerKind::Plain(value) => Some(value),
            table => table.entry(kind),
        }
    }
}
