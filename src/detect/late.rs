//! Judges a span that arrives after its trace was decided, and so has no graph around it.

use super::Detector;
use super::baseline::{Evidence, LATE, Sample, Times, milliseconds};
use super::finding::{Finding, Reason, time};
use super::math::ln;
use super::operations::OVERFLOW;
use crate::graph::Node;
use crate::model::squash;
use crate::span::Span;

/// With nothing else to go by, a span must pass its longest healthy duration this many times over,
/// and by this many milliseconds.
const OUTLIER_FACTOR: f32 = 3.0;
const OUTLIER_MS: f32 = 100.0;

impl Detector {
    /// Learns from a late span. Returns a score and a finding if it is an outlier by itself.
    pub fn judge_late(&mut self, span: &Span<'_>) -> Option<(f32, Finding)> {
        let history = &mut self.history;
        let (room, second) = (history.has_room(self.operations.get_mut()), history.clock.second());
        let id = history.resolve(span, &self.operations, &self.model);
        history.places[id as usize].last_seen = second;
        let (operations, baselines) = (self.operations.get_mut(), &mut history.baselines);
        let operation = operations.get(id);
        let duration = span.duration().filter(|_| id != OVERFLOW)?;

        // Long spans are the ones that come late, so late ones have a baseline of their own.
        let late = baselines.resolve(LATE, id, operations, room);
        let calls = late.into_iter().chain(baselines.any_call_to(operation.key()));
        let known = calls.filter_map(|call| baselines.call(call).durations());
        let longest = known.max_by(|a, b| a.1.total_cmp(&b.1));

        let node = Node {
            span_id: span.id,
            duration,
            self_time: duration,
            timed: true,
            ..Node::default()
        };
        let took = milliseconds(duration);
        let outlier = longest.and_then(|(usual, longest)| {
            let bound = (longest * OUTLIER_FACTOR).max(longest + OUTLIER_MS);
            (took > bound).then(|| {
                let text = format!("{operation} took {}; usually {}", time(took), time(usual));
                (
                    squash(1.0 + ln(took / bound)),
                    Finding::new(Reason::Latency, &node, operation, text),
                )
            })
        });
        if let Some(call) = late {
            let (times, learn, mut unused) = (Times::of(&node), history.learning, Evidence::NONE);
            let sample =
                Sample { node: &node, times, shape: 0, repeats: 0, partial: false, second, learn };
            baselines.observe(call, &sample, std::iter::empty(), &mut unused);
        }
        outlier
    }
}
