//! A task's inputs as they are at one time, and the digests by which a later run knows them again.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::view::{Member, View};
use crate::{Disk, Input, InputFiles, Role, TaskIndex};
use ledger::files::{FileId, Files, PathId, Stamp, Stat};

#[derive(Debug, Default)]
pub struct Snapshot {
    pub parts: Vec<(Role, Part)>,
    /// The user's files in the folder that is its item.
    pub item_files: Option<Vec<Member>>,
    pub bytes: u64,
    /// The first input that does not exist.
    pub missing: Option<PathId>,
}

#[derive(Debug)]
pub enum Part {
    /// A path of which only the name counts.
    Name(u64),
    File(Member),
    Many(Arc<View>),
}

pub fn mix(hash: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), hash)
}

impl Member {
    fn signature(self, files: &mut Files, by_content: bool) -> u64 {
        let made = self.file.and_then(|file| files.made(file)).filter(|made| made.stamp.stat == self.stat);
        let stamp = made.and_then(|made| made.stands_for).unwrap_or_else(|| Stamp {
            stat: self.stat,
            hash: self.file.filter(|_| by_content).and_then(|file| files.hash(file, self.stat)),
        });
        mix(self.name, stamp.hash.filter(|_| by_content).unwrap_or(stamp.stat.signature() ^ self.links))
    }
}

impl Snapshot {
    /// The members whose hashes a digest by content would need.
    fn unhashed(&self) -> impl Iterator<Item = (FileId, Stat)> {
        let members = self.parts.iter().flat_map(|(_, part)| match part {
            Part::File(member) => std::slice::from_ref(member),
            Part::Many(view) if view.digests[1].get().is_none() => &view.members,
            _ => &[],
        });
        members.chain(self.item_files.iter().flatten()).filter_map(|member| Some((member.file?, member.stat)))
    }

    /// Starts hashing, and gives the files that are not done at once.
    pub fn request_hashes(&self, files: &mut Files) -> Vec<FileId> {
        self.unhashed().for_each(|(file, stat)| files.request_hash(file, stat));
        self.unhashed().map(|(file, _)| file).filter(|&file| files.is_being_hashed(file)).collect()
    }

    /// Changes with any file's name, and with its content or else its size and time. It waits for hashes.
    pub fn digest(&self, files: &mut Files, by_content: bool) -> u64 {
        if by_content {
            self.request_hashes(files);
        }
        let digest = self.digest_of_parts(files, by_content);
        let signatures = |members: &Vec<Member>| {
            members.iter().map(|member| member.signature(files, by_content)).fold(0, u64::wrapping_add)
        };
        self.item_files.as_ref().map(signatures).map_or(digest, |signature| mix(digest, signature))
    }

    /// The digest by time that version 1 would have recorded, if that is another.
    pub fn digest_of_version_1(&self, files: &mut Files) -> Option<u64> {
        self.has_item_folder().then(|| self.digest_of_parts(files, false))
    }

    pub fn has_item_folder(&self) -> bool {
        self.item_files.is_some()
    }

    fn digest_of_parts(&self, files: &mut Files, by_content: bool) -> u64 {
        // The order of inputs is the order of a command's arguments.
        self.parts.iter().fold(1, |digest, (role, part)| {
            let signature = match part {
                Part::Name(name) => *name,
                Part::File(member) => member.signature(files, by_content),
                Part::Many(view) => *view.digests[usize::from(by_content)].get_or_init(|| {
                    let names = view.paths.iter().map(|path| xxh3_64(path.as_bytes()));
                    let members = view.members.iter().map(|member| member.signature(files, by_content));
                    names.chain(members).fold(0, u64::wrapping_add)
                }),
            };
            mix(digest, signature.wrapping_add(u64::from(matches!(role, Role::Listed(_)))))
        })
    }

    /// Whether a file that the task names has changed since.
    pub fn has_changed(&self, files: &mut Files) -> bool {
        self.parts.iter().any(|(_, part)| match *part {
            Part::File(Member { file: Some(file), stat, .. }) => files.stat_or_temp(file) != Some(stat),
            _ => false,
        })
    }

    /// Whether a file that the task names has gone since.
    pub fn has_lost_file(&self, files: &mut Files) -> bool {
        self.parts.iter().any(|(_, part)| {
            matches!(*part, Part::File(Member { file: Some(file), .. }) if files.stat_or_temp(file).is_none())
        })
    }

    /// Takes the sizes and times that its files had in an earlier snapshot of the same task.
    pub fn rewind(&mut self, earlier: &Self) {
        for ((_, part), (_, old)) in self.parts.iter_mut().zip(&earlier.parts) {
            match (part, old) {
                (Part::File(member), Part::File(old)) => *member = *old,
                (Part::Many(view), Part::Many(old)) => {
                    let old: FxHashMap<_, _> =
                        old.members.iter().map(|member| (member.name, member)).collect();
                    let members =
                        view.members.iter().map(|member| **old.get(&member.name).unwrap_or(&member));
                    *view = Arc::new(view.narrowed(view.paths.clone(), members.collect()));
                }
                _ => {}
            }
        }
    }

