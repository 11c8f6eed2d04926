//! The Python process that runs `bridge.py`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backend::Error;

use crate::protocol::{BridgeRequest, GREETING, ProgramPlaces, Reply, Settings};
use crate::{Run, SUBCOMMAND};

type Result<T> = std::result::Result<T, Error>;

/// Runs the source that comes on standard input. The current folder is taken off the module path,
/// because a pipeline's own `random.py` would break Dask.
const LOADER: &str = "import sys; sys.path[:] = filter(None, sys.path); import json; \
    settings = json.loads(sys.stdin.buffer.readline()); \
    exec(compile(settings['bridge_source'], 'bridge.py', 'exec')); main(settings)";

/// How long the bridge may take to clear up the workers once its input has ended.
const FAREWELL: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Bridge {
    python: String,
    child: Child,
    /// Requests that have yet to be written. Those that arrive together are submitted together.
    unsent: Vec<u8>,
    replies: Receiver<(Instant, Reply)>,
    /// Gives the last line of its standard error.
    complaint: Option<JoinHandle<Option<String>>>,
    heard: bool,
}

impl Bridge {
    /// If the runner is killed, the bridge keeps the run's lock open until it has killed the commands.
    pub fn start(python: &Path, address: &str, run: Option<Run<'_>>) -> Result<Self> {
        let places = |run: Run<'_>| {
            Ok(ProgramPlaces { program: std::env::current_exe()?, folder: run.state_folder.join("for-dask") })
        };
        let settings = Settings {
            bridge_source: include_str!("bridge.py"),
            worker_source: include_str!("worker.py"),
            address,
            subcommand: SUBCOMMAND,
            greeting: GREETING,
            run: run.map(places).transpose().map_err(Error::io("find hetsched's own path"))?,
        };
        let mut unsent = serde_json::to_vec(&settings)
            .map_err(|cause| Error::Cluster(format!("cannot tell Dask where the pipeline is: {cause}")))?;
        unsent.push(b'\n');

        let mut command = Command::new(python);
        command.args(["-c", LOADER]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let python = python.display().to_string();
        let mut child = spawn(&mut command, run.map(|run| run.lock)).map_err(|cause| {
            Error::Cluster(format!(
                "cannot run `{python}`: {cause}; name a Python that has Dask with --python"
            ))
        })?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let (sender, replies) = channel();
        // A wrapper script or `sitecustomize` may print lines of its own.
        let parse = |line: Vec<u8>| Some((Instant::now(), serde_json::from_slice(&line).ok()?));
        thread::spawn(move || lines(stdout).filter_map(parse).try_for_each(|reply| sender.send(reply)));
        let complaint = thread::spawn(move || {
            let last = lines(stderr).filter(|line| !line.trim_ascii().is_empty()).last()?;
            Some(String::from_utf8_lossy(&last).into_owned())
        });
        Ok(Self { python, child, unsent, replies, complaint: Some(complaint), heard: false })
    }

    /// Queues a request until the next [`Bridge::receive`]. It fails if a path is not Unicode.
    pub fn send(&mut self, request: &BridgeRequest<'_>) -> serde_json::Result<()> {
        self.unsent.extend(serde_json::to_vec(request)?);
        self.unsent.push(b'\n');
        Ok(())
    }

    /// The next reply and when it came, if there is one within `timeout`.
    pub fn receive(&mut self, timeout: Duration) -> Result<Option<(Instant, Reply)>> {
        if let Some(input) = &mut self.child.stdin {
            // If the bridge has gone, its output says why.
            let _ = input.write_all(&std::mem::take(&mut self.unsent));
        }
        match self.replies.recv_timeout(timeout) {
            Ok((_, Reply::Failed(message))) => Err(Error::Cluster(message)),
            Ok(reply) => {
                self.heard = true;
                Ok(Some(reply))
            }
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                let complaint = self.complaint.take().and_then(|reader| reader.join().ok()?);
                let python = &self.python;
                let cause = complaint.unwrap_or("it gave no reason".into());
                Err(Error::Cluster(if self.heard {
                    format!("the Dask client in `{python}` has ended: {cause}")
                } else {
                    format!("cannot start a Dask client in `{python}` (see --python): {cause}")
                }))
            }
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + if self.heard { FAREWELL } else { Duration::ZERO };
        while self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn lines(pipe: impl std::io::Read) -> impl Iterator<Item = Vec<u8>> {
    BufReader::new(pipe).split(b'\n').map_while(std::io::Result::ok)
}

#[cfg(unix)]
fn spawn(command: &mut Command, lock: Option<&File>) -> std::io::Result<Child> {
    // Unlike the original, a duplicate is inherited.
    let _inherited = lock.map(nix::unistd::dup).transpose()?;
    // In a group of its own, it outlives a Ctrl-C and can pass the word on to the workers.
    std::os::unix::process::CommandExt::process_group(command, 0).spawn()
}

#[cfg(not(unix))]
fn spawn(_: &mut Command, _: Option<&File>) -> std::io::Result<Child> {
    Err(std::io::ErrorKind::Unsupported.into())
}
