//! A trace as the trainer keeps it: what the detector showed the model.

use oddtrace_core::graph::{Forest, Node};
use oddtrace_core::model::{FEATURES, Model, Scored, Scratch};

/// A service and one of its operations, with ids folded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation {
    pub service: String,
    pub name: String,
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub nodes: Vec<Node>,
    /// One row a node; empty when the model reads none, or there was too little history.
    pub features: Vec<[f32; FEATURES]>,
    /// For each node, an index into a list of [`Operation`]s; empty when names are not read.
    pub operations: Vec<usize>,
}

/// A model as the Collector runs it, with each operation embedded once.
pub struct Served {
    pub model: Model,
    pub embeddings: Vec<Box<[f32]>>,
}

impl Served {
    pub fn new(file: &[u8], operations: &[Operation]) -> anyhow::Result<Self> {
        let model = Model::from_bytes(file)?;
        let embeddings = operations.iter().map(|op| model.embed(&op.service, &op.name)).collect();
        Ok(Self { model, embeddings })
    }

    pub fn score(&self, samples: &[&Sample]) -> Vec<Scored> {
        let (mut scratch, mut scores) = (Scratch::default(), Vec::with_capacity(samples.len()));
        for sample in samples {
            if self.model.needs_history() && sample.features.is_empty() {
                scores.push(Scored { score: 0.0, blamed: None });
                continue;
            }
            let embedding = |node: usize| &*self.embeddings[sample.operations[node]];
            let whole = 0..sample.nodes.len();
            let forest = Forest { nodes: &sample.nodes, traces: std::slice::from_ref(&whole) };
            self.model.score(forest, &sample.features, embedding, &mut scratch, &mut scores);
        }
        scores
    }
}
