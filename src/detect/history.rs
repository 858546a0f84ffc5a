//! What is learned from traces, and so must meet them one at a time and in order.

use parking_lot::RwLock;

use super::baseline::{Baselines, Evidence, Sample, TOP, milliseconds};
use super::chunk::{Chunk, Tie};
use super::clock::DataClock;
use super::operations::{OVERFLOW, OperationId, Operations};
use super::place::Place;
use crate::graph::Node;
use crate::model::Model;
use crate::span::{Span, Trace};

/// A trace that runs longer is a job, whose root may well come after the wait is over.
const LONGEST_REQUEST_NS: u64 = 10_000_000_000;
/// A drift example must add this share of its trace's time.
const DRIFT_SHARE: f32 = 0.05;
const DEFAULT_MEMORY_LIMIT: usize = 128 << 20;

#[derive(Debug)]
pub(super) struct History {
    pub baselines: Baselines,
    /// By [`OperationId`].
    pub places: Vec<Place>,
    pub clock: DataClock,
    pub learning: bool,
    pub memory_limit: usize,
}

impl History {
    pub fn new(baselines: Baselines, places: Vec<Place>, clock: DataClock) -> Self {
        Self { baselines, places, clock, learning: true, memory_limit: DEFAULT_MEMORY_LIMIT }
    }

    pub fn bytes(&self, operations: &Operations) -> usize {
        let places = self.places.capacity() * size_of::<Place>();
        size_of::<super::Detector>() + operations.bytes() + places + self.baselines.bytes()
    }

    /// The tables grow by doubling, so the last third of the limit is kept for that.
    pub fn has_room(&self, operations: &Operations) -> bool {
        self.bytes(operations) < self.memory_limit / 3 * 2
    }

    /// Gives each node of a filled chunk its evidence, and learns from it.
    pub fn observe<T: Trace>(
        &mut self,
        traces: &[T],
        chunk: &mut Chunk,
        operations: &RwLock<Operations>,
        model: &Model,
    ) {
        for (index, trace) in traces.iter().enumerate() {
            if self.tie_known(chunk, index).is_none() {
                self.tie_new(trace, chunk, index, operations, model);
            }
            self.place(chunk, index);
            self.compare(chunk, index);
        }
    }

    /// The span's operation, added if it is new and there is room.
    pub fn resolve(
        &mut self,
        span: &Span<'_>,
        operations: &RwLock<Operations>,
        model: &Model,
    ) -> OperationId {
        // Other workers read the operations while they score, so only an addition waits for them.
        let mut operations = operations.upgradable_read();
        operations.find(span).unwrap_or_else(|new| {
            if !self.has_room(&operations) {
                return OVERFLOW;
            }
            self.places.push(Place::default());
            operations.with_upgraded(|operations| operations.insert(new, model))
        })
    }

    /// Finds each node's operation and call, or stops at the first that is not known by its key.
    fn tie_known(&self, chunk: &mut Chunk, index: usize) -> Option<()> {
        let trace = chunk.traces[index].clone();
        let (nodes, ties) = (&chunk.nodes[trace.clone()], &mut chunk.ties[trace]);
        for (at, node) in nodes.iter().enumerate() {
            let parent = node.parent().map_or(TOP, |parent| ties[parent].key);
            let (call, operation) = self.baselines.find((parent, ties[at].key))?;
            (ties[at].call, ties[at].operation) = (Some(call), operation);
        }
        Some(())
    }

    #[cold]
    fn tie_new(
        &mut self,
        trace: &impl Trace,
        chunk: &mut Chunk,
        index: usize,
        operations: &RwLock<Operations>,
        model: &Model,
    ) {
        let range = chunk.traces[index].clone();
        let (nodes, ties) = (&chunk.nodes[range.clone()], &mut chunk.ties[range.clone()]);
        let spans: Vec<_> = trace.spans().collect();
        for (node, tie) in nodes.iter().zip(&mut *ties) {
            tie.operation = self.resolve(&spans[node.span as usize], operations, model);
        }
        let operations = operations.read();
        for (at, node) in nodes.iter().enumerate() {
            let operation = ties[at].operation;
            let parent = node.parent().map_or(TOP, |parent| ties[parent].key);
            let room = operation != OVERFLOW && self.has_room(&operations);
            let call = self.baselines.resolve(parent, operation, &operations, room);
            ties[at] = Tie { operation, call, ..Tie::new(operations.get(operation).key()) };
        }
        chunk.find_shapes(range);
    }

    /// Learns where operations stand in their traces, and from that whether this trace is whole.
    fn place(&mut self, chunk: &mut Chunk, index: usize) {
        let (trace, outline) = (chunk.traces[index].clone(), &mut chunk.outlines[index]);
        let (nodes, ties) = (&chunk.nodes[trace.clone()], &chunk.ties[trace]);
        let top = &nodes[0];
        self.clock.tick(top.end());

        let (places, second) = (&mut self.places, self.clock.second());
        let tops = || nodes.iter().zip(ties).take_while(|(node, _)| node.parent().is_none());
        let is_stray = |(node, tie): (&Node, &Tie)| {
            node.orphan && !places[tie.operation as usize].is_usual_top()
        };
        outline.partial |= tops().any(is_stray);
        outline.hung = top.orphan && places[ties[0].operation as usize].is_usually_brief();

        for (node, tie) in nodes.iter().zip(ties) {
            let place = &mut places[tie.operation as usize];
            place.last_seen = second;
            if node.orphan {
                place.count_on_top();
            } else if !top.orphan {
                place.count_rooted(node.parent().is_none(), top.duration > LONGEST_REQUEST_NS);
            }
        }
    }

    fn compare(&mut self, chunk: &mut Chunk, index: usize) {
        let (trace, outline) = (chunk.traces[index].clone(), &mut chunk.outlines[index]);
        let (nodes, ties) = (&chunk.nodes[trace.clone()], &chunk.ties[trace.clone()]);
        let (partial, second, learn) = (outline.partial, self.clock.second(), self.learning);
        for (at, ((node, tie), &times)) in
            nodes.iter().zip(ties).zip(&chunk.times[trace]).enumerate()
        {
            let evidence = chunk.evidence.push_mut(Evidence::NONE);
            let Some(call) = tie.call else { continue };
            let (shape, repeats) = (tie.shape, tie.repeats);
            let sample = Sample { node, times, shape, repeats, partial, second, learn };
            let children = (node.children().map(|child| &ties[child]))
                .filter_map(|child| (child.repeats > 0).then_some(child.key));
            self.baselines.observe(call, &sample, children, evidence);

            outline.warm |= evidence.samples > 0.0;
            outline.partial |= evidence.lost_children;
            if evidence.shows_drift
                && evidence.self_time - evidence.median
                    > DRIFT_SHARE * milliseconds(nodes[0].duration)
            {
                outline.drifted = Some(at);
            }
        }
    }
}
