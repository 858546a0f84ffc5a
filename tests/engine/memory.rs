//! The cap. [`Rig::wait`] checks it, and that no span is unaccounted for, each time it returns.

use oddtrace_core::config::FrontEnd;
use oddtrace_core::engine::Refusal;
use oddtrace_core::output::Route;
use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::json;

use crate::rig::Rig;
use crate::traffic::*;

/// Fifty traces of 1 KB.
fn heavy_batch(batch: u64, now: u64) -> Vec<Span> {
    (batch * 50..(batch + 1) * 50)
        .map(|trace| padded(span(trace, 1, 0, "a", now, MS), 1000))
        .collect()
}

#[test]
fn a_burst_is_decided_early_oldest_first_and_loses_no_error() {
    let keep = json!({"normal_ratio": 0, "min_per_minute": 0});
    let mut rig = Rig::sampling(json!({"max_memory_mib": 4, "keep": keep}));
    for batch in 0..240 {
        let mut spans = heavy_batch(batch, 0);
        if batch % 24 == 0 {
            spans[7] = failed(spans[7].clone());
        }
        rig.push(spans);
        rig.wait(MS);
    }
    assert!(rig.metric("traces_early", &[]) > 10_000);
    assert!(rig.trace(7)[0].has("partial", "true"));
    assert!(rig.sent.is_sorted_by_key(|sent| sent.at) && rig.sent[0].span.trace_id == trace_id(7));
    rig.settle();
    assert_eq!(rig.metric("traces_scored", &[]), 12_000);
    // A rare error may be kept as an anomaly, so the traces are looked for by id.
    for batch in (0..240).step_by(24) {
        assert_eq!(rig.trace(batch * 50 + 7).len(), 1, "the error of batch {batch}");
    }
}

#[test]
fn a_stalled_exporter_brings_refusals_and_then_delivery_resumes() {
    let mut rig = Rig::sampling(json!({"max_memory_mib": 4, "keep": {"normal_ratio": 1}}));
    rig.stalled = vec![Route::Kept];
    let mut refused = Vec::new();
    for batch in 0..200 {
        let request = request(heavy_batch(batch, rig.now));
        if let Err(refusal) = rig.offer(b"", &request, &[]) {
            assert_eq!(refusal, Refusal::Full);
            refused.push(request);
        }
        rig.wait(SECOND);
    }
    assert!((120..180).contains(&refused.len()), "{}", refused.len());
    assert_eq!(rig.metric("spans_refused", &[]), 50 * refused.len() as u64);
    rig.stalled.clear();
    for request in refused {
        rig.wait(100 * MS);
        rig.offer(b"", &request, &[]).unwrap();
    }
    rig.settle();
    assert_eq!((rig.sent.len(), rig.trace_ids().len()), (10_000, 10_000));
}

#[test]
fn annotate_counts_what_it_has_no_room_for_as_bypassed() {
    let mut rig = Rig::new(FrontEnd::Processor, json!({"max_memory_mib": 1}));
    let full =
        (0..20).filter(|&batch| rig.offer(b"", &request(heavy_batch(batch, 0)), &[]).is_err());
    let bypassed = 50 * full.count() as u64;
    assert!(bypassed > 0);
    assert_eq!(
        (rig.metric("spans_bypassed", &[]), rig.metric("spans_refused", &[])),
        (bypassed, 0)
    );
}

#[test]
fn a_stalled_archive_is_shed_and_does_not_hold_up_kept_traces() {
    let keep = json!({"normal_ratio": 0, "min_per_minute": 0});
    let keys = json!({"max_memory_mib": 4, "min_score": 1, "keep": keep});
    let mut rig = Rig::new(FrontEnd::KeptAndDropped, keys);
    rig.stalled = vec![Route::Dropped];
    for batch in 0..200 {
        let mut spans = heavy_batch(batch, rig.now);
        spans[0] = failed(spans[0].clone());
        rig.push(spans);
        rig.wait(SECOND);
    }
    assert!(
        rig.sent.iter().all(|sent| sent.at + EPOCH < sent.span.end_time_unix_nano + 9 * SECOND)
    );
    rig.settle();
    assert_eq!(rig.sent.len(), 200);
    let shed = rig.metric("spans_dropped", &[("reason", "shed")]);
    rig.stalled.clear();
    rig.push(heavy_batch(200, rig.now));
    rig.settle();
    assert!(shed > 9000);
    assert_eq!(rig.metric("spans_out", &[("route", "dropped")]), 201 * 50 - 200 - shed);
}

