//! Readers for other tools' files.

pub(crate) mod csv;
pub(crate) mod dax;
mod dependencies;
pub(crate) mod dot;
mod files;
pub(crate) mod matrix;
mod repairs;
pub(crate) mod saga;
pub(crate) mod stg;
pub(crate) mod wfformat;
mod words;

use taskgraph::{Link, Machine};

use crate::error::{Fault, Quoted};

/// Some statements multiply out, as DOT's `{a b} -> {c d}` does. A file may have this many edges more than bytes.
const FREE_EDGES: usize = 2_000_000;

/// The most edges that a file of this many bytes may stand for.
fn edge_limit(bytes: usize) -> usize {
    taskgraph::limits::EDGES.min(bytes + FREE_EDGES)
}

/// Reads a finite number. `what` names it in the message.
fn number(text: &str, what: impl std::fmt::Display) -> Result<f64, Fault> {
    match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        Ok(_) => Err(Fault::at(text, format!("{what} is {}, which is not finite", Quoted(text)))),
        Err(_) => Err(Fault::at(text, format!("{what} is {}, which is not a number", Quoted(text)))),
    }
}

/// Reads a finite number that is not negative.
fn amount(text: &str, what: impl std::fmt::Display) -> Result<f64, Fault> {
    match number(text, &what)? {
        number if number < 0.0 => Err(Fault::at(text, format!("{what} is negative: {number}"))),
        number => Ok(number.abs()),
    }
}

/// Gives a machine the links of a matrix, row by row, listing only those that differ from the first.
fn with_link_matrix(machine: Machine, names: &[String], matrix: &[Link]) -> Machine {
    let link = |from: usize, to: usize| matrix[from * names.len() + to];
    let network = matrix.get(1).copied().unwrap_or_default();
    let mut machine = machine.with_network(network);
    for (from, to) in (0..names.len()).flat_map(|from| (from + 1..names.len()).map(move |to| (from, to))) {
        let (there, back) = (link(from, to), link(to, from));
        if there != network || back != there {
            machine = machine.with_link(&names[from], &names[to], there);
        }
        if back != there {
            machine = machine.with_link(&names[to], &names[from], back);
        }
    }
    machine
}
