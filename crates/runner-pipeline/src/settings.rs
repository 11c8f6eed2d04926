//! Settings files: YAML, TOML or JSON, with every value as it was typed.

use std::collections::HashMap;
use std::path::Path;

use formats::Error;
use formats::syntax::{Fault, Quoted, toml_fault, with_file};
use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::read::as_typed;
use crate::{Params, Value};

const MAX_DEPTH: usize = 64;
/// Aliases of aliases let a small file stand for a huge one. This many values may be copied for them.
const MOST_COPIED: usize = 1_000_000;

pub(crate) fn read(path: &Path) -> Result<Params, Error> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    with_file(path, |text| {
        let value = match extension.as_str() {
            "yaml" | "yml" => yaml(text),
            "toml" => toml(text),
            "json" => json(text),
            _ => Err(Fault::new("a settings file must end in .yaml, .yml, .toml or .json")),
        };
        match value.map_err(|fault| fault.locate(text))? {
            Value::Table(params) => Ok(params),
            Value::Text(text) if text.is_empty() => Ok(Params::default()),
            _ => Err(Fault::at_offset(0, "expected a table of names and values").locate(text)),
        }
    })
}

/// A value in YAML's syntax.
pub(crate) fn parse_value(text: &str) -> Result<Value, Error> {
    yaml(text).map_err(|fault| fault.locate(text))
}

fn toml(text: &str) -> Result<Value, Fault> {
    let read = |text: &str| toml::from_str(text).map_err(toml_fault);
    let value = read(text)?;
    as_typed::toml(text, |_| true).map_or(Ok(value), |quoted| read(&quoted))
}

fn json(text: &str) -> Result<Value, Fault> {
    let read = |text: &str| serde_json::from_str(text).map_err(Fault::from);
    let value = read(text)?;
    as_typed::json(text, |_| true).map_or(Ok(value), |quoted| read(&quoted))
}

fn yaml(text: &str) -> Result<Value, Fault> {
    let mut reader =
        Yaml { text, events: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0, at: 0 };
    let mut document = None;
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(document.unwrap_or(Value::Text(String::new()))),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => {
                let value = reader.value(event, 0)?;
                let is_empty = value.text() == Some("");
                if !is_empty && document.replace(value).is_some() {
                    return Err(reader.fault("the file has a second document; settings are one table"));
                }
            }
        }
    }
}

struct Yaml<'a> {
    text: &'a str,
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied: usize,
    /// The character at which the last event began.
    at: usize,
}

impl<'a> Yaml<'a> {
    fn fault(&self, message: impl std::fmt::Display) -> Fault {
        let offset = self.text.char_indices().nth(self.at).map_or(self.text.len(), |(offset, _)| offset);
        Fault::at_offset(offset, message)
    }

    fn next(&mut self) -> Result<Event<'a>, Fault> {
        match self.events.next() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.at = span.start.index();
                Ok(event)
            }
            Some(Err(error)) => {
                self.at = error.marker().index();
                Err(self.fault(error.info()))
            }
        }
    }

    /// The value that begins with `event`.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Fault> {
        if depth > MAX_DEPTH {
            return Err(self.fault("values are nested too deeply"));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain && matches!(&*text, "~" | "null" | "Null" | "NULL");
                (Value::Text(if is_null { String::new() } else { text.into() }), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.list(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.table(depth)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).cloned();
                let value = value.ok_or_else(|| self.fault("this alias lies in the value that it names"))?;
                self.count_copy(&value, depth)?;
                return Ok(value);
            }
            _ => return Err(self.fault("expected a value")),
        };
        if anchor != 0 {
            self.count_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        self.copied += 1 + value.text().map_or(0, |text| text.len() / 64);
        if self.copied > MOST_COPIED || depth > MAX_DEPTH {
            return Err(self.fault("its aliases stand for too much: the limit is a million values, 64 deep"));
        }
        match value {
            Value::Text(_) => Ok(()),
            Value::List(values) => values.iter().try_for_each(|value| self.count_copy(value, depth + 1)),
            Value::Table(params) => {
                params.iter().try_for_each(|(_, value)| self.count_copy(value, depth + 1))
            }
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut values = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::List(values)),
                event => values.push(self.value(event, depth + 1)?),
            }
        }
    }

    fn table(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut params = Params::default();
        let mut inherited = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(key, ..) => key.into_owned(),
                _ => {
                    return Err(
                        self.fault("a key must be a word or number; put a value with braces in quotes")
                    );
                }
            };
            if params.0.contains_key(&key) {
                return Err(self.fault(format!("the key {} is given twice", Quoted(&key))));
            }
            let event = self.next()?;
            match self.value(event, depth + 1)? {
                Value::List(tables) if key == "<<" => inherited.extend(tables),
                table if key == "<<" => inherited.push(table),
                value => _ = params.0.insert(key, value),
            }
        }
        for table in inherited {
            let Value::Table(table) = table else {
                return Err(self.fault("`<<` takes a table, or a list of them"));
            };
            for (key, value) in table.0 {
                params.0.entry(key).or_insert(value);
            }
        }
        Ok(Value::Table(params))
    }
}
