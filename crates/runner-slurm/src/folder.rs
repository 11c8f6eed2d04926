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
//! | `JOB.stop` | the run | an [`JobOrder`] |
//! | `JOB.out` | Slurm | the job's own output |
//!
//! The folder is on a network file system. So no file is appended to from two hosts, each is opened
//! anew for every use, and each exists before anyone looks for it, since a file's absence is cached.
//! Only its owner may enter it, as tasks hold the values of their variables.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::records::{Event, JobKey, JobOrder, Note, Submission, Task};
use crate::request::JobRequest;

/// Version 2 has orders in `JOB.stop`, and more fields. Pools of version 1 are adopted as they are.
const VERSION: u32 = 2;
const HEADER: &str = "pool.json";
const WITHDRAWN: &str = "withdrawn";

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    version: u32,
    /// Where it was made. The jobs of a folder that was copied are not the copy's.
    folder: PathBuf,
    request: JobRequest,
}

#[derive(Clone, Debug)]
pub(crate) struct PoolFolder {
    pub path: PathBuf,
}

impl PoolFolder {
    pub fn create(&self, request: &JobRequest) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        #[cfg(unix)]
        fs::set_permissions(&self.path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        fs::create_dir(self.path.join("claims"))?;
        for name in ["tasks", "notes", "next"] {
            fs::write(self.path.join(name), "")?;
        }
        let header = Header { version: VERSION, folder: self.path.clone(), request: request.clone() };
        fs::write(self.path.join("new"), serde_json::to_vec(&header)?)?;
        fs::rename(self.path.join("new"), self.path.join(HEADER))
    }

    /// `None` for a folder that was copied, or only partly made or removed.
    pub fn open(path: &Path) -> io::Result<Option<(Self, JobRequest)>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = match fs::read(path.join(HEADER)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        if serde_json::from_slice::<Versioned>(&text)?.version > VERSION {
            return Err(io::Error::other("a later version of hetsched wrote it"));
        }
        let header: Header = serde_json::from_slice(&text)?;
        let is_original = header.folder.canonicalize().ok() == Some(path.canonicalize()?);
        Ok(is_original.then_some((Self { path: header.folder }, header.request)))
    }

    /// Its jobs end when they find it gone. A file that a job still has open may stay for the next run.
    pub fn remove(path: &Path) {
        let _ = fs::remove_file(path.join(HEADER));
        let _ = fs::remove_dir_all(path);
    }

    /// Cuts off the half lines that a killed run may have left, before more are added.
    pub fn mend(&self) -> io::Result<()> {
        for path in ["tasks", "notes"].map(|name| self.path.join(name)) {
            let whole = fs::read(&path)?.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            File::options().write(true).open(path)?.set_len(whole as u64)?;
        }
        Ok(())
    }

    /// Returns each task's offset.
    pub fn add_tasks(&self, tasks: &[Task]) -> io::Result<Vec<u64>> {
        append(&self.path.join("tasks"), tasks)
    }

    pub fn tasks_from(&self, offset: u64) -> io::Result<Records<Task>> {
        Records::open(&self.path.join("tasks"), offset)
    }

    pub fn add_notes(&self, notes: &[Note]) -> io::Result<()> {
        append(&self.path.join("notes"), notes).map(drop)
    }

    pub fn notes(&self) -> io::Result<Records<Note>> {
        Records::open(&self.path.join("notes"), 0)
    }

    pub fn submission(&self, number: u32) -> Option<Submission> {
        let mut submissions = self.notes().ok()?.filter_map(|(_, note)| match note {
            Note::Submitting(submission) => Some(submission),
            Note::Settled(_) => None,
        });
        submissions.nth(number as usize)
    }

    fn file_of(&self, job: JobKey, extension: &str) -> PathBuf {
        self.path.join(format!("{job}.{extension}"))
    }

    /// Lets a job take tasks.
    pub fn admit(&self, job: JobKey) -> io::Result<()> {
        fs::write(self.file_of(job, "stop"), "")?;
        fs::write(self.file_of(job, "events"), "")
    }

    /// Makes a job that was thought gone end at once, should it start after all.
    pub fn bar(&self, job: JobKey) {
        let _ = fs::remove_file(self.file_of(job, "events"));
    }

    pub fn give_order(&self, job: JobKey, order: JobOrder) {
        let text = match order {
            JobOrder::Work => "",
            JobOrder::Stop => "stop",
            JobOrder::Kill => "kill",
        };
        // `scancel` is the other way, and the run waits for the job in any case.
        let _ = fs::write(self.file_of(job, "stop"), text);
    }

    /// A job that was barred, or whose folder is gone, has been given up.
    pub fn order(&self, job: JobKey) -> JobOrder {
        let is_gone = |error: io::Error| {
            matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
        };
        match fs::read(self.file_of(job, "stop")).unwrap_or_default().as_slice() {
            b"kill" => JobOrder::Kill,
            _ if File::open(self.file_of(job, "events")).is_err_and(is_gone) => JobOrder::Kill,
            b"" => JobOrder::Work,
            _ => JobOrder::Stop,
        }
    }

    pub fn add_event(&self, job: JobKey, event: Event) -> io::Result<()> {
        append(&self.file_of(job, "events"), &[event]).map(drop)
    }

    pub fn events_from(&self, job: JobKey, offset: u64) -> io::Result<Records<Event>> {
        Records::open(&self.file_of(job, "events"), offset)
    }

    /// What the job and Slurm have said.
    pub fn output(&self, job: JobKey) -> String {
        String::from_utf8_lossy(&fs::read(self.file_of(job, "out")).unwrap_or_default()).into_owned()
    }

    /// Claims a task for a job, or with `None` for nobody. False if another has been first.
    pub fn claim(&self, task: u64, job: Option<JobKey>) -> io::Result<bool> {
        let owner = job.map_or(WITHDRAWN.into(), |job| job.to_string());
        match link(&owner, &self.path.join(format!("claims/{task}"))) {
            // NFS may repeat a call that has worked, and then report that the link exists.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(self.owner(task) == Some(owner)),
            made => made.map(|()| true),
        }
    }

    /// The text of a task's claim, if it has one.
    pub fn owner(&self, task: u64) -> Option<String> {
        Some(fs::read_link(self.path.join(format!("claims/{task}"))).ok()?.to_str()?.into())
    }

    /// An offset before which every task is claimed. It may lag, which costs only a few more tries.
    pub fn claimed_up_to(&self) -> u64 {
        File::open(self.path.join("next")).and_then(|file| file.metadata()).map_or(0, |file| file.len())
    }

    pub fn set_claimed_up_to(&self, offset: u64) {
        let _ =
            File::options().write(true).open(self.path.join("next")).and_then(|file| file.set_len(offset));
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
    let start = file.metadata()?.len();
    let mut text = Vec::new();
    let mut offsets = Vec::new();
    for record in records {
        offsets.push(start + text.len() as u64);
        serde_json::to_writer(&mut text, record)?;
        text.push(b'\n');
    }
    file.write_all(&text)?;
    Ok(offsets)
}

/// A file's lines with their offsets, up to the first that has not arrived whole.
pub(crate) struct Records<T> {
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
        let start = self.offset;
        let mut line = Vec::new();
        self.reader.read_until(b'\n', &mut line).ok()?;
        let record = serde_json::from_slice(line.strip_suffix(b"\n")?).ok()?;
        self.offset += line.len() as u64;
        Some((start, record))
    }
}
