//! `oddtrace-train`: trains the models that the Collector serves.

mod bert;
mod builtin;
mod estimate;
mod finetune;
mod fit;
mod lstm;
mod names;
mod nets;
mod options;
mod output;
mod protocol;
mod pu;
mod recording;
mod reservoir;
mod sample;
#[cfg(test)]
#[path = "../tests/support/mod.rs"]
mod support;
mod tdad;

use std::process::ExitCode;

use clap::Parser;
use clap::builder::RangedU64ValueParser;

use crate::output::Output;

/// Trains a model file for the Collector's `model:` key and for `oddtrace --model`
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Fine-tune the built-in model on a few known anomalies (recommended)
    Gat(finetune::Args),
    /// Train the TDAD paper's graph network on a few known anomalies
    Tdad(tdad::Args),
    /// Train a multimodal LSTM, which needs no labels
    Lstm(lstm::Args),
    /// Compare the models on labelled recordings, by the TDAD paper's protocol
    Protocol(protocol::Args),
    /// Retrain the built-in model from the simulator
    Builtin(builtin::Args),
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..)
}

fn main() -> ExitCode {
    let command = Command::parse();
    // A seed gives the same model only if sums are always taken in the same order.
    tch::set_num_threads(1);
    let result = match command {
        Command::Gat(args) => finetune::run(&args),
        Command::Tdad(args) => tdad::run(&args),
        Command::Lstm(args) => lstm::run(&args),
        Command::Protocol(args) => protocol::run(&args),
        Command::Builtin(args) => builtin::run(&args),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
