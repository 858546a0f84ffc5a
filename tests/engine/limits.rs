//! The limits on what is kept, and counting by `th` while they bind.

use oddtrace_core::config::FrontEnd;
use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::json;

use crate::rig::{Rig, Sent};
use crate::traffic::*;

/// 100,000 one-span traces, 5% of them errors. A third pass a sampler upstream that keeps a quarter.
fn send_partly_sampled(rig: &mut Rig) {
    rig.stream(2000, 50, |trace, now| {
        let mut root = span(trace, 1, 0, "ping", now, MS);
        if trace % 3 == 0 {
            if trace_id(trace)[9] < 0xc0 {
                return Vec::new();
            }
            root.trace_state = "ot=th:c".into();
        }
        vec![if trace % 20 == 0 { failed(root) } else { root }]
    });
    rig.settle();
}

fn assert_counts_match(rig: &Rig) {
    for (is_error, truth) in [(true, 5000.0), (false, 95_000.0)] {
        let roots = || rig.roots().filter(|root| root.span.status.is_some() == is_error);
        let estimate: f64 = roots().map(Sent::weight).sum();
        let deviation = roots().map(|r| r.weight() * (r.weight() - 1.0)).sum::<f64>().sqrt();
        assert!(deviation < 0.1 * truth, "too few were kept to tell: ±{deviation}");
        assert!((estimate - truth).abs() <= 3.0 * deviation, "{estimate} ±{deviation} of {truth}");
    }
}

#[test]
fn weighted_counts_match_the_true_ones_whichever_limit_binds() {
    for (keep, most_kept) in [
        (json!({"max_per_problem": 0}), 6000),
        (json!({"max_per_problem": 10}), 1700),
        (json!({"max_per_problem": 0, "max_spans_per_second": 120, "normal_ratio": 0.2}), 6120),
    ] {
        let mut rig = Rig::sampling(json!({"keep": keep}));
        send_partly_sampled(&mut rig);
        assert!(rig.sent.len() <= most_kept, "{} under {keep}", rig.sent.len());
        assert_counts_match(&rig);
    }
}

#[test]
fn kept_and_dropped_together_count_nothing_twice() {
    let mut rig = Rig::new(FrontEnd::KeptAndDropped, json!({}));
    send_partly_sampled(&mut rig);
    assert_eq!(rig.trace_ids().len(), rig.sent.len());
    assert!(rig.sent.iter().all(|sent| ["", "ot=th:c"].contains(&sent.span.trace_state.as_str())));
    assert_counts_match(&rig);
}

fn traces_with(rig: &Rig, name: &str) -> usize {
    rig.sent.iter().filter(|sent| sent.span.name == name).count()
}

#[test]
fn an_outage_sends_bounded_load_with_examples_of_each_problem() {
    let mut rig = Rig::sampling(json!({})).warm_up();
    let culprit = |trace| if trace % 500 == 0 { "rare query" } else { "query" };
    rig.stream(1000, 20, |trace, now| failed_checkout(trace, now, culprit(trace)));
    rig.settle();
    assert!((150..450).contains(&traces_with(&rig, "query")), "{}", traces_with(&rig, "query"));
    assert_eq!(traces_with(&rig, "rare query"), 40);
}

#[test]
fn under_the_ceiling_a_loud_fault_does_not_crowd_out_a_rare_one() {
    const CEILING: usize = 300;
    let keep = json!({"max_per_problem": 0, "max_spans_per_second": CEILING, "normal_ratio": 0.1});
    let mut rig = Rig::sampling(json!({"keep": keep})).warm_up();
    rig.stream(1000, 30, |trace, now| match trace {
        10_000.. if trace % 1000 == 1 => failed_checkout(trace, now, "payment"),
        _ if trace % 2 == 0 => failed_checkout(trace, now, "query"),
        _ => checkout(trace, now),
    });
    rig.settle();

    let times: Vec<u64> = rig.sent.iter().map(|sent| sent.at).collect();
    for seconds in [1, 5, 20] {
        let within =
            |first: usize| times.partition_point(|&at| at < times[first] + seconds * SECOND);
        let most = (0..times.len()).map(|first| within(first) - first).max().unwrap();
        assert!(most <= CEILING * (seconds as usize + 1), "{most} spans in {seconds} s");
    }
    assert!(rig.sent.len() > CEILING * 30 * 7 / 10, "only {} were kept", rig.sent.len());
    assert_eq!(traces_with(&rig, "payment"), 20);
    assert_eq!(rig.sent.len(), 3 * rig.trace_ids().len(), "traces stay whole");
    let normal = rig.roots().filter(|root| root.has("kept_by", "ratio")).count();
    assert!(normal < 50, "{normal} of the normal sample were not shed");
}

#[test]
fn problems_that_all_ask_too_much_get_equal_shares() {
    let keep = json!({"max_per_problem": 0, "max_spans_per_second": 100, "normal_ratio": 0});
    let mut rig = Rig::sampling(json!({"min_score": 1, "keep": keep}));
    let name = |trace| if trace % 10 == 0 { "softer" } else { "louder" };
    rig.stream(1000, 30, |trace, now| vec![failed(span(trace, 1, 0, name(trace), now, MS))]);
    rig.settle();
    for name in ["softer", "louder"] {
        assert!((1100..1700).contains(&traces_with(&rig, name)), "{}", traces_with(&rig, name));
    }
}

#[test]
fn a_trace_larger_than_the_ceiling_can_still_be_kept() {
    let mut rig = Rig::sampling(json!({"keep": {"max_spans_per_second": 10}}));
    let spans: Vec<Span> = (1..=50).map(|id| failed(span(1, id, id - 1, "a", 0, MS))).collect();
    rig.push(spans);
    rig.settle();
    assert_eq!(rig.sent.len(), 50);
}
