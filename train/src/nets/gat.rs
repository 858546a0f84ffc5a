//! The built-in architecture, with or without operation names.

use anyhow::Result;
use oddtrace_core::model::{FEATURES, ModelReader, ModelWriter};
use tch::nn::{self, VarStore};
use tch::{Device, Tensor};

use super::attention::Attention;
use super::forest::{Forest, by_operation};
use super::{Classifier, Dense, Head, floats, matrix, shape, write};
use crate::names::Names;
use crate::sample::Sample;

#[derive(Clone, Copy)]
pub struct Shape {
    /// A multiple of 16, in heads of 4, 8 or a multiple of 16.
    pub width: i64,
    pub heads: i64,
    pub layers: usize,
    /// The perceptron's hidden width, a multiple of 16.
    pub hidden: i64,
}

struct Layer {
    weight: Tensor,
    attention: Attention,
    shift: Tensor,
}

pub struct Gat<'a> {
    /// The variables, under the names that the model file uses.
    pub store: VarStore,
    shape: Shape,
    input: Dense,
    /// The names, and the projection of their vectors.
    names: Option<(&'a Names, Tensor)>,
    layers: Vec<Layer>,
    head: Head,
    /// Scale and bias on the logit.
    calibration: Tensor,
}

impl<'a> Gat<'a> {
    pub fn new(shape: Shape) -> Self {
        let Shape { width, heads, layers, hidden } = shape;
        let store = VarStore::new(Device::Cpu);
        let root = store.root();
        let layer = |path: nn::Path<'_>| Layer {
            weight: matrix(&path, "weight", width, width),
            attention: Attention::two_way(&path, heads, width / heads),
            shift: path.zeros("shift", &[width]),
        };
        Self {
            input: Dense::new(&(&root / "input"), FEATURES as i64, width),
            shape,
            names: None,
            layers: (0..layers).map(|index| layer(&root / "layers" / index)).collect(),
            head: Head::new(&root, 2 * width, hidden),
            calibration: root.add("calibration", Tensor::from_slice(&[1.0_f32, 0.0]), false),
            store,
        }
    }

    /// The network in a model file that reads no names.
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut file = ModelReader::new(file)?;
        let [heads, head_width] = file.shape("layers.0.target")?.map(|size| size as i64);
        let [hidden] = file.shape("head.hidden.bias")?.map(|size| size as i64);
        let layers = (0..).take_while(|at| file.has(&format!("layers.{at}.target"))).count();
        let gat = Self::new(Shape { width: heads * head_width, heads, layers, hidden });
        let _no_grad = tch::no_grad_guard();
        for (name, mut variable) in gat.store.variables() {
            let values = Tensor::from_slice(&file.floats(&name, &shape(&variable))?);
            variable.copy_(&values.view_as(&variable));
        }
        Ok(gat)
    }

    /// Adds names as an input. They start with no effect.
    pub fn with_names(mut self, names: &'a Names) -> Self {
        let shape = [self.input.bias.size()[0], names.dimensions()];
        self.names = Some((names, self.store.root().zeros("names", &shape)));
        self
    }

    /// Makes every weight on the way from these features to the logit non-negative.
    pub fn make_monotone(&self, first_feature: usize) {
        let _no_grad = tch::no_grad_guard();
        let features = self.input.weight.slice(1, first_feature as i64, FEATURES as i64, 1);
        let later = self.store.variables().into_iter().filter_map(|(name, variable)| {
            (name.ends_with("weight") && !name.starts_with("input")).then_some(variable)
        });
        for mut weights in later.chain([features]) {
            let _ = weights.clamp_min_(0.0);
        }
    }

    /// Sets the weights of some features to 0.
    pub fn ignore_features(&mut self, columns: std::ops::Range<usize>) {
        let _no_grad = tch::no_grad_guard();
        let _ = self.input.weight.narrow(1, columns.start as i64, columns.len() as i64).zero_();
    }

    /// A new network of the same shape, whose logit is zero until it is trained.
    pub fn blank(&self) -> Self {
        let blank = Self::new(self.shape);
        let _no_grad = tch::no_grad_guard();
        let _ = blank.head.output.weight.shallow_clone().zero_();
        blank
    }

    /// One network of twice the width, whose logit is the sum of this one's and `other`'s.
    /// They have the same shape, and only `other` reads names.
    pub fn beside(&self, other: &Self) -> Self {
        let _no_grad = tch::no_grad_guard();
        let Shape { width, heads, layers, hidden } = self.shape;
        let joined =
            Self::new(Shape { width: 2 * width, heads: 2 * heads, layers, hidden: 2 * hidden });
        let joined = match other.names {
            Some((names, _)) => joined.with_names(names),
            None => joined,
        };
        let (ours, theirs) = (self.store.variables(), other.store.variables());
        let [our_scale, their_scale] = [self, other].map(|gat| gat.calibration.get(0));
        for (name, mut variable) in joined.store.variables() {
            let b = &theirs[&name];
            let a = &ours.get(&name).map_or_else(|| b.zeros_like(), Tensor::shallow_clone);
            let pooled =
                |part| Tensor::block_diag(&[a, b].map(|it| it.narrow(1, part * width, width)));
            variable.copy_(&match name.as_str() {
                "calibration" => Tensor::stack(&[our_scale.ones_like(), a.get(1) + b.get(1)], 0),
                "head.output.weight" => Tensor::cat(&[a * &our_scale, b * &their_scale], 1),
                "head.output.bias" => a * &our_scale + b * &their_scale,
                "head.hidden.weight" => Tensor::cat(&[pooled(0), pooled(1)], 1),
                _ if name.starts_with("layers") && name.ends_with("weight") => {
                    Tensor::block_diag(&[a, b])
                }
                _ if name.ends_with("edge_bias") => Tensor::cat(&[a, b], 1),
                _ => Tensor::cat(&[a, b], 0),
            });
        }
        joined
    }

    /// Takes the mean of the weights of networks of the same shape.
    pub fn average(&mut self, others: &[Self]) {
        let _no_grad = tch::no_grad_guard();
        let others: Vec<_> = others.iter().map(|other| other.store.variables()).collect();
        for (name, mut variable) in self.store.variables() {
            let values: Vec<_> = others.iter().map(|variables| &variables[&name]).collect();
            variable.copy_(&Tensor::stack(&values, 0).mean_dim(0, false, None));
        }
    }

    /// Moves the threshold to where the logit was `threshold`, and multiplies distances from it.
    pub fn calibrate(&mut self, threshold: f32, stretch: f32) {
        let old = floats(&self.calibration);
        let new = [old[0] * stretch, (old[1] - threshold) * stretch];
        self.calibration.copy_(&Tensor::from_slice(&new));
    }

    pub fn export(&self) -> Result<Vec<u8>> {
        let mut file = ModelWriter::new("gat");
        for (name, variable) in self.store.variables() {
            if name != "names" {
                write(&mut file, &name, &variable);
            }
        }
        if let Some((names, projection)) = &self.names {
            names.write(&mut file, projection, |_| true)?;
        }
        Ok(file.to_bytes()?)
    }
}

impl Classifier for Gat<'_> {
    fn logits(&self, samples: &[&Sample], _training: bool) -> Tensor {
        let forest = Forest::new(samples);
        let features: Vec<_> =
            samples.iter().map(|sample| sample.features.as_flattened()).collect();
        let features = Tensor::from_slice(&features.concat()).view([-1, FEATURES as i64]);
        let Dense { weight, bias } = &self.input;
        let mut columns = bias.unsqueeze(1).addmm(weight, &features.tr()).relu();
        if let Some((names, projection)) = &self.names {
            columns = &columns + by_operation(&names.project(projection), samples);
        }
        for layer in &self.layers {
            let mixed = layer.attention.mix(&forest, &layer.weight.mm(&columns));
            columns = &columns + (mixed + layer.shift.unsqueeze(1)).relu();
        }
        let rows = columns.tr().contiguous();
        let pooled = Tensor::cat(&[forest.mean(&rows), forest.max(&rows)], 1);
        self.head.logits(&pooled) * self.calibration.get(0) + self.calibration.get(1)
    }
}
