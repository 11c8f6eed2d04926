#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod scanner;
#[cfg(all(test, unix))]
mod tests;

use std::borrow::Cow;
use std::fmt::Write;

use crate::scanner::{Context, Scanner};

/// Linux takes no single argument of 128 KiB or more.
pub const LONGEST_ARGUMENT: usize = (128 << 10) - 1;
/// How the variables that hold values begin.
const VARIABLE: &str = "_hs";

/// Why a value cannot go where the line has it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It could end the document.
    #[error("{0:?} cannot go into a quoted here-document; use `env`")]
    Document(String),
    /// It could run a command there.
    #[error("{0:?} cannot go into shell arithmetic")]
    Arithmetic(String),
    /// This shell has no way to spell it.
    #[error("{0:?} is not UTF-8, so it can be quoted only for bash")]
    NotText(String),
}

/// A stretch of a line.
#[derive(Clone, Debug)]
pub enum Part<'a, V> {
    /// Code for the shell.
    Text(Cow<'a, str>),
    /// Data, with spaces between.
    Values(Vec<V>),
}

/// Whether the shell reads this as one word, with no special meaning in any position.
pub fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./+,:@%".contains(c))
}

/// A word as it would be typed into a shell.
pub fn quote(word: &str) -> String {
    if is_plain(word) { word.into() } else { in_quotes(word.as_bytes()) }
}

/// Whether a program reads lines as `sh` does, so that values can be quoted for it.
pub fn is_like_sh(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"].contains(&name)
}

/// Joins the parts of a line.
///
/// # Errors
/// If a value cannot be made safe in its place.
pub fn fill<V: AsRef<[u8]>>(parts: &[Part<'_, V>], is_bash: bool) -> Result<String, Error> {
    let count_variables = |part: &Part<'_, V>| match part {
        Part::Text(text) => text.matches(VARIABLE).count(),
        Part::Values(_) => 0,
    };
    let mut line = Line {
        assignments: String::new(),
        text: String::new(),
        // A line that has been filled before has such variables already.
        variables: parts.iter().map(count_variables).sum(),
        scanner: Scanner::new(is_bash),
        is_bash,
    };
    for (at, part) in parts.iter().enumerate() {
        match part {
            Part::Text(text) => {
                line.scanner.read(text);
                line.text.push_str(text);
            }
            Part::Values(values) => {
                let next = parts.get(at + 1);
                let is_redirected = matches!(next, Some(Part::Text(next)) if next.starts_with(['<', '>']));
                line.push_values(values, is_redirected)?;
            }
        }
    }
    Ok(line.assignments + &line.text)
}

struct Line {
    assignments: String,
    text: String,
    variables: usize,
    scanner: Scanner,
    is_bash: bool,
}

impl Line {
    fn push_values(&mut self, values: &[impl AsRef<[u8]>], is_redirected: bool) -> Result<(), Error> {
        if self.scanner.take_escape() {
            self.text.push('\\');
        }
        // A bare value would lengthen the name in `$x`, or name a file descriptor before `>`.
        let follows_name =
            self.text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').ends_with('$');
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                self.text.push(' ');
            }
            self.push_value(value.as_ref(), follows_name || is_redirected)?;
        }
        self.scanner.pass_value();
        Ok(())
    }

    fn push_value(&mut self, bytes: &[u8], needs_quotes: bool) -> Result<(), Error> {
        let value = String::from_utf8_lossy(bytes);
        let is_text = matches!(value, Cow::Borrowed(_));
        if !is_text && !self.is_bash {
            return Err(Error::NotText(value.into()));
        }
        let (open, close) = match self.scanner.context() {
            Some(Context::Comment) => return Ok(()),
            Some(Context::Document { end, quoted: true }) => {
                if !is_text || value.contains('\n') || value.trim_start_matches('\t') == end {
                    return Err(Error::Document(value.into()));
                }
                self.text.push_str(&value);
                return Ok(());
            }
            Some(Context::Document { .. }) => ("", ""),
            _ if is_plain(&value) && !needs_quotes => {
                self.text.push_str(&value);
                return Ok(());
            }
            _ if self.scanner.is_surely_unquoted() => {
                self.text.push_str(&in_quotes(bytes));
                return Ok(());
            }
            Some(Context::Single) => ("'\"", "\"'"),
            Some(Context::Escaping) => ("'\"", "\"$'"),
            // Bash runs the commands in a subscript, even if it comes from a variable.
            Some(Context::Arithmetic) if value.contains('[') => return Err(Error::Arithmetic(value.into())),
            Some(Context::Double | Context::Arithmetic) => ("", ""),
            Some(Context::Parenthesis | Context::Backtick | Context::Case) | None => ("\"", "\""),
        };
        self.variables += 1;
        let name = format!("{VARIABLE}{}", self.variables);
        let _ = write!(self.assignments, "{name}={}; ", in_quotes(bytes));
        let _ = write!(self.text, "{open}${{{name}}}{close}");
        Ok(())
    }
}

/// Bytes that are not UTF-8 are spelt as bash's escapes, so that a line is always text.
fn in_quotes(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => format!("'{}'", text.replace('\'', r"'\''")),
        Err(_) => format!("$'{}'", bytes.escape_ascii()),
    }
}
