use std::fmt;

/// Why a task is due.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Every task was asked to run.
    Forced,
    /// It was asked to by name.
    Redone,
    /// It has never been started.
    New,
    /// Its last attempt failed or was cut off.
    Unfinished,
    /// The user cancelled it.
    Cancelled,
    /// An earlier run meant to redo it.
    Due,
    /// It lists no outputs, so nothing shows that it is done.
    NoOutputs,
    /// Its command, environment, folder or list of outputs has changed.
    CommandChanged,
    /// A parameter, field or setting that it uses has another value.
    ValueChanged {
        /// Which.
        name: String,
        /// The old value and the new, unless they may be secrets.
        values: Option<(String, String)>,
    },
    /// A variable that its command names has another value.
    VariableChanged(String),
    /// This file that it reads has other content.
    FileChanged(String),
    /// It did not read this file, and would.
    FileAdded(String),
    /// It read this file, and would not.
    FileGone(String),
    /// This file changed while its command ran.
    Disturbed(String),
    /// Its inputs have changed in a way that has no name, such as their order.
    InputsChanged,
    /// This output does not exist.
    OutputMissing(String),
    /// This output is not as the task left it.
    OutputChanged(String),
    /// This output was last written by another task, or by none that is known.
    OutputNotOwn(String),
    /// This predecessor runs.
    After(String),
    /// This predecessor runs, and the task will only if that changes its inputs.
    PerhapsAfter(String),
    /// This predecessor has run since the task did.
    OlderThan(String),
    /// A task that it followed with no file between them is gone.
    PredecessorGone,
    /// This task is due, and reads a temporary file of its that is absent.
    TempNeededBy(String),
    /// It stands for items that are known once this task has ended.
    ItemsUnknown(String),
    /// It waits in a batch system's queue.
    Queued,
    /// A batch job has ended it, and no run has seen that.
    NotAdopted,
    /// An earlier run gave it to a batch job, which this one takes over.
    Adopted,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced => write!(f, "--force was given"),
            Self::Redone => write!(f, "--redo names it"),
            Self::New => write!(f, "it has not run before"),
            Self::Unfinished => write!(f, "its last attempt did not succeed"),
            Self::Cancelled => write!(f, "it was cancelled"),
            Self::Due => write!(f, "a run has marked it to be redone"),
            Self::NoOutputs => write!(f, "it has no outputs, so it always runs"),
            Self::CommandChanged => write!(f, "its command changed"),
            Self::ValueChanged { name, values: Some((was, is)) } => {
                write!(f, "`{name}` was {}, and is {}", shown(was), shown(is))
            }
            Self::ValueChanged { name, values: None } => write!(f, "`{name}` changed"),
            Self::VariableChanged(name) => write!(f, "`${name}` changed"),
            Self::FileChanged(path) => write!(f, "`{path}` changed"),
            Self::FileAdded(path) => write!(f, "`{path}` is new"),
            Self::FileGone(path) => write!(f, "`{path}` is gone"),
            Self::Disturbed(path) => write!(f, "`{path}` changed while it ran"),
            Self::InputsChanged => write!(f, "its inputs changed"),
            Self::OutputMissing(path) => write!(f, "its output `{path}` is missing"),
            Self::OutputChanged(path) => write!(f, "its output `{path}` has changed since it ran"),
            Self::OutputNotOwn(path) => write!(f, "its output `{path}` is not the one that it wrote"),
            Self::After(task) => write!(f, "`{task}` runs before it"),
            Self::PerhapsAfter(task) => write!(f, "`{task}` runs before it, and may change its inputs"),
            Self::OlderThan(task) => write!(f, "`{task}` has run since it did"),
            Self::PredecessorGone => write!(f, "a task that it followed is gone"),
            Self::TempNeededBy(task) => write!(f, "`{task}` needs its temporary output"),
            Self::Queued => write!(f, "it waits in Slurm's queue"),
            Self::Adopted => write!(f, "an earlier run submitted it"),
            Self::NotAdopted => write!(f, "it has ended under Slurm; a run with --slurm takes its result"),
            Self::ItemsUnknown(task) => write!(f, "its items are not known yet; they come from `{task}`"),
        }
    }
}

fn shown(value: &str) -> &str {
    if value.is_empty() { "empty" } else { value }
}
