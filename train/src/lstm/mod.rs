//! `oddtrace-train lstm`: the multimodal LSTM, which learns what is usual and needs no labels.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use oddtrace::labels::Labels;
use oddtrace_core::model::log_time;
use oddtrace_core::model::lstm::{
    FIRST_LABEL, Label, MAX_SPANS, MAX_TOP_K, RARE, outcome, sequence,
};
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::estimate::THRESHOLD;
use crate::fit::{self, Schedule};
use crate::nets::floats;
use crate::nets::lstm::{Bounds, Halves, Lstm, Step};
use crate::options::{self, Common};
use crate::output::Output;
use crate::recording::Needs;
use crate::sample::{Operation, Sample, Served};

/// One trace in this many is held out, for early stopping and for the bounds.
const HELD_OUT_ONE_IN: usize = 4;
const LEAST_TRACES: usize = 20;
const BATCH: usize = 64;
const PATIENCE: usize = 3;
const GRADIENT_CLIP: f64 = 1.0;
/// A label seen fewer times counts as rare, and so do all beyond the most frequent.
const LEAST_SIGHTINGS: usize = 3;
const MAX_LABELS: usize = 1024;
/// However regular the traffic, a span this likely is not rejected for its probability.
const HIGHEST_FLOOR: f32 = 0.01;
/// A label's deviation starts from this many errors of the overall size, so a rare one has some.
const PRIOR_ERRORS: f32 = 5.0;
/// In scaled log time. Durations that never vary would otherwise divide by zero.
const LEAST_DEVIATION: f32 = 1e-3;
/// The lecture's 95% interval, in standard deviations.
const LEAST_BOUND: f32 = 1.96;
/// Moves a bound just past the trace that set it, since many traces may be exactly alike.
const SLACK: f32 = 0.01;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// A file of trace ids known to be anomalous, one a line; they are left out of training
    #[arg(long, value_name = "IDS")]
    anomalous: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Settings {
    /// What the model predicts
    #[arg(long, value_enum, default_value_t = DEFAULT.predict)]
    pub predict: Halves,
    /// A span is accepted only among this many most likely ones
    #[arg(long, default_value_t = DEFAULT.top_k, value_parser = crate::at_least(1).range(1..=MAX_TOP_K as u64))]
    pub top_k: usize,
    /// The share of held-out traces that the probability floor lets pass, and likewise the latency bound
    #[arg(long, default_value_t = DEFAULT.confidence, value_parser = options::share)]
    pub confidence: f64,
    /// The width of each half's layer; the joint layer is as wide as the halves together
    #[arg(long, default_value_t = DEFAULT.width, value_parser = options::width)]
    pub width: i64,
    /// The most passes over the traces
    #[arg(long, default_value_t = DEFAULT.epochs, value_parser = crate::at_least(1))]
    pub epochs: usize,
    /// Adam's learning rate
    #[arg(long, default_value_t = DEFAULT.learning_rate, value_parser = options::share)]
    pub learning_rate: f64,
}

pub const DEFAULT: Settings = Settings {
    predict: Halves::Both,
    top_k: 5,
    confidence: 0.99,
    width: 32,
    epochs: 30,
    learning_rate: 0.01,
};

pub fn run(args: &Args) -> Result<()> {
    let out = Output::new(&args.common.out)?;
    let mut rng = fit::seed(args.common.seed);
    let ids = args.anomalous.as_deref().map(Labels::read_ids).transpose()?.unwrap_or_default();
    let recording = args.common.read(&ids, Needs::Spans, &mut rng)?;
    let mut samples: Vec<_> = recording.unlabelled.iter().collect();
    let count = samples.len();
    ensure!(count >= LEAST_TRACES, "{count} usable traces are too few: it takes {LEAST_TRACES}");
    samples.shuffle(&mut rng);
    let (held_out, training) = samples.split_at(count / HELD_OUT_ONE_IN);
    let file = train(training, held_out, &recording.operations, &args.settings, true, &mut rng)?;

    let model = Served::new(&file, &recording.operations)?;
    let labelled: Vec<_> = recording.labelled.iter().map(|(_, sample)| sample).collect();
    for (kind, samples) in [("held-out", held_out), ("known anomalous", &labelled)] {
        if !samples.is_empty() {
            let scores = model.score(samples);
            let flagged = fit::mean(scores.iter().map(|it| f64::from(it.score >= THRESHOLD)));
            println!("The model flags {:.1}% of {} {kind} traces.", flagged * 100.0, samples.len());
        }
    }
    out.write(&file)
}

/// Turns traces into the sequences that the network reads.
pub struct Encoder {
    pub labels: Vec<Label>,
    /// By operation and outcome.
    numbers: HashMap<(usize, u16), usize>,
    pub scaling: [f32; 2],
}

