//! A uniform sample of the rows. Each row gets a random key from the seed and its place, and the least keys are kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use crate::pass::{Each, Pass, Task};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::settings::PassSettings;
use crate::settings::refusals::{FROM_THE_ROWS, READ_ONCE, refuse};
use crate::source::{Batch, Dataset};
use crate::tally::{LevelId, Tally};
use crate::terms::{Encoding, Place, Recipe, Storage, Terms};

/// The most rows of a sample, and the fewest that its size is ever cut to.
const MOST_ROWS: usize = 1 << 17;
const FEWEST_ROWS: usize = 1 << 10;
/// The most values of a sample, and what each may come to while the terms are searched for.
const MOST_VALUES: usize = 2_600_000;
const BYTES_PER_VALUE: usize = 128;
/// A row is stored as its key, the logarithm of its weight, its first target, and then its terms.
const TARGET: usize = 2;
const BEFORE_TERMS: usize = 3;

/// Rows in random order.
pub struct Sample {
    /// The values of each term, with NaN for a missing one. A level is a number that stands for its name.
    pub columns: Vec<Vec<f64>>,
    pub target: Vec<f64>,
    /// They have a mean of 1.
    pub weights: Vec<f64>,
    /// The rows that it was drawn from.
    pub population: u64,
}

/// The rows with the least keys so far.
struct Reservoir {
    rows: Vec<f64>,
    width: usize,
    size: usize,
    /// No row with a key above this can be among them.
    limit: f64,
}

impl Reservoir {
    /// Drops the rows that are not among the least, once there are more than `most`.
    fn prune_above(&mut self, most: usize) {
        if self.rows.len() <= most * self.width {
            return;
        }
        let mut keys = Vec::from_iter(self.rows.iter().step_by(self.width).copied());
        self.limit = *keys.select_nth_unstable_by(self.size - 1, f64::total_cmp).1;
        let mut end = 0;
        for start in (0..self.rows.len()).step_by(self.width) {
            if self.rows[start] <= self.limit {
                self.rows.copy_within(start..start + self.width, end);
                end += self.width;
            }
        }
        self.rows.truncate(end);
    }

    fn into_sample(mut self, population: u64, seed: u64) -> Sample {
        self.prune_above(self.size);
        let mut rows = Vec::from_iter(self.rows.chunks(self.width));
        // The order depends only on which rows there are: a table that is taken whole gives one sample however it is cut.
        rows.sort_by_cached_key(|row| xxh3_64(bytemuck::cast_slice(&row[TARGET..])));
        fastrand::Rng::with_seed(seed).shuffle(&mut rows);
        let mut columns = vec![Vec::new(); self.width];
        for rows in rows.chunks(FEWEST_ROWS) {
            for (place, column) in columns.iter_mut().enumerate().skip(1) {
                column.extend(rows.iter().map(|row| row[place]));
            }
        }
        let heaviest = columns[1].iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut weights = Vec::from_iter(columns[1].iter().map(|logarithm| (logarithm - heaviest).exp2()));
        let mean = weights.iter().sum::<f64>() / weights.len() as f64;
        weights.iter_mut().for_each(|weight| *weight /= mean);
        Sample {
            target: std::mem::take(&mut columns[TARGET]),
            columns: columns.split_off(BEFORE_TERMS),
            weights,
            population,
        }
    }
}

struct Draw<'a> {
    encoding: &'a Encoding,
    seed: u64,
    size: usize,
    /// The bits of the limit of the rows merged so far. It only spares work, and so cannot change the sample.
    limit: AtomicU64,
}

impl Draw<'_> {
    fn reservoir(&self) -> Reservoir {
        Reservoir {
            rows: Vec::new(),
            width: BEFORE_TERMS + self.encoding.layout.terms.terms.len(),
            size: self.size,
            limit: 1.0,
        }
    }

    /// The most memory that a reservoir takes.
    fn bytes(&self) -> usize {
        2 * (self.size + self.encoding.request.rows) * self.reservoir().width * size_of::<f64>()
    }
}

