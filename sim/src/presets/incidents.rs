//! Random faults and changes for any system.

use crate::dice::Dice;
use crate::{Change, ChangeKind, Endpoint, Fault, FaultKind, Role, Simulation, System, Timing};

/// The share of a run that is left alone at its start, for baselines to form.
const QUIET_START: f64 = 0.15;

impl Simulation {
    /// Adds faults of every lasting kind and strength, one after another, over about a quarter of
    /// the run.
    pub fn add_random_faults(&mut self) {
        let dice = &mut Dice::new(self.seed, "faults");
        let (rate, length) = (self.traffic.rate, self.traffic.seconds);
        let targets = Targets::new(&self.system);
        let mut start = length * QUIET_START * dice.between(1.0, 1.3);
        while start < length {
            // Minutes as a rule, but long enough to meet requests, and short enough to leave room.
            let seconds = dice.scale(20.0, 600.0).max(dice.scale(20.0, 200.0) / rate);
            let seconds = seconds.min(length * dice.between(0.02, 0.08));
            let fault = lasting_fault(&self.system, &targets, dice);
            let ramp = seconds * dice.sometimes(0.15, 0.1, 0.6);
            self.faults.push(Fault { start, seconds, ramp, ..fault });
            start += seconds * dice.between(2.0, 6.0);
        }
    }

    /// Adds faults that each hit a single trace: about one trace in 300, and at most 100.
    pub fn add_random_oddities(&mut self) {
        let dice = &mut Dice::new(self.seed, "oddities");
        let length = self.traffic.seconds;
        let targets = Targets::new(&self.system);
        for _ in 0..(self.traffic.rate * length / 300.0).min(100.0) as usize {
            let mut endpoint = dice.weighted(&targets.callers);
            let kind = match dice.below(5) {
                0 => FaultKind::NewPath { target: new_leaf(&mut self.system, endpoint, dice) },
                1 => FaultKind::RetryStorm { attempts: dice.scale(8.0, 40.0) as u32 },
                2 => FaultKind::FanOut { factor: dice.scale(10.0, 30.0) as u32 },
                _ => {
                    endpoint = dice.weighted(&targets.any);
                    // Anything much shorter is a stray pause, which healthy systems have too.
                    let least = dice.scale(0.4, 20.0) / self.system.endpoints[endpoint].work.median;
                    FaultKind::SlowSpan { factor: dice.scale(30.0, 200.0).max(least) }
                }
            };
            let service = self.system.endpoints[endpoint].service;
            let start = length * dice.between(QUIET_START, 1.0);
            let fault = Fault::new(kind, service, start, length / 20.0);
            self.faults.push(Fault { endpoint: Some(endpoint), once: true, ..fault });
        }
    }

    /// Adds up to three deploys, restarts or changes of workload.
    pub fn add_random_changes(&mut self) {
        let dice = &mut Dice::new(self.seed, "changes");
        let (rate, length) = (self.traffic.rate, self.traffic.seconds);
        let targets = Targets::new(&self.system);
        for _ in 0..dice.below(4) {
            let endpoint = dice.weighted(&targets.served);
            let service = self.system.endpoints[endpoint].service;
            let mut settling = (100.0 / (rate * targets.visits[endpoint].min(1.0))).max(120.0);
            let kind = match dice.below(4) {
                0 => {
                    settling = settling.max(600.0);
                    let target = new_leaf(&mut self.system, endpoint, dice);
                    ChangeKind::NewCall { endpoint, target }
                }
                1 => ChangeKind::Speed { service, factor: dice.pick(&[0.6, 0.8, 1.15, 1.3, 1.3]) },
                2 => {
                    settling = self.noise.cold_seconds;
                    ChangeKind::Restart { service }
                }
                _ => {
                    settling = 300.0;
                    let entries = self.system.entries.iter();
                    ChangeKind::Workload {
                        weights: entries.map(|it| it.weight * dice.log_normal(1.5)).collect(),
                        rate_factor: dice.scale(0.5, 2.0),
                        width_factor: dice.scale(0.7, 1.5),
                    }
                }
            };
            self.changes.push(Change { at: length * dice.between(0.25, 0.9), settling, kind });
        }
    }
}

/// Weights by endpoint for placing faults. Busy endpoints weigh more, but not in proportion.
struct Targets {
    visits: Vec<f64>,
    any: Vec<f64>,
    /// Only those that a service offers to others.
    served: Vec<f64>,
    /// Only those that make calls.
    callers: Vec<f64>,
}

