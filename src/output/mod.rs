//! What leaves the engine: stamped spans, queued by route until a consumer has dealt with them.

mod parcel;
mod stamp;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use self::parcel::{Packing, Parcel};
pub(crate) use self::stamp::{Root, Stamp};
use crate::memory::Budget;

/// How long a full `dropped` route may hold up decisions before it is shed. A consumer that is
/// only behind after a burst catches up in this time, and loses nothing.
const SHED_AFTER: u64 = 1_000_000_000;

/// A way out of the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// Kept traces; in `annotate` mode, all traces.
    Kept,
    /// The others, if the front end takes them.
    Dropped,
}

/// What became of an [`Output`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The next consumer took it.
    Delivered,
    /// The next consumer refused it for good.
    Rejected,
    /// It could not be delivered before shutdown.
    Abandoned,
}

/// One tenant's spans for one route. It counts against the cap until it is released.
#[derive(Debug)]
pub struct Output {
    /// The tenant that the spans were pushed under.
    pub tenant: Arc<[u8]>,
    /// An `ExportTraceServiceRequest`, under 4 MiB unless a single span is larger.
    pub request: Vec<u8>,
    pub(crate) spans: usize,
    pub(crate) route: Route,
    charged: usize,
}

impl Output {
    pub(crate) fn encode(parcel: &Parcel, route: Route) -> Self {
        let request = parcel.encode();
        let (tenant, charged) = (parcel.tenant.clone(), request.capacity());
        Self { tenant, request, spans: parcel.spans, route, charged }
    }

    /// The number of spans in `request`.
    pub fn spans(&self) -> usize {
        self.spans
    }
}

#[derive(Default)]
struct Queue {
    parcels: VecDeque<Parcel>,
    /// These two include what consumers have taken and not yet released.
    bytes: usize,
    spans: usize,
}

pub(crate) struct Outbox {
    budget: Budget,
    queues: [Queue; 2],
    /// Since when the dropped route has been over its share, with no real recovery.
    dropped_full_since: Option<u64>,
}

impl Outbox {
    pub fn new(budget: Budget) -> Self {
        Self { budget, queues: Default::default(), dropped_full_since: None }
    }

    pub fn bytes(&self) -> usize {
        self.queues.iter().map(|queue| queue.bytes).sum()
    }

    pub fn spans(&self) -> usize {
        self.queues.iter().map(|queue| queue.spans).sum()
    }

    pub fn is_empty(&self, route: Route) -> bool {
        self.queues[route as usize].parcels.is_empty()
    }

    fn is_dropped_full(&self) -> bool {
        self.queues[Route::Dropped as usize].bytes > self.budget.dropped
    }

    /// From when there is room for more decisions, or `None` until a consumer makes some.
    pub fn open_from(&self) -> Option<u64> {
        let since = self.dropped_full_since.filter(|_| self.is_dropped_full());
        (self.queues[Route::Kept as usize].bytes <= self.budget.kept)
            .then(|| since.map_or(0, |since| since + SHED_AFTER))
    }

    /// Whether dropped traces that are decided now have to be discarded.
    pub fn is_shedding(&self, now: u64) -> bool {
        self.is_dropped_full() && self.dropped_full_since.is_some_and(|at| now >= at + SHED_AFTER)
    }

    pub fn push(&mut self, route: Route, parcel: Parcel, now: u64) {
        let queue = &mut self.queues[route as usize];
        queue.bytes += parcel.bytes();
        queue.spans += parcel.spans;
        queue.parcels.push_back(parcel);
        if self.is_dropped_full() {
            self.dropped_full_since.get_or_insert(now);
        }
    }

    pub fn pop(&mut self, route: Route) -> Option<Parcel> {
        self.queues[route as usize].parcels.pop_front()
    }

    /// Charges for `output` in place of the parcel that it was encoded from.
    pub fn exchange(&mut self, parcel: &Parcel, output: &Output) {
        let queue = &mut self.queues[output.route as usize];
        queue.bytes = queue.bytes + output.charged - parcel.bytes();
    }

    pub fn release(&mut self, output: &Output) {
        let queue = &mut self.queues[output.route as usize];
        queue.bytes -= output.charged;
        queue.spans -= output.spans;
        if self.queues[Route::Dropped as usize].bytes <= self.budget.dropped / 2 {
            self.dropped_full_since = None;
        }
    }
}
