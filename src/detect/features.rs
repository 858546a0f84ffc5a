//! A span's evidence as the network's input. No feature names an operation or has a unit, which is
//! why one model serves any system. A change here needs a new model file format version.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, f32x16};

use super::FEATURES;
use super::baseline::{Evidence, FLOOR_MS, Signals, milliseconds, noticeable};
use super::chunk::Chunk;
use super::math::{Real, ln, ramp};
use crate::model::LANES;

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

/// Sixteen numbers for each of sixteen nodes: a vector for each node, or for each number.
type Square<S> = [f32x16<S>; LANES];

/// What a node needs to know of its trace.
#[derive(Clone, Copy)]
struct Context {
    per_trace_time: f32,
    log_spans: f32,
    partial: bool,
}

/// Describes chunks, reusing its memory from one to the next.
#[derive(Default)]
pub(super) struct Features {
    contexts: Vec<Context>,
    rows: Vec<[f32; FEATURES]>,
}

impl Features {
    /// A row for each node. Sixteen are made at a time, with a vector's lane for each.
    pub fn describe(&mut self, chunk: &Chunk) -> &[[f32; FEATURES]] {
        self.contexts.clear();
        for (trace, outline) in chunk.traces.iter().zip(&chunk.outlines) {
            let context = Context {
                per_trace_time: 1.0 / milliseconds(chunk.nodes[trace.start].duration),
                log_spans: ln(trace.len().min(1000) as f32),
                partial: outline.partial,
            };
            self.contexts.resize(trace.end, context);
        }
        let padded = chunk.nodes.len().next_multiple_of(LANES).max(self.rows.len());
        self.rows.resize(padded, [0.0; FEATURES]);
        let nodes = chunk.evidence.chunks(LANES).zip(self.contexts.chunks(LANES));
        let rows = self.rows.as_chunks_mut::<LANES>().0;
        dispatch!(Level::new(), simd => {
            let mut inputs = [[f32x16::splat(simd, 0.0); LANES]; 3];
            for ((evidence, contexts), rows) in nodes.zip(rows) {
                for (lane, (evidence, &context)) in evidence.iter().zip(contexts).enumerate() {
                    [inputs[0][lane], inputs[1][lane], inputs[2][lane]] = load(simd, evidence, context);
                }
                let [figures, near, far] = inputs;
                let features = features(transpose(figures), transpose(near), transpose(far));
                for (half, &square) in features.as_chunks().0.iter().enumerate() {
                    for (row, numbers) in rows.iter_mut().zip(transpose(square)) {
                        numbers.store_array(&mut row.as_chunks_mut().0[half]);
                    }
                }
            }
        });
        &self.rows[..chunk.nodes.len()]
    }
}

/// What a node's row is made from: figures of the span and its trace, and then its four [`Signals`].
#[inline(always)]
fn load<S: Simd>(simd: S, evidence: &Evidence, trace: Context) -> [f32x16<S>; 3] {
    let shape = if trace.partial { evidence.shape.without_missing() } else { evidence.shape };
    let figures = [
        evidence.samples,
        evidence.self_time,
        evidence.p999,
        evidence.spread,
        evidence.excess,
        evidence.time_surprise,
        evidence.duration_z,
        evidence.extra_repeats,
        evidence.repeat_surprise,
        evidence.error_surprise,
        trace.per_trace_time,
        trace.log_spans,
        shape.surprise,
        shape.missing.surprise,
        shape.added.surprise,
        shape.surge,
    ];
    // A span's own weight says nothing, which leaves its lane free.
    let own = Signals { weight: trace.partial.into(), ..evidence.own };
    let figures = f32x16::load_array(simd, figures);
    [figures, join(simd, own, evidence.short), join(simd, evidence.long, evidence.service)]
}

#[inline(always)]
fn join<S: Simd>(simd: S, low: Signals, high: Signals) -> f32x16<S> {
    f32x8::load_array(simd, low.to_array()).combine(f32x8::load_array(simd, high.to_array()))
}

