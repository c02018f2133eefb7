//! A bounded sample of the rows that are scored. Each row has a key, which is a hash of its place, and those with the least keys are kept.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use crate::model::predictor::{Account, Accounting, Predictor};
use crate::model::{Model, Scoring, UnitCodes};
use crate::pass::{Each, Pass, Task};
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::Result;
use crate::runtime::workers::Workers;
use crate::source::meaning::{KnownLevels, Meaning};
use crate::source::{Batch, Dataset, Input};
use crate::tally::Tally;
use crate::terms::{Slots, Values};

/// It has at most this many rows. They take one part in so many of the budget, within these bytes.
const MOST_ROWS: usize = 100_000;
const LEAST_BYTES: usize = 1 << 19;
const MOST_BYTES: usize = 16 << 20;
const SHARE_OF_BUDGET: usize = 48;
const FEWEST_ROWS: usize = 16;
/// What a row takes for itself, and for each level.
const ROW_BYTES: usize = 112;
const LEVEL_BYTES: usize = 40;

pub(super) struct Row {
    key: u64,
    pub values: Values,
    /// What its sparse features add to each target. They are never varied.
    pub of_sparse: Vec<f64>,
}

#[derive(Default)]
pub struct Sample {
    pub(super) rows: Vec<Row>,
    /// The rows that it is drawn from.
    pub(super) seen: u64,
    /// The numbers of its source and its unit.
    place: [u64; 2],
}

pub struct Sampler<'a> {
    slots: Slots,
    meaning: &'a Meaning,
    most_rows: usize,
    row_bytes: usize,
    /// No row with a greater key will be kept. It only saves work.
    bar: AtomicU64,
}

impl Model {
    pub(super) fn slots(&self) -> Slots {
        Slots::new(&self.terms, &Vec::from_iter(self.group_columns()))
    }
}

/// How many rows of so many bytes are held.
pub(super) fn rows_in(budget: Budget, row_bytes: usize) -> usize {
    ((budget.free() / SHARE_OF_BUDGET).clamp(LEAST_BYTES, MOST_BYTES) / row_bytes).clamp(FEWEST_ROWS, MOST_ROWS)
}

impl<'a> Sampler<'a> {
    /// It grows only with what reading leaves of the budget, so that the budget which a refusal names is enough.
    pub fn new(predictor: &Predictor, dataset: &'a Dataset, budget: Budget) -> Result<Self> {
        let (model, meaning) = (predictor.model, &dataset.meaning);
        let budget = budget.less(dataset.unit_memory(&predictor.encoding.request)?).less(ROOM_TO_READ);
        let slots = model.slots();
        let numbers = slots.numbers + model.targets.len();
        let row_bytes = ROW_BYTES + size_of::<f64>() * numbers + LEVEL_BYTES * (slots.all.len() - slots.numbers);
        Ok(Self { slots, meaning, most_rows: rows_in(budget, row_bytes), row_bytes, bar: u64::MAX.into() })
    }

    /// The most memory that a sample takes.
    pub fn bytes(&self) -> usize {
        2 * self.most_rows * self.row_bytes
    }

    pub fn begin(source: usize, unit: usize) -> Sample {
        Sample { place: [source as u64, unit as u64], ..Sample::default() }
    }

