//! Self time and start times that do not depend on the senders' clocks agreeing.

use super::Node;
use crate::span::{Kind, Span};

/// Work that starts this long after its parent ended is taken for a wrong date, not a queue.
const LONGEST_QUEUE_NS: u64 = 7 * 24 * 3600 * 1_000_000_000;

/// Children's intervals: on the parent's clock, and on clocks that disagree with it.
#[derive(Debug, Default)]
pub(super) struct Intervals {
    agreeing: Vec<(u64, u64)>,
    skewed: Vec<(u64, u64)>,
}

/// Sets the parent's self time, and moves the children onto its clock, sorted by start.
pub(super) fn place_children(
    parent: &mut Node,
    children: &mut [Node],
    spans: &[Span<'_>],
    intervals: &mut Intervals,
) {
    let sent = &spans[parent.span as usize];
    let (start, end) = (sent.start, sent.start + parent.duration);
    intervals.agreeing.clear();
    intervals.skewed.clear();
    // Most children lie inside their parent, one after another, and need no sorting.
    let mut reached = start;
    let in_line = children.iter().all(|child| {
        let follows = child.start >= reached && child.duration > 0;
        reached = child.end();
        follows
    });
    if in_line && reached <= end {
        for child in children {
            parent.timed &= child.timed;
            parent.self_time -= child.duration;
            child.start = parent.start.saturating_add(child.start - start);
        }
        return;
    }
    for child in children.iter_mut() {
        parent.timed &= child.timed;
        let (from, to) = (child.start, child.end());
        let outside = from < start || to > end;
        if outside && child.duration <= parent.duration && is_skewed(sent, child, spans) {
            intervals.skewed.push((from, to));
            child.start = parent.start.saturating_add((parent.duration - child.duration) / 2);
        } else {
            intervals.agreeing.push((from.clamp(start, end), to.clamp(start, end)));
            child.start = parent.start.saturating_add(from.saturating_sub(start));
        }
    }
    let covered = union(&mut intervals.agreeing).saturating_add(union(&mut intervals.skewed));
    parent.self_time = parent.duration.saturating_sub(covered);
    children.sort_unstable_by_key(|child| (child.start, child.span_id));
}

/// Whether a child that would fit in its parent lies outside it because of a clock. The other
/// cause is work that the parent did not wait for.
fn is_skewed(parent: &Span<'_>, child: &Node, spans: &[Span<'_>]) -> bool {
    if parent.kind == Kind::Producer || child.kind == Kind::Consumer {
        return false;
    }
    child.start < parent.start
        || spans[child.span as usize].service.key() != parent.service.key()
        || child.start.saturating_sub(parent.end) > LONGEST_QUEUE_NS
}

/// Asynchronous frameworks often record a handler beside the call that it makes, not above it.
/// Such a leaf would otherwise seem to do all the work of that call.
pub(super) fn discount_wrappers(nodes: &mut [Node], spans: &[Span<'_>]) {
    for index in 1..nodes.len() {
        let (leaf, next) = (&nodes[index - 1], &nodes[index]);
        let service = |node: &Node| spans[node.span as usize].service.key();
        if leaf.child_count == 0
            && next.child_count > 0
            && leaf.parent == next.parent
            && leaf.parent().is_some()
            && next.start < leaf.end()
            && matches!(leaf.kind, Kind::Internal | Kind::Unspecified)
            && service(leaf) == service(next)
        {
            let waited = next.end().min(leaf.end()) - next.start;
            let leaf = &mut nodes[index - 1];
            leaf.self_time = leaf.duration.saturating_sub(waited);
            leaf.wraps_sibling = waited > leaf.self_time;
        }
    }
}

fn union(intervals: &mut [(u64, u64)]) -> u64 {
    intervals.sort_unstable();
    let (mut covered, mut reached) = (0, 0);
    for &(from, to) in intervals.iter() {
        covered += to.saturating_sub(from.max(reached));
        reached = to.max(reached);
    }
    covered
}
