//! Traces in the order in which they fall due.
//!
//! One large heap would miss the cache at every level. So places lie unsorted in slices of time,
//! and only the earliest slice is sorted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::TenantId;
use super::traces::PREFETCH;
use crate::otlp::TraceId;

/// A slice is 2^23 ns long: 8 ms, or about a hundred traces at a high rate.
const SLICE_BITS: u32 = 23;

/// A trace's place in the order of decisions. A new span leaves it where it is; it is moved back
/// when it comes up too soon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub due: u64,
    pub end: u64,
    pub id: TraceId,
    pub tenant: TenantId,
}

#[derive(Default)]
pub struct Queue {
    /// The places that `open_slice` had when it was opened, with the earliest at the end.
    opened: Vec<Place>,
    /// How many of them have not been previewed.
    unseen: usize,
    /// Those that have come since, for that slice or an earlier one.
    newcomers: BinaryHeap<Reverse<Place>>,
    open_slice: u64,
    /// Empty if both of the others are.
    later: BTreeMap<u64, Vec<Place>>,
    later_capacity: usize,
}

impl Queue {
    pub fn bytes(&self) -> usize {
        const SLICE_OVERHEAD: usize = 80;
        let places = self.opened.capacity() + self.newcomers.capacity() + self.later_capacity;
        places * size_of::<Place>() + self.later.len() * SLICE_OVERHEAD
    }

    pub fn peek(&self) -> Option<&Place> {
        match (self.opened.last(), self.newcomers.peek()) {
            (Some(opened), Some(Reverse(newcomer))) => Some(opened.min(newcomer)),
            (opened, newcomer) => opened.or(newcomer.map(|place| &place.0)),
        }
    }

    pub fn push(&mut self, place: Place) {
        let slice = place.due >> SLICE_BITS;
        if self.peek().is_none() {
            self.open_slice = slice;
        }
        if slice <= self.open_slice {
            return self.newcomers.push(Reverse(place));
        }
        let places = match self.later.last_entry() {
            Some(last) if *last.key() == slice => last.into_mut(),
            _ => self.later.entry(slice).or_default(),
        };
        self.later_capacity -= places.capacity();
        places.push(place);
        self.later_capacity += places.capacity();
    }

    pub fn pop(&mut self) -> Option<Place> {
        let place = *self.peek()?;
        if self.opened.pop_if(|last| *last == place).is_none() {
            self.newcomers.pop();
        }
        if self.peek().is_none() {
            (self.open_slice, self.opened) = self.later.pop_first().unwrap_or_default();
            self.later_capacity -= self.opened.capacity();
            self.opened.sort_unstable_by(|a, b| b.cmp(a));
            (self.unseen, self.newcomers) = (self.opened.len(), BinaryHeap::new());
        }
        Some(place)
    }

    /// Some of the places that come next, once those of the last preview are gone.
    pub fn preview(&mut self) -> &[Place] {
        if self.opened.len() > self.unseen {
            return &[];
        }
        self.unseen = self.opened.len().saturating_sub(PREFETCH);
        &self.opened[self.unseen..]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_gives_places_in_the_order_of_one_heap(steps: Vec<Option<(u8, u8)>>) {
            let (mut queue, mut heap) = (Queue::default(), BinaryHeap::new());
            for step in steps.into_iter().chain([None; 100]) {
                if let Some((due, end)) = step {
                    let due = u64::from(due) << (SLICE_BITS - 4);
                    let place = Place { due, end: end.into(), id: [0; 16], tenant: 0 };
                    queue.push(place);
                    heap.push(Reverse(place));
                } else {
                    prop_assert_eq!(queue.pop(), heap.pop().map(|place| place.0));
                }
            }
            prop_assert_eq!(queue.bytes(), 0);
        }
    }
}
