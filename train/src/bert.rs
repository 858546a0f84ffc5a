//! BERT's encoder on tch, straight from a checkpoint's safetensors file.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hf_hub::HFClientSync;
use oddtrace_core::model::names::Pieces;
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

pub const DEFAULT: &str = "google-bert/bert-base-uncased";
/// Names encoded at once.
const BATCH: usize = 64;

#[derive(Deserialize)]
struct Config {
    hidden_size: i64,
    intermediate_size: i64,
    num_attention_heads: i64,
    num_hidden_layers: usize,
    max_position_embeddings: i64,
    type_vocab_size: i64,
    layer_norm_eps: f64,
    hidden_act: String,
}

/// A weight and its bias.
type Affine = [Tensor; 2];

struct Layer {
    query_key_value: [Affine; 3],
    attended: Affine,
    attended_norm: Affine,
    intermediate: Affine,
    output: Affine,
    output_norm: Affine,
}

pub struct Bert {
    config: Config,
    pub vocabulary: Vec<String>,
    pub pieces: Pieces,
    /// The ids of `[CLS]` and `[SEP]`.
    brackets: [usize; 2],
    /// One row for each piece, before any context.
    pub piece_embeddings: Tensor,
    /// One row for each position, the first segment's embedding included.
    positions: Tensor,
    embedding_norm: Affine,
    layers: Vec<Layer>,
}

struct Checkpoint(HashMap<String, Tensor>);

