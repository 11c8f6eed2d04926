//! The supervisor.

mod clock;
mod family;
mod kill_counter;
mod leftovers;
mod memory;
mod out_of_memory;
mod processes;
mod program;
mod relay;
mod running;
mod saved_trace;
mod spawn;
mod watchdog;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ChildStdin;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;

use self::clock::Clock;
use self::family::Family;
use self::kill_counter::Counter;
use self::out_of_memory::Kills;
use self::processes::Orphans;
use self::relay::{Log, Relay};
use self::running::Running;
use self::spawn::Spawner;
use self::watchdog::Watchdog;
use crate::{Command, Ended, Error, Exit, Id, Stop};

/// Starts, stops and awaits commands. Dropping it kills those that still run.
pub struct Supervisor {
    running: BTreeMap<Id, Running>,
    next_id: u64,
    notices: Vec<(Id, String)>,
    spawner: Spawner,
    watchdog: Watchdog,
    relay: Relay,
    kills: Kills,
    clock: Clock,
    /// Readable after a SIGCHLD, or a call of the waker.
    wakeups: UnixStream,
    waker: Waker,
    handler: signal_hook::SigId,
}

/// Ends a [`Supervisor::wait`] from another thread, or else the next one.
#[derive(Clone, Debug)]
pub struct Waker(Arc<UnixStream>);

impl Waker {
    /// It never blocks.
    pub fn wake(&self) {
        // If the socket is full, a wake-up is on its way already.
        let _ = (&*self.0).write(&[0]);
    }
}

impl Supervisor {
    /// Call it after installing your own signal handlers, which must not run in a child. Commands inherit the
    /// environment as it is now.
    ///
    /// # Errors
    /// If the process that guards against orphans cannot be started.
    pub fn new() -> Result<Self, Error> {
        Self::holding(None)
    }

    /// As [`new`](Self::new). If this process is killed, `lock` is kept open until its commands have been killed too.
    /// Its time of modification is then set, so whatever changes later was not changed by them.
    ///
    /// # Errors
    /// As for `new`.
    pub fn holding(lock: Option<&File>) -> Result<Self, Error> {
        let prepare = || -> io::Result<Self> {
            nix::sys::prctl::set_child_subreaper(true)?;
            let (wakeups, waker) = UnixStream::pair()?;
            waker.set_nonblocking(true)?;
            Ok(Self {
                running: BTreeMap::new(),
                next_id: 0,
                notices: Vec::new(),
                handler: signal_hook::low_level::pipe::register(libc::SIGCHLD, waker.try_clone()?)?,
                clock: Clock::start()?,
                spawner: Spawner::new()?,
                watchdog: Watchdog::start(lock)?,
                relay: Relay::default(),
                kills: Kills::new(Counter::find()),
                wakeups,
                waker: Waker(Arc::new(waker)),
            })
        };
        prepare().map_err(Error::io("prepare to start commands"))
    }

    /// Starts a command, whose end [`wait`](Self::wait) will report once.
    ///
    /// # Errors
    /// If its program cannot be run.
    pub fn start(&mut self, mut command: Command<'_>) -> Result<Id, Error> {
        let log = command.log.take().map(|file| self.relay.open(file));
        let log = log.transpose().map_err(Error::io("make a pipe for its output"))?;
        let kills = self.kills.count_at_start();
        let entry = self.watchdog.claim();
        let log_entry = log.as_ref().and_then(Log::inode).map(|pipe| self.watchdog.list_log(pipe));
        let pipe = log.as_ref().and_then(|log| log.input.as_ref());
        let leader = match program::start(&mut self.spawner, &mut command, pipe, self.watchdog.entry(entry)) {
            Ok(leader) => leader,
            Err(error) => {
                self.watchdog.release(entry);
                if let Some(entry) = log_entry {
                    self.watchdog.release(entry);
                }
                log.and_then(|mut log| self.relay.drain(&mut log));
                return Err(error);
            }
        };
        let family = Family::new(leader, entry, log_entry);
        let running = Running::managed(family, command, log, kills, self.clock.now());
        Ok(self.add(running))
    }

    /// Starts a command of the standard library's, for what only that can be told, and gives its standard input
    /// if that is a pipe. It keeps the terminal, is not measured, and what it leaves running is waited for until
    /// you stop or [release](Self::release_all) it.
    ///
    /// # Errors
    /// If its program cannot be run.
    pub fn start_unmanaged(
        &mut self,
        command: std::process::Command,
    ) -> Result<(Id, Option<ChildStdin>), Error> {
        let action = format!("run `{}`", command.get_program().display());
        let kills = self.kills.count_at_start();
        let entry = self.watchdog.claim();
        let started = self.spawner.spawn_standard(command, self.watchdog.entry(entry));
        let mut child = started.inspect_err(|_| self.watchdog.release(entry)).map_err(Error::io(&action))?;
        let family = Family::new(child.id() as libc::pid_t, entry, None);
        let running = Running::unmanaged(family, kills, self.clock.now());
        Ok((self.add(running), child.stdin.take()))
    }

