//! The files and variables that a command names.
//!
//! This reads shell lines well enough to find them, and never fails. A word too many is harmless unless it
//! happens to be a file, so in doubt a word counts.

mod commands;
mod lexer;
#[cfg(test)]
mod tests;
mod variables;

use self::commands::Reader;

/// What a task's commands name. Each list is sorted and has no repeats. Paths are relative to the folder that
/// the command starts in, or absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mentions {
    /// Words that may be files that it reads.
    pub words: Vec<String>,
    /// The targets of its redirections and of `tee`.
    pub written: Vec<String>,
    /// The variables that it takes from its environment, less those that only describe the login or the job.
    pub variables: Vec<String>,
}

impl Mentions {
    /// Adds a line for a shell like `sh`.
    pub fn add_line(&mut self, line: &str) {
        Reader::new(self).read_line(line);
        self.sort();
    }

    /// Adds a program with its arguments.
    pub fn add_args(&mut self, args: &[impl AsRef<str>]) {
        Reader::new(self).read_command(args.iter().map(|arg| arg.as_ref().into()).collect());
        self.sort();
    }

    fn sort(&mut self) {
        for list in [&mut self.words, &mut self.written, &mut self.variables] {
            list.sort_unstable();
            list.dedup();
        }
    }
}
