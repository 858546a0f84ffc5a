//! Span names that are full of data.

use std::collections::BTreeSet;

use oddtrace_core::detect::Reason;
use rand::RngExt;
use rand::distr::{Alphanumeric, SampleString};

use crate::rig::{Rig, Rng, Seen, Work, assert_normal, work};

/// Stands in every piece of private data, so that a leak can be searched for.
const PRIVATE: &str = "hush";

/// Five spans, each with a name that was never seen before.
fn request(rng: &mut Rng) -> Work {
    let id: u64 = rng.random();
    let token = Alphanumeric.sample_string(rng, 28);
    let word: String = (0..8).map(|_| rng.random_range('a'..='z')).collect();
    work("web", format!("GET /user/{id:016x}"), 3.0).calling([
        work("auth", format!("GET /session/{PRIVATE}{token}"), 2.0),
        work("mail", format!("notify {word}.{PRIVATE}@example.com"), 4.0),
        work("search", format!("GET /find?q={PRIVATE}{word}&page=2"), 8.0),
        work(
            "users",
            format!("SELECT * FROM users WHERE name = '{PRIVATE} {word}' AND id = {id}"),
            2.0,
        ),
    ])
}

fn leaks(bytes: &[u8]) -> bool {
    bytes.windows(PRIVATE.len()).any(|window| window == PRIVATE.as_bytes())
}

#[test]
fn a_million_names_are_a_few_operations_that_hold_no_private_data() {
    let mut rig = Rig::new(100.0);
    let mut operations = BTreeSet::new();
    let mut sizes = Vec::new();
    for _ in 0..20 {
        let traces = rig.traces(10_000, request);
        let judged = rig.detector.judge(&traces, |_, judged| {
            let nodes = 0..judged.graph().nodes.len();
            (Seen::of(judged), nodes.map(|node| judged.operation(node).to_string()).collect())
        });
        let (seen, names): (Vec<Seen>, Vec<Vec<String>>) = judged.into_iter().unzip();
        assert_normal(&seen);
        operations.extend(names.into_iter().flatten());
        sizes.push(rig.detector.bytes());
    }
    assert!(operations.len() <= 10, "{operations:#?}");
    assert!(!operations.iter().any(|name| leaks(name.as_bytes())), "{operations:#?}");
    assert!(!leaks(&rig.detector.save()));
    assert!(sizes[19] < 2 * sizes[0], "{sizes:?}");
}

#[test]
fn an_explanation_holds_no_private_data() {
    for (call, service) in ["auth", "mail", "search", "users"].into_iter().enumerate() {
        let mut rig = Rig::new(10.0);
        rig.run(3_000, request);
        let seen = rig.run(1, |rng| {
            let mut slow = request(rng);
            slow.calls[call].millis = 3_000.0;
            slow
        });
        let finding = seen[0].assert_blames(Reason::Latency, service);
        assert!(!leaks(format!("{finding:?}").as_bytes()), "{finding:?}");
    }
}
