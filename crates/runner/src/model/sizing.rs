//! The cores of tasks that leave them to the plan.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use cores::{Choice, Room, Wish, fair_shares, waiting_slots};
use dispatch::Trial;
use pipeline::{Command, PerKind, TaskSpec};
use taskgraph::{CPU, Device, DeviceId, Graph, TaskId};

use super::devices::{Devices, kind_key};
use super::learn::{Learned, Subject};
use super::stated::{HOST, cores_under, stated_memory};
use super::{Outline, Underway};

/// A task gets enough cores to end within this share of its timeout, if any number is enough.
const TIMEOUT_SHARE: f64 = 0.5;
/// A type that has never run gets a trial if that takes at most one in this many of a machine's cores.
const TRIAL_CORES: u32 = 16;

/// The cores that a plan may give a task on a CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Size {
    /// As the task states.
    Stated,
    /// It is running on so many.
    Running(u32),
    /// None: it holds one of the places for waiting tasks on this device.
    Waiting(DeviceId),
    /// The fewest and the most, and the share of its time that they do not shorten, if that is to be said.
    Between(u32, u32, Option<f64>),
}

/// What a task says of its cores on a CPU, if it leaves them open.
pub(super) fn wish(spec: &TaskSpec, devices: &Devices) -> Option<Wish> {
    let range = spec.extras().core_range?;
    if !spec.run.is_empty() && spec.run.iter().all(|(kind, _)| kind != CPU) {
        return None;
    }
    let words = spec.run.iter().filter(|(kind, _)| kind == CPU).flat_map(|(_, command)| match command {
        Command::Shell(line) => std::slice::from_ref(line),
        Command::Args(args) => args,
    });
    let texts = words.chain(&spec.extras().prefix).chain(spec.env.iter().map(|(_, value)| value));
    let mentions = |words: [&str; 2]| texts.clone().any(|text| words.iter().any(|word| text.contains(word)));
    // A container's work is not done by the command's own processes, which only seem to wait.
    let may_share = range.min.is_none() && spec.run.len() == 1 && !mentions(["docker", "podman"]);
    Some(Wish {
        least: devices.capped(range.min.unwrap_or(1)),
        most: devices.capped(range.max.unwrap_or(u32::MAX)),
        may_share,
        is_told: mentions(["{cores}", "OMP_NUM_THREADS"]),
        // Nothing will be measured of a task with no command.
        serial: spec.extras().serial.or(spec.run.is_empty().then_some(0.0)),
    })
}

/// The name of the limit on the waiting tasks of a device.
pub fn waiting_limit(device: &str) -> String {
    format!("waiting on {device}")
}

/// Has a task hold that limit, as one does that was given no core.
pub(crate) fn hold_place_to_wait(graph: &mut Graph, task: TaskId, device: &Device) {
    let limit = waiting_limit(device.name());
    graph.resource(&limit, waiting_slots(device.cores()));
    graph.edit(task).holds(&limit, 1);
}

/// Sizes the tasks of one problem.
pub(super) struct Sizer<'a> {
    devices: &'a Devices,
    learned: &'a Learned,
    outline: &'a Outline,
    /// Gives each task's entry.
    specs: &'a dyn Fn() -> Vec<&'a TaskSpec>,
    shares: OnceCell<Vec<u32>>,
    /// How many waiting tasks each CPU device has, of how many places.
    waiting: Vec<(DeviceId, u32, u32)>,
    /// By type. `None` while a task of it runs on a new number of cores.
    trials: BTreeMap<u64, Option<Trial>>,
}

impl<'a> Sizer<'a> {
    pub fn new(
        devices: &'a Devices,
        learned: &'a Learned,
        outline: &'a Outline,
        specs: &'a dyn Fn() -> Vec<&'a TaskSpec>,
    ) -> Self {
        let waiting = devices.cpus().map(|(id, device)| (id, 0, waiting_slots(device.cores()))).collect();
        Self { devices, learned, outline, specs, shares: OnceCell::new(), waiting, trials: BTreeMap::new() }
    }

    pub fn size(
        &mut self,
        id: TaskId,
        spec: &TaskSpec,
        subject: Subject,
        underway: Option<&Underway>,
    ) -> Size {
        let Some(wish) = subject.wish else { return Size::Stated };
        let profile = self.learned.profile(subject.task_type);
        if self.outline.is_as_stated {
            return Size::Between(
                wish.least,
                wish.most,
                profile.speed_up.map(|it| it.serial).or(wish.serial),
            );
        }
        if let Some(underway) = underway {
            let cores = underway.cores.unwrap_or(wish.least);
            if cores.max(1) != profile.tried[1].max(wish.least) {
                self.trials.insert(subject.task_type, None);
            }
            let place = self.waiting.iter_mut().find(|(device, ..)| *device == underway.device);
            return match place {
                Some((device, taken, _)) if cores == 0 => {
                    *taken += 1;
                    Size::Waiting(*device)
                }
                Some(_) => Size::Running(cores),
                None => Size::Running(wish.least),
            };
        }
        let serial = Some(subject.speed_up.serial);
        // Its threads may be what took the memory.
        if self.learned.shortage(subject).is_some() {
            return Size::Between(wish.least, wish.least, serial);
        }
        let in_time = self.cores_in_time(spec, subject, wish);
        let (least, most) = match self.choose(id, spec, subject, wish, in_time) {
            Choice::Waiting => match self.place_to_wait() {
                Some(device) => return Size::Waiting(device),
                None => (wish.least, wish.least),
            },
            Choice::Between(least, most) => (least, most),
        };
        let least = in_time.clamp(least, most);
        // Until a type has run, the plan cannot tell what a trial costs. But one core is little of many.
        let is_small_risk =
            wish.is_told && wish.least.saturating_mul(TRIAL_CORES) <= self.devices.capped(u32::MAX);
        let may_try = !self.devices.is_batch() && (profile.tried[1] > 0 || is_small_risk);
        if let Some(cores) = profile.trial(&wish).filter(|&cores| cores >= least && may_try)
            && self.seconds_on_one_core(spec, subject).is_none_or(|seconds| seconds >= profile.least_seconds)
        {
            let tried = profile.tried[1].max(wish.least);
            let most = if profile.tried[1] > 0 { wish.most } else { cores };
            let new =
                Trial { tasks: Vec::new(), tried, cores, most, is_promising: wish.is_told && cores > tried };
            if let Some(trial) = self.trials.entry(subject.task_type).or_insert(Some(new))
                && trial.cores == cores
            {
                trial.most = trial.most.min(most);
                trial.tasks.push(id);
            }
        }
        Size::Between(least, most, serial)
    }

