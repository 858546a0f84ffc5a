//! Times the detector by itself: graph, baselines, features and network, with no buffer or policy.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use oddtrace_core::detect::Detector;
use oddtrace_core::model::Model;
use oddtrace_core::span::{Kind, Service, Span};
use opentelemetry_proto::tonic::trace::v1::{self as otlp, TracesData};
use prost::Message;

use crate::workload::Workload;

/// About what a busy Collector decides at a time.
const ROUND_TRACES: usize = 128;

struct Operation {
    service: Service,
    /// As the buffer would supply it.
    key: OnceLock<u64>,
    spans: Vec<otlp::Span>,
}

/// A workload's spans by service and name. Attributes are left out, so routes and errors are too.
pub struct Operations(HashMap<(String, String), Operation>);

impl Operations {
    pub fn of(workload: &Workload) -> Self {
        let mut operations = HashMap::new();
        let decode = |(_, request): &(u8, Vec<u8>)| TracesData::decode(request.as_slice());
        for sent in workload.requests.iter().flat_map(decode).flat_map(|it| it.resource_spans) {
            let mut attributes = sent.resource.into_iter().flat_map(|it| it.attributes);
            let service = format!("{:?}", attributes.find(|it| it.key == "service.name"));
            for span in sent.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let new = || Operation {
                    service: Service::new(&service, "", ""),
                    key: OnceLock::new(),
                    spans: Vec::new(),
                };
                let key = (service.clone(), span.name.clone());
                operations.entry(key).or_insert_with(new).spans.push(span);
            }
        }
        Self(operations)
    }

    /// The traces in the order in which they ended.
    pub fn traces(&self) -> Vec<Vec<Span<'_>>> {
        let id = |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_be_bytes);
        let mut traces: HashMap<_, Vec<_>> = HashMap::new();
        for ((_, name), Operation { service, key, spans }) in &self.0 {
            for span in spans {
                traces.entry(&span.trace_id).or_default().push(Span {
                    id: id(&span.span_id),
                    parent_id: id(&span.parent_span_id),
                    start: span.start_time_unix_nano,
                    end: span.end_time_unix_nano,
                    name: name.as_bytes(),
                    route: b"",
                    kind: Kind::Unspecified,
                    error: false,
                    http_status: 0,
                    service,
                    operation_key: Some(key),
                });
            }
        }
        let mut traces: Vec<_> = traces.into_values().collect();
        traces.iter_mut().for_each(|trace| trace.sort_by_key(|span| span.end));
        traces.sort_by_key(|trace| trace.last().map(|span| span.end));
        traces
    }
}

pub fn time(model: Arc<Model>, traces: &[Vec<Span<'_>>]) -> Duration {
    let mut detector = Detector::new(model);
    let time_round = |round: &[Vec<Span<'_>>]| {
        // A round is in the cache, as it has just been taken from the buffer.
        let round = round.to_vec();
        let started = Instant::now();
        black_box(detector.judge(&round, |_, judged| judged.verdict().score));
        started.elapsed()
    };
    traces.chunks(ROUND_TRACES).map(time_round).sum()
}
