//! The choice of a solver, from the input's shape, the settings and the budget.

use super::goals::{Rows, goal_for};
use crate::kernel::{Double, Real};
use crate::moments::Moments;
use crate::pass::Pass;
use crate::runtime::budget::{Budget, size_text};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::{Folds, Goal, Method, Rule, Settings, Solver};
use crate::solve::store::Store;
use crate::solve::{closed, dual, gradient};
use crate::source::{Dataset, Kind, Request};
use crate::terms::{Choice, Encoding, Recipe, Storage};

/// Past these sizes the cubic solve takes many minutes, and `auto` turns to another solver.
const CLOSED_FORM_FEATURES: usize = 12_000;
const DUAL_ROWS: u64 = 12_000;
/// Below this many features the closed form is quick whatever the rows.
const FEW_FEATURES: usize = 1000;
/// Below this many, no other solver needs less memory.
const VERY_FEW_FEATURES: usize = 250;
/// Vectors that store less than this share of their elements are kept sparse.
const SPARSE_BELOW: f64 = 0.25;
/// The multiplications that `auto` will spend on the zeros of sparse vectors, for an exact answer.
const SPARSE_WORK: f64 = 2e11;
/// The rows that an input is taken to have if it does not say.
const ASSUMED_ROWS: u64 = 1 << 20;
/// One fold of this many is held out.
const HOLDOUT_FOLDS: u16 = 10;
/// A pass holds the moments of the total, of one file and of one unit.
const MOMENTS_IN_A_PASS: usize = 3;
const AS_ASKED: &str = "as asked";

pub struct Plan {
    pub solver: Solver,
    pub reason: String,
    pub encoding: Encoding,
    /// The memory that the solver needs, as far as is known before the pass.
    pub memory: usize,
    /// The most features that `auto` lets the closed form grow to.
    pub feature_limit: usize,
}

/// Gives the memory that reading one unit takes.
type UnitMemory<'a> = Box<dyn Fn(&Request) -> Result<usize> + Sync + 'a>;

/// All that a plan needs to know of the input.
pub struct InputFacts<'a> {
    pub rows: Option<u64>,
    pub is_replayable: bool,
    /// Whether a vector that is used is mostly zeros.
    pub is_sparse: bool,
    pub unit_memory: UnitMemory<'a>,
}

impl<'a> InputFacts<'a> {
    pub fn of(dataset: &'a Dataset, choice: &Choice) -> Self {
        let is_used = |name: &str| choice.recipe.terms.columns.iter().any(|column| column.name == name);
        let is_sparse = |kind: &Kind| matches!(kind, Kind::Vector(Some(extent)) if extent.density < SPARSE_BELOW);
        Self {
            rows: dataset.rows,
            is_replayable: dataset.is_replayable(),
            is_sparse: dataset.columns.iter().any(|column| is_sparse(&column.kind) && is_used(&column.name)),
            unit_memory: Box::new(|request| dataset.unit_memory(request)),
        }
    }
}

pub struct Planner<'a> {
    input: InputFacts<'a>,
    recipe: &'a Recipe,
    settings: &'a Settings,
    budget: Budget,
    /// Each solver's objective, or why it cannot honour the options.
    closed_form: Result<Goal>,
    dual: Result<Goal>,
    gradient: Result<Goal>,
}

fn encoding(recipe: &Recipe, settings: &Settings, folds: Option<Folds>, storage: Storage) -> Encoding {
    let mut recipe = recipe.clone();
    recipe.pass.folds = folds;
    Encoding::new(recipe, storage, settings.max_levels)
}

/// The encoding for a pass that accumulates moments.
pub fn encoding_for_moments(recipe: &Recipe, settings: &Settings, is_in_folds: bool) -> Encoding {
    encoding(recipe, settings, is_in_folds.then(|| settings.folds.clone()), Storage::Dense)
}

