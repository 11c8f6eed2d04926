//! What to do about the processes that are left when a command's first one has ended.
//!
//! Some are part of the work, as in `tee >(sort > out)`, for which the shell does not wait. Others are helpers
//! that would run for ever. They are told apart by what they have open, and by whether they are getting on.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use libc::pid_t;
use nix::unistd::{Pid, getpgrp, getsid};
use procfs::process::{FDPermissions, FDTarget, Process};

use super::processes::{Orphans, with_descendants};

/// How long they may be idle: if one has an output open for writing,
const WRITER_PATIENCE: Duration = Duration::from_secs(30);
/// if one reads what the command has piped to it, or an output is missing,
const WORKER_PATIENCE: Duration = Duration::from_secs(10);
/// if they have changed an output,
const CHANGER_PATIENCE: Duration = Duration::from_secs(3);
/// and otherwise.
const HELPER_PATIENCE: Duration = Duration::from_secs(1);
/// The user hears of a wait that has lasted this long.
const NOTICE_AFTER: Duration = Duration::from_secs(10);

pub(super) enum Verdict {
    Wait { notice: Option<String> },
    Stop { failure: Option<String> },
}

pub(super) struct Leftovers {
    pub outputs: Vec<PathBuf>,
    /// If not, no work is worth waiting for.
    has_succeeded: bool,
    since: Duration,
    last_progress: Duration,
    has_changed_output: bool,
    has_told: bool,
    stamps: Vec<Option<Stamp>>,
    /// Of the files that are open for writing.
    open_stamps: Vec<Option<Stamp>>,
    cpu_ticks: u64,
}

type Stamp = (u64, Option<SystemTime>);

/// What the processes are doing at one moment.
#[derive(Default)]
struct Activity {
    /// The outputs, and files in them, that are open for writing; each with the program that has it.
    writing: Vec<(PathBuf, String)>,
    /// Whether one's input is a pipe that none of them can still write to. The shell gives `&` no such input.
    is_draining: bool,
    /// Whether one is on a CPU, or waits for one or for a disk.
    is_busy: bool,
    cpu_ticks: u64,
}

impl Leftovers {
    pub fn new(outputs: Vec<PathBuf>, has_succeeded: bool, now: Duration) -> Self {
        Self {
            stamps: outputs.iter().map(|output| stamp(output)).collect(),
            outputs,
            has_succeeded,
            since: now,
            last_progress: now,
            has_changed_output: false,
            has_told: false,
            open_stamps: Vec::new(),
            cpu_ticks: 0,
        }
    }

    pub fn judge(&mut self, members: &[pid_t], now: Duration) -> Verdict {
        let activity = if self.has_succeeded { self.follow(members, now) } else { Activity::default() };
        let writer = activity.writing.first();
        let patience = if writer.is_some() {
            WRITER_PATIENCE
        } else if self.is_work_expected(&activity) {
            WORKER_PATIENCE
        } else if self.has_changed_output {
            CHANGER_PATIENCE
        } else {
            HELPER_PATIENCE
        };
        if now - self.last_progress >= patience {
            let failure = writer.map(|(path, program)| {
                format!(
                    "`{program}` was left running with {} open for writing, and was stopped when it had been idle \
                     for {} s; have the command wait for it, or stop it",
                    path.display(),
                    patience.as_secs()
                )
            });
            return Verdict::Stop { failure };
        }
        if self.has_told || now - self.since <= NOTICE_AFTER {
            return Verdict::Wait { notice: None };
        }
        self.has_told = true;
        let notice = match writer {
            Some((path, program)) => format!("`{program}`, which has {} open for writing", path.display()),
            None => "what it has left running, which is still at work".into(),
        };
        Verdict::Wait { notice: Some(format!("a command has ended; waiting for {notice}")) }
    }

    /// Looks at the processes and the outputs, and notes any progress.
    fn follow(&mut self, members: &[pid_t], now: Duration) -> Activity {
        let activity = Activity::of(members, &self.outputs);
        let stamps: Vec<_> = self.outputs.iter().map(|output| stamp(output)).collect();
        let open_stamps: Vec<_> = activity.writing.iter().map(|(path, _)| stamp(path)).collect();
        let has_changed = stamps != self.stamps || open_stamps != self.open_stamps;
        let is_working = if activity.writing.is_empty() {
            activity.is_busy && self.is_work_expected(&activity)
        } else {
            activity.is_busy || activity.cpu_ticks != self.cpu_ticks
        };
        if has_changed || is_working {
            self.last_progress = now;
        }
        self.has_changed_output |= has_changed;
        self.stamps = stamps;
        self.open_stamps = open_stamps;
        self.cpu_ticks = activity.cpu_ticks;
        activity
    }

