//! What leaves is what came, but for our attributes and `th`.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, EntityRef, InstrumentationScope, KeyValue, KeyValueList,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, TracesData};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use serde_json::json;

use crate::rig::Rig;
use crate::traffic::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Few and alike, so that spans share shapes and differ from their templates in many ways.
fn word() -> impl Strategy<Value = String> {
    let part = || prop::sample::select(vec!["", "a", "http.route", "a longer piece of text", "é"]);
    (part(), part(), prop_oneof![9 => 0..2_usize, 1 => 120..140_usize])
        .prop_map(|(first, last, dashes)| format!("{first}{}{last}", "-".repeat(dashes)))
}

fn attributes() -> impl Strategy<Value = Vec<KeyValue>> {
    let plain = prop_oneof![
        word().prop_map(Value::StringValue),
        any::<bool>().prop_map(Value::BoolValue),
        any::<i64>().prop_map(Value::IntValue),
        (-1e9..1e9).prop_map(Value::DoubleValue),
        vec(any::<u8>(), 0..4).prop_map(Value::BytesValue),
    ];
    let value = plain.prop_recursive(3, 8, 3, |inner| {
        let item = inner.clone().prop_map(|value| AnyValue { value: Some(value) });
        let entry = (word(), inner).prop_map(|(key, value)| attribute(&key, value));
        prop_oneof![
            vec(item, 0..3).prop_map(|values| Value::ArrayValue(ArrayValue { values })),
            vec(entry, 0..3).prop_map(|values| Value::KvlistValue(KeyValueList { values })),
        ]
    });
    vec((word(), value).prop_map(|(key, value)| attribute(&key, value)), 0..4)
}

prop_compose! {
    fn any_span()(
        (trace, id, parent, name, kind) in (0..4_u64, 1..9_u64, 0..9_u64, 0..2_usize, -1..3),
        (start, end) in prop_oneof![(0..9_u64, 0..9_u64), any::<(u64, u64)>()],
        (attributes, nested) in (attributes(), attributes()),
        (trace_state, message, code) in (word(), word(), 0..3),
        (events, links, count) in (0..3_usize, 0..2_usize, any::<u32>()),
    ) -> Span {
        let event = Event { time_unix_nano: end, name: message.clone(), attributes: nested.clone(), dropped_attributes_count: count };
        let link = Link { trace_id: vec![1; 16], span_id: vec![2; 8], trace_state: message.clone(), attributes: nested, dropped_attributes_count: count, flags: count };
        Span {
            trace_state, flags: count % 2 * 0x301, kind, attributes,
            start_time_unix_nano: start,
            end_time_unix_nano: end,
            events: vec![event; events],
            links: vec![link; links],
            dropped_attributes_count: count,
            dropped_events_count: count / 2,
            dropped_links_count: count / 3,
            status: Some(Status { message, code }),
            ..span(trace, id, parent, ["", "b"][name], 0, 0)
        }
    }
}

pub fn any_request() -> impl Strategy<Value = TracesData> {
    let scope =
        (word(), attributes(), vec(any_span(), 0..6)).prop_map(|(name, attributes, spans)| {
            let (version, schema_url) = (name.clone(), name.clone());
            let scope =
                InstrumentationScope { name, version, attributes, dropped_attributes_count: 1 };
            ScopeSpans { scope: Some(scope), spans, schema_url }
        });
    let resource = (word(), attributes(), vec(scope, 0..3));
    let resource = resource.prop_map(|(schema_url, attributes, scope_spans)| {
        let entity_refs =
            vec![EntityRef { id_keys: vec![schema_url.clone()], ..Default::default() }];
        let resource = Some(Resource { attributes, dropped_attributes_count: 2, entity_refs });
        ResourceSpans { resource, scope_spans, schema_url }
    });
    vec(resource, 0..3).prop_map(|resource_spans| TracesData { resource_spans })
}

/// Each span with its resource and scope and without our attributes, in a fixed order.
pub fn flattened(requests: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    let decoded = requests.iter().map(|request| TracesData::decode(request.as_slice()).unwrap());
    for mut resource in decoded.flat_map(|request| request.resource_spans) {
        for mut scope in std::mem::take(&mut resource.scope_spans) {
            for mut span in std::mem::take(&mut scope.spans) {
                span.attributes.retain(|attribute| !attribute.key.starts_with("anomaly."));
                // An id of zeros and a missing id are the same to the Collector.
                for id in [&mut span.trace_id, &mut span.span_id, &mut span.parent_span_id] {
                    if id.iter().all(|&byte| byte == 0) {
                        id.clear();
                    }
                }
                all.push(
                    [resource.encode_to_vec(), scope.encode_to_vec(), span.encode_to_vec()]
                        .concat(),
                );
            }
        }
    }
    all.sort();
    all
}

pub fn annotated(requests: &[Vec<u8>]) -> Rig {
    let mut rig = Rig::annotating();
    for request in requests {
        rig.offer(b"", request, &[]).unwrap();
        rig.wait(4 * SECOND);
    }
    rig.settle();
    assert_eq!(rig.engine.stats().last_failure, "");
    rig
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_field_survives_and_a_second_pass_repeats_no_attribute(requests in vec(any_request(), 1..5)) {
        let requests: Vec<_> = requests.iter().map(Message::encode_to_vec).collect();
        let twice = annotated(&annotated(&requests).requests);
        prop_assert_eq!(flattened(&twice.requests), flattened(&requests));
        prop_assert!(twice.sent.iter().all(|sent| sent.stamp("score").is_some()));
    }
}

#[test]
fn stale_attributes_of_ours_go_and_others_with_the_prefix_stay() {
    let attributes = vec![text("anomaly.reason", "error"), text("anomaly.note", "mine")];
    let rig = annotated(&[request(vec![Span { attributes, ..span(1, 1, 0, "a", 0, MS) }])]);
    assert!(rig.sent[0].stamp("reason").is_none() && rig.sent[0].has("note", "mine"));
}

#[test]
fn a_large_trace_leaves_in_pieces_that_a_default_grpc_server_takes() {
    for (spans, bytes) in [(600, 10_000), (60_000, 30), (3, 2 << 20)] {
        let mut rig = Rig::sampling(json!({"keep": {"normal_ratio": 1}}));
        let spans =
            (1..=spans).rev().map(|id| padded(span(1, id, 1.min(id - 1), "a", 0, MS), bytes));
        let request = request(spans.collect());
        rig.offer(b"", &request, &[]).unwrap();
        rig.settle();
        assert!(rig.requests.len() > 1 && rig.requests.iter().all(|piece| piece.len() < 4 << 20));
        assert!(flattened(&rig.requests) == flattened(&[request]));
        let labelled = rig.sent.iter().filter(|sent| sent.stamp("kept_by").is_some());
        assert_eq!(labelled.map(|sent| sent.is_root()).collect::<Vec<_>>(), [true]);
    }
}

#[test]
fn a_real_recording_comes_out_unchanged() {
    let Some(requests) = crate::offline::recording("otel-demo") else { return };
    let mut rig = Rig::annotating();
    for request in &requests {
        rig.offer(b"", request, &[]).unwrap();
        rig.now += 10 * MS;
    }
    rig.settle();
    assert!(flattened(&rig.requests) == flattened(&requests));
}
