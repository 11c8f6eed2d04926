//! A task's `inputs`, `deps` and item, as the disk has them at one time.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use ledger::files::{Digest, FileId, Files, PathId, SMALL, split};
use ledger::state::manifest::{Content, Fact, List};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::{InputFiles, Member, Role, View};

use super::content::{self, Hashes};
use crate::workspace::Workspace;

/// Fewer files are not worth sharing between tasks.
const WORTH_SHARING: usize = 16;

/// What a task states that it reads.
#[derive(Debug, Default)]
pub struct Inputs {
    /// In the order that it states them.
    pub parts: Vec<Part>,
    /// The links on the way to the files that are named one by one.
    pub links: Vec<Member>,
    /// Their size.
    pub bytes: u64,
    /// The first input that must exist and does not.
    pub missing: Option<PathId>,
}

/// One entry of `inputs` or `deps`.
#[derive(Clone, Debug)]
pub enum Part {
    /// It is the task's own output, or a file of which only some keys count.
    Name(PathId),
    /// It does not exist, or is optional and left out.
    Absent(PathId),
    /// It is a file.
    File(Member),
    /// It is a folder or a pattern.
    Group(Arc<Group>),
}

/// The files of a folder or a pattern that are inputs to a task.
#[derive(Debug)]
pub struct Group {
    /// The folder or the pattern.
    pub name: Box<str>,
    /// Its files.
    pub members: Vec<Member>,
    /// The matches of a pattern that are folders.
    pub folders: Vec<Box<str>>,
    /// For each temporary output with members that were absent, one of those.
    pub temps: Vec<FileId>,
    /// Files that a first run would not have met. They are no members.
    pub leftovers: Vec<FileId>,
    /// Whether it is a pattern that matches nothing.
    pub is_vain: bool,
    /// Whether it is the folder that a task works in, as its item.
    pub is_item: bool,
    bytes: u64,
    memos: Memos,
}

#[derive(Debug, Default)]
struct Memos {
    index: OnceLock<FxHashSet<FileId>>,
    /// By attributes, and by content.
    lists: [OnceLock<List>; 2],
    sketch: OnceLock<Digest>,
    readers: AtomicU32,
}

/// A view, the entry whose `ignore` applies, the files that the reader writes, and whether it is an item.
type GroupKey = (usize, Option<usize>, Vec<FileId>, bool);

/// The groups that tasks share.
#[derive(Debug, Default)]
pub struct Groups {
    /// A view's address is its own for as long as a `Weak` to it lives.
    known: FxHashMap<GroupKey, (Weak<View>, Arc<Group>)>,
    /// How many were left when those of old views were last dropped.
    left: usize,
}

/// A pattern up to its first wildcard.
fn fixed_part(pattern: &str) -> &str {
    pattern.split(['*', '?']).next().unwrap_or_default()
}

impl Group {
    /// The folder in which a pattern's search begins.
    pub fn base(&self) -> &str {
        split(fixed_part(&self.name)).0
    }

    /// Whether a file is a member.
    pub fn holds(&self, file: FileId) -> bool {
        let index = self.memos.index.get_or_init(|| self.members.iter().filter_map(|it| it.file).collect());
        index.contains(&file)
    }

    /// The same with other members.
    pub fn with(&self, members: Vec<Member>) -> Self {
        Self {
            name: self.name.clone(),
            members,
            folders: self.folders.clone(),
            temps: self.temps.clone(),
            leftovers: self.leftovers.clone(),
            memos: Memos::default(),
            ..*self
        }
    }

    /// Its members as a manifest has them. This waits for their hashes.
    pub fn list(&self, files: &mut Files, hashes: Hashes) -> &List {
        self.memos.lists[usize::from(hashes == Hashes::Await)].get_or_init(|| {
            let mut facts = content::facts(files, &self.members, hashes);
            facts.extend(self.folders.iter().map(|name| Fact { name: name.clone(), content: Content::Name }));
            List::new(facts)
        })
    }

