//! The span causal graph: who called whom, and how long each span worked by itself.

mod build;
mod critical_path;
#[cfg(test)]
mod tests;
mod timing;

use std::ops::Range;

pub use build::Builder;

use crate::span::Kind;

/// The `parent` of a span at the top of its tree.
pub const NO_PARENT: u32 = u32::MAX;

/// One span in a graph. Times are nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Node {
    /// The span's position among those that the graph was built from.
    pub span: u32,
    /// The span id.
    pub span_id: u64,
    /// The parent's node, or [`NO_PARENT`].
    pub parent: u32,
    /// The first child's node. Siblings are adjacent and sorted by start.
    pub first_child: u32,
    /// How many children it has.
    pub child_count: u32,
    /// Unix time, moved onto the parent's clock where the two disagree.
    pub start: u64,
    /// How long it took; 0 where its times make no sense.
    pub duration: u64,
    /// The duration less the time that any child covers.
    pub self_time: u64,
    /// The span kind.
    pub kind: Kind,
    /// Whether the call failed.
    pub error: bool,
    /// The HTTP response status, or 0.
    pub http_status: u16,
    /// Whether `duration` and `self_time` can be trusted.
    pub timed: bool,
    /// Whether it is a wrapper that lost its context: a leaf that only waits for a sibling.
    pub wraps_sibling: bool,
    /// Whether it names a parent that is not in the trace.
    pub orphan: bool,
}

impl Node {
    /// The children's nodes.
    pub fn children(&self) -> Range<usize> {
        self.first_child as usize..(self.first_child + self.child_count) as usize
    }

    /// The parent's node, unless this is a top.
    pub fn parent(&self) -> Option<usize> {
        (self.parent != NO_PARENT).then_some(self.parent as usize)
    }

    /// When it ended, on the same clock as `start`.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration)
    }
}

/// One trace, breadth first. Lost spans make it a forest; the tops come first, and node 0 is the
/// root or, without one, the earliest top.
#[derive(Debug, Clone, Copy)]
pub struct Graph<'a> {
    /// The nodes; never empty.
    pub nodes: &'a [Node],
}

/// Several traces end to end, so that short ones are scored at the pace of long ones.
#[derive(Debug, Clone, Copy)]
pub struct Forest<'a> {
    /// The nodes of one [`Graph`] after another. Each counts from its own first node.
    pub nodes: &'a [Node],
    /// Where each graph lies in `nodes`.
    pub traces: &'a [Range<usize>],
}

impl Forest<'_> {
    /// Sets `parents` to each node's parent, counted from the start of the forest. A top is its own.
    pub(crate) fn list_parents(&self, parents: &mut Vec<u32>) {
        parents.clear();
        for trace in self.traces {
            let numbered = self.nodes[trace.clone()].iter().zip(0..);
            parents.extend(numbered.map(|(node, own)| trace.start as u32 + node.parent.min(own)));
        }
    }
}
