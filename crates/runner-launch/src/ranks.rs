//! Starting ranks, passing signals on, and ending them all when one fails.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use nix::unistd::{getpgrp, tcgetpgrp};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use signal_hook::iterator::{Handle, Signals};
use supervise::{Exit, Id, Supervisor};

use crate::{Ending, Error};

pub(crate) fn run(commands: Vec<Command>, grace: Duration) -> Result<Ending, Error> {
    let mut ranks = Ranks::new()?;
    for command in commands {
        ranks.start(command)?;
    }
    let (ending, signal) = ranks.await_ending()?;
    match signal {
        Some(signal) => ranks.stop(signal, grace)?,
        // What successful ranks left running in the background is theirs to leave.
        None => ranks.supervisor.release_all(),
    }
    Ok(ending)
}

pub(crate) fn exec(mut command: Command) -> Error {
    let source = command.exec();
    Error::Start { program: command.get_program().into(), source }
}

/// Dropping it kills what is left of them.
struct Ranks {
    supervisor: Supervisor,
    /// Each rank's command, and how its first process has ended.
    all: Vec<(Id, Option<Exit>)>,
    signals: Receiver<i32>,
    listener: Handle,
}

impl Ranks {
    /// Starts listening for signals, so that none is missed while ranks start.
    fn new() -> Result<Self, Error> {
        let mut wanted = vec![SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT];
        // Under `nohup`, a hangup must go on being ignored, by the ranks too.
        if !supervise::Signals::is_ignored(SIGHUP) {
            wanted.push(SIGHUP);
        }
        let mut incoming = Signals::new(wanted).map_err(Error::Signals)?;
        let listener = incoming.handle();
        let supervisor = Supervisor::new()?;
        let waker = supervisor.waker();
        let (sender, signals) = channel();
        let listen = move || {
            for signal in incoming.forever() {
                let _ = sender.send(signal);
                waker.wake();
            }
        };
        std::thread::Builder::new().spawn(listen).map_err(Error::Signals)?;
        Ok(Self { supervisor, all: Vec::new(), signals, listener })
    }

    fn start(&mut self, mut command: Command) -> Result<(), Error> {
        let program = command.get_program().into();
        command.stdin(if self.all.is_empty() { first_rank_input() } else { Stdio::null() });
        let (id, input) = self.supervisor.start_unmanaged(command).map_err(|error| match error {
            supervise::Error::Io { cause, .. } => Error::Start { program, source: cause },
            other => other.into(),
        })?;
        if let Some(mut input) = input {
            std::thread::spawn(move || io::copy(&mut io::stdin(), &mut input));
        }
        self.all.push((id, None));
        Ok(())
    }

    /// Waits until the launch is decided. With that comes the signal for the ranks, unless all have succeeded.
    fn await_ending(&mut self) -> Result<(Ending, Option<i32>), Error> {
        loop {
            let over = self.supervisor.wait(Duration::MAX)?;
            if let Some(signal) = self.pass_signals_on() {
                return Ok((Ending::Interrupted, Some(signal)));
            }
            for (rank, (id, exit)) in self.all.iter_mut().enumerate().filter(|(_, (_, exit))| exit.is_none())
            {
                let last = over.iter().find(|ended| ended.id == *id).map(|ended| &ended.exit);
                *exit = last.or(self.supervisor.first_exit(*id)).cloned();
                if let Some(exit) = exit.take_if(|exit| *exit != Exit::Code(0)) {
                    return Ok((Ending::Failed { rank, exit }, Some(SIGTERM)));
                }
            }
            if self.all.iter().all(|(_, exit)| exit.is_some()) {
                return Ok((Ending::Done, None));
            }
        }
    }

    fn stop(&mut self, signal: i32, grace: Duration) -> Result<(), Error> {
        self.supervisor.signal_all(signal);
        self.supervisor.signal_all(SIGCONT);
        let since = Instant::now();
        // A second request to stop cuts the grace period short.
        while !self.supervisor.is_idle() && since.elapsed() < grace && self.pass_signals_on().is_none() {
            self.supervisor.wait(grace.saturating_sub(since.elapsed()))?;
        }
        Ok(())
    }

    /// Passes on the signals that have come, up to one that asks to stop, which is returned.
    fn pass_signals_on(&mut self) -> Option<i32> {
        for signal in self.signals.try_iter() {
            if [SIGINT, SIGTERM, SIGHUP, SIGQUIT].contains(&signal) {
                return Some(signal);
            }
            self.supervisor.signal_all(signal);
            if signal == SIGTSTP {
                let _ = signal_hook::low_level::raise(SIGSTOP);
            }
        }
        None
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.listener.close();
    }
}

/// Only the foreground process group may read a terminal, so the launcher passes on what is typed.
fn first_rank_input() -> Stdio {
    if !io::stdin().is_terminal() {
        Stdio::inherit()
    } else if tcgetpgrp(io::stdin()) == Ok(getpgrp()) {
        Stdio::piped()
    } else {
        Stdio::null()
    }
}
