//! Costs and needs of described tasks on one machine.

mod row;

use std::collections::{HashMap, HashSet};

use self::row::Row;
use crate::names::Names;
use crate::network::Network;
use crate::settings::{Descriptions, Field, Setting};
use crate::{CPU, DeviceId, Error, Machine, Scaling, TaskId};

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
    is_cpu: bool,
}

#[derive(Clone, Copy, Debug)]
struct Kind {
    /// Its label, if a task mentions it.
    label: Option<u32>,
    is_cpu: bool,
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    devices: Vec<Lookup>,
    columns: Vec<Column>,
    kinds: Vec<Kind>,
    /// By task and column, with the fewest cores; infinite where the task cannot run.
    costs: Vec<f64>,
    /// The same on one core. It is empty unless some task has a range of cores, and so is `scalings`.
    one_core_costs: Vec<f64>,
    scalings: Vec<Option<Scaling>>,
    /// By task and kind; empty when every task needs one core and nothing else.
    needs: Vec<Needs>,
    /// Which of those take a whole device.
    exclusive: Vec<bool>,
}

impl Table {
    pub fn new(tasks: &Descriptions, machine: &Machine, network: &Network) -> Result<Self, Error> {
        let mut table = Self::layout(tasks, machine, network);
        let has_needs = tasks.settings.iter().any(|setting| {
            use Field::*;
            matches!(
                setting.field,
                CoresOn | Memory | MemoryOn | MemoryPerCore | Resident | HostCores | HostMemory
            )
        });
        let has_ranges = tasks.settings.iter().any(|setting| setting.field == Field::MostCoresOn);
        let cpu = tasks.labels.find(CPU);
        table.costs.reserve_exact(tasks.names.len() * table.columns.len());
        let mut row = Row::new(tasks.labels.len());
        for (task, own) in tasks.by_task() {
            row.load(own);
            let name = || tasks.names.get(task.0).to_owned();
            if ![0, table.devices.len()].contains(&row.by_position.len()) {
                let (costs, devices) = (row.by_position.len(), table.devices.len());
                return Err(Error::CostCount { task: name(), costs, devices });
            }
            if has_needs {
                for (needs, is_exclusive) in table.kinds.iter().map(|&kind| row.needs(kind)) {
                    table.needs.push(needs);
                    table.exclusive.push(is_exclusive);
                }
            }
            if has_ranges {
                let scaling = row.scaling(cpu);
                if let Some(Scaling { min, max, .. }) = scaling
                    && !(1..=max).contains(&min)
                {
                    return Err(Error::CoreRange { task: name(), min, max });
                }
                table.scalings.push(scaling);
            }
            let mut runs = false;
            for column in &table.columns {
                let fits =
                    shortfall(table.needs(task, column.device), column.device, machine, network).is_none();
                let cost = row.cost(column, machine[column.device].speed()).filter(|_| fits);
                runs |= cost.is_some();
                let mut cost = cost.unwrap_or(f64::INFINITY);
                if has_ranges {
                    table.one_core_costs.push(cost);
                    cost *= table.scaling_on(task, column.device).map_or(1.0, |it| it.factor(it.min));
                }
                table.costs.push(cost);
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
            let (cores, has_host, is_cpu) = (device.cores(), host.is_some(), device.kind() == CPU);
            devices.push(Lookup { column, kind, divisor, cores, has_host, is_cpu });
        }
        let kinds = (0..kinds.len() as u32).map(|kind| kinds.get(kind));
        let kinds = kinds.map(|kind| Kind { label: tasks.labels.find(kind), is_cpu: kind == CPU }).collect();
        Self { devices, columns, kinds, ..Self::default() }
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
        self.costs[self.cell(task, device)] / self.devices[device.index()].divisor
    }

    /// As [`Self::cost`], with so many cores if the task has a range there.
    #[inline]
    pub fn cost_with(&self, task: TaskId, device: DeviceId, cores: u32) -> f64 {
        let Some(scaling) = self.scaling_on(task, device) else { return self.cost(task, device) };
        self.one_core_costs[self.cell(task, device)] * scaling.factor(cores)
            / self.devices[device.index()].divisor
    }

    #[inline]
    pub fn scaling(&self, task: TaskId) -> Option<&Scaling> {
        self.scalings.get(task.index())?.as_ref()
    }

    #[inline]
    pub fn scaling_on(&self, task: TaskId, device: DeviceId) -> Option<&Scaling> {
        self.scaling(task).filter(|_| self.devices[device.index()].is_cpu)
    }

    /// Gives each task with a range the time of its most cores, and leaves it its fewest.
    pub fn relax(&mut self, machine: &Machine) {
        for task in (0..self.scalings.len()).map(TaskId::new) {
            for &Column { device, .. } in &self.columns {
                if let Some(scaling) = self.scaling_on(task, device) {
                    let most = *scaling.range_on(&machine[device], self.needs(task, device).resident).end();
                    let (cell, factor) = (self.cell(task, device), scaling.factor(most));
                    self.costs[cell] = self.one_core_costs[cell] * factor;
                }
            }
        }
        (self.scalings, self.one_core_costs) = (Vec::new(), Vec::new());
    }

    #[inline]
    pub fn costs(&self, task: TaskId) -> impl ExactSizeIterator<Item = f64> + Clone + '_ {
        let row = &self.costs[task.index() * self.columns.len()..][..self.columns.len()];
        self.devices.iter().map(|device| row[device.column as usize] / device.divisor)
    }

    /// The cost as it was stated, before division by speed, unless tasks name this device.
    pub fn undivided(&self, task: TaskId, device: DeviceId) -> Option<f64> {
        let column = &self.columns[self.devices[device.index()].column as usize];
        let stated = if self.one_core_costs.is_empty() { &self.costs } else { &self.one_core_costs };
        (!column.named).then(|| stated[self.cell(task, device)])
    }

    #[inline]
    fn cell(&self, task: TaskId, device: DeviceId) -> usize {
        task.index() * self.columns.len() + self.devices[device.index()].column as usize
    }

    #[inline]
    pub fn needs(&self, task: TaskId, device: DeviceId) -> Needs {
        if self.needs.is_empty() {
            return ONE_CORE;
        }
        let lookup = self.devices[device.index()];
        let position = task.index() * self.kinds.len() + lookup.kind as usize;
        let mut needs = self.needs[position];
        if self.exclusive[position] {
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
