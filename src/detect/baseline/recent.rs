//! How a call or a service has fared in the last seconds: what tells a fault from a stray pause.

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use crate::detect::math::{Real, ramp};

/// Seconds in which a sample's weight falls to 1/e. Tuned on simulated faults and the public
/// recordings.
const SHORT_MEMORY: f32 = 8.0;
const LONG_MEMORY: f32 = 40.0;
/// Longer gaps count for less than their length, so that a quiet call remembers its last few spans.
const LONGEST_FULL_GAP: f32 = 2.0;

/// What one span adds to the recent record. Each is near 0 for a healthy call.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize, Zeroable)]
#[repr(C)]
pub(in crate::detect) struct Signals<T = f32> {
    /// 0 to 1: how far into the slow tail it lies.
    pub slow: T,
    /// Its self time against the median, in log time.
    pub deviation: T,
    /// Its time beyond the usual, in log time.
    pub excess: T,
    /// 0 to 1: how odd its children are.
    pub odd: T,
    /// 0 to 1: how unexpected its error is.
    pub failed: T,
    /// 0 to 1: whether it is plainly wrong in any way. In a record, the share of seconds in which
    /// more than a stray span was, which tells a fault that comes and goes from one short burst.
    pub bad: T,
    /// 0 to 1: how much it looks like an outage, which must not be learned.
    pub outage: T,
    /// How many samples these stand for.
    pub weight: T,
}

impl<T: Real> Signals<T> {
    #[inline(always)]
    pub fn to_array(self) -> [T; 8] {
        let Self { slow, deviation, excess, odd, failed, bad, outage, weight } = self;
        [slow, deviation, excess, odd, failed, bad, outage, weight]
    }

    #[inline(always)]
    pub fn from_array([slow, deviation, excess, odd, failed, bad, outage, weight]: [T; 8]) -> Self {
        Self { slow, deviation, excess, odd, failed, bad, outage, weight }
    }

    /// 0 to 1: how sure it is that a record shows lasting trouble, and not a few unlucky seconds.
    #[inline(always)]
    pub fn troubled(&self, level: T) -> T {
        ramp(level, 0.2, 0.45) * ramp(level * self.weight, 4.0, 8.0)
    }
}

impl Signals {
    #[inline]
    fn combine(self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self {
        let (ours, theirs) = (self.to_array(), other.to_array());
        Self::from_array(std::array::from_fn(|at| f(ours[at], theirs[at])))
    }

    fn scaled(self, by: f32) -> Self {
        self.combine(self, |value, _| value * by)
    }

    /// The mean with one healthy second added, so that a lone sample counts for half.
    fn level(self) -> Self {
        Self { weight: self.weight + 1.0, ..self.scaled(1.0 / (self.weight + 1.0)) }
    }
}

/// Each second of traffic counts once, however many spans it had: a pause that hits a thousand
/// spans at once is still one event. The current second is left out for the same reason.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(in crate::detect) struct Recent {
    second: u64,
    current: Signals,
    short_sum: Signals,
    long_sum: Signals,
    pub short: Signals,
    pub long: Signals,
}

impl Recent {
    /// Moves on to `second`, and returns the time passed and the mean of the second it closes.
    #[inline]
    pub fn advance(&mut self, second: u64) -> Option<(u64, Signals)> {
        (second > self.second).then(|| (second - self.second, self.close_second(second)))
    }

    fn close_second(&mut self, next: u64) -> Signals {
        let closed = std::mem::take(&mut self.current);
        let mut mean = closed.scaled(1.0 / closed.weight.max(1.0));
        mean.bad = ramp(mean.bad, 0.03, 0.15);
        let passed = (next - std::mem::replace(&mut self.second, next)) as f32;
        let passed = passed.min((passed * LONGEST_FULL_GAP).sqrt());
        for (sum, level, memory) in [
            (&mut self.short_sum, &mut self.short, SHORT_MEMORY),
            (&mut self.long_sum, &mut self.long, LONG_MEMORY),
        ] {
            let keep = (-passed / memory).exp();
            // Values on their way to 0 would turn denormal, which is slow.
            let decay = |old: f32, new: f32| Some((old + new) * keep).filter(|v| v.abs() > 1e-6);
            *sum = sum.combine(mean, |old, new| decay(old, new).unwrap_or(0.0));
            *level = sum.level();
        }
        mean
    }

    #[inline]
    pub fn add(&mut self, signals: Signals) {
        self.current = self.current.combine(signals, |sum, new| sum + new);
    }
}
