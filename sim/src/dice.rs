//! Randomness: seeded streams, and noise that is a pure function of a key and a time.

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64Mcg;

/// A seeded stream of draws.
#[derive(Debug, Clone)]
pub(crate) struct Dice(Pcg64Mcg);

impl Dice {
    /// Each `purpose` has its own stream, so drawing more for one leaves the others alone.
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self::keyed(purpose.bytes().fold(seed, |key, byte| mix(key, byte.into())))
    }

    pub fn keyed(key: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(key))
    }

    /// Never 0, which means "missing" in OTLP.
    pub fn id(&mut self) -> u64 {
        self.0.random::<u64>().max(1)
    }

    pub fn unit(&mut self) -> f64 {
        self.0.random()
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.unit() < probability
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// Every order of magnitude from `low` to `high` is equally likely.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// [`Self::scale`] with the given probability, else 0.
    pub fn sometimes(&mut self, probability: f64, low: f64, high: f64) -> f64 {
        if self.chance(probability) { self.scale(low, high) } else { 0.0 }
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0.random_range(0..count)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// An index, in proportion to its weight.
    pub fn weighted(&mut self, weights: &[f64]) -> usize {
        let mut left = self.unit() * weights.iter().sum::<f64>();
        let found = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        found.unwrap_or(0)
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    /// Mean 1.
    pub fn exponential(&mut self) -> f64 {
        self.0.sample(Exp1)
    }

    /// Median 1.
    pub fn log_normal(&mut self, sigma: f64) -> f64 {
        (sigma * self.normal()).exp()
    }
}

/// Hashes two words into one.
pub(crate) fn mix(key: u64, word: u64) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let keyed = fold(key ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15);
    fold(keyed ^ word, 0xd134_2543_de82_ef95)
}

/// A number from 0 to 1 that is always the same for these two words.
pub(crate) fn fixed_unit(key: u64, word: u64) -> f64 {
    (mix(key, word) >> 11) as f64 / (1u64 << 53) as f64
}

/// A curve with mean 0 and a deviation near 1, which takes a new course at each whole `phase`.
pub(crate) fn wander(key: u64, phase: f64) -> f64 {
    let step = phase as u64;
    let (from, to) = (fixed_unit(key, step), fixed_unit(key, step + 1));
    (from + (to - from) * (phase - step as f64) - 0.5) * 4.0
}
