//! All that decides a task's result. The same value judges a task, keys the cache and explains a rerun.
//!
//! It holds hashes and paths, and never the value of a parameter or variable. Its encoding is part of the
//! journal's version and of the cache's keys.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::files::Digest;

/// What a task's result was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The digest of its commands with their values filled in, `env`, `cwd`, `shell`, `prefix`, its outputs' paths
    /// and the keys that it reads from a file of parameters.
    pub recipe: Digest,
    /// Its `inputs`, `deps` and item, in their order.
    pub inputs: Vec<Fact>,
    /// What it reads without saying so.
    pub reads: Reads,
}

/// The part of a [`Manifest`] that nobody stated. It refers to [lists](List), which tasks share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reads {
    /// The files and variables that the command names.
    pub named: Option<Digest>,
    /// The files that its processes read, and the folders that they listed.
    pub traced: Vec<Digest>,
    /// The files that it wrote besides its outputs. They are no inputs, wherever they lie, and have only their
    /// names. One of the user's that it has also read has the content that it left.
    pub written: Option<Digest>,
    /// Whether all its processes were traced.
    pub is_complete: bool,
}

/// What one path or variable held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    /// The path or pattern, relative if it lies in the project; or the variable's name.
    pub name: Box<str>,
    /// What it held.
    pub content: Content,
}

/// What a path or variable held. Variants are stored by position, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// No file.
    Absent,
    /// Only its name counts: it is a folder, a device, something that the task writes, or was only listed.
    Name,
    /// A file that was read.
    Bytes {
        /// Its size.
        size: u64,
        /// Its hash.
        hash: Digest,
        /// Whether its owner may run it.
        is_executable: bool,
    },
    /// A file that was not read, by the [signature](crate::files::Stat::signature) of its attributes.
    Attributes([u8; 16]),
    /// A folder or pattern, by the digest of the list of its files.
    Files(Digest),
    /// A folder that was listed. The same list has what was in it.
    Listed,
    /// A variable, by the hash of its value if it has one.
    Variable(Option<Digest>),
}

impl Manifest {
    /// The digests of all the lists that it refers to.
    pub fn lists(&self) -> impl Iterator<Item = &Digest> {
        let folders = self.inputs.iter().filter_map(|fact| match &fact.content {
            Content::Files(list) => Some(list),
            _ => None,
        });
        folders.chain(self.reads.lists()).chain(&self.reads.written)
    }

    /// Its encoding.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("every field can be encoded")
    }

    /// `None` if the bytes are no manifest.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Reads {
    /// The digests of the lists of what was read.
    pub fn lists(&self) -> impl Iterator<Item = &Digest> {
        self.named.iter().chain(&self.traced)
    }
}

/// Facts in the order of their names, encoded. However many manifests refer to a list, it is stored once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List {
    digest: Digest,
    bytes: Arc<[u8]>,
}

impl List {
    /// The list of these facts.
    pub fn new(mut facts: Vec<Fact>) -> Self {
        facts.sort_by(|a, b| a.name.cmp(&b.name));
        facts.dedup();
        Self::from_bytes(postcard::to_allocvec(&facts).expect("every field can be encoded").into())
    }

    /// The list with this encoding.
    pub fn from_bytes(bytes: Arc<[u8]>) -> Self {
        Self { digest: blake3::hash(&bytes).into(), bytes }
    }

    /// What manifests know it by.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Its encoding.
    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.bytes
    }

    /// `None` if its bytes are no list.
    pub fn facts(&self) -> Option<Vec<Fact>> {
        postcard::from_bytes(&self.bytes).ok()
    }
}