impl Encoder {
    pub fn new(samples: &[&Sample], operations: &[Operation]) -> Self {
        let mut counts = HashMap::<_, usize>::new();
        let (mut least, mut most) = (f32::MAX, 0.0_f32);
        for (node, &operation) in samples.iter().flat_map(|it| it.nodes.iter().zip(&it.operations))
        {
            *counts.entry((operation, outcome(node))).or_default() += 1;
            let time = log_time(node.duration);
            (least, most) = (least.min(time), most.max(time));
        }
        let mut counts: Vec<_> =
            counts.into_iter().filter(|&(_, n)| n >= LEAST_SIGHTINGS).collect();
        counts.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        let keys = counts.iter().map(|&(key, _)| key).take(MAX_LABELS);
        let label = |(operation, outcome): (usize, u16)| {
            let Operation { service, name } = operations[operation].clone();
            Label { service, operation: name, outcome }
        };
        Self {
            labels: keys.clone().map(label).collect(),
            numbers: keys.zip(FIRST_LABEL..).collect(),
            scaling: [least, 1.0 / (most - least).max(1.0)],
        }
    }

    pub fn encode(&self, sample: &Sample) -> Vec<Step> {
        let mut order = Vec::new();
        sequence(&sample.nodes, &mut order);
        let step = |at: usize| {
            let node = &sample.nodes[at];
            Step {
                label: *self.numbers.get(&(sample.operations[at], outcome(node))).unwrap_or(&RARE),
                time: (log_time(node.duration) - self.scaling[0]) * self.scaling[1],
                timed: node.timed,
            }
        };
        order.into_iter().map(step).collect()
    }
}

/// Trains on `training`, and sets the bounds on `held_out`. Returns the model file.
pub fn train(
    training: &[&Sample],
    held_out: &[&Sample],
    operations: &[Operation],
    settings: &Settings,
    verbose: bool,
    rng: &mut Pcg64,
) -> Result<Vec<u8>> {
    let encoder = Encoder::new(training, operations);
    let [mut training, mut held_out] = [training, held_out]
        .map(|samples| samples.iter().map(|sample| encoder.encode(sample)).collect::<Vec<_>>());
    held_out.sort_by_key(Vec::len);
    let lstm = Lstm::new(encoder.labels.len(), settings.predict, settings.width);

    let Settings { epochs, learning_rate, .. } = *settings;
    let mut epochs_left = epochs;
    let epoch = |optimizer: &mut tch::nn::Optimizer| {
        optimizer.set_lr(learning_rate * epochs_left as f64 / epochs as f64);
        epochs_left -= 1;
        // Lengths within a factor of two keep padding down and still mix kinds of trace.
        training.shuffle(rng);
        training.sort_by_key(|sequence| sequence.len().ilog2());
        let mut batches: Vec<_> = training.chunks(BATCH).collect();
        batches.shuffle(rng);
        fit::mean(batches.into_iter().map(|batch| {
            let loss = lstm.loss(&lstm.forecast(batch, true));
            optimizer.backward_step_clip_norm(&loss, GRADIENT_CLIP);
            loss.double_value(&[])
        }))
    };
    let validate = || {
        let forecasts = held_out.chunks(BATCH).map(|batch| lstm.forecast(batch, false));
        fit::mean(forecasts.map(|forecast| lstm.loss(&forecast).double_value(&[])))
    };
    let schedule = Schedule { epochs, patience: PATIENCE, learning_rate, verbose };
    fit::fit(&lstm.store, schedule, epoch, validate)?;
    lstm.export(&encoder.labels, &bounds(&lstm, &held_out, &encoder, settings))
}

/// Bounds are set by trace: a bound that 95% of spans keep would flag most long traces.
fn bounds(lstm: &Lstm, held_out: &[Vec<Step>], encoder: &Encoder, settings: &Settings) -> Bounds {
    let _no_grad = tch::no_grad_guard();
    let (mut least_likely, mut errors) = (Vec::new(), Vec::<Vec<(usize, f32)>>::new());
    for batch in held_out.chunks(BATCH) {
        let forecast = lstm.forecast(batch, false);
        let log_probabilities = forecast.log_probabilities();
        for (at, sequence) in (0..).zip(batch) {
            let judged = floats(&log_probabilities.select(1, at)).into_iter().take(MAX_SPANS);
            least_likely.push(judged.fold(0.0, f32::min));
            let steps = sequence.iter().zip(floats(&forecast.errors.select(1, at)));
            errors.push(
                steps.filter(|(step, _)| step.timed).map(|(step, e)| (step.label, e)).collect(),
            );
        }
    }
    let mut squares = vec![(0.0, 0.0); FIRST_LABEL + encoder.labels.len()];
    for &(label, error) in errors.iter().flatten() {
        squares[label] = (squares[label].0 + error * error, squares[label].1 + 1.0);
    }
    let (sum, count) = squares.iter().fold((0.0, 1.0), |all, one| (all.0 + one.0, all.1 + one.1));
    let deviation = |&(own_sum, own_count): &(f32, f32)| {
        let variance = (own_sum + PRIOR_ERRORS * sum / count) / (own_count + PRIOR_ERRORS);
        variance.sqrt().max(LEAST_DEVIATION)
    };
    let deviations: Vec<_> = squares.iter().map(deviation).collect();
    let worst = errors.iter().map(|trace| {
        trace.iter().map(|&(label, error)| error.abs() / deviations[label]).fold(0.0, f32::max)
    });
    Bounds {
        top_k: settings.top_k,
        floor: (fit::quantile(least_likely, 1.0 - settings.confidence) - SLACK)
            .min(HIGHEST_FLOOR.ln()),
        scaling: encoder.scaling,
        bound: (fit::quantile(worst.collect(), settings.confidence) + SLACK).max(LEAST_BOUND),
        deviations,
    }
}
