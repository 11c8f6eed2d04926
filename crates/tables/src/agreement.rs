//! The checks that keep a join from silently having fewer rows than its user meant.

use rustc_hash::FxHashMap;

use crate::error::{Error, Quoted};
use crate::groups::Groups;
use crate::join::Shared;
use crate::names::folded;
use crate::table::{Row, Table};

/// A table in a join. Rows that were filtered out on purpose are not missed.
#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    /// The rows that take part.
    pub rows: &'a Table,
    /// The rows that those were chosen from, with the same columns.
    pub unfiltered: &'a Table,
}

/// Checks that each row of `own` agrees with a row of one of the others.
///
/// # Errors
/// With the first that does not.
pub fn check_partners(own: &Table, others: &[Side<'_>]) -> Result<(), Error> {
    let mut indexes = Vec::new();
    for other in others {
        let shared = Shared::of(own, other.unfiltered);
        if shared.own.is_empty() {
            return Ok(());
        }
        indexes.push((Groups::new(other.unfiltered, &shared.other), shared));
    }
    let is_lonely =
        |row: &Row<'_>| indexes.iter().all(|(index, shared)| index.find(row.cells(&shared.own)).is_empty());
    match (own.rows().find(is_lonely), indexes.first()) {
        (Some(row), Some((_, shared))) => Err(no_partner(row, others[0].unfiltered, shared)),
        _ => Ok(()),
    }
}

/// Looks for a row of `other` that has no partner in `own`, and would have one but for letter case or Unicode form.
///
/// # Errors
/// With the two rows, and the column.
pub fn check_spellings(own: Side<'_>, other: &Table) -> Result<(), Error> {
    let shared = Shared::of(own.rows, other);
    let partners = Groups::new(own.unfiltered, &shared.own);
    let key = |row: Row<'_>, columns: &[usize]| Vec::from_iter(row.cells(columns).map(folded));
    let near = FxHashMap::from_iter(own.rows.rows().map(|row| (key(row, &shared.own), row)));
    for row in other.rows().filter(|row| partners.find(row.cells(&shared.other)).is_empty()) {
        if let Some(&meant) = near.get(&key(row, &shared.other))
            && let Some(error) = first_difference(meant, row, &shared)
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Looks for a row of `other` that belongs to a row of `own`, and would be lost since another shared column differs.
///
/// `naming` has the columns that make a row of `other` what it is; if it is empty, each row counts by itself.
/// The shared ones among them, or else the first shared column, tell whose it is. That is so only if they
/// decide all shared columns in `own`, as a sample's name does in a sheet of samples.
///
/// # Errors
/// With the two rows, and the column.
pub fn check_contradictions(own: Side<'_>, other: &Table, naming: &[&str]) -> Result<(), Error> {
    let shared = Shared::of(own.rows, other);
    let naming = Vec::from_iter(naming.iter().filter_map(|name| other.column(name)));
    let (mut own_keys, mut other_keys): (Vec<_>, Vec<_>) =
        shared.pairs().filter(|pair| naming.contains(&pair.1)).unzip();
    if own_keys.is_empty() {
        (own_keys, other_keys) = shared.pairs().take(1).unzip();
    }
    if own_keys.len() == shared.own.len() {
        return Ok(());
    }
    let partners = Groups::new(own.unfiltered, &shared.own);
    if Groups::new(own.unfiltered, &own_keys).len() < partners.len() {
        return Ok(());
    }
    let owners = Groups::new(own.rows, &own_keys);
    let things = Groups::new(other, if naming.is_empty() { &shared.other } else { &naming });
    for thing in 0..things.len() {
        let rows = things.members(thing).iter().map(|&row| other.row(row as usize));
        if rows.clone().any(|row| !partners.find(row.cells(&shared.other)).is_empty()) {
            continue;
        }
        for row in rows {
            let Some(&owner) = owners.find(row.cells(&other_keys)).first() else { continue };
            if let Some(error) = first_difference(own.rows.row(owner as usize), row, &shared) {
                return Err(error);
            }
        }
    }
    Ok(())
}

fn first_difference(own: Row<'_>, other: Row<'_>, shared: &Shared) -> Option<Error> {
    let (a, b) = shared.pairs().find(|&(a, b)| own.cell(a) != other.cell(b))?;
    Some(contradiction((own, a), (other, b)))
}

/// Each row comes with the position of the column in its table.
pub(crate) fn contradiction(a: (Row<'_>, usize), b: (Row<'_>, usize)) -> Error {
    Error::Contradiction {
        column: a.0.table.columns[a.1].name.clone(),
        rows: [a, b].map(|(row, column)| row.place_of(column)).into(),
        values: [a, b].map(|(row, column)| row.cell(column).to_owned()).into(),
    }
}

pub(crate) fn no_partner(row: Row<'_>, other: &Table, keys: &Shared) -> Error {
    let cell = |&at: &usize| format!("{} = {}", Quoted(&row.table.columns[at].name), Quoted(row.cell(at)));
    let cells = Vec::from_iter(keys.own.iter().map(cell)).join(" and ");
    Error::NoPartner { row: row.place_of(keys.own[0]), other: other.name(), cells }
}
