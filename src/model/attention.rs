//! Graph attention (Veličković et al., 2018) along the edges of a span tree.
//!
//! In a tree, each span brings three edges: to itself, up to its parent and down from it. Every
//! four lanes carry those three logits for their head, so a span costs one `exp` and no branch,
//! however many children it has.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16, u8x64};

use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, blocks, exp, reuse};

/// The slope of the leaky ReLU on attention logits.
pub const LEAK: f32 = 0.2;
/// Lanes in a 128-bit register, and so in the narrowest head.
const QUAD: usize = 4;
/// The lanes of a quad, by who hears whom: the span itself, its parent the span, the span its parent.
const OWN: usize = 0;
const CHILD: usize = 1;
const PARENT: usize = 2;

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
    /// What a message's lane, and its neighbour in a pair, add to the lane's half of a logit. Even
    /// lanes make the half of an edge's target, and odd ones that of its source.
    halves: [Block; 2],
    /// Added to the logits of a span with a parent, and of one without. It rules out absent edges.
    edge_bias: [Block; 2],
    scale: Block,
    shift: Block,
}

/// Room for each span. [`Layout::weigh`] uses it for the span's halves of a logit, its edges and
/// the largest logit that it hears, and leaves [`Layout::mix`] a sum, the weights and a total.
type Work = [Block; 3];

#[derive(Clone, Copy, PartialEq)]
struct Layout {
    /// Blocks in a row.
    stride: usize,
    head_width: usize,
    wiring: Wiring,
}

/// The built-in model's. The kernel is compiled for it as well as for any.
const USUAL: Layout = Layout { stride: 1, head_width: 8, wiring: Wiring::Residual };

pub(super) struct Attention {
    columns: Vec<Column>,
    layout: Layout,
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
        let target = floats("target", &[heads, head_width])?;
        let source = floats("source", &[heads, head_width])?;
        let shift = blocks(&floats("shift", &[width])?);
        let (edge_bias, scale) = match wiring {
            Wiring::Residual => (floats("edge_bias", &[3, heads])?, vec![1.0; width]),
            Wiring::Downward => (vec![0.0; 3 * heads], floats("scale", &[width])?),
        };
        let by_lane = |value: &dyn Fn(usize) -> f32| blocks(&Vec::from_iter((0..width).map(value)));
        let halves = [0, 1].map(|pair| by_lane(&|lane| [&target, &source][lane % 2][lane ^ pair]));
        let edge_bias = [true, false].map(|has_parent| {
            by_lane(&|lane| match lane % QUAD {
                OWN => edge_bias[lane / head_width],
                PARENT if has_parent => edge_bias[heads + lane / head_width],
                CHILD if has_parent && wiring == Wiring::Residual => {
                    edge_bias[2 * heads + lane / head_width]
                }
                _ => f32::NEG_INFINITY,
            })
        });
        let scale = blocks(&scale);
        let column = |at: usize| Column {
            halves: halves.each_ref().map(|half| half[at]),
            edge_bias: edge_bias.each_ref().map(|bias| bias[at]),
            scale: scale[at],
            shift: shift[at],
        };
        let layout = Layout { stride: scale.len(), head_width, wiring };
        Ok(Self { columns: (0..layout.stride).map(column).collect(), layout })
    }

    /// Mixes each span's `messages` row with its neighbours', then applies the scale, the shift
    /// and a ReLU, into `rows`. A parent comes before its children, and a top is its own parent.
    pub fn apply(
        &self,
        level: Level,
        parents: &[u32],
        messages: &[Block],
        rows: &mut [Block],
        scratch: &mut Vec<Block>,
    ) {
        let work = reuse(scratch, parents.len() * size_of::<Work>() / size_of::<Block>());
        let work = work.as_chunks_mut().0;
        let columns = &self.columns;
        dispatch!(level, simd => match self.layout {
            USUAL => USUAL.attend(simd, columns, parents, messages, work, rows),
            layout => layout.attend(simd, columns, parents, messages, work, rows),
        });
    }
}

impl Layout {
    #[inline(always)]
    fn attend<S: Simd>(
        self,
        simd: S,
        columns: &[Column],
        parents: &[u32],
        messages: &[Block],
        work: &mut [Work],
        rows: &mut [Block],
    ) {
        // Equal lengths spare the loops most bounds checks.
        let (work, blocks) = (&mut work[..parents.len()], parents.len() * self.stride);
        let (messages, rows) = (&messages[..blocks], &mut rows[..blocks]);
        let head_blocks = self.head_width.div_ceil(LANES);
        for at in 0..self.stride {
            if at % head_blocks == 0 {
                self.weigh(simd, (at, &columns[at..at + head_blocks]), parents, messages, work);
            }
            self.mix(simd, (at, &columns[at]), parents, messages, work, rows);
        }
    }

