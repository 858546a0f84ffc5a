//! A system at rest: its services, their endpoints and the calls between them.

mod generate;
mod shape;

pub use shape::Shape;

use crate::dice::Dice;

/// Services and what they call.
#[derive(Debug, Clone)]
pub struct System {
    /// The services.
    pub services: Vec<Service>,
    /// All units of work. A callee stands before its callers.
    pub endpoints: Vec<Endpoint>,
    /// Where requests come in.
    pub entries: Vec<Entry>,
    /// The time that a message takes one way between pods.
    pub network: Timing,
    /// Whether spans have kinds, statuses and attributes, or only names, parents and times.
    pub detailed: bool,
}

impl System {
    /// How often the average request runs each endpoint.
    pub fn visits(&self) -> Vec<f64> {
        let mut visits = vec![0.0; self.endpoints.len()];
        let total: f64 = self.entries.iter().map(|entry| entry.weight).sum();
        for entry in &self.entries {
            visits[entry.endpoint] += entry.weight / total;
        }
        for (index, endpoint) in self.endpoints.iter().enumerate().rev() {
            let mut chance = 1.0;
            for call in &endpoint.calls {
                chance = call.when.chance(chance);
                visits[call.target] += visits[index] * chance * call.repeat.mean();
            }
        }
        visits
    }

    /// Adds an endpoint, and returns its place.
    pub fn add(&mut self, endpoint: Endpoint) -> usize {
        self.endpoints.push(endpoint);
        self.endpoints.len() - 1
    }
}

/// One service.
#[derive(Debug, Clone)]
pub struct Service {
    /// `service.name`.
    pub name: String,
    /// Its instances, of which each call takes one at random. At least one.
    pub pods: Vec<Pod>,
    /// Whether its calls to other services have spans of their own.
    pub client_spans: bool,
    /// The step of its timestamps, in nanoseconds; at least 1.
    pub clock_step: u64,
    /// The chance that one of its calls must first open a connection, at one more round trip.
    pub reconnect_chance: f64,
    /// Multiplies how often [`Noise`](crate::Noise) pauses its pods.
    pub pause_factor: f64,
}

impl Service {
    /// A fully instrumented service with equal pods and exact clocks.
    pub fn new(name: &str, pods: usize) -> Self {
        Self {
            name: name.into(),
            pods: vec![Pod { slowness: 1.0, clock_offset: 0.0 }; pods],
            client_spans: true,
            clock_step: 1,
            reconnect_chance: 0.0,
            pause_factor: 1.0,
        }
    }
}

/// One instance of a service.
#[derive(Debug, Clone, Copy)]
pub struct Pod {
    /// Multiplies its work time.
    pub slowness: f64,
    /// How far its clock is ahead.
    pub clock_offset: f64,
}

/// A place where requests come in.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// Its place in [`System::endpoints`].
    pub endpoint: usize,
    /// Its popularity, relative to the other entries.
    pub weight: f64,
    /// The share of its top spans that name a parent which is never sent.
    pub orphan_share: f64,
}

/// A unit of work that has a span.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// Its owner, in [`System::services`].
    pub service: usize,
    /// How it is reached.
    pub role: Role,
    /// The name of its span.
    pub name: String,
    /// The name of the span that calls it, and of a query's only span.
    pub client_name: String,
    /// By role: the HTTP route, the RPC method, the queue or the query text.
    pub detail: String,
    /// Its self time.
    pub work: Timing,
    /// What it calls, in order.
    pub calls: Vec<Call>,
    /// The chance that it fails part of the way through in a healthy system.
    pub error_chance: f64,
    /// The chance that it turns a request down at once, as with a 404.
    pub reject_chance: f64,
}

impl Endpoint {
    /// An endpoint that never fails, and whose callers' spans share its name.
    pub fn new(service: usize, role: Role, name: &str, work: Timing, calls: Vec<Call>) -> Self {
        Self {
            service,
            role,
            name: name.into(),
            client_name: name.into(),
            detail: name.rsplit(' ').next().unwrap_or(name).into(),
            work,
            calls,
            error_chance: 0.0,
            reject_chance: 0.0,
        }
    }
}

