//! How long work takes in a healthy pod, and the pauses that it meets there.

use super::Place;
use super::request::Request;
use crate::Timing;
use crate::dice::{fixed_unit, mix, wander};

/// Linux hands out CPU quota in periods of this many seconds.
const QUOTA_PERIOD: f64 = 0.1;
/// How long a hiccup lasts.
const HICCUP_SECONDS: f64 = 4.0;

impl Request<'_> {
    /// Draws a work time under the pod's present load.
    pub fn work_time(&mut self, place: Place, work: &Timing, at: f64) -> f64 {
        let noise = &self.simulation.noise;
        let deployment = self.conditions.services[place.service];
        self.unsettled |= at < deployment.settles;
        let drift = wander(place.key(self.simulation.seed), at / noise.wander_seconds.max(1.0));
        let mut seconds = work
            .draw(&mut self.dice, self.conditions.log_load + noise.pod_wander * drift)
            * deployment.slowness
            * self.simulation.system.services[place.service].pods[place.pod].slowness;
        let age = (at - deployment.started) / noise.cold_seconds;
        if age < 8.0 {
            let extra = noise.cold_slowdown * (-age).exp();
            self.unsettled |= extra > 0.5;
            seconds *= 1.0 + extra * self.dice.exponential();
        }
        seconds
    }

    /// Whether something with a usual `chance` happens to this request.
    pub fn happens(&mut self, chance: f64, habit: usize) -> bool {
        let noise = &self.simulation.noise;
        if noise.habit_wander == 0.0 || chance <= 0.0 || chance >= 1.0 {
            return self.dice.chance(chance);
        }
        let key = mix(self.simulation.seed, habit as u64);
        let drift = wander(key, self.at / noise.wander_seconds.max(1.0));
        let odds = chance / (1.0 - chance) * (noise.habit_wander * drift).exp();
        self.dice.chance(odds / (1.0 + odds))
    }

    /// The pauses met by `work` seconds of work that start `at`. Collections and throttling are
    /// functions of the pod and the time, so they hit neighbouring spans and traces alike.
    pub fn pause(&mut self, place: Place, at: f64, work: f64) -> f64 {
        let noise = &self.simulation.noise;
        let factor = self.simulation.system.services[place.service].pause_factor;
        let second = mix(place.key(self.simulation.seed), at as u64);
        let mut pause = 0.0;
        if self.dice.chance(noise.stray_pause_chance * factor) {
            pause += noise.stray_pause * self.dice.log_normal(0.8);
        }
        if fixed_unit(second, 0) < noise.collection_rate * factor {
            pause += stop_the_world(second, noise.collection_pause, at, work);
        }
        if fixed_unit(second, 1) < noise.throttle_rate * factor {
            pause += throttle(second, at, work);
        }
        let services = self.simulation.system.services.len() as f64;
        let spell = mix(place.key(self.simulation.seed), !((at / HICCUP_SECONDS) as u64));
        if fixed_unit(spell, 0) < noise.hiccup_rate * HICCUP_SECONDS * factor / services {
            pause += stop_the_world(!second, noise.hiccup_pause, at, work);
        }
        self.paused += pause;
        pause
    }
}

/// The wait for a stop of about `median` seconds, which begins within the second keyed `second`.
pub(super) fn stop_the_world(second: u64, median: f64, at: f64, work: f64) -> f64 {
    let length = median * (3.0 * (fixed_unit(second, 2) - 0.5)).exp();
    let begin = at.floor() + fixed_unit(second, 3) * (1.0 - length).max(0.0);
    if at + work < begin { 0.0 } else { (begin + length - at.max(begin)).max(0.0) }
}

/// The wait for the next period, when the work runs past the quota of this one.
fn throttle(second: u64, at: f64, work: f64) -> f64 {
    let in_episode = (at.fract() - fixed_unit(second, 4)).abs() < 0.3;
    let quota = QUOTA_PERIOD * (0.1 + 0.6 * fixed_unit(second, 5));
    let used = at % QUOTA_PERIOD;
    if in_episode && used + work > quota { QUOTA_PERIOD - used.max(quota) } else { 0.0 }
}
