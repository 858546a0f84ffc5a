//! The tch twins of the networks in `oddtrace_core::model`, and their export.
//!
//! The graph networks hold one span a column, so that libtorch's inner loops run along the many
//! spans of a batch and not along the few numbers of one span.

mod attention;
mod forest;
pub mod gat;
pub mod lstm;
#[cfg(test)]
mod parity;
pub mod tdad;

use oddtrace_core::model::ModelWriter;
use tch::nn::{self, Init, Module};
use tch::{Kind, Tensor};

use crate::sample::Sample;

/// A network that gives each trace one logit, positive for an anomaly.
pub trait Classifier {
    fn logits(&self, samples: &[&Sample], training: bool) -> Tensor;

    /// The logits of any number of traces, without gradients.
    fn predict(&self, samples: &[&Sample]) -> Vec<f32> {
        /// Small enough for a batch's activations to stay in the cache.
        const BATCH: usize = 128;
        let _no_grad = tch::no_grad_guard();
        samples.chunks(BATCH).flat_map(|batch| floats(&self.logits(batch, false))).collect()
    }
}

/// A tensor's numbers, in row-major order.
pub fn floats(tensor: &Tensor) -> Vec<f32> {
    let mut values = vec![0.0; tensor.numel()];
    tensor.detach().to_kind(Kind::Float).contiguous().copy_data(&mut values, tensor.numel());
    values
}

pub fn shape(tensor: &Tensor) -> Vec<usize> {
    tensor.size().into_iter().map(|size| size as usize).collect()
}

pub fn write(file: &mut ModelWriter, name: &str, tensor: &Tensor) {
    file.floats(name, &shape(tensor), &floats(tensor));
}

/// A matrix with Glorot's initialisation.
fn matrix(path: &nn::Path<'_>, name: &str, outputs: i64, inputs: i64) -> Tensor {
    let bound = (6.0 / (outputs + inputs) as f64).sqrt();
    path.var(name, &[outputs, inputs], Init::Uniform { lo: -bound, up: bound })
}

/// An affine map, under the names that the model file uses.
#[derive(Debug)]
struct Dense {
    weight: Tensor,
    bias: Tensor,
}

impl Dense {
    fn new(path: &nn::Path<'_>, inputs: i64, outputs: i64) -> Self {
        Self {
            weight: matrix(path, "weight", outputs, inputs),
            bias: path.zeros("bias", &[outputs]),
        }
    }

    fn write(&self, file: &mut ModelWriter, name: &str) {
        write(file, &format!("{name}.weight"), &self.weight);
        write(file, &format!("{name}.bias"), &self.bias);
    }
}

impl Module for Dense {
    fn forward(&self, rows: &Tensor) -> Tensor {
        rows.linear(&self.weight, Some(&self.bias))
    }
}

/// The two-layer perceptron from a trace's pooled row to its logit.
struct Head {
    hidden: Dense,
    output: Dense,
}

impl Head {
    fn new(root: &nn::Path<'_>, inputs: i64, hidden: i64) -> Self {
        Self {
            hidden: Dense::new(&(root / "head" / "hidden"), inputs, hidden),
            output: Dense::new(&(root / "head" / "output"), hidden, 1),
        }
    }

    fn logits(&self, pooled: &Tensor) -> Tensor {
        pooled.apply(&self.hidden).relu().apply(&self.output).squeeze_dim(1)
    }

    fn write(&self, file: &mut ModelWriter) {
        self.hidden.write(file, "head.hidden");
        self.output.write(file, "head.output");
    }
}
