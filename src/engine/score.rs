//! Runs each tenant's detector over a round, and carries on without it when it fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::tenants::Tenants;
use crate::buffer::{Arrival, Cause, Due, PackedTrace, Round, TenantId};
use crate::config::Config;
use crate::detect::{Detector, Finding, Judged, Reason, UsualTops, Verdict};
use crate::memory::Budget;
use crate::model::Model;
use crate::otlp::TraceId;
use crate::policy::{KeptBy, Problem};
use crate::span::Trace;

/// A detector that fails this often in a row is taken to be damaged, and replaced.
const FAILURES_BEFORE_RESET: u32 = 8;

/// What scoring found in a trace, or in late spans of one.
#[derive(Default)]
pub struct Assessment {
    /// Only a whole trace has one, and only if scoring worked.
    pub verdict: Option<Verdict>,
    /// The score and its cause, if the trace is anomalous.
    pub anomaly: Option<Box<(f32, Finding)>>,
    /// Identifies what failed, if a span did.
    pub failure: Option<u64>,
    /// Identifies the operation of `top`.
    pub operation: u64,
    /// The root, or the span that stands in for it.
    pub top: usize,
    pub has_root: bool,
}

impl Assessment {
    fn of_judged(judged: &Judged<'_>, may_alarm: bool, min_score: f32) -> Self {
        let (verdict, nodes) = (judged.verdict(), judged.graph().nodes);
        assert!(verdict.score.is_finite(), "the model gave the score {}", verdict.score);
        let anomalous = may_alarm && verdict.warm && verdict.score >= min_score;
        // Errors spread towards the root, so the deepest is the cause.
        let failed = nodes.iter().rposition(|node| node.error);
        Self {
            anomaly: anomalous.then(|| Box::new((verdict.score, judged.finding()))),
            failure: failed.map(|node| judged.operation(node).key()),
            operation: verdict.root_operation,
            top: verdict.root,
            has_root: true,
            verdict: Some(verdict),
        }
    }

    /// Goes by services, since it takes a detector to fold span names into operations.
    fn without_graph(trace: &PackedTrace<'_>) -> Self {
        let spans = trace.spans().enumerate();
        let top = spans.min_by_key(|(_, span)| (span.parent_id != 0, span.start));
        Self {
            failure: trace.spans().find(|span| span.error).map(|span| span.service.key()),
            operation: top.map_or(0, |(_, span)| span.service.key()),
            top: top.map_or(0, |(index, _)| index),
            has_root: top.is_some_and(|(_, span)| span.parent_id == 0),
            ..Self::default()
        }
    }

    /// The strongest reason to keep the trace, other than rules and samples.
    pub fn problem(&self, due: &Due, tenant_key: u64, keep_errors: bool) -> Option<Problem> {
        let hung = due.cause == Cause::Expired && self.verdict.as_ref().is_some_and(|v| v.hung);
        let failure = self.failure.or(due.held.error.then_some(0)).filter(|_| keep_errors);
        let (kept_by, key) = match (&self.anomaly, failure) {
            (Some(anomaly), _) => (KeptBy::Anomaly, anomaly.1.problem),
            // The same key as an anomaly blamed on this failure, so that the two share one limit.
            (None, Some(key)) => (KeptBy::Error, key.wrapping_add(Reason::Error as u64)),
            (None, None) if hung => (KeptBy::Timeout, !self.operation),
            (None, None) => return None,
        };
        Some(Problem { kept_by, key: key ^ tenant_key })
    }
}

pub struct Learner {
    pub tenant: Arc<[u8]>,
    pub detector: Detector,
    bytes: usize,
    traces: u64,
    failures_in_a_row: u32,
}

/// The assessments of a round, in its order, each with what the caller's view made of the trace.
pub struct Scores<R> {
    pub traces: Vec<(Assessment, Option<R>)>,
    /// The message of each panic.
    pub failures: Vec<String>,
    /// For each tenant in the round.
    pub usual_tops: Vec<(TenantId, UsualTops)>,
    /// As [`Scorer::learned`], after the round.
    pub learned: (usize, f64),
}

pub struct Scorer {
    pub model: Arc<Model>,
    pub learners: Vec<Learner>,
    min_score: f32,
    mutes: Vec<bool>,
    max_spans: usize,
    max_bytes: usize,
    bytes: usize,
    /// With tenants, one share is held back for the next to arrive.
    spare_shares: usize,
}

impl Scorer {
    pub fn new(config: &Config, model: Arc<Model>, budget: Budget) -> Self {
        Self {
            model,
            learners: Vec::new(),
            min_score: config.min_score,
            mutes: config.rules.iter().map(|rule| rule.mute).collect(),
            max_spans: budget.trace_spans,
            max_bytes: budget.baselines,
            bytes: 0,
            spare_shares: usize::from(!config.metadata_keys.is_empty()),
        }
    }

    /// The bytes of all baselines, and the tenants' warm-up weighted by the traces each has sent.
    pub fn learned(&self) -> (usize, f64) {
        let weights = self.learners.iter().map(|learner| learner.traces.max(1) as f64);
        let warm = self.learners.iter().map(|learner| f64::from(learner.detector.warm_up()));
        let total: f64 = weights.clone().sum();
        let warm = weights.zip(warm).fold(0.0, |sum, (weight, warm)| sum + weight * warm);
        (self.bytes, warm / total.max(1.0))
    }