/// The memory for moments with this many indicators: for the pass, or for the solve if that needs more.
pub fn closed_form_memory<R: Real>(encoding: &Encoding, indicators: usize, goal: Option<&Goal>) -> usize {
    let shape = encoding.shape();
    let moments = Moments::<R>::part_bytes(shape, indicators).saturating_mul(encoding.parts());
    let solve =
        goal.map_or(0, |goal| closed::memory::<R>(shape.numbers().saturating_add(indicators), shape.targets, goal));
    let pass = moments.saturating_mul(MOMENTS_IN_A_PASS).saturating_add(Pass::tile_bytes::<R>(encoding));
    pass.max(moments.saturating_add(solve))
}

impl<'a> Planner<'a> {
    pub fn new(input: InputFacts<'a>, recipe: &'a Recipe, settings: &'a Settings, budget: Budget) -> Self {
        let rows = if input.is_replayable { Rows::Replayable } else { Rows::Once };
        Self {
            input,
            recipe,
            settings,
            budget,
            closed_form: goal_for(Solver::ClosedForm, settings, rows),
            dual: goal_for(Solver::Dual, settings, rows),
            gradient: goal_for(Solver::Gradient, settings, rows),
        }
    }

    pub fn goal(&self, solver: Solver) -> Result<&Goal> {
        let goal = match solver {
            Solver::Auto | Solver::ClosedForm => &self.closed_form,
            Solver::Dual => &self.dual,
            Solver::Gradient => &self.gradient,
        };
        goal.as_ref().map_err(Error::clone)
    }

    fn is_auto(&self) -> bool {
        self.settings.solver == Solver::Auto
    }

    /// Whether `solver` may be used: it is the one asked for, or `auto` is, and it can honour the options.
    fn allows(&self, solver: Solver) -> bool {
        (self.is_auto() || self.settings.solver == solver) && self.goal(solver).is_ok()
    }

    fn allows_stored(&self) -> bool {
        self.allows(Solver::Dual) || self.allows(Solver::Gradient)
    }

    /// Whether `auto` can start again with another solver if levels outgrow the closed form.
    pub fn can_start_again(&self) -> bool {
        self.allows_stored() && self.input.is_replayable
    }

    pub fn dual_memory(&self, rows: u64, features: usize) -> usize {
        let memory = if self.settings.is_precise { dual::memory::<Double> } else { dual::memory::<f64> };
        memory(rows as usize, features, self.recipe.pass.targets.len())
    }

    /// Whether `auto` takes the dual over gradient descent for stored rows of this shape.
    fn suits_dual(&self, rows: u64, features: usize) -> bool {
        self.allows(Solver::Dual) && rows <= DUAL_ROWS && self.dual_memory(rows, features) <= self.budget.free()
    }

    /// Fails unless there is room for `bytes`. The size that a refusal names has room for reading too,
    /// and for `later` bytes, so that the next run is not refused a stage further on.
    pub fn check_room(&self, bytes: usize, later: usize, encoding: &Encoding, purpose: &str) -> Result<()> {
        if self.budget.reserve(bytes, purpose).is_ok() {
            return Ok(());
        }
        let reading = (self.input.unit_memory)(&encoding.request)?;
        self.budget.reserve(bytes.saturating_add(reading).saturating_add(later), purpose).map(drop)
    }

    /// Why another solver is better than a closed form of this size, if one is.
    fn why_not_closed_form(&self, features: usize, memory: usize) -> Option<String> {
        let rows = self.input.rows;
        let is_short = rows.is_some_and(|rows| rows < features as u64 && self.suits_dual(rows, features));
        let may_suit_dual = rows.map_or(self.allows(Solver::Dual), |rows| self.suits_dual(rows, features));
        let work = rows.unwrap_or(ASSUMED_ROWS) as f64 * (features as f64).powi(2);
        if !may_suit_dual && !self.allows(Solver::Gradient) {
            None
        } else if features > FEW_FEATURES && is_short {
            Some("there are fewer rows than features".into())
        } else if features > CLOSED_FORM_FEATURES {
            Some("there are too many features for the closed form".into())
        } else if features > FEW_FEATURES && self.input.is_sparse && work > SPARSE_WORK {
            Some("the rows are sparse".into())
        } else if features > VERY_FEW_FEATURES && memory > self.budget.free() {
            Some(format!("the closed form would need a budget of {}", size_text(self.budget.needed_for(memory))))
        } else {
            None
        }
    }

