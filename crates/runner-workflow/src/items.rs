//! Items: the values that a task fans out over, with their fields.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use pipeline::{Each, Items, Source};
use rustc_hash::FxHashSet;
use taskgraph::limits;

use super::suggestion;
use super::template::Slot;
use ledger::files::{PathId, split};

/// Items that have the same fields, which may be none.
#[derive(Debug, Default)]
pub struct Table {
    pub fields: Vec<String>,
    /// Row by row.
    pub cells: Vec<Arc<str>>,
    /// What `{item}` stands for in each row.
    pub labels: Vec<Box<str>>,
    /// Whether the labels are paths that were found on disk.
    pub are_paths: bool,
    pub sheet: Option<Sheet>,
}

/// The file that a table was read from.
#[derive(Clone, Debug)]
pub struct Sheet {
    pub path: PathId,
    pub name: String,
    /// The line of each row.
    pub lines: Vec<u64>,
}

/// A task's `each`, worked out.
#[derive(Debug)]
pub struct ItemSet {
    /// One row for each task.
    pub items: Arc<Table>,
    /// The rows before `by` made groups of them.
    pub rows: Arc<Table>,
}

#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub table: &'a Table,
    pub row: usize,
}

impl<'a> Item<'a> {
    pub fn label(self) -> &'a str {
        &self.table.labels[self.row]
    }

    pub fn cells(self) -> &'a [Arc<str>] {
        &self.table.cells[self.row * self.table.fields.len()..][..self.table.fields.len()]
    }

    pub fn field(self, name: &str) -> Option<&'a Arc<str>> {
        Some(&self.cells()[self.table.column(name)?])
    }

    /// The path that was found, if it is one.
    pub fn path(self) -> Option<&'a str> {
        self.table.are_paths.then(|| self.label())
    }

    pub fn value(self, slot: Slot<'_>) -> Option<&'a str> {
        let label = self.label();
        match slot {
            Slot::Item => Some(label),
            Slot::Stem => Some(Path::new(label).file_stem().and_then(|stem| stem.to_str()).unwrap_or(label)),
            Slot::Dir => Some(split(label.trim_end_matches('/')).0),
            Slot::Field(name) => self.field(name).map(|cell| &**cell),
            _ => None,
        }
    }

    /// How a message names it.
    pub fn place(self) -> String {
        match &self.table.sheet {
            Some(sheet) => format!("row {} of {}", sheet.lines[self.row], sheet.name),
            None => format!("item `{}`", self.label()),
        }
    }
}

/// Whether two names of a field are the same but for letter case and the marks between words.
pub fn are_alike(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().flat_map(char::to_lowercase).map(|c| if matches!(c, ' ' | '-') { '_' } else { c })
    }
    letters(a).eq(letters(b))
}

/// How many items a source has, if that can be told without the disk. It builds nothing.
pub fn size(source: &Source) -> Option<u128> {
    let of_each = |each: &Each| match *each {
        Each::List(ref items) => Some(items.len() as u128),
        Each::Range { from, to, step } => Some(u128::from(to.abs_diff(from) / step) + 1),
        Each::Glob(_) | Each::OpenRange(_) => None,
    };
    match source {
        Source::Plain(each) => of_each(each),
        Source::Grid(axes) => {
            axes.iter().try_fold(1, |size: u128, axis| Some(size.saturating_mul(of_each(&axis.1)?)))
        }
        Source::Tables(tables) => Some(tables.len() as u128),
        _ => None,
    }
}

pub fn check_size(count: u128, others: u128) -> Result<(), String> {
    match count.saturating_add(others) > limits::TASKS as u128 {
        true => Err(format!("`each` gives {count} items, and the limit is 20 million tasks in all")),
        false => Ok(()),
    }
}

/// The values of a list or a range.
pub fn values(each: &Each) -> Vec<String> {
    match *each {
        Each::List(ref items) => items.clone(),
        Each::Range { from, to, step } => (from..=to).step_by(step as usize).map(|n| n.to_string()).collect(),
        Each::OpenRange(_) => Vec::new(),
        Each::Glob(ref only) => vec![only.clone()],
    }
}

