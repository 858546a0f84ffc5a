//! From one row a span to one logit a trace: pooling, then a two-layer perceptron.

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
    pooling: Pooling,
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
            pooling,
            hidden: Dense::read(file, "head.hidden", width * pooling as usize, hidden)?,
            output: Dense::read(file, "head.output", hidden, 1)?,
        })
    }

    pub fn logit(&self, level: Level, rows: &[Block], scratch: [&mut Vec<Block>; 2]) -> f32 {
        let [first, second] = scratch;
        let pooled = reuse(first, 2 * self.row_blocks);
        dispatch!(level, simd => self.pool(simd, rows, pooled));
        let pooled = &pooled[..self.row_blocks * self.pooling as usize];
        let hidden = self.hidden.apply(level, pooled, Activation::Relu, second);
        self.output.apply(level, hidden, Activation::Identity, first)[0].0[0]
    }

    /// Writes the means, then the maxima.
    #[inline(always)]
    fn pool<S: Simd>(&self, simd: S, rows: &[Block], pooled: &mut [Block]) {
        let count = (rows.len() / self.row_blocks).max(1) as f32;
        for column in 0..self.row_blocks {
            let (mut sum, mut max) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, f32::MIN));
            for row in rows.chunks_exact(self.row_blocks) {
                sum += row[column].load(simd);
                max = max.max(row[column].load(simd));
            }
            pooled[column].store(sum / count);
            pooled[self.row_blocks + column].store(max);
        }
    }
}