    pub fn plan(&self) -> Result<Plan> {
        if !self.allows(Solver::ClosedForm) {
            if !self.allows_stored() {
                // The solver that comes nearest says what stands in its way.
                let is_holdout = self.is_auto() && self.settings.goal.is_by(Method::Holdout);
                self.goal(if is_holdout { Solver::Gradient } else { self.settings.solver })?;
            }
            return self.stored(if self.is_auto() { "the closed form cannot honour the options" } else { AS_ASKED });
        }
        let goal = self.goal(Solver::ClosedForm)?;
        let encoding = encoding_for_moments(self.recipe, self.settings, goal.needs_folds);
        let features = encoding.shape().dense;
        let memory_of = if self.settings.is_precise { closed_form_memory::<Double> } else { closed_form_memory::<f64> };
        let memory = memory_of(&encoding, 0, Some(goal));
        if let Some(reason) = self.why_not_closed_form(features, memory) {
            return self.stored(&reason);
        }
        // Leave-one-out reads the rows again while it holds the solution, and turns each tile as it goes.
        let later = Pass::tile_bytes::<f64>(&encoding).saturating_mul(2);
        self.check_room(memory, later, &encoding, &format!("the closed form, at {features} features,"))?;
        let reason = if self.is_auto() { "exact, and features² fits the budget" } else { AS_ASKED };
        let can_turn_to_gradient = self.allows(Solver::Gradient) && self.input.is_replayable;
        let feature_limit = if can_turn_to_gradient { CLOSED_FORM_FEATURES } else { usize::MAX };
        Ok(Plan { solver: Solver::ClosedForm, reason: reason.into(), encoding, memory, feature_limit })
    }

    /// A plan that stores the rows. Between its two solvers, the pass has the last word.
    pub fn stored(&self, reason: &str) -> Result<Plan> {
        let holds_rows_out = self.allows(Solver::Gradient) && matches!(self.settings.goal.rule, Rule::By(_));
        let folds = holds_rows_out.then(|| Folds { count: HOLDOUT_FOLDS, ..self.settings.folds.clone() });
        let storage = if self.input.is_sparse { Storage::Sparse } else { Storage::Dense };
        let encoding = encoding(self.recipe, self.settings, folds, storage);
        let shape = encoding.shape();
        let features = shape.first_indicator();
        if features > i32::MAX as usize {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("there are more than {} features; use fewer", i32::MAX),
            ));
        }
        let solver = self.stored_solver(self.input.rows.unwrap_or(u64::MAX), features);
        let rows = self.input.rows.unwrap_or(0);
        let memory_for = |rows: u64| match solver {
            Solver::Dual => self.dual_memory(rows, features),
            _ => gradient::memory(features, shape.dense, shape.targets),
        };
        let memory = memory_for(rows);
        // Rows may yet be skipped, so the dual's matrix is refused now only if it would not fit with half of them.
        let least = memory_for(0);
        self.check_room(
            least,
            memory - least + Store::READING_BYTES,
            &encoding,
            &format!("fitting {features} features"),
        )?;
        if self.recipe.pass.clock.is_none() && memory / 4 > self.budget.free() {
            self.check_room(memory, Store::READING_BYTES, &encoding, &self.dual_purpose(rows))?;
        }
        Ok(Plan { solver, reason: reason.into(), encoding, memory, feature_limit: 0 })
    }

    /// The dual in a refusal, with what kept `auto` from the closed form.
    pub fn dual_purpose(&self, rows: u64) -> String {
        match &self.closed_form {
            Err(cause) if self.is_auto() => format!("{cause}. Else the dual, at {rows} rows,"),
            _ => format!("the dual, at {rows} rows,"),
        }
    }

    pub fn stored_solver(&self, rows: u64, features: usize) -> Solver {
        if self.suits_dual(rows, features) || !self.allows(Solver::Gradient) { Solver::Dual } else { Solver::Gradient }
    }
}