impl Table {
    pub fn plain(labels: impl IntoIterator<Item = String>) -> Self {
        Self { labels: labels.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The items of `map`: one list as it is, and several as a grid whose fields are their numbers.
    pub fn of_lists(mut lists: Vec<Vec<String>>) -> Result<Self, String> {
        check_size(lists.iter().fold(1, |size: u128, list| size.saturating_mul(list.len() as u128)), 0)?;
        Ok(match lists.len() {
            0 | 1 => Self::plain(lists.pop().unwrap_or_default()),
            _ => Self::grid((1..).map(|number: usize| number.to_string()).zip(lists).collect()),
        })
    }

    /// Every combination, with the last field changing fastest. Numbered fields are left out of labels.
    pub fn grid(axes: Vec<(String, Vec<String>)>) -> Self {
        let (fields, axes): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let axes: Vec<Vec<Arc<str>>> =
            axes.into_iter().map(|axis| axis.into_iter().map(Arc::from).collect()).collect();
        let mut table = Self { fields, ..Self::default() };
        for row in 0..axes.iter().map(Vec::len).product() {
            let (first, mut rest) = (table.cells.len(), row);
            for axis in axes.iter().rev() {
                table.cells.push(axis[rest % axis.len()].clone());
                rest /= axis.len();
            }
            table.cells[first..].reverse();
            let part =
                |(field, cell): (&String, &Arc<str>)| match axes.len() == 1 || field.parse::<u32>().is_ok() {
                    true => cell.to_string(),
                    false => format!("{field}={cell}"),
                };
            let parts: Vec<_> = table.fields.iter().zip(&table.cells[first..]).map(part).collect();
            table.labels.push(parts.join(",").into());
        }
        table
    }

    pub fn of_tables<'a>(
        tables: &'a [Vec<(String, String)>],
        fill: impl Fn(&'a str) -> Cow<'a, str>,
    ) -> Result<Self, String> {
        let first = tables.first().map_or(&[][..], Vec::as_slice);
        let mut table =
            Self { fields: first.iter().map(|(field, _)| field.clone()).collect(), ..Self::default() };
        for (number, entries) in (1..).zip(tables) {
            if let Some((extra, _)) = entries.iter().find(|(field, _)| !table.fields.contains(field)) {
                let hint = suggestion(extra, table.fields.iter().map(String::as_str));
                return Err(format!("table {number} of `each` has `{extra}`, which the first lacks{hint}"));
            }
            for field in &table.fields {
                let cell = entries.iter().find(|(known, _)| known == field);
                let cell = cell.ok_or_else(|| format!("table {number} of `each` has no `{field}`"))?;
                table.cells.push(fill(&cell.1).into());
            }
        }
        Ok(table.labelled())
    }

    /// Labels each row with as many of its first cells as it takes to tell all rows apart.
    pub fn labelled(mut self) -> Self {
        let width = self.fields.len().max(1);
        let tell_apart = |&count: &usize| {
            let mut seen = FxHashSet::default();
            self.cells.chunks(width).all(|row| seen.insert(&row[..count]))
        };
        let count = (1..width).find(tell_apart).unwrap_or(width);
        self.labels = self.cells.chunks(width).map(|row| row[..count].join(",").into()).collect();
        self
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.len()).map(|row| Item { table: self, row })
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.fields.iter().position(|field| field == name);
        exact.or_else(|| self.fields.iter().position(|field| are_alike(field, name)))
    }

    pub fn known_column(&self, name: &str) -> Result<usize, String> {
        self.column(name).ok_or_else(|| {
            let lack = match &self.sheet {
                Some(sheet) => format!("{} has no column `{name}`", sheet.name),
                None => format!("its items have no field `{name}`"),
            };
            match suggestion(name, self.fields.iter().map(String::as_str)) {
                hint if !hint.is_empty() || self.fields.is_empty() => lack + &hint,
                _ => format!("{lack}; there are `{}`", self.fields.join("`, `")),
            }
        })
    }

    /// Some rows, with some of their columns.
    fn part(&self, rows: &[Item<'_>], columns: &[usize]) -> Self {
        let lines = |sheet: &Sheet| rows.iter().map(|item| sheet.lines[item.row]).collect();
        Self {
            fields: columns.iter().map(|&column| self.fields[column].clone()).collect(),
            cells: rows.iter().flat_map(|item| columns.iter().map(|&at| item.cells()[at].clone())).collect(),
            labels: rows.iter().map(|item| item.label().into()).collect(),
            are_paths: self.are_paths,
            sheet: self.sheet.as_ref().map(|sheet| Sheet {
                lines: lines(sheet),
                name: sheet.name.clone(),
                ..*sheet
            }),
        }
    }

    pub fn retain(&self, wanted: impl FnMut(&Item<'_>) -> bool) -> Self {
        self.part(&Vec::from_iter(self.items().filter(wanted)), &Vec::from_iter(0..self.fields.len()))
    }
}

impl ItemSet {
    pub fn whole(table: Arc<Table>) -> Self {
        Self { items: table.clone(), rows: table }
    }

    /// Applies `where` and `by`.
    pub fn narrowed<'a>(
        &self,
        items: &'a Items,
        fill: impl Fn(&'a str) -> Cow<'a, str>,
    ) -> Result<Self, String> {
        let mut set = Self { items: self.items.clone(), rows: self.rows.clone() };
        for pipeline::Condition { name: field, values, .. } in &items.filter {
            let column = set.rows.known_column(field)?;
            let values: FxHashSet<_> = values.iter().map(|value| fill(value)).collect();
            set.rows = Arc::new(set.rows.retain(|item| values.contains(&*item.cells()[column])));
        }
        let by = if items.by.is_empty() && !Arc::ptr_eq(&self.items, &self.rows) {
            &self.items.fields
        } else {
            &items.by
        };
        if by.is_empty() {
            return Ok(Self::whole(set.rows));
        }
        let columns: Vec<_> =
            by.iter().map(|field| set.rows.known_column(field)).collect::<Result<_, _>>()?;
        let mut seen = FxHashSet::default();
        let is_new =
            |item: &Item<'_>| seen.insert(Vec::from_iter(columns.iter().map(|&at| item.cells()[at].clone())));
        let mut groups = set.rows.part(&Vec::from_iter(set.rows.items().filter(is_new)), &columns);
        groups.labels = groups.cells.chunks(columns.len()).map(|row| row.join(",").into()).collect();
        groups.are_paths = false;
        Ok(Self { items: Arc::new(groups), rows: set.rows })
    }
}
