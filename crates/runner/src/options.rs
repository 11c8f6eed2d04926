//! What a caller asks of a run.

use std::path::PathBuf;
use std::time::Duration;

use pipeline::Overrides;
use rerun::Selection;
use steering::{Join, Presence, Report};
use taskgraph::Machine;

use crate::engine::Planner;
use crate::outcome::Outcome;
use crate::sites::SiteChoice;

/// What to run, and how. The default runs all that is due on this machine.
#[derive(Debug, Default)]
pub struct Options<'a> {
    /// Which tasks are wanted, and which must run.
    pub selection: Selection,
    /// Values in place of the file's.
    pub overrides: Overrides,
    /// After a failure, go on with whatever does not depend on it.
    pub keep_going: bool,
    /// Take no lock, write nothing and run nothing.
    pub dry_run: bool,
    /// Record existing outputs as up to date, and run nothing.
    pub touch: bool,
    /// Go on without the lock that keeps other runs out of the folder.
    pub no_lock: bool,
    /// The shared cache, and the caches' size.
    pub cache: cache::Settings,
    /// The time between asking a command to end and killing it.
    pub grace: Duration,
    /// Where commands start.
    pub site: SiteChoice,
    /// The devices that the file or the user describes.
    pub described: Option<Machine>,
    /// How the first plan is made.
    pub planner: Planner<'a>,
    /// Whether the outcome is to have a picture, and what is needed to write it.
    pub picture: Option<PictureOptions>,
    /// How other commands reach the run, if they can.
    pub steering: Option<Steering<'a>>,
}

/// What a run needs to answer other commands.
#[derive(Clone, Copy, Debug)]
pub struct Steering<'a> {
    /// Where their requests arrive.
    pub presence: &'a Presence,
    /// What a run that has joined is to print of its outcome.
    pub report: fn(&Outcome) -> Report,
}

impl Options<'_> {
    /// What a run of the pipeline file with this name asks of one that holds its folder.
    pub fn to_join(&self, file: &str) -> Join {
        let own_options = [
            (self.selection.force, "--force"),
            (!self.selection.redo.is_empty(), "--redo"),
            (self.touch, "--touch"),
            (self.picture.is_some(), "a report"),
        ];
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        Join {
            file: file.into(),
            targets: self.selection.targets.clone(),
            params_files: self.overrides.params_files.iter().map(absolute).collect(),
            params: self.overrides.params.clone(),
            resources: self.overrides.resources.clone(),
            keep_going: self.keep_going,
            cluster: self.site.cluster(),
            cache: self.cache.shared.clone(),
            variables: steering::variable_hashes(),
            own_option: own_options.iter().find(|(is_given, _)| *is_given).map(|&(_, name)| name.into()),
            inside: std::env::var("HETSCHED_TASK").ok(),
        }
    }
}

/// What the caller will do with a picture of the run.
#[derive(Clone, Debug, Default)]
pub struct PictureOptions {
    /// The files that it will write. The pipeline must use none of them.
    pub files: Vec<PathBuf>,
    /// Whether it needs the tasks' commands and paths.
    pub with_commands: bool,
    /// The most tasks and edges that it can draw.
    pub limit: Option<(usize, usize)>,
}
