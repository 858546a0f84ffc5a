//! The multimodal LSTM: it predicts each next span and its duration, and objects to surprises.
//!
//! Step 0 reads [`BOUNDARY`] and predicts the first span; the last step predicts [`BOUNDARY`].

use std::collections::HashMap;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use serde::{Deserialize, Serialize};

use super::dense::{Activation, Dense};
use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, blocks, exp, reuse};
use super::recurrent::{GATES, Recurrent};
use super::{Blame, Scratch, Surprise, log_time};
use crate::graph::Node;

/// The label before the first span and after the last.
pub const BOUNDARY: usize = 0;
/// The label of a span that training saw rarely or never.
pub const RARE: usize = 1;
/// The number of the first [`Label`] in a model's list.
pub const FIRST_LABEL: usize = 2;
/// Spans read of a trace, the earliest first.
pub const MAX_SPANS: usize = 512;
/// The largest k of top-k acceptance.
pub const MAX_TOP_K: usize = 32;

/// What the structure half predicts of a span.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Label {
    /// The service's name.
    pub service: String,
    /// The operation's name, with ids folded.
    pub operation: String,
    /// See [`outcome`].
    pub outcome: u16,
}

/// The HTTP status, plus 1000 for a span that failed.
pub fn outcome(node: &Node) -> u16 {
    node.http_status % 1000 + 1000 * u16::from(node.error)
}

/// Puts in `order` the nodes that the model reads, by start time.
pub fn sequence(nodes: &[Node], order: &mut Vec<usize>) {
    order.clear();
    order.extend(0..nodes.len());
    order.sort_unstable_by_key(|&node| (nodes[node].start, node));
    order.truncate(MAX_SPANS);
}

struct StructureHalf {
    /// For each label, what it adds to the gates.
    drive: Vec<Block>,
    layer: Recurrent,
    top_k: usize,
    /// A span is rejected below this log probability, whatever its rank.
    floor: f32,
}

struct LatencyHalf {
    /// What a step's scaled duration adds to the gates.
    slope: Vec<Block>,
    offset: Vec<Block>,
    layer: Recurrent,
    /// Maps a log duration to the unit interval: the minimum, and one over the range.
    scaling: [f32; 2],
    /// For each label, the standard deviation of the prediction's error.
    deviations: Vec<f32>,
    /// In standard deviations.
    bound: f32,
}

pub(super) struct Lstm {
    /// For each operation, pairs of an outcome and its label.
    labels: HashMap<(String, String), Vec<f32>>,
    label_count: usize,
    structure: Option<StructureHalf>,
    latency: Option<LatencyHalf>,
    joint_drive: Dense,
    joint: Recurrent,
    /// A logit for each label, then the scaled duration.
    output: Dense,
}

impl StructureHalf {
    fn read(file: &mut ModelReader<'_>, labels: usize) -> Result<Self, ModelError> {
        let layer = Recurrent::read(file, "structure")?;
        let top_k = file.json("structure.top_k")?;
        if !(1..=MAX_TOP_K).contains(&top_k) {
            return Err(ModelError::tensor("structure.top_k", format!("must be 1 to {MAX_TOP_K}")));
        }
        let drive = blocks(&file.floats("structure.drive", &[labels, layer.gate_width()])?);
        Ok(Self { drive, layer, top_k, floor: file.floats("structure.floor", &[1])?[0] })
    }

    /// How far, in log probability, `label` falls short of acceptance. Overwrites `logits`.
    fn margin(&self, level: Level, logits: &mut [Block], label: usize) -> f32 {
        let (peak, total) = dispatch!(level, simd => {
            let peak = greatest(simd, logits);
            let mut total = f32x16::splat(simd, 0.0);
            for block in logits.iter() {
                total += exp(block.load(simd) - peak);
            }
            (peak, total.reduce_sum())
        });
        let own = std::mem::replace(&mut logits[label / LANES].0[label % LANES], f32::MIN);
        // Only rivals above the floor can raise the bar, and there are seldom k of them.
        let floor = self.floor + peak + total.ln();
        let mut best = [floor; MAX_TOP_K];
        let best = &mut best[..self.top_k];
        for &logit in logits.iter().flat_map(|block| &block.0) {
            if logit > best[0] {
                best[0] = logit;
                best.sort_unstable_by(f32::total_cmp);
            }
        }
        best[0] - own
    }
}

