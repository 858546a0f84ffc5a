//! OTLP JSON. The types borrow from the text, which opentelemetry-proto's do not, and take the
//! spellings of older exporters, Jaeger's API v3 and Tempo as well.

use base64::Engine as _;
use serde::{Deserialize, Deserializer};

use super::cursor::Attempt;
use super::scalars::{Id, OrNull, Scalar, Text, Unsigned, span_kind, status_code};
use crate::wire::Write;

type List<T> = OrNull<Vec<T>>;
type Str<'a> = OrNull<Text<'a>>;

/// Appends one `ResourceSpans` to a request.
pub(super) fn read(attempt: &mut Attempt<'_>, request: &mut Vec<u8>) -> serde_json::Result<()> {
    let resource: ResourceSpans<'_> = attempt.value()?;
    request.message(1, |out| resource.write(out));
    Ok(())
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a resource's spans")]
struct ResourceSpans<'a> {
    resource: OrNull<Resource<'a>>,
    #[serde(alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    #[serde(alias = "instrumentation_library_spans")]
    scope_spans: List<ScopeSpans<'a>>,
    #[serde(alias = "schema_url")]
    schema_url: Str<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a resource")]
struct Resource<'a> {
    attributes: List<KeyValue<'a>>,
    #[serde(alias = "dropped_attributes_count")]
    dropped_attributes_count: Unsigned,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a scope's spans")]
struct ScopeSpans<'a> {
    #[serde(alias = "instrumentationLibrary", alias = "instrumentation_library")]
    scope: OrNull<Scope<'a>>,
    spans: List<Span<'a>>,
    #[serde(alias = "schema_url")]
    schema_url: Str<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a scope")]
struct Scope<'a> {
    name: Str<'a>,
    version: Str<'a>,
    attributes: List<KeyValue<'a>>,
    #[serde(alias = "dropped_attributes_count")]
    dropped_attributes_count: Unsigned,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a span")]
struct Span<'a> {
    #[serde(alias = "trace_id")]
    trace_id: Id<16>,
    #[serde(alias = "span_id")]
    span_id: Id<8>,
    #[serde(alias = "trace_state")]
    trace_state: Str<'a>,
    #[serde(alias = "parent_span_id")]
    parent_span_id: Id<8>,
    flags: Unsigned,
    name: Str<'a>,
    #[serde(deserialize_with = "kind")]
    kind: u64,
    #[serde(alias = "start_time_unix_nano")]
    start_time_unix_nano: Unsigned,
    #[serde(alias = "end_time_unix_nano")]
    end_time_unix_nano: Unsigned,
    attributes: List<KeyValue<'a>>,
    #[serde(alias = "dropped_attributes_count")]
    dropped_attributes_count: Unsigned,
    events: List<Event<'a>>,
    #[serde(alias = "dropped_events_count")]
    dropped_events_count: Unsigned,
    links: List<Link<'a>>,
    #[serde(alias = "dropped_links_count")]
    dropped_links_count: Unsigned,
    status: Option<Status<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "an event")]
struct Event<'a> {
    #[serde(alias = "time_unix_nano")]
    time_unix_nano: Unsigned,
    name: Str<'a>,
    attributes: List<KeyValue<'a>>,
    #[serde(alias = "dropped_attributes_count")]
    dropped_attributes_count: Unsigned,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a link")]
struct Link<'a> {
    #[serde(alias = "trace_id")]
    trace_id: Id<16>,
    #[serde(alias = "span_id")]
    span_id: Id<8>,
    #[serde(alias = "trace_state")]
    trace_state: Str<'a>,
    attributes: List<KeyValue<'a>>,
    #[serde(alias = "dropped_attributes_count")]
    dropped_attributes_count: Unsigned,
    flags: Unsigned,
}

#[derive(Deserialize, Default)]
#[serde(default, bound = "'de: 'a", expecting = "a status")]
struct Status<'a> {
    message: Str<'a>,
    #[serde(deserialize_with = "code")]
    code: u64,
}

#[derive(Deserialize, Default)]
#[serde(default, bound = "'de: 'a", expecting = "a key and a value")]
struct KeyValue<'a> {
    key: Str<'a>,
    value: Option<AnyValue<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
#[serde(expecting = "a typed value such as {\"stringValue\": \"…\"}")]
struct AnyValue<'a> {
    #[serde(alias = "string_value")]
    string_value: Option<Text<'a>>,
    #[serde(alias = "bool_value", deserialize_with = "boolean")]
    bool_value: Option<bool>,
    #[serde(alias = "int_value", deserialize_with = "int")]
    int_value: Option<i64>,
    #[serde(alias = "double_value", deserialize_with = "double")]
    double_value: Option<f64>,
    #[serde(alias = "array_value")]
    array_value: Option<Box<Values<AnyValue<'a>>>>,
    #[serde(alias = "kvlist_value")]
    kvlist_value: Option<Box<Values<KeyValue<'a>>>>,
    #[serde(alias = "bytes_value", deserialize_with = "bytes")]
    bytes_value: Option<Box<[u8]>>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound = "T: Deserialize<'de> + Default", expecting = "a list of values")]
