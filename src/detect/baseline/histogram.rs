//! A log-scale histogram whose new samples wait until the call decides to learn them.

use serde::{Deserialize, Serialize};

use crate::detect::math::surprise;

/// A float's exponent and first two mantissa bits make four bins an octave.
const BIN_SHIFT: u32 = 21;

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
struct Bin {
    learned: f32,
    pending: u32,
    /// Of a sample this high or higher.
    surprise: f32,
}

/// Holds only the range of bins that it has seen.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Histogram {
    first: u16,
    bins: Vec<Bin>,
    /// Of a sample above every bin.
    surprise_beyond: f32,
    pub total: f32,
    pub median: f32,
    pub p90: f32,
    pub p99: f32,
    pub p999: f32,
}

fn bin_of(value: f32) -> u16 {
    (value.to_bits() >> BIN_SHIFT) as u16
}

fn lower_edge(bin: usize) -> f32 {
    f32::from_bits((bin as u32) << BIN_SHIFT)
}

impl Histogram {
    /// How unlikely a sample of at least `value` is.
    #[inline]
    pub fn surprise(&self, value: f32) -> f32 {
        let Some(index) = bin_of(value).checked_sub(self.first) else { return 0.0 };
        self.bins.get(index as usize).map_or(self.surprise_beyond, |bin| bin.surprise)
    }

    #[inline]
    pub fn add(&mut self, value: f32) {
        let bin = bin_of(value);
        if bin < self.first || usize::from(bin - self.first) >= self.bins.len() {
            self.widen(bin);
        }
        let pending = &mut self.bins[usize::from(bin - self.first)].pending;
        *pending = pending.saturating_add(1);
    }

    #[cold]
    fn widen(&mut self, bin: u16) {
        if self.bins.is_empty() {
            self.first = bin;
        }
        let below = usize::from(self.first.saturating_sub(bin));
        self.bins.splice(..0, std::iter::repeat_n(Bin::default(), below));
        self.first = self.first.min(bin);
        let length = self.bins.len().max(usize::from(bin - self.first) + 1);
        self.bins.resize(length, Bin { surprise: self.surprise_beyond, ..Bin::default() });
    }

    /// Scales what was learned by `keep`, and adds what is pending.
    pub fn commit(&mut self, keep: f32) {
        self.total = 0.0;
        for bin in &mut self.bins {
            bin.learned = bin.learned * keep + std::mem::take(&mut bin.pending) as f32;
            self.total += bin.learned;
        }
        let total = self.total;
        self.surprise_beyond = surprise(0.0, total);
        let mut above = 0.0;
        for (index, bin) in self.bins.iter_mut().enumerate().rev() {
            bin.surprise = surprise(above + bin.learned / 2.0, total);
            let index = index + usize::from(self.first);
            for (quantile, tail) in [
                (&mut self.p999, 0.001),
                (&mut self.p99, 0.01),
                (&mut self.p90, 0.1),
                (&mut self.median, 0.5),
            ] {
                let inside = tail * total - above;
                if inside > 0.0 && inside <= bin.learned {
                    let (low, high) = (lower_edge(index), lower_edge(index + 1));
                    *quantile = high - (high - low) * inside / bin.learned;
                }
            }
            above += bin.learned;
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bins.capacity() * size_of::<Bin>()
    }

    pub fn discard(&mut self) {
        self.bins.iter_mut().for_each(|bin| bin.pending = 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_committed_samples_shape_the_quantiles() {
        let mut histogram = Histogram::default();
        (1..=1000).rev().for_each(|value| histogram.add(value as f32));
        histogram.commit(1.0);
        (0..1000).for_each(|_| histogram.add(1e6));
        histogram.discard();
        histogram.commit(1.0);
        assert!((histogram.median - 500.0).abs() < 5.0 && (histogram.p90 - 900.0).abs() < 10.0);
        assert!(histogram.surprise(1e6) > 7.0 && histogram.surprise(0.5) == 0.0);
    }
}