#[inline(always)]
fn greatest<S: Simd>(simd: S, blocks: &[Block]) -> f32 {
    let mut peak = f32x16::splat(simd, f32::MIN);
    for block in blocks {
        peak = peak.max(block.load(simd));
    }
    peak.reduce_max()
}

impl LatencyHalf {
    fn read(file: &mut ModelReader<'_>, labels: usize) -> Result<Self, ModelError> {
        let layer = Recurrent::read(file, "latency")?;
        let deviations = file.floats("latency.deviations", &[labels])?;
        if deviations.iter().any(|&deviation| deviation <= 0.0) {
            return Err(ModelError::tensor("latency.deviations", "must be positive"));
        }
        let scaling = file.floats("latency.scaling", &[2])?;
        Ok(Self {
            slope: blocks(&file.floats("latency.slope", &[layer.gate_width()])?),
            offset: blocks(&file.floats("latency.offset", &[layer.gate_width()])?),
            layer,
            scaling: [scaling[0], scaling[1]],
            deviations,
            bound: file.floats("latency.bound", &[1])?[0],
        })
    }

    fn scaled(&self, node: &Node) -> f32 {
        (log_time(node.duration) - self.scaling[0]) * self.scaling[1]
    }
}

impl Lstm {
    pub fn read(file: &mut ModelReader<'_>) -> Result<Self, ModelError> {
        let list: Vec<Label> = file.json("labels")?;
        let label_count = FIRST_LABEL + list.len();
        let mut labels = HashMap::<_, Vec<f32>>::new();
        for (label, number) in list.into_iter().zip(FIRST_LABEL..) {
            let pair = [f32::from(label.outcome), number as f32];
            labels.entry((label.service, label.operation)).or_default().extend(pair);
        }
        // A file with neither half is reported as missing the structure half.
        let has_latency = file.has("latency.slope");
        let has_structure = file.has("structure.drive") || !has_latency;
        let structure =
            has_structure.then(|| StructureHalf::read(file, label_count)).transpose()?;
        let latency = has_latency.then(|| LatencyHalf::read(file, label_count)).transpose()?;
        let inputs = structure.as_ref().map_or(0, |half| half.layer.blocks)
            + latency.as_ref().map_or(0, |half| half.layer.blocks);
        let joint = Recurrent::read(file, "joint")?;
        Ok(Self {
            labels,
            label_count,
            structure,
            latency,
            joint_drive: Dense::read(file, "joint.drive", inputs * LANES, joint.gate_width())?,
            output: Dense::read(file, "output", joint.blocks * LANES, label_count + 1)?,
            joint,
        })
    }

    pub fn embed(&self, service: &str, operation: &str) -> Box<[f32]> {
        let pairs = self.labels.get(&(service.to_owned(), operation.to_owned()));
        pairs.map_or_else(Box::default, |pairs| pairs.as_slice().into())
    }

