//! The page. maud escapes all that is spliced in, so names stay text.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::sketch::Sketch;
use super::timeline::Marker;
use super::typical::median;
use super::waterfall::Waterfall;
use super::{Examples, Report, comparison};
use crate::incidents::{Flagged, Group};
use crate::terminal::{Count, length, percent, printable};

pub fn render(report: &Report) -> Markup {
    let groups = &report.largest.groups;
    let numbered = || (1..).zip(groups);
    let markers: Vec<_> =
        numbered().map(|(number, it)| Marker { number, first: it.first, last: it.last }).collect();
    let mut blamed = BTreeMap::<String, Vec<usize>>::new();
    for (number, group) in numbered() {
        blamed.entry(printable(&group.example().finding.service).into()).or_default().push(number);
    }
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "oddtrace: " (printable(&report.source)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (header(report))
                @for warning in &report.warnings { p.warning { (printable(warning)) } }
                section {
                    h2 { "Scores over time" small { "darker is more traces; above the line is anomalous" } }
                    (report.timeline.render(report.overview.extent.bounds(), report.min_score, &markers))
                }
                (incident_list(report))
                section {
                    h2 { "Services" small { "callers on the left; culprits in red" } }
                    (report.map.render(&report.names, &blamed))
                }
                @for (number, group) in numbered() { (incident(report, number, group)) }
                footer { "oddtrace " (env!("CARGO_PKG_VERSION")) ". Times are UTC." }
            }
        }
    }
}

fn header(report: &Report) -> Markup {
    let (overview, largest) = (&report.overview, &report.largest);
    html! {
        header {
            div {
                p.brand { b { "odd" } "trace report" }
                h1 { (printable(&report.source)) }
                p { (overview.period()) }
            }
            dl {
                div { dt { "Traces" } dd { (Count(overview.traces)) small { (Count(overview.spans).of("span")) } } }
                div { dt { "Anomalous" } dd.odd[overview.anomalous > 0] {
                    (Count(overview.anomalous)) small { (percent(overview.anomalous, overview.traces)) " of traces" }
                } }
                div { dt { "Incidents" } dd { (Count(largest.incidents)) small { "and " (Count(largest.strays).of("stray")) } } }
                div title={ (printable(&report.collector)) " would keep: " (printable(&overview.kept_by())) } {
                    dt { "Sampling keeps" }
                    dd { (percent(overview.kept_spans, overview.spans)) small { "of spans" } }
                }
            }
        }
    }
}

/// The example that is shown: of median duration, so it stands for the incident, not its worst.
fn example(group: &Group<Examples>) -> &(Flagged, Sketch) {
    let (all, problem) = (&group.extra.items, group.example().finding.problem);
    let alike = all.iter().filter(|(trace, _)| trace.finding.problem == problem);
    median(alike.collect(), |(trace, _)| trace.duration).unwrap_or(&all[0])
}

fn incident_list(report: &Report) -> Markup {
    let (groups, incidents) = (&report.largest.groups, report.largest.incidents);
    html! {
        section {
            h2 {
                "Incidents"
                @if incidents > groups.len() as u64 { small { "the " (groups.len()) " largest of " (Count(incidents)) } }
                @else { small { "anomalous traces, grouped by time and culprit" } }
            }
            @if groups.is_empty() { p { "No trace was anomalous." } } @else {
                table.incidents {
                    thead { tr {
                        th {} th { "Began" } th.number { "Lasted" } th.number { "Traces" }
                        th { "Culprit" } th { "Reason" } th { "For example" }
                    } }
                    tbody { @for (number, group) in (1..).zip(groups) {
                        @let finding = &example(group).0.finding;
                        tr {
                            td { a.badge href={ "#incident-" (number) } { (number) } }
                            td.time { (report.overview.time(group.first)) }
                            td.number { @if group.is_incident() { (length(group.last - group.first)) } @else { "stray" } }
                            td.number { (Count(group.traces)) }
                            td.service { a href={ "#incident-" (number) } { (printable(&finding.service)) } }
                            td { span.reason.(finding.reason.as_str()) { (finding.reason.as_str()) } }
                            td.explanation { (printable(&finding.explanation)) }
                        }
                    } }
                }
            }
        }
    }
}

fn incident(report: &Report, number: usize, group: &Group<Examples>) -> Markup {
    let (trace, odd) = example(group);
    let (finding, usual) = (&trace.finding, report.typical.like(odd));
    let culprit = odd.steps.iter().position(|step| step.node.span as usize == finding.span);
    let scale = odd.extent().max(usual.map_or(0, Sketch::extent));
    let pairs: Vec<_> = (group.extra.items.iter())
        .filter_map(|(_, odd)| Some([odd, report.typical.like(odd)?]))
        .collect();
    let caption = |title: &str, sketch: &Sketch| {
        html! { figcaption {
            b { (title) } " " (length(sketch.duration)) ", " (Count(sketch.steps.len() as u64).of("span"))
            code { (format!("{:032x}", sketch.trace_id)) }
        } }
    };
    html! {
        section.incident id={ "incident-" (number) } {
            h2 {
                span.badge { (number) } (printable(&finding.service))
                span.reason.(finding.reason.as_str()) { (finding.reason.as_str()) }
                small {
                    (Count(group.traces).of("trace")) ", " (report.overview.time(group.first))
                    @if group.traces > 1 { " to " (report.overview.time(group.last)) }
                }
            }
            p.lead { (printable(&finding.explanation)) }
            .pair {
                figure {
                    (caption("Anomalous", odd))
                    (Waterfall { sketch: odd, other: usual, focus: culprit, anomalous: true, scale }.render(&report.names))
                }
                figure {
                    @if let Some(sketch) = usual {
                        @let focus = culprit.and_then(|at| {
                            sketch.steps.iter().position(|step| step.operation == odd.steps[at].operation)
                        });
                        (caption("Typical", sketch))
                        (Waterfall { sketch, other: Some(odd), focus, anomalous: false, scale }.render(&report.names))
                    } @else { p.more { "No healthy trace begins with this operation." } }
                }
            }
            p.legend {
                span { i.culprit {} "culprit" } span { i.critical {} "on the critical path" }
                span { i {} "not waited for" } span { "Both on one time scale." }
            }
            (comparison::render(&pairs, &report.names))
        }
    }
}
