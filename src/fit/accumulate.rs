//! The pass that accumulates rows into moments. Units merge into their file, and files into the total, whether or not
//! state is kept.

use std::marker::PhantomData;
use std::time::Instant;

use super::plan::closed_form_memory;
use crate::kernel::Real;
use crate::moments::{Accumulator, Moments, Parts};
use crate::pass::{Done, Merger, Pass, Task};
use crate::runtime::budget::size_text;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::hash::fingerprint;
use crate::settings::Goal;
use crate::source::{Batch, Source, folder_values};
use crate::state::Cache;
use crate::tally::Tally;
use crate::terms::check_levels;

/// The least time between checkpoints, and the most of the run's time that they take.
const CHECKPOINT_SECONDS: f64 = 30.0;
const CHECKPOINT_SHARE: f64 = 1.0 / 40.0;
/// No budget has room for 2 to this power of indicators.
const INDICATOR_BITS: u32 = 24;

pub struct Accumulate<'a, R> {
    pass: Pass<'a>,
    goal: Option<&'a Goal>,
    cache: Option<Cache<'a>>,
    /// The most indicators that there is room for.
    limit: usize,
    precision: PhantomData<R>,
}

impl<'a, R: Real> Accumulate<'a, R> {
    /// With a goal, room is left for its solve.
    pub fn new(pass: Pass<'a>, goal: Option<&'a Goal>, feature_limit: usize, cache: Option<Cache<'a>>) -> Result<Self> {
        let need = |indicators| closed_form_memory::<R>(pass.encoding, indicators, goal);
        let dense = pass.encoding.shape().dense;
        let precision = if R::PRECISE { " in double-double" } else { "" };
        pass.budget.reserve(need(0), &format!("accumulating {dense} features{precision}"))?;
        // A binary search, from the highest bit down.
        let mut limit = 0;
        for step in (0..INDICATOR_BITS).rev().map(|bit| 1 << bit) {
            if need(limit + step) <= pass.budget.free() {
                limit += step;
            }
        }
        let limit = limit.min(feature_limit.saturating_sub(dense).max(dense));
        Ok(Self { pass, goal, cache, limit, precision: PhantomData })
    }

    /// Fails unless there is room for this many indicators. The message names the term with the most in `tally`.
    fn check_room(&self, indicators: usize, tally: &Tally) -> Result<()> {
        if indicators <= self.limit {
            return Ok(());
        }
        let Pass { encoding, budget, .. } = self.pass;
        let needed = size_text(budget.needed_for(closed_form_memory::<R>(encoding, indicators, self.goal)));
        let message = format!(
            "with {indicators} levels and gaps so far, the closed form needs a budget of {needed} or more; raise --memory"
        );
        let widest = encoding.layout.categories().max_by_key(|&(category, _)| tally.levels.count(category));
        let Some((_, factor)) = widest else { return Err(Error::new(ErrorKind::TooLarge, message)) };
        let name = &encoding.recipe.terms[factor.column()].name;
        let message = format!("{message}, or give --exclude {name} or --hash {name}=BUCKETS");
        Err(Error::new(ErrorKind::TooLarge, message).in_column(name))
    }

    /// Accumulates every file. `sources` gets a hash of each file's moments, by which one that comes twice is known.
    pub fn run(&self, sources: &mut Vec<u128>) -> Result<Moments<R>> {
        let mut totals = Totals {
            task: self,
            total: Moments::default(),
            file: Moments::default(),
            sources,
            unsaved: None,
            saved: Instant::now(),
            patience: CHECKPOINT_SECONDS,
            source: 0,
        };
        let purpose = if R::PRECISE { "accumulating in double-double" } else { "accumulating" };
        match self.pass.run(purpose, self, &mut totals) {
            Err(error) if error.kind() == ErrorKind::Cancelled => totals.checkpoint().and(Err(error)),
            outcome => outcome.map(|()| totals.total),
        }
    }
}

/// One unit's sums.
#[derive(Default)]
pub struct UnitSums<R: Real> {
    /// Holds the sums until the unit ends.
    accumulator: Option<Box<Accumulator<R>>>,
    parts: Parts<R>,
}

