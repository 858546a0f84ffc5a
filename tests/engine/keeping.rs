//! What is kept, and what the kept spans say.

use oddtrace_core::config::FrontEnd;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde_json::json;

use crate::rig::Rig;
use crate::traffic::*;

#[test]
fn an_anomaly_is_explained_on_its_root_and_its_culprit_only() {
    let mut rig = Rig::strict().warm_up();
    rig.push([slow_checkout(1, rig.now), checkout(2, rig.now)].concat());
    rig.settle();
    let [root, cache, query] = rig.trace(1)[..] else { panic!("{:?}", rig.sent) };
    for sent in [root, query] {
        assert!(sent.has("reason", "latency") && sent.has("culprit.service", "shop"));
        assert!(sent.has("culprit.operation", "query"));
        assert!(sent.has("culprit.span_id", "0000000000000003"));
        assert!(sent.stamp("explanation").unwrap().contains("query"));
    }
    assert!(root.has("kept_by", "anomaly") && query.stamp("kept_by").is_none());
    assert!(cache.has("detected", "true") && cache.span.attributes.len() == 2);
    assert_eq!(root.span.trace_state, "", "a trace kept for certain has its old threshold");
    assert_eq!(rig.metric("anomalies", &[("service", "shop"), ("reason", "latency")]), 1);
}

#[test]
fn a_cold_engine_does_not_claim_that_a_trace_is_normal() {
    let mut rig = Rig::annotating();
    rig.push(checkout(1, 0));
    rig.settle();
    assert!(rig.sent.iter().all(|s| s.stamp("score").is_some() && s.stamp("detected").is_none()));
}

#[test]
fn annotate_says_what_sample_does_and_leaves_thresholds_alone() {
    let run = |mode| {
        let keys = json!({"mode": mode, "keep": {"normal_ratio": 0.1}});
        let mut rig = Rig::new(FrontEnd::Processor, keys);
        rig.stream(100, 10, checkout);
        rig.settle();
        rig
    };
    let (annotated, sampled) = (run("annotate"), run("sample"));
    let kept = |rig: &Rig| -> Vec<_> {
        let roots = rig.roots().filter(|root| !root.has("kept_by", "none"));
        roots.map(|root| (root.span.trace_id.clone(), root.stamp("kept_by"))).collect()
    };
    assert_eq!(kept(&annotated), kept(&sampled));
    assert!((70..130).contains(&sampled.roots().count()));
    assert_eq!(annotated.sent.iter().filter(|sent| sent.span.trace_state.is_empty()).count(), 3000);
}

#[test]
fn statuses_and_status_attributes_tell_errors() {
    let [internal, server, client] = [1, 2, 3];
    let [unset, ok, error] = [0, 1, 2];
    let number = |key, code| attribute(key, Value::IntValue(code));
    let http = |code| number("http.response.status_code", code);
    let cases = [
        (internal, error, vec![], true),
        (internal, unset, vec![text("error.type", "timeout")], true),
        (client, ok, vec![http(500)], false),
        (server, unset, vec![http(200)], false),
        (server, unset, vec![http(503)], true),
        (server, unset, vec![text("http.status_code", "500")], true),
        (server, unset, vec![http(404)], false),
        (server, unset, vec![http(404), text("error.type", "404")], false),
        (server, error, vec![http(404)], true),
        (client, unset, vec![http(404)], true),
        (client, unset, vec![number("rpc.grpc.status_code", 0)], false),
        (client, unset, vec![number("rpc.grpc.status_code", 5)], true),
        (server, unset, vec![number("rpc.grpc.status_code", 5)], false),
        (server, unset, vec![text("rpc.response.status_code", "UNAVAILABLE")], true),
        (server, unset, vec![text("rpc.status_code", "internal")], true),
        (client, unset, vec![text("rpc.status_code", "OK")], false),
    ];
    for (case, (kind, code, attributes, is_error)) in cases.into_iter().enumerate() {
        let mut rig = Rig::strict();
        let status = Some(Status { code, ..Status::default() });
        rig.push(vec![Span { kind, status, attributes, ..span(1, 1, 0, "call", 0, MS) }]);
        rig.settle();
        assert_eq!(rig.roots().any(|root| root.has("kept_by", "error")), is_error, "case {case}");
    }
}

#[test]
fn errors_need_not_be_kept() {
    let keep = json!({"errors": false, "normal_ratio": 0, "min_per_minute": 0});
    let mut rig = Rig::sampling(json!({"keep": keep}));
    rig.push(failed_checkout(1, 0, "query"));
    rig.settle();
    assert_eq!(rig.metric("spans_dropped", &[("reason", "sampled")]), 3);
}