    /// Finds the weights of each span's edges, in short loops whose rounds the processor overlaps.
    #[inline(always)]
    fn weigh<S: Simd>(
        self,
        simd: S,
        (first, columns): (usize, &[Column]),
        parents: &[u32],
        messages: &[Block],
        work: &mut [Work],
    ) {
        let zero = f32x16::splat(simd, 0.0);
        for (row, [halves, ..]) in messages.chunks_exact(self.stride).zip(&mut *work) {
            let mut terms = zero;
            for (message, Column { halves: [own, neighbour], .. }) in
                row[first..].iter().zip(columns)
            {
                let message = message.load(simd);
                terms = message.mul_add(own.load(simd), terms);
                terms = shuffle(message, [1, 0, 3, 2]).mul_add(neighbour.load(simd), terms);
            }
            halves.store(sum_pairs_by_head(terms, self.head_width));
        }
        let first_pair = mask32x16::from_bitmask(simd, 0x3333);
        for (index, &parent) in parents.iter().enumerate() {
            let parent = parent as usize;
            let own = work[index][0].load(simd);
            let both = first_pair.select(own, work[parent][0].load(simd));
            let sums = own + both.slide_within_blocks::<1>(both);
            let bias = &columns[0].edge_bias[usize::from(parent == index)];
            let logits = sums.max(sums * LEAK) + bias.load(simd);
            let [_, edges, peak] = &mut work[index];
            edges.store(logits);
            peak.store(shuffle(logits, [OWN; QUAD]).max(shuffle(logits, [PARENT; QUAD])));
            let [.., peak] = &mut work[parent];
            peak.store(peak.load(simd).max(shuffle(logits, [CHILD; QUAD])));
        }
        let heard_by_parent = mask32x16::from_bitmask(simd, 0x1111 << CHILD);
        for (index, &parent) in parents.iter().enumerate().rev() {
            let parent_peak = work[parent as usize][2].load(simd);
            let [halves, edges, peak] = &mut work[index];
            let peaks = heard_by_parent.select(parent_peak, peak.load(simd));
            edges.store(exp(edges.load(simd) - peaks));
            halves.store(zero);
            peak.store(zero);
        }
    }

    /// Takes the softmax-weighted mean. Going backwards, children have added their share to a
    /// span's sum and total before its turn comes.
    #[inline(always)]
    fn mix<S: Simd>(
        self,
        simd: S,
        (column, Column { scale, shift, .. }): (usize, &Column),
        parents: &[u32],
        messages: &[Block],
        work: &mut [Work],
        rows: &mut [Block],
    ) {
        let (stride, residual) = (self.stride, self.wiring == Wiring::Residual);
        for (index, &parent) in parents.iter().enumerate().rev() {
            let parent = parent as usize;
            let own = messages[index * stride + column].load(simd);
            let above = messages[parent * stride + column].load(simd);
            let [sum, weights, total] = &mut work[index];
            let weights = weights.load(simd);
            let (of_own, of_above) =
                (shuffle(weights, [OWN; QUAD]), shuffle(weights, [PARENT; QUAD]));
            let mean = own.mul_add(of_own, above.mul_add(of_above, sum.load(simd)))
                / (of_own + of_above + total.load(simd));
            if self.head_width > LANES {
                (*sum, *total) = Default::default();
            }
            let mixed = mean.mul_add(scale.load(simd), shift.load(simd)).max(0.0);
            let row = &mut rows[index * stride + column];
            row.store(if residual { row.load(simd) + mixed } else { mixed });
            if residual {
                let (as_child, [sum, _, total]) =
                    (shuffle(weights, [CHILD; QUAD]), &mut work[parent]);
                sum.store(own.mul_add(as_child, sum.load(simd)));
                total.store(total.load(simd) + as_child);
            }
        }
    }
}

/// Gives each quad's lanes the values of the lanes named in `from`.
#[inline(always)]
fn shuffle<S: Simd>(x: f32x16<S>, from: [usize; QUAD]) -> f32x16<S> {
    let lanes = from.map(|lane| 0x0302_0100 + 0x0404_0404 * lane as u32);
    let bytes: [u8; 64] = bytemuck::cast([lanes.map(u32::to_le); QUAD]);
    x.swizzle_dyn_within_blocks(u8x64::load_array(x.simd, bytes))
}

/// Gives even lanes the sum over the even lanes of their head within this block, and odd likewise.
#[inline(always)]
fn sum_pairs_by_head<S: Simd>(mut x: f32x16<S>, head_width: usize) -> f32x16<S> {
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
