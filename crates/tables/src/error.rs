use std::fmt::{self, Write};

/// What is wrong with a table, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name stands for no column.
    #[error("there is no column {} in {table}", Quoted(name))]
    NoColumn {
        /// The table's sheets.
        table: String,
        /// The name that was asked for.
        name: String,
        /// The names that work.
        known: Vec<String>,
    },
    /// Two tables that are to be joined have no column in common.
    #[error("{} and {} share no column", .0[0], .0[1])]
    NothingShared([String; 2]),
    /// A row has no partner where it must have one.
    #[error("{row} has no partner in {other}: no row there has {cells}")]
    NoPartner {
        /// Where the row is.
        row: String,
        /// The other table's sheets.
        other: String,
        /// The row's values in the shared columns.
        cells: String,
    },
    /// Two rows that stand for one thing differ.
    #[error("{} is {} in {}, but {} in {}", Quoted(column), Quoted(&values[0]), rows[0], Quoted(&values[1]), rows[1])]
    Contradiction {
        /// Where they differ.
        column: String,
        /// Where the rows are.
        rows: Box<[String; 2]>,
        /// What each has there.
        values: Box<[String; 2]>,
    },
    /// A result would have more than [`MAX_ROWS`](crate::MAX_ROWS).
    #[error("it gives {0} rows, and the limit is 20 million")]
    TooLarge(u128),
    /// A sheet cannot be read, or what was asked is ambiguous.
    #[error("{0}")]
    Invalid(String),
}

/// Users' text in a message: in backticks, cut short, and unable to steer a terminal.
#[doc(hidden)]
#[derive(Debug)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        f.write_char('`')?;
        for c in chars.by_ref().take(100) {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }?;
        }
        f.write_str(if chars.next().is_some() { "...`" } else { "`" })
    }
}

pub(crate) fn check_size(rows: u128) -> Result<(), Error> {
    if rows > crate::MAX_ROWS as u128 { Err(Error::TooLarge(rows)) } else { Ok(()) }
}
