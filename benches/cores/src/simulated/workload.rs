//! Made-up pipelines, and what their tasks truly take.

use fastrand::Rng;

pub const NAMES: [&str; 5] = ["variants", "uneven", "last-step", "awkward", "random"];
pub const BYTES_PER_CORE: f64 = 4e9;
/// Standard deviations of the logarithm of a task's time: lasting, and from run to run.
const ODDNESS: f64 = 0.15;
const NOISE: f64 = 0.1;

/// One type of task.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Whether it has a task for each item, or one for all.
    is_fanned: bool,
    /// On one core, for an item of size 1.
    seconds: f64,
    serial: f64,
    /// The most threads that it keeps busy.
    ceiling: u32,
    /// The share by which each further thread slows the others.
    contention: f64,
    /// Whether its idle threads use CPU time.
    spins: bool,
    pub waits: bool,
    bytes: f64,
    bytes_per_core: f64,
}

impl Step {
    fn each(seconds: f64, serial: f64) -> Self {
        Self {
            is_fanned: true,
            seconds,
            serial,
            ceiling: u32::MAX,
            contention: 0.002,
            spins: false,
            waits: false,
            bytes: 1e9,
            bytes_per_core: 1e8,
        }
    }

    fn once(seconds: f64, serial: f64) -> Self {
        Self { is_fanned: false, ..Self::each(seconds, serial) }
    }

    pub fn has_threads(&self) -> bool {
        self.serial < 1.0
    }

    /// Its wall and CPU time on so many cores, as multiples of its time on one.
    pub fn times(&self, cores: u32) -> (f64, f64) {
        let threads = f64::from(cores.clamp(1, self.ceiling));
        let parallel = (1.0 - self.serial) * (1.0 + self.contention * (threads - 1.0));
        let wall = self.serial + parallel / threads;
        let cpu = match (self.waits, self.spins) {
            (true, _) => 0.03,
            (_, true) => wall * f64::from(cores),
            _ => self.serial + parallel,
        };
        (wall, cpu)
    }

    pub fn memory(&self, cores: u32) -> f64 {
        self.bytes + if self.has_threads() { self.bytes_per_core * f64::from(cores) } else { 0.0 }
    }
}

#[derive(Debug)]
pub struct Task {
    pub step: usize,
    /// Earlier tasks.
    pub after: Vec<usize>,
    pub input_bytes: u64,
    /// On one core, with no noise.
    pub seconds: f64,
}

/// Each step follows the one before: item by item if both are fanned out, and otherwise as a whole.
#[derive(Debug)]
pub struct Workload {
    pub cores: u32,
    pub steps: Vec<Step>,
    pub tasks: Vec<Task>,
    seed: u64,
}

fn log_normal(random: &mut Rng, deviation: f64) -> f64 {
    let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (deviation * normal).exp()
}

fn log_uniform(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

impl Workload {
    pub fn new(name: &str, cores: u32, seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed << 16 | u64::from(cores));
        let (items, spread, steps) = match name {
            "variants" => {
                let map = Step { bytes: 5e9, ..Step::each(900.0, 0.02) };
                let steps = [Step::once(400.0, 0.1), map, Step::each(200.0, 0.25), Step::each(60.0, 1.0)];
                (random.u32(6..25), 2.0, [&steps[..], &[Step::once(300.0, 0.08)]].concat())
            }
            "uneven" => (random.u32(10..31), 100.0, vec![Step::each(600.0, 0.03), Step::each(200.0, 0.1)]),
            "last-step" => (random.u32(20..50), 2.0, vec![Step::each(80.0, 0.15), Step::once(2000.0, 0.03)]),
            "awkward" => {
                let download = Step { waits: true, bytes: 1e7, ..Step::each(40.0, 1.0) };
                let capped = Step { ceiling: 6, ..Step::each(400.0, 0.02) };
                (
                    random.u32(6..25),
                    2.0,
                    vec![download, capped, Step { spins: true, ..Step::each(300.0, 0.2) }],
                )
            }
            _ => {
                let mut step = |is_fanned| Step {
                    is_fanned,
                    ceiling: if random.u8(..4) == 0 { random.u32(2..17) } else { u32::MAX },
                    contention: 0.01 * random.f64(),
                    spins: random.u8(..5) == 0,
                    bytes: log_uniform(random, 1e8, 8e9),
                    bytes_per_core: log_uniform(random, 1e7, 1e9),
                    ..Step::each(log_uniform(random, 50.0, 1000.0), log_uniform(random, 0.01, 2.0).min(1.0))
                };
                let steps = [true, true, true, false].map(&mut step).into();
                (random.u32(3..31), log_uniform(random, 1.0, 30.0), steps)
            }
        };
        let sizes = Vec::from_iter((0..items).map(|_| log_uniform(random, 1.0, spread) / spread.sqrt()));
        let mut tasks: Vec<Task> = Vec::new();
        let mut earlier = 0..0;
        for (index, step) in steps.iter().enumerate() {
            let first = tasks.len();
            for (item, size) in if step.is_fanned { &sizes[..] } else { &[1.0] }.iter().enumerate() {
                let is_by_item = step.is_fanned && earlier.len() > 1;
                tasks.push(Task {
                    step: index,
                    after: if is_by_item { vec![earlier.start + item] } else { earlier.clone().collect() },
                    input_bytes: (size * 1e9) as u64,
                    seconds: step.seconds * size * log_normal(random, ODDNESS),
                });
            }
            earlier = first..tasks.len();
        }
        Self { cores, steps, tasks, seed: random.u64(..) }
    }

    /// Each task's seconds on one core in the run with this number.
    pub fn seconds_in(&self, run: u64) -> Vec<f64> {
        let mut random = Rng::with_seed(self.seed ^ run);
        self.tasks.iter().map(|task| task.seconds * log_normal(&mut random, NOISE)).collect()
    }
}
