//! One file as a manifest has it.

use ledger::files::{Digest, Files, Stat};
use ledger::state::manifest::{Content, Fact};
use workflow::Member;

/// Whether files are known by their bytes or by their attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hashes {
    /// By their bytes, however long it takes to read them.
    Await,
    /// By their attributes.
    Spare,
}

impl Hashes {
    /// What a task's `check` calls for.
    pub fn of(by_content: bool) -> Self {
        if by_content { Self::Await } else { Self::Spare }
    }
}

/// The hash that is known of a file without reading it. An absent temporary file has that of its record.
fn known_hash(files: &mut Files, member: Member) -> Option<Digest> {
    let file = member.file?;
    files.known_hash(file, member.stat).or_else(|| {
        let stamp = files.made(file)?.stamp;
        if stamp.stat == member.stat && files.is_absent_temp(file) { stamp.hash } else { None }
    })
}

/// A file's hash. This waits for it.
pub(crate) fn hash(files: &mut Files, member: Member) -> Option<Digest> {
    known_hash(files, member).or_else(|| files.hash(member.file?, member.stat))
}

/// Has the large ones read on threads.
pub(crate) fn request_hashes(files: &mut Files, members: &[Member]) {
    for member in members.iter().filter(|member| member.stat.size >= ledger::files::SMALL) {
        if let Some(file) = member.file
            && !files.is_absent_temp(file)
        {
            files.request_hash(file, member.stat);
        }
    }
}

fn attributes(stat: Stat) -> Content {
    Content::Attributes(stat.signature().to_le_bytes())
}

pub(crate) fn fact(files: &mut Files, member: Member, hashes: Hashes) -> Fact {
    let stat = member.stat;
    let content = if !stat.can_be_hashed() {
        Content::Name
    } else if hashes == Hashes::Await
        && let Some(hash) = hash(files, member)
    {
        Content::Bytes { size: stat.size, hash, is_executable: stat.is_executable() }
    } else {
        attributes(stat)
    };
    Fact { name: files.text(member.path).into(), content }
}

pub(crate) fn facts(files: &mut Files, members: &[Member], hashes: Hashes) -> Vec<Fact> {
    if hashes == Hashes::Await {
        request_hashes(files, members);
    }
    members.iter().map(|&member| fact(files, member, hashes)).collect()
}

/// Whether a file is as it was recorded. It is compared as it was then, so a change of `check` reruns nothing.
pub(crate) fn matches(files: &mut Files, recorded: Content, member: Member, hashes: Hashes) -> bool {
    let stat = member.stat;
    match recorded {
        Content::Bytes { size, hash: recorded, is_executable } => {
            if !stat.can_be_hashed() || stat.size != size || stat.is_executable() != is_executable {
                return false;
            }
            let found = match hashes {
                Hashes::Await => hash(files, member),
                Hashes::Spare => known_hash(files, member),
            };
            found == Some(recorded)
        }
        Content::Attributes(_) => recorded == attributes(stat),
        Content::Name => !stat.can_be_hashed(),
        _ => false,
    }
}
