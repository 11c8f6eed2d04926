//! Tells whether a file is a pipeline, and reads none of its tasks' values.

use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess};

use super::Input;
use super::sink::{PipelineSchema, Sink};
use super::table::Fields;
use super::task::{EdgeRow, GRAPH_KEYS};
use crate::error::Fault;
use crate::{Document, Work};

/// For callers that want graphs: of a pipeline they learn that it is one, and its machine.
impl PipelineSchema for () {
    const KEYS: &'static [&'static str] =
        &["version", "devices", "network", "links", "tasks", "edges", "$schema", "resources"];
    const TASK_KEYS: &'static [&'static str] = &[
        "name",
        "cost",
        "after",
        "cores",
        "memory",
        "resident",
        "type",
        "serial",
        "memory_per_core",
        "resources",
        "run",
        "each",
        "inputs",
        "outputs",
    ];

    fn read(input: &Input<'_>) -> Result<Document, Fault> {
        input.read::<Skim<()>>()
    }
}

/// A file, or one of its tasks.
#[derive(Default)]
pub(super) struct Skim<P> {
    pub met_pipeline_key: bool,
    schema: PhantomData<P>,
}

impl<'de, P: PipelineSchema> Fields<'de> for Skim<P> {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = P::TASK_KEYS;
    const IS_OPEN: bool = true;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        self.met_pipeline_key |= !GRAPH_KEYS.contains(&key);
        map.next_value().map(|IgnoredAny| ())
    }
}

impl<'de, P: PipelineSchema> Sink<'de> for Skim<P> {
    const KEYS: &'static [&'static str] = P::KEYS;
    const IS_OPEN: bool = true;
    type Task = Self;
    type Pipeline = ();

    fn task(&mut self, row: Self) -> Result<(), Fault> {
        self.met_pipeline_key |= row.met_pipeline_key;
        Ok(())
    }

    fn edge(&mut self, _: EdgeRow<'de>) -> Result<(), Fault> {
        Ok(())
    }

    fn pipeline_key<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        self.met_pipeline_key |= key != "resources";
        map.next_value().map(|IgnoredAny| ())
    }

    fn finish(self) -> Result<Work, Fault> {
        Ok(Work::Pipeline(()))
    }
}
