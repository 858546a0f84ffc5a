//! Cheap logarithms for features, the same to the last bit on every machine.

use std::ops::{Add, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

const MANTISSA_BITS: u32 = 23;
const MANTISSA: i32 = (1 << MANTISSA_BITS) - 1;
const EXPONENT_BIAS: i32 = 127;

/// One number, or one for each of sixteen spans.
pub(super) trait Real:
    Copy
    + Add<Output = Self>
    + Mul<Output = Self>
    + Add<f32, Output = Self>
    + Sub<f32, Output = Self>
    + Mul<f32, Output = Self>
{
    fn within(self, least: f32, most: f32) -> Self;

    /// The exponent of a positive number, and its mantissa from 1 to 2.
    fn take_apart(self) -> (Self, Self);
}

impl Real for f32 {
    #[inline(always)]
    fn within(self, least: f32, most: f32) -> Self {
        self.clamp(least, most)
    }

    #[inline(always)]
    fn take_apart(self) -> (Self, Self) {
        let bits = self.to_bits() as i32;
        let mantissa = bits & MANTISSA | EXPONENT_BIAS << MANTISSA_BITS;
        (((bits >> MANTISSA_BITS) - EXPONENT_BIAS) as f32, Self::from_bits(mantissa as u32))
    }
}

impl<S: Simd> Real for f32x16<S> {
    #[inline(always)]
    fn within(self, least: f32, most: f32) -> Self {
        self.max(least).min(most)
    }

    #[inline(always)]
    fn take_apart(self) -> (Self, Self) {
        let bits: i32x16<S> = self.bitcast();
        let mantissa = bits & MANTISSA | EXPONENT_BIAS << MANTISSA_BITS;
        (((bits >> MANTISSA_BITS) - EXPONENT_BIAS).to_float(), mantissa.bitcast())
    }
}

/// The natural logarithm of a positive number, within 0.001, and exact at 1.
#[inline(always)]
pub(super) fn ln<T: Real>(x: T) -> T {
    let (exponent, mantissa) = x.take_apart();
    let m = mantissa - 1.0;
    let log2_mantissa = m * (m * (m * 0.159_22 - 0.582_085) + 1.422_865);
    (exponent + log2_mantissa) * std::f32::consts::LN_2
}

/// 0 at `from`, rising to 1 at `to`.
#[inline(always)]
pub(super) fn ramp<T: Real>(value: T, from: f32, to: f32) -> T {
    ((value - from) * (1.0 / (to - from))).within(0.0, 1.0)
}

/// How unlikely something is that happened `count` times in `total`, in nats.
#[inline]
pub(super) fn surprise(count: f32, total: f32) -> f32 {
    /// One in 20,000. A busy call is no more surprised than one that has seen this many.
    const MOST: f32 = 10.0;
    ln((total + 1.0) / (count + 0.5)).clamp(0.0, MOST)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_logarithm_is_close_over_the_whole_range() {
        for step in -2000..3000 {
            let x = (step as f32 / 100.0).exp();
            assert!((super::ln(x) - x.ln()).abs() < 1e-3, "at {x}");
        }
    }
}
