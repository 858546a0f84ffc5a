//! Strings, numbers and ids, in each spelling that exporters use.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use base64::Engine as _;
use serde::de::{self, Deserialize, Deserializer, Unexpected};

/// A string that need not be valid UTF-8, since the Collector writes names as it got them.
#[derive(Debug, Default, Clone)]
pub(super) struct Text<'a>(pub Cow<'a, [u8]>);

impl Deref for Text<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
                Ok(Text(bytes.into()))
            }
            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(Text(bytes.to_vec().into()))
            }
        }
        deserializer.deserialize_bytes(Visitor)
    }
}

/// A field in which `null` means the default, as protobuf's JSON mapping has it.
#[derive(Debug, Default)]
pub(super) struct OrNull<T>(pub T);

impl<T> Deref for OrNull<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for OrNull<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

/// Any JSON value but an object or an array.
#[derive(Debug, Default, Clone)]
pub(super) enum Scalar<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Double(f64),
    Text(Cow<'a, str>),
}

impl Scalar<'_> {
    pub fn int(&self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(*int),
            Self::Text(text) => {
                text.parse().ok().or_else(|| Self::Double(text.parse().ok()?).int())
            }
            Self::Double(double) if double.is_finite() => Some(double.round() as i128),
            _ => None,
        }
    }

    pub fn double(&self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(*int as f64),
            Self::Double(double) => Some(*double),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            Self::Text(text) => text.to_ascii_lowercase().parse().ok(),
            _ => None,
        }
    }

    pub fn unexpected<E: de::Error>(&self, expected: &str) -> E {
        let found = match self {
            Self::Null => Unexpected::Unit,
            Self::Bool(value) => Unexpected::Bool(*value),
            Self::Int(int) => Unexpected::Signed(*int as i64),
            Self::Double(double) => Unexpected::Float(*double),
            Self::Text(text) => Unexpected::Str(text),
        };
        E::invalid_value(found, &expected)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Scalar<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, a number or a boolean")
            }
            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Scalar::Null)
            }
            fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
                Ok(Scalar::Bool(value))
            }
            fn visit_i64<E>(self, int: i64) -> Result<Self::Value, E> {
                Ok(Scalar::Int(int.into()))
            }
            fn visit_u64<E>(self, int: u64) -> Result<Self::Value, E> {
                Ok(Scalar::Int(int.into()))
            }
            fn visit_f64<E>(self, double: f64) -> Result<Self::Value, E> {
                Ok(Scalar::Double(double))
            }
            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Scalar::Text(text.into()))
            }
            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Scalar::Text(text.to_owned().into()))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

/// A time or a count, as a number or a string; 0 for `null`.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Unsigned(pub u64);

impl<'de> Deserialize<'de> for Unsigned {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::deserialize(deserializer)? {
            Scalar::Null => Ok(Self(0)),
            value => (value.int().and_then(|int| int.try_into().ok()).map(Self))
                .ok_or_else(|| value.unexpected("a whole number from 0 to 2^64")),
        }
    }
}

/// An id of `N` bytes: hex, with or without its leading zeros, or base64 as protobuf's own JSON
/// mapping writes it. `None` when it is empty.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct Id<const N: usize>(pub Option<[u8; N]>);

impl<const N: usize> Id<N> {
    pub fn bytes(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |id| id)
    }

    fn parse(text: &[u8]) -> Option<[u8; N]> {
        let mut id = [0; N];
        if text.ends_with(b"=") {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text).ok()?;
            id[N.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
        } else {
            let mut digits = [b'0'; 32];
            digits[(2 * N).checked_sub(text.len())?..2 * N].copy_from_slice(text);
            const_hex::decode_to_slice(&digits[..2 * N], &mut id).ok()?;
        }
        Some(id)
    }
}

impl<'de, const N: usize> Deserialize<'de> for Id<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = OrNull::<Text<'_>>::deserialize(deserializer)?.0;
        if text.is_empty() {
            return Ok(Self(None));
        }
        Self::parse(&text).map(|id| Self(Some(id))).ok_or_else(|| {
            let expected = format!("an id of up to {} hex digits", 2 * N);
            de::Error::invalid_value(Unexpected::Str(&String::from_utf8_lossy(&text)), &&*expected)
        })
    }
}

/// OTLP's number for a span kind, from its name in any of the formats.
pub(super) fn span_kind(name: &[u8]) -> Option<u64> {
    let names = ["unspecified", "internal", "server", "client", "producer", "consumer"];
    number_of(name.strip_prefix(b"SPAN_KIND_").unwrap_or(name), &names)
}

/// OTLP's number for a status code.
pub(super) fn status_code(name: &[u8]) -> Option<u64> {
    number_of(name.strip_prefix(b"STATUS_CODE_").unwrap_or(name), &["unset", "ok", "error"])
}

fn number_of(name: &[u8], names: &[&str]) -> Option<u64> {
    names.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(name)).map(|at| at as u64)
}
