//! The closed form's run: fold the rows into moments, solve, and fold again if rounding would show.

use std::marker::PhantomData;
use std::time::Instant;

use super::design::{check_rows, with_design};
use crate::fit::plan::{Plan, Planner, closed_form_memory, goal_for};
use crate::kernel::{Double, Real};
use crate::model::Solved;
use crate::moments::{Folder, Moments, Precision, Sums};
use crate::pass::{Done, Each, Merger, Pass, Task};
use crate::runtime::budget::size_text;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::hash::fingerprint;
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::settings::{Method, Options, Solver};
use crate::solve::leave_out::LeaveOut;
use crate::solve::{Goal, Rule, Solution, closed};
use crate::source::{Batch, Source, folder_values};
use crate::state::{Cache, State};
use crate::tally::Tally;
use crate::terms::{Encoding, check_levels};

/// One pass that folds the rows.
pub struct Fold<'a, R> {
    pass: Pass<'a>,
    goal: Option<&'a Goal>,
    cache: Option<Cache<'a>>,
    /// The most indicators that there is room for.
    limit: usize,
    precision: PhantomData<R>,
}

impl<'a, R: Real> Fold<'a, R> {
    /// With a goal, room is left for its solve.
    pub fn new(pass: Pass<'a>, goal: Option<&'a Goal>, feature_limit: usize, cache: Option<Cache<'a>>) -> Result<Self> {
        let (need, dense) =
            (|indicators| closed_form_memory::<R>(pass.encoding, indicators, goal), pass.encoding.shape.dense);
        pass.budget.reserve(
            need(0),
            &format!("folding {dense} features{}", if R::PRECISE { " in double-double" } else { "" }),
        )?;
        let limit = (0..24)
            .rev()
            .fold(0, |limit, bit| limit | usize::from(need(limit | 1 << bit) <= pass.budget.free()) << bit);
        Ok(Self {
            pass,
            goal,
            cache,
            limit: limit.min(feature_limit.saturating_sub(dense).max(dense)),
            precision: PhantomData,
        })
    }

    fn parts(&self) -> usize {
        self.pass.encoding.recipe.folds.as_ref().map_or(1, |folds| folds.count.into())
    }

    fn check_room(&self, indicators: usize, tally: &Tally) -> Result<()> {
        if indicators <= self.limit {
            return Ok(());
        }
        let (encoding, budget) = (self.pass.encoding, self.pass.budget);
        let widest = encoding
            .recipe
            .categories()
            .zip(&tally.levels)
            .max_by_key(|(_, levels)| **levels)
            .map(|(term, _)| &term.name);
        let fewer =
            widest.map(|name| format!(", or give --exclude {name} or --hash {name}=BUCKETS")).unwrap_or_default();
        let needed = size_text(budget.needed_for(closed_form_memory::<R>(encoding, indicators, self.goal)));
        let message = format!(
            "with {indicators} levels and gaps so far, the closed form needs a budget of {needed} or more; raise --memory{fewer}"
        );
        Err(widest.into_iter().fold(Error::new(ErrorKind::TooLarge, message), |error, name| error.in_column(name)))
    }

    /// Folds every file. `sources` gets a hash of each file's moments, by which one that comes twice is known.
    pub fn run(&self, purpose: &str, sources: &mut Vec<u128>) -> Result<Moments<R>> {
        let (total, file) = Default::default();
        let mut totals = Totals {
            fold: self,
            total,
            file,
            sources,
            unsaved: None,
            saved: Instant::now(),
            patience: CHECKPOINT_SECONDS,
            source: 0,
        };
        match self.pass.run(purpose, self, &mut totals) {
            Err(error) if error.kind() == ErrorKind::Cancelled => totals.checkpoint().and(Err(error)),
            outcome => outcome.map(|()| totals.total),
        }
    }
}

pub enum Folded<R: Real> {
    Open(Box<Folder<R>>),
    Closed(Vec<Sums<R>>),
}

impl<R: Real> Folded<R> {
    fn into_parts(self) -> Vec<Sums<R>> {
        match self {
            Self::Open(folder) => folder.parts,
            Self::Closed(parts) => parts,
        }
    }
}

impl<R: Real> Task for Fold<'_, R> {
    type Precision = R;
    type Part = Folded<R>;
    const IS_QUADRATIC: bool = true;

    fn begin(&self) -> Folded<R> {
        Folded::Open(Box::new(Folder::new(self.pass.encoding.shape, self.parts(), self.pass.encoding.request.rows)))
    }

    fn add(&self, part: &mut Folded<R>, batch: &mut Batch, tally: &Tally) -> Result<()> {
        self.check_room(tally.indicators.len(), tally)?;
        if let Folded::Open(folder) = part {
            folder.add(&mut batch.tile, tally);
        }
        Ok(())
    }

    fn end(&self, part: &mut Folded<R>) {
        *part = Folded::Closed(std::mem::replace(part, Folded::Closed(Vec::new())).into_parts());
    }

    fn scratch(&self) -> usize {
        Folder::<R>::scratch(self.pass.encoding.shape, self.parts(), self.pass.encoding.request.rows)
    }

    fn recall(&self, source: &Source) -> Option<Done<Folded<R>>> {
        let (Moments { tally, parts }, next) = self.cache.as_ref()?.recall(source)?;
        Some(Done { tally, part: Folded::Closed(parts), next, is_recalled: true })
    }
}

