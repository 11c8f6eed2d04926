//! Results into the cache, and back.
//!
//! An entry is found by a key that leaves out the bytes of large inputs, so that a miss waits for no hash. Each
//! candidate has its whole manifest, which is then compared with today's.

use std::path::PathBuf;

use cache::{Candidate, Content};
use ledger::files::{Digest, FileId, Files, Kind, Made, Origin, Stamp, Stat, Trust, hash_of_link, mode};
use ledger::state::manifest::{Fact, List, Manifest};
use ledger::state::record::Success;
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;

use crate::judge::follows_reruns;
use manifest::Workspace;
use manifest::{
    Leniency, Look, leaves_needed_file, newly_needed_files, outputs_read, reads_difference,
    request_hashes_for, written_by,
};
use outputs::{
    Clearing, Disposal, Evidence, Transaction, Written, commit, files_of_success, prepare,
    preview_preparation, roll_back,
};

/// Changes with the encoding of a manifest or of a key.
const VERSION: &str = "hetsched result 1";

/// Whether a task's results go into the cache and come from there.
pub(crate) fn uses_cache(space: &Workspace, task: TaskIndex) -> bool {
    let spec = space.workflow.spec(task);
    spec.may_restore() && spec.checks_content() && !spec.run.is_empty() && !space.workflow.always_runs(task)
}

pub(crate) fn key(space: &mut Workspace, task: TaskIndex, look: &Look) -> Digest {
    // No file shows what a task takes from one that it only follows, so it matters which run of that it followed.
    let followed = space.workflow[task].before.iter().filter(|edge| follows_reruns(edge));
    let mut executions = Vec::from_iter(followed.map(|edge| space.success(edge.from).map(|it| it.execution)));
    executions.sort_unstable();
    let sketch = look.inputs.sketch(&mut space.workflow.files);
    let spec = space.workflow.spec(task);
    let key = (VERSION, look.recipe, sketch, executions, &spec.extras().ignore, spec.is_traced());
    blake3::hash(&postcard::to_allocvec(&key).expect("every field can be encoded")).into()
}

/// The entry for a success that has just been recorded, unless its outputs may hold more than its work.
pub(crate) fn entry(
    space: &mut Workspace,
    task: TaskIndex,
    look: &Look,
    success: &Success,
    seconds: f32,
) -> Option<cache::Entry> {
    if !uses_cache(space, task)
        || success.disturbed_by.is_some()
        || leaves_needed_file(space, &success.manifest)
    {
        return None;
    }
    let mut outputs = Vec::new();
    for output in space.workflow.outputs(task).to_vec() {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        for file in files_of_success(files, root, |made| made.success == success.serial) {
            let path = files.text(files.made_as(file)?).to_owned();
            outputs.push(cache::Output { path, content: content(files, file)? });
        }
    }
    entry_with(space, task, look, success, seconds, outputs)
}

fn entry_with(
    space: &mut Workspace,
    task: TaskIndex,
    look: &Look,
    success: &Success,
    seconds: f32,
    outputs: Vec<cache::Output>,
) -> Option<cache::Entry> {
    let reads = &success.manifest.reads;
    let list = |digest| space.lists.get(&space.stored, digest).map(|list| (*digest, list.bytes().clone()));
    let lists = reads.lists().chain(&reads.written).map(list).collect::<Option<_>>()?;
    let key = key(space, task, look);
    Some(cache::Entry {
        key,
        reads: success.manifest.encode(),
        lists,
        execution: success.execution,
        seconds,
        files: outputs,
    })
}

/// A result is about to be recorded with this manifest. If it shows that another task's result is more than its
/// outputs, an entry without files takes the place of that task's, so that no checkout restores it.
pub(crate) fn withdraw_partial_results(space: &mut Workspace, disposal: &Disposal, manifest: &Manifest) {
    let needed = newly_needed_files(space, manifest);
    if needed.is_empty() {
        return;
    }
    for task in space.workflow.tasks() {
        if let Some(success) = space.success(task)
            && uses_cache(space, task)
            && !written_by(space, &success.manifest).is_disjoint(&needed)
            && let Ok(look) = Look::take(space, task)
            && let Some(entry) = entry_with(space, task, &look, &success, 0.0, Vec::new())
        {
            disposal.cache.record(entry);
        }
    }
}

fn content(files: &Files, file: FileId) -> Option<Content> {
    let Made { origin, stamp: Stamp { stat, hash, .. }, .. } = *files.made(file)?;
    match stat.kind {
        _ if !matches!(origin, Origin::Created | Origin::Appeared) => None,
        Kind::File => Some(Content::File { hash: hash?, size: stat.size, mode: stat.mode.into() }),
        Kind::Link => Some(Content::Link { target: files.link_text(file)?.into() }),
        Kind::Folder => {
            let found = std::fs::metadata(files.location(files.name(file)));
            Some(Content::Folder { mode: found.map_or(0o700, |found| mode(&found)).into() })
        }
        Kind::Special => None,
    }
}

