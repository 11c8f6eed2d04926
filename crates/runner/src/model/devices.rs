//! The machine that a run plans for, whose devices may come and go.

use host::Gpu;
use ledger::state::record::key;
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::{CPU, Device, DeviceId, Machine};

use crate::gpu::Cards;

/// The planner sees a device that has gone as being of this kind, on which no task can run.
const ABSENT: &str = "absent";

/// The machine that tasks are planned for.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its devices.
    pub machine: Machine,
    /// Devices that the file names and the machine lacks. Costs under their names go to their kinds.
    pub(crate) replaced: Vec<Device>,
    /// The most CPU cores that a task can have, if that is fewer than a device has.
    pub(crate) core_cap: Option<u32>,
    /// For a batch system, whose GPU device stands for all its cards: the seconds of waiting for each kind.
    pub(crate) queue_waits: Option<Vec<(String, f64)>>,
    /// The cards behind its GPUs, if it is this machine.
    pub(crate) gpus: Vec<Gpu>,
}

impl From<Machine> for Target {
    fn from(machine: Machine) -> Self {
        Self { machine, replaced: Vec::new(), core_cap: None, queue_waits: None, gpus: Vec::new() }
    }
}

impl Target {
    /// A machine that is not the one that was described.
    pub(crate) fn in_place_of(described: Option<&Machine>, machine: Machine) -> Self {
        Self { replaced: described.map_or(Vec::new(), |file| file.devices().into()), ..machine.into() }
    }
}

/// The hash by which measurements know a kind of device.
pub fn kind_key(kind: &str) -> u32 {
    key(kind) as u32
}

/// The devices of one kind.
#[derive(Debug)]
pub(super) struct Kind {
    pub name: String,
    pub least_memory: f64,
    /// The least that a device has for each core.
    pub bytes_per_core: f64,
    pub most_cores: u32,
}

/// A [`Target`] as it is now.
#[derive(Debug)]
pub(crate) struct Devices {
    pub(super) machine: Machine,
    /// Its devices that have gone; sorted.
    absent: Vec<DeviceId>,
    pub(super) kinds: Vec<Kind>,
    pub(super) kind_keys: Vec<u32>,
    /// The kinds of devices that the file names and the machine lacks.
    replaced: FxHashMap<String, String>,
    core_cap: Option<u32>,
    /// Whether the devices are no longer of the sizes that the tasks were checked against.
    pub(super) is_resized: bool,
    pub queue_waits: Option<Vec<(String, f64)>>,
    pub cards: Cards,
}

impl Devices {
    pub(super) fn new(target: Target) -> Self {
        let mut devices = Self {
            machine: Machine::new(),
            absent: Vec::new(),
            kinds: Vec::new(),
            kind_keys: Vec::new(),
            replaced: target
                .replaced
                .iter()
                .map(|device| (device.name().into(), device.kind().into()))
                .collect(),
            core_cap: target.core_cap,
            is_resized: false,
            queue_waits: target.queue_waits,
            cards: Cards::new(target.gpus),
        };
        devices.set(target.machine, Vec::new());
        devices
    }

    /// Changes the machine, and tells whether every device that could be used still can, as it was.
    pub fn set(&mut self, machine: Machine, absent: Vec<DeviceId>) -> bool {
        let before = Vec::from_iter(self.present().map(|(id, device)| (id, device.clone())));
        self.machine = machine;
        self.absent = absent;
        let mut kinds: Vec<Kind> = Vec::new();
        for (_, device) in self.present() {
            let (least_memory, most_cores) = (device.memory(), device.cores());
            let bytes_per_core = least_memory / f64::from(most_cores);
            match kinds.iter_mut().find(|kind| kind.name == device.kind()) {
                Some(kind) => {
                    kind.least_memory = kind.least_memory.min(least_memory);
                    kind.bytes_per_core = kind.bytes_per_core.min(bytes_per_core);
                    kind.most_cores = kind.most_cores.max(most_cores);
                }
                None => {
                    kinds.push(Kind { name: device.kind().into(), least_memory, bytes_per_core, most_cores })
                }
            }
        }
        self.kind_keys = kinds.iter().map(|kind| kind_key(&kind.name)).collect();
        self.kinds = kinds;
        before.iter().all(|(id, device)| self.is_present(*id) && self.machine[*id] == *device)
    }

    /// Changes the cores and memory. A task that asks for more than is left gets that.
    pub fn resize(&mut self, machine: Machine) {
        self.is_resized = true;
        self.set(machine, Vec::new());
    }

    fn is_present(&self, device: DeviceId) -> bool {
        self.absent.binary_search(&device).is_err()
    }

    pub fn present(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        (0..).map(DeviceId::new).zip(self.machine.devices()).filter(|&(id, _)| self.is_present(id))
    }

    pub(super) fn cpus(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        self.present().filter(|(_, device)| device.kind() == CPU)
    }

    /// The machine as the planner is to see it.
    pub(super) fn for_planner(&self) -> Machine {
        if self.absent.is_empty() {
            return self.machine.clone();
        }
        let seen = |(id, device): (DeviceId, &Device)| {
            if self.is_present(id) { device.clone() } else { Device::new(device.name(), ABSENT) }
        };
        (0..).map(DeviceId::new).zip(self.machine.devices()).map(seen).collect()
    }

    /// Whether it is a batch system, which chooses cards itself.
    pub(super) fn is_batch(&self) -> bool {
        self.queue_waits.is_some()
    }

    /// The seconds before a command can begin on a kind of device, or under a key of a cost table.
    pub(super) fn queue_wait(&self, key: &str) -> f64 {
        let Some(waits) = &self.queue_waits else { return 0.0 };
        let kind = self.named(key).map_or(self.label(key), Device::kind);
        waits.iter().find(|(known, _)| known == kind).map_or(0.0, |(_, seconds)| *seconds)
    }

    /// Whether some host has as many cards as a task wants.
    pub(super) fn has_cards_for(&self, spec: &TaskSpec) -> bool {
        let wanted = spec.extras().gpus as usize;
        wanted <= 1 || self.is_batch() || wanted <= self.cards.most_on_a_host(&self.machine)
    }

    /// The cores that a task gets if it asks for so many.
    pub(super) fn capped(&self, cores: u32) -> u32 {
        self.core_cap.into_iter().chain(self.kind(CPU).map(|cpu| cpu.most_cores)).fold(cores, u32::min)
    }

    pub(super) fn kind(&self, name: &str) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    pub(super) fn named(&self, name: &str) -> Option<&Device> {
        if self.replaced.contains_key(name) {
            return None;
        }
        self.machine.devices().iter().find(|device| device.name() == name)
    }

    /// What a key of a cost table means on this machine.
    pub(super) fn label<'a>(&'a self, key: &'a str) -> &'a str {
        self.replaced.get(key).map_or(key, String::as_str)
    }
}
