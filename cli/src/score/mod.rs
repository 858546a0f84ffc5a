//! `oddtrace score`: a summary for a person, or a record for each trace.

mod records;
mod summary;

use std::io::Write;

use anyhow::Result;

use crate::scorer::{self, Scorer};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scorer: scorer::Args,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A summary: the incidents and the worst traces
    Table,
    /// A row for each trace
    Csv,
    /// A line for each trace, with its critical-path time by service
    Json,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let scorer = Scorer::new(&args.scorer)?;
    match args.format {
        Format::Table => summary::write(scorer, out),
        Format::Csv => records::write_csv(scorer.printing_as_it_goes(), out),
        Format::Json => records::write_json(scorer.printing_as_it_goes(), out),
    }
}
