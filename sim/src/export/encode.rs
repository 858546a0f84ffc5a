//! Records as OTLP, with the attributes that instrumentation libraries set.

use oddtrace_core::span::{self, Kind};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use prost::Message;

use crate::run::Place;
use crate::trace::Catalog;
use crate::{Record, Role};

pub(super) fn request(catalog: &Catalog, place: Place, batch: &[(u128, Record)]) -> Vec<u8> {
    let service = &catalog.system.services[place.service].name;
    let attributes = vec![
        text("service.name", service),
        text("k8s.pod.name", &format!("{service}-{}", place.pod)),
        text("telemetry.sdk.name", "opentelemetry"),
    ];
    let scope = ScopeSpans {
        scope: Some(InstrumentationScope { name: "oddtrace-sim".into(), ..Default::default() }),
        spans: batch.iter().map(|(trace_id, record)| span(catalog, *trace_id, record)).collect(),
        ..Default::default()
    };
    let resource = ResourceSpans {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_spans: vec![scope],
        ..Default::default()
    };
    ExportTraceServiceRequest { resource_spans: vec![resource] }.encode_to_vec()
}

fn span(catalog: &Catalog, trace_id: u128, record: &Record) -> Span {
    let seen = catalog.span(record);
    let kind = match seen.kind {
        Kind::Unspecified => SpanKind::Unspecified,
        Kind::Internal => SpanKind::Internal,
        Kind::Server => SpanKind::Server,
        Kind::Client => SpanKind::Client,
        Kind::Producer => SpanKind::Producer,
        Kind::Consumer => SpanKind::Consumer,
    };
    Span {
        trace_id: trace_id.to_be_bytes().into(),
        span_id: seen.id.to_be_bytes().into(),
        parent_span_id: match seen.parent_id {
            0 => Vec::new(),
            id => id.to_be_bytes().into(),
        },
        name: String::from_utf8_lossy(seen.name).into(),
        kind: kind.into(),
        start_time_unix_nano: seen.start,
        end_time_unix_nano: seen.end,
        attributes: match catalog.system.detailed {
            true => attributes(catalog, record, &seen),
            false => Vec::new(),
        },
        status: seen.error.then(|| Status { code: StatusCode::Error.into(), ..Default::default() }),
        ..Default::default()
    }
}

fn attributes(catalog: &Catalog, record: &Record, seen: &span::Span<'_>) -> Vec<KeyValue> {
    let endpoint = &catalog.system.endpoints[record.endpoint];
    let (owner, detail) = (catalog.senders[endpoint.service].name(), endpoint.detail.as_str());
    let mut attributes = match endpoint.role {
        Role::Http => vec![
            text(
                "http.request.method",
                if endpoint.name.starts_with("POST") { "POST" } else { "GET" },
            ),
            number("http.response.status_code", seen.http_status),
            text("url.scheme", "http"),
            text("url.path", &detail.replace("{id}", &(record.id % 10_000).to_string())),
            text("network.protocol.version", "1.1"),
            text("server.address", owner),
            number("server.port", 8080),
        ],
        Role::Grpc => vec![
            text("rpc.system.name", "grpc"),
            text("rpc.method", detail),
            text("rpc.status_code", grpc_status(record.status)),
            text("server.address", owner),
            number("server.port", 50051),
        ],
        Role::Internal => vec![text("code.function.name", &endpoint.name)],
        Role::Query => vec![
            text(
                "db.system.name",
                if endpoint.name.contains(' ') { "postgresql" } else { "redis" },
            ),
            text("db.namespace", owner),
            text("db.query.text", detail),
            text("server.address", &format!("{owner}-db")),
        ],
        Role::Consumer { .. } => {
            vec![text("messaging.system", "kafka"), text("messaging.destination.name", detail)]
        }
    };
    if !seen.route.is_empty() {
        attributes.push(text("http.route", detail));
    }
    if seen.error {
        attributes.push(text("error.type", &record.status.to_string()));
    }
    attributes
}

fn grpc_status(http_status: u16) -> &'static str {
    match http_status {
        200 => "OK",
        404 => "NOT_FOUND",
        _ => "INTERNAL",
    }
}

fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, Value::StringValue(value.into()))
}

fn number(key: &str, value: u16) -> KeyValue {
    attribute(key, Value::IntValue(value.into()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
