//! An engine on a simulated clock, with consumers that can stall.

use std::collections::BTreeSet;

use oddtrace_core::config::{Config, FrontEnd};
use oddtrace_core::engine::{Engine, Refusal};
use oddtrace_core::model::Model;
use oddtrace_core::otlp::Batch;
use oddtrace_core::output::{Outcome, Route};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::{Span, TracesData};
use prost::Message;
use serde_json::json;

use crate::traffic::{MS, SECOND, checkout, request, trace_id};

/// Traces that [`Rig::warm_up`] sends are numbered from here.
const WARM_UP_TRACES: u64 = 1 << 40;

/// A span that left the engine.
#[derive(Debug, Clone)]
pub struct Sent {
    pub span: Span,
    pub route: Route,
    pub tenant: Vec<u8>,
    pub at: u64,
}

impl Sent {
    /// The attribute `anomaly.<name>`, as text.
    pub fn stamp(&self, name: &str) -> Option<String> {
        let key = format!("anomaly.{name}");
        let mut found = self.span.attributes.iter().filter(|attribute| attribute.key == key);
        let value = found.next()?.value.clone()?.value?;
        assert!(found.next().is_none(), "{key} is repeated");
        Some(match value {
            Value::StringValue(text) => text,
            Value::BoolValue(flag) => flag.to_string(),
            Value::DoubleValue(number) => number.to_string(),
            other => panic!("{key} is {other:?}"),
        })
    }

    pub fn has(&self, name: &str, value: &str) -> bool {
        self.stamp(name).is_some_and(|found| found == value)
    }

    /// The number of spans that this one stands for, by its `th`.
    pub fn weight(&self) -> f64 {
        let Some((_, rest)) = self.span.trace_state.split_once("th:") else { return 1.0 };
        let hex = rest.split([';', ',']).next().unwrap();
        let rejected = u64::from_str_radix(hex, 16).unwrap() as f64 / 16f64.powi(hex.len() as i32);
        1.0 / (1.0 - rejected)
    }

    pub fn is_root(&self) -> bool {
        self.span.parent_span_id.is_empty()
    }
}

pub struct Rig {
    pub engine: Engine,
    pub now: u64,
    pub sent: Vec<Sent>,
    pub requests: Vec<Vec<u8>>,
    pub stalled: Vec<Route>,
}

impl Rig {
    pub fn new(front_end: FrontEnd, keys: serde_json::Value) -> Self {
        let config = Config::from_value(keys, front_end).unwrap();
        let engine = Engine::new(&config, front_end, Model::builtin());
        Self { engine, now: 0, sent: Vec::new(), requests: Vec::new(), stalled: Vec::new() }
    }

    pub fn annotating() -> Self {
        Self::new(FrontEnd::Processor, json!({}))
    }

    pub fn sampling(keys: serde_json::Value) -> Self {
        Self::new(FrontEnd::KeptOnly, keys)
    }

    /// Keeps no trace that has nothing wrong with it.
    pub fn strict() -> Self {
        Self::sampling(json!({"keep": {"normal_ratio": 0, "min_per_minute": 0}}))
    }

    pub fn offer(&mut self, tenant: &[u8], request: &[u8], rules: &[u16]) -> Result<(), Refusal> {
        self.engine.push(tenant, &Batch::scan(request).unwrap(), rules, self.now).map(drop)
    }

    pub fn push(&mut self, spans: Vec<Span>) {
        self.offer(b"", &request(spans), &[]).unwrap();
    }

    /// Teaches the engine a minute of `trace`, and forgets the output.
    pub fn warm_up_with(mut self, trace: fn(u64, u64) -> Vec<Span>) -> Self {
        self.stream(10, 60, |number, now| trace(WARM_UP_TRACES + number, now));
        self.wait(31 * SECOND);
        self.sent.clear();
        self
    }

    pub fn warm_up(self) -> Self {
        self.warm_up_with(checkout)
    }

    /// Sends `rate` traces a second, numbered from 0, in ten batches a second.
    pub fn stream(
        &mut self,
        rate: u64,
        seconds: u64,
        mut trace: impl FnMut(u64, u64) -> Vec<Span>,
    ) {
        for tick in 0..seconds * 10 {
            let numbers = tick * rate / 10..(tick + 1) * rate / 10;
            self.push(numbers.flat_map(|number| trace(number, self.now)).collect());
            self.wait(100 * MS);
        }
    }

    /// Lets time pass, waking exactly when the engine asks to.
    pub fn wait(&mut self, time: u64) {
        let until = self.now + time;
        self.deliver();
        while let Some(due) = self.engine.next_due().filter(|&due| due <= until) {
            self.now = self.now.max(due);
            self.engine.step(self.now);
            self.deliver();
        }
        self.now = until;
        self.check_accounts();
    }

    /// Waits until everything is decided.
    pub fn settle(&mut self) {
        self.wait(31 * SECOND);
    }

    fn deliver(&mut self) {
        for route in [Route::Kept, Route::Dropped] {
            while !self.stalled.contains(&route)
                && let Some(output) = self.engine.poll(route)
            {
                let decoded = TracesData::decode(output.request.as_slice()).unwrap();
                let scopes = decoded.resource_spans.into_iter().flat_map(|r| r.scope_spans);
                let (tenant, at, before) = (output.tenant.to_vec(), self.now, self.sent.len());
                let sent = |span| Sent { span, route, tenant: tenant.clone(), at };
                self.sent.extend(scopes.flat_map(|scope| scope.spans).map(sent));
                assert_eq!(self.sent.len() - before, output.spans());
                self.requests.push(output.request.clone());
                self.engine.release(output, Outcome::Delivered);
            }
        }
    }

    fn check_accounts(&self) {
        let stats = self.engine.stats();
        let sum = |name| stats.sum(name, &[]);
        assert_eq!(sum("spans_in"), sum("spans_out") + sum("spans_dropped") + sum("spans_held"));
        assert!(sum("memory_bytes") <= sum("memory_limit_bytes"), "{}", sum("memory_bytes"));
    }

    pub fn metric(&self, name: &str, attributes: &[(&str, &str)]) -> u64 {
        self.engine.stats().sum(name, attributes) as u64
    }

    /// The spans of a trace that left, by span id.
    pub fn trace(&self, trace: u64) -> Vec<&Sent> {
        let id = trace_id(trace);
        let mut spans: Vec<_> = self.sent.iter().filter(|sent| sent.span.trace_id == id).collect();
        spans.sort_by_key(|sent| &sent.span.span_id);
        spans
    }

    pub fn roots(&self) -> impl Iterator<Item = &Sent> {
        self.sent.iter().filter(|sent| sent.is_root())
    }

    pub fn trace_ids(&self) -> BTreeSet<&[u8]> {
        self.sent.iter().map(|sent| sent.span.trace_id.as_slice()).collect()
    }
}
