//! The pass that accumulates rows into moments. Units merge into their file, and files into the total, whether or not
//! state is kept.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::plan::closed_form_memory;
use crate::kernel::Real;
use crate::model::{UnitWorking, Watch, Whose, Working};
use crate::moments::{Accumulator, Moments, Pending};
use crate::pass::{Done, Merger, Pass, READING, Task};
use crate::runtime::budget::size_text;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::hash::fingerprint;
use crate::runtime::words::counted;
use crate::scan::restate;
use crate::settings::{Goal, Reading, Rename};
use crate::solve::elimination::FEW_LEVELS;
use crate::source::{Batch, Source, folder_values};
use crate::state::{Cache, State, Total};
use crate::tally::{Levels, Tally};
use crate::terms::{Encoding, Recipe, Storage, blame_ids, blame_widest, check_levels};

/// The least time between checkpoints. It is longer if they would take over a fortieth of the run's time.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(30);
const TIME_PER_CHECKPOINT_TIME: u32 = 40;
/// While it is read, a unit takes up to this many times what the last one came to.
const UNIT_MARGIN: f64 = 2.5;
/// Under `--by`, rows are held until there are this many for each group. A unit waits for more, as its own moments of
/// each group cost a merge too.
const ROWS_HELD: usize = 64;
const ROWS_IN_A_UNIT: usize = 128;
/// With fewer groups than this, summing is quick enough that no row is held beyond its unit.
const FEW_GROUPS: usize = 100;

/// Accumulates every file. With a goal, room is left for its solve. `watch` sees each file's tally. Under Newton's
/// method the moments are those of the `working` model.
pub fn accumulate<R: Real>(
    pass: Pass,
    goal: Option<&Goal>,
    state: Option<(&State, &Reading)>,
    watch: &mut Watch,
    working: Option<&Working>,
) -> Result<Total<R>> {
    let Pass { dataset, encoding, .. } = pass;
    let precision = if R::PRECISE { " in double-double" } else { "" };
    let need = closed_form_memory::<R>(encoding, 0, goal);
    pass.budget.reserve(need, &format!("accumulating {} features{precision}", encoding.shape().dense))?;
    if let Some((state, _)) = state
        && working.is_some_and(|working| working.freshness.is_none())
    {
        state.note_all_read();
    }
    let state = state.filter(|_| working.is_none_or(|working| working.freshness.is_some()));
    let cache_of = |recipe: &Recipe, renamed: &[Rename]| {
        state.map(|(state, reading)| state.cache::<R>(recipe, renamed, &dataset.meaning, reading)).transpose()
    };
    let whole = Accumulate::<R>::new(
        pass,
        goal,
        if working.is_none() { cache_of(&encoding.recipe, &[])? } else { None },
        0..0,
        working,
    );
    let is_known = |total: &Total<R>| watch.knows(&total.survey, encoding, &total.moments.tally);
    let recalled = whole.cache.as_ref().and_then(|cache| cache.recall_total(&dataset.sources, pass.budget, is_known));
    let mut total = recalled.unwrap_or_default();
    let recalled_files = total.files;
    let mut merged = Pending::from(std::mem::take(&mut total.moments));
    watch.start_again();
    watch.survey = std::mem::take(&mut total.survey);
    watch.names = dataset.sources[..recalled_files].iter().map(|source| source.name().to_owned()).collect();

    // Files that lack a column are accumulated without it, so that their moments stay the same when it comes or goes.
    for alike in dataset.sources[recalled_files..].chunk_by(|a, b| a.lacking == b.lacking && a.renamed == b.renamed) {
        let (lacking, renamed) = (left_out(&alike[0], encoding), &alike[0].renamed);
        let narrower = || {
            let mut narrower = Encoding::new(encoding.recipe.without(lacking), Storage::Dense, encoding.max_levels);
            narrower.sampling.clone_from(&encoding.sampling);
            narrower.stripe = encoding.stripe;
            narrower
        };
        let pass = Pass { encoding: if lacking.is_empty() { encoding } else { &narrower() }, ..pass };
        let cache = cache_of(&pass.encoding.recipe, renamed)?;
        let task = Accumulate::new(pass, goal, cache, total.files..total.files + alike.len(), working);
        task.run(encoding, &mut total, &mut merged, watch)?;
    }
    whole.sum_held(&mut merged, encoding, 0, 0)?;
    total.moments = merged.moments;
    pass.workers.install(|| total.moments.settle());
    total.survey = watch.survey.clone();
    whole.held.store(total.moments.bytes(), Relaxed);
    if total.files > recalled_files
        && let Some(cache) = whole.cache_for(&total.moments)
        && (recalled_files > 0 || cache.lacks_a_file() || is_worth_keeping(&total))
    {
        if recalled_files > 0 && !total.is_earlier && watch.is_gated() {
            cache.set_total_aside();
        }
        cache.keep_total(&dataset.sources, &total)?;
    }
    Ok(total)
}

