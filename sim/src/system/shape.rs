//! The outline from which a random system is grown.

use crate::dice::Dice;

/// The outline of a random system, for [`System::generate`](crate::System::generate). A share is
/// from 0 to 1.
#[derive(Debug, Clone)]
pub struct Shape {
    /// How many services; at least 2.
    pub services: usize,
    /// The most pods that a service has.
    pub max_pods: usize,
    /// The fewest entry points. More are added until every service is called.
    pub entries: usize,
    /// The n-th entry point's popularity is n to the minus this.
    pub popularity_skew: f64,
    /// About how many endpoints a request to the largest entry point runs.
    pub largest_request: f64,
    /// The median self time of a typical endpoint.
    pub typical_work: f64,
    /// The deviation of the log of that median between endpoints.
    pub work_diversity: f64,
    /// The deviation of log self time within a typical endpoint.
    pub sigma: f64,
    /// The typical share of self times in the heavy tail.
    pub tail_chance: f64,
    /// The share of endpoints whose self time has two modes.
    pub bimodal: f64,
    /// The median time of a message between pods.
    pub network: f64,
    /// The share of calls that are function calls with a span.
    pub internal: f64,
    /// The share of calls that are database queries.
    pub queries: f64,
    /// The share of calls behind a cache.
    pub cached: f64,
    /// The share of calls that only some requests make.
    pub optional: f64,
    /// The share of calls that are repeated.
    pub repeated: f64,
    /// The share of calls made in parallel.
    pub parallel: f64,
    /// The share of calls that go through a queue or are not waited for.
    pub asynchronous: f64,
    /// The share of calls that are retried.
    pub retried: f64,
    /// The typical chance of failure, in the third of endpoints that fail at all.
    pub error_chance: f64,
    /// The share of services that serve gRPC rather than HTTP.
    pub grpc: f64,
    /// The share of services whose calls have client spans.
    pub client_spans: f64,
    /// The share of services whose timestamps are whole milliseconds.
    pub millisecond_clocks: f64,
    /// The deviation of the pods' clocks.
    pub clock_skew: f64,
    /// Whether spans have kinds, statuses and attributes.
    pub detailed: bool,
    /// Whether the HTTP client spans of all calls share a name.
    pub vague_client_names: bool,
    /// Whether the spans of all entry points share a name.
    pub vague_entry_names: bool,
    /// Whether the first service is a proxy that all requests pass.
    pub proxy: bool,
    /// The share of top spans that name a parent which is never sent.
    pub orphan_share: f64,
}

impl Shape {
    /// Any of a wide range of outlines, with 3 to 200 services.
    pub fn random(seed: u64) -> Self {
        let dice = &mut Dice::new(seed, "shape");
        let most_services = if dice.chance(0.2) { 201.0 } else { 50.0 };
        let proxy = dice.chance(0.25);
        let typical_work = dice.scale(1e-4, 1e-2);
        Self {
            services: dice.scale(3.0, most_services) as usize,
            max_pods: dice.pick(&[1, 1, 2, 3, 4, 8]),
            entries: dice.scale(2.0, 30.0) as usize,
            popularity_skew: dice.between(0.3, 2.0),
            largest_request: dice.scale(8.0, 300.0),
            typical_work,
            work_diversity: dice.between(0.6, 1.8),
            sigma: dice.scale(0.12, 0.7),
            tail_chance: dice.scale(0.003, 0.08),
            bimodal: dice.between(0.0, 0.25),
            network: dice.scale(5e-5, 2e-3),
            internal: dice.sometimes(0.6, 0.08, 0.5),
            queries: dice.sometimes(0.7, 0.1, 0.4),
            cached: dice.sometimes(0.5, 0.03, 0.2),
            optional: dice.sometimes(0.85, 0.03, 0.3),
            repeated: dice.sometimes(0.9, 0.05, 0.35),
            parallel: dice.sometimes(0.6, 0.05, 0.6),
            asynchronous: dice.sometimes(0.5, 0.02, 0.15),
            retried: dice.sometimes(0.5, 0.1, 0.8),
            error_chance: dice.sometimes(0.7, 1e-4, 1e-2),
            grpc: dice.pick(&[0.0, 0.0, 0.6, 1.0]),
            client_spans: dice.pick(&[1.0, 1.0, 1.0, 0.7, 0.0]),
            millisecond_clocks: dice.pick(&[0.0, 0.0, 0.0, 0.0, 0.3, 1.0]),
            clock_skew: dice.sometimes(0.5, 5e-5, 0.2),
            detailed: dice.chance(0.55),
            vague_client_names: dice.chance(0.5),
            vague_entry_names: dice.chance(0.2),
            proxy,
            orphan_share: if proxy { dice.pick(&[0.0, 0.4, 1.0, 1.0]) } else { 0.0 },
        }
    }
}
