//! A round's way: collected from the buffer, scored, and concluded by the policy.

use std::collections::BTreeMap;

use super::Engine;
use super::score::{Assessment, Scorer, Scores};
use super::store::Fate;
use crate::buffer::{Due, Round};
use crate::detect::{Finding, Judged, Verdict};
use crate::otlp::TraceId;
use crate::output::{Packing, Route, Stamp};
use crate::policy::KeptBy;
use crate::stats::Loss;

/// Rounds that are decided without a break, during which the baselines cannot be saved.
const ROUNDS_IN_A_ROW: usize = 32;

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

pub(super) struct Decider {
    pub scorer: Scorer,
    /// Collected, and not yet scored.
    pub round: Round,
}

impl Engine {
    /// Decides one round of the traces that are due, on the current rayon pool. Returns whether
    /// there were any.
    pub fn step(&self, now: u64) -> bool {
        self.collect(now);
        self.decide(now, &|_, _| (), &mut |_, ()| ())
    }

    /// The first half of a step: moves what is due to the round. Returns whether that is full.
    pub fn collect(&self, now: u64) -> bool {
        let round = &mut self.decider.lock().round;
        self.store.lock().collect(now, round)
    }

    /// The second half: decides the round, and returns whether it held anything. `view` sees each
    /// scored trace on some worker, and `sink` gets the results in order.
    pub fn decide<R: Send>(
        &self,
        now: u64,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
        sink: &mut impl FnMut(Decision, R),
    ) -> bool {
        let Decider { scorer, round } = &mut *self.decider.lock();
        if round.traces.is_empty() {
            return false;
        }
        let taken = std::mem::take(round);
        let scores = self.score(scorer, &taken, view);
        *round = self.conclude(taken, scores, now, sink);
        true
    }

    /// Decides the round and, for a while, those that are due after it. While one is scored, the
    /// one before is concluded and the next collected. `concluded` is called after each.
    pub fn decide_backlog(&self, now: &(impl Fn() -> u64 + Sync), concluded: &(impl Fn() + Sync)) {
        let Decider { scorer, round } = &mut *self.decider.lock();
        let conclude = |(round, scores)| {
            let emptied = self.conclude(round, scores, now(), &mut |_, ()| ());
            concluded();
            emptied
        };
        let (mut scored, mut has_more) = (None, true);
        for left in (0..ROUNDS_IN_A_ROW).rev() {
            if round.traces.is_empty() {
                break;
            }
            let taken = std::mem::take(round);
            let (scores, ()) = rayon::join(
                || self.score(scorer, &taken, &|_, _| ()),
                || {
                    *round = scored.take().map(conclude).unwrap_or_default();
                    has_more = has_more && left > 0 && self.store.lock().collect(now(), round);
                },
            );
            scored = Some((taken, scores));
        }
        scored.map(conclude);
    }

    fn score<R: Send>(
        &self,
        scorer: &mut Scorer,
        round: &Round,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
    ) -> Scores<R> {
        scorer.welcome(&mut self.store.lock().tenants);
        scorer.score(round, view)
    }

    /// Applies the policy, queues what leaves, and returns the round emptied.
    fn conclude<R>(
        &self,
        round: Round,
        mut scores: Scores<R>,
        now: u64,
        sink: &mut impl FnMut(Decision, R),
    ) -> Round {
        let scored = || round.traces.iter().zip(scores.traces.iter().map(|score| &score.0));
        let mut packings = BTreeMap::new();
        let (mut sampled, mut shed) = (0, 0);

        let mut store = self.store.lock();
        store.learned = scores.learned;
        for (tenant, usual_tops) in scores.usual_tops.drain(..) {
            store.tenants[tenant].usual_tops = usual_tops;
        }
        scores.failures.iter().for_each(|message| store.counters.count_failure(message));
        let is_shedding = store.outbox.is_shedding(now) && !store.closed;
        let mut leaving = Vec::new();
        let mut fates = Vec::with_capacity(round.traces.len());
        for (due, found) in scored() {
            let fate = fates.push_mut(store.settle(due, found, self.routing, now));
            match self.routing.route(fate.verdict.ruling.is_kept()) {
                None => sampled += due.held.spans as usize,
                Some(Route::Dropped) if is_shedding => shed += due.held.spans as usize,
                Some(route) => {
                    let (id, tenant) = (due.held.tenant, &store.tenants[due.held.tenant].name);
                    packings.entry((route, id)).or_insert_with(|| Packing::new(tenant.clone()));
                    leaving.push((route, due, found, fates.len() - 1));
                }
            }
        }
        drop(store);

        for (route, due, found, at) in leaving {
            packings.entry((route, due.held.tenant)).and_modify(|packing| {
                packing.add(due.held.id, round.trace(due), &self.stamp(found, &fates[at]));
            });
        }

        let mut store = self.store.lock();
        for ((route, _), packing) in packings {
            packing.finish().into_iter().for_each(|parcel| store.send(route, parcel, now));
        }
        store.counters.count_loss(Loss::Sampled, sampled);
        store.counters.count_loss(Loss::Shed, shed);
        store.in_rounds.0 -= round.spans;
        store.in_rounds.1 -= round.bytes();
        let round_bytes = store.budget.round;
        drop(store);

        for ((due, (found, viewed)), fate) in round.traces.iter().zip(scores.traces).zip(fates) {
            if let (Some(decision), Some(viewed)) = (decision(due, found, &fate), viewed) {
                sink(decision, viewed);
            }
        }
        round.cleared(round_bytes)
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
        self.store.lock().collect_all(end_of_time, round);
        round.traces.sort_by_key(|due| (due.held.end, due.held.id));
        // The policy then sees them at the pace at which they happened.
        round.traces.iter_mut().for_each(|due| due.held.due = due.held.end.min(end_of_time));
        self.score(scorer, round, &|_, _| ());
        scorer.learners.iter_mut().for_each(|learner| learner.detector.rewind());
    }

    /// Reports a fault that cost the rounds in progress.
    pub(crate) fn count_failure(&self, message: &str) {
        let (round, mut store) = (&self.decider.lock().round, self.store.lock());
        let (spans, _) = std::mem::replace(&mut store.in_rounds, (round.spans, round.bytes()));
        store.counters.count_failure(message);
        store.counters.count_loss(Loss::Shed, spans.saturating_sub(round.spans));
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
