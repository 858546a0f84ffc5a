//! What Jaeger and Zipkin share: microseconds, and flat tags that stand for OTLP's other fields.

use super::cursor::invalid;
use super::scalars::{Scalar, span_kind, status_code};
use crate::wire::Write;

const STATUS_ERROR: u64 = 2;

/// Tags that identify the service. Zipkin has no place for them but each span.
const RESOURCE_TAGS: [&[u8]; 3] =
    [b"service.namespace", b"deployment.environment", b"deployment.environment.name"];

/// Tags that are integers in OTLP, though Zipkin has only strings.
const INTEGER_TAGS: [&[u8]; 3] =
    [b"http.status_code", b"http.response.status_code", b"rpc.grpc.status_code"];

pub(super) fn nanoseconds(microseconds: u64) -> serde_json::Result<u64> {
    microseconds.checked_mul(1000).ok_or_else(|| {
        invalid(format!("the time {microseconds} is too large: expected microseconds since 1970"))
    })
}

/// Writes a `KeyValue`.
pub(super) fn write_attribute(field: u32, key: &[u8], value: &Scalar<'_>, out: &mut Vec<u8>) {
    out.message(field, |out| {
        out.bytes(1, key);
        out.message(2, |out| match value {
            Scalar::Null => {}
            Scalar::Text(text) => out.present_bytes(1, text.as_bytes()),
            Scalar::Bool(value) => out.present_varint(2, (*value).into()),
            Scalar::Int(int) => out.present_varint(3, *int as u64),
            Scalar::Double(double) => out.fixed64(4, double.to_bits()),
        });
    });
}

/// Writes a resource's `service.name`.
pub(super) fn write_service(name: &[u8], out: &mut Vec<u8>) {
    if !name.is_empty() {
        write_attribute(1, b"service.name", &Scalar::Text(String::from_utf8_lossy(name)), out);
    }
}

pub(super) fn is_resource_tag(key: &[u8]) -> bool {
    RESOURCE_TAGS.contains(&key)
}

/// Writes a span's attributes, and its kind, status and trace state where tags give them.
pub(super) fn write_tags<'a>(
    tags: impl Iterator<Item = (&'a [u8], &'a Scalar<'a>)>,
    out: &mut Vec<u8>,
) {
    let (mut code, mut error, mut message) = (None, false, "");
    for (key, value) in tags {
        match (key, value) {
            (b"span.kind", Scalar::Text(name)) if let Some(kind) = span_kind(name.as_bytes()) => {
                out.varint(6, kind);
            }
            (b"otel.status_code", Scalar::Text(name)) => code = status_code(name.as_bytes()),
            (b"otel.status_description", Scalar::Text(text)) => message = text,
            (b"w3c.tracestate", Scalar::Text(text)) => out.bytes(3, text.as_bytes()),
            // Zipkin marks a failure by this tag's presence, and its value is the message.
            (b"error", _) => match (value.bool(), value) {
                (Some(failed), _) => error = failed,
                (None, Scalar::Text(text)) => (error, message) = (true, text),
                (None, _) => write_attribute(9, key, value, out),
            },
            (_, Scalar::Text(_))
                if INTEGER_TAGS.contains(&key)
                    && let Some(int) = value.int() =>
            {
                write_attribute(9, key, &Scalar::Int(int), out);
            }
            _ => write_attribute(9, key, value, out),
        }
    }
    if let Some(code) = code.filter(|&code| code != 0).or(error.then_some(STATUS_ERROR)) {
        out.message(15, |out| {
            out.bytes(2, message.as_bytes());
            out.varint(3, code);
        });
    }
}
