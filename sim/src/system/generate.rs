//! Grows a random system from its outline, one entry point at a time.

use super::{Call, Endpoint, Entry, Mode, Pod, Repeat, Role, Service, Shape, System, Timing, When};
use crate::dice::Dice;

const DEEPEST: u32 = 9;
const NOUNS: [&str; 20] = [
    "account", "basket", "billing", "booking", "catalog", "coupon", "delivery", "feed", "invoice",
    "ledger", "media", "message", "order", "price", "profile", "rating", "report", "search",
    "session", "stock",
];
const VERBS: [&str; 8] = ["get", "list", "check", "update", "create", "find", "merge", "rank"];

impl System {
    /// A random system with this outline.
    pub fn generate(shape: &Shape, seed: u64) -> Self {
        let mut dice = Dice::new(seed, "system");
        let count = shape.services.max(2);
        let services = (0..count).map(|index| service(shape, index, &mut dice)).collect();
        let network = Timing {
            tail_chance: shape.tail_chance,
            ..Timing::new(shape.network, dice.between(0.15, 0.6))
        };
        let (endpoints, entries) = (Vec::new(), Vec::new());
        let system = Self { services, endpoints, entries, network, detailed: shape.detailed };
        let speaks_grpc = (0..count).map(|_| dice.chance(shape.grpc)).collect();
        let front = usize::from(shape.proxy);
        let costs = Vec::new();
        let mut grower = Grower { shape, dice, system, speaks_grpc, costs, called: front + 1 };
        while grower.system.entries.len() < shape.entries.max(1) || grower.called < count {
            grower.add_entry(front);
        }
        grower.rank_entries();
        grower.system
    }
}

fn service(shape: &Shape, index: usize, dice: &mut Dice) -> Service {
    let name = match (index, shape.proxy) {
        (0, true) => "proxy".into(),
        (0, false) | (1, true) => "frontend".into(),
        _ => word(index),
    };
    let pods = (0..=dice.below(shape.max_pods.max(1))).map(|_| Pod {
        slowness: dice.log_normal(0.08),
        clock_offset: shape.clock_skew * dice.normal(),
    });
    Service {
        name,
        pods: pods.collect(),
        client_spans: dice.chance(shape.client_spans),
        clock_step: match dice.chance(shape.millisecond_clocks) {
            true => 1_000_000,
            false => dice.pick(&[1, 1_000]),
        },
        reconnect_chance: dice.pick(&[0.0, 0.0, 0.0, 0.01, 0.1, 1.0]),
        pause_factor: dice.log_normal(1.0),
    }
}

/// A distinct name for each number, with no digits, which a detector would fold away as an id.
fn word(number: usize) -> String {
    let noun = NOUNS[number % NOUNS.len()];
    match number / NOUNS.len() {
        0 => noun.into(),
        rest => format!("{}-{noun}", word(rest - 1)),
    }
}

/// What one run of an endpoint costs on average, with all that it calls.
#[derive(Clone, Copy)]
struct Cost {
    visits: f64,
    seconds: f64,
}

struct Grower<'a> {
    shape: &'a Shape,
    dice: Dice,
    system: System,
    speaks_grpc: Vec<bool>,
    /// By endpoint.
    costs: Vec<Cost>,
    /// Services below this number are in use. A service calls only those after it.
    called: usize,
}

