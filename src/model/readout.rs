//! From one row a span to one logit a trace: pooling, then a two-layer perceptron.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::dense::{Activation, Dense};
use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, reuse};

/// What the perceptron reads.
#[derive(Clone, Copy)]
pub(super) enum Pooling {
    Mean = 1,
    MeanAndMax = 2,
}

pub(super) struct Readout {
    row_blocks: usize,
    hidden: Dense,
    output: Dense,
}

impl Readout {
    pub fn read(
        file: &mut ModelReader<'_>,
        width: usize,
        pooling: Pooling,
    ) -> Result<Self, ModelError> {
        let hidden = Dense::width_of(file, "head.hidden")?;
        Ok(Self {
            row_blocks: width / LANES,
            hidden: Dense::read(file, "head.hidden", width * pooling as usize, hidden)?,
            output: Dense::read(file, "head.output", hidden, 1)?,
        })
    }

    /// The logit of each trace, given as a range of rows.
    pub fn logits<'a>(
        &self,
        level: Level,
        rows: &[Block],
        traces: &[Range<usize>],
        scratch: [&'a mut Vec<Block>; 2],
    ) -> impl Iterator<Item = f32> + use<'a> {
        let [first, second] = scratch;
        let pooled = reuse(first, traces.len() * self.hidden.input_blocks());
        dispatch!(level, simd => {
            for (trace, pooled) in traces.iter().zip(pooled.chunks_mut(self.hidden.input_blocks())) {
                let blocks = trace.start * self.row_blocks..trace.end * self.row_blocks;
                self.pool(simd, &rows[blocks], trace.len(), pooled);
            }
        });
        let hidden = self.hidden.apply(level, pooled, Activation::Relu, second);
        self.output.apply(level, hidden, Activation::Identity, first).iter().map(|row| row.0[0])
    }

    /// Writes the means, then the maxima if there is room.
    #[inline(always)]
    fn pool<S: Simd>(&self, simd: S, rows: &[Block], count: usize, pooled: &mut [Block]) {
        for column in 0..self.row_blocks {
            let (mut sum, mut max) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, f32::MIN));
            for row in 0..count {
                let value = rows[row * self.row_blocks + column].load(simd);
                (sum, max) = (sum + value, max.max(value));
            }
            pooled[column].store(sum / count.max(1) as f32);
            if let Some(maxima) = pooled.get_mut(self.row_blocks + column) {
                maxima.store(max);
            }
        }
    }
}
