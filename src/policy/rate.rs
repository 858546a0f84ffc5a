//! Recent activity by key, in tables of bounded size.

use foldhash::HashMap;

pub const SECOND: u64 = 1_000_000_000;

/// A sum that fades by a factor of e each second, so under steady input it reads as a rate.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rate {
    sum: f64,
    updated: u64,
}

impl Rate {
    pub fn at(&self, now: u64) -> f64 {
        self.sum * (-(now.saturating_sub(self.updated) as f64) / SECOND as f64).exp()
    }

    /// Returns the rate with `amount` in it.
    pub fn add(&mut self, amount: f64, now: u64) -> f64 {
        *self = Self { sum: self.at(now) + amount, updated: now };
        self.sum
    }
}

/// An entry that can be forgotten once it no longer affects a decision.
pub trait Fading: Default {
    fn has_faded(&self, now: u64) -> bool;
}

impl Fading for Rate {
    fn has_faded(&self, now: u64) -> bool {
        now.saturating_sub(self.updated) > 15 * SECOND
    }
}

/// The traces of one operation that were kept in its current minute.
#[derive(Default)]
pub struct Minute {
    pub kept: u32,
    ends: u64,
}

impl Minute {
    pub fn roll(&mut self, now: u64) -> &mut Self {
        if self.has_faded(now) {
            *self = Self { kept: 0, ends: now + 60 * SECOND };
        }
        self
    }
}

impl Fading for Minute {
    fn has_faded(&self, now: u64) -> bool {
        now >= self.ends
    }
}

/// Once it is full, new keys share one entry, so a flood of them is limited as one.
pub struct Table<T> {
    entries: HashMap<u64, T>,
    overflow: T,
    max_len: usize,
    next_sweep: u64,
}

impl<T: Fading> Table<T> {
    const SLOT_BYTES: usize = size_of::<(u64, T)>() + 1;

    pub fn new(max_bytes: usize) -> Self {
        let max_len = max_bytes / Self::SLOT_BYTES * 7 / 16;
        Self { entries: HashMap::default(), overflow: T::default(), max_len, next_sweep: 0 }
    }

    pub fn entry(&mut self, key: u64, now: u64) -> &mut T {
        if now >= self.next_sweep {
            self.entries.retain(|_, entry| !entry.has_faded(now));
            self.entries.shrink_to(self.max_len.min(2 * self.entries.len()));
            self.next_sweep = now + 5 * SECOND;
        }
        if self.entries.len() >= self.max_len && !self.entries.contains_key(&key) {
            return &mut self.overflow;
        }
        self.entries.entry(key).or_default()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.values().chain([&self.overflow])
    }

    pub fn bytes(&self) -> usize {
        self.entries.capacity() * 8 / 7 * Self::SLOT_BYTES
    }
}
