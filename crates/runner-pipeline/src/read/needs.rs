//! `cores`, `memory`, `timeout` and `gpus`.

use std::marker::PhantomData;

use formats::syntax::{Bytes, Count, NESTED_RANGE, Text, Timeout, Varied};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, MapAccess, Unexpected, Visitor};

use crate::needs::is_auto;
use crate::{CoreRange, Need, OpenNeed, PerKind, TaskSpec};

/// How much of a need is stated.
pub(super) enum Amount<T> {
    Given(T),
    Auto,
    /// Text with a placeholder.
    Open(String),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Amount<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AmountVisitor(PhantomData))
    }
}

struct AmountVisitor<T>(PhantomData<T>);

macro_rules! visit_number {
    ($($method:ident($value:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $value) -> Result<Amount<T>, E> {
            T::deserialize(value.into_deserializer()).map(Amount::Given)
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for AmountVisitor<T> {
    type Value = Amount<T>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a number, an amount with its unit, or a placeholder")
    }

    visit_number!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Amount<T>, A::Error> {
        if map.next_key::<Text<'de>>()?.is_some_and(|key| CoreRange::has_key(&key)) {
            return Err(de::Error::custom(NESTED_RANGE));
        }
        Err(de::Error::invalid_type(Unexpected::Map, &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount<T>, E> {
        if is_auto(text) {
            Ok(Amount::Auto)
        } else if text.contains('{') {
            Ok(Amount::Open(text.into()))
        } else {
            T::deserialize(text.into_deserializer()).map(Amount::Given)
        }
    }
}

const MISPLACED_AUTO: &str = "only `cores` on a CPU and `memory` on a GPU can be \"auto\": write cores = \"auto\", or memory = { gpu = \"auto\" }";

/// Notes in the task what is not a number, and gives the number for the need's own key.
fn settle<T, U: From<T> + From<u8>>(
    task: &mut TaskSpec,
    need: Need,
    kind: Option<&str>,
    amount: Amount<T>,
) -> Result<Option<U>, &'static str> {
    match amount {
        Amount::Given(value) => Ok(Some(value.into())),
        Amount::Open(template) => {
            task.extras_mut().open_needs.push(OpenNeed { need, kind: kind.map(String::from), template });
            Ok(Some(U::from(1u8)))
        }
        Amount::Auto if need == Need::Memory && kind == Some("gpu") => {
            task.extras_mut().auto_gpu_memory = true;
            Ok(None)
        }
        Amount::Auto => Err(MISPLACED_AUTO),
    }
}

fn settle_all<T, U: From<T> + From<u8>>(
    task: &mut TaskSpec,
    need: Need,
    amounts: Varied<'_, Amount<T>>,
) -> Result<Option<PerKind<U>>, &'static str> {
    match amounts {
        Varied::Plain(amount) => Ok(settle(task, need, None, amount)?.map(PerKind::Plain)),
        Varied::Table(amounts) => {
            let mut entries = Vec::new();
            for (kind, amount) in amounts {
                if let Some(value) = settle(task, need, Some(&kind), amount)? {
                    entries.push((kind.into(), value));
                }
            }
            Ok(Some(PerKind::Table(entries)))
        }
    }
}

/// The key `cores`: the range on CPUs, and all that is not a number of it.
type Cores<'a> = (Option<CoreRange>, Varied<'a, Amount<Count>>);

pub(super) fn split_range(cores: Varied<'_, Amount<Count>>) -> Result<Cores<'_>, &'static str> {
    let entries = match cores {
        Varied::Plain(Amount::Auto) => return Ok((Some(CoreRange::default()), Varied::Table(Vec::new()))),
        Varied::Plain(_) => return Ok((None, cores)),
        Varied::Table(entries) => entries,
    };
    let mut range: Option<CoreRange> = None;
    let mut rest = Vec::new();
    for (key, amount) in entries {
        if CoreRange::has_key(&key) {
            range.get_or_insert_default();
        }
        match amount {
            Amount::Auto if &*key == "cpu" => _ = range.get_or_insert_default(),
            Amount::Auto => return Err(MISPLACED_AUTO),
            Amount::Given(Count(cores)) if CoreRange::has_key(&key) => {
                range.get_or_insert_default().set(&key, cores)?
            }
            amount => rest.push((key, amount)),
        }
    }
    if range.is_some() && rest.iter().any(|(kind, _)| &**kind == "cpu") {
        return Err("it has both a number for `cpu` and a range");
    }
    Ok((range, Varied::Table(rest)))
}

pub(super) fn cores(task: &mut TaskSpec, (range, rest): Cores<'_>) -> Result<(), &'static str> {
    task.cores = settle_all(task, Need::Cores, rest)?;
    if let (Some(_), Some(PerKind::Table(by_kind))) = (range, &mut task.cores) {
        // An end that is a placeholder has been noted as open.
        by_kind.retain(|(key, _)| !CoreRange::has_key(key));
        task.extras_mut().core_range = range;
    }
    Ok(())
}

pub(super) fn memory(task: &mut TaskSpec, bytes: Varied<'_, Amount<Bytes>>) -> Result<(), &'static str> {
    task.memory = settle_all(task, Need::Memory, bytes)?;
    Ok(())
}

pub(super) fn memory_per_core(task: &mut TaskSpec, bytes: Amount<Bytes>) -> Result<(), &'static str> {
    let bytes = settle(task, Need::MemoryPerCore, None, bytes)?;
    task.extras_mut().memory_per_core = bytes.unwrap_or_default();
    Ok(())
}

pub(super) fn timeout(task: &mut TaskSpec, seconds: Amount<Timeout>) -> Result<(), &'static str> {
    task.timeout = settle(task, Need::Timeout, None, seconds)?;
    Ok(())
}

/// Spells out what a task's keys imply for GPUs, once `[defaults]` is filled in. `states_auto` tells whether
/// the task itself has `"auto"`: from `[defaults]`, that is only for the tasks that have a GPU command.
pub(super) fn spell_out_gpus(task: &mut TaskSpec, states_auto: bool) {
    let gpus = task.extras().gpus;
    // A task that holds cards runs on them, so its one command is for them, and its plain needs are the host's.
    if let [(kind, _)] = &mut task.run[..]
        && kind == "cpu"
        && (gpus > 0 || states_auto)
    {
        *kind = "gpu".into();
        move_to_host(&mut task.cores);
        move_to_host(&mut task.memory);
        for open in &mut task.extras_mut().open_needs {
            open.kind.get_or_insert_with(|| "host".into());
        }
    }
    let states_memory = task
        .memory
        .as_ref()
        .is_some_and(|memory| matches!(memory, PerKind::Plain(_)) || memory.entry("gpu").is_some());
    let has_command = task.run.iter().any(|(kind, _)| kind == "gpu");
    let is_auto = has_command && gpus == 0 && (task.extras().auto_gpu_memory || !states_memory);
    if is_auto != task.extras().auto_gpu_memory {
        task.extras_mut().auto_gpu_memory = is_auto;
    }
}

fn move_to_host<T: Copy>(value: &mut Option<PerKind<T>>) {
    if let Some(PerKind::Plain(amount)) = *value {
        *value = Some(PerKind::Table(vec![("host".into(), amount)]));
    }
}
