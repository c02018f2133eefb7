//! The moments of some rows: their tally, and their sums in parts by a key.

use std::collections::{BTreeMap, btree_map};

use xxhash_rust::xxh3::Xxh3;

use super::flat::FlatSums;
use super::held::{HeldRows, Record};
use super::impute::product_of;
use super::indicators::Indicators;
use super::sums::Sums;
use crate::kernel::{Double, Real};
use crate::runtime::error::{Error, Result};
use crate::tally::{PartialCell, Tally};
use crate::tile::{Shape, power_of_two};

/// What the rows of one part have in common, which is their fold of cross-validation or their period. It is 0 if there is one part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u32);

/// The sums of each key, in the order of the keys. A part exists only once it has a row.
///
/// They are boxed because the map makes room for eleven at a time, and each of a million groups may have just one.
#[derive(Clone, Default)]
pub struct Parts<R: Real>(BTreeMap<Key, Box<Sums<R>>>);

/// The place of one key among the parts.
pub struct Entry<'a, R: Real>(btree_map::Entry<'a, Key, Box<Sums<R>>>);

impl<'a, R: Real> Entry<'a, R> {
    pub fn or_insert_with(self, new: impl FnOnce() -> Sums<R>) -> &'a mut Sums<R> {
        self.0.or_insert_with(|| Box::new(new()))
    }
}

impl<R: Real> Parts<R> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Sums<R>)> + Clone {
        self.0.iter().map(|(key, sums)| (key, &**sums))
    }

    pub fn values(&self) -> impl Iterator<Item = &Sums<R>> + Clone {
        self.0.values().map(Box::as_ref)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Sums<R>> {
        self.0.values_mut().map(Box::as_mut)
    }

    pub fn insert(&mut self, key: Key, sums: Sums<R>) {
        self.0.insert(key, Box::new(sums));
    }

    pub fn entry(&mut self, key: Key) -> Entry<'_, R> {
        Entry(self.0.entry(key))
    }
}

impl<R: Real> IntoIterator for Parts<R> {
    type Item = (Key, Sums<R>);
    type IntoIter = std::iter::Map<btree_map::IntoIter<Key, Box<Sums<R>>>, fn((Key, Box<Sums<R>>)) -> Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().map(|(key, sums)| (key, *sums))
    }
}

impl<R: Real> FromIterator<(Key, Sums<R>)> for Parts<R> {
    fn from_iter<I: IntoIterator<Item = (Key, Sums<R>)>>(parts: I) -> Self {
        Self(parts.into_iter().map(|(key, sums)| (key, Box::new(sums))).collect())
    }
}

#[derive(Clone, Default)]
pub struct Moments<R: Real> {
    pub tally: Tally,
    pub parts: Parts<R>,
    /// Under `--by`, the moments of the first so many of the tally's groups. Some of a group's rows may instead be in the
    /// flat sums, or still be held.
    pub groups: Vec<Self>,
    pub flat: FlatSums,
    pub held: Vec<HeldRows>,
}

impl<R: Real> Moments<R> {
    pub fn merge(&mut self, other: Self) {
        self.append(other);
        self.settle();
    }

    /// Merges, but leaves the sparse tables to be settled before they are read. Many merges in a row are quicker so.
    pub fn append(&mut self, other: Self) {
        let is_empty = self.parts.is_empty() && self.tally.indicators() == 0;
        if is_empty {
            self.tally.merge_rows(&other.tally);
            self.tally.levels = other.tally.levels;
            self.tally.missing = other.tally.missing;
            self.tally.groups = other.tally.groups;
            self.tally.watched.group_constants = other.tally.watched.group_constants;
            self.parts = other.parts;
            self.groups = other.groups;
            self.flat = other.flat;
            self.held = other.held;
            return;
        }
        let renumbering = self.tally.merge(&other.tally);
        if let Some(shape) = other.parts.values().next().map(Sums::shape) {
            self.flat.merge(&other.flat, &renumbering.groups, shape, self.tally.groups.total());
            for mut rows in other.held {
                rows.renumber(&renumbering, Record::of::<R>(shape));
                self.held.push(rows);
            }
        }
        if !other.groups.is_empty() {
            self.groups.resize_with(self.tally.groups.total(), Self::default);
        }
        for (theirs, &group) in other.groups.into_iter().zip(&renumbering.groups) {
            self.groups[group as usize].append(theirs);
        }
        for (key, theirs) in other.parts {
            let ours = self.parts.entry(key).or_insert_with(|| theirs.empty_like());
            ours.grow(&self.tally);
            ours.merge(theirs, Some(&renumbering));
        }
    }

    pub fn settle(&mut self) {
        self.parts.values_mut().for_each(|part| part.indicators.settle());
        self.groups.iter_mut().for_each(Self::settle);
    }

