//! The simulator does what its settings say, and its truth is true.

use std::collections::{BTreeMap, BTreeSet};

use oddtrace_core::span::{Kind, Trace};
use oddtrace_sim::{Fault, FaultKind, Label, Noise, Shape, SimTrace, Simulation, Traffic};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

/// A minute of the shop with no noise, and with `kind` of fault in one service throughout.
fn quiet_shop(fault: Option<(FaultKind, &str)>) -> Simulation {
    let shop = Simulation::shop(1);
    let faults = fault.map(|(kind, name)| {
        let service = shop.system.services.iter().position(|service| service.name == name);
        Fault::new(kind, service.expect("a service of the shop"), 0.0, 60.0)
    });
    let (traffic, noise) = (Traffic::steady(20.0, 60.0), Noise::default());
    Simulation { traffic, noise, faults: faults.into_iter().collect(), ..shop }
}

/// Each trace under a fault, with the same request in a healthy shop.
fn faulty_and_healthy(kind: FaultKind, service: &str) -> Vec<(SimTrace, SimTrace)> {
    let healthy: BTreeMap<_, _> = quiet_shop(None).traces().map(|it| (it.id, it)).collect();
    let pair = |trace: SimTrace| (trace.clone(), healthy[&trace.id].clone());
    quiet_shop(Some((kind, service))).traces().map(pair).collect()
}

#[test]
fn a_seed_decides_every_byte() {
    let exports = |seed| Simulation::random(seed).exports().take(200).collect::<Vec<_>>();
    assert!(exports(3) == exports(3));
    assert!(exports(3) != exports(4));
}

#[test]
fn random_runs_yield_sound_traces_in_the_order_they_end() {
    for seed in 0..60 {
        let mut last_end = 0.0;
        for trace in Simulation::random(seed).traces().take(1_500) {
            assert!(trace.ended() >= last_end && trace.ended().is_finite(), "seed {seed}");
            last_end = trace.ended();
            let ids: BTreeSet<u64> = trace.spans().map(|span| span.id).collect();
            assert_eq!(ids.len(), trace.records.len());
            assert!(trace.spans().all(|span| span.duration().is_some()), "seed {seed}");
            let tops = trace.spans().filter(|span| !ids.contains(&span.parent_id)).count();
            assert!(tops == 1 || trace.truth.lost_spans > 0, "seed {seed}");
        }
    }
}

#[test]
fn every_service_of_a_random_system_is_called() {
    for seed in 0..50 {
        let system = Simulation::healthy(seed, &Shape::random(seed), 1.0, 1.0).system;
        let visited =
            system.endpoints.iter().zip(system.visits()).filter(|(_, visits)| *visits > 0.0);
        let called: BTreeSet<usize> = visited.map(|(endpoint, _)| endpoint.service).collect();
        assert_eq!(called.len(), system.services.len(), "seed {seed}");
    }
}

#[test]
fn bursts_keep_the_mean_rate_and_gaps_hold_no_spans() {
    let mut simulation = quiet_shop(None);
    simulation.traffic = Traffic { burstiness: 0.7, ..Traffic::steady(50.0, 500.0) };
    simulation.traffic.gaps.push(100.0..200.0);
    let traces: Vec<SimTrace> = simulation.traces().collect();
    assert!((19_000..21_000).contains(&traces.len()), "{}", traces.len());
    assert!(traces.iter().flat_map(|it| &it.records).all(|it| !(100.0..200.0).contains(&it.ended)));
}

