//! What happens when scoring panics.

use oddtrace_core::config::FrontEnd;
use serde_json::json;

use crate::rig::Rig;
use crate::traffic::*;

/// Decides what is pending, with a panic on the worker that scores it.
fn decide_with_a_panic(rig: &mut Rig) {
    rig.now += 8 * SECOND;
    rig.engine.collect(rig.now);
    rig.engine.decide(rig.now, &|_, _| panic!("the model broke"), &mut |_, ()| ());
    rig.wait(0);
}

#[test]
fn annotate_passes_traces_on_unscored_and_then_recovers() {
    let mut rig = Rig::annotating().warm_up();
    rig.push(checkout(1, rig.now));
    decide_with_a_panic(&mut rig);
    assert_eq!(rig.sent.iter().filter(|sent| sent.stamp("score").is_none()).count(), 3);
    let stats = rig.engine.stats();
    assert_eq!((stats.scoring_failures, stats.last_failure.as_str()), (1, "the model broke"));

    rig.push(slow_checkout(2, rig.now));
    rig.settle();
    assert!(rig.trace(2)[0].has("detected", "true"));
}

#[test]
fn sampling_falls_back_to_rules_and_keep() {
    let rules = json!([{"name": "vip", "when": "x", "ratio": 1}]);
    let mut rig =
        Rig::new(FrontEnd::KeptOnly, json!({"rules": rules, "keep": {"normal_ratio": 0}}));
    rig.push(checkout(1, 0));
    rig.push(checkout(2, 0));
    rig.push(failed_checkout(3, 0, "query"));
    rig.offer(b"", &request(checkout(4, 0)), &[1, 0, 0]).unwrap();
    decide_with_a_panic(&mut rig);
    let kept_by: Vec<_> = rig.roots().filter_map(|root| root.stamp("kept_by")).collect();
    assert_eq!(kept_by, ["minimum", "error", "rule:vip"]);
}
