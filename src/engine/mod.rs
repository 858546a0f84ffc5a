//! Joins the stages. It owns no thread and reads no clock: `now`, in nanoseconds from any fixed
//! moment, is an argument.
//!
//! Senders, one decider and consumers may call it at once. They share one lock, which is not held
//! while a request is scanned, a trace is scored or output is encoded.

mod saved;
mod score;
mod store;
mod tenants;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::saved::RestoreError;
pub use self::score::guarded;
use self::score::{Assessment, Scorer};
use self::store::{Fate, Store};
pub use self::tenants::MAX_TENANTS;
use crate::buffer::{Due, Round};
use crate::config::{Config, FrontEnd, Mode};
use crate::detect::{Finding, Judged, Verdict};
use crate::memory::Budget;
use crate::model::Model;
use crate::otlp::{Batch, TraceId};
use crate::output::{Outcome, Output, Packing, Route, Stamp};
use crate::policy::KeptBy;
use crate::stats::{Loss, Stats};

/// Why a batch was not admitted. None of its spans were.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// There is no room now; the batch may be sent again.
    #[error("max_memory_mib is reached: the exporters or the scoring are behind")]
    Full,
    /// There never will be room.
    #[error("the batch alone needs over half of max_memory_mib")]
    TooLarge,
    /// Its tenant is new, and [`MAX_TENANTS`] are active.
    #[error("metadata_keys: more than {MAX_TENANTS} combinations are in use")]
    TooManyTenants,
    /// The engine was closed.
    #[error("shutting down")]
    Closed,
    /// The caller's mistake.
    #[error("rule matches must number one for each span, and name rules that exist")]
    BadRuleMatches,
}

/// Which spans leave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Routing {
    /// All, by the kept route.
    Annotate,
    /// Kept ones. Only here do they stand for others, so only here is `th` raised.
    KeptOnly,
    KeptAndDropped,
    /// None: the caller wants only decisions.
    Nothing,
}

impl Routing {
    fn route(self, kept: bool) -> Option<Route> {
        match (self, kept) {
            (Self::Nothing, _) | (Self::KeptOnly, false) => None,
            (Self::KeptAndDropped, false) => Some(Route::Dropped),
            _ => Some(Route::Kept),
        }
    }
}

/// What was decided about a scored trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    /// Its id.
    pub trace_id: TraceId,
    /// The spans that it had when it was decided.
    pub spans: usize,
    /// What the detector made of it.
    pub verdict: Verdict,
    /// Whether it was judged, not muted, and scored `min_score` or more.
    pub anomalous: bool,
    /// The culprit, if it is anomalous.
    pub finding: Option<Finding>,
    /// Why it is kept.
    pub kept_by: KeptBy,
    /// Whether it is kept.
    pub kept: bool,
}

struct Decider {
    scorer: Scorer,
    round: Round,
}

/// Buffers, scores, samples and stamps.
pub struct Engine {
    routing: Routing,
    rules: usize,
    kept_by_labels: Vec<String>,
    /// Taken before `store` by whoever needs both.
    decider: Mutex<Decider>,
    store: Mutex<Store>,
}

impl Engine {
    /// An engine for a `config` that passed validation.
    pub fn new(config: &Config, front_end: FrontEnd, model: Arc<Model>) -> Self {
        let routing = match (front_end, config.mode) {
            (FrontEnd::Processor, None | Some(Mode::Annotate)) => Routing::Annotate,
            (FrontEnd::Processor | FrontEnd::KeptOnly, _) => Routing::KeptOnly,
            (FrontEnd::KeptAndDropped, _) => Routing::KeptAndDropped,
        };
        Self::with_routing(config, routing, model)
    }

    /// An engine that decides, and lets no span out.
    pub(crate) fn without_output(config: &Config, model: Arc<Model>) -> Self {
        Self::with_routing(config, Routing::Nothing, model)
    }

    fn with_routing(config: &Config, routing: Routing, model: Arc<Model>) -> Self {
        let budget = Budget::new(config.max_memory_mib);
        let scorer = Scorer::new(config, model, budget);
        Self {
            routing,
            rules: config.rules.len(),
            kept_by_labels: KeptBy::labels(config),
            decider: Mutex::new(Decider { scorer, round: Round::default() }),
            store: Mutex::new(Store::new(config, budget)),
        }
    }