const CHECKPOINT_SECONDS: f64 = 30.0;

/// Units merge into their file, and files into the total, whether or not state is kept.
struct Totals<'a, R: Real> {
    fold: &'a Fold<'a, R>,
    total: Moments<R>,
    file: Moments<R>,
    sources: &'a mut Vec<u128>,
    /// The file's next unit, if some before it are not yet in the state.
    unsaved: Option<usize>,
    saved: Instant,
    patience: f64,
    source: usize,
}

impl<R: Real> Totals<'_, R> {
    fn save(&mut self, next: Option<usize>) -> Result<()> {
        let started = Instant::now();
        let file = self.fold.pass.dataset.sources[self.source].file.as_ref();
        self.fold.cache.iter().zip(file).try_for_each(|(cache, file)| cache.keep(file, &self.file, next))?;
        // Checkpoints take at most a fortieth of the time.
        (self.unsaved, self.saved, self.patience) =
            (None, Instant::now(), CHECKPOINT_SECONDS.max(40.0 * started.elapsed().as_secs_f64()));
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.unsaved.map_or(Ok(()), |next| self.save(Some(next)))
    }

    fn check(&self, moments: &Moments<R>, more: &Tally) -> Result<()> {
        let new = more.indicators.keys().filter(|indicator| !moments.tally.indicators.contains_key(*indicator)).count();
        self.fold.check_room(moments.tally.indicators.len() + new, more)
    }

    fn bytes_for(&self, indicators: usize) -> usize {
        self.fold.parts() * Moments::<R>::part_bytes(self.fold.pass.encoding.shape.numbers(), indicators)
    }
}

impl<R: Real> Merger<Folded<R>> for Totals<'_, R> {
    fn held(&self) -> usize {
        self.total.bytes() + self.file.bytes().max(self.bytes_for(0))
    }

    /// Until a unit has shown how many levels there are, the worst is assumed.
    fn result_bytes(&self, rows: u64) -> usize {
        let (categories, known) = (
            self.fold.pass.encoding.shape.categories,
            self.total.tally.indicators.len().max(self.file.tally.indicators.len()),
        );
        let guess =
            if categories > 0 && known == 0 { (rows as usize).saturating_mul(categories) } else { known + known / 2 };
        self.bytes_for(guess.min(self.fold.limit))
    }

    fn least_bytes(&self, _: u64) -> usize {
        self.bytes_for(0)
    }

    fn merge(&mut self, source: &Source, done: Done<Folded<R>>) -> Result<()> {
        self.check(&self.file, &done.tally)?;
        self.file.merge(Moments { tally: done.tally, parts: done.part.into_parts() });
        check_levels(self.fold.pass.encoding, &self.file.tally, false).map_err(|error| source.blame(error))?;
        self.unsaved = done.next;
        if !done.is_recalled && self.saved.elapsed().as_secs_f64() > self.patience { self.checkpoint() } else { Ok(()) }
    }

    fn close(&mut self, source: &Source, was_read: bool) -> Result<()> {
        if was_read {
            self.save(None)?;
        }
        if let (Some(file), 1..) = (&source.file, self.file.tally.rows) {
            self.sources.push(fingerprint(&(folder_values(&file.name), &self.file)));
        }
        self.check(&self.total, &self.file.tally)?;
        self.total.merge(std::mem::take(&mut self.file));
        self.source += 1;
        check_levels(self.fold.pass.encoding, &self.total.tally, false)
    }
}

/// The second pass of leave-one-out.
struct LeaveOutPass<'a>(&'a LeaveOut, &'a Tally, usize);

impl Task for LeaveOutPass<'_> {
    type Precision = f64;
    /// The sums of errors, and the number of each of the unit's indicators.
    type Part = (Vec<f64>, Vec<usize>);

    fn begin(&self) -> Self::Part {
        (vec![0.0; self.0.sums()], Vec::new())
    }

    fn add(&self, (sums, numbers): &mut Self::Part, batch: &mut Batch, tally: &Tally) -> Result<()> {
        for indicator in tally.since(numbers.len()) {
            numbers.push(self.1.indicators.get_index_of(indicator).ok_or_else(crate::source::blob::changed)?);
        }
        self.0.add(&mut batch.tile, numbers, sums);
        Ok(())
    }

    fn scratch(&self) -> usize {
        self.0.scratch(self.2)
    }
}