    fn is_work_expected(&self, activity: &Activity) -> bool {
        activity.is_draining || (self.has_succeeded && self.stamps.contains(&None))
    }
}

impl Activity {
    fn of(members: &[pid_t], outputs: &[PathBuf]) -> Self {
        // The kernel names an open file with its links resolved.
        let mut outputs: Vec<_> = outputs.iter().flat_map(fs::canonicalize).collect();
        outputs.retain(|output| output.is_file() || output.is_dir());
        let mut activity = Self::default();
        let mut input_pipes = Vec::new();
        let mut written_pipes = Vec::new();
        for process in members.iter().flat_map(|&pid| Process::new(pid)) {
            let Ok(stat) = process.stat() else { continue };
            let threads = process.tasks().into_iter().flatten().flatten();
            activity.is_busy |=
                threads.flat_map(|thread| thread.stat()).any(|stat| "RD".contains(stat.state));
            activity.cpu_ticks += stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
            for file in process.fd().into_iter().flatten().flatten() {
                let is_writable = file.mode().contains(FDPermissions::WRITE);
                match file.target {
                    FDTarget::Pipe(inode) if is_writable => written_pipes.push(inode),
                    FDTarget::Pipe(inode) if file.fd == 0 => input_pipes.push(inode),
                    FDTarget::Path(path) if is_writable && outputs.iter().any(|it| path.starts_with(it)) => {
                        activity.writing.push((path, stat.comm.escape_debug().to_string()));
                    }
                    _ => {}
                }
            }
        }
        activity.is_draining = input_pipes.iter().any(|pipe| !written_pipes.contains(pipe));
        activity
    }
}

/// The groups that a command made too late to be sampled, as `timeout 60 sort > out &` does. They are known by
/// having the pipe of its log. A daemon is left alone, unless it has an output open for writing.
pub(super) fn stray_groups(pipe: u64, outputs: &[PathBuf]) -> Vec<pid_t> {
    let has_pipe = |pid| {
        let mut files = Process::new(pid).and_then(|process| process.fd()).into_iter().flatten().flatten();
        files.any(|file| file.fd <= 2 && matches!(file.target, FDTarget::Pipe(inode) if inode == pipe))
    };
    let is_daemon = |pid| getsid(Some(Pid::from_raw(pid))) != getsid(None);
    let is_writer = |pid| !Activity::of(&with_descendants(vec![pid]), outputs).writing.is_empty();
    let mut groups = Vec::new();
    for &(pid, group) in Orphans::default().with_groups() {
        if group != getpgrp().as_raw() && has_pipe(pid) && (!is_daemon(pid) || is_writer(pid)) {
            groups.push(group);
        }
    }
    groups
}

fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|status| (status.len(), status.modified().ok()))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};
    use std::time::Instant;

    use super::*;

    #[test]
    fn an_idle_writer_is_waited_for_until_it_has_written_nothing_for_long() {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut sleep = Command::new("sleep");
        let mut writer =
            sleep.arg("60").stdin(Stdio::null()).stdout(output.reopen().unwrap()).spawn().unwrap();
        let members = [writer.id() as pid_t];
        let start = Instant::now();
        while Activity::of(&members, &[]).is_busy {
            assert!(start.elapsed() < Duration::from_secs(30), "`sleep` does not");
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut leftovers = Leftovers::new(vec![output.path().into()], true, Duration::ZERO);
        let mut judge = |seconds| match leftovers.judge(&members, Duration::from_secs(seconds)) {
            Verdict::Wait { notice } => format!("wait {}", notice.unwrap_or_default()),
            Verdict::Stop { failure } => format!("stop {}", failure.unwrap_or_default()),
        };
        assert_eq!(judge(1), "wait ");
        assert!(judge(29).starts_with("wait a command has ended; waiting for `sleep`, which has"));
        fs::write(&output, "late").unwrap();
        assert_eq!([judge(40), judge(69)], ["wait ", "wait "]);
        assert!(judge(70).starts_with("stop `sleep` was left running with"));
        writer.kill().and_then(|()| writer.wait()).unwrap();
    }
}
