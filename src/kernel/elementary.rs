//! The exponential and the logarithm without a branch or a call, so that loops over them become vector instructions. Each is
//! within a few units in the last place.

use pulp::Simd;

use super::float::multiply_add;

/// exp(−x), for x from −700 to 700.
#[inline(always)]
pub fn exp_of_minus(x: f64) -> f64 {
    exp_of_minus_by(pulp::Scalar::new(), x)
}

/// The same, with multiply-adds that are fused if `simd` has them. With x = k·ln 2 − r for a whole k, that is a Taylor series in r times 2⁻ᵏ.
#[inline(always)]
pub(super) fn exp_of_minus_by<S: Simd>(simd: S, x: f64) -> f64 {
    /// Adding this rounds a number to a whole one, and leaves that in the last bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    /// ln 2 in two parts, of which the first has so few digits that its product with k is exact.
    const LN_2_HIGH: f64 = f64::from_bits(std::f64::consts::LN_2.to_bits() & !0xffff_ffff);
    const LN_2_LOW: f64 = 4.749_325_039_031_672_6e-7;
    const INVERSE_FACTORIALS: [f64; 14] = {
        let mut inverses = [1.0; 14];
        let mut n = 1;
        while n < inverses.len() {
            inverses[n] = inverses[n - 1] / n as f64;
            n += 1;
        }
        inverses
    };
    let rounded = multiply_add(simd, x, std::f64::consts::LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let r = multiply_add(simd, k, LN_2_LOW, multiply_add(simd, k, LN_2_HIGH, -x));
    // The even and the odd powers are summed apart, which halves the chain of operations that wait for each other.
    let (mut even, mut odd) = (INVERSE_FACTORIALS[12], INVERSE_FACTORIALS[13]);
    let mut n = 12;
    while n > 0 {
        n -= 2;
        even = multiply_add(simd, even, r * r, INVERSE_FACTORIALS[n]);
        odd = multiply_add(simd, odd, r * r, INVERSE_FACTORIALS[n + 1]);
    }
    let series = multiply_add(simd, odd, r, even);
    f64::from_bits(series.to_bits().wrapping_sub(rounded.to_bits() << 52))
}

/// ln((1 + s)/(1 − s)), for s within a third of 0. That is 2s·(1 + s²/3 + s⁴/5 + …).
#[inline(always)]
fn log_of_ratio(s: f64) -> f64 {
    const TERMS: u32 = 18;
    let (square, mut even, mut odd) = (s * s, 0.0, 0.0);
    for term in (0..TERMS / 2).rev() {
        even = even * (square * square) + f64::from(4 * term + 1).recip();
        odd = odd * (square * square) + f64::from(4 * term + 3).recip();
    }
    2.0 * s * (even + odd * square)
}

/// ln(1 + x), for x from 0 to 1.
#[inline(always)]
pub fn log_of_one_plus(x: f64) -> f64 {
    log_of_ratio(x / (2.0 + x))
}

/// ln x, for a normal x above 0. With x = 2ᵏ·m for an m from √½ to √2, that is k·ln 2 + ln m.
#[inline(always)]
pub fn logarithm(x: f64) -> f64 {
    const FRACTION_BITS: u32 = 52;
    let k = (x.to_bits() as i64).wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits() as i64) >> FRACTION_BITS;
    let m = f64::from_bits(x.to_bits().wrapping_sub((k as u64) << FRACTION_BITS));
    f64::from(k as i32) * std::f64::consts::LN_2 + log_of_ratio((m - 1.0) / (m + 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_equals_the_standard_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let check = |found: f64, exact: f64| {
            assert!((found - exact).abs() <= 4.0 * f64::EPSILON * exact.abs(), "{found:e} is not {exact:e}");
        };
        for _ in 0..100_000 {
            let x = 1400.0 * (rng.f64() - 0.5) * 0.1f64.powi(rng.i32(0..6));
            check(exp_of_minus(x), (-x).exp());
            check(logarithm(x.exp()), x.exp().ln());
            check(log_of_one_plus((-x.abs()).exp()), (-x.abs()).exp().ln_1p());
        }
        assert_eq!([exp_of_minus(0.0), logarithm(1.0), log_of_one_plus(0.0)], [1.0, 0.0, 0.0]);
    }
}
