//! Everything that decides a run.

use std::ops::Range;

use crate::{Exports, Fault, System, Traces};

/// A system, its traffic and what befalls it. Running it panics if an index points nowhere.
#[derive(Debug, Clone)]
pub struct Simulation {
    /// Decides every draw of the run.
    pub seed: u64,
    /// The services and what they call.
    pub system: System,
    /// When requests arrive.
    pub traffic: Traffic,
    /// What disturbs a healthy system.
    pub noise: Noise,
    /// What goes wrong. A fault's position is its incident number.
    pub faults: Vec<Fault>,
    /// What changes for good, and is no fault.
    pub changes: Vec<Change>,
}

impl Simulation {
    /// Whole traces in the order in which they end, which is how a buffer releases them.
    pub fn traces(&self) -> Traces {
        Traces::new(self)
    }

    /// The spans of [`Self::traces`] as OTLP requests, in the order in which SDKs send them.
    pub fn exports(&self) -> Exports {
        Exports::new(self)
    }
}

/// When requests arrive.
#[derive(Debug, Clone)]
pub struct Traffic {
    /// Traces a second, on average.
    pub rate: f64,
    /// For how long requests arrive.
    pub seconds: f64,
    /// The Unix time at which the run starts, in nanoseconds.
    pub epoch: u64,
    /// The share of requests that follow hard on the last one, below 1. With 0 they are Poisson.
    pub burstiness: f64,
    /// How far the rate swings each way over a day, as a share of its mean, below 1.
    pub daily_swing: f64,
    /// Stretches that are missing from the recording. Traces at their edges lose spans.
    pub gaps: Vec<Range<f64>>,
}

impl Traffic {
    /// Poisson arrivals with no cycle and no gaps, from the start of 2025.
    pub fn steady(rate: f64, seconds: f64) -> Self {
        let epoch = 1_735_689_600_000_000_000;
        Self { rate, seconds, epoch, burstiness: 0.0, daily_swing: 0.0, gaps: Vec::new() }
    }

    /// The rate at a moment, relative to its mean.
    pub(crate) fn daily_load(&self, at: f64) -> f64 {
        1.0 + self.daily_swing * (at / 86_400.0 * std::f64::consts::TAU).sin()
    }
}

/// What disturbs a healthy system. The default is none of it.
#[derive(Debug, Clone, Default)]
pub struct Noise {
    /// The deviation of log work time from load that all services share.
    pub shared_wander: f64,
    /// The same, from load on each pod.
    pub pod_wander: f64,
    /// How long load keeps its course; taken as at least a second.
    pub wander_seconds: f64,
    /// Work time grows as the daily load to this power.
    pub load_sensitivity: f64,
    /// The chance that a piece of work meets a pause that hits nothing else.
    pub stray_pause_chance: f64,
    /// The median length of such a pause.
    pub stray_pause: f64,
    /// Garbage collections a second in each pod, up to 1. Each stops all work in the pod.
    pub collection_rate: f64,
    /// The median length of a collection.
    pub collection_pause: f64,
    /// The share of seconds in which a pod runs out of CPU quota, and stalls for tens of
    /// milliseconds in each 100 ms period for part of that second.
    pub throttle_rate: f64,
    /// The deviation of the log odds of each optional call and background error, as data and
    /// caches drift.
    pub habit_wander: f64,
    /// Hiccups a second in the whole system. In each, one pod stalls on and off for a few seconds.
    pub hiccup_rate: f64,
    /// The median length of a stall in a hiccup.
    pub hiccup_pause: f64,
    /// The chance that a message between pods is lost once, and sent again.
    pub retransmit_chance: f64,
    /// Extra work time in a pod that has just started, as a multiple of the usual.
    pub cold_slowdown: f64,
    /// The time in which that extra falls to about a third.
    pub cold_seconds: f64,
    /// Whether every pod starts with the run.
    pub starts_cold: bool,
    /// The chance that a span is lost by itself.
    pub span_loss: f64,
    /// The chance that a pod loses five seconds of spans.
    pub batch_loss: f64,
}

/// A lasting change that is no fault.
#[derive(Debug, Clone)]
pub struct Change {
    /// When it takes effect.
    pub at: f64,
    /// For how long after that the traces it touches are [`Unclear`](crate::Label::Unclear).
    pub settling: f64,
    /// What changes.
    pub kind: ChangeKind,
}

/// What a [`Change`] does.
#[derive(Debug, Clone)]
pub enum ChangeKind {
    /// A deploy adds a call at the end of an endpoint.
    NewCall {
        /// The caller, in [`System::endpoints`].
        endpoint: usize,
        /// The callee, in [`System::endpoints`].
        target: usize,
    },
    /// A deploy changes the speed of a service.
    Speed {
        /// Its place in [`System::services`].
        service: usize,
        /// Multiplies its work time: 1.3 is 30% slower.
        factor: f64,
    },
    /// The pods of a service start again, cold.
    Restart {
        /// Its place in [`System::services`].
        service: usize,
    },
    /// Users start to behave differently.
    Workload {
        /// The new weight of each of [`System::entries`].
        weights: Vec<f64>,
        /// Multiplies [`Traffic::rate`].
        rate_factor: f64,
        /// Multiplies the width of every fan-out that varies.
        width_factor: f64,
    },
}
