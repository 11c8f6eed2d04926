//! Rows as a table: which columns it has, in which order the rows stand, and CSV.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Map, Value};
use workflow::suggestion;

use crate::row::{Error, Row};

/// Where in a row a column's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// Directly in it.
    Row,
    /// In its `item`.
    Item,
    /// In its `params`.
    Params,
    /// In its `sources`.
    Sources,
    /// In its `metrics`.
    Metrics,
}

/// The groups that are tables, in the order of their columns, each with its name.
const TABLES: [(Group, &str); 4] = [
    (Group::Item, "item"),
    (Group::Params, "params"),
    (Group::Sources, "sources"),
    (Group::Metrics, "metrics"),
];
/// The columns of [`Group::Row`] that follow all others.
const LAST: [&str; 6] = ["time", "date", "commit", "current", "restorable", "error"];
const COMMIT_DIGITS: usize = 7;

/// One column of a [`Table`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Column {
    /// Its key, with its group in front if another column has that key too.
    pub name: String,
    /// Where its values are.
    pub group: Group,
    /// Their key there.
    pub key: String,
}

/// Rows, and the columns to show of them.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Table {
    /// The first is the task's name.
    pub columns: Vec<Column>,
    /// Each has all its values, shown or not.
    pub rows: Vec<Row>,
}

fn values(row: &Row, group: Group) -> &Map<String, Value> {
    match group {
        Group::Item => &row.item,
        Group::Params => &row.params,
        Group::Sources => &row.sources,
        Group::Metrics | Group::Row => &row.metrics,
    }
}

impl Column {
    /// Null if the row has none.
    pub fn cell<'a>(&self, row: &'a Row) -> Cow<'a, Value> {
        if self.group != Group::Row {
            return values(row, self.group).get(&self.key).map_or(Cow::Owned(Value::Null), Cow::Borrowed);
        }
        Cow::Owned(match self.key.as_str() {
            "task" => row.task.as_str().into(),
            "time" => row.time.into(),
            "date" => row.date.as_str().into(),
            "commit" => row.commit.as_deref().into(),
            "current" => row.current.into(),
            "restorable" => row.restorable.into(),
            _ => row.error.as_deref().into(),
        })
    }

    /// A cell for a person to read: times to a tenth of a second, other figures to six digits, and a short commit.
    pub fn brief(&self, row: &Row) -> String {
        let cell = self.cell(row);
        match &*cell {
            Value::Number(number) if number.is_f64() => {
                let number = number.as_f64().unwrap_or_default();
                if self.is("time") {
                    return format!("{number:.1} s");
                }
                text(&format!("{number:.5e}").parse::<f64>().unwrap_or(number).into()).into()
            }
            Value::String(commit) if self.is("commit") => commit.chars().take(COMMIT_DIGITS).collect(),
            Value::Bool(is_so) if self.group == Group::Row => if *is_so { "yes" } else { "no" }.into(),
            cell => text(cell).into(),
        }
    }

    /// Whether it is the row's own column with this key.
    fn is(&self, key: &str) -> bool {
        self.group == Group::Row && self.key == key
    }

    fn differs(&self, rows: &[Row]) -> bool {
        let Some((first, others)) = rows.split_first() else { return false };
        let first = self.cell(first);
        others.iter().any(|row| self.cell(row) != first)
    }
}

impl Table {
    /// Sorts the rows by the columns that `order` names, each from the highest if it has a `-` in front. Unless it
    /// `has_all`, the table leaves out the other columns in which the rows do not differ.
    ///
    /// # Errors
    /// A column is unknown.
    pub fn new(mut rows: Vec<Row>, order: &[String], has_all: bool) -> Result<Self, Error> {
        let mut columns = all_columns(&rows);
        let mut sorted_by = Vec::new();
        // With no rows, nothing tells which columns there will be.
        let order = if rows.is_empty() { &[] } else { order };
        for name in order.iter().rev() {
            let (column, is_descending) = find(&columns, name)?;
            rows.sort_by_cached_key(|row| SortKey::new(&column.cell(row), is_descending));
            sorted_by.push(column.name.clone());
        }
        let is_metric = |column: &Column| column.group == Group::Metrics;
        let has_differing_metric = columns.iter().any(|column| is_metric(column) && column.differs(&rows));
        columns.retain(|column| {
            let is_wanted = has_all || sorted_by.contains(&column.name) || column.differs(&rows);
            match column.group {
                Group::Row if column.is("error") => rows.iter().any(|row| row.error.is_some()),
                Group::Row => is_wanted || !column.is("commit"),
                // A table with no figure in it would say nothing.
                Group::Metrics => is_wanted || !has_differing_metric,
                _ => is_wanted,
            }
        });
        Ok(Self { columns, rows })
    }

    /// Writes it as CSV. Text that a spreadsheet would run as a formula gets a `'` in front.
    ///
    /// # Errors
    /// `out` fails.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut out = csv::Writer::from_writer(out);
        out.write_record(self.columns.iter().map(|column| harmless(&column.name)))?;
        for row in &self.rows {
            out.write_record(self.columns.iter().map(|column| harmless(&text(&column.cell(row)))))?;
        }
        out.flush()
    }
}

