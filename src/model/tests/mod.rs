mod traces;

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use safetensors::SafeTensors;

use self::traces::{OPERATIONS, Trace, assert_close, traces, tree};
use super::*;
use crate::graph::{NO_PARENT, Node};

/// Small seeded networks and tch's logits for them, which the trainer's parity tests write.
const VECTORS: [&str; 8] = [
    "gat-2x8",
    "gat-4x4-named",
    "gat-2x16",
    "gat-1x32",
    "tdad",
    "lstm",
    "lstm-structure",
    "lstm-latency",
];

fn vector(name: &str, extension: &str) -> Vec<u8> {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("src/model/tests/vectors");
    std::fs::read(folder.join(name).with_extension(extension)).unwrap()
}

fn load(name: &str) -> Model {
    Model::from_bytes(&vector(name, "safetensors")).unwrap()
}

/// Every instruction set that this machine has.
fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let lower = [
        best.as_avx2().map(Level::Avx2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_sse2().map(Level::Sse2),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let lower = [None];
    lower.into_iter().flatten().chain([best]).collect()
}

fn score_together(model: &Model, traces: &[Trace], scratch: &mut Scratch) -> Vec<Scored> {
    let embeddings = OPERATIONS.map(|(service, name)| model.embed(service, name));
    let (mut all, mut ranges, mut scores) = (Trace::default(), Vec::new(), Vec::new());
    for (nodes, features, operations) in traces {
        ranges.push(all.0.len()..all.0.len() + nodes.len());
        all.0.extend(nodes);
        all.1.extend(features);
        all.2.extend(operations);
    }
    let forest = Forest { nodes: &all.0, traces: &ranges };
    model.score(forest, &all.1, |node| &embeddings[all.2[node]], scratch, &mut scores);
    scores
}

fn score(model: &Model, trace: &Trace, scratch: &mut Scratch) -> Scored {
    score_together(model, std::slice::from_ref(trace), scratch)[0]
}

/// A vector's file with one change made.
fn edited(name: &str, edit: impl FnOnce(&mut ModelWriter)) -> Vec<u8> {
    let bytes = vector(name, "safetensors");
    let architecture = ["gat", "tdad", "lstm"].into_iter().find(|it| name.starts_with(it));
    let mut file = ModelWriter::new(architecture.unwrap());
    for (name, view) in SafeTensors::deserialize(&bytes).unwrap().iter() {
        if view.dtype() == safetensors::Dtype::U8 {
            file.json(name, &serde_json::from_slice::<serde_json::Value>(view.data()).unwrap())
                .unwrap();
        } else {
            file.floats(
                name,
                view.shape(),
                &ModelReader::new(&bytes).unwrap().floats(name, view.shape()).unwrap(),
            );
        }
    }
    edit(&mut file);
    file.to_bytes().unwrap()
}

fn refusal(bytes: &[u8]) -> String {
    Model::from_bytes(bytes).unwrap_err().to_string()
}

#[test]
fn every_network_agrees_with_tch_on_every_instruction_set() {
    for level in levels() {
        // One scratch serves all, so that anything stale in it would show.
        let mut scratch = Scratch { level, ..Scratch::default() };
        for name in VECTORS {
            let model = load(name);
            let logits: Vec<f32> = serde_json::from_slice(&vector(name, "json")).unwrap();
            let scores = traces().into_iter().map(|it| score(&model, &it, &mut scratch).score);
            assert_close(&format!("{name} on {level:?}"), scores, &logits);
        }
    }
}

#[test]
fn a_trace_scores_the_same_alone_and_among_others() {
    let mut scratch = Scratch::default();
    for name in VECTORS {
        let (model, traces) = (load(name), traces());
        let alone: Vec<_> = traces.iter().map(|it| score(&model, it, &mut scratch)).collect();
        assert_eq!(score_together(&model, &traces, &mut scratch), alone, "{name}");
    }
}

#[test]
fn the_built_in_model_loads_and_reads_no_names() {
    let model = Model::builtin();
    assert!(model.needs_history() && model.embed("cart", "GetCart").is_empty());
}

#[test]
fn a_huge_chain_or_fan_gets_a_score() {
    for name in ["gat-2x8", "tdad", "lstm"] {
        for trace in [tree(20_000, 1, 1), tree(20_000, 1, 19_999)] {
            let score = score(&load(name), &trace, &mut Scratch::default()).score;
            assert!(score > 0.0 && score < 1.0, "{name}: {score}");
        }
    }
}

#[test]
fn scores_keep_large_logits_apart_and_within_range() {
    let scores = [-1000.0, -999.0, -1.0, 0.0, 1.0, 50.0, 50.01, 1000.0, 1001.0].map(squash);
    assert!(scores.is_sorted_by(|a, b| a < b), "{scores:?}");
    let limits = [f32::NEG_INFINITY, 0.0, f32::INFINITY, f32::NAN];
    assert_eq!(limits.map(squash), [0.0, 0.5, 1.0, 1.0]);
}

#[test]
fn names_are_cleaned_as_in_the_paper() {
    assert_eq!(
        names::words("ts-travel-service", "POST:/api/v1/travelservice/travelPlan/cheapest"),
        "ts travel service post api travelservice travelplan cheapest"
    );
}

#[test]
fn an_unseen_name_gets_the_mean_of_its_pieces() {
    let file = edited("gat-4x4-named", |file| {
        file.json("names.vocabulary", &["[UNK]", "pay", "##ment"]).unwrap();
        file.floats(
            "names.piece_vectors",
            &[3, 16],
            [[7.0; 16], [1.0; 16], [4.0; 16]].as_flattened(),
        );
    });
    let model = Model::from_bytes(&file).unwrap();
    assert_eq!(*model.embed("Payment", "/v2/pay"), [2.0; 16]);
    assert_eq!(*model.embed("支付", "42"), [7.0; 16]);
    assert_eq!(*model.embed("", ""), [7.0; 16]);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let gat = |name, shape: &[usize], value| {
        refusal(&edited("gat-2x8", |file| {
            file.floats(name, shape, &vec![value; shape.iter().product()])
        }))
    };
    let mut newer = vector("gat-2x8", "safetensors");
    let key = b"\"format_version\":\"";
    let at = newer.windows(key.len()).position(|window| window == key).unwrap();
    newer[at + key.len()] = b'2';
    let empty = |architecture| refusal(&ModelWriter::new(architecture).to_bytes().unwrap());
    for (message, cause) in [
        (refusal(b"<html>Not Found</html>"), "not a safetensors file"),
        (refusal(&newer), "`format_version` is \"2\", expected 1"),
        (empty("bert"), "`architecture` is \"bert\""),
        (empty("gat"), "`input.weight` is missing"),
        (
            gat("input.weight", &[16, 31], 0.0),
            "`input.weight` has shape [16, 31], expected [16, 32]",
        ),
        (gat("input.weight", &[20, 32], 0.0), "has 20 rows, not a multiple of 16"),
        (gat("layers.1.target", &[8, 2], 0.0), "has 8 heads of 2"),
        (gat("input.bias", &[16], f32::NAN), "`input.bias` holds NaN"),
        (gat("input.bias", &[16], -1e30), "`input.bias` holds -1e30"),
        (gat("calibration", &[2], -1.0), "positive scale"),
        (gat("layers.3.shift", &[16], 0.0), "`layers.3.shift` is not part of this architecture"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_load_error_names_the_path() {
    for path in ["no/such/model", "Cargo.toml", "src"] {
        let message = Model::load(path.as_ref()).unwrap_err().to_string();
        assert!(message.starts_with(&format!("model file {path}: ")), "{message}");
    }
}

/// Whatever loads must also score.
fn load_and_score(bytes: &[u8]) {
    if let Ok(model) = Model::from_bytes(bytes) {
        let trace = tree(9, 2, 2);
        let scored = score(&model, &trace, &mut Scratch::default());
        assert!((0.0..=1.0).contains(&scored.score));
        assert!(scored.blamed.is_none_or(|blame| blame.node < trace.0.len()));
        assert!(model.embed("never", "seen").iter().all(|value| value.is_finite()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_file_never_panics(
        name in prop::sample::select(&VECTORS[..]),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        cut: prop::sample::Index,
    ) {
        let mut bytes = vector(name, "safetensors");
        prop_assert!(Model::from_bytes(&bytes[..cut.index(bytes.len())]).is_err());
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        load_and_score(&bytes);
    }

    #[test]
    fn a_tensor_of_any_shape_and_size_never_panics(
        name in prop::sample::select(&VECTORS[..]),
        tensor: prop::sample::Index,
        shape in prop::option::of(prop::collection::vec(prop::sample::select(&[0, 1, 2, 16, 32, 64][..]), 0..3)),
        value in prop::sample::select(&[0.0, -1e6, 1e6, 1e-40_f32][..]),
    ) {
        let bytes = vector(name, "safetensors");
        let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
        tensors.sort_by(|a, b| a.0.cmp(&b.0));
        let (tensor, view) = tensor.get(&tensors);
        let shape = shape.unwrap_or_else(|| view.shape().to_vec());
        let values = vec![value; shape.iter().product()];
        load_and_score(&edited(name, |file| file.floats(tensor, &shape, &values)));
    }
}
