//! Prints how the built-in model fares on simulated systems that it was not trained on, from very
//! slow to very fast traffic: `cargo run --release -p oddtrace-sim --example robustness`.

use std::collections::BTreeMap;

use oddtrace_core::detect::Detector;
use oddtrace_core::model::Model;
use oddtrace_sim::{Label, Shape, SimTrace, Simulation};
use rayon::prelude::*;

/// Training uses seeds from 2^32 up.
const FIRST_SEED: u64 = 1_000_000;
/// The default `min_score`.
const MIN_SCORE: f32 = 0.5;
const BATCH: usize = 512;

struct Condition {
    name: &'static str,
    systems: u64,
    rate: f64,
    seconds: f64,
    /// The detector sees one trace in this many.
    shards: u128,
    shape: fn(&mut Shape),
    adjust: fn(&mut Simulation),
}

const fn at_rate(name: &'static str, rate: f64, seconds: f64) -> Condition {
    Condition { name, systems: 10, rate, seconds, shards: 1, shape: |_| {}, adjust: |_| {} }
}

const CONDITIONS: [Condition; 7] = [
    at_rate("0.01 traces a second", 0.01, 500_000.0),
    at_rate("1 trace a second", 1.0, 7_200.0),
    at_rate("100 traces a second", 100.0, 300.0),
    Condition {
        systems: 4,
        // Small traces, to keep the run short.
        shape: |shape| shape.largest_request = 6.0,
        ..at_rate("10,000 traces a second", 10_000.0, 30.0)
    },
    Condition { shape: |shape| shape.services = 200, ..at_rate("200 services", 10.0, 1_800.0) },
    Condition { shards: 10, ..at_rate("one-in-ten shard", 30.0, 1_800.0) },
    Condition {
        adjust: |simulation| {
            simulation.traffic.daily_swing = 0.8;
            simulation.noise.load_sensitivity = 0.4;
        },
        ..at_rate("daily load cycle", 0.1, 172_800.0)
    },
];

#[derive(Default, Clone, Copy)]
struct Tally {
    flagged: usize,
    traces: usize,
}

impl Tally {
    fn count(&mut self, flagged: bool) {
        self.flagged += usize::from(flagged);
        self.traces += 1;
    }

    fn percent(self) -> f64 {
        100.0 * self.flagged as f64 / self.traces as f64
    }
}

/// One system, run once with no faults and once with them.
#[derive(Default)]
struct Outcome {
    healthy: Tally,
    between_faults: Tally,
    incidents: BTreeMap<usize, Tally>,
}

fn judge(simulation: &Simulation, shards: u128, mut count: impl FnMut(&SimTrace, bool)) {
    let mut detector = Detector::new(Model::builtin());
    let mut traces = simulation.traces().filter(|trace| trace.id.is_multiple_of(shards)).peekable();
    while traces.peek().is_some() {
        let batch: Vec<SimTrace> = traces.by_ref().take(BATCH).collect();
        let verdicts = detector.judge(&batch, |_, judged| judged.verdict());
        for (trace, verdict) in batch.iter().zip(verdicts) {
            count(trace, verdict.warm && verdict.score >= MIN_SCORE);
        }
    }
}

fn measure(condition: &Condition, seed: u64) -> Outcome {
    let mut shape = Shape::random(seed);
    (condition.shape)(&mut shape);
    let mut simulation = Simulation::healthy(seed, &shape, condition.rate, condition.seconds);
    (condition.adjust)(&mut simulation);
    let mut outcome = Outcome::default();
    judge(&simulation, condition.shards, |_, flagged| outcome.healthy.count(flagged));

    simulation.add_random_faults();
    judge(&simulation, condition.shards, |trace, flagged| {
        match (trace.truth.label, trace.truth.effect) {
            (Label::Normal, _) => outcome.between_faults.count(flagged),
            (Label::Anomalous, Some(effect)) => {
                outcome.incidents.entry(effect.incident).or_default().count(flagged);
            }
            _ => {}
        }
    });
    outcome
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn main() {
    println!(
        "| condition | systems | healthy traces flagged | in the worst system | incidents | recall \
         | normal traces flagged around them |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for condition in &CONDITIONS {
        let seeds = (FIRST_SEED..FIRST_SEED + condition.systems).into_par_iter();
        let outcomes: Vec<Outcome> = seeds.map(|seed| measure(condition, seed)).collect();
        let healthy = || outcomes.iter().map(|outcome| outcome.healthy.percent());
        let incidents = || outcomes.iter().flat_map(|outcome| outcome.incidents.values());
        println!(
            "| {} | {} | {:.2}% | {:.2}% | {} | {:.0}% | {:.2}% |",
            condition.name,
            condition.systems,
            mean(healthy()),
            healthy().fold(0.0, f64::max),
            incidents().count(),
            mean(incidents().map(|incident| incident.percent())),
            mean(outcomes.iter().map(|outcome| outcome.between_faults.percent())),
        );
    }
    println!(
        "\nShares are means over systems, from a cold start; recall is a mean over incidents."
    );
}
