//! The value of `each`, and of an entry of `[items]`.

use std::fmt;

use formats::syntax::{Checked, Fields, Strings, Table, Text, Varied};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::values;
use crate::{Condition, Each, Items, Join, Source, Value};

pub(super) struct ItemsValue(pub Items);

impl From<ItemsValue> for Items {
    fn from(value: ItemsValue) -> Self {
        value.0
    }
}

impl<'de> Deserialize<'de> for ItemsValue {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ItemsVisitor).map(Self)
    }
}

struct ItemsVisitor;

impl<'de> Visitor<'de> for ItemsVisitor {
    type Value = Items;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, a glob such as \"in/*.mp4\", or a range such as { from = 1, to = 10 }")
    }

    fn visit_str<E: de::Error>(self, glob: &str) -> Result<Items, E> {
        Ok(Source::Plain(Each::Glob(glob.into())).into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Items, A::Error> {
        let mut values = Vec::new();
        let mut tables = Vec::new();
        for entry in Vec::<Varied<'de, Text<'de>>>::deserialize(SeqAccessDeserializer::new(list))? {
            match entry {
                Varied::Plain(value) => values.push(value.into()),
                table => tables.extend(table.into_table()),
            }
        }
        match (values.is_empty(), tables.is_empty()) {
            (_, true) => Ok(Source::Plain(Each::List(values)).into()),
            (true, false) => Ok(Source::Tables(tables).into()),
            (false, false) => Err(A::Error::custom("the list mixes tables with plain values")),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Items, A::Error> {
        let mut keys = Keys::default();
        Table(&mut keys).visit_map(map)?;
        keys.finish().map_err(A::Error::custom)
    }
}

#[derive(Default)]
struct Keys {
    from: Option<String>,
    to: Option<String>,
    step: Option<String>,
    sources: Vec<Source>,
    rename: Vec<(String, String)>,
    joins: Vec<Join>,
    grid: Vec<(String, Each)>,
    fill: Vec<(String, String)>,
    filter: Vec<Condition>,
    by: Vec<String>,
    exact: Vec<String>,
}

impl Keys {
    fn finish(self) -> Result<Items, String> {
        let Self { from, to, step, mut sources, rename, joins, mut grid, fill, filter, by, exact } = self;
        if from.is_some() || to.is_some() || step.is_some() {
            let from = from.ok_or("this range has no `from`")?;
            let to = to.ok_or("this range has no `to`")?;
            let bounds = [from, to, step.unwrap_or_else(|| "1".into())];
            let is_open = bounds.iter().any(|bound| bound.contains('{'));
            sources.push(Source::Plain(if is_open {
                Each::OpenRange(bounds)
            } else {
                Each::range(&bounds)?
            }));
        }
        if sources.is_empty() && !grid.is_empty() {
            sources.push(Source::Grid(std::mem::take(&mut grid)));
        }
        match <[Source; 1]>::try_from(sources) {
            Ok([source]) => Ok(Items { source, rename, joins, grid, fill, filter, by, exact }),
            Err(_) => Err("give one of `csv`, `grid`, `match`, `items`, or `from` with `to`".into()),
        }
    }
}

impl<'de> Fields<'de> for Keys {
    const WHAT: &'static str = "set of items";
    const KEYS: &'static [&'static str] = &[
        "from", "to", "step", "csv", "grid", "match", "items", "rename", "join", "fill", "by", "where",
        "exact",
    ];

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "from" => self.from = Some(map.next_value::<Text<'de>>()?.into()),
            "to" => self.to = Some(map.next_value::<Text<'de>>()?.into()),
            "step" => self.step = Some(map.next_value::<Text<'de>>()?.into()),
            "csv" => self.sources.push(Source::Sheet(map.next_value::<Text<'de>>()?.into())),
            "match" => self.sources.push(Source::Match(map.next_value::<Text<'de>>()?.into())),
            "items" => self.sources.push(Source::Named(map.next_value::<Text<'de>>()?.into())),
            "rename" => self.rename = map.next_value_seed(Checked(Varied::<Text<'de>>::into_table))?,
            "join" => self.joins = map.next_value_seed(Checked(joins))?,
            "grid" => self.grid = map.next_value_seed(Checked(grid))?,
            "fill" => self.fill = map.next_value_seed(Checked(Varied::<Text<'de>>::into_table))?,
            "by" => self.by = map.next_value::<Strings<'de>>()?.into(),
            "exact" => self.exact = map.next_value::<Strings<'de>>()?.into(),
            _ => self.filter = map.next_value_seed(Checked(values::conditions))?,
        }
        Ok(())
    }
}

fn grid(axes: Varied<'_, ItemsValue>) -> Result<Vec<(String, Each)>, &'static str> {
    let axis = |(field, values): (String, Items)| match values.source {
        Source::Plain(Each::Glob(only)) => Ok((field, Each::List(vec![only]))),
        Source::Plain(Each::List(values)) if values.is_empty() => Err("a field of the grid has no values"),
        Source::Plain(values) => Ok((field, values)),
        _ => Err("each field of a grid takes a list or a range"),
    };
    let axes: Vec<_> = axes.into_table()?.into_iter().map(axis).collect::<Result<_, _>>()?;
    if axes.is_empty() { Err("the grid has no fields") } else { Ok(axes) }
}

fn joins(value: Value) -> Result<Vec<Join>, &'static str> {
    let entries = match value {
        Value::List(entries) => entries,
        one => vec![one],
    };
    let joins: Option<_> = entries.iter().map(join).collect();
    joins.ok_or("expected the name of a set, { items = NAME, on = COLUMNS }, or a list of those")
}

fn join(value: &Value) -> Option<Join> {
    let Value::Table(keys) = value else { return Some(Join { items: value.text()?.into(), on: None }) };
    if keys.iter().any(|(key, _)| key != "items" && key != "on") {
        return None;
    }
    let on = match keys.get("on") {
        Some(on) => Some(on.words()?.into_iter().map(String::from).collect()),
        None => None,
    };
    Some(Join { items: keys.get("items")?.text()?.into(), on })
}
