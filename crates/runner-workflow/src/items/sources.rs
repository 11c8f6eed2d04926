//! What a pipeline's text alone tells of its sets.

use std::path::Path;

use ledger::files::normal;
use pipeline::{Each, Items, Pipeline, Source, TaskSpec};
use rustc_hash::FxHashSet;

use super::matching::Match;
use crate::fill::templates;
use crate::suggestion;
use crate::template::Scope;

/// Sets may be made from sets this many times over.
const MAX_DEPTH: usize = 200;

/// What a source reads from the disk.
#[derive(Debug)]
pub(crate) enum OnDisk {
    Pattern(String),
    Sheet(String),
}

impl OnDisk {
    pub fn of(source: &Source, folder: &Path) -> Option<Self> {
        let spelt = |text: &String| normal(text.into(), folder).into_owned();
        match source {
            Source::Plain(Each::Glob(pattern)) => Some(Self::Pattern(spelt(pattern))),
            Source::Match(template) => Some(Self::Pattern(Match::new(&spelt(template)).pattern())),
            Source::Sheet(path) => Some(Self::Sheet(spelt(path))),
            _ => None,
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Pattern(text) | Self::Sheet(text)) = self;
        text
    }
}

/// The set of `[items]` that a name stands for, with its position.
pub(crate) fn named<'a>(pipeline: &'a Pipeline, name: &str) -> Result<(usize, &'a Items), String> {
    let position = pipeline.items.iter().position(|(known, _)| known == name).ok_or_else(|| {
        let known = pipeline.items.iter().map(|(known, _)| known.as_str());
        format!("[items] has no set `{name}`{}", suggestion(name, known))
    })?;
    Ok((position, &pipeline.items[position].1))
}

/// A set and all that it is made from. The first that names no other gives the rows, to which the rest are joined.
fn makings<'a>(pipeline: &'a Pipeline, items: &'a Items) -> Result<Vec<&'a Items>, String> {
    fn add<'a>(
        pipeline: &'a Pipeline,
        items: &'a Items,
        path: &mut Vec<usize>,
        all: &mut Vec<&'a Items>,
    ) -> Result<(), String> {
        all.push(items);
        let source = if let Source::Named(name) = &items.source { Some(name) } else { None };
        for name in source.into_iter().chain(items.joins.iter().map(|join| &join.items)) {
            let (position, other) = named(pipeline, name)?;
            if path.contains(&position) || path.len() == MAX_DEPTH {
                return Err("the sets of [items] name each other in a circle".into());
            }
            if !all.iter().any(|&known| std::ptr::eq(known, other)) {
                path.push(position);
                add(pipeline, other, path, all)?;
                path.pop();
            }
        }
        Ok(())
    }
    let mut all = Vec::new();
    add(pipeline, items, &mut Vec::new(), &mut all)?;
    Ok(all)
}

pub(crate) fn has_fields(pipeline: &Pipeline, items: &Items) -> bool {
    let adds_fields = |items: &&Items| {
        !matches!(items.source, Source::Plain(_) | Source::Named(_))
            || !items.grid.is_empty()
            || !items.fill.is_empty()
    };
    makings(pipeline, items).is_ok_and(|all| all.iter().any(adds_fields))
}

/// All that a set reads from the disk.
pub(crate) fn on_disk(pipeline: &Pipeline, items: &Items, folder: &Path) -> Result<Vec<OnDisk>, String> {
    Ok(makings(pipeline, items)?.into_iter().filter_map(|items| OnDisk::of(&items.source, folder)).collect())
}

/// Every field that a pipeline asks for.
pub(super) fn used_fields(pipeline: &Pipeline) -> Vec<&str> {
    let scope = Scope { fields: true, ..Scope::default() };
    let specs = || pipeline.tasks.iter().chain(&pipeline.skipped);
    let mut fields =
        FxHashSet::from_iter(specs().flat_map(templates).flat_map(|(text, _)| scope.fields(text)));
    for items in specs().filter_map(TaskSpec::each).chain(pipeline.items.iter().map(|(_, items)| items)) {
        let joined = items.joins.iter().flat_map(|join| join.on.iter().flatten());
        let tested = items.filter.iter().map(|condition| &condition.name);
        fields.extend(items.rename.iter().map(|(old, _)| old.as_str()));
        fields.extend(items.by.iter().chain(joined).chain(tested).map(String::as_str));
    }
    fields.into_iter().collect()
}
