//! A table is a choice of rows from the tables that it was made of, so deriving one copies no text.

use std::sync::Arc;

use crate::error::{Error, Quoted};
use crate::groups::Groups;
use crate::names::field_name;
use crate::texts::Texts;

/// Rows of text under named columns. Each row also has a label, and there may be labels alone.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) columns: Vec<Column>,
    /// Never empty, and all of one length.
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    /// The name that always works in a placeholder.
    pub field: String,
    /// The part whose rows choose among `cells`.
    pub part: usize,
    pub cells: Arc<Texts>,
    /// Set if a join met this column on both sides with other values. It is an error only once it is used.
    pub dispute: Option<Error>,
}

/// For each row, the row of one origin that went into it.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub origin: Arc<Origin>,
    pub rows: Arc<[u32]>,
    pub is_in_label: bool,
}

/// Rows as they were first given.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    pub sheet: Option<String>,
    /// The line of each row of a sheet.
    pub lines: Vec<usize>,
    pub labels: Texts,
    /// Whether U+FFFD in a cell may stand for bytes that were not text.
    pub has_bad_bytes: bool,
}

impl Part {
    pub fn whole(origin: Origin) -> Self {
        let rows = (0..origin.labels.len() as u32).collect();
        Self { origin: origin.into(), rows, is_in_label: true }
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        let rows = rows.iter().map(|&row| self.rows[row as usize]).collect();
        Self { origin: self.origin.clone(), rows, is_in_label: self.is_in_label }
    }
}

impl Column {
    pub fn new(name: String, part: usize, cells: Texts) -> Self {
        Self { field: field_name(&name), name, part, cells: cells.into(), dispute: None }
    }
}

/// Makes a table row by row.
#[derive(Debug)]
pub struct Builder {
    columns: Vec<(String, Texts)>,
    len: usize,
}

impl Builder {
    /// A table with these columns and no rows.
    pub fn new(columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(|name| (name.into(), Texts::default())).collect(), len: 0 }
    }

    /// Adds a row. Cells that it lacks are empty.
    pub fn push(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        let mut cells = cells.into_iter();
        for (_, column) in &mut self.columns {
            column.push(cells.next().as_ref().map_or("", AsRef::as_ref));
        }
        self.len += 1;
    }

    /// Labels each row with as many of its first cells as it takes to tell all rows apart.
    pub fn finish(self) -> Table {
        self.finish_from(Origin::default())
    }

    /// Gives the rows these labels.
    ///
    /// # Panics
    /// Unless there is one for each row.
    pub fn finish_with_labels(self, labels: Texts) -> Table {
        assert_eq!(labels.len(), self.len, "a label for each row");
        let columns = self.columns.into_iter().map(|(name, cells)| Column::new(name, 0, cells)).collect();
        Table { columns, parts: vec![Part::whole(Origin { labels, ..Origin::default() })] }
    }

    pub(crate) fn finish_from(self, origin: Origin) -> Table {
        let blanks = std::iter::repeat_n("", self.len).collect();
        let mut table = self.finish_with_labels(blanks);
        let all = Vec::from_iter(0..table.columns.len());
        let too_few = |last: &usize| Groups::new(&table, &all[..=*last]).len() < table.len();
        let count = all.partition_point(too_few) + 1;
        let labels = table.joined_cells(&all[..count.min(all.len())]);
        table.parts = vec![Part::whole(Origin { labels, ..origin })];
        table
    }
}

impl Table {
    /// A table with no columns.
    pub fn of_labels(labels: Texts) -> Self {
        Self { columns: Vec::new(), parts: vec![Part::whole(Origin { labels, ..Origin::default() })] }
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.parts[0].rows.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The row at a position.
    pub fn row(&self, index: usize) -> Row<'_> {
        Row { table: self, index }
    }

