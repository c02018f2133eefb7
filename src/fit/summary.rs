//! The account of a fit: what was read, chosen, skipped and noticed. `--json` prints it as it is.

use std::time::Instant;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::changes::Lacking;
use super::error_hints::about_std_errors;
use super::hints::{about_classes, about_fit};
use super::interval_summary::IntervalSummary;
use super::loss_summary::{Convergence, LossMeasures};
use super::validation::Validation;
use crate::model::{BacktestPeriod, ClassCounts, Coefficient, GroupSummary, Influence, Model, Shift, Solved};
use crate::runtime::error::{Error, ErrorKind};
use crate::settings::{Solver, Transform};
use crate::solve::{Accuracy, Course, LevelMethod};
use crate::source::PassedOver;
use crate::tally::Skipped;
use crate::terms::{Choice, SkippedColumn, hints};

/// The most objections of the gate that an error names.
const OBJECTIONS: usize = 8;

/// How a fit ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The model is good to use.
    #[default]
    Fitted,
    /// Gradient descent, or Newton's method, ran out of passes.
    Unconverged,
    /// The quality gate kept the old model.
    Rejected,
}

/// How a fit with many levels was solved, and how closely.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Elimination {
    /// The column or the cross whose levels were eliminated, which is exact.
    pub column: String,
    /// Its levels.
    pub levels: usize,
    /// The levels of the other columns that were kept sparse.
    pub other_levels: usize,
    /// How those were solved for.
    pub method: LevelMethod,
    /// The steps of conjugate gradients.
    pub steps: usize,
    /// The largest residual of their equations, relative to the column that it is for.
    pub residual: f64,
    /// Where the degrees of freedom are estimated, their standard error.
    pub df_error: Option<f64>,
    /// The same for the log evidence.
    pub evidence_error: Option<f64>,
    /// Where the levels' standard errors are estimated, the typical relative error of one.
    pub std_error_error: Option<f64>,
}

/// One target's part of a [`Summary`].
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct TargetSummary {
    /// The target's name.
    pub name: String,
    /// The ridge penalty.
    pub lambda: f64,
    /// Under `by-term`, that of each term.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub lambdas: IndexMap<String, f64>,
    /// By REML, the variance of each random effect, and as `(residual)` that of the noise in a row of weight 1.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub variances: IndexMap<String, f64>,
    /// The L1 penalty.
    pub l1: f64,
    /// `fixed`, or the method that chose the penalty.
    pub selected_by: String,
    /// Whether the choice is the least or the greatest value searched.
    pub at_edge: bool,
    /// Under another loss than the squared one, its errors. The RMSEs below are then NaN or lacking.
    #[serde(flatten)]
    pub measures: Option<LossMeasures>,
    /// The error on the training rows.
    pub rmse: f64,
    /// R² on the training rows, or the share of the deviance that is explained.
    pub r2: Option<f64>,
    /// An estimate of the RMSE on new rows.
    pub held_out_rmse: Option<f64>,
    /// How that was found: on rows that were held out by `cv`, `loo`, `holdout` or `forward`, or from the training error by `gcv`.
    /// Under `--formula auto` it is on rows that had no part in choosing the terms: `later-rows`, or `set-aside` at random.
    pub estimated_by: String,
    /// The same for the mean alone.
    pub baseline_rmse: f64,
    /// The degrees of freedom.
    pub effective_df: Option<f64>,
    /// The coefficients that are not 0.
    pub nonzero: usize,
    /// The condition number with lambda. There is none if the matrix is singular or was never formed.
    pub condition: Option<f64>,
    /// The objective's relative distance from the optimum: gradient descent's bound, or the estimate of Newton's method.
    pub objective_gap: Option<f64>,
    /// If the products were taken in float32, an estimate of the relative error that this left in the coefficients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounding_error: Option<f64>,
    /// How it was solved, if levels were eliminated.
    pub elimination: Option<Elimination>,
    /// The columns that matter most, or the features if there is only one column.
    pub important: Vec<Influence>,
    /// What its standard errors are, in words, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub std_errors: Option<String>,
    /// The first rows of its coefficient table, if it has standard errors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coefficients: Vec<Coefficient>,
    /// The rows that the table has after those.
    #[serde(skip_serializing_if = "is_zero")]
    pub coefficients_left_out: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// A column whose gaps were filled.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Filled {
    /// The column's name.
    pub name: String,
    /// The values filled.
    pub values: u64,
}

/// How one target's fit differs from the model that it replaces.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Movement {
    /// The target's name.
    pub target: String,
    /// The old model's lambda.
    pub previous_lambda: f64,
    /// The norm of the change in the coefficients, over that of the old ones, each times its
    /// feature's standard deviation.
    pub change: Option<f64>,
    /// The feature that moved the most, with its old and its new coefficient.
    pub largest: Option<(String, f64, f64)>,
    /// The features that are new.
    pub features_added: usize,
    /// The features that are gone.
    pub features_removed: usize,
}

