//! `oddtrace-train gat`: fine-tunes the built-in model on a user's labels.
//!
//! The built-in network is widened, and only the new half, which also reads names, is trained. So
//! what it knew of faults that have no label is kept. Labels are too few to set some aside for
//! good: each of several copies trains without one part of the traces and is judged on it, and the
//! model is the mean of their weights.

use anyhow::Result;
use oddtrace_core::model::BUILTIN;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use tch::Tensor;

use crate::bert::Bert;
use crate::estimate::{self, Estimate, Scores, THRESHOLD};
use crate::fit::{self, Schedule};
use crate::names::Names;
use crate::nets::Classifier;
use crate::nets::gat::Gat;
use crate::options::{self, Common, Labelled};
use crate::output::Output;
use crate::pu::{Loss, PuSet, Risk};
use crate::recording::Needs;
use crate::sample::{Sample, Served};

pub const PARTS: usize = 3;
pub const EPOCHS: usize = 10;
const STEPS_PER_EPOCH: usize = 20;
const POSITIVES_PER_STEP: usize = 32;
const UNLABELLED_PER_STEP: usize = 96;
const PATIENCE: usize = 3;
const LEARNING_RATE: f64 = 0.003;
/// Traces of each sort that early stopping looks at.
const VALIDATION_TRACES: usize = 1000;
/// However rare anomalies are, missing them weighs this much, so "all normal" never pays.
const LEAST_POSITIVE_WEIGHT: f64 = 0.1;
/// Scales the built-in logit, so that a correction can overturn it.
/// Tuned on the recordings in docs/training.md.
const BUILTIN_WEIGHT: f32 = 0.3;
/// Multiplies the odds of an estimated prior, as too low a one teaches that anomalies are normal.
/// Tuned likewise.
const PRIOR_MARGIN: f64 = 1.35;
/// A few labels may all be extreme cases, and put the threshold far too high. So it takes this many
/// to flag only half as much as the built-in model does. Tuned likewise.
const LABELS_TO_HALVE: f64 = 30.0;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    labelled: Labelled,
    /// The share of all traces that are anomalous [default: estimated]
    #[arg(long, value_parser = options::share)]
    prior: Option<f64>,
    /// The most epochs, each of 20 batches
    #[arg(long, default_value_t = EPOCHS, value_parser = crate::at_least(1))]
    epochs: usize,
}

pub struct Settings {
    pub prior: Option<f64>,
    pub epochs: usize,
    pub verbose: bool,
}

pub struct Tuned {
    pub file: Vec<u8>,
    prior: f64,
    /// Each trace's logit from the copy that was not trained on it.
    held_out: Scores,
    builtin: Estimate,
    tuned: Estimate,
}

/// The built-in network, which stays as it is, plus a correction.
struct Corrected<'a, 'b> {
    builtin: &'b Gat<'a>,
    correction: Gat<'a>,
}

impl Classifier for Corrected<'_, '_> {
    fn logits(&self, samples: &[&Sample], training: bool) -> Tensor {
        let builtin = tch::no_grad(|| self.builtin.logits(samples, false));
        builtin + self.correction.logits(samples, training)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let out = Output::new(&args.common.out)?;
    let mut rng = fit::seed(args.common.seed);
    let ids = args.labelled.ids()?;
    let recording = args.common.read(&ids, Needs::History, &mut rng)?;
    let set = recording.pu_set(PARTS)?;
    let names = Names::new(&Bert::load(&args.labelled.bert)?, &recording.operations, &set.all())?;
    let settings = Settings { prior: args.prior, epochs: args.epochs, verbose: true };
    let result = train(set, &names, &settings, &mut rng)?;

    let origin = if args.prior.is_some() { "given" } else { "estimated" };
    println!("Anomalies are {:.1}% of the traffic ({origin}).", result.prior * 100.0);
    estimate::print(
        &result.held_out,
        &[("built-in", result.builtin), ("fine-tuned", result.tuned)],
    );
    println!("The fine-tuned model is {}", result.conclusion());
    out.write(&result.file)
}

impl Tuned {
    /// A gain counts if it is more than the standard error that so few labels put on a recall.
    fn conclusion(&self) -> &'static str {
        let (labels, recall) = (self.held_out.positives.len() as f64, self.tuned.recall);
        let error = ((recall * (1.0 - recall) + 1.0 / labels) / labels).sqrt();
        let gain = self.tuned.f1 - self.builtin.f1;
        if !self.held_out.beat_chance(self.tuned) {
            "no better than chance, and the estimates mean little. Keep the built-in model."
        } else if gain > error {
            "better than the built-in one."
        } else if gain > 0.0 {
            "no better than the built-in one, as far as so few labels can tell. \
             Keep the built-in model, or label more traces."
        } else {
            "no better than the built-in one. Keep the built-in model."
        }
    }
}