/// A result that was made by a task's recipe.
pub(crate) struct Match {
    candidate: Candidate,
    manifest: Manifest,
}

/// The results that may be a task's, newest first.
pub(crate) fn look_up(
    space: &mut Workspace,
    disposal: &Disposal,
    task: TaskIndex,
    look: &Look,
) -> Vec<Match> {
    let key = key(space, task, look);
    let workflow = &space.workflow;
    let outputs =
        Vec::from_iter(workflow.outputs(task).iter().map(|output| workflow.files.text(output.path)));
    let mut candidates = Vec::from_iter(disposal.cache.look_up(key, &outputs));
    let required = workflow.outputs(task).iter().zip(&outputs).filter(|(output, _)| output.is_required());
    candidates.retain(|candidate| {
        let paths = FxHashSet::from_iter(candidate.entry().files.iter().map(|file| file.path.as_str()));
        !paths.is_empty() && required.clone().all(|(_, path)| paths.contains(path))
    });
    let mut matches = Vec::new();
    for candidate in candidates {
        let manifest = Manifest::decode(&candidate.entry().reads);
        if let Some(manifest) = manifest.filter(|it| it.recipe == look.recipe) {
            for (digest, bytes) in &candidate.entry().lists {
                if space.lists.get(&space.stored, digest).is_none() {
                    space.lists.add(List::from_bytes(bytes.clone()));
                }
            }
            matches.push(Match { candidate, manifest });
        }
    }
    matches
}

/// A result that is in place, or in a run that changes nothing would be.
pub(crate) struct Restored {
    pub serial: u64,
    pub execution: u64,
    pub manifest: Manifest,
    pub written: Written,
}

/// How a result's files are to be had.
#[derive(Default)]
struct Plan {
    /// Each one, with its hash if it is a regular file.
    all: FxHashMap<FileId, Option<Digest>>,
    /// Those that are in place already.
    adopted: FxHashSet<FileId>,
    /// Temporary ones that nothing is known to need.
    absent: Vec<cache::Output>,
    /// Where in `set-aside/` the others may be, by path.
    elsewhere: FxHashMap<String, Vec<PathBuf>>,
}

impl Match {
    /// Has the large files read that it may have been made from, and gives those that are being read.
    pub fn request_hashes(&self, space: &mut Workspace) -> Vec<FileId> {
        request_hashes_for(space, &self.manifest)
    }

    pub fn has_inputs(&self, inputs: &[Fact]) -> bool {
        self.manifest.inputs == inputs
    }

    /// The outputs of other tasks that its command read without saying so.
    pub fn outputs_read(&self, space: &mut Workspace) -> Vec<FileId> {
        self.manifest.reads.lists().flat_map(|digest| outputs_read(space, digest).to_vec()).collect()
    }

    /// Puts the result in place if all else that it read is the same, and its files can be had. A temporary
    /// output is fetched only if it `is_needed`. `serial` is that of a success which is to stand.
    pub fn restore(
        mut self,
        space: &mut Workspace,
        disposal: &mut Disposal,
        task: TaskIndex,
        look: &Look,
        serial: Option<u64>,
        is_needed: impl Fn(FileId) -> bool,
    ) -> Option<Restored> {
        if leaves_needed_file(space, &self.manifest)
            || reads_difference(space, task, look, &self.manifest, Leniency::None).is_some()
        {
            return None;
        }
        let plan = self.plan(space, disposal, look, is_needed)?;
        let elsewhere = |path: &str| plan.elsewhere.get(path).cloned().unwrap_or_default();
        if !disposal.cache.has(&self.candidate, &elsewhere) {
            return None;
        }
        let execution = self.candidate.entry().execution;
        // Its followers stay up to date if this is the result that they followed, and it must not seem older than
        // the tasks that it follows itself.
        let followed = space.workflow[task].before.iter().filter(|edge| follows_reruns(edge));
        let newest = followed.filter_map(|edge| space.success(edge.from)).map(|it| it.serial).max();
        let same =
            space.success(task).filter(|last| last.execution == execution && Some(last.serial) > newest);
        let same = same.map(|last| last.serial);
        let serial = serial.or(same).unwrap_or_else(|| space.stored.next_serial());
        let clearing = Clearing { is_resuming: false, adopted: Some(&plan.adopted) };
        let mut written = if space.stored.is_writable() {
            let fetched = disposal.cache.fetch(self.candidate, &elsewhere)?;
            let mut transaction = Transaction::default();
            let is_prepared = prepare(space, disposal, task, clearing, &mut transaction).is_ok();
            if !is_prepared || disposal.cache.place(fetched).is_err() {
                roll_back(space, disposal, task, transaction, true);
                return None;
            }
            space.workflow.files.tick();
            commit(
                space,
                disposal,
                task,
                serial,
                transaction,
                Evidence { restored: Some(&plan.all), ..Evidence::default() },
            )
        } else {
            preview_preparation(space, disposal, task, clearing);
            assume(space, task, serial, self.candidate.entry(), &plan)
        };
        for output in &plan.absent {
            let file = record_unseen(space, task, serial, output);
            if !matches!(output.content, Content::Folder { .. }) {
                written.files += 1;
            } else if space.stored.is_writable() {
                disposal.delete_folder(&mut space.workflow.files, file);
            }
        }
        Some(Restored { serial, execution, manifest: self.manifest, written })
    }

