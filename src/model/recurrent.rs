//! One LSTM layer, with its gates in PyTorch's order: input, forget, cell, output.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::dense::{Activation, Dense};
use super::file::{ModelError, ModelReader};
use super::lanes::{Block, LANES, exp, reuse};

pub(super) const GATES: usize = 4;

pub(super) struct Recurrent {
    /// From the last step's output to this step's gates.
    feedback: Dense,
    /// Blocks in the output of one step.
    pub blocks: usize,
}

impl Recurrent {
    pub fn read(file: &mut ModelReader<'_>, name: &str) -> Result<Self, ModelError> {
        let name = format!("{name}.feedback");
        let blocks = Dense::width_of(file, &name)?.div_ceil(GATES * LANES);
        let width = blocks * LANES;
        Ok(Self { feedback: Dense::read_unbiased(file, &name, width, GATES * width)?, blocks })
    }

    /// Numbers in the gates of one step.
    pub fn gate_width(&self) -> usize {
        GATES * self.blocks * LANES
    }

    /// Runs over the steps. `drive` is what each step's input adds to its gates, biases included.
    pub fn run<'a>(
        &self,
        level: Level,
        drive: &[Block],
        outputs: impl Iterator<Item = &'a mut [Block]>,
        [state, gates]: [&mut Vec<Block>; 2],
    ) {
        let state = reuse(state, 2 * self.blocks);
        state.fill(Block::default());
        let (hidden, cell) = state.split_at_mut(self.blocks);
        for (drive, output) in drive.chunks_exact(GATES * self.blocks).zip(outputs) {
            let feedback = self.feedback.apply(level, hidden, Activation::Identity, gates);
            step(level, drive, feedback, cell, hidden);
            output.copy_from_slice(hidden);
        }
    }
}

fn step(level: Level, drive: &[Block], feedback: &[Block], cell: &mut [Block], out: &mut [Block]) {
    let blocks = cell.len();
    dispatch!(level, simd => {
        for (at, (cell, out)) in cell.iter_mut().zip(out).enumerate() {
            let input = gate(simd, drive, feedback, at);
            let forget = gate(simd, drive, feedback, blocks + at);
            let candidate = gate(simd, drive, feedback, 2 * blocks + at);
            let output = gate(simd, drive, feedback, 3 * blocks + at);
            let memory = sigmoid(forget).mul_add(cell.load(simd), sigmoid(input) * tanh(candidate));
            cell.store(memory);
            out.store(sigmoid(output) * tanh(memory));
        }
    });
}

#[inline(always)]
fn gate<S: Simd>(simd: S, drive: &[Block], feedback: &[Block], at: usize) -> f32x16<S> {
    drive[at].load(simd) + feedback[at].load(simd)
}

#[inline(always)]
fn sigmoid<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    /// From here on the result is within rounding of 0, and `exp` is still far from overflow.
    const SATURATED: f32 = 20.0;
    f32x16::splat(x.simd, 1.0) / (exp((-x).min(SATURATED)) + 1.0)
}

#[inline(always)]
fn tanh<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    sigmoid(x + x).mul_add(2.0, -1.0)
}
