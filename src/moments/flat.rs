//! The sums of many groups of narrow rows, in one array that is updated a row at a time. With thousands of groups, held rows
//! outgrow the cache long before each group has enough to be added together. Its plain twin is `groups.rs`, which also
//! takes the rows that this cannot: those with levels, gaps, weights or folds.
//!
//! With z a row less its group's first row, followed by a 1, a group keeps Σzzᵀ. That holds its count and its sums too.
//! Centring it cancels no more than a factor of the count, as the first row is among those that are summed.

use bytemuck::{cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};

use super::held::HeldRows;
use super::sums::{DenseSums, Sums};
use crate::kernel::{Real, Trapezoid, prefetch_at, vectorised};
use crate::tile::Shape;

/// The values that are updated together, and the most such vectors in a row.
const LANES: usize = 4;
const MOST_VECTORS: usize = 6;
/// How far ahead the sums of a row's group are prefetched.
const ROWS_AHEAD: usize = 8;

type Vector = [f64; LANES];

/// A vector that never straddles a cache line.
#[derive(Clone, Copy, Default, Serialize, Deserialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(32))]
struct Aligned(Vector);

/// The field is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FlatSums {
    /// For each group: its first row, and then each row of Σzzᵀ as far as the vector that holds its diagonal.
    vectors: Vec<Aligned>,
}

/// The vectors that z takes.
fn width_of(shape: Shape) -> usize {
    (shape.numbers() + 1).div_ceil(LANES)
}

/// Where row `i` of Σzzᵀ starts among a group's vectors.
const fn start_of(i: usize, width: usize) -> usize {
    let block = i / LANES;
    width + LANES * block * (block + 1) / 2 + (i % LANES) * (block + 1)
}

const fn length_of(width: usize) -> usize {
    start_of(LANES * width, width)
}

/// Adds a·bᵀ to a group's Σzzᵀ.
#[inline(always)]
fn add_outer(sums: &mut [Vector], a: &[Vector], b: &[Vector]) {
    // The loop is written out, so that each place is a constant.
    macro_rules! blocks {
        ($($block:literal)*) => {$(
            if let Some(factors) = a.get($block) {
                let rows = &mut sums[start_of(LANES * $block, a.len())..][..LANES * ($block + 1)];
                for lane in 0..LANES {
                    for v in 0..$block + 1 {
                        let sum = &mut rows[lane * ($block + 1) + v];
                        *sum = std::array::from_fn(|k| sum[k] + factors[lane] * b[v][k]);
                    }
                }
            }
        )*};
    }
    blocks!(0 1 2 3 4 5);
}

fn count_in(sums: &[Vector]) -> f64 {
    sums[sums.len() - 1][LANES - 1]
}

impl FlatSums {
    /// Whether it can take rows of this shape.
    pub(super) fn suits<R: Real>(shape: Shape) -> bool {
        !R::PRECISE && shape.categories == 0 && width_of(shape) <= MOST_VECTORS
    }

