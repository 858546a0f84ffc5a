//! Which operations took more of the critical path during an incident, after the Mystery Machine
//! (Chow et al., OSDI 2014). Each anomalous trace is paired with a typical one of its shape, so a
//! change in the mix of requests does not pass for a change in their speed.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::sketch::{Names, Sketch};
use crate::terminal::length;

const OPERATIONS_SHOWN: usize = 5;

/// Smaller gains in share are noise.
const LEAST_GROWTH: f64 = 0.02;

/// An operation on one side of the comparison.
#[derive(Debug, Default, Clone, Copy)]
struct Part {
    /// The mean over all traces.
    share: f64,
    /// The sum over `traces`, which are those that have the operation.
    nanos: u64,
    traces: u64,
}

/// `pairs` are of an anomalous trace and a typical one.
pub fn render(pairs: &[[&Sketch; 2]], names: &Names) -> Markup {
    let mut parts = BTreeMap::<u64, [Part; 2]>::new();
    for (side, sketch) in pairs.iter().flat_map(|pair| pair.iter().enumerate()) {
        for step in &sketch.steps {
            let part = &mut parts.entry(step.operation).or_default()[side];
            part.nanos = part.nanos.saturating_add(step.critical);
            part.share += step.critical as f64 / sketch.duration.max(1) as f64 / pairs.len() as f64;
        }
        for operation in &sketch.shape {
            parts.entry(*operation).or_default()[side].traces += 1;
        }
    }
    let growth = |[odd, usual]: &[Part; 2]| odd.share - usual.share;
    let mut grown: Vec<_> =
        parts.iter().filter(|(_, parts)| growth(parts) >= LEAST_GROWTH).collect();
    grown.sort_by(|a, b| growth(b.1).total_cmp(&growth(a.1)));
    grown.truncate(OPERATIONS_SHOWN);

    let mean =
        |part: &Part| part.nanos.checked_div(part.traces).map_or("not called".into(), length);
    let percent = |part: &Part| format!("{:.0}%", 100.0 * part.share);
    html! {
        @if !grown.is_empty() {
            table.growth {
                thead { tr {
                    th { "Grew most on the critical path" }
                    th.number { "Typical" } th.number { "Anomalous" } th.wide { "Share of the path" }
                } }
                tbody { @for (operation, [odd, usual]) in grown {
                    tr {
                        td.name { b { (names[operation].service) } " " (names[operation].operation) }
                        td.number { (mean(usual)) }
                        td.number { (mean(odd)) }
                        td { .share {
                            span { (percent(usual)) " → " b { (percent(odd)) } }
                            .meter {
                                i.grown style={ "width:" (percent(odd)) } {}
                                i style={ "width:" (percent(usual)) } {}
                            }
                        } }
                    }
                } }
            }
        }
    }
}
