//! Arguments that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use oddtrace::input::{Input, Requests};

use crate::terminal::{self, Count};

#[derive(Debug, clap::Args)]
pub struct Files {
    /// OTLP, Jaeger or Zipkin files, plain, gzip or zstd; folders of them; or - for standard input
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    pub paths: Vec<PathBuf>,
}

impl Files {
    pub fn open(&self) -> Result<(Input, Requests)> {
        let from_keyboard = std::io::IsTerminal::is_terminal(&std::io::stdin());
        anyhow::ensure!(
            !(from_keyboard && self.paths == [PathBuf::from("-")]),
            "name a file or a folder of traces, or pipe them in"
        );
        let input = Input::new(&self.paths)?;
        let requests = input.read()?;
        match requests.passed_over() {
            [] => {}
            [file] => terminal::note(format_args!("passed over {file}, which holds no traces")),
            [file, others @ ..] => terminal::note(format_args!(
                "passed over {file} and {}, which hold no traces",
                Count(others.len() as u64).of("other file")
            )),
        }
        Ok((input, requests))
    }
}

pub fn positive(text: &str) -> Result<f64, String> {
    (text.parse().ok().filter(|number| (1e-6..1e12).contains(number)))
        .ok_or_else(|| "expected a number above 0".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    (text.parse::<jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok()))
        .ok_or_else(|| "expected a length of time such as 90s, 10m or 1h30m".into())
}
