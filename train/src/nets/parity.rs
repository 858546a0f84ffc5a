//! Holds each tch network to its SIMD twin, and writes the vectors with which the core library
//! checks every instruction set. `ODDTRACE_WRITE_VECTORS=1` rewrites them.

#[path = "../../../src/model/tests/traces.rs"]
mod traces;

use std::fs;
use std::path::Path;

use oddtrace_core::graph::{NO_PARENT, Node};
use oddtrace_core::model::FEATURES;
use tch::nn::VarStore;

use self::traces::{OPERATIONS, assert_close, traces};
use super::gat::{Gat, Shape};
use super::lstm::{Bounds, Halves, Lstm};
use super::tdad::Tdad;
use super::{Classifier, floats};
use crate::bert::Bert;
use crate::fit;
use crate::lstm::Encoder;
use crate::names::Names;
use crate::sample::{Operation, Sample, Served};

fn operations() -> [Operation; OPERATIONS.len()] {
    OPERATIONS.map(|(service, name)| Operation { service: service.into(), name: name.into() })
}

fn with_samples(test: impl FnOnce(&[&Sample], &Names)) {
    let _torch = fit::seed_alone(0);
    let sample = |(nodes, features, operations)| Sample { nodes, features, operations };
    let samples: Vec<_> = traces().into_iter().map(sample).collect();
    let samples: Vec<_> = samples.iter().collect();
    let folder = tempfile::tempdir().unwrap();
    crate::support::write_tiny_bert(folder.path());
    let bert = Bert::load(folder.path().to_str().unwrap()).unwrap();
    test(&samples, &Names::new(&bert, &operations(), &samples).unwrap());
}

/// Moves every variable off its first value, which for many is a zero that would hide a slip.
fn stir(store: &VarStore, amount: f64) {
    let mut variables: Vec<_> = store.variables().into_iter().collect();
    variables.sort_by(|a, b| a.0.cmp(&b.0));
    let _no_grad = tch::no_grad_guard();
    for (_, mut variable) in variables {
        variable += (variable.rand_like() - 0.5) * amount;
    }
}

fn check(name: &str, file: &[u8], samples: &[&Sample], logits: &[f32]) {
    let scores = Served::new(file, &operations()).unwrap().score(samples);
    assert_close(name, scores.iter().map(|scored| scored.score), logits);
    if std::env::var_os("ODDTRACE_WRITE_VECTORS").is_some() {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../src/model/tests/vectors").join(name);
        fs::write(path.with_extension("safetensors"), file).unwrap();
        fs::write(path.with_extension("json"), serde_json::to_string(logits).unwrap() + "\n")
            .unwrap();
    }
}

#[test]
fn gat_matches_its_twin_for_every_head_width() {
    with_samples(|samples, names| {
        for (name, width, heads, layers, named) in [
            ("gat-2x8", 16, 2, 2, false),
            ("gat-4x4-named", 16, 4, 1, true),
            ("gat-2x16", 32, 2, 3, false),
            ("gat-1x32", 32, 1, 1, false),
        ] {
            let gat = Gat::new(Shape { width, heads, layers, hidden: 16 });
            let gat = if named { gat.with_names(names) } else { gat };
            stir(&gat.store, 0.3);
            check(name, &gat.export().unwrap(), samples, &gat.predict(samples));
        }
    });
}

#[test]
fn two_networks_side_by_side_give_the_sum_of_their_logits() {
    with_samples(|samples, names| {
        let first = Gat::new(Shape { width: 16, heads: 2, layers: 2, hidden: 32 });
        let second = first.blank().with_names(names);
        assert!(second.predict(samples).iter().all(|&logit| logit == 0.0));
        stir(&first.store, 0.3);
        stir(&second.store, 0.3);
        let sums = first.logits(samples, false) + second.logits(samples, false);
        let joined = Served::new(&first.beside(&second).export().unwrap(), &operations()).unwrap();
        assert_close("joined", joined.score(samples).iter().map(|it| it.score), &floats(&sums));
    });
}

#[test]
fn a_gat_read_from_its_file_exports_the_same_file() {
    let _torch = fit::seed_alone(0);
    let file = oddtrace_core::model::BUILTIN;
    assert!(Gat::read(file).unwrap().export().unwrap() == file);
}

#[test]
fn tdad_matches_its_twin() {
    with_samples(|samples, names| {
        let tdad = Tdad::new(names, 3, 16);
        stir(&tdad.store, 0.2);
        for _ in 0..30 {
            let _moves_the_batch_norms = tdad.logits(samples, true);
        }
        check("tdad", &tdad.export(|_| true).unwrap(), samples, &tdad.predict(samples));
    });
}

#[test]
fn lstm_matches_its_twin_with_either_half_or_both() {
    with_samples(|samples, _| {
        let encoder = Encoder::new(samples, &operations());
        let sequences: Vec<_> = samples.iter().map(|sample| encoder.encode(sample)).collect();
        for (name, halves, floor) in [
            ("lstm", Halves::Both, -2.0),
            ("lstm-structure", Halves::Structure, -9.0),
            ("lstm-latency", Halves::Latency, 0.0),
        ] {
            let lstm = Lstm::new(encoder.labels.len(), halves, 16);
            stir(&lstm.store, 0.6);
            let deviations =
                (0..encoder.labels.len() + 2).map(|it| 0.3 + it as f32 / 50.0).collect();
            let bounds =
                Bounds { top_k: 3, floor, scaling: encoder.scaling, deviations, bound: 0.5 };
            let forecast = lstm.forecast(&sequences, false);
            let margin = |(at, sequence): (i64, &Vec<super::lstm::Step>)| {
                let log_probabilities = forecast.logits.select(1, at).log_softmax(1, None);
                let structure = (0..=sequence.len() as i64).map(|step| {
                    let mut rivals = floats(&log_probabilities.get(step));
                    let own = rivals.remove(forecast.labels.int64_value(&[step, at]) as usize);
                    rivals.sort_by(|a, b| b.total_cmp(a));
                    rivals[bounds.top_k - 1].max(floor) - own
                });
                let errors = sequence.iter().zip(floats(&forecast.errors.select(1, at)));
                let latency = (errors.filter(|(step, _)| step.timed)).map(|(step, error)| {
                    error.abs() / bounds.deviations[step.label] - bounds.bound
                });
                let structure = structure.filter(|_| halves != Halves::Latency);
                structure
                    .chain(latency.filter(|_| halves != Halves::Structure))
                    .fold(f32::MIN, f32::max)
            };
            let margins: Vec<_> = (0..).zip(&sequences).map(margin).collect();
            check(name, &lstm.export(&encoder.labels, &bounds).unwrap(), samples, &margins);
        }
    });
}

#[test]
fn the_pieces_of_a_name_come_close_to_the_name() {
    with_samples(|_, names| {
        let file = Tdad::new(names, 1, 16).export(|_| true).unwrap();
        let model = Served::new(&file, &[]).unwrap().model;
        let distance =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        for (service, name) in OPERATIONS {
            // The same words in another order are a name that the model does not know.
            let unseen = model.embed(name, service);
            let from =
                |(service, name): &(&str, &str)| distance(&unseen, &model.embed(service, name));
            let nearest = OPERATIONS.iter().min_by(|a, b| from(a).total_cmp(&from(b))).unwrap();
            assert_eq!(nearest, &(service, name));
            assert!(from(nearest) > 0.0);
        }
    });
}
