//! Scores depend on the traces and their order, and on nothing else.

use oddtrace_core::detect::Detector;
use oddtrace_core::model::Model;
use oddtrace_sim::{Shape, SimTrace, Simulation};
use rayon::ThreadPoolBuilder;

use crate::rig::Seen;

/// Enough traces, with enough going on, to pass through every stage of learning and forgetting.
fn eventful_traffic() -> Vec<SimTrace> {
    let shape = Shape { services: 20, largest_request: 20.0, detailed: true, ..Shape::random(7) };
    let mut simulation = Simulation::healthy(7, &shape, 10.0, 2_000.0);
    simulation.noise.span_loss = 1e-3;
    simulation.add_random_changes();
    simulation.add_random_faults();
    simulation.add_random_oddities();
    simulation.traces().collect()
}

fn judge(detector: &mut Detector, traces: &[SimTrace], workers: usize, batch: usize) -> Vec<Seen> {
    let pool = ThreadPoolBuilder::new().num_threads(workers).build().expect("a thread pool");
    let judge_batch = |batch| detector.judge(batch, |_, judged| Seen::of(judged));
    pool.install(|| traces.chunks(batch).flat_map(judge_batch).collect())
}

#[track_caller]
fn assert_same(actual: &[Seen], expected: &[Seen]) {
    assert!(expected.iter().any(Seen::is_flagged) && !expected.iter().all(Seen::is_flagged));
    assert_eq!(actual.len(), expected.len());
    for (number, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual, expected, "trace {number}");
    }
}

#[test]
fn any_number_of_workers_and_any_batching_give_the_same_scores() {
    let traces = eventful_traffic();
    let run = |workers, batch| judge(&mut Detector::new(Model::builtin()), &traces, workers, batch);
    let one_by_one = run(1, 1);
    for (workers, batch) in [(1, traces.len()), (4, traces.len()), (4, 1_000), (3, 77)] {
        assert_same(&run(workers, batch), &one_by_one);
    }
}

#[test]
fn saved_baselines_restore_to_the_same_scores() {
    let traces = eventful_traffic();
    let unbroken = judge(&mut Detector::new(Model::builtin()), &traces, 1, 500);
    let mut detector = Detector::new(Model::builtin());
    let mut restarted = Vec::new();
    // Often enough that some restarts fall inside a fault.
    for stretch in traces.chunks(701) {
        restarted.extend(judge(&mut detector, stretch, 1, 500));
        detector = Detector::restore(Model::builtin(), &detector.save()).unwrap();
    }
    assert_same(&restarted, &unbroken);
}
