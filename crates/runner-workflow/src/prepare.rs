//! The pass before fan-out. It puts parameters where they stand for lists, tables and ranges.

use pipeline::{Command, Each, Items, Params, PathNames, Pipeline, Source, TaskSpec, Value};

use crate::error::{Error, Result};
use crate::fill::command_texts;
use crate::metrics::imply_outputs;
use crate::template::{Piece, Scope, Slot};

/// More paths than this from the lists in one template are a mistake.
const MOST_PATHS: usize = 1_000_000;

pub(crate) fn prepare(pipeline: &mut Pipeline) -> Result<()> {
    let values = Values { scope: Scope::of_params(pipeline), params: &pipeline.params };
    for (name, items) in &mut pipeline.items {
        values.put_into_items(items).map_err(|cause| Error::Invalid(format!("the set `{name}`: {cause}")))?;
    }
    for spec in &mut pipeline.tasks {
        values.put_into_task(spec).map_err(|cause| Error::task(&spec.name, cause))?;
        imply_outputs(spec);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Values<'a> {
    params: &'a Params,
    scope: Scope,
}

impl<'a> Values<'a> {
    fn put_into_task(self, spec: &mut TaskSpec) -> Result<(), String> {
        // A script in a file saved with CRLF keeps them, and the shell would take CR for a letter.
        for (_, command) in &mut spec.run {
            if let Command::Shell(line) = command
                && line.contains('\r')
            {
                *line = line.replace("\r\n", "\n");
            }
        }
        if let Some(items) = spec.extras.as_mut().and_then(|extras| extras.items.as_mut()) {
            self.put_into_items(items)?;
        }
        // A step whose outputs are all temporary need not list them twice.
        let uses_outputs = |text: &String| self.scope.uses(text, |slot| slot == Slot::Outputs(None));
        if spec.outputs.is_empty() && !spec.extras().temp.is_empty() && command_texts(spec).any(uses_outputs)
        {
            spec.outputs = spec.extras().temp.clone();
        }
        if !self.scope.params {
            return Ok(());
        }
        let extras = spec.extras.get_or_insert_default();
        self.spread(&mut spec.inputs, &mut extras.input_names)?;
        self.spread(&mut spec.outputs, &mut extras.output_names)?;
        self.spread(&mut extras.metrics, &mut Vec::new())?;
        for list in
            [&mut spec.after, &mut extras.deps, &mut extras.temp, &mut extras.keep, &mut extras.optional]
        {
            self.spread(list, &mut Vec::new())?;
        }
        Ok(())
    }

    /// Gives each entry of a list its own template, as `{params.refs.0}`.
    fn spread(self, templates: &mut Vec<String>, names: &mut PathNames) -> Result<(), String> {
        let mut starts = vec![0];
        for template in std::mem::take(templates) {
            let mut spread = vec![template.clone()];
            for (slot, text) in self.scope.slots(&template) {
                let Slot::Param(name) = slot else { continue };
                let Some(Value::List(entries)) = self.params.get(name) else { continue };
                if !spread.first().is_some_and(|first| first.contains(text)) {
                    continue;
                }
                if spread.len().saturating_mul(entries.len()) > MOST_PATHS {
                    return Err(format!("`{template}` stands for more than a million paths"));
                }
                let each = |known: String| {
                    (0..entries.len()).map(move |at| known.replace(text, &format!("{{params.{name}.{at}}}")))
                };
                spread = spread.into_iter().flat_map(each).collect();
            }
            templates.extend(spread);
            starts.push(templates.len());
        }
        for (_, positions) in names {
            *positions = starts[positions.start]..starts[positions.end];
        }
        Ok(())
    }

    fn put_into_items(self, items: &mut Items) -> Result<(), String> {
        if let Source::Plain(Each::Glob(text)) = &items.source
            && let Some(source) = self.lone(text)?.map(source_of).transpose()?.flatten()
        {
            items.source = source;
        } else {
            self.put_into_source(&mut items.source)?;
        }
        self.put_into_grid(&mut items.grid)?;
        for (_, value) in &mut items.fill {
            *value = self.fill(value)?;
        }
        for condition in &mut items.filter {
            condition.values = self.words(&condition.values)?;
        }
        items.by = self.words(&items.by)?;
        Ok(())
    }

    fn put_into_source(self, source: &mut Source) -> Result<(), String> {
        match source {
            Source::Plain(each) => self.put_into_each(each)?,
            Source::Sheet(text) | Source::Match(text) | Source::Named(text) => *text = self.fill(text)?,
            Source::Grid(axes) => self.put_into_grid(axes)?,
            Source::Tables(tables) => {
                for (_, cell) in tables.iter_mut().flatten() {
                    *cell = self.fill(cell)?;
                }
            }
        }
        Ok(())
    }

    fn put_into_grid(self, axes: &mut [(String, Each)]) -> Result<(), String> {
        axes.iter_mut().try_for_each(|(_, each)| self.put_into_each(each))
    }

    fn put_into_each(self, each: &mut Each) -> Result<(), String> {
        match each {
            Each::List(values) => *values = self.words(values)?,
            Each::Glob(pattern) => *pattern = self.fill(pattern)?,
            Each::OpenRange([from, to, step]) => {
                *each = Each::range(&[self.fill(from)?, self.fill(to)?, self.fill(step)?])?;
            }
            Each::Range { .. } => {}
        }
        Ok(())
    }

    /// The parameter that is all of a text.
    fn lone(self, text: &str) -> Result<Option<&'a Value>, String> {
        match self.scope.lone_slot(text) {
            Some(Slot::Param(name)) => self.params.find(name).map(Some),
            _ => Ok(None),
        }
    }

    /// Fills in texts. One that is a list gives each of its entries.
    fn words(self, texts: &[String]) -> Result<Vec<String>, String> {
        let mut words = Vec::with_capacity(texts.len());
        for text in texts {
            match self.lone(text)?.and_then(Value::words) {
                Some(several) => words.extend(several.into_iter().map(String::from)),
                None => words.push(self.fill(text)?),
            }
        }
        Ok(words)
    }

    fn fill(self, template: &str) -> Result<String, String> {
        if !self.scope.params {
            return Ok(template.into());
        }
        let text = |piece| match piece {
            Piece::Slot(Slot::Param(name), text) => self
                .params
                .find(name)?
                .text()
                .ok_or_else(|| format!("{text} is not a single value, as `{template}` needs")),
            Piece::Text(text) | Piece::Slot(_, text) => Ok(text),
        };
        self.scope.pieces(template).map(text).collect()
    }
}

