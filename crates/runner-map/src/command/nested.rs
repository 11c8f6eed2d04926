//! Values in a line for another shell, as in `sh -c "rm {}"` or `ssh host "rm {}"`.
//!
//! That shell reads what the first one has left, so a value there is quoted twice.

use std::borrow::Cow;

/// How a second shell will read a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Nesting {
    /// None will.
    None,
    Bare,
    InSingleQuotes,
    InDoubleQuotes,
}

impl Nesting {
    pub fn quote(self, value: &[u8]) -> Cow<'_, [u8]> {
        if self == Self::None || str::from_utf8(value).is_ok_and(shell::is_plain) {
            return value.into();
        }
        let mut quoted = Vec::new();
        for &byte in value {
            match (self, byte) {
                (Self::Bare | Self::InSingleQuotes, b'\'') => quoted.extend(br"'\''"),
                (Self::InDoubleQuotes, b'"' | b'$' | b'`' | b'\\') => quoted.extend([b'\\', byte]),
                _ => quoted.push(byte),
            }
        }
        if self == Self::Bare { [b"'", &quoted[..], b"'"].concat().into() } else { quoted.into() }
    }
}

/// Follows the arguments of a command, as its program will get them.
#[derive(Debug, Default)]
pub(super) struct Arguments {
    earlier: Vec<String>,
    current: String,
    /// Whether the first shell runs a command of its own within the current one.
    has_substitution: bool,
}

impl Arguments {
    pub fn push(&mut self, c: char) {
        self.current.push(c);
    }

    pub fn note_substitution(&mut self) {
        self.has_substitution = true;
    }

    pub fn end_argument(&mut self) {
        self.has_substitution = false;
        if !self.current.is_empty() {
            self.earlier.push(std::mem::take(&mut self.current));
        }
    }

    pub fn end_command(&mut self) {
        *self = Self::default();
    }

    /// For a value that comes next. One that begins a script is taken to be the script.
    pub fn nesting(&self) -> Nesting {
        let has_program = |is_it: &dyn Fn(&str) -> bool| self.earlier.iter().any(|word| is_it(word));
        let is_option_c =
            |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
        let takes_script = has_program(&|word| shell::is_like_sh(word) || word == "su");
        let is_script = has_program(&|word| word == "ssh")
            || (takes_script && self.earlier.last().is_some_and(is_option_c));
        if !is_script || self.has_substitution || !self.current.trim_start().contains(char::is_whitespace) {
            return Nesting::None;
        }
        let mut nesting = Nesting::Bare;
        let mut chars = self.current.chars();
        while let Some(c) = chars.next() {
            match (nesting, c) {
                (Nesting::Bare, '\'') => nesting = Nesting::InSingleQuotes,
                (Nesting::Bare, '"') => nesting = Nesting::InDoubleQuotes,
                (Nesting::InSingleQuotes, '\'') | (Nesting::InDoubleQuotes, '"') => nesting = Nesting::Bare,
                (Nesting::Bare | Nesting::InDoubleQuotes, '\\') => _ = chars.next(),
                _ => {}
            }
        }
        nesting
    }
}
