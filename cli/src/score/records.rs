//! One record for each trace, as CSV or JSON lines.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use oddtrace_core::detect::{Finding, Judged};
use serde::Serialize;

use crate::scorer::{Scorer, faint_finding};
use crate::terminal::{is_control, printable, timestamp};

const CSV_HEADER: [&str; 9] = [
    "trace_id",
    "score",
    "anomalous",
    "reason",
    "culprit_service",
    "culprit_operation",
    "culprit_span_id",
    "spans",
    "explanation",
];

pub fn write_csv(scorer: Scorer, out: &mut impl Write) -> Result<()> {
    let min_score = scorer.config.min_score;
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(CSV_HEADER).map_err(io_error)?;
    scorer.run(
        |_, judged| faint_finding(judged, min_score),
        |decision, faint| {
            let finding = decision.finding.as_ref().or(faint.as_ref());
            let row = (
                const_hex::encode(decision.trace_id),
                decision.verdict.score,
                decision.anomalous,
                finding.map(|finding| finding.reason.as_str()),
                finding.map(|finding| cell(&finding.service)),
                finding.map(|finding| cell(&finding.operation)),
                finding.map(span_id),
                decision.spans,
                decision.finding.as_ref().map(|finding| cell(&finding.explanation)),
            );
            csv.serialize(row).map_err(io_error)
        },
    )?;
    Ok(csv.flush()?)
}

/// Keeps a closed pipe recognisable.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

/// A spreadsheet takes a cell that begins with one of these for a formula, and an apostrophe
/// stops it. Where the list separator is a semicolon, a cell begins after each of those too.
fn cell(text: &str) -> Cow<'_, str> {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let text = printable(text);
    if !text.split(';').any(is_formula) {
        return text;
    }
    let guarded = |part: &str| if is_formula(part) { format!("'{part}") } else { part.into() };
    text.split(';').map(guarded).collect::<Vec<String>>().join(";").into()
}

#[derive(Serialize)]
struct Record<'a> {
    trace_id: String,
    score: f32,
    anomalous: bool,
    reason: Option<&'a str>,
    culprit_service: Option<&'a str>,
    culprit_operation: Option<&'a str>,
    culprit_span_id: Option<String>,
    spans: usize,
    explanation: Option<&'a str>,
    judged: bool,
    partial: bool,
    error: bool,
    kept: bool,
    kept_by: &'a str,
    root_service: &'a str,
    #[serde(flatten)]
    timing: Timing,
}

/// What only the graph can tell.
#[derive(Serialize)]
struct Timing {
    root_operation: String,
    start: String,
    start_unix_nano: u64,
    duration_ms: f64,
    /// A list, not an object, so that every record has the same columns.
    critical_path: Vec<ServiceTime>,
}

#[derive(Serialize)]
struct ServiceTime {
    service: String,
    ms: f64,
}

pub fn write_json(scorer: Scorer, out: &mut impl Write) -> Result<()> {
    let min_score = scorer.config.min_score;
    scorer.run(
        |_, judged| (timing(judged), faint_finding(judged, min_score)),
        |decision, (timing, faint)| {
            let finding = decision.finding.as_ref().or(faint.as_ref());
            let record = Record {
                trace_id: const_hex::encode(decision.trace_id),
                score: decision.verdict.score,
                anomalous: decision.anomalous,
                reason: finding.map(|finding| finding.reason.as_str()),
                culprit_service: finding.map(|finding| &*finding.service),
                culprit_operation: finding.map(|finding| &*finding.operation),
                culprit_span_id: finding.map(span_id),
                spans: decision.spans,
                explanation: decision.finding.as_ref().map(|finding| &*finding.explanation),
                judged: decision.verdict.warm,
                partial: decision.verdict.partial,
                error: decision.verdict.error,
                kept: decision.kept,
                kept_by: decision.kept_by.as_str(),
                root_service: &decision.verdict.root_service,
                timing,
            };
            writeln!(out, "{}", escape_controls(&serde_json::to_string(&record)?))
        },
    )?;
    Ok(())
}

fn span_id(finding: &Finding) -> String {
    const_hex::encode(finding.span_id.to_be_bytes())
}

/// serde_json escapes only the controls below space, and terminals obey others too.
fn escape_controls(json: &str) -> Cow<'_, str> {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json.into();
    }
    let escaped = |c: char| if is_control(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    json.chars().map(escaped).collect::<String>().into()
}

fn timing(judged: &Judged<'_>) -> Timing {
    let milliseconds = |nanos: u64| nanos as f64 / 1e6;
    let mut times: Vec<(&str, u64)> = (judged.critical_path().into_iter().enumerate())
        .filter(|&(_, nanos)| nanos > 0)
        .map(|(node, nanos)| (judged.operation(node).service(), nanos))
        .collect();
    times.sort_unstable();
    let mut critical_path: Vec<ServiceTime> = (times.chunk_by(|a, b| a.0 == b.0))
        .map(|run| ServiceTime {
            service: run[0].0.into(),
            ms: milliseconds(run.iter().map(|(_, nanos)| nanos).sum()),
        })
        .collect();
    critical_path.sort_by(|a, b| b.ms.total_cmp(&a.ms));

    let root = &judged.graph().nodes[0];
    Timing {
        root_operation: judged.operation(0).name().into(),
        start: format!("{:.6}", timestamp(root.start)),
        start_unix_nano: root.start,
        duration_ms: milliseconds(root.duration),
        critical_path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_and_plain_names_are_untouched() {
        assert_eq!(cell("GET /a-b; usually 3 ms"), "GET /a-b; usually 3 ms");
        assert_eq!(cell("=1+1"), "'=1+1");
        assert_eq!(cell(" @SUM(A1)"), "' @SUM(A1)");
        assert_eq!(cell("a;=1+1"), "a;'=1+1");
        assert_eq!(cell("\t=1"), "\\t=1");
    }
}
