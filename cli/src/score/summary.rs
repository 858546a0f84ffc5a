//! What `oddtrace score` tells a person.

use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::Result;

use crate::incidents::{Flagged, Incidents, Largest};
use crate::overview::Overview;
use crate::scorer::Scorer;
use crate::table::Table;
use crate::terminal::{Count, length, percent};

const INCIDENTS_SHOWN: usize = 10;
const TRACES_SHOWN: usize = 6;

/// More of the same would crowd out other problems.
const TRACES_OF_A_PROBLEM: usize = 2;

pub fn write(scorer: Scorer, out: &mut impl Write) -> Result<()> {
    let collector = scorer.collector.clone();
    let (mut overview, mut incidents) = (Overview::default(), Incidents::<()>::default());
    let mut worst = Vec::new();
    let outcome = scorer.run(
        |_, judged| judged.graph().nodes[0],
        |decision, root| {
            overview.add(&decision, root.start);
            if let Some(trace) = Flagged::of(decision, root.start, root.duration) {
                incidents.add(&trace, overview.traces);
                keep_worst(&mut worst, trace);
            }
            Ok(())
        },
    )?;
    overview.finish(&outcome.totals);
    let largest = incidents.largest(INCIDENTS_SHOWN);
    write_counts(&overview, &largest, &collector, out)?;
    write_incidents(&overview, &largest, out)?;
    Ok(write_worst(&overview, &worst, out)?)
}

fn keep_worst(worst: &mut Vec<Flagged>, trace: Flagged) {
    let (problem, mut alike) = (trace.finding.problem, 0);
    worst.push(trace);
    worst.sort_by_key(|trace| Reverse(trace.severity()));
    worst.retain(|trace| {
        alike += usize::from(trace.finding.problem == problem);
        trace.finding.problem != problem || alike <= TRACES_OF_A_PROBLEM
    });
    worst.truncate(TRACES_SHOWN);
}

fn write_counts(
    overview: &Overview,
    largest: &Largest<()>,
    collector: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let &Overview { traces, spans, anomalous, unjudged, kept_traces, kept_spans, .. } = overview;
    write!(out, "{} with {}", Count(traces).of("trace"), Count(spans).of("span"))?;
    if traces == 0 {
        return writeln!(out);
    }
    writeln!(out, ", {}", overview.period())?;
    write!(out, "{} anomalous ({})", Count(anomalous), percent(anomalous, traces))?;
    if anomalous > 0 {
        let incidents = Count(largest.incidents).of("incident");
        write!(out, ": {incidents} and {}", Count(largest.strays).of("stray trace"))?;
    }
    if unjudged > 0 {
        write!(out, "; {} had too little history to judge", Count(unjudged))?;
    }
    let (kept, share) = (Count(kept_traces).of("trace"), percent(kept_spans, spans));
    write!(out, "\n{collector} would keep {kept}, {share} of the spans")?;
    if kept_traces == 0 { writeln!(out) } else { writeln!(out, " ({})", overview.kept_by()) }
}

fn write_incidents(
    overview: &Overview,
    largest: &Largest<()>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut table = Table::new(&["began", ">lasted", ">traces", "reason", "culprit"]);
    for group in largest.groups.iter().filter(|group| group.is_incident()) {
        let finding = &group.example().finding;
        let cells = [
            overview.time(group.first),
            length(group.last - group.first),
            Count(group.traces).to_string(),
            finding.reason.as_str().into(),
            finding.service.to_string(),
        ];
        table.row(cells, Some(&finding.explanation));
    }
    match largest.incidents as usize {
        0 => Ok(()),
        1..=INCIDENTS_SHOWN => table.write("Incidents", out),
        _ => table.write(&format!("The {INCIDENTS_SHOWN} largest incidents"), out),
    }
}

fn write_worst(overview: &Overview, worst: &[Flagged], out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new(&["trace", "began", ">took", ">score"]);
    for trace in worst {
        let cells = [
            format!("{:032x}", trace.trace_id),
            overview.time(trace.start),
            length(trace.duration),
            format!("{:.3}", trace.score),
        ];
        table.row(cells, Some(&trace.finding.explanation));
    }
    if worst.is_empty() { Ok(()) } else { table.write("Worst traces", out) }
}
