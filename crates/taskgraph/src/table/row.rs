use super::{Column, Kind, Needs, ONE_CORE};
use crate::Scaling;
use crate::settings::{EXCLUSIVE, Field, Setting};

#[derive(Clone, Copy, Debug, Default)]
struct Labelled {
    cost: Option<f64>,
    cores: Option<u32>,
    most_cores: Option<u32>,
    is_exclusive: bool,
    memory: Option<f64>,
    /// The restriction that allowed it, counting from 1.
    allowed_by: u32,
}

/// One task's settings, arranged for look-up.
#[derive(Debug)]
pub(super) struct Row {
    by_label: Vec<Labelled>,
    pub by_position: Vec<f64>,
    cost: Option<f64>,
    needs: Needs,
    serial: f64,
    memory_per_core: f64,
    pub restricted: bool,
    restrictions: u32,
}

impl Row {
    pub fn new(labels: usize) -> Self {
        let by_label = vec![Labelled::default(); labels];
        Self {
            by_label,
            by_position: Vec::new(),
            cost: None,
            needs: ONE_CORE,
            serial: 0.0,
            memory_per_core: 0.0,
            restricted: false,
            restrictions: 0,
        }
    }

    pub fn load(&mut self, settings: &[Setting]) {
        (self.cost, self.needs, self.restricted) = (None, ONE_CORE, false);
        (self.serial, self.memory_per_core) = (0.0, 0.0);
        self.by_position.clear();
        let mut has_table = false;
        for &Setting { field, label, value, .. } in settings {
            let label = label as usize;
            has_table |= matches!(field, Field::CostOn | Field::CostAt);
            match field {
                Field::Cost => self.cost = Some(value),
                Field::CostOn => self.by_label[label].cost = Some(value),
                Field::CostAt => {
                    self.by_position.truncate(label);
                    self.by_position.push(value);
                }
                Field::Restricted => (self.restricted, self.restrictions) = (true, self.restrictions + 1),
                Field::AllowedOn => self.by_label[label].allowed_by = self.restrictions,
                Field::CoresOn => {
                    let under = &mut self.by_label[label];
                    under.is_exclusive = value == EXCLUSIVE;
                    under.cores = (!under.is_exclusive).then_some(value as u32);
                    under.most_cores = None;
                }
                Field::MostCoresOn => self.by_label[label].most_cores = Some(value as u32),
                Field::Serial => self.serial = value,
                Field::MemoryPerCore => self.memory_per_core = value,
                Field::Memory => self.needs.memory = value,
                Field::MemoryOn => self.by_label[label].memory = Some(value),
                Field::Resident => self.needs.resident = value,
                Field::HostCores => self.needs.host_cores = value as u32,
                Field::HostMemory => self.needs.host_memory = value,
                Field::Type | Field::Holds => {}
            }
        }
        if !has_table {
            self.cost.get_or_insert(1.0);
        }
    }

    pub fn unload(&mut self, settings: &[Setting]) {
        for setting in settings {
            if matches!(setting.field, Field::CostOn | Field::CoresOn | Field::MemoryOn) {
                self.by_label[setting.label as usize] = Labelled::default();
            }
        }
    }

    fn under(&self, label: Option<u32>) -> Labelled {
        label.map_or_else(Labelled::default, |label| self.by_label[label as usize])
    }

    /// What it holds with its fewest cores, and whether it takes a whole device instead of those.
    pub fn needs(&self, kind: Kind) -> (Needs, bool) {
        let Labelled { cores, memory, is_exclusive, .. } = self.under(kind.label);
        let cores = cores.unwrap_or(1);
        let per_core = if kind.is_cpu { self.memory_per_core } else { 0.0 };
        let memory = memory.unwrap_or(self.needs.memory) + per_core * f64::from(cores);
        (Needs { cores, memory, ..self.needs }, is_exclusive)
    }

    pub fn scaling(&self, cpu: Option<u32>) -> Option<Scaling> {
        let Labelled { cores, most_cores, memory, .. } = self.under(cpu);
        Some(Scaling {
            min: cores?,
            max: most_cores?,
            serial: self.serial,
            memory: memory.unwrap_or(self.needs.memory),
            memory_per_core: self.memory_per_core,
        })
    }

    pub fn cost(&self, column: &Column, speed: f64) -> Option<f64> {
        let (name, kind) = (self.under(column.name), self.under(column.kind));
        if self.restricted && name.allowed_by != self.restrictions && kind.allowed_by != self.restrictions {
            return None;
        }
        // Overflow must not pass for "cannot run"; the sum of all work is checked later.
        let shared = kind
            .cost
            .or(self.cost)
            .map(|cost| if column.named { (cost / speed).min(f64::MAX) } else { cost });
        name.cost.or(self.by_position.get(column.device.index()).copied()).or(shared)
    }
}
