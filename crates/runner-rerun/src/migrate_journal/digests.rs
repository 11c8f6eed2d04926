//! The two 64-bit sums by which version 2 of the journal knows a task's inputs: by time, and by content.

use std::fs::File;
use std::io;

use ledger::files::{FileId, Kind, PathId, Stat};
use ledger::state::old::{OldStamp, OldStat};
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::{InputFiles, Member, Role};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use manifest::Workspace;

/// A larger file went by its size and time alone.
const LARGEST_HASHED: u64 = 1 << 30;

#[derive(Debug, Default)]
pub(super) struct Digests {
    hashes: FxHashMap<FileId, Option<u64>>,
    /// Of folders and patterns that hold nothing of their reader's, and whether by content.
    views: FxHashMap<(InputFiles, bool), u64>,
    /// What each task last took.
    seconds: Option<FxHashMap<u64, f32>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct InputsDigest {
    pub whole: u64,
    /// Without the user's files in a folder that is the task's item.
    pub without_item: u64,
}

fn mix(hash: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), hash)
}

impl Digests {
    /// `None` if the inputs cannot be listed.
    pub fn of(&mut self, space: &mut Workspace, task: TaskIndex, by_content: bool) -> Option<InputsDigest> {
        let mut digest = 1;
        let mut item_files = None;
        for input in space.workflow.inputs_of(task).to_vec() {
            let signature = match input.files {
                InputFiles::Pattern(_) => self.of_view(space, task, input.files, by_content)?,
                InputFiles::Path(path) => {
                    let mut disk = space.workflow.disk();
                    let name = xxh3_64(disk.files.text(path).as_bytes());
                    let named = disk.files.file(path);
                    let file = disk.files.follow(path, &mut Vec::new());
                    let is_folder = disk.is_folder(file);
                    if is_folder && input.role != Role::Item {
                        self.of_view(space, task, input.files, by_content)?
                    } else if is_folder {
                        item_files = Some(self.of_sources(space, task, path, by_content)?);
                        name ^ of_made_folder(space, file)
                    } else if disk.inputs(task).is_own(named) || disk.inputs(task).is_own(file) {
                        name
                    } else if let Some(stat) = disk.files.stat_or_temp(file) {
                        self.of_member(space, Member { path, file: Some(file), stat }, by_content)
                    } else {
                        !name
                    }
                }
            };
            digest = mix(digest, signature.wrapping_add(u64::from(matches!(input.role, Role::Listed(_)))));
        }
        Some(InputsDigest { whole: item_files.map_or(digest, |sum| mix(digest, sum)), without_item: digest })
    }

    fn of_view(
        &mut self,
        space: &mut Workspace,
        task: TaskIndex,
        files: InputFiles,
        by_content: bool,
    ) -> Option<u64> {
        let is_shared = !space.workflow[task].reads_own_output;
        if is_shared && let Some(&known) = self.views.get(&(files, by_content)) {
            return Some(known);
        }
        let view = space.workflow.disk().inputs(task).own_view(files).ok()?;
        let names = view.paths.iter().map(|path| xxh3_64(path.as_bytes()));
        let members = view.members.iter().map(|&member| self.of_member(space, member, by_content));
        let sum = names.chain(members).fold(0, u64::wrapping_add);
        if is_shared {
            self.views.insert((files, by_content), sum);
        }
        Some(sum)
    }

    /// Of the files in a folder that no task makes, or one above this in the file.
    fn of_sources(
        &mut self,
        space: &mut Workspace,
        task: TaskIndex,
        folder: PathId,
        by_content: bool,
    ) -> Option<u64> {
        let mut disk = space.workflow.disk();
        let ready = disk.tasks[task].ready_since;
        let view = disk.viewer().view(InputFiles::Path(folder), ready).ok()?;
        let is_source = |file| match disk.files.covering(file) {
            Some((output, _)) => output == file && disk.is_above(output, disk.tasks.position(task)),
            None => disk.files.made(file).is_none(),
        };
        let sources = Vec::from_iter(view.members.iter().filter(|member| member.file.is_none_or(is_source)));
        Some(
            sources
                .into_iter()
                .map(|&member| self.of_member(space, member, by_content))
                .fold(0, u64::wrapping_add),
        )
    }

