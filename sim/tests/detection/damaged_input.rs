//! Wrong clocks, repeated spans and broken names leave verdicts as they were.

use crate::rig::{Rig, SECOND, Seen, Sent, SentSpan, assert_normal, checkout};

const TRACES: usize = 4_000;
/// Every this many traces, one is very slow.
const SLOW_EVERY: usize = 1_000;
const YEAR_2200: u64 = 7_258_118_400 * SECOND;

/// The same traffic each time, after `damage` has had each trace with its number.
fn judge_with(damage: impl Fn(usize, &mut Sent)) -> Vec<Seen> {
    let (mut rig, mut count) = (Rig::new(10.0), 0);
    let mut traces = rig.traces(TRACES, |_| {
        count += 1;
        checkout()
            .with("Charge", |it| it.millis *= if count % SLOW_EVERY == 0 { 200.0 } else { 1.0 })
    });
    for (number, trace) in traces.iter_mut().enumerate() {
        damage(number, trace);
    }
    rig.judge(&traces)
}

/// Asserts that the same traces are flagged as with no damage, and the same spans blamed.
#[track_caller]
fn assert_same_verdicts(damage: impl Fn(usize, &mut Sent)) {
    let culprits = |seen: &[Seen]| -> Vec<_> {
        let findings = seen.iter().enumerate();
        findings
            .filter_map(|(number, seen)| Some((number, seen.finding.as_ref()?.span_id)))
            .collect()
    };
    let sound = judge_with(|_, _| {});
    assert_normal(&sound);
    assert!(sound[TRACES - 1].is_flagged(), "the slow trace is missed even with no damage");
    assert_eq!(culprits(&judge_with(damage)), culprits(&sound));
}

fn move_to(span: &mut SentSpan, start: u64) {
    (span.start, span.end) = (start, start + (span.end - span.start));
}

#[test]
fn a_host_whose_clock_is_five_seconds_off_changes_no_verdict() {
    for service in ["web", "orders", "payment"] {
        for offset in [-5 * SECOND as i64, 5 * SECOND as i64] {
            // One of the service's two hosts goes wrong half way through.
            assert_same_verdicts(|number, trace| {
                let wrong = number > TRACES / 2 && number % 2 == 1;
                for span in trace.0.iter_mut().filter(|it| wrong && it.service.name() == service) {
                    move_to(span, span.start.saturating_add_signed(offset));
                }
            });
        }
    }
}

/// Damages one span in every 37th trace, none of which is a slow one.
#[track_caller]
fn assert_harmless(damage: fn(&mut SentSpan)) {
    for name in ["POST /checkout", "PlaceOrder", "HGETALL"] {
        assert_same_verdicts(|number, trace| {
            if number % 37 == 5 {
                damage(trace.span(name));
            }
        });
    }
}

#[test]
fn a_span_that_ends_before_it_starts_changes_no_verdict() {
    assert_harmless(|span| std::mem::swap(&mut span.start, &mut span.end));
}

#[test]
fn a_span_dated_1970_changes_no_verdict() {
    assert_harmless(|span| move_to(span, SECOND));
    assert_harmless(|span| span.start = 0);
}

#[test]
fn a_span_dated_2200_changes_no_verdict() {
    assert_harmless(|span| move_to(span, YEAR_2200));
    assert_harmless(|span| span.end = YEAR_2200);
}

#[test]
fn spans_that_arrive_twice_change_no_score() {
    let resent = judge_with(|number, trace| trace.0.extend_from_within(number % 8..));
    assert!(resent == judge_with(|_, _| {}));
}

#[test]
fn a_name_that_is_not_utf8_changes_no_verdict() {
    assert_same_verdicts(|_, trace| trace.span("Charge").name = b"Char\xff\xfege".into());
}
