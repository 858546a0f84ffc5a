//! Holds spans by trace until the trace falls due. Times are nanoseconds of arrival time.

mod delta;
mod held;
mod packed;
mod pool;
mod queue;
mod round;
mod shapes;
mod traces;

use std::sync::Arc;

pub use self::held::{Arrival, Held, TenantId};
use self::packed::Packer;
pub use self::packed::{PackedTrace, Record, renumber};
pub use self::pool::Chain;
use self::pool::Pool;
use self::queue::{Place, Queue};
pub use self::round::{Cause, Due, Round};
use self::shapes::Shapes;
pub use self::shapes::{Renumbering, Resource, Scope, Shape};
use self::traces::{PREFETCH, Traces};
use crate::config::Wait;
use crate::memory::Budget;
use crate::otlp::{Batch, Scanned, TraceId};

/// Late spans fall due on a grid this fine, so that they interrupt the scoring of whole traces
/// once a step at most.
const LATE_STEP: u64 = 20_000_000;
/// What a trace costs in the table and the queue, when both have just doubled.
const TRACE_COST: usize = Traces::COST + 2 * size_of::<Place>();

pub struct Buffer {
    idle: u64,
    max: u64,
    budget: Budget,
    traces: Traces,
    active: Queue,
    rootless: Queue,
    pool: Pool,
    shapes: Shapes,
    packer: Packer,
    renumbering: Renumbering,
    spans: usize,
}

impl Buffer {
    pub fn new(wait: Wait, budget: Budget) -> Self {
        Self {
            idle: wait.idle.as_nanos() as u64,
            max: wait.max.as_nanos() as u64,
            budget,
            traces: Traces::default(),
            active: Queue::default(),
            rootless: Queue::default(),
            pool: Pool::new(budget.buffer),
            shapes: Shapes::new(),
            packer: Packer::default(),
            renumbering: Renumbering::default(),
            spans: 0,
        }
    }

    pub fn traces(&self) -> usize {
        self.traces.len()
    }

    pub fn spans(&self) -> usize {
        self.spans
    }

    /// The bytes that deciding every trace would make free for others.
    pub fn used_bytes(&self) -> usize {
        self.pool.used_bytes() + self.shapes.used_bytes() + self.traces.len() * TRACE_COST
    }

    /// The bytes allocated, whether in use or not.
    pub fn capacity_bytes(&self) -> usize {
        let shapes = self.shapes.used_bytes() + self.shapes.spare_bytes();
        let tables = self.traces.bytes() + self.active.bytes() + self.rootless.bytes();
        self.pool.capacity_bytes() + shapes + tables
    }

    /// No trace falls due before this.
    pub fn next_due(&self) -> Option<u64> {
        self.active.peek().into_iter().chain(self.rootless.peek()).map(|place| place.due).min()
    }

    /// Adds every span of `batch`. `rules` is empty, or has for each span 0 or its rule's number.
    pub fn insert(
        &mut self,
        tenant: TenantId,
        batch: &Batch,
        rules: &[u16],
        now: u64,
        was_decided: impl Fn(&TraceId) -> bool,
        prefetch_verdict: impl Fn(&TraceId),
    ) {
        let mut prefetched = 0;
        for groups in batch.groups.chunk_by(|a, b| a.resource == b.resource) {
            let resource = self.shapes.resource(batch.bytes(groups[0].resource));
            for group in groups {
                let scope = self.shapes.scope(batch.bytes(group.scope));
                let mut rules = rules.get(group.spans.clone()).unwrap_or_default();
                let mut done = group.spans.start;
                for spans in runs(&batch.spans[group.spans.clone()]) {
                    if done >= prefetched {
                        prefetched = batch.len().min(done + PREFETCH);
                        let ahead = &batch.spans[done..prefetched];
                        self.prefetch_ends(tenant, ahead, &prefetch_verdict);
                    }
                    done += spans.len();
                    let rules = rules.split_off(..spans.len()).unwrap_or_default();
                    let run = Run { batch, resource: &resource, scope: &scope, spans, rules };
                    self.insert_run(tenant, &run, now, &was_decided);
                }
            }
        }
        self.spans += batch.len();
        self.packer.trim();
    }

    /// Brings into the cache what inserting `spans` will touch.
    fn prefetch_ends(&self, tenant: TenantId, spans: &[Scanned], verdict: impl Fn(&TraceId)) {
        let ids = || runs(spans).map(|run| (tenant, &run[0].trace_id));
        self.traces.prefetch(ids()).for_each(|held| self.pool.prefetch_end(held.chain));
        ids().for_each(|(_, id)| verdict(id));
    }