    fn of_member(&mut self, space: &mut Workspace, member: Member, by_content: bool) -> u64 {
        let stat = OldStat::from(member.stat);
        let made = member
            .file
            .and_then(|file| space.stored.old_file(file).made)
            .filter(|made| made.stamp.stat == stat);
        let stamp = made.and_then(|made| made.stands_for).unwrap_or_else(|| {
            let file = if by_content { member.file } else { None };
            OldStamp { stat, hash: file.and_then(|file| self.hash(space, file, member.stat)) }
        });
        let files = &mut space.workflow.files;
        let mut links = Vec::new();
        if member.file.is_some_and(|file| file.shortest_path() != member.path) {
            files.follow(member.path, &mut links);
        }
        let texts = links.iter().filter_map(|&link| files.link_text(link));
        let links = texts.map(|text| xxh3_64(text.as_bytes())).fold(0, u64::wrapping_add);
        let by_time = stamp.stat.signature() ^ links;
        mix(
            xxh3_64(files.text(member.path).as_bytes()),
            if by_content { stamp.hash.unwrap_or(by_time) } else { by_time },
        )
    }

    /// A file's XXH3 hash, from the old ledger or else from its bytes.
    pub fn hash(&mut self, space: &Workspace, file: FileId, stat: Stat) -> Option<u64> {
        let old = space.stored.old_file(file);
        let mut stamps = old.made.map(|made| made.stamp).into_iter().chain(old.hashed);
        if let Some(stamp) = stamps.find(|stamp| stamp.stat == stat.into() && stamp.hash.is_some()) {
            return stamp.hash;
        }
        let path = space.workflow.files.location(space.workflow.files.name(file));
        *self.hashes.entry(file).or_insert_with(|| match stat.kind {
            Kind::Link => Some(!xxh3_64(path.read_link().ok()?.as_os_str().as_encoded_bytes())),
            Kind::File if stat.size <= LARGEST_HASHED => {
                let mut hasher = Xxh3Default::new();
                io::copy(&mut io::BufReader::with_capacity(1 << 16, File::open(path).ok()?), &mut hasher)
                    .ok()?;
                Some(hasher.digest())
            }
            _ => None,
        })
    }

    /// What the task with this key last took, for the cache to weigh its result.
    pub fn seconds(&mut self, space: &Workspace, task: u64) -> f32 {
        let measured = space.stored.history.measurements.iter().map(|it| (it.task, it.seconds));
        self.seconds.get_or_insert_with(|| measured.collect()).get(&task).copied().unwrap_or(0.0)
    }
}

/// Changes with what a folder's own writer put there, if it is or lies in an output.
fn of_made_folder(space: &Workspace, folder: FileId) -> u64 {
    let files = &space.workflow.files;
    let Some(writer) = space.writer(folder) else { return 0 };
    let signature = |file| {
        // A file that has been made since has no old record, and so gives another sum.
        let success = files
            .made(file)
            .filter(|it| it.maker.task == space.workflow[writer].key && it.success != 0)?
            .success;
        let name = xxh3_64(files.name(file).strip_prefix(files.name(folder))?.as_bytes());
        let Some(made) = space.stored.old_file(file).made.filter(|old| old.success == success) else {
            return Some(name);
        };
        let stamp = made.stands_for.unwrap_or(made.stamp);
        Some(mix(name, stamp.hash.unwrap_or(stamp.stat.signature())))
    };
    files.downwards(folder).into_iter().filter_map(signature).fold(0, u64::wrapping_add)
}
