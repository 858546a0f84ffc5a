//! Where operations stand in their traces, which tells a trace that lacks its root from one that
//! never has any.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::operations::key_of;
use crate::span::Trace;

/// Where in its traces an operation tends to stand.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place {
    /// Spans of it in traces that had their root.
    pub rooted: f32,
    /// Those of them that were the root.
    pub as_root: f32,
    /// Those of them whose trace ran for longer than a request does.
    pub in_long_traces: f32,
    /// Spans of it that stood at the top of a trace with no root.
    pub on_top: f32,
    /// Data-clock seconds.
    pub last_seen: u64,
}

impl Place {
    /// Fewer spans than this say nothing about where an operation stands.
    const ENOUGH: f32 = 5.0;
    /// Counts are halved here, so that they follow a lasting change.
    const MOST: f32 = 4_000_000.0;

    /// Whether traces usually start with it, as their root or under a parent that is never sent, as
    /// with a proxy behind an untraced client.
    pub fn is_usual_top(&self) -> bool {
        let first = self.on_top + self.as_root;
        first >= Self::ENOUGH && first > self.rooted - self.as_root
    }

    /// Whether its traces usually have their root, and soon.
    pub fn is_usually_brief(&self) -> bool {
        self.rooted >= Self::ENOUGH && self.in_long_traces < 0.1 * self.rooted
    }

    pub fn count_rooted(&mut self, is_root: bool, long: bool) {
        self.rooted += 1.0;
        self.as_root += f32::from(is_root);
        self.in_long_traces += f32::from(long);
        self.bound();
    }

    pub fn count_on_top(&mut self) {
        self.on_top += 1.0;
        self.bound();
    }

    fn bound(&mut self) {
        if self.rooted + self.on_top > Self::MOST {
            self.rooted /= 2.0;
            self.as_root /= 2.0;
            self.in_long_traces /= 2.0;
            self.on_top /= 2.0;
        }
    }
}

/// The operations that traces usually start with, as of one moment.
#[derive(Debug, Default)]
pub struct UsualTops(pub(super) HashSet<u64>);

impl UsualTops {
    /// Whether a trace with no root has one of them at its top, so that waiting is pointless.
    pub fn lead(&self, trace: &impl Trace) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut ids: SmallVec<[u64; 32]> = trace.spans().map(|span| span.id).collect();
        ids.sort_unstable();
        let orphans = trace.spans().filter(|span| ids.binary_search(&span.parent_id).is_err());
        let top = orphans.min_by_key(|span| (span.start, span.id));
        top.is_some_and(|top| self.0.contains(&key_of(&top)))
    }
}
