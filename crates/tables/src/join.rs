//! Joins and products.

use std::sync::Arc;

use crate::agreement::{contradiction, no_partner};
use crate::error::{Error, Quoted, check_size};
use crate::groups::Groups;
use crate::names::are_alike;
use crate::table::{Builder, Column, Table};
use crate::texts::Texts;

/// The positions of the columns that two tables share, in each of them.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub own: Vec<usize>,
    pub other: Vec<usize>,
}

impl Shared {
    pub fn of(own: &Table, other: &Table) -> Self {
        let mut shared = Self::default();
        for (at, name) in own.columns().enumerate() {
            let is_its_match = |&partner: &usize| {
                let theirs = &other.columns[partner].name;
                theirs == name || (are_alike(theirs, name) && own.column(theirs) == Some(at))
            };
            if let Some(partner) = other.column(name).filter(is_its_match) {
                shared.own.push(at);
                shared.other.push(partner);
            }
        }
        shared
    }

    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.own.iter().copied().zip(self.other.iter().copied())
    }

    /// Bytes that are not text all read alike, so rows would agree that do not.
    pub fn check_text(&self, own: &Table, other: &Table) -> Result<(), Error> {
        for (a, b) in self.pairs() {
            if !Arc::ptr_eq(&own.columns[a].cells, &other.columns[b].cells) {
                own.check_text(a)?;
                other.check_text(b)?;
            }
        }
        Ok(())
    }
}

impl Table {
    /// A table with one column. With `is_named`, its labels have the form `name=value`.
    pub fn of_column(name: &str, values: &Texts, is_named: bool) -> Self {
        let mut builder = Builder::new([name]);
        values.iter().for_each(|value| builder.push([value]));
        let labels = if is_named {
            values.iter().map(|value| format!("{name}={value}")).collect()
        } else {
            values.clone()
        };
        builder.finish_with_labels(labels)
    }

    /// Each row with each row of `other` that agrees with it on the columns `on`, or if that is empty on all
    /// that they share. The order is this table's, and then the other's.
    ///
    /// # Errors
    /// If they share no column, a row has no partner, or the result is too large.
    pub fn join(&self, other: &Self, on: &[&str]) -> Result<Self, Error> {
        let shared = Shared::of(self, other);
        let mut keys = if on.is_empty() { Shared::of(self, other) } else { Shared::default() };
        for name in on {
            keys.own.push(self.usable_column(name)?);
            keys.other.push(other.usable_column(name)?);
        }
        if keys.own.is_empty() {
            return Err(Error::NothingShared([self.name(), other.name()]));
        }
        keys.check_text(self, other)?;
        let index = Groups::new(other, &keys.other);
        let partners = Vec::from_iter(self.rows().map(|row| index.find(row.cells(&keys.own))));
        if let Some(lonely) = partners.iter().position(|rows| rows.is_empty()) {
            return Err(no_partner(self.row(lonely), other, &keys));
        }
        let mut joined = self.paired(other, &partners, &shared.other)?;
        let multiplies = joined.len() > self.len();
        for part in &mut joined.parts[self.parts.len()..] {
            part.is_in_label &= multiplies;
        }
        for (own, theirs) in shared.pairs().filter(|(own, _)| !keys.own.contains(own)) {
            let mut pairs = self.rows().zip(&partners).flat_map(|(row, partners)| {
                partners.iter().map(move |&partner| (row, other.row(partner as usize)))
            });
            if let Some((row, partner)) = pairs.find(|(row, partner)| row.cell(own) != partner.cell(theirs)) {
                joined.columns[own].dispute = Some(contradiction((row, own), (partner, theirs)));
            }
        }
        Ok(joined)
    }

    /// Each row with every row of `other`.
    ///
    /// # Errors
    /// If both have a column of one name, or the result is too large.
    pub fn product(&self, other: &Self) -> Result<Self, Error> {
        let is_twice = |name: &&str| {
            let is_in_sheet = |at: usize| self.parts[self.columns[at].part].origin.sheet.is_some();
            self.column(name).is_some_and(|at| self.columns[at].name == *name || is_in_sheet(at))
        };
        if let Some(name) = other.columns().find(is_twice) {
            return Err(Error::Invalid(format!(
                "there is a column {} in {} already",
                Quoted(name),
                self.name()
            )));
        }
        let all = Vec::from_iter(0..other.len() as u32);
        self.paired(other, &vec![&all[..]; self.len()], &[])
    }

    /// Each row with each of its partners, less some of the other's columns.
    fn paired(&self, other: &Self, partners: &[&[u32]], without: &[usize]) -> Result<Self, Error> {
        check_size(partners.iter().map(|rows| rows.len() as u128).sum())?;
        let repeated =
            (0..).zip(partners).flat_map(|(row, partners)| std::iter::repeat_n(row, partners.len()));
        let mut table = self.select(&Vec::from_iter(repeated));
        let added = other.columns.iter().enumerate().filter(|(at, _)| !without.contains(at));
        let moved = |column: &Column| Column { part: column.part + self.parts.len(), ..column.clone() };
        table.columns.extend(added.map(|(_, column)| moved(column)));
        table.parts.extend(other.select(&partners.concat()).parts);
        Ok(table)
    }
}
