//! What is usual for one call (a parent operation and an operation), and how a span compares.

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use super::drift::Drift;
use super::histogram::Histogram;
use super::recent::{Recent, Signals};
use super::schedule::{Schedule, Step};
use super::shapes::{Oddity, Shapes};
use crate::detect::math::{Real, ln, ramp, surprise};
use crate::graph::Node;

/// A call with fewer samples raises no alarm.
const WARM_SAMPLES: f32 = 20.0;
/// Added to every time, in milliseconds: differences below it are scheduling noise.
pub(in crate::detect) const FLOOR_MS: f32 = 0.05;
/// The delay that starts to matter to a person, in milliseconds.
const NOTICEABLE_MS: f32 = 20.0;
/// The least spread in log time that a call is credited with.
const LEAST_SPREAD: f32 = 0.15;
/// A child that this share of calls has is expected.
const EXPECTED_SHARE: f32 = 0.9;
/// The surprise, in nats, from which a time starts to count as slow.
const SLOW_ALLOWANCE: f32 = 1.5;
/// The same for a shape to count as odd. Rare paths that are known come in runs, so they need more.
const UNSEEN_ALLOWANCE: f32 = 2.5;
const KNOWN_ALLOWANCE: f32 = 4.5;

/// A span's times in milliseconds, with [`FLOOR_MS`] added.
#[derive(Debug, Clone, Copy)]
pub(in crate::detect) struct Times {
    self_time: f32,
    log_duration: f32,
}

impl Times {
    #[inline]
    pub fn of(node: &Node) -> Self {
        Self {
            self_time: milliseconds(node.self_time),
            log_duration: ln(milliseconds(node.duration)),
        }
    }
}

/// One span as its baseline sees it.
pub(in crate::detect) struct Sample<'a> {
    pub node: &'a Node,
    pub times: Times,
    /// An order-free hash of its children's operations.
    pub shape: u64,
    /// How many siblings have its operation, itself included; 0 on all of them but the first.
    pub repeats: u32,
    /// Whether its trace is known to lack spans.
    pub partial: bool,
    /// Data-clock seconds.
    pub second: u64,
    pub learn: bool,
}

/// How one span compares with its baseline. All zero while the call is cold. Times are
/// milliseconds, with [`FLOOR_MS`] added.
/// The fields stand in the order in which the features load them.
#[derive(Debug, Clone, Copy, Zeroable)]
#[repr(C)]
pub(in crate::detect) struct Evidence {
    pub own: Signals,
    pub short: Signals,
    pub long: Signals,
    pub service: Signals,
    pub samples: f32,
    pub self_time: f32,
    /// What the call's own occasional pauses reach.
    pub p999: f32,
    pub spread: f32,
    /// Self time beyond the 90th percentile.
    pub excess: f32,
    pub time_surprise: f32,
    /// Standard deviations from the mean log duration.
    pub duration_z: f32,
    /// Log of its repeats over the 99th percentile, where it is above.
    pub extra_repeats: f32,
    pub repeat_surprise: f32,
    /// 0 without an error.
    pub error_surprise: f32,
    pub shape: Oddity,
    pub median: f32,
    pub usual_repeats: f32,
    pub error_share: f32,
    /// Whether it was picked as an example of a call that has become a little slower for good.
    pub shows_drift: bool,
    /// Whether children are missing whose time is still there: they ran, but did not arrive.
    pub lost_children: bool,
}

/// Sums over samples, learned or pending.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
struct Sums {
    spans: f64,
    errors: f64,
    timed: f64,
    log_duration: f64,
    log_duration_squared: f64,
}

/// Figures that are worked out once a commit.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Summary {
    samples: f32,
    spread: f32,
    log_duration: f32,
    duration_spread: f32,
    /// A duration that few healthy spans pass.
    long_duration: f32,
    error_share: f32,
    error_surprise: f32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::detect) struct Call {
    summary: Summary,
    self_time: Histogram,
    repeats: Histogram,
    shapes: Shapes,
    recent: Recent,
    pending: Sums,
    learned: Sums,
    schedule: Schedule,
    drift: Drift,
}

pub(in crate::detect) fn milliseconds(nanoseconds: u64) -> f32 {
    nanoseconds as i64 as f32 * 1e-6 + FLOOR_MS
}

/// A delay in log time, on a scale where a few milliseconds hardly count.
#[inline(always)]
pub(in crate::detect) fn noticeable<T: Real>(delay_ms: T) -> T {
    ln(delay_ms.within(0.0, f32::MAX) * (1.0 / NOTICEABLE_MS) + 1.0)
}

