//! `gpus`, and `memory = { gpu = "auto" }`.

use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};

use super::shapes::Varied;
use crate::pipeline::{PerKind, TaskSpec, Version};
use crate::values::Bytes;

/// A size, or `None` for `"auto"`.
pub(super) struct Size(Option<Bytes>);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(SizeVisitor)
    }
}

struct SizeVisitor;

fn size<'de, E: de::Error>(value: impl IntoDeserializer<'de, E>) -> Result<Size, E> {
    Bytes::deserialize(value.into_deserializer()).map(|bytes| Size(Some(bytes)))
}

impl Visitor<'_> for SizeVisitor {
    type Value = Size;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a size, such as 4096 or \"600MB\"")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Size, E> {
        size(number)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Size, E> {
        size(number)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Size, E> {
        size(number)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
        if text.trim().eq_ignore_ascii_case("auto") {
            Ok(Size(None))
        } else {
            size(StrDeserializer::new(text))
        }
    }
}

/// The sizes that `memory` states, and whether that for `gpu` is `"auto"`.
pub(super) fn memory(value: Varied<'_, Size>) -> Result<(Varied<'_, Bytes>, bool), &'static str> {
    const MISPLACED: &str = "only a GPU's memory can be \"auto\": write memory = { gpu = \"auto\" }";
    if value.entries().any(|(kind, size)| size.0.is_none() && kind != Some("gpu")) {
        return Err(MISPLACED);
    }
    let is_auto = value.entries().any(|(_, size)| size.0.is_none());
    let stated = match value {
        Varied::Plain(size) => Varied::Plain(size.0.ok_or(MISPLACED)?),
        Varied::Table(sizes) => {
            Varied::Table(sizes.into_iter().filter_map(|(kind, size)| Some((kind, size.0?))).collect())
        }
    };
    Ok((stated, is_auto))
}

/// Spells out what a task's keys imply for GPUs, once `[defaults]` is filled in. `states_auto` tells whether
/// the task itself has `"auto"`: from `[defaults]`, that is only for the tasks that have a GPU command.
pub(super) fn spell_out(task: &mut TaskSpec, states_auto: bool, version: Version) {
    let gpus = task.extras().gpus;
    // A task that holds cards runs on them, so its one command is for them, and its plain needs are the host's.
    if let [(kind, _)] = &mut task.run[..]
        && kind == "cpu"
        && (gpus > 0 || states_auto)
    {
        *kind = "gpu".into();
        move_to_host(&mut task.cores);
        move_to_host(&mut task.memory);
    }
    let states_memory = task
        .memory
        .as_ref()
        .is_some_and(|memory| matches!(memory, PerKind::Plain(_)) || memory.entry("gpu").is_some());
    let has_command = task.run.iter().any(|(kind, _)| kind == "gpu");
    let is_auto = has_command
        && gpus == 0
        && (task.extras().auto_gpu_memory || (version >= Version::V2 && !states_memory));
    if is_auto != task.extras().auto_gpu_memory {
        task.extras.get_or_insert_default().auto_gpu_memory = is_auto;
    }
}

fn move_to_host<T: Copy>(value: &mut Option<PerKind<T>>) {
    if let Some(PerKind::Plain(amount)) = *value {
        *value = Some(PerKind::Table(vec![("host".into(), amount)]));
    }
}
