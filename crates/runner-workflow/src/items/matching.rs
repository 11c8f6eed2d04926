//! `each = { match = "reads/{sample}_R1.fq" }`: the parts of a path as fields.

use tables::{Builder, Table, Texts};

use crate::template::{Piece, Scope, Slot};

#[derive(Debug)]
enum Part {
    Text(String),
    /// A position in the fields.
    Field(usize),
    /// `*`.
    Any,
    /// `**/`.
    Folders,
}

#[derive(Debug, Default)]
pub struct Match {
    fields: Vec<String>,
    parts: Vec<Part>,
}

impl Match {
    /// `template` is in normal form.
    pub fn new(template: &str) -> Self {
        let mut new = Self::default();
        for piece in (Scope { fields: true, unknown: true, ..Scope::default() }).pieces(template) {
            match piece {
                Piece::Text(text) => new.add_text(text),
                Piece::Slot(Slot::Field(name), _) => new.add_field(name),
                Piece::Slot(_, text) => new.add_field(text.trim_matches(['{', '}'])),
            }
        }
        new
    }

    fn add_text(&mut self, text: &str) {
        for (index, between) in text.split("**/").enumerate() {
            self.parts.extend((index > 0).then_some(Part::Folders));
            for (index, text) in between.split('*').enumerate() {
                self.parts
                    .extend((index > 0).then_some(Part::Any).into_iter().chain([Part::Text(text.into())]));
            }
        }
    }

    fn add_field(&mut self, name: &str) {
        let known = self.fields.iter().position(|field| field == name);
        self.parts.push(Part::Field(known.unwrap_or(self.fields.len())));
        self.fields.extend(known.is_none().then(|| name.into()));
    }

    /// A pattern that every path which fits does match.
    pub fn pattern(&self) -> String {
        let mut pattern = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => pattern += &glob::Pattern::escape(text),
                Part::Folders => pattern += "**/",
                _ if pattern.ends_with('*') => {}
                _ => pattern.push('*'),
            }
        }
        pattern
    }

    /// An item for each path that fits.
    pub fn table(self, paths: Vec<String>) -> Table {
        let mut builder = Builder::new(self.fields);
        let mut labels = Texts::default();
        for path in &paths {
            let mut values = Vec::new();
            if fits(&self.parts, path, &mut values) {
                builder.push(values);
                labels.push(path);
            }
        }
        builder.finish_with_labels(labels)
    }
}

/// A field takes as much of one step as it can, and at least one character.
fn fits<'a>(parts: &[Part], path: &'a str, values: &mut Vec<&'a str>) -> bool {
    let Some((part, rest)) = parts.split_first() else { return path.is_empty() };
    let step = path.split('/').next().unwrap_or_default();
    let mut ends = (0..=step.len()).rev().filter(|&end| step.is_char_boundary(end));
    match *part {
        Part::Text(ref text) => path.strip_prefix(text.as_str()).is_some_and(|path| fits(rest, path, values)),
        Part::Field(field) if field < values.len() => {
            path.strip_prefix(values[field]).is_some_and(|path| fits(rest, path, values))
        }
        Part::Field(field) => ends.any(|end| {
            values.push(&path[..end]);
            let fits = end > 0 && fits(rest, &path[end..], values);
            values.truncate(if fits { values.len() } else { field });
            fits
        }),
        Part::Any => ends.any(|end| fits(rest, &path[end..], values)),
        Part::Folders => {
            let mut starts = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1));
            starts.any(|start| fits(rest, &path[start..], values))
        }
    }
}
