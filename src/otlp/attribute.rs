//! The keys and plain values of attributes.

use prost::encoding::WireType::{LengthDelimited, SixtyFourBit, Varint};

use super::schema::Message;
use super::wire::{self, Value, key_of};
use super::{ScanError, field};
use crate::span::Service;

/// An attribute's value, as far as the engine cares.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Text(&'a [u8]),
    Integer(u64),
    Other,
}

impl<'a> Scalar<'a> {
    /// The text, or nothing for any other type.
    pub fn text(self) -> &'a [u8] {
        if let Self::Text(text) = self { text } else { b"" }
    }

    /// The integer, also when it was sent as text.
    pub fn integer(self) -> Option<u64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Text(text) => str::from_utf8(text).ok()?.parse().ok(),
            Self::Other => None,
        }
    }
}

/// Reads the form that nearly all attributes have: one key and one plain value. SDKs write the key
/// first, and the Collector the value.
#[inline(always)]
pub fn plain(key_value: &[u8]) -> Option<(&[u8], Scalar<'_>)> {
    const KEY: u8 = key_of(field::KEY, LengthDelimited) as u8;
    const VALUE: u8 = key_of(field::VALUE, LengthDelimited) as u8;
    const TEXT: u8 = key_of(field::STRING_VALUE, LengthDelimited) as u8;
    const BOOL: u8 = key_of(field::BOOL_VALUE, Varint) as u8;
    const INTEGER: u8 = key_of(field::INT_VALUE, Varint) as u8;
    const DOUBLE: u8 = key_of(field::DOUBLE_VALUE, SixtyFourBit) as u8;

    let (key, mut value) = match *key_value {
        [KEY, len @ ..0x80, ref rest @ ..] => {
            let (key, [VALUE, rest @ ..]) = rest.split_at_checked(len.into())? else { return None };
            (key, all_of(rest)?)
        }
        [VALUE, ref rest @ ..] => {
            let mut rest = rest;
            let value = wire::delimited(&mut rest).ok()?;
            (all_of(rest.strip_prefix(&[KEY])?)?, value)
        }
        _ => return None,
    };
    let scalar = match *value.split_off_first()? {
        TEXT => return Some((key, Scalar::Text(all_of(value)?))),
        INTEGER => Scalar::Integer(wire::varint(&mut value).ok()?),
        BOOL => wire::varint(&mut value).map(|_| Scalar::Other).ok()?,
        DOUBLE => wire::fixed::<8>(&mut value).map(|_| Scalar::Other).ok()?,
        _ => return None,
    };
    value.is_empty().then_some((key, scalar))
}

/// What follows a length, if that is the length of all that follows.
#[inline(always)]
fn all_of(mut rest: &[u8]) -> Option<&[u8]> {
    (wire::varint(&mut rest).ok()? == rest.len() as u64).then_some(rest)
}

/// Checks and reads a `KeyValue`.
#[inline(always)]
pub fn read(key_value: &[u8]) -> Result<(&[u8], Scalar<'_>), ScanError> {
    plain(key_value).map_or_else(|| read_any(key_value), Ok)
}

fn read_any(key_value: &[u8]) -> Result<(&[u8], Scalar<'_>), ScanError> {
    Message::KeyValue.check(key_value, 0)?;
    let (mut key, mut value) = (&b""[..], Scalar::Other);
    for part in wire::fields(key_value) {
        match part {
            (field::KEY, Value::Bytes(last), _) => key = last,
            (field::VALUE, Value::Bytes(any), _) => {
                for kind in wire::fields(any) {
                    value = match kind {
                        (field::STRING_VALUE, Value::Bytes(text), _) => Scalar::Text(text),
                        (field::INT_VALUE, Value::Varint(integer), _) => Scalar::Integer(integer),
                        (..=field::LAST_VALUE_KIND, ..) => Scalar::Other,
                        _ => value,
                    };
                }
            }
            _ => {}
        }
    }
    Ok((key, value))
}

/// The service named by the fields of a `ResourceSpans`.
pub fn service_of(resource_spans: &[u8]) -> Service {
    const RESOURCE_ATTRIBUTES: u32 = 1;
    let [mut name, mut namespace, mut environment]: [&[u8]; 3] = Default::default();
    let attributes = wire::repeated(resource_spans, field::RESOURCE)
        .flat_map(|resource| wire::repeated(resource, RESOURCE_ATTRIBUTES));
    for (key, value) in attributes.flat_map(read) {
        match key {
            b"service.name" => name = value.text(),
            b"service.namespace" => namespace = value.text(),
            b"deployment.environment.name" => environment = value.text(),
            b"deployment.environment" if environment.is_empty() => environment = value.text(),
            _ => {}
        }
    }
    let [name, namespace, environment] =
        [name, namespace, environment].map(String::from_utf8_lossy);
    Service::new(&name, &namespace, &environment)
}
