//! Cheap logarithms for features, the same to the last bit on every machine.

/// The natural logarithm of a positive number, within 0.001, and exact at 1.
#[inline]
pub(super) fn ln(x: f32) -> f32 {
    let bits = x.to_bits();
    let exponent = (bits >> 23) as i32 - 127;
    let m = f32::from_bits(bits & 0x007f_ffff | 0x3f80_0000) - 1.0;
    let log2_mantissa = m * (1.422_865 + m * (-0.582_085 + m * 0.159_22));
    (exponent as f32 + log2_mantissa) * std::f32::consts::LN_2
}

/// 0 at `from`, rising to 1 at `to`.
#[inline]
pub(super) fn ramp(value: f32, from: f32, to: f32) -> f32 {
    ((value - from) * (1.0 / (to - from))).clamp(0.0, 1.0)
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
