//! What is recorded of one success.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A BLAKE3 hash.
pub type Digest = [u8; 32];

/// One result of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The digest of all that is known of the task before it runs.
    pub key: Digest,
    /// What else the result depends on, for the caller to check. Others may read it, so it must hold no secret.
    /// An entry replaces an earlier one with the same key, reads and lists.
    pub reads: Vec<u8>,
    /// More of the same that many entries may have in common, each with its hash. A store holds each once.
    #[serde(skip)]
    pub lists: Vec<(Digest, Arc<[u8]>)>,
    /// The caller's name for this run of the command.
    pub execution: u64,
    /// How long the command took.
    pub seconds: f32,
    /// Each output, and all that lies in an output folder.
    pub files: Vec<Output>,
}

/// A path that a task left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// As the task spells it, with no final `/`.
    pub path: String,
    /// What was there.
    pub content: Content,
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// A regular file.
    File {
        /// Of its bytes.
        hash: Digest,
        /// In bytes.
        size: u64,
        /// Its permission bits.
        mode: u32,
    },
    /// A symbolic link.
    Link {
        /// What it holds.
        target: String,
    },
    /// A folder.
    Folder {
        /// Its permission bits.
        mode: u32,
    },
}

/// The parts of a [`Content::File`], with its path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegularFile<'a> {
    pub path: &'a str,
    pub hash: Digest,
    pub size: u64,
    pub mode: u32,
}

impl Output {
    pub(crate) fn regular(&self) -> Option<RegularFile<'_>> {
        match self.content {
            Content::File { hash, size, mode } => Some(RegularFile { path: &self.path, hash, size, mode }),
            Content::Link { .. } | Content::Folder { .. } => None,
        }
    }
}

impl Entry {
    /// What tells it from others with its key.
    pub(crate) fn variant(&self) -> Digest {
        let mut hasher = blake3::Hasher::new();
        hasher.update(blake3::hash(&self.reads).as_bytes());
        for (digest, _) in &self.lists {
            hasher.update(digest);
        }
        hasher.finalize().into()
    }

    pub(crate) fn regular_files(&self) -> impl Iterator<Item = RegularFile<'_>> {
        self.files.iter().filter_map(Output::regular)
    }
}
