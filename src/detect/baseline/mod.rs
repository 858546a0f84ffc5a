//! What the detector has learned, split by service so that workers can update it side by side.

mod call;
mod drift;
mod histogram;
mod recent;
mod schedule;
mod shapes;
mod surge;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(super) use self::call::{Call, Evidence, FLOOR_MS, Sample, milliseconds, noticeable};
pub(super) use self::recent::Recent;
use super::operations::Operation;

/// Fixed, so that nothing depends on the number of workers.
pub(super) const SHARDS: usize = 16;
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
pub(super) struct CallId {
    pub shard: u32,
    index: u32,
}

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
            *evidence = evidence.with_times_of(&narrower);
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

/// The calls of some services.
#[derive(Debug, Default)]
pub(super) struct Shard {
    entries: Vec<Entry>,
    services: Vec<Recent>,
}

#[derive(Debug, Default)]
pub(super) struct Baselines {
    pub shards: [Shard; SHARDS],
    by_key: HashMap<CallKey, CallId>,
    /// For each operation, the first call to it, which stands in when its parent is not known.
    by_operation: HashMap<u64, CallId>,
    /// Each service's shard and its place there.
    services: HashMap<u64, (usize, usize)>,
    heap_bytes: usize,
}

impl Shard {
    /// As [`Call::observe`], and with the record of the call's service.
    #[inline]
    pub fn observe(
        &mut self,
        id: CallId,
        sample: &Sample<'_>,
        children: impl Iterator<Item = u64>,
        evidence: &mut Evidence,
    ) {
        let entry = &mut self.entries[id.index as usize];
        entry.call.observe(sample, children, evidence);
        if sample.node.child_count == 1 && entry.call.known_children() > 1 {
            entry.observe_by_callee(sample, evidence);
        }
        let service = &mut self.services[entry.service];
        service.advance(sample.second);
        service.add(evidence.own);
        evidence.service = service.long;
    }
}

impl Baselines {
    /// From calls, and the recent records of their services by key.
    pub fn new(entries: Vec<Entry>, services: Vec<(u64, Recent)>) -> Self {
        let mut baselines = Self::default();
        for entry in entries {
            baselines.insert(entry);
        }
        for (key, recent) in services {
            if let Some(&(shard, index)) = baselines.services.get(&key) {
                baselines.shards[shard].services[index] = recent;
            }
        }
        baselines.measure();
        baselines
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.shards.iter().flat_map(|shard| &shard.entries)
    }

    pub fn services(&self) -> Vec<(u64, Recent)> {
        let recent = |&(shard, index): &(usize, usize)| self.shards[shard].services[index].clone();
        let mut services: Vec<_> =
            self.services.iter().map(|(&key, at)| (key, recent(at))).collect();
        services.sort_unstable_by_key(|&(key, _)| key);
        services
    }

    pub fn find(&self, key: CallKey) -> Option<CallId> {
        self.by_key.get(&key).copied()
    }

    pub fn any_call_to(&self, operation: u64) -> Option<CallId> {
        self.find((TOP, operation)).or_else(|| self.by_operation.get(&operation).copied())
    }

    pub fn call(&self, id: CallId) -> &Call {
        &self.shards[id.shard as usize].entries[id.index as usize].call
    }

    /// The call from `parent` to `operation`, added if it is new and there is room.
    pub fn resolve(&mut self, parent: u64, operation: &Operation, room: bool) -> Option<CallId> {
        let key = (parent, operation.key());
        let service_key = operation.service_key;
        let new =
            || Entry { key, service_key, service: 0, call: Call::default(), by_callee: Vec::new() };
        self.find(key).or_else(|| room.then(|| self.insert(new())))
    }

    fn insert(&mut self, mut entry: Entry) -> CallId {
        let next = self.services.len() % SHARDS;
        let (shard, service) = *self.services.entry(entry.service_key).or_insert_with(|| {
            self.shards[next].services.push(Recent::default());
            (next, self.shards[next].services.len() - 1)
        });
        let entries = &mut self.shards[shard].entries;
        let id = CallId { shard: shard as u32, index: entries.len() as u32 };
        self.by_key.insert(entry.key, id);
        if entry.key.0 != LATE {
            self.by_operation.entry(entry.key.1).or_insert(id);
        }
        self.heap_bytes += NEW_CALL_BYTES;
        entry.service = service;
        entries.push(entry);
        id
    }

    /// Drops the calls last seen before `second`.
    pub fn retain(&mut self, second: u64) {
        let fresh = |entry: &Entry| entry.call.last_seen() >= second;
        if self.entries().all(fresh) {
            self.measure();
        } else {
            let services = self.services();
            let entries = self.shards.iter_mut().flat_map(|shard| shard.entries.drain(..));
            *self = Self::new(entries.filter(fresh).collect(), services);
        }
    }

    fn measure(&mut self) {
        self.heap_bytes = self.entries().map(|entry| entry.heap_bytes()).sum();
    }

    /// Learns all that is pending, but for outages.
    pub fn settle(&mut self) {
        let entries = self.shards.iter_mut().flat_map(|shard| &mut shard.entries);
        for Entry { call, by_callee, .. } in entries {
            call.settle();
            by_callee.iter_mut().for_each(|(_, call)| call.settle());
        }
    }

    pub fn bytes(&self) -> usize {
        let in_shard = |shard: &Shard| {
            shard.entries.capacity() * size_of::<Entry>()
                + shard.services.capacity() * size_of::<Recent>()
        };
        let slots =
            self.by_key.capacity() + self.by_operation.capacity() + self.services.capacity();
        self.shards.iter().map(in_shard).sum::<usize>() + slots * 32 + self.heap_bytes
    }
}
