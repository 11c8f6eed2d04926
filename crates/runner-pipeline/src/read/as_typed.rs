//! Keeps the numbers of parameters and fields as they were typed: `1e-3` must not become `0.001`.
//!
//! Parsers hand over a number's value and not its text. So a file that has been read without error
//! is read once more, with quotes around those numbers.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Items, Pipeline, Source};

/// Tells whether the number under some keys is text. `None` is a position in a list.
type IsText = fn(&[Option<&str>]) -> bool;

/// A value of either syntax.
trait Node: Sized {
    /// The entries of a table with their keys, or those of a list with none.
    fn children(&self) -> Vec<(Option<String>, Self)>;

    /// Where it stands in `text`, if it is a number or a date.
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
        matches!(self.get_ref(), DeValue::Integer(_) | DeValue::Float(_) | DeValue::Datetime(_))
            .then(|| self.span())
    }
}

/// The text with those numbers quoted, if it has any.
pub(crate) fn json(text: &str, is_text: IsText) -> Option<String> {
    quoted(text, &serde_json::from_str::<&RawValue>(text).ok()?, is_text)
}

/// The text with those numbers quoted, if it has any.
pub(crate) fn toml(text: &str, is_text: IsText) -> Option<String> {
    let root = DeTable::parse(text).ok()?;
    quoted(text, &&Spanned::new(root.span(), DeValue::Table(root.into_inner())), is_text)
}

fn quoted(text: &str, root: &impl Node, is_text: IsText) -> Option<String> {
    let mut numbers = Vec::new();
    find(text, root, is_text, &mut Vec::new(), &mut numbers);
    numbers.sort_unstable_by_key(|span| span.start);
    let mut out = String::new();
    let mut done = 0;
    for span in &numbers {
        out.extend([&text[done..span.start], "\"", &text[span.clone()], "\""]);
        done = span.end;
    }
    (!numbers.is_empty()).then(|| out + &text[done..])
}

fn find(
    text: &str,
    node: &impl Node,
    is_text: IsText,
    path: &mut Vec<Option<String>>,
    numbers: &mut Vec<Range<usize>>,
) {
    if let Some(span) = node.number(text) {
        numbers.extend(is_text(&Vec::from_iter(path.iter().map(Option::as_deref))).then_some(span));
        return;
    }
    for (key, child) in node.children() {
        path.push(key);
        find(text, &child, is_text, path, numbers);
        path.pop();
    }
}

/// Whether a pipeline has any of the keys that [`is_value`] looks for.
pub(super) fn may_matter(pipeline: &Pipeline) -> bool {
    let is_plain = |items: &Items| {
        matches!(items.source, Source::Plain(_)) && items.grid.is_empty() && items.fill.is_empty()
    };
    !pipeline.params.is_empty()
        || !pipeline.items.is_empty()
        || pipeline
            .tasks
            .iter()
            .any(|task| !task.each().is_none_or(is_plain) || !task.extras().when.is_empty())
}

/// Whether a number under these keys of a pipeline is a parameter or a field.
pub(super) fn is_value(path: &[Option<&str>]) -> bool {
    match path {
        [Some("params"), ..] | [Some("items"), _, None] => true,
        [Some("tasks"), None, Some("when"), ..] | [Some("defaults"), Some("when"), ..] => true,
        [Some("items"), _, within @ ..]
        | [Some("tasks"), None, Some("each"), within @ ..]
        | [Some("defaults"), Some("each"), within @ ..] => {
            matches!(within, [None, Some(_)] | [Some("grid"), _, None] | [Some("where" | "fill"), ..])
        }
        _ => false,
    }
}