fn all_columns(rows: &[Row]) -> Vec<Column> {
    let own = |key: &str| Column { name: key.into(), group: Group::Row, key: key.into() };
    let mut keys = Vec::new();
    let mut counts = FxHashMap::from_iter(LAST.into_iter().chain(["task"]).map(|key| (key, 1)));
    for (group, prefix) in TABLES {
        let mut seen = FxHashSet::default();
        for key in rows.iter().flat_map(|row| values(row, group).keys()).filter(|&key| seen.insert(key)) {
            keys.push((group, prefix, key));
            *counts.entry(key).or_default() += 1;
        }
    }
    let column = |(group, prefix, key): (Group, &str, &String)| {
        let name = if counts[key.as_str()] > 1 { format!("{prefix}.{key}") } else { key.clone() };
        Column { name, group, key: key.clone() }
    };
    [own("task")].into_iter().chain(keys.into_iter().map(column)).chain(LAST.map(own)).collect()
}

/// The column that `--sort` names, and whether the highest comes first.
fn find<'a>(columns: &'a [Column], name: &str) -> Result<(&'a Column, bool), Error> {
    let named = |name: &str| {
        let has_full_name = |column: &&Column| {
            TABLES
                .iter()
                .any(|(group, prefix)| column.group == *group && name == format!("{prefix}.{}", column.key))
        };
        columns.iter().find(|column| column.name == name).or_else(|| columns.iter().find(has_full_name))
    };
    let reversed = || Some((named(name.strip_prefix('-')?)?, true));
    named(name).map(|column| (column, false)).or_else(reversed).ok_or_else(|| {
        let name = name.trim_start_matches('-');
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
        let mut hint = suggestion(name, names.iter().copied());
        if hint.is_empty() {
            hint = format!("; there are `{}`", names.join("`, `"));
        }
        Error::Unknown(format!("--sort: there is no column `{name}`{hint}"))
    })
}

/// A cell as it is written: text as it is, null as nothing, and anything else as JSON.
fn text(cell: &Value) -> Cow<'_, str> {
    match cell {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        _ => cell.to_string().into(),
    }
}

/// The number that a cell is, or spells.
pub fn number(cell: &Value) -> Option<f64> {
    cell.as_f64().or_else(|| cell.as_str()?.parse().ok()).filter(|number| number.is_finite())
}

fn harmless(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !cell.parse().is_ok_and(f64::is_finite) { format!("'{cell}") } else { cell.into() }
}

/// Numbers come before text, and empty cells last, in either direction.
#[derive(PartialEq)]
struct SortKey {
    rank: u8,
    number: f64,
    text: String,
    is_descending: bool,
}

impl SortKey {
    fn new(cell: &Value, is_descending: bool) -> Self {
        match number(cell) {
            Some(number) => Self { rank: 0, number, text: String::new(), is_descending },
            None => Self {
                rank: 1 + u8::from(cell.is_null()),
                number: 0.0,
                text: text(cell).into(),
                is_descending,
            },
        }
    }
}

impl Eq for SortKey {}

impl Ord for SortKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let order = self.number.total_cmp(&other.number).then_with(|| self.text.cmp(&other.text));
        self.rank.cmp(&other.rank).then(if self.is_descending { order.reverse() } else { order })
    }
}

impl PartialOrd for SortKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(task: &str, item: Value, metrics: Value) -> Row {
        let object = |value: Value| value.as_object().unwrap().clone();
        Row { task: task.into(), item: object(item), metrics: object(metrics), ..Row::default() }
    }

    fn rows() -> Vec<Row> {
        vec![
            row("a", json!({"lr": "10", "seed": "1"}), json!({"loss": null, "n": 5, "time": 1})),
            row("b", json!({"lr": "9", "seed": "1"}), json!({"loss": -0.5, "n": 5, "time": 2})),
            row("=c", json!({"lr": "1e-3", "seed": "1"}), json!({"loss": 2, "n": 5, "time": "-1+A1"})),
        ]
    }

    fn order(names: &[&str]) -> String {
        let names = Vec::from_iter(names.iter().map(|&name| name.to_owned()));
        Table::new(rows(), &names, false).unwrap().rows.into_iter().map(|row| row.task).collect()
    }

    #[test]
    fn numbers_sort_by_value_and_empty_cells_come_last_both_ways() {
        assert_eq!(order(&["lr"]), "=cba");
        assert_eq!(order(&["loss"]), "b=ca");
        assert_eq!(order(&["-metrics.loss"]), "=cba");
        assert_eq!(order(&["seed", "-lr"]), "ab=c");
        let error = Table::new(rows(), &["-los".into()], false).unwrap_err();
        assert_eq!(error.to_string(), "--sort: there is no column `los`; did you mean `loss`?");
    }

    #[test]
    fn csv_has_the_columns_that_differ_and_no_formula() {
        let mut bytes = Vec::new();
        Table::new(rows(), &[], false).unwrap().write_csv(&mut bytes).unwrap();
        let expected = "task,lr,loss,metrics.time,time,date,current,restorable
a,10,,1,,,false,false
b,9,-0.5,2,,,false,false
'=c,1e-3,2,'-1+A1,,,false,false
";
        assert_eq!(String::from_utf8(bytes).unwrap(), expected);
    }
}
