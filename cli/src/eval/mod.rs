//! `oddtrace eval`: the model against labels, beside simpler ways to pick traces.

mod figures;
mod markov;
mod requirement;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use oddtrace::labels::Labels;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::scorer::{self, Scorer};
use crate::table::Table;
use crate::terminal::{self, Count};
use figures::{Ranking, Truth, Verdicts};
use markov::Chain;
use requirement::Requirement;

const RIVALS: [&str; 5] = ["random", "latency", "z_score", "markov", "rule"];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scorer: scorer::Args,
    /// A table with the columns trace_id and label, and maybe incident, fault and service
    #[arg(long, value_name = "LABELS.csv")]
    labels: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Fail unless a figure of the model is this good, as in recall_at_1pct=0.8; may be repeated
    #[arg(long, value_name = "FIGURE=BOUND")]
    require: Vec<Requirement>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

/// What the scorers made of one labelled trace. One that is not in the input scores 0.
#[derive(Debug, Clone, Default)]
struct Seen {
    found: bool,
    score: f64,
    flagged: bool,
    culprit: Option<Arc<str>>,
    random: f64,
    latency: f64,
    z_score: f64,
    rule: f64,
    sequence: Vec<u64>,
}

#[derive(Debug, Serialize)]
struct Evaluation {
    #[serde(flatten)]
    model: Ranking,
    #[serde(flatten)]
    verdicts: Verdicts,
    culprit_top1: Option<f64>,
    incidents: usize,
    /// Labelled traces that are not in the input.
    unscored: usize,
    rivals: BTreeMap<&'static str, Ranking>,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let (labels, file) = (Labels::read(&args.labels)?, args.labels.display());
    let truth = Truth::new(labels.all());
    ensure!(
        !truth.normal.is_empty() && !truth.incidents.is_empty(),
        "{file}: the figures need both normal and anomalous traces"
    );
    let (seen, chain) = watch(Scorer::new(&args.scorer)?, &labels)?;
    let evaluation = evaluate(&truth, &seen, &chain);
    ensure!(evaluation.unscored < seen.len(), "{file}: none of these traces is in the input");
    if evaluation.unscored > 0 {
        let missing = Count(evaluation.unscored as u64).of("labelled trace");
        terminal::note(format_args!(
            "{missing} not found in the input; each counts as a score of 0"
        ));
    }

    match args.format {
        Format::Table => write_tables(&evaluation, &truth, out)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string(&evaluation)?)?,
    }
    let figures = serde_json::to_value(&evaluation)?;
    let shortfalls: Vec<_> = args.require.iter().filter_map(|r| r.shortfall(&figures)).collect();
    ensure!(shortfalls.is_empty(), "{}", shortfalls.join("; "));
    Ok(())
}

fn watch(scorer: Scorer, labels: &Labels) -> Result<(Vec<Seen>, Chain)> {
    let (mut all, mut chain) = (vec![Seen::default(); labels.all().len()], Chain::default());
    let min_score = scorer.config.min_score;
    scorer.run(
        |trace_id, judged| {
            let seen = labels.position(trace_id).map(|at| {
                let nodes = judged.graph().nodes;
                let first = nodes.iter().map(|node| node.start).min().unwrap_or(0);
                let last = nodes.iter().map(|node| node.end()).max().unwrap_or(0);
                let seen = Seen {
                    culprit: scorer::faint_finding(judged, min_score)
                        .map(|finding| finding.service),
                    random: xxh3_64(&trace_id.to_be_bytes()) as f64,
                    latency: (last - first) as f64,
                    z_score: judged.z_score().into(),
                    rule: judged.rule_score().into(),
                    ..Seen::default()
                };
                (at, seen)
            });
            (markov::sequence(judged), seen)
        },
        |decision, (sequence, seen)| {
            chain.learn(&sequence);
            // A trace that is decided twice counts with its first verdict.
            if let Some((at, seen)) = seen.filter(|(at, _)| !all[*at].found) {
                let (score, flagged) = (decision.verdict.score.into(), decision.anomalous);
                let culprit = decision.finding.map(|finding| finding.service).or(seen.culprit);
                all[at] = Seen { found: true, score, flagged, culprit, sequence, ..seen };
            }
            Ok(())
        },
    )?;
    Ok((all, chain))
}

fn evaluate(truth: &Truth<'_>, seen: &[Seen], chain: &Chain) -> Evaluation {
    let column = |score: &dyn Fn(&Seen) -> f64| seen.iter().map(score).collect::<Vec<_>>();
    let scores = column(&|trace| trace.score);
    let rivals = [
        column(&|trace| trace.random),
        column(&|trace| trace.latency),
        column(&|trace| trace.z_score),
        column(&|trace| chain.surprise(&trace.sequence)),
        column(&|trace| trace.rule),
    ];
    let flagged: Vec<_> = seen.iter().map(|trace| trace.flagged).collect();
    let culprits: Vec<_> = seen.iter().map(|it| it.culprit.as_deref().unwrap_or("")).collect();
    Evaluation {
        model: truth.ranking(&scores),
        verdicts: truth.verdicts(&flagged),
        culprit_top1: truth.culprit_top1(&scores, &culprits),
        incidents: truth.incidents.len(),
        unscored: seen.iter().filter(|trace| !trace.found).count(),
        rivals: RIVALS.into_iter().zip(rivals.map(|scores| truth.ranking(&scores))).collect(),
    }
}

fn write_tables(
    evaluation: &Evaluation,
    truth: &Truth<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let anomalous = Count(truth.incidents.iter().map(Vec::len).sum::<usize>() as u64);
    let incidents = Count(truth.incidents.len() as u64).of("incident");
    let normal = Count(truth.normal.len() as u64);
    writeln!(out, "Labels: {} in {incidents}, {normal} normal", anomalous.of("anomalous trace"))?;

    let headings = RIVALS.map(|rival| format!(">{rival}"));
    let headings: Vec<_> =
        ["", ">model"].into_iter().chain(headings.iter().map(|h| &**h)).collect();
    let mut table = Table::new(&headings);
    let mut row = |name: String, figure: &dyn Fn(&Ranking) -> f64| {
        let rankings = [&evaluation.model].into_iter().chain(RIVALS.map(|r| &evaluation.rivals[r]));
        let cells = rankings.map(|ranking| format!("{:.3}", figure(ranking)));
        table.row([name].into_iter().chain(cells), None);
    };
    row("recall_at_1pct".into(), &|ranking| ranking.recall_at_1pct);
    for fault in evaluation.model.recall_by_fault.keys() {
        let count = truth.incidents.iter().filter(|of| truth.label_of(of).fault == *fault).count();
        row(format!("  {fault} ({count})"), &|ranking| ranking.recall_by_fault[fault]);
    }
    row("average_precision".into(), &|ranking| ranking.average_precision);
    row("best_f1".into(), &|ranking| ranking.best_f1);
    table.write("Ranking, with recall for each kind of fault (incidents)", out)?;

    let Verdicts { flag_recall, flag_false_alarms, flag_f1 } = evaluation.verdicts;
    let mut table = Table::new(&["", ">model"]);
    let figures = [
        ("flag_recall", Some(flag_recall)),
        ("flag_false_alarms", Some(flag_false_alarms)),
        ("flag_f1", Some(flag_f1)),
        ("culprit_top1", evaluation.culprit_top1),
    ];
    for (name, figure) in figures {
        table.row([name.into(), figure.map_or("-".into(), |figure| format!("{figure:.3}"))], None);
    }
    table.write("Verdicts and culprits", out)
}
