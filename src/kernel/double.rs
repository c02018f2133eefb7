//! Double-double arithmetic: a number as the unevaluated sum of two float64s, good to about 31
//! digits. The addition is the accurate one, which survives cancellation.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Double {
    pub high: f64,
    pub low: f64,
}

impl Double {
    /// a + b, exactly, by Knuth's two-sum: the rounded sum and its rounding error.
    #[inline(always)]
    pub fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let b_part = high - a;
        let a_part = high - b_part;
        Self { high, low: (a - a_part) + (b - b_part) }
    }

    /// a·b, exactly. A fused multiply-add gives the rounding error, a·b − round(a·b).
    #[inline(always)]
    pub fn product(a: f64, b: f64) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    /// a + b, exactly, by Dekker's fast two-sum. It requires |a| ≥ |b|.
    #[inline(always)]
    fn ordered_sum(a: f64, b: f64) -> Self {
        let high = a + b;
        Self { high, low: b - (high - a) }
    }

    /// One Newton step from the float64 root r: √x ≈ r + (x − r²)/2r.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let root = self.high.sqrt();
        if root == 0.0 {
            return Self::default();
        }
        let remainder = self - Self::product(root, root);
        Self::ordered_sum(root, remainder.high / (2.0 * root))
    }
}

impl From<f64> for Double {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Add for Double {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let highs = Self::sum(self.high, other.high);
        let lows = Self::sum(self.low, other.low);
        let partial = Self::ordered_sum(highs.high, highs.low + lows.high);
        Self::ordered_sum(partial.high, partial.low + lows.low)
    }
}

impl Neg for Double {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Sub for Double {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Double {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = Self::product(self.high, other.high);
        // The product of the two low words is too small to matter.
        let cross_terms = self.high * other.low + self.low * other.high;
        Self::ordered_sum(product.high, product.low + cross_terms)
    }
}

impl Div for Double {
    type Output = Self;
    /// Long division, with one float64 for a digit.
    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let first = self.high / other.high;
        let rest = self - other * first.into();
        let second = rest.high / other.high;
        let rest = rest - other * second.into();
        let third = rest.high / other.high;
        Self::ordered_sum(first, second) + third.into()
    }
}

impl AddAssign for Double {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Double {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
