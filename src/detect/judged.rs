//! One trace with its evidence and its score.

use std::sync::Arc;

use super::FEATURES;
use super::baseline::Evidence;
use super::chunk::Tie;
use super::operations::{Operation, Operations};
use crate::graph::{Graph, Node};
use crate::model::Scored;

/// What the policy needs to know of a trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    /// From 0 to 1; higher is more anomalous.
    pub score: f32,
    /// Whether there was enough history to judge it. If not, it is never anomalous.
    pub warm: bool,
    /// Whether spans are missing from it.
    pub partial: bool,
    /// Whether it has no root, though a trace like it is usually soon over.
    pub hung: bool,
    /// Whether any span failed.
    pub error: bool,
    /// The root or its stand-in, as a position among the trace's spans.
    pub root: usize,
    /// The key of that span's operation.
    pub root_operation: u64,
    /// The name of that span's service.
    pub root_service: Arc<str>,
}

/// A trace that was just judged.
pub struct Judged<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) operations: &'a Operations,
    pub(super) scored: Scored,
    pub(super) ties: &'a [Tie],
    pub(super) evidence: &'a [Evidence],
    pub(super) features: &'a [[f32; FEATURES]],
    pub(super) partial: bool,
    /// The node for whose drift alone the trace is flagged.
    pub(super) drifted: Option<usize>,
    pub(super) hung: bool,
    pub(super) warm: bool,
}

impl<'a> Judged<'a> {
    /// The score, and what else decides whether to keep the trace.
    pub fn verdict(&self) -> Verdict {
        Verdict {
            score: self.scored.score,
            warm: self.warm,
            partial: self.partial,
            hung: self.hung,
            error: self.nodes.iter().any(|node| node.error),
            root: self.nodes[0].span as usize,
            root_operation: self.ties[0].key,
            root_service: Arc::clone(&self.operation(0).service),
        }
    }

    /// The trace's graph.
    pub fn graph(&self) -> Graph<'a> {
        Graph { nodes: self.nodes }
    }

    /// The network's input: a row for each node.
    pub fn features(&self) -> &'a [[f32; FEATURES]] {
        self.features
    }

    /// A node's operation.
    pub fn operation(&self, node: usize) -> &'a Operation {
        self.operations.get(self.ties[node].operation)
    }

    /// For each node, its own nanoseconds on the critical path.
    pub fn critical_path(&self) -> Vec<u64> {
        self.graph().critical_path()
    }

    /// Whether any of its calls has been in trouble for a while, whatever this trace met there.
    pub fn passes_trouble(&self) -> bool {
        (0..self.nodes.len()).any(|node| {
            let long = &self.evidence(node).long;
            long.troubled(long.bad) > 0.5
        })
    }

    pub(super) fn repeats(&self, node: usize) -> u32 {
        self.ties[node].repeats
    }

    #[inline]
    pub(super) fn evidence(&self, node: usize) -> &'a Evidence {
        &self.evidence[node]
    }

    /// The child in another service that a node does nothing but call, if it is such a client span.
    #[inline]
    pub(super) fn callee(&self, index: usize) -> Option<usize> {
        use crate::span::Kind::{Client, Producer, Unspecified};
        let node = &self.nodes[index];
        let service = |node: usize| self.operation(node).service_key;
        let child = node.first_child as usize;
        let is_client = || match node.kind {
            Client | Producer => true,
            Unspecified => node.parent().is_some_and(|parent| service(parent) == service(index)),
            _ => false,
        };
        (node.child_count == 1 && service(child) != service(index) && is_client()).then_some(child)
    }
}
