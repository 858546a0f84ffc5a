//! What is known of a buffered trace without unpacking it.

use super::pool::Chain;
use super::queue::Place;
use crate::otlp::{Scanned, TraceId};
use crate::sampling::{self, Threshold, Upstream};

/// The place of a tenant in the engine's list.
pub type TenantId = u16;

/// What the spans under one id are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// A trace that has not been decided.
    New,
    /// More spans of a trace that has.
    Late,
    /// Unrelated spans with no trace id.
    Unidentified,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub id: TraceId,
    pub tenant: TenantId,
    pub arrival: Arrival,
    pub spans: u32,
    /// When it is to be decided.
    pub due: u64,
    /// When its last span ended, by the senders' clocks.
    pub end: u64,
    /// The first rule that any of its spans matched.
    pub rule: Option<u8>,
    pub error: bool,
    pub randomness: u64,
    /// The lowest threshold among its spans.
    pub upstream: Threshold,
    pub(super) has_root: bool,
    /// It went quiet with no root, and now waits for `deadline`.
    pub(super) rootless: bool,
    pub(super) oversized: bool,
    pub(super) deadline: u64,
    /// Its spans' start times are held relative to this.
    pub(super) base: u64,
    pub(super) chain: Chain,
}

impl Held {
    pub(super) fn new(tenant: TenantId, first: &Scanned, arrival: Arrival, deadline: u64) -> Self {
        Self {
            id: first.trace_id,
            tenant,
            arrival,
            spans: 0,
            due: 0,
            end: 0,
            rule: None,
            error: false,
            randomness: sampling::randomness_of(&first.trace_id),
            upstream: Threshold::NEVER,
            has_root: false,
            rootless: false,
            oversized: false,
            deadline,
            base: first.start,
            chain: Chain::default(),
        }
    }

    pub(super) fn place(&self) -> Place {
        Place { due: self.due, end: self.end, id: self.id, tenant: self.tenant }
    }

    #[inline]
    pub(super) fn is(&self, tenant: TenantId, id: &TraceId) -> bool {
        self.id == *id && self.tenant == tenant
    }

    /// Takes in a span. `rule` is 0, or the index of the rule that it matched plus 1.
    #[inline]
    pub(super) fn note(&mut self, span: &Scanned, trace_state: &[u8], rule: u16) {
        self.spans += 1;
        self.end = self.end.max(span.end);
        self.has_root |= span.parent_id == 0;
        self.error |= span.error;
        if let Some(rule) = rule.checked_sub(1) {
            self.rule = Some(self.rule.unwrap_or(u8::MAX).min(rule as u8));
        }
        if trace_state.is_empty() {
            self.upstream = Threshold::ALWAYS;
        } else {
            let upstream = Upstream::parse(trace_state);
            self.upstream = self.upstream.min(upstream.threshold);
            self.randomness = upstream.randomness.unwrap_or(self.randomness);
        }
    }
}