    /// Each row in turn.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len()).map(|index| self.row(index))
    }

    /// The columns' names, as they were given.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The position of the column that a name stands for: the one that is spelt so, or else the only one
    /// that is [alike](crate::are_alike), or else the third for `column_3`.
    pub fn column(&self, name: &str) -> Option<usize> {
        if let Some(exact) = self.columns.iter().position(|column| column.name == name) {
            return Some(exact);
        }
        let is_field = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        let spelt_out = if is_field { None } else { Some(field_name(name)) };
        let field = spelt_out.as_deref().unwrap_or(name);
        let mut alike = self.alike(field);
        match (alike.next(), alike.next()) {
            (Some(only), None) => Some(only),
            (Some(_), Some(_)) => None,
            (None, _) => {
                let position = field.strip_prefix("column_")?.parse::<usize>().ok()?.checked_sub(1)?;
                (position < self.columns.len()).then_some(position)
            }
        }
    }

    fn alike(&self, field: &str) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(move |&at| !field.is_empty() && self.columns[at].field == field)
    }

    /// For each column, a name of plain words that stands for it.
    pub fn field_names(&self) -> Vec<String> {
        let name = |(at, column): (usize, &Column)| {
            let works = !column.field.is_empty() && self.column(&column.field) == Some(at);
            if works { column.field.clone() } else { format!("column_{}", at + 1) }
        };
        self.columns.iter().enumerate().map(name).collect()
    }

    /// The position of a column whose cells are about to be used.
    ///
    /// # Errors
    /// If the name stands for none or for several, a cell is not text, or a join left the column in dispute.
    pub fn usable_column(&self, name: &str) -> Result<usize, Error> {
        let Some(at) = self.column(name) else {
            let alike = Vec::from_iter(self.alike(&field_name(name)));
            if let [a, b, ..] = alike[..] {
                return Err(Error::Invalid(format!(
                    "in {}, {} could be {} or {}; call them `column_{}` and `column_{}`",
                    self.name(),
                    Quoted(name),
                    Quoted(&self.columns[a].name),
                    Quoted(&self.columns[b].name),
                    a + 1,
                    b + 1
                )));
            }
            return Err(Error::NoColumn { table: self.name(), name: name.into(), known: self.field_names() });
        };
        self.check_text(at)?;
        self.columns[at].dispute.clone().map_or(Ok(at), Err)
    }

    pub(crate) fn check_text(&self, at: usize) -> Result<(), Error> {
        let column = &self.columns[at];
        if self.parts[column.part].origin.has_bad_bytes
            && let Some(row) = self.rows().find(|row| row.cell(at).contains(char::REPLACEMENT_CHARACTER))
        {
            return Err(not_text(&format!("{} in {}", Quoted(&column.name), row.place_of(at))));
        }
        Ok(())
    }

    /// Checks labels that are about to be used.
    ///
    /// # Errors
    /// If one is not text.
    pub fn check_labels(&self) -> Result<(), Error> {
        if self.parts.iter().any(|part| part.origin.has_bad_bytes)
            && let Some(row) = self.rows().find(|row| row.label().contains(char::REPLACEMENT_CHARACTER))
        {
            return Err(not_text(&row.place()));
        }
        Ok(())
    }

    /// How a message names it.
    pub fn name(&self) -> String {
        let sheets = Vec::from_iter(self.parts.iter().filter_map(|part| part.origin.sheet.as_deref()));
        if sheets.is_empty() { "the items".into() } else { sheets.join(" with ") }
    }

    /// The rows at these positions, in this order.
    pub fn select(&self, rows: &[u32]) -> Self {
        Self {
            columns: self.columns.clone(),
            parts: self.parts.iter().map(|part| part.select(rows)).collect(),
        }
    }

    /// The rows that pass a test.
    pub fn filter(&self, mut keep: impl FnMut(Row<'_>) -> bool) -> Self {
        self.select(&Vec::from_iter(self.rows().filter(|&row| keep(row)).map(|row| row.index as u32)))
    }

    /// The same, with a value in a column's empty cells. A column that is missing is added.
    pub fn fill(&self, name: &str, value: &str) -> Self {
        let mut table = self.clone();
        if let Some(at) = self.column(name) {
            let cells = self.columns[at].cells.iter().map(|cell| if cell.is_empty() { value } else { cell });
            table.columns[at].cells = Arc::new(cells.collect());
        } else {
            let cells = std::iter::repeat_n(value, self.parts[0].origin.labels.len()).collect();
            table.columns.push(Column::new(name.into(), 0, cells));
        }
        table
    }

    /// The same, with new names for some columns.
    ///
    /// # Errors
    /// If an old name stands for no column, or two columns would have one name.
    pub fn rename(&self, names: &[(String, String)]) -> Result<Self, Error> {
        let mut table = self.clone();
        for (old, new) in names {
            let column = &mut table.columns[self.usable_column(old)?];
            column.name.clone_from(new);
            column.field = field_name(new);
        }
        match names.iter().find(|(_, new)| table.alike(&field_name(new)).count() > 1) {
            Some((_, new)) => {
                Err(Error::Invalid(format!("{} would have two columns called {}", self.name(), Quoted(new))))
            }
            None => Ok(table),
        }
    }

    /// Whether it has a column that the other has too.
    pub fn shares_a_column_with(&self, other: &Self) -> bool {
        !crate::join::Shared::of(self, other).own.is_empty()
    }

    /// For each row, its cells in these columns with commas between.
    pub(crate) fn joined_cells(&self, columns: &[usize]) -> Texts {
        let mut all = Texts::default();
        let mut text = String::new();
        for row in self.rows() {
            text.clear();
            for (position, &column) in columns.iter().enumerate() {
                text.extend([if position > 0 { "," } else { "" }, row.cell(column)]);
            }
            all.push(&text);
        }
        all
    }
}