#[test]
fn exports_hold_the_spans_of_the_traces_and_leave_within_five_seconds() {
    let simulation = Simulation { traffic: Traffic::steady(300.0, 12.0), ..Simulation::shop(1) };
    let mut unsent = BTreeMap::new();
    for trace in simulation.traces() {
        for (span, record) in trace.spans().zip(&trace.records) {
            let key = (trace.id.to_be_bytes().to_vec(), span.id.to_be_bytes().to_vec());
            unsent.insert(key, ((span.name.to_vec(), span.start, span.end), record.ended));
        }
    }
    let exports: Vec<_> = simulation.exports().collect();
    assert!(exports.is_sorted_by_key(|export| export.at));
    assert_eq!(exports.iter().map(|export| export.spans).max(), Some(512));
    for export in exports {
        let mut request = ExportTraceServiceRequest::decode(&*export.bytes).unwrap();
        for span in request.resource_spans.remove(0).scope_spans.remove(0).spans {
            let (expected, ended) = unsent.remove(&(span.trace_id, span.span_id)).unwrap();
            assert_eq!(
                (span.name.into(), span.start_time_unix_nano, span.end_time_unix_nano),
                expected
            );
            assert!((0.0..=5.0).contains(&(export.at - ended)));
        }
    }
    assert!(unsent.is_empty());
}

#[test]
fn the_stated_delay_is_what_the_request_lost_to_the_fault() {
    for kind in [
        FaultKind::NetworkDelay { seconds: 0.05, jitter: 0.5 },
        FaultKind::NetworkLoss { chance: 0.3 },
        FaultKind::CpuStress { slowdown: 3.0, stall_chance: 0.3, stall: 0.05 },
        FaultKind::MemoryStress { slowdown: 1.5, pause: 0.3 },
        FaultKind::SlowCalls { seconds: 0.1 },
        FaultKind::SlowSpan { factor: 50.0 },
    ] {
        let pairs = faulty_and_healthy(kind, "inventory");
        assert!(pairs.iter().any(|(faulty, _)| faulty.truth.label == Label::Anomalous));
        for (faulty, healthy) in pairs {
            let stated = faulty.truth.effect.map_or(0.0, |effect| effect.delay);
            let lost = faulty.truth.duration - healthy.truth.duration;
            assert!((stated - lost).abs() < 1e-9, "{kind:?}: {stated} against {lost}");
        }
    }
}

#[test]
fn network_delay_shows_in_the_client_spans_to_and_from_the_pod() {
    let delayed =
        quiet_shop(Some((FaultKind::NetworkDelay { seconds: 0.1, jitter: 0.0 }, "checkout")));
    let mut marked = BTreeSet::new();
    for trace in delayed.traces() {
        for (span, _) in trace.spans().zip(&trace.records).filter(|(_, it)| it.mark.added > 0.0) {
            assert!(matches!(span.kind, Kind::Client | Kind::Producer));
            marked.insert(span.service.name().to_owned());
        }
    }
    assert_eq!(Vec::from_iter(marked), ["checkout", "storefront"]);
}

#[test]
fn structural_faults_change_exactly_the_traces_that_they_label() {
    let outline = |trace: &SimTrace| -> Vec<_> {
        trace.records.iter().map(|record| (record.endpoint, record.status)).collect()
    };
    for kind in [
        FaultKind::PodFailure { wait: 0.001 },
        FaultKind::FailedCalls { status: true },
        FaultKind::FailedCalls { status: false },
        FaultKind::IgnoredErrors,
        FaultKind::WrongResult { upstream: false },
        FaultKind::WrongResult { upstream: true },
        FaultKind::NewPath { target: 0 },
        FaultKind::RetryStorm { attempts: 10 },
        FaultKind::FanOut { factor: 10 },
    ] {
        let pairs = faulty_and_healthy(kind, "checkout");
        assert!(pairs.iter().any(|(faulty, _)| faulty.faulty_service() == Some("checkout")));
        for (faulty, healthy) in pairs {
            let changed = outline(&faulty) != outline(&healthy);
            assert_eq!(faulty.truth.label == Label::Anomalous, changed, "{kind:?}");
        }
    }
}

#[test]
fn a_one_off_fault_marks_one_trace() {
    let mut simulation = quiet_shop(Some((FaultKind::SlowSpan { factor: 100.0 }, "payment")));
    simulation.faults[0].once = true;
    assert_eq!(simulation.traces().filter(|trace| trace.truth.label != Label::Normal).count(), 1);
}
