//! A recorded manifest, for people to read.

use ledger::state::manifest::{Content, Fact};
use serde::Serialize;
use taskgraph::TaskIndex;

use crate::traced::Listed;
use crate::workspace::Workspace;

/// What a task's last success was made from.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// The digest of the whole manifest, in hexadecimal.
    pub digest: String,
    /// Whether all the task's processes were traced. If not, it may have read files that are not here.
    pub complete: bool,
    /// Its inputs in their order, and then what it read besides.
    pub entries: Vec<ListingEntry>,
}

/// A file, folder or variable of a manifest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListingEntry {
    /// Its path, or `$NAME`.
    pub name: String,
    /// How it came to be here: `input`, `named`, `read`, `listed`, `present`, `absent` or `variable`.
    pub kind: &'static str,
    /// The BLAKE3 hash of a file that was hashed, in hexadecimal.
    pub hash: Option<String>,
    /// Whether it is an executable file.
    pub executable: bool,
}

/// What a task's last success was made from, if it has had one.
pub fn listing(space: &mut Workspace, task: TaskIndex) -> Option<Listing> {
    let success = space.success(task)?;
    let manifest = &success.manifest;
    let mut entries = Vec::new();
    let mut add_list = |entries: &mut Vec<_>, digest, kind| {
        let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
        let listed = Listed::among(&facts);
        let shown = facts.iter().filter(|fact| fact.content != Content::Name || !listed.hold(&fact.name));
        entries.extend(shown.map(|fact| entry(fact, kind)));
    };
    for fact in &manifest.inputs {
        match &fact.content {
            Content::Files(digest) => add_list(&mut entries, digest, "input"),
            _ => entries.push(entry(fact, "input")),
        }
    }
    if let Some(digest) = &manifest.reads.named {
        add_list(&mut entries, digest, "named");
    }
    for digest in &manifest.reads.traced {
        add_list(&mut entries, digest, "read");
    }
    let digest = blake3::hash(&manifest.encode()).to_hex().to_string();
    Some(Listing { digest, complete: manifest.reads.is_complete, entries })
}

fn entry(fact: &Fact, kind: &'static str) -> ListingEntry {
    let plain = |kind| ListingEntry { name: fact.name.to_string(), kind, hash: None, executable: false };
    match fact.content {
        Content::Bytes { hash, is_executable, .. } => {
            let hash = Some(blake3::Hash::from(hash).to_hex().to_string());
            ListingEntry { hash, executable: is_executable, ..plain(kind) }
        }
        Content::Name if kind == "read" => plain("present"),
        Content::Attributes(_) | Content::Files(_) | Content::Name => plain(kind),
        Content::Absent => plain("absent"),
        Content::Listed => plain("listed"),
        Content::Variable(_) => ListingEntry { name: format!("${}", fact.name), ..plain("variable") },
    }
}
