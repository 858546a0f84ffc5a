//! A span's evidence as the network's input. No feature names an operation or has a unit, which is
//! why one model serves any system. A change here needs a new model file format version.

use std::ops::Range;

use super::FEATURES;
use super::baseline::{FLOOR_MS, milliseconds, noticeable};
use super::judged::Judged;
use super::math::{ln, ramp};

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
    rows.resize(trace.nodes.len(), [0.0; FEATURES]);
    for (index, row) in rows.iter_mut().enumerate() {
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
        let beyond_pauses = (evidence.self_time / evidence.p999.max(FLOOR_MS)).clamp(1.0, 100.0);
        let (late, odd) = (own.excess.min(6.0), if trace.partial { 0.0 } else { own.odd });
        let spreads = own.deviation / evidence.spread.max(f32::EPSILON);
        // Side by side, so that each four take one vector instruction a step.
        let [log_samples, log_spreads, log_beyond_pauses, log_duration_z] = [
            1.0 + evidence.samples.min(2000.0),
            1.0 + spreads.abs(),
            beyond_pauses,
            1.0 + evidence.duration_z.abs(),
        ]
        .map(ln);
        let [with_short, with_long, with_service, lasting_odd] = [
            late * short.excess,
            late * long.excess,
            late * evidence.service.excess,
            odd * (short.odd + long.odd),
        ]
        .map(f32::sqrt);
        let overrun = log_duration_z.copysign(evidence.duration_z);
        *row = [
            // Position
            log_samples * 0.125,
            log_spans * 0.2,
            f32::from(trace.partial),
            // Latency
            own.deviation * 0.4,
            log_spreads.copysign(spreads) * 0.6,
            rare_in_trace * 2.0,
            share * own.slow,
            late * rare_in_trace,
            noticeable(evidence.self_time - evidence.p999).min(8.0) * sizeable * 0.5,
            log_beyond_pauses * late * 0.125,
            late * 0.5,
            overrun.max(0.0) * 0.6,
            // Structure
            (-overrun).max(0.0) * shape.missing.surprise * PER_NAT * 0.6,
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
            with_short,
            with_long,
            late * long.slow.sqrt(),
            late * long.bad,
            lasting_odd * 2.0,
            (own.failed * (short.failed + long.failed)).sqrt() * 2.0,
            // The record alone. It is capped, so that it can raise a clean trace's rank but
            // cannot flag it.
            long.troubled(long.bad) * ramp(short.bad, 0.1, 0.4) * 2.0,
            long.troubled(long.slow) * ramp(short.slow, 0.1, 0.4) * 2.0,
            // The service's recent record
            late * evidence.service.slow * 2.0,
            with_service * 2.0,
            evidence.service.troubled(evidence.service.bad) * 2.0,
        ];
    }
}
