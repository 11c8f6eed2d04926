//! Giving commands the library and a log.
//!
//! Both are files in this process's memory, which commands open as `/proc/PID/fd/N`. So nothing is installed or
//! left behind, no folder must allow programs, and commands inherit no descriptor.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::layout::{FIRST_RECORD, PRELOAD, SANITIZER, VARIABLE, WORD};
use crate::program::{Class, DEFAULT_PATH, HEAD_BYTES, MOST_INTERPRETERS, Sight, classify, hands_work_over};
use crate::records::Log;
use crate::roots::Roots;
use crate::tally::Tally;
use crate::{Accesses, Error};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// A log takes memory only as it fills.
const LOG_BYTES: u64 = 1 << 30;

/// Traces commands, any number at once. A clone is cheap.
#[derive(Clone, Debug)]
pub struct Tracer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    roots: Roots,
    /// `/proc/PID/fd`.
    descriptors: String,
    library: File,
    log_bytes: u64,
    /// What can be seen of each program that has been started, by its device, inode and time of change.
    sights: Mutex<FxHashMap<[u64; 4], Sight>>,
}

impl Tracer {
    /// A tracer that reports what lies under these folders.
    ///
    /// # Errors
    /// If this system has no library, no `/proc`, or does not let code be loaded from memory.
    pub fn new(roots: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        if LIBRARY.is_empty() {
            return Err(Error::Unsupported);
        }
        // A file that outgrows `ulimit -f` raises a signal.
        let log_bytes = LOG_BYTES.min(largest_file());
        if log_bytes < LIBRARY.len() as u64 {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        let mut library = file_in_memory(c"read-tracer")?;
        library.write_all(LIBRARY)?;
        // The number that `/proc` knows this process by, which in a container need not be its id.
        let descriptors = format!("/proc/{}/fd", fs::read_link("/proc/self")?.display());
        let shared =
            Shared { roots: Roots::new(roots)?, descriptors, library, log_bytes, sights: Mutex::default() };
        check_loadable(&shared.path_of(&shared.library))?;
        Ok(Self(Arc::new(shared)))
    }

    /// Begins the trace of one command.
    ///
    /// # Errors
    /// If this process can open no more files.
    pub fn trace(&self) -> Result<Trace, Error> {
        let log = file_in_memory(c"read-tracer log")?;
        log.set_len(self.0.log_bytes)?;
        let status = log.metadata()?;
        let setting = format!(
            "{},{},{},{},{}",
            self.0.path_of(&self.0.library),
            self.0.roots.skipped_system_folders(),
            status.dev(),
            status.ino(),
            self.0.path_of(&log)
        );
        Ok(Trace { shared: Arc::clone(&self.0), log, setting, program: Program::default() })
    }
}

impl Shared {
    fn path_of(&self, file: &File) -> String {
        format!("{}/{}", self.descriptors, file.as_raw_fd())
    }

    /// What can be seen of the program at `path`, or `None` if there is none. It is added to `files`.
    fn inspect(&self, path: PathBuf, cwd: &Path, files: &mut Vec<PathBuf>) -> Option<Sight> {
        let status = fs::metadata(&path).ok()?;
        if !status.is_file() || status.mode() & 0o111 == 0 || files.len() > MOST_INTERPRETERS {
            return None;
        }
        let sights = || self.sights.lock().unwrap_or_else(PoisonError::into_inner);
        let identity = [status.dev(), status.ino(), status.ctime() as u64, status.ctime_nsec() as u64];
        if let Some(&sight) = sights().get(&identity) {
            files.push(path);
            return Some(sight);
        }
        let mut head = [0; HEAD_BYTES];
        let len = File::open(&path).and_then(|file| file.read_at(&mut head, 0));
        files.push(path);
        let Ok(len) = len else { return Some(Sight::Closed) };
        match classify(status.mode(), &head[..len]) {
            Class::Program(sight) => Some(*sights().entry(identity).or_insert(sight)),
            Class::Script(interpreter) => self.inspect(cwd.join(OsStr::from_bytes(interpreter)), cwd, files),
        }
    }
}

/// The trace of one command, with all that it starts. Keep it until they have ended.
#[derive(Debug)]
pub struct Trace {
    shared: Arc<Shared>,
    log: File,
    /// The value of [`VARIABLE`].
    setting: String,
    program: Program,
}

/// The program that the command begins with, which no hook sees start.
#[derive(Debug, Default)]
struct Program {
    name: PathBuf,
    /// Its file, and those of its interpreters.
    files: Vec<PathBuf>,
    is_seen: bool,
}

impl Trace {
    /// Has `command` traced. Call it once its program, folder and variables are set, and do not clear them after.
    pub fn attach(&mut self, command: &mut Command) {
        let cwd = command.get_current_dir().unwrap_or(Path::new("."));
        let variable = |name: &str| match command.get_envs().find(|(set, _)| *set == name) {
            Some((_, value)) => value.map(OsString::from),
            None => std::env::var_os(name),
        };
        let variables = self.variables(command.get_program(), cwd, &variable);
        command.envs(variables);
    }