#[inline(always)]
fn part<S: Simd>(square: Square<S>) -> (Signals<f32x16<S>>, Signals<f32x16<S>>) {
    let halves = square.as_chunks().0;
    (Signals::from_array(halves[0]), Signals::from_array(halves[1]))
}

#[inline(always)]
fn features<S: Simd>(figures: Square<S>, near: Square<S>, far: Square<S>) -> [f32x16<S>; FEATURES] {
    let [samples, self_time, p999, spread, excess, time_surprise, duration_z, rest @ ..] = figures;
    let [extra_repeats, repeat_surprise, error_surprise, per_trace_time, log_spans, rest @ ..] =
        rest;
    let [odd_shape, missing, added, surge] = rest;
    let ((own, short), (long, service)) = (part(near), part(far));
    let partial = own.weight;
    // A few percent more is never noticeable, however long the span.
    let sizeable = ramp(own.deviation, 0.25, 0.9);
    // Among a hundred spans, one with a one-in-a-hundred delay is to be expected.
    let rare_in_trace = ramp(time_surprise - log_spans, 1.5, 6.0);
    let share = (excess * per_trace_time).min(1.0);
    // Ten times nothing is nothing: a delay must be felt by itself, or in its trace.
    let felt = own.slow * (excess / FELT_MS).max(share / FELT_SHARE).min(1.0);
    let beyond_pauses = (self_time / p999.max(FLOOR_MS)).within(1.0, 100.0);
    let (late, odd) = (own.excess.min(6.0), own.odd * (1.0 - partial));
    let spreads = own.deviation / spread.max(f32::EPSILON);
    let overrun = ln(duration_z.abs() + 1.0).copysign(duration_z);
    [
        // Position
        ln(samples.min(2000.0) + 1.0) * 0.125,
        log_spans * 0.2,
        partial,
        // Latency
        own.deviation * 0.4,
        ln(spreads.abs() + 1.0).copysign(spreads) * 0.6,
        rare_in_trace * 2.0,
        share * own.slow,
        late * rare_in_trace,
        noticeable(self_time - p999).min(8.0) * sizeable * 0.5,
        ln(beyond_pauses) * late * 0.125,
        late * 0.5,
        overrun.max(0.0) * 0.6,
        // Structure
        (-overrun).max(0.0) * missing * PER_NAT * 0.6,
        odd_shape * PER_NAT,
        missing * PER_NAT,
        added * PER_NAT,
        surge.min(3.0),
        extra_repeats.min(3.0) * repeat_surprise * PER_NAT * 1.5,
        // Errors
        error_surprise * PER_NAT,
        // The span's own evidence times its call's recent record
        felt * short.slow * 4.0,
        felt * long.slow * 4.0,
        (late * short.excess).sqrt(),
        (late * long.excess).sqrt(),
        late * long.slow.sqrt(),
        late * long.bad,
        (odd * (short.odd + long.odd)).sqrt() * 2.0,
        (own.failed * (short.failed + long.failed)).sqrt() * 2.0,
        // The record alone. It is capped, so that it can raise a clean trace's rank but cannot
        // flag it.
        long.troubled(long.bad) * ramp(short.bad, 0.1, 0.4) * 2.0,
        long.troubled(long.slow) * ramp(short.slow, 0.1, 0.4) * 2.0,
        // The service's recent record
        late * service.slow * 2.0,
        (late * service.excess).sqrt() * 2.0,
        service.troubled(service.bad) * 2.0,
    ]
}

/// Swaps rows and columns.
#[inline(always)]
fn transpose<S: Simd>(square: Square<S>) -> Square<S> {
    riffle(riffle(riffle(riffle(square))))
}

#[inline(always)]
fn riffle<S: Simd>(rows: Square<S>) -> Square<S> {
    let mut riffled = rows;
    for at in 0..LANES / 2 {
        (riffled[2 * at], riffled[2 * at + 1]) = rows[at].interleave(rows[at + LANES / 2]);
    }
    riffled
}
