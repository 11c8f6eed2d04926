//! A pool's folder: all that passes between a run and its jobs, and all that a later run needs to adopt them.
//!
//! | File | Writer | Holds |
//! |---|---|---|
//! | `pool.json` | the run | the [`Header`] |
//! | `tasks` | the run | a [`Task`] a line. A task is known by the offset of its line |
//! | `notes` | the run | a [`Note`] a line |
//! | `claims/OFFSET` | whoever is first | a link whose text names the job that runs the task, or says that none may |
//! | `next` | the jobs | nothing; every task before its length is claimed |
//! | `JOB.events` | that job | an [`Event`] a line |
//! | `JOB.stop` | the run | nothing; it asks the job to end, in case `scancel` cannot |
//! | `JOB.out` | Slurm | the job's own output |
//!
//! The folder is on a network file system. So no file is appended to from two hosts, each is opened
//! anew for every use, and the run creates those that it will read, since a file's absence is cached.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use backend::{Accesses, Order};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::request::Request;

const VERSION: u32 = 1;
const HEADER: &str = "pool.json";
const WITHDRAWN: &str = "withdrawn";

/// Seconds since 1970.
pub(super) fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// A job of a pool: an element of one of its submissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobKey {
    pub submission: u32,
    pub element: u32,
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.submission, self.element)
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    version: u32,
    /// Where it was made. The jobs of a folder that was copied are not the copy's.
    folder: PathBuf,
    request: Request,
}

/// What a run needs to know of a task once it is queued.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    pub name: String,
    pub task_type: String,
    pub expected_seconds: Option<f64>,
    /// What the run must know to take it over.
    pub receipt: String,
}

/// One attempt at a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Task {
    pub summary: Summary,
    #[serde(flatten)]
    pub order: Order,
    pub timeout: Option<f64>,
    /// The seconds between asking it to end and killing it.
    pub grace: f64,
}

