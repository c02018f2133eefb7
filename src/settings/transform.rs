//! The scale on which the targets are fitted, where that is not their own.

/// A function of the targets. Predictions are its plain inverse, with no correction for bias.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transform {
    /// The natural logarithm.
    Log,
    /// ln(1 + y).
    Log1p,
    /// The square root.
    Sqrt,
}

impl Transform {
    pub(crate) const ALL: [Self; 3] = [Self::Log, Self::Log1p, Self::Sqrt];

    /// Its name in a formula.
    pub fn name(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Log1p => "log1p",
            Self::Sqrt => "sqrt",
        }
    }

    /// A value of the fitted scale on the target's own. No square root is negative, so such a value gives 0.
    pub fn inverse(self, value: f64) -> f64 {
        match self {
            Self::Log => value.exp(),
            Self::Log1p => value.exp_m1(),
            Self::Sqrt => value.max(0.0).powi(2),
        }
    }

    /// The derivative of the inverse, which carries a small deviation over to the target's own scale.
    pub(crate) fn inverse_slope(self, value: f64) -> f64 {
        match self {
            Self::Log | Self::Log1p => value.exp(),
            Self::Sqrt => 2.0 * value.abs(),
        }
    }
}
