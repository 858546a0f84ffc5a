//! Traces in the order in which they fall due.
//!
//! One large heap would miss the cache at every level. So places lie unsorted in slices of time,
//! and only the earliest slice is made a heap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::TenantId;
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
    /// All places in `open_slice` and before it. It is empty only if `later` is.
    front: BinaryHeap<Reverse<Place>>,
    open_slice: u64,
    later: BTreeMap<u64, Vec<Reverse<Place>>>,
    later_capacity: usize,
    is_fresh: bool,
}

impl Queue {
    pub fn bytes(&self) -> usize {
        const SLICE_OVERHEAD: usize = 80;
        let places = self.front.capacity() + self.later_capacity;
        places * size_of::<Place>() + self.later.len() * SLICE_OVERHEAD
    }

    pub fn peek(&self) -> Option<&Place> {
        self.front.peek().map(|place| &place.0)
    }

    pub fn push(&mut self, place: Place) {
        let slice = place.due >> SLICE_BITS;
        if self.front.is_empty() {
            self.open_slice = slice;
        }
        if slice <= self.open_slice {
            return self.front.push(Reverse(place));
        }
        let places = match self.later.last_entry() {
            Some(last) if *last.key() == slice => last.into_mut(),
            _ => self.later.entry(slice).or_default(),
        };
        self.later_capacity -= places.capacity();
        places.push(Reverse(place));
        self.later_capacity += places.capacity();
    }

    pub fn pop(&mut self) -> Option<Place> {
        let Reverse(place) = self.front.pop()?;
        if self.front.is_empty() {
            let (slice, places) = self.later.pop_first().unwrap_or_default();
            self.later_capacity -= places.capacity();
            (self.open_slice, self.front, self.is_fresh) = (slice, places.into(), true);
        }
        Some(place)
    }

    /// The places that come next, in no order; only the first time it is asked about them.
    pub fn preview(&mut self) -> impl Iterator<Item = &Place> {
        let fresh = std::mem::take(&mut self.is_fresh).then_some(self.front.as_slice());
        fresh.unwrap_or_default().iter().map(|place| &place.0)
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