/// The columns that a file's moments go without. Under Newton's method every row needs a linear predictor, and so all of them.
fn left_out<'a>(source: &'a Source, encoding: &Encoding) -> &'a [String] {
    if encoding.recipe.is_iterated() { &[] } else { &source.lacking }
}

/// Whether the state is to keep a total even if no file's moments are too large for it. With many levels, merging those takes about as long
/// as reading the files. A file with few rows for each group has none there, as they would be no smaller than its rows.
fn is_worth_keeping<R: Real>(total: &Total<R>) -> bool {
    let tally = &total.moments.tally;
    let is_large = tally.levels.total() > FEW_LEVELS || tally.groups.total() > 0;
    is_large && (total.files > 1 || has_few_rows_for_its_groups(tally))
}

fn has_few_rows_for_its_groups(tally: &Tally) -> bool {
    tally.rows <= (ROWS_HELD * tally.groups.total()) as u64
}

/// The task for a run of files that have the same columns.
struct Accumulate<'a, R> {
    pass: Pass<'a>,
    goal: Option<&'a Goal>,
    cache: Option<Cache<'a>>,
    files: Range<usize>,
    working: Option<&'a Working>,
    /// The memory that the merged moments hold.
    held: AtomicUsize,
    precision: PhantomData<R>,
}

impl<'a, R: Real> Accumulate<'a, R> {
    fn new(
        pass: Pass<'a>,
        goal: Option<&'a Goal>,
        cache: Option<Cache<'a>>,
        files: Range<usize>,
        working: Option<&'a Working>,
    ) -> Self {
        Self { pass, goal, cache, files, working, held: 0.into(), precision: PhantomData }
    }

    /// Fails unless there is room for moments of this many bytes, and for the least that solving for the levels of
    /// `tally` takes. The message names the term with the most.
    fn check_room(&self, bytes: usize, tally: &Tally) -> Result<()> {
        let Pass { encoding, budget, .. } = self.pass;
        let indicators = tally.indicators();
        let needed = bytes.max(closed_form_memory::<R>(encoding, indicators, self.goal));
        if needed <= budget.free() {
            return Ok(());
        }
        // More are likely to follow, so the refusal names a budget with room for as many again.
        let needed = size_text(budget.needed_for(2 * needed));
        let subject = if tally.groups.total() > 0 {
            "--by keeps moments for each group, and those so far need".into()
        } else if indicators > 0 {
            format!("with {indicators} levels and gaps so far, the closed form needs")
        } else {
            "the moments of the periods so far need".into()
        };
        let error = Error::new(ErrorKind::TooLarge, format!("{subject} a budget of {needed} or more; raise --memory"));
        Err(if tally.groups.total() + indicators > 0 { blame_widest(encoding, tally, error) } else { error })
    }

    /// Sums the rows that are `pending`, if there is room for that beside `others` bytes. They are of `encoding`. See
    /// [`Pending::sum_held`].
    fn sum_held(&self, pending: &mut Pending<R>, encoding: &Encoding, patience: usize, others: usize) -> Result<()> {
        if pending.held_rows() == 0 {
            return Ok(());
        }
        let bytes = others + pending.bytes();
        let tally = std::mem::take(&mut pending.moments.tally);
        let patience = if tally.groups.total() < FEW_GROUPS { 0 } else { patience };
        let check = |more: usize| self.check_room(bytes + more, &tally);
        let sum = || pending.sum_held((&tally, encoding.shape(), encoding.parts()), patience, check);
        let summed = self.pass.workers.install(sum);
        pending.moments.tally = tally;
        summed
    }

