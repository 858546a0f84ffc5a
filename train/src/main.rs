//! `oddtrace-train`: trains the models that the Collector serves.

mod bert;
mod builtin;
mod fit;
mod names;
mod nets;
mod output;
mod sample;

use std::process::ExitCode;

use clap::Parser;
use clap::builder::RangedU64ValueParser;

use crate::output::Output;

/// Trains a model file for the Collector's `model:` key and for `oddtrace --model`
#[derive(Parser)]
#[command(version)]
enum Command {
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
        Command::Builtin(args) => builtin::run(&args),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
