//! `oddtrace-train protocol`: the TDAD paper's evaluation, on labelled recordings.

mod grade;
mod plot;
mod report;
mod split;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oddtrace::labels::Labels;
use oddtrace_core::model::BUILTIN;

use self::grade::Run;
use self::split::Split;
use crate::bert::Bert;
use crate::names::Names;
use crate::nets::lstm::Halves;
use crate::nets::tdad::Tdad;
use crate::recording::{Limits, Needs, Recording};
use crate::sample::Served;
use crate::{finetune, fit, lstm, tdad};

/// The percentage of the training anomalies whose labels are given.
const GIVEN: usize = 10;
const GIVEN_SWEEP: [usize; 4] = [5, 15, 20, 25];
const LAYER_SWEEP: [usize; 4] = [1, 2, 4, 5];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Gat,
    Tdad,
    Lstm,
}

impl Kind {
    fn results(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Self::Gat => "gat.csv",
            Self::Tdad => "tdad.csv",
            Self::Lstm => "lstm.csv",
        })
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// A trace file and its table of labels; give the option once for each recording
    #[arg(long, required = true, num_args = 2, value_names = ["FILE", "LABELS"])]
    recording: Vec<PathBuf>,
    /// The folder for each model's runs (CSV), and for the table and plots of all runs in it
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// The models to train
    #[arg(long, value_enum, value_delimiter = ',', default_value = "gat,tdad,lstm")]
    models: Vec<Kind>,
    /// Runs behind each row of the table
    #[arg(long, default_value_t = 10, value_parser = crate::at_least(1))]
    seeds: usize,
    /// Runs behind each other point of the sweeps, at most --seeds; 0 leaves the sweeps out
    #[arg(long, default_value_t = 10)]
    sweep_seeds: usize,
    /// The most epochs of any run [default: each model's own]
    #[arg(long, value_parser = crate::at_least(1))]
    epochs: Option<usize>,
    /// Use an even sample of at most this many labelled traces of each recording
    #[arg(long, default_value_t = 50_000, value_parser = crate::at_least(100))]
    max_traces: usize,
    /// The BERT model that reads operation names: a name on the Hugging Face hub, or a folder
    #[arg(long, default_value = crate::bert::DEFAULT)]
    bert: String,
}

/// One recording under study.
struct Study<'a> {
    args: &'a Args,
    name: String,
    labels: Labels,
    recording: Recording,
    names: Names,
}

pub fn run(args: &Args) -> Result<()> {
    fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let studies = {
        let bert = Bert::load(&args.bert)?;
        let read = |[file, labels]: &[PathBuf; 2]| Study::read(args, file, labels, &bert);
        args.recording.as_chunks().0.iter().map(read).collect::<Result<Vec<_>>>()?
    };
    for kind in &args.models {
        let mut results = csv::Writer::from_path(kind.results(&args.out))?;
        for (seed, study) in
            (0..args.seeds).flat_map(|seed| studies.iter().map(move |it| (seed, it)))
        {
            let runs = match kind {
                Kind::Gat => study.gat(seed),
                Kind::Tdad => study.tdad(seed),
                Kind::Lstm => study.lstm(seed),
            };
            for run in runs.with_context(|| format!("on {}", study.name))? {
                results.serialize(run)?;
            }
            results.flush()?;
        }
    }
    let mut runs = Vec::new();
    for path in [Kind::Gat, Kind::Tdad, Kind::Lstm].map(|kind| kind.results(&args.out)) {
        if path.exists() {
            for run in csv::Reader::from_path(&path)?.deserialize() {
                runs.push(run.with_context(|| format!("in {}", path.display()))?);
            }
        }
    }
    report::write(&runs, &args.out)
}

impl<'a> Study<'a> {
    fn read(args: &'a Args, file: &Path, labels: &Path, bert: &Bert) -> Result<Self> {
        let name = file.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
        let labels = Labels::read(labels)?;
        let limits = Limits { labelled: args.max_traces, unlabelled: 0 };
        let recording =
            Recording::read(&[file], &labels, Needs::History, limits, &mut fit::seed(0))?;
        let samples: Vec<_> = recording.labelled.iter().map(|(_, sample)| sample).collect();
        let names = Names::new(bert, &recording.operations, &samples)?;
        Ok(Self { args, name, labels, recording, names })
    }