/// The account of a fit.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub outcome: Outcome,
    /// Each target's fit, or each class's. Under `--by` they are those of the pooled model.
    pub targets: Vec<TargetSummary>,
    /// The classes, if the target holds labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classes: Option<ClassCounts>,
    /// Under `--by`, the groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<GroupSummary>,
    /// Under `--posterior`, how the prediction intervals were found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intervals: Option<IntervalSummary>,
    /// Whether the target was guessed from its name or its place.
    pub target_guessed: bool,
    /// The formula, as it was given or chosen.
    pub formula: Option<String>,
    /// What was taken from the model of `--like`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub like: Vec<String>,
    /// The function that the targets were fitted under. Their errors in `targets` are on that scale.
    pub transform: Option<Transform>,
    /// Under another loss than the squared one, that loss and how near its optimum the fit is.
    #[serde(flatten)]
    pub convergence: Option<Convergence>,
    /// The rows used.
    pub rows: u64,
    /// Under `--half-life`, the number of equal rows that they are worth: (Σw)²/Σw².
    pub effective_rows: Option<f64>,
    /// The rows left out, those outside a time window not counted.
    pub rows_skipped: u64,
    /// The same by cause, but for the singletons.
    pub rows_skipped_by: Skipped,
    /// With fixed effects, those of them that are alone in a level, or come to be once the others are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub singletons: Option<u64>,
    /// Those that are in an unpenalised level whose targets are all 0, or under the logistic loss all 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_separated: Option<u64>,
    /// The lines of CSV files that were left out as they are not data: totals and comments.
    pub lines_skipped: u64,
    /// The features.
    pub features: usize,
    /// The rank of the centred features, if it was found.
    pub rank: Option<usize>,
    /// Their condition number without lambda. There is none if they are dependent.
    pub condition: Option<f64>,
    /// The solver.
    pub solver: Solver,
    /// Why that one.
    pub solver_reason: String,
    /// Whether the sums and the solve were in double-double.
    pub precise: bool,
    /// The passes over the input and over stored rows.
    pub passes: usize,
    /// The files that were read.
    pub files_read: usize,
    /// The files whose moments came from the state.
    pub files_reused: usize,
    /// Under another loss than the squared one and with a state, the files that were read again as they had gone stale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_stale: Option<usize>,
    /// What lay among the files, and was not read.
    pub files_passed_over: Vec<PassedOver>,
    /// The size of all the files.
    pub input_bytes: u64,
    /// The columns that could not be features.
    pub columns_skipped: Vec<SkippedColumn>,
    /// The features that some files lack.
    pub columns_lacking: Vec<Lacking>,
    /// The columns that had gaps.
    pub filled: Vec<Filled>,
    /// Columns that may not be what they were taken for.
    pub hints: Vec<String>,
    /// What happened to the state.
    pub notes: Vec<String>,
    /// The errors on the validation rows.
    pub validation: Vec<Validation>,
    /// How the new files and the validation rows differ from those of the model at the output.
    pub shifts: Vec<Shift>,
    /// Whether `--force` published a model that the gate would have refused.
    pub forced: bool,
    /// Under `--backtest`, the error in each period.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub backtest: Vec<BacktestPeriod>,
    /// How the model differs from the one at its output.
    pub movement: Vec<Movement>,
    /// Where the model was written.
    pub saved_as: Option<String>,
    /// The time taken.
    pub seconds: f64,
    /// The rows used in each second of it.
    pub rows_per_second: f64,
    /// The most resident memory that the process has held.
    pub peak_memory_bytes: u64,
}

