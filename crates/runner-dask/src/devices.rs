//! Dask's workers as devices. A device keeps its number for the whole run, even if its worker leaves.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::{Device, DeviceId, Machine, Needs};

use crate::protocol::Worker;

/// How many tasks may share a GPU whose memory is known. Dask adds up eighths without rounding.
const GPU_SLOTS: u32 = 8;
/// More GPUs than this on one worker is a slip of the keyboard.
const MOST_GPUS: f64 = 256.0;

#[derive(Debug)]
pub(crate) struct WorkerDevice {
    device: Device,
    pub worker: Worker,
    /// `CUDA_VISIBLE_DEVICES` for its commands; empty on a CPU.
    pub card: String,
    present: bool,
}

impl WorkerDevice {
    /// What Dask is to hold for a task. A task that asked for an undeclared resource would never start.
    pub fn resources(&self, needs: Needs) -> BTreeMap<&'static str, f64> {
        let share = f64::from(needs.cores) / f64::from(self.device.cores());
        let wanted = match self.device.host() {
            Some(_) => [("cores", needs.host_cores.into()), ("memory", needs.host_memory), ("GPU", share)],
            None => [("cores", needs.cores.into()), ("memory", needs.memory), ("GPU", 0.0)],
        };
        let declared = |&(name, amount): &(&str, f64)| amount > 0.0 && declared(&self.worker, name).is_some();
        wanted.into_iter().filter(declared).collect()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Devices {
    pub all: Vec<WorkerDevice>,
    by_name: FxHashMap<String, usize>,
    /// The kinds of warning that have been given.
    warned: FxHashSet<&'static str>,
}

impl Devices {
    /// Takes a list of all workers, and returns new warnings. One that comes back under the same
    /// name, as after a nanny's restart, gets its old devices.
    pub fn update(&mut self, mut workers: Vec<Worker>) -> Vec<String> {
        workers.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        self.all.iter_mut().for_each(|known| known.present = false);
        let mut concerns = BTreeMap::<_, Vec<&str>>::new();
        let mut cards_taken = FxHashSet::default();
        for worker in &workers {
            let name = worker.name.split_once("://").map_or(&*worker.name, |(_, place)| place);
            let mut concern = |text| concerns.entry(text).or_default().push(name);
            if let Some(failure) = &worker.failure {
                concerns.entry("cannot take commands").or_default().push(failure);
                continue;
            }
            if worker.paused {
                concern(PAUSED);
                continue;
            }
            let cores = declared(worker, "cores");
            let memory = declared(worker, "memory");
            match (cores, memory) {
                (None, None) => concern(NO_CORES_OR_MEMORY),
                (None, Some(_)) => concern(NO_CORES),
                (Some(_), None) => concern(NO_MEMORY),
                (Some(_), Some(_)) => {}
            }
            let cores = cores.map_or(worker.nthreads, |cores| cores as u32).max(1);
            if cores > worker.nthreads {
                concern(FEW_THREADS);
            }
            let memory = memory.or(worker.memory_limit.filter(|&bytes| bytes > 0.0)).unwrap_or(f64::INFINITY);
            let speed = worker.resources.get("speed").copied().filter(|&speed| speed > 0.0).unwrap_or(1.0);
            let cpu = Device::cpu(name).with_cores(cores).with_memory(memory).with_speed(speed);
            self.insert(cpu, worker, String::new());
            for (index, (card, memory)) in cards(worker).into_iter().enumerate() {
                if !cards_taken.insert(identity(worker, &card)) {
                    concern(SHARED_CARD);
                    continue;
                }
                let gpu = Device::gpu(format!("{name}/gpu{index}")).with_host(name);
                let gpu = match memory {
                    Some(bytes) => gpu.with_cores(GPU_SLOTS).with_memory(bytes),
                    None => gpu,
                };
                self.insert(gpu, worker, card);
            }
        }
        concerns.retain(|text, _| self.warned.insert(text));
        let warning = |(text, mut names): (&str, Vec<&str>)| {
            names.dedup();
            match names.len() {
                1 => format!("a Dask worker ({}) {text}", names[0]),
                count => format!("each of {count} Dask workers ({}, ...) {text}", names[0]),
            }
        };
        concerns.into_iter().map(warning).collect()
    }