    /// Admits a batch whole or not at all. `rules` is empty, or has for each span 0 if no rule
    /// matched, else the first match's index plus 1. Returns [`Engine::next_due`].
    ///
    /// In `annotate` mode a batch that finds no room is counted as bypassed: the caller passes it on.
    pub fn push(
        &self,
        tenant: &[u8],
        batch: &Batch,
        rules: &[u16],
        now: u64,
    ) -> Result<Option<u64>, Refusal> {
        let covers_batch = rules.is_empty() || rules.len() == batch.len();
        if !covers_batch || rules.iter().any(|&rule| usize::from(rule) > self.rules) {
            return Err(Refusal::BadRuleMatches);
        }
        let mut store = self.store.lock();
        let admitted = match self.routing {
            _ if store.closed => Err(Refusal::Closed),
            _ if batch.is_empty() => Ok(()),
            // A file cannot be asked to come back later. Early decisions make the room afterwards.
            Routing::Nothing => store.admit(tenant, batch, rules, now),
            _ => store.check_room(batch).and_then(|()| store.admit(tenant, batch, rules, now)),
        };
        if let Err(refusal) = admitted {
            if self.routing == Routing::Annotate && refusal != Refusal::Closed {
                store.counters.spans_bypassed += batch.len() as u64;
            } else {
                store.counters.spans_refused += batch.len() as u64;
            }
        }
        admitted.map(|()| store.next_due())
    }

    /// When [`Engine::step`] next has work, unless a push or a release comes first.
    pub fn next_due(&self) -> Option<u64> {
        self.store.lock().next_due()
    }

    /// Decides one round of the traces that are due, on the current rayon pool. Returns whether
    /// there were any.
    pub fn step(&self, now: u64) -> bool {
        self.collect(now);
        self.decide(now, &|_, _| (), &mut |_, ()| ())
    }

    /// The first half of a step: moves what is due to the round. Returns whether that is full.
    pub fn collect(&self, now: u64) -> bool {
        let Decider { scorer, round } = &mut *self.decider.lock();
        self.store.lock().collect(now, scorer, round)
    }

    /// The second half: decides the round, and returns whether it held anything. `view` sees each
    /// scored trace on some worker, and `sink` gets the results in order.
    pub fn decide<R: Send>(
        &self,
        now: u64,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
        sink: &mut impl FnMut(Decision, R),
    ) -> bool {
        let mut decider = self.decider.lock();
        if decider.round.traces.is_empty() {
            return false;
        }
        let round = std::mem::take(&mut decider.round);
        let scores = decider.scorer.score(&round, view);
        let scored = || round.traces.iter().zip(scores.traces.iter().map(|score| &score.0));

        let mut store = self.store.lock();
        let fates: Vec<Fate> =
            scored().map(|(due, found)| store.settle(due, found, self.routing, now)).collect();
        store.learned = (decider.scorer.bytes(), decider.scorer.warm_up());
        scores.failures.iter().for_each(|message| store.counters.count_failure(message));
        let is_shedding = store.outbox.is_shedding(now) && !store.closed;
        drop(store);

        let mut packings: BTreeMap<_, Packing> = BTreeMap::new();
        let (mut sampled, mut shed) = (0, 0);
        for ((due, found), fate) in scored().zip(&fates) {
            match self.routing.route(fate.verdict.ruling.is_kept()) {
                None => sampled += due.held.spans as usize,
                Some(Route::Dropped) if is_shedding => shed += due.held.spans as usize,
                Some(route) => {
                    let tenant = &decider.scorer.learners[usize::from(due.held.tenant)].tenant;
                    let packing = packings.entry((route, due.held.tenant));
                    let packing = packing.or_insert_with(|| Packing::new(tenant.clone()));
                    packing.add(due.held.id, round.trace(due), &self.stamp(found, fate));
                }
            }
        }

        let mut store = self.store.lock();
        for ((route, _), packing) in packings {
            packing.finish().into_iter().for_each(|parcel| store.send(route, parcel, now));
        }
        store.counters.count_loss(Loss::Sampled, sampled);
        store.counters.count_loss(Loss::Shed, shed);
        store.in_round = (0, 0);
        let round_bytes = store.budget.round;
        drop(store);

        for ((due, (found, viewed)), fate) in round.traces.iter().zip(scores.traces).zip(fates) {
            if let (Some(decision), Some(viewed)) = (decision(due, found, &fate), viewed) {
                sink(decision, viewed);
            }
        }
        decider.round = round.cleared(round_bytes);
        true
    }

