use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::check::{TOLERANCE, check_cores};
use crate::version::Version1;
use crate::{Placement, Plan, Problem, Violation};

/// A plan as it is stored, with names in place of ids. Reading ignores keys that it does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedPlan<'a> {
    #[serde(default)]
    version: Version1,
    #[serde(default)]
    algorithm: Cow<'a, str>,
    makespan: Option<f64>,
    #[serde(default)]
    lower_bound: f64,
    tasks: Vec<Entry<'a>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry<'a> {
    name: Cow<'a, str>,
    device: Cow<'a, str>,
    start: f64,
    end: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cores: Option<u32>,
}

impl Plan {
    /// The form that is stored, with the problem's names.
    pub fn named<'a>(&'a self, problem: &'a Problem) -> NamedPlan<'a> {
        let tasks = problem.tasks().zip(self.placements()).map(|(task, at)| Entry {
            name: problem.task_name(task).into(),
            device: problem.machine()[at.device].name().into(),
            start: at.start,
            end: at.end,
            cores: Some(at.needs(problem, task).cores),
        });
        NamedPlan {
            version: Version1,
            algorithm: self.algorithm().into(),
            makespan: Some(self.makespan()),
            lower_bound: self.lower_bound(),
            tasks: tasks.collect(),
        }
    }
}

impl NamedPlan<'_> {
    /// Looks the names up in a problem. [`Plan::validate`] then judges the times.
    ///
    /// # Errors
    /// If it does not list each task once, on a known device and with cores that it can have, or misstates its own makespan.
    pub fn resolve(&self, problem: &Problem) -> Result<Plan, Violation> {
        let mut placements = vec![None; problem.task_count()];
        for entry in &self.tasks {
            let task = || entry.name.to_string();
            let id = problem.task_id(&entry.name).ok_or_else(|| Violation::UnknownTask { task: task() })?;
            let device = problem
                .device_id(&entry.device)
                .ok_or_else(|| Violation::UnknownDevice { task: task(), device: entry.device.to_string() })?;
            let mut placement = Placement::new(device, entry.start, entry.end);
            if let Some(cores) = entry.cores {
                check_cores(problem, id, device, cores)?;
                if cores != problem.needs(id, device).cores {
                    placement = placement.with_cores(cores);
                }
            }
            if placements[id.index()].replace(placement).is_some() {
                return Err(Violation::RepeatedTask { task: task() });
            }
        }
        let placements = problem.tasks().zip(placements).map(|(task, placement)| {
            placement.ok_or_else(|| Violation::MissingTask { task: problem.task_name(task).into() })
        });
        let plan = Plan::new(&*self.algorithm, placements.collect::<Result<_, _>>()?);
        match self.makespan {
            Some(stated) if (stated - plan.makespan()).abs() > plan.makespan() * TOLERANCE => {
                Err(Violation::WrongMakespan { stated, actual: plan.makespan() })
            }
            _ => Ok(plan.with_lower_bound(self.lower_bound)),
        }
    }
}
