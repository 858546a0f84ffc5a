//! Command-line options that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use oddtrace::labels::Labels;
use oddtrace_core::model::LANES;
use rand_pcg::Pcg64;

use crate::recording::{Limits, Needs, Recording};

#[derive(clap::Args)]
pub struct Common {
    /// Trace files or folders, in any format that `oddtrace score` reads
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    pub out: PathBuf,
    /// The same seed and input give the same model
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Train on an even sample of at most this many unlabelled traces and a quarter as many labelled
    #[arg(long, default_value_t = 20_000, value_parser = crate::at_least(100))]
    max_traces: usize,
}

impl Common {
    pub fn read(&self, ids: &Labels, needs: Needs, rng: &mut Pcg64) -> Result<Recording> {
        let limits = Limits { labelled: self.max_traces / 4, unlabelled: self.max_traces };
        Recording::read(&self.files, ids, needs, limits, rng)
    }
}

#[derive(clap::Args)]
pub struct Labelled {
    /// A file of trace ids known to be anomalous, one a line
    #[arg(long, value_name = "IDS")]
    anomalous: PathBuf,
    /// The BERT model that reads operation names: a name on the Hugging Face hub, or a folder
    #[arg(long, default_value = crate::bert::DEFAULT)]
    pub bert: String,
}

impl Labelled {
    pub fn ids(&self) -> Result<Labels> {
        Ok(Labels::read_ids(&self.anomalous)?)
    }
}

fn number(text: &str, allowed: impl Fn(f64) -> bool, expected: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&value| allowed(value)).ok_or_else(|| format!("expected {expected}"))
}

pub fn share(text: &str) -> Result<f64, String> {
    number(text, |value| value > 0.0 && value < 1.0, "a number above 0 and below 1")
}

pub fn non_negative(text: &str) -> Result<f64, String> {
    number(text, |value| value >= 0.0 && value.is_finite(), "a number from 0 up")
}

pub fn width(text: &str) -> Result<i64, String> {
    let allowed = |value| (1.0..=256.0).contains(&value) && value % LANES as f64 == 0.0;
    number(text, allowed, "a multiple of 16, up to 256").map(|value| value as i64)
}
