//! Ready-made simulations. The ranges are meant to be wider than any one real system, and are
//! fitted to no recording.

mod incidents;
mod shop;

use crate::dice::Dice;
use crate::{Noise, Shape, Simulation, System, Traffic};

impl Simulation {
    /// A training run: any system at 0.01 to 10,000 traces a second, with noise, changes and
    /// faults. Most have about half a million spans, and the fastest a few million.
    pub fn random(seed: u64) -> Self {
        let dice = &mut Dice::new(seed, "run");
        let rate = match dice.weighted(&[0.15, 0.7, 0.12, 0.03]) {
            0 => dice.scale(0.01, 0.3),
            1 => dice.scale(0.3, 30.0),
            2 => dice.scale(30.0, 500.0),
            _ => dice.scale(500.0, 10_000.0),
        };
        let mut shape = Shape::random(seed);
        // A fast run must still last some seconds, so it gets small traces.
        shape.largest_request = shape.largest_request.min(20_000.0 / rate).max(5.0);
        let mut simulation = Self::healthy(seed, &shape, rate, 0.0);
        let spans = 1.7 * simulation.system.visits().iter().sum::<f64>();
        let traces = (500_000.0 / spans).clamp(6_000.0, 30_000.0);
        let seconds = (traces / rate).max((1_500_000.0 / spans / rate).clamp(20.0, 600.0));
        simulation.traffic.seconds = seconds;
        if seconds > 1_800.0 && dice.chance(0.3) {
            let gaps = (0..=dice.below(6)).map(|_| {
                let start = dice.between(0.0, seconds);
                start..start + dice.scale(60.0, seconds / 25.0)
            });
            simulation.traffic.gaps = gaps.collect();
        }
        simulation.add_random_changes();
        simulation.add_random_faults();
        simulation.add_random_oddities();
        simulation
    }

    /// A random system of this shape, with random noise and no faults or changes.
    pub fn healthy(seed: u64, shape: &Shape, rate: f64, seconds: f64) -> Self {
        let dice = &mut Dice::new(seed, "traffic");
        let traffic = Traffic {
            burstiness: dice.sometimes(0.4, 0.3, 0.9),
            daily_swing: dice.sometimes(0.5, 0.2, 0.8),
            ..Traffic::steady(rate, seconds)
        };
        let (system, noise) = (System::generate(shape, seed), Noise::random(seed));
        Self { seed, system, traffic, noise, faults: Vec::new(), changes: Vec::new() }
    }
}

impl Noise {
    /// Anything from a quiet data centre to a crowded test cluster.
    pub fn random(seed: u64) -> Self {
        let dice = &mut Dice::new(seed, "noise");
        Self {
            shared_wander: dice.scale(0.02, 0.2),
            pod_wander: dice.scale(0.02, 0.35),
            wander_seconds: dice.scale(10.0, 900.0),
            load_sensitivity: dice.between(0.0, 0.4),
            stray_pause_chance: dice.sometimes(0.85, 1e-4, 1e-2),
            stray_pause: dice.scale(0.002, 0.3),
            collection_rate: dice.sometimes(0.7, 0.01, 0.5),
            collection_pause: dice.scale(0.003, 0.2),
            throttle_rate: dice.sometimes(0.5, 0.002, 0.15),
            cold_slowdown: dice.scale(0.5, 10.0),
            cold_seconds: dice.scale(3.0, 90.0),
            starts_cold: dice.chance(0.25),
            span_loss: dice.sometimes(0.3, 1e-5, 2e-3),
            batch_loss: dice.sometimes(0.3, 1e-4, 5e-3),
            habit_wander: dice.sometimes(0.6, 0.3, 1.5),
            hiccup_rate: dice.sometimes(0.4, 1e-3, 3e-2),
            hiccup_pause: dice.scale(0.1, 0.6),
            retransmit_chance: dice.sometimes(0.3, 1e-4, 1e-2),
        }
    }
}
