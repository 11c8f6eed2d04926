//! Items: the rows that an entry fans out over.

mod build;
mod load;
mod matching;
mod sources;

use std::path::Path;

use ledger::files::PathId;
use tables::{Groups, Row, Side, Table, Texts};

pub(crate) use self::build::{check_size, size};
pub(crate) use self::load::{Loader, Sets};
pub(crate) use self::sources::{OnDisk, has_fields, named};
use crate::suggestion;

/// An `each`, worked out.
#[derive(Debug)]
pub(crate) struct ItemSet {
    /// One row for each task.
    pub items: Table,
    /// The rows before `by` made groups of them.
    pub rows: Table,
    /// The rows before `where` chose among them.
    pub unfiltered: Table,
    /// The fields of `by`, which are the first columns of `items`, and the groups that they make.
    pub by: Option<(Vec<String>, Groups)>,
    /// What `{item}` stands for in each task.
    labels: Texts,
    pub kind: Kind,
}

/// What the rows of a set were at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Values with no fields.
    Values,
    /// Paths that were found on disk.
    Paths,
    Sheet(PathId),
    Tables,
}

impl ItemSet {
    pub fn new(rows: Table, unfiltered: Table, by: &[String], kind: Kind) -> Result<Self, String> {
        let mut items = rows.clone();
        let mut groups = None;
        if !by.is_empty() {
            let keys: Vec<_> = by.iter().map(|field| column(&rows, field)).collect::<Result<_, _>>()?;
            let made = rows.group_by(&keys);
            items = made.summary();
            groups = Some((by.to_vec(), made));
        }
        let labels = if by.is_empty() && matches!(kind, Kind::Values | Kind::Paths) {
            items.rows().map(Row::first_label).collect()
        } else {
            items.rows().map(Row::label).collect()
        };
        Ok(Self { items, rows, unfiltered, by: groups, labels, kind })
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.len()).map(|index| Item { set: self, index })
    }

    pub fn side(&self) -> Side<'_> {
        Side { rows: &self.rows, unfiltered: &self.unfiltered }
    }

    /// Whether each item is a path that was found on disk.
    pub fn are_paths(&self) -> bool {
        self.kind == Kind::Paths && self.by.is_none()
    }

    /// Whether a field is part of what an item is. Any other may differ among its rows.
    pub fn fixes(&self, field: &str) -> bool {
        let keys = self.by.as_ref().map_or(usize::MAX, |(fields, _)| fields.len());
        self.items.column(field).is_some_and(|column| column < keys)
    }

    /// Checks that each item has one value for a field.
    pub fn check_field(&self, field: &str) -> Result<(), String> {
        let column = column(&self.rows, field)?;
        match &self.by {
            Some((_, groups)) if self.items.column(field).is_none() => groups
                .check_constant(column)
                .map_err(|error| format!("a group has no one {{item.{field}}}: {error}")),
            _ => Ok(()),
        }
    }
}

/// The position of a column that is about to be used.
pub(crate) fn column(table: &Table, field: &str) -> Result<usize, String> {
    table.usable_column(field).map_err(explain)
}

/// An error of a table, with a cure where there is one.
pub(crate) fn explain(error: tables::Error) -> String {
    if let tables::Error::NothingShared(_) = error {
        return format!(
            "{error}; `rename` makes one, and with `on = []` every row of one goes with every row of the other"
        );
    }
    let tables::Error::NoColumn { known, name, .. } = &error else { return error.to_string() };
    let hint = suggestion(name, known.iter().map(String::as_str));
    if hint.is_empty() && !known.is_empty() {
        format!("{error}; there are `{}`", known.join("`, `"))
    } else {
        format!("{error}{hint}")
    }
}

/// What one task stands for.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub(crate) set: &'a ItemSet,
    pub(crate) index: usize,
}

impl<'a> Item<'a> {
    /// What `{item}` stands for.
    pub fn label(self) -> &'a str {
        &self.set.labels[self.index]
    }

    pub(crate) fn stem(self) -> &'a str {
        Path::new(self.label()).file_stem().and_then(|stem| stem.to_str()).unwrap_or(self.label())
    }

    /// The path that was found, if it is one.
    pub fn path(self) -> Option<&'a str> {
        self.set.are_paths().then(|| self.label())
    }

    /// The values of its fields.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.set.items.columns().len()).map(move |column| self.row().cell(column))
    }

    /// Its fields with their values. One that has none is the field `item`.
    pub fn fields(self) -> Vec<(String, String)> {
        if self.cells().next().is_none() {
            return vec![("item".into(), self.label().into())];
        }
        let names = self.set.items.columns().map(String::from);
        names.zip(self.cells().map(String::from)).collect()
    }

    pub(crate) fn row(self) -> Row<'a> {
        self.set.items.row(self.index)
    }

    /// The positions of the rows that it stands for.
    pub(crate) fn rows(self) -> Vec<u32> {
        self.set
            .by
            .as_ref()
            .map_or_else(|| vec![self.index as u32], |(_, groups)| groups.members(self.index).into())
    }
}
