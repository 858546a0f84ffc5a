//! A queue that hands things back in order of time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

#[derive(Debug)]
pub(crate) struct Timeline<T>(BinaryHeap<Due<T>>);

impl<T> Timeline<T> {
    pub fn new() -> Self {
        Self(BinaryHeap::new())
    }

    pub fn push(&mut self, at: f64, item: T) {
        self.0.push(Due(at, item));
    }

    /// When the earliest item is due; infinite when there is none.
    pub fn next_at(&self) -> f64 {
        self.0.peek().map_or(f64::INFINITY, |due| due.0)
    }

    pub fn pop(&mut self) -> Option<T> {
        self.0.pop().map(|due| due.1)
    }
}

#[derive(Debug)]
struct Due<T>(f64, T);

impl<T> Ord for Due<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.total_cmp(&self.0)
    }
}

impl<T> PartialOrd for Due<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Due<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Due<T> {}
