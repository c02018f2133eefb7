//! Makes a model from a solution: features in their public order, under their names.

use super::{Influence, Insight, Intervals, Leading, Model, ModelColumn, Target, Training, file};
use crate::kernel::{Block, Real, Sign, Triangle, dot};
use crate::moments::Precision;
use crate::runtime::error::{Error, Result};
use crate::settings::{Options, Solver};
use crate::solve::{Fitted, Solution, leading};
use crate::source::meaning::Conventions;
use crate::tally::Tally;
use crate::terms::{Choice, Encoding, NO_VALUES, Part, Role, SkippedColumn};

/// The columns and the eigenvalues that are kept for the report.
const COLUMNS: usize = 20;
const EIGENVALUES: usize = 200;

/// What a solver's run leaves.
pub struct Solved {
    pub encoding: Encoding,
    pub tally: Tally,
    pub solution: Solution,
    pub solver: Solver,
    pub reason: String,
    pub passes: usize,
    pub is_precise: bool,
    pub moments: Option<Precision>,
}

fn thinned(eigenvalues: &[f64]) -> Vec<(usize, f64)> {
    let count = eigenvalues.len();
    // The first ones fall fastest, so places are taken on a square scale.
    let place =
        |k: usize| if count <= EIGENVALUES { k } else { k + (count - EIGENVALUES) * k * k / (EIGENVALUES - 1).pow(2) };
    (0..count.min(EIGENVALUES)).map(|k| (place(k) + 1, eigenvalues[place(k)])).collect()
}

/// FᵀF.
fn covariance(factor: &[Vec<f64>], size: usize) -> Vec<Vec<f64>> {
    let (mut gram, mut block) = (Triangle::<f64>::zeros(size), Block::new::<f64>(256, size));
    for rows in factor.chunks(256) {
        (0..size).for_each(|j| f64::set_column(&mut block, j, rows.iter().map(|row| row[j])));
        gram.add_gram(0, Sign::Plus, &mut block, rows.len());
    }
    (0..size).map(|i| (0..size).map(|j| gram.get(i, j)).collect()).collect()
}

/// The name of a group of features: a column, or all products together.
fn group_name(solved: &Solved, group: usize) -> &str {
    solved.encoding.recipe.terms.get(group).map_or("(interactions)", |term| &term.name)
}

fn target(
    solved: &Solved,
    name: &str,
    fitted: &Fitted,
    order: &[usize],
    spreads: &[f64],
    has_intercept: bool,
) -> Target {
    let (solution, pick) = (&solved.solution, &fitted.pick);
    let ordered = |values: &[f64]| Vec::from_iter(order.iter().map(|&j| values[j]));
    let (coefficients, weight) = (ordered(&fitted.coefficients), solution.sample.weight);
    let mut groups = Vec::from_iter((0..fitted.influence.len()).filter(|&group| fitted.influence[group] > 0.0));
    groups.sort_by(|&a, &b| fitted.influence[b].total_cmp(&fitted.influence[a]));
    let influence = |&group: &usize| Influence {
        name: group_name(solved, group).to_owned(),
        spread: fitted.influence[group].sqrt(),
    };
    let path_of = |feature: usize| {
        fitted.traces.features.iter().find(|(j, _)| *j == order[feature]).map(|(_, path)| path.clone())
    };
    let lead = |feature: usize| Leading {
        feature,
        spread: spreads[feature],
        path: path_of(feature).filter(|path| path.iter().all(|x| x.is_finite())).unwrap_or_default(),
    };
    let insight = Insight {
        mean: fitted.intercept + dot(&fitted.coefficients, &solution.means),
        columns: groups.iter().take(COLUMNS).map(influence).collect(),
        features: leading(&coefficients, spreads).into_iter().map(lead).collect(),
        lambdas: fitted.traces.lambdas.clone(),
        gcv: fitted.curve.clone(),
    };
    let intervals = fitted.posterior.as_ref().map(|posterior| Intervals {
        freedom: posterior.freedom,
        centre_variance: posterior.centre_variance,
        unit_variance: posterior.unit_variance,
        centres: if has_intercept { ordered(&solution.means) } else { vec![0.0; order.len()] },
        factor: posterior.factor.iter().map(|row| ordered(row)).collect(),
    });
    let covariance = intervals.as_ref().map(|intervals| covariance(&intervals.factor, order.len()));
    let finite = |value: f64| Some(value).filter(|value| value.is_finite());
    Target {
        name: name.to_owned(),
        lambda: pick.lambda,
        l1: pick.l1,
        selected_by: pick.by.clone(),
        intercept: fitted.intercept,
        coefficients,
        rmse: (fitted.rss / weight).sqrt(),
        r2: finite(1.0 - fitted.rss / fitted.total).filter(|_| !fitted.is_constant),
        effective_df: fitted.df,
        path: pick.path.clone(),
        held_out_rmse: pick.held_out.map(f64::sqrt),
        baseline_rmse: (fitted.total / weight).sqrt(),
        objective_gap: fitted.gap.and_then(|(gap, _)| finite(gap)),
        prior_precision: fitted.precisions.and_then(|(prior, _)| finite(prior)),
        noise_precision: fitted.precisions.and_then(|(_, noise)| finite(noise)),
        std_errors: covariance.as_ref().map(|rows| rows.iter().enumerate().map(|(j, row)| row[j].sqrt()).collect()),
        intercept_std_error: fitted.posterior.as_ref().map(|posterior| posterior.intercept_std_error),
        noise_variance: fitted.posterior.as_ref().map(|posterior| posterior.noise_variance),
        covariance,
        intervals,
        insight,
    }
}

