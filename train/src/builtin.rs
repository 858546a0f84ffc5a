//! Trains the built-in model, on simulated systems alone.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::ProgressIterator;
use oddtrace_core::detect::{Detector, Judged};
use oddtrace_core::model::Model;
use oddtrace_sim::{Label, SimTrace, Simulation};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use tch::{Reduction, Tensor};

use crate::fit::{self, Schedule};
use crate::nets::Classifier;
use crate::nets::gat::{Gat, Shape};
use crate::sample::Sample;

const SHAPE: Shape = Shape { width: 16, heads: 2, layers: 2, hidden: 32 };
const BATCH: usize = 128;
const LEARNING_RATE: f64 = 0.005;
const PATIENCE: usize = 5;
/// The longest gradient taken, so that one odd batch does not undo an epoch.
const GRADIENT_CLIP: f64 = 1.0;
/// Traces kept of each system, so that a busy one does not outweigh the rest.
const NORMAL_PER_SYSTEM: usize = 500;
const ANOMALOUS_PER_SYSTEM: usize = 250;
/// One system in this many is held out, for early stopping and for the threshold.
const HELD_OUT_ONE_IN: u64 = 5;
/// The share of held-out normal traces that score above the threshold.
const FALSE_ALARMS: f64 = 0.005;
/// Traces handed to the detector at once.
const JUDGED_AT_ONCE: usize = 512;

#[derive(clap::Args)]
pub struct Args {
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// Decides the systems, the first weights and the order of training
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many random systems to simulate
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(HELD_OUT_ONE_IN..))]
    systems: u64,
    /// The most passes over the traces
    #[arg(long, default_value_t = 10, value_parser = crate::at_least(1))]
    epochs: usize,
}

struct Example {
    sample: Sample,
    anomalous: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let out = crate::Output::new(&args.out)?;
    let mut rng = fit::seed(args.seed);
    let first_system = u64::from(rng.random::<u32>());
    let split = first_system + args.systems / HELD_OUT_ONE_IN;
    eprintln!("simulating {} systems", args.systems);
    let held_out = simulate_all(first_system..split);
    let mut training = simulate_all(split..first_system + args.systems);
    let spans: usize = training.iter().map(|example| example.sample.nodes.len()).sum();
    eprintln!("training on {} traces of {spans} spans", training.len());

    let mut gat = Gat::new(SHAPE);
    let steps = (args.epochs * training.len().div_ceil(BATCH)) as f64;
    let mut step = 0.0;
    let epoch = |optimizer: &mut tch::nn::Optimizer| {
        training.shuffle(&mut rng);
        fit::mean(training.chunks(BATCH).progress().map(|batch| {
            optimizer.set_lr(LEARNING_RATE * (1.0 - step / steps));
            step += 1.0;
            let loss = loss(&gat, batch, true);
            optimizer.backward_step_clip_norm(&loss, GRADIENT_CLIP);
            loss.double_value(&[])
        }))
    };
    let validate = || {
        fit::mean(held_out.chunks(BATCH).map(|batch| loss(&gat, batch, false).double_value(&[])))
    };
    let (epochs, learning_rate) = (args.epochs, LEARNING_RATE);
    let schedule = Schedule { epochs, patience: PATIENCE, learning_rate, verbose: true };
    fit::fit(&gat.store, schedule, epoch, validate)?;

    calibrate(&mut gat, &held_out)?;
    out.write(&gat.export()?)
}

fn simulate_all(seeds: Range<u64>) -> Vec<Example> {
    seeds.into_par_iter().flat_map_iter(simulate).collect()
}

/// Runs one system through the detector, and keeps an even sample of each class.
fn simulate(seed: u64) -> Vec<Example> {
    let mut detector = Detector::new(Model::builtin());
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut classes = [NORMAL_PER_SYSTEM, ANOMALOUS_PER_SYSTEM].map(|room| (room, 0, Vec::new()));
    let mut traces = Simulation::random(seed).traces();
    loop {
        let batch: Vec<SimTrace> = traces.by_ref().take(JUDGED_AT_ONCE).collect();
        if batch.is_empty() {
            return classes.into_iter().flat_map(|(_, _, kept)| kept).collect();
        }
        let examples = detector.judge(&batch, |index, judged| example(&batch[index], judged));
        for example in examples.into_iter().flatten() {
            let (room, seen, kept) = &mut classes[usize::from(example.anomalous)];
            *seen += 1;
            if kept.len() < *room {
                kept.push(example);
            } else if let Some(place) = kept.get_mut(rng.random_range(0..*seen)) {
                *place = example;
            }
        }
    }
}

fn example(trace: &SimTrace, judged: &Judged<'_>) -> Option<Example> {
    (judged.verdict().warm && trace.truth.label != Label::Unclear).then(|| Example {
        sample: Sample {
            nodes: judged.graph().nodes.to_vec(),
            features: judged.features().to_vec(),
            operations: Vec::new(),
        },
        anomalous: trace.truth.label == Label::Anomalous,
    })
}

fn loss(gat: &Gat<'_>, batch: &[Example], training: bool) -> Tensor {
    let samples: Vec<_> = batch.iter().map(|example| &example.sample).collect();
    let labels: Vec<_> = batch.iter().map(|example| f32::from(example.anomalous)).collect();
    let (logits, labels) = (gat.logits(&samples, training), Tensor::from_slice(&labels));
    logits.binary_cross_entropy_with_logits::<Tensor>(&labels, None, None, Reduction::Mean)
}

/// Puts the threshold where [`FALSE_ALARMS`] of normal traces are above it.
fn calibrate(gat: &mut Gat<'_>, held_out: &[Example]) -> Result<()> {
    let [normal, anomalous] = [false, true].map(|class| {
        let examples = held_out.iter().filter(|example| example.anomalous == class);
        gat.predict(&examples.map(|example| &example.sample).collect::<Vec<_>>())
    });
    ensure!(!normal.is_empty() && !anomalous.is_empty(), "too few systems to hold some out");
    let threshold = fit::quantile(normal, 1.0 - FALSE_ALARMS);
    let recall = fit::mean(anomalous.iter().map(|&logit| f64::from(logit > threshold)));
    eprintln!("held-out systems: recall {recall:.3} at {}% false alarms", FALSE_ALARMS * 100.0);
    gat.calibrate(threshold, 1.0);
    Ok(())
}
