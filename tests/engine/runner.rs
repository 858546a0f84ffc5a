//! The threads around the engine. These tests wait for events, and measure no time.

use std::thread;

use oddtrace_core::config::{Config, FrontEnd};
use oddtrace_core::engine::{Engine, Refusal};
use oddtrace_core::model::Model;
use oddtrace_core::otlp::Batch;
use oddtrace_core::output::{Outcome, Route};
use oddtrace_core::runner::Runner;
use serde_json::json;

use crate::traffic::*;

fn start(front_end: FrontEnd, keys: serde_json::Value) -> Runner {
    let config = Config::from_value(keys, front_end).unwrap();
    Runner::start(Engine::new(&config, front_end, Model::builtin()), config.workers).unwrap()
}

#[test]
fn a_sleeping_runner_wakes_for_each_trace() {
    let runner = start(FrontEnd::Processor, json!({"wait": {"idle": "1ms"}, "workers": 1}));
    for trace in 0..5 {
        runner.push(b"", &Batch::scan(&request(checkout(trace, 0))).unwrap(), &[]).unwrap();
        let output = runner.next(Route::Kept).unwrap();
        assert_eq!(output.spans(), 3);
        runner.release(output, Outcome::Delivered);
    }
}

#[test]
fn senders_that_retry_lose_nothing_under_a_small_cap() {
    let keys = json!({"max_memory_mib": 2, "workers": 3, "keep": {"normal_ratio": 1, "max_per_problem": 0}});
    let runner = &start(FrontEnd::KeptOnly, keys);
    let send = |sender: u64| {
        for batch in 0..200 {
            let traces = (0..25).map(|trace| sender << 32 | batch << 8 | trace);
            let spans = traces.flat_map(|trace| checkout(trace, 0)).map(|span| padded(span, 300));
            let batch = Batch::scan(&request(spans.collect())).unwrap().into_owned();
            while let Err(refusal) = runner.push(&[sender as u8], &batch, &[]) {
                assert_eq!(refusal, Refusal::Full);
                thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    };
    let delivered = thread::scope(|scope| {
        let consumer = scope.spawn(|| {
            let outputs = std::iter::from_fn(|| runner.next(Route::Kept));
            outputs.for_each(|output| runner.release(output, Outcome::Delivered));
            runner.engine().stats().sum("spans_out", &[])
        });
        let senders = [0, 1, 2, 3].map(|sender| scope.spawn(move || send(sender)));
        let sent = senders.map(|sender| sender.join());
        runner.close();
        assert!(sent.iter().all(Result::is_ok));
        consumer.join().unwrap()
    });
    assert_eq!(delivered, 60_000.0);
    assert!(runner.next(Route::Dropped).is_none());
}
