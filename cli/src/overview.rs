//! The counts that both the summary and the report open with.

use std::collections::BTreeMap;

use oddtrace_core::offline::{Decision, Totals};

use crate::extent::Extent;
use crate::terminal::{Count, date_and_time, timestamp};

#[derive(Debug, Default)]
pub struct Overview {
    pub traces: u64,
    pub spans: u64,
    pub anomalous: u64,
    /// With too little history to judge.
    pub unjudged: u64,
    pub kept_traces: u64,
    pub kept_spans: u64,
    pub extent: Extent,
    kept_by: BTreeMap<&'static str, u64>,
}

impl Overview {
    pub fn add(&mut self, decision: &Decision, start: u64) {
        self.traces += 1;
        self.anomalous += u64::from(decision.anomalous);
        self.unjudged += u64::from(!decision.verdict.warm);
        self.extent.add(start);
        if decision.kept {
            self.kept_traces += 1;
            *self.kept_by.entry(decision.kept_by.as_str()).or_default() += 1;
        }
    }

    /// Late spans are in no decision, so spans are counted at the end.
    pub fn finish(&mut self, totals: &Totals) {
        (self.spans, self.kept_spans) = (totals.spans, totals.kept_spans);
    }

    /// "2025-01-01 00:00:00 to 00:10:00 UTC".
    pub fn period(&self) -> String {
        let (first, last) = self.extent.bounds();
        let (from, to) = (date_and_time(first), date_and_time(last));
        if from == to {
            format!("{from} UTC")
        } else {
            format!("{from} to {} UTC", self.time(last))
        }
    }

    /// The time of day, with the date unless that is the day on which the input begins and ends.
    pub fn time(&self, nanos: u64) -> String {
        let day = |nanos| timestamp(nanos).strftime("%F").to_string();
        let (first, last) = self.extent.bounds();
        if day(nanos) == day(first) && day(nanos) == day(last) {
            timestamp(nanos).strftime("%T").to_string()
        } else {
            date_and_time(nanos)
        }
    }

    /// "anomaly 120, ratio 7".
    pub fn kept_by(&self) -> String {
        let reasons = self.kept_by.iter().map(|(reason, &n)| format!("{reason} {}", Count(n)));
        reasons.collect::<Vec<_>>().join(", ")
    }
}
