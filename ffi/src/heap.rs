//! Gives freed memory back to the system.
//!
//! glibc keeps what is freed in the arena of the thread that allocated it. Each backlog of output,
//! and each reloaded engine, uses other threads, so resident memory would add up all their peaks.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What a trim frees must be faulted in again, so it is not done often.
const INTERVAL: Duration = Duration::from_secs(5);

/// Trims the heap now and then, and once more when it is dropped.
pub struct Trimmer {
    last: Mutex<Instant>,
}

impl Trimmer {
    pub fn new() -> Self {
        fix_thresholds();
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

/// A trim leaves the top of each arena alone. That shrinks only past a threshold, which glibc
/// raises to as much as 64 MiB once a large table is freed, unless it has been set.
fn fix_thresholds() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for threshold in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        /// Above what a request or a round allocates, so that those cost no system call.
        const BYTES: i32 = 4 << 20;
        // SAFETY: it changes only when the allocator asks the system for memory, or returns it.
        unsafe { libc::mallopt(threshold, BYTES) };
    }
}

fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, and locks each arena while it works on it.
    unsafe {
        libc::malloc_trim(0);
    }
}