struct Values<T> {
    values: List<T>,
}

fn scalar<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    convert: impl FnOnce(&Scalar<'_>) -> Option<T>,
) -> Result<Option<T>, D::Error> {
    match Scalar::deserialize(deserializer)? {
        Scalar::Null => Ok(None),
        value => convert(&value).map(Some).ok_or_else(|| value.unexpected(expected)),
    }
}

fn boolean<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    scalar(deserializer, "true or false", |value| value.bool())
}

fn int<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    scalar(deserializer, "a 64-bit integer", |value| value.int()?.try_into().ok())
}

fn double<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    scalar(deserializer, "a number", |value| value.double())
}

fn bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<[u8]>>, D::Error> {
    scalar(deserializer, "base64", |value| match value {
        Scalar::Text(text) => base64::prelude::BASE64_STANDARD.decode(&**text).ok().map(Into::into),
        _ => None,
    })
}

fn kind<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(scalar(deserializer, "a span kind", |value| variant(value, span_kind))?.unwrap_or(0))
}

fn code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(scalar(deserializer, "a status code", |value| variant(value, status_code))?.unwrap_or(0))
}

fn variant(value: &Scalar<'_>, named: fn(&[u8]) -> Option<u64>) -> Option<u64> {
    match value {
        Scalar::Text(name) if let Some(number) = named(name.as_bytes()) => Some(number),
        _ => value.int()?.try_into().ok(),
    }
}

impl ResourceSpans<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.message(1, |out| {
            write_attributes(1, &self.resource.attributes, out);
            out.varint(2, self.resource.dropped_attributes_count.0);
        });
        for ScopeSpans { scope, spans, schema_url } in self.scope_spans.iter() {
            out.message(2, |out| {
                out.message(1, |out| {
                    out.bytes(1, &scope.name);
                    out.bytes(2, &scope.version);
                    write_attributes(3, &scope.attributes, out);
                    out.varint(4, scope.dropped_attributes_count.0);
                });
                spans.iter().for_each(|span| out.message(2, |out| span.write(out)));
                out.bytes(3, schema_url);
            });
        }
        out.bytes(3, &self.schema_url);
    }
}

impl Span<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.bytes(1, self.trace_id.bytes());
        out.bytes(2, self.span_id.bytes());
        out.bytes(3, &self.trace_state);
        out.bytes(4, self.parent_span_id.bytes());
        out.bytes(5, &self.name);
        out.varint(6, self.kind);
        out.fixed64(7, self.start_time_unix_nano.0);
        out.fixed64(8, self.end_time_unix_nano.0);
        write_attributes(9, &self.attributes, out);
        out.varint(10, self.dropped_attributes_count.0);
        for event in self.events.iter() {
            out.message(11, |out| {
                out.fixed64(1, event.time_unix_nano.0);
                out.bytes(2, &event.name);
                write_attributes(3, &event.attributes, out);
                out.varint(4, event.dropped_attributes_count.0);
            });
        }
        out.varint(12, self.dropped_events_count.0);
        for link in self.links.iter() {
            out.message(13, |out| {
                out.bytes(1, link.trace_id.bytes());
                out.bytes(2, link.span_id.bytes());
                out.bytes(3, &link.trace_state);
                write_attributes(4, &link.attributes, out);
                out.varint(5, link.dropped_attributes_count.0);
                out.fixed32(6, link.flags.0 as u32);
            });
        }
        out.varint(14, self.dropped_links_count.0);
        if let Some(status) = &self.status {
            out.message(15, |out| {
                out.bytes(2, &status.message);
                out.varint(3, status.code);
            });
        }
        out.fixed32(16, self.flags.0 as u32);
    }
}

/// The recursion is bounded: serde_json refuses nesting deeper than 128.
fn write_attributes(field: u32, attributes: &[KeyValue<'_>], out: &mut Vec<u8>) {
    for KeyValue { key, value } in attributes {
        out.message(field, |out| {
            out.bytes(1, key);
            if let Some(value) = value {
                out.message(2, |out| value.write(out));
            }
        });
    }
}

impl AnyValue<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        if let Some(text) = &self.string_value {
            out.present_bytes(1, text);
        } else if let Some(value) = self.bool_value {
            out.present_varint(2, value.into());
        } else if let Some(int) = self.int_value {
            out.present_varint(3, int as u64);
        } else if let Some(double) = self.double_value {
            out.fixed64(4, double.to_bits());
        } else if let Some(array) = &self.array_value {
            out.message(5, |out| {
                array.values.iter().for_each(|value| out.message(1, |out| value.write(out)));
            });
        } else if let Some(list) = &self.kvlist_value {
            out.message(6, |out| write_attributes(1, &list.values, out));
        } else if let Some(bytes) = &self.bytes_value {
            out.present_bytes(7, bytes);
        }
    }
}
