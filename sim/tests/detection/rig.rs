//! Hand-built requests, laid out as spans and fed to a detector.

use oddtrace_core::detect::{Detector, Finding, Judged, Reason, Verdict};
use oddtrace_core::model::Model;
use oddtrace_core::span::{Kind, Service, Span, Trace};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

pub type Rng = Pcg64Mcg;

pub const SECOND: u64 = 1_000_000_000;
/// The default `min_score`.
const MIN_SCORE: f32 = 0.5;
/// The share of healthy traces that may be flagged.
const TOLERATED: f64 = 0.005;
/// The deviation of the log of every self time.
const JITTER: f64 = 0.1;

/// A span to be, with the calls that it makes one after another.
#[derive(Clone)]
pub struct Work {
    service: &'static str,
    name: Vec<u8>,
    kind: Kind,
    pub millis: f64,
    pub error: bool,
    pub calls: Vec<Work>,
}

/// Work with about `millis` of self time.
pub fn work(service: &'static str, name: impl Into<Vec<u8>>, millis: f64) -> Work {
    Work { service, name: name.into(), kind: Kind::Server, millis, error: false, calls: Vec::new() }
}

/// The healthy request that most tests start from: seven spans in about 45 ms.
pub fn checkout() -> Work {
    work("web", "POST /checkout", 3.0).calling([
        work("cart", "GetCart", 2.0).calling([work("cart", "HGETALL", 1.0).of(Kind::Client)]),
        work("orders", "PlaceOrder", 4.0).calling([
            work("stock", "Reserve", 5.0),
            work("payment", "Charge", 25.0),
            work("orders", "INSERT orders", 4.0).of(Kind::Client),
        ]),
    ])
}

impl Work {
    pub fn calling(mut self, calls: impl IntoIterator<Item = Work>) -> Self {
        self.calls.extend(calls);
        self
    }

    /// Nothing waits for a consumer.
    pub fn of(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Changes the work called `name`, wherever it stands.
    pub fn with(mut self, name: &str, change: impl Fn(&mut Work)) -> Self {
        let mut pending = vec![&mut self];
        while let Some(work) = pending.pop() {
            if work.name == name.as_bytes() {
                change(work);
            }
            pending.extend(&mut work.calls);
        }
        self
    }
}

/// A trace as it was sent, parents first.
#[derive(Clone)]
pub struct Sent(pub Vec<SentSpan>);

#[derive(Clone)]
pub struct SentSpan {
    pub id: u64,
    pub parent_id: u64,
    pub start: u64,
    pub end: u64,
    pub name: Vec<u8>,
    pub kind: Kind,
    pub error: bool,
    pub service: Service,
}

impl Sent {
    pub fn span(&mut self, name: &str) -> &mut SentSpan {
        self.0.iter_mut().find(|span| span.name == name.as_bytes()).expect("a span of that name")
    }

    /// The spans that pass `test`, and the others.
    pub fn split(self, test: impl FnMut(&SentSpan) -> bool) -> (Self, Self) {
        let (passed, others) = self.0.into_iter().partition(test);
        (Self(passed), Self(others))
    }
}

impl Trace for Sent {
    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.0.iter().map(|span| Span {
            id: span.id,
            parent_id: span.parent_id,
            start: span.start,
            end: span.end,
            name: &span.name,
            route: &[],
            kind: span.kind,
            error: span.error,
            http_status: 0,
            service: &span.service,
            operation_key: None,
        })
    }
}

/// What the detector made of one trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Seen {
    pub verdict: Verdict,
    /// Present when the trace is flagged.
    pub finding: Option<Finding>,
}

impl Seen {
    pub fn of(judged: &Judged<'_>) -> Self {
        let verdict = judged.verdict();
        assert!((0.0..=1.0).contains(&verdict.score), "{verdict:?}");
        assert!(judged.features().as_flattened().iter().all(|feature| feature.is_finite()));
        let finding = (verdict.warm && verdict.score >= MIN_SCORE).then(|| judged.finding());
        Self { verdict, finding }
    }

    pub fn is_flagged(&self) -> bool {
        self.finding.is_some()
    }

    /// Asserts that the trace is flagged for this reason, with this service blamed.
    #[track_caller]
    pub fn assert_blames(&self, reason: Reason, service: &str) -> &Finding {
        let Some(finding) = &self.finding else { panic!("not flagged: {:?}", self.verdict) };
        assert_eq!((finding.reason, &*finding.service), (reason, service), "{finding:?}");
        finding
    }
}

pub fn flagged_share(seen: &[Seen]) -> f64 {
    seen.iter().filter(|seen| seen.is_flagged()).count() as f64 / seen.len() as f64
}

/// Asserts that the traces were judged, and hardly any flagged.
#[track_caller]
pub fn assert_normal(seen: &[Seen]) {
    assert!(seen.last().is_some_and(|seen| seen.verdict.warm), "the detector never warmed up");
    let (share, first) = (flagged_share(seen), seen.iter().find(|seen| seen.is_flagged()));
    assert!(share <= TOLERATED, "{:.1}% flagged, such as {first:?}", 100.0 * share);
}

/// A detector with the built-in model, and a clock that moves on with each request.
pub struct Rig {
    pub detector: Detector,
    rng: Rng,
    now: u64,
    interval: u64,
}

impl Rig {
    pub fn new(traces_per_second: f64) -> Self {
        Self {
            detector: Detector::new(Model::builtin()),
            rng: Rng::seed_from_u64(1),
            now: 1_750_000_000 * SECOND,
            interval: (1e9 / traces_per_second) as u64,
        }
    }

    /// At 10 traces a second, after 5,000 healthy [`checkout`]s.
    pub fn warmed_up() -> Self {
        let mut rig = Self::new(10.0);
        rig.run(5_000, |_| checkout());
        rig
    }

    /// The next `count` requests as traces, not yet judged.
    pub fn traces(&mut self, count: usize, mut request: impl FnMut(&mut Rng) -> Work) -> Vec<Sent> {
        let next = |_| {
            self.now += self.interval;
            let (work, mut spans) = (request(&mut self.rng), Vec::new());
            self.lay_out(work, 0, self.now, &mut spans);
            Sent(spans)
        };
        (0..count).map(next).collect()
    }

    pub fn judge(&mut self, traces: &[Sent]) -> Vec<Seen> {
        self.detector.judge(traces, |_, judged| Seen::of(judged))
    }

    pub fn run(&mut self, count: usize, request: impl FnMut(&mut Rng) -> Work) -> Vec<Seen> {
        let traces = self.traces(count, request);
        self.judge(&traces)
    }

    pub fn run_one(&mut self, request: Work) -> Seen {
        self.run(1, |_| request.clone()).remove(0)
    }

    /// Returns when the caller can go on.
    fn lay_out(
        &mut self,
        work: Work,
        parent_id: u64,
        start: u64,
        spans: &mut Vec<SentSpan>,
    ) -> u64 {
        let Work { service, name, kind, millis, error, calls } = work;
        let (index, id) = (spans.len(), self.rng.random());
        let service = Service::new(service, "", "");
        spans.push(SentSpan { id, parent_id, start, end: start, name, kind, error, service });
        let jitter = (JITTER * self.rng.sample::<f64, _>(StandardNormal)).exp();
        let half = (millis * jitter * 5e5) as u64;
        let called =
            calls.into_iter().fold(start + half, |at, call| self.lay_out(call, id, at, spans));
        spans[index].end = called + half;
        if kind == Kind::Consumer { start } else { spans[index].end }
    }
}
