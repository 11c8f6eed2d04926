use crate::error::amount;
use crate::names::Names;
use crate::{DeviceId, Error, TaskId};

/// The value of a `CoresOn` that stands for a whole device. No core count is this large.
pub(crate) const EXCLUSIVE: f64 = f64::MAX;

/// What a [`Setting`] sets. Those that end in `On` are for the kind or device that its label names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Cost,
    CostOn,
    /// The label is a device's position.
    CostAt,
    /// From here on, the task runs only where an `AllowedOn` says so.
    Restricted,
    AllowedOn,
    CoresOn,
    /// Makes the `CoresOn` before it the start of a range.
    MostCoresOn,
    Serial,
    MemoryPerCore,
    /// The label is a resource's name.
    Holds,
    Memory,
    MemoryOn,
    Resident,
    HostCores,
    HostMemory,
    Type,
}

/// One call on a task builder. Of two that set the same thing, the later one holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub task: TaskId,
    pub field: Field,
    pub label: u32,
    pub value: f64,
}

/// Tasks as they were described, before any machine is known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Descriptions {
    pub names: Names,
    /// Kinds, task types, and the names of devices and resources.
    pub labels: Names,
    pub resources: Names,
    /// How many units each of those has.
    pub units: Vec<u32>,
    /// Grouped by task once [`Self::seal`] has run.
    pub settings: Vec<Setting>,
    pub costs_are_assumed: bool,
}

impl Descriptions {
    /// Checks every number, and groups the settings by task.
    pub fn seal(&mut self) -> Result<(), Error> {
        for setting in &self.settings {
            amount(setting.value, || self.place(setting))?;
            if setting.field == Field::Serial && setting.value > 1.0 {
                return Err(Error::AboveOne { place: self.place(setting), value: setting.value });
            }
        }
        if !self.settings.is_sorted_by_key(|setting| setting.task) {
            self.settings.sort_by_key(|setting| setting.task);
        }
        Ok(())
    }

    /// Every task with its settings, once they are sealed.
    pub fn by_task(&self) -> impl Iterator<Item = (TaskId, &[Setting])> {
        let mut rest = self.settings.as_slice();
        (0..self.names.len()).map(TaskId::new).map(move |task| {
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|setting| setting.task == task).count());
            (task, own)
        })
    }

    pub fn of(&self, task: TaskId) -> &[Setting] {
        let rest = &self.settings[self.settings.partition_point(|setting| setting.task < task)..];
        &rest[..rest.iter().take_while(|setting| setting.task == task).count()]
    }

    pub fn stated_type(&self, task: TaskId) -> Option<&str> {
        let setting = self.of(task).iter().rfind(|setting| setting.field == Field::Type)?;
        Some(self.labels.get(setting.label))
    }

    /// Repeats all that is said of one device for a new last one.
    pub fn copy_device(&mut self, device: DeviceId, name: &str, copy: &str) {
        let labels = self.labels.find(name).map(|label| (label, self.labels.intern(copy)));
        let (mut positional, mut settings) = (0.0, std::mem::take(&mut self.settings).into_iter().peekable());
        while let Some(setting) = settings.next() {
            self.settings.push(setting);
            match (setting.field, labels) {
                (Field::CostOn | Field::AllowedOn, Some((name, copy))) if setting.label == name => {
                    self.settings.push(Setting { label: copy, ..setting });
                }
                (Field::CostAt, _) => {
                    if setting.label == device.0 {
                        positional = setting.value;
                    }
                    if settings.peek().is_none_or(|next| next.field != Field::CostAt || next.label == 0) {
                        self.settings.push(Setting {
                            label: setting.label + 1,
                            value: positional,
                            ..setting
                        });
                    }
                }
                _ => {}
            }
        }
    }

    fn place(&self, setting: &Setting) -> String {
        let key = match setting.field {
            Field::Serial => "serial share",
            Field::MemoryPerCore => "memory per core",
            Field::Memory | Field::MemoryOn => "memory",
            Field::Resident => "resident memory",
            Field::HostMemory => "host memory",
            _ => "cost",
        };
        let place = format!("the {key} of task `{}`", self.names.get(setting.task.0));
        match setting.field {
            Field::CostOn | Field::MemoryOn => {
                format!("{place} on `{}`", self.labels.get(setting.label))
            }
            Field::CostAt => format!("{place} on device {}", setting.label),
            _ => place,
        }
    }
}
