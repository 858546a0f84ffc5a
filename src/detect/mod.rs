//! Judges traces against baselines that it learns from the same traces.
//!
//! Traces go through in rounds of four steps. Graphs are built side by side; one thread then names
//! what is new and keeps the clock; baselines are read and updated side by side by service, each in
//! trace order; and the network scores side by side. So the result is that of one trace at a time.

mod baseline;
mod chunk;
mod clock;
mod features;
mod finding;
mod fold;
mod judged;
mod late;
mod math;
mod operations;
mod register;
mod rivals;
mod saved;

use std::sync::Arc;

use rayon::prelude::*;

use self::baseline::{Baselines, Evidence, SHARDS, Sample, Shard};
use self::chunk::Chunk;
use self::clock::DataClock;
pub use self::features::FEATURE_GROUPS;
pub use self::finding::{Finding, Reason};
use self::judged::Desk;
pub use self::judged::{Judged, Verdict};
pub use self::operations::Operation;
use self::operations::Operations;
pub use self::saved::RestoreError;
use crate::graph::Builder;
pub use crate::model::FEATURES;
use crate::model::Model;
use crate::span::Trace;

/// Traces in one job: enough to pay for handing it out, few enough to stay in cache.
const CHUNK_TRACES: usize = 32;
const CHUNKS_PER_WORKER: usize = 4;
/// Traces between two sweeps for calls that are no longer made.
const SWEEP_EVERY: u64 = 1 << 14;
/// Data-clock seconds for which an unused call is kept; far fewer when memory is short.
const KEPT_UNUSED: u64 = 8 * 24 * 3600;
const KEPT_UNUSED_WHEN_FULL: u64 = 600;
/// Traces over which warm-up progress is averaged.
const WARM_UP_WINDOW: u64 = 200;
const DEFAULT_MEMORY_LIMIT: usize = 128 << 20;

/// One tenant's baselines and data clock.
#[derive(Debug)]
pub struct Detector {
    model: Arc<Model>,
    operations: Operations,
    baselines: Baselines,
    clock: DataClock,
    traces_seen: u64,
    warm_up: f32,
    learning: bool,
    memory_limit: usize,
}

/// A node that a shard has to observe.
#[derive(Debug, Clone, Copy)]
struct Visit {
    chunk: u16,
    trace: u16,
    node: u32,
}

/// One shard's work in a round, in trace order.
#[derive(Debug, Default)]
struct Ledger {
    visits: Vec<Visit>,
    evidence: Vec<Evidence>,
}

impl Detector {
    /// A detector that knows nothing yet.
    pub fn new(model: Arc<Model>) -> Self {
        Self {
            operations: Operations::new(Vec::new(), &model),
            model,
            baselines: Baselines::default(),
            clock: DataClock::default(),
            traces_seen: 0,
            warm_up: 0.0,
            learning: true,
            memory_limit: DEFAULT_MEMORY_LIMIT,
        }
    }

