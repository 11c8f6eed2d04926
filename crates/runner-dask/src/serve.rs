//! What runs beside each worker: a supervisor that takes its requests from standard input.

use std::io::{self, BufRead, Write};
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::time::Duration;

use backend::{Error, Order, Tracers};
use rustc_hash::FxHashMap;
use supervise::{Ended, Exit, Id, Stop, Supervisor, Waker};

use crate::protocol::{AssignmentId, GREETING, How, Outcome, Report, WorkerRequest};

/// Runs the commands that come on standard input, and reports their ends on standard output. When the input
/// ends, it kills what is left.
///
/// # Errors
/// If commands cannot be supervised, or the worker has stopped listening.
pub fn serve() -> Result<(), Error> {
    // Should this process be killed, the worker sees its output end only when the commands are dead too.
    let supervisor = Supervisor::holding(copy_of_output().as_ref())?;
    let requests = listen(supervisor.waker());
    let mut server = Server { supervisor, tracers: Tracers::default(), assignments: FxHashMap::default() };
    say(GREETING)?;
    loop {
        match requests.try_recv() {
            Ok(WorkerRequest::Start { id, order }) => server.start(id, *order)?,
            Ok(WorkerRequest::Stop { id, how }) => server.stop(id, how),
            Err(TryRecvError::Empty) => server.wait()?,
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
    }
}

fn listen(waker: Waker) -> Receiver<WorkerRequest> {
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        for request in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            let _ = sender.send(request);
            waker.wake();
        }
        drop(sender);
        waker.wake();
    });
    requests
}

struct Server {
    supervisor: Supervisor,
    tracers: Tracers,
    assignments: FxHashMap<Id, AssignmentId>,
}

impl Server {
    fn start(&mut self, id: AssignmentId, order: Order) -> Result<(), Error> {
        order.refresh_view();
        let started = match order.into_command(None, &mut self.tracers) {
            Ok(command) => self.supervisor.start(command).map_err(|error| error.to_string()),
            Err(cause) => Err(format!("{cause}; every worker must see the pipeline's folder at this path")),
        };
        match started {
            Ok(command) => {
                self.assignments.insert(command, id);
                Ok(())
            }
            Err(cause) => {
                let exit = Outcome::Error(cause);
                report(&Report {
                    id,
                    exit,
                    seconds: None,
                    at: None,
                    peak_memory: None,
                    cpu_seconds: None,
                    accesses: None,
                })
            }
        }
    }

    fn stop(&mut self, id: AssignmentId, how: How) {
        let Some((&command, _)) = self.assignments.iter().find(|(_, known)| **known == id) else { return };
        match how {
            How::Withdraw => {}
            How::Ask => self.supervisor.stop(command, Stop::Ask),
            How::Kill => self.supervisor.stop(command, Stop::Kill),
        }
    }

    fn wait(&mut self) -> Result<(), Error> {
        for ended in self.supervisor.wait(Duration::MAX)? {
            let cpu_seconds = ended.cpu_seconds();
            let Ended { id, exit, elapsed, peak_memory, accesses, .. } = ended;
            let Some(id) = self.assignments.remove(&id) else { continue };
            let exit = match exit {
                Exit::Code(code) => Outcome::Code(code),
                Exit::Signal(number) => Outcome::Signal(number),
                Exit::OutOfMemory => Outcome::OutOfMemory,
                Exit::TimedOut | Exit::Failed(_) => Outcome::Error(exit.to_string()),
            };
            report(&Report {
                id,
                exit,
                seconds: Some(elapsed.as_secs_f64()),
                at: None,
                peak_memory,
                cpu_seconds,
                accesses,
            })?;
        }
        for (command, warning) in self.supervisor.take_notices() {
            say(&serde_json::json!({ "id": self.assignments.get(&command), "warning": warning }).to_string())?;
        }
        Ok(())
    }
}

fn report(report: &Report) -> Result<(), Error> {
    say(&serde_json::to_string(report).expect("its paths have a spelling for any bytes"))
}

fn say(line: &str) -> Result<(), Error> {
    io::stdout().write_all(format!("{line}\n").as_bytes()).map_err(Error::io("answer the worker"))
}

#[cfg(unix)]
fn copy_of_output() -> Option<std::fs::File> {
    std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().ok().map(Into::into)
}

#[cfg(not(unix))]
fn copy_of_output() -> Option<std::fs::File> {
    None
}
