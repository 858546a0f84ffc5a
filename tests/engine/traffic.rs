//! Builds OTLP requests with opentelemetry-proto, which the engine shares no code with.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, TracesData};
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MS;
/// The date at which a simulated clock reads 0.
pub const EPOCH: u64 = 1_700_000_000 * SECOND;

/// A random-looking id for the trace with this number.
pub fn trace_id(trace: u64) -> [u8; 16] {
    xxh3_128(&trace.to_le_bytes()).to_be_bytes()
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), key_strindex: 0 }
}

pub fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, Value::StringValue(value.into()))
}

/// A span that starts `start` after the epoch. A parent of 0 makes it a root.
pub fn span(trace: u64, id: u64, parent: u64, name: &str, start: u64, duration: u64) -> Span {
    Span {
        trace_id: trace_id(trace).into(),
        span_id: id.to_be_bytes().into(),
        parent_span_id: if parent == 0 { Vec::new() } else { parent.to_be_bytes().into() },
        name: name.into(),
        start_time_unix_nano: EPOCH + start,
        end_time_unix_nano: EPOCH + start + duration,
        ..Span::default()
    }
}

pub fn failed(span: Span) -> Span {
    Span { status: Some(Status { code: 2, message: "broken".into() }), ..span }
}

/// A healthy request of about 100 ms: the root, a cache read and a query.
pub fn checkout(trace: u64, start: u64) -> Vec<Span> {
    let jitter = |at: usize| u64::from(trace_id(trace)[at]) * MS / 64;
    let query = 60 * MS + jitter(0);
    vec![
        span(trace, 1, 0, "checkout", start, query + 35 * MS + jitter(1)),
        span(trace, 2, 1, "cache", start + MS, 10 * MS + jitter(2)),
        span(trace, 3, 1, "query", start + 20 * MS, query),
    ]
}

/// A checkout whose query takes ten seconds.
pub fn slow_checkout(trace: u64, start: u64) -> Vec<Span> {
    let mut spans = checkout(trace, start);
    spans[0].end_time_unix_nano += 10 * SECOND;
    spans[2].end_time_unix_nano += 10 * SECOND;
    spans
}

/// A checkout that fails in a call named `culprit`.
pub fn failed_checkout(trace: u64, start: u64, culprit: &str) -> Vec<Span> {
    let mut spans = checkout(trace, start);
    spans[2] = failed(Span { name: culprit.into(), ..spans[2].clone() });
    spans
}

/// Adds an attribute of `bytes` bytes that no other span shares.
pub fn padded(mut span: Span, bytes: usize) -> Span {
    let seed = xxh3_128(&[span.trace_id.as_slice(), &span.span_id].concat()) as u64;
    let words = (0..bytes.div_ceil(16)).flat_map(|word| trace_id(seed.wrapping_add(word as u64)));
    span.attributes.push(attribute("payload", Value::BytesValue(words.take(bytes).collect())));
    span
}

pub fn request_from(resource: Vec<KeyValue>, spans: Vec<Span>) -> Vec<u8> {
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource { attributes: resource, ..Resource::default() }),
        scope_spans: vec![ScopeSpans { spans, ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    }];
    TracesData { resource_spans }.encode_to_vec()
}

pub fn request(spans: Vec<Span>) -> Vec<u8> {
    request_from(vec![text("service.name", "shop")], spans)
}
