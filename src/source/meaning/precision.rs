//! What float32 and float64 can hold exactly.

/// Every whole number below this is exact in float64.
pub const EXACT_IN_DOUBLE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// Every whole number below this is exact in float32.
pub const EXACT_IN_SINGLE: f64 = (1u64 << f32::MANTISSA_DIGITS) as f64;

/// What `number` becomes once it has been stored as float32, if that differs and cannot be another whole number.
pub fn widened_from_single(number: f64) -> Option<f64> {
    let widened = f64::from(number as f32);
    let is_whole = widened.fract() == 0.0 && widened.abs() < EXACT_IN_DOUBLE;
    (widened != number && widened.is_finite() && !is_whole).then_some(widened)
}
