//! Judges traces against baselines that it learns from the same traces.
//!
//! Each worker takes a few traces at a time. It builds their graphs, waits its turn to compare them
//! with the baselines and teach those, and then runs the network. Turns go in the order of the
//! traces, so the result is that of one trace at a time.

mod baseline;
mod chunk;
mod clock;
mod desk;
mod features;
mod finding;
mod fold;
mod history;
mod judged;
mod late;
mod math;
mod operations;
mod place;
mod rivals;
mod saved;
mod turns;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::RwLock;
use rayon::prelude::*;

use self::baseline::Baselines;
use self::clock::DataClock;
use self::desk::Desk;
pub use self::features::FEATURE_GROUPS;
pub use self::finding::{Finding, Reason};
use self::history::History;
pub use self::judged::{Judged, Verdict};
pub use self::operations::Operation;
use self::operations::Operations;
pub use self::place::UsualTops;
pub use self::saved::RestoreError;
use self::turns::Turns;
pub use crate::model::FEATURES;
use crate::model::Model;
use crate::span::Trace;

/// Traces between two sweeps for calls that are no longer made.
const SWEEP_EVERY: u64 = 1 << 14;
/// Data-clock seconds for which an unused call is kept; far fewer when memory is short.
const KEPT_UNUSED: u64 = 8 * 24 * 3600;
const KEPT_UNUSED_WHEN_FULL: u64 = 600;
/// Traces over which warm-up progress is averaged.
const WARM_UP_WINDOW: u64 = 200;

/// One tenant's baselines and data clock.
#[derive(Debug)]
pub struct Detector {
    model: Arc<Model>,
    operations: RwLock<Operations>,
    history: History,
    traces_seen: u64,
    warm_up: f32,
}

impl Detector {
    /// A detector that knows nothing yet.
    pub fn new(model: Arc<Model>) -> Self {
        let (operations, places) = Operations::with_places(Vec::new(), &model);
        Self {
            model,
            operations: operations.into(),
            history: History::new(Baselines::default(), places, DataClock::default()),
            traces_seen: 0,
            warm_up: 0.0,
        }
    }

    /// Judges the traces in order and learns from them, on the current rayon pool. Neither the
    /// pool's size nor the way traces are split over calls changes a result.
    ///
    /// `view` gets each trace's index and judgement, on any thread; its results come back in order.
    /// It must not use the pool itself.
    pub fn judge<T: Trace, R: Send>(
        &mut self,
        traces: &[T],
        view: impl Fn(usize, &Judged<'_>) -> R + Sync,
    ) -> Vec<R> {
        let mut results = Vec::with_capacity(traces.len());
        while results.len() < traces.len() {
            let (done, until_sweep) = (results.len(), SWEEP_EVERY - self.traces_seen % SWEEP_EVERY);
            let stretch = &traces[done..traces.len().min(done + until_sweep as usize)];
            let view = |at, judged: &Judged<'_>| (judged.warm, view(done + at, judged));
            for (warm, result) in self.share_out(stretch, view) {
                self.traces_seen += 1;
                let window = self.traces_seen.min(WARM_UP_WINDOW) as f32;
                self.warm_up += (f32::from(warm) - self.warm_up) / window;
                results.push(result);
            }
            if self.traces_seen.is_multiple_of(SWEEP_EVERY) && self.history.learning {
                self.sweep();
            }
        }
        results
    }

    fn share_out<T: Trace, R: Send, V: Fn(usize, &Judged<'_>) -> R + Sync>(
        &mut self,
        traces: &[T],
        view: V,
    ) -> impl Iterator<Item = R> + use<T, R, V> {
        let (operations, model) = (&self.operations, &*self.model);
        let chunks = chunk::divide(traces, rayon::current_num_threads());
        let (turns, taken) = (Turns::new(&mut self.history), AtomicUsize::new(0));
        let work = |desk: &mut Desk| {
            let mut done = Vec::new();
            loop {
                let number = taken.fetch_add(1, Ordering::Relaxed);
                let Some(range) = chunks.get(number) else { return done };
                let ticket = turns.ticket(number);
                let (chunk, traces) = (&mut desk.chunk, &traces[range.clone()]);
                chunk.fill(traces);
                ticket.in_turn(|history| history.observe(traces, chunk, operations, model));
                let operations = operations.read();
                let judged = range.clone().zip(desk.judge(&operations, model));
                done.push((number, Vec::from_iter(judged.map(|(at, it)| view(at, &it)))));
            }
        };
        let workers = rayon::current_num_threads().min(chunks.len());
        let mut done = if workers <= 1 {
            Desk::with(work)
        } else {
            let workers = (0..workers).into_par_iter().with_max_len(1);
            workers.flat_map_iter(|_| Desk::with(work)).collect()
        };
        done.sort_by_key(|(number, _)| *number);
        done.into_iter().flat_map(|(_, results)| results)
    }

    /// Forgets the operations and calls that are no longer made.
    fn sweep(&mut self) {
        let (history, operations) = (&mut self.history, self.operations.get_mut());
        let unused = if history.has_room(operations) { KEPT_UNUSED } else { KEPT_UNUSED_WHEN_FULL };
        let since = history.clock.second().saturating_sub(unused);
        let any_stale = history.places[1..].iter().any(|place| place.last_seen < since);
        if any_stale {
            let all = operations.all.drain(..).zip(history.places.drain(..)).skip(1);
            let fresh = all.filter(|(_, place)| place.last_seen >= since).collect();
            (*operations, history.places) = Operations::with_places(fresh, &self.model);
        }
        history.baselines.retain(since, operations, any_stale);
    }

    /// The operations that its traces usually start with, so far.
    pub fn usual_tops(&self) -> UsualTops {
        let operations = self.operations.read();
        let placed = operations.all.iter().zip(&self.history.places);
        UsualTops(
            placed.filter(|(_, place)| place.is_usual_top()).map(|(it, _)| it.key()).collect(),
        )
    }

    /// Stops learning, so that the traces seen so far can be judged again against all of them.
    pub fn rewind(&mut self) {
        self.history.baselines.settle();
        self.history.clock.restart();
        self.history.learning = false;
    }

    /// Once [`Detector::bytes`] nears this, new operations and calls are not learned.
    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.history.memory_limit = bytes;
    }

    /// The memory that the baselines take.
    pub fn bytes(&self) -> usize {
        self.history.bytes(&self.operations.read())
    }

    /// From 0 to 1: the share of recent traces that had enough history to be judged.
    pub fn warm_up(&self) -> f32 {
        self.warm_up
    }
}
