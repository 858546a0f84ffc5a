//! Traces that differ from each other for everyday reasons.

use oddtrace_core::detect::Reason;
use oddtrace_core::span::Kind;
use rand::RngExt;

use crate::rig::{Rig, Rng, Work, assert_normal, work};

#[test]
fn a_consumer_that_always_outlives_its_request_is_normal() {
    let request = |consumer_millis| {
        let consumer = work("mailer", "process signups", consumer_millis).of(Kind::Consumer);
        let send = work("web", "send signups", 1.0).of(Kind::Producer).calling([consumer]);
        work("web", "POST /signup", 4.0).calling([send])
    };
    let mut rig = Rig::new(10.0);
    let seen = rig.run(5_000, |_| request(500.0));
    assert_normal(&seen);
    assert!(seen.iter().all(|seen| !seen.verdict.partial));
    rig.run_one(request(50_000.0)).assert_blames(Reason::Latency, "mailer");
}

/// A page that may miss its cache, prices each item, and retries a flaky quote.
fn basket(cache_hit: bool, items: usize, failed_quotes: usize) -> Work {
    let cache = work("catalog", "GET", 0.3).of(Kind::Client);
    let database = (!cache_hit).then(|| work("catalog", "SELECT products", 15.0).of(Kind::Client));
    let quote = work("shipping", "Quote", 4.0);
    let mut failed_quote = quote.clone();
    failed_quote.error = true;
    work("web", "GET /basket", 3.0)
        .calling([work("catalog", "List", 1.0).calling([cache]).calling(database)])
        .calling(vec![work("pricing", "Price", 2.0); items])
        .calling(vec![failed_quote; failed_quotes])
        .calling([quote])
}

fn usual_basket(rng: &mut Rng) -> Work {
    let failed_quotes = (0..2).take_while(|_| rng.random_bool(0.08)).count();
    basket(rng.random_bool(0.85), rng.random_range(1..=8), failed_quotes)
}

fn used_to_baskets() -> Rig {
    let mut rig = Rig::new(10.0);
    rig.run(5_000, usual_basket);
    rig
}

#[test]
fn usual_retries_cache_misses_and_fan_out_are_normal() {
    assert_normal(&used_to_baskets().run(5_000, usual_basket));
}

#[test]
fn a_retry_storm_is_flagged() {
    let seen = used_to_baskets().run_one(basket(true, 4, 20));
    let named = seen.finding.as_ref().is_some_and(|it| it.explanation.contains("Quote"));
    assert!(named, "{seen:?}");
}

#[test]
fn a_tenfold_fan_out_is_flagged() {
    let seen = used_to_baskets().run_one(basket(true, 45, 0));
    let finding = seen.assert_blames(Reason::Structure, "web");
    assert!(finding.explanation.contains("Price 45 times"), "{finding:?}");
}
