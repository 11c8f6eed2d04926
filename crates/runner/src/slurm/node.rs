//! What a job runs: hetsched's local supervisor, fed with the tasks of one pool.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use taskgraph::{DeviceId, Needs};

use super::store::{Event, JobKey, Line, Store, Task, TaskExit, TaskResult, now};
use crate::error::{Error, Result};
use crate::machine::{GpuChoice, Host, Wanted};
use crate::signals::Signals;
use crate::workflow::TaskIndex;
use backend::{Assignment, Backend, Bind, Command, Ended, Exit, Stop, local, passing_gpus};

/// The hidden subcommand that calls [`serve`].
pub const SUBCOMMAND: &str = "slurm-job";

/// How long a packed job waits for another task, and how often it looks.
const LINGER: Duration = Duration::from_secs(3);
const LOOK_FOR_TASKS: Duration = Duration::from_millis(50);
/// How often the clock, the signals and the run's request to stop are looked at while a command runs.
const TICK: Duration = Duration::from_millis(100);
const LOOK_FOR_STOP: Duration = Duration::from_secs(2);
/// Slurm signals a job's processes one by one, so a command can end before its supervisor hears why.
const SIGNAL_LAG: Duration = Duration::from_millis(500);

/// Runs the tasks of the pool in `folder`, one at a time. It takes the first whenever that comes,
/// and others only during its first `window`.
///
/// # Errors
/// If the pool's folder cannot be read or written, or commands cannot be started.
pub fn serve(folder: PathBuf, submission: u32, window: Duration) -> Result<()> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    let key = JobKey { submission, element: number("SLURM_ARRAY_TASK_ID").unwrap_or(0) as u32 };
    let Some((store, request)) = Store::open(&folder).map_err(Error::file("read", &folder))? else {
        return Err(Error::Invalid(format!("{} has no tasks on this node", folder.display())));
    };
    let (signals, continued) = (Signals::catch()?, Arc::default());
    signals.defer();
    #[cfg(unix)]
    signal_hook::flag::register(libc::SIGCONT, Arc::clone(&continued)).map_err(Error::io("catch signals"))?;
    let host = Host::discover(&Wanted { gpus: GpuChoice::Count(0), ..Wanted::default() })?;
    // Slurm has chosen the job's CPUs and GPUs. Without cgroups, it hides no GPU from a job that asked for none.
    let backend =
        if request.gpus > 0 { passing_gpus(&host) } else { local(&host, &host.machine(), Bind::None, None) }?;
    let mut supervisor = Supervisor {
        store,
        key,
        cores: request.cores,
        backend,
        signals,
        continued,
        is_stopped: false,
        next: 0,
    };

    let per_cpu = || Some(number("SLURM_MEM_PER_CPU")? * number("SLURM_CPUS_ON_NODE")?);
    let mebibytes = number("SLURM_MEM_PER_NODE").or_else(per_cpu).filter(|&size| size > 0);
    let id = std::env::var("SLURM_JOB_ID").unwrap_or_default();
    match supervisor.work(Event::Arrived { at: now(), id, mebibytes }, window) {
        // The run has ended, or has given this job up.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.map_err(Error::file("take tasks from", &folder)),
    }
}

struct Supervisor {
    store: Store,
    key: JobKey,
    cores: u32,
    backend: Box<dyn Backend>,
    signals: Signals,
    /// Whether SIGCONT has come, which Slurm sends to all of a job's processes before SIGTERM.
    continued: Arc<AtomicBool>,
    is_stopped: bool,
    /// The offset of the first task that may be unclaimed.
    next: u64,
}

impl Supervisor {
    fn work(&mut self, arrival: Event, window: Duration) -> io::Result<()> {
        let start = Instant::now();
        self.store.add_event(self.key, arrival)?;
        while let Some((offset, task)) = self.await_task()? {
            self.store.add_event(self.key, Event::Began { task: offset, at: now() })?;
            let Some(result) = self.run(&task).map_err(io::Error::other)? else { break };
            let is_last = result.exit.may_be_for_memory() || result.exit == TaskExit::OutOfMemory;
            self.store.add_event(self.key, Event::Ended { task: offset, result })?;
            if is_last || start.elapsed() >= window {
                break;
            }
        }
        self.store.add_event(self.key, Event::Left)
    }

    fn must_end(&self) -> bool {
        self.is_stopped || self.signals.interrupts() > 0
    }

    fn await_task(&mut self) -> io::Result<Option<(u64, Task)>> {
        let start = Instant::now();
        while !self.must_end() && start.elapsed() < LINGER {
            self.next = self.next.max(self.store.claimed_up_to());
            let mut tasks = self.store.tasks_from(self.next)?;
            while let Some((offset, task)) = tasks.next() {
                self.next = tasks.offset;
                if self.store.claim(offset, Some(self.key))? {
                    self.store.set_claimed_up_to(self.next);
                    return Ok(Some((offset, task)));
                }
            }
            std::thread::sleep(LOOK_FOR_TASKS);
        }
        Ok(None)
    }

    /// `None` if the job was told to end meanwhile: a command may exit with 0 then, its work undone.
    fn run(&mut self, task: &Task) -> Result<Option<TaskResult>> {
        let start = Instant::now();
        self.start(task);
        let (Ended { exit, peak_memory, .. }, timed_out) = self.await_end(task, start)?;
        let seconds = start.elapsed().as_secs_f64();
        if self.continued.swap(false, Relaxed) && !self.must_end() {
            std::thread::sleep(SIGNAL_LAG);
        }
        let exit = match exit {
            _ if timed_out => TaskExit::TimedOut,
            Exit::Code(code) => TaskExit::Code(code),
            Exit::Signal(number) => TaskExit::Signal(number),
            Exit::OutOfMemory => TaskExit::OutOfMemory,
            other => TaskExit::Error(other.to_string()),
        };
        Ok((!self.must_end()).then_some(TaskResult { exit, seconds, peak_memory }))
    }

    fn start(&mut self, task: &Task) {
        let command = match task.command.clone() {
            Line::Shell(line) => Command::Shell(line),
            Line::Args(args) => Command::Args(args),
        };
        self.backend.start(Assignment {
            task: TaskIndex::new(0),
            command: &command,
            line: task.plain_line.as_deref(),
            streams: None,
            cwd: &task.cwd,
            env: &task.env,
            log: &task.log,
            attempt: task.attempt,
            device: DeviceId::new(0),
            cards: &[],
            needs: Needs::default(),
            cpu_cores: self.cores,
            planned_start: 0.0,
            batch: None,
        });
    }

    /// The command's end, and whether it was stopped for its timeout.
    fn await_end(&mut self, task: &Task, start: Instant) -> Result<(Ended, bool)> {
        let (mut asked, mut timed_out, mut looked) = (None::<Instant>, false, start);
        loop {
            if let Some(ended) = self.backend.wait(TICK)?.pop() {
                return Ok((ended, timed_out));
            }
            if looked.elapsed() > LOOK_FOR_STOP {
                (self.is_stopped, looked) = (self.store.is_asked_to_stop(self.key), Instant::now());
            }
            let is_late = task.timeout.is_some_and(|seconds| start.elapsed().as_secs_f64() > seconds);
            match asked {
                None if is_late || self.must_end() => {
                    (asked, timed_out) = (Some(Instant::now()), is_late);
                    self.backend.stop(TaskIndex::new(0), Stop::Ask);
                }
                Some(at) if at.elapsed().as_secs_f64() > task.grace => {
                    self.backend.stop(TaskIndex::new(0), Stop::Kill)
                }
                _ => {}
            }
        }
    }
}
