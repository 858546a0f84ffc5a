//! Some traces as graphs, each node tied to its operation and its call.

use std::ops::Range;

use super::baseline::{Baselines, CallId, TOP};
use super::operations::{OVERFLOW, OperationId, Operations};
use crate::graph::{Builder, Node};
use crate::span::Trace;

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
    /// Where the call's shard puts the evidence.
    pub evidence: u32,
}

/// What is known of a trace as a whole before it is scored.
#[derive(Debug, Clone, Default)]
pub(super) struct Outline {
    pub nodes: Range<usize>,
    /// Whether every operation and call in it is known.
    pub tied: bool,
    pub partial: bool,
    pub hung: bool,
    /// Data-clock seconds.
    pub second: u64,
}

/// One worker's share of a round.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    pub outlines: Vec<Outline>,
    pub nodes: Vec<Node>,
    pub ties: Vec<Tie>,
    builder: Builder,
    name: String,
    siblings: Vec<(OperationId, u32)>,
}

impl Chunk {
    /// Builds the graphs, and ties those that hold nothing new.
    pub fn fill<T: Trace>(&mut self, traces: &[T], operations: &Operations, baselines: &Baselines) {
        self.outlines.clear();
        self.nodes.clear();
        self.ties.clear();
        let mut spans = Vec::new();
        for trace in traces {
            spans.clear();
            spans.extend(trace.spans());
            let first = self.nodes.len();
            self.builder.build(&spans, &mut self.nodes);
            let nodes = first..self.nodes.len();

            let mut tied = true;
            self.ties.extend(self.nodes[nodes.clone()].iter().map(|node| {
                let found = operations.find(&spans[node.span as usize], &mut self.name);
                tied &= found.is_some();
                Tie::new(found.unwrap_or(OVERFLOW), operations)
            }));
            tied = tied
                && self.tie_calls(nodes.clone(), |parent, tie| baselines.find((parent, tie.key)));
            self.outlines.push(Outline {
                nodes,
                tied,
                partial: trace.cut_short(),
                ..Outline::default()
            });
        }
    }

    /// Fills in each node's call, shape and repeats. Returns whether every call was found.
    pub fn tie_calls(
        &mut self,
        range: Range<usize>,
        mut call: impl FnMut(u64, &Tie) -> Option<CallId>,
    ) -> bool {
        let (nodes, ties) = (&self.nodes[range.clone()], &mut self.ties[range]);
        let mut found = true;
        for (index, node) in nodes.iter().enumerate() {
            let parent = node.parent().map_or(TOP, |parent| ties[parent].key);
            ties[index].call = call(parent, &ties[index]);
            found &= ties[index].call.is_some();
            ties[index].shape = match node.child_count {
                0 => 0,
                1 => {
                    let only = &mut ties[node.first_child as usize];
                    only.repeats = 1;
                    only.key
                }
                _ => count_repeats(&mut ties[node.children()], &mut self.siblings),
            };
        }
        found
    }
}

impl Tie {
    pub fn new(operation: OperationId, operations: &Operations) -> Self {
        let key = operations.get(operation).key();
        Self { operation, key, call: None, shape: 0, repeats: 0, evidence: 0 }
    }
}

/// Sets the siblings' `repeats`, and returns their shape.
fn count_repeats(siblings: &mut [Tie], sorted: &mut Vec<(OperationId, u32)>) -> u64 {
    sorted.clear();
    sorted.extend(siblings.iter().map(|tie| tie.operation).zip(0..));
    sorted.sort_unstable();
    sorted.chunk_by(|a, b| a.0 == b.0).fold(0, |shape: u64, same| {
        let first = &mut siblings[same[0].1 as usize];
        first.repeats = same.len() as u32;
        shape.wrapping_add(first.key)
    })
}
