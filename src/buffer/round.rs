//! Traces that have left the buffer to be decided together.

use std::ops::Range;
use std::sync::Arc;

use super::{Held, PackedTrace, Shape};

/// Why a trace left the buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Nothing more is expected of it.
    Complete,
    /// It reached `wait.max`.
    Expired,
    /// Room was needed, or it grew too large.
    Crowded,
    Shutdown,
}

/// One trace of a [`Round`].
pub struct Due {
    pub held: Held,
    pub cause: Cause,
    /// Whether more of its spans are probably on their way.
    pub cut_short: bool,
    pub(super) records: Range<usize>,
}

/// Owns copies of its spans, so it is scored with no lock on the buffer.
#[derive(Default)]
pub struct Round {
    pub traces: Vec<Due>,
    pub spans: usize,
    pub(super) records: Vec<u8>,
    pub(super) shapes: Vec<Arc<Shape>>,
    /// The cost of the shapes that left the buffer with these traces.
    pub(super) shape_bytes: usize,
}

impl Round {
    pub fn trace(&self, due: &Due) -> PackedTrace<'_> {
        PackedTrace {
            records: &self.records[due.records.clone()],
            span_count: due.held.spans as usize,
            shapes: &self.shapes,
            base: due.held.base,
            cut_short: due.cut_short,
        }
    }

    /// Empties the round, and keeps the room that a usual one needs.
    pub fn cleared(mut self, max_bytes: usize) -> Self {
        self.traces.clear();
        self.traces.shrink_to(max_bytes / size_of::<Due>());
        self.records.clear();
        self.records.shrink_to(max_bytes);
        Self { traces: self.traces, records: self.records, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.records.len() + self.shape_bytes + self.traces.len() * size_of::<Due>()
    }
}