    fn add(&mut self, running: Running) -> Id {
        let id = Id(self.next_id);
        self.next_id += 1;
        self.running.insert(id, running);
        id
    }

    /// Waits for commands to end, at most for `timeout`. It may return early with none. Timeouts are kept
    /// and memory is sampled only during this call.
    ///
    /// # Errors
    /// If the system refuses to wait.
    pub fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        let now = self.clock.now();
        let patience = self.running.values().map(|running| running.next_look().saturating_sub(now));
        self.sleep(patience.fold(timeout, Duration::min)).map_err(Error::io("wait for commands"))?;

        let now = self.clock.now();
        let orphans = Orphans::default();
        let count = self.running.len();
        let mut over = Vec::new();
        for (&id, running) in &mut self.running {
            if running.is_over(&self.relay, &mut self.watchdog) {
                over.push(id);
                continue;
            }
            running.save_trace(now, count);
            if let Some(notice) = running.look(now, &orphans, &mut self.watchdog) {
                self.notices.push((id, notice));
            }
        }
        Ok(over.into_iter().filter_map(|id| self.finish(id, now)).collect())
    }

    fn sleep(&mut self, timeout: Duration) -> io::Result<()> {
        const LONGEST: Duration = Duration::from_secs(3600);
        let mut wakeups = [PollFd::new(self.wakeups.as_fd(), PollFlags::POLLIN)];
        // An interrupt may have been the SIGCHLD itself. Its byte then costs one idle round.
        match ppoll(&mut wakeups, Some(timeout.min(LONGEST).into()), None) {
            Ok(0) | Err(Errno::EINTR) => Ok(()),
            Ok(_) => self.wakeups.read(&mut [0; 256]).map(drop),
            Err(errno) => Err(errno.into()),
        }
    }

    fn finish(&mut self, id: Id, now: Duration) -> Option<Ended> {
        let running = self.running.remove(&id)?;
        let kills_at_start = running.kills_at_start;
        let is_stopped = running.is_stopped;
        let mut ended = running.finish(id, now);
        let peak = ended.peak_memory;
        let is_largest = || self.running.values().all(|other| other.peak_memory() <= peak);
        if !is_stopped && self.kills.explain(&ended.exit, kills_at_start, peak.is_some(), is_largest) {
            ended.exit = Exit::OutOfMemory;
        }
        Some(ended)
    }

    /// What the user should hear: that a command has ended, and why it is still waited for.
    pub fn take_notices(&mut self) -> Vec<(Id, String)> {
        std::mem::take(&mut self.notices)
    }

    /// Whether the end of every command has been reported.
    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// The id of a running command's first process, which is also that of its process group.
    pub fn first_process(&self, id: Id) -> Option<u32> {
        Some(self.running.get(&id)?.family.leader as u32)
    }

    /// How a command's first process has ended, while others of its processes still run.
    pub fn first_exit(&self, id: Id) -> Option<&Exit> {
        self.running.get(&id)?.family.exit.as_ref()
    }

    /// Stops a command, unless its end has been reported.
    pub fn stop(&mut self, id: Id, how: Stop) {
        if let Some(running) = self.running.get_mut(&id) {
            running.stop(how, self.clock.now(), &Orphans::default(), &mut self.watchdog);
        }
    }

    /// Sends the signal with this number to the process groups of every command.
    pub fn signal_all(&mut self, signal: i32) {
        if let Ok(signal) = Signal::try_from(signal) {
            self.running.values().for_each(|running| running.family.signal(signal));
        }
    }

    /// Suspends every command, or lets them go on.
    pub fn suspend(&mut self, is_suspended: bool) {
        self.clock.set_paused(is_suspended);
        let orphans = Orphans::default();
        for Running { family, .. } in self.running.values_mut() {
            family.track_session(&family.members(&orphans), &mut self.watchdog);
            // Not SIGTSTP, which a command can ignore.
            family.signal(if is_suspended { Signal::SIGSTOP } else { Signal::SIGCONT });
        }
    }

    /// Forgets every command, and leaves its processes running.
    pub fn release_all(&mut self) {
        for mut running in std::mem::take(&mut self.running).into_values() {
            running.family.release(&mut self.watchdog);
        }
    }

    /// A way to end a wait from another thread.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let orphans = Orphans::default();
        for running in self.running.values_mut() {
            running.family.stop(Stop::Kill, &orphans, &mut self.watchdog);
        }
        signal_hook::low_level::unregister(self.handler);
    }
}

impl std::fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Supervisor").field("running", &self.running.keys()).finish_non_exhaustive()
    }
}
