//! What is usual for each call, and how each service has fared lately.

mod call;
mod drift;
mod histogram;
mod recent;
mod schedule;
mod shapes;
mod surge;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(super) use self::call::{Call, Evidence, FLOOR_MS, Sample, Times, milliseconds, noticeable};
pub(super) use self::recent::{Recent, Signals};
use super::operations::{OperationId, Operations};

/// What a new call is charged for its histograms and shapes until they are measured.
const NEW_CALL_BYTES: usize = 1024;
/// Callees of one call whose times are kept apart.
const MOST_CALLEES: usize = 32;

/// The parent in a [`CallKey`] of a span at the top of its trace.
pub(super) const TOP: u64 = 0;
/// The parent of a span that came after its trace was decided.
pub(super) const LATE: u64 = 1;

/// The keys of a parent operation and an operation.
pub(super) type CallKey = (u64, u64);

/// Where a call is kept, valid until the next [`Baselines::retain`].
#[derive(Debug, Clone, Copy)]
pub(super) struct CallId(u32);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    key: CallKey,
    service_key: u64,
    #[serde(skip)]
    service: usize,
    call: Call,
    /// A span such as `HTTP POST` calls a different operation each time, and one slow callee would
    /// be lost among the rest. So each callee's times are kept apart too, by the span's shape.
    by_callee: Vec<(u64, Call)>,
}

impl Entry {
    #[inline(never)]
    fn observe_by_callee(&mut self, sample: &Sample<'_>, evidence: &mut Evidence) {
        let known = self.by_callee.iter().position(|&(shape, _)| shape == sample.shape);
        if let Some(known) = known {
            let mut narrower = Evidence::NONE;
            self.by_callee[known].1.observe(sample, std::iter::empty(), &mut narrower);
            evidence.take_times_of(&narrower);
        } else if self.by_callee.len() < MOST_CALLEES {
            self.by_callee.push((sample.shape, Call::default()));
        }
    }

    fn heap_bytes(&self) -> usize {
        let callees = self.by_callee.iter().map(|(_, call)| call.heap_bytes());
        self.call.heap_bytes()
            + self.by_callee.capacity() * size_of::<(u64, Call)>()
            + callees.sum::<usize>()
    }
}

#[derive(Debug, Default)]
pub(super) struct Baselines {
    entries: Vec<Entry>,
    services: Vec<(u64, Recent)>,
    by_key: HashMap<CallKey, (CallId, OperationId)>,
    /// For each operation, the first call to it, which stands in when its parent is not known.
    by_operation: HashMap<u64, CallId>,
    /// Each service's place in `services`.
    by_service: HashMap<u64, usize>,
    heap_bytes: usize,
}

impl Baselines {
    /// From the calls to any of `operations`, and the recent records of their services by key.
    pub fn new(entries: Vec<Entry>, services: Vec<(u64, Recent)>, operations: &Operations) -> Self {
        let mut baselines = Self::default();
        for entry in entries {
            if let Some(operation) = operations.by_key(entry.key.1) {
                baselines.insert(entry, operation);
            }
        }
        for (key, recent) in services {
            if let Some(&index) = baselines.by_service.get(&key) {
                baselines.services[index].1 = recent;
            }
        }
        baselines.measure();
        baselines
    }

    /// What [`Baselines::new`] takes.
    pub fn parts(&self) -> (&[Entry], &[(u64, Recent)]) {
        (&self.entries, &self.services)
    }

    /// As [`Call::observe`], and with the record of the call's service.
    #[inline]
    pub fn observe(
        &mut self,
        id: CallId,
        sample: &Sample<'_>,
        children: impl Iterator<Item = u64>,
        evidence: &mut Evidence,
    ) {
        let entry = &mut self.entries[id.0 as usize];
        entry.call.observe(sample, children, evidence);
        if entry.call.known_children() > 1 && sample.node.child_count == 1 {
            entry.observe_by_callee(sample, evidence);
        }
        let service = &mut self.services[entry.service].1;
        service.advance(sample.second);
        service.add(evidence.own);
        evidence.service = service.long;
    }

    #[inline]
    pub fn find(&self, key: CallKey) -> Option<(CallId, OperationId)> {
        self.by_key.get(&key).copied()
    }

    pub fn any_call_to(&self, operation: u64) -> Option<CallId> {
        let on_top = self.find((TOP, operation)).map(|(call, _)| call);
        on_top.or_else(|| self.by_operation.get(&operation).copied())
    }

    pub fn call(&self, id: CallId) -> &Call {
        &self.entries[id.0 as usize].call
    }

    /// The call from `parent` to `operation`, added if it is new and there is room.
    pub fn resolve(
        &mut self,
        parent: u64,
        operation: OperationId,
        operations: &Operations,
        room: bool,
    ) -> Option<CallId> {
        let key = (parent, operations.get(operation).key());
        let service_key = operations.get(operation).service_key;
        let new =
            || Entry { key, service_key, service: 0, call: Call::default(), by_callee: Vec::new() };
        let known = self.find(key).map(|(call, _)| call);
        known.or_else(|| room.then(|| self.insert(new(), operation)))
    }

    fn insert(&mut self, mut entry: Entry, operation: OperationId) -> CallId {
        entry.service = *self.by_service.entry(entry.service_key).or_insert_with(|| {
            self.services.push((entry.service_key, Recent::default()));
            self.services.len() - 1
        });
        let id = CallId(self.entries.len() as u32);
        self.by_key.insert(entry.key, (id, operation));
        if entry.key.0 != LATE {
            self.by_operation.entry(entry.key.1).or_insert(id);
        }
        self.heap_bytes += NEW_CALL_BYTES;
        self.entries.push(entry);
        id
    }

    /// Drops the calls last seen before `second`. `renumbered` says that `operations` were.
    pub fn retain(&mut self, second: u64, operations: &Operations, renumbered: bool) {
        let fresh = |entry: &Entry| entry.call.last_seen() >= second;
        if renumbered || !self.entries.iter().all(fresh) {
            let Self { entries, services, .. } = std::mem::take(self);
            *self = Self::new(entries.into_iter().filter(fresh).collect(), services, operations);
        } else {
            self.measure();
        }
    }

    fn measure(&mut self) {
        self.heap_bytes = self.entries.iter().map(Entry::heap_bytes).sum();
    }

    /// Learns all that is pending, but for outages.
    pub fn settle(&mut self) {
        for Entry { call, by_callee, .. } in &mut self.entries {
            call.settle();
            by_callee.iter_mut().for_each(|(_, call)| call.settle());
        }
    }

    pub fn bytes(&self) -> usize {
        let lists = self.entries.capacity() * size_of::<Entry>()
            + self.services.capacity() * size_of::<(u64, Recent)>();
        let slots =
            self.by_key.capacity() + self.by_operation.capacity() + self.by_service.capacity();
        lists + slots * 32 + self.heap_bytes
    }
}
