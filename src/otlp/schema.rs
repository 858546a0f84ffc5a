//! The wire type of every field in a trace request, for checking what is passed through unread.

use super::ScanError;
use super::wire::{self, Value};

/// The Collector's decoder refuses a key-value, value, array or map that lies this deep in others.
const MAX_DEPTH: u32 = 100;

#[derive(Clone, Copy)]
pub enum Message {
    Request,
    ResourceSpans,
    Resource,
    EntityRef,
    ScopeSpans,
    Scope,
    Span,
    Event,
    Link,
    Status,
    KeyValue,
    AnyValue,
    Array,
    Map,
}

enum Type {
    Unknown,
    Varint,
    Fixed64,
    Fixed32,
    Bytes,
    Id(usize),
    Nested(Message),
}

impl Message {
    #[inline(always)]
    fn type_of(self, number: u32) -> Type {
        use Message::*;
        match (self, number) {
            (Request, 1) => Type::Nested(ResourceSpans),
            (ResourceSpans, 1) => Type::Nested(Resource),
            (ResourceSpans, 2 | 1000) => Type::Nested(ScopeSpans),
            (Resource, 3) => Type::Nested(EntityRef),
            (ScopeSpans, 1) => Type::Nested(Scope),
            (ScopeSpans, 2) => Type::Nested(Span),
            (Span, 11) => Type::Nested(Event),
            (Span, 13) => Type::Nested(Link),
            (Span, 15) => Type::Nested(Status),
            (Resource | Map, 1) | (Scope | Event, 3) | (Span, 9) | (Link, 4) => {
                Type::Nested(KeyValue)
            }
            (KeyValue, 2) | (Array, 1) => Type::Nested(AnyValue),
            (AnyValue, 5) => Type::Nested(Array),
            (AnyValue, 6) => Type::Nested(Map),
            (Span | Link, 1) => Type::Id(16),
            (Span, 2 | 4) | (Link, 2) => Type::Id(8),
            (ResourceSpans | ScopeSpans | Link, 3)
            | (EntityRef, 1..=4)
            | (Scope, 1 | 2)
            | (Span, 3 | 5)
            | (Event | Status, 2)
            | (KeyValue, 1)
            | (AnyValue, 1 | 7) => Type::Bytes,
            (Resource, 2)
            | (Scope | Event, 4)
            | (Span, 6 | 10 | 12 | 14)
            | (Link, 5)
            | (Status | KeyValue, 3)
            | (AnyValue, 2 | 3 | 8) => Type::Varint,
            (Span, 7 | 8) | (Event, 1) | (AnyValue, 4) => Type::Fixed64,
            (Span, 16) | (Link, 6) => Type::Fixed32,
            _ => Type::Unknown,
        }
    }

    /// Checks one field of this message, and all that lies in it.
    #[inline(always)]
    pub fn check_field(self, number: u32, value: Value<'_>) -> Result<(), ScanError> {
        self.check_field_at(number, value, 0)
    }

    #[inline(always)]
    fn check_field_at(self, number: u32, value: Value<'_>, depth: u32) -> Result<(), ScanError> {
        match (self.type_of(number), value) {
            (Type::Nested(Self::KeyValue), Value::Bytes(bytes))
                if depth == 0 && super::attribute::plain(bytes).is_some() =>
            {
                Ok(())
            }
            (Type::Nested(message), Value::Bytes(bytes)) => message.check(bytes, depth),
            (Type::Id(len), Value::Bytes(id)) if id.is_empty() || id.len() == len => Ok(()),
            (Type::Id(_), Value::Bytes(_)) => Err(ScanError::IdLength),
            (Type::Unknown, _)
            | (Type::Bytes, Value::Bytes(_))
            | (Type::Varint, Value::Varint(_))
            | (Type::Fixed64, Value::Fixed64(_))
            | (Type::Fixed32, Value::Fixed32) => Ok(()),
            _ => Err(ScanError::WireType),
        }
    }

    /// Only attribute values can contain themselves, so [`MAX_DEPTH`] bounds the recursion.
    pub fn check(self, mut rest: &[u8], mut depth: u32) -> Result<(), ScanError> {
        if matches!(self, Self::KeyValue | Self::AnyValue | Self::Array | Self::Map) {
            depth += 1;
            if depth > MAX_DEPTH {
                return Err(ScanError::TooDeep);
            }
        }
        while !rest.is_empty() {
            let (number, value) = wire::next(&mut rest)?;
            self.check_field_at(number, value, depth)?;
        }
        Ok(())
    }
}
