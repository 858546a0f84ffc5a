//! Scores recorded requests with the Collector's engine, on the time that the spans tell.
//!
//! Scoring runs on the current rayon pool. `rules` need the Collector's OTTL, so none match here.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::config::Config;
use crate::detect::Judged;
pub use crate::engine::Decision;
use crate::engine::Engine;
use crate::model::Model;
use crate::otlp::{Batch, ScanError, TraceId};

/// Requests that are read ahead. One arrives no later than those that follow it, so a host whose
/// clock is fast cannot move the time, and yet a real gap is crossed at once.
const LOOKAHEAD: usize = 16;
/// Fewer are read ahead once they hold this many spans.
const LOOKAHEAD_SPANS: usize = 1 << 17;
/// Later than any date, and far enough from overflow to add a wait to.
const END_OF_TIME: u64 = u64::MAX / 4 * 3;

/// Counts over a whole input.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Totals {
    /// Spans read.
    pub spans: u64,
    /// Traces decided.
    pub traces: u64,
    /// Spans that a Collector would keep, late ones included.
    pub kept_spans: u64,
    /// Spans that came after their trace was decided, and so are in no [`Decision`].
    pub late_spans: u64,
    /// Dropped traces that a late span caused to be kept.
    pub kept_late: u64,
    /// Spans with no trace id.
    pub unscored_spans: u64,
    /// Spans in requests that ended more than `wait.max` before the time already reached.
    pub out_of_order_spans: u64,
    /// Traces decided early, because of `max_memory_mib`.
    pub early_traces: u64,
    /// Traces that have no [`Decision`] because scoring failed.
    pub failed_traces: u64,
}

impl Totals {
    fn of(engine: &Engine) -> Self {
        let stats = engine.stats();
        let sum = |name, attributes: &[_]| stats.sum(name, attributes) as u64;
        Self {
            spans: sum("spans_in", &[]),
            traces: sum("traces_decided", &[]),
            kept_spans: sum("spans_decided", &[("decision", "kept")]),
            late_spans: sum("spans_late", &[]),
            kept_late: sum("traces_kept_late", &[]),
            unscored_spans: sum("spans_decided", &[("kept_by", "unscored")]),
            out_of_order_spans: 0,
            early_traces: sum("traces_early", &[]),
            failed_traces: sum("traces_decided", &[]) - sum("traces_scored", &[]),
        }
    }
}

/// One pass over requests in the order they were recorded, in bounded memory.
///
/// `view` sees each trace on some worker thread, and `sink` gets the results in the order of the
/// decisions. Results lag behind pushes, so pass the same two to every call.
pub struct Session {
    engine: Engine,
    ahead: VecDeque<(u64, Batch<'static>)>,
    now: u64,
    max_wait: u64,
    out_of_order_spans: u64,
}

impl Session {
    /// A session that knows nothing yet, for a `config` that passed validation.
    pub fn new(config: &Config, model: Arc<Model>) -> Self {
        Self {
            engine: Engine::without_output(config, model),
            ahead: VecDeque::new(),
            now: 0,
            max_wait: config.wait.max.as_nanos() as u64,
            out_of_order_spans: 0,
        }
    }

    /// Takes one `ExportTraceServiceRequest`. A malformed one leaves the session as it was.
    pub fn push<R: Send>(
        &mut self,
        request: &[u8],
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
        sink: &mut impl FnMut(Decision, R),
    ) -> Result<(), ScanError> {
        let batch = Batch::scan(request)?;
        if !batch.is_empty() {
            self.ahead.push_back((batch.latest_end().min(END_OF_TIME), batch.into_owned()));
        }
        let spans_after_first = |ahead: &VecDeque<(_, Batch)>| -> usize {
            ahead.iter().skip(1).map(|(_, batch)| batch.len()).sum()
        };
        while self.ahead.len() > LOOKAHEAD || spans_after_first(&self.ahead) > LOOKAHEAD_SPANS {
            self.admit_next(view, sink);
        }
        Ok(())
    }

    /// Decides all that is left, as if time went on with no more spans.
    pub fn finish<R: Send>(
        mut self,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
        sink: &mut impl FnMut(Decision, R),
    ) -> Totals {
        while !self.ahead.is_empty() {
            self.admit_next(view, sink);
        }
        self.now = u64::MAX;
        self.catch_up(view, sink);
        self.engine.decide(self.now, view, sink);
        Totals { out_of_order_spans: self.out_of_order_spans, ..Totals::of(&self.engine) }
    }

    fn admit_next<R: Send>(
        &mut self,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
        sink: &mut impl FnMut(Decision, R),
    ) {
        let Some((sent, batch)) = self.ahead.pop_front() else { return };
        if sent > self.now {
            let following = self.ahead.iter().map(|next| next.0).filter(|&next| next >= self.now);
            self.now = following.fold(sent, u64::min);
        } else if self.now - sent > self.max_wait {
            self.out_of_order_spans += batch.len() as u64;
        }
        self.catch_up(view, sink);
        admit(&self.engine, &batch, self.now);
    }

    /// Traces leave the buffer when they fall due, but are scored only once they fill a round.
    fn catch_up<R: Send>(
        &self,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
        sink: &mut impl FnMut(Decision, R),
    ) {
        while self.engine.collect(self.now) {
            self.engine.decide(self.now, view, sink);
        }
    }
}

fn admit(engine: &Engine, batch: &Batch, now: u64) {
    engine.push(b"", batch, &[], now).expect("an engine without output admits every batch");
}

/// Two passes over an input that fits in memory, in any order: learns from all its traces, then
/// judges each against what was learned. `sink` gets them in order of their end.
pub fn score_whole<R: Send>(
    config: &Config,
    model: Arc<Model>,
    requests: impl IntoIterator<Item = impl AsRef<[u8]>>,
    view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
    sink: &mut impl FnMut(Decision, R),
) -> Result<Totals, ScanError> {
    // Nothing is collected before the last request, so neither the wait nor the cap splits a trace.
    let engine = Engine::without_output(config, model);
    for request in requests {
        admit(&engine, &Batch::scan(request.as_ref())?, 0);
    }
    engine.rehearse(END_OF_TIME);
    engine.decide(0, view, sink);
    Ok(Totals::of(&engine))
}