    /// The cache, if the budget has room to store `moments` in it.
    fn cache_for(&self, moments: &Moments<R>) -> Option<&Cache<'a>> {
        let is_small = moments.tally.levels.total() <= FEW_LEVELS && moments.tally.groups.total() == 0;
        let has_room = || self.held.load(Relaxed) + moments.bytes_to_store() <= self.pass.budget.free();
        self.cache.as_ref().filter(|_| is_small || has_room())
    }

    /// Adds its files to `total`, and their moments to `merged`, whose terms are those of `whole`.
    fn run(&self, whole: &Encoding, total: &mut Total<R>, merged: &mut Pending<R>, watch: &mut Watch) -> Result<()> {
        self.held.store(merged.bytes(), Relaxed);
        let mut totals = Totals {
            task: self,
            whole,
            total,
            merged,
            watch,
            file: Pending::default(),
            unsaved: None,
            next_checkpoint: Instant::now() + CHECKPOINT_EVERY,
            bytes_per_row: None,
        };
        let purpose = if R::PRECISE { "accumulating in double-double" } else { "accumulating" };
        match self.pass.run(purpose, self, &mut totals) {
            Err(error) if error.kind() == ErrorKind::Cancelled => totals.checkpoint().and(Err(error)),
            Err(error) if totals.file.moments.tally.rows > totals.merged.moments.tally.rows => {
                Err(blame_ids(self.pass.encoding, &totals.file.moments.tally, error))
            }
            Err(error) => Err(blame_ids(whole, &totals.merged.moments.tally, error)),
            Ok(()) => Ok(()),
        }
    }
}

/// One unit's sums.
#[derive(Default)]
pub struct UnitSums<R: Real> {
    /// Holds the sums until the unit ends.
    accumulator: Accumulator<R>,
    /// Its tally is kept by the encoder until the unit ends.
    pending: Pending<R>,
    working: UnitWorking,
}

impl<R: Real> Task for Accumulate<'_, R> {
    type Precision = R;
    type Part = UnitSums<R>;
    const IS_QUADRATIC: bool = true;

    fn begin(&self) -> UnitSums<R> {
        let encoding = self.pass.encoding;
        let mut accumulator = Accumulator::new(encoding.shape(), encoding.parting(), encoding.request.rows);
        if encoding.recipe.pass.is_single {
            accumulator.use_single_precision();
        }
        UnitSums { accumulator, ..UnitSums::default() }
    }

    fn add(&self, unit: &mut UnitSums<R>, batch: &mut Batch, tally: &Tally) -> Result<()> {
        let UnitSums { accumulator, pending, working: of_unit } = unit;
        let encoding = self.pass.encoding;
        let has_groups = !encoding.recipe.pass.by.is_empty();
        match self.working {
            Some(working) if has_groups => {
                let mut of_groups = batch.tile.clone();
                working.apply(&mut of_groups, tally, Whose::Groups, of_unit);
                pending.hold(&of_groups, encoding.shape());
            }
            None if has_groups => pending.hold(&batch.tile, encoding.shape()),
            _ => {}
        }
        if let Some(working) = self.working {
            working.apply(&mut batch.tile, tally, Whose::Pooled, of_unit);
        }
        if has_groups || tally.indicators() > 0 || accumulator.parts.len() > encoding.parts() {
            let bytes = tally.bytes() + accumulator.parts.bytes() + pending.bytes();
            let check = |more: usize| self.check_room(self.held.load(Relaxed) + bytes + more, tally);
            check(0)?;
            pending.sum_held((tally, encoding.shape(), encoding.parts()), ROWS_IN_A_UNIT, check)?;
        }
        accumulator.add(&mut batch.tile, tally);
        Ok(())
    }

    fn end(&self, unit: &mut UnitSums<R>) {
        unit.pending.moments.parts = std::mem::take(&mut unit.accumulator).parts;
        unit.pending.moments.losses = std::mem::take(&mut unit.working).losses;
        unit.pending.moments.settle();
    }

    fn scratch(&self) -> usize {
        let encoding = self.pass.encoding;
        let of_working = self.working.map_or(0, |working| working.scratch(Pass::tile_bytes::<R>(encoding)));
        of_working + Accumulator::<R>::scratch_bytes(encoding.shape(), encoding.parting(), encoding.request.rows)
    }

    fn sources(&self, _: usize) -> Range<usize> {
        self.files.clone()
    }

    fn recall(&self, source: &Source) -> Option<Done<UnitSums<R>>> {
        let (cache, budget) = (self.cache.as_ref()?, self.pass.budget.less(self.held.load(Relaxed)));
        let (mut moments, next) = match self.working {
            Some(working) => {
                let at = (working, working.freshness.as_ref()?);
                (cache.recall_working(source.file.as_ref()?, at, &self.pass.encoding.layout, budget)?, None)
            }
            None => cache.recall(source, budget)?,
        };
        let tally = std::mem::take(&mut moments.tally);
        Some(Done { tally, part: UnitSums { pending: moments.into(), ..UnitSums::default() }, next })
    }
}

