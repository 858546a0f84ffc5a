//! Gives freed memory back to the system.
//!
//! glibc keeps what is freed in the arena of the thread that allocated it. Each backlog of output,
//! and each reloaded engine, uses other threads, so resident memory would add up all their peaks.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A trim takes a few milliseconds at most.
const INTERVAL: Duration = Duration::from_secs(5);

/// Trims the heap now and then, and once more when it is dropped.
pub struct Trimmer {
    last: Mutex<Instant>,
}

impl Trimmer {
    pub fn new() -> Self {
        Self { last: Mutex::new(Instant::now()) }
    }

    pub fn trim_if_due(&self) {
        if let Some(mut last) = self.last.try_lock().filter(|last| last.elapsed() >= INTERVAL) {
            trim();
            *last = Instant::now();
        }
    }
}

impl Drop for Trimmer {
    fn drop(&mut self) {
        trim();
    }
}

fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, and locks each arena while it works on it.
    unsafe {
        libc::malloc_trim(0);
    }
}
