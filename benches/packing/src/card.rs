//! A simulated card, which its processes take turns on.

use gpu_share::policy::Reading;

use crate::STEP;

pub const GIB: f64 = (1u64 << 30) as f64;
pub const MEMORY: u64 = 24 << 30;
/// What a process holds once it has a context, and until it has loaded its data.
const CONTEXT: f64 = 0.4 * GIB;
/// NVML's figure for busy time is that of the last whole sample period, which it documents as 1/6 s to
/// 1 s. The seed chooses one of these numbers of steps.
const SAMPLE_PERIODS: [usize; 3] = [2, 5, 10];
/// The figure is off by up to this share of itself.
const BUSY_NOISE: f64 = 0.1;

/// Enough for the length of the queue of kernels to converge.
const QUEUE_ROUNDS: usize = 40;

/// A command. It starts up on the CPU, getting a context half-way, and then works.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub task_type: u64,
    pub start_up: f64,
    /// Seconds of work, alone on a card.
    pub work: f64,
    /// The share of them in which it runs kernels.
    pub busy: f64,
    /// The share of the card that its kernels fill. Below 1, those of several jobs overlap, as under MPS.
    pub width: f64,
    /// How much longer its kernels take for each other job at work.
    pub interference: f64,
    /// Its bytes when it begins to work, and when it has stopped growing.
    pub memory: [f64; 2],
    /// The parts of its work between which it grows.
    pub growth: [f64; 2],
}

/// Another user's process.
#[derive(Clone, Copy, Debug)]
pub struct Foreign {
    pub from: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Done,
    OutOfMemory,
}

struct Process {
    task: usize,
    job: Job,
    age: f64,
    /// The share of its work that is done.
    progress: f64,
    holds: f64,
}

impl Process {
    fn works(&self) -> bool {
        self.age >= self.job.start_up
    }

    fn wants(&self) -> f64 {
        let Job { memory: [first, last], growth: [from, to], start_up, .. } = self.job;
        match self.works() {
            true => first + (last - first) * ((self.progress - from) / (to - from)).clamp(0.0, 1.0),
            false if self.age >= start_up / 2.0 => CONTEXT,
            false => 0.0,
        }
    }
}

/// How the jobs at work slow each other down.
#[derive(Default)]
struct Sharing {
    tasks: Vec<usize>,
    /// How many times as long a kernel takes for waiting behind those of other jobs.
    wait: f64,
    busy: f64,
}

impl Sharing {
    /// Finds the wait as in the mean-value analysis of a closed queue.
    fn of(working: &[&Process]) -> Self {
        let mut sharing =
            Self { tasks: working.iter().map(|process| process.task).collect(), wait: 1.0, busy: 0.0 };
        let (count, jobs) = (working.len().max(1) as f64, working.iter().map(|process| &process.job));
        let own = jobs.clone().map(|job| job.width).sum::<f64>() / count;
        for _ in 0..QUEUE_ROUNDS {
            let queued = |job: &Job| job.width * sharing.kernels(job) * sharing.wait * sharing.pace(job);
            sharing.wait = f64::max(1.0, own + jobs.clone().map(queued).sum::<f64>() * (count - 1.0) / count);
        }
        sharing.busy = jobs.map(|job| sharing.kernels(job) * sharing.pace(job)).sum::<f64>().min(1.0);
        sharing
    }

    /// The seconds of kernels in a second of a job's work.
    fn kernels(&self, job: &Job) -> f64 {
        job.busy * (1.0 + job.interference * self.tasks.len().saturating_sub(1) as f64)
    }

    /// The seconds of its work that a job does in a second.
    fn pace(&self, job: &Job) -> f64 {
        1.0 / (1.0 - job.busy + self.kernels(job) * self.wait)
    }
}

pub struct Card {
    sharing: Sharing,
    processes: Vec<Process>,
    foreign: Option<Foreign>,
    foreign_holds: f64,
    /// The busy share of each step of this sample period, and the figure from the last.
    period: Vec<f64>,
    period_steps: usize,
    busy: f64,
    noise: fastrand::Rng,
}

impl Card {
    pub fn new(foreign: Option<Foreign>, seed: u64) -> Self {
        let noise = fastrand::Rng::with_seed(seed);
        Self {
            sharing: Sharing::default(),
            processes: Vec::new(),
            foreign,
            foreign_holds: 0.0,
            period: Vec::new(),
            period_steps: SAMPLE_PERIODS[seed as usize % SAMPLE_PERIODS.len()],
            busy: 0.0,
            noise,
        }
    }

    pub fn jobs(&self) -> usize {
        self.processes.len()
    }

    pub fn start(&mut self, task: usize, job: Job) {
        self.processes.push(Process { task, job, age: 0.0, progress: 0.0, holds: 0.0 });
    }

    fn free(&self) -> f64 {
        MEMORY as f64 - self.foreign_holds - self.processes.iter().map(|process| process.holds).sum::<f64>()
    }

    /// The foreign process takes what it wants as soon as that is free.
    fn let_foreign_in(&mut self, now: f64) {
        if let Some(foreign) = self.foreign.filter(|foreign| now >= foreign.from) {
            self.foreign_holds = foreign.bytes.min(self.foreign_holds + self.free());
        }
    }

    /// What NVML would say.
    pub fn read(&mut self, names_processes: bool, now: f64) -> Reading {
        self.let_foreign_in(now);
        let named = self.processes.iter().filter(|process| names_processes && process.holds > 0.0);
        Reading {
            memory: MEMORY,
            used: MEMORY - self.free() as u64,
            busy: Some(self.busy),
            by_task: named.map(|process| (process.task, process.holds as u64)).collect(),
            ..Reading::default()
        }
    }

    fn sample_busy_time(&mut self) {
        self.period.push(self.sharing.busy);
        if self.period.len() == self.period_steps {
            let mean = self.period.drain(..).sum::<f64>() / self.period_steps as f64;
            let figure = mean * (1.0 + BUSY_NOISE * (2.0 * self.noise.f64() - 1.0));
            self.busy = (figure.min(1.0) * 100.0).round() / 100.0;
        }
    }

    /// Moves on by one step, and returns the tasks that have ended.
    pub fn step(&mut self, now: f64) -> Vec<(usize, Ending)> {
        self.let_foreign_in(now);
        let working = self.processes.iter().filter(|process| process.works());
        if !working.clone().map(|process| process.task).eq(self.sharing.tasks.iter().copied()) {
            self.sharing = Sharing::of(&working.collect::<Vec<_>>());
        }
        self.sample_busy_time();
        let sharing = &self.sharing;
        let (mut free, mut ended) = (self.free(), Vec::new());
        self.processes.retain_mut(|process| {
            if process.works() {
                process.progress += STEP * sharing.pace(&process.job) / process.job.work;
            }
            process.age += STEP;
            free += process.holds;
            process.holds = process.wants();
            if process.holds > free || process.progress >= 1.0 {
                ended.push((
                    process.task,
                    if process.holds > free { Ending::OutOfMemory } else { Ending::Done },
                ));
                return false;
            }
            free -= process.holds;
            true
        });
        ended
    }
}
