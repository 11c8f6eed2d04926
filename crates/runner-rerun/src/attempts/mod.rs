//! An attempt, from its start until its end is known.

mod aftermath;
mod deferred;
mod doubts;
mod kept;
mod reading;
mod receipt;
mod rewritten;
mod trace;

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use ledger::files::{Digest, FileId, Moment, Origin, SMALL, Stat};
use ledger::state::layout::{kept_log, kept_log_count};
use ledger::state::manifest::Manifest;
use ledger::state::record::{Entry, Last, Record};
use read_tracer::Accesses;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::{Invocation, Role, Workflow};

pub(crate) use self::aftermath::{Aftermath, review};
pub(crate) use self::deferred::Deferred;
pub(crate) use self::kept::{is_resuming, kept_manifest};
pub use self::receipt::TakenUp;
pub(crate) use self::receipt::{receipt, take_up};
pub(crate) use self::trace::Trace;
use manifest::Workspace;
use manifest::{Hashes, Look, Traced, listed_leftovers, obsolete_files, written_by};
use outputs::{Clearing, Disposal, Transaction, evict, prepare};

/// An attempt whose way is clear.
#[derive(Debug)]
#[non_exhaustive]
pub struct Begun {
    /// `None` for a task that has no command. An error is the cause of the attempt's failure.
    pub invocation: Result<Option<Invocation>, String>,
    /// The file for what it prints.
    pub log: PathBuf,
    /// Where in the log it begins.
    pub log_offset: u64,
    /// The size of its inputs.
    pub input_bytes: u64,
    /// The absolute paths of its outputs.
    pub outputs: Vec<PathBuf>,
    /// The folders in which its reads and writes are to be traced; none if they are not.
    pub trace: Vec<PathBuf>,
    /// Where to keep what it has read so far, in case its end is never reported.
    pub trace_file: Option<PathBuf>,
}

/// What is known of an attempt that has ended.
#[derive(Clone, Copy, Debug)]
pub struct End<'a> {
    /// What its processes did, if they were traced.
    pub accesses: Option<&'a Accesses>,
    /// When its command ended, if that was not just now.
    pub at: Option<Instant>,
    /// Whether its command may have run.
    pub has_begun: bool,
}

/// What speaks against an attempt besides its exit status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Nothing.
    Nothing,
    /// It did not leave this output.
    OutputMissing(String),
    /// It read another task's output before that was there, or an obsolete file or Python module. It counts as not run.
    Raced,
}

/// How an attempt ended without success.
#[derive(Clone, Copy, Debug)]
pub enum Setback {
    /// It never began, or its result is not wanted. The task is due again.
    Withdrawn,
    /// It failed.
    Failed {
        /// Whether the task is due again.
        is_retried: bool,
    },
    /// The run stopped it.
    Stopped,
    /// The user stopped it, and may want to look at what it wrote.
    Cancelled,
}

/// An attempt that has begun.
#[derive(Debug, Default)]
pub(crate) struct Attempt {
    /// Taken before the start, so that an input that changes meanwhile is found out.
    pub look: Look,
    pub transaction: Transaction,
    /// When it began, by the file system's clock.
    pub began: u64,
    /// The same, among this run's moments.
    pub moment: Moment,
    /// The hashes of inputs so new that another write could leave their attributes as they are.
    pub early_hashes: FxHashMap<FileId, Digest>,
    /// The manifest of the `keep` files that it goes on from.
    pub resumed: Option<Arc<Manifest>>,
    /// Whether an earlier run began it.
    pub is_adopted: bool,
    /// What its processes did, once it has ended.
    pub trace: Option<Trace>,
    /// Whether it has read outputs of tasks that had not been judged, so that it must be judged after them.
    pub is_early: bool,
}

