//! As much of a trace as a picture needs.

use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;
use oddtrace_core::detect::Judged;
use oddtrace_core::graph::Node;

use crate::terminal::printable;

#[derive(Debug)]
pub struct Name {
    pub service: String,
    pub operation: String,
}

/// By operation key.
pub type Names = HashMap<u64, Name>;

#[derive(Debug, Default)]
pub struct SharedNames(RwLock<Names>);

impl SharedNames {
    fn learn(&self, steps: &[Step], judged: &Judged<'_>) {
        let names = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if steps.iter().all(|step| names.contains_key(&step.operation)) {
            return;
        }
        drop(names);
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for operation in (0..steps.len()).map(|node| judged.operation(node)) {
            names.entry(operation.key()).or_insert_with(|| Name {
                service: printable(operation.service()).into(),
                operation: printable(operation.name()).into(),
            });
        }
    }

    pub fn finish(self) -> Names {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub node: Node,
    pub operation: u64,
    /// Its own nanoseconds on the critical path.
    pub critical: u64,
}

#[derive(Debug)]
pub struct Sketch {
    pub trace_id: u128,
    pub start: u64,
    pub duration: u64,
    /// In the order of the graph's nodes.
    pub steps: Vec<Step>,
    /// The distinct operations, sorted.
    pub shape: Vec<u64>,
}

impl Sketch {
    pub fn of(trace_id: u128, judged: &Judged<'_>, names: &SharedNames) -> Self {
        let nodes = judged.graph().nodes;
        let steps: Vec<Step> = (nodes.iter().zip(judged.critical_path()).enumerate())
            .map(|(at, (&node, critical))| Step {
                node,
                operation: judged.operation(at).key(),
                critical,
            })
            .collect();
        names.learn(&steps, judged);
        let mut shape: Vec<u64> = steps.iter().map(|step| step.operation).collect();
        shape.sort_unstable();
        shape.dedup();
        Self { trace_id, start: nodes[0].start, duration: nodes[0].duration, steps, shape }
    }

    pub fn has(&self, operation: u64) -> bool {
        self.shape.binary_search(&operation).is_ok()
    }

    /// From the root's start to the last end below it; work that nobody waits for may outlast it.
    pub fn extent(&self) -> u64 {
        let mut below_root = vec![false; self.steps.len()];
        let mut last_end = self.start;
        for (at, step) in self.steps.iter().enumerate() {
            below_root[at] = step.node.parent().map_or(at == 0, |parent| below_root[parent]);
            if below_root[at] {
                last_end = last_end.max(step.node.end());
            }
        }
        last_end - self.start
    }
}
