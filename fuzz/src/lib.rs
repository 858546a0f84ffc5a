//! What the fuzz targets share. libFuzzer aborts on any panic, even one that the engine catches.

use std::sync::{Arc, Once};

use oddtrace_core::config::{Config, FrontEnd};
use oddtrace_core::engine::Engine;
use oddtrace_core::model::Model;
use oddtrace_core::otlp::Batch;
use oddtrace_core::output::{Outcome, Route};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, TracesData};
use prost::Message;

/// An engine in `annotate` mode that scores on the calling thread, where coverage is measured.
pub fn engine(model: Arc<Model>) -> Engine {
    static POOL: Once = Once::new();
    POOL.call_once(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread();
        pool.build_global().expect("the first pool");
    });
    Engine::new(&Config::default(), FrontEnd::Processor, model)
}

/// Pushes a batch, decides it, and returns the requests that leave, end to end.
pub fn pass(engine: &Engine, batch: &Batch, minute: u64) -> Vec<u8> {
    const MINUTE: u64 = 60_000_000_000;
    engine.push(b"", batch, &[], minute * MINUTE).expect("room");
    while engine.step((minute + 1) * MINUTE) {}
    let mut requests = Vec::new();
    while let Some(output) = engine.poll(Route::Kept) {
        requests.extend_from_slice(&output.request);
        engine.release(output, Outcome::Delivered);
    }
    requests
}

/// Three-span traces, every eighth of them slow.
pub fn traffic(traces: u8) -> Batch<'static> {
    let span = |trace: u8, id: u8| Span {
        trace_id: vec![trace; 16],
        span_id: vec![id; 8],
        parent_span_id: vec![id - 1; 8],
        name: ["front", "cart", "query"][usize::from(id - 1)].into(),
        start_time_unix_nano: u64::from(trace) << 30,
        end_time_unix_nano: (u64::from(trace) << 30)
            + (1 << if trace.is_multiple_of(8) { 33 - id } else { 24 - id }),
        ..Span::default()
    };
    let spans = (1..=traces).flat_map(|trace| [1, 2, 3].map(|id| span(trace, id))).collect();
    let scope_spans = vec![ScopeSpans { spans, ..Default::default() }];
    let resource_spans = vec![ResourceSpans { scope_spans, ..Default::default() }];
    let request = TracesData { resource_spans }.encode_to_vec();
    Batch::scan(&request).expect("a valid request").into_owned()
}

/// A valid input with `edits` made to it, so that no corpus is needed to get past the first
/// checks. An edit is four bytes: a position, what to do there, and a value.
pub fn edited(valid: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for &[low, high, action, value] in edits.as_chunks().0 {
        let Some(at) = usize::from(u16::from_le_bytes([low, high])).checked_rem(bytes.len()) else {
            break;
        };
        match action {
            ..200 => bytes[at] = value,
            200..230 => bytes.insert(at, value),
            230..255 => drop(bytes.remove(at)),
            255 => bytes.truncate(at),
        }
    }
    bytes
}
