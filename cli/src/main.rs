//! The `oddtrace` command.

mod args;
mod collector_config;
mod eval;
mod extent;
mod incidents;
mod overview;
mod replay;
mod report;
mod score;
mod scorer;
mod simulate;
mod table;
mod terminal;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// Finds the traces worth reading, in the exports that you already have.
#[derive(Debug, Parser)]
#[command(name = "oddtrace", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  oddtrace score traces.json                 what is odd in this export?
  oddtrace report exports/ --out odd.html    the same as a page, with waterfalls
  oddtrace simulate --out demo.otlp.zst      no traces at hand? make some")]
enum Command {
    /// Score traces, and say which are anomalous and why
    #[command(after_help = "\
Examples:
  oddtrace score traces.json
  oddtrace score exports/ --format csv > scores.csv
  oddtrace score traces.otlp.zst --config collector.yaml    what would this Collector keep?
  curl -s 'localhost:16686/api/traces?service=shop&limit=1000' | oddtrace score -")]
    Score(score::Args),
    /// Write an HTML page of the incidents, with waterfalls and a service map
    #[command(after_help = "\
Example:
  oddtrace report traces.otlp.zst --out report.html")]
    Report(report::Args),
    /// Measure detection against labels, beside simpler methods
    #[command(after_help = "\
Examples:
  oddtrace eval traces.otlp.zst --labels labels.csv
  oddtrace eval traces.otlp.zst --labels labels.csv --model mine.safetensors --format json
  oddtrace eval traces.otlp.zst --labels labels.csv --require recall_at_1pct=0.8")]
    Eval(eval::Args),
    /// Send traces to an OTLP/gRPC endpoint
    #[command(after_help = "\
Examples:
  oddtrace replay traces.otlp.zst --endpoint http://localhost:4317
  oddtrace replay traces.otlp.zst --endpoint http://localhost:4317 --speed 10 --now
  oddtrace replay traces.otlp.zst --endpoint http://localhost:4317 --rate 50000 --duration 10m")]
    Replay(replay::Args),
    /// Write the traces of a simulated system with faults
    #[command(after_help = "\
Examples:
  oddtrace simulate --out shop.otlp.zst --labels shop.csv
  oddtrace simulate --out large.otlp.zst --services 50 --rate 100 --duration 30m --seed 7")]
    Simulate(simulate::Args),
    /// Print completions for a shell
    #[command(after_help = "\
Examples:
  source <(oddtrace completions bash)
  oddtrace completions zsh > ~/.zfunc/_oddtrace
  oddtrace completions fish > ~/.config/fish/completions/oddtrace.fish")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let outcome = run(&Command::parse(), &mut out);
    let flushed = out.flush();
    match outcome.and_then(|()| Ok(flushed?)) {
        Err(error) if !reader_left(&error) => {
            terminal::complain("error", format_args!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(command: &Command, out: &mut impl Write) -> Result<()> {
    match command {
        Command::Score(args) => score::run(args, out),
        Command::Report(args) => report::run(args, out),
        Command::Eval(args) => eval::run(args, out),
        Command::Simulate(args) => simulate::run(args, out),
        Command::Replay(args) => replay::run(args, out),
        Command::Completions { shell } => {
            // clap_complete panics on a failed write.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Command::command(), "oddtrace", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}

/// As `head` does once it has enough.
fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
