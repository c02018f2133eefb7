//! The options of a run, checked, and with every default applied. Nothing after this applies a default.

use std::path::PathBuf;

use super::checks::{check_fit, check_pass};
use super::formula::Formula;
use super::goal::Goal;
use super::loss::{Link, Loss};
use super::options::{Arithmetic, Columns, Options, Reading, Solver};
use super::pass::{Clock, Flag, Folds, KeyColumn, PassSettings, given_flags};
use super::record::{self, Record};
use super::refusals::{
    self, CLASSES, FIXED_EFFECTS, LINK, LOSS_OF_NUMBERS, OTHER_LOSS, RANDOM_EFFECTS, ZERO_FACTOR, ZERO_LAMBDA,
};
use crate::runtime::error::Result;

pub const DEFAULT_MIN_GROUP_ROWS: u64 = 10;
const DEFAULT_TOLERANCE: f64 = 1e-6;
const DEFAULT_MAX_PASSES: usize = 1000;
const DEFAULT_MAX_REGRESSION: f64 = 0.05;

#[derive(Debug, Clone)]
pub struct Settings {
    /// The names and patterns that choose the columns, which only the input's own columns can resolve.
    pub columns: Columns,
    pub formula: Option<Formula>,
    /// What the terms have, once they are known.
    pub has_fixed_effects: bool,
    pub has_random_effects: bool,
    /// What shapes the pass. Its targets and its folds are set once the columns and the solver are known.
    pub pass: PassSettings,
    /// The folds, for a pass that needs them.
    pub folds: Folds,
    /// Whether a scan keeps its moments in folds.
    pub scans_in_folds: bool,
    /// The options that shape the pass, as they were given. Stored moments are checked against them.
    pub given_flags: Vec<Flag>,
    /// The options that were given, by their names in the table of refusals.
    pub given_names: Vec<String>,
    /// Those that a model records.
    pub given_record: Record,
    pub max_levels: usize,
    pub min_group_rows: Option<u64>,
    pub is_precise: bool,
    pub allows_single: bool,

    pub goal: Goal,
    pub standardizes: bool,
    pub solver: Solver,
    /// That of gradient descent, and the one that the user gave.
    pub tolerance: f64,
    pub given_tolerance: Option<f64>,
    pub max_passes: usize,
    pub seed: u64,
    pub temp_dir: Option<PathBuf>,

    pub state: Option<PathBuf>,
    /// The paths of the rows on which the quality gate scores models. Without any there is no gate.
    pub validation: Vec<String>,
    pub max_regression: f64,
    pub is_forced: bool,
    /// The columns that an earlier model used or excluded. `--exclude` may name one although no file has it any more.
    pub former_columns: Vec<String>,
    /// The columns that `--exclude` names, once the input is open.
    pub excluded: Vec<String>,
    /// The names and patterns of `--cluster`, and its columns once the input is open.
    pub cluster_names: Vec<String>,
    pub clusters: Vec<KeyColumn>,
    pub reading: Reading,
}

impl Settings {
    pub fn for_fit(options: &Options) -> Result<Self> {
        let settings = Self::for_scan(options)?;
        settings.refuse_with(&[])?;
        check_fit(options, &settings.goal)?;
        Ok(settings)
    }

    /// All that the run asks for, by the names in the table of refusals.
    pub fn asked(&self) -> Vec<&str> {
        let Self { goal, pass, .. } = self;
        let found = [
            (CLASSES, pass.label.is_some() && pass.loss != Loss::Logistic),
            (OTHER_LOSS, !pass.loss.is_squared()),
            (LOSS_OF_NUMBERS, !matches!(pass.loss, Loss::Squared | Loss::Logistic)),
            (LINK, pass.loss.link() != Link::Identity),
            ("--by", !(pass.by.is_empty() && self.columns.by.is_empty())),
            ("--backtest", pass.period().is_some()),
            ("--half-life", pass.half_life().is_some()),
            ("--frequency-weights", goal.counts_weights),
            ("--bounds", !goal.bounds.is_empty()),
            (FIXED_EFFECTS, self.has_fixed_effects),
            (RANDOM_EFFECTS, self.has_random_effects),
            (ZERO_FACTOR, goal.penalty_factors.iter().any(|given| given.factor == 0.0)),
            (ZERO_LAMBDA, goal.allows_zero()),
        ];
        let found = found.into_iter().filter(|&(_, is_found)| is_found).map(|(name, _)| name);
        self.given_names.iter().map(String::as_str).chain(found).collect()
    }

    /// Fails if any two of what the run asks for, and of `more`, do not go together.
    pub fn refuse_with(&self, more: &[&str]) -> Result<()> {
        refusals::refuse(&[self.asked().as_slice(), more].concat())
    }

    /// Whether the model is to give prediction intervals, and so is to learn from its held-out errors.
    pub fn wants_intervals(&self) -> bool {
        self.given_names.iter().any(|name| name == "--posterior")
    }

    /// The fewest rows with which a group gets a model of its own.
    pub fn fewest_group_rows(&self) -> u64 {
        self.min_group_rows.unwrap_or(DEFAULT_MIN_GROUP_ROWS)
    }

    /// A scan stops at the moments, so it may have folds with no method that uses them.
    pub fn for_scan(options: &Options) -> Result<Self> {
        check_pass(options)?;
        let given_names = refusals::names_given(options);
        refusals::refuse(&Vec::from_iter(given_names.iter().map(String::as_str)))?;
        let Options { columns, penalty, folding, solving, window, retraining, reading, resources: _ } = options;
        let goal = Goal::new(penalty);
        let seed = folding.seed.unwrap_or(0);
        let pass = PassSettings {
            loss: penalty.loss.unwrap_or_default(),
            weight: columns.weight.clone(),
            missing: columns.missing.unwrap_or_default(),
            clock: window.time_column.clone().map(|column| Clock::new(column, window)),
            time_zone: columns.time_zone.clone(),
            reading: reading.of_values(),
            ..PassSettings::default()
        };
        Ok(Self {
            columns: columns.clone(),
            formula: columns.formula.as_deref().map(Formula::parse).transpose()?,
            has_fixed_effects: false,
            has_random_effects: false,
            pass,
            folds: Folds {
                count: folding.folds.unwrap_or(goal.default_folds()),
                column: folding.fold_column.clone(),
                seed,
            },
            scans_in_folds: goal.needs_folds || folding.folds.is_some() || folding.fold_column.is_some(),
            given_flags: given_flags(options),
            given_names,
            given_record: record::given(options),
            max_levels: columns.max_levels.unwrap_or(usize::MAX),
            min_group_rows: solving.min_group_rows,
            is_precise: folding.precise,
            allows_single: solving.precision == Some(Arithmetic::Single),
            goal,
            standardizes: !penalty.no_standardize,
            solver: solving.solver.unwrap_or_default(),
            tolerance: solving.tolerance.unwrap_or(DEFAULT_TOLERANCE),
            given_tolerance: solving.tolerance,
            max_passes: solving.max_passes.unwrap_or(DEFAULT_MAX_PASSES),
            seed,
            temp_dir: solving.temp_dir.clone(),
            state: retraining.state.clone(),
            validation: retraining.validate.clone(),
            max_regression: retraining.max_regression.unwrap_or(DEFAULT_MAX_REGRESSION),
            is_forced: retraining.force,
            former_columns: Vec::new(),
            excluded: Vec::new(),
            cluster_names: penalty.cluster.clone(),
            clusters: Vec::new(),
            reading: reading.clone(),
        })
    }
}
