//! The faults and changes in force as the run goes on.

use crate::dice::wander;
use crate::timeline::Timeline;
use crate::{ChangeKind, Simulation};

#[derive(Debug)]
pub(super) struct Conditions {
    coming_faults: Timeline<usize>,
    coming_changes: Timeline<usize>,
    /// The incidents under way.
    pub faults: Vec<usize>,
    pub services: Vec<Deployment>,
    pub new_calls: Vec<NewCall>,
    pub entry_weights: Vec<f64>,
    pub rate_factor: f64,
    pub width_factor: f64,
    pub workload_settles: f64,
    /// Added to the log of all work times.
    pub log_load: f64,
}

/// The running version of a service.
#[derive(Debug, Clone, Copy)]
pub(super) struct Deployment {
    pub slowness: f64,
    pub started: f64,
    pub settles: f64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct NewCall {
    pub endpoint: usize,
    pub target: usize,
    pub settles: f64,
}

impl Conditions {
    pub fn new(simulation: &Simulation) -> Self {
        let Simulation { system, noise, faults, changes, .. } = simulation;
        let (mut coming_faults, mut coming_changes) = (Timeline::new(), Timeline::new());
        for (index, fault) in faults.iter().enumerate() {
            coming_faults.push(fault.start, index);
        }
        for (index, change) in changes.iter().enumerate() {
            coming_changes.push(change.at, index);
        }
        let started = if noise.starts_cold { 0.0 } else { f64::NEG_INFINITY };
        Self {
            coming_faults,
            coming_changes,
            faults: Vec::new(),
            services: vec![
                Deployment { slowness: 1.0, started, settles: 0.0 };
                system.services.len()
            ],
            new_calls: Vec::new(),
            entry_weights: system.entries.iter().map(|entry| entry.weight).collect(),
            rate_factor: 1.0,
            width_factor: 1.0,
            workload_settles: 0.0,
            log_load: 0.0,
        }
    }

    pub fn advance(&mut self, simulation: &Simulation, now: f64) {
        let Simulation { seed, traffic, noise, faults, changes, .. } = simulation;
        while self.coming_faults.next_at() <= now {
            self.faults.extend(self.coming_faults.pop());
        }
        self.faults.retain(|&index| now < faults[index].start + faults[index].seconds);
        while self.coming_changes.next_at() <= now
            && let Some(index) = self.coming_changes.pop()
        {
            let change = &changes[index];
            self.apply(&change.kind, change.at, change.at + change.settling);
        }
        self.log_load = noise.load_sensitivity * (traffic.daily_load(now) * self.rate_factor).ln()
            + noise.shared_wander * wander(*seed, now / noise.wander_seconds.max(1.0));
    }

    fn apply(&mut self, change: &ChangeKind, at: f64, settles: f64) {
        match *change {
            ChangeKind::NewCall { endpoint, target } => {
                self.new_calls.push(NewCall { endpoint, target, settles });
            }
            ChangeKind::Speed { service, factor } => {
                self.services[service].slowness *= factor;
                self.services[service].settles = settles;
            }
            ChangeKind::Restart { service } => {
                self.services[service].started = at;
                self.services[service].settles = settles;
            }
            ChangeKind::Workload { ref weights, rate_factor, width_factor } => {
                self.entry_weights.clone_from(weights);
                (self.rate_factor, self.width_factor) = (rate_factor, width_factor);
                self.workload_settles = settles;
            }
        }
    }
}
