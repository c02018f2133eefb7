//! Picks the solver and divides the memory budget, before any row is read.

mod checks;
mod open;

pub use checks::{Rows, check_columns, goal_for, goal_of};
pub use open::open;

use crate::kernel::{Double, Real};
use crate::moments::Moments;
use crate::pass::Pass;
use crate::runtime::budget::{Budget, size_text};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::{Method, Options, Solver};
use crate::solve::store::Store;
use crate::solve::{Goal, Rule, closed, dual, gradient};
use crate::source::{Dataset, Kind};
use crate::terms::{Choice, Encoding, Folds, Role, Storage};

/// Past these sizes the cubic solve takes many minutes, and `auto` turns to another solver.
const CLOSED_FORM_FEATURES: usize = 12_000;
const DUAL_ROWS: u64 = 12_000;
/// Below this many features the closed form is quick whatever the rows.
const FEW_FEATURES: usize = 1000;
/// Vectors that store less than this share of their elements are kept sparse.
const SPARSE_BELOW: f64 = 0.25;
/// The multiplications that `auto` will spend on the zeros of sparse vectors, for an exact answer.
const SPARSE_WORK: f64 = 2e11;
const DEFAULT_FOLDS: u16 = 5;
const HOLDOUT_FOLDS: u16 = 10;
const DEFAULT_MAX_LEVELS: usize = 100_000;

pub struct Plan {
    pub solver: Solver,
    pub reason: String,
    pub encoding: Encoding,
    /// The memory that the solver needs, as far as is known before the pass.
    pub memory: usize,
    /// The most features that `auto` lets the closed form grow to.
    pub feature_limit: usize,
}

/// What plans are made from.
pub struct Planner<'a> {
    pub dataset: &'a Dataset<'a>,
    pub choice: &'a Choice,
    pub options: &'a Options,
    pub budget: Budget,
}

fn max_levels(options: &Options) -> usize {
    options.columns.max_levels.unwrap_or(DEFAULT_MAX_LEVELS)
}

fn folds(options: &Options, count: u16) -> Folds {
    Folds { count, column: options.folding.fold_column.clone(), seed: options.folding.seed.unwrap_or(0) }
}

/// The encoding that folds rows into moments, in parts if `is_folded`.
pub fn folding(choice: &Choice, options: &Options, is_folded: bool) -> Encoding {
    let folds = is_folded.then(|| folds(options, options.folding.folds.unwrap_or(DEFAULT_FOLDS)));
    Encoding::new(crate::terms::Recipe { folds, ..choice.recipe.clone() }, Storage::Dense, max_levels(options))
}

/// The memory for moments with this many indicators: for the pass, or for the solve if that needs more.
pub fn closed_form_memory<R: Real>(encoding: &Encoding, indicators: usize, goal: Option<&Goal>) -> usize {
    let parts = encoding.recipe.folds.as_ref().map_or(1, |folds| folds.count.into());
    let moments = Moments::<R>::part_bytes(encoding.shape.numbers(), indicators).saturating_mul(parts);
    let solve = goal.map_or(0, |goal| {
        closed::memory::<R>(encoding.shape.numbers().saturating_add(indicators), encoding.shape.targets, goal)
    });
    // A pass holds the total, one file's and one unit's.
    let pass = moments.saturating_mul(3).saturating_add(Pass::tile_bytes::<R>(encoding));
    pass.max(moments.saturating_add(solve))
}

