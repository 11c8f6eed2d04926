//! Outputs that a task edits in place. An edit that fails is undone from a copy. Where that cannot be, the ledger
//! marks the files as half edited, and no command edits them again until the user has.

use ledger::files::{Files, Kind, Made, Maker, Origin};
use ledger::state::ledger::Claim;
use manifest::Workspace;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Output;

use super::transaction::Copied;
use super::{Disposal, Found, Transaction};

/// Copying more before each attempt would hold up the run.
const MOST_COPIED_BYTES: u64 = 256 << 20;
const MOST_COPIED_FILES: usize = 1000;

fn regular(found: &[Found]) -> impl Iterator<Item = Found> + Clone {
    found.iter().copied().filter(|found| found.seen.stat.kind == Kind::File)
}

/// Refuses to edit what is as an edit that failed has left it.
pub(crate) fn refuse_half_edited(files: &Files, found: &[Found]) -> Result<(), String> {
    let is_as_left = |found: &Found| {
        let is_mark = |made: &Made| made.origin == Origin::Edited && made.success == 0;
        files.made(found.file).is_some_and(|made| is_mark(made) && made.stamp.stat.is_like(found.seen.stat))
    };
    let mut half_edited = regular(found).filter(is_as_left);
    let Some(first) = half_edited.next() else { return Ok(()) };
    let others = match half_edited.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Err(format!(
        "an attempt that did not succeed has left `{}`{others} half edited; put that right, or `touch` it to go on \
         from there",
        files.name(first.file)
    ))
}

pub(crate) fn mark_half_edited(files: &mut Files, maker: Maker, found: Found) {
    files.set_made(found.path, Some(Made::unfinished(maker, Origin::Edited, found.seen.stat)));
}

/// Copies what is `found` in an output, if that is not too much.
pub(crate) fn begin(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    output: Output,
    found: &[Found],
    transaction: &mut Transaction,
) {
    let maker = space.workflow.maker(task);
    let files = &mut space.workflow.files;
    let since = transaction.since;
    let mut claim = |files: &Files, found: Found, aside| {
        let path = files.name(found.file).to_owned();
        space.stored.claim(maker, Claim { path, before: Some(found.seen.stat), aside, is_copy: true, since });
    };
    let bytes: u64 = regular(found).map(|found| found.seen.stat.size).sum();
    let mut is_all_copied = bytes <= MOST_COPIED_BYTES && regular(found).count() <= MOST_COPIED_FILES;
    if is_all_copied {
        for found in regular(found) {
            let Ok(aside) = disposal.copy_out(files, found.file) else {
                is_all_copied = false;
                continue;
            };
            claim(files, found, Some(aside.clone()));
            transaction.copies.push(Copied { path: files.name(found.file).into(), aside });
        }
    }
    // A command goes on from its `keep` files as they are.
    if !is_all_copied && !output.is_kept {
        claim(files, found[0], None);
    }
}

/// The files that an attempt has changed or renamed, and of which there is no copy.
pub(crate) fn spoilt(files: &Files, found: &[Found], transaction: &Transaction) -> Vec<Found> {
    let copied = FxHashSet::from_iter(transaction.copies.iter().map(|copy| copy.path.as_str()));
    let is_spoilt = |&found: &Found| {
        !transaction.is_untouched(found)
            && !transaction.is_new(found)
            && !copied.contains(files.name(found.file))
    };
    regular(found).filter(is_spoilt).collect()
}