impl Model {
    /// The model, and the standard deviation of each of its features.
    pub(crate) fn new(
        solved: &Solved,
        choice: &Choice,
        conventions: &Conventions,
        options: &Options,
    ) -> Result<(Self, Vec<f64>)> {
        let Solved { encoding, tally, solution, .. } = solved;
        let (recipe, gaps) = (&encoding.recipe, encoding.gaps(tally));
        let column = |(term, gaps): (&crate::terms::Term, &(u64, u64))| ModelColumn {
            name: term.name.clone(),
            role: term.role,
            missing: gaps.0,
            levels: Vec::new(),
        };
        let mut columns = Vec::from_iter(recipe.terms.iter().zip(&gaps).map(column));
        let (mut order, mut features, mut fills) = (Vec::new(), Vec::new(), Vec::new());
        for feature in encoding.features_with_values(tally) {
            order.push(feature.index);
            features.push(encoding.name(feature, tally));
            match (feature.part, recipe.terms[feature.term].role) {
                (Part::Level(k), _) => {
                    columns[feature.term].levels.extend(tally.since(k as usize).next().map(|level| level.1.clone()))
                }
                (_, Role::Vector { .. }) => {}
                _ => fills.push(solution.means[feature.index]),
            }
        }
        let empty = columns.extract_if(.., |column| column.missing == tally.rows);
        let empty = empty.map(|column| SkippedColumn { name: column.name, reason: NO_VALUES.into() });
        let columns_skipped = choice.skipped.iter().cloned().chain(empty).collect();
        let (spreads, has_intercept) =
            (Vec::from_iter(order.iter().map(|&j| solution.spreads[j])), !options.penalty.no_intercept);
        let targets = recipe
            .targets
            .iter()
            .zip(&solution.targets)
            .map(|(name, fitted)| target(solved, name, fitted, &order, &spreads, has_intercept));
        let model = Self {
            format: file::FORMAT.into(),
            version: file::VERSION,
            rows: tally.rows,
            solver: solved.solver,
            features,
            targets: targets.collect(),
            columns,
            degree: recipe.degree,
            interactions: recipe.interactions,
            fills,
            has_intercept,
            standardized: !options.penalty.no_standardize,
            weight: recipe.weight.clone(),
            time_column: recipe.clock.as_ref().map(|clock| clock.column.clone()),
            reading: conventions.clone(),
            training: Training {
                rows_skipped: tally.skipped,
                columns_skipped,
                rank: solution.rank,
                spectrum: thinned(solution.eigenvalues.as_deref().unwrap_or_default()),
            },
            demo: false,
        };
        let is_finite = |target: &Target| {
            let scalars = [target.intercept, target.rmse, target.lambda, target.baseline_rmse, target.insight.mean];
            target.coefficients.iter().chain(&scalars).chain(target.std_errors.iter().flatten()).all(|x| x.is_finite())
        };
        match model.targets.iter().find(|target| !is_finite(target)) {
            Some(target) => {
                Err(Error::input("its fit overflows float64; rescale the columns or the weights")
                    .in_column(&target.name))
            }
            None => Ok((model, spreads)),
        }
    }
}
