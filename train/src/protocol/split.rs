//! Deals a recording's labelled traces into training, validation and test sets.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use oddtrace::labels::Label;
use rand::seq::SliceRandom;

use super::Study;
use crate::fit;
use crate::pu::PuSet;
use crate::recording::Needs;
use crate::sample::Sample;

/// Tenths of the traces; the rest are for testing.
const TRAINING: usize = 3;
const VALIDATION: usize = 1;

pub type Case<'a> = (&'a Label, &'a Sample);

pub struct Split<'a> {
    pub recording: &'a str,
    pub seed: usize,
    pub training: Vec<Case<'a>>,
    pub validation: Vec<Case<'a>>,
    pub test: Vec<Case<'a>>,
}

fn shuffled<'a>(study: &'a Study<'_>, seed: usize) -> Vec<Case<'a>> {
    let labelled = study.recording.labelled.iter();
    let mut cases: Vec<_> =
        labelled.map(|(at, sample)| (&study.labels.all()[*at], sample)).collect();
    cases.shuffle(&mut fit::seed(seed as u64));
    cases
}

pub fn normal<'a>(cases: &[Case<'a>]) -> Vec<&'a Sample> {
    cases.iter().filter(|(label, _)| !label.anomalous).map(|&(_, sample)| sample).collect()
}

impl<'a> Split<'a> {
    pub fn at_random(study: &'a Study<'_>, seed: usize) -> Result<Self> {
        let mut training = shuffled(study, seed);
        let tenth = training.len() / 10;
        let test = training.split_off(tenth * (TRAINING + VALIDATION));
        let validation = training.split_off(tenth * TRAINING);
        for cases in [&training, &validation, &test] {
            let both = (1..cases.len()).contains(&normal(cases).len());
            ensure!(both, "too few labels to put normal and anomalous traces in every set");
        }
        Ok(Self { recording: &study.name, seed, training, validation, test })
    }

    /// Trains on as many traces, but all from before the second half of the incidents, and tests
    /// on all from then on. `None` unless there are incidents, and normal traces on both sides.
    pub fn by_incident(study: &'a Study<'_>, seed: usize) -> Option<Self> {
        let cases = shuffled(study, seed);
        let start = |(_, sample): &Case<'_>| sample.nodes[0].start;
        let mut incidents = HashMap::<&str, u64>::new();
        for case in cases.iter().filter(|(label, _)| label.anomalous) {
            let first = incidents.entry(&case.0.incident).or_insert(u64::MAX);
            *first = start(case).min(*first);
        }
        let mut starts: Vec<_> = incidents.into_values().collect();
        starts.sort_unstable();
        let cut = *starts.get((starts.len() / 2).max(1))?;
        let (mut training, test): (Vec<_>, Vec<_>) = cases.iter().partition(|it| start(it) < cut);
        training.truncate(cases.len() / 10 * TRAINING);
        let usable = !normal(&training).is_empty() && !normal(&test).is_empty();
        usable.then(|| Self {
            recording: &study.name,
            seed,
            training,
            validation: Vec::new(),
            test,
        })
    }

    /// Hides all labels but those of `given` percent of the anomalies, or of `least` if that is more.
    pub fn pu_set(
        &self,
        cases: &[Case<'a>],
        given: usize,
        needs: Needs,
        least: usize,
    ) -> Result<PuSet<'a>> {
        let usable = || cases.iter().filter(|(_, sample)| needs.met_by(sample));
        let anomalies = usable().filter(|(label, _)| label.anomalous).count();
        let wanted = ((anomalies * given + 50) / 100).max(least);
        let (mut positives, mut unlabelled) = (Vec::new(), Vec::new());
        for &(label, sample) in usable() {
            let shown = label.anomalous && positives.len() < wanted;
            if shown { &mut positives } else { &mut unlabelled }.push(sample);
        }
        ensure!(
            positives.len().min(unlabelled.len()) >= least,
            "too few labelled traces to train on"
        );
        let labelled_share = positives.len() as f64 / usable().count() as f64;
        Ok(PuSet { positives, unlabelled, labelled_share })
    }

    /// The true share of anomalies among the training traces that stay unlabelled.
    pub fn hidden_prior(&self, given: usize) -> f64 {
        let normal = normal(&self.training).len() as f64;
        let hidden = (self.training.len() as f64 - normal) * (1.0 - given as f64 / 100.0);
        hidden / (hidden + normal)
    }
}
