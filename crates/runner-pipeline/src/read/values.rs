//! Parameters, and the conditions of `where` and `when`.

use std::fmt;

use formats::syntax::{Quoted, Text};
use serde::de::{
    self, Deserialize, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};

use crate::{Condition, Params, Value};

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_text {
    ($($method:ident($value:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $value) -> Result<Value, E> {
            Text::deserialize(value.into_deserializer()).map(|text| Value::Text(text.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a table")
    }

    visit_text!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Text(String::new()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Value, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut params = Params::default();
        while let Some(key) = map.next_key::<String>()? {
            if params.0.contains_key(&key) {
                return Err(A::Error::custom(format_args!("the key {} is given twice", Quoted(&key))));
            }
            params.0.insert(key, map.next_value()?);
        }
        Ok(Value::Table(params))
    }
}

pub(super) fn params(value: Value) -> Result<Params, &'static str> {
    match value {
        Value::Table(params) => Ok(params),
        _ => Err("expected a table of names and values"),
    }
}

/// `where`. Tables within it are names with dots, as TOML reads `params.trim = true`.
pub(super) fn conditions(value: Value) -> Result<Vec<Condition>, &'static str> {
    let mut found = Vec::new();
    for (name, value) in params(value)?.iter() {
        add_conditions(name.into(), value, &mut found)?;
    }
    Ok(found)
}

fn add_conditions(name: String, value: &Value, found: &mut Vec<Condition>) -> Result<(), &'static str> {
    const FORMS: &str = "expected a value, a list of values, or { not = VALUE }";
    let (value, is_negated) = match value {
        Value::Table(table) if table.0.len() == 1 && table.0.contains_key("not") => (&table.0[0], true),
        Value::Table(table) if name.split('.').next() == Some("params") && !table.is_empty() => {
            return table
                .iter()
                .try_for_each(|(key, value)| add_conditions(format!("{name}.{key}"), value, found));
        }
        value => (value, false),
    };
    let values = value.words().ok_or(FORMS)?.into_iter().map(String::from).collect();
    found.push(Condition { name, values, is_negated });
    Ok(())
}

pub(super) fn when(value: Value) -> Result<Vec<Condition>, &'static str> {
    let mut found = conditions(value)?;
    for condition in &mut found {
        let name = condition.name.strip_prefix("params.");
        condition.name = name
            .ok_or("it takes parameters, as { \"params.trim\" = true }; `where` in `each` chooses items")?
            .into();
    }
    Ok(found)
}