    /// For other ways to start a command: the variables to set, so that `program` is traced. `variable` gives
    /// the values that the command would have without them.
    pub fn variables(
        &mut self,
        program: &OsStr,
        cwd: &Path,
        variable: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<(&'static str, OsString)> {
        let cwd = std::path::absolute(cwd).unwrap_or_default();
        let mut files = Vec::new();
        let sight = if program.as_bytes().contains(&b'/') {
            self.shared.inspect(cwd.join(program), &cwd, &mut files)
        } else {
            let folders = variable("PATH").unwrap_or(DEFAULT_PATH.into());
            let mut candidates = std::env::split_paths(&folders).map(|folder| cwd.join(folder).join(program));
            candidates.find_map(|path| self.shared.inspect(path, &cwd, &mut files))
        };
        let is_seen = sight == Some(Sight::Seen) && !hands_work_over(program.as_bytes());
        self.program = Program { name: program.into(), files, is_seen };
        if sight == Some(Sight::Closed) {
            return Vec::new();
        }
        let extended = |name: &'static str, added: &str| {
            let mut value = OsString::new();
            if let Some(own) = variable(name) {
                value.extend([&own, OsStr::new(":")]);
            }
            value.push(added);
            (name, value)
        };
        vec![
            extended(PRELOAD, &self.shared.path_of(&self.shared.library)),
            extended(SANITIZER[0], SANITIZER[1]),
            (VARIABLE, self.setting.clone().into()),
        ]
    }

    /// What the command has done. If some of that is lost, its own program is among the unseen.
    pub fn finish(self) -> Accesses {
        self.so_far()
    }

    /// A number that grows when the command does something new. It is far quicker to get than [`so_far`](Self::so_far).
    pub fn progress(&self) -> u64 {
        let mut end = [0; WORD];
        self.log.read_exact_at(&mut end, 0).map_or(0, |()| u64::from_ne_bytes(end))
    }

    /// As [`finish`](Self::finish), while the command goes on.
    pub fn so_far(&self) -> Accesses {
        let mut tally = Tally::new(&self.shared.roots);
        for file in &self.program.files {
            tally.read(file.as_os_str().as_bytes());
        }
        let log = self.read_log().ok();
        if let Some(log) = &log {
            log.for_each(|event| tally.add(event));
        }
        if !self.program.is_seen || log.is_none_or(|log| log.has_losses()) {
            tally.unseen(self.program.name.as_os_str().as_bytes());
        }
        tally.finish()
    }

    fn read_log(&self) -> io::Result<Log> {
        // A short command's log needs no second read.
        let mut bytes = vec![0; 512];
        self.log.read_exact_at(&mut bytes, 0)?;
        let end = bytes.first_chunk().map_or(0, |&end| u64::from_ne_bytes(end));
        let len = (end.min(self.shared.log_bytes) as usize).max(FIRST_RECORD);
        if len > bytes.len() {
            bytes = vec![0; len];
            self.log.read_exact_at(&mut bytes, 0)?;
        }
        bytes.truncate(len);
        Ok(Log(bytes))
    }
}

/// By the system call itself, which glibc wraps only from 2.27 on.
fn file_in_memory(name: &CStr) -> io::Result<File> {
    // SAFETY: the name ends in NUL, and a descriptor that the call returns has no other owner.
    unsafe {
        match libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor as RawFd)),
        }
    }
}

fn largest_file() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is to a live local.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// Does what each command's loader will, which would complain into the command's output if it were refused.
fn check_loadable(path: &str) -> io::Result<()> {
    let file = File::open(path)?;
    let protection = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the kernel chooses the address, and only that mapping is unmapped.
    unsafe {
        let address = libc::mmap(std::ptr::null_mut(), 1, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        libc::munmap(address, 1);
    }
    Ok(())
}
