//! Some traces as graphs, each node tied to its operation and its call.

use std::ops::Range;

use super::baseline::{CallId, Evidence, Times};
use super::operations::{OVERFLOW, OperationId, key_of};
use crate::graph::{Builder, Forest, Node};
use crate::span::Trace;

/// The spans of a chunk, tuned on the public recordings with 1 MB of L2 cache. Each turn moves the
/// baselines to another core's cache, so several workers take more, until the work is running out.
const FEWEST_SPANS: usize = 256;
const MOST_SPANS: usize = 1024;
/// Up to this many siblings, comparing all pairs is quicker than sorting.
const FEW_SIBLINGS: usize = 16;
/// Few traces have more.
const USUAL_SPANS: usize = 128;

/// What ties a node to the baselines.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tie {
    pub operation: OperationId,
    /// The operation's key.
    pub key: u64,
    /// `None` where there was no room to learn it.
    pub call: Option<CallId>,
    /// An order-free hash of the children's operations.
    pub shape: u64,
    /// How many siblings have this operation; 0 on all of them but the first.
    pub repeats: u32,
}

/// What is known of a trace as a whole before it is scored.
#[derive(Debug, Clone, Default)]
pub(super) struct Outline {
    pub partial: bool,
    pub hung: bool,
    /// Whether any of its calls has enough history to be judged.
    pub warm: bool,
    /// The node that is an example of a call's drift.
    pub drifted: Option<usize>,
}

/// As many traces as a worker takes at a time.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    /// These two have an item for each trace, and the others one for each node.
    pub traces: Vec<Range<usize>>,
    pub outlines: Vec<Outline>,
    pub nodes: Vec<Node>,
    pub ties: Vec<Tie>,
    pub times: Vec<Times>,
    pub evidence: Vec<Evidence>,
    builder: Builder,
    siblings: Vec<(u64, u32)>,
}

/// Where each chunk lies among `traces`.
pub(super) fn divide(traces: &[impl Trace], workers: usize) -> Vec<Range<usize>> {
    let mut spans_left: usize = traces.iter().map(Trace::span_count).sum();
    let (mut chunks, mut first, mut spans) = (Vec::new(), 0, 0);
    for (end, trace) in (1..).zip(traces) {
        spans += trace.span_count();
        let share = if workers > 1 { spans_left / (2 * workers) } else { 0 };
        if spans >= share.clamp(FEWEST_SPANS, MOST_SPANS) || end == traces.len() {
            chunks.push(std::mem::replace(&mut first, end)..end);
            spans_left -= std::mem::take(&mut spans);
        }
    }
    chunks
}

impl Chunk {
    /// Works out all that takes no history: the graphs, and the keys of their operations.
    pub fn fill<T: Trace>(&mut self, traces: &[T]) {
        self.traces.clear();
        self.outlines.clear();
        self.nodes.clear();
        self.ties.clear();
        self.times.clear();
        self.evidence.clear();
        let mut spans = Vec::with_capacity(USUAL_SPANS);
        for trace in traces {
            spans.clear();
            trace.spans().for_each(|span| spans.push(span));
            let first = self.nodes.len();
            self.builder.build(&spans, &mut self.nodes);
            let keys = self.nodes[first..].iter().map(|node| key_of(&spans[node.span as usize]));
            self.ties.extend(keys.map(Tie::new));
            self.find_shapes(first..self.nodes.len());
            self.traces.push(first..self.nodes.len());
            self.outlines.push(Outline { partial: trace.cut_short(), ..Outline::default() });
        }
        self.times.extend(self.nodes.iter().map(Times::of));
    }

    /// Fills in the shape and the repeats of a trace's nodes, from their keys.
    pub fn find_shapes(&mut self, trace: Range<usize>) {
        let (nodes, ties) = (&self.nodes[trace.clone()], &mut self.ties[trace]);
        for (index, node) in nodes.iter().enumerate() {
            ties[index].shape = count_repeats(&mut ties[node.children()], &mut self.siblings);
        }
    }

    pub fn forest(&self) -> Forest<'_> {
        Forest { nodes: &self.nodes, traces: &self.traces }
    }
}

impl Tie {
    pub fn new(key: u64) -> Self {
        Self { operation: OVERFLOW, key, call: None, shape: 0, repeats: 0 }
    }
}

/// Sets the siblings' `repeats`, and returns their shape.
#[inline]
fn count_repeats(siblings: &mut [Tie], sorted: &mut Vec<(u64, u32)>) -> u64 {
    if siblings.len() <= FEW_SIBLINGS {
        return (0..siblings.len()).fold(0, |shape: u64, at| {
            let key = siblings[at].key;
            let first = siblings[..at].iter().position(|earlier| earlier.key == key).unwrap_or(at);
            siblings[first].repeats += 1;
            shape.wrapping_add(if first == at { key } else { 0 })
        });
    }
    sorted.clear();
    sorted.extend(siblings.iter().map(|tie| tie.key).zip(0..));
    sorted.sort_unstable();
    sorted.chunk_by(|a, b| a.0 == b.0).fold(0, |shape: u64, same| {
        siblings[same[0].1 as usize].repeats = same.len() as u32;
        shape.wrapping_add(same[0].0)
    })
}
