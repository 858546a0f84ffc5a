//! Every format and wrapping gives the spans that were written.

use std::collections::HashSet;

use oddtrace::input::Input;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValueList};
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use crate::exporters::{jaeger, otlp_lines, zipkin};
use crate::support::*;

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        ".{0,200}".prop_map(Value::StringValue),
        any::<bool>().prop_map(Value::BoolValue),
        any::<i64>().prop_map(Value::IntValue),
        any::<i16>().prop_map(|int| Value::DoubleValue(f64::from(int) / 4.0)),
        vec(any::<u8>(), 0..9).prop_map(Value::BytesValue),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        (vec(inner, 0..3), any::<bool>()).prop_map(|(values, keyed)| {
            let values = values.into_iter();
            if keyed {
                let values = values.map(|value| attribute("k", value)).collect();
                Value::KvlistValue(KeyValueList { values })
            } else {
                let values = values.map(|value| AnyValue { value: Some(value) }).collect();
                Value::ArrayValue(ArrayValue { values })
            }
        })
    })
}

prop_compose! {
    fn any_span()(
        trace: u128, time: u64, count: u32, kind in 0..6, name in ".{0,20}", values in vec(any_value(), 0..3)
    ) -> Span {
        let attributes: Vec<_> = values.into_iter().map(|value| attribute(&name, value)).collect();
        let event = Event {
            time_unix_nano: time, name: name.clone(), attributes: attributes.clone(),
            dropped_attributes_count: count,
        };
        let link = Link {
            trace_id: vec![1; 16], span_id: vec![2; 8], trace_state: name.clone(),
            attributes: attributes.clone(), dropped_attributes_count: count, flags: count,
        };
        Span {
            parent_span_id: time.to_be_bytes().into(), trace_state: name.clone(), flags: count, kind,
            status: Some(Status { message: name.clone(), code: kind % 3 }), name, attributes,
            events: vec![event], links: vec![link], end_time_unix_nano: time,
            dropped_attributes_count: count, dropped_events_count: count / 2,
            dropped_links_count: count / 3, ..span(trace, 0)
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_otlp_field_survives_json_and_protobuf(spans in vec(any_span(), 1..4)) {
        let exports = [export("shop", spans)];
        prop_assert_eq!(&read_bytes(otlp_lines(&exports)).unwrap(), &exports);
        prop_assert_eq!(&read_bytes(exports[0].encode_to_vec()).unwrap(), &exports);
    }
}

#[test]
fn each_framing_and_compression_of_the_file_exporter_is_read() {
    let exports = shop(0.1);
    let lines = otlp_lines(&exports);
    let each_compressed = frame(exports.iter().map(|export| zstd(&export.encode_to_vec())));
    let (first, second) = exports.split_at(3);
    let files = [
        framed(&exports),
        each_compressed,
        frame(lines.lines().map(|line| zstd(line.as_bytes()))),
        [zstd(&framed(first)), zstd(&framed(second))].concat(),
        [gzip(&framed(first)), gzip(&framed(second))].concat(),
        zstd(lines.as_bytes()),
        gzip(lines.as_bytes()),
        lines.replace('\n', "\r\n\r\n").into(),
        format!("\u{feff}{lines}").into(),
        utf16(&lines),
        format!("[{}]", lines.trim().replace('\n', ",")).into(),
        lines.lines().flat_map(|line| format!(r#"{{"result":{line}}}"#).into_bytes()).collect(),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(spans(&read_bytes(file).unwrap()), spans(&exports), "file {index}");
    }
}

#[test]
fn a_bare_message_that_begins_like_json_is_protobuf() {
    let named = |length| [export("a", vec![Span { name: "x".repeat(length), ..span(1, 0) }])];
    let exports = (0..99).map(named).find(|it| it[0].encode_to_vec().starts_with(b"\n{")).unwrap();
    assert_eq!(read_bytes(exports[0].encode_to_vec()).unwrap(), exports);
}

#[test]
fn other_signals_in_the_same_file_are_skipped() {
    let exports = [export("a", vec![span(1, 0)])];
    let signal = |record: &[u8]| {
        let wrap = |tag, inner: Vec<u8>| [vec![tag, inner.len() as u8], inner].concat();
        wrap(0x0a, wrap(0x12, wrap(0x12, record.into())))
    };
    let (log, metric) = (signal(b"\x09time....\x10\x09"), signal(b"\x0a\x03cpu\x3a\x00"));
    let file = frame([log, Vec::new(), exports[0].encode_to_vec(), metric]);
    assert_eq!(read_bytes(file).unwrap(), exports);

    let lines = format!("{{\"resourceLogs\":[{{}}]}}\n{{}}\n{}", otlp_lines(&exports));
    assert_eq!(read_bytes(lines).unwrap(), exports);
}

#[test]
fn protobufs_own_json_spelling_is_read() {
    let json = r#"{"batches": [{"resource": null, "instrumentation_library_spans": [{"spans": [{
        "trace_id": "AAAAAAAAAAAAAAAAAAAAAQ==", "span_id": "BwcHBwcHBwc=", "name": "GET",
        "kind": "SPAN_KIND_SERVER", "status": {"code": "STATUS_CODE_ERROR"}, "attributes": null,
        "start_time_unix_nano": 1735689599999000000, "end_time_unix_nano": "1735689600000000000"
    }]}]}]}"#;
    let expected =
        Span { kind: 2, status: Some(Status { code: 2, ..Status::default() }), ..span(1, 0) };
    assert_eq!(spans(&read_bytes(json).unwrap())[0].1, expected);
}

