//! After a kill: old outputs come back, and what the attempts may have written is no longer trusted.

use ledger::files::{Files, Made, Maker, Origin, Stat};
use ledger::state::StoredState;
use ledger::state::ledger::Claim;
use rustc_hash::FxHashSet;

use super::{Disposal, survey};
use crate::error::{Error, Result};

/// Settles the claims of every attempt that was not seen to end, whichever pipeline it belongs to.
/// Those of this pipeline's `adopted` tasks may yet be.
pub fn recover(
    stored: &mut StoredState,
    files: &mut Files,
    disposal: &mut Disposal,
    adopted: &FxHashSet<u64>,
) -> Result<()> {
    let mut places = Vec::new();
    for (maker, claims) in stored.open_claims() {
        if maker.pipeline == stored.layout.pipeline && adopted.contains(&maker.task) {
            continue;
        }
        for claim in &claims {
            let Some(aside) = &claim.aside else { continue };
            places.push(aside.clone());
            if Stat::at(&files.location(aside)).is_none() {
                continue;
            }
            if !claim.is_copy || must_undo_edit(files, disposal, claim, aside, stored.last_run_ended) {
                disposal.bring_back(files, &claim.path, aside).map_err(Error::Invalid)?;
                files.links_changed();
            }
        }
        for claim in claims.iter().filter(|claim| claim.aside.is_none()) {
            distrust(files, maker, claim);
        }
        stored.release(maker);
        files.tick();
    }
    for place in places {
        disposal.delete_empty_folders_around(files, &place);
    }
    Ok(stored.flush(files)?)
}

/// Whether a file that was being edited in place is as the killed command left it. If not, its copy is dealt with.
fn must_undo_edit(files: &Files, disposal: &mut Disposal, claim: &Claim, copy: &str, run_ended: u64) -> bool {
    let Some(stat) = Stat::at(&files.location(&claim.path)) else { return true };
    if Some(stat) == claim.before {
        disposal.delete_spare(files, copy);
        return false;
    }
    if stat.changed > run_ended {
        let why = "that is a copy from before an edit in place that was cut off; the file may be half edited";
        disposal.tell(&claim.path, copy, why);
        return false;
    }
    true
}

fn distrust(files: &mut Files, maker: Maker, claim: &Claim) {
    let output = files.path(&claim.path);
    for found in survey(files, output) {
        let stat = found.seen.stat;
        let is_as_before = if found.path == output {
            claim.before.is_some_and(|before| before.is_like(stat))
        } else {
            claim.before.is_some() && found.seen.changed < claim.since
        };
        if !is_as_before && files.made(found.file).is_none_or(|made| !made.stamp.stat.is_like(stat)) {
            files.set_made(found.path, Some(Made::unfinished(maker, Origin::Doubtful, stat)));
        }
    }
}
