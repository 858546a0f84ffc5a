//! Settings.

use std::time::Duration;

use oddtrace_core::config::{Config, FrontEnd};
use serde_json::json;

#[test]
fn keys_with_no_value_take_their_defaults() {
    for keys in [json!(null), json!({}), json!({"keep": null, "wait": {"idle": null}})] {
        assert_eq!(Config::from_value(keys, FrontEnd::Processor), Ok(Config::default()));
    }
}

#[test]
fn durations_are_read_as_go_writes_them() {
    for (text, millis) in [("1m30s", 90_000), ("1.5s", 1500), ("250ms", 250), ("1h0m0s", 3_600_000)]
    {
        let keys = json!({"wait": {"idle": "1000µs", "max": text}});
        let wait = Config::from_value(keys, FrontEnd::Processor).unwrap().wait;
        assert_eq!(
            (wait.idle, wait.max),
            (Duration::from_millis(1), Duration::from_millis(millis))
        );
    }
}

#[test]
fn an_error_names_its_key() {
    let rule = |rule| json!({"rules": [{"name": "a", "when": "true", "ratio": 1}, rule]});
    for (keys, key) in [
        (json!({"min_scor": 0.5}), "min_scor"),
        (json!({"min_score": 1.5}), "min_score"),
        (json!({"min_score": "high"}), "min_score"),
        (json!({"mode": "sample"}), "mode"),
        (json!({"wait": {"idle": 7}}), "wait.idle"),
        (json!({"wait": {"idle": "0s"}}), "wait.idle"),
        (json!({"wait": {"idle": "31s"}}), "wait.idle"),
        (json!({"wait": {"max": "-1s"}}), "wait.max"),
        (json!({"wait": {"max": "25h"}}), "wait.max"),
        (json!({"max_memory_mib": 0}), "max_memory_mib"),
        (json!({"workers": -1}), "workers"),
        (json!({"workers": 100_000}), "workers"),
        (json!({"metadata_keys": ["x-tenant", "X-Tenant"]}), "metadata_keys[1]"),
        (json!({"keep": {"normal_ratio": 2}}), "keep.normal_ratio"),
        (json!({"keep": {"max_per_problem": -1}}), "keep.max_per_problem"),
        (json!({"keep": {"error": true}}), "keep.error"),
        (rule(json!({"name": "a", "when": "true", "ratio": 1})), "rules[1].name"),
        (rule(json!({"when": "true", "ratio": 1})), "rules[1].name"),
        (rule(json!({"name": "b", "ratio": 1})), "rules[1].when"),
        (rule(json!({"name": "b", "when": "true"})), "rules[1]"),
        (rule(json!({"name": "b", "when": "true", "ratio": 0, "mute": true})), "rules[1]"),
        (rule(json!({"name": "b", "when": "true", "ratio": 10})), "rules[1].ratio"),
    ] {
        assert_eq!(Config::from_value(keys, FrontEnd::KeptOnly).unwrap_err().key, key);
    }
}

#[test]
fn a_processor_with_a_policy_must_say_whether_to_apply_it() {
    let check = |keys| Config::from_value(keys, FrontEnd::Processor).map_err(|error| error.key);
    let rules = json!([{"name": "a", "when": "true", "mute": true}]);
    assert_eq!(check(json!({"keep": {"errors": true}})), Err("mode".into()));
    assert_eq!(check(json!({"rules": rules})), Err("mode".into()));
    assert!(check(json!({"rules": rules, "mode": "annotate"})).is_ok());
}
