//! One trace as bars on a time axis.

use std::cmp::Reverse;

use foldhash::HashSet;
use maud::{Markup, html};

use super::sketch::{Names, Sketch};
use crate::terminal::{Count, length};

const ROWS: usize = 28;

/// In pixels: for one level, and for the deepest.
const INDENT: usize = 11;
const WIDEST_INDENT: usize = 84;

pub struct Waterfall<'a> {
    pub sketch: &'a Sketch,
    /// The trace beside it. Operations that it lacks are marked.
    pub other: Option<&'a Sketch>,
    /// The step to point at: the culprit, or its counterpart in a typical trace.
    pub focus: Option<usize>,
    pub anomalous: bool,
    /// The nanoseconds that the full width stands for.
    pub scale: u64,
}

impl Waterfall<'_> {
    pub fn render(&self, names: &Names) -> Markup {
        let steps = &self.sketch.steps;
        let mut on_path: Vec<u64> = steps.iter().map(|step| step.critical).collect();
        for (at, step) in steps.iter().enumerate().rev() {
            if let Some(parent) = step.node.parent() {
                on_path[parent] += on_path[at];
            }
        }
        let rows = self.rows(&on_path);
        let deepest = rows.iter().map(|&(_, depth)| depth).fold(1, usize::max);
        let percent = |nanos: u64| (100.0 * nanos as f64 / self.scale.max(1) as f64).min(100.0);
        html! {
            .waterfall {
                @for &(at, depth) in &rows {
                    @let (step, name) = (&steps[at], &names[&steps[at].operation]);
                    @let left = percent(step.node.start.saturating_sub(self.sketch.start));
                    @let width = percent(step.node.duration).min(100.0 - left);
                    @let focus = self.focus == Some(at);
                    .row.culprit[focus && self.anomalous].counterpart[focus && !self.anomalous] {
                        .name title={ (name.service) " " (name.operation) }
                            style={ "padding-left:" (6 + (INDENT * depth).min(WIDEST_INDENT * depth / deepest)) "px" } {
                            @if step.node.error { em.failed { "error" } }
                            @if self.is_unmatched(at) { em { @if self.anomalous { "new" } @else { "skipped" } } }
                            @let caller = step.node.parent().map(|parent| &names[&steps[parent].operation].service);
                            @if caller != Some(&name.service) { b { (name.service) } }
                            span { bdi { (name.operation) } }
                        }
                        .track { i.critical[on_path[at] > 0] style=(format!("left:{left:.1}%;width:{width:.1}%")) {} }
                        .number { (length(step.node.duration)) }
                    }
                }
                @if rows.len() < steps.len() {
                    .more { (Count((steps.len() - rows.len()) as u64).of("more span")) " not shown" }
                }
            }
        }
    }

    fn is_unmatched(&self, at: usize) -> bool {
        self.other.is_some_and(|other| !other.has(self.sketch.steps[at].operation))
    }

    /// The steps that matter most with their ancestors, depth first, each with its depth.
    fn rows(&self, on_path: &[u64]) -> Vec<(usize, usize)> {
        let steps = &self.sketch.steps;
        let mut by_interest: Vec<usize> = (0..steps.len()).collect();
        let mut marked = HashSet::default();
        let interest: Vec<_> = (steps.iter().enumerate())
            .map(|(at, step)| {
                let notable = step.node.error || self.is_unmatched(at);
                let first_of_its_kind = notable && marked.insert(step.operation);
                (
                    at == 0,
                    self.focus == Some(at),
                    first_of_its_kind,
                    on_path[at],
                    step.node.duration,
                )
            })
            .collect();
        by_interest.sort_by_key(|&at| Reverse(interest[at]));
        let mut shown = HashSet::default();
        for at in by_interest {
            let lineage = std::iter::successors(Some(at), |&at| steps[at].node.parent());
            shown.extend(lineage.take(ROWS - shown.len()));
        }

        let tops = steps.iter().take_while(|step| step.node.parent().is_none()).count();
        let mut pending: Vec<_> = (0..tops).rev().map(|at| (at, 0)).collect();
        let mut rows = Vec::new();
        while let Some((at, depth)) = pending.pop() {
            rows.extend(shown.contains(&at).then_some((at, depth)));
            pending.extend(steps[at].node.children().rev().map(|child| (child, depth + 1)));
        }
        rows
    }
}