    /// The temporary files that it holds and the disk does not.
    pub fn absent_temps(&self, files: &mut Files) -> Vec<FileId> {
        let read = self.parts.iter().flat_map(|(_, part)| match part {
            Part::File(member) => member.file.as_slice(),
            Part::Many(view) => &view.temps,
            Part::Name(_) => &[],
        });
        read.copied().filter(|&file| files.is_absent_temp(file)).collect()
    }

    pub fn leftovers(&self) -> Vec<FileId> {
        let views = self
            .parts
            .iter()
            .filter_map(|(_, part)| if let Part::Many(view) = part { Some(view) } else { None });
        views.flat_map(|view| view.leftovers.iter().copied()).collect()
    }
}

impl Disk<'_> {
    /// A task's inputs as they are now, less those that it writes itself.
    pub fn snapshot(&mut self, task: TaskIndex) -> Result<Snapshot, String> {
        let mut snapshot = Snapshot::default();
        for &input in self.tasks.inputs_of(task) {
            let Input { files, role, .. } = input;
            let part = match files {
                InputFiles::Pattern(_) => Part::Many(self.own_view(task, files)?),
                InputFiles::Path(path) if self.is_left_out(input) => {
                    Part::Name(!xxh3_64(self.files.text(path).as_bytes()))
                }
                InputFiles::Path(path) => {
                    let name = xxh3_64(self.files.text(path).as_bytes());
                    let named = self.files.file(path);
                    let file = self.files.follow(path, &mut Vec::new());
                    match self.files.stat_or_temp(file) {
                        Some(stat) if stat.is_folder() && role != Role::Item => {
                            Part::Many(self.own_view(task, files)?)
                        }
                        // Other tasks may well write into the folder that this one only works in.
                        Some(stat) if stat.is_folder() => {
                            snapshot.item_files = Some(self.sources_in(task, files)?);
                            Part::Name(name ^ self.folder_item_signature(file))
                        }
                        _ if self.is_own(task, named) || self.is_own(task, file) => Part::Name(name),
                        Some(stat) => Part::File(Member {
                            name,
                            file: Some(file),
                            stat,
                            links: self.files.links_signature(path, file),
                        }),
                        None => {
                            snapshot.missing = snapshot.missing.or((role != Role::Item).then_some(path));
                            Part::Name(!name)
                        }
                    }
                }
            };
            snapshot.bytes = snapshot.bytes.saturating_add(match &part {
                Part::File(member) if role != Role::Item => member.stat.size,
                Part::Many(view) => view.bytes,
                _ => 0,
            });
            snapshot.parts.push((role, part));
        }
        Ok(snapshot)
    }

    /// The files in a folder that no task makes, or one above this in the file.
    fn sources_in(&mut self, task: TaskIndex, folder: InputFiles) -> Result<Vec<Member>, String> {
        let view = self.view(folder, self.tasks[task].ready_since)?;
        let is_source = |file| match self.files.covering(file) {
            Some((output, _)) => output == file && self.is_above(output, self.tasks.position(task)),
            None => self.files.made(file).is_none(),
        };
        Ok(view.members.iter().copied().filter(|member| member.file.is_none_or(is_source)).collect())
    }

    /// Changes with what a folder's own writer put there, if it is or lies in an output.
    fn folder_item_signature(&self, folder: FileId) -> u64 {
        let Some((_, output)) = self.files.covering(folder) else { return 0 };
        let signature = |file| {
            let made = self
                .files
                .made(file)
                .filter(|it| it.maker.task == self.tasks[output.writer].key && it.success != 0)?;
            let stamp = made.stands_for.unwrap_or(made.stamp);
            let name = self.files.name(file).strip_prefix(self.files.name(folder))?;
            Some(mix(xxh3_64(name.as_bytes()), stamp.hash.unwrap_or(stamp.stat.signature())))
        };
        self.files.downwards(folder).into_iter().filter_map(signature).fold(0, u64::wrapping_add)
    }
}

impl crate::Workflow {
    /// Warns of a task's patterns that match nothing.
    pub fn warn_of_inputs(&mut self, task: TaskIndex, snapshot: &Snapshot) {
        for (input, (_, part)) in self.table.inputs_of(task).iter().zip(&snapshot.parts) {
            if !input.is_optional && matches!(part, Part::Many(view) if view.paths.is_empty()) {
                let text = self.views.spelling(&self.files, input.files).0;
                let warning =
                    format!("task `{}`: the input pattern `{text}` matches nothing", self.name(task));
                self.warnings.add("doubtful inputs", warning);
            }
        }
    }
}