    /// `in_time` is what its timeout calls for, which counts for more than leaving cores to others.
    fn choose(&self, id: TaskId, spec: &TaskSpec, subject: Subject, wish: Wish, in_time: u32) -> Choice {
        let profile = self.learned.profile(subject.task_type);
        if self.devices.is_batch() {
            return profile.choose(&Wish { least: in_time, ..wish }, Room::Batch);
        }
        let Some(cpu) = self.devices.kind(CPU) else { return Choice::Between(wish.least, wish.least) };
        let fits_anywhere = stated_memory(spec, CPU, 1).unwrap_or(0.0) + spec.resident <= cpu.least_memory;
        let may_share = wish.may_share && fits_anywhere && !self.learned.timed_out_without_core(subject);
        let wish = Wish { may_share, ..wish };
        let fair_share = || self.shares.get_or_init(|| self.fair_shares())[id.index()].max(in_time);
        profile.choose(&wish, Room::Machine { bytes_per_core: cpu.bytes_per_core, fair_share: &fair_share })
    }

    fn fair_shares(&self) -> Vec<u32> {
        let least = |spec: &TaskSpec| {
            let on_cpu = spec.extras().core_range.map_or(cores_under(spec, CPU), |range| range.min);
            self.devices.capped(on_cpu.max(cores_under(spec, HOST)).unwrap_or(1))
        };
        let mut needs = Vec::from_iter((self.specs)().into_iter().map(least));
        for task in &self.outline.stand_ins {
            needs[task.index()] = u32::MAX;
        }
        let edges = Vec::from_iter(self.outline.edges.iter().map(|&(before, after, _)| (before, after)));
        let devices = Vec::from_iter(self.devices.cpus().map(|(_, device)| device.cores()));
        fair_shares(&needs, &edges, &devices)
    }

    /// The device whose places for waiting tasks are the least sought. Left to a plan, all would go to the first.
    fn place_to_wait(&mut self) -> Option<DeviceId> {
        let load = |&(_, taken, places): &(DeviceId, u32, u32)| f64::from(taken + 1) / f64::from(places);
        let (device, taken, _) = self.waiting.iter_mut().min_by(|a, b| load(a).total_cmp(&load(b)))?;
        *taken += 1;
        Some(*device)
    }

    /// The fewest cores that its timeout allows, or all that are useful if no number is enough.
    fn cores_in_time(&self, spec: &TaskSpec, subject: Subject, wish: Wish) -> u32 {
        let Some(timeout) = spec.timeout else { return wish.least };
        let Some(seconds) = self.seconds_on_one_core(spec, subject) else { return wish.least };
        let most = subject.speed_up.useful().min(wish.most).max(wish.least);
        let is_in_time = |&cores: &u32| seconds * subject.speed_up.time_on(cores) <= TIMEOUT_SHARE * timeout;
        (wish.least..most).find(is_in_time).unwrap_or(most)
    }

    /// Its measured or else its stated time, or more if a timeout has shown that, on the CPU device where it is longest.
    fn seconds_on_one_core(&self, spec: &TaskSpec, subject: Subject) -> Option<f64> {
        let measured = self.learned.seconds(subject, kind_key(CPU), &self.devices.kind_keys);
        let least = self.learned.least_seconds(subject);
        let on = |device: &Device| {
            let scaled = |seconds: f64| seconds / device.speed();
            let stated = || match spec.cost.as_ref()? {
                PerKind::Plain(seconds) => Some(scaled(*seconds)),
                PerKind::Table(costs) => {
                    let under = |key: &str| {
                        costs.iter().find(|(on, _)| self.devices.label(on) == key).map(|(_, cost)| *cost)
                    };
                    under(device.name()).or_else(|| under(CPU).map(scaled))
                }
            };
            let expected = measured.map(scaled).or_else(stated);
            expected.into_iter().chain(least.map(scaled)).reduce(f64::max)
        };
        self.devices.cpus().filter_map(|(_, device)| on(device)).reduce(f64::max)
    }

    /// Adds the limits that waiting tasks hold, and gives the types that are worth a trial.
    pub fn finish(self, graph: &mut Graph) -> Vec<Trial> {
        for (device, _, places) in self.waiting.into_iter().filter(|&(_, taken, _)| taken > 0) {
            graph.resource(&waiting_limit(self.devices.machine[device].name()), places);
        }
        self.trials.into_values().flatten().collect()
    }
}
