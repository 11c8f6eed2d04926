//! What has been learned of the types whose cores the plan chooses.

use std::io::{Result, Write};

use console::style;
use runner::{CoresHistory, TypeHistory};

use super::{padded, widest};

/// Below this many bytes, growth with cores is not worth a word.
const NOTABLE_BYTES: f64 = (1 << 20) as f64;
/// A most useful number of cores is named if it is within this many times those that were tried.
const NAMED_REACH: u32 = 8;

/// Prints nothing if there are no such types.
pub fn learned_cores(out: &mut impl Write, types: &[TypeHistory]) -> Result<()> {
    let chosen =
        types.iter().filter_map(|it| Some((&*it.task_type, it.cores.filter(|cores| cores.chooses_cores)?)));
    if chosen.clone().next().is_none() {
        return Ok(());
    }
    let width = widest(chosen.clone().map(|(name, _)| name).chain(["type"]), 40);
    writeln!(out, "\n{}", style(format!("{:width$}  cores tried  learned", "type")).dim())?;
    for (name, cores) in chosen {
        let tried = match cores.cores_tried {
            [fewest, most] if fewest == most => most.to_string(),
            [fewest, most] => format!("{fewest}-{most}"),
        };
        writeln!(out, "{}  {tried:>11}  {}", padded(name, width), verdict(&cores))?;
    }
    Ok(())
}

fn verdict(cores: &CoresHistory) -> String {
    let mut parts = Vec::new();
    if cores.mostly_waits {
        parts.push("mostly waits".to_owned());
    }
    match (cores.serial, cores.useful_cores) {
        (None, _) if cores.mostly_waits => {}
        (None, _) => parts.push("speed-up not known yet".into()),
        (_, Some(1)) => parts.push("gains nothing from more cores".into()),
        (Some(serial), useful) => {
            parts.push(format!("{:.0}% serial", 100.0 * serial));
            let useful = useful.filter(|&useful| useful / NAMED_REACH <= cores.cores_tried[1]);
            parts.extend(useful.map(|useful| format!("worth up to {useful} cores")));
        }
    }
    if let Some(bytes) = cores.memory_per_core.filter(|&bytes| bytes >= NOTABLE_BYTES) {
        parts.push(format!("{:.0} MiB for each core", bytes / NOTABLE_BYTES));
    }
    parts.join(", ")
}