#[test]
fn a_zipkin_server_that_shares_an_id_stands_between_its_client_and_its_children() {
    let json = r#"[
        {"traceId": "a", "id": "2", "parentId": "1", "name": "query", "localEndpoint": {"serviceName": "api"}},
        {"traceId": "b", "id": "1", "name": "another trace", "timestamp": 1},
        {"traceId": "a", "id": "1", "name": "serve", "kind": "SERVER", "timestamp": 6, "duration": 2,
         "localEndpoint": {"serviceName": "api"}, "tags": {"error": ""}},
        {"traceId": "a", "id": "1", "name": "call", "kind": "CLIENT", "timestamp": 5, "duration": 9,
         "localEndpoint": {"serviceName": "web"}}
    ]"#;
    let spans = spans(&read_bytes(json).unwrap());
    let [(_, query), (_, serve), (_, call), _] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!((&query.parent_span_id, &serve.parent_span_id), (&serve.span_id, &call.span_id));
    assert_ne!(serve.span_id, call.span_id);
    assert_eq!(serve.status.as_ref().unwrap().code, 2);
    assert_eq!((query.start_time_unix_nano, query.end_time_unix_nano), (5000, 5000));
}

#[test]
fn the_same_traces_score_the_same_in_every_format_and_order() {
    let (folder, mut exports) = (Folder::new(), shop(3.0));
    folder.write("a.otlp", framed(&exports));
    folder.write("jaeger.json", jaeger(&exports));
    folder.write("zipkin.json", zipkin(&exports, false));
    folder.write("shared.json", zipkin(&exports, true));
    exports.reverse();
    for (index, part) in exports.chunks(exports.len() / 50).enumerate() {
        folder.write(&format!("parts/{index}.json"), otlp_lines(part));
    }
    let scores = |file: &str| {
        let csv = folder.ok(&format!("score {file} --format csv"));
        // A server that shared an id has been given another.
        let cells = |row: &str| row.split(',').take(6).collect::<Vec<_>>().join(",");
        csv.lines().map(cells).collect::<Vec<_>>()
    };
    let expected = scores("a.otlp");
    assert!(expected.iter().any(|row| row.contains("true,latency,payment")));
    for file in ["jaeger.json", "zipkin.json", "shared.json", "parts"] {
        assert!(scores(file) == expected, "{file}");
    }
}

#[test]
fn many_files_are_merged_by_time_past_a_wild_clock() {
    let folder = Folder::new();
    for file in 0..100 {
        let second = |at| if (file, at) == (7, 1) { 1 << 32 } else { 100 * at + 99 - file };
        let exports = [0, 1, 2].map(|at| export("a", vec![span(1, second(at))]));
        folder.write(&format!("in/{file}.otlp"), framed(&exports));
    }
    folder.write("in/notes.txt", "not traces");
    folder.write("in/.hidden.json", "not traces");
    let requests = Input::new(&[folder.path("in")]).unwrap().read().unwrap();
    assert!(matches!(requests.passed_over(), [only] if only.ends_with("notes.txt")));
    let times: Vec<u64> = requests.map(|request| request.unwrap().time).collect();
    assert!(times.is_sorted());
    assert_eq!((times.len(), times[299]), (300, span(1, 299).end_time_unix_nano));
}

#[test]
fn real_exports_give_their_known_counts() {
    let Some(root) = shared("data/formats") else { return };
    let files = [
        ("otlp/otel-demo-mixed-signals.jsonl", 141, 547),
        ("otlp/spec-example.json", 1, 1),
        ("jaeger", 4, 60),
        ("zipkin/skew.json", 1, 4),
        ("zipkin/yelp.json", 1, 16),
        ("zipkin/smartthings-oauth-authorization.json", 1, 175),
        ("zipkin/messaging-kafka.json", 1, 28),
        ("zipkin/envoy.json", 1, 1),
    ];
    for (file, traces, count) in files {
        let spans = spans(&read(&root.join(file)).unwrap());
        let ids: HashSet<_> =
            spans.iter().map(|(_, span)| (&span.trace_id, &span.span_id)).collect();
        assert_eq!((spans.len(), ids.len()), (count, count), "{file}");

        let output = Folder::new().command("score --format csv").arg(root.join(file)).output();
        let csv = String::from_utf8(output.unwrap().stdout).unwrap();
        let scored = csv.lines().skip(1).map(|row| row.split(',').nth(7).unwrap().parse().unwrap());
        let scored: Vec<usize> = scored.collect();
        assert_eq!((scored.len(), scored.iter().sum()), (traces, count), "{file}");
    }
}
