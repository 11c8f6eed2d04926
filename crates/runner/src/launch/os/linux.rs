//! Starting ranks.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::{getpgrp, getpid, getppid, tcgetpgrp};

use super::supervisor::Supervisor;
use super::{Ending, Error};

pub(super) fn run(commands: Vec<Command>, grace: Duration) -> Result<Ending, Error> {
    let mut supervisor = Supervisor::new(grace).map_err(Error::Watch)?;
    for (rank, mut command) in commands.into_iter().enumerate() {
        command.stdin(if rank == 0 { first_rank_input() } else { Stdio::null() });
        let mut child = spawn(&mut command).map_err(|source| cannot_start(&command, source))?;
        if let Some(mut input) = child.stdin.take() {
            std::thread::spawn(move || io::copy(&mut io::stdin(), &mut input));
        }
        supervisor.watch(child);
    }
    supervisor.wait().map_err(Error::Watch)
}

pub(super) fn exec(mut command: Command) -> Error {
    let source = command.exec();
    cannot_start(&command, source)
}

fn cannot_start(command: &Command, source: io::Error) -> Error {
    Error::Start { program: command.get_program().into(), source }
}

/// Only the foreground process group may read a terminal, so the launcher passes on what is typed.
fn first_rank_input() -> Stdio {
    match io::stdin().is_terminal() {
        false => Stdio::inherit(),
        true if tcgetpgrp(io::stdin()) == Ok(getpgrp()) => Stdio::piped(),
        true => Stdio::null(),
    }
}

/// A rank leads a process group, so that signals reach its children, and dies with the launcher.
fn spawn(command: &mut Command) -> io::Result<Child> {
    let launcher = getpid();
    let follow_launcher = move || {
        set_pdeathsig(Signal::SIGKILL)?;
        if getppid() == launcher { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
    };
    // SAFETY: between fork and exec the closure makes only system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(follow_launcher) }.process_group(0).spawn()
}