impl Checkpoint {
    fn read(path: &Path) -> Result<Self> {
        // The original checkpoints keep TensorFlow's names for a norm's weight and bias.
        let plain = |name: &str| {
            name.trim_start_matches("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        };
        let tensors = Tensor::read_safetensors(path)?.into_iter();
        Ok(Self(tensors.map(|(name, tensor)| (plain(&name), tensor)).collect()))
    }

    fn take(&mut self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let tensor = self.0.remove(name).with_context(|| format!("no tensor `{name}`"))?;
        ensure!(tensor.size() == shape, "`{name}` has shape {:?}, not {shape:?}", tensor.size());
        Ok(tensor.to_kind(Kind::Float))
    }

    fn affine(&mut self, name: &str, shape: &[i64]) -> Result<Affine> {
        let weight = self.take(&format!("{name}.weight"), shape)?;
        Ok([weight, self.take(&format!("{name}.bias"), &shape[..1])?])
    }

    fn layer(&mut self, index: usize, config: &Config) -> Result<Layer> {
        let (hidden, wide) = (config.hidden_size, config.intermediate_size);
        let mut part =
            |name, shape: &[i64]| self.affine(&format!("encoder.layer.{index}.{name}"), shape);
        Ok(Layer {
            query_key_value: [
                part("attention.self.query", &[hidden, hidden])?,
                part("attention.self.key", &[hidden, hidden])?,
                part("attention.self.value", &[hidden, hidden])?,
            ],
            attended: part("attention.output.dense", &[hidden, hidden])?,
            attended_norm: part("attention.output.LayerNorm", &[hidden])?,
            intermediate: part("intermediate.dense", &[wide, hidden])?,
            output: part("output.dense", &[hidden, wide])?,
            output_norm: part("output.LayerNorm", &[hidden])?,
        })
    }
}

/// A file of the checkpoint, from the folder `source` or else from the hub's model of that name.
fn fetch(source: &str, file: &str) -> Result<PathBuf> {
    let folder = Path::new(source);
    if folder.is_dir() {
        let path = folder.join(file);
        ensure!(path.is_file(), "the folder has no {file}");
        return Ok(path);
    }
    ensure!(!source.starts_with(['/', '.']), "no such folder");
    eprintln!("getting {file} of {source}");
    let (owner, name) = hf_hub::split_id(source);
    let download = HFClientSync::new()?.model(owner, name).download_file().filename(file).send();
    download.with_context(|| format!("not a folder, and the hub did not give its {file}"))
}

impl Bert {
    /// Loads a checkpoint from a folder, or by name from the Hugging Face hub.
    pub fn load(source: &str) -> Result<Self> {
        Self::read(source).with_context(|| format!("cannot load the BERT model {source}"))
    }

    fn read(source: &str) -> Result<Self> {
        let config = fs::read(fetch(source, "config.json")?)?;
        let config: Config = serde_json::from_slice(&config).context("in config.json")?;
        let (hidden, heads) = (config.hidden_size, config.num_attention_heads);
        ensure!(config.hidden_act == "gelu", "its activation is {}, not gelu", config.hidden_act);
        ensure!(heads > 0 && hidden % heads == 0, "{heads} heads do not divide {hidden}");
        let vocabulary = fs::read_to_string(fetch(source, "vocab.txt")?)?;
        let vocabulary: Vec<_> = vocabulary.lines().map(str::to_owned).collect();
        let id = |piece: &str| {
            let id = vocabulary.iter().position(|known| known == piece);
            id.with_context(|| format!("vocab.txt lacks {piece}"))
        };
        let mut file = Checkpoint::read(&fetch(source, "model.safetensors")?)?;
        let mut table = |name, rows| {
            file.take(&format!("embeddings.{name}_embeddings.weight"), &[rows, hidden])
        };
        Ok(Self {
            pieces: Pieces::new(&vocabulary)?,
            brackets: [id("[CLS]")?, id("[SEP]")?],
            piece_embeddings: table("word", vocabulary.len() as i64)?,
            positions: table("position", config.max_position_embeddings)?
                + table("token_type", config.type_vocab_size)?.f_get(0)?,
            embedding_norm: file.affine("embeddings.LayerNorm", &[hidden])?,
            layers: (0..config.num_hidden_layers)
                .map(|index| file.layer(index, &config))
                .collect::<Result<_>>()?,
            vocabulary,
            config,
        })
    }

    /// One row for each text: the mean of the last layer over its pieces and their brackets.
    pub fn encode(&self, texts: &[String]) -> Result<Tensor> {
        // Texts of one length are batched, so there is no padding to mask.
        let mut by_length = BTreeMap::<usize, Vec<(i64, Vec<i64>)>>::new();
        for (row, text) in (0..).zip(texts) {
            let [open, close] = self.brackets;
            let ids = [open].into_iter().chain(self.pieces.split(text)).chain([close]);
            let ids: Vec<_> = ids.map(|id| id as i64).collect();
            let fits = ids.len() as i64 <= self.config.max_position_embeddings;
            ensure!(fits, "the name \"{text}\" is longer than this BERT model reads");
            by_length.entry(ids.len()).or_default().push((row, ids));
        }
        let shape = [texts.len() as i64, self.config.hidden_size];
        let vectors = Tensor::zeros(shape, (Kind::Float, Device::Cpu));
        for batch in by_length.values().flat_map(|texts| texts.chunks(BATCH)) {
            let ids: Vec<_> = batch.iter().map(|(_, ids)| ids).collect();
            let means = self.last_layer(&Tensor::from_slice2(&ids)).mean_dim(1, false, None);
            for (at, (row, _)) in (0..).zip(batch) {
                vectors.get(*row).copy_(&means.get(at));
            }
        }
        Ok(vectors)
    }

    fn last_layer(&self, ids: &Tensor) -> Tensor {
        let Config { hidden_size, num_attention_heads: heads, layer_norm_eps, .. } = self.config;
        let linear = |x: &Tensor, [weight, bias]: &Affine| x.linear(weight, Some(bias));
        let norm = |x: Tensor, [weight, bias]: &Affine| {
            x.layer_norm([hidden_size], Some(weight), Some(bias), layer_norm_eps, false)
        };
        let pieces = Tensor::embedding(&self.piece_embeddings, ids, -1, false, false);
        let mut x = norm(pieces + self.positions.narrow(0, 0, ids.size()[1]), &self.embedding_norm);
        for layer in &self.layers {
            let by_head = |affine| linear(&x, affine).unflatten(2, [heads, -1]).transpose(1, 2);
            let [query, key, value] = layer.query_key_value.each_ref().map(by_head);
            let attended = Tensor::scaled_dot_product_attention::<Tensor>(
                &query, &key, &value, None, 0.0, false, None, false,
            );
            let attended = linear(&attended.transpose(1, 2).flatten(2, 3), &layer.attended);
            x = norm(x + attended, &layer.attended_norm);
            let output = linear(&linear(&x, &layer.intermediate).gelu("none"), &layer.output);
            x = norm(x + output, &layer.output_norm);
        }
        x
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nets::floats;

    /// `expected` has the first numbers that Python's `transformers` gives for each text, as
    /// `BertModel(**BertTokenizer(text)).last_hidden_state.mean(1)`.
    fn assert_matches_transformers(source: &str, expected: [(&str, [f32; 4]); 2]) {
        let texts = expected.map(|(text, _)| text.to_owned());
        let vectors = Bert::load(source).unwrap().encode(&texts).unwrap();
        for (row, (text, expected)) in (0..).zip(expected) {
            let vector = floats(&vectors.get(row));
            let close = vector.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5);
            assert!(close, "{text}: {:?}", &vector[..4]);
        }
    }

    #[test]
    fn a_tiny_checkpoint_gives_the_vectors_of_transformers() {
        let folder = tempfile::tempdir().unwrap();
        crate::support::write_tiny_bert(folder.path());
        let expected = [
            ("payment get cart", [-0.22942, 0.13091, 0.0596, 0.18296]),
            ("mail", [-0.21962, 0.13444, 0.06279, 0.18186]),
        ];
        assert_matches_transformers(folder.path().to_str().unwrap(), expected);
    }

    #[test]
    #[ignore = "downloads 440 MB from the Hugging Face hub"]
    fn the_default_checkpoint_gives_the_vectors_of_transformers() {
        let expected = [
            ("cartservice hipstershop getcart", [0.64885, -0.18167, 0.75725, 0.29309]),
            ("ts order service select orders", [0.03974, -0.05464, 0.09497, 0.03564]),
        ];
        assert_matches_transformers(DEFAULT, expected);
    }
}
