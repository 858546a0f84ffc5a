//! Runs an [`Engine`] on the monotonic clock and a pool of workers.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::engine::{Engine, Refusal, guarded};
use crate::otlp::Batch;
use crate::output::{Outcome, Output, Route};

/// A trace may wait this long past its time, so that rounds are large enough to be cheap.
const GATHER: u64 = 40_000_000;
/// Waking the workers costs more than a round or two. They are called on once the decider has been
/// busy this long, and for the round after.
const BUSY: u64 = 15_000_000;
const NEVER: u64 = u64::MAX;

/// Wakes threads that wait for a condition kept elsewhere.
#[derive(Default)]
struct Signal {
    lock: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    fn notify(&self) {
        let _between_check_and_wait = self.lock.lock();
        self.changed.notify_all();
    }

    fn wait_until(&self, holds: impl Fn() -> bool) {
        self.changed.wait_while(&mut self.lock.lock(), |()| !holds());
    }
}

struct Shared {
    engine: Engine,
    started: Instant,
    /// When the decider will wake by itself; 0 while it is awake.
    alarm: AtomicU64,
    work: Signal,
    /// By route.
    output: [Signal; 2],
    finished: AtomicBool,
}

impl Shared {
    fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    fn wake_for(&self, due: Option<u64>) {
        if wake_time(due) < self.alarm.load(SeqCst) {
            self.work.notify();
        }
    }

    fn run(&self, workers: Option<&ThreadPool>) {
        let announce = || self.output.iter().for_each(Signal::notify);
        let (mut awake_since, mut is_busy) = (self.now(), false);
        while !self.engine.is_finished() {
            let stepped = guarded(|| {
                let is_full = self.engine.collect(self.now());
                match workers.filter(|_| is_busy) {
                    Some(all) => {
                        all.install(|| self.engine.decide_backlog(&|| self.now(), &announce))
                    }
                    None => _ = self.engine.decide(self.now(), &|_, _| (), &mut |_, ()| ()),
                }
                is_full
            });
            is_busy = self.now() - awake_since > BUSY;
            announce();
            match stepped {
                Ok(true) => {}
                Ok(false) => {
                    self.sleep();
                    awake_since = self.now();
                }
                Err(message) => self.engine.count_failure(&message),
            }
        }
        self.finished.store(true, SeqCst);
        announce();
    }

    fn sleep(&self) {
        let mut guard = self.work.lock.lock();
        // A push between reading the engine and setting the alarm must not go unnoticed.
        self.alarm.store(NEVER, SeqCst);
        let alarm = wake_time(self.engine.next_due());
        self.alarm.store(alarm, SeqCst);
        if !self.engine.is_finished() {
            let wait = Duration::from_nanos(alarm.saturating_sub(self.now()));
            self.work.changed.wait_for(&mut guard, wait);
        }
        self.alarm.store(0, SeqCst);
    }
}

/// A due time of 0 is urgent.
fn wake_time(due: Option<u64>) -> u64 {
    due.map_or(NEVER, |due| if due == 0 { 0 } else { due + GATHER })
}

/// An engine with threads. They sleep while nothing is due.
pub struct Runner {
    shared: Arc<Shared>,
    _decider: ThreadPool,
}

impl Runner {
    /// Scores on `workers` threads, or with 0 on one for each CPU that the process may use.
    pub fn start(engine: Engine, workers: usize) -> Result<Self, ThreadPoolBuildError> {
        let cpus = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let pool = |name: &'static str, threads| {
            let builder = ThreadPoolBuilder::new().num_threads(threads);
            builder.thread_name(move |index| format!("oddtrace-{name}{index}")).build()
        };
        let workers = NonZero::new(workers).map_or_else(cpus, NonZero::get);
        let workers = (workers > 1).then(|| pool("work", workers)).transpose()?;
        // In a pool of its own, the decider runs parallel code by itself.
        let decider = pool("decide", 1)?;
        let shared = Arc::new(Shared {
            engine,
            started: Instant::now(),
            alarm: AtomicU64::new(0),
            work: Signal::default(),
            output: Default::default(),
            finished: AtomicBool::new(false),
        });
        let running = shared.clone();
        decider.spawn(move || running.run(workers.as_ref()));
        Ok(Self { shared, _decider: decider })
    }

    /// The engine, for its statistics and saved state.
    pub fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    /// As [`Engine::push`]. It never waits for room or for scoring.
    pub fn push(&self, tenant: &[u8], batch: &Batch, rules: &[u16]) -> Result<(), Refusal> {
        let pushed = self.engine().push(tenant, batch, rules, self.shared.now());
        self.shared.wake_for(pushed.unwrap_or_else(|_| self.engine().next_due()));
        pushed.map(drop)
    }

    /// Waits for output on `route`. Returns `None` once the runner is closed and the route empty.
    pub fn next(&self, route: Route) -> Option<Output> {
        let finished = || self.shared.finished.load(SeqCst);
        loop {
            let was_finished = finished();
            let output = self.engine().poll(route);
            if output.is_some() || was_finished {
                return output;
            }
            let signal = &self.shared.output[route as usize];
            signal.wait_until(|| finished() || self.engine().has_output(route));
        }
    }

    /// As [`Engine::release`].
    pub fn release(&self, output: Output, outcome: Outcome) {
        self.shared.wake_for(self.engine().release(output, outcome));
    }

    /// Refuses further batches, and returns once every trace is decided, delivered or not.
    pub fn close(&self) {
        self.engine().close();
        self.shared.work.notify();
        self.shared.output[Route::Kept as usize].wait_until(|| self.shared.finished.load(SeqCst));
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.close();
    }
}
