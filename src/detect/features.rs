//! A span's evidence as the network's input. No feature names an operation or has a unit, which is
//! why one model serves any system. A change here needs a new model file format version.

use std::ops::Range;

use super::FEATURES;
use super::baseline::{FLOOR_MS, milliseconds, noticeable};
use super::judged::Judged;
use super::math::{ln, ramp, squash};

/// The features by what they describe, as columns of a row.
pub const FEATURE_GROUPS: [(&str, Range<usize>); 6] = [
    ("position", 0..3),
    ("latency", 3..12),
    ("structure", 12..18),
    ("errors", 18..19),
    ("recent-call", 19..29),
    ("recent-service", 29..32),
];

/// Surprises run from 0 to 10 nats; this brings them near the other features' size.
const PER_NAT: f32 = 0.25;
/// A delay counts in full from this many milliseconds, or from this share of its trace.
const FELT_MS: f32 = 40.0;
const FELT_SHARE: f32 = 0.4;

/// Writes a row for each node.
pub(super) fn describe(trace: &Judged<'_>, rows: &mut Vec<[f32; FEATURES]>) {
    let per_trace_time = 1.0 / milliseconds(trace.nodes[0].duration);
    let log_spans = ln(trace.nodes.len().min(1000) as f32);
    rows.clear();
    rows.extend(trace.nodes.iter().enumerate().map(|(index, node)| {
        let evidence = trace.evidence(index);
        let (own, short, long) = (&evidence.own, &evidence.short, &evidence.long);
        let shape = if trace.partial { evidence.shape.without_missing() } else { evidence.shape };
        // A few percent more is never noticeable, however long the span.
        let sizeable = ramp(own.deviation, 0.25, 0.9);
        // Among a hundred spans, one with a one-in-a-hundred delay is to be expected.
        let rare_in_trace = ramp(evidence.time_surprise - log_spans, 1.5, 6.0);
        let share = (evidence.excess * per_trace_time).min(1.0);
        // Ten times nothing is nothing: a delay must be felt by itself, or in its trace.
        let felt = own.slow * (evidence.excess / FELT_MS).max(share / FELT_SHARE).min(1.0);
        let beyond_p99 = (evidence.self_time / evidence.p99.max(FLOOR_MS)).clamp(1.0, 100.0);
        let (late, odd) = (own.excess.min(6.0), if trace.partial { 0.0 } else { own.odd });
        [
            // Position
            ln(1.0 + evidence.samples.min(2000.0)) * 0.125,
            log_spans * 0.2,
            f32::from(trace.partial),
            // Latency
            own.deviation * 0.4,
            squash(own.deviation / evidence.spread.max(f32::EPSILON)) * 0.6,
            rare_in_trace * 2.0,
            share * own.slow,
            late * rare_in_trace,
            noticeable(evidence.self_time - evidence.p99).min(8.0) * sizeable * 0.5,
            ln(beyond_p99) * late * 0.125,
            late * 0.5,
            squash(evidence.duration_z.max(0.0)) * 0.6,
            // Structure
            squash(-evidence.duration_z.min(0.0)) * shape.missing.surprise * PER_NAT * 0.6,
            shape.surprise * PER_NAT,
            shape.missing.surprise * PER_NAT,
            shape.added.surprise * PER_NAT,
            shape.surge.min(3.0),
            evidence.extra_repeats.min(3.0) * evidence.repeat_surprise * PER_NAT * 1.5,
            // Errors
            evidence.error_surprise * PER_NAT,
            // The span's own evidence times its call's recent record
            felt * short.slow * 4.0,
            felt * long.slow * 4.0,
            (late * short.excess).sqrt(),
            (late * long.excess).sqrt(),
            late * long.slow.sqrt(),
            late * long.bad,
            (odd * (short.odd + long.odd)).sqrt() * 2.0,
            (own.failed * (short.failed + long.failed)).sqrt() * 2.0,
            // The record alone. It is capped, so that it can raise a clean trace's rank but
            // cannot flag it.
            long.troubled(long.bad) * ramp(short.bad, 0.1, 0.4) * 2.0,
            long.troubled(long.slow) * ramp(short.slow, 0.1, 0.4) * 2.0,
            // The service's recent record
            late * evidence.service.slow * 2.0,
            (late * evidence.service.excess).sqrt() * 2.0,
            evidence.service.troubled(evidence.service.bad) * 2.0,
        ]
    }));
}
