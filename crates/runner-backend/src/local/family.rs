//! A command and every process that it starts.
//!
//! The runner is a subreaper: a process whose parent ends becomes the runner's child. So a group is
//! over exactly when waiting on it finds no child, and until then its number cannot be reused.

use std::fs;
use std::time::{Duration, Instant};

use libc::pid_t;
use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid, getsid};

use super::watchdog::Watchdog;
use crate::{Exit, Stop};

/// How long what a command leaves running may go on, before it is asked to end and again before
/// it is killed. A `>(gzip > out)` needs a moment to finish its file.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Family {
    pub leader: pid_t,
    /// The leader's group, then any made by programs such as `timeout`; each with its watchdog entry.
    groups: Vec<(pid_t, usize)>,
    exit: Option<(Exit, Instant)>,
    stopped: Option<Stop>,
    lingering: bool,
    /// The most bytes that one process held, by the kernel's count.
    pub largest_process: u64,
    /// The most bytes that all held together, when sampled.
    pub largest_sample: u64,
}

impl Family {
    pub fn new(leader: pid_t, entry: usize) -> Self {
        let groups = vec![(leader, entry)];
        Self {
            leader,
            groups,
            exit: None,
            stopped: None,
            lingering: false,
            largest_process: 0,
            largest_sample: 0,
        }
    }

    /// Collects processes that have ended, and gives the leader's exit once none is left.
    pub fn poll(&mut self, watchdog: &mut Watchdog) -> Option<Exit> {
        let mut alive = false;
        for index in 0..self.groups.len() {
            alive |= self.reap(-self.groups[index].0);
        }
        // A leader can move itself into another group.
        if !alive && self.exit.is_none() && self.reap(self.leader) {
            return None;
        }
        if !alive {
            self.groups.drain(..).for_each(|(_, entry)| watchdog.release(entry));
            return Some(
                self.exit.take().map_or(Exit::Error("its process was lost".into()), |(exit, _)| exit),
            );
        }
        match self.exit.as_ref().map(|(_, at)| at.elapsed()) {
            Some(waited) if waited > LINGER && self.stopped.is_none() => {
                self.lingering = true;
                self.stop(Stop::Ask, watchdog);
            }
            Some(waited) if waited > 2 * LINGER && self.lingering => self.stop(Stop::Kill, watchdog),
            _ => {}
        }
        None
    }

    /// Reaps the children that `wait4` knows by `which`, and tells whether any still runs.
    fn reap(&mut self, which: pid_t) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: all zeroes is a valid `rusage`, and both pointers are to live locals.
            let (pid, usage) = unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                (libc::wait4(which, &mut status, libc::WNOHANG, &mut usage), usage)
            };
            match Errno::result(pid) {
                Ok(0) | Err(Errno::EINTR) => return true,
                Err(_) => return false,
                Ok(_) => self.largest_process = self.largest_process.max(usage.ru_maxrss as u64 * 1024),
            }
            if pid == self.leader {
                let exit = match libc::WIFEXITED(status) {
                    true => Exit::Code(libc::WEXITSTATUS(status)),
                    false => Exit::Signal(libc::WTERMSIG(status)),
                };
                self.exit = Some((exit, Instant::now()));
            }
        }
    }

    pub fn stop(&mut self, how: Stop, watchdog: &mut Watchdog) {
        self.stopped = Some(how);
        self.track(&self.processes(), watchdog);
        // A suspended process acts on SIGTERM only once it continues.
        let signals: &[_] =
            if how == Stop::Kill { &[Signal::SIGKILL] } else { &[Signal::SIGTERM, Signal::SIGCONT] };
        for &(group, _) in &self.groups {
            signals.iter().for_each(|&signal| _ = killpg(Pid::from_raw(group), signal));
        }
    }

    /// SIGSTOP, because a command can ignore SIGTSTP.
    pub fn suspend(&mut self, is_suspended: bool, watchdog: &mut Watchdog) {
        self.sample(watchdog);
        let signal = if is_suspended { Signal::SIGSTOP } else { Signal::SIGCONT };
        self.groups.iter().for_each(|&(group, _)| _ = killpg(Pid::from_raw(group), signal));
    }

    /// Adds up the memory of its processes, and notes the groups they have moved to. One that
    /// has left the session is a daemon, such as a compiler cache, and is left alone.
    pub fn sample(&mut self, watchdog: &mut Watchdog) {
        let mut processes = self.processes();
        self.largest_sample =
            self.largest_sample.max(processes.iter().filter_map(|&pid| private_bytes(pid)).sum());
        let session = getsid(None);
        processes.retain(|&pid| getsid(Some(Pid::from_raw(pid))) == session);
        self.track(&processes, watchdog);
    }

    fn track(&mut self, processes: &[pid_t], watchdog: &mut Watchdog) {
        let ended = |&mut (group, _): &mut (pid_t, usize)| killpg(Pid::from_raw(group), None).is_err();
        self.groups.extract_if(1.., ended).for_each(|(_, entry)| watchdog.release(entry));
        for &pid in processes {
            let leads = getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(pid));
            if leads && self.groups.iter().all(|&(group, _)| group != pid) {
                let entry = watchdog.claim();
                let _ = watchdog.entry(entry).set(pid);
                self.groups.push((pid, entry));
            }
        }
    }

    /// The leader and its descendants.
    fn processes(&self) -> Vec<pid_t> {
        let mut found = Vec::from_iter(self.exit.is_none().then_some(self.leader));
        let mut next = 0;
        while let Some(pid) = found.get(next) {
            for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                found.extend(children.split_whitespace().filter_map(|child| child.parse::<pid_t>().ok()));
            }
            next += 1;
        }
        found
    }
}

/// A process's resident memory, less what is backed by files and so shared with others.
fn private_bytes(pid: pid_t) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut pages = text.split(' ').skip(1).map(|count| count.parse::<u64>().ok());
    let (resident, shared) = (pages.next()??, pages.next()??);
    let page = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).ok()??;
    Some(resident.saturating_sub(shared) * page as u64)
}