    /// The widest margin by which a span missed its bound, and the span to blame.
    pub fn judge<'a>(
        &self,
        nodes: &[Node],
        embedding: impl Fn(usize) -> &'a [f32],
        scratch: &mut Scratch,
    ) -> (f32, Blame) {
        let label = |node: usize| {
            let outcome = f32::from(outcome(&nodes[node]));
            let pair = embedding(node).as_chunks().0.iter().find(|[known, _]| *known == outcome);
            pair.map_or(RARE, |&[_, label]| label as usize)
        };
        let Scratch { level, buffers, order, .. } = scratch;
        sequence(nodes, order);
        let predictions = self.predict(*level, nodes, order, &label, buffers);

        let mut structure = (f32::MIN, 0);
        let mut latency = (f32::MIN, 0);
        let steps = nodes.len().min(MAX_SPANS - 1) + 1;
        let rows = predictions.chunks_exact_mut(self.output.output_blocks());
        for (step, row) in rows.take(steps).enumerate() {
            let next = order.get(step).copied();
            let (last_block, duration_lane) = (self.label_count / LANES, self.label_count % LANES);
            let duration = row[last_block].0[duration_lane];
            row[last_block].0[duration_lane..].fill(f32::MIN);
            if let Some(half) = &self.structure {
                let margin = half.margin(*level, row, next.map_or(BOUNDARY, label));
                // What follows a rejected span is predicted from a wrong past: blame the first.
                if margin > structure.0 {
                    let node = next.or(order.last().copied()).unwrap_or(0);
                    structure = (margin, if structure.0 > 0.0 { structure.1 } else { node });
                }
            }
            if let (Some(half), Some(node)) = (&self.latency, next.filter(|&at| nodes[at].timed)) {
                let error = (half.scaled(&nodes[node]) - duration).abs();
                let margin = error / half.deviations[label(node)] - half.bound;
                if margin > latency.0 {
                    latency = (margin, node);
                }
            }
        }
        // For the same reason, a wrong structure explains a wrong duration.
        let blame = if structure.0 > latency.0.min(0.0) {
            Blame { node: structure.1, surprise: Surprise::Structure }
        } else {
            Blame { node: latency.1, surprise: Surprise::Latency }
        };
        (structure.0.max(latency.0), blame)
    }

    /// One row of outputs for the boundary and for each span in `order`.
    fn predict<'b>(
        &self,
        level: Level,
        nodes: &[Node],
        order: &[usize],
        label: &dyn Fn(usize) -> usize,
        [drive, first, state, gates]: &'b mut [Vec<Block>; 4],
    ) -> &'b mut [Block] {
        let steps = order.len() + 1;
        let inputs = || std::iter::once(None).chain(order.iter().copied().map(Some));
        let stride = self.joint_drive.input_blocks();
        let halves = reuse(first, steps * stride);
        if let Some(StructureHalf { drive: table, layer, .. }) = &self.structure {
            let width = GATES * layer.blocks;
            let drive = reuse(drive, steps * width);
            for (row, node) in drive.chunks_exact_mut(width).zip(inputs()) {
                row.copy_from_slice(&table[node.map_or(BOUNDARY, label) * width..][..width]);
            }
            let outputs = halves.chunks_exact_mut(stride).map(|row| &mut row[..layer.blocks]);
            layer.run(level, drive, outputs, [state, gates]);
        }
        if let Some(half) = &self.latency {
            let drive = reuse(drive, steps * half.slope.len());
            for (row, node) in drive.chunks_exact_mut(half.slope.len()).zip(inputs()) {
                let time = node.map_or(0.0, |node| half.scaled(&nodes[node]));
                for ((block, slope), offset) in row.iter_mut().zip(&half.slope).zip(&half.offset) {
                    block.0 = std::array::from_fn(|lane| slope.0[lane] * time + offset.0[lane]);
                }
            }
            let start = stride - half.layer.blocks;
            let outputs = halves.chunks_exact_mut(stride).map(|row| &mut row[start..]);
            half.layer.run(level, drive, outputs, [state, gates]);
        }
        let joint_drive = self.joint_drive.apply(level, halves, Activation::Identity, drive);
        let joined = reuse(first, steps * self.joint.blocks);
        let outputs = joined.chunks_exact_mut(self.joint.blocks);
        self.joint.run(level, joint_drive, outputs, [state, gates]);
        self.output.apply(level, joined, Activation::Identity, drive)
    }
}
