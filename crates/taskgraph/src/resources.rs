//! Named limits, and the units that tasks hold of them.

use crate::settings::{Descriptions, Field};
use crate::{Error, ResourceId, TaskId};

#[derive(Clone, Debug, Default)]
pub(crate) struct Holdings {
    /// Where each task's part of `held` ends; empty if no task holds anything.
    ends: Vec<usize>,
    held: Vec<(ResourceId, u32)>,
}

impl Holdings {
    /// From sealed descriptions.
    pub fn new(tasks: &Descriptions) -> Result<Self, Error> {
        let mut holdings = Self::default();
        if !tasks.settings.iter().any(|setting| setting.field == Field::Holds) {
            return Ok(holdings);
        }
        let mut own = Vec::new();
        for (task, settings) in tasks.by_task() {
            let task = || tasks.names.get(task.0).to_owned();
            for setting in settings.iter().rev().filter(|setting| setting.field == Field::Holds) {
                let name = tasks.labels.get(setting.label);
                let Some(resource) = tasks.resources.find(name) else {
                    return Err(Error::UnknownResource { task: task(), name: name.into() });
                };
                own.push((ResourceId(resource), setting.value as u32));
            }
            // The sort is stable, so the latest setting of each resource stays.
            own.sort_by_key(|&(resource, _)| resource);
            own.dedup_by_key(|&mut (resource, _)| resource);
            for (resource, held) in own.drain(..).filter(|&(_, held)| held > 0) {
                let units = tasks.units[resource.index()];
                if held > units {
                    let name = tasks.resources.get(resource.0).into();
                    return Err(Error::TooFewUnits { task: task(), name, held, units });
                }
                holdings.held.push((resource, held));
            }
            holdings.ends.push(holdings.held.len());
        }
        Ok(holdings)
    }

    #[inline]
    pub fn of(&self, task: TaskId) -> &[(ResourceId, u32)] {
        if self.ends.is_empty() {
            return &[];
        }
        let start = task.index().checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.held[start..self.ends[task.index()]]
    }
}