    fn insert(&mut self, device: Device, worker: &Worker, card: String) {
        let index = *self.by_name.entry(device.name().into()).or_insert(self.all.len());
        let known = WorkerDevice { device, worker: worker.clone(), card, present: true };
        match self.all.get_mut(index) {
            Some(old) => *old = known,
            None => self.all.push(known),
        }
    }

    pub fn machine(&self) -> Machine {
        self.all.iter().map(|known| known.device.clone()).collect()
    }

    pub fn absent(&self) -> Vec<DeviceId> {
        (0..self.all.len()).filter(|&index| !self.all[index].present).map(DeviceId::new).collect()
    }
}

const NO_CORES_OR_MEMORY: &str = "declares neither `cores` nor `memory`, so its threads and memory limit stand \
    in, and Dask does not keep other work out of a task's share; start it with --resources \"cores=N memory=BYTES\"";
const NO_CORES: &str = "does not declare `cores`, so its threads stand in, and Dask does not keep other work \
    off a task's cores; add cores=N to its --resources";
const NO_MEMORY: &str = "does not declare `memory`, so its memory limit stands in, and Dask does not keep other \
    work out of a task's memory; add memory=BYTES to its --resources";
const FEW_THREADS: &str = "has fewer threads than `cores`, and runs one command per thread; raise --nthreads";
const PAUSED: &str = "is paused, as Dask does when a worker's own process nears its memory limit; it gets no \
    tasks until it resumes";
const SHARED_CARD: &str = "has a GPU that another worker on its host has too, which is used only there; \
    give each worker its own CUDA_VISIBLE_DEVICES";

fn declared(worker: &Worker, resource: &str) -> Option<f64> {
    worker.resources.get(resource).copied().filter(|&amount| amount >= 1.0)
}

/// The first so many GPUs that the worker can see, each with its memory if that is known. A card
/// goes by its UUID where that is certain, since workers in separate cgroups all have a "GPU 0".
fn cards(worker: &Worker) -> Vec<(String, Option<f64>)> {
    let count = declared(worker, "GPU").unwrap_or(0.0).min(MOST_GPUS) as usize;
    let gpus = worker.gpus.clone().unwrap_or_default();
    let names: Vec<String> = match &gpus.visible {
        Some(list) => list.split(',').map(str::trim).filter(|id| !id.is_empty()).map(Into::into).collect(),
        None if gpus.cards.is_empty() => (0..count).map(|index| index.to_string()).collect(),
        None => gpus.cards.iter().map(|(uuid, _)| uuid.clone()).collect(),
    };
    // CUDA puts the fastest card first, so among unlike cards a number could be any of them.
    let numbers_agree = gpus.in_bus_order || gpus.cards.windows(2).all(|pair| pair[0].1 == pair[1].1);
    let describe = |name: String| {
        let could_be = |&(place, (uuid, _)): &(usize, &(String, f64))| match name.parse::<usize>() {
            Ok(number) => !numbers_agree || number == place,
            Err(_) => uuid.starts_with(&name),
        };
        match &Vec::from_iter(gpus.cards.iter().enumerate().filter(could_be).map(|(_, card)| card))[..] {
            [(uuid, bytes)] => (uuid.clone(), Some(*bytes)),
            cards => (name, cards.iter().map(|(_, bytes)| *bytes).reduce(f64::min)),
        }
    };
    names.into_iter().take(count).map(describe).collect()
}

/// What tells a card from all others. A number does so only among the cards that its worker lists.
fn identity(worker: &Worker, card: &str) -> String {
    if card.starts_with("GPU-") || card.starts_with("MIG-") {
        return card.into();
    }
    let listed = worker.gpus.iter().flat_map(|gpus| &gpus.cards).map(|(uuid, _)| uuid.as_str());
    Vec::from_iter([&*worker.host, card].into_iter().chain(listed)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Gpus;

    fn worker(name: &str, resources: &[(&str, f64)]) -> Worker {
        let resources = resources.iter().map(|&(name, amount)| (name.into(), amount)).collect();
        Worker { name: name.into(), nthreads: 4, memory_limit: Some(100.0), resources, ..Worker::default() }
    }

    fn with_gpus(name: &str, count: f64, visible: Option<&str>) -> Worker {
        let cards = vec![("GPU-a".into(), 24.0), ("GPU-b".into(), 16.0)];
        let gpus = Some(Gpus { visible: visible.map(Into::into), in_bus_order: false, cards });
        Worker { gpus, ..worker(name, &[("cores", 4.0), ("memory", 9.0), ("GPU", count)]) }
    }

    fn described(devices: &Devices) -> Vec<(&str, u32, f64, &str)> {
        let all = devices.all.iter();
        all.map(|known| (known.device.name(), known.device.cores(), known.device.memory(), &*known.card))
            .collect()
    }

    #[test]
    fn a_worker_without_resources_counts_as_its_threads_and_limit_and_is_warned_of_once() {
        let workers = vec![worker("tcp://host:1", &[]), worker("a", &[("cores", 2.0), ("memory", 9.0)])];
        let mut devices = Devices::default();
        let warnings = devices.update(workers.clone());
        assert_eq!(described(&devices), [("a", 2, 9.0, ""), ("host:1", 4, 100.0, "")]);
        assert_eq!(warnings, [format!("a Dask worker (host:1) {NO_CORES_OR_MEMORY}")]);
        assert!(devices.update(workers).is_empty());
    }

    #[test]
    fn devices_keep_their_numbers_as_workers_leave_join_and_return() {
        let mut devices = Devices::default();
        devices.update(vec![worker("b", &[]), worker("c", &[])]);
        devices.update(vec![worker("a", &[]), worker("c", &[])]);
        assert_eq!(devices.absent(), [DeviceId::new(0)]);
        devices.update(vec![worker("a", &[]), worker("b", &[])]);
        assert_eq!(devices.absent(), [DeviceId::new(1)]);
        assert_eq!(Vec::from_iter(described(&devices).iter().map(|device| device.0)), ["b", "c", "a"]);
    }

    #[test]
    fn gpus_are_the_first_that_a_worker_sees_and_none_is_counted_twice() {
        let mut devices = Devices::default();
        let warnings = devices.update(vec![
            with_gpus("a", 1.0, None),
            with_gpus("b", 2.0, None),
            Worker { host: "other".into(), ..with_gpus("c", 1.0, Some("1,0")) },
        ]);
        let gpus: Vec<_> = described(&devices).into_iter().filter(|device| !device.3.is_empty()).collect();
        assert_eq!(
            gpus,
            [("a/gpu0", 8, 24.0, "GPU-a"), ("b/gpu1", 8, 16.0, "GPU-b"), ("c/gpu0", 8, 16.0, "1")]
        );
        assert_eq!(warnings, [format!("a Dask worker (b) {SHARED_CARD}")]);
    }

    #[test]
    fn workers_that_each_see_a_gpu_0_have_one_card_only_if_its_uuid_is_the_same() {
        let seeing = |name, uuid: &str| {
            let gpus =
                Gpus { visible: Some("0".into()), in_bus_order: false, cards: vec![(uuid.into(), 8.0)] };
            Worker { gpus: Some(gpus), ..with_gpus(name, 1.0, None) }
        };
        let mut devices = Devices::default();
        let contained = Worker { host: "container".into(), ..seeing("c", "GPU-a") };
        let warnings = devices.update(vec![seeing("a", "GPU-a"), seeing("b", "GPU-b"), contained]);
        let gpus: Vec<_> = described(&devices).into_iter().filter(|device| !device.3.is_empty()).collect();
        assert_eq!(gpus, [("a/gpu0", 8, 8.0, "GPU-a"), ("b/gpu0", 8, 8.0, "GPU-b")]);
        assert_eq!(warnings, [format!("a Dask worker (c) {SHARED_CARD}")]);
    }
}