/// Solves moments. Leave-one-out also needs a pass over their rows.
pub fn solve<R: Real>(
    moments: &Moments<R>,
    encoding: &Encoding,
    goal: &Goal,
    options: &Options,
    workers: &Workers,
    pass: Option<Pass>,
) -> Result<Solution> {
    let solution = solve_for(moments, encoding, goal, options, workers, pass)?;
    let can_read_again = pass.is_some_and(|pass| pass.dataset.is_replayable());
    if solution.is_doubtful && goal.is_auto && !can_read_again {
        // Rounding shows at the evidence's lambda and cannot be mended. It may not show at GCV's.
        return solve_for(
            moments,
            encoding,
            &Goal { rule: Rule::By(Method::Gcv), ..goal.clone() },
            options,
            workers,
            pass,
        );
    }
    Ok(solution)
}

fn solve_for<R: Real>(
    moments: &Moments<R>,
    encoding: &Encoding,
    goal: &Goal,
    options: &Options,
    workers: &Workers,
    pass: Option<Pass>,
) -> Result<Solution> {
    check_rows(encoding, &moments.tally)?;
    let features = encoding.shape.numbers() + moments.tally.indicators.len();
    let solving = moments.bytes().saturating_add(closed::memory::<R>(features, encoding.shape.targets, goal));
    let budget = workers
        .budget
        .reserve(solving, &format!("the closed form, at {} features,", features - encoding.shape.targets))?;
    with_design(encoding, &moments.tally, options, |design| {
        let (prepared, mut errors) = (workers.install(|| closed::Prepared::new(moments, design, goal))?, Vec::new());
        if let Some((leave_out, pass)) = workers.install(|| prepared.leave_out()).zip(pass) {
            errors.resize(leave_out.sums(), 0.0);
            let merge = |_, (sums, _): (Vec<f64>, _)| {
                f64::axpy(&mut errors, 1.0, &sums);
                Ok(())
            };
            let task = LeaveOutPass(&leave_out, &moments.tally, encoding.request.rows);
            Pass { budget, ..pass }.run("leaving each row out", &task, &mut Each { row_bytes: 0, merge })?;
        }
        let solution = workers.install(|| prepared.solve(&errors, &workers.monitor))?;
        Ok(Solution { passes: usize::from(!errors.is_empty()), ..solution })
    })
}

pub fn too_rounded() -> Error {
    Error::input("float64 rounding would show in this fit, and its rows cannot be read again; use --precise")
}

/// Whether `auto` can start again with another solver if levels outgrow the closed form.
pub fn has_way_out(planner: &Planner) -> bool {
    let has_other = planner.allows(Solver::Gradient) || planner.allows(Solver::Dual);
    has_other && planner.dataset.is_replayable() && planner.choice.recipe.categories().next().is_some()
}

/// `sources` gets a hash of each file's moments.
pub fn run(
    planner: &Planner,
    plan: Plan,
    workers: &Workers,
    state: Option<&State>,
    sources: &mut Vec<u128>,
) -> Result<Solved> {
    fn once<R: Real>(
        planner: &Planner,
        plan: &Plan,
        workers: &Workers,
        state: Option<&State>,
        sources: &mut Vec<u128>,
    ) -> Result<(Precision, Solution)>
    where
        Precision: From<Moments<R>>,
    {
        let (options, encoding) = (planner.options, &plan.encoding);
        let (goal, pass) = (
            goal_for(Solver::ClosedForm, options, planner.rows())?,
            Pass { dataset: planner.dataset, encoding, workers, budget: workers.budget },
        );
        let cache = state.map(|state| state.cache::<R>(encoding, &planner.dataset.meaning, options)).transpose()?;
        let purpose = if R::PRECISE { "folding in double-double" } else { "folding" };
        sources.clear();
        let moments = Fold::<R>::new(pass, Some(&goal), plan.feature_limit, cache)?.run(purpose, sources)?;
        let solution = solve(&moments, encoding, &goal, options, workers, Some(pass))?;
        if solution.passes > 0 {
            state.iter().for_each(|state| state.note_all_read());
        }
        Ok((moments.into(), solution))
    }
    let (mut is_precise, mut passes) = (planner.options.folding.precise, 0);
    loop {
        let (moments, solution) =
            if is_precise { once::<Double> } else { once::<f64> }(planner, &plan, workers, state, sources)?;
        passes += 1 + solution.passes;
        if !solution.is_doubtful {
            let (tally, Plan { encoding, solver, reason, .. }) = (moments.tally().clone(), plan);
            return Ok(Solved {
                encoding,
                tally,
                solution,
                solver,
                reason,
                passes,
                is_precise,
                moments: Some(moments),
            });
        } else if !planner.dataset.is_replayable() {
            return Err(too_rounded());
        }
        workers.monitor.tell(Event::Note("float64 rounding would show in this fit; folding again in double-double"));
        is_precise = true;
    }
}
