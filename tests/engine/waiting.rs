//! When traces fall due.

use oddtrace_core::config::FrontEnd;
use oddtrace_core::output::Route;
use opentelemetry_proto::tonic::trace::v1::Span;
use proptest::prelude::*;
use serde_json::json;

use crate::fidelity::seeded;
use crate::rig::Rig;
use crate::traffic::*;

fn seconds_to_leave(rig: &Rig, trace: u64, since: u64) -> Vec<u64> {
    rig.trace(trace).iter().map(|sent| (sent.at - since) / SECOND).collect()
}

#[test]
fn a_trace_leaves_whole_once_it_has_been_quiet() {
    let mut rig = Rig::annotating();
    for span in checkout(1, 0) {
        rig.push(vec![span]);
        rig.wait(5 * SECOND);
    }
    rig.settle();
    assert_eq!(seconds_to_leave(&rig, 1, 0), [17, 17, 17]);
    assert_eq!(rig.trace(1)[0].stamp("partial"), None);
}

#[test]
fn a_trace_waits_for_its_root_but_no_longer_than_the_maximum() {
    let mut rig = Rig::annotating();
    rig.push([&checkout(1, 0)[1..], &checkout(2, 0)[1..]].concat());
    rig.wait(12 * SECOND);
    rig.push(checkout(1, 0)[..1].into());
    rig.settle();
    assert_eq!(seconds_to_leave(&rig, 1, 0), [19, 19, 19]);
    assert_eq!(seconds_to_leave(&rig, 2, 0), [30, 30]);
    assert!(rig.trace(2)[0].has("partial", "true"), "the earliest span stands in for the root");
}

#[test]
fn traces_that_fall_due_together_are_decided_by_end_then_id() {
    let rig = &mut Rig::annotating();
    let duration = |trace: u64| (1 + trace % 3) * MS;
    rig.push((0..30).map(|trace| span(trace, 1, 0, "ping", 0, duration(trace))).collect());
    let mut order = Vec::new();
    rig.engine.collect(8 * SECOND);
    rig.engine.decide(8 * SECOND, &|id, _| id, &mut |_, id| order.push(id));
    let mut expected: Vec<u64> = (0..30).collect();
    expected.sort_by_key(|&trace| (duration(trace), trace_id(trace)));
    assert_eq!(order, expected.into_iter().map(trace_id).collect::<Vec<_>>());
}

fn proxied(trace: u64, start: u64) -> Vec<Span> {
    let mut spans = checkout(trace, start);
    spans[0].parent_span_id = vec![9; 8];
    spans
}

#[test]
fn a_usual_top_span_counts_as_the_root_whether_or_not_it_was_one_before() {
    for history in [proxied, checkout] {
        let mut rig = Rig::annotating().warm_up_with(history);
        let start = rig.now;
        rig.push(proxied(1, start));
        rig.settle();
        assert_eq!(seconds_to_leave(&rig, 1, start), [7, 7, 7]);
        assert_eq!(rig.trace(1)[0].stamp("partial"), None);
    }
}

#[test]
fn a_fast_replay_of_healthy_traffic_with_many_rootless_traces_raises_few_alarms() {
    let Some(requests) = crate::offline::recording("otel-demo") else { return };
    let mut rig = Rig::sampling(json!({}));
    for request in &requests {
        rig.offer(b"", request, &[]).unwrap();
        rig.wait(3 * MS);
    }
    rig.settle();
    let (alarms, traces) = (rig.metric("anomalies", &[]), rig.metric("traces_scored", &[]));
    assert!(alarms * 100 < traces, "{alarms} of {traces}");
}

#[test]
fn a_backlog_on_several_workers_is_decided_as_one_round_at_a_time_would() {
    let run = |decide: fn(&Rig)| {
        let mut rig = Rig::new(FrontEnd::Processor, json!({"max_memory_mib": 16})).warm_up();
        let trace = |n| if n % 97 == 0 { slow_checkout(n, rig.now) } else { checkout(n, rig.now) };
        rig.push((0..4000).flat_map(trace).collect());
        rig.now += 8 * SECOND;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        pool.install(|| decide(&rig));
        assert_eq!(rig.metric("traces_held", &[]), 0);
        rig.wait(0);
        let mut spans: Vec<_> = rig.sent.into_iter().map(|sent| sent.span).collect();
        spans.sort_by(|a, b| (&a.trace_id, &a.span_id).cmp(&(&b.trace_id, &b.span_id)));
        spans
    };
    let overlapped = run(|rig| {
        assert!(rig.engine.collect(rig.now), "one round holds them all");
        rig.engine.decide_backlog(&|| rig.now, &|| ());
    });
    assert_eq!(overlapped.len(), 12_000);
    assert!(overlapped == run(|rig| while rig.engine.step(rig.now) {}));
}

#[test]
fn requests_that_hang_are_kept_as_timeouts_within_the_limit() {
    let mut rig = Rig::strict().warm_up();
    rig.stream(100, 20, |trace, now| match trace % 4 {
        0 => checkout(trace, now)[1..2].into(),
        _ => checkout(trace, now),
    });
    rig.settle();
    let timeouts = rig.sent.iter().filter(|sent| sent.has("kept_by", "timeout")).count();
    assert!((120..=240).contains(&timeouts), "{timeouts} of 500 in 20 s");
}

