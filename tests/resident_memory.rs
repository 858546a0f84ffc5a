//! Resident memory is a property of the process, so this test has one to itself.
#![cfg(test)]
#![cfg(target_os = "linux")]

use oddtrace_core::config::{Config, FrontEnd};
use oddtrace_core::engine::Engine;
use oddtrace_core::model::Model;
use oddtrace_core::otlp::Batch;
use oddtrace_core::output::{Outcome, Route};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, TracesData};
use prost::Message;

const BATCH: u64 = 500;

fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// Sends one-span traces at 100,000 a second, faster than the cap can hold them for `wait.idle`.
fn assert_memory_levels_off(traces: u64, max_memory_mib: usize) {
    let config = Config { max_memory_mib, ..Config::default() };
    let engine = Engine::new(&config, FrontEnd::KeptOnly, Model::builtin());
    let before = resident_mib();
    let mut peaks = [0.0_f64; 4];
    for first in (0..traces).step_by(BATCH as usize) {
        let now = first * 10_000;
        let spans = (first..first + BATCH).map(|trace| Span {
            trace_id: xxhash_rust::xxh3::xxh3_128(&trace.to_le_bytes()).to_be_bytes().into(),
            span_id: vec![1; 8],
            start_time_unix_nano: now + 1,
            end_time_unix_nano: now + 1_000_000,
            ..Span::default()
        });
        let scope_spans = vec![ScopeSpans { spans: spans.collect(), ..Default::default() }];
        let resource_spans = vec![ResourceSpans { scope_spans, ..Default::default() }];
        let request = TracesData { resource_spans }.encode_to_vec();
        engine.push(b"", &Batch::scan(&request).unwrap(), &[], now).unwrap();
        while engine.step(now) {}
        while let Some(output) = engine.poll(Route::Kept) {
            engine.release(output, Outcome::Delivered);
        }
        let peak = &mut peaks[(first * 4 / traces) as usize];
        *peak = peak.max(resident_mib() - before);
    }
    println!("peak resident MiB by quarter: {peaks:.1?}");
    assert!(engine.stats().sum("traces_early", &[]) > 0.0);
    assert!(peaks[3] < max_memory_mib as f64 && peaks[3] < 1.1 * peaks[2].max(peaks[1]));
}

#[test]
fn resident_memory_levels_off_under_the_cap() {
    assert_memory_levels_off(600_000, 16);
}

#[test]
#[ignore = "takes a minute; run it alone, with --release"]
fn resident_memory_levels_off_over_ten_million_traces() {
    assert_memory_levels_off(10_000_000, 256);
}
