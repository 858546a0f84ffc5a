//! What the benchmarks send: recordings, simulated traffic, and inputs of extreme shapes.

use std::path::{Path, PathBuf};

use oddtrace_core::otlp::Batch;
use oddtrace_sim::Simulation;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, TracesData};
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

/// A recording is cut off after this many spans, or repeated until it has them.
const MAX_SPANS: usize = 500_000;

pub struct Workload {
    /// Each request with its tenant.
    pub requests: Vec<(u8, Vec<u8>)>,
    pub spans: usize,
    /// Spans that arrive in a second of simulated time, which sets how many are held.
    pub rate: u64,
}

impl Workload {
    fn new(rate: u64, most_spans: usize, requests: impl Iterator<Item = (u8, Vec<u8>)>) -> Self {
        let mut workload = Self { requests: Vec::new(), spans: 0, rate };
        for (tenant, request) in requests {
            workload.spans += Batch::scan(&request).expect("a valid request").len();
            workload.requests.push((tenant, request));
            if workload.spans >= most_spans {
                break;
            }
        }
        workload
    }

    pub fn simulated() -> Self {
        Self::new(50_000, MAX_SPANS, Simulation::shop(1).exports().map(|export| (0, export.bytes)))
    }

    /// `data/<name>.otlp.zst` under `$ODDTRACE_SHARED` or `../shared`, if it is there.
    pub fn recorded(name: &str, rate: u64) -> Option<Self> {
        let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
        let shared = std::env::var_os("ODDTRACE_SHARED").map_or_else(beside, PathBuf::from);
        let file = std::fs::File::open(shared.join(format!("data/{name}.otlp.zst"))).ok()?;
        let framed = zstd::decode_all(file).expect("a zstd file");
        let mut rest = framed.as_slice();
        let requests = std::iter::from_fn(|| {
            let (len, after) = rest.split_first_chunk()?;
            let request;
            (request, rest) = after.split_at(u32::from_be_bytes(*len) as usize);
            Some(request)
        });
        let once: Vec<&[u8]> = requests.collect();
        let laps = (0..).flat_map(|lap| once.iter().map(move |request| (0, in_lap(request, lap))));
        Some(Self::new(rate, MAX_SPANS, laps))
    }
}

/// The request with other trace ids and later times for each lap.
fn in_lap(request: &[u8], lap: u8) -> Vec<u8> {
    const HOUR: u64 = 3_600_000_000_000;
    let mut traces = TracesData::decode(request).expect("a valid request");
    let scopes = traces.resource_spans.iter_mut().flat_map(|resource| &mut resource.scope_spans);
    for span in scopes.flat_map(|scope| &mut scope.spans) {
        span.trace_id.iter_mut().for_each(|byte| *byte ^= lap);
        span.start_time_unix_nano += u64::from(lap) * HOUR;
        span.end_time_unix_nano += u64::from(lap) * HOUR;
    }
    traces.encode_to_vec()
}

/// Uniform traffic, in which one dimension at a time can be pushed to an extreme.
#[derive(Clone, Copy)]
pub struct Shape {
    pub spans: u64,
    pub batch_spans: u64,
    pub trace_spans: u64,
    /// Bytes on each span that no other has.
    pub payload: usize,
    pub operations: u64,
    pub tenants: u64,
}

impl Shape {
    pub const USUAL: Self = Self {
        spans: 100_000,
        batch_spans: 500,
        trace_spans: 20,
        payload: 0,
        operations: 40,
        tenants: 1,
    };

    pub fn workload(self) -> Workload {
        let requests = (0..self.spans / self.batch_spans).map(|batch| {
            let spans = batch * self.batch_spans..(batch + 1) * self.batch_spans;
            let attributes = vec![attribute("service.name", Value::StringValue("shop".into()))];
            let resource_spans = vec![ResourceSpans {
                resource: Some(Resource { attributes, ..Resource::default() }),
                scope_spans: vec![ScopeSpans {
                    spans: spans.map(|number| self.span(number)).collect(),
                    ..ScopeSpans::default()
                }],
                ..ResourceSpans::default()
            }];
            ((batch % self.tenants) as u8, TracesData { resource_spans }.encode_to_vec())
        });
        Workload::new(20_000, usize::MAX, requests)
    }

    /// Each trace is a tree in which a span has four children.
    fn span(self, number: u64) -> Span {
        let (trace, index) = (number / self.trace_spans, number % self.trace_spans);
        let noise = |seed: u64| xxh3_128(&seed.to_le_bytes());
        let depth = u64::from((3 * index + 1).ilog(4));
        let start = 1_700_000_000_000_000_000 + trace * 10_000_000 + depth * 100_000;
        let words = (number << 16..).flat_map(|seed| noise(seed).to_le_bytes());
        let payload = Value::BytesValue(words.take(self.payload).collect());
        // Letters, because digits in a name are folded away as ids.
        let digits = (number % self.operations).to_string();
        let name: String = digits.bytes().map(|digit| char::from(digit - b'0' + b'k')).collect();
        let parent = index.checked_sub(1).map(|before| (before / 4 + 1).to_be_bytes());
        Span {
            trace_id: noise(trace).to_be_bytes().into(),
            span_id: (index + 1).to_be_bytes().into(),
            parent_span_id: parent.map(Vec::from).unwrap_or_default(),
            name: format!("/shop.Cart/{name}"),
            start_time_unix_nano: start,
            end_time_unix_nano: start + (64_000_000 >> depth) + noise(number) as u64 % 50_000,
            attributes: (self.payload > 0)
                .then(|| attribute("data", payload))
                .into_iter()
                .collect(),
            ..Span::default()
        }
    }
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), key_strindex: 0 }
}
