//! Recordings, on the time that their spans tell.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oddtrace_core::config::Config;
use oddtrace_core::model::Model;
use oddtrace_core::offline::{self, Decision, Session, Totals};
use serde_json::json;

use crate::rig::Rig;
use crate::traffic::*;

/// The requests of a public recording, if this machine has it.
pub fn recording(name: &str) -> Option<Vec<Vec<u8>>> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let shared = std::env::var_os("ODDTRACE_SHARED").map_or_else(beside, PathBuf::from);
    let file = std::fs::File::open(shared.join(format!("data/{name}.otlp.zst"))).ok()?;
    let framed = zstd::decode_all(file).unwrap();
    let (mut rest, mut requests) = (framed.as_slice(), Vec::new());
    while let Some((len, after)) = rest.split_first_chunk() {
        let (request, after) = after.split_at(u32::from_be_bytes(*len) as usize);
        requests.push(request.to_vec());
        rest = after;
    }
    Some(requests)
}

fn score(requests: &[Vec<u8>]) -> (Vec<Decision>, Totals) {
    let mut decisions = Vec::new();
    let mut sink = |decision, ()| decisions.push(decision);
    let mut session = Session::new(&Config::default(), Model::builtin());
    for request in requests {
        session.push(request, &|_, _| (), &mut sink).unwrap();
    }
    let totals = session.finish(&|_, _| (), &mut sink);
    (decisions, totals)
}

/// Ten traces a second, one in 500 slow. Roots come in a request of their own, after their children.
fn checkouts(seconds: impl Iterator<Item = u64>) -> Vec<Vec<u8>> {
    let trace = |n: u64| if n % 500 == 499 { slow_checkout } else { checkout }(n, n * 100 * MS);
    let requests = seconds.flat_map(|second| {
        let spans = (second * 10..second * 10 + 10).flat_map(trace);
        let (roots, children) = spans.partition(|span| span.parent_span_id.is_empty());
        [request(children), request(roots)]
    });
    requests.collect()
}

#[test]
fn a_replay_at_full_speed_scores_as_the_file_does_even_when_memory_runs_short() {
    let requests = checkouts(0..1200);
    let from_file: BTreeMap<_, _> = (score(&requests).0.iter())
        .map(|decision| (decision.trace_id.to_vec(), f64::from(decision.verdict.score).to_string()))
        .collect();
    let mut rig = Rig::sampling(
        json!({"max_memory_mib": 4, "keep": {"normal_ratio": 1, "max_per_problem": 0}}),
    );
    for request in &requests {
        rig.offer(b"", request, &[]).unwrap();
        rig.wait(MS);
    }
    rig.settle();
    assert!(rig.metric("traces_early", &[]) > 5000);
    assert_eq!((rig.roots().count(), rig.metric("traces_partial", &[])), (12_000, 0));
    assert!(rig.roots().all(|root| root.has("score", &from_file[&root.span.trace_id])));
}

#[test]
fn one_worker_and_four_decide_alike() {
    let requests = checkouts(0..300);
    let on = |workers| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        pool.install(|| score(&requests))
    };
    let alone = on(1);
    assert!(alone.0.iter().any(|decision| decision.anomalous && decision.kept));
    assert!(alone == on(4));
}

#[test]
fn neither_a_wild_clock_nor_a_gap_splits_a_trace() {
    let mut requests = checkouts((0..100).chain(700..800));
    let year_2200 = 5_560_000_000 * SECOND;
    for at in [51, 101, 103, 301] {
        requests.insert(at, request(checkout(at as u64 + (1 << 32), year_2200)));
    }
    let (decisions, totals) = score(&requests);
    assert_eq!((decisions.len(), totals.late_spans, totals.out_of_order_spans), (2004, 0, 0));
    assert!(decisions.iter().all(|decision| decision.spans == 3));
}

#[test]
fn totals_tell_of_late_unscored_and_misplaced_spans() {
    let mut requests = checkouts(0..100);
    let mut lost = span(0, 1, 0, "lost", 0, MS);
    lost.trace_id.clear();
    requests.push(request(vec![failed(span(5, 4, 1, "audit", 0, MS)), lost]));
    let totals = score(&requests).1;
    assert_eq!((totals.spans, totals.traces, totals.failed_traces), (3002, 1000, 0));
    assert_eq!((totals.late_spans, totals.kept_late), (1, 1));
    assert_eq!((totals.unscored_spans, totals.out_of_order_spans), (1, 2));
}

#[test]
fn two_passes_judge_even_the_first_trace_in_any_order() {
    let mut requests = checkouts(20..40);
    requests.push(request(slow_checkout(1 << 32, 0)));
    let whole = |requests: &[Vec<u8>]| {
        let mut decisions = Vec::new();
        let sink = &mut |decision, ()| decisions.push(decision);
        offline::score_whole(&Config::default(), Model::builtin(), requests, &|_, _| (), sink)
            .unwrap();
        let outline = |d: &Decision| (d.trace_id, d.verdict.score, d.anomalous, d.kept_by);
        decisions.iter().map(outline).collect::<Vec<_>>()
    };
    let forwards = whole(&requests);
    assert_eq!((forwards.len(), forwards[0].0, forwards[0].2), (201, trace_id(1 << 32), true));
    requests.reverse();
    assert_eq!(whole(&requests), forwards);
}

#[test]
fn real_traffic_behind_a_proxy_is_seldom_partial_or_anomalous() {
    let Some(requests) = recording("otel-demo") else { return };
    let (decisions, _) = score(&requests);
    let share = |test: fn(&&Decision) -> bool| {
        decisions.iter().filter(test).count() as f64 / decisions.len() as f64
    };
    let (partial, anomalous) = (share(|it| it.verdict.partial), share(|it| it.anomalous));
    println!("{partial:.4} partial, {anomalous:.4} anomalous");
    assert!(partial < 0.05 && anomalous < 0.01);
}
