//! The state that senders, the decider and consumers share. Each step on it is short.

use super::score::Assessment;
use super::tenants::Tenants;
use super::{Refusal, Routing};
use crate::buffer::{Arrival, Buffer, Cause, Due, PackedTrace, Round};
use crate::config::Config;
use crate::memory::Budget;
use crate::otlp::Batch;
use crate::output::{Outbox, Parcel, Root, Route};
use crate::policy::{KeptBy, Odds, Policy, Ruling};
use crate::sampling::Reweight;
use crate::stats::{Counters, Levels};
use crate::verdicts::{Remembered, Verdicts};

/// What a span is reckoned to cost beside its contents, before it is known what it shares.
const SPAN_ESTIMATE: usize = 64;
/// The most spans in a round, which bounds the time that the store is locked for it.
const ROUND_SPANS: usize = 16_384;

/// What becomes of the spans of a [`Due`].
pub struct Fate {
    pub verdict: Remembered,
    pub reweight: Reweight,
    pub root: Root,
    pub partial: bool,
    /// Whether the assessment's anomaly counts. One in a late span may not.
    pub explained: bool,
}

pub struct Store {
    pub budget: Budget,
    pub tenants: Tenants,
    pub buffer: Buffer,
    pub outbox: Outbox,
    pub counters: Counters,
    pub closed: bool,
    /// The spans and bytes of the rounds that have been collected and not yet concluded.
    pub in_rounds: (usize, usize),
    /// The scorer's bytes and warm-up, as of the last round.
    pub learned: (usize, f64),
    verdicts: Verdicts,
    policy: Policy,
    keep_errors: bool,
    idle: u64,
    last_arrival: u64,
    /// The room that a refused batch will need when it is sent again.
    wanted: usize,
}

impl Store {
    pub fn new(config: &Config, budget: Budget) -> Self {
        Self {
            budget,
            tenants: Tenants::default(),
            buffer: Buffer::new(config.wait, budget),
            outbox: Outbox::new(budget),
            counters: Counters::new(config),
            closed: false,
            in_rounds: (0, 0),
            learned: (0, 0.0),
            verdicts: Verdicts::new(budget.verdicts),
            policy: Policy::new(config, budget.limits),
            keep_errors: config.keep.errors,
            idle: config.wait.idle.as_nanos() as u64,
            last_arrival: 0,
            wanted: 0,
        }
    }

