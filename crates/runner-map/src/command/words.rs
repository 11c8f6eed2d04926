//! Splitting a line into words, and those into text and placeholders.
//!
//! A word here is what `-X` repeats: it ends at any white space, and at an operator outside quotes.

use super::nested::{Arguments, Nesting};
use super::placeholder::{Meaning, Placeholder};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum Piece {
    Text(String),
    Placeholder(Placeholder, Nesting),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    /// The spaces and operators ahead of it.
    pub gap: String,
    pub pieces: Vec<Piece>,
    /// Whether it leaves the quoting other than it found it, so that it cannot be repeated.
    pub is_unbalanced: bool,
}

impl Word {
    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Placeholder(placeholder, _) => Some(*placeholder),
            Piece::Text(_) => None,
        })
    }

    pub fn has_all_values(&self) -> bool {
        self.placeholders().any(|placeholder| matches!(placeholder, Placeholder::All(_)))
    }

    /// Its text, if it has no placeholder.
    pub fn literal(&self) -> Option<&str> {
        if let [Piece::Text(text)] = &self.pieces[..] { Some(text) } else { None }
    }
}

/// `columns` are the names from a header.
pub(super) fn split(line: &str, columns: &[String]) -> Result<Vec<Word>> {
    let mut splitter = Splitter::default();
    let mut rest = line;
    while let Some(c) = rest.chars().next() {
        let follows_dollar = line[..line.len() - rest.len()].ends_with('$');
        let length = if c == '{' && !follows_dollar { splitter.take_braces(rest, columns)? } else { None };
        if length.is_none() {
            splitter.take(c);
        }
        rest = &rest[length.unwrap_or(c.len_utf8())..];
    }
    splitter.end_word();
    Ok(splitter.words)
}

#[derive(Default)]
struct Splitter {
    words: Vec<Word>,
    word: Word,
    /// The quote that is open, now and when the word began.
    quote: Option<char>,
    first_quote: Option<char>,
    is_escaped: bool,
    arguments: Arguments,
}

impl Splitter {
    /// Takes what `text` begins with, unless its brace is an ordinary one, and gives the length.
    fn take_braces(&mut self, text: &str, columns: &[String]) -> Result<Option<usize>> {
        if let Some(word) = braced(&text[1..]) {
            let is_doubled = text[word.len() + 3..].starts_with('}');
            if is_doubled && (is_perl(word) || Meaning::of(word, columns) != Meaning::Text) {
                text[1..word.len() + 3].chars().for_each(|c| self.take(c));
                return Ok(Some(word.len() + 4));
            }
        }
        if let Some(end) = text.find("=}").filter(|&end| is_perl(&text[1..=end])) {
            return Err(foreign(&text[..end + 2]));
        }
        let Some(word) = braced(text) else { return Ok(None) };
        match Meaning::of(word, columns) {
            Meaning::Placeholder(placeholder) => {
                self.word.pieces.push(Piece::Placeholder(placeholder, self.arguments.nesting()));
                self.arguments.push('_');
                self.is_escaped = false;
                Ok(Some(word.len() + 2))
            }
            Meaning::Foreign => Err(foreign(&text[..word.len() + 2])),
            // In single quotes it is more likely a program, such as awk's `{print}`.
            Meaning::UnknownColumn if self.quote != Some('\'') => Err(Error::Usage(format!(
                "the header has no column for {{{word}}}; it has `{}`. For the text itself, write {{{{{word}}}}}",
                columns.join("`, `")
            ))),
            Meaning::UnknownColumn | Meaning::Text => Ok(None),
        }
    }

    fn take(&mut self, c: char) {
        let is_escaped = std::mem::take(&mut self.is_escaped);
        let is_operator = self.quote.is_none() && ";|&<>()`".contains(c);
        self.follow_arguments(c, is_escaped, is_operator);
        if !is_escaped && (c.is_ascii_whitespace() || is_operator) {
            if !self.word.pieces.is_empty() {
                self.end_word();
            }
            self.word.gap.push(c);
            return;
        }
        match (self.quote, c) {
            _ if is_escaped => {}
            (None, '\'' | '"') => self.quote = Some(c),
            (Some(open), _) if open == c => self.quote = None,
            (None | Some('"'), '\\') => self.is_escaped = true,
            _ => {}
        }
        match self.word.pieces.last_mut() {
            Some(Piece::Text(text)) => text.push(c),
            _ => self.word.pieces.push(Piece::Text(c.into())),
        }
    }

    /// Passes on what the shell will leave of a character.
    fn follow_arguments(&mut self, c: char, is_escaped: bool, is_operator: bool) {
        let follows_dollar = matches!(self.word.pieces.last(), Some(Piece::Text(text)) if text.ends_with('$') && !text.ends_with("\\$"));
        match (self.quote, c) {
            _ if is_escaped => self.arguments.push(c),
            _ if is_operator || (self.quote.is_none() && c == '\n') => self.arguments.end_command(),
            (None, ' ' | '\t') => self.arguments.end_argument(),
            (Some('"'), '`') => self.arguments.note_substitution(),
            (Some('"'), '(') if follows_dollar => self.arguments.note_substitution(),
            (None | Some('"'), '"' | '\\') | (None | Some('\''), '\'') => {}
            _ => self.arguments.push(c),
        }
    }

    fn end_word(&mut self) {
        self.word.is_unbalanced = self.quote != self.first_quote;
        self.first_quote = self.quote;
        self.words.push(std::mem::take(&mut self.word));
    }
}

/// What stands in the braces that `text` begins with.
fn braced(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let end = inside.find(['{', '}'])?;
    inside[end..].starts_with('}').then_some(&inside[..end])
}

/// Whether this is the inside of `{= ... =}` or `{=2 ... =}`.
fn is_perl(word: &str) -> bool {
    word.len() > 1 && word.starts_with('=') && word.ends_with('=')
}

fn foreign(placeholder: &str) -> Error {
    let kind = if placeholder.starts_with("{=") { "Perl expression {= =}" } else { "placeholder" };
    Error::Usage(format!(
        "`{placeholder}` is GNU parallel's {kind}, which `map` does not have; \
         use the shell's own, as in `f={{}}; echo \"${{f%%.*}}\"`"
    ))
}
