//! Where faults strike a request, and the time that they cost it.

use super::Place;
use super::noise::stop_the_world;
use super::request::Request;
use crate::FaultKind;
use crate::dice::mix;

/// Linux's shortest retransmission timeout, in seconds.
pub(super) const RETRANSMIT: f64 = 0.2;

impl Request<'_> {
    /// Offers each fault at this pod and endpoint to `effect`, until one has any.
    pub fn strike<T>(
        &mut self,
        place: Place,
        endpoint: usize,
        effect: impl Fn(&mut Self, FaultKind) -> Option<T>,
    ) -> Option<T> {
        for index in 0..self.conditions.faults.len() {
            let incident = self.conditions.faults[index];
            let fault = &self.simulation.faults[incident];
            if fault.service != place.service
                || fault.pod.is_some_and(|pod| pod != place.pod)
                || fault.endpoint.is_some_and(|only| only != endpoint)
            {
                continue;
            }
            if !fault.once {
                self.met.get_or_insert(incident);
            }
            if self.fault_dice.chance(fault.share_at(self.at))
                && let Some(result) = effect(self, fault.kind)
            {
                self.struck.get_or_insert(incident);
                if fault.once {
                    self.conditions.faults.remove(index);
                }
                return Some(result);
            }
        }
        None
    }

    /// The time that faults add to a message which leaves this pod.
    pub fn egress_delay(&mut self, place: Place, endpoint: usize) -> f64 {
        let delay = self.strike(place, endpoint, |request, kind| match kind {
            FaultKind::NetworkDelay { seconds, jitter } => {
                Some(seconds * request.fault_dice.between(1.0 - jitter, 1.0 + jitter))
            }
            FaultKind::NetworkLoss { chance } => {
                let losses = (0..6).take_while(|_| request.fault_dice.chance(chance)).count();
                (losses > 0).then(|| RETRANSMIT * f64::from((1 << losses) - 1))
            }
            _ => None,
        });
        delay.unwrap_or(0.0)
    }

    /// The time that a starved pod adds to `work` seconds of work which start `at`.
    pub fn starvation(&mut self, place: Place, endpoint: usize, at: f64, work: f64) -> f64 {
        let added = self.strike(place, endpoint, |request, kind| match kind {
            FaultKind::CpuStress { slowdown, stall_chance, stall } => {
                let dice = &mut request.fault_dice;
                let slices = 1 + (work / 0.01).min(20.0) as usize;
                let stalls = (0..slices).filter(|_| dice.chance(stall_chance)).count();
                let stalled = stall * stalls as f64 * dice.between(0.3, 1.7);
                Some(work * (slowdown - 1.0) * dice.between(0.3, 1.7) + stalled)
            }
            FaultKind::MemoryStress { slowdown, pause } => {
                let second = mix(place.key(!request.simulation.seed), at as u64);
                Some(work * (slowdown - 1.0) + stop_the_world(second, pause, at, work))
            }
            _ => None,
        });
        added.unwrap_or(0.0)
    }

    /// The time that faults make an endpoint wait, beyond its `work` seconds of work.
    pub fn blockage(&mut self, place: Place, endpoint: usize, work: f64) -> f64 {
        let added = self.strike(place, endpoint, |request, kind| match kind {
            FaultKind::SlowCalls { seconds } => Some(seconds * request.fault_dice.log_normal(0.25)),
            FaultKind::SlowSpan { factor } => Some(work * (factor - 1.0)),
            _ => None,
        });
        added.unwrap_or(0.0)
    }
}