/// What the engine has chosen for an attempt, and what the user has asked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Start<'a> {
    /// Counts from 1.
    pub number: u32,
    pub kind: &'a str,
    pub cores: u32,
    /// Whether `--force` or `--redo` calls for it, and it is the first that does.
    pub is_forced: bool,
}

/// Records the start of an attempt, and clears its way. Whether or not that succeeds, the attempt must be ended.
pub(crate) fn begin(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    start: Start<'_>,
) -> (Attempt, Begun) {
    let log = space.stored.layout.log(space.workflow.name(task));
    let previous = space.entry(task);
    if let Some(entry) = previous
        && matches!(entry.last, Last::Started | Last::Failed | Last::Cancelled)
    {
        // A log that cannot be kept is no reason not to run.
        let _ = keep_log(&log, entry.log_offset);
    }
    let log_offset = if start.number > 1 { fs::metadata(&log).map_or(0, |found| found.len()) } else { 0 };
    let mut attempt = Attempt { moment: space.workflow.files.now(), ..Attempt::default() };
    let invocation = clear_way(space, disposal, task, start, &log, &mut attempt);
    let entry = Entry {
        last: Last::Started,
        command: space.workflow.fingerprint(task),
        log_offset,
        is_forced: start.is_forced || previous.is_some_and(|entry| entry.is_forced),
    };
    space.stored.note(Record::Task(space.workflow[task].key, entry));
    disposal.cache.give_way(attempt.transaction.old_bytes());
    request_hashes(space, task, &mut attempt);
    attempt.began = space.workflow.files.clock();
    let begun = begun(space, task, &attempt, invocation, log, log_offset);
    (attempt, begun)
}

fn begun(
    space: &Workspace,
    task: TaskIndex,
    attempt: &Attempt,
    invocation: Result<Option<Invocation>, String>,
    log: PathBuf,
    log_offset: u64,
) -> Begun {
    let workflow = &space.workflow;
    let outputs =
        workflow.outputs(task).iter().map(|output| workflow.folder().join(workflow.files.text(output.path)));
    Begun {
        invocation,
        log,
        log_offset,
        input_bytes: attempt.look.inputs.bytes,
        outputs: outputs.collect(),
        trace: if workflow.spec(task).is_traced() { space.project.roots().into() } else { Vec::new() },
        trace_file: kept::trace_file(space, task, attempt.began),
    }
}

/// Looks at the inputs, fills the command in, and moves what is in its way.
fn clear_way(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    start: Start<'_>,
    log: &Path,
    attempt: &mut Attempt,
) -> Result<Option<Invocation>, String> {
    attempt.look = Look::take(space, task)?;
    let look = &attempt.look;
    if let Some(path) = look.inputs.missing {
        return Err(space.missing_input(path));
    }
    refuse_half_written(space, task, look)?;
    check_patterns(&mut space.workflow, task, look)?;
    let invocation = space.workflow.commands().invocation(task, start.kind, start.cores, log)?;
    let leftovers = leftovers(space, task, look);
    evict(&mut space.workflow, disposal, task, leftovers)?;
    let is_resuming = !start.is_forced && is_resuming(space, task, look);
    prepare(space, disposal, task, Clearing { is_resuming, adopted: None }, &mut attempt.transaction)?;
    if space.has_kept(task) {
        let earlier = kept_manifest(space, task);
        let written = earlier.as_ref().map(|earlier| written_by(space, earlier)).unwrap_or_default();
        if is_resuming {
            attempt.resumed = earlier;
        } else {
            space.forget_saved_traces(task);
        }
        // This record stays only after a kill. Hashes would not show an edit meanwhile that has been undone.
        let mut manifest = look.manifest(space, task, &Traced::default(), &written, Hashes::Spare);
        if let Some(earlier) = &attempt.resumed {
            manifest.reads.traced.clone_from(&earlier.reads.traced);
        }
        space.note_kept_for(task, manifest);
    }
    Ok(invocation)
}

