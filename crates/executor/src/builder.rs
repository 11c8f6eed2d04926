//! An executor's settings, and how they turn into workers.

use std::time::Duration;

use affinity::{CpuId, CpuSet, Pinning, Policy, Topology};
use pool::raw::{DEFAULT_SPIN, DEFAULT_STACK_SIZE, Settings, check_worker_count};
use taskgraph::{CostModel, Device, Machine};

use crate::gpus::{Gpus, Options};
use crate::layout::{CPU, Layout, machine_of};
use crate::runtime::InlineThreads;
use crate::{Error, Executor};

/// Settings for an [`Executor`]. The defaults give one worker for each CPU that the process may use.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    workers: Option<usize>,
    devices: Vec<Device>,
    cpus: Option<Vec<CpuId>>,
    policy: Option<Policy>,
    pin: Option<bool>,
    spin: Duration,
    stack_size: Option<usize>,
    strict: bool,
    inline: bool,
    costs: CostModel,
    pub(crate) gpu: Options,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            workers: None,
            devices: Vec::new(),
            cpus: None,
            policy: None,
            pin: None,
            spin: DEFAULT_SPIN,
            stack_size: None,
            strict: false,
            inline: true,
            costs: CostModel::new(),
            gpu: Options::default(),
        }
    }
}

impl Builder {
    /// Sets the number of workers, which form one device called `cpu`.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Adds a group of workers, one for each of the device's cores, in place of the default one.
    ///
    /// Tasks choose among devices with [`on`](crate::TaskMut::on).
    pub fn device(mut self, device: Device) -> Self {
        self.devices.push(device);
        self
    }

    /// Pins worker i to the i-th of these CPUs. By default there is then a worker for each.
    pub fn cpus(self, cpus: impl IntoIterator<Item = impl Into<CpuId>>) -> Self {
        Self { cpus: Some(cpus.into_iter().map(Into::into).collect()), ..self }
    }

    /// Pins the workers in this order, unless [`cpus`](Self::cpus) gives one.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Decides whether workers are pinned.
    ///
    /// By default they are only if CPUs or a policy were given. A thread inherits its creator's
    /// binding, so a library that starts its own pool inside a pinned task gets one CPU for all of it.
    pub fn pin(self, pin: bool) -> Self {
        Self { pin: Some(pin), ..self }
    }

    /// Sets how long an idle worker spins before it sleeps. The default is 100 µs.
    pub fn spin(self, spin: Duration) -> Self {
        Self { spin, ..self }
    }

    /// Sets the bytes of stack for each worker. The default is 8 MiB, like a main thread's.
    ///
    /// With this set, no task runs on the stack of a thread outside the pool, however short it is.
    pub fn stack_size(self, stack_size: usize) -> Self {
        Self { stack_size: Some(stack_size), ..self }
    }

    /// Replays plans strictly: each device starts its planned tasks in order, and nobody steals.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets whether the thread that calls [`run`](Executor::run) may run tasks. By default it does when
    /// they were measured to be too short to share, or while every worker is busy with other work.
    pub fn inline(self, inline: bool) -> Self {
        Self { inline, ..self }
    }

    /// Starts from costs saved from [`Executor::costs`].
    pub fn costs(self, costs: CostModel) -> Self {
        Self { costs, ..self }
    }

    /// Starts the workers.
    ///
    /// # Errors
    ///
    /// [`Error::Setup`] if the settings contradict each other, name a CPU that the process may not
    /// use, or ask for no workers or more than 4,096; or if the system refuses a thread.
    pub fn build(self) -> Result<Executor, Error> {
        let topology = discover()?;
        let order = match &self.cpus {
            Some(cpus) => cpus.clone(),
            None => self.policy.unwrap_or_default().order(&topology).map_err(Error::setup)?,
        };
        let machine = self.host_machine(&topology, order.len())?;
        let hosts = machine.devices().len();
        let count = machine.devices().iter().map(|device| device.cores() as usize).sum();
        machine.validate().map_err(Error::setup)?;
        check_worker_count(count).map_err(Error::of_pool)?;

        let mut pinning = None;
        if self.pin.unwrap_or(self.cpus.is_some() || self.policy.is_some()) {
            pinning = Some(Pinning::new(order.iter().copied(), count).map_err(Error::setup)?);
        }

        let gpus = Gpus::open(&self.gpu, &topology, pinning.is_some()).map_err(Error::Setup)?;
        let machine = machine_of(machine.devices(), &gpus.routes(None));
        machine.validate().map_err(Error::setup)?;

        let cpus = order.iter().cycle().take(count).map(|&cpu| CpuSet::from(cpu)).collect();
        let layout =
            Layout { pinned: pinning.is_some(), strict: self.strict, ..Layout::new(machine, hosts, cpus) };
        let settings = Settings {
            layout: layout.of_pool.clone(),
            // A spinning worker would keep another from its CPU.
            spin: if count > topology.parallelism() { Duration::ZERO } else { self.spin },
            stack_size: self.stack_size.unwrap_or(DEFAULT_STACK_SIZE),
            pinning: pinning.map(|pinning| pinning.with_local_memory(&topology)),
            keeps_to_cores: self.strict || !self.inline,
        };
        let inline = match (self.inline, self.stack_size) {
            (false, _) => InlineThreads::None,
            (true, Some(_)) => InlineThreads::Workers,
            (true, None) => InlineThreads::All,
        };
        Executor::start(settings, layout, gpus, self.costs, inline)
    }

    fn host_machine(&self, topology: &Topology, cpus: usize) -> Result<Machine, Error> {
        if cpus == 0 || self.workers == Some(0) {
            return Err(Error::setup("it needs at least one worker and one CPU"));
        }
        if !self.devices.is_empty() {
            return match self.workers {
                None => Ok(self.devices.iter().cloned().collect()),
                Some(_) => Err(Error::setup("devices have one worker for each core, so leave `workers` out")),
            };
        }
        let default = if self.cpus.is_some() { cpus } else { cpus.min(topology.parallelism()) };
        let cores = u32::try_from(self.workers.unwrap_or(default)).unwrap_or(u32::MAX);
        let memory = topology.memory().map_or(f64::INFINITY, |bytes| bytes as f64);
        Ok(Machine::new().with_device(Device::cpu(CPU).with_cores(cores).with_memory(memory)))
    }
}

fn discover() -> Result<Topology, Error> {
    if cfg!(target_os = "linux") {
        return Topology::discover().map_err(Error::setup);
    }
    let cpus = std::thread::available_parallelism().map_err(Error::setup)?.get();
    Topology::builder().cores(cpus as _, 1).build().map_err(Error::setup)
}
