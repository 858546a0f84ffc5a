//! TDAD. The first layer's matrix is applied to each table (names, time bins, status codes) and
//! not to each span's 1,231 numbers: the same function for a twentieth of the work.

use anyhow::Result;
use oddtrace_core::model::ModelWriter;
use oddtrace_core::model::tdad::{STATUS_CODES, TIME_BINS, TIMES, status, times};
use tch::nn::{self, ModuleT, VarStore};
use tch::{Device, Kind, Tensor};

use super::attention::Attention;
use super::forest::{Forest, by_operation, look_up};
use super::{Classifier, Head, matrix, write};
use crate::names::Names;
use crate::sample::Sample;

/// From the paper: the size of a time embedding, and the heads in all layers but the last.
const TIME_DIMENSIONS: i64 = 100;
const HEADS: i64 = 3;
/// The soft one-hot starts as even bins this far apart in log time, which covers 0 to 16 s.
const BIN_SPACING: f64 = 0.8;
/// Keeps the soft one-hot clear of slow subnormal numbers.
const LOG_WEIGHT_FLOOR: f64 = -30.0;
/// Makes a name vector start as long as a time embedding, so that neither drowns the other.
const NAME_GAIN: f64 = 10.0;

struct Layer {
    weight: Tensor,
    attention: Attention,
    norm: nn::BatchNorm,
}

pub struct Tdad<'a> {
    pub store: VarStore,
    names: &'a Names,
    time_slopes: Tensor,
    time_offsets: Tensor,
    time_embeddings: Tensor,
    layers: Vec<Layer>,
    head: Head,
}

/// The first layer's matrix, as it acts on each part of a span.
struct Tables {
    names: Tensor,
    time_bins: Tensor,
    status: Tensor,
}

impl<'a> Tdad<'a> {
    pub fn new(names: &'a Names, layer_count: usize, head_width: i64) -> Self {
        let store = VarStore::new(Device::Cpu);
        let root = store.root();
        let (times, bins) = (TIMES as i64, TIME_BINS as i64);
        let mut inputs = names.dimensions() + times * TIME_DIMENSIONS + STATUS_CODES.len() as i64;
        let mut layers = Vec::new();
        for index in 0..layer_count {
            let path = &root / "layers" / index;
            let heads = if index + 1 == layer_count { 1 } else { HEADS };
            let norm = nn::BatchNormConfig { ws_init: nn::Init::Const(1.0), ..Default::default() };
            layers.push(Layer {
                weight: matrix(&path, "weight", heads * head_width, inputs),
                attention: Attention::downward(&path, heads, head_width),
                norm: nn::batch_norm1d(&path / "norm", heads * head_width, norm),
            });
            inputs = heads * head_width;
        }
        // The softmax of t·k/s − k²/2 is a Gaussian bump around bin k = t/s.
        let bin = Tensor::arange(bins, (Kind::Float, Device::Cpu)).repeat([times, 1]);
        Self {
            names,
            time_slopes: root.var_copy("time_slopes", &(&bin / BIN_SPACING)),
            time_offsets: root.var_copy("time_offsets", &(bin.square() / -2.0)),
            time_embeddings: root.randn_standard("time", &[times, TIME_DIMENSIONS, bins]),
            layers,
            head: Head::new(&root, inputs, inputs),
            store,
        }
    }

    fn tables(&self) -> Tables {
        let times = TIMES as i64;
        let sizes = [self.names.dimensions(), times * TIME_DIMENSIONS, STATUS_CODES.len() as i64];
        let parts = self.layers[0].weight.split_with_sizes(sizes, 1);
        let by_time = parts[1].reshape([-1, times, TIME_DIMENSIONS]).transpose(0, 1);
        Tables {
            names: &parts[0] * NAME_GAIN,
            time_bins: by_time.bmm(&self.time_embeddings).transpose(0, 1).flatten(1, 2),
            status: parts[2].shallow_clone(),
        }
    }

    fn first_messages(&self, samples: &[&Sample]) -> Tensor {
        let nodes =
            || samples.iter().flat_map(|it| it.nodes.iter().map(|node| (node, &it.nodes[0])));
        let log_times: Vec<f32> = nodes().flat_map(|(node, root)| times(node, root)).collect();
        let log_times = Tensor::from_slice(&log_times).view([-1, TIMES as i64]).tr().contiguous();
        let slopes = self.time_slopes.unsqueeze(2);
        let logits = self.time_offsets.unsqueeze(2).baddbmm(&slopes, &log_times.unsqueeze(1), 1, 1);
        let soft_one_hot = logits.log_softmax(1, None).clamp_min(LOG_WEIGHT_FLOOR).exp();

        let tables = self.tables();
        let names = by_operation(&self.names.project(&tables.names), samples);
        let messages = names.addmm(&tables.time_bins, &soft_one_hot.flatten(0, 1));
        if nodes().all(|(node, _)| status(node).is_none()) {
            return messages;
        }
        // One more column, of zeros, stands for a span with no status.
        let codes = nodes().map(|(node, _)| status(node).unwrap_or(STATUS_CODES.len()));
        messages + look_up(&tables.status.constant_pad_nd([0, 1]), codes)
    }

    /// The model file. Only the names whose number passes `is_known` get a vector of their own.
    pub fn export(&self, is_known: impl Fn(usize) -> bool) -> Result<Vec<u8>> {
        let mut file = ModelWriter::new("tdad");
        let tables = self.tables();
        self.names.write(&mut file, &tables.names, is_known)?;
        write(&mut file, "time.slopes", &self.time_slopes);
        write(&mut file, "time.offsets", &self.time_offsets);
        write(&mut file, "status", &tables.status.tr());
        for (index, layer) in self.layers.iter().enumerate() {
            let name = format!("layers.{index}");
            let weight = if index == 0 { &tables.time_bins } else { &layer.weight };
            write(&mut file, &format!("{name}.weight"), weight);
            layer.attention.write(&mut file, &name);
            // A trained batch norm is affine, so its values at 0 and 1 give it whole.
            let zeros = layer.norm.running_mean.zeros_like().unsqueeze(0);
            let shift = layer.norm.forward_t(&zeros, false);
            let scale = layer.norm.forward_t(&(zeros + 1.0), false) - &shift;
            write(&mut file, &format!("{name}.scale"), &scale.get(0));
            write(&mut file, &format!("{name}.shift"), &shift.get(0));
        }
        self.head.write(&mut file);
        Ok(file.to_bytes()?)
    }
}

impl Classifier for Tdad<'_> {
    fn logits(&self, samples: &[&Sample], training: bool) -> Tensor {
        let forest = Forest::new(samples);
        let mut columns = self.first_messages(samples);
        for (index, layer) in self.layers.iter().enumerate() {
            let messages = if index == 0 { columns } else { layer.weight.mm(&columns) };
            let mixed = layer.attention.mix(&forest, &messages).unsqueeze(0);
            columns = layer.norm.forward_t(&mixed, training).squeeze_dim(0).relu();
        }
        self.head.logits(&forest.mean(&columns.tr().contiguous()))
    }
}
