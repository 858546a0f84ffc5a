//! The engine without a Collector around it. Throughput is in spans, but for `per_trace`.
//!
//! `cargo bench --bench engine -- stages/simulated` runs a part. `ODDTRACE_BENCH_MODEL` names a
//! model file to use in place of the built-in one.

mod detection;
mod pipeline;
mod workload;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use oddtrace_core::config::{Config, Mode, Rule};
use rayon::ThreadPoolBuilder;

use self::pipeline::{Pipeline, STAGES, Stage};
use self::workload::{Shape, Workload};

fn config(mode: Mode) -> Config {
    let model = std::env::var("ODDTRACE_BENCH_MODEL").unwrap_or_default();
    Config { mode: Some(mode), model, max_memory_mib: 2048, ..Config::default() }
}

/// Times `run` on a pool of `workers`. It returns the part of its time that counts.
fn bench(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    workers: usize,
    run: impl Fn() -> Duration + Sync,
) {
    let pool = ThreadPoolBuilder::new().num_threads(workers).build().expect("threads");
    group.sampling_mode(SamplingMode::Flat).bench_function(name, |bencher| {
        bencher.iter_custom(|runs| pool.install(|| (0..runs).map(|_| run()).sum()));
    });
}

fn stages(criterion: &mut Criterion, name: &str, workload: &Workload) {
    let times = |mode| Pipeline::new(&config(mode)).run(workload).times;
    let mut group = criterion.benchmark_group(format!("stages/{name}"));
    group.throughput(Throughput::Elements(workload.spans as u64));
    bench(&mut group, "all", 1, || times(Mode::Sample).iter().sum());
    bench(&mut group, "all_annotating", 1, || times(Mode::Annotate).iter().sum());
    for stage in STAGES {
        let mode = if matches!(stage, Stage::Encode) { Mode::Annotate } else { Mode::Sample };
        bench(&mut group, &format!("{stage:?}").to_lowercase(), 1, || times(mode)[stage as usize]);
    }

    // Everything is buffered first, so that only the workers' part is timed.
    let drain = || {
        let mut pipeline = Pipeline::new(&config(Mode::Sample));
        let mut now = 0;
        for (tenant, request) in &workload.requests {
            now += pipeline.push(*tenant, request, now) as u64 * 1000;
        }
        let started = Instant::now();
        pipeline.drain();
        started.elapsed()
    };
    bench(&mut group, "one_worker", 1, drain);
    bench(&mut group, "two_workers", 2, drain);

    let stats = Pipeline::new(&config(Mode::Sample)).run(workload).engine.stats();
    group.throughput(Throughput::Elements(stats.sum("traces_scored", &[]) as u64));
    bench(&mut group, "per_trace", 1, || times(Mode::Sample)[Stage::Decide as usize]);
}

fn detection(criterion: &mut Criterion, name: &str, workload: &Workload) {
    let operations = detection::Operations::of(workload);
    let traces = operations.traces();
    let model = config(Mode::Sample).load_model().expect("a usable model");
    let mut group = criterion.benchmark_group(format!("detection/{name}"));
    group.throughput(Throughput::Elements(traces.len() as u64));
    bench(&mut group, "per_trace", 1, || detection::time(model.clone(), &traces));
}

fn width(criterion: &mut Criterion) {
    let usual = Shape::USUAL;
    let sample = config(Mode::Sample);
    let rule = Rule { name: "rule".into(), when: "true".into(), ratio: Some(0.1), mute: false };
    let with_rules = Config { rules: vec![rule], ..sample.clone() };
    let mut group = criterion.benchmark_group("width");
    for (name, shape, config) in [
        ("usual", usual, &sample),
        ("usual_times_10", Shape { spans: 1_000_000, ..usual }, &sample),
        ("batches_of_1", Shape { batch_spans: 1, ..usual }, &sample),
        ("batches_of_10000", Shape { batch_spans: 10_000, ..usual }, &sample),
        ("traces_of_1", Shape { trace_spans: 1, ..usual }, &sample),
        ("traces_of_10000", Shape { trace_spans: 10_000, ..usual }, &sample),
        ("traces_of_100000", Shape { trace_spans: 100_000, ..usual }, &sample),
        ("spans_of_10_kb", Shape { spans: 10_000, payload: 10_000, ..usual }, &sample),
        ("operations_10000", Shape { operations: 10_000, ..usual }, &sample),
        ("tenants_100", Shape { tenants: 100, batch_spans: 20, ..usual }, &sample),
        ("rules", usual, &with_rules),
        ("everything_kept", usual, &config(Mode::Annotate)),
    ] {
        let workload = LazyLock::new(|| shape.workload());
        group.throughput(Throughput::Elements(shape.spans));
        bench(&mut group, name, 1, || Pipeline::new(config).run(&workload).times.iter().sum());
    }
}

fn main() {
    let criterion = &mut Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    stages(criterion, "simulated", &Workload::simulated());
    for (name, rate) in [("boutique-a", 120_000), ("otel-demo", 50_000)] {
        if let Some(workload) = Workload::recorded(name, rate) {
            stages(criterion, name, &workload);
            detection(criterion, name, &workload);
        }
    }
    width(criterion);
    criterion.final_summary();
}
