//! The values at which a variable is tried. A number takes only values that some row has, so every term can be made of them.

use std::cmp::Reverse;

use serde::Serialize;

use super::marginals::level_counts;
use super::table::Table;
use super::variables::{Kind, Variable};
use crate::model::Model;
use crate::source::meaning::MISSING_LEVEL;
use crate::terms::CalendarPart;

/// The most points of a number, which are as many by its ranks as by its range; those of a time; the most levels.
const POINTS: usize = 40;
const POINTS_OF_A_TIME: usize = 80;
const LEVELS: usize = 24;
/// This share of the rows is left out at each end of a number, so that outliers do not set its axis.
const TAIL: f64 = 0.005;
const BINS: usize = 30;

const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The values of a column along the axis of a picture.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Points {
    /// They ascend.
    Numbers(Vec<f64>),
    /// The same as seconds since 1970.
    Times(Vec<f64>),
    /// In their natural order.
    Levels(Vec<String>),
}

#[derive(Clone)]
pub(super) struct Grid {
    pub points: Points,
    /// For each point, the value of each of the variable's slots.
    pub values: Vec<Vec<f64>>,
    /// The share of the rows in each level, or in each of some equal bins from the first point to the last.
    pub shares: Vec<f64>,
    pub levels_left_out: usize,
}

/// The place of a weekday or a month in the calendar, by its name or by its first three letters.
fn place_in(names: &[&str], level: &str) -> Option<usize> {
    names.iter().position(|name| name.eq_ignore_ascii_case(level) || name[..3].eq_ignore_ascii_case(level))
}

/// Sorts levels as numbers, as weekdays or as months if all are such, and else as words with numbers in them. A missing one is last.
fn sort_naturally<T>(levels: &mut [(String, T)]) {
    let as_number = |name: &str| name.parse::<f64>().ok();
    let as_weekday = |name: &str| Some(place_in(&WEEKDAYS, name)? as f64);
    let as_month = |name: &str| Some(place_in(&MONTHS, name)? as f64);
    type Reading<'a> = &'a dyn Fn(&str) -> Option<f64>;
    let readings: [Reading; 3] = [&as_number, &as_weekday, &as_month];
    let reads_all = |read: &&Reading| levels.iter().all(|(name, _)| name.is_empty() || read(name).is_some());
    if let Some(read) = readings.iter().find(reads_all) {
        return levels.sort_by(|a, b| read(&a.0).unwrap_or(f64::NAN).total_cmp(&read(&b.0).unwrap_or(f64::NAN)));
    }
    levels.sort_by_cached_key(|(name, _)| {
        let text = name.to_lowercase();
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let key = runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec()));
        (name.is_empty(), Vec::from_iter(key))
    });
}

/// A level as it is shown. Weekdays and months have their names.
fn label(variable: &Variable, level: &str) -> String {
    let names: &[&str] = match variable.kind {
        Kind::Cycle(CalendarPart::Weekday) => &WEEKDAYS,
        Kind::Cycle(CalendarPart::Month) => &MONTHS,
        _ => &[],
    };
    let named = level.parse::<usize>().ok().and_then(|number| names.get(number.checked_sub(1)?));
    if level.is_empty() { MISSING_LEVEL } else { named.copied().unwrap_or(level) }.to_owned()
}

impl Grid {
    /// There is none if the variable has just one value. `is_of_rows` says whether the table has rows that were given.
    pub fn new(model: &Model, variable: &Variable, table: &mut Table, is_of_rows: bool) -> Option<Self> {
        let grid = match variable.kind {
            Kind::Levels => Self::of_levels(model, variable, table, is_of_rows),
            _ => Self::of_numbers(model, variable, table),
        };
        (grid.values.len() > 1).then_some(grid)
    }

