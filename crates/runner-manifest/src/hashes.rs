//! Having large files read before a comparison needs their hashes, so that it need not wait for them.

use ledger::files::{FileId, Files, SMALL};
use ledger::state::manifest::{Content, Fact, Manifest};

use crate::workspace::Workspace;

/// Has threads read the files that may still be as a manifest says, and gives those that are being read.
pub fn request_hashes_for(space: &mut Workspace, manifest: &Manifest) -> Vec<FileId> {
    let mut large = large_files(&mut space.workflow.files, &manifest.inputs);
    for digest in manifest.lists() {
        if !space.lists.large.contains_key(digest) {
            let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
            space.lists.large.insert(*digest, large_files(&mut space.workflow.files, &facts));
        }
        // Tasks share a list, and a file that is known needs no second look.
        let files = &mut space.workflow.files;
        let of_list = space.lists.large.entry(*digest).or_default();
        of_list.retain(|&(file, size)| is_awaited(files, file, size));
        large.extend_from_slice(of_list);
    }
    large.retain(|&(file, size)| is_awaited(&mut space.workflow.files, file, size));
    large.into_iter().map(|(file, _)| file).collect()
}

/// Has a large file read if it has this size and no known hash. Tells whether it is being read.
pub fn is_awaited(files: &mut Files, file: FileId, size: u64) -> bool {
    size >= SMALL
        && files.stat(file).is_some_and(|stat| stat.size == size && files.request_hash(file, stat).is_none())
        && files.is_being_hashed(file)
}

fn large_files(files: &mut Files, facts: &[Fact]) -> Vec<(FileId, u64)> {
    let mut large = Vec::new();
    for fact in facts {
        if let Content::Bytes { size: size @ SMALL.., .. } = fact.content {
            let path = files.path(&fact.name);
            large.push((files.follow(path, &mut Vec::new()), size));
        }
    }
    large
}
