//! Groups anomalous traces by time and culprit service.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use oddtrace_core::detect::Finding;
use oddtrace_core::offline::Decision;

const SECOND: u64 = 1_000_000_000;

/// An incident always outlasts a pause this short.
const SHORT_PAUSE: u64 = 10 * SECOND;

/// It outlasts one this long if few traces passed meanwhile, as on a quiet system.
const LONG_PAUSE: u64 = 180 * SECOND;
const FEW_TRACES: u64 = 300;

/// Fewer traces than this are strays, not an incident.
const SMALLEST_INCIDENT: u64 = 3;

/// Only the largest groups are kept, so memory does not grow with the input.
const GROUPS_KEPT: usize = 100;

/// An anomalous trace.
#[derive(Debug, Clone)]
pub struct Flagged {
    pub trace_id: u128,
    pub score: f32,
    pub start: u64,
    pub duration: u64,
    pub finding: Finding,
}

impl Flagged {
    pub fn of(decision: Decision, start: u64, duration: u64) -> Option<Self> {
        let (trace_id, score) = (u128::from_be_bytes(decision.trace_id), decision.verdict.score);
        Some(Self { trace_id, score, start, duration, finding: decision.finding? })
    }

    /// Orders traces from mild to bad. Scores saturate, so duration breaks ties.
    pub fn severity(&self) -> (u32, u64) {
        (self.score.to_bits(), self.duration)
    }
}

/// Anomalous traces that blame one service at about one time. `E` is whatever else is kept of them.
#[derive(Debug)]
pub struct Group<E> {
    pub first: u64,
    pub last: u64,
    pub traces: u64,
    pub extra: E,
    /// The count and the worst trace of each operation and reason.
    problems: BTreeMap<u64, (u64, Flagged)>,
    last_position: u64,
}

impl<E> Group<E> {
    /// The worst trace with the most frequent problem.
    pub fn example(&self) -> &Flagged {
        let commonest = self.problems.values().max_by_key(|(count, _)| count);
        &commonest.expect("a group has a trace").1
    }

    pub fn is_incident(&self) -> bool {
        self.traces >= SMALLEST_INCIDENT
    }

    fn rank(&self) -> impl Ord + use<E> {
        Reverse((self.traces, self.example().severity()))
    }

    fn takes(&self, start: u64, position: u64) -> bool {
        let pause = start.saturating_sub(self.last).max(self.first.saturating_sub(start));
        pause <= SHORT_PAUSE || (pause <= LONG_PAUSE && position - self.last_position <= FEW_TRACES)
    }
}

#[derive(Debug, Default)]
pub struct Incidents<E> {
    open: BTreeMap<Arc<str>, Group<E>>,
    closed: Vec<Group<E>>,
    count: u64,
    strays: u64,
}

/// The largest groups, in order of time.
#[derive(Debug)]
pub struct Largest<E> {
    pub groups: Vec<Group<E>>,
    /// How many incidents there were in all.
    pub incidents: u64,
    /// Anomalous traces outside any incident.
    pub strays: u64,
}

impl<E> Largest<E> {
    /// Leaves only the worst `limit` of the groups that are too small to be incidents.
    pub fn limit_strays(&mut self, limit: usize) {
        self.groups.sort_by_key(Group::rank);
        let incidents = self.groups.iter().filter(|group| group.is_incident()).count();
        self.groups.truncate(incidents + limit);
        self.groups.sort_by_key(|group| group.first);
    }
}

impl<E: Default> Incidents<E> {
    /// `position` counts all traces so far, anomalous or not.
    pub fn add(&mut self, trace: &Flagged, position: u64) -> &mut E {
        let (service, start) = (&trace.finding.service, trace.start);
        if self.open.get(service).is_some_and(|group| !group.takes(start, position))
            && let Some(over) = self.open.remove(service)
        {
            self.close(over);
        }
        let group = self.open.entry(service.clone()).or_insert_with(|| Group {
            first: start,
            last: start,
            traces: 0,
            extra: E::default(),
            problems: BTreeMap::new(),
            last_position: position,
        });
        (group.first, group.last) = (group.first.min(start), group.last.max(start));
        (group.traces, group.last_position) = (group.traces + 1, position);
        let problem = group.problems.entry(trace.finding.problem);
        let (count, worst) = problem.or_insert_with(|| (0, trace.clone()));
        *count += 1;
        if trace.severity() > worst.severity() {
            *worst = trace.clone();
        }
        &mut group.extra
    }

    pub fn largest(mut self, limit: usize) -> Largest<E> {
        std::mem::take(&mut self.open).into_values().for_each(|group| self.close(group));
        self.keep_largest(limit);
        self.closed.sort_by_key(|group| group.first);
        Largest { groups: self.closed, incidents: self.count, strays: self.strays }
    }

    fn close(&mut self, group: Group<E>) {
        if group.is_incident() {
            self.count += 1;
        } else {
            self.strays += group.traces;
        }
        self.closed.push(group);
        if self.closed.len() == 2 * GROUPS_KEPT {
            self.keep_largest(GROUPS_KEPT);
        }
    }

    fn keep_largest(&mut self, limit: usize) {
        self.closed.sort_by_key(Group::rank);
        self.closed.truncate(limit);
    }
}

#[cfg(test)]
mod tests {
    use oddtrace_core::detect::Reason;

    use super::*;

    fn groups(traces: &[(&str, u64, u64)]) -> (Vec<u64>, u64, u64) {
        let mut incidents = Incidents::<()>::default();
        for &(service, second, position) in traces {
            let finding = Finding {
                reason: Reason::Latency,
                span: 0,
                span_id: 1,
                service: service.into(),
                operation: "GET".into(),
                problem: 1,
                explanation: String::new(),
            };
            let start = second * SECOND;
            incidents
                .add(&Flagged { trace_id: 1, score: 1.0, start, duration: 1, finding }, position);
        }
        let Largest { groups, incidents, strays } = incidents.largest(10);
        (groups.iter().map(|group| group.traces).collect(), incidents, strays)
    }

    #[test]
    fn faults_in_two_services_at_once_are_two_groups() {
        let traces = [("a", 0, 0), ("b", 1, 1), ("a", 2, 2), ("b", 3, 3), ("a", 4, 4)];
        assert_eq!(groups(&traces), (vec![3, 2], 1, 2));
    }

    #[test]
    fn a_minute_is_a_pause_on_a_quiet_system_and_an_end_on_a_busy_one() {
        assert_eq!(groups(&[("a", 0, 0), ("a", 60, 5), ("a", 120, 9)]), (vec![3], 1, 0));
        assert_eq!(groups(&[("a", 0, 0), ("a", 60, 5000), ("a", 120, 9000)]), (vec![1; 3], 0, 3));
    }
}
