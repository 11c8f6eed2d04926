//! A machine whose commands take what a workload says, on a clock that they move.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use backend::{Assignment, Backend, Ended, Exit, Stop};
use runner::{Site, System, Target};
use taskgraph::{Device, Machine, Plan, Problem};

use super::workload::{BYTES_PER_CORE, Workload};

/// While nothing ends, the engine looks at the clock after so many seconds, or this share of the run so far.
const TICK: (f64, f64) = (1.0, 0.01);

#[derive(Debug)]
pub struct Clock {
    origin: Instant,
    pub seconds: Cell<f64>,
}

impl Clock {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { origin: Instant::now(), seconds: Cell::new(0.0) })
    }
}

impl System for Clock {
    fn now(&self) -> Instant {
        self.origin + Duration::from_secs_f64(self.seconds.get())
    }

    fn interrupts(&self) -> usize {
        0
    }

    fn take_suspension(&self) -> bool {
        false
    }

    fn suspend_self(&self) {}
}

#[derive(Debug)]
pub struct Simulator {
    workload: Rc<Workload>,
    clock: Rc<Clock>,
    /// Each task's on one core, in this run.
    seconds: Vec<f64>,
    /// When each ends, and its cores.
    running: Vec<(f64, u32, Ended)>,
}

impl Simulator {
    pub fn new(workload: Rc<Workload>, clock: Rc<Clock>, run: u64) -> Self {
        Self { seconds: workload.seconds_in(run), workload, clock, running: Vec::new() }
    }
}

impl Site for Simulator {
    fn target(&self) -> Target {
        let cores = self.workload.cores;
        let cpu = Device::cpu("cpu").with_cores(cores).with_memory(BYTES_PER_CORE * f64::from(cores));
        Machine::new().with_device(cpu).into()
    }

    fn into_backend(self: Box<Self>, _: &Problem, _: &Plan) -> Result<Box<dyn Backend>, runner::Error> {
        Ok(self)
    }
}

impl Backend for Simulator {
    fn start(&mut self, Assignment { task, cpu_cores, .. }: Assignment<'_>) {
        let step = self.workload.steps[self.workload.tasks[task.index()].step];
        let (wall, cpu) = step.times(cpu_cores);
        let seconds = self.seconds[task.index()];
        let mut ended = Ended::new(task, Exit::Code(0));
        ended.cpu_seconds = Some(seconds * cpu);
        ended.peak_memory = Some(step.memory(cpu_cores));
        self.running.push((self.clock.seconds.get() + seconds * wall, cpu_cores, ended));
        assert!(self.running.iter().map(|(_, cores, _)| cores).sum::<u32>() <= self.workload.cores);
    }

    fn stop(&mut self, _: taskgraph::TaskIndex, _: Stop) {
        unreachable!("no task fails or has a timeout");
    }

    fn wait(&mut self, _: Duration) -> Result<Vec<Ended>, backend::Error> {
        let now = self.clock.seconds.get();
        let next = self.running.iter().map(|(end, ..)| *end).fold(now + TICK.0.max(TICK.1 * now), f64::min);
        self.clock.seconds.set(next.max(now));
        Ok(self.running.extract_if(.., |(end, ..)| *end <= next).map(|(.., ended)| ended).collect())
    }
}
