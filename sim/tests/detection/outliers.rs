//! A single odd trace among many ordinary ones.

use oddtrace_core::detect::Reason;

use crate::rig::{Rig, assert_normal, checkout, work};

#[test]
fn a_trace_a_hundred_times_slower_is_flagged_at_its_slow_span() {
    for (service, name) in [("web", "POST /checkout"), ("cart", "HGETALL"), ("payment", "Charge")] {
        let mut rig = Rig::new(10.0);
        assert_normal(&rig.run(5_000, |_| checkout()));
        let mut slow = rig.traces(1, |_| checkout().with(name, |work| work.millis = 4_500.0));
        let seen = rig.judge(&slow).remove(0);
        assert_eq!(seen.assert_blames(Reason::Latency, service).span_id, slow[0].span(name).id);
        assert_normal(&rig.run(500, |_| checkout()));
    }
}

#[test]
fn one_new_path_in_a_hundred_thousand_traces_is_flagged_and_named() {
    let mut rig = Rig::new(100.0);
    for _ in 0..10 {
        assert_normal(&rig.run(10_000, |_| checkout()));
    }
    let detour = checkout().with("Charge", |it| it.calls.push(work("fraud", "ManualReview", 1.0)));
    let seen = rig.run_one(detour);
    let finding = seen.assert_blames(Reason::Structure, "payment");
    assert!(finding.explanation.contains("ManualReview"), "{finding:?}");
}

#[test]
fn a_call_that_is_always_made_is_missed_and_named() {
    let unpaid = checkout().with("PlaceOrder", |work| drop(work.calls.remove(1)));
    let seen = Rig::warmed_up().run_one(unpaid);
    let finding = seen.assert_blames(Reason::Structure, "orders");
    assert!(finding.explanation.contains("Charge"), "{finding:?}");
}