impl Grower<'_> {
    fn add_entry(&mut self, front: usize) {
        let largest = self.shape.largest_request.max(3.0);
        let budget = match self.system.entries.len() {
            0 => largest,
            _ if self.dice.chance(0.12) => 1.0,
            _ => self.dice.scale((largest / 12.0).max(3.0), largest),
        };
        // Scheduled jobs and internal tools call services directly.
        let direct = self.system.entries.len() > 1 && self.dice.chance(0.15);
        let service = if direct { front + self.dice.below(self.called - front) } else { front };
        let mut endpoint = self.grow(service, Role::Http, budget, 0);
        if self.shape.vague_entry_names {
            rename(&mut self.system.endpoints[endpoint], "HTTP request");
        }
        let mut orphan_share = 0.0;
        if self.shape.proxy && !direct {
            self.system.endpoints[endpoint].client_name = "egress".into();
            let work = Timing::new(1e-4, self.shape.sigma);
            let mut ingress = Endpoint::new(0, Role::Http, "", work, vec![Call::to(endpoint)]);
            rename(&mut ingress, "ingress");
            endpoint = self.add(ingress);
            orphan_share = self.shape.orphan_share;
        }
        self.system.entries.push(Entry { endpoint, weight: 1.0, orphan_share });
    }

    fn rank_entries(&mut self) {
        let mut ranks: Vec<usize> = (1..=self.system.entries.len()).collect();
        for entry in &mut self.system.entries {
            let rank = ranks.swap_remove(self.dice.below(ranks.len()));
            entry.weight = (rank as f64).powf(-self.shape.popularity_skew);
        }
    }

    /// A new endpoint that runs about `budget` endpoints, itself included.
    fn grow(&mut self, service: usize, role: Role, budget: f64, depth: u32) -> usize {
        let mut calls = Vec::new();
        let mut left = if depth < DEEPEST { budget - 1.0 } else { 0.0 };
        let width = self.dice.scale(1.0, 9.0).round().max(if depth == 0 { 2.0 } else { 1.0 });
        while left >= 0.7 && calls.len() < 12 {
            let slots = (width - calls.len() as f64).max(1.0);
            let part = (left / slots * self.dice.log_normal(0.7)).min(left).max(1.0);
            left -= self.add_call(&mut calls, service, part, depth).max(part / 2.0);
        }
        let endpoint = self.endpoint(service, role, calls);
        self.add(endpoint)
    }

    /// Appends a call, with its cache or its alternative, and returns the visits that it costs.
    fn add_call(&mut self, calls: &mut Vec<Call>, service: usize, budget: f64, depth: u32) -> f64 {
        let shape = self.shape;
        let repeat = self.repeat(budget);
        let target = self.callee(service, budget / repeat.mean(), depth + 1);
        let mut call = Call { repeat, ..self.call(target) };
        if self.dice.chance(shape.cached) {
            let cache = self.cache(service, "GET");
            calls.push(Call { required: false, ..Call::to(cache) });
            calls.push(Call { when: When::Chance(self.dice.scale(0.02, 0.6)), ..call });
            let store = self.cache(service, "SET");
            calls.push(Call { when: When::WithPrevious, required: false, ..Call::to(store) });
        } else if self.dice.chance(shape.optional) {
            let rare = self.dice.chance(0.35);
            let chance =
                if rare { self.dice.scale(0.001, 0.1) } else { self.dice.between(0.1, 0.95) };
            call.when = When::Chance(chance);
            calls.push(call);
            if self.dice.chance(0.3) {
                let other = self.callee(service, budget / 2.0, depth + 1);
                calls.push(Call { when: When::Otherwise, ..self.call(other) });
            }
        } else {
            calls.push(call);
        }
        self.costs[target].visits * repeat.mean()
    }

    fn repeat(&mut self, budget: f64) -> Repeat {
        if budget < 2.0 || !self.dice.chance(self.shape.repeated) {
            return Repeat::Times(1);
        }
        let mean = self.dice.scale(2.0, budget.min(20.0));
        match self.dice.below(3) {
            0 => Repeat::Times(mean as u32),
            1 => Repeat::UpTo((2.0 * mean - 1.0) as u32),
            _ => Repeat::PerItem(mean),
        }
    }

    fn call(&mut self, target: usize) -> Call {
        let (shape, dice) = (self.shape, &mut self.dice);
        let mode = if dice.chance(shape.asynchronous / 2.0) {
            Mode::Detached
        } else if dice.chance(shape.parallel) {
            Mode::Parallel
        } else {
            Mode::Sequential
        };
        let retried =
            self.system.endpoints[target].role != Role::Internal && dice.chance(shape.retried);
        let patience = dice.pick(&[1.0, 3.0, 10.0, f64::INFINITY, f64::INFINITY]);
        Call {
            mode,
            retries: if retried { dice.pick(&[1, 2, 3]) } else { 0 },
            backoff: dice.sometimes(0.6, 0.002, 0.1),
            timeout: patience * (30.0 * self.costs[target].seconds).max(1.0),
            required: dice.chance(0.8),
            ..Call::to(target)
        }
    }

    fn callee(&mut self, caller: usize, budget: f64, depth: u32) -> usize {
        let shape = self.shape;
        let unused = self.system.services.len() - self.called;
        let known = self.called - caller - 1;
        if self.dice.chance(if budget < 3.0 { 2.0 * shape.queries } else { 0.0 }) {
            return self.reuse_or_grow(caller, Role::Query, 1.0, depth);
        }
        if self.dice.chance(shape.internal) || unused + known == 0 {
            return self.reuse_or_grow(caller, Role::Internal, budget, depth);
        }
        let service = if unused > 0 && (known == 0 || self.dice.chance(0.6)) {
            self.called += 1;
            self.called - 1
        } else {
            caller + 1 + self.dice.below(known)
        };
        if self.dice.chance(shape.asynchronous) {
            let lag = Timing::new(self.dice.scale(0.001, 1.0), self.dice.between(0.3, 1.2));
            return self.grow(service, Role::Consumer { lag }, budget, depth);
        }
        let role = if self.speaks_grpc[service] { Role::Grpc } else { Role::Http };
        self.reuse_or_grow(service, role, budget, depth)
    }

    /// Sharing endpoints gives one operation several callers, as in real systems.
    fn reuse_or_grow(&mut self, service: usize, role: Role, budget: f64, depth: u32) -> usize {
        let fitting: Vec<usize> = (0..self.costs.len())
            .filter(|&index| {
                let endpoint = &self.system.endpoints[index];
                (endpoint.service, endpoint.role) == (service, role)
                    && (budget / 3.0..=budget * 1.5).contains(&self.costs[index].visits)
            })
            .collect();
        if self.dice.chance(1.0 - 0.4f64.powi(fitting.len() as i32)) {
            self.dice.pick(&fitting)
        } else {
            self.grow(service, role, budget, depth)
        }
    }

    fn cache(&mut self, service: usize, command: &str) -> usize {
        let work = self.timing(2e-4);
        self.add(Endpoint::new(service, Role::Query, command, work, Vec::new()))
    }

    fn endpoint(&mut self, service: usize, role: Role, calls: Vec<Call>) -> Endpoint {
        let shape = self.shape;
        let number = self.system.endpoints.iter().filter(|it| it.service == service).count();
        let (verb, noun) = (self.dice.pick(&VERBS), word(number));
        let owner = &self.system.services[service].name;
        let method = if matches!(verb, "update" | "create" | "merge") { "POST" } else { "GET" };
        let (name, weight) = match role {
            Role::Http => (format!("{method} /{owner}/{noun}"), 1.0),
            Role::Grpc => (format!("{owner}/{verb}-{noun}"), 0.5),
            Role::Internal => (format!("{noun}.{verb}"), 0.3),
            Role::Query => (format!("SELECT {noun}"), 0.7),
            Role::Consumer { .. } => {
                (format!("process {owner}.{noun}"), self.dice.scale(1.0, 100.0))
            }
        };
        // Reports, password hashes and third parties are slow in any system.
        let heavy = if self.dice.chance(0.03) { self.dice.scale(10.0, 300.0) } else { 1.0 };
        let median = shape.typical_work * weight * heavy;
        let median = median * self.dice.log_normal(shape.work_diversity);
        let work = self.timing(median.clamp(1e-5, 3.0));
        let mut endpoint = Endpoint::new(service, role, &name, work, calls);
        match role {
            Role::Http if shape.vague_client_names => endpoint.client_name = method.into(),
            Role::Consumer { .. } => endpoint.client_name = format!("send {}", endpoint.detail),
            Role::Query => endpoint.detail = format!("SELECT * FROM \"{noun}\" WHERE id = ?"),
            _ => {}
        }
        endpoint.error_chance = shape.error_chance * self.dice.sometimes(0.33, 0.2, 5.0);
        if matches!(role, Role::Http | Role::Grpc) {
            endpoint.reject_chance = shape.error_chance * self.dice.sometimes(0.1, 1.0, 10.0);
            // Some turn many requests away as a matter of course.
            endpoint.reject_chance += self.dice.sometimes(0.08, 0.01, 0.2);
        }
        endpoint
    }

    fn timing(&mut self, median: f64) -> Timing {
        let (shape, dice) = (self.shape, &mut self.dice);
        // Long work is a sum of many parts, and so steadier.
        let steadiness = if median > 0.1 { 0.5 } else { 1.0 };
        Timing {
            median,
            sigma: (shape.sigma * steadiness * dice.log_normal(0.4)).min(1.2),
            second_chance: dice.sometimes(shape.bimodal, 0.03, 0.5),
            second_factor: dice.scale(2.0, 30.0).min(5.0 / median),
            tail_chance: shape.tail_chance * steadiness * dice.log_normal(0.7),
        }
    }

    fn add(&mut self, endpoint: Endpoint) -> usize {
        let work = endpoint.work;
        let seconds = work.median * (1.0 + work.second_chance * work.second_factor);
        let mut cost = Cost { visits: 1.0, seconds: seconds + 2.0 * self.shape.network };
        for call in &endpoint.calls {
            cost.visits += self.costs[call.target].visits * call.repeat.mean();
            cost.seconds += self.costs[call.target].seconds * call.repeat.mean();
        }
        self.costs.push(cost);
        self.system.add(endpoint)
    }
}

/// Gives an endpoint a name that says nothing of the request, and no route to make up for it.
fn rename(endpoint: &mut Endpoint, name: &str) {
    endpoint.name = name.into();
    endpoint.detail.clear();
}