impl Call {
    /// Compares the span with what was learned before it, then takes it in. `evidence` comes in
    /// as [`Evidence::NONE`]; it is too large to be returned cheaply.
    #[inline(always)]
    pub fn observe(
        &mut self,
        sample: &Sample<'_>,
        children: impl Iterator<Item = u64>,
        evidence: &mut Evidence,
    ) {
        self.keep_schedule(sample);
        let node = sample.node;
        let found = self.shapes.find(sample.shape, children);
        let Times { self_time, log_duration } = sample.times;
        if self.summary.samples >= WARM_SAMPLES {
            evidence.shape = found.oddity;
            let own = self.compare(sample, evidence);
            self.recent.add(own);
            evidence.own = own;
            evidence.shows_drift = self.drift.picks(evidence);
        }
        if sample.learn {
            self.pending.spans += 1.0;
            self.pending.errors += f64::from(node.error);
            let whole = !sample.partial && !evidence.lost_children;
            if whole {
                self.shapes.add(sample.shape, &found);
                if sample.repeats > 0 {
                    self.repeats.add(sample.repeats as f32);
                }
            }
            if node.timed {
                self.pending.timed += 1.0;
                self.pending.log_duration += f64::from(log_duration);
                self.pending.log_duration_squared += f64::from(log_duration * log_duration);
                if whole || self.known_children() == 0 {
                    self.self_time.add(self_time);
                }
            }
        }
    }

    #[inline]
    fn keep_schedule(&mut self, sample: &Sample<'_>) {
        let closed = self.recent.advance(sample.second);
        if let Some((passed, _)) = closed {
            self.shapes.age(passed);
        }
        if !sample.learn {
            return;
        }
        if let Some((_, closed)) = closed {
            let was_bad = closed.outage > 0.2;
            match self.schedule.review(sample.second, was_bad, &self.recent, self.summary.samples) {
                Step::Wait => {}
                Step::Commit(keep) => self.commit(keep),
                Step::Discard => self.discard(),
            }
        } else if self.pending.spans >= self.learned.spans.max(WARM_SAMPLES.into())
            && self.schedule.is_young()
        {
            // A busy call need not wait for the clock to warm up.
            self.commit(1.0);
        }
    }

    #[inline(always)]
    fn compare(&self, sample: &Sample<'_>, evidence: &mut Evidence) -> Signals {
        let (node, summary) = (sample.node, &self.summary);
        let mut own = Signals { weight: 1.0, ..Signals::default() };
        evidence.samples = summary.samples;
        evidence.short = self.recent.short;
        evidence.long = self.recent.long;
        evidence.error_share = summary.error_share;
        evidence.error_surprise = if node.error { summary.error_surprise } else { 0.0 };
        if node.timed && self.self_time.total >= WARM_SAMPLES {
            evidence.duration_z =
                (sample.times.log_duration - summary.log_duration) / summary.duration_spread;
            self.compare_time(sample, evidence, &mut own);
        }
        if sample.partial || evidence.lost_children {
            evidence.shape = evidence.shape.without_missing();
        }
        if sample.repeats > 1 && self.repeats.total >= WARM_SAMPLES {
            let repeats = sample.repeats as f32;
            evidence.usual_repeats = self.repeats.median.floor();
            evidence.extra_repeats = ln((repeats / self.repeats.p99).max(1.0));
            evidence.repeat_surprise = self.repeats.surprise(repeats);
        }

        let shape = &evidence.shape;
        let surprise = shape.surprise.max(shape.missing.surprise);
        let is_plain = surprise <= UNSEEN_ALLOWANCE && shape.surge == 0.0;
        if is_plain && evidence.extra_repeats == 0.0 && !node.error {
            return own;
        }
        let storm = ramp(evidence.extra_repeats, 0.2, 0.9);
        let allowance = if shape.unseen { UNSEEN_ALLOWANCE } else { KNOWN_ALLOWANCE };
        let rare = ramp(surprise - allowance, 0.0, 3.0);
        own.odd = rare.max(storm).max(ramp(shape.surge, 0.4, 1.5));
        own.failed = ramp(evidence.error_surprise, 1.0, 4.0);
        // A new call is how a deploy looks, and a known shape turning common is a new workload.
        let broken = (shape.missing.surprise > 4.0 || shape.unseen) && shape.added.surprise < 3.0;
        own.outage = own.outage.max(own.failed).max(storm).max(if broken { rare } else { 0.0 });
        own.bad = own.bad.max(own.odd).max(own.failed);
        own
    }

