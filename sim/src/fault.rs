//! What can go wrong.

/// One incident. It applies to the requests that arrive while it lasts.
#[derive(Debug, Clone)]
pub struct Fault {
    /// What goes wrong, and how badly.
    pub kind: FaultKind,
    /// Where, in [`System::services`](crate::System::services).
    pub service: usize,
    /// One pod of the service, or all.
    pub pod: Option<usize>,
    /// One of [`System::endpoints`](crate::System::endpoints) that runs there, or all.
    pub endpoint: Option<usize>,
    /// When it starts.
    pub start: f64,
    /// How long it lasts.
    pub seconds: f64,
    /// The share of the work or packets there that it hits.
    pub share: f64,
    /// How long that share takes to build up from nothing.
    pub ramp: f64,
    /// Whether it ends as soon as it has left one mark on one trace.
    pub once: bool,
}

impl Fault {
    /// A fault that hits all of a service, at full strength from its start.
    pub fn new(kind: FaultKind, service: usize, start: f64, seconds: f64) -> Self {
        let (pod, endpoint) = (None, None);
        Self { kind, service, pod, endpoint, start, seconds, share: 1.0, ramp: 0.0, once: false }
    }

    pub(crate) fn share_at(&self, at: f64) -> f64 {
        let age = at - self.start;
        if age < self.ramp { self.share * age / self.ramp } else { self.share }
    }
}

/// What a [`Fault`] does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// Packets leave the pod late: its replies, and its own requests.
    NetworkDelay {
        /// The mean delay.
        seconds: f64,
        /// How far it varies each way, as a share of the mean, up to 1.
        jitter: f64,
    },
    /// Packets from the pod are lost, and TCP sends them again after 200 ms, doubling each time.
    NetworkLoss {
        /// The chance of each loss.
        chance: f64,
    },
    /// The pod answers no calls and sends no spans for them.
    PodFailure {
        /// How long a caller takes to find out.
        wait: f64,
    },
    /// The pod competes for CPU.
    CpuStress {
        /// Multiplies work time.
        slowdown: f64,
        /// The chance of a stall when it wakes, and in each 10 ms of work.
        stall_chance: f64,
        /// The mean length of a stall.
        stall: f64,
    },
    /// The pod is short of memory, and stops altogether to reclaim some in every second.
    MemoryStress {
        /// Multiplies work time.
        slowdown: f64,
        /// The median length of a stop.
        pause: f64,
    },
    /// Work waits, as on a lock, a slow query or a third party.
    SlowCalls {
        /// The median wait.
        seconds: f64,
    },
    /// Work throws part of the way through, and its callers retry or give up.
    FailedCalls {
        /// Whether the spans say so.
        status: bool,
    },
    /// Work runs as usual and reports an error, which its callers ignore.
    IgnoredErrors,
    /// Work returns early and reports success.
    WrongResult {
        /// Whether the answer makes callers skip the rest of their calls too.
        upstream: bool,
    },
    /// Work takes many times as long as usual.
    SlowSpan {
        /// Multiplies work time.
        factor: f64,
    },
    /// Work makes a call that it never makes otherwise.
    NewPath {
        /// The callee, in [`System::endpoints`](crate::System::endpoints).
        target: usize,
    },
    /// One of the calls that the work makes fails and is retried over and over.
    RetryStorm {
        /// How many attempts fail.
        attempts: u32,
    },
    /// One of the calls that the work makes is repeated far more often than usual.
    FanOut {
        /// Multiplies the number of calls.
        factor: u32,
    },
}

impl FaultKind {
    /// The name in label files and tables.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NetworkDelay { .. } => "network_delay",
            Self::NetworkLoss { .. } => "network_loss",
            Self::PodFailure { .. } => "pod_failure",
            Self::CpuStress { .. } => "cpu_stress",
            Self::MemoryStress { .. } => "memory_stress",
            Self::SlowCalls { .. } => "slow_calls",
            Self::FailedCalls { .. } => "failed_calls",
            Self::IgnoredErrors => "ignored_errors",
            Self::WrongResult { .. } => "wrong_result",
            Self::SlowSpan { .. } => "slow_span",
            Self::NewPath { .. } => "new_path",
            Self::RetryStorm { .. } => "retry_storm",
            Self::FanOut { .. } => "fan_out",
        }
    }
}
