//! One request on its way through the system: what each endpoint does, in what order.

use oddtrace_core::span::Kind;

use super::Place;
use super::conditions::Conditions;
use crate::dice::{Dice, mix};
use crate::{Call, Effect, FaultKind, Label, Mark, Mode, Record, Repeat, Simulation, Truth, When};

/// Bound the work of a request, however its calls and faults multiply.
const MOST_SPANS: usize = 5_000;
const DEEPEST: u32 = 40;

/// The share of an endpoint's own work that is done before its first call, and between calls.
const WORK_BEFORE: f64 = 0.5;
const WORK_BETWEEN: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reply {
    Ok,
    Rejected,
    Failed,
    /// Looks like success, but the caller cannot go on with it.
    Wrong,
}

/// How a piece of work ended.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outcome {
    pub end: f64,
    /// How much earlier it would have ended without the time that faults added to it.
    pub delay: f64,
    pub reply: Reply,
    /// Whether a fault is behind the reply.
    pub faulty: bool,
}

impl Outcome {
    pub fn ok(end: f64) -> Self {
        Self { end, delay: 0.0, reply: Reply::Ok, faulty: false }
    }

    /// Waits for `other` too.
    fn join(&mut self, other: Self) {
        let healthy_end = (self.end - self.delay).max(other.end - other.delay);
        self.end = self.end.max(other.end);
        self.delay = self.end - healthy_end;
        if self.reply == Reply::Ok {
            (self.reply, self.faulty) = (other.reply, other.faulty);
        }
    }
}

/// A span that has started.
#[derive(Debug, Clone, Copy)]
pub(super) struct Open {
    pub id: u64,
    pub parent_id: u64,
    pub place: Place,
    pub endpoint: usize,
    pub kind: Kind,
    pub start: f64,
    pub depth: u32,
    pub mark: Mark,
}

/// Work that stops after `calls` of its calls.
#[derive(Debug, Clone, Copy)]
struct Exit {
    calls: usize,
    reply: Reply,
    faulty: bool,
}

pub(super) struct Request<'a> {
    pub simulation: &'a Simulation,
    pub conditions: &'a mut Conditions,
    pub records: &'a mut Vec<Record>,
    pub dice: Dice,
    /// Apart from `dice`, so that a fault which does nothing changes nothing.
    pub fault_dice: Dice,
    pub at: f64,
    /// The number of items in the request, relative to the mean.
    size: f64,
    /// The first incident whose pod it passed, and the first that struck it.
    pub met: Option<usize>,
    pub struck: Option<usize>,
    /// Whether it touched something that changed a short while ago.
    pub unsettled: bool,
    pub paused: f64,
    pub background_error: bool,
}

impl<'a> Request<'a> {
    pub fn new(
        simulation: &'a Simulation,
        conditions: &'a mut Conditions,
        records: &'a mut Vec<Record>,
        key: u64,
        at: f64,
    ) -> Self {
        let mut dice = Dice::keyed(key);
        Self {
            size: 0.9 * dice.log_normal(0.5),
            unsettled: at < conditions.workload_settles,
            simulation,
            conditions,
            records,
            dice,
            fault_dice: Dice::keyed(!key),
            at,
            met: None,
            struck: None,
            paused: 0.0,
            background_error: false,
        }
    }

    pub fn run(&mut self) -> Outcome {
        let entries = &self.simulation.system.entries;
        let entry = entries[self.dice.weighted(&self.conditions.entry_weights)];
        let span = Open {
            parent_id: if self.dice.chance(entry.orphan_share) { self.dice.id() } else { 0 },
            id: self.dice.id(),
            place: self.pod_for(entry.endpoint),
            endpoint: entry.endpoint,
            kind: Kind::Server,
            start: self.at,
            depth: 0,
            mark: Mark::default(),
        };
        self.serve(span)
    }

    /// Judges the records that are left of the `sent` ones.
    pub fn truth(&self, outcome: Outcome, sent: usize) -> Truth {
        let duration = outcome.end - self.at;
        let effect = self.struck.or(self.met).map(|incident| Effect {
            incident,
            kind: self.simulation.faults[incident].kind,
            service: self.simulation.faults[incident].service,
            mark: self.records.iter().map(|it| it.mark).fold(Mark::default(), Mark::plus),
            delay: outcome.delay,
        });
        let label = match effect {
            Some(effect) if effect.matters(duration) => Label::Anomalous,
            None if !self.unsettled => Label::Normal,
            _ => Label::Unclear,
        };
        let (paused, background_error) = (self.paused, self.background_error);
        let lost_spans = sent - self.records.len();
        Truth { label, effect, duration, paused, background_error, lost_spans }
    }

