//! A span's evidence as the network's input. No feature names an operation or has a unit, which is
//! why one model serves any system. A change here needs a new model file format version.

use std::ops::Range;

use super::FEATURES;
use super::baseline::{milliseconds, noticeable};
use super::judged::Judged;
use super::math::{ln, squash};

/// The features by what they describe, as columns of a row.
pub const FEATURE_GROUPS: [(&str, Range<usize>); 7] = [
    ("position", 0..3),
    ("latency", 3..12),
    ("structure", 12..18),
    ("errors", 18..19),
    ("recent latency", 19..27),
    ("recent structure and errors", 27..30),
    ("recent service", 30..32),
];

/// Surprises run from 0 to 10 nats; this brings them near the other features' size.
const PER_NAT: f32 = 0.25;

/// Writes a row for each node.
pub(super) fn describe(trace: &Judged<'_>, rows: &mut Vec<[f32; FEATURES]>) {
    let per_trace_time = 1.0 / milliseconds(trace.nodes[0].duration);
    rows.clear();
    rows.extend(trace.nodes.iter().enumerate().map(|(index, node)| {
        let evidence = trace.evidence(index);
        let (own, short, long) = (&evidence.own, &evidence.short, &evidence.long);
        let shape = if trace.partial { evidence.shape.without_missing() } else { evidence.shape };
        let timed = evidence.median > 0.0;
        let if_timed = |value: f32| if timed { value } else { 0.0 };
        [
            // Position
            ln(1.0 + evidence.samples.min(2000.0)) * 0.125,
            f32::from(trace.callee(index).is_some()),
            f32::from(trace.partial),
            // Latency
            own.deviation * 0.4,
            if_timed(squash(own.deviation / evidence.spread) * 0.6),
            evidence.time_surprise * PER_NAT,
            (evidence.excess * per_trace_time).min(1.0),
            noticeable(evidence.excess).min(8.0) * 0.5,
            if_timed(
                ln((evidence.self_time / evidence.p99).clamp(1.0, 100.0))
                    * own.excess.min(4.0)
                    * 0.125,
            ),
            noticeable(evidence.self_time - evidence.p99).min(8.0) * 0.5,
            own.excess.min(8.0) * 0.5,
            squash(evidence.duration_z.max(0.0)) * 0.6,
            // Structure
            squash(-evidence.duration_z.min(0.0)) * shape.missing.surprise * PER_NAT * 0.6,
            shape.surprise * PER_NAT,
            shape.missing.surprise * PER_NAT,
            shape.added.surprise * PER_NAT,
            shape.surge.min(4.0),
            evidence.extra_repeats.min(4.0) * evidence.repeat_surprise * 0.125,
            // Errors
            evidence.error_surprise * PER_NAT,
            // Recent latency
            short.slow * 2.0,
            short.excess,
            long.slow * 2.0,
            long.deviation * 0.5,
            long.excess,
            own.excess * long.slow.sqrt(),
            // A slow span on a call that has been slow: the product is hard for a small network.
            own.slow * short.slow * 4.0,
            (own.excess * long.excess).sqrt(),
            // Recent structure and errors
            if trace.partial { 0.0 } else { (short.odd + long.odd) * 2.0 },
            if trace.partial { 0.0 } else { (own.odd * long.odd).sqrt() * 2.0 },
            (own.failed * (short.failed + long.failed)).sqrt() * 2.0,
            // Recent service
            evidence.service.slow * 4.0,
            evidence.service.excess * 2.0,
        ]
    }));
}
