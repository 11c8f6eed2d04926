//! One entry of a graph's `tasks` or `edges`.

use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess};

use super::shapes::{Checked, Strings, Varied};
use super::sink::PipelineSchema;
use super::table::Fields;
use crate::values::{Bytes, Count, Seconds, Text};

/// The keys of a graph's task. Any other that is known makes the file a pipeline.
pub(super) const GRAPH_KEYS: [&str; 7] = ["name", "cost", "after", "cores", "memory", "resident", "type"];

#[derive(Default)]
pub(super) struct TaskRow<'de, P> {
    pub name: Text<'de>,
    pub task_type: Option<Text<'de>>,
    pub after: Vec<Text<'de>>,
    pub cost: Option<Varied<'de, Seconds>>,
    pub cores: Option<Varied<'de, Count>>,
    pub memory: Option<Varied<'de, Bytes>>,
    pub resident: Bytes,
    pub has_pipeline_key: bool,
    schema: PhantomData<P>,
}

impl<'de, P: PipelineSchema> Fields<'de> for TaskRow<'de, P> {
    const WHAT: &'static str = "task";
    const KEYS: &'static [&'static str] = P::TASK_KEYS;
    const REQUIRED: usize = 1;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "name" => self.name = map.next_value()?,
            "cost" => self.cost = Some(map.next_value()?),
            "after" => self.after = map.next_value::<Strings<'de>>()?.into_vec(),
            "cores" => self.cores = Some(map.next_value_seed(Checked(some_cores))?),
            "memory" => self.memory = Some(map.next_value()?),
            "resident" => self.resident = map.next_value()?,
            "type" => self.task_type = map.next_value()?,
            _ => {
                self.has_pipeline_key = true;
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn label(&self) -> Option<String> {
        self.name.quoted()
    }
}

fn some_cores(cores: Varied<'_, Count>) -> Result<Varied<'_, Count>, &'static str> {
    let none = cores.entries().any(|(kind, count)| count.0 == 0 && kind != Some("host"));
    if none { Err("it is 0, and must be above 0") } else { Ok(cores) }
}

/// One entry of `edges`.
#[derive(Debug, Default)]
pub struct EdgeRow<'de> {
    /// The task that ends first.
    pub from: Text<'de>,
    /// The task that waits for it.
    pub to: Text<'de>,
    /// The data passed.
    pub bytes: Bytes,
}

impl<'de> Fields<'de> for EdgeRow<'de> {
    const WHAT: &'static str = "edge";
    const KEYS: &'static [&'static str] = &["from", "to", "bytes"];
    const REQUIRED: usize = 2;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "from" => self.from = map.next_value()?,
            "to" => self.to = map.next_value()?,
            _ => self.bytes = map.next_value()?,
        }
        Ok(())
    }

    fn label(&self) -> Option<String> {
        Some(format!("from {} to {}", self.from.quoted()?, self.to.quoted()?))
    }
}
