//! The tokens of Graphviz's DOT language.

use std::borrow::Cow;

use crate::error::{Fault, Quoted};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A name or a value, without its quotes.
    Id(Cow<'a, str>),
    /// A keyword in lower case, or punctuation.
    Mark(&'static str),
    End,
}

const KEYWORDS: [&str; 6] = ["node", "edge", "graph", "digraph", "subgraph", "strict"];
const PUNCTUATION: [&str; 10] = ["->", "[", "]", "=", ";", ",", "{", "}", ":", "--"];

/// Reads tokens, one ahead of its caller.
pub(super) struct Lexer<'a> {
    /// The token that comes next.
    pub next: Token<'a>,
    /// The text from that token on.
    pub here: &'a str,
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, Fault> {
        let mut lexer = Self { next: Token::End, here: text, rest: text };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Takes the next token if it is this keyword or punctuation.
    pub(super) fn eat(&mut self, mark: &'static str) -> Result<bool, Fault> {
        let found = self.next == Token::Mark(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub(super) fn expect(&mut self, mark: &'static str) -> Result<(), Fault> {
        if self.eat(mark)? { Ok(()) } else { Err(self.unexpected(&format!("`{mark}`"))) }
    }

    /// Takes the next token if it is a name or value.
    pub(super) fn eat_id(&mut self) -> Result<Option<Cow<'a, str>>, Fault> {
        let Token::Id(id) = &mut self.next else { return Ok(None) };
        let id = std::mem::take(id);
        self.advance()?;
        Ok(Some(id))
    }

    pub(super) fn id(&mut self, wanted: &str) -> Result<Cow<'a, str>, Fault> {
        self.eat_id()?.ok_or_else(|| self.unexpected(wanted))
    }

    pub(super) fn unexpected(&self, wanted: &str) -> Fault {
        let found = match &self.next {
            Token::Id(id) => Quoted(id).to_string(),
            Token::Mark(mark) => Quoted(mark).to_string(),
            Token::End => "the end of the file".into(),
        };
        Fault::at(self.here, format!("expected {wanted}, found {found}"))
    }

    fn advance(&mut self) -> Result<(), Fault> {
        self.skip_comments()?;
        self.here = self.rest;
        self.next = match self.rest.as_bytes() {
            [] => Token::End,
            [b'"', ..] => Token::Id(self.joined_strings()?),
            [b'<', ..] => Token::Id(self.html()?.into()),
            [b'0'..=b'9' | b'.', ..] | [b'-', b'0'..=b'9' | b'.', ..] => Token::Id(self.numeral().into()),
            [first, ..] if in_word(*first) => {
                let word = self.take(self.rest.bytes().take_while(|&byte| in_word(byte)).count());
                let keyword = KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
                keyword.map_or(Token::Id(word.into()), Token::Mark)
            }
            _ => {
                let mark =
                    PUNCTUATION.into_iter().find(|mark| self.rest.starts_with(mark)).ok_or_else(|| {
                        let stray = Quoted(&self.rest[..1]);
                        Fault::at(
                            self.rest,
                            format!("unexpected {stray}; a name that holds it needs double quotes"),
                        )
                    })?;
                self.take(mark.len());
                Token::Mark(mark)
            }
        };
        Ok(())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn skip_comments(&mut self) -> Result<(), Fault> {
        loop {
            self.rest = self.rest.trim_start();
            let length = match self.rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => {
                    let inside = self.rest[2..].find("*/");
                    inside.ok_or_else(|| Fault::at(self.rest, "this comment is never closed"))? + 4
                }
                _ => return Ok(()),
            };
            self.take(length);
        }
    }

    /// Graphviz would split `2e9` or `1_a` in two, with a warning; their writers mean one word.
    fn numeral(&mut self) -> &'a str {
        let bytes = self.rest.as_bytes();
        let continues = |at: usize| match bytes[at - 1..] {
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => true,
            _ => bytes[at] == b'.' || in_word(bytes[at]),
        };
        self.take((1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len()))
    }

    /// `"a" + "b"`.
    fn joined_strings(&mut self) -> Result<Cow<'a, str>, Fault> {
        let mut text = self.string()?;
        loop {
            self.skip_comments()?;
            let Some(rest) = self.rest.strip_prefix('+') else { return Ok(text) };
            self.rest = rest;
            self.skip_comments()?;
            if !self.rest.starts_with('"') {
                return Err(Fault::at(self.rest, "expected a quoted string after `+`"));
            }
            text.to_mut().push_str(&self.string()?);
        }
    }

    fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        let mut escaped = false;
        let closing = self.rest[1..].bytes().position(|byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        let length = closing.ok_or_else(|| Fault::at(self.rest, "this string is never closed"))?;
        let inside = &self.take(length + 2)[1..=length];
        Ok(if inside.contains('\\') { unescape(inside).into() } else { inside.into() })
    }

    fn html(&mut self) -> Result<&'a str, Fault> {
        let mut depth = 0usize;
        let closing = self.rest.bytes().position(|byte| {
            depth = depth + usize::from(byte == b'<') - usize::from(byte == b'>');
            depth == 0
        });
        let end = closing.ok_or_else(|| Fault::at(self.rest, "this `<` is never closed"))?;
        Ok(&self.take(end + 1)[1..end])
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once('\\') {
        let (meaning, length) = match after.as_bytes() {
            [b'"', ..] => ("\"", 1),
            [b'\\', ..] => ("\\\\", 1),
            [b'\r', b'\n', ..] => ("", 2),
            [b'\n', ..] => ("", 1),
            _ => ("\\", 0),
        };
        text.extend([before, meaning]);
        rest = &after[length..];
    }
    text + rest
}
