//! How `max_memory_mib` is shared out. Fixed shares keep one part from starving another.

/// Limits in bytes, unless the name says otherwise.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub total: usize,
    /// Batches are refused when undecided spans would take more than this.
    pub buffer: usize,
    /// Above this, traces are decided early. The gap to `buffer` absorbs what arrives meanwhile.
    pub crowded: usize,
    /// Deciding pauses while this much waits to leave by the kept route.
    pub kept: usize,
    /// Dropped traces are shed while this much waits to leave by their route.
    pub dropped: usize,
    pub baselines: usize,
    pub verdicts: usize,
    /// The tables of the rate limits.
    pub limits: usize,
    /// Traces are decided in rounds of about this size, up to three at a time.
    pub round: usize,
    /// A larger trace is decided at once, and the rest of it follows as late spans.
    pub trace_bytes: usize,
    /// The same by count, since scoring needs nearly a kilobyte for each span.
    pub trace_spans: usize,
}

impl Budget {
    pub fn new(max_memory_mib: usize) -> Self {
        let total = max_memory_mib << 20;
        Self {
            total,
            buffer: total / 2,
            crowded: total / 8 * 3,
            kept: total / 8,
            dropped: total / 16,
            baselines: total / 8,
            verdicts: total / 8,
            limits: total / 64,
            round: (total / 64).min(1 << 20),
            trace_bytes: (total / 16).min(1 << 30),
            trace_spans: (total / 2048).max(4096),
        }
    }
}
