//! What went wrong, and where in the text.

use std::fmt;
use std::path::{Path, PathBuf};

pub use tables::Quoted;

/// Input that cannot be read: the file, the place in it and the cause.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    path: Option<PathBuf>,
    position: Option<Position>,
    message: String,
}

#[derive(Debug)]
struct Position {
    line: usize,
    column: usize,
    before: String,
    after: String,
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { path: None, position: None, message: message.to_string() }))
    }

    /// Names the file, unless the error already names another that was opened on the way.
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.path.get_or_insert_with(|| path.to_owned());
        self
    }

    /// The file at fault, if the text came from one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The line at fault, counted from 1, if one is.
    pub fn line(&self) -> Option<usize> {
        self.0.position.as_ref().map(|position| position.line)
    }

    /// The character within [`line`](Self::line), counted from 1.
    pub fn column(&self) -> Option<usize> {
        self.0.position.as_ref().map(|position| position.column)
    }

    /// The cause, without the file and place.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{}: ", path.display())?;
        }
        let Some(Position { line, column, before, after }) = &self.0.position else {
            return f.write_str(self.message());
        };
        write!(f, "line {line}, column {column}: {}", self.message())?;
        if before.trim().is_empty() && after.trim().is_empty() {
            return Ok(());
        }
        write!(f, "\n  | {before}{after}\n  | {:1$}^", "", before.chars().count())
    }
}

impl std::error::Error for Error {}

impl Position {
    /// Characters shown on each side; a minified file is one very long line.
    const CONTEXT: usize = 50;

    fn of(text: &str, offset: usize) -> Self {
        let offset = (0..=offset.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let (head, tail) = text.split_at(offset);
        let start = head.rsplit(['\n', '\r']).next().unwrap_or("");
        let breaks = head.matches(if head.contains('\n') { '\n' } else { '\r' }).count();
        let column = start.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let rest = tail.chars().take_while(|c| !matches!(c, '\n' | '\r'));
        Self {
            line: breaks + 1,
            column: column + 1,
            before: start.chars().skip(column.saturating_sub(Self::CONTEXT)).map(printable).collect(),
            after: rest.take(Self::CONTEXT).map(printable).collect(),
        }
    }
}

/// An error whose line has not been counted yet, so that readers need not track lines.
#[derive(Debug)]
pub struct Fault(Box<(Place, String)>);

#[derive(Debug)]
enum Place {
    Nowhere,
    /// The address of a slice. One that was unescaped into a copy lies outside the text.
    Address(usize),
    Offset(usize),
    /// As `serde_json` counts them: both from 1, the column in bytes.
    LineAndByte(usize, usize),
}

impl Fault {
    fn in_place(place: Place, message: impl fmt::Display) -> Self {
        Self(Box::new((place, message.to_string())))
    }

    /// A fault with no place.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::in_place(Place::Nowhere, message)
    }

    /// A fault at the start of `slice`, a part of the text being read.
    pub(crate) fn at(slice: &str, message: impl fmt::Display) -> Self {
        Self::in_place(Place::Address(slice.as_ptr().addr()), message)
    }

    /// A fault at this byte of the text.
    pub fn at_offset(offset: usize, message: impl fmt::Display) -> Self {
        Self::in_place(Place::Offset(offset), message)
    }

    pub(crate) fn placed_at(self, offset: usize) -> Self {
        Self::at_offset(offset, String::from(self))
    }

    /// Puts what was being read, such as a task, in front of the message.
    pub(crate) fn within(self, subject: Option<String>) -> Self {
        let Some(subject) = subject else { return self };
        let (place, message) = *self.0;
        Self::in_place(place, format_args!("{subject}: {message}"))
    }

    /// Finds its line and column.
    pub fn locate(self, text: &str) -> Error {
        let (place, message) = *self.0;
        let is_json = matches!(place, Place::LineAndByte(..));
        let offset = match place {
            Place::Nowhere => None,
            Place::Address(at) => at.checked_sub(text.as_ptr().addr()).filter(|&at| at <= text.len()),
            Place::Offset(offset) => Some(offset),
            Place::LineAndByte(line, byte) => {
                let above: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
                Some(above + byte.saturating_sub(1))
            }
        };
        let cause = offset.and_then(|offset| text.get(offset..)).filter(|_| is_json).and_then(not_json);
        let mut error = Error::new(message + cause.unwrap_or(""));
        error.0.position = offset.map(|offset| Position::of(text, offset));
        error
    }
}

/// Explains what people and Python put in JSON files, where the parser only says what it expected.
fn not_json(rest: &str) -> Option<&'static str> {
    let starts = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
    let number = starts(&["NaN", "Infinity"]).then_some("; this is not a finite number");
    number.or(starts(&["//", "/*", "#"]).then_some("; JSON has no comments, but TOML does"))
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.0.1
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        let (line, column, full) = (error.line(), error.column(), error.to_string());
        match full.strip_suffix(&format!(" at line {line} column {column}")) {
            Some(message) if line > 0 => Self::in_place(Place::LineAndByte(line, column), message),
            _ => Self::new(full),
        }
    }
}

impl From<jiter::serde::Error> for Fault {
    fn from(error: jiter::serde::Error) -> Self {
        let full = error.to_string();
        let Some(offset) = error.index() else { return Self::new(full) };
        Self::at_offset(offset, full.strip_suffix(&format!(" at index {offset}")).unwrap_or(&full))
    }
}

/// The known word that `word` most likely misspells, if any is close.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Both limits keep a mistake in a huge file as quick to report as in a small one.
    let short = |word: &&str| word.len() <= 64;
    let word = Some(word).filter(short)?.to_lowercase();
    let likeness = |known: &str| strsim::jaro(&word, &known.to_lowercase());
    let scored = known.into_iter().take(10_000).filter(short).map(|known| (likeness(known), known));
    scored.filter(|&(score, _)| score > 0.72).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, known)| known)
}

/// "; did you mean ...?", or nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|near| format!("; did you mean {}?", Quoted(near))).unwrap_or_default()
}
