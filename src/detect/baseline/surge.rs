//! Notices a familiar shape turning common, as when an early return starts to take most requests.

use serde::{Deserialize, Serialize};

use crate::detect::math::ln;

/// Seconds in which a count falls to 1/e. The second bounds how long a new workload looks odd.
const NOW_MEMORY: f32 = 15.0;
const BEFORE_MEMORY: f32 = 1200.0;
/// The weight with which a surge joins what came before, so that it does not hide itself at once.
const TAKEN_IN_A_SURGE: f32 = 0.2;
/// The log-likelihood ratio below which a rise is chance.
const CHANCE: f32 = 6.0;

/// How often a shape was seen just now, and in the minutes before.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Surge {
    now: f32,
    before: f32,
}

impl Surge {
    #[inline]
    pub fn count(&mut self) {
        self.now += 1.0;
    }

    /// Lets `seconds` pass for all shapes of a call, and returns their sum.
    pub fn age_all<'a>(
        shapes: impl Iterator<Item = &'a mut Self>,
        seconds: u64,
        surging: bool,
    ) -> Self {
        let [keep_now, keep_before] =
            [NOW_MEMORY, BEFORE_MEMORY].map(|memory| (-(seconds as f32) / memory).exp());
        let taken_in = (1.0 - keep_now) * if surging { TAKEN_IN_A_SURGE } else { 1.0 };
        // Counts on their way to 0 would turn denormal, which is slow.
        let flushed = |count: f32| if count > 1e-6 { count } else { 0.0 };
        shapes.fold(Self::default(), |all, shape| {
            shape.before = flushed(shape.before * keep_before + shape.now * taken_in);
            shape.now = flushed(shape.now * keep_now);
            Self { now: all.now + shape.now, before: all.before + shape.before }
        })
    }

    /// The log of its share now over its share before; 0 unless it rose by more than chance.
    pub fn against(&self, all: &Self) -> f32 {
        let expected = all.now * (self.before + 1.0) / (all.before + 1.0);
        if self.now <= expected {
            return 0.0;
        }
        let rise = ln(self.now / expected);
        let likelihood = self.now * rise - (self.now - expected);
        rise * (likelihood / CHANCE - 1.0).clamp(0.0, 1.0)
    }
}