impl Planner<'_> {
    pub fn dual_memory(&self, rows: u64, features: usize) -> usize {
        let memory = if self.options.folding.precise { dual::memory::<Double> } else { dual::memory::<f64> };
        memory(rows as usize, features, self.choice.recipe.targets.len())
    }

    /// Whether `auto` takes the dual over gradient descent for stored rows of this shape.
    fn suits_dual(&self, rows: u64, features: usize) -> bool {
        rows <= DUAL_ROWS && self.dual_memory(rows, features) <= self.budget.free()
    }

    /// Fails unless there is room for `bytes`. The size that a refusal names has room for reading too,
    /// and for `later` bytes, so that the next run is not refused a stage further on.
    pub fn check_room(&self, bytes: usize, later: usize, encoding: &Encoding, purpose: &str) -> Result<()> {
        if self.budget.reserve(bytes, purpose).is_ok() {
            return Ok(());
        }
        let reading = self.dataset.unit_memory(&encoding.request)?;
        self.budget.reserve(bytes.saturating_add(reading).saturating_add(later), purpose).map(drop)
    }

    pub fn rows(&self) -> Rows {
        if self.dataset.is_replayable() { Rows::Replayable } else { Rows::Once }
    }

    /// Whether `solver` may be used: it is the one asked for, or `auto` is and it can honour the options.
    pub fn allows(&self, solver: Solver) -> bool {
        [solver, Solver::Auto].contains(&self.options.solving.solver.unwrap_or_default())
            && goal_for(solver, self.options, self.rows()).is_ok()
    }

    fn is_sparse(&self) -> bool {
        let is_used = |name: &str| {
            self.choice.recipe.terms.iter().any(|term| matches!(term.role, Role::Vector { .. }) && term.name == name)
        };
        let is_sparse = |kind: &Kind| matches!(kind, Kind::Vector(Some(extent)) if extent.density < SPARSE_BELOW);
        self.dataset.columns.iter().any(|column| is_sparse(&column.kind) && is_used(&column.name))
    }

    pub fn plan(&self) -> Result<Plan> {
        let asked = self.options.solving.solver.unwrap_or_default();
        let usable = [Solver::ClosedForm, Solver::Dual, Solver::Gradient].map(|solver| self.allows(solver));
        if usable == [false; 3] {
            // The solver that comes nearest says what stands in its way.
            let is_holdout = goal_of(self.options)?.rule == Rule::By(Method::Holdout);
            let nearest = if asked != Solver::Auto {
                asked
            } else if is_holdout {
                Solver::Gradient
            } else {
                Solver::ClosedForm
            };
            goal_for(nearest, self.options, self.rows())?;
        }
        if !usable[0] {
            return self.stored(if asked == Solver::Auto { "the closed form cannot honour the options" } else { "" });
        }
        let goal = goal_for(Solver::ClosedForm, self.options, self.rows())?;
        let encoding = folding(self.choice, self.options, goal.needs_folds);
        let memory =
            if self.options.folding.precise { closed_form_memory::<Double> } else { closed_form_memory::<f64> };
        let (features, rows, memory) = (encoding.shape.dense, self.dataset.rows, memory(&encoding, 0, Some(&goal)));
        let is_short = rows.is_some_and(|rows| rows < features as u64 && self.suits_dual(rows, features));
        let has_other = usable[2] || (usable[1] && rows.is_none_or(|rows| self.suits_dual(rows, features)));
        let is_wasteful = self.is_sparse() && rows.unwrap_or(1 << 20) as f64 * (features as f64).powi(2) > SPARSE_WORK;
        if usable[1] && is_short && features > FEW_FEATURES {
            return self.stored("there are fewer rows than features");
        } else if has_other && features > CLOSED_FORM_FEATURES {
            return self.stored("there are too many features for the closed form");
        } else if has_other && features > FEW_FEATURES && is_wasteful {
            return self.stored("the rows are sparse");
        } else if has_other && features > FEW_FEATURES / 4 && memory > self.budget.free() {
            return self.stored(&format!(
                "the closed form would need a budget of {}",
                size_text(self.budget.needed_for(memory))
            ));
        }
        // Leave-one-out reads the rows again while it holds the solution, and turns each tile as it goes.
        let later = Pass::tile_bytes::<f64>(&encoding).saturating_mul(2);
        self.check_room(memory, later, &encoding, &format!("the closed form, at {features} features,"))?;
        let reason = if asked == Solver::Auto { "exact, and features² fits the budget" } else { "as asked" };
        let feature_limit = if usable[2] && self.dataset.is_replayable() { CLOSED_FORM_FEATURES } else { usize::MAX };
        Ok(Plan { solver: Solver::ClosedForm, reason: reason.into(), encoding, memory, feature_limit })
    }

    /// A plan that stores the rows. Between its two solvers, the pass has the last word.
    pub fn stored(&self, reason: &str) -> Result<Plan> {
        let is_searched = self.allows(Solver::Gradient) && matches!(goal_of(self.options)?.rule, Rule::By(_));
        let recipe = crate::terms::Recipe {
            folds: is_searched.then(|| folds(self.options, HOLDOUT_FOLDS)),
            ..self.choice.recipe.clone()
        };
        let encoding = Encoding::new(
            recipe,
            if self.is_sparse() { Storage::Sparse } else { Storage::Dense },
            max_levels(self.options),
        );
        let (shape, rows) = (encoding.shape, self.dataset.rows);
        if shape.dense.saturating_add(shape.sparse) > i32::MAX as usize {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("there are more than {} features; use fewer", i32::MAX),
            ));
        }
        let solver = rows.map_or(if self.allows(Solver::Gradient) { Solver::Gradient } else { Solver::Dual }, |rows| {
            self.stored_solver(rows, shape.first_indicator())
        });
        // Rows may yet be skipped, so the dual's matrix is refused only once they are counted.
        let least = match solver {
            Solver::Dual => self.dual_memory(0, shape.first_indicator()),
            _ => gradient::memory(shape.first_indicator(), shape.dense, shape.targets),
        };
        let memory =
            if solver == Solver::Dual { self.dual_memory(rows.unwrap_or(0), shape.first_indicator()) } else { least };
        let later = memory - least + Store::READING_BYTES;
        self.check_room(least, later, &encoding, &format!("fitting {} features", shape.first_indicator()))?;
        if self.choice.recipe.clock.is_none() && memory / 4 > self.budget.free() {
            self.check_room(memory, Store::READING_BYTES, &encoding, &self.dual_purpose(rows.unwrap_or(0)))?;
        }
        Ok(Plan {
            solver,
            reason: if reason.is_empty() { "as asked" } else { reason }.into(),
            encoding,
            memory,
            feature_limit: 0,
        })
    }

    /// The dual in a refusal, with what kept `auto` from the closed form.
    pub fn dual_purpose(&self, rows: u64) -> String {
        let is_auto = self.options.solving.solver.unwrap_or_default() == Solver::Auto;
        let cause = goal_for(Solver::ClosedForm, self.options, self.rows()).err().filter(|_| is_auto);
        format!("{}the dual, at {rows} rows,", cause.map(|cause| format!("{cause}. Else ")).unwrap_or_default())
    }

    pub fn stored_solver(&self, rows: u64, features: usize) -> Solver {
        let prefers_dual = self.allows(Solver::Dual) && self.suits_dual(rows, features);
        if prefers_dual || !self.allows(Solver::Gradient) { Solver::Dual } else { Solver::Gradient }
    }
}
