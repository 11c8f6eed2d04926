//! `run --dry-run --gathers`.

use std::collections::HashMap;
use std::io::{Result, Write};

use runner::{Gathering, Outcome};

use crate::terminal::label;

/// What each task gathers, by its name.
pub type Gathers = HashMap<String, Vec<Gathering>>;

pub fn print(out: &mut impl Write, outcome: &Outcome, gathers: &Gathers) -> Result<()> {
    for task in &outcome.tasks {
        let Some(gatherings) = gathers.get(&*task.name) else { continue };
        writeln!(out, "{} gathers", label(&task.name, 200))?;
        for Gathering { template, values } in gatherings {
            writeln!(out, "  {}:{}", label(template, 200), if values.is_empty() { " nothing" } else { "" })?;
            for value in values {
                writeln!(out, "    {}", label(value, usize::MAX))?;
            }
        }
    }
    Ok(())
}