    /// Notes that an attempt has read it, and gives how many had before.
    pub fn count_reader(&self) -> u32 {
        self.memos.readers.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether its list by content has been made.
    pub fn is_hashed(&self) -> bool {
        self.memos.lists[1].get().is_some()
    }

    fn sketch(&self, files: &mut Files) -> Digest {
        *self.memos.sketch.get_or_init(|| {
            List::new(self.members.iter().map(|&member| sketch(files, member)).collect()).digest()
        })
    }
}

/// A file's fact, if that can be had at once, and else its name and size.
fn sketch(files: &mut Files, member: Member) -> Fact {
    if member.stat.size < SMALL {
        return content::fact(files, member, Hashes::Await);
    }
    let content = Content::Bytes { size: member.stat.size, hash: Digest::default(), is_executable: false };
    Fact { name: files.text(member.path).into(), content }
}

impl Inputs {
    /// A task's inputs, less its own outputs and the files that it has `written` besides.
    pub fn take(space: &mut Workspace, task: TaskIndex, written: &FxHashSet<FileId>) -> Result<Self, String> {
        let mut inputs = Self::default();
        for at in 0..space.workflow.inputs_of(task).len() {
            let input = space.workflow.inputs_of(task)[at];
            let is_item = input.role == Role::Item;
            let part = match input.files {
                InputFiles::Pattern(_) => group(space, task, input.files, false, written)?,
                InputFiles::Path(path) if space.workflow.disk().inputs(task).is_left_out(input) => {
                    Part::Absent(path)
                }
                InputFiles::Path(path) => inputs.take_path(space, task, path, is_item, written)?,
            };
            match &part {
                Part::Absent(path) if !is_item && !input.is_optional => {
                    _ = inputs.missing.get_or_insert(*path)
                }
                Part::File(member) if !is_item => {
                    inputs.bytes = inputs.bytes.saturating_add(member.stat.size)
                }
                Part::Group(group) if !is_item => inputs.bytes = inputs.bytes.saturating_add(group.bytes),
                _ => {}
            }
            inputs.parts.push(part);
        }
        Ok(inputs)
    }

    fn take_path(
        &mut self,
        space: &mut Workspace,
        task: TaskIndex,
        path: PathId,
        is_item: bool,
        written: &FxHashSet<FileId>,
    ) -> Result<Part, String> {
        let mut disk = space.workflow.disk();
        let mut links = Vec::new();
        let named = disk.files.file(path);
        let file = disk.files.follow(path, &mut links);
        let stat = disk.files.stat_or_temp(file);
        if stat.is_some_and(|stat| stat.is_folder()) {
            return group(space, task, InputFiles::Path(path), is_item, written);
        }
        if disk.inputs(task).is_own(named) || disk.inputs(task).is_own(file) {
            return Ok(Part::Name(path));
        }
        let Some(stat) = stat else { return Ok(Part::Absent(path)) };
        if disk.inputs(task).is_read_by_key(file) {
            return Ok(Part::Name(path));
        }
        for link in links {
            let stat = disk.files.stat(link);
            self.links.extend(stat.map(|stat| Member { path: link.shortest_path(), file: Some(link), stat }));
        }
        Ok(Part::File(Member { path, file: Some(file), stat }))
    }

    /// Its folders and patterns.
    pub fn groups(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.parts.iter().filter_map(|part| match part {
            Part::Group(group) => Some(group),
            _ => None,
        })
    }

    /// The files that are named one by one.
    pub fn files(&self) -> impl Iterator<Item = Member> {
        self.parts.iter().filter_map(|part| match part {
            Part::File(member) => Some(*member),
            _ => None,
        })
    }

    /// The files whose hashes a manifest would need, and might not have.
    pub fn unhashed(&self) -> impl Iterator<Item = Member> {
        let groups = self.groups().filter(|group| !group.is_hashed());
        self.files().chain(groups.flat_map(|group| group.members.iter().copied()))
    }

    /// A quick test of whether a file is one of them.
    pub fn index(&self) -> impl Fn(FileId) -> bool {
        let files = FxHashSet::from_iter(self.files().filter_map(|member| member.file));
        let groups = Vec::from_iter(self.groups());
        move |file| files.contains(&file) || groups.iter().any(|group| group.holds(file))
    }

    /// The inputs as a manifest has them.
    pub fn facts(&self, space: &mut Workspace, hashes: Hashes) -> Vec<Fact> {
        let files = &mut space.workflow.files;
        if hashes == Hashes::Await {
            content::request_hashes(files, &Vec::from_iter(self.unhashed()));
        }
        let fact = |part: &Part| match part {
            Part::File(member) => content::fact(files, *member, hashes),
            Part::Group(group) => {
                let digest = space.lists.add(group.list(files, hashes).clone());
                Fact { name: group.name.clone(), content: Content::Files(digest) }
            }
            Part::Name(path) => Fact { name: files.text(*path).into(), content: Content::Name },
            Part::Absent(path) => Fact { name: files.text(*path).into(), content: Content::Absent },
        };
        self.parts.iter().map(fact).collect()
    }

    /// Facts that are equal if those of [`Self::facts`] are, and for which no large file is read.
    pub fn sketch(&self, files: &mut Files) -> Vec<Fact> {
        let fact = |part: &Part| match part {
            Part::File(member) => Some(sketch(files, *member)),
            Part::Group(group) => {
                Some(Fact { name: group.name.clone(), content: Content::Files(group.sketch(files)) })
            }
            Part::Name(_) | Part::Absent(_) => None,
        };
        self.parts.iter().filter_map(fact).collect()
    }

