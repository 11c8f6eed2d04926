#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod compare;
mod content;
mod hashes;
mod inputs;
mod listing;
mod lists;
mod location;
mod named;
mod obsolete;
mod reason;
mod recipe;
mod rewritten;
mod traced;
mod workspace;

use std::path::{Path, PathBuf};

use ledger::files::{Digest, FileId};
use ledger::state::manifest::{Manifest, Reads};
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;

pub use self::compare::{Leniency, MANY_FILES, difference, reads_difference, recipe_difference};
pub use self::content::Hashes;
pub use self::hashes::{is_awaited, request_hashes_for};
pub use self::inputs::{Group, Groups, Inputs, Part};
pub use self::listing::listing;
pub use self::listing::{Listing, ListingEntry};
pub use self::lists::{
    Lists, files_read, folders_listed, has_sources, leaves_needed_file, list_of_written, newly_needed_files,
    outputs_read, side_files, written_by,
};
pub use self::location::points_into_project;
pub use self::named::Named;
pub use self::obsolete::{is_index, is_obsolete, may_have_obsolete_files, obsolete_files};
pub use self::reason::Reason;
pub use self::recipe::values;
pub use self::rewritten::claim_rewritten;
pub use self::traced::{Listed, Traced, listed_leftovers};
pub use self::workspace::Workspace;

/// All of a task's manifest that can be known before it runs, as the disk is at one time. No file has been read.
#[derive(Debug, Default)]
pub struct Look {
    /// The digest of its recipe.
    pub recipe: Digest,
    /// Its `inputs`, `deps` and item.
    pub inputs: Inputs,
    /// What its command names besides.
    pub named: Named,
}

impl Look {
    /// The absolute paths of the folders that hold its files.
    pub fn folders(&self, space: &Workspace) -> Vec<PathBuf> {
        let in_groups = self.inputs.groups().flat_map(|group| &group.members);
        let members = self.inputs.files().chain(in_groups.chain(&self.named.files).copied());
        let paths = members.map(|member| Path::new(space.workflow.files.text(member.path)));
        let folders = FxHashSet::from_iter(paths.filter_map(Path::parent));
        folders.into_iter().map(|folder| space.workflow.folder().join(folder)).collect()
    }

    /// # Errors
    /// A folder cannot be listed, or a value cannot be put into the command.
    pub fn take(space: &mut Workspace, task: TaskIndex) -> Result<Self, String> {
        Self::take_for(space, task, false)
    }

    /// The same, but it may lack the words that name nothing, which only an attempt needs.
    pub fn to_judge(space: &mut Workspace, task: TaskIndex) -> Result<Self, String> {
        Self::take_for(space, task, true)
    }

    fn take_for(space: &mut Workspace, task: TaskIndex, is_for_judge: bool) -> Result<Self, String> {
        let written = space.success(task).map(|success| written_by(space, &success.manifest));
        let inputs = Inputs::take(space, task, &written.unwrap_or_default())?;
        let (recipe, digest) = recipe::of(&mut space.workflow, task)?;
        let named = if is_for_judge && named::plainly_names_nothing(space, task, &recipe, &inputs) {
            Named::default()
        } else {
            Named::take(space, task, &recipe, &inputs)
        };
        Ok(Self { recipe: digest, inputs, named })
    }

    /// The manifest of a task that has read `traced` and written `written`, besides what it states.
    pub fn manifest(
        &self,
        space: &mut Workspace,
        task: TaskIndex,
        traced: &Traced,
        written: &FxHashSet<FileId>,
        hashes: Hashes,
    ) -> Manifest {
        let reads = Reads {
            named: self.named.list(space, task, written, hashes),
            traced: traced.lists(space, hashes),
            written: list_of_written(space, written, &traced.rewritten, hashes),
            is_complete: traced.is_complete,
        };
        Manifest { recipe: self.recipe, inputs: self.inputs.facts(space, hashes), reads }
    }
}
