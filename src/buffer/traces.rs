//! The buffered traces, by tenant and id.
//!
//! They lie end to end, under a small index. A table of whole traces would take three times its
//! room whenever it is rebuilt, which steady insertion and removal bring about.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::{Held, TenantId};
use crate::otlp::TraceId;

/// Traces that are fetched into the cache together, ahead of their turn.
pub const PREFETCH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    hash: u32,
    at: u32,
}

#[derive(Default)]
pub struct Traces {
    hasher: RandomState,
    index: HashTable<Entry>,
    list: Vec<Held>,
}

/// The table takes its slot from the low bits and its tag from the high ones.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Traces {
    /// What a trace costs when the list and the index have just doubled.
    pub const COST: usize = 2 * size_of::<Held>() + (size_of::<Entry>() + 1) * 16 / 7;

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn bytes(&self) -> usize {
        self.index.allocation_size() + self.list.capacity() * size_of::<Held>()
    }

    #[inline]
    fn hash(&self, tenant: TenantId, id: &TraceId) -> u32 {
        self.hasher.hash_one((u128::from_ne_bytes(*id), tenant)) as u32
    }

    /// Where a trace is, until the next removal.
    #[inline]
    pub fn find(&self, tenant: TenantId, id: &TraceId) -> Option<usize> {
        let hash = self.hash(tenant, id);
        let is_it = |entry: &Entry| entry.hash == hash && self[entry.at as usize].is(tenant, id);
        self.index.find(widened(hash), is_it).map(|entry| entry.at as usize)
    }

    /// Adds a trace that is not there, and returns where it is.
    #[inline]
    pub fn insert(&mut self, held: Held) -> usize {
        let (hash, at) = (self.hash(held.tenant, &held.id), self.list.len());
        let entry = Entry { hash, at: at as u32 };
        self.index.insert_unique(widened(hash), entry, |entry| widened(entry.hash));
        self.list.push(held);
        at
    }

    /// The last trace takes its place.
    pub fn remove(&mut self, at: usize) -> Held {
        let [gone, moved] = [at, self.list.len() - 1]
            .map(|at| Entry { hash: self.hash(self[at].tenant, &self[at].id), at: at as u32 });
        if let Ok(entry) = self.index.find_entry(widened(gone.hash), |&entry| entry == gone) {
            entry.remove();
        }
        if let Some(entry) = self.index.find_mut(widened(moved.hash), |&entry| entry == moved) {
            entry.at = gone.at;
        }
        self.list.swap_remove(at)
    }

    /// The traces that probably have these ids, brought into the cache. No loop here branches on
    /// what it fetches, so its misses overlap, where plain lookups would wait for each in turn.
    pub fn prefetch<'a>(
        &self,
        ids: impl Iterator<Item = (TenantId, &'a TraceId)>,
    ) -> impl Iterator<Item = &Held> {
        let hashes: SmallVec<[u64; PREFETCH]> =
            ids.map(|(tenant, id)| widened(self.hash(tenant, id))).collect();
        hashes.iter().for_each(|&hash| _ = black_box(self.index.iter_hash(hash)));
        let found = hashes.iter().filter_map(|&hash| self.index.iter_hash(hash).next());
        let found: SmallVec<[&Held; PREFETCH]> = found.map(|it| &self[it.at as usize]).collect();
        found.iter().for_each(|held| _ = black_box((held.id[0], held.due, held.tenant)));
        found.into_iter()
    }

    /// Gives back the room that a burst left behind.
    pub fn trim(&mut self) {
        const SLACK_BYTES: usize = 32 << 10;
        if self.bytes() > self.len() * Self::COST + SLACK_BYTES {
            self.list.shrink_to(self.len() + self.len() / 2);
            self.index.shrink_to_fit(|entry| widened(entry.hash));
        }
    }
}

impl std::ops::Index<usize> for Traces {
    type Output = Held;

    fn index(&self, at: usize) -> &Held {
        &self.list[at]
    }
}

impl std::ops::IndexMut<usize> for Traces {
    fn index_mut(&mut self, at: usize) -> &mut Held {
        &mut self.list[at]
    }
}
