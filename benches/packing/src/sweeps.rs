//! The sweeps that are simulated.

use crate::card::{Foreign, GIB, Job};

/// Jobs, and the machine that runs them.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub(crate) jobs: Vec<Job>,
    pub(crate) cards: usize,
    /// Each job takes one.
    pub(crate) host_cores: usize,
    /// On the first card.
    pub(crate) foreign: Option<Foreign>,
    /// Whether NVML tells whose memory is whose, which in a container it may not.
    pub(crate) names_processes: bool,
    pub(crate) seed: u64,
}

/// Jobs differ by up to this share of their time, and of their memory.
const TIME_SPREAD: f64 = 0.15;
const MEMORY_SPREAD: f64 = 0.05;

const BOUND_BY_LAUNCHES: Job = Job {
    task_type: 0,
    start_up: 4.0,
    work: 60.0,
    busy: 0.15,
    width: 1.0,
    interference: 0.01,
    memory: [1.5 * GIB; 2],
    growth: [0.0, 1.0],
};
const BOUND_BY_COMPUTE: Job =
    Job { task_type: 1, busy: 0.98, interference: 0.08, memory: [5.0 * GIB; 2], ..BOUND_BY_LAUNCHES };

/// A job of any kind: every figure is drawn from a wide range.
fn random_job(seed: u64) -> Job {
    let mut random = fastrand::Rng::with_seed(!seed);
    let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
    let last = between(0.5, 12.0) * GIB;
    Job {
        task_type: 0,
        start_up: between(1.0, 15.0),
        work: between(20.0, 300.0),
        busy: between(0.05, 1.0),
        width: between(0.3, 3.0).min(1.0),
        interference: between(0.003, 0.3),
        memory: [last / between(0.5, 2.0).max(1.0), last],
        growth: [0.0, between(0.01, 0.5)],
    }
}

/// Each kind of sweep by name, with `jobs_per_card` jobs for each of its cards.
pub fn sweeps(jobs_per_card: usize, seed: u64) -> Vec<(&'static str, Sweep)> {
    let of = |cards: usize, kinds: &[Job]| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut near_one = |spread: f64| 1.0 + spread * (2.0 * random.f64() - 1.0);
        let vary = |job: &Job| {
            let (time, memory) = (near_one(TIME_SPREAD), near_one(MEMORY_SPREAD));
            Job { work: job.work * time, memory: job.memory.map(|bytes| bytes * memory), ..*job }
        };
        let jobs = kinds.iter().cycle().take(cards * jobs_per_card).map(vary).collect();
        Sweep { jobs, cards, host_cores: 16, foreign: None, names_processes: true, seed }
    };
    let small = BOUND_BY_LAUNCHES;
    let medium = Job { memory: [3.0 * GIB; 2], ..small };
    let growing = Job { busy: 0.25, memory: [2.0 * GIB, 5.0 * GIB], ..small };
    let beside = |from, gib| Sweep { foreign: Some(Foreign { from, bytes: gib * GIB }), ..of(1, &[medium]) };
    vec![
        ("launches", of(1, &[small])),
        ("launches-4-cards", of(4, &[small])),
        ("launches-short", of(1, &[Job { start_up: 2.0, work: 4.0, ..small }])),
        ("launches-container", Sweep { names_processes: false, ..of(1, &[medium]) }),
        ("compute", of(1, &[BOUND_BY_COMPUTE])),
        ("compute-4-cards", of(4, &[BOUND_BY_COMPUTE])),
        ("small-kernels", of(1, &[Job { busy: 0.95, width: 0.25, ..small }])),
        ("thrashing", of(1, &[Job { busy: 0.6, interference: 1.0, ..small }])),
        ("growing-steadily", of(1, &[Job { growth: [0.0, 0.3], ..growing }])),
        ("growing-late", of(1, &[Job { growth: [0.5, 0.51], ..growing }])),
        ("most-of-a-card", of(1, &[Job { memory: [18.0 * GIB; 2], ..small }])),
        ("mixed", of(2, &[small, BOUND_BY_COMPUTE, Job { task_type: 2, busy: 0.4, ..medium }])),
        ("foreign", beside(0.0, 10.0)),
        ("foreign-arriving", beside(100.0, 10.0)),
        ("random", of(1 + seed as usize % 2, &[random_job(seed)])),
    ]
}
