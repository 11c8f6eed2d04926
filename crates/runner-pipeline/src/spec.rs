//! The tasks of a file that has commands, as written: nothing is expanded or substituted here.

use std::ops::Range;

use crate::{Condition, CoreRange, Items, OpenNeed, Params, PerKind, SlurmOptions, SlurmSettings};

/// The names in a table of paths, each with its positions in the list of all.
pub type PathNames = Vec<(String, Range<usize>)>;

/// A JSON or TOML file in which some task has a command, fans out or names files.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pipeline {
    /// The tasks, in the file's order.
    pub tasks: Vec<TaskSpec>,
    /// The file's `edges`, whose names have not been looked up.
    pub edges: Vec<EdgeSpec>,
    /// The entries that were taken out of `tasks` because their `when` does not hold.
    pub skipped: Vec<TaskSpec>,
    /// `[params]`, and once overrides are applied, the settings files and `--set` over them.
    pub params: Params,
    /// The settings files, relative to the pipeline's folder. A later one overrides an earlier one.
    pub params_files: Vec<String>,
    /// `[items]`: sets of items, by name.
    pub items: Vec<(String, Items)>,
    /// `[resources]`: how many units there are of each limit.
    pub resources: Vec<(String, u32)>,
    /// `[slurm]`: how its tasks become batch jobs.
    pub slurm: SlurmSettings,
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
    /// The key `each`.
    pub items: Option<Items>,
    /// If `inputs` is a table: each name, with its positions in [`TaskSpec::inputs`].
    pub input_names: PathNames,
    /// The same for `outputs`.
    pub output_names: PathNames,
    /// Inputs that are left out of `{inputs}`.
    pub deps: Vec<String>,
    /// Outputs that are deleted once they have been read.
    pub temp: Vec<String>,
    /// Outputs that stay in place between attempts.
    pub keep: Vec<String>,
    /// Outputs that hold a JSON object, for the table of results.
    pub metrics: Vec<String>,
    /// How many of the last `outputs` are there only because `metrics` has them. A file never says.
    pub implied_outputs: usize,
    /// The words that a `run` line is put after; empty for bash.
    pub shell: Vec<String>,
    /// Words that are put before the shell or program.
    pub prefix: Vec<String>,
    /// What makes a file count as changed, if it says.
    pub check: Option<Check>,
    /// Whether its outputs may come from the cache, if it says.
    pub cache: Option<bool>,
    /// Whether what its command reads is traced, if it says.
    pub trace: Option<bool>,
    /// Patterns of paths, and variables such as `$TOKEN`, that do not count as read.
    pub ignore: Vec<String>,
    /// Those of its inputs and outputs that may be absent.
    pub optional: Vec<String>,
    /// The key `params`: the keys that its command reads from the settings files by itself.
    pub param_keys: Vec<String>,
    /// What must hold of the parameters for the entry to exist. The names lack `params.`.
    pub when: Vec<Condition>,
    /// The needs that placeholders give. Their own keys hold 1 until they are filled in.
    pub open_needs: Vec<OpenNeed>,
    /// What its batch jobs have in place of `[slurm]`'s options, or beside them.
    pub slurm: Option<SlurmOptions>,
    /// The cores on a CPU, if the plan is to choose them. [`TaskSpec::cores`] then has only other kinds.
    pub core_range: Option<CoreRange>,
    /// The share of its time on one core that more cores of its range do not shorten.
    pub serial: Option<f64>,
    /// Bytes held on a CPU for each core, besides its `memory`.
    pub memory_per_core: f64,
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

    /// Its rarer keys, to be changed.
    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// The items that it fans out over.
    pub fn each(&self) -> Option<&Items> {
        self.extras().items.as_ref()
    }

    /// The name under which its tasks share learned costs.
    pub fn type_name(&self) -> &str {
        self.task_type.as_deref().unwrap_or(&self.name)
    }

    /// Whether its files count as changed by their content, and not by their size or time.
    pub fn checks_content(&self) -> bool {
        self.extras().check != Some(Check::Time)
    }

    /// Whether its outputs may come from the cache.
    pub fn may_restore(&self) -> bool {
        self.extras().cache != Some(false)
    }

    /// Whether what its command reads is traced.
    pub fn is_traced(&self) -> bool {
        self.extras().trace != Some(false)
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

/// What a task runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// A line for the shell.
    Shell(String),
    /// A program and its arguments; never empty.
    Args(Vec<String>),
}
