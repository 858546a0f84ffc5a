//! Judges a span that arrives after its trace was decided, and so has no graph around it.

use super::Detector;
use super::baseline::{Evidence, LATE, Sample, milliseconds};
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
        let (room, second) = (self.has_room(), self.clock.second());
        let id = self.operations.resolve(span, room, &self.model);
        self.operations.all[id as usize].place.last_seen = second;
        let operation = self.operations.get(id);
        let duration = span.duration().filter(|_| id != OVERFLOW)?;

        // Long spans are the ones that come late, so late ones have a baseline of their own.
        let late = self.baselines.resolve(LATE, operation, room);
        let calls = late.into_iter().chain(self.baselines.any_call_to(operation.key()));
        let known = calls.filter_map(|call| self.baselines.call(call).durations());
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
            let learn = self.learning;
            let sample =
                Sample { node: &node, shape: 0, repeats: 0, partial: false, second, learn };
            let (shard, mut unused) = (call.shard as usize, Evidence::NONE);
            self.baselines.shards[shard].observe(call, &sample, std::iter::empty(), &mut unused);
        }
        outlier
    }
}
