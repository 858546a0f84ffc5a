//! Spans that come after their trace was decided.

use oddtrace_core::config::FrontEnd;
use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::json;

use crate::rig::Rig;
use crate::traffic::*;

fn straggler(trace: u64, id: u64) -> Span {
    span(trace, id, 1, "audit", 0, MS)
}

#[test]
fn a_late_span_takes_the_route_score_and_threshold_of_its_trace() {
    for front_end in [FrontEnd::KeptOnly, FrontEnd::KeptAndDropped] {
        let mut rig = Rig::new(front_end, json!({"keep": {"normal_ratio": 0.25}})).warm_up();
        rig.stream(100, 2, |trace, now| match trace % 2 {
            0 => checkout(trace, now),
            _ => failed_checkout(trace, now, "query"),
        });
        rig.wait(290 * SECOND);
        rig.push((0..200).map(|trace| straggler(trace, 4)).collect());
        rig.wait(50 * MS);
        assert_eq!(rig.metric("spans_late", &[]), 200);
        assert!((30..=200).contains(&rig.trace_ids().len()));
        for spans in (0..200).map(|trace| rig.trace(trace)).filter(|spans| !spans.is_empty()) {
            let [first, _, _, late] = spans[..] else { panic!("{spans:?}") };
            assert_eq!(
                (late.route, &late.span.trace_state),
                (first.route, &first.span.trace_state)
            );
            assert_eq!(late.stamp("score"), first.stamp("score"));
            assert_eq!(late.stamp("detected"), first.stamp("detected"));
            assert_eq!(late.stamp("kept_by"), None);
        }
    }
}

#[test]
fn a_verdict_is_forgotten_in_the_end() {
    let mut rig = Rig::annotating();
    rig.push(checkout(1, 0));
    rig.wait(600 * SECOND);
    rig.push(checkout(1, 0));
    rig.settle();
    assert_eq!((rig.metric("spans_late", &[]), rig.metric("traces_decided", &[])), (0, 2));
}

#[test]
fn a_span_that_arrives_while_its_trace_is_being_scored_is_late() {
    let mut rig = Rig::strict();
    rig.push(failed_checkout(1, 0, "query"));
    rig.now = 8 * SECOND;
    rig.engine.collect(rig.now);
    rig.push(vec![straggler(1, 4)]);
    rig.settle();
    assert_eq!((rig.trace(1).len(), rig.metric("traces_decided", &[])), (4, 1));
}

#[test]
fn a_late_error_keeps_itself_and_all_that_follows_with_no_threshold() {
    let mut rig = Rig::strict().warm_up();
    let sampled = |span| Span { trace_state: "ot=th:8;x:y,other=1".into(), ..span };
    rig.push(checkout(1, rig.now));
    rig.wait(60 * SECOND);
    for span in [straggler(1, 4), failed(straggler(1, 5)), straggler(1, 6)] {
        rig.push(vec![sampled(span)]);
        rig.wait(SECOND);
    }
    let kept = rig.trace(1);
    assert_eq!(kept.iter().map(|sent| sent.span.span_id[7]).collect::<Vec<_>>(), [5, 6]);
    for sent in kept {
        assert!(sent.has("partial", "true") && sent.has("kept_by", "error"));
        assert_eq!(sent.span.trace_state, "ot=x:y,other=1");
    }
    assert_eq!(rig.metric("traces_kept_late", &[]), 1);
}

#[test]
fn a_very_slow_late_root_is_kept_as_an_anomaly() {
    let mut rig = Rig::strict().warm_up();
    let start = rig.now;
    rig.push(checkout(1, start));
    rig.wait(60 * SECOND);
    rig.push(vec![span(1, 9, 0, "checkout", start, 60 * SECOND)]);
    rig.wait(SECOND);
    let [root] = rig.trace(1)[..] else { panic!("{:?}", rig.sent) };
    assert!(root.has("kept_by", "anomaly") && root.has("detected", "true"));
    assert!(root.has("partial", "true") && root.has("reason", "latency"));
}

#[test]
fn rules_have_the_last_word_over_late_spans_but_never_undo_a_keep() {
    let rules = json!([
        {"name": "never", "when": "x", "ratio": 0},
        {"name": "always", "when": "x", "ratio": 1},
    ]);
    let keep = json!({"normal_ratio": 0, "min_per_minute": 0});
    let mut rig = Rig::sampling(json!({"rules": rules, "keep": keep}));
    rig.offer(b"", &request(checkout(1, 0)), &[0, 1, 0]).unwrap();
    rig.push([checkout(2, 0), failed_checkout(3, 0, "query")].concat());
    rig.settle();
    let late = vec![failed(straggler(1, 4)), straggler(2, 4), straggler(3, 4)];
    rig.offer(b"", &request(late), &[2, 2, 1]).unwrap();
    rig.settle();
    assert_eq!([1, 2, 3].map(|trace| rig.trace(trace).len()), [0, 1, 4]);
    assert!(rig.trace(2)[0].has("kept_by", "rule:always"));
}
