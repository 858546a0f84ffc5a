//! One attempt at a call: the way to the callee and back.

use oddtrace_core::span::Kind;

use super::Place;
use super::request::{Open, Outcome, Reply, Request};
use super::strike::RETRANSMIT;
use crate::{Call, FaultKind, Mark, Role, Timing};

impl Request<'_> {
    /// Makes one attempt from the span `caller`. A `doomed` one fails, by a fault.
    pub fn attempt(&mut self, caller: &mut Open, call: &Call, at: f64, doomed: bool) -> Outcome {
        let system = &self.simulation.system;
        let role = system.endpoints[call.target].role;
        let kind = match role {
            Role::Internal => Kind::Internal,
            Role::Consumer { .. } => Kind::Producer,
            Role::Http | Role::Grpc | Role::Query => Kind::Client,
        };
        let mut span = self.open(caller, caller.place, call.target, kind, at);
        let has_span = system.services[caller.place.service].client_spans
            || matches!(role, Role::Internal | Role::Query);
        // With no client span, the callee hangs from the caller, whose self time takes the delays.
        let sender = if has_span { &mut span } else { caller };
        let outcome = match role {
            _ if doomed => self.refuse(sender, call.target, at, has_span),
            Role::Internal => return self.serve(span),
            Role::Query => return self.query(span),
            Role::Consumer { lag } => self.publish(sender, call.target, &lag, at),
            Role::Http | Role::Grpc => self.exchange(sender, call, at),
        };
        if has_span {
            self.close(span, outcome);
        }
        outcome
    }

    fn open(
        &mut self,
        parent: &Open,
        place: Place,
        endpoint: usize,
        kind: Kind,
        start: f64,
    ) -> Open {
        let (id, depth, mark) = (self.dice.id(), parent.depth + 1, Mark::default());
        Open { id, parent_id: parent.id, place, endpoint, kind, start, depth, mark }
    }

    /// A failure at the callee's door, which has a span there if the caller has none.
    fn refuse(&mut self, sender: &Open, target: usize, at: f64, has_span: bool) -> Outcome {
        let end = at + 2.0 * self.simulation.system.network.draw(&mut self.dice, 0.0);
        let outcome = Outcome { end, delay: 0.0, reply: Reply::Failed, faulty: true };
        if !has_span {
            let place = self.pod_for(target);
            let span = self.open(sender, place, target, Kind::Server, at);
            self.close(span, outcome);
        }
        outcome
    }

    /// The database sends no spans, so the round trip is part of the query's own time.
    fn query(&mut self, mut span: Open) -> Outcome {
        let Open { place, endpoint, start, .. } = span;
        let query = &self.simulation.system.endpoints[endpoint];
        let work = self.work_time(place, &query.work, start);
        let travel = self.simulation.system.network.draw(&mut self.dice, 0.0);
        let mut delay = self.egress_delay(place, endpoint) + self.blockage(place, endpoint, work);
        let answered = start + travel + work + delay;
        let starved = self.starvation(place, endpoint, answered, 0.0);
        delay += starved;
        span.mark.added += delay;
        let failed = self.dice.chance(query.error_chance);
        self.background_error |= failed;
        let outcome = Outcome {
            end: answered + starved + self.pause(place, answered, 0.0),
            delay,
            reply: if failed { Reply::Failed } else { Reply::Ok },
            faulty: false,
        };
        self.close(span, outcome);
        outcome
    }

    fn publish(&mut self, sender: &mut Open, target: usize, lag: &Timing, at: f64) -> Outcome {
        let delay = self.egress_delay(sender.place, target);
        sender.mark.added += delay;
        let end = at + delay + self.simulation.system.network.draw(&mut self.dice, 0.0);
        let place = self.pod_for(target);
        if self.time_to_find_dead(place, target).is_some() {
            sender.mark.missing_calls += 1;
        } else {
            let start = end + lag.draw(&mut self.dice, self.conditions.log_load);
            let span = self.open(sender, place, target, Kind::Consumer, start);
            self.serve(span);
        }
        Outcome { delay, ..Outcome::ok(end) }
    }

    /// A request to another service, and its reply.
    fn exchange(&mut self, sender: &mut Open, call: &Call, at: f64) -> Outcome {
        let (client, server) = (sender.place, self.pod_for(call.target));
        if let Some(wait) = self.time_to_find_dead(server, call.target) {
            let wait = wait.min(call.timeout);
            sender.mark.missing_calls += 1;
            sender.mark.added += wait;
            return Outcome { end: at + wait, delay: wait, reply: Reply::Failed, faulty: true };
        }
        let mut there = Outcome::ok(at);
        if self.dice.chance(self.simulation.system.services[client.service].reconnect_chance) {
            self.travel(client, server, call.target, &mut there);
            self.travel(server, client, call.target, &mut there);
        }
        self.travel(client, server, call.target, &mut there);
        let span = self.open(sender, server, call.target, Kind::Server, there.end);
        let served = self.serve(span);
        let mut back = Outcome { delay: there.delay, ..served };
        self.travel(server, client, call.target, &mut back);
        sender.mark.added += back.delay.min(call.timeout);
        back.delay += served.delay;

        let late_by = back.end - at - call.timeout;
        if late_by > 0.0 {
            let faulty = back.delay > late_by;
            self.background_error |= !faulty;
            let delay = (back.delay - late_by).max(0.0);
            return Outcome { end: at + call.timeout, delay, reply: Reply::Failed, faulty };
        }
        back
    }

    /// Carries a message between pods, until the receiver has woken up to it.
    fn travel(&mut self, from: Place, to: Place, endpoint: usize, message: &mut Outcome) {
        let wire = self.simulation.system.network.draw(&mut self.dice, self.conditions.log_load);
        let held = self.egress_delay(from, endpoint);
        let lost = self.dice.chance(self.simulation.noise.retransmit_chance);
        let resent = if lost { RETRANSMIT } else { 0.0 };
        self.paused += resent;
        let arrived = message.end + wire + held + resent;
        // Much of a hop inside a cluster is the receiver's own protocol work.
        let starved = self.starvation(to, endpoint, arrived, wire / 2.0);
        message.end = arrived + starved + self.pause(to, arrived, 0.0);
        message.delay += held + starved;
    }

    fn time_to_find_dead(&mut self, place: Place, endpoint: usize) -> Option<f64> {
        self.strike(place, endpoint, |request, kind| match kind {
            FaultKind::PodFailure { wait } => Some(wait * request.fault_dice.between(1.0, 1.1)),
            _ => None,
        })
    }
}
