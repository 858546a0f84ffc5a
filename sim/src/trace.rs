//! A simulated trace, and the truth about it.

use std::sync::{Arc, OnceLock};

use oddtrace_core::span::{self, Kind, Span, Trace};

use crate::{FaultKind, Role, System};

/// One trace. It is a [`Trace`], so a detector reads it with no encoding in between.
#[derive(Debug, Clone)]
pub struct SimTrace {
    /// The trace id; big-endian on the wire.
    pub id: u128,
    /// When the request arrived, in seconds of the run.
    pub at: f64,
    /// The spans that were not lost, in the order of [`Trace::spans`]. Never empty.
    pub records: Vec<Record>,
    /// What really happened.
    pub truth: Truth,
    pub(crate) catalog: Arc<Catalog>,
}

/// What spans borrow their names from.
#[derive(Debug)]
pub(crate) struct Catalog {
    pub system: System,
    pub senders: Vec<span::Service>,
    /// By endpoint and sender: for the span that serves, and for the one that calls.
    operation_keys: Vec<Vec<[OnceLock<u64>; 2]>>,
}

impl Catalog {
    pub fn new(system: System) -> Self {
        let senders = system.services.iter().map(|it| span::Service::new(&it.name, "", ""));
        let by_sender = vec![Default::default(); system.services.len()];
        let operation_keys = vec![by_sender; system.endpoints.len()];
        Self { senders: senders.collect(), operation_keys, system }
    }

    /// A record as a back end sees it.
    pub fn span(&self, record: &Record) -> Span<'_> {
        let endpoint = &self.system.endpoints[record.endpoint];
        let calling = matches!(record.kind, Kind::Client | Kind::Producer);
        let detailed = self.system.detailed;
        let http = detailed && endpoint.role == Role::Http;
        Span {
            id: record.id,
            parent_id: record.parent_id,
            start: record.start,
            end: record.end,
            name: if calling { &endpoint.client_name } else { &endpoint.name }.as_bytes(),
            route: if http && !calling { endpoint.detail.as_bytes() } else { &[] },
            kind: if detailed { record.kind } else { Kind::Unspecified },
            // A 4xx status is the caller's error, not the server's.
            error: detailed && record.status >= if calling { 400 } else { 500 },
            http_status: if http { record.status } else { 0 },
            service: &self.senders[record.service],
            operation_key: Some(
                &self.operation_keys[record.endpoint][record.service][usize::from(calling)],
            ),
        }
    }
}

impl SimTrace {
    /// The name of the faulty service, if the trace met a fault.
    pub fn faulty_service(&self) -> Option<&str> {
        self.truth.effect.map(|effect| self.catalog.senders[effect.service].name())
    }

    /// When its last span ended, in seconds of the run.
    pub fn ended(&self) -> f64 {
        self.records.iter().map(|record| record.ended).fold(self.at, f64::max)
    }
}

impl Trace for SimTrace {
    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.records.iter().map(|record| self.catalog.span(record))
    }
}

/// A span with all that is known of it, whatever its instrumentation shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record {
    /// The span id.
    pub id: u64,
    /// The parent's span id; 0 for a root.
    pub parent_id: u64,
    /// Unix nanoseconds, by the pod's clock.
    pub start: u64,
    /// Unix nanoseconds, by the pod's clock.
    pub end: u64,
    /// When it really ended, in seconds of the run.
    pub ended: f64,
    /// The sender, in [`System::services`].
    pub service: usize,
    /// Which of the sender's pods.
    pub pod: usize,
    /// What it serves or calls, in [`System::endpoints`].
    pub endpoint: usize,
    /// The span kind.
    pub kind: Kind,
    /// The outcome as an HTTP status, whatever the protocol.
    pub status: u16,
    /// What a fault did to this very span.
    pub mark: Mark,
}

/// What a fault did to a span, or to all the spans of a trace.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Mark {
    /// Seconds added to self time.
    pub added: f64,
    /// Calls that are always made, and were not.
    pub missing_calls: u32,
    /// Calls that would not have been made.
    pub extra_calls: u32,
    /// Error statuses that the instrumentation shows.
    pub errors: u32,
}

impl Mark {
    /// Whether more than times changed.
    pub fn is_structural(&self) -> bool {
        self.missing_calls + self.extra_calls + self.errors > 0
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            added: self.added + other.added,
            missing_calls: self.missing_calls + other.missing_calls,
            extra_calls: self.extra_calls + other.extra_calls,
            errors: self.errors + other.errors,
        }
    }
}

/// What really happened to a trace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Truth {
    /// The verdict that it deserves.
    pub label: Label,
    /// Present when it passed through a faulty pod, even if unharmed.
    pub effect: Option<Effect>,
    /// How long the request took, in seconds.
    pub duration: f64,
    /// Seconds of pauses that were no fault, over all its spans.
    pub paused: f64,
    /// Whether something in it failed at the system's usual rate, with no fault behind it.
    pub background_error: bool,
    /// How many of its spans were lost.
    pub lost_spans: usize,
}

/// The verdict that a trace deserves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// It met no fault, though perhaps noise.
    Normal,
    /// A fault left a mark that [matters](Effect::matters).
    Anomalous,
    /// Either verdict is fair: a fault left next to no mark, or a change is still new.
    Unclear,
}

/// What a fault did to a trace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Effect {
    /// The fault's place in [`Simulation::faults`](crate::Simulation::faults). Where the trace met
    /// several, the first that struck it.
    pub incident: usize,
    /// The fault's kind.
    pub kind: FaultKind,
    /// The faulty service, in [`System::services`].
    pub service: usize,
    /// The sum of the marks on the spans that were not lost.
    pub mark: Mark,
    /// The part of the added time that the request as a whole waited for, in seconds.
    pub delay: f64,
}

impl Effect {
    /// Whether someone reading a trace of this `duration` would care: its calls or statuses
    /// changed, or it gained 20 ms, or a millisecond that is also a fifth of the whole.
    pub fn matters(&self, duration: f64) -> bool {
        self.mark.is_structural() || self.mark.added >= (0.2 * duration).clamp(0.001, 0.02)
    }
}