    #[inline]
    fn insert_run(
        &mut self,
        tenant: TenantId,
        run: &Run<'_>,
        now: u64,
        was_decided: impl Fn(&TraceId) -> bool,
    ) {
        let id = run.spans[0].trace_id;
        let known = self.traces.find(tenant, &id);
        let at = known.unwrap_or_else(|| {
            let (arrival, deadline) = match id {
                _ if id == TraceId::default() => (Arrival::Unidentified, None),
                _ if was_decided(&id) => (Arrival::Late, None),
                _ => (Arrival::New, Some(now + self.max)),
            };
            let deadline = deadline.unwrap_or(now.next_multiple_of(LATE_STEP));
            self.traces.insert(Held::new(tenant, &run.spans[0], arrival, deadline))
        });
        let held = &mut self.traces[at];

        self.packer.bytes.clear();
        for (index, span) in run.spans.iter().enumerate() {
            let number = self.shapes.retain(run.resource, run.scope, span, run.batch);
            let shape = &self.shapes.list()[number as usize];
            self.packer.pack(span, run.batch.bytes(span.tail), number, shape, held.base);
            let rule = run.rules.get(index).copied().unwrap_or(0);
            held.note(span, run.batch.bytes(span.trace_state), rule);
        }
        self.pool.append(&mut held.chain, &self.packer.bytes);

        let outgrown = !held.oversized
            && (held.spans as usize > self.budget.trace_spans
                || held.chain.len() > self.budget.trace_bytes);
        if outgrown {
            held.oversized = true;
            held.deadline = held.deadline.min(now);
        }
        held.due = held.deadline.min(now + self.idle);
        if std::mem::take(&mut held.rootless) || known.is_none() || outgrown {
            self.active.push(held.place());
        }
    }

    /// Moves the next trace that is due by `now` to `round`. With `force`, it moves the one that
    /// has been quiet longest if none is due. `is_whole` judges a quiet trace that has no root.
    pub fn take<'r>(
        &mut self,
        now: u64,
        force: Option<Cause>,
        round: &'r mut Round,
        is_whole: impl Fn(TenantId, &PackedTrace<'_>) -> bool,
    ) -> Option<&'r mut Due> {
        loop {
            let is_due = self.next_due()? <= now;
            let forced = if is_due { None } else { Some(force?) };
            let from_rootless = self.rootless.peek().is_some_and(|rootless| {
                forced.is_some() || self.active.peek().is_none_or(|active| rootless < active)
            });
            let place = self.pop(from_rootless)?;
            let Place { id, tenant, .. } = place;
            let found = self.traces.find(tenant, &id);
            let Some(at) = found.filter(|&at| self.traces[at].rootless == from_rootless) else {
                continue;
            };
            let held = &mut self.traces[at];
            if held.place() != place {
                if !from_rootless {
                    self.active.push(held.place());
                }
                continue;
            }
            let cause = match forced {
                Some(cause) => cause,
                None if held.arrival != Arrival::New => Cause::Complete,
                None if held.oversized => Cause::Crowded,
                None if held.due == held.deadline => Cause::Expired,
                None => Cause::Complete,
            };
            if cause == Cause::Complete && held.arrival == Arrival::New && !held.has_root {
                self.packer.bytes.clear();
                self.pool.read(held.chain, &mut self.packer.bytes);
                let (records, shapes) = (&self.packer.bytes, self.shapes.list());
                let (span_count, base) = (held.spans as usize, held.base);
                let trace = PackedTrace { records, span_count, shapes, base, cut_short: false };
                if !is_whole(tenant, &trace) {
                    (held.rootless, held.due) = (true, held.deadline);
                    self.rootless.push(held.place());
                    continue;
                }
            }
            let held = self.traces.remove(at);
            self.hand_over(held, cause, round);
            return round.traces.last_mut();
        }
    }

    fn pop(&mut self, from_rootless: bool) -> Option<Place> {
        let queue = if from_rootless { &mut self.rootless } else { &mut self.active };
        if let soon @ [latest, ..] = queue.preview() {
            let ids = soon.iter().map(|place| (place.tenant, &place.id));
            let due = self.traces.prefetch(ids).filter(|held| held.due <= latest.due);
            self.pool.prefetch(due.map(|held| held.chain).collect());
        }
        queue.pop()
    }

    fn hand_over(&mut self, held: Held, cause: Cause, round: &mut Round) {
        let (start, shape_bytes) = (round.records.len(), self.shapes.used_bytes());
        self.pool.take(held.chain, &mut round.records);
        renumber(&mut round.records[start..], |number| {
            let carried = self.renumbering.carry(number, self.shapes.list(), &mut round.shapes);
            self.shapes.release(number);
            carried
        });
        round.shape_bytes += shape_bytes - self.shapes.used_bytes();
        round.spans += held.spans as usize;
        self.spans -= held.spans as usize;
        let records = start..round.records.len();
        round.traces.push(Due { held, cause, cut_short: held.oversized, records });
    }

    /// Holds bytes in the chunks that decided traces have left free.
    pub fn park(&mut self, bytes: &[u8]) -> Chain {
        let mut chain = Chain::default();
        self.pool.append(&mut chain, bytes);
        chain
    }

    /// Appends what was parked to `out`.
    pub fn unpark(&mut self, chain: Chain, out: &mut Vec<u8>) {
        if chain.len() > 0 {
            self.pool.take(chain, out);
            self.pool.trim();
        }
    }

    /// Gives back table space that a burst left behind.
    pub fn trim(&mut self) {
        self.traces.trim();
        self.pool.trim();
    }
}

/// Neighbouring spans of one trace in a batch.
struct Run<'a> {
    batch: &'a Batch<'a>,
    resource: &'a Arc<Resource>,
    scope: &'a Arc<Scope>,
    spans: &'a [Scanned],
    rules: &'a [u16],
}

#[inline]
fn runs(spans: &[Scanned]) -> impl Iterator<Item = &[Scanned]> {
    spans.chunk_by(|a, b| a.trace_id == b.trace_id)
}
