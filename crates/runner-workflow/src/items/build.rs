//! Makes a set of its source by `rename`, `join`, `grid`, `fill`, `where` and `by`. Nothing here touches the disk.

use std::sync::Arc;

use pipeline::{Condition, Each, Items, Source, truth};
use rustc_hash::{FxHashMap, FxHashSet};
use tables::{Builder, Quoted, Side, Table, Texts, are_alike, check_contradictions, folded};
use taskgraph::limits;

use super::{ItemSet, Kind, column, explain};
use crate::suggestion;

/// How many items a source has, if that can be told without the disk. It builds nothing.
pub(crate) fn size(source: &Source) -> Option<u128> {
    match source {
        Source::Plain(each) => size_of_each(each),
        Source::Grid(axes) => size_of_grid(axes),
        Source::Tables(tables) => Some(tables.len() as u128),
        _ => None,
    }
}

fn size_of_each(each: &Each) -> Option<u128> {
    match *each {
        Each::List(ref items) => Some(items.len() as u128),
        Each::Range { from, to, step } => Some(u128::from(to.abs_diff(from) / step) + 1),
        Each::Glob(_) | Each::OpenRange(_) => None,
    }
}

fn size_of_grid(axes: &[(String, Each)]) -> Option<u128> {
    axes.iter().try_fold(1, |size: u128, axis| Some(size.saturating_mul(size_of_each(&axis.1)?)))
}

pub(crate) fn check_size(count: u128, others: u128) -> Result<(), String> {
    if count.saturating_add(others) > limits::TASKS as u128 {
        return Err(format!("`each` gives {count} items, and the limit is 20 million tasks in all"));
    }
    Ok(())
}

/// The values of a list or a range.
pub(super) fn values(each: &Each) -> Result<Texts, String> {
    check_size(size_of_each(each).unwrap_or(0), 0)?;
    Ok(match *each {
        Each::List(ref items) => items.iter().collect(),
        Each::Range { from, to, step } => (from..=to).step_by(step as usize).map(|n| n.to_string()).collect(),
        Each::Glob(_) | Each::OpenRange(_) => Texts::default(),
    })
}

/// Every combination, with the last field changing fastest. `rows` come before the first field.
pub(super) fn grid(mut rows: Option<Table>, axes: &[(String, Each)]) -> Result<Table, String> {
    let count = rows.as_ref().map_or(1, Table::len) as u128;
    check_size(size_of_grid(axes).unwrap_or(0).saturating_mul(count), 0)?;
    let is_alone = rows.is_none() && axes.len() == 1;
    for (field, each) in axes {
        let axis = Table::of_column(field, &values(each)?, !is_alone && field.parse::<u32>().is_err());
        rows = Some(match rows {
            Some(rows) => rows.product(&axis).map_err(|error| format!("`grid`: {error}"))?,
            None => axis,
        });
    }
    rows.ok_or_else(|| "the grid has no fields".into())
}

/// A list of tables, all with the keys of the first. A key that `fill` has may be left out.
pub(super) fn of_tables(
    tables: &[Vec<(String, String)>],
    fill: &[(String, String)],
) -> Result<Table, String> {
    let is_filled = |field: &str| fill.iter().any(|(filled, _)| filled == field);
    let mut fields = Vec::from_iter(tables.iter().take(1).flatten().map(|(field, _)| field.as_str()));
    for (field, _) in fill {
        if !fields.contains(&field.as_str()) {
            fields.push(field);
        }
    }
    let mut builder = Builder::new(fields.iter().copied());
    for (number, entries) in (1..).zip(tables) {
        if let Some((extra, _)) = entries.iter().find(|(field, _)| !fields.contains(&field.as_str())) {
            let hint = suggestion(extra, fields.iter().copied());
            return Err(format!("table {number} of `each` has `{extra}`, which the first lacks{hint}"));
        }
        let cell = |field: &&str| match entries.iter().find(|(known, _)| known == field) {
            Some((_, cell)) => Ok(cell.as_str()),
            None if is_filled(field) => Ok(""),
            None => Err(format!("table {number} of `each` has no `{field}`; `fill` gives it a value")),
        };
        builder.push(fields.iter().map(cell).collect::<Result<Vec<_>, _>>()?);
    }
    Ok(builder.finish())
}

/// A set's rows, before its own keys apply.
pub(super) struct Start {
    pub rows: Table,
    pub unfiltered: Table,
    pub by: Vec<String>,
    pub kind: Kind,
}

impl Start {
    pub fn new(rows: Table, kind: Kind) -> Self {
        Self { unfiltered: rows.clone(), rows, by: Vec::new(), kind }
    }

