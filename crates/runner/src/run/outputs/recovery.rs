//! After a kill: old outputs come back, and what the attempts may have written is no longer trusted.

use super::set_aside::remove_empty_folders;
use super::{SetAside, survey};
use crate::error::{Error, Result};
use crate::files::{Files, Made, Maker, Observed, Origin, Stat};
use crate::state::Store;
use crate::state::ledger::Claim;
use crate::workflow::Warnings;

/// Settles the claims of every attempt that was not seen to end, whichever pipeline it belongs to.
/// Those of this pipeline's `adopted` tasks may yet be.
pub(crate) fn recover(
    store: &mut Store,
    files: &mut Files,
    adopted: &rustc_hash::FxHashSet<u64>,
    set_aside: &mut SetAside,
    warnings: &mut Warnings,
) -> Result<()> {
    for (maker, claims) in store.open_claims() {
        if maker.pipeline == store.layout.pipeline && adopted.contains(&maker.task) {
            continue;
        }
        for Claim { path, aside, .. } in &claims {
            if let Some(aside) = aside.as_ref().filter(|aside| Stat::at(&files.location(aside)).is_some()) {
                set_aside.bring_back(files, warnings, path, aside).map_err(Error::Invalid)?;
                files.links_changed();
            }
        }
        for claim in &claims {
            match &claim.aside {
                None => distrust(files, maker, claim),
                Some(aside) => remove_empty_parents(files, aside),
            }
        }
        store.release(maker);
        files.tick();
    }
    Ok(store.flush(files)?)
}

fn distrust(files: &mut Files, maker: Maker, claim: &Claim) {
    let output = files.path(&claim.path);
    for found in survey(files, output, Observed::at) {
        let stat = found.seen.stat;
        let is_as_before = match found.path == output {
            true => claim.before == Some(stat),
            false => claim.before.is_some() && found.seen.changed < claim.since,
        };
        if !is_as_before && files.made(found.file).is_none_or(|made| made.stamp.stat != stat) {
            files.set_made(found.path, Some(Made::unfinished(maker, Origin::Doubtful, stat)));
        }
    }
}

fn remove_empty_parents(files: &Files, aside: &str) {
    remove_empty_folders(files, aside);
    let parents = aside.rmatch_indices('/').map(|(at, _)| &aside[..at]);
    for parent in parents.take_while(|parent| parent.contains("set-aside")) {
        if std::fs::remove_dir(files.location(parent)).is_err() {
            break;
        }
    }
}
