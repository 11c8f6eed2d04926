//! What a job runs: a supervisor, fed with the tasks of one pool.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use backend::{Error, Tracers};
use host::{GpuChoice, Host, Wanted};
use supervise::{Ended, Exit, Id, Signals, Stop, Supervisor};

use super::store::{Event, JobKey, Store, Task, TaskExit, TaskResult, now};

/// The hidden subcommand that calls [`serve`].
pub const SUBCOMMAND: &str = "slurm-job";

/// How long a packed job waits for another task, and how often it looks.
const LINGER: Duration = Duration::from_secs(3);
const LOOK_FOR_TASKS: Duration = Duration::from_millis(50);
/// How often the signals and the run's request to stop are looked at while a command runs.
const TICK: Duration = Duration::from_millis(100);
const LOOK_FOR_STOP: Duration = Duration::from_secs(2);
/// Slurm signals a job's processes one by one, so a command can end before its supervisor hears why.
const SIGNAL_LAG: Duration = Duration::from_millis(500);

/// Runs the tasks of the pool in `folder`, one at a time. It takes the first whenever that comes,
/// and others only during its first `window`.
///
/// # Errors
/// If the pool's folder cannot be read or written, or commands cannot be started.
pub fn serve(folder: PathBuf, submission: u32, window: Duration) -> Result<(), Error> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    let key = JobKey { submission, element: number("SLURM_ARRAY_TASK_ID").unwrap_or(0) as u32 };
    let Some((store, request)) = Store::open(&folder).map_err(Error::file("read", &folder))? else {
        return Err(Error::Cluster(format!("{} has no tasks on this node", folder.display())));
    };
    let signals = Signals::catch()?;
    signals.defer();
    let continued = Arc::default();
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&continued))
        .map_err(Error::io("catch signals"))?;
    let mut job = Job {
        store,
        key,
        // Slurm has chosen the job's CPUs and GPUs. Without cgroups, it hides no GPU from a job that asked for none.
        env: if request.gpus > 0 { Vec::new() } else { hiding_gpus()? },
        is_in_cgroup: std::fs::read_to_string("/proc/self/cgroup").is_ok_and(|text| text.contains("/slurm")),
        supervisor: Supervisor::new()?,
        tracers: Tracers::default(),
        signals,
        continued,
        is_stopped: false,
        next: 0,
    };

    let per_cpu = || Some(number("SLURM_MEM_PER_CPU")? * number("SLURM_CPUS_ON_NODE")?);
    let mebibytes = number("SLURM_MEM_PER_NODE").or_else(per_cpu).filter(|&size| size > 0);
    let id = std::env::var("SLURM_JOB_ID").unwrap_or_default();
    match job.work(Event::Arrived { at: now(), id, mebibytes }, window) {
        // The run has ended, or has given this job up.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.map_err(Error::file("take tasks from", &folder)),
    }
}

/// The variables with which a command sees no GPU.
fn hiding_gpus() -> Result<Vec<(String, String)>, Error> {
    let host = Host::discover(&Wanted { gpus: GpuChoice::Count(0), ..Wanted::default() });
    let host = host.map_err(|error| Error::Cluster(error.to_string()))?;
    Ok(host.gpu_env(&[]).into_iter().map(|(name, value)| (name.into(), value)).collect())
}

struct Job {
    store: Store,
    key: JobKey,
    /// What every command is given, under its own variables.
    env: Vec<(String, String)>,
    is_in_cgroup: bool,
    supervisor: Supervisor,
    tracers: Tracers,
    signals: Signals,
    /// Whether SIGCONT has come, which Slurm sends to all of a job's processes before SIGTERM.
    continued: Arc<AtomicBool>,
    is_stopped: bool,
    /// The offset of the first task that may be unclaimed.
    next: u64,
}

impl Job {
    fn work(&mut self, arrival: Event, window: Duration) -> io::Result<()> {
        let start = Instant::now();
        self.store.add_event(self.key, arrival)?;
        while let Some((offset, task)) = self.await_task()? {
            self.store.add_event(self.key, Event::Began { task: offset, at: now() })?;
            let Some(result) = self.run(task).map_err(io::Error::other)? else { break };
            let is_last = result.may_be_for_memory() || result.exit == TaskExit::OutOfMemory;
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
    fn run(&mut self, task: Task) -> Result<Option<TaskResult>, Error> {
        let unstarted = |cause| TaskResult {
            exit: TaskExit::Error(cause),
            seconds: 0.0,
            peak_memory: None,
            accesses: None,
            is_in_cgroup: false,
        };
        let ended = match self.start(task) {
            Ok(id) => self.await_end(id)?,
            Err(cause) => return Ok(Some(unstarted(cause))),
        };
        if self.continued.swap(false, Relaxed) && !self.must_end() {
            std::thread::sleep(SIGNAL_LAG);
        }
        if self.must_end() {
            return Ok(None);
        }
        Ok(Some(TaskResult {
            exit: match ended.exit {
                Exit::Code(code) => TaskExit::Code(code),
                Exit::Signal(number) => TaskExit::Signal(number),
                Exit::OutOfMemory => TaskExit::OutOfMemory,
                Exit::TimedOut => TaskExit::TimedOut,
                Exit::Failed(cause) => TaskExit::Error(cause),
            },
            seconds: ended.elapsed.as_secs_f64(),
            peak_memory: ended.peak_memory.map(|bytes| bytes as f64),
            accesses: ended.accesses,
            is_in_cgroup: self.is_in_cgroup,
        }))
    }

    fn start(&mut self, mut task: Task) -> Result<Id, String> {
        let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        task.order.env.splice(..0, self.env.iter().cloned());
        let command = task.order.into_command(None, &mut self.tracers)?;
        let command =
            command.timeout(task.timeout.map_or(Duration::MAX, duration)).grace(duration(task.grace));
        self.supervisor.start(command).map_err(|error| error.to_string())
    }

    fn await_end(&mut self, id: Id) -> Result<Ended, Error> {
        let mut looked = Instant::now();
        let mut is_asked = false;
        loop {
            if let Some(ended) = self.supervisor.wait(TICK)?.pop() {
                return Ok(ended);
            }
            for (_, notice) in self.supervisor.take_notices() {
                // The job's own output is the only place for it.
                let _ = writeln!(io::stderr(), "{notice}");
            }
            if looked.elapsed() > LOOK_FOR_STOP {
                self.is_stopped = self.store.is_asked_to_stop(self.key);
                looked = Instant::now();
            }
            if self.must_end() && !is_asked {
                is_asked = true;
                self.supervisor.stop(id, Stop::Ask);
            }
        }
    }
}
