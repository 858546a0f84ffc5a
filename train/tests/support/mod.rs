//! A BERT checkpoint small enough to make in a test.

use std::fs;
use std::path::Path;

use tch::Tensor;

/// Writes two layers of width 16, laid out and named as the real checkpoint is.
pub fn write_tiny_bert(folder: &Path) {
    let (hidden, wide, positions) = (16, 32, 64);
    let letters = ('a'..='z').flat_map(|letter| [letter.to_string(), format!("##{letter}")]);
    let words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "7", "get", "cart", "pay", "##ment"];
    let vocabulary: Vec<_> = words.map(String::from).into_iter().chain(letters).collect();
    fs::write(folder.join("vocab.txt"), vocabulary.join("\n")).unwrap();
    let config = serde_json::json!({
        "hidden_size": hidden, "intermediate_size": wide, "num_attention_heads": 2,
        "num_hidden_layers": 2, "max_position_embeddings": positions, "type_vocab_size": 2,
        "layer_norm_eps": 1e-12, "hidden_act": "gelu",
    });
    fs::write(folder.join("config.json"), config.to_string()).unwrap();

    let mut tensors = Vec::new();
    let mut add = |name: String, shape: &[i64]| {
        let (count, phase) = (shape.iter().product::<i64>(), tensors.len() as i64);
        let values: Vec<_> =
            (0..count).map(|at| ((at * at + 7 * phase) % 101 - 50) as f32 / 64.0).collect();
        tensors.push((format!("bert.{name}"), Tensor::from_slice(&values).view(shape)));
    };
    for (name, rows) in
        [("word", vocabulary.len() as i64), ("position", positions), ("token_type", 2)]
    {
        add(format!("embeddings.{name}_embeddings.weight"), &[rows, hidden]);
    }
    let mut norms = vec!["embeddings".to_owned()];
    for layer in ["encoder.layer.0", "encoder.layer.1"] {
        norms.extend([format!("{layer}.attention.output"), format!("{layer}.output")]);
        for (name, outputs, inputs) in [
            ("attention.self.query", hidden, hidden),
            ("attention.self.key", hidden, hidden),
            ("attention.self.value", hidden, hidden),
            ("attention.output.dense", hidden, hidden),
            ("intermediate.dense", wide, hidden),
            ("output.dense", hidden, wide),
        ] {
            add(format!("{layer}.{name}.weight"), &[outputs, inputs]);
            add(format!("{layer}.{name}.bias"), &[outputs]);
        }
    }
    for norm in norms {
        add(format!("{norm}.LayerNorm.gamma"), &[hidden]);
        add(format!("{norm}.LayerNorm.beta"), &[hidden]);
    }
    Tensor::write_safetensors(&tensors, folder.join("model.safetensors")).unwrap();
}