/// The items of a list or table. A table gives each entry's `key`, and its `value` or its own keys.
fn source_of(value: &Value) -> Result<Option<Source>, String> {
    let cells = |value: &Value| {
        let mut cells = Vec::new();
        add_cells(if let Value::Table(_) = value { "" } else { "value" }, value, &mut cells);
        cells
    };
    let rows: Vec<Vec<_>> = match (value, value.words()) {
        (Value::Text(_), _) => return Ok(None),
        (_, Some(words)) => {
            return Ok(Some(Source::Plain(Each::List(words.into_iter().map(String::from).collect()))));
        }
        (Value::List(entries), None) if entries.iter().all(|entry| matches!(entry, Value::Table(_))) => {
            entries.iter().map(cells).collect()
        }
        (Value::List(_), None) => {
            return Err("the list for `each` must have only values, or only tables".into());
        }
        (Value::Table(entries), None) => entries
            .iter()
            .map(|(key, value)| [vec![("key".into(), key.into())], cells(value)].concat())
            .collect(),
    };
    Ok(Some(Source::Tables(rows)))
}

/// Each text in a value, named as a parameter would be: `levels.0`.
fn add_cells(name: &str, value: &Value, cells: &mut Vec<(String, String)>) {
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    match value {
        Value::Text(text) => cells.push((name.into(), text.clone())),
        Value::List(entries) => {
            (0..)
                .zip(entries)
                .for_each(|(at, entry): (usize, _)| add_cells(&below(&at.to_string()), entry, cells));
        }
        Value::Table(entries) => entries.iter().for_each(|(key, entry)| add_cells(&below(key), entry, cells)),
    }
}
