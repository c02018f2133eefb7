//! Eight numbers side by side, on which plain loops become vector instructions.

use super::Real;

pub const LANES: usize = 8;

#[derive(Debug, Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Lanes<R>(pub [R; LANES]);

/// The same number in another precision.
#[inline(always)]
pub fn converted<From: Real, To: Real>(value: From) -> To {
    To::narrow(value.widen())
}

impl<R: Real> Lanes<R> {
    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> R) -> Self {
        let mut lanes = Self::default();
        for lane in 0..LANES {
            lanes.0[lane] = value(lane);
        }
        lanes
    }

    #[inline(always)]
    pub fn zip(&self, other: &Self, combine: impl Fn(R, R) -> R) -> Self {
        Self::from_fn(|lane| combine(self.0[lane], other.0[lane]))
    }

    #[inline(always)]
    pub fn scaled(&self, factor: R) -> Self {
        Self::from_fn(|lane| factor * self.0[lane])
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, factor: R, other: &Self) {
        *self = self.zip(other, |sum, x| sum + factor * x);
    }

    /// Adds the product of `a` and `b`, lane by lane.
    #[inline(always)]
    pub fn add_product(&mut self, a: &Self, b: &Self) {
        *self = Self::from_fn(|lane| self.0[lane] + a.0[lane] * b.0[lane]);
    }

    #[inline(always)]
    pub fn converted<To: Real>(&self) -> Lanes<To> {
        Lanes::from_fn(|lane| converted(self.0[lane]))
    }

    /// Σaᵢbᵢ over the lanes.
    #[inline(always)]
    pub fn dot(&self, other: &Self) -> R {
        R::total(self.zip(other, |a, b| a * b).0)
    }
}