    pub fn from_set(set: &ItemSet) -> Self {
        let by = set.by.as_ref().map(|(fields, _)| fields.clone()).unwrap_or_default();
        Self { rows: set.rows.clone(), unfiltered: set.unfiltered.clone(), by, kind: set.kind }
    }

    /// Applies the keys of `items`. `joined` has the set of each of its joins.
    pub fn finish(self, items: &Items, joined: &[Arc<ItemSet>]) -> Result<ItemSet, String> {
        let Self { mut rows, mut unfiltered, mut by, kind } = self;
        if !items.rename.is_empty() {
            let wrong = |error| format!("`rename`: {}", explain(error));
            rows = rows.rename(&items.rename).map_err(wrong)?;
            unfiltered = unfiltered.rename(&items.rename).map_err(wrong)?;
            for field in &mut by {
                if let Some((_, new)) = items.rename.iter().find(|(old, _)| are_alike(old, field)) {
                    field.clone_from(new);
                }
            }
        }
        for (join, other) in items.joins.iter().zip(joined) {
            let wrong = |error| format!("`join` with `{}`: {}", join.items, explain(error));
            if join.on.as_ref().is_some_and(Vec::is_empty) {
                rows = rows.product(&other.items).map_err(wrong)?;
                unfiltered = unfiltered.product(&other.items).map_err(wrong)?;
                continue;
            }
            if join.on.is_none() {
                let check =
                    check_contradictions(Side { rows: &rows, unfiltered: &unfiltered }, &other.items, &[]);
                check.map_err(|error| {
                    wrong(error) + "; mend that, or name the columns to compare with `on`"
                })?;
            }
            let on = Vec::from_iter(join.on.iter().flatten().map(String::as_str));
            rows = rows.join(&other.items, &on).map_err(wrong)?;
            unfiltered = rows.clone();
        }
        if !items.grid.is_empty() {
            rows = grid(Some(rows), &items.grid)?;
            unfiltered = grid(Some(unfiltered), &items.grid)?;
        }
        for (field, value) in &items.fill {
            rows = rows.fill(field, value);
            unfiltered = unfiltered.fill(field, value);
        }
        let is_exact = |field: &str| items.exact.iter().any(|exact| are_alike(exact, field));
        for condition in &items.filter {
            rows = filter(&rows, condition, is_exact(&condition.name))?;
        }
        for field in items.by.iter().filter(|field| !is_exact(field)) {
            check_near_values(&rows, column(&rows, field)?, field, &[])?;
        }
        // The groups of a named set go with every combination of a grid.
        let by = if by.is_empty() {
            by
        } else {
            by.into_iter().chain(items.grid.iter().map(|axis| axis.0.clone())).collect()
        };
        ItemSet::new(rows, unfiltered, if items.by.is_empty() { &by } else { &items.by }, kind)
    }
}

fn filter(rows: &Table, condition: &Condition, is_exact: bool) -> Result<Table, String> {
    let column = column(rows, &condition.name)?;
    // A spreadsheet writes `TRUE`, and people write `yes`.
    if let [wanted] = &condition.values[..]
        && ["true", "false"].iter().any(|word| wanted.eq_ignore_ascii_case(word))
    {
        let is_wanted = |cell: &str| !cell.is_empty() && truth(cell) == truth(wanted);
        return Ok(rows.filter(|row| is_wanted(row.cell(column)) != condition.is_negated));
    }
    if !is_exact && !condition.values.is_empty() {
        check_near_values(rows, column, &condition.name, &condition.values)?;
    }
    let values = FxHashSet::from_iter(condition.values.iter().map(String::as_str));
    Ok(rows.filter(|row| values.contains(row.cell(column)) != condition.is_negated))
}

/// Refuses cells that a reader would take for one of the `wanted` values, or if there are none for each other.
fn check_near_values(rows: &Table, column: usize, field: &str, wanted: &[String]) -> Result<(), String> {
    let mut known = FxHashMap::from_iter(wanted.iter().map(|value| (folded(value), value.as_str())));
    for first in rows.group_by(&[column]).firsts() {
        let row = rows.row(first as usize);
        let cell = row.cell(column);
        match known.get(&folded(cell)) {
            Some(other) if !wanted.iter().any(|value| value == cell) => {
                return Err(format!(
                    "`{field}` is {} in {}, which differs from {} only in letter case or Unicode form; \
                     spell them alike, or if they are two values give the set `exact = \"{field}\"`",
                    Quoted(cell),
                    row.place_of(column),
                    Quoted(other)
                ));
            }
            None if wanted.is_empty() => _ = known.insert(folded(cell), cell),
            _ => {}
        }
    }
    Ok(())
}