    /// Runs an endpoint, with all that it calls, and records its span.
    pub fn serve(&mut self, mut span: Open) -> Outcome {
        let Open { place, endpoint: index, start, .. } = span;
        let endpoint = &self.simulation.system.endpoints[index];
        let exit = self.early_exit(&span);
        let mut work = self.work_time(place, &endpoint.work, start);
        if exit.is_some() {
            work *= self.dice.between(0.2, 1.0);
        }
        let added = self.starvation(place, index, start, work) + self.blockage(place, index, work);
        span.mark.added += added;
        let own = work + added + self.pause(place, start, work);

        let before = Outcome { delay: added, ..Outcome::ok(start + own * WORK_BEFORE) };
        let mut outcome = self.make_calls(&mut span, before, own * WORK_BETWEEN, exit);
        outcome.end += own * (1.0 - WORK_BEFORE - WORK_BETWEEN);
        let ignored = |_: &mut _, kind| (kind == FaultKind::IgnoredErrors).then_some(());
        let failed = Outcome { reply: Reply::Failed, faulty: true, ..outcome };
        let recorded = self.strike(place, index, ignored).map_or(outcome, |()| failed);
        self.close(span, recorded);
        outcome
    }

    fn early_exit(&mut self, span: &Open) -> Option<Exit> {
        let endpoint = &self.simulation.system.endpoints[span.endpoint];
        let steps = endpoint.calls.len();
        let forced = self.strike(span.place, span.endpoint, |_, kind| match kind {
            FaultKind::FailedCalls { status: true } => Some(Reply::Failed),
            FaultKind::FailedCalls { status: false } => Some(Reply::Wrong),
            FaultKind::WrongResult { upstream } => {
                Some(if upstream { Reply::Wrong } else { Reply::Ok })
            }
            _ => None,
        });
        if let Some(reply) = forced {
            // A bug sits on one line, so each request of an incident stops at the same call.
            let line = mix(span.endpoint as u64, self.struck.unwrap_or(0) as u64);
            let calls = if line & 1 == 0 { 0 } else { (line >> 1) as usize % steps.max(1) };
            return Some(Exit { calls, reply, faulty: true });
        }
        let (calls, reply) = if self.happens(endpoint.error_chance, !span.endpoint) {
            (self.dice.below(steps + 1), Reply::Failed)
        } else if self.happens(endpoint.reject_chance, span.endpoint) {
            (0, Reply::Rejected)
        } else {
            return None;
        };
        self.background_error = true;
        Some(Exit { calls, reply, faulty: false })
    }

    /// Makes an endpoint's calls from the moment `done`, with `between` seconds of work among them.
    fn make_calls(
        &mut self,
        span: &mut Open,
        mut done: Outcome,
        between: f64,
        exit: Option<Exit>,
    ) -> Outcome {
        let calls = &self.simulation.system.endpoints[span.endpoint].calls;
        let gap = between / (calls.len() + 1) as f64;
        let (mut launch, mut made_previous, mut reached) = (done, true, 0);
        for call in &calls[..exit.map_or(calls.len(), |exit| exit.calls)] {
            if call.mode == Mode::Parallel {
                launch.end += gap;
            } else if done.reply == Reply::Ok {
                done.end += gap;
                launch = done;
            } else {
                break;
            }
            reached += 1;
            made_previous =
                self.happens(call.when.chance(f64::from(u8::from(made_previous))), call.target);
            if made_previous {
                let outcome = self.repeat_call(span, call, launch);
                done.join(outcome);
            }
        }
        done.end = done.end.max(launch.end) + gap;
        match exit {
            Some(exit) if done.reply == Reply::Ok => {
                (done.reply, done.faulty) = (exit.reply, exit.faulty);
            }
            // A wrong answer derails some callers further up, and others carry on.
            _ if done.reply == Reply::Wrong && span.endpoint.is_multiple_of(2) => {
                done.reply = Reply::Ok
            }
            None if done.reply == Reply::Ok => done = self.make_novel_calls(span, done),
            _ => {}
        }
        if done.faulty {
            let skipped = calls[reached..].iter().filter(|call| call.when == When::Always);
            span.mark.missing_calls += skipped.count() as u32;
        }
        done
    }

