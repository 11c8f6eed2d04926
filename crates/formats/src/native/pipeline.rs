//! A pipeline being read: its own top-level keys, and `[defaults]`.

use serde::de::MapAccess;
use taskgraph::limits;

use super::items::ItemsValue;
use super::shapes::{Checked, Varied};
use super::sink::Sink;
use super::table::{Fields, Table};
use super::task::{DefaultsRow, EdgeRow, Given, TaskRow};
use crate::Work;
use crate::error::Fault;
use crate::pipeline::{EdgeSpec, Pipeline, TaskSpec, Version};
use crate::values::{Cores, Text};

#[derive(Default)]
pub(super) struct PipelineSink<'de> {
    pipeline: Pipeline,
    /// One for each task.
    given: Vec<Given>,
    defaults: DefaultsRow<'de>,
}

impl<'de> Sink<'de> for PipelineSink<'de> {
    type Task = TaskRow<'de>;

    fn task(&mut self, row: TaskRow<'de>) -> Result<(), Fault> {
        self.given.push(row.given);
        self.pipeline.tasks.push(row.into());
        limits::check(self.pipeline.tasks.len(), 0, 0).map_err(Fault::new)
    }

    fn edge(&mut self, row: EdgeRow<'de>) -> Result<(), Fault> {
        self.pipeline.edges.push(EdgeSpec { from: row.from.into(), to: row.to.into(), bytes: row.bytes.0 });
        limits::check(0, self.pipeline.edges.len(), 0).map_err(Fault::new)
    }

    fn pipeline_key<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        let pipeline = &mut self.pipeline;
        match key {
            "params" => pipeline.params = map.next_value_seed(Checked(Varied::<Text<'de>>::into_table))?,
            "items" => pipeline.items = map.next_value_seed(Checked(Varied::<ItemsValue>::into_table))?,
            "resources" => pipeline.resources = map.next_value_seed(Checked(Varied::<Cores>::into_table))?,
            "slurm" => map.next_value_seed(Table(&mut pipeline.slurm))?,
            "defaults" => map.next_value_seed(Table(&mut self.defaults))?,
            // `shell` and `check` mean at the top what they mean in `[defaults]`.
            _ => self.defaults.read(key, map)?,
        }
        Ok(())
    }

    fn finish(mut self, version: Version) -> Result<Work, Fault> {
        let (stated, defaults) = (self.defaults.0.given, TaskSpec::from(self.defaults.0));
        for (task, given) in self.pipeline.tasks.iter_mut().zip(self.given) {
            let states_auto = task.extras().auto_gpu_memory;
            stated.beyond(given).for_each(|key| inherit(task, &defaults, key));
            super::gpus::spell_out(task, states_auto, version);
            for (name, value) in &defaults.env {
                if task.env.iter().all(|(own, _)| own != name) {
                    task.env.push((name.clone(), value.clone()));
                }
            }
        }
        Ok(Work::Pipeline(Pipeline { version, ..self.pipeline }))
    }
}

/// Copies one key. `env` is merged by name, and is not copied here.
fn inherit(task: &mut TaskSpec, defaults: &TaskSpec, key: &str) {
    let (extras, from) = (task.extras.get_or_insert_default(), defaults.extras());
    match key {
        "cost" => task.cost.clone_from(&defaults.cost),
        "after" => task.after.clone_from(&defaults.after),
        "cores" => task.cores.clone_from(&defaults.cores),
        "memory" => (task.memory, extras.auto_gpu_memory) = (defaults.memory.clone(), from.auto_gpu_memory),
        "gpus" => extras.gpus = from.gpus,
        "resident" => task.resident = defaults.resident,
        "type" => task.task_type.clone_from(&defaults.task_type),
        "run" => task.run.clone_from(&defaults.run),
        "each" => (task.each, extras.items) = (defaults.each.clone(), from.items.clone()),
        "inputs" => (task.inputs, extras.input_names) = (defaults.inputs.clone(), from.input_names.clone()),
        "outputs" => {
            (task.outputs, extras.output_names) = (defaults.outputs.clone(), from.output_names.clone())
        }
        "cwd" => task.cwd.clone_from(&defaults.cwd),
        "timeout" => task.timeout = defaults.timeout,
        "retries" => task.retries = defaults.retries,
        "deps" => extras.deps.clone_from(&from.deps),
        "temp" => extras.temp.clone_from(&from.temp),
        "keep" => extras.keep.clone_from(&from.keep),
        "shell" => extras.shell.clone_from(&from.shell),
        "prefix" => extras.prefix.clone_from(&from.prefix),
        "slurm" => extras.slurm.clone_from(&from.slurm),
        "check" => extras.check = from.check,
        "resources" => extras.resources.clone_from(&from.resources),
        _ => {}
    }
}
