//! Healthy traces to hold beside an anomalous one.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::sketch::Sketch;

/// No further trace is kept once this many spans are held: about 80 MB.
const SPANS_HELD: usize = 1_000_000;

/// An even sample of up to `N` items from a stream, the same on every run.
#[derive(Debug)]
pub struct Sample<T, const N: usize> {
    pub items: Vec<T>,
    offered: u64,
}

impl<T, const N: usize> Default for Sample<T, N> {
    fn default() -> Self {
        Self { items: Vec::new(), offered: 0 }
    }
}

impl<T, const N: usize> Sample<T, N> {
    /// Returns the item that there was no room for.
    pub fn offer(&mut self, item: T) -> Option<T> {
        self.offered += 1;
        if self.items.len() < N {
            self.items.push(item);
            return None;
        }
        let slot = xxh3_64(&self.offered.to_le_bytes()) % self.offered;
        Some(match self.items.get_mut(slot as usize) {
            Some(kept) => std::mem::replace(kept, item),
            None => item,
        })
    }
}

#[derive(Debug, Default)]
pub struct Typical {
    /// By root operation, then by shape.
    samples: BTreeMap<u64, BTreeMap<Vec<u64>, Sample<Sketch, 9>>>,
    spans: usize,
}

impl Typical {
    pub fn offer(&mut self, sketch: Sketch) {
        if self.spans < SPANS_HELD {
            self.spans += sketch.steps.len();
            let shapes = self.samples.entry(sketch.steps[0].operation).or_default();
            let left_out = shapes.entry(sketch.shape.clone()).or_default().offer(sketch);
            self.spans -= left_out.map_or(0, |sketch| sketch.steps.len());
        }
    }

    /// The trace of median duration among those with the same root that have most in common with
    /// `odd`. A shape that is seldom seen counts for less, since it may be the fault itself.
    pub fn like(&self, odd: &Sketch) -> Option<&Sketch> {
        let shapes = self.samples.get(&odd.steps[0].operation)?;
        let fit = |shape: &[u64], seen: u64| {
            let shared = shape.iter().filter(|&&operation| odd.has(operation)).count();
            let overlap = shared as f64 / (shape.len() + odd.shape.len() - shared) as f64;
            overlap * seen as f64 / (seen + 3) as f64
        };
        let fits = shapes.iter().map(|(shape, sample)| (fit(shape, sample.offered), sample));
        let (_, sample) = fits.max_by(|a, b| a.0.total_cmp(&b.0))?;
        median(sample.items.iter().collect(), |sketch| sketch.duration)
    }
}

pub fn median<T>(mut items: Vec<T>, key: impl Fn(&T) -> u64) -> Option<T> {
    items.sort_by_key(key);
    let middle = items.len() / 2;
    items.into_iter().nth(middle)
}
