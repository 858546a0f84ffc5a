//! Trains the built-in model, on simulated systems alone.

mod examples;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use indicatif::ProgressIterator;
use oddtrace_core::detect::FEATURE_GROUPS;
use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use tch::{Kind, Reduction, Tensor};

use self::examples::{Example, Group};
use crate::fit::{self, Schedule};
use crate::nets::Classifier;
use crate::nets::gat::{Gat, Shape};

const SHAPE: Shape = Shape { width: 16, heads: 2, layers: 2, hidden: 32 };
const BATCH: usize = 128;
const LEARNING_RATE: f64 = 0.006;
const PATIENCE: usize = 5;
/// The longest gradient taken, so that one odd batch does not undo an epoch.
const GRADIENT_CLIP: f64 = 1.0;
/// Simulator seeds below this are left for tests, so that those are on unseen systems.
const FIRST_SYSTEM: u64 = 1 << 32;
/// One system in this many is held out, for early stopping and for the threshold.
const HELD_OUT_ONE_IN: u64 = 5;
/// The share of held-out healthy traces that score above the threshold.
const FALSE_ALARMS: f32 = 0.004;

#[derive(clap::Args)]
pub struct Args {
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// Decides the systems, the first weights and the order of training
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many random systems to simulate
    #[arg(long, default_value_t = 450, value_parser = clap::value_parser!(u64).range(HELD_OUT_ONE_IN..=100_000))]
    systems: u64,
    /// The most passes over the traces
    #[arg(long, default_value_t = 12, value_parser = crate::at_least(1))]
    epochs: usize,
    /// Leave out a group of features, to see what it contributes
    #[arg(long, value_name = "GROUP", value_parser = PossibleValuesParser::new(FEATURE_GROUPS.map(|group| group.0)))]
    without: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let out = crate::Output::new(&args.out)?;
    let mut rng = fit::seed(args.seed);
    let first_system = FIRST_SYSTEM + u64::from(rng.random::<u32>());
    let split = first_system + args.systems / HELD_OUT_ONE_IN;
    eprintln!("simulating {} systems", args.systems);
    let mut held_out = simulate_all(first_system..split);
    let mut training = simulate_all(split..first_system + args.systems);
    let spans: usize = training.iter().map(|example| example.sample.nodes.len()).sum();
    eprintln!("training on {} traces of {spans} spans", training.len());

    let mut gat = Gat::new(SHAPE);
    for (_, columns) in FEATURE_GROUPS.iter().filter(|group| args.without.contains(&group.0.into()))
    {
        // With no input its weights get no gradient, so they stay at 0.
        gat.ignore_features(columns.clone());
        let rows = training.iter_mut().chain(&mut held_out).flat_map(|it| &mut it.sample.features);
        rows.for_each(|row| row[columns.clone()].fill(0.0));
    }

    let steps = (args.epochs * training.len().div_ceil(BATCH)) as f64;
    let mut step = 0.0;
    let epoch = |optimizer: &mut tch::nn::Optimizer| {
        training.shuffle(&mut rng);
        fit::mean(training.chunks(BATCH).progress().map(|batch| {
            optimizer.set_lr(LEARNING_RATE * (1.0 - step / steps));
            step += 1.0;
            let loss = loss(&gat, batch, true);
            optimizer.backward_step_clip_norm(&loss, GRADIENT_CLIP);
            // More evidence never lowers a score, even where real systems leave the simulated range.
            gat.make_monotone(FEATURE_GROUPS[0].1.end);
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
    seeds.into_par_iter().flat_map_iter(examples::simulate).collect()
}

fn loss(gat: &Gat<'_>, batch: &[Example], training: bool) -> Tensor {
    let samples: Vec<_> = batch.iter().map(|example| &example.sample).collect();
    let column =
        |of: fn(&Example) -> f32| Tensor::from_slice(&batch.iter().map(of).collect::<Vec<_>>());
    let (targets, weights) = (column(|it| it.group.target()), column(|it| it.weight));
    let logits = gat.logits(&samples, training);
    let losses =
        logits.binary_cross_entropy_with_logits::<Tensor>(&targets, None, None, Reduction::None);
    (losses * weights).mean(Kind::Float) * 10.0
}

/// Puts the threshold where [`FALSE_ALARMS`] of healthy traces are above it.
fn calibrate(gat: &mut Gat<'_>, held_out: &[Example]) -> Result<()> {
    let logits = gat.predict(&held_out.iter().map(|example| &example.sample).collect::<Vec<_>>());
    let mut ranked: Vec<_> = logits.into_iter().zip(held_out).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let weight_above = |threshold: f32, of: fn(Group) -> bool| -> f32 {
        let above = ranked.iter().filter(|(logit, it)| *logit > threshold && of(it.group));
        above.map(|(_, example)| example.weight).sum()
    };
    let mut allowed = FALSE_ALARMS * weight_above(f32::MIN, Group::is_healthy);
    let &(threshold, _) = (ranked.iter().filter(|(_, example)| example.group.is_healthy()))
        .find(|(_, example)| {
            allowed -= example.weight;
            allowed < 0.0
        })
        .context("too few systems to hold some out")?;
    let recall = |of| weight_above(threshold, of) / weight_above(f32::MIN, of);
    eprintln!(
        "held-out systems, at {:.2}% false alarms: recall {:.3} in incidents, {:.3} of one-off faults",
        FALSE_ALARMS * 100.0,
        recall(|group| matches!(group, Group::Incident(_))),
        recall(|group| group == Group::OneOff),
    );
    gat.calibrate(threshold, 1.0);
    Ok(())
}
