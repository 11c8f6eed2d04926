//! Copying what commands print from pipes to their logs.
//!
//! A command that had its log itself would empty it by `> /dev/stderr`. The copying has a thread of its own, so
//! that a command never waits for a supervisor that is busy.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::signal::{SigSet, SigmaskHow};
use rustc_hash::FxHashMap;

const BUFFER_BYTES: usize = 64 << 10;
/// So many buffers empty the largest pipe. What comes after them is from a daemon.
const LAST_BUFFERS: usize = 32;
/// The token of the pipe that ends the thread. That of a log is its pipe's descriptor.
const END: u64 = u64::MAX;

/// It starts its thread for the first log.
#[derive(Default)]
pub(super) struct Relay(Option<Started>);

struct Started {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
    end: PipeWriter,
}

struct Shared {
    epoll: Epoll,
    /// Those whose pipes somebody can still write to.
    channels: Mutex<FxHashMap<u64, Arc<Channel>>>,
}

/// A running command's log.
pub(super) struct Log {
    /// The end of the pipe that the command gets. While it is open here, a silent command never wakes the thread.
    pub input: Option<File>,
    channel: Arc<Channel>,
}

struct Channel {
    pipe: PipeReader,
    /// Whoever reads the pipe holds this until it has written, which keeps the order.
    sink: Mutex<Sink>,
}

struct Sink {
    /// It is closed at the pipe's end.
    file: Option<File>,
    /// After a failure the rest is thrown away, so that the command can end.
    failure: Option<io::Error>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Relay {
    pub fn open(&mut self, file: File) -> io::Result<Log> {
        let started = match &mut self.0 {
            Some(started) => started,
            empty => empty.insert(Started::new()?),
        };
        let (pipe, input) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let channel = Arc::new(Channel { pipe, sink: Mutex::new(Sink { file: Some(file), failure: None }) });
        started.shared.watch(&channel)?;
        Ok(Log { input: Some(OwnedFd::from(input).into()), channel })
    }

    /// Copies what is left of an ended command's output. If some process can still write more, it returns the
    /// pipe's inode, and the thread goes on copying.
    pub fn drain(&self, log: &mut Log) -> Option<u64> {
        let shared = &self.0.as_ref()?.shared;
        shared.forget(&log.channel);
        log.input = None;
        log.channel.flush();
        lock(&log.channel.sink).file.as_ref()?;
        shared.watch(&log.channel).ok()?;
        log.inode()
    }
}

impl Log {
    /// That of its pipe.
    pub fn inode(&self) -> Option<u64> {
        nix::sys::stat::fstat(&self.channel.pipe).ok().map(|status| status.st_ino as _)
    }

    /// Why the file does not hold all that was printed.
    pub fn failure(self) -> Option<io::Error> {
        lock(&self.channel.sink).failure.take()
    }
}

impl Started {
    fn new() -> io::Result<Self> {
        let (ended, end) = io::pipe()?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&ended, EpollEvent::new(EpollFlags::EPOLLIN, END))?;
        let shared = Arc::new(Shared { epoll, channels: Mutex::default() });
        let for_thread = Arc::clone(&shared);
        // The thread inherits this mask, so that signals interrupt the supervisor's wait and not its own.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let thread = std::thread::Builder::new().name("logs".into()).spawn(move || {
            for_thread.copy_until_the_end();
            drop(ended);
        });
        mask.thread_set_mask()?;
        Ok(Self { shared, thread: thread?, end })
    }
}

impl Shared {
    fn watch(&self, channel: &Arc<Channel>) -> io::Result<()> {
        let token = channel.pipe.as_raw_fd() as u64;
        lock(&self.channels).insert(token, Arc::clone(channel));
        Ok(self.epoll.add(&channel.pipe, EpollEvent::new(EpollFlags::EPOLLIN, token))?)
    }

    fn forget(&self, channel: &Channel) {
        let _ = self.epoll.delete(&channel.pipe);
        lock(&self.channels).remove(&(channel.pipe.as_raw_fd() as u64));
    }

    fn copy_until_the_end(&self) {
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut events = [EpollEvent::empty(); 64];
        loop {
            let count = match self.epoll.wait(&mut events, EpollTimeout::NONE) {
                Ok(count) => count,
                Err(Errno::EINTR) => continue,
                Err(_) => return,
            };
            for token in events[..count].iter().map(EpollEvent::data) {
                if token == END {
                    return;
                }
                let Some(channel) = lock(&self.channels).get(&token).cloned() else { continue };
                if channel.copy(&mut buffer) == Some(0) {
                    self.forget(&channel);
                }
            }
        }
    }
}

impl Channel {
    /// Copies what one read gives, and returns how much: 0 at the pipe's end, and `None` if it is only empty.
    fn copy(&self, buffer: &mut [u8]) -> Option<usize> {
        let sink = &mut *lock(&self.sink);
        let Some(file) = &mut sink.file else { return Some(0) };
        let len = (&self.pipe).read(buffer).ok()?;
        if len == 0 {
            sink.file = None;
        } else if sink.failure.is_none() {
            sink.failure = file.write_all(&buffer[..len]).err();
        }
        Some(len)
    }

    /// Copies what is in the pipe.
    fn flush(&self) {
        // Mostly there is nothing, so a large buffer is not worth its making.
        if self.copy(&mut [0; 512]).is_some_and(|len| len > 0) {
            let mut buffer = vec![0; BUFFER_BYTES];
            for _ in 0..LAST_BUFFERS {
                if self.copy(&mut buffer).is_none_or(|len| len == 0) {
                    break;
                }
            }
        }
    }

    /// Leaves the copying to a process of its own, since a daemon that still has the pipe would die of SIGPIPE.
    fn hand_over(&self) -> io::Result<()> {
        self.flush();
        let Some(file) = lock(&self.sink).file.take() else { return Ok(()) };
        fcntl(&self.pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
        let mut cat = Command::new("cat");
        cat.stdin(self.pipe.try_clone()?).stdout(file).stderr(Stdio::null());
        cat.current_dir("/").process_group(0).spawn().map(drop)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let Some(Started { shared, thread, mut end }) = self.0.take() else { return };
        let _ = end.write(&[0]);
        let _ = thread.join();
        for (_, channel) in lock(&shared.channels).drain() {
            let _ = channel.hand_over();
        }
    }
}
