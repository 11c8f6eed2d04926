//! The files that a task's processes read, and the folders that they listed.

use std::collections::BTreeMap;

use ledger::files::{Digest, FileId, Files, Origin, PathId, join, split};
use ledger::state::manifest::{Content, Fact, List, Manifest};
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Member;

use super::content::{self, Hashes};
use super::lists::side_files;
use super::location;
use super::rewritten::rewritten_files;
use crate::workspace::Workspace;

/// What a task was seen to read, but for what it states, names or writes.
#[derive(Debug, Default)]
pub struct Traced {
    /// The files that it read.
    pub files: Vec<Member>,
    /// Files of the user's that it read and also wrote, as it has left them.
    pub rewritten: Vec<Member>,
    /// Files that it looked for, and did not find.
    pub missed: Vec<PathId>,
    /// Files that it looked for and found, and did not read.
    pub present: Vec<PathId>,
    /// Files and folders that may have changed since it read them. They match nothing that is on a disk.
    pub doubtful: Vec<PathId>,
    /// Each folder that it listed, and the paths in it that matter.
    folders: Vec<(PathId, Vec<PathId>)>,
    /// Whether its outputs depend on where the project lies.
    pub has_location: bool,
    /// Whether all its processes were traced.
    pub is_complete: bool,
}

impl Traced {
    /// What a manifest has, as it is today. It is for a success that nobody has seen.
    pub fn again(space: &mut Workspace, task: TaskIndex, manifest: &Manifest) -> Self {
        let rewritten = rewritten_files(space, manifest).into_iter().map(|(member, _)| member).collect();
        let mut traced = Self { rewritten, ..Self::default() };
        for digest in &manifest.reads.traced {
            let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
            let listed = Listed::among(&facts);
            for Fact { name, content } in facts.iter() {
                let files = &mut space.workflow.files;
                let path = files.path(name);
                let file = files.follow(path, &mut Vec::new());
                match (content, files.stat_or_temp(file)) {
                    (Content::Listed, _) => {
                        traced.add_folder(path, Self::names_in(space, task, path, &FxHashSet::default()))
                    }
                    (Content::Variable(_), _) => traced.has_location = true,
                    (Content::Name, _) if listed.hold(name) => {}
                    (Content::Name, Some(_)) => traced.present.push(path),
                    (_, Some(stat)) => traced.files.push(Member { path, file: Some(file), stat }),
                    (_, None) => traced.missed.push(path),
                }
            }
        }
        traced
    }

    /// The paths in a folder that could matter to a task which lists it, less those that it has `read`.
    pub fn names_in(
        space: &mut Workspace,
        task: TaskIndex,
        folder: PathId,
        read: &FxHashSet<PathId>,
    ) -> Vec<PathId> {
        let mut names = entries(&mut space.workflow.files, folder);
        names.retain(|&path| !read.contains(&path) && counts_in_listing(space, task, path));
        names
    }

    /// Adds a folder that a task has listed. Any other name that could matter will count as new.
    pub fn add_folder(&mut self, folder: PathId, names: Vec<PathId>) {
        self.folders.push((folder, names));
    }

    /// Adds the folders of `other`, and those of its files that are `wanted`.
    pub fn merge(&mut self, other: Self, mut wanted: impl FnMut(PathId) -> bool) {
        self.files.extend(other.files.into_iter().filter(|member| wanted(member.path)));
        self.missed.extend(other.missed.into_iter().filter(|&path| wanted(path)));
        self.present.extend(other.present.into_iter().filter(|&path| wanted(path)));
        for folder in other.folders {
            if self.folders.iter().all(|(known, _)| *known != folder.0) {
                self.folders.push(folder);
            }
        }
    }

    /// The outputs that a task depends on if it lists a folder.
    pub fn outputs_in(space: &mut Workspace, task: TaskIndex, folder: PathId) -> Vec<FileId> {
        let files = &mut space.workflow.files;
        let folder = files.follow(folder, &mut Vec::new());
        let mut outputs = Vec::from_iter(files.covering(folder).map(|(output, _)| output));
        let is_of_results = is_of_results(space, task, folder);
        let workflow = &space.workflow;
        let children = workflow.files.children(folder);
        let declared = children.filter_map(|file| Some((file, workflow.files.declared(file)?.writer)));
        let declared = Vec::from_iter(declared).into_iter();
        // Elsewhere, it is taken to gather all of an entry whose outputs there it has read.
        let followed = declared.clone().filter(|&(_, writer)| space.follows(task, writer));
        let mut entries = FxHashSet::from_iter(followed.map(|(_, writer)| workflow.position(writer)));
        entries.remove(&workflow.position(task));
        let gathered =
            declared.filter(|&(_, writer)| is_of_results || entries.contains(&workflow.position(writer)));
        outputs.extend(gathered.map(|(file, _)| file));
        outputs
    }

