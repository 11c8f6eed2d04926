//! Whitespace-separated numbers, with `#` comments.

use std::fmt::Display;

use crate::error::{Fault, Quoted};

pub(super) struct Words<'a> {
    rest: &'a str,
    /// The word read last.
    pub last: &'a str,
}

impl<'a> Words<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, last: &text[..0] }
    }

    fn next(&mut self) -> Option<&'a str> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest[self.rest.find(['\n', '\r'])?..].trim_start();
        }
        let length = self.rest.find(|c: char| c.is_whitespace() || c == '#').unwrap_or(self.rest.len());
        if length == 0 {
            return None;
        }
        (self.last, self.rest) = self.rest.split_at(length);
        Some(self.last)
    }

    fn word(&mut self, what: impl Display) -> Result<&'a str, Fault> {
        let end = &self.last[self.last.len()..];
        self.next().ok_or_else(|| Fault::at(end, format!("the file ends before {what}")))
    }

    pub(super) fn number(&mut self, what: impl Display) -> Result<f64, Fault> {
        super::number(self.word(&what)?, what)
    }

    pub(super) fn amount(&mut self, what: impl Display) -> Result<f64, Fault> {
        super::amount(self.word(&what)?, what)
    }

    /// A whole number of at most `limit`.
    pub(super) fn count(&mut self, what: impl Display, limit: usize) -> Result<usize, Fault> {
        let number = self.amount(&what)?;
        if number.fract() != 0.0 {
            Err(Fault::at(self.last, format!("{what} is {number}, which is not a whole number")))
        } else if number > limit as f64 {
            Err(Fault::at(self.last, format!("{what} is {}, above the limit of {limit}", Quoted(self.last))))
        } else {
            Ok(number as usize)
        }
    }

    /// Checks a header's promise of this many more numbers against the size of the file.
    pub(super) fn has_room_for(&self, numbers: u64, promise: impl Display) -> Result<(), Fault> {
        if numbers <= self.rest.len() as u64 / 2 {
            return Ok(());
        }
        Err(Fault::at(
            self.last,
            format!("the file is too short for {promise}, which take {numbers} numbers"),
        ))
    }

    pub(super) fn is_at_end(&self) -> bool {
        Self { ..*self }.next().is_none()
    }

    pub(super) fn end(mut self, after: impl Display) -> Result<(), Fault> {
        match self.next() {
            Some(word) => {
                Err(Fault::at(word, format!("{} follows {after}, where the file should end", Quoted(word))))
            }
            None => Ok(()),
        }
    }
}
