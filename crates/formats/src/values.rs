//! Single values of JSON and TOML, as people write them.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};

use crate::error::Quoted;
use crate::units;

/// A string that borrows from the file where it can, which also lets a fault point at it.
/// A number or truth value is taken as its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text<'a>(pub Cow<'a, str>);

impl Text<'_> {
    /// Ready for a message, unless it is empty or has not been read yet.
    pub(crate) fn quoted(&self) -> Option<String> {
        (!self.is_empty()).then(|| Quoted(self).to_string())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Text<'_>> for String {
    fn from(text: Text<'_>) -> Self {
        text.0.into_owned()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Text(text.to_owned().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Text(number.to_string().into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Text(number.to_string().into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        // Unlike `Display`, this keeps the point of 1.0.
        Ok(Text(format!("{number:?}").into()))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Self::Value, E> {
        Ok(Text(truth.to_string().into()))
    }
}

/// A number that may also be written as a string.
trait Quantity: Sized {
    const WANTED: &str;

    fn from_number(number: f64) -> Result<Self, String>;

    fn from_text(text: &str) -> Option<Result<f64, crate::Error>> {
        text.trim().parse().ok().map(Ok)
    }
}

struct QuantityVisitor<Q>(PhantomData<Q>);

impl<Q: Quantity> Visitor<'_> for QuantityVisitor<Q> {
    type Value = Q;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Q::WANTED)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Q, E> {
        if !number.is_finite() {
            return Err(E::custom(format_args!("{number} is not a finite number")));
        }
        Q::from_number(number).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Q, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Q, E> {
        self.visit_f64(number as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Q, E> {
        let number = Q::from_text(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))?;
        self.visit_f64(number.map_err(E::custom)?)
    }
}

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident($inner:ty), $wanted:literal, $check:expr $(, $unit:path)?) => {
        #[doc = concat!("Reads ", $wanted, ".")]
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name(pub $inner);

        impl Quantity for $name {
            const WANTED: &str = $wanted;

            fn from_number(number: f64) -> Result<Self, String> {
                $check(number).map(Self)
            }

            $(fn from_text(text: &str) -> Option<Result<f64, crate::Error>> {
                Some($unit(text))
            })?
        }

        impl From<$name> for $inner {
            fn from(quantity: $name) -> Self {
                quantity.0
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_any(QuantityVisitor(PhantomData))
            }
        }
    };
}

quantity!(Seconds(f64), "a time, such as 2.5 or \"40s\"", not_negative, units::seconds);
quantity!(Bytes(f64), "a size, such as 4096 or \"600MB\"", not_negative, units::bytes);
quantity!(Bandwidth(f64), "a bandwidth, such as 1e9 or \"12GB/s\"", positive, units::bandwidth);
quantity!(Positive(f64), "a number above 0", positive);
quantity!(Timeout(f64), "a time, such as 2.5 or \"40s\"", positive, units::seconds);
quantity!(Share(f64), "a number from 0 to 1", |number| match not_negative(number)? {
    share @ ..=1.0 => Ok(share),
    _ => Err(format!("{number} is above 1")),
});
quantity!(Count(u32), "a whole number", whole);
quantity!(Cores(u32), "a whole number above 0", |number| positive(number).and_then(whole));
quantity!(Version(u32), "the number 1 or 2", |version| match version {
    1.0 | 2.0 => Ok(version as u32),
    _ => Err(format!("this is version {version} of the format, and this release reads versions 1 and 2")),
});
quantity!(
    /// Any finite number, for formats whose negative values are repaired.
    Number(f64), "a number", Ok
);

fn not_negative(number: f64) -> Result<f64, String> {
    if number >= 0.0 { Ok(number.abs()) } else { Err(format!("{number} is negative")) }
}

fn positive(number: f64) -> Result<f64, String> {
    if not_negative(number)? > 0.0 { Ok(number) } else { Err("it is 0, and must be above 0".into()) }
}

fn whole(number: f64) -> Result<u32, String> {
    match not_negative(number)? {
        number if number.fract() != 0.0 => Err(format!("{number} is not a whole number")),
        number if number > f64::from(u32::MAX) => {
            Err(format!("{number:e} is above the limit of {}", u32::MAX))
        }
        number => Ok(number as u32),
    }
}
