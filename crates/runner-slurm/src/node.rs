//! What a job runs: a supervisor, fed with the tasks of one pool.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use backend::{Error, Tracers};
use host::{GpuChoice, Host, Wanted};
use supervise::{Ended, Exit, Id, Signals, Stop, Supervisor};

use crate::client;
use crate::folder::PoolFolder;
use crate::records::{Event, JobKey, JobOrder, Task, TaskExit, TaskResult, now};
use crate::vacancy::is_vacant;

/// How long a packed job waits for another task, and how often it looks.
const LINGER: Duration = Duration::from_secs(3);
const LOOK_FOR_TASKS: Duration = Duration::from_millis(50);
/// How often the signals and the run's orders are looked at while a command runs.
const TICK: Duration = Duration::from_millis(100);
const LOOK_FOR_ORDERS: Duration = Duration::from_secs(1);
/// Slurm signals a job's processes one by one, so a command can end before its supervisor hears why.
const SIGNAL_LAG: Duration = Duration::from_millis(500);
const SIGTERM: i32 = 15;

/// Runs the tasks of the pool in `folder`, one at a time. It takes the first whenever that comes,
/// and others only during its first `window`.
///
/// # Errors
/// If the pool's folder cannot be read or written, or commands cannot be started.
pub fn serve(folder: PathBuf, submission: u32, window: Duration) -> Result<(), Error> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    let key = JobKey { submission, element: number("SLURM_ARRAY_TASK_ID").unwrap_or(0) as u32 };
    let Some((pool, request)) = PoolFolder::open(&folder).map_err(Error::file("read", &folder))? else {
        return Err(Error::Cluster(format!("{} has no tasks on this node", folder.display())));
    };
    let signals = Signals::catch()?;
    signals.defer();
    let continued = Arc::default();
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&continued))
        .map_err(Error::io("catch signals"))?;
    let id = std::env::var("SLURM_JOB_ID").unwrap_or_default();
    let mut job = Job {
        order: pool.order(key),
        order_read: Instant::now(),
        pool,
        id: id.clone(),
        key,
        // Slurm has chosen the job's CPUs and GPUs. Without cgroups, it hides no GPU from a job that asked for none.
        env: if request.gpus > 0 { Vec::new() } else { hiding_gpus()? },
        supervisor: Supervisor::new()?,
        tracers: Tracers::default(),
        signals,
        continued,
        next: 0,
    };

    let per_cpu = || Some(number("SLURM_MEM_PER_CPU")? * number("SLURM_CPUS_ON_NODE")?);
    let mebibytes = number("SLURM_MEM_PER_NODE").or_else(per_cpu).filter(|&size| size > 0);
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
    pool: PoolFolder,
    key: JobKey,
    /// Slurm's id for it.
    id: String,
    /// What every command is given, under its own variables.
    env: Vec<(String, String)>,
    supervisor: Supervisor,
    tracers: Tracers,
    signals: Signals,
    /// Whether SIGCONT has come, which Slurm sends to all of a job's processes before SIGTERM.
    continued: Arc<AtomicBool>,
    /// The firmest that the run has given, and when it was last looked for.
    order: JobOrder,
    order_read: Instant,
    /// The offset of the first task that may be unclaimed.
    next: u64,
}

impl Job {
    fn work(&mut self, arrival: Event, window: Duration) -> io::Result<()> {
        let start = Instant::now();
        self.pool.add_event(self.key, arrival)?;
        while let Some((offset, task)) = self.await_task()? {
            task.order.refresh_view();
            if !task.vacant.iter().all(|path| is_vacant(path)) {
                self.pool.add_event(self.key, Event::GaveBack { task: offset })?;
                continue;
            }
            self.pool.add_event(self.key, Event::Began { task: offset, at: now() })?;
            let Some(result) = self.run(task).map_err(io::Error::other)? else { break };
            let is_last = result.may_be_for_memory()
                || matches!(result.exit, TaskExit::OutOfMemory | TaskExit::Preempted);
            self.pool.add_event(self.key, Event::Ended { task: offset, result })?;
            if is_last || start.elapsed() >= window {
                break;
            }
        }
        self.pool.add_event(self.key, Event::Left)
    }

