//! A success in version 2 of the journal, whose files are in version 1 of the ledger.

use ledger::files::{FileId, Made, Origin, Stamp, Stat};
use ledger::state::old::SecondSuccess;
use taskgraph::TaskIndex;
use workflow::Output;

use super::digests::Digests;
use crate::Reason;
use manifest::Workspace;
use outputs::files_of_success;

/// Records the outputs of a success that still holds.
pub(super) fn migrate(
    space: &mut Workspace,
    task: TaskIndex,
    old: SecondSuccess,
    digests: &mut Digests,
    has_new_rules: bool,
) -> Result<(), Reason> {
    let key = space.workflow[task].key;
    let mut records = Vec::new();
    for output in space.workflow.outputs(task).to_vec() {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        for file in files_of_success(files, root, |made| made.success == old.serial && made.maker.task == key)
        {
            records.extend(new_record(space, file, output, digests, has_new_rules)?.map(|made| (file, made)));
        }
    }
    let by_time = digests.of(space, task, false).ok_or(Reason::InputsChanged)?;
    // The old rules left out the files in a folder that is the task's item.
    let is_same = [by_time.whole, by_time.without_item].contains(&old.by_time)
        || (old.by_content != 0
            && digests.of(space, task, true).is_some_and(|it| it.whole == old.by_content));
    if !is_same {
        return Err(Reason::InputsChanged);
    }
    let hashes = space.hashes(task);
    let files = &mut space.workflow.files;
    for (file, made) in records {
        files.update_made(file, Some(made));
        if let Some(stat) = files.stat(file) {
            if stat.kind == ledger::files::Kind::Link {
                files.read_link(file);
            }
            if hashes {
                files.request_hash(file, stat);
            }
        }
    }
    Ok(())
}

/// `None` for a file that is absent. Its record stays as it is, and the judge will say whether it may be.
fn new_record(
    space: &mut Workspace,
    file: FileId,
    output: Output,
    digests: &mut Digests,
    has_new_rules: bool,
) -> Result<Option<Made>, Reason> {
    let files = &mut space.workflow.files;
    let Some((stat, &made)) = files.stat(file).zip(files.made(file)) else { return Ok(None) };
    let is_root = files.file(output.path) == file;
    let old_hash = space.stored.old_file(file).made.and_then(|old| old.stamp.hash);
    let written = made.stamp.stat;
    let is_as_made = written.is_like(stat)
        || (old_hash.is_some() && written.size == stat.size && digests.hash(space, file, stat) == old_hash);
    // The old rules used an edited output as it was.
    let had_new_rules = has_new_rules || (old_hash.is_some() && !is_as_made);
    if !is_as_made && (had_new_rules || made.origin == Origin::Edited || is_cut_short(written, stat)) {
        return Err(Reason::OutputChanged(space.workflow.files.name(file).into()));
    }
    let origin = match made.origin {
        Origin::Created if stat.is_folder() => Origin::Created,
        Origin::Created if !has_new_rules || old_hash.is_none() => Origin::Adopted,
        Origin::Created if !is_root && !output.is_temp => Origin::Appeared,
        origin => origin,
    };
    let stamp = space.workflow.files.known_stamp(file, stat).copied().unwrap_or(Stamp::unread(stat));
    Ok(Some(Made { origin, stamp, ..made }))
}

/// An edit leaves a later time. Data that never reached the disk does not.
pub(super) fn is_cut_short(written: Stat, found: Stat) -> bool {
    found.size < written.size && (found.time <= written.time || found.size == 0)
}