struct Totals<'a, 'b, R: Real> {
    task: &'a Accumulate<'a, R>,
    whole: &'a Encoding,
    /// The files so far. Their moments are in `merged`.
    total: &'a mut Total<R>,
    merged: &'a mut Pending<R>,
    watch: &'a mut Watch<'b>,
    file: Pending<R>,
    /// The file's next unit, if some before it are not yet in the state.
    unsaved: Option<usize>,
    next_checkpoint: Instant,
    /// The memory of the latest unit's moments for each of its rows, beside the dense block.
    bytes_per_row: Option<f64>,
}

impl<R: Real> Totals<'_, '_, R> {
    /// Keeps the file's moments in the state, unless some of its rows are still held: the state holds only sums.
    fn save(&mut self, next: Option<usize>) -> Result<()> {
        let started = Instant::now();
        if let (Some(cache), Some(file)) = (&self.task.cache, &self.task.pass.dataset.sources[self.total.files].file) {
            if self.file.held_rows() > 0 {
                cache.forget(file);
            } else {
                self.file.moments.settle();
                match (self.task.cache_for(&self.file.moments), self.task.working) {
                    (Some(cache), None) => cache.keep(file, &self.file.moments, next)?,
                    // At the start there are no coefficients to keep with the moments.
                    (Some(cache), Some(working)) if next.is_none() && working.stages[0].0.start.is_none() => {
                        cache.keep_working(file, &self.file.moments, working)?;
                    }
                    _ => {}
                }
            }
        }
        self.unsaved = None;
        self.next_checkpoint = Instant::now() + CHECKPOINT_EVERY.max(TIME_PER_CHECKPOINT_TIME * started.elapsed());
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.unsaved.map_or(Ok(()), |next| self.save(Some(next)))
    }

    /// The memory of moments with no indicators.
    fn dense_bytes(&self) -> usize {
        let encoding = self.task.pass.encoding;
        encoding.parts() * Moments::<R>::part_bytes(encoding.shape(), 0, 0)
    }

    /// Fails unless there is room to merge moments of `bytes` bytes, which may all be new, beside themselves.
    fn check_merge(&self, bytes: usize) -> Result<()> {
        let (total, file) = (&self.merged.moments.tally, &self.file.moments.tally);
        let has_all_columns = std::ptr::eq(self.whole, self.task.pass.encoding);
        let tally = if has_all_columns && total.indicators() >= file.indicators() { total } else { file };
        let grows = tally.indicators() + tally.groups.total() > 0 || self.whole.recipe.pass.period().is_some();
        if grows { self.task.check_room(self.held() + bytes, tally) } else { Ok(()) }
    }
}

impl<R: Real> Merger<UnitSums<R>> for Totals<'_, '_, R> {
    fn held(&self) -> usize {
        self.task.held.load(Relaxed).max(self.dense_bytes())
    }

