//! The `oddtrace` command.

mod args;
mod replay;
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
    /// Send traces to an OTLP/gRPC endpoint
    #[command(after_help = "\
Examples:
  oddtrace replay traces.otlp.zst --endpoint http://localhost:4317
  oddtrace replay traces.otlp.zst --endpoint http://localhost:4317 --speed 10 --now
  oddtrace replay traces.otlp.zst --endpoint http://localhost:4317 --rate 50000 --duration 10m")]
    Replay(replay::Args),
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