    /// Judges the traces in order and learns from them, on the current rayon pool. Neither the
    /// pool's size nor the way traces are split over calls changes a result.
    ///
    /// `view` gets each trace's index and judgement, on any thread; its results come back in order.
    pub fn judge<T: Trace, R: Send>(
        &mut self,
        traces: &[T],
        view: impl Fn(usize, &Judged<'_>) -> R + Sync,
    ) -> Vec<R> {
        let most_chunks = (rayon::current_num_threads() * CHUNKS_PER_WORKER).min(u16::MAX.into());
        let mut chunks: Vec<Chunk> = Vec::new();
        let mut desks: Vec<Desk> = Vec::new();
        let mut ledgers: [Ledger; SHARDS] = Default::default();
        let mut results = Vec::with_capacity(traces.len());
        while results.len() < traces.len() {
            let (done, until_sweep) = (results.len(), SWEEP_EVERY - self.traces_seen % SWEEP_EVERY);
            let length = (most_chunks * CHUNK_TRACES).min(until_sweep as usize);
            let round = &traces[done..traces.len().min(done + length)];
            chunks.resize_with(round.len().div_ceil(CHUNK_TRACES), Chunk::default);
            desks.resize_with(chunks.len(), Desk::default);

            (chunks.par_iter_mut().zip(round.par_chunks(CHUNK_TRACES)))
                .for_each(|(chunk, traces)| chunk.fill(traces, &self.operations, &self.baselines));
            self.register(round, &mut chunks, &mut ledgers);
            self.observe(&chunks, &mut ledgers);
            let viewed: Vec<Vec<(bool, R)>> = (chunks.par_iter().zip(&mut desks).enumerate())
                .map(|(at, (chunk, desk))| {
                    let numbered = (done + at * CHUNK_TRACES..).zip(&chunk.outlines);
                    let judge_one = |(index, outline)| {
                        let judged = desk.judge(self, chunk, outline, &ledgers);
                        (judged.is_warm(), view(index, &judged))
                    };
                    numbered.map(judge_one).collect()
                })
                .collect();

            for (warm, result) in viewed.into_iter().flatten() {
                self.traces_seen += 1;
                let window = self.traces_seen.min(WARM_UP_WINDOW) as f32;
                self.warm_up += (f32::from(warm) - self.warm_up) / window;
                results.push(result);
            }
            if self.traces_seen.is_multiple_of(SWEEP_EVERY) && self.learning {
                self.sweep();
            }
        }
        results
    }

    fn observe(&mut self, chunks: &[Chunk], ledgers: &mut [Ledger; SHARDS]) {
        let learn = self.learning;
        let observe_shard = |(shard, ledger): (&mut Shard, &mut Ledger)| {
            ledger.evidence.clear();
            ledger.evidence.reserve(ledger.visits.len());
            for visit in ledger.visits.drain(..) {
                let chunk = &chunks[usize::from(visit.chunk)];
                let outline = &chunk.outlines[usize::from(visit.trace)];
                let (node, tie) =
                    (&chunk.nodes[visit.node as usize], &chunk.ties[visit.node as usize]);
                let (partial, second) = (outline.partial, outline.second);
                let sample =
                    Sample { node, shape: tie.shape, repeats: tie.repeats, partial, second, learn };
                let children =
                    (node.children().map(|child| &chunk.ties[outline.nodes.start + child]))
                        .filter_map(|child| (child.repeats > 0).then_some(child.key));
                let evidence = ledger.evidence.push_mut(Evidence::NONE);
                if let Some(call) = tie.call {
                    shard.observe(call, &sample, children, evidence);
                }
            }
        };
        let work = self.baselines.shards.iter_mut().zip(ledgers);
        if chunks.len() == 1 {
            work.for_each(observe_shard);
        } else {
            work.collect::<Vec<_>>().into_par_iter().with_max_len(1).for_each(observe_shard);
        }
    }

    /// Forgets the operations and calls that are no longer made.
    fn sweep(&mut self) {
        let unused = if self.has_room() { KEPT_UNUSED } else { KEPT_UNUSED_WHEN_FULL };
        let since = self.clock.second().saturating_sub(unused);
        self.operations.retain(|operation| operation.place.last_seen >= since, &self.model);
        self.baselines.retain(since);
    }

    /// Whether a trace with no root has at its top an operation that is usually there, so that
    /// waiting for a root is pointless.
    pub fn has_usual_top(&self, trace: &impl Trace) -> bool {
        let spans: Vec<_> = trace.spans().collect();
        let mut nodes = Vec::new();
        Builder::default().build(&spans, &mut nodes);
        let found = |top: u32| self.operations.find(&spans[top as usize], &mut String::new());
        let top = nodes.first().and_then(|top| found(top.span));
        top.is_some_and(|top| self.operations.get(top).place.is_usual_top())
    }

    /// Stops learning, so that the traces seen so far can be judged again against all of them.
    pub fn rewind(&mut self) {
        self.baselines.settle();
        self.clock.restart();
        self.learning = false;
    }

    /// Once [`Detector::bytes`] nears this, new operations and calls are not learned.
    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.memory_limit = bytes;
    }

    /// The memory that the baselines take.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.operations.bytes() + self.baselines.bytes()
    }

    /// From 0 to 1: the share of recent traces that had enough history to be judged.
    pub fn warm_up(&self) -> f32 {
        self.warm_up
    }

    /// The tables grow by doubling, so the last third of the limit is kept for that.
    fn has_room(&self) -> bool {
        self.bytes() < self.memory_limit / 3 * 2
    }
}