    /// Gives each new tenant a detector that knows nothing.
    pub fn welcome(&mut self, tenants: &mut Tenants) {
        for id in std::mem::take(&mut tenants.newcomers) {
            self.install(id, tenants[id].name.clone(), Detector::new(self.model.clone()));
        }
    }

    pub fn install(&mut self, id: TenantId, tenant: Arc<[u8]>, detector: Detector) {
        let bytes = detector.bytes();
        let learner = Learner { tenant, detector, bytes, traces: 0, failures_in_a_row: 0 };
        self.bytes += bytes;
        match self.learners.get_mut(usize::from(id)) {
            Some(old) => self.bytes -= std::mem::replace(old, learner).bytes,
            None => self.learners.push(learner),
        }
    }

    pub fn score<R: Send>(
        &mut self,
        round: &Round,
        view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
    ) -> Scores<R> {
        let (mut assessed, mut failures) = (Vec::new(), Vec::new());
        assessed.resize_with(round.traces.len(), Default::default);
        let mut order: Vec<usize> = (0..round.traces.len()).collect();
        order.sort_by_key(|&index| round.traces[index].held.tenant);
        let kind =
            |index: usize| (round.traces[index].held.tenant, round.traces[index].held.arrival);
        for indices in order.chunk_by(|&a, &b| kind(a) == kind(b)) {
            let (tenant, arrival) = kind(indices[0]);
            if arrival == Arrival::Unidentified {
                continue;
            }
            let dues: Vec<&Due> = indices.iter().map(|&index| &round.traces[index]).collect();
            let traces: Vec<PackedTrace<'_>> =
                dues.iter().map(|due| self.scored_part(round, due)).collect();
            let (mutes, min_score) = (self.mutes.clone(), self.min_score);
            let may_alarm = |due: &Due| !due.held.rule.is_some_and(|rule| mutes[usize::from(rule)]);
            let results = self.with_detector(tenant, traces.len(), |detector| {
                if arrival == Arrival::New {
                    return detector.judge(&traces, |at, judged| {
                        let found = Assessment::of_judged(judged, may_alarm(dues[at]), min_score);
                        (found, Some(view(dues[at].held.id, judged)))
                    });
                }
                let assess = |(trace, due): (&PackedTrace<'_>, &&Due)| {
                    let anomaly = worst_late_span(detector, trace)
                        .filter(|worst| may_alarm(due) && worst.0 >= min_score)
                        .map(Box::new);
                    (Assessment { anomaly, ..Assessment::without_graph(trace) }, None)
                };
                traces.iter().zip(&dues).map(assess).collect()
            });
            let results = results.unwrap_or_else(|message| {
                failures.push(message);
                traces.iter().map(|trace| (Assessment::without_graph(trace), None)).collect()
            });
            indices.iter().zip(results).for_each(|(&index, result)| assessed[index] = result);
        }
        let usual_tops = (order.chunk_by(|&a, &b| kind(a).0 == kind(b).0))
            .map(|indices| kind(indices[0]).0)
            .map(|tenant| (tenant, self.learners[usize::from(tenant)].detector.usual_tops()))
            .collect();
        Scores { traces: assessed, failures, usual_tops, learned: self.learned() }
    }

    /// A trace can pass its size limit in one request, or while decisions are paused. The graph of
    /// all of it would take memory that the cap does not allow for.
    fn scored_part<'a>(&self, round: &'a Round, due: &Due) -> PackedTrace<'a> {
        let is_huge = due.held.arrival == Arrival::New && due.held.spans as usize > self.max_spans;
        if is_huge { round.trace(due).first(self.max_spans) } else { round.trace(due) }
    }

    fn with_detector<T>(
        &mut self,
        tenant: TenantId,
        traces: usize,
        work: impl FnOnce(&mut Detector) -> T,
    ) -> Result<T, String> {
        let fair_share = self.max_bytes / (self.learners.len() + self.spare_shares);
        let learner = &mut self.learners[usize::from(tenant)];
        self.bytes -= learner.bytes;
        learner
            .detector
            .set_memory_limit(fair_share.min(self.max_bytes.saturating_sub(self.bytes)));
        let result = guarded(|| work(&mut learner.detector));
        learner.failures_in_a_row = if result.is_ok() { 0 } else { learner.failures_in_a_row + 1 };
        if learner.failures_in_a_row.is_multiple_of(FAILURES_BEFORE_RESET) && result.is_err() {
            learner.detector = Detector::new(self.model.clone());
        }
        learner.traces += traces as u64;
        learner.bytes = learner.detector.bytes();
        self.bytes += learner.bytes;
        result
    }
}

fn worst_late_span(detector: &mut Detector, trace: &PackedTrace<'_>) -> Option<(f32, Finding)> {
    let outliers = trace.spans().enumerate().filter_map(|(index, span)| {
        detector
            .judge_late(&span)
            .map(|(score, finding)| (score, Finding { span: index, ..finding }))
    });
    outliers.max_by(|a, b| a.0.total_cmp(&b.0))
}

/// Runs `work`, and returns the message of its panic if it has one.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
    })
}
