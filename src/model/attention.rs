//! Graph attention (Veličković et al., 2018) along the edges of a span tree.
//!
//! Every lane carries its head's attention logit, so the softmax is plain lane-wise arithmetic
//! whatever the number of heads.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, blocks, exp, reuse};
use crate::graph::Node;

/// The slope of the leaky ReLU on attention logits.
pub const LEAK: f32 = 0.2;
/// Lanes in a 128-bit register, and so in the narrowest head.
const QUAD: usize = 4;

/// How a layer is wired.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wiring {
    /// A span hears itself, its parent and its children, and the result is added to its row.
    Residual,
    /// A span hears itself and its parent, and the result replaces its row.
    Downward,
}

/// The parameters of one block of lanes.
struct Column {
    target: Block,
    source: Block,
    /// Added to the logits of self, parent and child edges.
    edge_bias: [Block; 3],
    scale: Block,
    shift: Block,
}

pub(super) struct Attention {
    columns: Vec<Column>,
    head_width: usize,
    wiring: Wiring,
}

impl Attention {
    /// Reads the tensors under `name` for a layer of `width` lanes.
    pub fn read(
        file: &mut ModelReader<'_>,
        name: &str,
        width: usize,
        wiring: Wiring,
    ) -> Result<Self, ModelError> {
        let target_name = format!("{name}.target");
        let [heads, head_width] = file.shape(&target_name)?;
        if heads * head_width != width || !(matches!(head_width, 4 | 8) || head_width % LANES == 0)
        {
            let problem = format!(
                "has {heads} heads of {head_width}, expected {width} in all, \
                 in heads of 4, 8 or a multiple of {LANES}"
            );
            return Err(ModelError::tensor(&target_name, problem));
        }
        let mut floats = |part, shape: &[usize]| file.floats(&format!("{name}.{part}"), shape);
        let target = blocks(&floats("target", &[heads, head_width])?);
        let source = blocks(&floats("source", &[heads, head_width])?);
        let shift = blocks(&floats("shift", &[width])?);
        let (edge_bias, scale) = match wiring {
            Wiring::Residual => (floats("edge_bias", &[3, heads])?, vec![1.0; width]),
            Wiring::Downward => (vec![0.0; 3 * heads], floats("scale", &[width])?),
        };
        let by_lane = edge_bias.iter().flat_map(|&bias| std::iter::repeat_n(bias, head_width));
        let (edge_bias, scale) = (blocks(&by_lane.collect::<Vec<_>>()), blocks(&scale));
        let column = |at: usize| Column {
            target: target[at],
            source: source[at],
            edge_bias: [0, 1, 2].map(|kind| edge_bias[kind * target.len() + at]),
            scale: scale[at],
            shift: shift[at],
        };
        Ok(Self { columns: (0..target.len()).map(column).collect(), head_width, wiring })
    }

    /// Mixes each node's `messages` row with its neighbours', then applies the scale, the shift
    /// and a ReLU, into `rows`.
    pub fn apply(
        &self,
        level: Level,
        nodes: &[Node],
        messages: &[Block],
        rows: &mut [Block],
        scratch: &mut Vec<Block>,
    ) {
        let logits = reuse(scratch, 2 * nodes.len()).as_chunks_mut().0;
        let head_blocks = self.head_width.div_ceil(LANES);
        dispatch!(level, simd => {
            for column in 0..self.columns.len() {
                if column % head_blocks == 0 {
                    self.half_logits(simd, column..column + head_blocks, messages, logits);
                }
                self.mix(simd, column, nodes, messages, logits, rows);
            }
        });
    }

