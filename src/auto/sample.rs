//! A seeded sample of the rows. It is drawn by a hash of each row's values, so the same rows give the same sample,
//! whatever their order and their files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use super::reservoir::Reservoir;
use crate::kernel::vectorised;
use crate::pass::{Each, Pass, Task};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::hash::{mixed, stirred};
use crate::runtime::workers::Workers;
use crate::settings::PassSettings;
use crate::settings::refusals::{FROM_THE_ROWS, READ_ONCE, refuse};
use crate::source::{Batch, Dataset};
use crate::tally::{Category, LevelId, Tally};
use crate::terms::{Encoding, Place, Recipe, Storage, Terms};
use crate::tile::Tile;

/// The most rows of a sample, and the fewest that its size is ever cut to.
const MOST_ROWS: usize = 1 << 17;
const FEWEST_ROWS: usize = 1 << 10;
/// The most values of a sample, and what each may come to while the terms are searched for.
const MOST_VALUES: usize = 2_600_000;
const BYTES_PER_VALUE: usize = 128;
/// A row is stored as its weight before decay, its time, its first target, and then its terms.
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

impl Sample {
    fn new(reservoir: &Reservoir, population: u64, half_life: Option<f64>) -> Self {
        let rows = reservoir.sample(population);
        let mut columns = vec![Vec::new(); rows[0].len()];
        for rows in rows.chunks(FEWEST_ROWS) {
            for (place, column) in columns.iter_mut().enumerate() {
                column.extend(rows.iter().map(|row| row[place]));
            }
        }
        let halvings = |time: f64| half_life.map_or(0.0, |half_life| (time - columns[1][0]) / half_life);
        let logarithms = Vec::from_iter(columns[0].iter().zip(&columns[1]).map(|(w, &time)| w.log2() + halvings(time)));
        let heaviest = logarithms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut weights = Vec::from_iter(logarithms.iter().map(|logarithm| (logarithm - heaviest).exp2()));
        let mean = weights.iter().sum::<f64>() / weights.len() as f64;
        weights.iter_mut().for_each(|weight| *weight /= mean);
        Self { target: std::mem::take(&mut columns[2]), columns: columns.split_off(BEFORE_TERMS), weights, population }
    }
}

struct Draw<'a> {
    encoding: &'a Encoding,
    seed: u64,
    width: usize,
    size: usize,
    /// The limit of the rows merged so far. It only spares work, and so cannot change the sample.
    limit: AtomicU64,
}

/// What is drawn from one unit.
struct Drawn {
    reservoir: Reservoir,
    /// For each category, the number that stands for each level so far, and that of each row of the tile.
    stand_ins: Vec<Vec<f64>>,
    levels: Vec<Vec<f64>>,
}

impl Drawn {
    fn look_up_levels(&mut self, tile: &Tile, tally: &Tally) {
        self.stand_ins.resize_with(tile.codes.len(), Vec::new);
        self.levels.resize_with(tile.codes.len(), Vec::new);
        for (category, codes) in tile.codes.iter().enumerate() {
            let stand_ins = &mut self.stand_ins[category];
            for code in stand_ins.len() as u32..tally.levels.count(Category(category)) as u32 {
                let name = tally.levels.name(LevelId { category: Category(category), code });
                stand_ins.push((xxh3_64(name.as_bytes()) >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64);
            }
            self.levels[category].clear();
            self.levels[category].extend(codes.iter().map(|&code| stand_ins[code as usize]));
        }
    }
}

impl Draw<'_> {
    /// The most memory that a reservoir takes.
    fn bytes(&self) -> usize {
        2 * (self.size + self.encoding.request.rows) * Reservoir::row_bytes(self.width)
    }

    /// Each row's hash. Some of the `columns` may be empty.
    fn hashes(&self, columns: &[&[f64]], rows: usize) -> Vec<u64> {
        let mut hashes = vec![xxh3_64(&self.seed.to_le_bytes()); rows];
        vectorised!(for column in columns {
            for (hash, &x) in hashes.iter_mut().zip(*column) {
                // Every NaN is one value, and so are 0 and -0.
                *hash = stirred(hash.wrapping_add(if x.is_nan() { u64::MAX } else { (x + 0.0).to_bits() }));
            }
        });
        hashes
    }
}

impl Task for Draw<'_> {
    type Precision = f64;
    type Part = Drawn;

    fn begin(&self) -> Drawn {
        Drawn { reservoir: Reservoir::new(self.width, self.size), stand_ins: Vec::new(), levels: Vec::new() }
    }

    fn add(&self, drawn: &mut Drawn, batch: &mut Batch, tally: &Tally) -> Result<()> {
        let layout = &self.encoding.layout;
        let tile = &batch.tile;
        drawn.look_up_levels(tile, tally);
        let weights = if tile.decay.half_life.is_some() { &tile.decay.weights } else { &tile.weights };
        let mut columns = vec![&weights[..], &tile.decay.times[..], tile.numbers.column(layout.shape.dense)];
        columns.extend(layout.terms.each_term().map(|(term, _)| match *layout.place(term) {
            Place::Levels(category) => &drawn.levels[category.0][..],
            _ => tile.numbers.column(layout.numbers_of(term).start),
        }));
        let reservoir = &mut drawn.reservoir;
        reservoir.limit = reservoir.limit.min(self.limit.load(Relaxed));
        for (row, hash) in self.hashes(&columns, tile.rows).into_iter().enumerate() {
            reservoir.add(mixed(hash), 1, columns.iter().map(|column| column.get(row).copied().unwrap_or(1.0)));
        }
        reservoir.prune_if_full();
        Ok(())
    }

    fn end(&self, drawn: &mut Drawn) {
        drawn.reservoir.close();
        drawn.stand_ins.clear();
        drawn.levels.clear();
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
        let width = BEFORE_TERMS + terms.terms.len();
        let size = rows_for(width, workers.budget);
        let recipe = Recipe { terms: Arc::new(terms), pass: self.pass.clone() };
        let encoding = &Encoding::new(recipe, Storage::Dense, usize::MAX);
        dataset.check(&encoding.request)?;
        let task = Draw { encoding, seed, width, size, limit: u64::MAX.into() };
        let budget = workers.budget.reserve(2 * task.bytes(), purpose)?;
        let mut kept = Reservoir::new(width, size);
        let mut total = Tally::default();
        let merge = |tally: Tally, drawn: Drawn| {
            total.merge_rows(&tally);
            kept.merge(&drawn.reservoir);
            task.limit.store(kept.limit, Relaxed);
            Ok(())
        };
        Pass { dataset, encoding, workers, budget }.run("sampling", &task, &mut Each { row_bytes: 0, merge })?;
        if total.rows == 0 {
            return Err(total.why_empty(encoding.request.window.is_some()));
        }
        kept.close();
        Ok(Sample::new(&kept, total.rows, self.pass.half_life()))
    }
}

/// The values that are not missing, ascending.
pub(super) fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = Vec::from_iter(values.iter().filter(|value| !value.is_nan()).map(|value| value + 0.0));
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}
