//! An entry's templates, and filling in what is known of them before a task starts.

use std::borrow::Cow;

use ledger::files::has_wildcard;
use pipeline::{Command, Params, Pipeline, TaskSpec};
use tables::{Found, Row};

use crate::items::Item;
use crate::template::{Scope, Slot};

/// Where in a task a template stands, which decides what counts as a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// `name`, `cores`, `memory` and `timeout`.
    Name,
    Command,
    /// `outputs`, `temp`, `keep` and `cwd`.
    Written,
    /// `inputs` and `deps`.
    Read,
    After,
}

/// The templates that a command is given: its own words, those before it, and the values of `env`.
pub(crate) fn command_texts(spec: &TaskSpec) -> impl Iterator<Item = &String> {
    let words = spec.run.iter().flat_map(|(_, command)| match command {
        Command::Shell(line) => std::slice::from_ref(line),
        Command::Args(args) => args,
    });
    words.chain(&spec.extras().prefix).chain(spec.env.iter().map(|(_, value)| value))
}

pub(crate) fn written(spec: &TaskSpec) -> impl Iterator<Item = &String> {
    spec.outputs.iter().chain(&spec.extras().temp).chain(&spec.extras().keep)
}

pub(crate) fn read(spec: &TaskSpec) -> impl Iterator<Item = &String> {
    spec.inputs.iter().chain(&spec.extras().deps)
}

/// The templates that may gather: those of `inputs`, then `deps`, then `after`.
pub(crate) fn gathering(spec: &TaskSpec) -> impl Iterator<Item = (&String, Place)> {
    read(spec).map(|text| (text, Place::Read)).chain(spec.after.iter().map(|text| (text, Place::After)))
}

/// Each template of an entry that may hold a placeholder, with its place.
pub(crate) fn templates(spec: &TaskSpec) -> impl Iterator<Item = (&String, Place)> {
    let at = |place| move |text| (text, place);
    let needs = spec.extras().open_needs.iter().map(|open| &open.template);
    (needs.chain([&spec.name]).map(at(Place::Name)))
        .chain(command_texts(spec).map(at(Place::Command)))
        .chain(written(spec).chain(&spec.cwd).map(at(Place::Written)))
        .chain(gathering(spec))
        .filter(|(text, _)| text.contains('{'))
}

pub(crate) fn is_optional(spec: &TaskSpec, template: &str) -> bool {
    spec.extras().optional.iter().any(|optional| optional == template)
}

/// An output's template with `[*]` and `[?]` as the characters themselves.
pub(crate) fn without_escapes(output: &str) -> Cow<'_, str> {
    if has_wildcard(output) { output.replace("[*]", "*").replace("[?]", "?").into() } else { output.into() }
}

/// One of the many that a template stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Gathered<'a> {
    Row(Found<'a>),
    Item(Item<'a>),
}

/// Gives the values of parameters and items.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filler<'a> {
    pub params: &'a Params,
    pub scope: Scope,
    pub own: Option<Item<'a>>,
    pub gathered: Option<Gathered<'a>>,
}

impl<'a> Filler<'a> {
    /// One that fills in the parameters alone.
    pub fn of_params(pipeline: &'a Pipeline) -> Self {
        Self { params: &pipeline.params, scope: Scope::of_params(pipeline), own: None, gathered: None }
    }

    pub fn with(self, gathered: Gathered<'a>) -> Self {
        Self { gathered: Some(gathered), ..self }
    }

    fn item(self) -> Option<Item<'a>> {
        match self.gathered {
            Some(Gathered::Item(item)) => Some(item),
            _ => self.own,
        }
    }

    /// The row that has a field, with the field's position.
    pub fn row_with(self, field: &str) -> Option<(Row<'a>, usize)> {
        let own = self.item().and_then(|item| Some((item.row(), item.set.items.column(field)?)));
        match self.gathered {
            Some(Gathered::Row(found)) => own.or_else(|| found.row_with(field)),
            _ => own,
        }
    }

    pub fn value(self, slot: Slot<'_>) -> Option<&'a str> {
        match slot {
            Slot::Param(name) => self.params.get(name)?.text(),
            Slot::Field(name) => self.row_with(name).map(|(row, column)| row.cell(column)),
            Slot::Item => self.item().map(Item::label),
            Slot::Stem => self.item().map(Item::stem),
            _ => None,
        }
    }

    /// Replaces each placeholder that has a value here, and leaves the others.
    pub fn fill<'t>(self, template: &'t str) -> Cow<'t, str> {
        self.scope.fill(template, |slot| self.value(slot).map(Cow::from))
    }

    /// Whether a path is there to be filled in. An optional one is not if it has an empty cell or comes to nothing.
    pub fn gives_path(self, template: &str, is_optional: bool) -> Result<bool, String> {
        if !template.contains('{') {
            return Ok(true);
        }
        let mut cells = self.scope.fields(template).filter_map(|field| Some((field, self.row_with(field)?)));
        match cells.find(|&(_, (row, column))| row.cell(column).is_empty()) {
            Some(_) if is_optional => Ok(false),
            Some((field, (row, column))) => Err(format!(
                "`{field}` is empty in {}, and `{template}` needs it; `optional` or `fill` allows that",
                row.place_of(column)
            )),
            None => Ok(!is_optional || !self.fill(template).is_empty()),
        }
    }
}
