//! A fully connected layer.

use std::borrow::Borrow;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, blocks, reuse};

/// Rows that share each load of a weight. Four fill half of AVX2's registers with sums.
const TILE: usize = 4;
/// The widest layer, which bounds the work and memory that one span can cost.
const MAX_WIDTH: usize = 1 << 16;

/// What follows the affine map.
#[derive(Clone, Copy)]
pub(super) enum Activation {
    Identity,
    Relu,
}

pub(super) struct Dense {
    /// For each output block, one block for each input.
    weights: Vec<Block>,
    bias: Vec<Block>,
    input_blocks: usize,
}

impl Dense {
    /// Reads `NAME.weight` (outputs × inputs, as PyTorch has it) and `NAME.bias`.
    /// `inputs` is a multiple of [`LANES`]; the outputs are padded to one with zeros.
    pub fn read(
        file: &mut ModelReader<'_>,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, ModelError> {
        let mut dense = Self::read_unbiased(file, name, inputs, outputs)?;
        dense.bias = blocks(&file.floats(&format!("{name}.bias"), &[outputs])?);
        Ok(dense)
    }

    /// Reads `NAME.weight` alone.
    pub fn read_unbiased(
        file: &mut ModelReader<'_>,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, ModelError> {
        let values = file.floats(&format!("{name}.weight"), &[outputs, inputs])?;
        let bias = vec![Block::default(); outputs.div_ceil(LANES)];
        let mut weights = vec![Block::default(); bias.len() * inputs];
        for (output, row) in values.chunks(inputs).enumerate() {
            for (input, &value) in row.iter().enumerate() {
                weights[output / LANES * inputs + input].0[output % LANES] = value;
            }
        }
        Ok(Self { weights, bias, input_blocks: inputs / LANES })
    }

    /// The outputs of `NAME.weight`, which must fill whole blocks as they feed another layer.
    pub fn width_of(file: &ModelReader<'_>, name: &str) -> Result<usize, ModelError> {
        let name = format!("{name}.weight");
        let [width, _] = file.shape(&name)?;
        if width % LANES != 0 || width > MAX_WIDTH {
            let problem = format!("has {width} rows, not a multiple of {LANES} up to {MAX_WIDTH}");
            return Err(ModelError::tensor(&name, problem));
        }
        Ok(width)
    }

    pub fn input_blocks(&self) -> usize {
        self.input_blocks
    }

    pub fn output_blocks(&self) -> usize {
        self.bias.len()
    }

    /// Maps each row of `input` to a row at the start of `buffer`.
    pub fn apply<'a>(
        &self,
        level: Level,
        input: &[impl Borrow<[f32; LANES]>],
        activation: Activation,
        buffer: &'a mut Vec<Block>,
    ) -> &'a mut [Block] {
        let output = reuse(buffer, input.len() / self.input_blocks * self.bias.len());
        let floor = match activation {
            Activation::Identity => f32::NEG_INFINITY,
            Activation::Relu => 0.0,
        };
        dispatch!(level, simd => self.multiply(simd, input, floor, output));
        output
    }

    #[inline(always)]
    fn multiply<S: Simd, B: Borrow<[f32; LANES]>>(
        &self,
        simd: S,
        input: &[B],
        floor: f32,
        output: &mut [Block],
    ) {
        let (inputs, outputs) = (self.input_blocks, self.bias.len());
        let mut tiles = input.chunks_exact(TILE * inputs);
        let mut results = output.chunks_exact_mut(TILE * outputs);
        for (tile, result) in tiles.by_ref().zip(results.by_ref()) {
            self.multiply_rows::<S, B, TILE>(simd, tile, floor, result);
        }
        let rows = tiles.remainder().chunks_exact(inputs);
        for (row, result) in rows.zip(results.into_remainder().chunks_exact_mut(outputs)) {
            self.multiply_rows::<S, B, 1>(simd, row, floor, result);
        }
    }

    #[inline(always)]
    fn multiply_rows<S: Simd, B: Borrow<[f32; LANES]>, const ROWS: usize>(
        &self,
        simd: S,
        input: &[B],
        floor: f32,
        output: &mut [Block],
    ) {
        let (inputs, outputs) = (self.input_blocks, self.bias.len());
        let squares = self.weights.as_chunks::<LANES>().0;
        for (column, bias) in self.bias.iter().enumerate() {
            let mut sums = [bias.load(simd); ROWS];
            for (block, square) in squares[column * inputs..][..inputs].iter().enumerate() {
                let rows: [&[f32; LANES]; ROWS] =
                    std::array::from_fn(|row| input[row * inputs + block].borrow());
                for (lane, weight) in square.iter().enumerate() {
                    let weight = weight.load(simd);
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = f32x16::splat(simd, row[lane]).mul_add(weight, *sum);
                    }
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                output[row * outputs + column].store(sum.max(floor));
            }
        }
    }
}
