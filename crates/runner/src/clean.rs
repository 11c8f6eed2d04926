//! Taking away what tasks made.

use std::path::{Path, PathBuf};

use ledger::state::{Access, StateLoader};
use pipeline::{Overrides, Pipeline};
use rerun::{Cleaned, Setup};

use crate::error::Result;
use crate::run;

/// What `clean` is to do.
#[derive(Clone, Debug, Default)]
pub struct CleanOptions {
    /// The tasks whose outputs go, and not those that they need. With none, all do, and leftovers too.
    pub targets: Vec<String>,
    /// Values in place of the file's.
    pub overrides: Overrides,
    /// Only list.
    pub dry_run: bool,
    /// Go on without the lock that keeps runs out of the folder.
    pub no_lock: bool,
}

/// Removes the outputs that tasks made and nobody changed.
///
/// # Errors
/// The pipeline or a target is wrong, a run holds the folder, or a file cannot be removed.
pub fn clean(
    pipeline: Pipeline,
    stored: StateLoader,
    options: &CleanOptions,
    warn: &mut dyn FnMut(&str),
) -> Result<Cleaned> {
    let access = Access::of(options.dry_run, options.no_lock);
    let setup = Setup { overrides: &options.overrides, access, cache: &cache::Settings::default() };
    let (mut work, _) = run::open(pipeline, stored, setup, None)?;
    work.assume_last_items()?;
    let cleaned = work.clean(&options.targets);
    work.end(false, false)?;
    work.take_warnings(true).iter().for_each(|text| warn(text));
    Ok(cleaned?)
}

/// The files in `set-aside/` that a run moved there for a while: the next run beside this pipeline brings them back.
///
/// # Errors
/// The stored state cannot be read.
pub fn awaited_files(pipeline_file: &Path) -> Result<Vec<PathBuf>> {
    let (stored, files) = StateLoader::of(pipeline_file).open(Access::Read)?;
    let claims = stored.open_claims().into_iter().flat_map(|(_, claims)| claims);
    Ok(claims.filter_map(|claim| claim.aside).map(|place| files.top().join(place)).collect())
}
