//! The room that the gate leaves for chance.

use statrs::distribution::{ContinuousCDF, Normal};

/// How often a sound model may be refused by all the tests of one kind together: about once in thirty years of nights.
const FALSE_ALARMS: f64 = 1e-4;

/// The standard errors by which a figure must be worse, if it is one of so many `tests` (Bonferroni's correction).
pub(super) fn standard_errors(tests: usize) -> f64 {
    Normal::standard().inverse_cdf(1.0 - FALSE_ALARMS / tests.max(1) as f64)
}

/// The share of the noise's variance σ² by which one model's mean squared error on `rows` rows can exceed another's by
/// chance. If their predictions differ by δ, the excess has the standard error 2σ·√(δ²/rows), and where one model is simply
/// the other with errors added, the excess is δ².
pub(super) fn excess_by_chance(rows: f64, tests: usize) -> f64 {
    4.0 * standard_errors(tests).powi(2) / rows
}