    #[inline(always)]
    fn compare_time(&self, sample: &Sample<'_>, evidence: &mut Evidence, own: &mut Signals) {
        let (node, usual) = (sample.node, &self.self_time);
        let mut self_time = sample.times.self_time;
        evidence.lost_children = evidence.shape.missing.share > EXPECTED_SHARE
            && !node.error
            && self_time > usual.p90
            && evidence.duration_z.abs() < 3.0;
        if evidence.lost_children || (sample.partial && self.known_children() > 0) {
            // An absent child's time passes for self time, so only a long duration counts.
            let overrun = milliseconds(node.duration) - self.summary.long_duration;
            self_time = self_time.min(usual.median + overrun.max(0.0));
        }
        evidence.self_time = self_time;
        evidence.median = usual.median;
        evidence.p999 = usual.p999;
        evidence.spread = self.summary.spread;
        evidence.excess = (self_time - usual.p90).max(0.0);
        evidence.time_surprise = usual.surprise(self_time);

        let deviation = ln(self_time / usual.median);
        own.deviation = deviation.clamp(-2.0, 8.0);
        if evidence.time_surprise <= SLOW_ALLOWANCE {
            return;
        }
        let rare = ramp(evidence.time_surprise, SLOW_ALLOWANCE, 5.0);
        own.slow = rare * ramp(deviation, 0.2, 1.2);
        own.excess = rare * ramp(deviation, 0.25, 0.9) * noticeable(evidence.excess);
        own.bad = ramp(evidence.time_surprise, 4.0, 6.0) * ramp(deviation, 0.7, 1.6);
        // Under twice the usual time, a change is small enough to learn.
        own.outage = rare * ramp(deviation, 0.7, 1.6);
    }

    fn commit(&mut self, keep: f32) {
        self.self_time.commit(keep);
        self.repeats.commit(keep);
        self.shapes.commit(keep);
        let (new, old) = (std::mem::take(&mut self.pending), self.learned);
        let add = |old: f64, new: f64| old * f64::from(keep) + new;
        let sums = Sums {
            spans: add(old.spans, new.spans),
            errors: add(old.errors, new.errors),
            timed: add(old.timed, new.timed),
            log_duration: add(old.log_duration, new.log_duration),
            log_duration_squared: add(old.log_duration_squared, new.log_duration_squared),
        };
        let mean = sums.log_duration / sums.timed.max(1.0);
        let variance = sums.log_duration_squared / sums.timed.max(1.0) - mean * mean;
        let duration_spread = (variance.max(0.0).sqrt() as f32).max(LEAST_SPREAD);
        self.learned = sums;
        self.summary = Summary {
            samples: sums.spans as f32,
            spread: ln(self.self_time.p90 / self.self_time.median.max(FLOOR_MS)).max(LEAST_SPREAD),
            log_duration: mean as f32,
            duration_spread,
            long_duration: (mean as f32 + 3.0 * duration_spread).exp(),
            error_share: (sums.errors / sums.spans.max(1.0)) as f32,
            error_surprise: surprise(sums.errors as f32, sums.spans as f32),
        };
    }

    fn discard(&mut self) {
        self.self_time.discard();
        self.repeats.discard();
        self.shapes.discard();
        self.pending = Sums::default();
    }

    pub fn known_children(&self) -> usize {
        self.shapes.known_children()
    }

    /// Learns what is pending, unless it is an outage.
    pub fn settle(&mut self) {
        if self.schedule.in_outage() { self.discard() } else { self.commit(1.0) }
    }

    /// The usual and the longest healthy duration in milliseconds, once they are known.
    pub fn durations(&self) -> Option<(f32, f32)> {
        let warm = self.learned.timed >= WARM_SAMPLES.into();
        warm.then(|| (self.summary.log_duration.exp(), self.summary.long_duration))
    }

    /// The data-clock second in which it was last seen.
    pub fn last_seen(&self) -> u64 {
        self.schedule.last_seen()
    }

    /// Heap bytes, beyond its own size.
    pub fn heap_bytes(&self) -> usize {
        self.self_time.heap_bytes() + self.repeats.heap_bytes() + self.shapes.heap_bytes()
    }
}

impl Evidence {
    /// For a span with no baseline.
    pub const NONE: Self = bytemuck::zeroed();

    /// Takes the times as a narrower baseline judged them, if that one is warm.
    pub fn take_times_of(&mut self, narrower: &Self) {
        if narrower.median == 0.0 {
            return;
        }
        let merged = |times: Signals, rest: Signals| Signals {
            odd: rest.odd,
            failed: rest.failed.max(times.failed),
            bad: rest.bad.max(times.bad),
            ..times
        };
        *self = Self {
            shape: self.shape,
            lost_children: self.lost_children,
            usual_repeats: self.usual_repeats,
            extra_repeats: self.extra_repeats,
            repeat_surprise: self.repeat_surprise,
            own: merged(narrower.own, self.own),
            short: merged(narrower.short, self.short),
            long: merged(narrower.long, self.long),
            ..*narrower
        };
    }
}