    fn memory(&self) -> [(&'static str, usize); 5] {
        [
            ("spans", self.buffer.capacity_bytes() + self.in_rounds.1),
            ("verdicts", self.verdicts.bytes()),
            ("baselines", self.learned.0),
            ("limits", self.policy.bytes()),
            ("output", self.outbox.bytes()),
        ]
    }

    pub fn levels(&self) -> Levels {
        Levels {
            spans_held: self.buffer.spans() + self.in_rounds.0 + self.outbox.spans(),
            traces_held: self.buffer.traces(),
            memory: self.memory(),
            memory_limit: self.budget.total,
            warm_up: self.learned.1,
            tenants: self.tenants.len(),
        }
    }

    pub fn check_room(&mut self, batch: &Batch) -> Result<(), Refusal> {
        let needed = batch.content_len() + batch.len() * SPAN_ESTIMATE;
        if needed > self.budget.buffer {
            return Err(Refusal::TooLarge);
        }
        let held: usize = self.memory().iter().map(|part| part.1).sum();
        let fits = self.buffer.used_bytes() + needed <= self.budget.buffer;
        if !fits {
            self.wanted = self.wanted.max(needed);
        }
        // With no span held, waiting would free nothing.
        let is_idle = self.levels().spans_held == 0;
        if fits && (held <= self.budget.total || is_idle) { Ok(()) } else { Err(Refusal::Full) }
    }

    pub fn admit(
        &mut self,
        tenant: &[u8],
        batch: &Batch,
        rules: &[u16],
        now: u64,
    ) -> Result<(), Refusal> {
        // No two batches arrive at once, so traces fall due in the same order at any replay speed.
        let now = now.max(self.last_arrival + 1);
        let id = self.tenants.resolve(tenant, now).ok_or(Refusal::TooManyTenants)?;
        self.last_arrival = now;
        self.tenants[id].note_batch(batch.len(), batch.latest_end(), now);
        let key = self.tenants[id].key;
        let was_decided = |trace: &_| self.verdicts.get(key, trace, now).is_some();
        let prefetch_verdict = |trace: &_| self.verdicts.prefetch(key, trace);
        self.buffer.insert(id, batch, rules, now, was_decided, prefetch_verdict);
        self.counters.spans_in += batch.len() as u64;
        Ok(())
    }

    fn is_crowded(&self) -> bool {
        self.buffer.used_bytes() > self.budget.crowded.min(self.budget.buffer - self.wanted)
    }

    /// When there is next a trace to decide, unless a batch or a release comes first.
    pub fn next_due(&self) -> Option<u64> {
        let due = self.buffer.next_due()?;
        if self.closed {
            return Some(0);
        }
        Some(self.outbox.open_from()?.max(if self.is_crowded() { 0 } else { due }))
    }

    /// Adds to `round` the traces that are to be decided by `now`. Returns whether it is full.
    pub fn collect(&mut self, now: u64, round: &mut Round) -> bool {
        if self.next_due().is_none_or(|due| due > now) {
            return false;
        }
        let (collected, spans, bytes) = (round.traces.len(), round.spans, round.bytes());
        let is_full = loop {
            if round.spans >= ROUND_SPANS || round.bytes() >= self.budget.round {
                break true;
            }
            let crowded = self.is_crowded().then_some(Cause::Crowded);
            let force = self.closed.then_some(Cause::Shutdown).or(crowded);
            let is_whole =
                |tenant, trace: &PackedTrace<'_>| self.tenants[tenant].usual_tops.lead(trace);
            let Some(due) = self.buffer.take(now, force, round, is_whole) else { break false };
            let tenant = &self.tenants[due.held.tenant];
            if matches!(due.cause, Cause::Crowded | Cause::Shutdown) {
                // In a fast replay the data has long moved on, and the trace is as whole as any.
                due.cut_short |= due.held.end.saturating_add(self.idle) > tenant.data_time();
            }
            due.held.due = due.held.due.min(now);
        };
        let new = round.traces[collected..].iter().filter(|due| due.held.arrival == Arrival::New);
        let new = new.map(|Due { held, .. }| (self.tenants[held.tenant].key, held));
        new.clone().for_each(|(key, held)| self.verdicts.prefetch(key, &held.id));
        new.for_each(|(key, held)| self.verdicts.set(key, &held.id, Remembered::PENDING, held.due));
        if !self.is_crowded() {
            self.wanted = 0;
        }
        self.buffer.trim();
        self.in_rounds.0 += round.spans - spans;
        self.in_rounds.1 += round.bytes() - bytes;
        is_full
    }

    /// Adds every trace to `round`, none of them as having timed out.
    pub fn collect_all(&mut self, end_of_time: u64, round: &mut Round) {
        while let Some(due) = self.buffer.take(end_of_time, None, round, |_, _| true) {
            (due.cause, due.cut_short) = (Cause::Complete, false);
        }
        self.in_rounds = (round.spans, round.bytes());
    }

    pub fn send(&mut self, route: Route, mut parcel: Parcel, now: u64) {
        if self.closed {
            parcel.park(&mut self.buffer);
        }
        self.outbox.push(route, parcel, now);
    }

    pub fn next_parcel(&mut self, route: Route) -> Option<Parcel> {
        let mut parcel = self.outbox.pop(route)?;
        parcel.unpark(&mut self.buffer);
        Some(parcel)
    }

    /// Applies the policy to a scored trace, remembers the verdict and counts it.
    pub fn settle(&mut self, due: &Due, found: &Assessment, routing: Routing, now: u64) -> Fate {
        self.policy.advance(due.held.due);
        let mut fate = match due.held.arrival {
            Arrival::New => self.settle_new(due, found),
            Arrival::Late => self.settle_late(due, found),
            Arrival::Unidentified => {
                self.policy.count_kept(&due.held);
                let ruling = Ruling { kept_by: KeptBy::Unscored, ..Ruling::DROPPED };
                let verdict = Remembered { ruling, ..Remembered::PENDING };
                Fate::new(verdict, Root::Each, false, false)
            }
        };
        if routing == Routing::KeptOnly {
            fate.reweight = self.policy.reweight(fate.verdict.ruling);
        }
        let tenant = &mut self.tenants[due.held.tenant];
        tenant.undecided_spans -= due.held.spans as usize;
        if due.held.arrival != Arrival::Unidentified {
            self.verdicts.set(tenant.key, &due.held.id, fate.verdict, due.held.due);
        }

        let kept_by = fate.verdict.ruling.kept_by;
        self.counters.count_spans(kept_by, due.held.spans);
        if due.held.arrival == Arrival::New {
            let lag = now.saturating_sub(due.held.due);
            self.counters.count_trace(kept_by, found.verdict.as_ref(), lag);
            self.counters.traces_early += u64::from(due.cause == Cause::Crowded);
            self.counters.traces_partial += u64::from(fate.partial);
        }
        if let Some(anomaly) = found.anomaly.as_ref().filter(|_| fate.explained) {
            self.counters.count_anomaly(&anomaly.1);
        }
        fate
    }

    fn settle_new(&mut self, due: &Due, found: &Assessment) -> Fate {
        let key = self.tenants[due.held.tenant].key;
        let problem = found.problem(due, key, self.keep_errors);
        let scored = found.verdict.as_ref();
        let verdict = Remembered {
            score: scored.map(|verdict| verdict.score),
            detected: scored.filter(|verdict| verdict.warm).map(|_| found.anomaly.is_some()),
            muted: self.policy.mutes(&due.held),
            ruling: self.policy.rule(&due.held, problem, Some(found.operation ^ key)),
        };
        let partial = scored.map_or(!found.has_root, |verdict| verdict.partial) || due.cut_short;
        Fate::new(verdict, Root::At(found.top), partial, true)
    }

    fn settle_late(&mut self, due: &Due, found: &Assessment) -> Fate {
        self.counters.spans_late += u64::from(due.held.spans);
        let key = self.tenants[due.held.tenant].key;
        // The verdict was there on arrival; only a table far too small can have lost it since.
        let mut verdict = self.verdicts.get(key, &due.held.id, 0).unwrap_or(Remembered::PENDING);
        verdict.muted |= self.policy.mutes(&due.held);
        let mut explained = false;
        if verdict.ruling.is_kept() {
            self.policy.count_kept(&due.held);
        } else if !verdict.ruling.by_rule {
            let anomaly = found.anomaly.as_ref().filter(|_| !verdict.muted);
            let without_anomaly = Assessment { failure: found.failure, ..Assessment::default() };
            let counted = if anomaly.is_some() { found } else { &without_anomaly };
            let problem = counted.problem(due, key, self.keep_errors);
            verdict.ruling = self.policy.rule(&due.held, problem, None);
            if verdict.ruling.is_kept() {
                verdict.ruling.odds = Odds::UNKNOWN;
                self.counters.traces_kept_late += 1;
                if let Some(anomaly) = anomaly {
                    (verdict.score, verdict.detected, explained) =
                        (Some(anomaly.0), Some(true), true);
                }
            }
        }
        // The back end never saw the start of a trace that was kept late, so each piece says why.
        let stands_in = found.has_root || verdict.ruling.odds == Odds::UNKNOWN;
        let root = if stands_in { Root::At(found.top) } else { Root::Absent };
        Fate::new(verdict, root, true, explained)
    }
}

impl Fate {
    fn new(verdict: Remembered, root: Root, partial: bool, explained: bool) -> Self {
        Self { verdict, reweight: Reweight::Leave, root, partial, explained }
    }
}
