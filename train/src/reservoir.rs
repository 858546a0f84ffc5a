//! An even sample of a stream of traces, in bounded memory.

use std::collections::BTreeMap;

use crate::sample::Sample;

/// Large traces fill a reservoir sooner: it holds this many spans for each trace that it may hold.
const SPANS_PER_TRACE: usize = 100;

/// Keeps the traces that drew the lowest lots.
pub struct Reservoir<T> {
    kept: BTreeMap<u64, (T, Sample)>,
    room: usize,
    spans: usize,
    /// The lowest lot thrown out. Letting a higher one in would favour small and late traces.
    bar: u64,
}

impl<T> Reservoir<T> {
    pub fn new(room: usize) -> Self {
        Self { kept: BTreeMap::new(), room, spans: 0, bar: u64::MAX }
    }

    pub fn offer(&mut self, lot: u64, tag: T, sample: Sample) {
        if lot >= self.bar {
            return;
        }
        self.spans += sample.nodes.len();
        self.kept.insert(lot, (tag, sample));
        while self.kept.len() > self.room || self.spans > self.room.saturating_mul(SPANS_PER_TRACE)
        {
            let Some((lot, (_, sample))) = self.kept.pop_last() else { break };
            self.spans -= sample.nodes.len();
            self.bar = lot;
        }
    }

    pub fn into_kept(self) -> Vec<(T, Sample)> {
        self.kept.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_sample_is_bounded_and_favours_neither_late_nor_small_traces() {
        for large in [10, 1000] {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
            let mut reservoir = Reservoir::new(2000);
            for number in 0..20_000 {
                let nodes = vec![Default::default(); if number % 2 == 0 { large } else { 1 }];
                reservoir.offer(rng.random(), number, Sample { nodes, ..Sample::default() });
            }
            let kept = reservoir.into_kept();
            let spans: usize = kept.iter().map(|(_, sample)| sample.nodes.len()).sum();
            assert!(kept.len() <= 2000 && spans <= 2000 * SPANS_PER_TRACE);
            let share = |test: fn(i32) -> bool| {
                crate::fit::mean(kept.iter().map(|it| f64::from(test(it.0))))
            };
            assert!((share(|number| number < 10_000) - 0.5).abs() < 0.08);
            assert!((share(|number| number % 2 == 0) - 0.5).abs() < 0.08);
        }
    }
}
