//! The traces of the parity tests. The trainer's tests include this file too.

use super::{FEATURES, NO_PARENT, Node};

pub const OPERATIONS: [(&str, &str); 5] = [
    ("frontend", "GET /cart"),
    ("cart", "GetCart"),
    ("payment", "POST /v1/charge"),
    ("db", "SELECT orders"),
    ("mail", "send"),
];

/// Nodes, their features, and their indices in [`OPERATIONS`].
pub type Trace = (Vec<Node>, Vec<[f32; FEATURES]>, Vec<usize>);

/// A lone span, a chain, a wide fan, a forest, and trees of sizes that fill and overrun a tile.
pub fn traces() -> Vec<Trace> {
    let shapes = [(1, 1, 1), (2, 1, 1), (9, 1, 1), (41, 1, 40), (14, 3, 2), (16, 1, 3), (43, 1, 2)];
    shapes.into_iter().map(|(spans, tops, fan_out)| tree(spans, tops, fan_out)).collect()
}

pub fn tree(spans: u32, tops: u32, fan_out: u32) -> Trace {
    let mut state = u64::from(spans);
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % bound
    };
    let mut trace = Trace::default();
    for index in 0..spans {
        let first_child = (tops + index.saturating_mul(fan_out)).min(spans);
        let (duration, failed) = (1000 << below(22), below(8) == 0);
        trace.0.push(Node {
            parent: index.checked_sub(tops).map_or(NO_PARENT, |child| child / fan_out),
            first_child,
            child_count: fan_out.min(spans - first_child),
            start: below(50) * 1_000_000,
            duration,
            self_time: duration / (1 + below(3)),
            error: failed,
            http_status: if failed { 503 } else { [0, 200][below(2) as usize] },
            timed: index % 7 != 6,
            ..Node::default()
        });
        trace.1.push(std::array::from_fn(|_| below(400) as f32 / 100.0 - 1.0));
        trace.2.push(below(OPERATIONS.len() as u64) as usize);
    }
    trace
}

/// Compares logits, which is stricter than comparing scores: the sigmoid's slope is at most 1/4.
pub fn assert_close(what: &str, scores: impl ExactSizeIterator<Item = f32>, logits: &[f32]) {
    assert_eq!(scores.len(), logits.len());
    for (trace, (score, &expected)) in scores.zip(logits).enumerate() {
        let centred = 2.0 * f64::from(score) - 1.0;
        let logit = 2.0 * centred / (1.0 - centred.abs());
        let close = (logit - f64::from(expected)).abs() < 1e-4;
        assert!(close, "{what}, trace {trace}: {logit}, but tch gives {expected}");
    }
}
