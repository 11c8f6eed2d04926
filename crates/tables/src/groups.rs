//! The one index: rows by their cells in some columns. Grouping, joining and gathering all use it.

use std::hash::{Hash, Hasher};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxHasher;

use crate::agreement::contradiction;
use crate::error::Error;
use crate::table::{Origin, Part, Table};

/// A table's rows, divided by their cells in some columns. Groups are in the order of their first rows.
#[derive(Debug)]
pub struct Groups {
    table: Table,
    keys: Vec<usize>,
    /// Positions of groups, by the hash of their cells.
    lookup: HashTable<u32>,
    /// The rows of each group in turn, in the table's order.
    members: Vec<u32>,
    /// Where each group begins in `members`, and then where the last ends.
    starts: Vec<u32>,
}

fn hash<'a>(cells: impl Iterator<Item = &'a str>) -> u64 {
    let mut hasher = FxHasher::default();
    cells.for_each(|cell| cell.hash(&mut hasher));
    hasher.finish()
}

impl Table {
    /// Its rows, divided by their cells in the columns at these positions.
    pub fn group_by(&self, columns: &[usize]) -> Groups {
        Groups::new(self, columns)
    }
}

impl Groups {
    pub(crate) fn new(table: &Table, keys: &[usize]) -> Self {
        let mut lookup = HashTable::<u32>::new();
        // Each group's first row and hash.
        let mut firsts: Vec<(usize, u64)> = Vec::new();
        let mut group_of = Vec::with_capacity(table.len());
        for row in table.rows() {
            let hash = hash(row.cells(keys));
            let is_same = |&group: &u32| table.row(firsts[group as usize].0).cells(keys).eq(row.cells(keys));
            let group = match lookup.entry(hash, is_same, |&group| firsts[group as usize].1) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(place) => {
                    let group = firsts.len() as u32;
                    place.insert(group);
                    firsts.push((row.index, hash));
                    group
                }
            };
            group_of.push(group as usize);
        }
        let mut starts = vec![0; firsts.len() + 1];
        for &group in &group_of {
            starts[group + 1] += 1;
        }
        for group in 0..firsts.len() {
            starts[group + 1] += starts[group];
        }
        let mut next = starts.clone();
        let mut members = vec![0; table.len()];
        for (row, &group) in group_of.iter().enumerate() {
            members[next[group] as usize] = row as u32;
            next[group] += 1;
        }
        Self { table: table.clone(), keys: keys.into(), lookup, members, starts }
    }

    /// How many groups there are.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The positions of a group's rows.
    pub fn members(&self, group: usize) -> &[u32] {
        &self.members[self.starts[group] as usize..self.starts[group + 1] as usize]
    }

    /// The position of each group's first row.
    pub fn firsts(&self) -> Vec<u32> {
        (0..self.len()).map(|group| self.members(group)[0]).collect()
    }

    /// The rows that have these cells.
    pub(crate) fn find<'a>(&self, cells: impl Iterator<Item = &'a str> + Clone) -> &[u32] {
        let is_same = |&group: &u32| {
            let first = self.table.row(self.members(group as usize)[0] as usize);
            first.cells(&self.keys).eq(cells.clone())
        };
        self.lookup.find(hash(cells.clone()), is_same).map_or(&[], |&group| self.members(group as usize))
    }

    /// Checks that a column is the same throughout each group.
    ///
    /// # Errors
    /// With two rows that differ.
    pub fn check_constant(&self, column: usize) -> Result<(), Error> {
        for group in 0..self.len() {
            let members = self.members(group);
            let first = self.table.row(members[0] as usize);
            let mut rest = members[1..].iter().map(|&row| self.table.row(row as usize));
            if let Some(other) = rest.find(|row| row.cell(column) != first.cell(column)) {
                return Err(contradiction((first, column), (other, column)));
            }
        }
        Ok(())
    }

    /// A row for each group, labelled by its keys. It has those, and then each column that is the same
    /// throughout each group.
    pub fn summary(&self) -> Table {
        let mut summary = self.table.select(&self.firsts());
        let labels = summary.joined_cells(&self.keys);
        let others = (0..summary.columns.len()).filter(|at| !self.keys.contains(at));
        let constant = others.filter(|&at| self.check_constant(at).is_ok());
        summary.columns =
            self.keys.iter().copied().chain(constant).map(|at| summary.columns[at].clone()).collect();
        for part in &mut summary.parts {
            part.is_in_label = false;
        }
        let has_bad_bytes = summary.parts.iter().any(|part| part.origin.has_bad_bytes);
        summary.parts.push(Part::whole(Origin { labels, has_bad_bytes, ..Origin::default() }));
        summary
    }
}