    /// Each node's term in the logit of an edge, as its target and as its source.
    #[inline(always)]
    fn half_logits<S: Simd>(
        &self,
        simd: S,
        head: std::ops::Range<usize>,
        messages: &[Block],
        logits: &mut [[Block; 2]],
    ) {
        let columns = &self.columns[head.clone()];
        for (row, logits) in messages.chunks_exact(self.columns.len()).zip(logits) {
            let (mut target, mut source) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
            for (message, column) in row[head.clone()].iter().zip(columns) {
                target = message.load(simd).mul_add(column.target.load(simd), target);
                source = message.load(simd).mul_add(column.source.load(simd), source);
            }
            logits[0].store(sum_by_head(target, self.head_width));
            logits[1].store(sum_by_head(source, self.head_width));
        }
    }

    #[inline(always)]
    fn mix<S: Simd>(
        &self,
        simd: S,
        column: usize,
        nodes: &[Node],
        messages: &[Block],
        logits: &[[Block; 2]],
        rows: &mut [Block],
    ) {
        let stride = self.columns.len();
        let residual = self.wiring == Wiring::Residual;
        let Column { edge_bias: [own_bias, parent_bias, child_bias], scale, shift, .. } =
            &self.columns[column];
        for (index, (node, [target, source])) in nodes.iter().zip(logits).enumerate() {
            let target = target.load(simd);
            let own = edge_logit(target, source, own_bias);
            let mut softmax = Softmax::new(own, messages[index * stride + column].load(simd));
            let parent = node.parent as usize;
            if let Some([_, source]) = logits.get(parent) {
                let message = messages[parent * stride + column].load(simd);
                softmax.add(edge_logit(target, source, parent_bias), message);
            }
            if residual {
                for child in node.children() {
                    let message = messages[child * stride + column].load(simd);
                    softmax.add(edge_logit(target, &logits[child][1], child_bias), message);
                }
            }
            let mixed = softmax.mean().mul_add(scale.load(simd), shift.load(simd)).max(0.0);
            let row = &mut rows[index * stride + column];
            row.store(if residual { row.load(simd) + mixed } else { mixed });
        }
    }
}

#[inline(always)]
fn edge_logit<S: Simd>(target: f32x16<S>, source: &Block, bias: &Block) -> f32x16<S> {
    let sum = target + source.load(target.simd);
    sum.max(sum * LEAK) + bias.load(target.simd)
}

/// Gives every lane the sum over the lanes of its head within this block.
#[inline(always)]
fn sum_by_head<S: Simd>(mut x: f32x16<S>, head_width: usize) -> f32x16<S> {
    x += x.slide_within_blocks::<1>(x);
    x += x.slide_within_blocks::<2>(x);
    if head_width > QUAD {
        let (low, high) = x.split();
        x += low.rotate_elements_left::<QUAD>().combine(high.rotate_elements_left::<QUAD>());
    }
    if head_width > 2 * QUAD {
        let (low, high) = x.split();
        x += high.combine(low);
    }
    x
}

/// A softmax-weighted mean in one pass, held relative to the largest logit so far.
struct Softmax<S: Simd> {
    peak: f32x16<S>,
    total: f32x16<S>,
    sum: f32x16<S>,
}

impl<S: Simd> Softmax<S> {
    #[inline(always)]
    fn new(logit: f32x16<S>, value: f32x16<S>) -> Self {
        Self { peak: logit, total: f32x16::splat(logit.simd, 1.0), sum: value }
    }

    /// Of the old weight and the new one, the larger is 1, so one `exp` is enough.
    #[inline(always)]
    fn add(&mut self, logit: f32x16<S>, value: f32x16<S>) {
        let one = f32x16::splat(logit.simd, 1.0);
        let rises = logit.simd_gt(self.peak);
        let peak = self.peak.max(logit);
        let smaller = exp(self.peak.min(logit) - peak);
        let (old, new) = (rises.select(smaller, one), rises.select(one, smaller));
        self.peak = peak;
        self.total = self.total.mul_add(old, new);
        self.sum = self.sum.mul_add(old, value * new);
    }

    #[inline(always)]
    fn mean(&self) -> f32x16<S> {
        self.sum / self.total
    }
}