    fn must_end(&self) -> bool {
        self.order != JobOrder::Work || self.signals.interrupts() > 0
    }

    fn read_order(&mut self) {
        if self.order_read.elapsed() >= LOOK_FOR_ORDERS {
            self.order = self.order.max(self.pool.order(self.key));
            self.order_read = Instant::now();
        }
    }

    fn await_task(&mut self) -> io::Result<Option<(u64, Task)>> {
        let start = Instant::now();
        while start.elapsed() < LINGER {
            self.read_order();
            if self.must_end() {
                break;
            }
            self.next = self.next.max(self.pool.claimed_up_to());
            let mut tasks = self.pool.tasks_from(self.next)?;
            while let Some((offset, task)) = tasks.next() {
                self.next = tasks.offset;
                if self.pool.claim(offset, Some(self.key))? {
                    self.pool.set_claimed_up_to(self.next);
                    return Ok(Some((offset, task)));
                }
            }
            std::thread::sleep(LOOK_FOR_TASKS);
        }
        Ok(None)
    }

    /// `None` if the job was told to end meanwhile: a command may exit with 0 then, its work undone.
    fn run(&mut self, task: Task) -> Result<Option<TaskResult>, Error> {
        let uses_steps = task.order.mentions("srun");
        let ended = match self.start(task) {
            Ok(id) => self.await_end(id)?,
            Err(cause) => return Ok(Some(TaskResult::new(TaskExit::Error(cause)))),
        };
        let ended_at = Some(now());
        if self.continued.swap(false, Relaxed) && !self.must_end() {
            std::thread::sleep(SIGNAL_LAG);
        }
        if self.must_end() {
            return Ok(None);
        }
        let cpu_seconds = ended.cpu_seconds();
        let mut exit = match ended.exit {
            Exit::Code(code) => TaskExit::Code(code),
            Exit::Signal(number) => TaskExit::Signal(number),
            Exit::OutOfMemory => TaskExit::OutOfMemory,
            Exit::TimedOut => TaskExit::TimedOut,
            Exit::Failed(cause) => TaskExit::Error(cause),
        };
        // In a job's grace time Slurm signals only its steps, which may answer with any status.
        if (uses_steps || exit.is_by_signal(SIGTERM)) && client::is_being_preempted(&self.id) {
            exit = TaskExit::Preempted;
        }
        // A pool of workers or a pipe exits with 1 when the kernel kills one of its processes.
        let has_failed = matches!(exit, TaskExit::Code(1..) | TaskExit::Signal(_));
        Ok(Some(TaskResult {
            exit,
            ended_at,
            seconds: ended.elapsed.as_secs_f64(),
            peak_memory: ended.peak_memory.map(|bytes| bytes as f64),
            cpu_seconds,
            accesses: ended.accesses.map(Box::new),
            is_doubted: has_failed && self.doubts_failures(),
        }))
    }

    /// In a cgroup of Slurm's, the supervisor has counted the kills for memory itself.
    fn doubts_failures(&self) -> bool {
        let is_in_cgroup =
            std::fs::read_to_string("/proc/self/cgroup").is_ok_and(|text| text.contains("/slurm"));
        !is_in_cgroup && self.pool.submission(self.key.submission).is_some_and(|it| it.doubts_failures)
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
        let mut stopped = None;
        loop {
            if let Some(ended) = self.supervisor.wait(TICK)?.pop() {
                return Ok(ended);
            }
            for (_, notice) in self.supervisor.take_notices() {
                // The job's own output is the only place for it.
                let _ = writeln!(io::stderr(), "{notice}");
            }
            self.read_order();
            let stop = match self.order {
                JobOrder::Kill => Some(Stop::Kill),
                _ => self.must_end().then_some(Stop::Ask),
            };
            if let Some(how) = stop
                && stop != stopped
            {
                self.supervisor.stop(id, how);
                stopped = stop;
            }
        }
    }
}
