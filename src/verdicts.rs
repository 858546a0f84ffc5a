//! Remembers what was decided, for the spans that come late. A verdict takes 14 bytes.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use crate::otlp::TraceId;
use crate::policy::{KeptBy, Odds, Ruling};

/// How long a verdict lasts, unless its share of the cap runs out first.
const LIFETIME: u64 = 5 * EPOCH;
const EPOCH: u64 = 60_000_000_000;
/// Verdicts are forgotten an epoch at a time. One ends after a minute, or when it has filled its
/// part of the table.
const EPOCHS: usize = 8;
/// Each is rebuilt on its own, which keeps the pauses short.
const SHARDS: usize = 256;

/// What late spans inherit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Remembered {
    /// `None` if scoring failed.
    pub score: Option<f32>,
    /// `None` if there was too little history to judge.
    pub detected: Option<bool>,
    pub muted: bool,
    pub ruling: Ruling,
}

impl Remembered {
    /// Stands for a trace while it is being scored.
    pub const PENDING: Self =
        Self { score: None, detected: None, muted: false, ruling: Ruling::DROPPED };
}

/// With the shard, `key` is 56 bits of a keyed hash. Among three million verdicts, a new trace is
/// mistaken for a decided one once in 2 × 10^10.
#[derive(Clone, Copy)]
struct Entry {
    key: [u8; 6],
    score: [u8; 4],
    kept_by: u8,
    odds: u8,
    /// The epoch, then four flags.
    bits: u8,
}

impl Entry {
    fn new(key: [u8; 6], epoch: usize, verdict: Remembered) -> Self {
        let Remembered { score, detected, muted, ruling } = verdict;
        let flags = [detected.is_some(), detected == Some(true), muted, ruling.by_rule];
        Self {
            key,
            score: score.unwrap_or(f32::NAN).to_ne_bytes(),
            kept_by: ruling.kept_by.index() as u8,
            odds: ruling.odds.0,
            bits: flags.iter().fold(epoch as u8, |bits, &flag| bits << 1 | u8::from(flag)),
        }
    }

    fn epoch(&self) -> usize {
        usize::from(self.bits >> 4)
    }

    fn verdict(&self) -> Remembered {
        let [judged, detected, muted, by_rule] = [8, 4, 2, 1].map(|flag| self.bits & flag != 0);
        let kept_by = KeptBy::from_index(self.kept_by.into());
        Remembered {
            score: Some(f32::from_ne_bytes(self.score)).filter(|score| !score.is_nan()),
            detected: judged.then_some(detected),
            muted,
            ruling: Ruling { kept_by, odds: Odds(self.odds), by_rule },
        }
    }
}

/// The table takes its slot from the low bits and its tag from the high ones.
fn table_hash([a, b, c, d, e, f]: [u8; 6]) -> u64 {
    u64::from_le_bytes([a, b, c, d, 0, 0, e, f])
}

#[derive(Default)]
struct Shard {
    table: HashTable<Entry>,
    /// When the verdicts of each epoch run out.
    expiries: [u64; EPOCHS],
    epoch: usize,
    epoch_ends: u64,
    epoch_len: usize,
}

impl Shard {
    /// Builds a new table, because deleting from the old one would leave tombstones that make it
    /// double.
    fn start_epoch(&mut self, now: u64, ends: u64) {
        self.epoch = (self.epoch + 1) % EPOCHS;
        self.expiries[self.epoch] = 0;
        let live = || self.table.iter().filter(|entry| now < self.expiries[entry.epoch()]);
        let mut table = HashTable::with_capacity(live().count());
        for entry in live() {
            table.insert_unique(table_hash(entry.key), *entry, |entry| table_hash(entry.key));
        }
        (self.table, self.epoch_ends, self.epoch_len) = (table, ends, 0);
    }
}

pub struct Verdicts {
    hasher: RandomState,
    shards: Vec<Shard>,
    max_epoch_len: usize,
    bytes: usize,
}

impl Verdicts {
    pub fn new(max_bytes: usize) -> Self {
        let slots = 1 << (max_bytes / SHARDS / (size_of::<Entry>() + 1)).max(16).ilog2();
        Self {
            hasher: RandomState::default(),
            shards: std::iter::repeat_with(Shard::default).take(SHARDS).collect(),
            max_epoch_len: (slots / 8 * 7 - 1) / EPOCHS,
            bytes: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn locate(&self, tenant: u64, id: &TraceId) -> (usize, [u8; 6]) {
        let hash = self.hasher.hash_one((u128::from_ne_bytes(*id), tenant));
        let [shard, _, key @ ..] = hash.to_le_bytes();
        (shard.into(), key)
    }

    /// Brings the place where a trace's verdict is looked for into the cache.
    #[inline]
    pub fn prefetch(&self, tenant: u64, id: &TraceId) {
        let (index, key) = self.locate(tenant, id);
        black_box(self.shards[index].table.iter_hash(table_hash(key)));
    }

    pub fn get(&self, tenant: u64, id: &TraceId, now: u64) -> Option<Remembered> {
        let (index, key) = self.locate(tenant, id);
        let shard = &self.shards[index];
        let entry = shard.table.find(table_hash(key), |entry| entry.key == key)?;
        (now < shard.expiries[entry.epoch()]).then(|| entry.verdict())
    }

    /// Stores or replaces a verdict, which then lasts from `now`.
    pub fn set(&mut self, tenant: u64, id: &TraceId, verdict: Remembered, now: u64) {
        let (index, key) = self.locate(tenant, id);
        let shard = &mut self.shards[index];
        self.bytes -= shard.table.allocation_size();
        if now >= shard.epoch_ends || shard.epoch_len >= self.max_epoch_len {
            // Staggered, so that the shards are not all rebuilt at once.
            let stagger = EPOCH / SHARDS as u64 * index as u64;
            shard.start_epoch(now, now + EPOCH + if shard.epoch_ends == 0 { stagger } else { 0 });
        }
        shard.expiries[shard.epoch] = shard.expiries[shard.epoch].max(now + LIFETIME + 1);
        let (hash, new) = (table_hash(key), Entry::new(key, shard.epoch, verdict));
        if let Some(entry) = shard.table.find_mut(hash, |entry| entry.key == key) {
            shard.epoch_len += usize::from(entry.epoch() != shard.epoch);
            *entry = new;
        } else {
            shard.epoch_len += 1;
            shard.table.insert_unique(hash, new, |entry| table_hash(entry.key));
        }
        self.bytes += shard.table.allocation_size();
    }
}