/// How an endpoint is reached.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// By an HTTP request.
    Http,
    /// By a gRPC call.
    Grpc,
    /// By a function call in the caller's pod.
    Internal,
    /// A database or cache, seen only as a client span in the caller's pod.
    Query,
    /// Through a queue, so the caller does not wait for it.
    Consumer {
        /// How long a message lies in the queue.
        lag: Timing,
    },
}

/// One call that an endpoint makes.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    /// The callee, in [`System::endpoints`].
    pub target: usize,
    /// Which requests make it.
    pub when: When,
    /// How many times.
    pub repeat: Repeat,
    /// What it waits for, and what waits for it.
    pub mode: Mode,
    /// How often a failed attempt is repeated.
    pub retries: u32,
    /// The wait before the first retry, which doubles for each of the next three.
    pub backoff: f64,
    /// When the caller gives up on another service, which works on regardless.
    pub timeout: f64,
    /// Whether its failure makes the caller stop and fail too.
    pub required: bool,
}

impl Call {
    /// One required call on every request, after the previous one, with no retry or timeout.
    pub fn to(target: usize) -> Self {
        Self {
            target,
            when: When::Always,
            repeat: Repeat::Times(1),
            mode: Mode::Sequential,
            retries: 0,
            backoff: 0.0,
            timeout: f64::INFINITY,
            required: true,
        }
    }
}

/// Which requests make a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum When {
    /// All.
    Always,
    /// This share, as after a cache miss.
    Chance(f64),
    /// Those that made the previous call.
    WithPrevious,
    /// Those that did not make the previous call.
    Otherwise,
}

impl When {
    /// The chance of the call, given that of the previous one.
    pub(crate) fn chance(self, previous: f64) -> f64 {
        match self {
            Self::Always => 1.0,
            Self::Chance(chance) => chance,
            Self::WithPrevious => previous,
            Self::Otherwise => 1.0 - previous,
        }
    }
}

/// How many times a call is made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repeat {
    /// Always this often.
    Times(u32),
    /// From once to this often, drawn afresh each time.
    UpTo(u32),
    /// Once for each item of the request, with about this mean. The count has a long tail, and a
    /// large request is large in every service.
    PerItem(f64),
}

impl Repeat {
    pub(crate) fn mean(self) -> f64 {
        match self {
            Self::Times(count) => count.into(),
            Self::UpTo(most) => f64::from(most + 1) / 2.0,
            Self::PerItem(mean) => mean,
        }
    }
}

/// How a call is ordered among its siblings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// After all earlier calls have returned, and one repeat after another.
    Sequential,
    /// Together with the previous call, and all repeats at once.
    Parallel,
    /// Nothing waits for it, so it may outlive its caller.
    Detached,
}

/// A log-normal time with a second mode and a heavy tail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    /// The median of the main mode.
    pub median: f64,
    /// The deviation of its logarithm.
    pub sigma: f64,
    /// The share of draws in the second mode.
    pub second_chance: f64,
    /// The second mode's median, as a multiple of the first.
    pub second_factor: f64,
    /// The share of draws that a Pareto factor stretches, by up to 50.
    pub tail_chance: f64,
}

impl Timing {
    /// A plain log-normal time.
    pub fn new(median: f64, sigma: f64) -> Self {
        Self { median, sigma, second_chance: 0.0, second_factor: 1.0, tail_chance: 0.0 }
    }

    /// Draws a time, with `log_load` added to its logarithm.
    pub(crate) fn draw(&self, dice: &mut Dice, log_load: f64) -> f64 {
        const PARETO_SHAPE: f64 = 1.5;
        let mut log = log_load + self.sigma * dice.normal();
        if dice.chance(self.tail_chance) {
            log += (dice.exponential() / PARETO_SHAPE).min(50f64.ln());
        }
        let mode = if dice.chance(self.second_chance) { self.second_factor } else { 1.0 };
        self.median * mode * log.exp()
    }
}