    /// The most memory that one part takes with this many indicators, after `rows` rows.
    pub fn part_bytes(shape: Shape, indicators: usize, rows: usize) -> usize {
        Sums::<R>::dense_bytes(shape.numbers(), shape.head())
            .saturating_add(Indicators::<R>::most_bytes(shape, indicators, rows))
    }

    pub fn bytes(&self) -> usize {
        self.tally.bytes()
            + self.parts.values().map(Sums::bytes).sum::<usize>()
            + self.group_bytes()
            + self.held_bytes()
    }

    /// The memory that writing it takes beside itself: the file's bytes, and the stored form of the tally and the
    /// indicators, in which a pair takes 16 bytes. Groups are put in that form one at a time.
    pub fn bytes_to_store(&self) -> usize {
        let indicators: usize = self.parts.values().map(|part| part.indicators.bytes()).sum();
        self.bytes() + self.tally.bytes() + 3 * indicators
    }

    /// The part of that which the groups' moments take.
    pub fn group_bytes(&self) -> usize {
        self.groups.iter().map(Self::bytes_as_group).sum()
    }

    /// What the moments of a group take beside their values: their structs, and the least size of each block.
    fn group_overhead(categories: usize, parts: usize) -> usize {
        /// The blocks of a tally's levels and of the map of parts, and those of a part's dense sums and of its indicators.
        const TALLY_BYTES: usize = 900;
        const MAP_BYTES: usize = 160;
        const PART_BYTES: usize = 250;
        const CATEGORY_BYTES: usize = 200;
        let of_tally = if categories > 0 { TALLY_BYTES + categories * CATEGORY_BYTES } else { 0 };
        let of_part = size_of::<Sums<R>>() + PART_BYTES + categories * CATEGORY_BYTES;
        size_of::<Self>() + of_tally + MAP_BYTES + parts * of_part
    }

    /// All that it takes as the moments of a group. Its levels are in small lists that double as they grow, so on average
    /// they take half as much again as they use.
    pub fn bytes_as_group(&self) -> usize {
        let categories = self.parts.values().next().map_or(0, Sums::categories);
        let growing = self.tally.bytes() + self.parts.values().map(|part| part.indicators.bytes()).sum::<usize>();
        Self::group_overhead(categories, self.parts.len()) + self.bytes() + growing / 2
    }

    /// The part which the flat sums and the held rows take.
    pub fn held_bytes(&self) -> usize {
        self.flat.bytes() + self.held.iter().map(HeldRows::bytes).sum::<usize>()
    }

    /// The most memory that [`pooled`](Self::pooled) takes: the levels' sums of two parts, and the pairs of all twice.
    pub fn pooled_bytes(&self) -> usize {
        let largest = self.parts.values().map(Sums::bytes).max().unwrap_or(0);
        let pairs: usize = self.parts.values().map(|part| part.indicators.sparse_bytes()).sum();
        if self.parts.len() > 1 { 2 * (largest + pairs) } else { largest }
    }

    /// The sums of all parts, of which there must be one.
    pub fn pooled(&self) -> Sums<R> {
        self.merged(self.parts.values()).expect("moments are solved only if they have rows")
    }