    /// The levels with the most rows in training, or if the model does not list them, in the table.
    fn of_levels(model: &Model, variable: &Variable, table: &mut Table, is_of_rows: bool) -> Self {
        let (slot, layout) = (variable.slots[0], &model.layout());
        let mut in_table = vec![0; table.names[slot].len()];
        table.columns[slot].iter().for_each(|&code| in_table[code as usize] += 1);
        let mut counts = level_counts(model, layout, variable);
        if counts.is_empty() {
            let names = table.names[slot].iter().map(|name| name.to_string().into());
            counts.extend(names.zip(in_table.iter().copied()).filter(|&(_, rows)| rows > 0));
        }
        let (all, total) = (counts.len(), counts.iter().map(|&(_, rows)| rows as f64).sum::<f64>());
        if all > LEVELS {
            counts.select_nth_unstable_by(LEVELS, |a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        }
        let mut levels = Vec::from_iter(counts.into_iter().take(LEVELS).map(|(name, rows)| (name.into_owned(), rows)));
        sort_naturally(&mut levels);
        let codes = Vec::from_iter(levels.iter().map(|(name, _)| table.code(slot, name)));
        let share = |(&(_, rows), &code): (&(String, u64), &f64)| match is_of_rows {
            true => in_table.get(code as usize).map_or(0.0, |&rows| rows as f64 / table.rows as f64),
            false => rows as f64 / total,
        };
        Self {
            points: Points::Levels(levels.iter().map(|(name, _)| label(variable, name)).collect()),
            values: codes.iter().map(|&code| vec![code]).collect(),
            shares: levels.iter().zip(&codes).map(share).collect(),
            levels_left_out: all - levels.len(),
        }
    }

    fn of_numbers(model: &Model, variable: &Variable, table: &Table) -> Self {
        let column = &table.columns[variable.slots[0]];
        let mut rows = Vec::from_iter((0..table.rows).filter(|&row| column[row].is_finite()));
        rows.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
        let runs = Vec::from_iter(rows.chunk_by(|&a, &b| column[a] == column[b]));
        let most = if variable.kind == Kind::Trend { POINTS_OF_A_TIME } else { POINTS };
        let chosen = if runs.len() <= most {
            runs.iter().map(|run| run[0]).collect()
        } else {
            let tail = if variable.kind == Kind::Number { (TAIL * rows.len() as f64) as usize } else { 0 };
            let inner = &rows[tail..rows.len() - tail];
            spread_out(if column[inner[0]] < column[inner[inner.len() - 1]] { inner } else { &rows }, column, most)
        };
        let shown = Vec::from_iter(chosen.iter().map(|&row| column[row]));
        let values =
            chosen.iter().map(|&row| variable.slots.iter().map(|&slot| table.columns[slot][row]).collect()).collect();

        let factor = variable.as_levels();
        let has_levels = model.terms.factors().any(|of| Some(of) == factor.as_ref());
        let is_few = runs.len() <= if has_levels || matches!(variable.kind, Kind::Cycle(_)) { LEVELS } else { 2 };
        if is_few && variable.kind != Kind::Trend {
            let points = Points::Levels(shown.iter().map(|value| label(variable, &value.to_string())).collect());
            let shares = runs.iter().map(|run| run.len() as f64 / table.rows as f64).collect();
            return Self { points, values, shares, levels_left_out: 0 };
        }
        let mut shares = vec![0.0; BINS];
        if let [first, .., last] = shown[..] {
            for value in rows.iter().map(|&row| column[row]).filter(|value| (first..=last).contains(value)) {
                shares[(((value - first) / (last - first) * BINS as f64) as usize).min(BINS - 1)] +=
                    1.0 / table.rows as f64;
            }
        }
        let points = if variable.kind == Kind::Trend { Points::Times(shown) } else { Points::Numbers(shown) };
        Self { points, values, shares, levels_left_out: 0 }
    }

    /// At most so many of its points: the commonest levels, or numbers that are spread evenly.
    pub fn thinned(&self, most: usize) -> Self {
        let mut kept = Vec::from_iter(0..self.values.len());
        match &self.points {
            _ if kept.len() <= most => {}
            Points::Levels(_) => {
                kept.sort_by(|&a, &b| self.shares[b].total_cmp(&self.shares[a]));
                kept.truncate(most);
                kept.sort_unstable();
            }
            Points::Numbers(numbers) | Points::Times(numbers) => kept = by_range(&kept, numbers, most).collect(),
        }
        kept.dedup();
        fn pick<T: Clone>(all: &[T], kept: &[usize]) -> Vec<T> {
            kept.iter().map(|&place| all[place].clone()).collect()
        }
        let points = match &self.points {
            Points::Numbers(numbers) => Points::Numbers(pick(numbers, &kept)),
            Points::Times(times) => Points::Times(pick(times, &kept)),
            Points::Levels(names) => Points::Levels(pick(names, &kept)),
        };
        Self { points, values: pick(&self.values, &kept), shares: Vec::new(), levels_left_out: 0 }
    }

    /// The place of the point that a value of its first slot belongs to, if there is one.
    pub fn nearest(&self, value: f64) -> Option<usize> {
        let distance = |place: &usize| (self.values[*place][0] - value).abs();
        let nearest = (0..self.values.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        (distance(&nearest) == 0.0 || (value.is_finite() && !matches!(self.points, Points::Levels(_))))
            .then_some(nearest)
    }
}

/// Of some rows that are sorted by a column, the ones nearest to so many evenly spaced values.
fn by_range<'a>(rows: &'a [usize], column: &'a [f64], count: usize) -> impl Iterator<Item = usize> + 'a {
    let (first, last) = (column[rows[0]], column[rows[rows.len() - 1]]);
    (0..count).map(move |step| {
        let value = first + (last - first) * step as f64 / (count - 1) as f64;
        let after = rows.partition_point(|&row| column[row] < value).clamp(1, rows.len() - 1);
        let [below, above] = [rows[after - 1], rows[after]];
        if value - column[below] <= column[above] - value { below } else { above }
    })
}

/// At most so many of them, with different values: half by their range, and half by their ranks.
fn spread_out(rows: &[usize], column: &[f64], most: usize) -> Vec<usize> {
    let half = most / 2;
    let by_rank = (1..=half).map(|step| rows[(rows.len() - 1) * step / (half + 1)]);
    let mut chosen = Vec::from_iter(by_range(rows, column, half).chain(by_rank));
    chosen.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
    chosen.dedup_by_key(|row| column[*row]);
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_are_in_their_natural_order() {
        let orders: [&[&str]; 4] = [
            &["-2", "1.5", "9", "10", ""],
            &["Mon", "tuesday", "Fri", "SUN"],
            &["Jan", "April", "dec", ""],
            &["a2", "A10", "b", "week 9", "week 10", ""],
        ];
        for order in orders {
            let mut levels = Vec::from_iter(order.iter().rev().map(|name| (name.to_string(), ())));
            sort_naturally(&mut levels);
            assert!(levels.iter().map(|(name, ())| name).eq(order), "{levels:?}");
        }
    }
}
