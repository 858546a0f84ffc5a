//! Where to look first in an anomalous trace, and why. This comes from the evidence, not from the
//! network, so every figure in an explanation can be checked.

use std::sync::Arc;

use foldhash::HashMap;

use super::baseline::{FLOOR_MS, milliseconds, noticeable};
use super::judged::Judged;
use super::operations::Operation;
use crate::graph::Node;
use crate::model::Surprise;

/// A client span's delay counts in full against the service it calls, and this much against its
/// own. So one slow callee is blamed, but a caller whose calls to many services are slow is too.
const CALLER_SHARE: f32 = 0.75;
/// The weight of a delay that nobody waited for.
const OFF_PATH_WEIGHT: f32 = 0.25;
/// The weight of a delay on a call that has been healthy, beside one that has been slow for a while.
const STRAY_WEIGHT: f32 = 0.1;
/// Nats of surprise that make one point of strength, where 400 ms of rare delay makes three.
const NATS_PER_POINT: f32 = 2.0;

/// The kind of anomaly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reason {
    /// A span took far longer than usual.
    Latency,
    /// A call is missing, new, or repeated far more than usual.
    Structure,
    /// A call failed that seldom does.
    Error,
}

impl Reason {
    /// The value of `anomaly.reason`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Structure => "structure",
            Self::Error => "error",
        }
    }
}

/// The culprit of a trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// What is wrong.
    pub reason: Reason,
    /// The blamed span, as a position among the trace's spans.
    pub span: usize,
    /// Its id.
    pub span_id: u64,
    /// Its service.
    pub service: Arc<str>,
    /// Its operation.
    pub operation: Arc<str>,
    /// The same for all findings with this operation and reason.
    pub problem: u64,
    /// One sentence: what was seen against what is usual.
    pub explanation: String,
}

impl Finding {
    pub(super) fn new(
        reason: Reason,
        node: &Node,
        operation: &Operation,
        explanation: String,
    ) -> Self {
        Self {
            reason,
            span: node.span as usize,
            span_id: node.span_id,
            service: Arc::clone(&operation.service),
            operation: Arc::clone(&operation.name),
            problem: operation.key().wrapping_add(reason as u64),
            explanation,
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Clue {
    Slow,
    /// The time went on the way to or from this child in another service.
    SlowToReach(usize),
    Drifted,
    Missing,
    Added,
    OddShape,
    Repeated,
    Failed,
}

#[derive(Debug, Clone, Copy)]
struct Suspect {
    strength: f32,
    node: usize,
    clue: Clue,
}

/// The last of the strongest, which in breadth-first order is the deepest.
fn strongest(suspects: impl IntoIterator<Item = Suspect>) -> Option<Suspect> {
    suspects.into_iter().max_by(|a, b| a.strength.total_cmp(&b.strength))
}

impl Judged<'_> {
    /// The likeliest cause of the trace's score.
    pub fn finding(&self) -> Finding {
        if let Some(blame) = self.scored.blamed {
            return self.blamed_by_model(blame.node, blame.surprise);
        }
        if let Some(node) = self.drifted {
            return self.explain(Suspect { strength: 0.0, node, clue: Clue::Drifted });
        }
        let others = (0..self.nodes.len()).flat_map(|node| self.other_suspects(node));
        let suspects = self.slow_suspect().into_iter().chain(others);
        let nobody = Suspect { strength: 0.0, node: 0, clue: Clue::Slow };
        self.explain(strongest(suspects.filter(|suspect| suspect.strength > 0.0)).unwrap_or(nobody))
    }

    /// The slowest span of the service that has the most unusual delay in all.
    fn slow_suspect(&self) -> Option<Suspect> {
        let on_path = self.critical_path();
        let mut services: HashMap<u64, (f32, Suspect)> = HashMap::default();
        for (node, &on_path) in on_path.iter().enumerate() {
            let evidence = self.evidence(node);
            let waited_for = milliseconds(on_path).min(evidence.excess);
            let delay = waited_for.max(OFF_PATH_WEIGHT * evidence.excess);
            let lasting = evidence.short.slow + evidence.long.slow + evidence.service.slow;
            let weight = delay * evidence.time_surprise * (STRAY_WEIGHT + lasting);
            let mut accuse = |blamed: usize, strength: f32, clue| {
                let suspect = Suspect { strength, node, clue };
                let service = self.operation(blamed).service_key;
                let (total, worst) = services.entry(service).or_insert((0.0, suspect));
                *total += strength;
                *worst = if strength > worst.strength { suspect } else { *worst };
            };
            match self.callee(node) {
                _ if weight <= 0.0 => {}
                Some(callee) => {
                    accuse(callee, weight, Clue::SlowToReach(callee));
                    accuse(node, CALLER_SHARE * weight, Clue::Slow);
                }
                None => accuse(node, weight, Clue::Slow),
            }
        }
        let (_, (_, worst)) =
            services.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0).then(a.0.cmp(&b.0)))?;
        let evidence = self.evidence(worst.node);
        let size = evidence.own.slow * (1.0 + noticeable(evidence.excess)) + 0.1;
        Some(Suspect { strength: size * (1.0 + evidence.long.slow), ..worst })
    }

