//! The arithmetic that the two precisions, `f64` and [`Double`], have in common.
//! [`Real`](super::Real) adds the kernels on vectors and blocks.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Double;

pub trait Number:
    Copy
    + Default
    + Debug
    + PartialEq
    + Send
    + Sync
    + Serialize
    + DeserializeOwned
    + From<f64>
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
{
    /// Whether this is double-double.
    const PRECISE: bool;
    /// The relative rounding error of one operation.
    const EPSILON: f64;

    /// Rounds a double-double to this precision.
    fn narrow(value: Double) -> Self;
    /// The same value as a double-double.
    fn widen(self) -> Double;
    fn sqrt(self) -> Self;
}

impl Number for f64 {
    const PRECISE: bool = false;
    const EPSILON: f64 = f64::EPSILON;

    #[inline(always)]
    fn narrow(value: Double) -> Self {
        value.high
    }

    #[inline(always)]
    fn widen(self) -> Double {
        self.into()
    }

    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }
}

impl Number for Double {
    const PRECISE: bool = true;
    const EPSILON: f64 = f64::EPSILON * f64::EPSILON;

    #[inline(always)]
    fn narrow(value: Double) -> Self {
        value
    }

    #[inline(always)]
    fn widen(self) -> Double {
        self
    }

    fn sqrt(self) -> Self {
        Double::sqrt(self)
    }
}
