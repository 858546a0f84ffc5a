//! Drives an engine as the runner would, on a simulated clock, and times each stage.

use std::time::{Duration, Instant};

use oddtrace_core::config::{Config, FrontEnd};
use oddtrace_core::engine::Engine;
use oddtrace_core::otlp::Batch;
use oddtrace_core::output::{Outcome, Route};

use crate::workload::Workload;

/// Simulated nanoseconds between two rounds of decisions.
const TICK: u64 = 50_000_000;

#[derive(Debug, Clone, Copy)]
pub enum Stage {
    /// Validating a request and finding its spans.
    Scan,
    /// Packing them into the buffer.
    Buffer,
    /// Taking out the traces that are due.
    Collect,
    /// Graph, features, network and policy, and packing what is kept.
    Decide,
    /// Stamping and encoding what leaves.
    Encode,
}

pub const STAGES: [Stage; 5] =
    [Stage::Scan, Stage::Buffer, Stage::Collect, Stage::Decide, Stage::Encode];

pub struct Pipeline {
    pub engine: Engine,
    /// By [`Stage`].
    pub times: [Duration; STAGES.len()],
    has_rules: bool,
}

impl Pipeline {
    pub fn new(config: &Config) -> Self {
        let model = config.load_model().expect("a usable model");
        let engine = Engine::new(config, FrontEnd::Processor, model);
        Self { engine, times: Default::default(), has_rules: !config.rules.is_empty() }
    }

    fn timed<T>(&mut self, stage: Stage, work: impl FnOnce(&Engine) -> T) -> T {
        let started = Instant::now();
        let result = work(&self.engine);
        self.times[stage as usize] += started.elapsed();
        result
    }

    pub fn push(&mut self, tenant: u8, request: &[u8], now: u64) -> usize {
        let batch = self.timed(Stage::Scan, |_| Batch::scan(request)).expect("a valid request");
        let matched = if self.has_rules { 0..batch.len() } else { 0..0 };
        let rules: Vec<u16> = matched.map(|span| u16::from(span % 100 == 0)).collect();
        self.timed(Stage::Buffer, |engine| engine.push(&[tenant], &batch, &rules, now))
            .expect("room for the batch");
        batch.len()
    }

    pub fn catch_up(&mut self, now: u64) {
        loop {
            let is_full = self.timed(Stage::Collect, |engine| engine.collect(now));
            self.timed(Stage::Decide, |engine| engine.decide(now, &|_, _| (), &mut |_, ()| ()));
            self.timed(Stage::Encode, deliver);
            if !is_full {
                break;
            }
        }
    }

    /// Decides and delivers all that is buffered, as the runner does when it is behind.
    pub fn drain(&self) {
        let end_of_time = || u64::MAX / 2;
        while self.engine.next_due().is_some() {
            self.engine.collect(end_of_time());
            self.engine.decide_backlog(&end_of_time, &|| deliver(&self.engine));
        }
    }

    /// Sends the whole workload at its rate, and waits until every span has been dealt with.
    pub fn run(mut self, workload: &Workload) -> Self {
        let (mut now, mut next_tick) = (0, TICK);
        let mut requests = workload.requests.iter();
        loop {
            if let Some((tenant, request)) = requests.next() {
                now += self.push(*tenant, request, now) as u64 * 1_000_000_000 / workload.rate;
            } else if let Some(due) = self.engine.next_due() {
                now = next_tick.max(due);
            } else {
                break;
            }
            if now >= next_tick {
                self.catch_up(now);
                next_tick = now + TICK;
            }
        }
        let stats = self.engine.stats();
        assert_eq!((stats.sum("spans_held", &[]), stats.scoring_failures), (0.0, 0));
        self
    }
}

fn deliver(engine: &Engine) {
    while let Some(output) = engine.poll(Route::Kept) {
        engine.release(output, Outcome::Delivered);
    }
}