#[test]
fn the_first_rule_that_any_span_matches_decides() {
    let rules = json!([
        {"name": "probes", "when": "x", "ratio": 0},
        {"name": "noisy", "when": "x", "mute": true},
        {"name": "vip", "when": "x", "ratio": 1},
    ]);
    let keep = json!({"normal_ratio": 0, "min_per_minute": 0});
    let mut rig = Rig::sampling(json!({"rules": rules, "keep": keep})).warm_up();
    let now = rig.now;
    let mut muted_failure = slow_checkout(4, now);
    muted_failure[2] = failed(muted_failure[2].clone());
    for (spans, matches) in [
        (slow_checkout(1, now), [3, 0, 1]),
        (failed_checkout(2, now, "query"), [0, 1, 0]),
        (slow_checkout(3, now), [3, 2, 0]),
        (muted_failure, [2, 0, 0]),
        (checkout(5, now), [0, 0, 3]),
    ] {
        rig.offer(b"", &request(spans), &matches).unwrap();
    }
    rig.settle();
    let kept_by = |trace| rig.trace(trace).first().and_then(|root| root.stamp("kept_by"));
    let expected = [None, None, None, Some("error".into()), Some("rule:vip".into())];
    assert_eq!([1, 2, 3, 4, 5].map(kept_by), expected);
    assert!(rig.trace(4)[0].has("detected", "false"));
    assert!(rig.offer(b"", &request(checkout(6, now)), &[4, 0, 0]).is_err());
    assert!(rig.offer(b"", &request(checkout(6, now)), &[1]).is_err());
}

#[test]
fn thresholds_only_rise_and_explicit_randomness_overrides_the_id() {
    let mut rig = Rig::sampling(json!({"keep": {"normal_ratio": 0.01, "min_per_minute": 0}}));
    let cases = [
        ("ot=rv:ffffffffffffff", Some("ot=th:fd70a;rv:ffffffffffffff")),
        ("a=1, ot=th:8;rv:fd70a000000000 ,b=2", Some("ot=th:fd70a;rv:fd70a000000000,a=1,b=2")),
        ("a=1,ot=rv:ffffffffffffff;th:fff", Some("a=1,ot=rv:ffffffffffffff;th:fff")),
        ("ot=th:junk;rv:fe000000000000", Some("ot=th:fd70a;rv:fe000000000000")),
        ("ot=rv:fd709fffffffff", None),
    ];
    for (trace, (trace_state, _)) in (0..).zip(cases) {
        rig.push(vec![Span { trace_state: trace_state.into(), ..span(trace, 1, 0, "a", 0, MS) }]);
    }
    rig.settle();
    for (trace, (_, expected)) in (0..).zip(cases) {
        assert_eq!(rig.trace(trace).first().map(|sent| sent.span.trace_state.as_str()), expected);
    }
}

#[test]
fn a_batch_that_is_sent_twice_changes_no_verdict() {
    let run = |copies| {
        let mut rig = Rig::annotating().warm_up();
        for _ in 0..copies {
            rig.push([checkout(1, rig.now), slow_checkout(2, rig.now)].concat());
        }
        rig.settle();
        assert_eq!(rig.sent.len(), 6 * copies);
        [1, 2].map(|trace| ["score", "kept_by"].map(|name| rig.trace(trace)[0].stamp(name)))
    };
    assert_eq!(run(1), run(2));
}

#[test]
fn a_cold_instance_soon_keeps_its_usual_share_and_sees_a_quiet_service() {
    let mut rig = Rig::sampling(json!({"wait": {"idle": "1s"}}));
    let quiet = 1 << 32;
    rig.stream(10_000, 12, |trace, now| match trace {
        110_000 => vec![span(quiet, 1, 0, "nightly report", now, SECOND)],
        _ => checkout(trace, now),
    });
    rig.settle();
    let kept_after_10_s = rig.roots().filter(|root| root.at >= 11 * SECOND).count();
    assert!((100..400).contains(&kept_after_10_s), "{kept_after_10_s} of 20,000");
    assert_eq!(rig.trace(quiet).len(), 1);
}

#[test]
fn each_root_operation_gets_its_minimum_every_minute() {
    let mut rig =
        Rig::sampling(json!({"min_score": 1, "keep": {"normal_ratio": 0, "min_per_minute": 2}}));
    let name = |trace| if trace % 50 == 0 { "rare" } else { "common" };
    rig.stream(10, 180, |trace, now| vec![span(trace, 1, 0, name(trace), now, MS)]);
    rig.settle();
    for name in ["rare", "common"] {
        let kept = rig.roots().filter(|root| root.span.name == name);
        assert_eq!(kept.filter(|root| root.has("kept_by", "minimum")).count(), 6);
    }
}
