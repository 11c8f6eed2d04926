//! Commands as processes on this machine.

mod changes;
mod cpus;

use std::fs::File;
use std::time::Duration;

use host::Host;
use rustc_hash::FxHashMap;
use supervise::{Id, Supervisor};
use taskgraph::{DeviceId, Machine, TaskIndex};
use topo::CpuSet;

use self::changes::Changes;
use self::cpus::CpuPool;
use crate::{Assignment, Backend, Bind, Ended, Error, Exit, News, Order, Stop, Tracers};

/// The backend for this machine. The k-th GPU of `machine` is the k-th of `host`. If the runner is
/// killed, `lock` is kept open until its commands have been killed too.
///
/// Call it after installing signal handlers.
///
/// # Errors
/// Off Linux, or if the process that guards against orphans cannot be started.
pub fn local(
    host: &Host,
    machine: &Machine,
    bind: Bind,
    lock: Option<&File>,
) -> Result<Box<dyn Backend>, Error> {
    Ok(Box::new(Local {
        supervisor: Supervisor::holding(lock)?,
        tracers: Tracers::default(),
        places: places(host, machine),
        bind,
        cpus: CpuPool::new(host.topology()),
        changes: Changes::new(host, machine),
        running: FxHashMap::default(),
        id_of: FxHashMap::default(),
        unstarted: Vec::new(),
    }))
}

/// What a device means for the commands on it.
struct Place {
    env: Vec<(String, String)>,
    /// The CPUs to stay on, unless that is all of them.
    near: Option<CpuSet>,
}

fn places(host: &Host, machine: &Machine) -> Vec<Place> {
    let all_cpus = host.topology().cpus();
    let mut gpus = host.gpus().iter().enumerate();
    // A file's own CPU devices all draw on one pool. This machine's may be parts of it.
    let parts = if *machine == host.machine() { host.devices() } else { &[] };
    let mut places = Vec::new();
    for (index, device) in machine.devices().iter().enumerate() {
        let gpu = if device.kind() == taskgraph::GPU { gpus.next() } else { None };
        let env = host.gpu_env(gpu.map(|(index, _)| index).as_slice());
        let part = parts.get(index).map_or(all_cpus, |device| &parts[device.host.unwrap_or(index)].cpus);
        let near_gpu = gpu.map(|(_, gpu)| gpu.near.intersection(part)).filter(|near| !near.is_empty());
        let near = near_gpu.unwrap_or_else(|| part.clone());
        places.push(Place {
            env: env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            near: (near != *all_cpus).then_some(near),
        });
    }
    places
}

struct Local {
    supervisor: Supervisor,
    tracers: Tracers,
    places: Vec<Place>,
    bind: Bind,
    cpus: CpuPool,
    changes: Changes,
    /// Each command's task, and the CPUs that are its own.
    running: FxHashMap<Id, (TaskIndex, CpuSet)>,
    id_of: FxHashMap<TaskIndex, Id>,
    unstarted: Vec<Ended>,
}

impl Local {
    /// With several cards, it may run near any of them.
    fn near(&self, assignment: &Assignment<'_>) -> Option<CpuSet> {
        let near = |device: &DeviceId| self.places[device.index()].near.as_ref();
        let mut cpus = near(&assignment.device)?.clone();
        for card in assignment.cards {
            cpus = cpus.union(near(card)?);
        }
        Some(cpus)
    }

    fn start_on(&mut self, assignment: &Assignment<'_>, cpus: Option<&CpuSet>) -> Result<Id, String> {
        let mut order = Order::from(assignment);
        order.env.splice(..0, self.places[assignment.device.index()].env.iter().cloned());
        let mut command = order.into_command(assignment.streams, &mut self.tracers)?;
        if let Some(cpus) = cpus {
            command = command.cpus(cpus.iter().map(|cpu| cpu.0 as usize));
        }
        self.supervisor.start(command).map_err(|error| error.to_string())
    }
}

impl Backend for Local {
    fn start(&mut self, assignment: Assignment<'_>) {
        let cores = assignment.cpu_cores as usize;
        let near = self.near(&assignment);
        let mut own = CpuSet::default();
        if self.bind == Bind::Core && cores > 0 {
            own = self.cpus.take(cores, near.as_ref());
        }
        let cpus = if self.bind == Bind::None {
            None
        } else if own.is_empty() {
            near.as_ref().filter(|near| near.len() >= cores)
        } else {
            Some(&own)
        };
        match self.start_on(&assignment, cpus) {
            Ok(id) => {
                self.running.insert(id, (assignment.task, own));
                self.id_of.insert(assignment.task, id);
            }
            Err(cause) => {
                self.cpus.give_back(&own);
                self.unstarted.push(Ended::new(assignment.task, Exit::Error(cause)));
            }
        }
    }

    fn stop(&mut self, task: TaskIndex, how: Stop) {
        if let Some(&id) = self.id_of.get(&task) {
            self.supervisor.stop(id, how);
        }
    }

    fn first_process(&self, task: TaskIndex) -> Option<u32> {
        self.supervisor.first_process(*self.id_of.get(&task)?)
    }

    fn suspend(&mut self, is_suspended: bool) {
        self.supervisor.suspend(is_suspended);
    }

    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        let mut all = std::mem::take(&mut self.unstarted);
        let timeout = if all.is_empty() { timeout } else { Duration::ZERO };
        for ended in self.supervisor.wait(timeout)? {
            let Some((task, cpus)) = self.running.remove(&ended.id) else { continue };
            self.id_of.remove(&task);
            self.cpus.give_back(&cpus);
            all.push(Ended {
                peak_memory: ended.peak_memory.map(|bytes| bytes as f64),
                cpu_seconds: ended.cpu_seconds(),
                accesses: ended.accesses,
                ..Ended::new(task, ended.exit.into())
            });
        }
        Ok(all)
    }

    fn news(&mut self) -> Vec<News> {
        let notices = self.supervisor.take_notices().into_iter();
        let mut news = Vec::from_iter(notices.map(|(_, text)| News::Warning(text)));
        if let Some((topology, machine)) = self.changes.look() {
            self.cpus = CpuPool::new(&topology);
            for (_, cpus) in self.running.values() {
                self.cpus.hold(cpus);
            }
            news.push(News::Warning(changes::notice(&topology)));
            news.push(News::Resized(machine));
        }
        news
    }
}
