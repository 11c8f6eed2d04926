//! After a kill: old outputs come back, and what the attempts may have written is no longer trusted.

use ledger::files::{Files, Kind, Made, Maker, Origin, Stat};
use ledger::state::StoredState;
use ledger::state::ledger::Claim;
use rustc_hash::FxHashSet;

use super::{Disposal, edits, survey};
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
            if !claim.is_copy || must_undo_edit(files, disposal, maker, claim, aside, stored.last_run_ended) {
                disposal.bring_back(files, &claim.path, aside).map_err(Error::Invalid)?;
                files.links_changed();
            }
        }
        for claim in claims.iter().filter(|claim| claim.aside.is_none()) {
            if claim.is_copy {
                let copied =
                    FxHashSet::from_iter(claims.iter().filter(|it| it.aside.is_some()).map(|it| &*it.path));
                mark_edits(files, maker, claim, stored.last_run_ended, &copied);
            } else {
                distrust(files, maker, claim);
            }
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
fn must_undo_edit(
    files: &mut Files,
    disposal: &mut Disposal,
    maker: Maker,
    claim: &Claim,
    copy: &str,
    run_ended: u64,
) -> bool {
    let Some(stat) = Stat::at(&files.location(&claim.path)) else { return true };
    if Some(stat) == claim.before {
        disposal.delete_spare(files, copy);
        return false;
    }
    if stat.changed > run_ended {
        let why = "that is a copy from before an edit in place that was cut off; the file may be half edited";
        disposal.tell(&claim.path, copy, why);
        mark_edits(files, maker, claim, run_ended, &FxHashSet::default());
        return false;
    }
    true
}

/// Marks the files that a killed command may have edited, but for those that were `copied`. What has changed after
/// the run ended is the user's, if that end is known. After a power cut it is not.
fn mark_edits(files: &mut Files, maker: Maker, claim: &Claim, run_ended: u64, copied: &FxHashSet<&str>) {
    let output = files.path(&claim.path);
    let latest = if run_ended > claim.since { run_ended } else { u64::MAX };
    for found in survey(files, output) {
        let stat = found.seen.stat;
        if stat.kind == Kind::File
            && Some(stat) != claim.before
            && (claim.since..=latest).contains(&stat.changed)
            && !copied.contains(files.name(found.file))
        {
            edits::mark_half_edited(files, maker, found);
        }
    }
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
