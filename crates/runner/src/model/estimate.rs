//! One task's costs and needs on each kind of device.

use pipeline::{PerKind, TaskSpec};
use taskgraph::{CPU, Device, GPU, TaskBuilder};

use super::devices::{Devices, kind_key};
use super::learn::{Learned, Subject};
use super::sizing::{Size, waiting_limit};
use super::stated::{HOST, NOTABLE_BYTES, cores_under, is_far_above, memory_under, stated_memory};
use crate::gpu::SHARED_GPU;

const DEFAULT_SECONDS: f64 = 1.0;
/// Where nothing is known of a task, its command for an accelerator is tried first.
const TIE_BREAK: f64 = 1e-10;
/// An untried variant is taken to need this share of a tried one's time, so that it gets a turn.
const OPTIMISM: f64 = 0.5;

/// All that is stated and learned of a task.
pub(super) struct Estimate<'a> {
    pub devices: &'a Devices,
    pub learned: &'a Learned,
    pub spec: &'a TaskSpec,
    pub subject: Subject,
    pub size: Size,
}

impl Estimate<'_> {
    /// `floor` gives the least seconds on a kind where nothing is measured. Tells whether none of the costs is a guess.
    pub fn set_costs(&self, task: &mut TaskBuilder<'_>, floor: impl Fn(&str) -> f64) -> bool {
        let Self { devices, spec, .. } = *self;
        if let Some(PerKind::Table(costs)) = &spec.cost {
            for (on, cost) in costs {
                task.cost_on(devices.label(on), *cost);
            }
        }
        if spec.run.is_empty() {
            self.set_costs_without_command(task);
            return true;
        }
        let kinds = spec.run.iter().map(|(kind, _)| kind);
        if let Size::Waiting(device) = self.size {
            task.only_on([devices.machine[device].name()]);
        } else {
            task.only_on(kinds.clone().filter(|&kind| kind != GPU || devices.has_cards_for(spec)));
        }
        let mut is_informed = true;
        for kind in kinds {
            match (&spec.cost, self.measured_seconds(kind)) {
                (Some(PerKind::Table(costs)), measured) => {
                    let is_of_kind = |on: &str| {
                        devices.label(on) == kind
                            || devices.named(on).is_some_and(|device| device.kind() == kind)
                    };
                    // A kind that the table leaves out stays ruled out.
                    for (on, stated) in costs.iter().filter(|(on, _)| is_of_kind(on)) {
                        let speed = devices.named(on).map_or(1.0, Device::speed);
                        let seconds = measured.map_or(stated.max(floor(kind)), |seconds| seconds / speed);
                        task.cost_on(devices.label(on), seconds + devices.queue_wait(on));
                    }
                }
                (_, Some(seconds)) => {
                    task.cost_on(kind, seconds + devices.queue_wait(kind));
                }
                (_, None) => {
                    let (seconds, is_stated) = self.untried_seconds(kind);
                    task.cost_on(kind, seconds.max(floor(kind)) + devices.queue_wait(kind));
                    is_informed &= is_stated || devices.kind(kind).is_none();
                }
            }
        }
        is_informed
    }

    /// It only gathers other tasks, so it takes no time unless it says so.
    fn set_costs_without_command(&self, task: &mut TaskBuilder<'_>) {
        let Self { devices, spec, .. } = *self;
        let suits = |kind: &str| spec.extras().gpus == 0 || (kind == GPU && devices.has_cards_for(spec));
        task.only_on(devices.kinds.iter().map(|kind| &kind.name).filter(|kind| suits(kind)));
        match spec.cost {
            Some(PerKind::Table(_)) => task,
            Some(PerKind::Plain(cost)) => task.cost(cost),
            None => task.cost(0.0),
        };
    }

    fn measured_seconds(&self, kind: &str) -> Option<f64> {
        let under = |kind| self.learned.seconds(self.subject, kind_key(kind), &self.devices.kind_keys);
        if kind != GPU {
            under(kind)
        } else if self.devices.cards.level(self.spec, self.subject.task_type, kind).is_some() {
            under(SHARED_GPU).or_else(|| under(GPU))
        } else {
            under(GPU).or_else(|| under(SHARED_GPU))
        }
    }

    /// The seconds on a kind where it has never run, and whether the file states them.
    fn untried_seconds(&self, kind: &str) -> (f64, bool) {
        let tried =
            self.spec.run.iter().filter_map(|(other, _)| self.measured_seconds(other)).reduce(f64::min);
        match (tried, &self.spec.cost) {
            (Some(seconds), _) => (seconds * OPTIMISM, false),
            (None, Some(PerKind::Plain(seconds))) => (*seconds, true),
            _ if kind != CPU && self.spec.run.len() > 1 => (DEFAULT_SECONDS - TIE_BREAK, false),
            _ => (DEFAULT_SECONDS, false),
        }
    }

    pub fn set_needs(&self, task: &mut TaskBuilder<'_>) {
        let Self { devices, spec, .. } = *self;
        if spec.resident > 0.0 {
            task.resident(spec.resident);
        }
        for (name, units) in &spec.extras().resources {
            task.holds(name, *units);
        }
        for kind in &devices.kinds {
            let name = &*kind.name;
            let has_command = spec.run.iter().any(|(known, _)| known == name);
            if !has_command && !spec.run.is_empty() {
                continue;
            }
            if name == CPU {
                self.set_needs_on_cpu(task);
                continue;
            }
            let mut cores = cores_under(spec, name);
            let mut memory = memory_under(spec, name);
            if has_command || spec.extras().gpus > 0 {
                let wants_whole_card = spec.extras().gpus > 0 || memory.is_none_or(|bytes| bytes == 0.0);
                if let Some(level) = devices.cards.level(spec, self.subject.task_type, name) {
                    cores = None;
                    memory = Some((kind.least_memory / f64::from(level)).floor());
                } else if wants_whole_card && !devices.is_batch() {
                    cores = None;
                    task.exclusive_on(name);
                }
                task.host_cores(devices.capped(cores_under(spec, HOST).unwrap_or(1)));
                if let Some(bytes) = self.ram(name, 0) {
                    task.host_memory(bytes);
                }
            }
            if let Some(cores) = cores {
                task.cores_on(name, cores);
            }
            if let Some(bytes) = memory {
                task.memory_on(name, bytes);
            }
        }
    }

    fn set_needs_on_cpu(&self, task: &mut TaskBuilder<'_>) {
        let Self { devices, spec, .. } = *self;
        let cores = match self.size {
            Size::Stated => cores_under(spec, CPU).map(|cores| devices.capped(cores)),
            Size::Running(cores) => Some(devices.capped(cores)),
            Size::Waiting(device) => {
                task.holds(&waiting_limit(devices.machine[device].name()), 1);
                Some(0)
            }
            Size::Between(least, most, serial) => return self.set_range(task, least, most, serial),
        };
        if let Some(cores) = cores {
            task.cores(cores);
        }
        if let Some(bytes) = self.ram(CPU, cores.unwrap_or(1).max(1)) {
            task.memory_on(CPU, bytes);
        }
    }

    /// Its memory is a line through what it books on its fewest cores. If that is what it states, it gets no
    /// more cores than that will do for.
    fn set_range(&self, task: &mut TaskBuilder<'_>, least: u32, mut most: u32, serial: Option<f64>) {
        let room = self.devices.kind(CPU).map_or(0.0, |cpu| cpu.least_memory - self.spec.resident);
        let stated = |cores| stated_memory(self.spec, CPU, cores);
        let mut per_core = self.spec.extras().memory_per_core;
        if stated(least).is_some() && self.ram(CPU, least) == stated(least) {
            let is_short = |cores: u32| {
                let both = self.used_ram(CPU, cores).zip(stated(cores));
                both.is_some_and(|(used, stated)| is_far_above(used, stated) || used > room.max(stated))
            };
            if is_short(most) {
                most = (least..most).find(|&cores| is_short(cores + 1)).unwrap_or(least);
            }
        } else if self.ram(CPU, most).is_some() {
            per_core = per_core.max(self.subject.bytes_per_core);
        }
        task.cores_between(least, most);
        if let Some(serial) = serial {
            task.serial(serial);
        }
        // Whole bytes add up exactly, so a task that books all the RAM still fits.
        let bytes = self.ram(CPU, least).unwrap_or(0.0).floor();
        let per_core = per_core.min(bytes.max(room) / f64::from(least)).floor();
        let base = (bytes - per_core * f64::from(least)).max(0.0);
        if base > 0.0 {
            task.memory_on(CPU, base);
        }
        if per_core > 0.0 {
            task.memory_per_core(per_core);
        }
    }

    fn used_ram(&self, kind: &str, cores: u32) -> Option<f64> {
        let kinds = [kind].into_iter().chain((kind == GPU).then_some(SHARED_GPU));
        let used =
            kinds.filter_map(|kind| self.learned.memory(self.subject, kind_key(kind))).reduce(f64::max)?;
        Some(used + self.subject.bytes_per_core * f64::from(cores))
    }

    /// The bytes of RAM to book when it runs on a kind of device, with so many cores if that is a CPU.
    fn ram(&self, kind: &str, cores: u32) -> Option<f64> {
        let stated = stated_memory(self.spec, kind, cores);
        // A task that once took more RAM than there is runs alone, not never.
        let most = self.devices.kind(CPU).map_or(0.0, |cpu| cpu.least_memory - self.spec.resident);
        if most <= 0.0 {
            return stated;
        }
        let room = if self.devices.is_resized { most } else { f64::INFINITY };
        let is_notable =
            |&used: &f64| stated.map_or(used >= NOTABLE_BYTES, |stated| is_far_above(used, stated));
        let used = self.used_ram(kind, cores).filter(is_notable);
        let shortages = [self.learned.shortage(self.subject), self.learned.shortage_of_type(self.subject)];
        let wanted = used.into_iter().chain(shortages.into_iter().flatten());
        wanted.map(|bytes| bytes.min(most)).chain(stated.map(|bytes| bytes.min(room))).reduce(f64::max)
    }
}
