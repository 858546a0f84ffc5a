//! Joins the stages. It owns no thread and reads no clock: `now`, in nanoseconds from any fixed
//! moment, is an argument.
//!
//! Senders, one decider and consumers may call it at once. They share one lock, which is not held
//! while a request is scanned, a trace is scored or output is encoded.

mod decide;
mod saved;
mod score;
mod store;
mod tenants;

use std::sync::Arc;

use parking_lot::Mutex;

use self::decide::Decider;
pub use self::decide::Decision;
pub use self::saved::RestoreError;
use self::score::Scorer;
pub use self::score::guarded;
use self::store::Store;
pub use self::tenants::MAX_TENANTS;
use crate::buffer::Round;
use crate::config::{Config, FrontEnd, Mode};
use crate::memory::Budget;
use crate::model::Model;
use crate::otlp::Batch;
use crate::output::{Outcome, Output, Route};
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

    /// Every metric, at one instant.
    pub fn stats(&self) -> Stats {
        let store = self.store.lock();
        let (counters, levels) = (store.counters.clone(), store.levels());
        drop(store);
        Stats::new(&counters, &levels, &self.kept_by_labels)
    }
}
