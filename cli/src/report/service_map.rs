//! Who calls whom, drawn from left to right.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use maud::{Markup, html};

use super::layout::{BOX_HEIGHT, BOX_WIDTH, Edges, Layout};
use super::sketch::{Names, Sketch};
use crate::terminal::Count;

/// Beyond this a map is a thicket, so it keeps the culprits and the busiest.
const SERVICES_SHOWN: usize = 48;
const LONGEST_LABEL: usize = 24;

#[derive(Debug, Default)]
pub struct ServiceMap {
    /// Spans by their parent's operation, if any, and their own.
    calls: HashMap<(Option<u64>, u64), u64>,
}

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

        let layout = Layout::new(&services, &edges);
        let Layout { width, height, .. } = layout;
        let busiest = edges.values().copied().max().unwrap_or(1) as f64;
        html! {
            svg.map viewBox={ "0 0 " (width) " " (height) } style={ "max-width:" (width) "px" }
                role="img" aria-label="Service map" {
                @for (&(caller, callee), &count) in &edges {
                    path.blamed[blamed.contains_key(callee)]
                        d=(layout.path(caller, callee))
                        stroke-width=(format!("{:.1}", 1.0 + 2.5 * (count as f64 / busiest).sqrt())) {
                        title { (caller) " → " (callee) ": " (Count(count).of("call")) }
                    }
                }
                @for &service in &services {
                    @let (x, y) = layout.corner(service);
                    g.blamed[blamed.contains_key(service)] transform={ "translate(" (x) " " (y) ")" } {
                        title { (service) ": " (Count(spans[service]).of("span")) }
                        rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="6" {}
                        text x=(BOX_WIDTH / 2.0) y="18" { (shorten(service)) }
                        @for (at, number) in blamed.get(service).into_iter().flatten().rev().take(8).enumerate() {
                            @let x = BOX_WIDTH - 2.0 - 19.0 * at as f64;
                            a href={ "#incident-" (number) } {
                                circle.badge cx=(x) cy="-3" r="9" {}
                                text.badge x=(x) y="1" { (number) }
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