    /// The calls that deploys and faults have added to an endpoint.
    fn make_novel_calls(&mut self, span: &mut Open, mut done: Outcome) -> Outcome {
        for index in 0..self.conditions.new_calls.len() {
            let new = self.conditions.new_calls[index];
            if new.endpoint == span.endpoint {
                self.unsettled |= self.at < new.settles;
                done = self.repeat_call(span, &Call::to(new.target), done);
            }
        }
        let detour = self.strike(span.place, span.endpoint, |_, kind| match kind {
            FaultKind::NewPath { target } => Some(target),
            _ => None,
        });
        if let Some(target) = detour {
            span.mark.extra_calls += 1;
            done.join(self.repeat_call(span, &Call::to(target), done));
        }
        done
    }

    /// Makes all repeats of a call from the moment `launch`, and returns what the caller waits for.
    fn repeat_call(&mut self, span: &mut Open, call: &Call, launch: Outcome) -> Outcome {
        /// The time that it takes to start one of several parallel calls.
        const STAGGER: f64 = 2e-5;
        let width = self.conditions.width_factor;
        let usual = match call.repeat {
            Repeat::Times(count) => count,
            Repeat::UpTo(most) => 1 + (self.dice.unit() * f64::from(most) * width) as u32,
            Repeat::PerItem(mean) => (mean * self.size * width).round().max(1.0) as u32,
        };
        let surge = self.strike(span.place, span.endpoint, |_, kind| match kind {
            FaultKind::FanOut { factor } => {
                Some(((call.repeat.mean() * f64::from(factor)) as u32, 0))
            }
            FaultKind::RetryStorm { attempts } => Some((usual, attempts)),
            _ => None,
        });
        let (count, mut doomed) = surge.unwrap_or((usual, 0));
        let launch = Outcome { reply: Reply::Ok, faulty: false, ..launch };
        let mut done = launch;
        for repeat in 0..count {
            if self.records.len() >= MOST_SPANS || span.depth >= DEEPEST {
                break;
            }
            let from = match call.mode {
                Mode::Sequential if done.reply != Reply::Ok => break,
                Mode::Sequential => done,
                _ => Outcome { end: launch.end + STAGGER * f64::from(repeat), ..launch },
            };
            span.mark.extra_calls += u32::from(repeat >= usual);
            let mut outcome = self.retry_call(span, call, from.end, std::mem::take(&mut doomed));
            outcome.delay += from.delay;
            if !call.required {
                (outcome.reply, outcome.faulty) = (Reply::Ok, false);
            }
            if call.mode != Mode::Detached {
                done.join(outcome);
            }
        }
        done
    }

    /// Makes a call until it succeeds or runs out of retries. The first `doomed` attempts fail.
    fn retry_call(&mut self, span: &mut Open, call: &Call, mut at: f64, doomed: u32) -> Outcome {
        let (mut attempt, mut delay) = (0, 0.0);
        loop {
            let mut outcome = self.attempt(span, call, at, attempt < doomed);
            delay += outcome.delay;
            if outcome.reply != Reply::Failed || attempt >= call.retries + doomed {
                outcome.delay = delay;
                outcome.faulty &= outcome.reply != Reply::Ok;
                return outcome;
            }
            span.mark.extra_calls += u32::from(outcome.faulty);
            at = outcome.end + call.backoff * f64::from(1 << attempt.min(3));
            attempt += 1;
        }
    }

    pub fn pod_for(&mut self, endpoint: usize) -> Place {
        let system = &self.simulation.system;
        let service = system.endpoints[endpoint].service;
        Place { service, pod: self.dice.below(system.services[service].pods.len()) }
    }

    /// Records a span as its pod's clock saw it.
    pub fn close(&mut self, mut span: Open, outcome: Outcome) {
        let Simulation { system, traffic, .. } = self.simulation;
        let service = &system.services[span.place.service];
        let offset = service.pods[span.place.pod].clock_offset;
        let read_clock = |at: f64| {
            let nanos = traffic.epoch.saturating_add_signed(((at + offset) * 1e9) as i64);
            nanos - nanos % service.clock_step
        };
        let status = match outcome.reply {
            Reply::Ok | Reply::Wrong => 200,
            Reply::Rejected => 404,
            Reply::Failed => 500,
        };
        span.mark.errors += u32::from(system.detailed && outcome.faulty && status == 500);
        self.records.push(Record {
            id: span.id,
            parent_id: span.parent_id,
            start: read_clock(span.start),
            end: read_clock(outcome.end),
            ended: outcome.end,
            service: span.place.service,
            pod: span.place.pod,
            endpoint: span.endpoint,
            kind: span.kind,
            status,
            mark: span.mark,
        });
    }
}