    fn other_suspects(&self, node: usize) -> [Suspect; 5] {
        let evidence = self.evidence(node);
        let shape = if self.partial { evidence.shape.without_missing() } else { evidence.shape };
        // Below about 2 nats a thing happens every few calls.
        let points = |nats: f32, lasting: f32| (nats - 2.0) / NATS_PER_POINT * (1.0 + lasting);
        let odd = |nats: f32| points(nats, evidence.long.odd);
        // An error is passed up by each caller, and a failed call explains those not made after it.
        let passed_up =
            self.nodes[node].children().any(|child| self.evidence(child).own.failed > 0.0);
        let failed = if passed_up { 0.0 } else { evidence.error_surprise };
        [
            (0.8 * odd(shape.surprise), Clue::OddShape),
            (odd(shape.missing.surprise + 3.0 * shape.surge), Clue::Missing),
            (odd(shape.added.surprise), Clue::Added),
            (odd(evidence.repeat_surprise) * evidence.extra_repeats.min(1.2), Clue::Repeated),
            (2.0 * points(failed, evidence.long.failed), Clue::Failed),
        ]
        .map(|(strength, clue)| Suspect { strength, node, clue })
    }

    fn explain(&self, Suspect { node, clue, .. }: Suspect) -> Finding {
        let (evidence, who) = (self.evidence(node), self.operation(node));
        let (took, usually) = (time(evidence.self_time), time(evidence.median));
        let shape = evidence.shape;
        let (reason, blamed, explanation) = match clue {
            Clue::Slow if evidence.median == 0.0 => {
                let took = time(milliseconds(self.nodes[node].duration));
                (
                    Reason::Latency,
                    node,
                    format!("{who} took {took}; it has too little history to compare"),
                )
            }
            Clue::Slow => {
                (Reason::Latency, node, format!("{who} took {took} of its own; usually {usually}"))
            }
            Clue::Drifted => {
                let slower = 100.0 * evidence.long.deviation.exp_m1();
                let text =
                    format!("{who} has lately been {slower:.0}% slower than its usual {usually}");
                (Reason::Latency, node, text)
            }
            Clue::SlowToReach(callee) => {
                let (callee_name, caller) = (self.operation(callee), who.service());
                let text = format!(
                    "{caller} spent {took} on the way to and from {callee_name}; usually {usually}"
                );
                (Reason::Latency, callee, text)
            }
            Clue::OddShape if shape.missing.surprise <= shape.added.surprise.min(0.5) => {
                (Reason::Structure, node, format!("{who} made a set of calls that it seldom does"))
            }
            Clue::OddShape if shape.added.surprise > shape.missing.surprise.max(2.0) => {
                return self.explain(Suspect { strength: 0.0, node, clue: Clue::Added });
            }
            Clue::Missing | Clue::OddShape => {
                let (child, share) =
                    (self.name_of(shape.missing.operation), percent(shape.missing.share));
                let text = format!("{who} did not call {child}, as it does in {share} of traces");
                (Reason::Structure, node, text)
            }
            Clue::Added => {
                let child = self.name_of(shape.added.operation);
                let text = match shape.added.share {
                    0.0 => format!("{who} called {child}, which it has not done before"),
                    share => format!(
                        "{who} called {child}, as it does in only {} of traces",
                        percent(share)
                    ),
                };
                (Reason::Structure, node, text)
            }
            Clue::Repeated => {
                let parent = self.nodes[node].parent().unwrap_or(node);
                let (caller, times) = (self.operation(parent), self.repeats(node));
                let text = format!(
                    "{caller} called {who} {times} times; usually {}",
                    evidence.usual_repeats
                );
                (Reason::Structure, parent, text)
            }
            Clue::Failed => {
                let text = match evidence.error_share {
                    0.0 => format!("{who} failed, which it has not done before"),
                    share => {
                        format!("{who} failed, as it does in only {} of calls", percent(share))
                    }
                };
                (Reason::Error, node, text)
            }
        };
        Finding::new(reason, &self.nodes[blamed], self.operation(blamed), explanation)
    }

    fn blamed_by_model(&self, node: usize, surprise: Surprise) -> Finding {
        let who = self.operation(node);
        let (reason, explanation) = match surprise {
            Surprise::Structure => {
                (Reason::Structure, format!("the model did not expect {who} at this point"))
            }
            Surprise::Latency => {
                let took = time(milliseconds(self.nodes[node].duration));
                (Reason::Latency, format!("{who} took {took}, outside what the model expects"))
            }
        };
        Finding::new(reason, &self.nodes[node], who, explanation)
    }

    fn name_of(&self, operation: u64) -> String {
        let known = self.operations.by_key(operation).map(|id| self.operations.get(id));
        known.map_or_else(|| "an operation".to_owned(), Operation::to_string)
    }
}

/// A time from the evidence, for a person.
pub(super) fn time(milliseconds: f32) -> String {
    match (milliseconds - FLOOR_MS).max(0.0) {
        ms if ms >= 999.5 => format!("{:.1} s", ms / 1000.0),
        ms if ms >= 9.95 => format!("{ms:.0} ms"),
        ms if ms >= 0.095 => format!("{ms:.1} ms"),
        _ => "under 0.1 ms".to_owned(),
    }
}

fn percent(share: f32) -> String {
    match 100.0 * share {
        percent if percent >= 99.95 => "100%".to_owned(),
        percent if percent >= 0.095 => format!("{percent:.1}%"),
        percent => format!("{:.3}%", percent.max(0.001)),
    }
}