    fn merged<'a>(&self, mut parts: impl Iterator<Item = &'a Sums<R>>) -> Option<Sums<R>> {
        let mut total = parts.next()?.clone();
        total.grow(&self.tally);
        parts.for_each(|part| total.merge(part.clone(), None));
        total.indicators.settle();
        Some(total)
    }

    /// Calls `visit` with each part, and the sums of all the others. Nothing is ever found by subtraction.
    pub fn each_left_out(&self, mut visit: impl FnMut(&Sums<R>, Sums<R>) -> Result<()>) -> Result<()> {
        /// The parts outside a run of this many are merged once for all of them.
        const RUN: usize = 32;
        let parts = Vec::from_iter(self.parts.values());
        for (number, run) in parts.chunks(RUN).enumerate() {
            let outside = parts.iter().enumerate().filter(|(place, _)| place / RUN != number);
            let outside = self.merged(outside.map(|(_, &part)| part));
            for (left_out, part) in run.iter().enumerate() {
                let inside = run.iter().enumerate().filter(|&(place, _)| place != left_out).map(|(_, &part)| part);
                let others = self.merged(outside.iter().chain(inside));
                let alone = || Error::input("all rows are in one fold; give a --fold-column with more values");
                visit(part, others.ok_or_else(alone)?)?;
            }
        }
        Ok(())
    }

    /// Calls `visit` for each part but the first: with its key, its sums, the sums of all the parts before it, and the time of
    /// the newest row in those.
    pub fn each_prefix(&self, mut visit: impl FnMut(Key, &Sums<R>, &Sums<R>, Option<f64>) -> Result<()>) -> Result<()> {
        let mut parts = self.parts.iter();
        let Some((mut last, first)) = parts.next().filter(|_| self.parts.len() > 1) else {
            return Err(Error::input("all rows are in one period; give --backtest a shorter span"));
        };
        let mut earlier = first.clone();
        earlier.grow(&self.tally);
        for (key, part) in parts {
            visit(*key, part, &earlier, self.tally.newest_by_period.get(&last.0).copied())?;
            earlier.merge(part.clone(), None);
            earlier.indicators.settle();
            last = key;
        }
        Ok(())
    }

    /// Each part, with the factor that puts its weights on the scale of the newest.
    fn parts_with_factors(&self) -> impl Iterator<Item = (&Sums<R>, f64)> {
        let newest = self.parts.values().map(|part| part.exponent).max().unwrap_or(0);
        self.parts.values().map(move |part| (part, power_of_two((part.exponent - newest) as f64)))
    }

    /// The weighted mean of the values that a dense column has, or 0 if it has none.
    fn present_mean(&self, column: usize) -> f64 {
        let mut sum = 0.0;
        let mut weight = 0.0;
        for (part, factor) in self.parts_with_factors().filter(|(part, _)| !part.dense.origins[column].is_nan()) {
            let present = part.present_weight(column).to_f64();
            sum += factor * (present * part.origin(column) + (part.weight * part.dense.means[column]).to_f64());
            weight += factor * present;
        }
        if weight > 0.0 { sum / weight } else { 0.0 }
    }

    /// The weighted mean square of each category's values, once the partial `cells` are completed. Empty if none has values.
    pub fn mean_squares(&self, cells: &[PartialCell]) -> Vec<f64> {
        let mut fills = BTreeMap::new();
        let mut multipliers = BTreeMap::new();
        for PartialCell { level, missing, .. } in cells {
            for &column in missing {
                fills.entry(column).or_insert_with(|| Double::from(self.present_mean(column)));
            }
            let fill = product_of(missing, |column| fills[&column]);
            multipliers.insert((level.category.0, level.code as usize), R::narrow(fill * fill));
        }
        let mut squares = Vec::new();
        let mut weight = 0.0;
        for (part, factor) in self.parts_with_factors().filter(|(part, _)| part.indicators.has_values) {
            weight += factor * part.weight.to_f64();
            squares.resize(part.categories(), 0.0);
            for (category, (total, group)) in squares.iter_mut().zip(&part.indicators.groups[1..]).enumerate() {
                let completed = |(code, &square): (usize, &R)| match multipliers.get(&(category, code)) {
                    Some(&multiplier) => square * multiplier,
                    None => square,
                };
                *total += factor * R::total(group.squares.iter().enumerate().map(completed)).to_f64();
            }
        }
        squares.into_iter().map(|square| square / weight).collect()
    }

    /// A hash that is the same for the same rows in the same order, and as good as never for other rows.
    pub fn digest(&self) -> u128 {
        let mut hasher = Xxh3::new();
        let mut add = |values: &[R]| {
            for values in values.chunks(1024) {
                hasher.update(bytemuck::cast_slice(&Vec::from_iter(values.iter().map(|value| value.to_f64()))));
            }
        };
        for part in self.parts.values() {
            add(&[part.weight, (part.exponent as f64).into()]);
            add(&Vec::from_iter(part.dense.origins.iter().map(|&origin| R::from(origin))));
            add(&part.dense.means);
            add(part.dense.gram.values());
            for group in &part.indicators.groups {
                add(&group.weights);
                add(&group.sums);
            }
        }
        for levels in [&self.tally.levels, &self.tally.groups] {
            for &level in levels.in_order() {
                hasher.update(levels.name(level).as_bytes());
                hasher.update(&[0xff]);
            }
        }
        let (earliest, latest) = self.tally.times.unwrap_or_default();
        hasher.update(bytemuck::cast_slice(&[earliest, latest]));
        hasher.digest128()
    }
}

/// Moments in either precision.
#[derive(Clone)]
pub enum Precision {
    Plain(Moments<f64>),
    Precise(Moments<Double>),
}

impl Precision {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain(moments) => moments.bytes(),
            Self::Precise(moments) => moments.bytes(),
        }
    }

    /// The memory that writing them takes beside themselves.
    pub fn bytes_to_store(&self) -> usize {
        match self {
            Self::Plain(moments) => moments.bytes_to_store(),
            Self::Precise(moments) => moments.bytes_to_store(),
        }
    }

    pub fn tally(&self) -> &Tally {
        match self {
            Self::Plain(moments) => &moments.tally,
            Self::Precise(moments) => &moments.tally,
        }
    }
}

impl From<Moments<f64>> for Precision {
    fn from(moments: Moments<f64>) -> Self {
        Self::Plain(moments)
    }
}

impl From<Moments<Double>> for Precision {
    fn from(moments: Moments<Double>) -> Self {
        Self::Precise(moments)
    }
}
