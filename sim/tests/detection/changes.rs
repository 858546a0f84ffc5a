//! Deploys become normal; outages do not.

use oddtrace_core::detect::Reason;

use crate::rig::{Rig, Seen, Work, assert_normal, checkout, flagged_share, work};

/// Traces in a minute of [`Rig::warmed_up`].
const MINUTE: usize = 600;

fn with_new_call() -> Work {
    checkout().with("PlaceOrder", |it| it.calls.push(work("loyalty", "AddPoints", 3.0)))
}

fn with_slower_payment() -> Work {
    checkout().with("Charge", |work| work.millis *= 1.3)
}

fn first_minutes(deployed: fn() -> Work) -> Vec<Seen> {
    Rig::warmed_up().run(2 * MINUTE, |_| deployed())
}

#[test]
fn a_deploy_that_adds_a_call_yields_examples() {
    first_minutes(with_new_call)[0].assert_blames(Reason::Structure, "orders");
}

#[test]
fn a_deploy_that_is_30_percent_slower_yields_examples() {
    let seen = first_minutes(with_slower_payment);
    let example = seen.iter().find(|seen| seen.is_flagged()).expect("a flagged trace");
    example.assert_blames(Reason::Latency, "payment");
}

#[test]
fn a_deploy_is_normal_a_quarter_of_an_hour_later() {
    for deployed in [with_new_call, with_slower_payment] {
        let mut rig = Rig::warmed_up();
        rig.run(15 * MINUTE, |_| deployed());
        assert_normal(&rig.run(5 * MINUTE, |_| deployed()));
    }
}

#[track_caller]
fn assert_flagged_to_the_end_and_no_longer(outage: &Work, reason: Reason, service: &str) {
    let mut rig = Rig::warmed_up();
    rig.run(29 * MINUTE, |_| outage.clone());
    let last_minute = rig.run(MINUTE, |_| outage.clone());
    let share = flagged_share(&last_minute);
    assert!(share >= 0.95, "{:.1}% of the last minute flagged", 100.0 * share);
    last_minute[MINUTE - 1].assert_blames(reason, service);
    assert_normal(&rig.run(2 * MINUTE, |_| checkout()));
}

#[test]
fn half_an_hour_of_slowness_is_flagged_to_its_end_and_recovery_is_not() {
    let outage = checkout().with("Charge", |work| work.millis = 400.0);
    assert_flagged_to_the_end_and_no_longer(&outage, Reason::Latency, "payment");
}

#[test]
fn half_an_hour_of_errors_is_flagged_to_its_end_and_recovery_is_not() {
    let outage = checkout().with("Charge", |work| work.error = true);
    assert_flagged_to_the_end_and_no_longer(&outage, Reason::Error, "payment");
}

#[test]
fn half_an_hour_of_skipped_calls_is_flagged_to_its_end_and_recovery_is_not() {
    let outage = checkout().with("PlaceOrder", |work| work.calls.truncate(1));
    assert_flagged_to_the_end_and_no_longer(&outage, Reason::Structure, "orders");
}
