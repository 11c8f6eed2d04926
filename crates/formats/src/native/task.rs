//! One entry of a graph's `tasks` or `edges`.

use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error as _, IgnoredAny, IntoDeserializer, MapAccess};

use super::shapes::{Checked, Strings, Varied};
use super::sink::PipelineSchema;
use super::table::Fields;
use crate::error::Quoted;
use crate::values::{Bytes, Count, Seconds, Share, Text};

/// The keys of a graph's task. Any other that is known makes the file a pipeline.
pub(super) const GRAPH_KEYS: [&str; 10] = [
    "name",
    "cost",
    "after",
    "cores",
    "serial",
    "memory",
    "memory_per_core",
    "resident",
    "resources",
    "type",
];

#[derive(Default)]
pub(super) struct TaskRow<'de, P> {
    pub name: Text<'de>,
    pub task_type: Option<Text<'de>>,
    pub after: Vec<Text<'de>>,
    pub cost: Option<Varied<'de, Seconds>>,
    pub cores: Option<Varied<'de, CoreCount>>,
    pub serial: Share,
    pub memory_per_core: Bytes,
    pub resources: Option<Varied<'de, Count>>,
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
            "cores" => self.cores = Some(map.next_value_seed(Checked(cores))?),
            "serial" => self.serial = map.next_value()?,
            "memory_per_core" => self.memory_per_core = map.next_value()?,
            "resources" => self.resources = Some(map.next_value_seed(Checked(only_table))?),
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

impl<P> TaskRow<'_, P> {
    /// The fewest and most cores on a CPU, if the plan is to choose.
    pub fn core_range(&self) -> Option<(u32, u32)> {
        self.cores.as_ref().and_then(core_range)
    }
}

/// The cure for `cores = { cpu = { min = 2, max = 8 } }`.
pub const NESTED_RANGE: &str = "a range is for the cores on CPUs, and stands directly in `cores`: write cores = { min = 2, max = 8, host = 1 }";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CoreCount {
    Auto,
    Fixed(u32),
}

impl<'de> Deserialize<'de> for CoreCount {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Varied::Plain(text) = Varied::<Text<'de>>::deserialize(input)? else {
            return Err(D::Error::custom(NESTED_RANGE));
        };
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        if text.trim().parse::<f64>().is_err() {
            return Err(D::Error::custom(format_args!(
                "expected a whole number or \"auto\", found {}",
                Quoted(&text)
            )));
        }
        Count::deserialize((*text).into_deserializer()).map(|Count(cores)| Self::Fixed(cores))
    }
}

fn core_range(cores: &Varied<'_, CoreCount>) -> Option<(u32, u32)> {
    let mut range = None;
    for (key, &count) in cores.entries() {
        match (key, count) {
            (Some("min"), CoreCount::Fixed(min)) => range.get_or_insert((1, u32::MAX)).0 = min,
            (Some("max"), CoreCount::Fixed(max)) => range.get_or_insert((1, u32::MAX)).1 = max,
            (_, CoreCount::Auto) => _ = range.get_or_insert((1, u32::MAX)),
            _ => {}
        }
    }
    range
}

fn cores(cores: Varied<'_, CoreCount>) -> Result<Varied<'_, CoreCount>, &'static str> {
    let Some((min, max)) = core_range(&cores) else { return Ok(cores) };
    for (key, &count) in cores.entries() {
        match (key, count) {
            (Some("cpu"), CoreCount::Fixed(_)) => return Err("`min` and `max` take the place of `cpu`"),
            (None | Some("cpu"), _) | (_, CoreCount::Fixed(_)) => {}
            (_, CoreCount::Auto) => return Err("only the cores on a CPU can be \"auto\""),
        }
    }
    if min == 0 {
        return Err("`min` is 0, and must be at least 1");
    }
    if min > max { Err("`min` is above `max`") } else { Ok(cores) }
}

pub(super) fn only_table<T>(value: Varied<'_, T>) -> Result<Varied<'_, T>, &'static str> {
    match value {
        Varied::Table(_) => Ok(value),
        Varied::Plain(_) => Err("expected a table of names and values"),
    }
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
