//! The keys and plain values of attributes.

use super::schema::Message;
use super::wire::{self, Value};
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

/// Reads the form that nearly all attributes have: a key, then a short string or an integer.
#[inline(always)]
pub fn short(key_value: &[u8]) -> Option<(&[u8], Scalar<'_>)> {
    let [0x0a, key_len @ ..0x80, ref rest @ ..] = *key_value else { return None };
    let (key, rest) = rest.split_at_checked(key_len.into())?;
    match *rest {
        [0x12, len @ ..0x80, 0x0a, text_len, ref text @ ..]
            if usize::from(len) == text.len() + 2 && usize::from(text_len) == text.len() =>
        {
            Some((key, Scalar::Text(text)))
        }
        [0x12, len @ ..0x80, 0x18, ref digits @ ..] if usize::from(len) == digits.len() + 1 => {
            let mut digits = digits;
            let integer = wire::varint(&mut digits).ok()?;
            digits.is_empty().then_some((key, Scalar::Integer(integer)))
        }
        _ => None,
    }
}

/// Checks and reads a `KeyValue`.
#[inline(always)]
pub fn read(key_value: &[u8]) -> Result<(&[u8], Scalar<'_>), ScanError> {
    short(key_value).map_or_else(|| read_any(key_value), Ok)
}

fn read_any(key_value: &[u8]) -> Result<(&[u8], Scalar<'_>), ScanError> {
    Message::KeyValue.check(key_value, 0)?;
    let key = wire::repeated(key_value, field::KEY).last().unwrap_or_default();
    let values = wire::repeated(key_value, field::VALUE).flat_map(wire::fields);
    let value = match values.filter(|value| value.0 <= field::LAST_VALUE_KIND).last() {
        Some((field::STRING_VALUE, Value::Bytes(text), _)) => Scalar::Text(text),
        Some((field::INT_VALUE, Value::Varint(integer), _)) => Scalar::Integer(integer),
        _ => Scalar::Other,
    };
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