impl Targets {
    fn new(system: &System) -> Self {
        let visits = system.visits();
        let weights = |eligible: fn(&Endpoint) -> bool| {
            let pairs = system.endpoints.iter().zip(&visits);
            pairs
                .map(|(it, visits)| if eligible(it) { visits.min(1.0).powf(0.7) } else { 0.0 })
                .collect()
        };
        Self {
            any: weights(|_| true),
            served: weights(|it| !matches!(it.role, Role::Internal | Role::Query)),
            callers: weights(|it| !it.calls.is_empty()),
            visits,
        }
    }
}

/// A fault of a random kind, strength and place, yet to be given its time.
fn lasting_fault(system: &System, targets: &Targets, dice: &mut Dice) -> Fault {
    let served = dice.weighted(&targets.served);
    let caller = dice.weighted(&targets.callers);
    // The endpoint that picks the service, and the chance that the fault is confined to it.
    let (kind, endpoint, confined) =
        match dice.weighted(&[20., 7., 7., 22., 7., 10., 11., 14., 3., 3.]) {
            0 => {
                let (seconds, jitter) = (dice.scale(0.005, 2.0), dice.sometimes(0.6, 0.05, 0.8));
                (FaultKind::NetworkDelay { seconds, jitter }, served, 0.0)
            }
            1 => (FaultKind::NetworkLoss { chance: dice.scale(0.03, 0.5) }, served, 0.0),
            2 => {
                let wait =
                    if dice.chance(0.6) { dice.scale(3e-4, 5e-3) } else { dice.scale(0.5, 10.0) };
                (FaultKind::PodFailure { wait }, served, 0.0)
            }
            3 => {
                let kind = FaultKind::CpuStress {
                    slowdown: dice.scale(1.1, 8.0),
                    stall_chance: dice.sometimes(0.85, 0.05, 0.8),
                    stall: dice.scale(0.01, 0.2),
                };
                (kind, served, 0.0)
            }
            4 => {
                let (slowdown, pause) = (dice.scale(1.1, 3.0), dice.scale(0.08, 0.8));
                (FaultKind::MemoryStress { slowdown, pause }, served, 0.0)
            }
            5 => {
                let kind = FaultKind::SlowCalls { seconds: dice.scale(0.01, 3.0) };
                (kind, dice.weighted(&targets.any), 0.8)
            }
            6 => match dice.unit() {
                ..0.3 => (FaultKind::FailedCalls { status: true }, served, 0.7),
                ..0.6 => (FaultKind::IgnoredErrors, served, 0.7),
                _ => (FaultKind::FailedCalls { status: false }, served, 0.7),
            },
            7 if dice.chance(0.5) => (FaultKind::WrongResult { upstream: true }, served, 0.7),
            7 => (FaultKind::WrongResult { upstream: false }, caller, 0.8),
            8 => (FaultKind::RetryStorm { attempts: dice.scale(5.0, 20.0) as u32 }, caller, 1.0),
            _ => (FaultKind::FanOut { factor: dice.scale(8.0, 15.0) as u32 }, caller, 1.0),
        };
    let service = system.endpoints[endpoint].service;
    let pods = system.services[service].pods.len();
    Fault {
        pod: dice.chance(0.6).then(|| dice.below(pods)),
        endpoint: dice.chance(confined).then_some(endpoint),
        share: if confined > 0.0 && dice.chance(0.3) { dice.scale(0.1, 0.9) } else { 1.0 },
        ..Fault::new(kind, service, 0.0, 0.0)
    }
}

/// A callee that `caller` has never had: a leaf that others call, or a new one.
fn new_leaf(system: &mut System, caller: usize, dice: &mut Dice) -> usize {
    let known = dice.below(system.endpoints.len());
    let (leaf, from) = (&system.endpoints[known], &system.endpoints[caller]);
    let is_new = |it: &Endpoint| it.calls.iter().all(|call| call.target != known);
    if leaf.calls.is_empty()
        && matches!(leaf.role, Role::Http | Role::Grpc)
        && leaf.service != from.service
        && is_new(from)
    {
        return known;
    }
    // Letters only, since a detector folds digits away as ids.
    let tag: String = (0..5).map(|_| char::from(b'g' + dice.below(20) as u8)).collect();
    let (service, role, name) = match dice.below(3) {
        0 => (from.service, Role::Query, format!("SELECT {tag}")),
        1 => (from.service, Role::Internal, format!("fallback.{tag}")),
        _ => (leaf.service, Role::Http, format!("GET /{tag}")),
    };
    let work = Timing::new(dice.scale(1e-4, 1e-2), 0.3);
    system.add(Endpoint::new(service, role, &name, work, Vec::new()))
}
