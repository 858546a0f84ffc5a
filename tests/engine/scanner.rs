//! What the scanner accepts and refuses.

use oddtrace_core::otlp::{Batch, MAX_REQUEST_SPANS, ScanError, wire};
use oddtrace_core::output::Route;
use opentelemetry_proto::tonic::trace::v1::TracesData;
use proptest::prelude::*;
use proptest::sample::Index;
use prost::Message;

use crate::fidelity::{annotated, any_request, flattened, seeded};
use crate::rig::Rig;
use crate::traffic::*;

/// `contents` inside length-delimited fields with these numbers, the outermost first.
fn nested(path: &[u32], contents: &[u8]) -> Vec<u8> {
    path.iter().rev().fold(contents.to_vec(), |inner, &number| {
        let mut outer = Vec::new();
        prost::encoding::bytes::encode(number, &inner, &mut outer);
        outer
    })
}

fn spans_in(request: &[u8]) -> Result<usize, ScanError> {
    Batch::scan(request).map(|batch| batch.len())
}

/// A message with its fields sorted by their number's rank, and likewise those along `path` in it.
fn reordered(message: &[u8], path: &[u32], rank: &[u8; 17]) -> Vec<u8> {
    let mut fields: Vec<_> = wire::fields(message).collect();
    fields.sort_by_key(|field| rank[field.0 as usize]);
    let rewrite = |(number, value, bytes): (u32, _, &[u8])| match (value, path) {
        (wire::Value::Bytes(inner), [next, deeper @ ..]) if number == *next => {
            nested(&[number], &reordered(inner, deeper, rank))
        }
        _ => bytes.to_vec(),
    };
    fields.into_iter().flat_map(rewrite).collect()
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn the_order_of_fields_changes_nothing(request in any_request(), rank: [u8; 17]) {
        let request = request.encode_to_vec();
        let rig = annotated(&[reordered(&request, &[1, 2, 2, 9], &rank)]);
        prop_assert_eq!(flattened(&rig.requests), flattened(&[request]));
    }

    #[test]
    fn a_damaged_request_is_refused_or_read_as_prost_reads_it(
        request in any_request(),
        damage in prop::collection::vec(any::<(Index, u8)>(), 1..3),
    ) {
        let mut request = request.encode_to_vec();
        for (at, byte) in damage {
            if !request.is_empty() {
                *at.get_mut(&mut request) = byte;
            }
        }
        match (Batch::scan(&request), TracesData::decode(request.as_slice())) {
            (Ok(_), Ok(_)) => {
                let requests = [request];
                prop_assert_eq!(flattened(&annotated(&requests).requests), flattened(&requests));
            }
            (Ok(_), Err(error)) => prop_assert!(error.to_string().contains("UTF-8"), "{error}"),
            // prost does not know the length of an id, and skips groups.
            (Err(error), Ok(_)) => prop_assert!(matches!(error, ScanError::IdLength | ScanError::Encoding)),
            (Err(_), Err(_)) => {}
        }
    }
}

#[test]
fn faults_deep_in_parts_that_are_never_read_refuse_the_request() {
    let varint_in_field_1 = [0x08, 0x01];
    for (path, contents, error) in [
        (&[1, 2, 2, 13, 1][..], &[0; 15][..], ScanError::IdLength),
        (&[1, 2, 2, 4], &[0; 9], ScanError::IdLength),
        (&[1, 2, 2, 11, 3, 2, 5, 1], &varint_in_field_1, ScanError::WireType),
        (&[1, 1, 3], &varint_in_field_1, ScanError::WireType),
        (&[1, 1000, 1, 3], &[0x0a, 0x05], ScanError::Truncated),
        (&[1, 2, 2, 15], &[0x00, 0x00], ScanError::Encoding),
    ] {
        assert_eq!(spans_in(&nested(path, contents)), Err(error), "{path:?}");
    }
}

#[test]
fn values_nest_as_deeply_as_the_collector_allows_and_no_more() {
    let arrays = |depth| nested(&[&[1, 2, 2, 9, 2][..], &[5, 1].repeat(depth)].concat(), b"");
    assert_eq!(spans_in(&arrays(49)), Ok(1));
    assert_eq!(spans_in(&arrays(50)), Err(ScanError::TooDeep));
    assert_eq!(spans_in(&arrays(10_000)), Err(ScanError::TooDeep));
}

#[test]
fn the_deprecated_list_of_scopes_counts_only_when_it_is_alone() {
    let (old, new) = (nested(&[1000, 2], b"").repeat(2), nested(&[2, 2], b""));
    assert_eq!(spans_in(&nested(&[1], &old)), Ok(2));
    assert_eq!(spans_in(&nested(&[1], &[old, new].concat())), Ok(1));
}

#[test]
fn a_flood_of_empty_spans_is_too_large() {
    let request = nested(&[1, 2], &nested(&[2], b"").repeat(MAX_REQUEST_SPANS + 1));
    assert_eq!(spans_in(&request), Err(ScanError::TooLarge));
}

#[test]
fn invalid_utf8_and_unknown_fields_pass_through() {
    let (name, unknown) = (nested(&[5], b"caf\xe9"), nested(&[99], b"from a later release"));
    let span = [span(1, 1, 0, "", 0, MS).encode_to_vec(), name.clone(), unknown.clone()].concat();
    let mut rig = Rig::annotating();
    rig.stalled = vec![Route::Kept];
    rig.offer(b"", &nested(&[1, 2, 2], &span), &[]).unwrap();
    rig.settle();
    let output = rig.engine.poll(Route::Kept).unwrap().request;
    for part in [name, unknown, b"anomaly.score".to_vec()] {
        assert!(output.windows(part.len()).any(|window| window == part));
    }
}
