//! Reading a pipeline file. `formats` knows the syntax and the machine's keys, and hands over the rest.

pub(crate) mod as_typed;
mod items;
mod needs;
mod slurm;
mod task;
mod values;

use std::path::Path;

use formats::syntax::{
    Checked, Cores, EdgeRow, Fault, Fields, Input, PipelineSchema, Sink, Strings, Table, Varied,
};
use formats::{Document, Error, Format, Work};
use serde::de::MapAccess;
use taskgraph::limits;

use self::items::ItemsValue;
use self::task::{DefaultsRow, Given, TaskRow};
use crate::{EdgeSpec, Pipeline};

/// Reads a pipeline, or any file that [`formats::read`] does.
///
/// # Errors
/// As for that function.
pub fn read(path: impl AsRef<Path>) -> Result<Document<Pipeline>, Error> {
    formats::syntax::read(path.as_ref(), None)
}

/// Reads a file in this format, whatever its extension.
///
/// # Errors
/// As for [`formats::read_as`].
pub fn read_as(path: impl AsRef<Path>, format: Format) -> Result<Document<Pipeline>, Error> {
    formats::syntax::read(path.as_ref(), Some(format))
}

/// Reads text in this format.
///
/// # Errors
/// As for [`formats::parse`].
pub fn parse(text: &str, format: Format) -> Result<Document<Pipeline>, Error> {
    formats::syntax::parse(text, format)
}

const KEYS: &[&str] = &[
    "version",
    "devices",
    "network",
    "links",
    "tasks",
    "edges",
    "$schema",
    "params",
    "params_files",
    "items",
    "defaults",
    "resources",
    "slurm",
    "shell",
    "check",
];

impl PipelineSchema for Pipeline {
    const KEYS: &'static [&'static str] = KEYS;
    const TASK_KEYS: &'static [&'static str] = task::KEYS;

    fn read(input: &Input<'_>) -> Result<Document<Self>, Fault> {
        let document = input.read::<PipelineSink>()?;
        let Work::Pipeline(pipeline) = &document.work else { return Ok(document) };
        if !as_typed::may_matter(pipeline) {
            return Ok(document);
        }
        let text = input.text();
        let again = if input.is_json() {
            as_typed::json(text, as_typed::is_value).map(|text| Input::json(&text).read::<PipelineSink>())
        } else {
            as_typed::toml(text, as_typed::is_value).map(|text| Input::toml(&text).read::<PipelineSink>())
        };
        again.unwrap_or(Ok(document))
    }
}

#[derive(Default)]
struct PipelineSink {
    pipeline: Pipeline,
    /// One for each task.
    given: Vec<Given>,
    defaults: DefaultsRow,
}

impl<'de> Sink<'de> for PipelineSink {
    const KEYS: &'static [&'static str] = KEYS;
    type Task = TaskRow;
    type Pipeline = Pipeline;

    fn task(&mut self, row: TaskRow) -> Result<(), Fault> {
        self.given.push(row.given);
        self.pipeline.tasks.push(row.spec);
        limits::check(self.pipeline.tasks.len(), 0, 0).map_err(Fault::new)
    }

    fn edge(&mut self, row: EdgeRow<'de>) -> Result<(), Fault> {
        self.pipeline.edges.push(EdgeSpec { from: row.from.into(), to: row.to.into(), bytes: row.bytes.0 });
        limits::check(0, self.pipeline.edges.len(), 0).map_err(Fault::new)
    }

    fn pipeline_key<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        let pipeline = &mut self.pipeline;
        match key {
            "params" => pipeline.params = map.next_value_seed(Checked(values::params))?,
            "params_files" => pipeline.params_files = map.next_value::<Strings<'de>>()?.into(),
            "items" => pipeline.items = map.next_value_seed(Checked(Varied::<ItemsValue>::into_table))?,
            "resources" => pipeline.resources = map.next_value_seed(Checked(Varied::<Cores>::into_table))?,
            "slurm" => map.next_value_seed(Table(&mut pipeline.slurm))?,
            "defaults" => map.next_value_seed(Table(&mut self.defaults))?,
            // `shell` and `check` mean at the top what they mean in `[defaults]`.
            _ => self.defaults.read(key, map)?,
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Work<Pipeline>, Fault> {
        for (task, given) in self.pipeline.tasks.iter_mut().zip(self.given) {
            let states_auto = task.extras().auto_gpu_memory;
            self.defaults.fill_in(task, given);
            needs::spell_out_gpus(task, states_auto);
        }
        Ok(Work::Pipeline(self.pipeline))
    }
}
