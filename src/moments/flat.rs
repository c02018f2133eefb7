//! The sums of many groups of narrow rows, in one array that is updated a row at a time. With thousands of groups, held rows
//! outgrow the cache long before each group has enough to be added together. Its plain twin is `pending.rs`, which also
//! takes the rows that this cannot: those with levels, gaps, weights or folds.
//!
//! With z a row less its group's first row, followed by a 1, a group keeps Σzzᵀ. That holds its count and its sums too.
//! Centring it cancels no more than a factor of the count, as the first row is among those that are summed.

use bytemuck::{cast_slice, cast_slice_mut};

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
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(32))]
struct Aligned(Vector);

/// One group's sums, apart from their layout here.
pub struct ShiftedSums {
    pub rows: u64,
    /// Its first row, Σz, and the lower triangle of Σzzᵀ, row by row. All are without the 1.
    pub origins: Vec<f64>,
    pub totals: Vec<f64>,
    pub products: Vec<f64>,
}

impl ShiftedSums {
    fn row(&self, i: usize) -> &[f64] {
        &self.products[i * (i + 1) / 2..][..=i]
    }

    pub(super) fn centred<R: Real>(&self, shape: Shape) -> Sums<R> {
        let Self { totals, .. } = self;
        let count = self.rows as f64;
        let dense = DenseSums {
            origins: self.origins.clone(),
            means: totals.iter().map(|total| (total / count).into()).collect(),
            varies: (0..totals.len()).map(|j| self.row(j)[j] > 0.0).collect(),
            gram: Trapezoid::from_fn(totals.len(), shape.head(), |i, j| {
                (self.row(i)[j] - totals[i] * (totals[j] / count)).into()
            }),
        };
        Sums { rows: self.rows, weight: count.into(), square_weight: count, ..Sums::with_dense(dense, shape) }
    }
}

#[derive(Clone, Default)]
pub struct FlatSums {
    /// The numbers in a row.
    numbers: usize,
    /// For each group: its first row, and then each row of Σzzᵀ as far as the vector that holds its diagonal.
    vectors: Vec<Aligned>,
}

/// The vectors that z takes.
fn width_of(numbers: usize) -> usize {
    (numbers + 1).div_ceil(LANES)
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
    pub fn suits<R: Real>(shape: Shape) -> bool {
        !R::PRECISE && shape.categories == 0 && width_of(shape.numbers()) <= MOST_VECTORS
    }

    /// It has room for the first this many groups.
    pub fn groups(&self) -> usize {
        self.vectors.len() / length_of(width_of(self.numbers))
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.vectors[..])
    }

    /// Makes room for `groups` groups whose rows have so many `numbers`.
    pub fn grow(&mut self, numbers: usize, groups: usize) {
        self.numbers = numbers;
        let length = self.vectors.len().max(groups * length_of(width_of(numbers)));
        if length > self.vectors.capacity() {
            // Room that is not written to takes no memory, and spares a copy for the last few groups.
            self.vectors.reserve_exact(2 * length - self.vectors.len());
        }
        self.vectors.resize(length, Aligned::default());
    }

    /// The memory that [`grow`](Self::grow) takes beside what it has. Sums that move are in both places for a moment.
    pub(super) fn bytes_to_grow(&self, numbers: usize, groups: usize) -> usize {
        let bytes = groups * length_of(width_of(numbers)) * size_of::<Vector>();
        let more = bytes.saturating_sub(self.bytes());
        if bytes > self.vectors.capacity() * size_of::<Vector>() { more.max(self.bytes()) } else { more }
    }

    /// Takes the rows of `held` that have no gap. It must have room for their groups.
    pub(super) fn take(&mut self, held: &mut HeldRows) {
        let numbers = self.numbers;
        let left = held.split_off_gaps(numbers);
        // Each row is read as whole vectors, which run on into the next.
        held.records.extend([0.0; LANES]);
        match width_of(numbers) {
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
        let (groups, records) = (&held.groups[..], &held.records[..]);
        // In the last vector, the bits to keep of the row's own values, and those of the 1 after them.
        let kept: [u64; LANES] = std::array::from_fn(|k| if k < numbers % LANES { u64::MAX } else { 0 });
        let one: [u64; LANES] = std::array::from_fn(|k| if k + 1 == LANES { 1f64.to_bits() } else { 0 });
        vectorised!(for (row, &group) in groups.iter().enumerate() {
            let length = const { length_of(WIDTH) };
            if let Some(&soon) = groups.get(row + ROWS_AHEAD) {
                (0..=length / 2).for_each(|line| prefetch_at(vectors, soon as usize * length + 2 * line));
            }
            let sums = &mut vectors[group as usize * length..][..length];
            let (x, _) = records[row * numbers..][..LANES * WIDTH].as_chunks::<LANES>();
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
    pub(super) fn merge(&mut self, other: &Self, numbers: &[u32], groups: usize) {
        if other.groups() == 0 {
            return;
        }
        self.grow(other.numbers, groups);
        let width = width_of(self.numbers);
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
                for (sum, more) in ours[width..].iter_mut().zip(&theirs[width..]) {
                    *sum = std::array::from_fn(|k| sum[k] + more[k]);
                }
                add_outer(ours, &apart[..width], totals);
                add_outer(ours, &moved[..width], &apart);
            }
        })
    }

    fn vectors_of(&self, group: usize) -> &[Vector] {
        let length = length_of(width_of(self.numbers));
        cast_slice(&self.vectors[group * length..][..length])
    }

    /// The rows of a group that are summed here.
    pub(super) fn rows(&self, group: usize) -> u64 {
        if group < self.groups() { count_in(self.vectors_of(group)) as u64 } else { 0 }
    }

    /// The sums of a group that it has room for.
    pub fn get(&self, group: usize) -> ShiftedSums {
        let (numbers, width) = (self.numbers, width_of(self.numbers));
        let vectors = self.vectors_of(group);
        let row = |i: usize| vectors[start_of(i, width)..].as_flattened();
        let mut products = Vec::with_capacity(numbers * (numbers + 1) / 2);
        for i in 0..numbers {
            products.extend_from_slice(&row(i)[..=i]);
        }
        ShiftedSums {
            rows: self.rows(group),
            origins: vectors.as_flattened()[..numbers].to_vec(),
            totals: row(LANES * width - 1)[..numbers].to_vec(),
            products,
        }
    }

    /// Puts back what [`get`](Self::get) gave. The entries beyond the diagonal are never read.
    pub fn set(&mut self, group: usize, sums: &ShiftedSums) {
        let (numbers, width) = (self.numbers, width_of(self.numbers));
        let length = length_of(width);
        let values: &mut [f64] = cast_slice_mut(&mut self.vectors[group * length..][..length]);
        values[..numbers].copy_from_slice(&sums.origins);
        for i in 0..numbers {
            values[LANES * start_of(i, width)..][..=i].copy_from_slice(sums.row(i));
        }
        values[LANES * (length - width)..][..numbers].copy_from_slice(&sums.totals);
        values[LANES * length - 1] = sums.rows as f64;
    }
}
