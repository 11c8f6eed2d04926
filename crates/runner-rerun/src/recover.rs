//! Undoing what an earlier run left half done, where no run follows.

use ledger::files::Files;
use ledger::state::StoredState;
use outputs::Disposal;
use rustc_hash::FxHashSet;

use crate::error::Result;

/// Brings back the old outputs of attempts that are over, and gives what the user should hear. The tasks with the
/// keys in `adoptable` are left for a run to take up.
///
/// # Errors
/// A file cannot be moved, or the state cannot be written.
pub fn recover(mut stored: StoredState, mut files: Files, adoptable: &FxHashSet<u64>) -> Result<Vec<String>> {
    let mut disposal = Disposal::new(&stored, &files, &cache::Settings::default());
    outputs::recover(&mut stored, &mut files, &mut disposal, adoptable)?;
    disposal.warnings.sum_up();
    Ok(disposal.warnings.take())
}
