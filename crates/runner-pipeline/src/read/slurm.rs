//! `[slurm]`, and a task's `slurm`.

use formats::syntax::{Checked, Count, Fields, Seconds, Strings, Text, Timeout, Varied};
use serde::de::{Error as _, MapAccess};

use crate::{PerKind, SlurmOptions, SlurmSettings};

const KEYS: &[&str] = &["account", "partition", "flags", "time", "pack", "max_jobs"];
/// The first so many keys are also a task's.
const TASK_KEYS: usize = 4;

/// Options of `sbatch` that cannot be given, by their long and short names, each with what to do instead.
const RESERVED: [(&str, Option<&str>, &str); 14] = [
    ("--time", Some("-t"), "; use the key `time`"),
    ("--mem", None, "; use the task's `memory`"),
    ("--cpus-per-task", Some("-c"), "; use the task's `cores`"),
    ("--partition", Some("-p"), "; use the key `partition`"),
    ("--clusters", Some("-M"), "; set SLURM_CLUSTERS"),
    ("--array", Some("-a"), ""),
    ("--job-name", Some("-J"), ""),
    ("--output", Some("-o"), ""),
    ("--error", Some("-e"), ""),
    ("--wait", Some("-W"), ""),
    ("--wrap", None, ""),
    ("--requeue", None, ""),
    ("--test-only", None, ""),
    ("--quiet", Some("-Q"), ""),
];

impl<'de> Fields<'de> for SlurmOptions {
    const WHAT: &'static str = "task's `slurm`";
    const KEYS: &'static [&'static str] = KEYS.split_at(TASK_KEYS).0;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "account" => self.account = Some(map.next_value::<Text<'de>>()?.into()),
            "partition" => self.partition = Some(map.next_value_seed(Checked(by_kind::<Text<'de>, _>))?),
            "time" => self.time = Some(map.next_value::<Timeout>()?.0),
            _ => {
                self.flags = Some(map.next_value_seed(Checked(by_kind::<Strings<'de>, _>))?);
                let lists = ["cpu", "gpu"].map(|kind| self.flags_for(kind));
                lists.into_iter().try_for_each(check_flags).map_err(A::Error::custom)?;
            }
        }
        Ok(())
    }
}

impl<'de> Fields<'de> for SlurmSettings {
    const WHAT: &'static str = "`slurm` table";
    const KEYS: &'static [&'static str] = KEYS;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        let some = |count: Count| Some(count.0).filter(|&count| count > 0).ok_or("it must be at least 1");
        match key {
            "pack" => self.pack = map.next_value::<Seconds>()?.0,
            "max_jobs" => self.max_jobs = map.next_value_seed(Checked(some))?,
            _ => self.options.read(key, map)?,
        }
        Ok(())
    }
}

fn by_kind<T, U: From<T>>(value: Varied<'_, T>) -> Result<PerKind<U>, &'static str> {
    let is_known = value.entries().all(|(kind, _)| matches!(kind, None | Some("cpu" | "gpu")));
    if is_known { Ok(value.into()) } else { Err("the kinds of device here are cpu and gpu") }
}

fn check_flags(flags: &[String]) -> Result<(), String> {
    if let Some(first) = flags.first().filter(|first| !first.starts_with('-')) {
        return Err(format!("`{first}` is not an option of sbatch, such as \"--qos=long\""));
    }
    for flag in flags {
        let name = flag.split('=').next().unwrap_or_default();
        if flag.starts_with('-') && name.contains(' ') {
            return Err(format!("`{flag}` is several words; give a list with one entry for each"));
        }
        let is_it = |(long, short, _): &&(&str, Option<&str>, &str)| {
            name == *long || short.is_some_and(|short| flag.starts_with(short))
        };
        if let Some((long, _, cure)) = RESERVED.iter().find(is_it) {
            return Err(format!("hetsched sets `{long}` itself{cure}"));
        }
    }
    Ok(())
}
