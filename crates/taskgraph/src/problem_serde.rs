//! A [`Problem`] as the problem file with plain numbers. Units and commands are `hetsched-formats`' job.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::machine::CPU;
use crate::{DeviceId, Graph, Machine, Problem, TaskId};

const HOST: &str = "host";
const MIN: &str = "min";
const MAX: &str = "max";

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum PerKind<'a, T> {
    Plain(T),
    Table(BTreeMap<Cow<'a, str>, T>),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Task<'a> {
    name: Cow<'a, str>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    task_type: Option<Cow<'a, str>>,
    cost: Option<PerKind<'a, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cores: Option<PerKind<'a, u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    serial: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<PerKind<'a, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_per_core: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resident: Option<f64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    resources: BTreeMap<Cow<'a, str>, u32>,
    #[serde(default, skip_serializing)]
    after: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Edge<'a> {
    from: Cow<'a, str>,
    to: Cow<'a, str>,
    #[serde(default)]
    bytes: f64,
}

#[derive(Serialize, Deserialize)]
struct File<M, T, E> {
    #[serde(flatten)]
    machine: M,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    resources: BTreeMap<String, u32>,
    tasks: T,
    #[serde(default)]
    edges: E,
}

/// A list that is written as it is produced.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

impl Problem {
    /// Each task's entry in a problem file, for writers that add keys with `#[serde(flatten)]`.
    #[doc(hidden)]
    pub fn task_entries(&self) -> impl ExactSizeIterator<Item = impl Serialize> + Clone {
        let mut kinds = BTreeMap::<&str, Vec<DeviceId>>::new();
        self.devices()
            .for_each(|device| kinds.entry(self.machine()[device].kind()).or_default().push(device));
        self.tasks().map(move |task| self.entry(task, &kinds))
    }

    /// The `resources` of a problem file.
    #[doc(hidden)]
    pub fn resource_entries(&self) -> BTreeMap<String, u32> {
        self.resources().map(|id| (self.resource_name(id).into(), self.resource_units(id))).collect()
    }

    fn entry<'a>(&'a self, task: TaskId, kinds: &BTreeMap<&'a str, Vec<DeviceId>>) -> Task<'a> {
        let (mut cores, mut memory, mut resident) = (BTreeMap::new(), BTreeMap::new(), 0.0);
        let scaling = self.scaling(task);
        for (device, _) in self.costs(task) {
            let (mut needs, kind) = (self.needs(task, device), self.machine()[device].kind());
            if let Some(scaling) = self.table.scaling_on(task, device) {
                (needs.cores, needs.memory) = (1, scaling.memory);
            }
            resident = needs.resident;
            // A file has one count a kind; the least is right for a task that takes whole devices.
            let least = cores.entry(Cow::from(kind)).or_insert(needs.cores);
            *least = needs.cores.min(*least);
            cores.extend((needs.host_cores > 0).then_some((HOST.into(), needs.host_cores)));
            memory.extend((needs.memory > 0.0).then_some((kind.into(), needs.memory)));
            memory.extend((needs.host_memory > 0.0).then_some((HOST.into(), needs.host_memory)));
        }
        cores.retain(|key, cores| *cores != 1 || key == HOST);
        if let Some(scaling) = scaling {
            cores.insert(MIN.into(), scaling.min);
            cores.extend((scaling.max < u32::MAX).then_some((MAX.into(), scaling.max)));
        }
        let holdings = self.holdings(task).iter();
        let plain_cores = cores.get(CPU).copied().filter(|_| cores.len() == 1);
        let plain_memory = same(kinds.keys().map(|&kind| memory.get(kind).copied()));
        let plain_memory = plain_memory.filter(|_| !memory.contains_key(HOST));
        Task {
            name: self.task_name(task).into(),
            task_type: self.tasks.stated_type(task).map(Cow::from),
            cost: Some(self.cost_entry(task, kinds)),
            cores: (!cores.is_empty()).then(|| plain_cores.map_or(PerKind::Table(cores), PerKind::Plain)),
            memory: (!memory.is_empty()).then(|| plain_memory.map_or(PerKind::Table(memory), PerKind::Plain)),
            serial: scaling.map(|scaling| scaling.serial).filter(|&share| share > 0.0),
            memory_per_core: scaling.map(|scaling| scaling.memory_per_core).filter(|&bytes| bytes > 0.0),
            resources: holdings.map(|&(id, units)| (self.resource_name(id).into(), units)).collect(),
            resident: (resident > 0.0).then_some(resident),
            after: Vec::new(),
        }
    }

    /// The shortest way to say what the task costs wherever it can run, and nowhere else.
    fn cost_entry<'a>(&'a self, task: TaskId, kinds: &BTreeMap<&'a str, Vec<DeviceId>>) -> PerKind<'a, f64> {
        let undivided = |device| self.table.undivided(task, device).filter(|cost| cost.is_finite());
        if let Some(cost) = same(self.devices().map(undivided)) {
            return PerKind::Plain(cost);
        }
        let mut table = BTreeMap::new();
        for (&kind, devices) in kinds {
            match same(devices.iter().copied().map(undivided)) {
                Some(cost) if self.device_id(kind).is_none() => table.extend([(kind.into(), cost)]),
                _ => table.extend(devices.iter().filter_map(|&device| {
                    Some((self.machine()[device].name().into(), self.cost_with(task, device, 1)?))
                })),
            }
        }
        PerKind::Table(table)
    }
}

/// The value that all have, if they do.
fn same(mut values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let first = values.next()?;
    first.filter(|_| values.all(|value| value == first))
}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = |task| self.task_name(task).into();
        let edges = self.edges().map(|(from, to, bytes)| Edge { from: name(from), to: name(to), bytes });
        let (machine, resources) = (self.machine(), self.resource_entries());
        File { machine, resources, tasks: Streamed(self.task_entries()), edges: Streamed(edges) }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Problem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let file = File::<Machine, Vec<Task<'_>>, Vec<Edge<'_>>>::deserialize(deserializer)?;
        let mut graph = Graph::new();
        for (name, &units) in &file.resources {
            graph.resource(name, units);
        }
        file.tasks.iter().for_each(|task| task.add_to(&mut graph));
        file.edges.iter().for_each(|edge| graph.edge(&edge.from, &edge.to, edge.bytes));
        Self::new(graph, file.machine).map_err(D::Error::custom)
    }
}

