//! Keeps the numbers of parameters and fields as they were typed: `1e-3` must not become `0.001`.
//!
//! Parsers hand over a number's value and not its text. So a file that has been read without error
//! is read once more, with quotes around those numbers.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// A value of either syntax.
trait Node: Sized {
    /// The entries of a table with their keys, or those of a list with none.
    fn children(&self) -> Vec<(Option<String>, Self)>;

    /// Where it stands in `text`, if it is a number.
    fn number(&self, text: &str) -> Option<Range<usize>>;
}

impl Node for &RawValue {
    fn children(&self) -> Vec<(Option<String>, Self)> {
        let table = serde_json::from_str::<HashMap<String, Self>>(self.get()).unwrap_or_default();
        let list = serde_json::from_str::<Vec<Self>>(self.get()).unwrap_or_default();
        let keyed = table.into_iter().map(|(key, value)| (Some(key), value));
        keyed.chain(list.into_iter().map(|value| (None, value))).collect()
    }

    fn number(&self, text: &str) -> Option<Range<usize>> {
        let start = self.get().as_ptr().addr() - text.as_ptr().addr();
        self.get()
            .starts_with(|c: char| c == '-' || c.is_ascii_digit())
            .then(|| start..start + self.get().len())
    }
}

impl Node for &Spanned<DeValue<'_>> {
    fn children(&self) -> Vec<(Option<String>, Self)> {
        match self.get_ref() {
            DeValue::Table(table) => {
                table.iter().map(|(key, value)| (Some(key.get_ref().to_string()), value)).collect()
            }
            DeValue::Array(list) => list.iter().map(|value| (None, value)).collect(),
            _ => Vec::new(),
        }
    }

    fn number(&self, _: &str) -> Option<Range<usize>> {
        matches!(self.get_ref(), DeValue::Integer(_) | DeValue::Float(_)).then(|| self.span())
    }
}

/// The text with those numbers quoted, if it has any.
pub(super) fn json(text: &str) -> Option<String> {
    quoted(text, &serde_json::from_str::<&RawValue>(text).ok()?)
}

/// The text with those numbers quoted, if it has any.
pub(super) fn toml(text: &str) -> Option<String> {
    let root = DeTable::parse(text).ok()?;
    quoted(text, &&Spanned::new(root.span(), DeValue::Table(root.into_inner())))
}

fn quoted(text: &str, root: &impl Node) -> Option<String> {
    let mut numbers = Vec::new();
    find(text, root, &mut Vec::new(), &mut numbers);
    numbers.sort_unstable_by_key(|span| span.start);
    let (mut out, mut done) = (String::new(), 0);
    for span in &numbers {
        out.extend([&text[done..span.start], "\"", &text[span.clone()], "\""]);
        done = span.end;
    }
    (!numbers.is_empty()).then(|| out + &text[done..])
}

fn find(text: &str, node: &impl Node, path: &mut Vec<Option<String>>, numbers: &mut Vec<Range<usize>>) {
    if let Some(span) = node.number(text) {
        numbers.extend(is_text(&Vec::from_iter(path.iter().map(Option::as_deref))).then_some(span));
        return;
    }
    for (key, child) in node.children() {
        path.push(key);
        find(text, &child, path, numbers);
        path.pop();
    }
}

/// Whether a number under these keys is a parameter or a field. `None` is a position in a list.
fn is_text(path: &[Option<&str>]) -> bool {
    match path {
        [Some("params"), _] | [Some("items"), _, None] => true,
        [Some("items"), _, within @ ..]
        | [Some("tasks"), None, Some("each"), within @ ..]
        | [Some("defaults"), Some("each"), within @ ..] => {
            matches!(within, [None, Some(_)] | [Some("grid"), _, None] | [Some("where"), ..])
        }
        _ => false,
    }
}
