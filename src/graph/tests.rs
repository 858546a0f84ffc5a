use std::collections::HashSet;
use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;
use crate::span::{Service, Span};

static SERVICES: LazyLock<[Service; 2]> =
    LazyLock::new(|| ["web", "cart"].map(|name| Service::new(name, "", "")));

const NOW: u64 = 1_700_000_000_000_000_000;

fn span(id: u64, parent_id: u64, service: usize, start: u64, end: u64) -> Span<'static> {
    Span {
        id,
        parent_id,
        start: NOW + start,
        end: NOW + end,
        name: b"work",
        route: b"",
        kind: Kind::Unspecified,
        error: false,
        http_status: 0,
        service: &SERVICES[service],
        operation_key: None,
    }
}

fn build(spans: &[Span<'_>]) -> Vec<Node> {
    let mut nodes = Vec::new();
    Builder::default().build(spans, &mut nodes);
    nodes
}

#[test]
fn overlapping_children_are_subtracted_once() {
    let nodes = build(&[span(2, 1, 0, 10, 50), span(3, 1, 0, 30, 70), span(1, 0, 0, 0, 100)]);
    assert_eq!(nodes[0].self_time, 40);
    assert_eq!(Graph { nodes: &nodes }.critical_path(), [40, 20, 40]);
}

#[test]
fn a_skewed_host_changes_no_self_time() {
    let self_times = |skew: u64| -> Vec<u64> {
        let remote = [span(2, 1, 1, skew + 10, skew + 90), span(3, 2, 1, skew + 20, skew + 50)];
        build(&[&[span(1, 0, 0, 0, 100)], &remote[..]].concat())
            .iter()
            .map(|node| node.self_time)
            .collect()
    };
    assert_eq!(self_times(0), [20, 50, 30]);
    assert_eq!(self_times(5_000_000_000), [20, 50, 30]);
}

#[test]
fn work_left_behind_is_off_the_critical_path() {
    let nodes = build(&[span(1, 0, 0, 0, 5), span(2, 1, 1, 4, 500)]);
    assert_eq!(Graph { nodes: &nodes }.critical_path(), [5, 0]);
}

#[test]
fn a_handler_recorded_beside_its_call_does_not_take_that_time() {
    let call = [span(3, 1, 0, 10, 90), span(4, 3, 1, 20, 80)];
    let nodes = build(&[&[span(1, 0, 0, 0, 100), span(2, 1, 0, 5, 95)], &call[..]].concat());
    assert_eq!(nodes[1].self_time, 10);
    assert_eq!(Graph { nodes: &nodes }.critical_path(), [20, 0, 20, 60]);
}

#[test]
fn a_very_deep_chain_needs_no_stack() {
    let spans: Vec<_> = (1..=100_000).map(|id| span(id, id - 1, 0, id, 300_000 - id)).collect();
    let nodes = build(&spans);
    assert_eq!(Graph { nodes: &nodes }.critical_path().iter().sum::<u64>(), nodes[0].duration);
}

fn any_time() -> impl Strategy<Value = u64> {
    prop_oneof![8 => NOW..NOW + 100, 1 => any::<u64>(), 1 => Just(0), 1 => Just(u64::MAX)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_spans_make_a_forest_with_each_id_once(
        raw in prop::collection::vec((1..20u64, 0..24u64, 0..2usize, any_time(), any_time()), 1..40),
    ) {
        let spans: Vec<_> = raw
            .iter()
            .map(|&(id, parent, service, start, end)| Span { start, end, ..span(id, parent, service, 0, 0) })
            .collect();
        let nodes = build(&spans);
        let ids: HashSet<u64> = spans.iter().map(|span| span.id).collect();
        prop_assert_eq!(nodes.len(), ids.len());
        prop_assert_eq!(nodes.iter().map(|node| node.span_id).collect::<HashSet<_>>(), ids);
        for (index, node) in nodes.iter().enumerate() {
            prop_assert!(node.self_time <= node.duration);
            if let Some(parent) = node.parent() {
                prop_assert!(parent < index && nodes[parent].children().contains(&index));
            }
        }
        let on_path: u64 = Graph { nodes: &nodes }.critical_path().iter().sum();
        prop_assert_eq!(on_path, nodes[0].duration);
    }
}
