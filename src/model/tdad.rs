//! TDAD: graph attention over names, times and status codes, with no baselines.
//!
//! The first layer's weights are folded into the name, time and status tables, and each batch
//! norm into its layer's scale and shift.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::Scratch;
use super::attention::{Attention, Wiring};
use super::dense::{Activation, Dense};
use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, blocks, exp, reuse};
use super::names::{self, Names};
use super::readout::{Pooling, Readout};
use crate::graph::{Forest, Node};

/// Duration, waiting time, local time and relative start.
pub const TIMES: usize = 4;
/// Entries in the soft one-hot encoding of a time.
pub const TIME_BINS: usize = LANES;
/// The HTTP status codes that have a dimension of their own.
pub const STATUS_CODES: [u16; 63] = [
    100, 101, 102, 103, 200, 201, 202, 203, 204, 205, 206, 207, 208, 226, 300, 301, 302, 303, 304,
    305, 306, 307, 308, 400, 401, 402, 403, 404, 405, 406, 407, 408, 409, 410, 411, 412, 413, 414,
    415, 416, 417, 418, 421, 422, 423, 424, 425, 426, 428, 429, 431, 451, 500, 501, 502, 503, 504,
    505, 506, 507, 508, 510, 511,
];

/// A span's four times, on the scale of [`log_time`](super::log_time).
pub fn times(node: &Node, root: &Node) -> [f32; TIMES] {
    let waiting = node.duration.saturating_sub(node.self_time);
    [node.duration, waiting, node.self_time, node.start.saturating_sub(root.start)]
        .map(super::log_time)
}

/// A span's dimension in the one-hot status, if it has a known code.
pub fn status(node: &Node) -> Option<usize> {
    STATUS_CODES.binary_search(&node.http_status).ok()
}

pub(super) struct Tdad {
    pub names: Names,
    time_slopes: Vec<Block>,
    time_offsets: Vec<Block>,
    status_vectors: Vec<f32>,
    /// Never empty. The first reads the soft one-hot times.
    layers: Vec<(Dense, Attention)>,
    readout: Readout,
}

impl Tdad {
    pub fn read(file: &mut ModelReader<'_>) -> Result<Self, ModelError> {
        let first_width = Dense::width_of(file, "layers.0")?;
        file.shape::<2>("layers.0.target")?;
        let (mut layers, mut inputs) = (Vec::new(), TIMES * TIME_BINS);
        for name in super::layer_names(file) {
            let width = Dense::width_of(file, &name)?;
            let messages = Dense::read_unbiased(file, &name, inputs, width)?;
            layers.push((messages, Attention::read(file, &name, width, Wiring::Downward)?));
            inputs = width;
        }
        Ok(Self {
            names: Names::read(file, first_width)?,
            time_slopes: blocks(&file.floats("time.slopes", &[TIMES, TIME_BINS])?),
            time_offsets: blocks(&file.floats("time.offsets", &[TIMES, TIME_BINS])?),
            status_vectors: file.floats("status", &[STATUS_CODES.len(), first_width])?,
            layers,
            readout: Readout::read(file, inputs, Pooling::Mean)?,
        })
    }

    pub fn logits<'a>(
        &self,
        forest: Forest<'_>,
        embedding: impl Fn(usize) -> &'a [f32],
        scratch: &mut Scratch,
    ) -> impl Iterator<Item = f32> {
        let Scratch { level, buffers: [buffer, messages, work, _], parents, .. } = scratch;
        forest.list_parents(parents);
        let mut rows = reuse(buffer, forest.nodes.len() * TIMES);
        self.encode_times(*level, forest, rows);
        for (index, (dense, attention)) in self.layers.iter().enumerate() {
            let messages = dense.apply(*level, rows, Activation::Identity, messages);
            if index == 0 {
                let width = dense.output_blocks() * LANES;
                for (at, row) in messages.chunks_exact_mut(dense.output_blocks()).enumerate() {
                    names::add(row, embedding(at));
                    if let Some(status) = status(&forest.nodes[at]) {
                        names::add(row, &self.status_vectors[status * width..][..width]);
                    }
                }
            }
            rows = reuse(buffer, messages.len());
            attention.apply(*level, parents, messages, rows, work);
        }
        self.readout.logits(*level, rows, forest.traces, [messages, work])
    }

    fn encode_times(&self, level: Level, forest: Forest<'_>, rows: &mut [Block]) {
        // The logarithms come first, as a call to libm in the SIMD loop would spill its registers.
        for trace in forest.traces {
            let root = &forest.nodes[trace.start];
            for at in trace.clone() {
                let row = &mut rows[at * TIMES..];
                for (block, time) in row.iter_mut().zip(times(&forest.nodes[at], root)) {
                    block.0[0] = time;
                }
            }
        }
        dispatch!(level, simd => {
            for (at, block) in rows.iter_mut().enumerate() {
                let slope = self.time_slopes[at % TIMES].load(simd);
                let logits = slope.mul_add(block.0[0], self.time_offsets[at % TIMES].load(simd));
                let weights = exp(logits - logits.reduce_max());
                block.store(weights / weights.reduce_sum());
            }
        });
    }
}
