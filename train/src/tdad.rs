//! `oddtrace-train tdad`: the TDAD paper's model and training.

use anyhow::Result;
use rand_pcg::Pcg64;

use crate::bert::Bert;
use crate::estimate::{self, Scores, THRESHOLD};
use crate::fit::{self, Schedule};
use crate::names::Names;
use crate::nets::tdad::Tdad;
use crate::options::{self, Common, Labelled};
use crate::output::Output;
use crate::pu::{Loss, PuSet, Risk};
use crate::recording::Needs;
use crate::sample::Served;

/// The paper has three parts for training to one for validation.
const PARTS: usize = 4;
const PATIENCE: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    labelled: Labelled,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Settings {
    /// The share of the unlabelled traces that are anomalous
    #[arg(long, default_value_t = PAPER.prior, value_parser = options::share)]
    pub prior: f64,
    /// How far below zero nnPU lets the risk on normal traces go
    #[arg(long, default_value_t = PAPER.beta, value_parser = options::non_negative)]
    pub beta: f64,
    /// Attention layers; the last has one head and the others three
    #[arg(long, default_value_t = PAPER.layers, value_parser = crate::at_least(1).range(1..=16))]
    pub layers: usize,
    /// The width of one head
    #[arg(long, default_value_t = PAPER.width, value_parser = options::width)]
    pub width: i64,
    /// The most passes over the traces
    #[arg(long, default_value_t = PAPER.epochs, value_parser = crate::at_least(1))]
    pub epochs: usize,
    /// Unlabelled traces in a batch
    #[arg(long, default_value_t = PAPER.batch_size, value_parser = crate::at_least(1))]
    pub batch_size: usize,
    /// Adam's learning rate
    #[arg(long, default_value_t = PAPER.learning_rate, value_parser = options::share)]
    pub learning_rate: f64,
}

/// The paper gives all of these but the width.
pub const PAPER: Settings = Settings {
    prior: 0.15,
    beta: 0.0,
    layers: 3,
    width: 16,
    epochs: 50,
    batch_size: 128,
    learning_rate: 0.001,
};

pub fn run(args: &Args) -> Result<()> {
    let out = Output::new(&args.common.out)?;
    let mut rng = fit::seed(args.common.seed);
    let ids = args.labelled.ids()?;
    let recording = args.common.read(&ids, Needs::Spans, &mut rng)?;
    let mut set = recording.pu_set(PARTS)?;
    let names = Names::new(&Bert::load(&args.labelled.bert)?, &recording.operations, &set.all())?;
    set.shuffle(&mut rng);
    let [training, validation] = set.split(0, PARTS);
    let tdad = train(training, &validation, &names, &args.settings, true, &mut rng)?;
    let file = tdad.export(|_| true)?;

    let scores = Scores::served(&validation, &Served::new(&file, &recording.operations)?);
    let prior = set.labelled_share + (1.0 - set.labelled_share) * args.settings.prior;
    let trained = scores.at(THRESHOLD, prior);
    estimate::print(&scores, &[("tdad", trained)]);
    if !scores.beat_chance(trained) {
        println!(
            "These labels do not show it to beat chance. Try more, another --prior, or `gat`."
        );
    }
    out.write(&file)
}

pub fn train<'a>(
    mut training: PuSet<'_>,
    validation: &PuSet<'_>,
    names: &'a Names,
    settings: &Settings,
    verbose: bool,
    rng: &mut Pcg64,
) -> Result<Tdad<'a>> {
    let Settings { prior, beta, layers, width, epochs, batch_size, learning_rate } = *settings;
    let tdad = Tdad::new(names, layers, width);
    let risk =
        Risk { loss: Loss::Sigmoid, prior, labelled_share: 0.0, positive_weight: prior, beta };
    let epoch = |optimizer: &mut _| {
        training.shuffle(rng);
        let batches = training.unlabelled.chunks(batch_size);
        // Every batch needs a positive, so a few are used more than once.
        let positives = training.positives.chunks(training.positives.len().div_ceil(batches.len()));
        let batches = positives.cycle().zip(batches);
        fit::mean(
            batches
                .map(|(positives, unlabelled)| risk.step(&tdad, optimizer, positives, unlabelled)),
        )
    };
    let schedule = Schedule { epochs, patience: PATIENCE, learning_rate, verbose };
    fit::fit(&tdad.store, schedule, epoch, || risk.validate(&tdad, validation))?;
    Ok(tdad)
}
