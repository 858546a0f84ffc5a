//! The engine's metrics, named and described here so that a host only has to pass them on.

mod counters;

use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) use self::counters::{Counters, Levels, Loss};
use self::counters::{LAG_BOUNDS, SCORE_BOUNDS};
use crate::detect::Reason;
use crate::policy::KeptBy;

const PREFIX: &str = "otelcol_anomaly_";
const SPANS: &str = "{span}";
const TRACES: &str = "{trace}";

/// Every metric at one instant, at which spans in equal spans out, dropped and held.
#[derive(Debug, Clone, Serialize)]
pub struct Stats {
    metrics: Vec<Metric>,
    /// How often scoring has failed.
    pub scoring_failures: u64,
    /// The latest failure's message, or empty.
    pub last_failure: String,
}

#[derive(Debug, Clone, Serialize)]
struct Metric {
    name: String,
    description: &'static str,
    unit: &'static str,
    kind: &'static str,
    points: Vec<Point>,
}

#[derive(Debug, Clone, Serialize)]
struct Point {
    attributes: BTreeMap<&'static str, String>,
    value: f64,
}

fn point<const N: usize>(attributes: [(&'static str, &str); N], value: u64) -> Point {
    let attributes = attributes.map(|(key, value)| (key, value.to_owned())).into();
    Point { attributes, value: value as f64 }
}

fn single(value: u64) -> Vec<Point> {
    vec![point([], value)]
}

fn labelled(key: &'static str, labels: &[&str], values: &[u64]) -> Vec<Point> {
    labels.iter().zip(values).map(|(label, &value)| point([(key, label)], value)).collect()
}

fn by_decision(labels: &[String], values: &[u64]) -> Vec<Point> {
    let points = labels.iter().zip(values).enumerate().map(|(index, (label, &value))| {
        let decision = if index == KeptBy::None.index() { "dropped" } else { "kept" };
        point([("decision", decision), ("kept_by", label)], value)
    });
    points.collect()
}

fn cumulative(bounds: &[f64], counts: &[u64]) -> Vec<Point> {
    let bounds = bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
    let up_to = |last: usize| counts[..=last].iter().sum();
    bounds.enumerate().map(|(index, bound)| point([("le", &bound)], up_to(index))).collect()
}

/// A name without its prefix, a unit, a description and the points.
type Row = (&'static str, &'static str, &'static str, Vec<Point>);

#[rustfmt::skip]
fn counter_rows(counted: &Counters, kept_by: &[String]) -> Vec<Row> {
    let (mut scored, mut anomalies) = (Vec::new(), Vec::new());
    for (service, counts) in &counted.services {
        if counts.scored > 0 {
            scored.push(point([("service", service)], counts.scored));
        }
        for reason in [Reason::Latency, Reason::Structure, Reason::Error] {
            let attributes = [("service", &**service), ("reason", reason.as_str())];
            let count = counts.anomalies[reason as usize];
            if count > 0 || counts.lists_zeros {
                anomalies.push(point(attributes, count));
            }
        }
    }
    let losses = ["sampled", "shed", "rejected", "shutdown"];
    vec![
        ("spans_in", SPANS, "Spans admitted.", single(counted.spans_in)),
        ("spans_out", SPANS, "Spans that the next consumer took.",
            labelled("route", &["kept", "dropped"], &counted.spans_out)),
        ("spans_dropped", SPANS, "Admitted spans that were not delivered.",
            labelled("reason", &losses, &counted.spans_dropped)),
        ("spans_refused", SPANS, "Spans in batches that were refused.",
            single(counted.spans_refused)),
        ("spans_bypassed", SPANS, "Spans that annotate mode had no room for and passed on unscored.",
            single(counted.spans_bypassed)),
        ("spans_late", SPANS, "Spans that came after their trace was decided.",
            single(counted.spans_late)),
        ("spans_decided", SPANS, "Spans by decision; in annotate mode, by what sample would do.",
            by_decision(kept_by, &counted.spans_decided)),
        ("traces_decided", TRACES, "Traces by decision; in annotate mode, by what sample would do.",
            by_decision(kept_by, &counted.traces_decided)),
        ("traces_early", TRACES, "Traces decided early to make room, or for their size.",
            single(counted.traces_early)),
        ("traces_partial", TRACES, "Traces decided while incomplete.",
            single(counted.traces_partial)),
        ("traces_kept_late", TRACES, "Dropped traces that a late span caused to be kept.",
            single(counted.traces_kept_late)),
        ("traces_scored", TRACES, "Traces scored, by the service of their root.", scored),
        ("anomalies", TRACES, "Anomalous traces, by the service that is blamed.", anomalies),
        ("scoring_failures", "{failure}", "Times that scoring failed and traces went on unscored.",
            single(counted.scoring_failures)),
        ("score_bucket", TRACES, "Traces that scored at most le.",
            cumulative(&SCORE_BOUNDS, &counted.scores)),
        ("decision_lag_seconds_bucket", TRACES, "Traces taken up within le seconds of falling due.",
            cumulative(&LAG_BOUNDS, &counted.lags)),
    ]
}

#[rustfmt::skip]
fn gauge_rows(levels: &Levels) -> Vec<Row> {
    let memory = levels.memory.map(|(part, bytes)| point([("part", part)], bytes as u64));
    let warm_up = Point { attributes: BTreeMap::new(), value: levels.warm_up };
    vec![
        ("spans_held", SPANS, "Spans that wait for a decision or for delivery.",
            single(levels.spans_held as u64)),
        ("traces_held", TRACES, "Traces that wait for a decision.",
            single(levels.traces_held as u64)),
        ("memory_bytes", "By", "Memory that counts against max_memory_mib.", memory.into()),
        ("memory_limit_bytes", "By", "max_memory_mib.", single(levels.memory_limit as u64)),
        ("warm_up", "{share}", "Share of recent traces with enough history to be judged.",
            vec![warm_up]),
        ("tenants", "{tenant}", "Combinations of metadata_keys that are known.",
            single(levels.tenants as u64)),
    ]
}

impl Stats {
    pub(crate) fn new(counted: &Counters, levels: &Levels, kept_by: &[String]) -> Self {
        let rows = [("counter", counter_rows(counted, kept_by)), ("gauge", gauge_rows(levels))];
        let metrics = rows.into_iter().flat_map(|(kind, rows)| {
            rows.into_iter().map(move |(name, unit, description, points)| {
                let name = format!("{PREFIX}{name}");
                Metric { name, description, unit, kind, points }
            })
        });
        Self {
            metrics: metrics.collect(),
            scoring_failures: counted.scoring_failures,
            last_failure: counted.last_failure.clone(),
        }
    }

    /// The sum of the points that have all of `attributes`, in the metric `otelcol_anomaly_<name>`.
    ///
    /// # Panics
    /// If there is no such metric.
    pub fn sum(&self, name: &str, attributes: &[(&str, &str)]) -> f64 {
        let metric = self.metrics.iter().find(|metric| metric.name[PREFIX.len()..] == *name);
        let has = |point: &Point, (key, value): &(&str, &str)| {
            point.attributes.get(key).is_some_and(|found| found == value)
        };
        (metric.unwrap_or_else(|| panic!("there is no metric {name}")).points.iter())
            .filter(|point| attributes.iter().all(|attribute| has(point, attribute)))
            .fold(0.0, |sum, point| sum + point.value)
    }
}
