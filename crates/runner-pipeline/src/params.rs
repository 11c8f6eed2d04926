//! Parameters: a tree of values, each kept as it was typed.

use std::fmt;

use formats::syntax::{Quoted, suggestion};
use indexmap::IndexMap;

/// A parameter's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A word, number or truth value.
    Text(String),
    /// A list.
    List(Vec<Value>),
    /// More parameters.
    Table(Params),
}

/// Values by name. A name with dots reaches into tables, and a number in it into a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params(pub(crate) IndexMap<String, Value>);

impl Value {
    /// Its text, unless it is a list or table.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Its text, or that of each entry if it is a list of nothing else.
    pub fn words(&self) -> Option<Vec<&str>> {
        match self {
            Self::Text(text) => Some(vec![text]),
            Self::List(values) => values.iter().map(Self::text).collect(),
            Self::Table(_) => None,
        }
    }

    /// Each value in it that is no table, with its name below `name`.
    pub fn leaves(&self, name: &str) -> Vec<(String, String)> {
        match self {
            Self::Table(params) if !params.is_empty() => {
                params.iter().flat_map(|(key, value)| value.leaves(&format!("{name}.{key}"))).collect()
            }
            _ => vec![(name.into(), self.to_string())],
        }
    }

    fn below(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Text(_) => None,
            Self::Table(params) => params.get(name),
            Self::List(values) => match name.split_once('.') {
                Some((position, rest)) => values.get(position.parse::<usize>().ok()?)?.below(rest),
                None => values.get(name.parse::<usize>().ok()?),
            },
        }
    }

    fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::List(values) => values.iter().map(Self::to_json).collect(),
            Self::Table(params) => params.iter().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }
}

/// Text as it is, and anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            _ => self.to_json().fmt(f),
        }
    }
}

impl Params {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The values at the top, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The value with this name. A key may have dots of its own.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).or_else(|| {
            name.match_indices('.').find_map(|(dot, _)| self.0.get(&name[..dot])?.below(&name[dot + 1..]))
        })
    }

    /// The value with this name.
    ///
    /// # Errors
    /// If there is none. The message names the nearest.
    pub fn find(&self, name: &str) -> Result<&Value, String> {
        self.get(name).ok_or_else(|| {
            let leaves = self.leaves();
            let known = self.0.keys().chain(leaves.iter().map(|(name, _)| name)).map(String::as_str);
            format!("there is no parameter {}{}", Quoted(name), suggestion(name, known))
        })
    }

    /// Each value that is no table, with its full name.
    pub fn leaves(&self) -> Vec<(String, String)> {
        self.iter().flat_map(|(name, value)| value.leaves(name)).collect()
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        if self.0.contains_key(name) {
            return self.0.get_mut(name);
        }
        let leads_there =
            |&dot: &usize| self.0.get(&name[..dot]).and_then(|it| it.below(&name[dot + 1..])).is_some();
        let dot = name.match_indices('.').map(|(dot, _)| dot).find(leads_there)?;
        match self.0.get_mut(&name[..dot])? {
            Value::Table(params) => params.get_mut(&name[dot + 1..]),
            _ => None,
        }
    }

    /// Puts other values over these. Tables are merged key by key, and anything else is replaced.
    pub(crate) fn merge(&mut self, over: Self) {
        for (name, value) in over.0 {
            match (self.0.get_mut(&name), value) {
                (Some(Value::Table(own)), Value::Table(other)) => own.merge(other),
                (_, value) => _ = self.0.insert(name, value),
            }
        }
    }
}