    /// One list for each of the project's top folders: tasks that read their own data still share their modules.
    pub fn lists(&self, space: &mut Workspace, hashes: Hashes) -> Vec<Digest> {
        let files = &mut space.workflow.files;
        let mut facts = content::facts(files, &self.files, hashes);
        let read = FxHashSet::from_iter(self.files.iter().map(|member| member.path));
        let mut add = |path: PathId, content| facts.push(Fact { name: files.text(path).into(), content });
        for &path in &self.missed {
            add(path, Content::Absent);
        }
        for &path in &self.present {
            add(path, Content::Name);
        }
        for &path in &self.doubtful {
            add(path, Content::Attributes([0; 16]));
        }
        for (folder, names) in &self.folders {
            add(*folder, Content::Listed);
            for &path in names.iter().filter(|path| !read.contains(path)) {
                add(path, Content::Name);
            }
        }
        if self.has_location {
            facts.push(location::fact(space));
        }
        let mut by_top = BTreeMap::<String, Vec<Fact>>::new();
        for fact in facts {
            let folder = if fact.content == Content::Listed { &*fact.name } else { split(&fact.name).0 };
            let top = folder.split('/').find(|step| *step != "..").unwrap_or("..");
            match by_top.get_mut(top) {
                Some(facts) => facts.push(fact),
                None => _ = by_top.insert(top.to_owned(), vec![fact]),
            }
        }
        by_top.into_values().map(|facts| space.lists.add(List::new(facts))).collect()
    }
}

/// The folders that a list of reads has as listed. A name outside them is that of a file which was only tested for.
#[derive(Debug)]
pub struct Listed<'a>(FxHashSet<&'a str>);

impl<'a> Listed<'a> {
    /// Those of these facts.
    pub fn among(facts: &'a [Fact]) -> Self {
        Self(facts.iter().filter(|fact| fact.content == Content::Listed).map(|fact| &*fact.name).collect())
    }

    /// Whether a path's folder is one of them.
    pub fn hold(&self, path: &str) -> bool {
        self.0.contains(split(path).0)
    }
}

/// The paths in a folder, with the outputs that will be there.
pub(crate) fn entries(files: &mut Files, folder: PathId) -> Vec<PathId> {
    let text = files.text(folder).to_owned();
    let file = files.follow(folder, &mut Vec::new());
    let names = files.contents(file).unwrap_or_default().names;
    names.iter().map(|(name, _)| files.path(&join(&text, name))).collect()
}

/// Whether a task that lists a folder does so for the sake of other tasks' outputs. In the pipeline's own
/// folder, and in one that the task writes to, those come and go in any order.
fn is_of_results(space: &mut Workspace, task: TaskIndex, folder: FileId) -> bool {
    let workflow = &mut space.workflow;
    let is_above_pipeline = workflow.files.upwards(Files::TOP).any(|above| above == folder);
    let writes_there = (0..workflow.outputs(task).len()).any(|at| {
        let output = workflow.files.file(workflow.outputs(task)[at].path);
        workflow.files.upwards(output).any(|above| above == folder)
    });
    !is_above_pipeline && !writes_there
}

/// Whether it could matter to a task that a folder which it lists holds this path.
pub(crate) fn counts_in_listing(space: &mut Workspace, task: TaskIndex, path: PathId) -> bool {
    let file = space.workflow.files.file(path);
    let files = &space.workflow.files;
    let name = split(files.text(path)).1;
    let folder = files.parent(file).unwrap_or(file);
    let is_editors =
        name.ends_with('~') || (name.starts_with('.') && (folder == Files::TOP || name.ends_with(".swp")));
    if is_editors
        || space.workflow.disk().leftovers().is_leftover(file)
        || !space.counts_as_read(task, path, file)
    {
        return false;
    }
    let files = &mut space.workflow.files;
    let is_expected = files.declared(file).is_some() || files.holds_outputs(file);
    if is_expected && files.stat_or_temp(file).is_none() {
        return false;
    }
    let is_made = files.made(file).is_some_and(|made| made.origin != Origin::Edited);
    // A declared output that has come this far is a predecessor's.
    let is_result = files.declared(file).is_none() && (is_made || files.holds_outputs(file));
    if is_result && !is_of_results(space, task, folder) {
        return false;
    }
    let absolute = space.workflow.folder().join(space.workflow.files.text(path));
    !side_files(space).contains(&file) && !space.project.is_cache(&absolute)
}

/// The leftovers that a task would find in the folders that it listed the last time.
pub fn listed_leftovers(space: &mut Workspace, task: TaskIndex, manifest: &Manifest) -> Vec<FileId> {
    let mut leftovers = Vec::new();
    for digest in &manifest.reads.traced {
        let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
        for fact in facts.iter().filter(|fact| fact.content == Content::Listed) {
            let path = space.workflow.files.path(&fact.name);
            let folder = space.workflow.files.follow(path, &mut Vec::new());
            if is_of_results(space, task, folder) {
                let disk = space.workflow.disk();
                let below = disk.files.children(folder).filter(|&file| disk.leftovers().is_leftover(file));
                leftovers.extend(below.flat_map(|file| disk.files.downwards(file)));
            } else {
                let inside = facts
                    .iter()
                    .filter(|it| it.content != Content::Listed && split(&it.name).0 == &*fact.name);
                leftovers.extend(inside.map(|it| space.workflow.files.find(&it.name)));
            }
        }
    }
    leftovers.retain(|&file| space.workflow.disk().leftovers().is_leftover(file));
    leftovers
}