#[test]
fn a_large_batch_gets_room_on_its_retry_and_an_impossible_one_is_told_so() {
    let mut rig = Rig::sampling(json!({"max_memory_mib": 4}));
    let batches =
        |range: std::ops::Range<u64>| request(range.flat_map(|b| heavy_batch(b, 0)).collect());
    rig.offer(b"", &batches(0..15), &[]).unwrap();
    assert_eq!(rig.offer(b"", &batches(15..45), &[]), Err(Refusal::Full));
    rig.wait(MS);
    assert_eq!(rig.offer(b"", &batches(15..45), &[]), Ok(()));
    assert_eq!(rig.offer(b"", &batches(45..95), &[]), Err(Refusal::TooLarge));
}

#[test]
fn distinct_names_and_hosts_stay_under_the_cap_and_are_let_go() {
    let mut rig = Rig::sampling(json!({"max_memory_mib": 4}));
    let word =
        |n: u64| -> String { trace_id(n).map(|b| char::from(b'g' + b % 20)).iter().collect() };
    for batch in 0..600 {
        let spans = (batch * 50..(batch + 1) * 50).map(|n| span(n, 1, 0, &word(n), rig.now, MS));
        let resource = vec![text("service.name", &word(batch)), text("host", &"h".repeat(2000))];
        rig.offer(b"", &request_from(resource, spans.collect()), &[]).unwrap();
        rig.wait(10 * MS);
    }
    rig.settle();
    assert!(rig.metric("memory_bytes", &[("part", "spans")]) < 400_000);
}

#[test]
fn spans_are_held_in_well_under_their_wire_size() {
    let described = |trace: u64, mut span: Span| {
        let fixed = (0..12).map(|key| text(&format!("app.setting.{key}"), "the same each time"));
        span.attributes = fixed.chain([text("app.user", &trace.to_string())]).collect();
        span
    };
    for with_attributes in [false, true] {
        let trace =
            |trace| (1..=20).map(move |id| span(trace, id, id - 1, "/shop.Cart/Get", 0, MS));
        let spans = (0..2000).flat_map(|n| {
            trace(n).map(move |span| if with_attributes { described(n, span) } else { span })
        });
        let (mut rig, request) =
            (Rig::sampling(json!({"max_memory_mib": 64})), request(spans.collect()));
        rig.offer(b"", &request, &[]).unwrap();
        let held = rig.metric("memory_bytes", &[("part", "spans")]) as usize;
        assert!(
            held < request.len() * if with_attributes { 1 } else { 6 } / 8,
            "{held} {}",
            request.len()
        );
    }
}

#[test]
fn a_trace_that_outgrows_its_limit_is_decided_at_once_and_loses_nothing() {
    let mut rig = Rig::new(FrontEnd::Processor, json!({"max_memory_mib": 4}));
    for batch in 0..100 {
        rig.push(
            (1..=50).map(|id| padded(span(1, batch * 50 + id, 1, "a", 0, MS), 1000)).collect(),
        );
        rig.wait(MS);
    }
    rig.wait(50 * MS);
    assert_eq!((rig.sent.len(), rig.metric("traces_early", &[])), (5000, 1));
}

#[test]
fn only_so_much_of_a_huge_trace_is_scored_but_an_error_anywhere_keeps_all_of_it() {
    let keep = json!({"normal_ratio": 0, "min_per_minute": 0});
    let mut rig = Rig::sampling(json!({"max_memory_mib": 8, "keep": keep}));
    let healthy = (1..10_000).map(|id| span(1, id, id / 2, "a", 0, MS));
    rig.push(healthy.chain([failed(span(1, 10_000, 1, "a", 0, MS))]).collect());
    let mut scored = 0;
    rig.engine.collect(MS);
    rig.engine.decide(MS, &|_, judged| judged.graph().nodes.len(), &mut |_, nodes| scored = nodes);
    rig.wait(MS);
    assert_eq!((scored, rig.sent.len()), (4096, 10_000));
    assert!(rig.roots().all(|root| root.has("partial", "true")));
}
