//! A thread that feeds and empties the pipes of the running commands.
//!
//! Commands get pipes and not files, since one that opens `/dev/stdout` would empty a file.

use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rustc_hash::FxHashMap;

use super::Capture;
use crate::input::Block;
use crate::locked;

/// What a pipe usually holds.
const BUFFER: usize = 64 << 10;
/// A command can make its pipe hold this many buffers. More than that comes from a process that it left behind.
const MOST_BUFFERS: usize = 16;
/// A larger pipe takes a block in fewer turns. Each user may have only so much in pipes.
const INPUT_PIPE_BYTES: i32 = 256 << 10;
/// The token of the pipe whose closing ends the thread.
const STOP: u64 = 0;

pub(crate) struct Pump {
    shared: Arc<Shared>,
    last_token: u64,
    buffer: Vec<u8>,
    _stop: PipeWriter,
}

struct Shared {
    epoll: Epoll,
    pipes: Mutex<FxHashMap<u64, Arc<Mutex<Pipe>>>>,
}

/// This process's end of a pipe. Give it back with [`Pump::close`].
#[derive(Debug)]
pub(crate) struct Token(u64);

struct Pipe {
    /// Until there is no more to move.
    end: Option<File>,
    flow: Flow,
    failure: Option<io::Error>,
}

enum Flow {
    Out(Arc<Mutex<Capture>>),
    In { block: Arc<Block>, piece: usize, written: usize },
}

#[derive(PartialEq)]
enum Progress {
    Moved,
    Blocked,
    Ended,
}

impl Pump {
    pub fn start() -> io::Result<Self> {
        let shared =
            Arc::new(Shared { epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, pipes: Mutex::default() });
        let (stopped, stop) = io::pipe()?;
        shared.epoll.add(&stopped, EpollEvent::new(EpollFlags::EPOLLIN, STOP))?;
        let theirs = shared.clone();
        std::thread::Builder::new().name("pipes".into()).spawn(move || {
            theirs.serve();
            drop(stopped);
        })?;
        Ok(Self { shared, last_token: STOP, buffer: vec![0; BUFFER], _stop: stop })
    }

    /// Gives the end for a command to print into.
    pub fn empty_into(&mut self, capture: Arc<Mutex<Capture>>) -> io::Result<(Token, File)> {
        let (ours, theirs) = io::pipe()?;
        Ok((self.add(ours.into(), EpollFlags::EPOLLIN, Flow::Out(capture))?, OwnedFd::from(theirs).into()))
    }

    /// Gives the end for a command to read from.
    pub fn feed(&mut self, block: Arc<Block>) -> io::Result<(Token, File)> {
        let (theirs, ours) = io::pipe()?;
        if block.bytes.len() > BUFFER as u64 {
            // It works at any size.
            let _ = fcntl(&ours, FcntlArg::F_SETPIPE_SZ(INPUT_PIPE_BYTES));
        }
        let flow = Flow::In { block, piece: 0, written: 0 };
        Ok((self.add(ours.into(), EpollFlags::EPOLLOUT, flow)?, OwnedFd::from(theirs).into()))
    }

    fn add(&mut self, end: OwnedFd, awaited: EpollFlags, flow: Flow) -> io::Result<Token> {
        fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        self.last_token += 1;
        // Held, so that the thread finds the pipe as soon as it hears of it.
        let mut pipes = locked(&self.shared.pipes);
        self.shared.epoll.add(&end, EpollEvent::new(awaited, self.last_token))?;
        pipes.insert(
            self.last_token,
            Arc::new(Mutex::new(Pipe { end: Some(end.into()), flow, failure: None })),
        );
        Ok(Token(self.last_token))
    }

    /// Takes in what a command that has ended has left in its pipe. Fails if any of its data was lost.
    pub fn close(&mut self, token: Token) -> io::Result<()> {
        let pipe = locked(&self.shared.pipes).remove(&token.0).expect("a token is used once");
        let mut pipe = locked(&pipe);
        if matches!(pipe.flow, Flow::Out(_)) {
            for _ in 0..MOST_BUFFERS {
                if pipe.step(&self.shared.epoll, &mut self.buffer) != Progress::Moved {
                    break;
                }
            }
        }
        pipe.close(&self.shared.epoll);
        pipe.failure.take().map_or(Ok(()), Err)
    }
}

impl Shared {
    fn serve(&self) {
        let mut events = [EpollEvent::empty(); 64];
        let mut buffer = vec![0; BUFFER];
        loop {
            let count = match self.epoll.wait(&mut events, EpollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                count => count.expect("the descriptor and the list are valid"),
            };
            for event in &events[..count] {
                if event.data() == STOP {
                    return;
                }
                let pipe = locked(&self.pipes).get(&event.data()).cloned();
                if let Some(pipe) = pipe {
                    locked(&pipe).step(&self.epoll, &mut buffer);
                }
            }
        }
    }
}

impl Pipe {
    fn step(&mut self, epoll: &Epoll, buffer: &mut [u8]) -> Progress {
        let Some(end) = &self.end else { return Progress::Ended };
        let progress = match self.flow.step(end, buffer) {
            Ok(progress) => progress,
            Err(error) if error.kind() == ErrorKind::WouldBlock => Progress::Blocked,
            // A command need not read all its input.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Progress::Ended,
            Err(error) => {
                self.failure = Some(error);
                Progress::Ended
            }
        };
        if progress == Progress::Ended {
            self.close(epoll);
        }
        progress
    }

    fn close(&mut self, epoll: &Epoll) {
        // Closing alone would not do while a process that is being started has a copy.
        if let Some(end) = self.end.take() {
            let _ = epoll.delete(&end);
        }
    }
}

impl Flow {
    fn step(&mut self, mut end: &File, buffer: &mut [u8]) -> io::Result<Progress> {
        match self {
            Self::Out(capture) => match end.read(buffer)? {
                0 => return Ok(Progress::Ended),
                count => locked(capture).write(&buffer[..count])?,
            },
            Self::In { block, piece, written } => {
                let Some(rest) = block.bytes.piece(*piece, *written).transpose()? else {
                    return Ok(Progress::Ended);
                };
                let count = end.write(&rest)?;
                *written += count;
                if count == rest.len() {
                    *piece += 1;
                    *written = 0;
                }
            }
        }
        Ok(Progress::Moved)
    }
}
