//! Training examples from one simulated system.
//!
//! Healthy traces are nearly all alike, and a busy incident has thousands. So traces are sampled
//! by group, and weighted to stand for the groups that they come from. The targets and weights
//! were tuned on held-out simulated systems and on the two labelled public recordings.

use std::collections::BTreeMap;

use oddtrace_core::detect::{Detector, Judged};
use oddtrace_core::model::Model;
use oddtrace_sim::{Label, SimTrace, Simulation};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::sample::Sample;

/// Traces handed to the detector at once.
const JUDGED_AT_ONCE: usize = 512;
/// Where the hand-weighted rule splits healthy traces into quiet, noisy and alarming ones.
const NOISE_LEVELS: [f32; 2] = [1.2, 3.0];
/// Seconds into a fault from which a trace that it spared counts as a bystander.
const ESTABLISHED: f64 = 15.0;
/// Seconds after a fault for which traces through its service are left out.
const LINGERS: f64 = 20.0;

pub struct Example {
    pub sample: Sample,
    pub group: Group,
    pub weight: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Healthy, by how many of [`NOISE_LEVELS`] it passes.
    Healthy(usize),
    /// Struck by this incident.
    Incident(usize),
    /// Went through the service that had this incident, and was spared.
    Bystander(usize),
    /// Struck by a fault that struck nothing else.
    OneOff,
}

impl Group {
    /// The probability that the network is taught. It ranks a lasting fault above a single odd
    /// trace, and a bystander below the threshold but above noise.
    pub fn target(self) -> f32 {
        match self {
            Self::Healthy(_) => 0.0,
            Self::Bystander(_) => 0.8,
            Self::OneOff => 0.98,
            Self::Incident(_) => 1.0,
        }
    }

    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Healthy(_))
    }

    fn room(self) -> usize {
        match self {
            Self::Healthy(0) => 60,
            Self::Healthy(_) => 120,
            Self::Incident(_) => 25,
            Self::Bystander(_) => 6,
            Self::OneOff => 30,
        }
    }

    /// The weight of the whole group. Each incident counts the same, however many traces it has.
    fn weight(self, share_of_healthy: f32, fullness: f32) -> f32 {
        match self {
            Self::Healthy(_) => 100.0 * share_of_healthy,
            Self::Incident(_) => fullness,
            Self::Bystander(_) => 4.0 * fullness,
            Self::OneOff => 0.7 * fullness,
        }
    }
}

/// Runs the system of this seed through a detector.
pub fn simulate(seed: u64) -> Vec<Example> {
    let simulation = Simulation::random(seed);
    let mut detector = Detector::new(Model::builtin());
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut groups: BTreeMap<Group, (usize, Vec<Example>)> = BTreeMap::new();
    let mut traces = simulation.traces();
    loop {
        let batch: Vec<SimTrace> = traces.by_ref().take(JUDGED_AT_ONCE).collect();
        if batch.is_empty() {
            break;
        }
        let view = |index, judged: &Judged<'_>| {
            let (nodes, features) = (judged.graph().nodes.to_vec(), judged.features().to_vec());
            let sample = Sample { nodes, features, operations: Vec::new() };
            let group = group(&simulation, &batch[index], judged)?;
            Some(Example { sample, group, weight: harm(&batch[index], group) })
        };
        for example in detector.judge(&batch, view).into_iter().flatten() {
            let group = example.group;
            let (seen, kept) = groups.entry(group).or_default();
            *seen += 1;
            if kept.len() < group.room() {
                kept.push(example);
            } else if let Some(place) = kept.get_mut(rng.random_range(0..*seen)) {
                *place = example;
            }
        }
    }

    let healthy = groups.iter().filter(|(group, _)| group.is_healthy());
    let healthy: usize = healthy.map(|(_, (seen, _))| seen).sum();
    let weighted = groups.into_iter().flat_map(|(group, (seen, kept))| {
        let fullness = (kept.len() as f32 / group.room() as f32).sqrt();
        let weight =
            group.weight(seen as f32 / healthy.max(1) as f32, fullness) / kept.len() as f32;
        kept.into_iter().map(move |example| Example { weight: weight * example.weight, ..example })
    });
    weighted.collect()
}

/// What it costs to miss the trace, relative to one that a fault made 60 ms slower.
fn harm(trace: &SimTrace, group: Group) -> f32 {
    let mark = trace.truth.effect.map(|effect| effect.mark).unwrap_or_default();
    let of_delay = (mark.added as f32 / 0.06).clamp(0.05, 10.0);
    match group {
        Group::Healthy(_) | Group::Bystander(_) => 1.0,
        Group::OneOff if mark.is_structural() => 8.0,
        Group::OneOff => of_delay * 0.6,
        Group::Incident(_) if mark.errors > 0 => 10.0,
        Group::Incident(_) if mark.extra_calls >= 8 => of_delay.max(6.0),
        Group::Incident(_) if mark.is_structural() => of_delay.max(3.0),
        Group::Incident(_) => of_delay,
    }
}

fn group(simulation: &Simulation, trace: &SimTrace, judged: &Judged<'_>) -> Option<Group> {
    if !judged.verdict().warm {
        return None;
    }
    if let (Label::Anomalous, Some(effect)) = (trace.truth.label, trace.truth.effect) {
        let once = simulation.faults[effect.incident].once;
        return Some(if once { Group::OneOff } else { Group::Incident(effect.incident) });
    }
    for (incident, fault) in simulation.faults.iter().enumerate().filter(|(_, fault)| !fault.once) {
        let age = trace.at - fault.start;
        if (0.0..fault.seconds + LINGERS).contains(&age)
            && trace.records.iter().any(|record| record.service == fault.service)
        {
            let shows = (ESTABLISHED..fault.seconds).contains(&age) && judged.passes_trouble();
            return shows.then_some(Group::Bystander(incident));
        }
    }
    let noise = judged.rule_score();
    let level = NOISE_LEVELS.iter().filter(|&&level| noise > level).count();
    (trace.truth.label == Label::Normal).then_some(Group::Healthy(level))
}
