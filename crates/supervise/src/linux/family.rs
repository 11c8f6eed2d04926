//! A command and every process that it starts.
//!
//! The supervisor is a subreaper: a process whose parent ends becomes its child. So a group is
//! over exactly when waiting on it finds no child, and until then its number cannot be reused.

use std::time::Duration;

use libc::pid_t;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getsid};

use super::processes::{Orphans, with_descendants};
use super::watchdog::Watchdog;
use crate::{Exit, Stop};

pub(super) struct Family {
    pub leader: pid_t,
    /// How the leader has ended.
    pub exit: Option<Exit>,
    /// The most bytes that one process held, by the kernel's count.
    pub largest_process: u64,
    /// Of the processes that have been reaped, with the children that they reaped.
    pub cpu_time: Duration,
    pub preemptions: u64,
    /// The leader's group, then any made by programs such as `timeout`.
    groups: Vec<Group>,
    /// The place of its log in the watchdog's list.
    log_entry: Option<usize>,
}

struct Group {
    id: pid_t,
    /// Its place in the watchdog's list.
    entry: usize,
}

impl Family {
    pub fn new(leader: pid_t, entry: usize, log_entry: Option<usize>) -> Self {
        let groups = vec![Group { id: leader, entry }];
        Self {
            leader,
            exit: None,
            largest_process: 0,
            cpu_time: Duration::ZERO,
            preemptions: 0,
            groups,
            log_entry,
        }
    }

    /// Collects the processes that have ended, and tells whether that was all.
    pub fn is_over(&mut self, watchdog: &mut Watchdog) -> bool {
        let mut is_alive = false;
        for index in 0..self.groups.len() {
            is_alive |= self.reap(-self.groups[index].id);
        }
        // A leader can move itself into another group.
        if is_alive || (self.exit.is_none() && self.reap(self.leader)) {
            return false;
        }
        self.release(watchdog);
        true
    }

    /// Takes its groups and its log off the watchdog's list.
    pub fn release(&mut self, watchdog: &mut Watchdog) {
        self.groups.drain(..).for_each(|group| watchdog.release(group.entry));
        if let Some(entry) = self.log_entry.take() {
            watchdog.release(entry);
        }
    }

    /// Reaps the children that `wait4` knows by `which`, and tells whether any still runs.
    fn reap(&mut self, which: pid_t) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: all zeroes is a valid `rusage`.
            let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
            // SAFETY: both pointers are to live locals.
            let pid = unsafe { libc::wait4(which, &mut status, libc::WNOHANG, &mut usage) };
            match Errno::result(pid) {
                Ok(0) | Err(Errno::EINTR) => return true,
                Err(_) => return false,
                Ok(_) => self.largest_process = self.largest_process.max(usage.ru_maxrss as u64 * 1024),
            }
            self.preemptions += usage.ru_nivcsw as u64;
            for time in [usage.ru_utime, usage.ru_stime] {
                self.cpu_time += Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
            }
            if pid == self.leader {
                self.exit = Some(if libc::WIFEXITED(status) {
                    Exit::Code(libc::WEXITSTATUS(status))
                } else {
                    Exit::Signal(libc::WTERMSIG(status))
                });
            }
        }
    }

    pub fn stop(&mut self, how: Stop, orphans: &Orphans, watchdog: &mut Watchdog) {
        self.track(&self.members(orphans), watchdog);
        if how == Stop::Ask {
            self.signal(Signal::SIGTERM);
            // A suspended process acts on SIGTERM only once it continues.
            self.signal(Signal::SIGCONT);
            return;
        }
        self.signal(Signal::SIGKILL);
        if self.exit.is_none() {
            let _ = kill(Pid::from_raw(self.leader), Signal::SIGKILL);
        }
    }

    pub fn signal(&self, signal: Signal) {
        for group in &self.groups {
            let _ = killpg(Pid::from_raw(group.id), signal);
        }
    }

    /// Notes the groups that its processes have moved to. One that has left the session is a daemon, such as a
    /// compiler cache, and is left alone.
    pub fn track_session(&mut self, members: &[pid_t], watchdog: &mut Watchdog) {
        let session = getsid(None);
        let mut members = members.to_vec();
        members.retain(|&pid| getsid(Some(Pid::from_raw(pid))) == session);
        self.track(&members, watchdog);
    }

    fn track(&mut self, members: &[pid_t], watchdog: &mut Watchdog) {
        let has_ended = |group: &mut Group| killpg(Pid::from_raw(group.id), None).is_err();
        let later = self.groups.len().min(1)..;
        self.groups.extract_if(later, has_ended).for_each(|group| watchdog.release(group.entry));
        for &pid in members {
            let leads = getpgid(Some(Pid::from_raw(pid))) == Ok(Pid::from_raw(pid));
            if leads {
                self.add_group(pid, watchdog);
            }
        }
    }

    pub fn add_group(&mut self, id: pid_t, watchdog: &mut Watchdog) {
        if !self.has_group(id) {
            let entry = watchdog.claim();
            let _ = watchdog.entry(entry).set(id);
            self.groups.push(Group { id, entry });
        }
    }

    fn has_group(&self, id: pid_t) -> bool {
        self.groups.iter().any(|group| group.id == id)
    }

    /// Its processes, parents before their children.
    pub fn members(&self, orphans: &Orphans) -> Vec<pid_t> {
        let mut heads = Vec::new();
        if self.exit.is_none() {
            heads.push(self.leader);
        }
        for &(pid, group) in orphans.with_groups() {
            if pid != self.leader && self.has_group(group) {
                heads.push(pid);
            }
        }
        with_descendants(heads)
    }
}
