//! Spans that are absent are not calls that were skipped.

use oddtrace_core::detect::Reason;
use oddtrace_core::span::{Kind, Trace};

use crate::rig::{Rig, SECOND, Sent, SentSpan, Work, assert_normal, checkout, work};

/// About 90 s in all.
fn job() -> Work {
    let step = |name, seconds: f64, query| {
        let query = work("jobs", query, 500.0).of(Kind::Client);
        work("jobs", name, seconds * 1e3).of(Kind::Internal).calling([query])
    };
    work("jobs", "export", 100.0).calling([
        step("extract", 10.0, "SELECT orders"),
        step("transform", 50.0, "SELECT rates"),
        step("load", 30.0, "INSERT reports"),
    ])
}

/// What has ended when the default `wait.max` runs out, and what comes late.
fn cut_at_max_wait(trace: Sent) -> (Sent, Sent) {
    let first = trace.0.iter().map(|span| span.end).min().expect("a span");
    trace.split(|span| span.end < first + 30 * SECOND)
}

/// Judges the fragments of long jobs, which must all pass for healthy.
fn run_cut_jobs(rig: &mut Rig, count: usize) {
    let mut seen = Vec::new();
    for (fragment, late) in rig.traces(count, |_| job()).into_iter().map(cut_at_max_wait) {
        seen.extend(rig.judge(&[fragment]));
        for span in late.spans() {
            assert_eq!(rig.detector.judge_late(&span), None);
        }
    }
    assert_normal(&seen);
    assert!(seen.iter().all(|seen| !seen.verdict.hung));
}

#[test]
fn a_long_job_whose_root_comes_late_raises_no_alarm() {
    run_cut_jobs(&mut Rig::new(0.1), 1_000);
}

#[test]
fn fragments_do_not_teach_that_calls_are_optional() {
    let mut rig = Rig::new(0.1);
    rig.run(2_000, |_| job());
    run_cut_jobs(&mut rig, 2_000);
    assert_normal(&rig.run(200, |_| job()));
    let cut_off = job().with("export", |work| work.calls.truncate(1));
    rig.run_one(cut_off).assert_blames(Reason::Structure, "jobs");
}

/// For two minutes this instance gets only the spans that are `ours`.
#[track_caller]
fn assert_quiet_through_resize(ours: fn(&SentSpan) -> bool) {
    let mut rig = Rig::warmed_up();
    let halves = rig.traces(1_200, |_| checkout()).into_iter().map(|trace| trace.split(ours).0);
    let halves: Vec<Sent> = halves.filter(|half| !half.0.is_empty()).collect();
    assert_normal(&rig.judge(&halves));
    assert_normal(&rig.run(1_200, |_| checkout()));
}

#[test]
fn a_random_half_of_each_trace_raises_no_storm() {
    assert_quiet_through_resize(|span| span.id.is_multiple_of(2));
}

#[test]
fn the_upper_half_of_each_trace_raises_no_storm() {
    assert_quiet_through_resize(|span| matches!(span.service.name(), "web" | "orders"));
}

#[test]
fn the_lower_half_of_each_trace_raises_no_storm() {
    assert_quiet_through_resize(|span| !matches!(span.service.name(), "web" | "orders"));
}

fn behind_proxy(rig: &mut Rig, count: usize, request: &Work) -> Vec<Sent> {
    let mut traces =
        rig.traces(count, |_| work("proxy", "ingress", 0.3).calling([request.clone()]));
    for trace in &mut traces {
        let top = trace.span("ingress");
        top.parent_id = !top.id;
    }
    traces
}

#[test]
fn a_proxy_whose_parent_is_never_sent_counts_as_the_root() {
    let mut rig = Rig::new(10.0);
    let history = behind_proxy(&mut rig, 3_000, &checkout());
    assert!(!rig.detector.usual_tops().lead(&history[0]));
    rig.judge(&history);

    let traces = behind_proxy(&mut rig, 1_000, &checkout());
    assert!(rig.detector.usual_tops().lead(&traces[0]));
    let seen = rig.judge(&traces);
    assert_normal(&seen);
    for verdict in seen.iter().map(|seen| &seen.verdict) {
        assert!(
            !verdict.partial && !verdict.hung && &*verdict.root_service == "proxy",
            "{verdict:?}"
        );
    }

    let skipping = behind_proxy(&mut rig, 1, &checkout().with("PlaceOrder", |it| it.calls.clear()));
    rig.judge(&skipping)[0].assert_blames(Reason::Structure, "orders");
}

#[test]
fn a_proxy_that_is_more_often_the_root_counts_as_one_either_way() {
    let mut rig = Rig::new(10.0);
    let mut traces = behind_proxy(&mut rig, 3_000, &checkout());
    for (_, trace) in traces.iter_mut().enumerate().filter(|(number, _)| number % 3 > 0) {
        trace.span("ingress").parent_id = 0;
    }
    let seen = rig.judge(&traces);
    assert!(rig.detector.usual_tops().lead(&traces[0]));
    assert!(seen[100..].iter().all(|seen| !seen.verdict.partial));
}

#[test]
fn a_trace_that_lacks_its_proxy_span_is_partial() {
    let mut rig = Rig::new(10.0);
    let mut traces = behind_proxy(&mut rig, 1_000, &checkout());
    let (headless, _) = traces.remove(999).split(|span| span.name != b"ingress");
    rig.judge(&traces);
    assert!(!rig.detector.usual_tops().lead(&headless));
    assert!(rig.judge(&[headless])[0].verdict.partial);
}
