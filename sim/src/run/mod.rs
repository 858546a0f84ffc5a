//! Runs a simulation: requests arrive, pass through the system and leave traces.

mod conditions;
mod noise;
mod request;
mod strike;
mod transport;

use std::sync::Arc;

use conditions::Conditions;
use request::Request;

use crate::dice::{Dice, fixed_unit, mix};
use crate::timeline::Timeline;
use crate::trace::Catalog;
use crate::{Record, SimTrace, Simulation};

/// One pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub service: usize,
    pub pod: usize,
}

impl Place {
    pub fn of(record: &Record) -> Self {
        Self { service: record.service, pod: record.pod }
    }

    /// Keys the noise that belongs to this pod.
    pub fn key(self, seed: u64) -> u64 {
        mix(seed, (self.service as u64) << 32 | self.pod as u64)
    }
}

/// Traces in the order in which their requests arrive.
#[derive(Debug)]
pub(crate) struct Arrivals {
    simulation: Simulation,
    pub catalog: Arc<Catalog>,
    conditions: Conditions,
    dice: Dice,
    /// When the latest request arrived.
    now: f64,
    /// Reused, so that a trace allocates once.
    records: Vec<Record>,
}

impl Arrivals {
    pub fn new(simulation: &Simulation) -> Self {
        Self {
            simulation: simulation.clone(),
            catalog: Arc::new(Catalog::new(simulation.system.clone())),
            conditions: Conditions::new(simulation),
            dice: Dice::new(simulation.seed, "arrivals"),
            now: 0.0,
            records: Vec::new(),
        }
    }

    /// No trace yet to come has a span that ends before this.
    pub fn horizon(&self) -> f64 {
        if self.now < self.simulation.traffic.seconds { self.now } else { f64::INFINITY }
    }

    fn wait_for_request(&mut self) {
        /// The gap within a burst, as a share of the mean gap.
        const BURST_GAP: f64 = 0.03;
        let traffic = &self.simulation.traffic;
        let rate = traffic.rate * self.conditions.rate_factor * traffic.daily_load(self.now);
        let gap = match self.dice.chance(traffic.burstiness) {
            true => BURST_GAP,
            false => (1.0 - traffic.burstiness * BURST_GAP) / (1.0 - traffic.burstiness),
        };
        self.now += gap * self.dice.exponential() / rate.max(0.0);
    }

    fn serve_request(&mut self) -> Option<SimTrace> {
        let id = u128::from(self.dice.id()) << 64 | u128::from(self.dice.id());
        let simulation = &self.simulation;
        self.conditions.advance(simulation, self.now);
        self.records.clear();
        let mut request =
            Request::new(simulation, &mut self.conditions, &mut self.records, id as u64, self.now);
        let outcome = request.run();
        let sent = request.records.len();
        request.records.retain(|record| !is_lost(simulation, record));
        let truth = request.truth(outcome, sent);
        (!self.records.is_empty()).then(|| SimTrace {
            id,
            at: self.now,
            records: self.records.clone(),
            truth,
            catalog: Arc::clone(&self.catalog),
        })
    }
}

fn is_lost(simulation: &Simulation, record: &Record) -> bool {
    let Simulation { seed, noise, traffic, .. } = simulation;
    let batch = (record.ended / 5.0) as u64;
    fixed_unit(*seed, record.id) < noise.span_loss
        || fixed_unit(Place::of(record).key(!seed), batch) < noise.batch_loss
        || traffic.gaps.iter().any(|gap| gap.contains(&record.ended))
}

impl Iterator for Arrivals {
    type Item = SimTrace;

    fn next(&mut self) -> Option<SimTrace> {
        loop {
            self.wait_for_request();
            if self.horizon().is_infinite() {
                return None;
            }
            if let Some(trace) = self.serve_request() {
                return Some(trace);
            }
        }
    }
}

/// The traces of a [`Simulation`], in the order in which they end.
#[derive(Debug)]
pub struct Traces {
    arrivals: Arrivals,
    running: Timeline<Box<SimTrace>>,
}

impl Traces {
    pub(crate) fn new(simulation: &Simulation) -> Self {
        Self { arrivals: Arrivals::new(simulation), running: Timeline::new() }
    }
}

impl Iterator for Traces {
    type Item = SimTrace;

    fn next(&mut self) -> Option<SimTrace> {
        while self.running.next_at() > self.arrivals.horizon() {
            if let Some(trace) = self.arrivals.next() {
                self.running.push(trace.ended(), Box::new(trace));
            }
        }
        self.running.pop().map(|trace| *trace)
    }
}
