//! Rows of numbers in SIMD-sized blocks, and the arithmetic that the kernels share.
//!
//! Whatever is generic over [`Simd`] must be inlined into its `dispatch!` to get that
//! instruction set, hence `inline(always)`.

use std::borrow::Borrow;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

/// Numbers in a block. Every layer's width is a multiple of it.
pub const LANES: usize = 16;

/// One cache line, and one AVX-512 register.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Block(pub [f32; LANES]);

impl Block {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }
}

impl Borrow<[f32; LANES]> for Block {
    #[inline(always)]
    fn borrow(&self) -> &[f32; LANES] {
        &self.0
    }
}

/// Copies numbers into blocks, padding the last with zeros.
pub(super) fn blocks(values: &[f32]) -> Vec<Block> {
    let block = |chunk: &[f32]| {
        let mut block = Block::default();
        block.0[..chunk.len()].copy_from_slice(chunk);
        block
    };
    values.chunks(LANES).map(block).collect()
}

/// The first `len` blocks of a buffer that only grows. They hold stale numbers.
pub(super) fn reuse(buffer: &mut Vec<Block>, len: usize) -> &mut [Block] {
    if buffer.len() < len {
        buffer.resize(len, Block::default());
    }
    &mut buffer[..len]
}

/// e to the power of `x`, for `x` up to 80, within a few parts in a million.
#[inline(always)]
pub(super) fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    /// Keeps results, and their products with weights, clear of slow subnormal numbers.
    const FLOOR: f32 = -40.0;
    /// Adding it rounds to an integer, and leaves that plus the exponent bias in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// The Taylor series of 2^f from the fifth power down; |f| is at most a half.
    const SERIES: [f32; 5] =
        [0.001_333_355_8, 0.009_618_129, 0.055_504_11, 0.240_226_5, std::f32::consts::LN_2];

    let power = x.max(FLOOR) * std::f32::consts::LOG2_E;
    let rounded = power + ROUNDER;
    let fraction = power - (rounded - ROUNDER);
    let mut series = f32x16::splat(x.simd, SERIES[0]);
    for term in &SERIES[1..] {
        series = series.mul_add(fraction, *term);
    }
    let exponent: u32x16<S> = rounded.to_bits() << (f32::MANTISSA_DIGITS - 1);
    series.mul_add(fraction, 1.0) * f32x16::from_bits(exponent)
}
