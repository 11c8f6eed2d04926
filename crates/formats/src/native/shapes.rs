//! Values that have a short form and a long one.

use std::fmt;
use std::marker::PhantomData;

use rustc_hash::FxHashSet;
use serde::de::value::{BorrowedStrDeserializer, SeqAccessDeserializer};
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};

use crate::error::Quoted;
use crate::values::Text;

/// Reads a value and passes it through a check, whose complaint then points at the value.
#[derive(Debug)]
pub struct Checked<T, U>(pub fn(T) -> Result<U, &'static str>);

impl<'de, T: Deserialize<'de>, U> DeserializeSeed<'de> for Checked<T, U> {
    type Value = U;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<U, D::Error> {
        self.0(T::deserialize(input)?).map_err(D::Error::custom)
    }
}

/// A value that is written once, or as a table.
#[derive(Debug)]
pub enum Varied<'a, T> {
    /// One value.
    Plain(T),
    /// Values under distinct keys.
    Table(Vec<(Text<'a>, T)>),
}

impl<T> Varied<'_, T> {
    /// Each value with its key; a plain one has none.
    pub fn entries(&self) -> impl Iterator<Item = (Option<&str>, &T)> {
        let (plain, table) = match self {
            Self::Plain(value) => (Some((None, value)), &[][..]),
            Self::Table(entries) => (None, &entries[..]),
        };
        plain.into_iter().chain(table.iter().map(|(key, value)| (Some(&**key), value)))
    }

    /// The entries of a value that must be a table.
    pub fn into_table<U: From<T>>(self) -> Result<Vec<(String, U)>, &'static str> {
        match self {
            Self::Table(entries) => {
                Ok(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
            }
            Self::Plain(_) => Err("expected a table of names and values"),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Varied<'de, T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(VariedVisitor(PhantomData))
    }
}

struct VariedVisitor<T>(PhantomData<T>);

macro_rules! visit_plain {
    ($($method:ident($value:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $value) -> Result<Self::Value, E> {
            T::deserialize(value.into_deserializer()).map(Varied::Plain)
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for VariedVisitor<T> {
    type Value = Varied<'de, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, or a table of values")
    }

    visit_plain!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(Varied::Plain)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::with_capacity(8);
        while let Some(entry) = map.next_entry::<Text<'de>, T>()? {
            entries.push(entry);
        }
        match repeated_key(&entries) {
            Some(key) => Err(A::Error::custom(format_args!("the key {} is given twice", Quoted(key)))),
            None => Ok(Varied::Table(entries)),
        }
    }
}

fn repeated_key<'a, T>(entries: &'a [(Text<'_>, T)]) -> Option<&'a str> {
    let keys = entries.iter().map(|(key, _)| &**key);
    if entries.len() <= 8 {
        let earlier = |at: usize, key: &str| keys.clone().take(at).any(|other| other == key);
        return keys.clone().enumerate().find_map(|(at, key)| earlier(at, key).then_some(key));
    }
    let mut seen = FxHashSet::with_capacity_and_hasher(entries.len(), Default::default());
    keys.into_iter().find(|&key| !seen.insert(key))
}

/// One string, or a list of them.
#[derive(Debug)]
pub enum Strings<'a> {
    /// A string.
    One(Text<'a>),
    /// A list.
    Many(Vec<Text<'a>>),
}

impl<'a> Strings<'a> {
    /// As a list.
    pub fn into_vec(self) -> Vec<Text<'a>> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

impl<'de> Deserialize<'de> for Strings<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(StringsVisitor)
    }
}

struct StringsVisitor;

impl<'de> Visitor<'de> for StringsVisitor {
    type Value = Strings<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, or a list of strings")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Text::deserialize(BorrowedStrDeserializer::new(text)).map(Strings::One)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Text::deserialize(text.into_deserializer()).map(Strings::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Strings::Many)
    }
}

impl From<Strings<'_>> for Vec<String> {
    fn from(strings: Strings<'_>) -> Self {
        owned(strings.into_vec())
    }
}

/// The texts, apart from their file.
pub fn owned(texts: Vec<Text<'_>>) -> Vec<String> {
    texts.into_iter().map(String::from).collect()
}
