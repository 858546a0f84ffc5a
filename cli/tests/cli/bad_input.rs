//! A file that cannot be read says which, where and why.

use oddtrace::input::Input;
use opentelemetry_proto::tonic::trace::v1::Span;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;

use crate::exporters::{jaeger, otlp_lines, zipkin};
use crate::support::*;

/// One document or message in each format, so that no shorter part of it is whole.
fn samples() -> Vec<Vec<u8>> {
    let exports = [export("a", vec![span(1, 0), span(2, 1)])];
    let otlp = otlp_lines(&exports).trim().to_owned();
    let texts = [otlp, jaeger(&exports), zipkin(&exports, true)].map(String::into_bytes);
    let binary = [framed(&exports), exports[0].encode_to_vec(), zstd(&texts[0]), gzip(&texts[1])];
    texts.into_iter().chain(binary).collect()
}

#[test]
fn a_file_cut_at_any_byte_is_an_error() {
    for (index, sample) in samples().iter().enumerate() {
        assert_eq!(spans(&read_bytes(sample).unwrap()).len(), 2);
        for length in 0..sample.len() {
            assert!(read_bytes(&sample[..length]).is_err(), "sample {index} cut at {length}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_read_or_named(sample: Index, at: Index, byte: u8) {
        let (folder, mut sample) = (Folder::new(), sample.get(&samples()).clone());
        *at.get_mut(&mut sample) = byte;
        let input = Input::new(&[folder.write("damaged", sample)]).unwrap();
        match input.read().and_then(|requests| requests.collect::<Result<Vec<_>, _>>()) {
            Ok(requests) => prop_assert!(requests.iter().all(|request| request.spans > 0)),
            Err(error) => prop_assert!(error.file.ends_with("damaged")),
        }
    }
}

#[test]
fn the_message_has_the_file_the_place_and_the_cause() {
    let exports = [export("a", vec![span(1, 0)]), export("a", vec![span(2, 0)])];
    let (whole, second) = (framed(&exports), framed(&exports[..1]).len());
    let short_id = framed(&[export("a", vec![Span { trace_id: vec![1; 3], ..span(1, 0) }])]);
    let many_lines = otlp_lines(&exports).repeat(2000);
    let bad_id =
        "{\"resourceSpans\": [{\"scopeSpans\":\n [{\"spans\": [{\"spanId\": \"xyz\"}]}]}]}";
    let cases: [(Vec<u8>, String); 9] = [
        (
            whole[..whole.len() - 1].into(),
            format!("message 2 at byte {second}: the file is cut short"),
        ),
        (
            [&whole[..second], &[0xff; 9]].concat(),
            format!("message 2 at byte {second}: a message of more"),
        ),
        (short_id, "message 1 at byte 0: malformed OTLP: a trace id must have 16 bytes".into()),
        (
            (many_lines + bad_id).into(),
            "line 4002, column 30: invalid value: string \"xyz\"".into(),
        ),
        ("name,age\n".into(), "not a trace file".into()),
        ("\n{\"name\": 1}".into(), "line 2, column 1: not a trace file".into()),
        ("[".repeat(99).into(), "line 1, column 17: nested too deeply".into()),
        (r#"{"data": null, "errors": []}"#.into(), "no spans found".into()),
        (
            r#"[{"traceId":"1","id":"1","binaryAnnotations":[]}]"#.into(),
            "line 1, column 2: this is Zipkin v1".into(),
        ),
    ];
    let folder = Folder::new();
    for (content, expected) in cases {
        folder.write("in/bad.json", content);
        let error = folder.fails("score in");
        assert!(error.contains(&format!("in/bad.json: {expected}")), "{error}");
    }
    assert!(folder.fails("score absent.json").contains("absent.json: No such file"));
}