fn not_text(place: &str) -> Error {
    Error::Invalid(format!("{place} is not UTF-8 text; save the sheet as UTF-8"))
}

/// One row of a table.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(crate) table: &'a Table,
    pub(crate) index: usize,
}

impl<'a> Row<'a> {
    /// Its position.
    pub fn index(self) -> usize {
        self.index
    }

    /// Its cell in the column at this position.
    pub fn cell(self, column: usize) -> &'a str {
        let column = &self.table.columns[column];
        &column.cells[self.table.parts[column.part].rows[self.index] as usize]
    }

    /// Its cell in the column with this name.
    pub fn get(self, column: &str) -> Option<&'a str> {
        self.table.column(column).map(|column| self.cell(column))
    }

    pub(crate) fn cells(self, columns: &[usize]) -> impl Iterator<Item = &'a str> + Clone {
        columns.iter().map(move |&column| self.cell(column))
    }

    /// What tells it from the table's other rows.
    pub fn label(self) -> String {
        let parts = self.table.parts.iter().filter(|part| part.is_in_label);
        Vec::from_iter(parts.map(|part| &part.origin.labels[part.rows[self.index] as usize])).join(",")
    }

    /// The label that it had before anything was joined to it.
    pub fn first_label(self) -> &'a str {
        let part = &self.table.parts[0];
        &part.origin.labels[part.rows[self.index] as usize]
    }

    /// How a message names it.
    pub fn place(self) -> String {
        let in_sheet = self.table.parts.iter().find_map(|part| self.line_in(part));
        in_sheet.unwrap_or_else(|| format!("item {}", Quoted(&self.label())))
    }

    /// How a message names the row that gave it the cell in this column.
    pub fn place_of(self, column: usize) -> String {
        self.line_in(&self.table.parts[self.table.columns[column].part]).unwrap_or_else(|| self.place())
    }

    fn line_in(self, part: &Part) -> Option<String> {
        let sheet = part.origin.sheet.as_ref()?;
        Some(format!("row {} of {sheet}", part.origin.lines[part.rows[self.index] as usize]))
    }
}