#[test]
fn a_job_that_always_outlasts_the_wait_is_no_timeout() {
    let mut rig = Rig::strict();
    let step = |job: u64| span(job, 2, 1, "step", job * 10 * SECOND, SECOND);
    for job in 0..200_u64 {
        rig.push(vec![step(job)]);
        if let Some(done) = job.checked_sub(9) {
            rig.push(vec![span(done, 1, 0, "job", done * 10 * SECOND, 90 * SECOND)]);
        }
        rig.wait(10 * SECOND);
    }
    assert_eq!(rig.metric("spans_late", &[]), 191);
    assert!(rig.sent.iter().all(|sent| sent.at < 600 * SECOND), "{:?}", rig.sent.last());
}

#[test]
fn endless_deep_and_cyclic_traces_lose_no_span_and_disturb_no_other() {
    let run = |disturbed: bool| {
        let mut rig = Rig::annotating().warm_up();
        if disturbed {
            rig.push((1..=100_000).map(|id| span(1 << 32, id, id - 1, "deep", 0, MS)).collect());
            rig.push((1..=3).map(|id| span(2 << 32, id, id % 3 + 1, "cycle", 0, MS)).collect());
        }
        rig.stream(10, 90, |trace, now| {
            let endless = span(3 << 32, trace + 1, trace.min(1), "poll", now, MS);
            checkout(trace, now).into_iter().chain(disturbed.then_some(endless)).collect()
        });
        assert!(rig.metric("spans_held", &[]) <= 3 * 70 + 1);
        rig.settle();
        rig
    };
    let (calm, disturbed) = (run(false), run(true));
    let sizes = [1, 2, 3].map(|trace| disturbed.trace(trace << 32).len());
    assert_eq!(sizes, [100_000, 3, 900]);
    let verdicts = |rig: &Rig| -> Vec<_> {
        let roots = rig.roots().filter(|root| root.span.name == "checkout");
        roots.map(|root| (root.at / MS, root.stamp("detected"))).collect()
    };
    assert_eq!(verdicts(&calm), verdicts(&disturbed));
}

#[test]
fn spans_without_a_trace_id_are_kept_unscored_and_teach_nothing() {
    let mut rig = Rig::strict();
    let nothing_learned = {
        let mut other = Rig::strict();
        other.push(vec![Span::default()]);
        other.settle();
        other.engine.save()
    };
    let with_id = |id: Vec<u8>| Span { trace_id: id, ..span(0, 1, 0, "lost", 0, MS) };
    rig.push(vec![with_id(vec![]), with_id(vec![0; 16]), with_id(vec![])]);
    rig.wait(50 * MS);
    assert_eq!(rig.sent.len(), 3);
    assert!(rig.sent.iter().all(|s| s.has("kept_by", "unscored") && s.stamp("score").is_none()));
    assert_eq!(rig.metric("spans_decided", &[("kept_by", "unscored")]), 3);
    assert_eq!(rig.metric("traces_decided", &[]), 0);
    assert_eq!(rig.engine.save(), nothing_learned);
}

#[test]
fn closing_decides_everything_even_if_nobody_takes_it() {
    let mut rig = Rig::sampling(json!({"max_memory_mib": 4, "keep": {"normal_ratio": 1}}));
    rig.stalled = vec![Route::Kept];
    let trace = |trace| checkout(trace, 0).into_iter().map(|span| padded(span, 200));
    rig.push((0..1000).flat_map(trace).collect());
    rig.engine.close();
    rig.wait(0);
    assert_eq!(rig.metric("traces_decided", &[]), 1000);
    assert!(rig.offer(b"", &request(checkout(1000, 0)), &[]).is_err());
    rig.stalled.clear();
    rig.wait(0);
    assert_eq!(rig.sent.len(), 3000);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_span_leaves_once_and_exactly_when_its_trace_is_due(
        arrivals in prop::collection::vec((0..4_u64, prop::bool::weighted(0.2), 1..9_u64), 1..30),
    ) {
        let mut rig = Rig::annotating();
        let mut log = Vec::new();
        for (id, (trace, is_root, pause)) in (1..).zip(arrivals) {
            // The odd milliseconds keep an arrival from falling on a deadline.
            rig.wait(pause * SECOND + MS);
            // Each trace has an operation of its own, so none is learned as a usual top.
let (name, parent) = (["a", "b", "c", "d"][trace as usize], if is_root { 0 } else { 99 });
rig.push(vec![span(trace, id, parent, name, rig.now, MS)]);
            log.push((trace, is_root, rig.now));
        }
        rig.settle();
        for trace in 0..4 {
            let arrivals: Vec<_> = log.iter().filter(|arrival| arrival.0 == trace).collect();
            let (mut due, mut has_root) = (u64::MAX, false);
            for &&(_, is_root, at) in &arrivals {
                has_root |= is_root;
                if at < due {
                    let quiet = if has_root { at + 7 * SECOND } else { u64::MAX };
                    due = quiet.min(arrivals[0].2 + 30 * SECOND);
                }
            }
            let sent = rig.trace(trace);
            prop_assert_eq!(sent.len(), arrivals.len());
            for (sent, &&(_, _, at)) in sent.iter().zip(&arrivals) {
                let expected = if at < due { due..=due } else { at..=at + 20 * MS };
                prop_assert!(expected.contains(&sent.at), "{} is not in {expected:?}", sent.at);
            }
        }
    }
}