/// One call of `sbatch`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Submission {
    /// Its jobs' name, which no others have.
    pub name: String,
    pub jobs: u32,
    /// For how many seconds each job takes tasks. It always takes one.
    pub window: f64,
    pub at: f64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Note {
    /// Written before `sbatch` is called. Submissions are numbered in this order.
    Submitting(Submission),
    /// The end of the task at this offset is in the journal.
    Settled(u64),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    /// The job has started, with this id and so much memory.
    Arrived {
        at: f64,
        id: String,
        mebibytes: Option<u64>,
    },
    Began {
        task: u64,
        at: f64,
    },
    Ended {
        task: u64,
        result: TaskResult,
    },
    /// The job is ending, and none of its tasks' processes is left. If it has begun a task and not
    /// ended it, Slurm has stopped it.
    Left,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TaskResult {
    pub exit: TaskExit,
    pub seconds: f64,
    pub peak_memory: Option<f64>,
    #[serde(default)]
    pub accesses: Option<Accesses>,
    /// Whether the job is in a cgroup of Slurm's, whose kills for memory its supervisor has counted.
    #[serde(default)]
    pub is_in_cgroup: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TaskExit {
    Code(i32),
    Signal(i32),
    TimedOut,
    OutOfMemory,
    Error(String),
}

impl TaskResult {
    /// Whether it may have failed for the job's memory. Slurm tells only when the job has ended.
    pub fn may_be_for_memory(&self) -> bool {
        const KILL: i32 = 9;
        const KILLED_CHILD: i32 = 128 + KILL;
        match self.exit {
            TaskExit::Signal(KILL) | TaskExit::Code(KILLED_CHILD) => true,
            TaskExit::Code(0) | TaskExit::TimedOut | TaskExit::OutOfMemory | TaskExit::Error(_) => false,
            // A pool of workers or a pipe exits with 1 when one of its processes is killed.
            TaskExit::Signal(_) | TaskExit::Code(_) => !self.is_in_cgroup,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Store {
    pub folder: PathBuf,
}

impl Store {
    pub fn create(folder: PathBuf, request: &Request) -> io::Result<Self> {
        fs::create_dir_all(folder.join("claims"))?;
        ["tasks", "notes", "next"].into_iter().try_for_each(|name| fs::write(folder.join(name), ""))?;
        let header = Header { version: VERSION, folder: folder.clone(), request: request.clone() };
        fs::write(folder.join("new"), serde_json::to_vec(&header)?)?;
        fs::rename(folder.join("new"), folder.join(HEADER))?;
        Ok(Self { folder })
    }

    /// `None` for a folder that was copied, or only partly made or removed.
    pub fn open(folder: &Path) -> io::Result<Option<(Self, Request)>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = match fs::read(folder.join(HEADER)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        if serde_json::from_slice::<Versioned>(&text)?.version != VERSION {
            return Err(io::Error::other("a later version of hetsched wrote it"));
        }
        let header: Header = serde_json::from_slice(&text)?;
        let is_original = header.folder.canonicalize().ok() == Some(folder.canonicalize()?);
        Ok(is_original.then_some((Self { folder: header.folder }, header.request)))
    }

    /// Its idle jobs end when they find it gone. A file that a job still has open may stay for the next run.
    pub fn remove(folder: &Path) {
        let _ = fs::remove_file(folder.join(HEADER));
        let _ = fs::remove_dir_all(folder);
    }

    /// Cuts off the half lines that a killed run may have left, before more are added.
    pub fn mend(&self) -> io::Result<()> {
        for path in ["tasks", "notes"].map(|name| self.folder.join(name)) {
            let whole = fs::read(&path)?.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            File::options().write(true).open(path)?.set_len(whole as u64)?;
        }
        Ok(())
    }

    /// Returns each task's offset.
    pub fn add_tasks(&self, tasks: &[Task]) -> io::Result<Vec<u64>> {
        append(&self.folder.join("tasks"), tasks)
    }

    pub fn tasks_from(&self, offset: u64) -> io::Result<Records<Task>> {
        Records::open(&self.folder.join("tasks"), offset)
    }

    pub fn add_notes(&self, notes: &[Note]) -> io::Result<()> {
        append(&self.folder.join("notes"), notes).map(drop)
    }

    pub fn notes(&self) -> io::Result<Records<Note>> {
        Records::open(&self.folder.join("notes"), 0)
    }

    /// Lets a job take tasks.
    pub fn admit(&self, job: JobKey) -> io::Result<()> {
        fs::write(self.events(job), "")
    }

    /// Makes a job that was thought gone end at once, should it start after all.
    pub fn bar(&self, job: JobKey) {
        let _ = fs::remove_file(self.events(job));
    }

    pub fn ask_to_stop(&self, job: JobKey) {
        let _ = fs::write(self.folder.join(format!("{job}.stop")), "");
    }

    pub fn is_asked_to_stop(&self, job: JobKey) -> bool {
        self.folder.join(format!("{job}.stop")).exists()
    }

    pub fn add_event(&self, job: JobKey, event: Event) -> io::Result<()> {
        append(&self.events(job), &[event]).map(drop)
    }

    pub fn events_from(&self, job: JobKey, offset: u64) -> io::Result<Records<Event>> {
        Records::open(&self.events(job), offset)
    }

    fn events(&self, job: JobKey) -> PathBuf {
        self.folder.join(format!("{job}.events"))
    }

    /// What the job and Slurm have said.
    pub fn output(&self, job: JobKey) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(format!("{job}.out"))).unwrap_or_default())
            .into_owned()
    }

    /// Claims a task for a job, or with `None` for nobody. False if another has been first.
    pub fn claim(&self, task: u64, job: Option<JobKey>) -> io::Result<bool> {
        let owner = job.map_or(WITHDRAWN.into(), |job| job.to_string());
        match link(&owner, &self.folder.join(format!("claims/{task}"))) {
            // NFS may repeat a call that has worked, and then report that the link exists.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(self.owner(task) == Some(owner)),
            made => made.map(|()| true),
        }
    }

    /// The text of a task's claim, if it has one.
    pub fn owner(&self, task: u64) -> Option<String> {
        Some(fs::read_link(self.folder.join(format!("claims/{task}"))).ok()?.to_str()?.into())
    }

    /// An offset before which every task is claimed. It may lag, which costs only a few more tries.
    pub fn claimed_up_to(&self) -> u64 {
        File::open(self.folder.join("next")).and_then(|file| file.metadata()).map_or(0, |file| file.len())
    }

    pub fn set_claimed_up_to(&self, offset: u64) {
        let _ =
            File::options().write(true).open(self.folder.join("next")).and_then(|file| file.set_len(offset));
    }
}

#[cfg(unix)]
fn link(text: &str, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(text, path)
}

#[cfg(not(unix))]
fn link(_: &str, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Adds lines to a file that must exist, and returns their offsets.
fn append(path: &Path, records: &[impl Serialize]) -> io::Result<Vec<u64>> {
    let mut file = File::options().append(true).open(path)?;
    let (start, mut text, mut offsets) = (file.metadata()?.len(), Vec::new(), Vec::new());
    for record in records {
        offsets.push(start + text.len() as u64);
        serde_json::to_writer(&mut text, record)?;
        text.push(b'\n');
    }
    file.write_all(&text).map(|()| offsets)
}

/// A file's lines with their offsets, up to the first that has not arrived whole.
pub(super) struct Records<T> {
    reader: BufReader<File>,
    /// Where the next line starts.
    pub offset: u64,
    record: std::marker::PhantomData<T>,
}

impl<T> Records<T> {
    fn open(path: &Path, offset: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { reader: BufReader::new(file), offset, record: std::marker::PhantomData })
    }
}

impl<T: DeserializeOwned> Iterator for Records<T> {
    type Item = (u64, T);

    fn next(&mut self) -> Option<Self::Item> {
        let (start, mut line) = (self.offset, Vec::new());
        self.reader.read_until(b'\n', &mut line).ok()?;
        let record = serde_json::from_slice(line.strip_suffix(b"\n")?).ok()?;
        self.offset += line.len() as u64;
        Some((start, record))
    }
}
