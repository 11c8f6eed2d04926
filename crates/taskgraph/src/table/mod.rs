//! Costs and needs of described tasks on one machine.

mod row;

use std::collections::{HashMap, HashSet};

use self::row::Row;
use crate::names::Names;
use crate::network::Network;
use crate::settings::{Descriptions, Field, Setting};
use crate::{DeviceId, Error, Machine, TaskId};

/// What a task holds on a given device.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Needs {
    /// Cores, while it runs.
    pub cores: u32,
    /// Bytes, while it runs.
    pub memory: f64,
    /// Bytes, for the whole run.
    pub resident: f64,
    /// Cores of the device's host, while it runs; 0 where there is no host.
    pub host_cores: u32,
    /// Bytes of the device's host, while it runs; 0 where there is no host.
    pub host_memory: f64,
}

/// The stored core count that stands for a whole device. No task can ask for it.
const ALL_CORES: u32 = 0;

const ONE_CORE: Needs = Needs { cores: 1, memory: 0.0, resident: 0.0, host_cores: 0, host_memory: 0.0 };

/// One core, and nothing else.
impl Default for Needs {
    fn default() -> Self {
        ONE_CORE
    }
}

/// Where a device's figures are.
#[derive(Clone, Copy, Debug)]
struct Lookup {
    column: u32,
    kind: u32,
    divisor: f64,
    cores: u32,
    has_host: bool,
}

/// Devices that differ only in speed share a column, so a thousand like workers cost one number a task.
#[derive(Clone, Debug)]
struct Column {
    /// The first device that uses it.
    device: DeviceId,
    name: Option<u32>,
    kind: Option<u32>,
    /// Whether tasks tell this device from others of its kind; then its costs are stored divided.
    named: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    devices: Vec<Lookup>,
    columns: Vec<Column>,
    /// The label of each of the machine's kinds, if a task mentions it.
    kinds: Vec<Option<u32>>,
    /// By task and column; infinite where the task cannot run.
    costs: Vec<f64>,
    /// By task and kind; empty when every task needs one core and nothing else.
    needs: Vec<Needs>,
}

