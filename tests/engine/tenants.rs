//! Tenants, and what they have learned.

use oddtrace_core::engine::{MAX_TENANTS, Refusal, RestoreError};

use crate::rig::Rig;
use crate::traffic::*;

#[test]
fn tenants_that_send_the_same_trace_id_share_nothing() {
    let mut rig = Rig::annotating().warm_up();
    let request = request(slow_checkout(1, rig.now));
    rig.offer(b"", &request, &[]).unwrap();
    rig.offer(b"newcomer", &request, &[]).unwrap();
    rig.settle();
    rig.offer(b"third", &request, &[]).unwrap();
    rig.settle();
    let of = |tenant: &[u8]| -> Vec<_> {
        rig.sent.iter().filter(|s| s.tenant == tenant).map(|s| s.stamp("detected")).collect()
    };
    assert_eq!(of(b""), vec![Some("true".to_owned()); 3]);
    assert_eq!([of(b"newcomer"), of(b"third")], [[None, None, None], [None, None, None]]);
    assert_eq!(rig.metric("spans_late", &[]), 0);
}

#[test]
fn namespaces_and_environments_have_their_own_baselines() {
    for (key, is_known) in [
        ("host.name", true),
        ("service.namespace", false),
        ("deployment.environment.name", false),
        ("deployment.environment", false),
    ] {
        let mut rig = Rig::annotating().warm_up();
        let resource = vec![text("service.name", "shop"), text(key, "staging")];
        rig.offer(b"", &request_from(resource, slow_checkout(1, rig.now)), &[]).unwrap();
        rig.settle();
        assert_eq!(rig.trace(1)[0].has("reason", "latency"), is_known, "{key}");
    }
}

#[test]
fn tenants_past_the_limit_are_refused_until_one_has_long_been_silent() {
    let (mut rig, request) = (Rig::annotating(), request(checkout(1, 0)));
    for tenant in 0..MAX_TENANTS {
        rig.offer(&tenant.to_le_bytes(), &request, &[]).unwrap();
    }
    rig.settle();
    assert_eq!(rig.offer(b"one more", &request, &[]), Err(Refusal::TooManyTenants));
    rig.wait(600 * SECOND);
    rig.offer(b"one more", &request, &[]).unwrap();
    rig.settle();
    assert_eq!(rig.sent.last().unwrap().tenant, b"one more");
    assert_eq!(rig.metric("tenants", &[]), MAX_TENANTS as u64);
}

#[test]
fn a_restored_engine_needs_no_warm_up() {
    let mut old = Rig::annotating().warm_up();
    let mut new = Rig::annotating();
    new.engine.restore(&old.engine.save()).unwrap();
    assert!(new.engine.stats().sum("warm_up", &[]) > 0.9);
    let trace = slow_checkout(1, old.now);
    for rig in [&mut old, &mut new] {
        rig.push(trace.clone());
        rig.settle();
    }
    assert!(new.trace(1)[0].has("detected", "true"));
    assert_eq!(new.trace(1)[0].stamp("score"), old.trace(1)[0].stamp("score"));
    assert!(matches!(new.engine.restore(&old.engine.save()), Err(RestoreError::TooLate)));
}

#[test]
fn damaged_state_is_refused_and_leaves_the_engine_usable() {
    let saved = Rig::annotating().warm_up().engine.save();
    let engine = Rig::annotating().engine;
    for at in 0..saved.len() {
        let mut flipped = saved.clone();
        flipped[at] ^= 4;
        assert!(engine.restore(&flipped).is_err() && engine.restore(&saved[..at]).is_err());
    }
    let next_version = [&saved[..8], &[2], &saved[9..]].concat();
    assert!(matches!(engine.restore(&next_version), Err(RestoreError::Version(2))));
    engine.restore(&saved).unwrap();
}
