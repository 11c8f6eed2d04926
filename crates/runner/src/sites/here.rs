//! This machine.

use std::fs::File;
use std::num::NonZeroUsize;

use backend::{Backend, Bind};
use gpu_share::{Setting, cards_of_enclosing_task};
use host::{GpuChoice, Host, Wanted};
use taskgraph::{CPU, Device, Machine, Plan, Problem};

use super::described::{count, of_kind, within};
use crate::error::{Error, Result};
use crate::model::Target;
use crate::site::Site;

/// How much of this machine to use. The default is all that this process may.
#[derive(Clone, Debug, Default)]
pub struct Hardware {
    /// At most this many CPUs at a time.
    pub jobs: Option<NonZeroUsize>,
    /// Take the machine to have `jobs` CPUs, even if it has fewer.
    pub oversubscribe: bool,
    /// Only these GPUs.
    pub gpus: GpuChoice,
    /// Book at most this many bytes of RAM at a time.
    pub memory: Option<u64>,
    /// How CPUs are divided into devices.
    pub split: topo::Split,
    /// How commands are bound. By default each has CPUs of its own if the work can fill the machine.
    pub bind: Option<Bind>,
    /// Book cores and RAM in the machine's queue of runs, as GPUs are.
    pub share: bool,
}

#[derive(Debug)]
struct Here {
    host: Host,
    target: Target,
    bind: Option<Bind>,
    shares: bool,
    lock: Option<File>,
}

impl Hardware {
    /// This machine, as the devices that were described if it has them. If the runner is killed, `lock` is
    /// kept open until its commands have been killed too.
    ///
    /// # Errors
    /// The machine cannot be looked at, or lacks the GPUs that were chosen.
    pub fn open(
        &self,
        described: Option<&Machine>,
        lock: Option<&File>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Box<dyn Site>> {
        let host = self.discover()?;
        for warning in host.warnings() {
            warn(warning);
        }
        let mut machine = host.machine();
        // Runs that share the cores would each bind to the same ones.
        let mut bind = self.bind.or(self.share.then_some(Bind::Near));
        let cpus = host.topology().parallelism();
        if let Some(jobs) = self.jobs
            && jobs.get() > cpus
        {
            if self.oversubscribe {
                machine = with_cpu_cores(&machine, u32::try_from(jobs.get()).unwrap_or(u32::MAX));
                bind = Some(bind.filter(|&bind| bind != Bind::Core).unwrap_or(Bind::Near));
            } else {
                warn(&format!("--jobs is more than the {} that this process may use", count(cpus, "CPU")));
            }
        }
        let mut target = match described.map(|described| within(&machine, described)) {
            None => machine.into(),
            Some(Ok(part)) => part.into(),
            Some(Err(lack)) => {
                warn(&format!("planning for this machine, which lacks the devices described: {lack}"));
                Target::in_place_of(described, machine)
            }
        };
        target.gpus = host.gpus().into();
        let lock = lock.map(File::try_clone).transpose().map_err(Error::io("keep the folder's lock"))?;
        Ok(Box::new(Here { host, target, bind, shares: self.share, lock }))
    }

    fn discover(&self) -> Result<Host> {
        let wanted = Wanted {
            jobs: self.jobs.map(usize::from),
            gpus: self.gpus.clone(),
            memory: self.memory,
            split: self.split,
            ..Wanted::default()
        };
        let host = Host::discover(&wanted)?;
        match cards_of_enclosing_task(&host) {
            Some(gpus) => Ok(Host::discover(&Wanted { gpus, ..wanted })?),
            None => Ok(host),
        }
    }
}

impl Site for Here {
    fn target(&self) -> Target {
        self.target.clone()
    }

    fn gate(&self, uses_gpus: bool) -> Option<Setting> {
        let is_needed = self.shares || (uses_gpus && !self.host.gpus().is_empty());
        is_needed.then(|| Setting::Here { host: self.host.clone().into(), shares: self.shares })
    }

    fn into_backend(self: Box<Self>, problem: &Problem, plan: &Plan) -> Result<Box<dyn Backend>> {
        // Two small runs that each took the first CPUs would share them while the rest idle.
        let fills = || peak_cores(problem, plan) >= topo::process_cpus().len() as i64;
        let bind = self.bind.unwrap_or_else(|| if fills() { Bind::Core } else { Bind::Near });
        Ok(backend::local(&self.host, problem.machine(), bind, self.lock.as_ref())?)
    }
}

/// The machine with so many cores, spread evenly over its CPU devices.
fn with_cpu_cores(machine: &Machine, mut cores: u32) -> Machine {
    let mut devices_left = of_kind(machine, CPU).count() as u32;
    let resized = |device: &Device| {
        if device.kind() != CPU {
            return device.clone();
        }
        let share = cores.div_ceil(devices_left);
        cores -= share;
        devices_left -= 1;
        device.clone().with_cores(share)
    };
    let resized = Machine::from_iter(machine.devices().iter().map(resized)).with_network(machine.network());
    machine.links().fold(resized, |machine, (from, to, link)| machine.with_link(from, to, link))
}

/// The most CPU cores that a plan has in use at once.
fn peak_cores(problem: &Problem, plan: &Plan) -> i64 {
    let mut changes = Vec::new();
    for task in problem.tasks() {
        let placed = plan[task];
        let needs = plan.needs(problem, task);
        let cores =
            if problem.machine()[placed.device].kind() == CPU { needs.cores } else { needs.host_cores };
        changes.extend([(placed.start, i64::from(cores)), (placed.end, -i64::from(cores))]);
    }
    changes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut held = 0;
    let mut peak = 0;
    for (_, change) in changes {
        held += change;
        peak = peak.max(held);
    }
    peak
}