impl Summary {
    pub(crate) fn new(solved: &Solved, model: &Model, choice: &Choice) -> Self {
        let Solved { encoding, tally, solution, .. } = solved;
        let mut known = Self::of_model(model);
        let ends = solution
            .eigenvalues
            .as_ref()
            .and_then(|d| Some((*d.first()?, if d.len() < solution.live { 0.0 } else { *d.last()? })));
        let condition = |lambda: f64| {
            ends.map(|(largest, least)| (largest + lambda) / (least + lambda)).filter(|ratio| ratio.is_finite())
        };
        let elimination = |accuracy: Accuracy| Elimination {
            column: encoding.layout.component_name(accuracy.component as usize),
            levels: accuracy.eliminated,
            other_levels: accuracy.remaining,
            method: accuracy.method,
            steps: accuracy.steps,
            residual: accuracy.residual,
            df_error: accuracy.df_error,
            evidence_error: accuracy.evidence_error,
            std_error_error: accuracy.deviation_error,
        };
        let mut targets = std::mem::take(&mut known.targets);
        for (summary, fitted) in targets.iter_mut().zip(&solution.targets) {
            summary.at_edge = fitted.pick.is_at_edge;
            summary.condition = condition(summary.lambda);
            summary.rounding_error = fitted.rounding_error;
            summary.elimination = fitted.accuracy.map(elimination);
        }
        let pairs = || model.targets.iter().zip(&solution.targets);
        let about_fits = pairs().flat_map(|(target, fitted)| {
            about_fit(solved, &choice.findings, target, fitted, target.expected_baseline_rmse())
        });
        let about_columns = hints(encoding, tally, &solution.means, &solution.spreads);
        let about_groups = known.groups.as_ref().and_then(|groups| groups.hint(model));
        let hints: IndexSet<String> = about_fits
            .chain(about_std_errors(solved, model))
            .chain(about_classes(solved, model))
            .chain(about_groups)
            .chain(choice.findings.hint())
            .chain(encoding.recipe.terms.hints_about_strays(&tally.extents))
            .chain(about_columns)
            .chain(choice.like.iter().flat_map(|taken| taken.hints.clone()))
            .collect();
        if let Some(course) = &solution.course {
            for (summary, target) in targets.iter_mut().zip(&model.targets) {
                summary.measures = Some(LossMeasures::new(model.loss(), target, course));
            }
        }
        let convergence =
            |course: &Course| Convergence { loss: model.loss(), steps: course.steps, distance: course.distance };
        let mut filled = Vec::new();
        for (column, missing) in encoding.recipe.terms.columns.iter().zip(encoding.layout.missing_by_column(tally)) {
            if !column.role.has_levels() && missing.values > 0 && missing.rows < tally.rows {
                filled.push(Filled { name: column.name.clone(), values: missing.values });
            }
        }
        let has_converged = solution.targets.iter().all(|fitted| fitted.gap.is_none_or(|(_, is_met)| is_met));
        Self {
            outcome: if has_converged { Outcome::Fitted } else { Outcome::Unconverged },
            targets,
            classes: solved.classes.clone(),
            target_guessed: choice.is_guessed,
            like: super::like::account(choice, model),
            convergence: solution.course.as_deref().map(convergence),
            rows_separated: solution.course.as_ref().map(|_| solution.singletons.separated),
            effective_rows: encoding.recipe.pass.half_life().map(|_| solution.sample.n),
            lines_skipped: tally.lines_left_out,
            rows_skipped: tally.skipped.total() + solution.singletons.rows,
            condition: condition(0.0),
            solver_reason: solved.reason.clone(),
            precise: solved.is_precise,
            passes: solved.passes,
            filled,
            hints: hints.into_iter().collect(),
            backtest: solved.backtest.clone(),
            ..known
        }
    }

    pub(crate) fn note_run(&mut self, files_read: usize, files_reused: usize, input_bytes: u64, started: Instant) {
        self.files_read = files_read;
        self.files_reused = files_reused;
        self.input_bytes = input_bytes;
        self.note_time(started);
    }

    pub(crate) fn note_time(&mut self, started: Instant) {
        self.seconds = started.elapsed().as_secs_f64();
        self.rows_per_second = self.rows as f64 / self.seconds;
        self.peak_memory_bytes = crate::runtime::budget::peak_memory();
    }

    /// What the quality gate holds against the model.
    pub(crate) fn objections(&self) -> Vec<String> {
        let of_errors = self
            .validation
            .iter()
            .filter_map(|verdict| Some(format!("{} {}", verdict.target, verdict.refusal.as_ref()?)));
        self.shifts.iter().filter(|shift| shift.gross).map(|shift| shift.description.clone()).chain(of_errors).collect()
    }

    /// Why the model must not be used, if there is a reason.
    pub fn failure(&self) -> Option<Error> {
        let saved = self
            .saved_as
            .as_ref()
            .map(|name| format!("; the output is as it was, and this model is in {name}"))
            .unwrap_or_default();
        match self.outcome {
            Outcome::Fitted => None,
            Outcome::Unconverged => {
                let method = if self.convergence.is_some() { "Newton's method" } else { "gradient descent" };
                let message = format!("{method} did not converge{saved}; raise --max-passes, --tolerance or --lambda");
                Some(Error::new(ErrorKind::NotConverged, message).naming(&self.saved_as))
            }
            Outcome::Rejected => {
                let message = format!(
                    "the quality gate refused the model{saved}; check the new data, or give --force if it is as it should be"
                );
                let objections = Vec::from_iter(self.objections().into_iter().take(OBJECTIONS));
                Some(Error::new(ErrorKind::Rejected, message).showing(objections).naming(&self.saved_as))
            }
        }
    }
}