    fn plan(
        &mut self,
        space: &mut Workspace,
        disposal: &mut Disposal,
        look: &Look,
        is_needed: impl Fn(FileId) -> bool,
    ) -> Option<Plan> {
        let files = &mut space.workflow.files;
        let outputs = Vec::from_iter(
            self.candidate.entry().files.iter().map(|output| (files.find(&output.path), output)),
        );
        let temp_of =
            |files: &Files, file| files.covering(file).filter(|(_, it)| it.is_temp).map(|(root, _)| root);
        // A lasting link may lead to a temporary file.
        let has_link = outputs
            .iter()
            .any(|(file, it)| matches!(it.content, Content::Link { .. }) && temp_of(files, *file).is_none());
        if has_link && !look.inputs.absent_temps(files).is_empty() {
            return None;
        }
        let mut plan = Plan::default();
        let mut needless = FxHashSet::default();
        for (file, output) in outputs {
            let hash = if let Content::File { hash, .. } = output.content { Some(hash) } else { None };
            plan.all.insert(file, hash);
            if is_in_place(files, file, &output.content) {
                plan.adopted.insert(file);
                needless.insert(output.path.clone());
            } else if temp_of(files, file).is_some_and(|root| !has_link && !is_needed(root)) {
                plan.absent.push(output.clone());
                needless.insert(output.path.clone());
            } else if hash.is_some() {
                plan.elsewhere.insert(output.path.clone(), disposal.places_of(files, files.name(file)));
            }
        }
        self.candidate.leave_out(|output| needless.contains(&output.path));
        Some(plan)
    }
}

fn is_in_place(files: &mut Files, file: FileId, content: &Content) -> bool {
    let Some(stat) = files.stat(file) else { return false };
    match content {
        Content::File { hash, size, mode } => {
            stat.kind == Kind::File
                && stat.size == *size
                && stat.is_executable() == (mode & 0o100 != 0)
                && files.hash(file, stat) == Some(*hash)
        }
        Content::Link { target } => stat.kind == Kind::Link && files.read_link(file) == Some(target),
        // It is made if it has been moved away.
        Content::Folder { .. } => false,
    }
}

/// Records a file of a result that is not on the disk.
fn record_unseen(space: &mut Workspace, task: TaskIndex, serial: u64, output: &cache::Output) -> FileId {
    let maker = space.workflow.maker(task);
    let files = &mut space.workflow.files;
    let path = files.path(&output.path);
    let file = files.file(path);
    let (stat, hash) = match &output.content {
        Content::File { hash, size, mode } => {
            (Stat { size: *size, mode: *mode as u16, ..Stat::bare(Kind::File) }, Some(*hash))
        }
        Content::Link { target } => {
            files.set_link_text(file, target);
            files.links_changed();
            (
                Stat { size: target.len() as u64, ..Stat::bare(Kind::Link) },
                Some(hash_of_link(target.as_bytes())),
            )
        }
        Content::Folder { .. } => (Stat::bare(Kind::Folder), None),
    };
    let stamp = Stamp { stat, hash, trust: Trust::Always };
    files.set_made(
        path,
        Some(Made { maker, success: serial, origin: Origin::Created, stamp, is_left_over: false }),
    );
    if !space.stored.is_writable() {
        files.assume(file, None);
    }
    file
}

/// Takes a result to be in place, so that a run which changes nothing can judge its readers.
fn assume(space: &mut Workspace, task: TaskIndex, serial: u64, entry: &cache::Entry, plan: &Plan) -> Written {
    let key = space.workflow[task].key;
    for output in space.workflow.outputs(task).to_vec() {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        for file in files_of_success(files, root, |made| made.maker.task == key) {
            files.update_made(file, None);
            files.assume(file, None);
        }
    }
    let absent = FxHashSet::from_iter(plan.absent.iter().map(|output| &output.path));
    let mut written = Written::default();
    for output in entry.files.iter().filter(|output| !absent.contains(&output.path)) {
        let file = record_unseen(space, task, serial, output);
        let files = &mut space.workflow.files;
        files.assume(file, files.made(file).map(|made| made.stamp.stat));
        written.files += u32::from(!matches!(output.content, Content::Folder { .. }));
    }
    written
}
