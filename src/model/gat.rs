//! The built-in architecture: residual graph attention over features relative to the baselines.

use super::attention::{Attention, Wiring};
use super::dense::{Activation, Dense};
use super::file::{ModelError, ModelReader};
use super::names::{self, Names};
use super::readout::{Pooling, Readout};
use super::{FEATURES, Scratch};
use crate::graph::Forest;

pub(super) struct Gat {
    /// Only a fine-tuned model reads names.
    pub names: Option<Names>,
    input: Dense,
    layers: Vec<(Dense, Attention)>,
    readout: Readout,
    /// Scale and bias on the logit, which put the model's threshold at zero.
    calibration: [f32; 2],
}

impl Gat {
    pub fn read(file: &mut ModelReader<'_>) -> Result<Self, ModelError> {
        let width = Dense::width_of(file, "input")?;
        let input = Dense::read(file, "input", FEATURES, width)?;
        let names = Names::present(file).then(|| Names::read(file, width)).transpose()?;
        let mut layers = Vec::new();
        for name in super::layer_names(file) {
            let messages = Dense::read_unbiased(file, &name, width, width)?;
            layers.push((messages, Attention::read(file, &name, width, Wiring::Residual)?));
        }
        let readout = Readout::read(file, width, Pooling::MeanAndMax)?;
        let calibration = file.floats("calibration", &[2])?;
        if calibration[0] <= 0.0 {
            return Err(ModelError::tensor("calibration", "must start with a positive scale"));
        }
        Ok(Self { names, input, layers, readout, calibration: [calibration[0], calibration[1]] })
    }

    pub fn logits<'a>(
        &self,
        forest: Forest<'_>,
        features: &[[f32; FEATURES]],
        embedding: impl Fn(usize) -> &'a [f32],
        scratch: &mut Scratch,
    ) -> impl Iterator<Item = f32> {
        let Scratch { level, buffers: [rows, messages, work, _], parents, .. } = scratch;
        forest.list_parents(parents);
        let features = features.as_flattened().as_chunks().0;
        let rows = self.input.apply(*level, features, Activation::Relu, rows);
        if self.names.is_some() {
            for (node, row) in rows.chunks_exact_mut(self.input.output_blocks()).enumerate() {
                names::add(row, embedding(node));
            }
        }
        for (dense, attention) in &self.layers {
            let messages = dense.apply(*level, rows, Activation::Identity, messages);
            attention.apply(*level, parents, messages, rows, work);
        }
        let [scale, bias] = self.calibration;
        let logits = self.readout.logits(*level, rows, forest.traces, [messages, work]);
        logits.map(move |logit| logit * scale + bias)
    }
}