pub fn train(
    mut set: PuSet<'_>,
    names: &Names,
    settings: &Settings,
    rng: &mut Pcg64,
) -> Result<Tuned> {
    set.shuffle(rng);
    let labelled_share = set.labelled_share;
    let given_prior = settings.prior.map(|prior| prior.max(labelled_share));
    let builtin_scores = Scores::served(&set, &Served::new(BUILTIN, &[])?);
    let prior = given_prior.unwrap_or_else(|| {
        let estimate = builtin_scores.prior();
        PRIOR_MARGIN * estimate / (PRIOR_MARGIN * estimate + 1.0 - estimate)
    });
    let positive_weight = prior.min(1.0 - prior).max(LEAST_POSITIVE_WEIGHT);
    let risk = Risk { loss: Loss::Lopsided, prior, labelled_share, positive_weight, beta: 0.0 };

    let mut builtin = Gat::read(BUILTIN)?;
    builtin.calibrate(0.0, BUILTIN_WEIGHT);
    let mut correction = builtin.blank().with_names(names);
    let mut held_out = Scores { labelled_share, ..Scores::default() };
    let mut copies = Vec::new();
    for part in 0..PARTS {
        if settings.verbose {
            eprintln!("tuning copy {} of {PARTS}", part + 1);
        }
        // Weights can be averaged only if they set out from the same place.
        let mut copy =
            Corrected { builtin: &builtin, correction: builtin.blank().with_names(names) };
        copy.correction.store.copy(&correction.store)?;
        let [training, validation] = set.split(part, PARTS);
        tune(&copy, &training, validation.clone(), risk, settings, rng)?;
        held_out.positives.extend(copy.predict(&validation.positives));
        held_out.unlabelled.extend(copy.predict(&validation.unlabelled));
        copies.push(copy.correction);
    }
    correction.average(&copies);
    let mut model = builtin.beside(&correction);

    // The mean model has seen every label, so its threshold is carried over by rank.
    let prior = given_prior.unwrap_or_else(|| held_out.prior());
    let builtin = builtin_scores.at(THRESHOLD, prior);
    let least_flagged = (builtin.flagged - builtin.recall * labelled_share)
        / (1.0 + set.positives.len() as f64 / LABELS_TO_HALVE);
    let highest = fit::quantile(held_out.unlabelled.clone(), 1.0 - least_flagged);
    let threshold = held_out.best_threshold(prior).min(highest);
    let passed = fit::mean(held_out.unlabelled.iter().map(|&logit| f64::from(logit < threshold)));
    model.calibrate(fit::quantile(model.predict(&set.unlabelled), passed), 1.0);
    Ok(Tuned {
        file: model.export()?,
        prior,
        builtin,
        tuned: held_out.at(threshold, prior),
        held_out,
    })
}

fn tune(
    copy: &Corrected<'_, '_>,
    training: &PuSet<'_>,
    mut validation: PuSet<'_>,
    risk: Risk,
    settings: &Settings,
    rng: &mut Pcg64,
) -> Result<()> {
    validation.unlabelled.truncate(VALIDATION_TRACES);
    validation.positives.truncate(VALIDATION_TRACES);
    let epoch = |optimizer: &mut _| {
        fit::mean((0..STEPS_PER_EPOCH).map(|_| {
            let positives: Vec<_> =
                training.positives.sample(rng, POSITIVES_PER_STEP).copied().collect();
            let unlabelled: Vec<_> =
                training.unlabelled.sample(rng, UNLABELLED_PER_STEP).copied().collect();
            risk.step(copy, optimizer, &positives, &unlabelled)
        }))
    };
    let Settings { epochs, verbose, .. } = *settings;
    let schedule = Schedule { epochs, patience: PATIENCE, learning_rate: LEARNING_RATE, verbose };
    // Bounded, so that one labelled trace with no mark on it cannot decide when to stop.
    let bounded = Risk { loss: Loss::Sigmoid, ..risk };
    fit::fit(&copy.correction.store, schedule, epoch, || bounded.validate(copy, &validation))
}