    /// Draws from the rows of a batch, and [prepares](crate::model::Linear::prepare) its tile.
    pub fn add(
        &self,
        sample: &mut Sample,
        predictor: &Predictor,
        batch: &mut Batch,
        tally: &Tally,
        codes: &mut UnitCodes,
    ) -> Result<()> {
        let [source, unit] = sample.place;
        let key = |row: u32| xxh3_64(bytemuck::bytes_of(&[source, unit, sample.seen + u64::from(row)]));
        let bar = self.bar.load(Relaxed);
        let drawn = Vec::from_iter((0..batch.tile.rows as u32).filter(|&row| key(row) <= bar));
        let reading = (&predictor.encoding, self.meaning, &predictor.known_levels[..]);
        let taken = if drawn.is_empty() { Vec::new() } else { self.slots.take(reading, batch, tally, &drawn)? };
        let rows = drawn.iter().zip(taken).map(|(&row, values)| Row { key: key(row), values, of_sparse: Vec::new() });
        let mut rows = Vec::from_iter(rows);

        predictor.linear.prepare(&mut batch.tile, tally, codes);
        if predictor.encoding.shape().sparse > 0 && !drawn.is_empty() {
            for target in 0..predictor.linear.targets() {
                let mut effects = vec![0.0; batch.tile.rows];
                predictor.linear.each_sparse_effect(&batch.tile, target, |row, _, effect| effects[row] += effect);
                rows.iter_mut().zip(&drawn).for_each(|(to, &row)| to.of_sparse.push(effects[row as usize]));
            }
        }
        self.merge(sample, Sample { rows, seen: batch.tile.rows as u64, ..Sample::default() });
        Ok(())
    }

    pub fn merge(&self, sample: &mut Sample, mut other: Sample) {
        sample.seen += other.seen;
        sample.rows.append(&mut other.rows);
        if 2 * sample.rows.len() > 3 * self.most_rows {
            let (_, last, _) = sample.rows.select_nth_unstable_by_key(self.most_rows - 1, |row| row.key);
            self.bar.fetch_min(last.key, Relaxed);
            sample.rows.truncate(self.most_rows);
        }
    }

    /// Leaves the rows in the order of their keys, so that any first few are a sample too.
    pub fn finish(&self, sample: &mut Sample) {
        sample.rows.sort_unstable_by_key(|row| row.key);
        sample.rows.truncate(self.most_rows);
    }
}

/// A pass that only samples.
struct Sampling<'a>(Predictor<'a>, Sampler<'a>);

impl Task for Sampling<'_> {
    type Precision = f64;
    type Part = (Sample, UnitCodes);

    fn begin(&self) -> Self::Part {
        Default::default()
    }

    fn begin_unit(&self, source: usize, unit: usize) -> Self::Part {
        (Sampler::begin(source, unit), UnitCodes::default())
    }

    fn add(&self, (sample, codes): &mut Self::Part, batch: &mut Batch, tally: &Tally) -> Result<()> {
        self.1.add(sample, &self.0, batch, tally, codes)
    }

    fn known_levels(&self) -> &[Option<KnownLevels<'_>>] {
        &self.0.known_levels
    }

    fn scratch(&self) -> usize {
        self.1.bytes()
    }
}

impl Sample {
    /// Of rows that need not have the targets.
    pub(super) fn of(model: &Model, input: &Input, scoring: &Scoring, workers: &Workers) -> Result<Self> {
        let files = input.list(&scoring.reading)?.files;
        let dataset = &model.open(input, files, &model.recipe(), &scoring.reading, workers)?;
        let predictor = Predictor::new(model, &[], model.recipe(), scoring);
        let budget = workers.budget.less(predictor.bytes());
        dataset.check(&predictor.encoding.request)?;
        let sampler = Sampler::new(&predictor, dataset, budget)?;
        let task = Sampling(predictor, sampler);
        let Sampling(predictor, sampler) = &task;
        let (mut sample, mut account, mut counts) = (Self::default(), Account::default(), Tally::default());
        let merge = |tally: Tally, (part, _)| {
            counts.merge_rows(&tally);
            sampler.merge(&mut sample, part);
            Ok(())
        };
        let merger = &mut Accounting { predictor, account: &mut account, merger: Each { row_bytes: 0, merge } };
        let budget = budget.less(sampler.bytes());
        Pass { dataset, encoding: &predictor.encoding, workers, budget }.run("sampling", &task, merger)?;
        predictor.report(account, Vec::new())?;
        sampler.finish(&mut sample);
        if counts.rows == 0 { Err(counts.why_empty(false)) } else { Ok(sample) }
    }
}