    /// Until a unit has shown how many levels there are, the worst is assumed.
    fn result_bytes(&self, rows: u64) -> usize {
        let encoding = self.task.pass.encoding;
        let parts = encoding.parts();
        let levels = (rows as usize).saturating_mul(encoding.shape().categories);
        let of_part = Moments::<R>::part_bytes(encoding.shape(), levels, (rows as usize).div_ceil(parts));
        let of_groups =
            if encoding.recipe.pass.by.is_empty() { 0 } else { 2 * Pending::<R>::row_bytes(encoding.shape()) };
        let of_rows = levels.saturating_mul(Levels::BYTES_EACH).saturating_add(of_groups.saturating_mul(rows as usize));
        let worst = of_part.saturating_mul(parts).saturating_add(of_rows);
        self.bytes_per_row
            .map_or(worst, |bytes| self.dense_bytes().saturating_add((UNIT_MARGIN * bytes * rows as f64) as usize))
    }

    fn least_bytes(&self, _: u64) -> usize {
        self.dense_bytes()
    }

    fn purpose(&self) -> String {
        match self.file.moments.tally.groups.total().max(self.merged.moments.tally.groups.total()) {
            0 => READING.into(),
            groups => format!("{READING} beside the {} that --by has made so far", counted(groups as u64, "group")),
        }
    }

    fn merge(&mut self, source: &Source, done: Done<UnitSums<R>>) -> Result<()> {
        let mut unit = done.part.pending;
        unit.moments.tally = done.tally;
        let bytes = unit.bytes().saturating_sub(self.dense_bytes());
        if unit.moments.tally.rows > 0 {
            self.bytes_per_row = Some(bytes as f64 / unit.moments.tally.rows as f64);
        }
        self.check_merge(2 * bytes)?;
        self.file.append(unit, self.total.files, self.task.pass.encoding.shape());
        self.task.sum_held(&mut self.file, self.task.pass.encoding, ROWS_HELD, self.merged.bytes())?;
        self.task.held.store(self.merged.bytes() + self.file.bytes(), Relaxed);
        check_levels(self.task.pass.encoding, &self.file.moments.tally, false).map_err(|error| source.blame(error))?;
        self.unsaved = if self.file.held_rows() == 0 { done.next } else { None };
        if Instant::now() > self.next_checkpoint { self.checkpoint() } else { Ok(()) }
    }

    fn close(&mut self, source: &Source, was_read: bool) -> Result<()> {
        // Rows that are few for their groups go on to the total, to be summed with those of the next files.
        let is_narrower = !left_out(source, self.whole).is_empty();
        if !has_few_rows_for_its_groups(&self.file.moments.tally) || is_narrower {
            self.task.sum_held(&mut self.file, self.task.pass.encoding, 0, self.merged.bytes())?;
        }
        if was_read {
            self.save(None)?;
        }
        if let Some(file) = &source.file
            && self.file.moments.tally.rows > 0
        {
            self.total.digests.push(fingerprint(&(folder_values(&file.name), self.file.moments.digest())));
        }
        if self.merged.moments.tally.rows > 0 {
            self.check_merge(self.file.bytes().saturating_sub(self.dense_bytes()))?;
        }
        let mut file = std::mem::take(&mut self.file);
        if is_narrower {
            let Recipe { terms, pass } = &self.whole.recipe;
            file.moments.settle();
            file = restate(file.moments, &self.task.pass.encoding.recipe.terms, terms, pass).into();
        }
        self.total.file_rows.push((file.moments.tally.rows, file.moments.tally.times));
        self.watch.see(self.whole, source, &file.moments.tally);
        if file.has_group_sums() {
            // The rows of earlier files come first.
            self.task.sum_held(self.merged, self.whole, 0, file.bytes())?;
        }
        self.merged.append(file, self.total.files, self.whole.shape());
        self.task.sum_held(self.merged, self.whole, ROWS_HELD, 0)?;
        self.task.held.store(self.merged.bytes() + self.dense_bytes(), Relaxed);
        self.total.files += 1;
        check_levels(self.whole, &self.merged.moments.tally, false)
    }
}