impl Task for Draw<'_> {
    type Precision = f64;
    type Part = (Reservoir, fastrand::Rng);

    fn begin(&self) -> Self::Part {
        self.begin_unit(0, 0)
    }

    fn begin_unit(&self, source: usize, unit: usize) -> Self::Part {
        let seed = xxh3_64(bytemuck::bytes_of(&[self.seed, source as u64, unit as u64]));
        (self.reservoir(), fastrand::Rng::with_seed(seed))
    }

    fn add(&self, (reservoir, keys): &mut Self::Part, batch: &mut Batch, tally: &Tally) -> Result<()> {
        let layout = &self.encoding.layout;
        let tile = &batch.tile;
        let limit = reservoir.limit.min(f64::from_bits(self.limit.load(Relaxed)));
        let targets = &tile.numbers.column(layout.shape.dense)[..tile.rows];
        for (row, &target) in targets.iter().enumerate() {
            let key = keys.f64();
            if key > limit {
                continue;
            }
            let weight = tile.weight(row).log2() + tile.weight_exponent as f64;
            reservoir.rows.extend([key, weight, target]);
            reservoir.rows.extend(layout.terms.each_term().map(|(term, _)| match *layout.place(term) {
                Place::Levels(category) => {
                    let name = tally.levels.name(LevelId { category, code: tile.codes[category.0][row] });
                    (xxh3_64(name.as_bytes()) >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64
                }
                _ => tile.numbers.column(layout.numbers_of(term).start)[row],
            }));
        }
        reservoir.prune_above(self.size + self.size / 2);
        Ok(())
    }

    fn end(&self, (reservoir, _): &mut Self::Part) {
        reservoir.prune_above(self.size);
        reservoir.rows.shrink_to_fit();
    }

    fn scratch(&self) -> usize {
        self.bytes()
    }
}

/// All that drawing a sample needs.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    pub dataset: &'a Dataset<'a>,
    /// Which rows count, and with what weight.
    pub pass: &'a PassSettings,
    pub seed: u64,
    pub workers: &'a Workers,
}

fn rows_for(width: usize, budget: Budget) -> usize {
    let values = MOST_VALUES.min(budget.free() / BYTES_PER_VALUE);
    (values / width).clamp(FEWEST_ROWS, MOST_ROWS)
}

impl Sampler<'_> {
    /// A sample of `terms`, each of which is one number or one categorical column. `purpose` says what it is for.
    pub(super) fn draw(self, terms: Terms, purpose: &str) -> Result<Sample> {
        let Self { dataset, workers, seed, .. } = self;
        if !dataset.is_replayable() {
            refuse(&[FROM_THE_ROWS, READ_ONCE])?;
        }
        let size = rows_for(BEFORE_TERMS + terms.terms.len(), workers.budget);
        let recipe = Recipe { terms: Arc::new(terms), pass: self.pass.clone() };
        let encoding = &Encoding::new(recipe, Storage::Dense, usize::MAX);
        dataset.check(&encoding.request)?;
        let task = Draw { encoding, seed, size, limit: 1f64.to_bits().into() };
        let budget = workers.budget.reserve(2 * task.bytes(), purpose)?;
        let mut kept = task.reservoir();
        let mut total = Tally::default();
        let merge = |tally: Tally, (more, _): (Reservoir, _)| {
            total.merge_rows(&tally);
            let limit = kept.limit;
            for row in more.rows.chunks(kept.width).filter(|row| row[0] <= limit) {
                kept.rows.extend(row);
            }
            kept.prune_above(size + size / 4);
            task.limit.store(kept.limit.to_bits(), Relaxed);
            Ok(())
        };
        Pass { dataset, encoding, workers, budget }.run("sampling", &task, &mut Each { row_bytes: 0, merge })?;
        if total.rows == 0 {
            return Err(total.why_empty(encoding.request.window.is_some()));
        }
        Ok(kept.into_sample(total.rows, seed))
    }
}

/// The values that are not missing, ascending.
pub(super) fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = Vec::from_iter(values.iter().filter(|value| !value.is_nan()).map(|value| value + 0.0));
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}
