//! What a map is asked to do, and what came of it.

use std::fmt;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use crate::{CommandLine, Error, Halt, Jobs};

/// A command to run for each item, in the current folder.
#[derive(Debug)]
pub struct Map {
    /// The command, and the sources of its items.
    pub line: CommandLine,
    /// How the sources are read.
    pub reading: Reading,
    /// How the commands run.
    pub running: Running,
    /// How what they print is passed on.
    pub printing: Printing,
    /// Skip the items that are done.
    pub resume: bool,
    /// Run an item even if `{stem}` or the like gives it the name of a result that an earlier item has.
    pub shared_names: bool,
    /// The folder that holds a record of each command.
    pub state: PathBuf,
}

/// How sources become the work of commands.
#[derive(Debug, Default)]
pub struct Reading {
    /// Items end in NUL, and not in a line break.
    pub null: bool,
    /// A regular expression that splits each item into columns.
    pub column_separator: Option<String>,
    /// The first item of each source names its columns. Every block begins with the first line.
    pub has_header: bool,
    /// How much one command gets.
    pub share: Share,
}

/// How much of the input one command gets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Share {
    /// One item.
    #[default]
    One,
    /// This many items. With 0, it runs for each item and is given none.
    Items {
        /// How many.
        count: usize,
        /// Whether the word around a placeholder is repeated for each.
        repeats_words: bool,
    },
    /// As many items as fit on a command line.
    Fitting,
    /// Whole lines up to this many bytes, on its standard input.
    Block(usize),
    /// This many lines, on its standard input.
    Lines(usize),
}

impl Share {
    pub(crate) fn is_piped(self) -> bool {
        matches!(self, Self::Block(_) | Self::Lines(_))
    }

    pub(crate) fn repeats_words(self) -> bool {
        matches!(self, Self::Fitting | Self::Items { repeats_words: true, .. })
    }
}

/// How commands run.
#[derive(Debug, Default)]
pub struct Running {
    /// How many at a time. By default, as many as there are CPUs for.
    pub jobs: Option<Jobs>,
    /// The CPU cores that each holds.
    pub cores: Option<NonZeroU32>,
    /// Whether each needs a GPU.
    pub on_gpu: bool,
    /// How many more attempts follow a failure.
    pub retries: u32,
    /// The seconds after which an attempt is stopped.
    pub timeout: Option<f64>,
    /// The time between asking a command to end and killing it.
    pub grace: Duration,
    /// The least time from the start of one item to that of the next.
    pub delay: Duration,
    /// When to start no more.
    pub halt: Halt,
    /// The part of the machine to use. Its `jobs` is ignored.
    pub hardware: runner::Hardware,
}

/// How the output of commands is passed on.
#[derive(Debug, Default)]
pub struct Printing {
    /// In the order of the items, and not as they end.
    pub keep_order: bool,
    /// Line by line, and not whole.
    pub by_line: bool,
    /// What to put before each line, with placeholders.
    pub tag: Option<String>,
    /// A file for a line about each command. With `+` before its name, it is added to.
    pub joblog: Option<PathBuf>,
}

/// Where a map writes. It does so from a thread of its own.
pub struct Sinks {
    /// For the commands' standard output.
    pub output: Box<dyn Write + Send>,
    /// For their standard error.
    pub errors: Box<dyn Write + Send>,
    /// For a JSON document with each item's result, in the order of the items.
    pub json: Option<Box<dyn Write + Send>>,
}

impl fmt::Debug for Sinks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sinks").finish_non_exhaustive()
    }
}

/// How many items ended in each way. Items that share a command count as one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// With status 0.
    pub succeeded: u64,
    /// After all their retries.
    pub failed: u64,
    /// Done by an earlier map.
    pub skipped: u64,
    /// Stopped while they ran.
    pub stopped: u64,
    /// Read, and never started.
    pub not_run: u64,
}

/// What came of a map.
#[derive(Debug)]
pub struct Outcome {
    /// How it ended.
    pub ending: runner::Ending,
    /// How its items did.
    pub counts: Counts,
    /// What ended it early, if that was neither a signal nor a command.
    pub error: Option<Error>,
}