    fn sweep(&self, seed: usize, values: &'static [usize]) -> &'static [usize] {
        if seed < self.args.sweep_seeds { values } else { &[] }
    }

    fn serve(&self, file: &[u8]) -> Result<Served> {
        Served::new(file, &self.recording.operations)
    }

    fn gat(&self, seed: usize) -> Result<Vec<Run>> {
        let epochs = self.args.epochs.unwrap_or(finetune::EPOCHS);
        let settings = finetune::Settings { prior: None, epochs, verbose: false };
        let tune = |split: &Split<'_>, given, model| {
            let set = split.pu_set(&split.training, given, Needs::History, finetune::PARTS)?;
            let tuned = finetune::train(set, &self.names, &settings, &mut fit::seed(seed as u64))?;
            anyhow::Ok(split.grade(&self.serve(&tuned.file)?, model, given, 0))
        };
        let builtin = self.serve(BUILTIN)?;
        let split = Split::at_random(self, seed)?;
        let mut runs =
            vec![split.grade(&builtin, "built-in", GIVEN, 0), tune(&split, GIVEN, "gat")?];
        if let Some(split) = Split::by_incident(self, seed) {
            runs.push(split.grade(&builtin, "built-in, later incidents", GIVEN, 0));
            runs.push(tune(&split, GIVEN, "gat, later incidents")?);
        }
        for &given in self.sweep(seed, &GIVEN_SWEEP) {
            runs.push(tune(&split, given, "gat")?);
        }
        Ok(runs)
    }

    fn tdad(&self, seed: usize) -> Result<Vec<Run>> {
        let split = Split::at_random(self, seed)?;
        let epochs = self.args.epochs.unwrap_or(tdad::PAPER.epochs);
        let paper = tdad::Settings { epochs, ..tdad::PAPER };
        let train = |given, settings| {
            let training = split.pu_set(&split.training, given, Needs::Spans, 1)?;
            let validation = split.pu_set(&split.validation, given, Needs::Spans, 1)?;
            let rng = &mut fit::seed(seed as u64);
            tdad::train(training, &validation, &self.names, &settings, false, rng)
        };
        let grade = |tdad: &Tdad<'_>, model, given, layers| {
            anyhow::Ok(split.grade(&self.serve(&tdad.export(|_| true)?)?, model, given, layers))
        };
        let true_prior = tdad::Settings { prior: split.hidden_prior(GIVEN), ..paper };
        let informed = train(GIVEN, true_prior)?;
        let mut runs = vec![
            grade(&train(GIVEN, paper)?, "tdad, prior 0.15", GIVEN, paper.layers)?,
            grade(&informed, "tdad", GIVEN, paper.layers)?,
            split.grade(
                &self.by_pieces(&informed)?,
                "tdad, every name unseen",
                GIVEN,
                paper.layers,
            ),
        ];
        for &given in self.sweep(seed, &GIVEN_SWEEP) {
            let settings = tdad::Settings { prior: split.hidden_prior(given), ..paper };
            runs.push(grade(&train(given, settings)?, "tdad", given, paper.layers)?);
        }
        for &layers in self.sweep(seed, &LAYER_SWEEP) {
            let settings = tdad::Settings { layers, ..true_prior };
            runs.push(grade(&train(GIVEN, settings)?, "tdad", GIVEN, layers)?);
        }
        Ok(runs)
    }

    /// The model with each name's vector made from word pieces, by tables fitted without it.
    fn by_pieces(&self, tdad: &Tdad<'_>) -> Result<Served> {
        const PARTS: usize = 5;
        let mut served = self.serve(&tdad.export(|_| true)?)?;
        for part in (0..PARTS).filter(|_| self.names.count() > 1) {
            let without = self.serve(&tdad.export(|name| name % PARTS != part)?)?;
            for (operation, embedding) in without.embeddings.into_iter().enumerate() {
                if self.names.number_of(operation) % PARTS == part {
                    served.embeddings[operation] = embedding;
                }
            }
        }
        Ok(served)
    }

    /// As the paper does for models that take no labels, it trains on normal traces alone.
    fn lstm(&self, seed: usize) -> Result<Vec<Run>> {
        let split = Split::at_random(self, seed)?;
        let [training, validation] =
            [&split.training, &split.validation].map(|it| split::normal(it));
        let epochs = self.args.epochs.unwrap_or(lstm::DEFAULT.epochs);
        let run = |(predict, model)| {
            let settings = lstm::Settings { predict, epochs, ..lstm::DEFAULT };
            let (operations, rng) = (&self.recording.operations, &mut fit::seed(seed as u64));
            let file = lstm::train(&training, &validation, operations, &settings, false, rng)?;
            Ok(split.grade(&self.serve(&file)?, model, GIVEN, 0))
        };
        let variants = [
            (Halves::Both, "lstm"),
            (Halves::Structure, "lstm, structure alone"),
            (Halves::Latency, "lstm, latency alone"),
        ];
        variants.into_iter().map(run).collect()
    }
}
