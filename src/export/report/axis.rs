//! A chart's axis: the range that it covers, and its ticks.

use super::html::{amount, rough_percent};
use crate::model::Points;
use crate::runtime::time::{self, DAY, HOUR, MINUTE, YEAR};

/// The room at each end, as a share of the values' range.
const MARGIN: f64 = 0.04;
/// Values that differ by less than this, relatively, are drawn as one.
const SAME: f64 = 1e-9;
/// Ticks are at least the axis's length over this apart.
const MOST_STEPS: f64 = 5.5;
const MOST_STEPS_OF_TIME: f64 = 4.5;
const MOST_TICKS: u8 = 8;
/// A logarithmic axis of more decades than this has ticks only at powers of ten.
const MANY_DECADES: f64 = 1.5;

/// On a logarithmic axis, `low` and `high` are logarithms.
#[derive(Clone, Copy)]
pub struct Axis {
    low: f64,
    high: f64,
    scale: Scale,
}

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    Logarithmic,
    Percent,
    /// Seconds since 1970.
    Time,
}

/// A time as a date, and with its hour and minute unless it is a midnight.
pub fn date(seconds: f64) -> String {
    let text = time::text(seconds);
    text.strip_suffix(" 00:00:00").or(text.get(..text.len().saturating_sub(3))).unwrap_or(&text).to_owned()
}

impl Axis {
    /// An axis that covers `values`, with a little room at its ends.
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = Vec::from_iter(values.into_iter().filter(|value| value.is_finite()));
        let low = finite.iter().copied().reduce(f64::min).unwrap_or(0.0);
        let high = finite.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let is_one_value = high - low <= SAME * high.abs();
        let room = if is_one_value { (0.1 * high.abs()).max(0.5) } else { MARGIN * (high - low) };
        Self { low: low - room, high: high + room, scale: Scale::Linear }
    }

    /// A logarithmic axis that covers the positive ones of `values`.
    pub fn logarithmic(values: impl IntoIterator<Item = f64>) -> Self {
        Self { scale: Scale::Logarithmic, ..Self::linear(values.into_iter().map(f64::log10)) }
    }

    /// One that covers some shares.
    pub fn percent(values: impl IntoIterator<Item = f64>) -> Self {
        Self { scale: Scale::Percent, ..Self::linear(values) }
    }

    /// One that covers some times.
    pub fn time(values: impl IntoIterator<Item = f64>) -> Self {
        Self { scale: Scale::Time, ..Self::linear(values) }
    }

    fn is_log(self) -> bool {
        self.scale == Scale::Logarithmic
    }

    /// A value as the axis spells it.
    pub fn label(self, value: f64) -> String {
        match self.scale {
            Scale::Percent => rough_percent(value),
            Scale::Time => date(value),
            Scale::Linear | Scale::Logarithmic => amount(value),
        }
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn share(self, value: f64) -> f64 {
        let position = if self.is_log() { value.log10() } else { value };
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
        if self.is_log() && length > MANY_DECADES { step.max(1.0) } else { step }
    }

    /// The multiples of `step` that it covers.
    fn multiples(self, step: f64) -> impl Iterator<Item = f64> {
        let first = (self.low / step).ceil();
        (0..MOST_TICKS).map(move |index| (first + f64::from(index)) * step).filter(move |&tick| tick <= self.high)
    }

    /// Ticks at the starts of years, months, days or hours. Their labels are long, so they are few.
    fn ticks_of_time(self) -> Vec<(f64, String)> {
        const MONTH: f64 = YEAR / 12.0;
        let least = (self.high - self.low) / MOST_STEPS_OF_TIME;
        let lengths =
            [1.0, 10.0, MINUTE, 10.0 * MINUTE, HOUR, 3.0 * HOUR, 12.0 * HOUR, DAY, 2.0 * DAY, 7.0 * DAY, 14.0 * DAY];
        if let Some(step) = lengths.into_iter().find(|&step| step >= least) {
            // Within a day or two, the year goes without saying.
            let shown = if step >= DAY {
                0..10
            } else if step >= MINUTE {
                5..16
            } else {
                11..19
            };
            return self
                .multiples(step)
                .filter_map(|tick| Some((tick, time::text(tick).get(shown.clone())?.to_owned())))
                .collect();
        }
        let years =
            || 12.0 * Self { low: 0.0, high: (MOST_STEPS * least / YEAR).max(MOST_STEPS), scale: Scale::Linear }.step();
        let months = [1.0, 2.0, 3.0, 6.0].into_iter().find(|months| months * MONTH >= least).unwrap_or_else(years);
        let month_of = |seconds: f64| time::month_of(seconds).map_or(f64::NAN, f64::from) + 1970.0 * 12.0;
        let in_months = Self { low: month_of(self.low) + 1.0, high: month_of(self.high), ..self };
        let tick = |month: f64| {
            let start = time::month_start(month as i64 - 1970 * 12)?;
            Some((start, time::text(start).get(..if months >= 12.0 { 4 } else { 7 })?.to_owned()))
        };
        in_months.multiples(months).filter_map(tick).collect()
    }

    /// The values that get a grid line, each with its label.
    pub fn ticks(self) -> Vec<(f64, String)> {
        if self.scale == Scale::Time {
            return self.ticks_of_time();
        }
        let step = self.step();
        let values = self.multiples(step).map(|position| if self.is_log() { 10f64.powf(position) } else { position });
        let mut ticks = Vec::from_iter(values.map(|value| (value, self.label(value))));
        // On a short stretch far from 0, the usual digits do not tell the ticks apart.
        if !self.is_log() && ticks.windows(2).any(|pair| pair[0].1 == pair[1].1) {
            let (unit, sign) = if self.scale == Scale::Percent { (100.0, "%") } else { (1.0, "") };
            let decimals = (-(step * unit).log10().floor()).max(0.0) as usize;
            ticks.iter_mut().for_each(|(value, label)| *label = format!("{:.decimals$}{sign}", *value * unit));
        }
        ticks
    }
}

/// The axis of a variable that has no levels.
pub fn axis_of(points: &Points) -> Option<(Axis, &[f64])> {
    match points {
        Points::Numbers(numbers) => Some((Axis::linear(numbers.iter().copied()), numbers)),
        Points::Times(times) => Some((Axis::time(times.iter().copied()), times)),
        Points::Levels(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_ticks_on_the_calendar() {
        let cases = [
            (["1949-03-01", "1960-12-01"], "1950 1955 1960"),
            (["2023-02-10", "2024-01-20"], "2023-04 2023-07 2023-10 2024-01"),
            (["2024-02-27", "2024-03-01"], "2024-02-27 2024-02-28 2024-02-29 2024-03-01"),
        ];
        for (ends, expected) in cases {
            let ticks = Axis::time(ends.map(|end| time::instant(end).unwrap())).ticks();
            assert_eq!(Vec::from_iter(ticks.into_iter().map(|(_, label)| label)).join(" "), expected);
        }
    }
}
