//! Lets workers change shared state one at a time, in the order in which they took their work.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A turn is usually over sooner than a thread can be put to sleep and woken.
const SPINS: usize = 2_000;

pub(super) struct Turns<T> {
    state: Mutex<T>,
    /// The number whose turn it is. It changes only while `state` is locked.
    current: AtomicUsize,
    changed: Condvar,
}

/// A place in the line. Dropping it gives the turn up, so a panic strands nobody behind it.
pub(super) struct Ticket<'a, T> {
    turns: &'a Turns<T>,
    number: usize,
}

impl<T> Turns<T> {
    pub fn new(state: T) -> Self {
        Self { state: Mutex::new(state), current: AtomicUsize::new(0), changed: Condvar::new() }
    }

    /// Each number from 0 up must be taken once, by a thread that is running.
    pub fn ticket(&self, number: usize) -> Ticket<'_, T> {
        Ticket { turns: self, number }
    }
}

impl<T> Ticket<'_, T> {
    /// Runs `work` once all lower numbers have had their turn.
    pub fn in_turn(self, work: impl FnOnce(&mut T)) {
        work(&mut self.wait());
    }

    fn wait(&self) -> MutexGuard<'_, T> {
        let is_early = || self.turns.current.load(Ordering::Relaxed) != self.number;
        (0..SPINS).take_while(|_| is_early()).for_each(|_| std::hint::spin_loop());
        let mut state = self.turns.state.lock();
        self.turns.changed.wait_while(&mut state, |_| is_early());
        state
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        let state = self.wait();
        self.turns.current.store(self.number + 1, Ordering::Relaxed);
        drop(state);
        self.turns.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_come_in_order_though_some_threads_panic() {
        let turns = Turns::new(Vec::new());
        std::thread::scope(|scope| {
            let threads = [5, 3, 4, 0, 2, 1].map(|number| {
                let ticket = turns.ticket(number);
                scope.spawn(move || {
                    assert_ne!(number, 1, "before its turn");
                    ticket.in_turn(|order| {
                        assert_ne!(number, 3, "in its turn");
                        order.push(number);
                    });
                })
            });
            assert_eq!(threads.into_iter().filter_map(|thread| thread.join().err()).count(), 2);
        });
        assert_eq!(turns.state.into_inner(), [0, 2, 4, 5]);
    }
}