impl Table {
    pub fn new(tasks: &Descriptions, machine: &Machine, network: &Network) -> Result<Self, Error> {
        let mut table = Self::layout(tasks, machine, network);
        let has_needs = tasks.settings.iter().any(|setting| {
            use Field::*;
            matches!(setting.field, CoresOn | Memory | MemoryOn | Resident | HostCores | HostMemory)
        });
        table.costs.reserve_exact(tasks.names.len() * table.columns.len());
        let mut row = Row::new(tasks.labels.len());
        let mut rest = tasks.settings.as_slice();
        for task in (0..tasks.names.len()).map(TaskId::new) {
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|setting| setting.task == task).count());
            row.load(own);
            let name = || tasks.names.get(task.0).to_owned();
            if ![0, table.devices.len()].contains(&row.by_position.len()) {
                let (costs, devices) = (row.by_position.len(), table.devices.len());
                return Err(Error::CostCount { task: name(), costs, devices });
            }
            if has_needs {
                table.needs.extend(table.kinds.iter().map(|&kind| row.needs(kind)));
            }
            let mut runs = false;
            for column in &table.columns {
                let fits =
                    shortfall(table.needs(task, column.device), column.device, machine, network).is_none();
                let cost = row.cost(column, machine[column.device].speed()).filter(|_| fits);
                runs |= cost.is_some();
                table.costs.push(cost.unwrap_or(f64::INFINITY));
            }
            if !runs {
                let reason = table.why_none_fits(task, own, &row, &tasks.labels, machine, network);
                return Err(Error::NoDeviceFits { task: name(), reason });
            }
            row.unload(own);
        }
        Ok(table)
    }

    fn layout(tasks: &Descriptions, machine: &Machine, network: &Network) -> Self {
        let by_position = tasks.settings.iter().any(|setting| setting.field == Field::CostAt);
        let (mut kinds, mut classes) = (Names::default(), HashMap::new());
        let (mut devices, mut columns) = (Vec::new(), Vec::new());
        let room = |device: DeviceId| (machine[device].cores(), machine[device].memory().to_bits());
        for (id, device) in (0..).map(DeviceId).zip(machine.devices()) {
            let (kind, host) = (kinds.intern(device.kind()), network.hosts[id.index()]);
            let name = tasks.labels.find(device.name());
            let named = by_position || name.is_some();
            let class = (named.then_some(id), kind, room(id), host.map(room));
            let column = *classes.entry(class).or_insert_with(|| {
                columns.push(Column { device: id, name, kind: tasks.labels.find(device.kind()), named });
                columns.len() as u32 - 1
            });
            let divisor = if named { 1.0 } else { device.speed() };
            devices.push(Lookup { column, kind, divisor, cores: device.cores(), has_host: host.is_some() });
        }
        let kinds = (0..kinds.len() as u32).map(|kind| tasks.labels.find(kinds.get(kind))).collect();
        Self { devices, columns, kinds, costs: Vec::new(), needs: Vec::new() }
    }

    fn why_none_fits(
        &self,
        task: TaskId,
        own: &[Setting],
        row: &Row,
        labels: &Names,
        machine: &Machine,
        network: &Network,
    ) -> String {
        let offered = self.columns.iter().filter(|column| row.cost(column, 1.0).is_some());
        let reasons = offered.filter_map(|&Column { device, .. }| {
            let (what, needed, holder, room) = shortfall(self.needs(task, device), device, machine, network)?;
            Some(format!("it needs {needed} {what} on `{}`, which has {room}", machine[holder].name()))
        });
        let reasons: Vec<_> = reasons.take(4).collect();
        if !reasons.is_empty() {
            return reasons.join("; ");
        }
        let list = |field| {
            let named = own.iter().filter(|setting| setting.field == field).take(8);
            named.map(|setting| format!("`{}`", labels.get(setting.label))).collect::<Vec<_>>().join(", ")
        };
        let wanted = match (list(Field::CostOn), list(Field::AllowedOn)) {
            (costs, allowed) if allowed.is_empty() && (row.restricted || costs.is_empty()) => {
                return "it has a cost for none".into();
            }
            (costs, allowed) if allowed.is_empty() => format!("it has a cost only for {costs}"),
            (costs, allowed) if costs.is_empty() => format!("it runs only on {allowed}"),
            (costs, allowed) => format!("it runs only on {allowed}, with a cost only for {costs}"),
        };
        let shown = self.columns.iter().take(4).map(|column| &machine[column.device]);
        let shown: Vec<_> =
            shown.map(|device| format!("`{}` (a {})", device.name(), device.kind())).collect();
        let more = if shown.len() < self.devices.len() { " and others" } else { "" };
        format!("{wanted}, and the machine has {}{more}", shown.join(", "))
    }

    /// Infinite where the task cannot run.
    #[inline]
    pub fn cost(&self, task: TaskId, device: DeviceId) -> f64 {
        self.stored(task, device) / self.devices[device.index()].divisor
    }

    #[inline]
    pub fn costs(&self, task: TaskId) -> impl ExactSizeIterator<Item = f64> + Clone + '_ {
        let row = &self.costs[task.index() * self.columns.len()..][..self.columns.len()];
        self.devices.iter().map(|device| row[device.column as usize] / device.divisor)
    }

    /// The cost before division by speed, unless tasks name this device.
    pub fn undivided(&self, task: TaskId, device: DeviceId) -> Option<f64> {
        let column = &self.columns[self.devices[device.index()].column as usize];
        (!column.named).then(|| self.stored(task, device))
    }

    #[inline]
    fn stored(&self, task: TaskId, device: DeviceId) -> f64 {
        self.costs[task.index() * self.columns.len() + self.devices[device.index()].column as usize]
    }

    #[inline]
    pub fn needs(&self, task: TaskId, device: DeviceId) -> Needs {
        if self.needs.is_empty() {
            return ONE_CORE;
        }
        let lookup = self.devices[device.index()];
        let mut needs = self.needs[task.index() * self.kinds.len() + lookup.kind as usize];
        if needs.cores == ALL_CORES {
            needs.cores = lookup.cores;
        }
        if lookup.has_host { needs } else { Needs { host_cores: 0, host_memory: 0.0, ..needs } }
    }

    /// For each device, the first that has its costs, needs, room and host, given equal links.
    pub fn twins(&self, network: &Network) -> Vec<DeviceId> {
        let hosts: HashSet<_> = network.hosts.iter().flatten().collect();
        let mut firsts = HashMap::new();
        let twins = (0..).map(DeviceId).zip(&self.devices).map(|(id, lookup)| {
            let apart = network.uniform.is_none() || hosts.contains(&id);
            let class =
                (apart.then_some(id), lookup.column, lookup.divisor.to_bits(), network.hosts[id.index()]);
            *firsts.entry(class).or_insert(id)
        });
        twins.collect()
    }

    /// A time that no plan's sum of costs exceeds.
    pub fn most_work(&self) -> f64 {
        let slowest = self.devices.iter().map(|device| device.divisor).fold(f64::INFINITY, f64::min);
        self.costs.iter().filter(|cost| cost.is_finite()).sum::<f64>() / slowest
    }
}

/// What an idle device or its host lacks: the unit, the amount needed, who lacks it and what they have.
fn shortfall(
    needs: Needs,
    device: DeviceId,
    machine: &Machine,
    network: &Network,
) -> Option<(&'static str, f64, DeviceId, f64)> {
    let on = |holder: DeviceId, cores: u32, memory: f64| {
        let room = &machine[holder];
        if cores > room.cores() {
            return Some(("cores", cores.into(), holder, room.cores().into()));
        }
        (memory > room.memory() * (1.0 + 1e-12)).then(|| ("bytes", memory, holder, room.memory()))
    };
    on(device, needs.cores, needs.memory + needs.resident)
        .or_else(|| on(network.hosts[device.index()]?, needs.host_cores, needs.host_memory))
}
