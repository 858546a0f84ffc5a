//! Simpler scores from the same evidence, so that users can see what the network adds.

use super::baseline::{milliseconds, noticeable};
use super::judged::Judged;

impl Judged<'_> {
    /// The largest z-score of a span's log duration among calls like it. A call never seen before
    /// counts as 10.
    pub fn z_score(&self) -> f32 {
        self.largest(|node| {
            let evidence = self.evidence(node);
            let added = &evidence.shape.added;
            if added.surprise > 0.0 && added.share == 0.0 { 10.0 } else { evidence.duration_z }
        })
    }

    /// The largest hand-weighted sum of a span's own evidence and its call's recent record.
    pub fn rule_score(&self) -> f32 {
        let trace_time = milliseconds(self.nodes[0].duration);
        self.largest(|node| {
            let evidence = self.evidence(node);
            let (own, short, long) = (&evidence.own, &evidence.short, &evidence.long);
            let late = noticeable(evidence.excess) + (evidence.excess / trace_time).min(1.0);
            let slow = own.slow * late + short.excess + long.excess;
            slow + 3.0 * (own.odd + long.odd) + 3.0 * (own.failed + long.failed)
        })
    }

    fn largest(&self, score: impl Fn(usize) -> f32) -> f32 {
        (0..self.nodes.len()).map(score).fold(0.0, f32::max)
    }
}
