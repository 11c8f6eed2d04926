//! What a caller asks of a run.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use pipeline::Overrides;
use rerun::Selection;
use taskgraph::Machine;

use crate::engine::{Planner, Summary};
use crate::error::Result;
use crate::events::Event;
use crate::run::PipelineSource;
use crate::sites::SiteChoice;
use crate::source::Source;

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
    /// What answers other commands, if they can reach the run.
    pub helm: Option<&'a dyn Helm>,
}

/// Runs the engine on a source, with an observer.
pub type RunEngine<'a> = Box<dyn FnOnce(&mut dyn Source, &mut dyn FnMut(Event<'_>)) -> Result<Summary> + 'a>;

/// Stands between a pipeline and the engine, and may cancel and add tasks.
pub trait Helm: Debug {
    /// Hears that the run holds its folder, and has found nothing wrong.
    fn note_checked(&self);

    /// Has `run` see the source's tasks through.
    ///
    /// # Errors
    /// Those of `run`.
    fn steer(
        &self,
        source: &mut PipelineSource,
        options: &Options<'_>,
        observer: &mut dyn FnMut(Event<'_>),
        run: RunEngine<'_>,
    ) -> Result<Summary>;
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
