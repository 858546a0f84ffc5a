//! A first-order Markov chain over the operations of a trace, in the order in which they start.

use foldhash::HashMap;
use oddtrace_core::detect::Judged;

/// Stands before the first operation and after the last.
const EDGE: u64 = 0;

pub fn sequence(judged: &Judged<'_>) -> Vec<u64> {
    let nodes = judged.graph().nodes;
    let mut order: Vec<usize> = (0..nodes.len()).collect();
    order.sort_by_key(|&node| nodes[node].start);
    let operations = order.into_iter().map(|node| judged.operation(node).key());
    [EDGE].into_iter().chain(operations).chain([EDGE]).collect()
}

#[derive(Debug, Default)]
pub struct Chain {
    steps: HashMap<(u64, u64), u64>,
    departures: HashMap<u64, u64>,
}

impl Chain {
    pub fn learn(&mut self, sequence: &[u64]) {
        for &[from, to] in sequence.array_windows() {
            *self.steps.entry((from, to)).or_default() += 1;
            *self.departures.entry(from).or_default() += 1;
        }
    }

    /// The negative log probability of the least likely step, with add-one smoothing.
    pub fn surprise(&self, sequence: &[u64]) -> f64 {
        let count = |count: Option<&u64>| count.map_or(0.0, |&count| count as f64);
        let states = self.departures.len() as f64;
        let of_step = |&[from, to]: &[u64; 2]| {
            let taken = count(self.steps.get(&(from, to))) + 1.0;
            ((count(self.departures.get(&from)) + states) / taken).ln()
        };
        sequence.array_windows().map(of_step).fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_as_surprising_as_its_rarest_step() {
        let mut chain = Chain::default();
        (0..97).for_each(|_| chain.learn(&[EDGE, 1, 2, EDGE]));
        assert_eq!(chain.surprise(&[EDGE, 1, 2, EDGE]), (100.0f64 / 98.0).ln());
        assert_eq!(chain.surprise(&[EDGE, 1, EDGE]), 100.0f64.ln());
    }
}
