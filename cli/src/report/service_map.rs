//! Who calls whom, drawn from left to right.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use maud::{Markup, html};

use super::sketch::{Names, Sketch};
use crate::terminal::Count;

/// Beyond this a map is a thicket, so it keeps the culprits and the busiest.
const SERVICES_SHOWN: usize = 48;
const LONGEST_LABEL: usize = 24;

const BOX_WIDTH: f64 = 176.0;
const BOX_HEIGHT: f64 = 26.0;
const COLUMN: f64 = 236.0;
const ROW: f64 = 38.0;
const MARGIN: f64 = 12.0;

#[derive(Debug, Default)]
pub struct ServiceMap {
    /// Spans by their parent's operation, if any, and their own.
    calls: HashMap<(Option<u64>, u64), u64>,
}

/// Calls by caller and callee.
type Edges<'a> = BTreeMap<(&'a str, &'a str), u64>;

impl ServiceMap {
    pub fn add(&mut self, sketch: &Sketch) {
        for step in &sketch.steps {
            let parent = step.node.parent().map(|parent| sketch.steps[parent].operation);
            *self.calls.entry((parent, step.operation)).or_default() += 1;
        }
    }

    /// `blamed` has the numbers of each culprit's incidents.
    pub fn render(&self, names: &Names, blamed: &BTreeMap<String, Vec<usize>>) -> Markup {
        let (mut spans, mut edges) = (BTreeMap::<&str, u64>::new(), Edges::new());
        for (&(parent, operation), &count) in &self.calls {
            let callee = names[&operation].service.as_str();
            *spans.entry(callee).or_default() += count;
            if let Some(caller) =
                parent.map(|parent| &*names[&parent].service).filter(|&c| c != callee)
            {
                *edges.entry((caller, callee)).or_default() += count;
            }
        }
        let mut services: Vec<&str> = spans.keys().copied().collect();
        services.sort_by_key(|&service| Reverse((blamed.contains_key(service), spans[service])));
        let hidden = services.split_off(services.len().min(SERVICES_SHOWN)).len();
        edges.retain(|(caller, callee), _| services.contains(caller) && services.contains(callee));

        let places = lay_out(&services, &edges);
        let width = places.values().map(|place| place.0).fold(0.0, f64::max) + BOX_WIDTH + MARGIN;
        let height = places.values().map(|place| place.1).fold(0.0, f64::max) + BOX_HEIGHT + 2.0;
        let busiest = edges.values().copied().max().unwrap_or(1) as f64;
        html! {
            svg.map viewBox={ "0 0 " (width) " " (height) } style={ "max-width:" (width) "px" }
                role="img" aria-label="Service map" {
                @for (&(caller, callee), &count) in &edges {
                    @let ((x1, y1), (x2, y2)) = (places[caller], places[callee]);
                    @let (x1, y1, y2) = (x1 + BOX_WIDTH, y1 + BOX_HEIGHT / 2.0, y2 + BOX_HEIGHT / 2.0);
                    @let bend = (COLUMN - BOX_WIDTH) * 0.6;
                    path.blamed[blamed.contains_key(callee)]
                        d=(format!("M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}", x1 + bend, x2 - bend))
                        stroke-width=(format!("{:.1}", 1.0 + 2.5 * (count as f64 / busiest).sqrt())) {
                        title { (caller) " → " (callee) ": " (Count(count).of("call")) }
                    }
                }
                @for (&service, &(x, y)) in &places {
                    g.blamed[blamed.contains_key(service)] transform={ "translate(" (x) " " (y) ")" } {
                        title { (service) ": " (Count(spans[service]).of("span")) }
                        rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="6" {}
                        text x=(BOX_WIDTH / 2.0) y="17" { (shorten(service)) }
                        @for (at, number) in blamed.get(service).into_iter().flatten().rev().take(8).enumerate() {
                            @let x = BOX_WIDTH - 2.0 - 18.0 * at as f64;
                            a href={ "#incident-" (number) } {
                                circle.badge cx=(x) cy="-1" r="8.5" {}
                                text.badge x=(x) y="3" { (number) }
                            }
                        }
                    }
                }
            }
            @if hidden > 0 { p.more { (Count(hidden as u64).of("quieter service")) " not shown" } }
        }
    }
}

fn shorten(name: &str) -> String {
    match name.char_indices().nth(LONGEST_LABEL) {
        Some((at, _)) => format!("{}…", &name[..name.floor_char_boundary(at - 1)]),
        None => name.into(),
    }
}

/// The top left corner of each box. A service stands right of all its callers, and near them.
fn lay_out<'a>(services: &[&'a str], edges: &Edges<'a>) -> BTreeMap<&'a str, (f64, f64)> {
    let callers = |callee: &'a str| edges.keys().filter(move |e| e.1 == callee).map(|e| e.0);
    let mut waiting: BTreeSet<&str> = services.iter().copied().collect();
    let mut columns: Vec<Vec<&str>> = Vec::new();
    while !waiting.is_empty() {
        let calls_awaited = |callee: &'a str| -> u64 {
            callers(callee).filter(|c| waiting.contains(c)).map(|c| edges[&(c, callee)]).sum()
        };
        // In a cycle every service awaits a caller, and the least called goes first.
        let least = waiting.iter().map(|&service| calls_awaited(service)).min();
        let column: Vec<&str> = waiting
            .iter()
            .copied()
            .filter(|&service| Some(calls_awaited(service)) == least)
            .collect();
        waiting.retain(|service| !column.contains(service));
        columns.push(column);
    }

    let tallest = columns.iter().map(Vec::len).max().unwrap_or(0);
    let mut places = BTreeMap::<&str, (f64, f64)>::new();
    for (index, mut column) in columns.into_iter().enumerate() {
        column.sort_by_cached_key(|&service| {
            let heights: Vec<f64> =
                callers(service).filter_map(|c| Some(places.get(c)?.1)).collect();
            (heights.iter().sum::<f64>() / heights.len().max(1) as f64) as u64
        });
        let top = MARGIN + ROW * (tallest - column.len()) as f64 / 2.0;
        for (row, service) in column.into_iter().enumerate() {
            places.insert(service, (1.0 + COLUMN * index as f64, top + ROW * row as f64));
        }
    }
    places
}