impl<R: Real> Task for Accumulate<'_, R> {
    type Precision = R;
    type Part = UnitSums<R>;
    const IS_QUADRATIC: bool = true;

    fn begin(&self) -> UnitSums<R> {
        let encoding = self.pass.encoding;
        let accumulator = Accumulator::new(encoding.shape(), encoding.parts(), encoding.request.rows);
        UnitSums { accumulator: Some(Box::new(accumulator)), parts: Parts::new() }
    }

    fn add(&self, unit: &mut UnitSums<R>, batch: &mut Batch, tally: &Tally) -> Result<()> {
        self.check_room(tally.indicators(), tally)?;
        if let Some(accumulator) = &mut unit.accumulator {
            accumulator.add(&mut batch.tile, tally);
        }
        Ok(())
    }

    fn end(&self, unit: &mut UnitSums<R>) {
        if let Some(accumulator) = unit.accumulator.take() {
            unit.parts = accumulator.parts;
        }
    }

    fn scratch(&self) -> usize {
        let encoding = self.pass.encoding;
        Accumulator::<R>::scratch_bytes(encoding.shape(), encoding.parts(), encoding.request.rows)
    }

    fn recall(&self, source: &Source) -> Option<Done<UnitSums<R>>> {
        let (Moments { tally, parts }, next) = self.cache.as_ref()?.recall(source)?;
        Some(Done { tally, part: UnitSums { accumulator: None, parts }, next, is_recalled: true })
    }
}

struct Totals<'a, R: Real> {
    task: &'a Accumulate<'a, R>,
    total: Moments<R>,
    file: Moments<R>,
    sources: &'a mut Vec<u128>,
    /// The file's next unit, if some before it are not yet in the state.
    unsaved: Option<usize>,
    saved: Instant,
    /// The seconds from then to the next checkpoint.
    patience: f64,
    /// The file's number.
    source: usize,
}

impl<R: Real> Totals<'_, R> {
    fn save(&mut self, next: Option<usize>) -> Result<()> {
        let started = Instant::now();
        if let (Some(cache), Some(file)) = (&self.task.cache, &self.task.pass.dataset.sources[self.source].file) {
            cache.keep(file, &self.file, next)?;
        }
        self.unsaved = None;
        self.saved = Instant::now();
        self.patience = CHECKPOINT_SECONDS.max(started.elapsed().as_secs_f64() / CHECKPOINT_SHARE);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.unsaved.map_or(Ok(()), |next| self.save(Some(next)))
    }

    fn bytes_for(&self, indicators: usize) -> usize {
        let encoding = self.task.pass.encoding;
        encoding.parts() * Moments::<R>::part_bytes(encoding.shape(), indicators)
    }
}

impl<R: Real> Merger<UnitSums<R>> for Totals<'_, R> {
    fn held(&self) -> usize {
        let shape = self.task.pass.encoding.shape();
        self.total.bytes(shape) + self.file.bytes(shape).max(self.bytes_for(0))
    }

    /// Until a unit has shown how many levels there are, the worst is assumed.
    fn result_bytes(&self, rows: u64) -> usize {
        let categories = self.task.pass.encoding.shape().categories;
        let known = self.total.tally.indicators().max(self.file.tally.indicators());
        let guess = if known == 0 { (rows as usize).saturating_mul(categories) } else { known + known / 2 };
        self.bytes_for(guess.min(self.task.limit))
    }

    fn least_bytes(&self, _: u64) -> usize {
        self.bytes_for(0)
    }

    fn merge(&mut self, source: &Source, done: Done<UnitSums<R>>) -> Result<()> {
        self.task.check_room(self.file.tally.indicators_with(&done.tally), &done.tally)?;
        self.file.merge(Moments { tally: done.tally, parts: done.part.parts });
        check_levels(self.task.pass.encoding, &self.file.tally, false).map_err(|error| source.blame(error))?;
        self.unsaved = done.next;
        if !done.is_recalled && self.saved.elapsed().as_secs_f64() > self.patience { self.checkpoint() } else { Ok(()) }
    }

    fn close(&mut self, source: &Source, was_read: bool) -> Result<()> {
        if was_read {
            self.save(None)?;
        }
        if let (Some(file), 1..) = (&source.file, self.file.tally.rows) {
            self.sources.push(fingerprint(&(folder_values(&file.name), self.file.digest())));
        }
        self.task.check_room(self.total.tally.indicators_with(&self.file.tally), &self.file.tally)?;
        self.total.merge(std::mem::take(&mut self.file));
        self.source += 1;
        check_levels(self.task.pass.encoding, &self.total.tally, false)
    }
}
