//! Tables with a fixed set of keys, and lists of them that are read one row at a time.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use crate::error::{Quoted, nearest};

/// A table's keys, and how to read each.
pub trait Fields<'de> {
    /// What messages call it.
    const WHAT: &'static str;
    /// Its keys, the required ones first.
    const KEYS: &'static [&'static str];
    /// How many keys are required.
    const REQUIRED: usize = 0;
    /// Whether other keys are passed over, and not refused.
    const IS_OPEN: bool = false;

    /// Reads the value of `key`, one of `KEYS`.
    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error>;

    /// Which one it is, as far as it has been read.
    fn label(&self) -> Option<String> {
        None
    }
}

/// What was being read when an error arose, such as "task `a`, `cost`".
///
/// It is kept beside the error because wrapping one would lose its place in the file.
pub(crate) type Subject = Option<String>;

fn read_fields<'de, T: Fields<'de>, A: MapAccess<'de>>(
    fields: &mut T,
    mut map: A,
    current: &mut Option<&'static str>,
) -> Result<(), A::Error> {
    let mut seen = 0u64;
    while let Some(index) = map.next_key_seed(KeyIndex(T::KEYS, T::IS_OPEN))? {
        let Some(index) = index else {
            map.next_value::<de::IgnoredAny>()?;
            continue;
        };
        let key = T::KEYS[index];
        if seen & 1 << index != 0 {
            return Err(A::Error::custom(format_args!("the key `{key}` is given twice")));
        }
        seen |= 1 << index;
        *current = Some(key);
        fields.read(key, &mut map)?;
        *current = None;
    }
    match T::KEYS[..T::REQUIRED].get(seen.trailing_ones() as usize) {
        Some(key) => Err(A::Error::custom(format_args!("this {} has no `{key}`", T::WHAT))),
        None => Ok(()),
    }
}

/// What other tools call our keys.
const SYNONYMS: [(&str, &[&str]); 10] = [
    ("run", &["command", "cmd", "script"]),
    ("after", &["depends", "depends_on", "dependencies", "needs", "requires", "parents"]),
    ("cost", &["time", "duration", "runtime", "weight"]),
    ("cores", &["cpus", "threads"]),
    ("each", &["foreach", "for_each", "matrix"]),
    ("when", &["if", "condition"]),
    ("params_files", &["configfile", "config", "vars"]),
    ("from", &["source", "src"]),
    ("to", &["target", "dst"]),
    ("bytes", &["size", "data", "weight"]),
];

/// The known keys, and whether there may be others.
struct KeyIndex(&'static [&'static str], bool);

impl<'de> DeserializeSeed<'de> for KeyIndex {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyIndex {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        let index = self.0.iter().position(|&known| known == key);
        if self.1 {
            return Ok(index);
        }
        index.map(Some).ok_or_else(|| {
            let synonyms = SYNONYMS.iter().filter(|(ours, _)| self.0.contains(ours));
            let meant = synonyms.into_iter().find(|(_, theirs)| theirs.contains(&key)).map(|&(ours, _)| ours);
            let cure = match meant.or_else(|| nearest(key, self.0.iter().copied())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the keys here are {}", self.0.join(", ")),
            };
            E::custom(format_args!("unknown key {}; {cure}", Quoted(key)))
        })
    }
}

/// Reads one table into `T`.
#[derive(Debug)]
pub struct Table<'a, T>(pub &'a mut T);

impl<'de, T: Fields<'de>> DeserializeSeed<'de> for Table<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de, T: Fields<'de>> Visitor<'de> for Table<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a table with the keys of a {}", T::WHAT)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        read_fields(self.0, map, &mut None)
    }
}

/// Reads a list of tables, handing over each as soon as it ends.
pub(crate) struct Rows<'a, T> {
    subject: &'a mut Subject,
    take: &'a mut dyn FnMut(T) -> Result<(), String>,
}

impl<'a, T> Rows<'a, T> {
    pub(crate) fn new(subject: &'a mut Subject, take: &'a mut dyn FnMut(T) -> Result<(), String>) -> Self {
        Self { subject, take }
    }
}

impl<'de, T: Fields<'de> + Default> DeserializeSeed<'de> for Rows<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_seq(self)
    }
}

impl<'de, T: Fields<'de> + Default> Visitor<'de> for Rows<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of {}s", T::WHAT)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Row(&mut self))?.is_some() {}
        Ok(())
    }
}

struct Row<'a, 'b, T>(&'a mut Rows<'b, T>);

impl<'de, T: Fields<'de> + Default> DeserializeSeed<'de> for Row<'_, '_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de, T: Fields<'de> + Default> Visitor<'de> for Row<'_, '_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a table that describes one {}", T::WHAT)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        let (mut row, mut key) = (T::default(), None);
        if let Err(error) = read_fields(&mut row, map, &mut key) {
            let label = row.label().map(|label| format!("{} {label}", T::WHAT));
            *self.0.subject = match key {
                Some(key) => Some(format!("`{key}` of {}", label.unwrap_or(format!("this {}", T::WHAT)))),
                None => label,
            };
            return Err(error);
        }
        (self.0.take)(row).map_err(A::Error::custom)
    }
}
