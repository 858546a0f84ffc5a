//! What the engine counts as it works.

use std::sync::Arc;

use foldhash::HashMap;

use crate::config::Config;
use crate::detect::{Finding, Verdict};
use crate::policy::KeptBy;

/// Services that get a series of their own; any further ones are counted together. The Collector
/// allows a metric 2,000 series.
const MAX_SERVICES: usize = 1900;
/// So many services list their anomalies from zero, which lets an alert see the very first one.
const SERVICES_LISTED_FROM_ZERO: usize = 300;
const MAX_SERVICE_NAME_BYTES: usize = 256;
const OTHER_SERVICES: &str = "_other";

pub const SCORE_BOUNDS: [f64; 11] = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
pub const LAG_BOUNDS: [f64; 10] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

/// Why admitted spans were not delivered.
#[derive(Clone, Copy)]
pub enum Loss {
    Sampled,
    Shed,
    Rejected,
    Shutdown,
}

#[derive(Clone, Copy, Default)]
pub struct ByService {
    pub scored: u64,
    /// By reason.
    pub anomalies: [u64; 3],
    pub lists_zeros: bool,
}

#[derive(Clone, Default)]
pub struct Counters {
    pub spans_in: u64,
    /// By route.
    pub spans_out: [u64; 2],
    /// By [`Loss`].
    pub spans_dropped: [u64; 4],
    pub spans_refused: u64,
    pub spans_bypassed: u64,
    pub spans_late: u64,
    /// These two are by [`KeptBy::index`].
    pub spans_decided: Vec<u64>,
    pub traces_decided: Vec<u64>,
    pub traces_early: u64,
    pub traces_partial: u64,
    pub traces_kept_late: u64,
    pub services: HashMap<Arc<str>, ByService>,
    pub scores: [u64; SCORE_BOUNDS.len() + 1],
    pub lags: [u64; LAG_BOUNDS.len() + 1],
    pub scoring_failures: u64,
    pub last_failure: String,
}

impl Counters {
    pub fn new(config: &Config) -> Self {
        let zeros = vec![0; KeptBy::labels(config).len()];
        Self { spans_decided: zeros.clone(), traces_decided: zeros, ..Self::default() }
    }

    pub fn count_spans(&mut self, kept_by: KeptBy, spans: u32) {
        self.spans_decided[kept_by.index()] += u64::from(spans);
    }

    pub fn count_trace(&mut self, kept_by: KeptBy, verdict: Option<&Verdict>, lag_ns: u64) {
        self.traces_decided[kept_by.index()] += 1;
        self.lags[LAG_BOUNDS.partition_point(|&bound| bound * 1e9 < lag_ns as f64)] += 1;
        if let Some(verdict) = verdict {
            self.scores[SCORE_BOUNDS.partition_point(|&bound| bound < verdict.score.into())] += 1;
            self.update(&verdict.root_service, |service| service.scored += 1);
        }
    }

    pub fn count_anomaly(&mut self, finding: &Finding) {
        self.update(&finding.service, |service| service.anomalies[finding.reason as usize] += 1);
    }

    pub fn count_loss(&mut self, loss: Loss, spans: usize) {
        self.spans_dropped[loss as usize] += spans as u64;
    }

    pub fn count_failure(&mut self, message: &str) {
        self.scoring_failures += 1;
        message.clone_into(&mut self.last_failure);
    }

    fn update(&mut self, service: &str, change: impl FnOnce(&mut ByService)) {
        let service = &service[..service.floor_char_boundary(MAX_SERVICE_NAME_BYTES)];
        if let Some(known) = self.services.get_mut(service) {
            return change(known);
        }
        let name = if self.services.len() < MAX_SERVICES { service } else { OTHER_SERVICES };
        let lists_zeros = self.services.len() < SERVICES_LISTED_FROM_ZERO;
        let new = ByService { lists_zeros, ..ByService::default() };
        change(self.services.entry(name.into()).or_insert(new));
    }
}

/// What the engine holds at one instant.
pub struct Levels {
    pub spans_held: usize,
    pub traces_held: usize,
    pub memory: [(&'static str, usize); 5],
    pub memory_limit: usize,
    pub warm_up: f64,
    pub tenants: usize,
}
