//! A chart's axis: the range that it covers, and its ticks.

/// The room at each end, as a share of the values' range.
const MARGIN: f64 = 0.04;
/// Values that differ by less than this, relatively, are drawn as one.
const SAME: f64 = 1e-9;
/// Ticks are at least the axis's length over this apart.
const MOST_STEPS: f64 = 5.5;
const MOST_TICKS: u8 = 8;
/// A logarithmic axis of more decades than this has ticks only at powers of ten.
const MANY_DECADES: f64 = 1.5;

/// On a logarithmic axis, `low` and `high` are logarithms.
#[derive(Clone, Copy)]
pub struct Axis {
    low: f64,
    high: f64,
    is_log: bool,
}

impl Axis {
    /// An axis that covers `values`, with a little room at its ends.
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = Vec::from_iter(values.into_iter().filter(|value| value.is_finite()));
        let low = finite.iter().copied().reduce(f64::min).unwrap_or(0.0);
        let high = finite.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let is_one_value = high - low <= SAME * high.abs();
        let room = if is_one_value { (0.1 * high.abs()).max(0.5) } else { MARGIN * (high - low) };
        Self { low: low - room, high: high + room, is_log: false }
    }

    /// A logarithmic axis that covers the positive ones of `values`.
    pub fn logarithmic(values: impl IntoIterator<Item = f64>) -> Self {
        Self { is_log: true, ..Self::linear(values.into_iter().map(f64::log10)) }
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn share(self, value: f64) -> f64 {
        let position = if self.is_log { value.log10() } else { value };
        let share = (position - self.low) / (self.high - self.low);
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }

    /// The distance between ticks: 1, 2 or 5 times a power of ten.
    fn step(self) -> f64 {
        let length = self.high - self.low;
        let least = length / MOST_STEPS;
        let decade = 10f64.powf(least.log10().floor());
        let round_steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * decade);
        let step = round_steps.into_iter().find(|&step| step >= least).unwrap_or(least);
        if self.is_log && length > MANY_DECADES { step.max(1.0) } else { step }
    }

    /// The values that get a grid line and a label.
    pub fn ticks(self) -> Vec<f64> {
        let step = self.step();
        let first = (self.low / step).ceil();
        let mut ticks = Vec::new();
        for index in 0..MOST_TICKS {
            let position = (first + f64::from(index)) * step;
            if position <= self.high {
                ticks.push(if self.is_log { 10f64.powf(position) } else { position });
            }
        }
        ticks
    }
}