    /// The temporary files that it holds and the disk does not.
    pub fn absent_temps(&self, files: &mut Files) -> Vec<FileId> {
        let named = self.files().filter_map(|member| member.file);
        let read = named.chain(self.groups().flat_map(|group| group.temps.iter().copied()));
        read.filter(|&file| files.is_absent_temp(file)).collect()
    }

    /// The files in its folders and patterns that a first run would not have met.
    pub fn leftovers(&self) -> Vec<FileId> {
        let groups = self.groups().filter(|group| !group.is_item);
        groups.flat_map(|group| group.leftovers.iter().copied()).collect()
    }
}

fn group(
    space: &mut Workspace,
    task: TaskIndex,
    files: InputFiles,
    is_item: bool,
    written: &FxHashSet<FileId>,
) -> Result<Part, String> {
    let mut disk = space.workflow.disk();
    let ready = disk.tasks[task].ready_since;
    let view = if is_item { disk.viewer().view(files, ready)? } else { disk.inputs(task).own_view(files)? };
    if view.members.len() < WORTH_SHARING {
        return Ok(Part::Group(Arc::new(new_group(space, task, files, &view, is_item, written))));
    }
    let mut own = Vec::from_iter(written.iter().copied().filter(|&file| view.holds(file)));
    own.sort_unstable();
    let entry = (is_item
        || space.ignore(task).is_some()
        || !space.workflow.spec(task).extras().param_keys.is_empty())
    .then(|| space.workflow.position(task));
    let key = (Arc::as_ptr(&view).addr(), entry, own, is_item);
    if let Some((_, group)) = space.groups.known.get(&key) {
        return Ok(Part::Group(group.clone()));
    }
    let group = Arc::new(new_group(space, task, files, &view, is_item, written));
    let groups = &mut space.groups;
    if groups.known.len() > 2 * groups.left {
        groups.known.retain(|_, (view, _)| view.strong_count() > 0);
        groups.left = groups.known.len();
    }
    groups.known.insert(key, (Arc::downgrade(&view), group.clone()));
    Ok(Part::Group(group))
}

fn new_group(
    space: &mut Workspace,
    task: TaskIndex,
    files: InputFiles,
    view: &View,
    is_item: bool,
    written: &FxHashSet<FileId>,
) -> Group {
    let name: Box<str> = space.workflow.disk().spelling(files).0.into();
    // Whoever names a cache, or a folder in one, means its files.
    let keeps_caches = space.project.is_cache(&space.workflow.folder().join(fixed_part(&name)));
    let mut members = Vec::with_capacity(view.members.len());
    for &member in &view.members {
        let is_left_out = member.file.is_some_and(|file| {
            written.contains(&file)
                || space.workflow.disk().inputs(task).is_read_by_key(file)
                || (is_item && !is_source_in_item(space, task, file))
        });
        if !is_left_out
            && !space.ignores_path(task, space.workflow.files.text(member.path))
            && (keeps_caches || !space.is_cache(member.path))
        {
            members.push(member);
        }
    }
    let is_pattern = matches!(files, InputFiles::Pattern(_));
    let mut folders = Vec::new();
    if is_pattern {
        let table = &space.workflow.files;
        let named = FxHashSet::from_iter(view.members.iter().map(|member| table.text(member.path)));
        let top = space.workflow.folder();
        for path in view.paths.iter().filter(|path| !named.contains(path.as_str())) {
            if !space.project.is_cache(&top.join(path)) {
                folders.push(path.as_str().into());
            }
        }
    }
    Group {
        name,
        bytes: members.iter().fold(0, |sum, member| sum.saturating_add(member.stat.size)),
        members,
        folders,
        temps: view.temps.clone(),
        leftovers: view.leftovers.clone(),
        is_vain: is_pattern && view.paths.is_empty() && !view.is_narrowed,
        is_item,
        memos: Memos::default(),
    }
}

/// Other tasks may well write into the folder that a task only works in. What counts there is the user's files,
/// and those of tasks above it in the file.
fn is_source_in_item(space: &Workspace, task: TaskIndex, file: FileId) -> bool {
    let workflow = &space.workflow;
    let made = workflow.files.made(file);
    let Some((output, declared)) = workflow.files.covering(file) else { return made.is_none() };
    let is_writers =
        made.is_some_and(|made| made.maker.task == workflow[declared.writer].key && made.success != 0);
    workflow.position(declared.writer) < workflow.position(task) && (output == file || is_writers)
}
