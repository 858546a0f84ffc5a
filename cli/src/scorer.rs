//! Runs the input through the engine, for `score`, `report` and `eval`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;
use oddtrace::input::{Head, Request, Requests};
use oddtrace_core::config::Config;
use oddtrace_core::detect::{Finding, Judged};
use oddtrace_core::model::Model;
use oddtrace_core::offline::{self, Decision, Session, Totals};
use oddtrace_core::otlp::TraceId;

use crate::args::Files;
use crate::collector_config;
use crate::terminal::{self, Count, percent};

/// From this score up, records name a suspect even for a trace that is not anomalous.
const FAINTEST_SUSPICION: f32 = 0.02;

/// With fewer traces than this, even the commonest calls have rough baselines.
const FEW_TRACES: u64 = 200;

#[derive(Debug, clap::Args)]
#[group(id = "scorer")]
pub struct Args {
    #[command(flatten)]
    pub files: Files,
    /// A model from oddtrace-train [default: the config's, or the built-in one]
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// Use the settings of the anomaly component in a Collector's config, but not its `rules`
    #[arg(long, value_name = "COLLECTOR.yaml")]
    config: Option<PathBuf>,
    /// Which component, when the config has several: anomaly/edge, or connectors.anomaly
    #[arg(long, value_name = "ID", requires = "config")]
    component: Option<String>,
}

pub struct Scorer {
    pub config: Config,
    /// Whose settings these are, to begin a sentence.
    pub collector: String,
    model: Arc<Model>,
    requests: Requests,
    bar: ProgressBar,
}

pub struct Outcome {
    pub totals: Totals,
    /// What limits the result. They have been printed.
    pub warnings: Vec<String>,
}

/// The suspect in a trace that scores too low for its [`Decision`] to name one.
pub fn faint_finding(judged: &Judged<'_>, min_score: f32) -> Option<Finding> {
    (FAINTEST_SUSPICION..min_score).contains(&judged.verdict().score).then(|| judged.finding())
}

impl Scorer {
    pub fn new(args: &Args) -> Result<Self> {
        let (config, collector) = match &args.config {
            Some(path) => {
                let name = path.display().to_string();
                (
                    collector_config::read(path, args.component.as_deref())
                        .context(name.clone())?,
                    name,
                )
            }
            None => (Config::default(), "The default settings".into()),
        };
        let model = match &args.model {
            Some(path) => Arc::new(Model::load(path)?),
            None => config.load_model().with_context(|| collector.clone())?,
        };
        let (input, requests) = args.files.open()?;
        let bar = terminal::byte_bar(input.size(), requests.progress());
        Ok(Self { config, collector, model, requests, bar })
    }

    /// A bar would garble records that go to the same terminal.
    pub fn printing_as_it_goes(self) -> Self {
        if io::stdout().is_terminal() { Self { bar: ProgressBar::hidden(), ..self } } else { self }
    }

    /// `view` sees each trace on some worker, and `sink` gets the results in order.
    pub fn run<R: Send>(
        mut self,
        view: impl Fn(u128, &Judged<'_>) -> R + Sync,
        mut sink: impl FnMut(Decision, R) -> io::Result<()>,
    ) -> Result<Outcome> {
        let view = |id: TraceId, judged: &Judged<'_>| view(u128::from_be_bytes(id), judged);
        let (failure, mut unjudged) = (std::cell::Cell::new(None), 0);
        let mut sink = |decision: Decision, result: R| {
            unjudged += u64::from(!decision.verdict.warm);
            failure.set(failure.take().or_else(|| sink(decision, result).err()));
        };
        let check_output = || failure.take().map_or(Ok(()), Err);

        let Head { requests: head, whole } = self.requests.head()?;
        let totals = if whole {
            let mut origin = None;
            let requests = head.into_iter().map(|Request { bytes, file, place, .. }| {
                origin = Some((file, place));
                bytes
            });
            offline::score_whole(&self.config, self.model, requests, &view, &mut sink).map_err(
                |error| match origin {
                    Some((file, place)) => anyhow!("{file}: {place}: {error}"),
                    None => error.into(),
                },
            )?
        } else {
            let mut session = Session::new(&self.config, self.model);
            for request in head.into_iter().map(Ok).chain(self.requests) {
                let Request { bytes, file, place, .. } = request?;
                session
                    .push(&bytes, &view, &mut sink)
                    .with_context(|| format!("{file}: {place}"))?;
                check_output()?;
            }
            session.finish(&view, &mut sink)
        };
        check_output()?;
        self.bar.finish_and_clear();

        let warnings = warnings(&self.config, &totals, unjudged);
        warnings.iter().for_each(|warning| terminal::complain("warning", warning));
        let failed = Count(totals.failed_traces);
        ensure!(failed.0 == 0, "scoring failed for {}, which is a bug", failed.of("trace"));
        Ok(Outcome { totals, warnings })
    }
}

fn warnings(config: &Config, totals: &Totals, unjudged: u64) -> Vec<String> {
    let spans = |count| format!("{} ({})", Count(count).of("span"), percent(count, totals.spans));
    let traces = Count(totals.traces).of("trace");
    let mut warnings = Vec::new();
    if unjudged * 10 > totals.traces {
        let unjudged = Count(unjudged);
        warnings.push(format!("too little history to judge {unjudged} of {traces}; export more"));
    } else if totals.traces < FEW_TRACES {
        warnings.push(format!("too little history for firm scores in {traces}; export more"));
    }
    if totals.out_of_order_spans > 0 {
        warnings.push(format!(
            "{} came far out of order, which can split traces and skew scores; an input this large \
             is read as a Collector would, so each file must be in order of time",
            spans(totals.out_of_order_spans)
        ));
    }
    let notes = [
        (
            totals.late_spans,
            "came after their trace was decided and are in no score; a longer wait.idle may catch them",
        ),
        (totals.unscored_spans, "had no trace id and could not be scored"),
    ];
    for (count, what) in notes.into_iter().filter(|(count, _)| *count > 0) {
        warnings.push(format!("{} {what}", spans(count)));
    }
    if totals.early_traces > 0 {
        let early = Count(totals.early_traces).of("trace");
        warnings.push(format!("max_memory_mib cut short the wait for {early}"));
    }
    if !config.rules.is_empty() {
        warnings.push("the config's `rules` were not evaluated: only a Collector runs OTTL".into());
    }
    warnings
}