    fn stamp<'a>(&'a self, found: &'a Assessment, fate: &Fate) -> Stamp<'a> {
        Stamp {
            score: fate.verdict.score,
            detected: fate.verdict.detected,
            finding: found.anomaly.as_ref().filter(|_| fate.explained).map(|anomaly| &anomaly.1),
            kept_by: &self.kept_by_labels[fate.verdict.ruling.kept_by.index()],
            partial: fate.partial,
            root: fate.root,
            reweight: fate.reweight,
        }
    }

    /// Collects every trace, orders them by end, and learns from them all. The next
    /// [`Engine::decide`] then judges each against the whole.
    pub(crate) fn rehearse(&self, end_of_time: u64) {
        let Decider { scorer, round } = &mut *self.decider.lock();
        self.store.lock().collect_all(end_of_time, scorer, round);
        round.traces.sort_by_key(|due| (due.held.end, due.held.id));
        // The policy then sees them at the pace at which they happened.
        round.traces.iter_mut().for_each(|due| due.held.due = due.held.end.min(end_of_time));
        scorer.score(round, &|_, _| ());
        scorer.learners.iter_mut().for_each(|learner| learner.detector.rewind());
    }

    /// The next request that waits on `route`. It must be given back to [`Engine::release`].
    pub fn poll(&self, route: Route) -> Option<Output> {
        let parcel = self.store.lock().next_parcel(route)?;
        let output = Output::encode(&parcel, route);
        self.store.lock().outbox.exchange(&parcel, &output);
        Some(output)
    }

    pub(crate) fn has_output(&self, route: Route) -> bool {
        !self.store.lock().outbox.is_empty(route)
    }

    /// Records what became of an output, and frees its room. Returns [`Engine::next_due`].
    pub fn release(&self, output: Output, outcome: Outcome) -> Option<u64> {
        let mut store = self.store.lock();
        store.outbox.release(&output);
        match outcome {
            Outcome::Delivered => {
                store.counters.spans_out[output.route as usize] += output.spans as u64
            }
            Outcome::Rejected => store.counters.count_loss(Loss::Rejected, output.spans),
            Outcome::Abandoned => store.counters.count_loss(Loss::Shutdown, output.spans),
        }
        store.next_due()
    }

    /// Refuses further batches. From now on every trace is due, whether or not output is taken.
    pub fn close(&self) {
        self.store.lock().closed = true;
    }

    /// Whether it is closed and has no trace left to decide.
    pub(crate) fn is_finished(&self) -> bool {
        let store = self.store.lock();
        store.closed && store.buffer.traces() == 0
    }

    /// Reports a fault that cost the round in progress.
    pub(crate) fn count_failure(&self, message: &str) {
        let mut store = self.store.lock();
        let (spans, _) = std::mem::take(&mut store.in_round);
        store.counters.count_failure(message);
        store.counters.count_loss(Loss::Shed, spans);
    }

    /// Every metric, at one instant.
    pub fn stats(&self) -> Stats {
        let store = self.store.lock();
        let (counters, levels) = (store.counters.clone(), store.levels());
        drop(store);
        Stats::new(&counters, &levels, &self.kept_by_labels)
    }
}

fn decision(due: &Due, found: Assessment, fate: &Fate) -> Option<Decision> {
    Some(Decision {
        trace_id: due.held.id,
        spans: due.held.spans as usize,
        verdict: found.verdict?,
        anomalous: found.anomaly.is_some(),
        finding: found.anomaly.map(|anomaly| anomaly.1),
        kept_by: fate.verdict.ruling.kept_by,
        kept: fate.verdict.ruling.is_kept(),
    })
}
