//! Picks a few examples of a call that has become a little slower, as after a deploy. No single
//! trace of it is odd, so the network lets them all pass, and soon the baseline has moved.

use serde::{Deserialize, Serialize};

use super::call::Evidence;

/// The least lasting change in log time: a little over 20%.
const LEAST_DRIFT: f32 = 0.2;
/// The seconds of traffic that must show it.
const FEWEST_SECONDS: f32 = 20.0;
/// Spans between examples, which bounds the share of traces flagged this way.
const SPANS_PER_EXAMPLE: u32 = 3000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Drift {
    spans_since_example: u32,
}

impl Drift {
    #[inline]
    pub fn picks(&mut self, evidence: &Evidence) -> bool {
        self.spans_since_example = self.spans_since_example.saturating_add(1);
        let Evidence { own, short, long, spread, .. } = evidence;
        let picked = self.spans_since_example >= SPANS_PER_EXAMPLE
            && long.weight >= FEWEST_SECONDS
            && own.deviation.min(short.deviation).min(long.deviation) > spread.max(LEAST_DRIFT);
        if picked {
            self.spans_since_example = 0;
        }
        picked
    }
}
