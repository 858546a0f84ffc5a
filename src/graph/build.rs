//! Links spans into a forest without recursion, whatever their parent ids say.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::{NO_PARENT, Node, timing};
use crate::span::Span;

const NONE: u32 = u32::MAX;
/// A collision costs a wrong guess of a branch, which is worth many empty slots.
const SLOTS_PER_SPAN: usize = 8;

/// Builds graphs, reusing its memory from one trace to the next.
#[derive(Debug, Default)]
pub struct Builder {
    hasher: RandomState,
    /// Positions of spans, by the hash of their id and then the next free slot. A library's table
    /// stalls on lookups that follow an insertion this closely.
    by_id: Vec<u32>,
    /// The spans that are not repeats of an earlier one.
    distinct: Vec<u32>,
    links: Vec<Link>,
    intervals: timing::Intervals,
}

/// A span's place in the forest, as positions among the spans.
#[derive(Debug, Clone, Copy)]
struct Link {
    parent: u32,
    first_child: u32,
    next_sibling: u32,
}

impl Builder {
    /// Appends the graph of `spans` to `nodes`. Its node numbers count from its own first node.
    pub fn build(&mut self, spans: &[Span<'_>], nodes: &mut Vec<Node>) {
        let base = nodes.len();
        self.find_parents(spans);
        self.lay_out(spans, nodes);
        if nodes.len() - base < self.distinct.len() {
            nodes.truncate(base);
            self.cut_cycles(spans);
            self.lay_out(spans, nodes);
        }
    }

    fn find_parents(&mut self, spans: &[Span<'_>]) {
        self.by_id.clear();
        self.by_id.resize((SLOTS_PER_SPAN * spans.len()).next_power_of_two(), NONE);
        self.distinct.clear();
        for (index, span) in (0..).zip(spans) {
            let slot = self.slot(spans, span.id);
            if span.id == 0 {
                self.distinct.push(index);
            } else if self.by_id[slot] == NONE {
                self.by_id[slot] = index;
                self.distinct.push(index);
            }
        }
        self.links.clear();
        for span in spans {
            let parent = self.by_id[self.slot(spans, span.parent_id)];
            self.links.push(Link { parent, first_child: NONE, next_sibling: NONE });
        }
    }

    /// The slot of `by_id` that has this id, or that is free for it.
    #[inline]
    fn slot(&self, spans: &[Span<'_>], id: u64) -> usize {
        let mask = self.by_id.len() - 1;
        let mut slot = self.hasher.hash_one(id) as usize & mask;
        while spans.get(self.by_id[slot] as usize).is_some_and(|other| other.id != id) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    /// Makes the earliest span of each parent cycle a top.
    fn cut_cycles(&mut self, spans: &[Span<'_>]) {
        let mut reached_from = vec![NONE; spans.len()];
        for &origin in &self.distinct {
            let mut at = origin;
            while at != NONE && reached_from[at as usize] == NONE {
                reached_from[at as usize] = origin;
                at = self.links[at as usize].parent;
            }
            if at != NONE && reached_from[at as usize] == origin {
                let next = |&on: &u32| Some(self.links[on as usize].parent).filter(|&up| up != at);
                let earliest = std::iter::successors(Some(at), next)
                    .min_by_key(|&on| (spans[on as usize].start, spans[on as usize].id));
                self.links[earliest.unwrap_or(at) as usize].parent = NONE;
            }
        }
    }

    fn lay_out(&mut self, spans: &[Span<'_>], nodes: &mut Vec<Node>) {
        let base = nodes.len();
        self.links.iter_mut().for_each(|link| link.first_child = NONE);
        // Backwards, so that siblings come out in arrival order, which is nearly sorted.
        for &index in self.distinct.iter().rev() {
            match self.links[index as usize].parent {
                NONE => nodes.push(node(spans, index, NO_PARENT)),
                parent => {
                    let first = &mut self.links[parent as usize].first_child;
                    self.links[index as usize].next_sibling = std::mem::replace(first, index);
                }
            }
        }
        nodes[base..].sort_unstable_by_key(|top| (top.orphan, top.start, top.span_id));

        let mut at = base;
        while at < nodes.len() {
            let first = nodes.len();
            let mut child = self.links[nodes[at].span as usize].first_child;
            while child != NONE {
                nodes.push(node(spans, child, (at - base) as u32));
                child = self.links[child as usize].next_sibling;
            }
            let (earlier, children) = nodes.split_at_mut(first);
            let parent = &mut earlier[at];
            parent.first_child = (first - base) as u32;
            parent.child_count = children.len() as u32;
            if !children.is_empty() {
                timing::place_children(parent, children, spans, &mut self.intervals);
            }
            at += 1;
        }
        timing::discount_wrappers(&mut nodes[base..], spans);
    }
}

fn node(spans: &[Span<'_>], index: u32, parent: u32) -> Node {
    let span = &spans[index as usize];
    let duration = span.duration();
    Node {
        span: index,
        span_id: span.id,
        parent,
        first_child: 0,
        child_count: 0,
        start: span.start,
        duration: duration.unwrap_or(0),
        self_time: duration.unwrap_or(0),
        kind: span.kind,
        error: span.error,
        http_status: span.http_status,
        timed: duration.is_some(),
        wraps_sibling: false,
        orphan: parent == NO_PARENT && span.parent_id != 0,
    }
}
