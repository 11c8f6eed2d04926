use std::fmt;

/// Why a task runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Every task was asked to.
    Forced,
    /// It was asked to by name.
    Redone,
    /// It has never been started.
    New,
    /// Its last attempt failed or was cut off.
    Unfinished,
    /// An earlier run meant to redo it.
    Due,
    /// It lists no outputs, so nothing shows that it is done.
    NoOutputs,
    /// Its command, parameters, environment, folder or list of outputs has changed.
    CommandChanged,
    /// An input was added, removed or changed.
    InputsChanged,
    /// This output does not exist.
    OutputMissing(String),
    /// This output is not as the task left it.
    OutputChanged(String),
    /// This output was last written by another task, or by none that is known.
    OutputNotOwn(String),
    /// Its outputs have lost data, as they can in a power cut.
    OutputCutShort,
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
    /// It waits for a Slurm job.
    Queued,
    /// A Slurm job has ended it, and no run has seen that.
    NotAdopted,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced => write!(f, "--force was given"),
            Self::Redone => write!(f, "--redo names it"),
            Self::New => write!(f, "it has not run before"),
            Self::Unfinished => write!(f, "its last attempt did not succeed"),
            Self::Due => write!(f, "an earlier run left it to be redone"),
            Self::NoOutputs => write!(f, "it has no outputs, so it always runs"),
            Self::CommandChanged => write!(f, "its command changed"),
            Self::InputsChanged => write!(f, "its inputs changed"),
            Self::OutputMissing(path) => write!(f, "its output `{path}` is missing"),
            Self::OutputChanged(path) => write!(f, "its output `{path}` has changed since it ran"),
            Self::OutputNotOwn(path) => write!(f, "its output `{path}` is not the one that it wrote"),
            Self::OutputCutShort => write!(f, "its output is shorter than it was written"),
            Self::After(task) => write!(f, "`{task}` runs before it"),
            Self::PerhapsAfter(task) => write!(f, "`{task}` runs before it, and may change its inputs"),
            Self::OlderThan(task) => write!(f, "`{task}` has run since it did"),
            Self::PredecessorGone => write!(f, "a task that it followed is gone"),
            Self::TempNeededBy(task) => write!(f, "`{task}` needs its temporary output"),
            Self::Queued => write!(f, "it waits in Slurm's queue"),
            Self::NotAdopted => write!(f, "it has ended under Slurm; a run with --slurm takes its result"),
            Self::ItemsUnknown(task) => write!(f, "its items are not known yet; they come from `{task}`"),
        }
    }
}
