//! Writes traces in the JSON formats, independently of the readers.

use std::collections::BTreeMap;

use const_hex::encode as hex;
use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::{Map, Value, json};

use crate::support::{Export, spans, text};

const KINDS: [&str; 6] = ["", "internal", "server", "client", "producer", "consumer"];

pub fn otlp_lines(exports: &[Export]) -> String {
    exports.iter().map(|export| serde_json::to_string(export).unwrap() + "\n").collect()
}

fn by_trace(exports: &[Export]) -> Vec<Vec<(String, Span)>> {
    let mut traces = BTreeMap::<_, Vec<_>>::new();
    for (service, span) in spans(exports) {
        traces.entry(span.trace_id.clone()).or_default().push((service, span));
    }
    traces.into_values().collect()
}

fn tags(span: &Span) -> Map<String, Value> {
    let error = span.status.as_ref().filter(|status| status.code == 2);
    let tags = span.attributes.iter().map(|it| (it.key.clone(), text(it).into()));
    tags.chain(error.map(|_| ("error".into(), true.into()))).collect()
}

fn microseconds(span: &Span) -> (u64, u64) {
    let (start, end) = (span.start_time_unix_nano / 1000, span.end_time_unix_nano / 1000);
    (start, end - start)
}

pub fn jaeger(exports: &[Export]) -> String {
    let span = |(service, span): &(String, Span)| {
        let (mut tags, (start, duration)) = (tags(span), microseconds(span));
        tags.insert("span.kind".into(), KINDS[span.kind as usize].into());
        let parent = json!({
            "refType": "CHILD_OF", "traceID": hex(&span.trace_id), "spanID": hex(&span.parent_span_id),
        });
        json!({
            "traceID": hex(&span.trace_id), "spanID": hex(&span.span_id), "operationName": span.name,
            "references": if span.parent_span_id.is_empty() { json!([]) } else { json!([parent]) },
            "startTime": start, "duration": duration, "processID": service, "logs": null,
            "tags": tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect::<Value>(),
        })
    };
    let trace = |trace: Vec<(String, Span)>| {
        let processes = trace.iter().map(|(name, _)| (name, json!({"serviceName": name})));
        json!({
            "traceID": hex(&trace[0].1.trace_id),
            "spans": trace.iter().map(span).collect::<Value>(),
            "processes": processes.collect::<Value>(),
        })
    };
    let data: Value = by_trace(exports).into_iter().map(trace).collect();
    serde_json::to_string_pretty(&json!({"data": data, "total": 0, "errors": null})).unwrap()
}

/// With `share_ids`, each server span takes its client's id, as Brave does.
pub fn zipkin(exports: &[Export], share_ids: bool) -> String {
    let trace = |trace: Vec<(String, Span)>| {
        let find = |id: &[u8]| trace.iter().map(|(_, span)| span).find(|span| span.span_id == id);
        let client_of = |span: &Span| {
            find(&span.parent_span_id)
                .filter(|parent| share_ids && (parent.kind, span.kind) == (3, 2))
        };
        let write = |(service, span): &(String, Span)| {
            let (named, (start, duration)) = (client_of(span).unwrap_or(span), microseconds(span));
            let parent = find(&named.parent_span_id).and_then(client_of);
            json!({
                "traceId": hex(&span.trace_id), "id": hex(&named.span_id), "name": span.name,
                "parentId": hex(parent.map_or(&named.parent_span_id, |client| &client.span_id)),
                "kind": KINDS[span.kind as usize].to_uppercase(), "shared": client_of(span).is_some(),
                "timestamp": start, "duration": duration, "tags": tags(span),
                "localEndpoint": {"serviceName": service},
            })
        };
        trace.iter().map(write).collect::<Value>()
    };
    by_trace(exports).into_iter().map(trace).collect::<Value>().to_string()
}