    pub(super) fn is_empty(&self) -> bool {
        self.vectors.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.vectors[..])
    }

    pub(super) fn bytes_for(shape: Shape, groups: usize) -> usize {
        groups * length_of(width_of(shape)) * size_of::<Vector>()
    }

    /// Whether sums from a stored file are such as a pass makes.
    pub fn are_valid<R: Real>(&self, shape: Shape, groups: usize) -> bool {
        let fits =
            || self.bytes().is_multiple_of(Self::bytes_for(shape, 1)) && self.bytes() <= Self::bytes_for(shape, groups);
        self.is_empty() || (Self::suits::<R>(shape) && fits())
    }

    fn grow(&mut self, shape: Shape, groups: usize) {
        self.vectors.resize(self.vectors.len().max(groups * length_of(width_of(shape))), Aligned::default());
    }

    /// Takes the rows of `held` that have no gap. There are `groups` groups.
    pub(super) fn take(&mut self, held: &mut HeldRows, shape: Shape, groups: usize) {
        self.grow(shape, groups);
        let numbers = shape.numbers();
        let left = held.split_off_gaps(numbers);
        // Each row is read as whole vectors, which run on into the next.
        held.words.extend([0.0; LANES]);
        match width_of(shape) {
            1 => self.add::<1>(held, numbers),
            2 => self.add::<2>(held, numbers),
            3 => self.add::<3>(held, numbers),
            4 => self.add::<4>(held, numbers),
            5 => self.add::<5>(held, numbers),
            _ => self.add::<MOST_VECTORS>(held, numbers),
        }
        *held = left;
    }

    fn add<const WIDTH: usize>(&mut self, held: &HeldRows, numbers: usize) {
        let vectors: &mut [Vector] = cast_slice_mut(&mut self.vectors);
        let (groups, words) = (&held.groups[..], &held.words[..]);
        // In the last vector, the bits to keep of the row's own values, and those of the 1 after them.
        let kept: [u64; LANES] = std::array::from_fn(|k| if k < numbers % LANES { u64::MAX } else { 0 });
        let one: [u64; LANES] = std::array::from_fn(|k| if k + 1 == LANES { 1f64.to_bits() } else { 0 });
        vectorised!(for (row, &group) in groups.iter().enumerate() {
            let length = const { length_of(WIDTH) };
            if let Some(&soon) = groups.get(row + ROWS_AHEAD) {
                (0..=length / 2).for_each(|line| prefetch_at(vectors, soon as usize * length + 2 * line));
            }
            let sums = &mut vectors[group as usize * length..][..length];
            let (x, _) = words[row * numbers..][..LANES * WIDTH].as_chunks::<LANES>();
            if count_in(sums) == 0.0 {
                sums[..WIDTH].copy_from_slice(x);
                sums[WIDTH - 1][numbers % LANES..].fill(0.0);
            }
            let mut z: [Vector; WIDTH] = std::array::from_fn(|v| std::array::from_fn(|k| x[v][k] - sums[v][k]));
            z[WIDTH - 1] = std::array::from_fn(|k| f64::from_bits(z[WIDTH - 1][k].to_bits() & kept[k] | one[k]));
            add_outer(sums, &z, &z);
        })
    }

    /// Adds the sums of `other`, whose groups have these numbers here. With d the difference of the two first rows and t
    /// the sum of the other's z, taking those from our first row adds dtᵀ + (t + nd)dᵀ.
    pub(super) fn merge(&mut self, other: &Self, numbers: &[u32], shape: Shape, groups: usize) {
        if other.is_empty() {
            return;
        }
        self.grow(shape, groups);
        let width = width_of(shape);
        let length = length_of(width);
        let vectors: &mut [Vector] = cast_slice_mut(&mut self.vectors);
        vectorised!(for (theirs, &group) in cast_slice::<_, Vector>(&other.vectors).chunks_exact(length).zip(numbers) {
            let ours = &mut vectors[group as usize * length..][..length];
            if count_in(ours) == 0.0 {
                ours.copy_from_slice(theirs);
            } else if count_in(theirs) > 0.0 {
                let totals = &theirs[length - width..];
                let [mut apart, mut moved] = [[Vector::default(); MOST_VECTORS]; 2];
                for v in 0..width {
                    apart[v] = std::array::from_fn(|k| theirs[v][k] - ours[v][k]);
                    moved[v] = std::array::from_fn(|k| totals[v][k] + count_in(theirs) * apart[v][k]);
                }
                for (own, more) in ours[width..].iter_mut().zip(&theirs[width..]) {
                    *own = std::array::from_fn(|k| own[k] + more[k]);
                }
                add_outer(ours, &apart[..width], totals);
                add_outer(ours, &moved[..width], &apart);
            }
        })
    }

    /// The count and the vectors of one group, if it has rows here.
    pub(super) fn own(&self, group: usize, shape: Shape) -> Option<(f64, &[Vector])> {
        let own = cast_slice::<_, Vector>(&self.vectors).chunks_exact(length_of(width_of(shape))).nth(group)?;
        Some((count_in(own), own)).filter(|&(count, _)| count >= 1.0)
    }

    /// The sums of one group, if it has rows here.
    pub(super) fn of<R: Real>(&self, group: usize, shape: Shape) -> Option<Sums<R>> {
        let width = width_of(shape);
        let (count, own) = self.own(group, shape)?;
        let numbers = shape.numbers();
        let row = |i: usize| own[start_of(i, width)..].as_flattened();
        let totals = &row(LANES * width - 1)[..numbers];
        let dense = DenseSums {
            origins: own.as_flattened()[..numbers].to_vec(),
            means: totals.iter().map(|total| (total / count).into()).collect(),
            varies: (0..numbers).map(|j| row(j)[j] > 0.0).collect(),
            gram: Trapezoid::from_fn(numbers, shape.head(), |i, j| {
                (row(i)[j] - totals[i] * (totals[j] / count)).into()
            }),
        };
        let mut sums = Sums::with_dense(dense, shape);
        sums.rows = count as u64;
        sums.weight = count.into();
        sums.square_weight = count;
        Some(sums)
    }
}
