//! Outputs that point into the project by absolute paths. They serve only where they were made.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ledger::files::{Kind, PathId};
use ledger::state::manifest::{Content, Fact};
use taskgraph::TaskIndex;

use crate::workspace::Workspace;

/// So much of a file is looked at.
const HEAD_BYTES: u64 = 1024;

/// What the manifest of such outputs has besides.
pub(crate) fn fact(space: &Workspace) -> Fact {
    let hash = blake3::hash(space.workflow.folder().as_os_str().as_encoded_bytes());
    Fact { name: "PWD".into(), content: Content::Variable(Some(hash.into())) }
}

/// Whether one of the `links` that a task has made is such a path, or one of its outputs is a list or table of them.
/// A path amid other text is taken for a remark, as in a header, and is not worth running the task again.
pub fn points_into_project(space: &mut Workspace, task: TaskIndex, links: &[PathId]) -> bool {
    let root = &space.project.roots()[0];
    let outputs = Vec::from_iter(space.workflow.outputs(task).iter().map(|output| output.path));
    let files = &mut space.workflow.files;
    let is_such_link = |&link: &PathId| {
        files.location(files.text(link)).read_link().is_ok_and(|target| target.starts_with(root))
    };
    if links.iter().any(is_such_link) {
        return true;
    }
    outputs.into_iter().any(|path| {
        let file = files.file(path);
        let may_hold_one = |size| size > root.as_os_str().len() as u64;
        files.stat(file).is_some_and(|stat| stat.kind == Kind::File && may_hold_one(stat.size))
            && has_cell_under(&files.location(files.text(path)), root)
    })
}

fn has_cell_under(file: &Path, root: &Path) -> bool {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    if File::open(file).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err() {
        return false;
    }
    let start = [root.as_os_str().as_encoded_bytes(), b"/"].concat();
    head.split(|byte| b"\n\t,".contains(byte)).any(|cell| cell.starts_with(&start))
}
