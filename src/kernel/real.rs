//! The two precisions that moments and factorisations come in: `f64` and [`Double`].

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::column::{self, Centred, Weights};
use super::{Block, Double, Isa, LINE};

pub trait Real:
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
    const PRECISE: bool;
    /// The relative rounding error of one operation.
    const EPSILON: f64;

    fn narrow(value: Double) -> Self;
    fn widen(self) -> Double;
    fn sqrt(self) -> Self;
    fn dot(a: &[Self], b: &[Self]) -> Self;

    /// Replaces the first `rows` values x of column `j` with √w·(x − their weighted mean).
    /// The mean is taken, and returned, relative to `origin`.
    fn centre(block: &mut Block, j: usize, rows: usize, origin: f64, weights: &Weights<Self>) -> Centred<Self>;

    /// The nearest float64.
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.widen().high
    }

    /// `to` += `factor`·`from`.
    #[inline]
    fn axpy(to: &mut [Self], factor: Self, from: &[Self]) {
        vectorised!(to.iter_mut().zip(from).for_each(
            #[inline(always)]
            |(to, &from)| *to += factor * from
        ))
    }

    /// Sets column `to` of `block` to the product of two columns before it.
    fn multiply_columns(block: &mut Block, rows: usize, [a, b]: [usize; 2], to: usize) {
        let stride = block.stride();
        let (from, rest) = block.values_mut().split_at_mut(to * stride);
        let factors = from[a * stride..].iter().zip(&from[b * stride..]);
        vectorised!(rest[..rows].iter_mut().zip(factors).for_each(|(to, (a, b))| *to = a * b));
        for row in (0..rows).filter(|_| Self::PRECISE) {
            // An overflow stays infinite: the second word would make it NaN, which is a gap.
            if block.column(to)[row].is_finite() {
                block.set(row, to, block.get::<Self>(row, a) * block.get(row, b));
            }
        }
    }

    /// Writes `values` to the top of column `j` of `block`.
    #[inline]
    fn set_column(block: &mut Block, j: usize, values: impl Iterator<Item = Self>) {
        let (high, low) = block.words_mut(j);
        match Self::PRECISE {
            true => high
                .iter_mut()
                .zip(low)
                .zip(values)
                .for_each(|((high, low), x)| Double { high: *high, low: *low } = x.widen()),
            false => high.iter_mut().zip(values).for_each(|(high, x)| *high = x.to_f64()),
        }
    }

    /// Copies the first `columns` values of the eight rows from `first` on to the starts of eighths of `to`.
    fn read_rows(block: &Block, first: usize, columns: usize, to: &mut [Self]) {
        for (row, to) in (first..).zip(to.chunks_exact_mut(to.len() / LINE)) {
            (0..columns).for_each(|j| to[j] = block.get(row, j));
        }
    }

    fn total(values: impl IntoIterator<Item = Self>) -> Self {
        values.into_iter().fold(Self::default(), Add::add)
    }
}

impl Real for f64 {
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

    fn dot(a: &[Self], b: &[Self]) -> Self {
        column::dot(a, b)
    }

    #[inline]
    fn read_rows(block: &Block, first: usize, columns: usize, to: &mut [Self]) {
        super::transpose(&block.values()[first..], block.stride(), (columns, LINE), to, to.len() / LINE);
    }

    #[inline]
    fn centre(block: &mut Block, j: usize, rows: usize, origin: f64, weights: &Weights<Self>) -> Centred<Self> {
        column::centre(Isa::best(), &mut block.column_mut(j)[..rows], origin, weights)
    }
}

impl Real for Double {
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

    fn dot(a: &[Self], b: &[Self]) -> Self {
        let length = a.len().min(b.len());
        let ((a, a_tail), (b, b_tail)) = (a[..length].as_chunks::<4>(), b[..length].as_chunks::<4>());
        let mut sums = [Self::default(); 4];
        vectorised!(for (a, b) in a.iter().zip(b) {
            for lane in 0..4 {
                sums[lane] += a[lane] * b[lane];
            }
        });
        Self::total(a_tail.iter().zip(b_tail).map(|(&a, &b)| a * b).chain(sums))
    }

    fn centre(block: &mut Block, j: usize, rows: usize, origin: f64, weights: &Weights<Self>) -> Centred<Self> {
        let (high, low) = block.words_mut(j);
        column::centre_precisely(&mut high[..rows], &mut low[..rows], origin, weights)
    }
}
