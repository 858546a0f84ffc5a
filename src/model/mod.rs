//! The networks that score a trace, as SIMD forward passes with no libtorch.
//!
//! Each has a twin in the trainer, and parity tests hold the two together.

mod attention;
mod dense;
mod file;
mod gat;
mod lanes;
pub mod lstm;
pub mod names;
mod readout;
mod recurrent;
pub mod tdad;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use fearless_simd::Level;

pub use self::attention::LEAK;
pub use self::file::{ModelError, ModelReader, ModelWriter};
use self::gat::Gat;
use self::lanes::Block;
pub use self::lanes::LANES;
use self::lstm::Lstm;
use self::tdad::Tdad;
use crate::graph::Forest;

/// Numbers that describe one span to the `gat` architecture.
pub const FEATURES: usize = 32;

/// The file of the built-in model, which is trained on simulated traffic alone.
pub const BUILTIN: &[u8] = include_bytes!("../../models/builtin.safetensors");

/// A trained network, checked and laid out for scoring.
pub struct Model(Network);

enum Network {
    Gat(Gat),
    Tdad(Tdad),
    Lstm(Lstm),
}

/// A model's opinion of one trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored {
    /// From 0 to 1; the model's own threshold is 0.5.
    pub score: f32,
    /// The offending span, from a model that names one.
    pub blamed: Option<Blame>,
}

/// The span that a model objects to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blame {
    /// An index into the graph's nodes.
    pub node: usize,
    /// What was unexpected about it.
    pub surprise: Surprise,
}

/// What a model did not expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surprise {
    /// The span's place in the trace.
    Structure,
    /// The span's duration.
    Latency,
}

/// One thread's working memory. It grows to fit the largest forest, then scoring allocates nothing.
pub struct Scratch {
    level: Level,
    buffers: [Vec<Block>; 4],
    order: Vec<usize>,
    parents: Vec<u32>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            level: Level::new(),
            buffers: Default::default(),
            order: Vec::new(),
            parents: Vec::new(),
        }
    }
}

impl Model {
    /// The model that ships inside the library.
    pub fn builtin() -> Arc<Self> {
        Arc::new(Self::from_bytes(BUILTIN).expect("a test loads the embedded model"))
    }

    /// Reads a model file. Errors name the path.
    pub fn load(path: &Path) -> Result<Self, ModelError> {
        let in_file = |cause| ModelError::File { path: path.to_owned(), cause };
        let bytes = std::fs::read(path).map_err(|error| in_file(error.into()))?;
        Self::from_bytes(&bytes).map_err(|error| in_file(error.into()))
    }

    /// Reads the bytes of a model file, checking every shape and value.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        let mut file = ModelReader::new(bytes)?;
        let network = match file.architecture() {
            Some("gat") => Network::Gat(Gat::read(&mut file)?),
            Some("tdad") => Network::Tdad(Tdad::read(&mut file)?),
            Some("lstm") => Network::Lstm(Lstm::read(&mut file)?),
            other => return Err(ModelError::architecture(other)),
        };
        file.finish()?;
        Ok(Self(network))
    }

    /// What the model makes of an operation's name; empty if it reads no names.
    /// Call it once for each operation and keep the result for [`Model::score`].
    pub fn embed(&self, service: &str, operation: &str) -> Box<[f32]> {
        match &self.0 {
            Network::Gat(Gat { names: None, .. }) => Box::default(),
            Network::Gat(Gat { names: Some(names), .. }) | Network::Tdad(Tdad { names, .. }) => {
                names.embed(service, operation)
            }
            Network::Lstm(lstm) => lstm.embed(service, operation),
        }
    }

    /// Whether the model reads the features, which mean little until baselines are learned.
    pub fn needs_history(&self) -> bool {
        matches!(self.0, Network::Gat(_))
    }

    /// Appends each trace's score to `scores`, in time linear in the spans. `features` has a row for
    /// each node, and `embedding` gives what [`Model::embed`] returned for a node's operation. A
    /// trace's score does not depend on the others.
    pub fn score<'a>(
        &self,
        forest: Forest<'_>,
        features: &[[f32; FEATURES]],
        embedding: impl Fn(usize) -> &'a [f32],
        scratch: &mut Scratch,
        scores: &mut Vec<Scored>,
    ) {
        let scored = |logit| Scored { score: squash(logit), blamed: None };
        match &self.0 {
            Network::Gat(gat) => {
                scores.extend(gat.logits(forest, features, embedding, scratch).map(scored));
            }
            Network::Tdad(tdad) => {
                scores.extend(tdad.logits(forest, embedding, scratch).map(scored))
            }
            Network::Lstm(lstm) => scores.extend(forest.traces.iter().map(|trace| {
                let embedding = |node| embedding(trace.start + node);
                let (margin, blame) = lstm.judge(&forest.nodes[trace.clone()], embedding, scratch);
                Scored { blamed: Some(blame), ..scored(margin) }
            })),
        }
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Model").finish_non_exhaustive()
    }
}

/// The score of a logit: a sigmoid with the logistic's slope at zero, but with slow tails.
///
/// The logistic is 1.0 in `f32` from a logit of 17, which would tie all the worst traces.
/// A logit that overflowed scores 1, so that the trace is kept and seen.
pub fn squash(logit: f32) -> f32 {
    let logit = f64::from(logit);
    let tail = 1.0 / (2.0 + logit.abs());
    if logit < 0.0 { tail as f32 } else { (1.0 - tail).min(1.0) as f32 }
}

/// A time as `tdad` and `lstm` read it: logarithmic from a tenth of a millisecond up.
pub fn log_time(nanoseconds: u64) -> f32 {
    const UNIT_NS: f32 = 100_000.0;
    (1.0 + nanoseconds as f32 / UNIT_NS).ln()
}

/// `layers.0`, `layers.1` and so on, for as many as the file holds.
fn layer_names(file: &ModelReader<'_>) -> Vec<String> {
    let names = (0..).map(|index| format!("layers.{index}"));
    names.take_while(|name| file.has(&format!("{name}.target"))).collect()
}
