//! What detection reads of a span, borrowed from the bytes that the buffer holds.

use std::sync::OnceLock;

/// The service that sent a span. Namespaces and environments have separate baselines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Service {
    name: Box<str>,
    key: u64,
}

impl Service {
    /// From `service.name`, `service.namespace` and `deployment.environment.name`; any may be empty.
    pub fn new(name: &str, namespace: &str, environment: &str) -> Self {
        let key = [name, namespace, environment]
            .iter()
            .fold(0, |seed, part| xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed));
        Self { name: if name.is_empty() { "unknown_service" } else { name }.into(), key }
    }

    /// The name that a back end lists the service under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Identifies the service across processes and releases.
    pub fn key(&self) -> u64 {
        self.key
    }
}

/// OTLP's span kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    #[default]
    Unspecified,
    Internal,
    Server,
    Client,
    Producer,
    Consumer,
}

/// One span.
#[derive(Debug, Clone, Copy)]
pub struct Span<'a> {
    /// The span id, read big-endian; 0 when it is missing.
    pub id: u64,
    /// The parent's span id; 0 for a root.
    pub parent_id: u64,
    /// Unix nanoseconds, by the sender's clock.
    pub start: u64,
    /// Unix nanoseconds, by the sender's clock; may lie before `start`.
    pub end: u64,
    /// The name as sent, which may be invalid UTF-8.
    pub name: &'a [u8],
    /// `http.route`, or empty.
    pub route: &'a [u8],
    /// The span kind.
    pub kind: Kind,
    /// Whether the status or a status attribute says that the call failed.
    pub error: bool,
    /// The HTTP response status, or 0.
    pub http_status: u16,
    /// Who sent it.
    pub service: &'a Service,
    /// Where detection may leave what it made of the service, name and route, for all spans that
    /// share those.
    pub operation_key: Option<&'a OnceLock<u64>>,
}

impl Span<'_> {
    /// Nanoseconds from start to end, unless the two make no sense together, as when one is unset.
    pub fn duration(&self) -> Option<u64> {
        const LONGEST_NS: u64 = 30 * 24 * 3600 * 1_000_000_000;
        self.end.checked_sub(self.start).filter(|&ns| ns <= LONGEST_NS && self.end != 0)
    }
}

/// The spans that share a trace id.
pub trait Trace: Sync {
    /// The spans, in the same order on every call. There is at least one.
    fn spans(&self) -> impl Iterator<Item = Span<'_>>;

    /// How many spans there are.
    fn span_count(&self) -> usize {
        self.spans().count()
    }

    /// Whether the wait was cut short, by the memory cap or a shutdown, so more spans may follow.
    fn cut_short(&self) -> bool {
        false
    }
}

impl Trace for Vec<Span<'_>> {
    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.iter().copied()
    }
}