impl Task<'_> {
    fn add_to(&self, graph: &mut Graph) {
        let task = &mut graph.task(&self.name);
        match &self.cost {
            None => &mut *task,
            Some(PerKind::Plain(cost)) => task.cost(*cost),
            Some(PerKind::Table(costs)) if costs.is_empty() => task.only_on(costs.keys()),
            Some(PerKind::Table(costs)) => {
                costs.iter().fold(&mut *task, |task, (key, cost)| task.cost_on(key, *cost))
            }
        };
        match &self.cores {
            None => &mut *task,
            Some(PerKind::Plain(cores)) => task.cores(*cores),
            Some(PerKind::Table(cores)) => cores.iter().fold(&mut *task, |task, (key, cores)| match &**key {
                HOST => task.host_cores(*cores),
                MIN | MAX => task,
                kind => task.cores_on(kind, *cores),
            }),
        };
        if let Some(PerKind::Table(cores)) = &self.cores
            && (cores.contains_key(MIN) || cores.contains_key(MAX))
        {
            task.cores_between(*cores.get(MIN).unwrap_or(&1), *cores.get(MAX).unwrap_or(&u32::MAX));
        }
        if let Some(share) = self.serial {
            task.serial(share);
        }
        if let Some(bytes) = self.memory_per_core {
            task.memory_per_core(bytes);
        }
        for (name, &units) in &self.resources {
            task.holds(name, units);
        }
        match &self.memory {
            None => &mut *task,
            Some(PerKind::Plain(bytes)) => task.memory(*bytes),
            Some(PerKind::Table(bytes)) => bytes.iter().fold(&mut *task, |task, (key, bytes)| match &**key {
                HOST => task.host_memory(*bytes),
                kind => task.memory_on(kind, *bytes),
            }),
        };
        if let Some(bytes) = self.resident {
            task.resident(bytes);
        }
        if let Some(name) = &self.task_type {
            task.task_type(name);
        }
        for before in &self.after {
            task.after(before);
        }
    }
}
