//! The value of `each`, and of an entry of `[items]`.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::shapes::{Checked, Strings, Varied};
use super::table::{Fields, Table};
use crate::pipeline::{Each, Items, Source};
use crate::values::Text;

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
        let (mut values, mut tables) = (Vec::new(), Vec::new());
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
    from: Option<i64>,
    to: Option<i64>,
    step: Option<i64>,
    sources: Vec<Source>,
    by: Vec<String>,
    filter: Vec<(String, Vec<String>)>,
}

impl Keys {
    fn finish(mut self) -> Result<Items, String> {
        match (self.from, self.to, self.step) {
            (None, None, None) => {}
            (None, ..) => return Err("this range has no `from`".into()),
            (_, None, _) => return Err("this range has no `to`".into()),
            (Some(from), Some(to), _) if to < from => {
                return Err(format!("the range ends at {to}, before it starts at {from}"));
            }
            (.., Some(..1)) => return Err("`step` must be at least 1".into()),
            (Some(from), Some(to), step) => {
                let step = step.unwrap_or(1).unsigned_abs();
                self.sources.push(Source::Plain(Each::Range { from, to, step }));
            }
        }
        match <[Source; 1]>::try_from(self.sources) {
            Ok([source]) => Ok(Items { source, by: self.by, filter: self.filter }),
            Err(_) => Err("give one of `csv`, `grid`, `match`, `items`, or `from` with `to`".into()),
        }
    }
}

impl<'de> Fields<'de> for Keys {
    const WHAT: &'static str = "set of items";
    const KEYS: &'static [&'static str] =
        &["from", "to", "step", "csv", "grid", "match", "items", "by", "where"];

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "from" => self.from = Some(map.next_value()?),
            "to" => self.to = Some(map.next_value()?),
            "step" => self.step = Some(map.next_value()?),
            "csv" => self.sources.push(Source::Sheet(map.next_value::<Text<'de>>()?.into())),
            "match" => self.sources.push(Source::Match(map.next_value::<Text<'de>>()?.into())),
            "items" => self.sources.push(Source::Named(map.next_value::<Text<'de>>()?.into())),
            "grid" => self.sources.push(map.next_value_seed(Checked(grid))?),
            "by" => self.by = map.next_value::<Strings<'de>>()?.into(),
            _ => self.filter = map.next_value_seed(Checked(Varied::<Values>::into_table))?,
        }
        Ok(())
    }
}

fn grid(axes: Varied<'_, ItemsValue>) -> Result<Source, &'static str> {
    let axis = |(field, values): (String, Items)| match values.source {
        Source::Plain(Each::Glob(only)) => Ok((field, Each::List(vec![only]))),
        Source::Plain(Each::List(values)) if values.is_empty() => Err("a field of the grid has no values"),
        Source::Plain(values) => Ok((field, values)),
        _ => Err("each field of a grid takes a list or a range"),
    };
    let axes: Vec<_> = axes.into_table()?.into_iter().map(axis).collect::<Result<_, _>>()?;
    if axes.is_empty() { Err("the grid has no fields") } else { Ok(Source::Grid(axes)) }
}

/// One value or several, of which any may be a number.
struct Values(Vec<String>);

impl From<Values> for Vec<String> {
    fn from(values: Values) -> Self {
        values.0
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(untagged, expecting = "expected a value, or a list of values")]
        enum OneOrMany<'a> {
            #[serde(borrow)]
            One(Text<'a>),
            Many(Vec<Text<'a>>),
        }
        Ok(Self(match OneOrMany::deserialize(input)? {
            OneOrMany::One(value) => vec![value.into()],
            OneOrMany::Many(values) => super::shapes::owned(values),
        }))
    }
}