/// Refuses a file that a killed attempt may have left, and that no task will make again. It may as well be the
/// user's, so it is not moved.
fn refuse_half_written(space: &Workspace, task: TaskIndex, look: &Look) -> Result<(), String> {
    let files = &space.workflow.files;
    for member in look.inputs.files().chain(look.named.files.iter().copied()) {
        if let Some(file) = member.file
            && let Some(made) = files.made(file)
            && made.origin == Origin::Doubtful
            && made.stamp.stat.is_like(member.stat)
            && !member.stat.is_folder()
            && made.maker != space.workflow.maker(task)
            && space.writer(file).is_none()
            && !look.named.written.contains(&file)
        {
            let path = files.text(member.path);
            return Err(format!(
                "its input `{path}` may be half written, by a task that was killed; replace it, or `touch` it if it is whole"
            ));
        }
    }
    Ok(())
}

/// The files that must go before a task starts, since a first run would not have them.
pub(crate) fn leftovers(space: &mut Workspace, task: TaskIndex, look: &Look) -> Vec<FileId> {
    let mut leftovers = look.inputs.leftovers();
    if let Some(success) = space.success(task) {
        leftovers.extend(listed_leftovers(space, task, &success.manifest));
        leftovers.extend(obsolete_files(space, task, &success.manifest));
    }
    leftovers
}

/// Refuses a pattern of `inputs` that matches nothing, since a typing mistake would give an empty result. It only
/// warns of one in `deps`, and of one in an output folder, whose task may well have found nothing.
pub(crate) fn check_patterns(workflow: &mut Workflow, task: TaskIndex, look: &Look) -> Result<(), String> {
    for (at, part) in look.inputs.parts.iter().enumerate() {
        let manifest::Part::Group(group) = part else { continue };
        let input = workflow.inputs_of(task)[at];
        if !group.is_vain || input.is_optional {
            continue;
        }
        let cause = format!("its input pattern `{}` matches nothing", group.name);
        let folder = workflow.files.find(group.base());
        if input.role != Role::Dep && workflow.files.covering(folder).is_none() {
            return Err(format!("{cause}; if that may be so, list it in `optional` too"));
        }
        let text = format!("task `{}`: {cause}", workflow.name(task));
        workflow.warnings.add("doubtful inputs", text);
    }
    Ok(())
}

/// Has the inputs hashed beside the command.
fn request_hashes(space: &mut Workspace, task: TaskIndex, attempt: &mut Attempt) {
    if !space.hashes(task) {
        return;
    }
    let files = &mut space.workflow.files;
    for member in attempt.look.inputs.unhashed().chain(attempt.look.named.files.iter().copied()) {
        let Some(file) = member.file.filter(|&file| !attempt.look.named.written.contains(&file)) else {
            continue;
        };
        if let Some(hash) = files.request_hash(file, member.stat)
            && (1..SMALL).contains(&member.stat.size)
            && files.known_hash(file, member.stat).is_none()
        {
            attempt.early_hashes.insert(file, hash);
        }
    }
}

/// An output that a command which ended well did not leave.
pub(crate) fn missing_output(workflow: &Workflow, task: TaskIndex) -> Option<String> {
    let files = &workflow.files;
    let required = workflow.outputs(task).iter().filter(|output| output.is_required());
    let mut paths = required.map(|output| files.text(output.path));
    paths.find(|text| Stat::at(&files.location(text)).is_none()).map(Into::into)
}

/// Copies the end of a log, where an attempt that did not succeed is, to a file of its own.
fn keep_log(log: &Path, offset: u64) -> io::Result<()> {
    let mut from = File::open(log)?;
    from.seek(io::SeekFrom::Start(offset))?;
    let kept = kept_log(log, kept_log_count(log) + 1);
    if let Some(folder) = kept.parent() {
        fs::create_dir_all(folder)?;
    }
    io::copy(&mut from, &mut File::create(kept)?).map(drop)
}
