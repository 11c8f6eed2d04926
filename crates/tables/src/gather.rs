//! Gathering: the rows of some tables that agree with a few rows of another.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use crate::error::Error;
use crate::groups::Groups;
use crate::join::Shared;
use crate::table::{Row, Table};

/// A join that is prepared once, and then asked for the partners of a few rows at a time. In SQL:
///
/// ```sql
/// SELECT columns FROM own NATURAL JOIN source WHERE own.rowid IN (...) GROUP BY columns ORDER BY min(source.rowid)
/// ```
///
/// With several sources, their rows are taken together in [`merged_order`].
#[derive(Debug)]
pub struct Gather {
    own: Option<Table>,
    sources: Vec<Source>,
}

#[derive(Debug)]
struct Source {
    /// Without the rows that repeat an earlier one in all that matters, so a gather costs what it finds.
    table: Table,
    index: Groups,
    /// Each row's place in the merged order.
    ranks: Vec<u32>,
    /// The columns of `own` that must agree.
    keys: Vec<usize>,
    /// Those, and the wanted columns that only `own` has.
    own_columns: Vec<usize>,
    wanted: Vec<Wanted>,
}

#[derive(Clone, Copy, Debug)]
enum Wanted {
    InSource(usize),
    InOwn(usize),
}

/// A gathered row, with the row that it agrees with.
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    source: &'a Source,
    row: usize,
    own: Option<Row<'a>>,
}

impl<'a> Found<'a> {
    /// The row that has this column, with the column's position.
    pub fn row_with(self, column: &str) -> Option<(Row<'a>, usize)> {
        let mut rows = std::iter::once(self.source.table.row(self.row)).chain(self.own);
        rows.find_map(|row| Some((row, row.table.column(column)?)))
    }

    /// Its cell in the column with this name.
    pub fn get(self, column: &str) -> Option<&'a str> {
        self.row_with(column).map(|(row, column)| row.cell(column))
    }

    /// Its cells in the columns that were asked for.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        self.source.wanted.iter().map(move |&wanted| match wanted {
            Wanted::InSource(column) => self.source.table.row(self.row).cell(column),
            Wanted::InOwn(column) => self.own.map_or("", |own| own.cell(column)),
        })
    }
}

/// Two are equal if their wanted cells are.
impl PartialEq for Found<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cells().eq(other.cells())
    }
}

impl Eq for Found<'_> {}

impl Hash for Found<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.cells().for_each(|cell| cell.hash(hasher));
    }
}

impl Gather {
    /// Prepares to gather distinct values of `columns` from `sources`, for rows of `own`. With no `own`, all rows agree.
    ///
    /// # Errors
    /// If a column is in neither a source nor `own`, or cannot be used.
    pub fn new(own: Option<&Table>, sources: &[Table], columns: &[&str]) -> Result<Self, Error> {
        let sources = sources.iter().map(|table| Source::new(own, table, columns));
        let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
        let tables = Vec::from_iter(sources.iter().map(|source| source.table.clone()));
        for (rank, (source, row)) in merged_order(&tables).into_iter().enumerate() {
            sources[source].ranks[row] = rank as u32;
        }
        Ok(Self { own: own.cloned(), sources })
    }

    /// How many [`Self::of`] gives. For one row and one source, it takes no longer if they are many.
    pub fn count(&self, rows: &[u32]) -> usize {
        match (&self.own, &self.sources[..], rows) {
            (Some(own), [source], &[row]) => {
                source.index.find(own.row(row as usize).cells(&source.keys)).len()
            }
            _ => self.of(rows).len(),
        }
    }

    /// What agrees with any of the rows of `own` at these positions.
    pub fn of(&self, rows: &[u32]) -> Vec<Found<'_>> {
        let mut found = Vec::new();
        for source in &self.sources {
            let Some(own) = &self.own else {
                found.extend((0..source.table.len()).map(|row| Found { source, row, own: None }));
                continue;
            };
            let mut seen = FxHashSet::default();
            for own in rows.iter().map(|&row| own.row(row as usize)) {
                if rows.len() == 1 || seen.insert(Vec::from_iter(own.cells(&source.own_columns))) {
                    let partners = source.index.find(own.cells(&source.keys));
                    found.extend(partners.iter().map(|&row| Found {
                        source,
                        row: row as usize,
                        own: Some(own),
                    }));
                }
            }
        }
        if self.sources.len() > 1 || (self.own.is_some() && rows.len() > 1) {
            found.sort_by_key(|found| found.source.ranks[found.row]);
            let mut seen = FxHashSet::default();
            found.retain(|&found| seen.insert(found));
        }
        found
    }
}

impl Source {
    fn new(own: Option<&Table>, table: &Table, columns: &[&str]) -> Result<Self, Error> {
        let mut shared = Shared::default();
        if let Some(own) = own {
            shared = Shared::of(own, table);
            shared.check_text(own, table)?;
        }
        let mut distinct = shared.other.clone();
        let mut own_columns = shared.own.clone();
        let mut wanted = Vec::new();
        for name in columns {
            match own {
                Some(own) if table.column(name).is_none() && own.column(name).is_some() => {
                    let column = own.usable_column(name)?;
                    own_columns.push(column);
                    wanted.push(Wanted::InOwn(column));
                }
                _ => {
                    let column = table.usable_column(name)?;
                    distinct.push(column);
                    wanted.push(Wanted::InSource(column));
                }
            }
        }
        let table = table.select(&Groups::new(table, &distinct).firsts());
        let index = Groups::new(&table, &shared.other);
        Ok(Self { ranks: vec![0; table.len()], table, index, keys: shared.own, own_columns, wanted })
    }
}

/// Every row of these tables, as the positions of its table and of itself.
///
/// Tables that were made from the same one are merged into its order. Others follow each other.
pub fn merged_order(tables: &[Table]) -> Vec<(usize, usize)> {
    let mut order = Vec::new();
    let mut left = Vec::from_iter(0..tables.len());
    while let Some(&first) = left.first() {
        let common_parts = |&table: &usize| {
            tables[first]
                .parts
                .iter()
                .zip(&tables[table].parts)
                .take_while(|(a, b)| a.origin == b.origin)
                .count()
        };
        let related = Vec::from_iter(left.extract_if(.., |table| common_parts(table) > 0));
        let start = order.len();
        order.extend(related.iter().flat_map(|&table| (0..tables[table].len()).map(move |row| (table, row))));
        if related.len() > 1 {
            let depth = related.iter().map(common_parts).min().unwrap_or(0);
            let descent = |&(table, row): &(usize, usize)| {
                tables[table].parts[..depth].iter().map(move |part| part.rows[row])
            };
            order[start..].sort_by(|a, b| descent(a).cmp(descent(b)));
        }
    }
    order
}
