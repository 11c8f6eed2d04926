//! An attempt that outlives its run, in a batch system.

use ledger::files::{Digest, Stat};
use ledger::state::manifest::{Content, Fact, List};
use serde::{Deserialize, Serialize};
use taskgraph::TaskIndex;
use workflow::Member;

use super::{Attempt, Begun, begun, request_hashes};
use crate::migrate_journal::digest_by_time;
use manifest::Workspace;
use manifest::{Look, side_files};
use outputs::PortableTransaction;

/// An attempt that an earlier run began.
#[derive(Debug)]
#[non_exhaustive]
pub struct TakenUp {
    /// What it is taken to run.
    pub begun: Begun,
    /// The kind of device that it is on.
    pub kind: String,
    /// Whether its result would still be right.
    pub is_current: bool,
}

/// What a later run must know to see an attempt to its end.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Receipt {
    kind: String,
    preparation: PortableTransaction,
    /// An earlier release has the next two in its place.
    start: Option<AtStart>,
    /// The command's fingerprint.
    #[serde(default)]
    command: u64,
    /// A digest of the names, sizes and times of the inputs.
    #[serde(default)]
    inputs: u64,
}

/// The manifest as far as it is known when an attempt begins. Files are known by their attributes, since one
/// that changes during an attempt spoils it even if it changes back.
#[derive(Debug, Serialize, Deserialize)]
struct AtStart {
    /// Of the recipe, the inputs and the variables.
    stated: Digest,
    named: Vec<(String, Stat)>,
    time: u64,
}

fn stated(space: &Workspace, task: TaskIndex, look: &Look) -> Digest {
    let members =
        look.inputs.files().chain(look.inputs.groups().flat_map(|group| group.members.iter().copied()));
    // The command is at work in its own outputs.
    let others = members.filter(|member| member.file.and_then(|file| space.writer(file)) != Some(task));
    let fact = |member: Member| Fact {
        name: space.workflow.files.text(member.path).into(),
        content: Content::Attributes(member.stat.signature().to_le_bytes()),
    };
    let list = List::new(others.map(fact).chain(look.named.variables.iter().cloned()).collect());
    blake3::hash(&[look.recipe, list.digest()].concat()).into()
}

/// For an attempt that has just begun on this kind of device.
pub(crate) fn receipt(space: &Workspace, task: TaskIndex, attempt: &Attempt, kind: &str) -> String {
    let files = &space.workflow.files;
    let named =
        attempt.look.named.files.iter().map(|member| (files.text(member.path).to_owned(), member.stat));
    let receipt = Receipt {
        kind: kind.into(),
        preparation: PortableTransaction::of(&attempt.transaction, files),
        start: Some(AtStart {
            stated: stated(space, task, &attempt.look),
            named: named.collect(),
            time: attempt.began,
        }),
        ..Receipt::default()
    };
    serde_json::to_string(&receipt).expect("every field can be written")
}

/// Takes up the attempt that an earlier run left with this receipt.
pub(crate) fn take_up(
    space: &mut Workspace,
    task: TaskIndex,
    receipt: &str,
    cores: u32,
) -> (Attempt, TakenUp) {
    let receipt: Receipt = serde_json::from_str(receipt).unwrap_or_default();
    let mut attempt = Attempt {
        look: Look::take(space, task).unwrap_or_default(),
        transaction: receipt.preparation.restore(&mut space.workflow.files),
        began: space.workflow.files.clock(),
        moment: space.workflow.files.now(),
        resumed: space.stored.history.kept_for(space.workflow[task].key).cloned(),
        is_adopted: true,
        ..Attempt::default()
    };
    let is_current = match receipt.start {
        Some(start) => {
            attempt.began = start.time;
            let has_same_named = rewind_named(space, task, &mut attempt.look, &start.named);
            has_same_named && start.stated == stated(space, task, &attempt.look)
        }
        None => {
            receipt.command == space.workflow.fingerprint(task)
                && digest_by_time(space, task) == Some(receipt.inputs)
        }
    };
    request_hashes(space, task, &mut attempt);
    let log = space.stored.layout.log(space.workflow.name(task));
    let invocation = space.workflow.commands().invocation(task, &receipt.kind, cores, &log);
    let log_offset = space.entry(task).map_or(0, |entry| entry.log_offset);
    let begun = begun(space, task, &attempt, invocation, log, log_offset);
    (attempt, TakenUp { begun, kind: receipt.kind, is_current })
}

/// Gives the named files the attributes that they had at the start. Tells whether each is the same or may be the
/// command's own log; its end will show which.
fn rewind_named(
    space: &mut Workspace,
    task: TaskIndex,
    look: &mut Look,
    at_start: &[(String, Stat)],
) -> bool {
    let named = &mut look.named;
    let today = std::mem::take(&mut named.files);
    let mut may_be_same = true;
    for &(ref text, stat) in at_start {
        let files = &mut space.workflow.files;
        let path = files.path(text);
        let file = files.follow(path, &mut Vec::new());
        if let Some(now) = files.stat(file)
            && !now.is_like(stat)
            && space.counts_as_read(task, path, file)
        {
            may_be_same &=
                (now.inode == stat.inode && now.size > stat.size) || side_files(space).contains(&file);
        }
        named.files.push(Member { path, file: Some(file), stat });
    }
    let is_new = |path: &_| named.files.iter().all(|member| member.path != *path);
    let new = Vec::from_iter(today.iter().map(|member| member.path).filter(is_new));
    named.absent.extend(new);
    may_be_same
}
