//! Makes a model from a solution: features in their public order, under their names.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;

use super::build_groups::{GroupSolution, Places};
use super::explain::has_means;
use super::{
    BacktestPeriod, ClassCounts, Influence, Insight, Intervals, Leading, Model, Seen, Survey, Target, Training,
};
use crate::kernel::{Block, Real, Sign, Triangle, dot};
use crate::moments::Precision;
use crate::runtime::error::{Error, Result};
use crate::settings::{PassSettings, Settings, Solver};
use crate::solve::variance::ManyLevels;
use crate::solve::{Fitted, Pick, Posterior, Solution, leading};
use crate::source::meaning::Conventions;
use crate::tally::Tally;
use crate::terms::{Choice, Encoding, Layout, NO_VALUES, Part, Penalties, SkippedColumn, TermId, cell_parts};

/// The rows of a covariance's factor that are multiplied at a time.
const BLOCK_ROWS: usize = 256;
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
    /// The mean square of each category's values, if any has values.
    pub mean_squares: Vec<f64>,
    pub backtest: Vec<BacktestPeriod>,
    pub classes: Option<ClassCounts>,
    pub groups: Vec<GroupSolution>,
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
    let mut gram = Triangle::<f64>::zeros(size);
    let mut block = Block::new::<f64>(BLOCK_ROWS, size);
    for rows in factor.chunks(BLOCK_ROWS) {
        for j in 0..size {
            f64::set_column(&mut block, j, rows.iter().map(|row| row[j]));
        }
        gram.add_gram(0, Sign::Plus, &mut block, rows.len());
    }
    (0..size).map(|i| (0..size).map(|j| gram.get(i, j)).collect()).collect()
}

/// What the targets' parts of a model share.
struct Shared<'a> {
    /// The solvers' number of each feature of the model, and their standard deviations.
    order: &'a [usize],
    spreads: &'a [f64],
    layout: &'a Layout,
    /// The first term of each of the model's groups.
    groups: Vec<TermId>,
    /// The gap feature of each term that has one, with the places of that term's cells.
    gaps: Vec<(usize, Range<usize>)>,
    /// The places of the features of each term whose mean effect is kept.
    without_means: Vec<Range<usize>>,
    penalties: Penalties,
}

fn intervals(posterior: &Posterior, pick: &Pick, shared: &Shared) -> Intervals {
    let ordered = |values: &[f64]| Vec::from_iter(shared.order.iter().map(|&j| values[j]));
    let lambdas = pick.of_groups();
    let mut penalties =
        Vec::from_iter(shared.groups.iter().map(|&term| shared.penalties.of_term(shared.layout, term, &lambdas)));
    if penalties.iter().all(|&penalty| penalty == pick.lambda) {
        penalties.clear();
    }
    let levels = posterior.levels.as_ref().map(|levels| ManyLevels {
        numbers: shared.order.iter().map(|&j| levels.numbers[j]).collect(),
        covariance: levels.covariance.clone(),
    });
    Intervals {
        freedom: posterior.freedom,
        centre_variance: posterior.centre_variance,
        unit_variance: posterior.unit_variance,
        centres: ordered(&posterior.centres),
        factor: posterior.factor.iter().map(|row| ordered(row)).collect(),
        row_scales: posterior.row_scales.clone(),
        offsets: posterior.offsets.clone(),
        levels,
        penalties,
    }
}

fn target(solved: &Solved, name: &str, fitted: &Fitted, shared: &Shared) -> Target {
    let &Shared { order, spreads, .. } = shared;
    let solution = &solved.solution;
    let pick = &fitted.pick;
    let ordered = |values: &[f64]| Vec::from_iter(order.iter().map(|&j| values[j]));
    let mut coefficients = ordered(&fitted.coefficients);
    // Where training never saw a term missing, a row that lacks it gets its mean effect, as it would from imputation.
    for (gap, cells) in shared.gaps.iter().filter(|(gap, _)| solution.means[order[*gap]] == 0.0) {
        coefficients[*gap] = cells.clone().map(|cell| coefficients[cell] * solution.means[order[cell]]).sum();
    }
    let weight = solution.sample.weight;
    let mut groups = Vec::from_iter((0..fitted.influence.len()).filter(|&group| fitted.influence[group] > 0.0));
    let by_influence = |a: &usize, b: &usize| fitted.influence[*b].total_cmp(&fitted.influence[*a]).then(a.cmp(b));
    if groups.len() > COLUMNS {
        groups.select_nth_unstable_by(COLUMNS, by_influence);
        groups.truncate(COLUMNS);
    }
    groups.sort_by(by_influence);
    let influence = |&group: &usize| Influence {
        name: solved.encoding.layout.group_name(group),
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
        mean_effects: shared
            .without_means
            .iter()
            .map(|places| places.clone().map(|place| coefficients[place] * solution.means[order[place]]).sum())
            .collect(),
        columns: groups.iter().map(influence).collect(),
        features: leading(&coefficients, spreads).into_iter().map(lead).collect(),
        lambdas: fitted.traces.lambdas.clone(),
        gcv: fitted.curve.clone(),
        backtest: solved.backtest.iter().filter(|period| period.target == name).cloned().collect(),
    };
    let intervals = fitted.posterior.as_ref().map(|posterior| intervals(posterior, pick, shared));
    let whole = intervals.as_ref().filter(|intervals| intervals.levels.is_none() && intervals.row_scales.is_empty());
    let covariance = whole.map(|intervals| covariance(&intervals.factor, order.len()));
    let lambdas = shared.penalties.lambda_names.iter().zip(&pick.lambdas);
    let finite = |value: f64| Some(value).filter(|value| value.is_finite());
    Target {
        name: name.to_owned(),
        lambda: pick.lambda,
        lambdas: lambdas.filter_map(|(name, &lambda)| Some((name.clone(), lambda?))).collect(),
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
        std_errors: fitted.posterior.as_ref().map(|posterior| ordered(&posterior.std_errors)),
        intercept_std_error: fitted.posterior.as_ref().map(|posterior| posterior.intercept_std_error),
        noise_variance: fitted.posterior.as_ref().map(|posterior| posterior.noise_variance),
        covariance,
        intervals,
        insight,
    }
}

/// Gives each categorical column that is only in crosses the levels that its cells have.
fn add_crossed_levels(layout: &Layout, cells: &[Vec<String>], seen: &mut [Seen]) {
    let mut crossed = vec![BTreeSet::new(); if layout.terms.is_formula { seen.len() } else { 0 }];
    for (category, term) in layout.cell_categories() {
        for (place, factor) in layout.terms[term].cell_factors().enumerate() {
            if factor.is_categorical() && seen[factor.column().index()].levels.is_empty() {
                let parts = cells[category.0].iter().filter_map(|cell| cell_parts(cell).nth(place));
                crossed[factor.column().index()].extend(parts);
            }
        }
    }
    for (seen, levels) in seen.iter_mut().zip(crossed) {
        seen.levels.extend(levels.into_iter().map(String::from));
    }
}

fn is_finite(target: &Target) -> bool {
    let scalars = [target.intercept, target.rmse, target.lambda, target.baseline_rmse, target.insight.mean];
    target.coefficients.iter().chain(&scalars).chain(target.std_errors.iter().flatten()).all(|x| x.is_finite())
}

impl Model {
    /// The memory that making a model takes for each level, beside its names and its coefficients.
    const BYTES_PER_LEVEL: usize = 200;

    /// The memory that making the levels' part of a model takes.
    pub(crate) fn bytes_to_make(encoding: &Encoding, tally: &Tally) -> usize {
        let coefficients = 2 * size_of::<f64>() * encoding.shape().targets;
        tally.levels.total() * (Self::BYTES_PER_LEVEL + coefficients) + 3 * tally.levels.name_bytes()
    }

    /// The model, and the standard deviation of each of its features. Columns that had no values are left out.
    pub(crate) fn new(
        solved: &Solved,
        choice: &Choice,
        conventions: &Conventions,
        survey: &Survey,
        settings: &Settings,
    ) -> Result<(Self, Vec<f64>)> {
        let Solved { encoding, tally, solution, .. } = solved;
        let layout = &encoding.layout;
        let pass = &encoding.recipe.pass;
        if let Some((clock, times)) = pass.clock.as_ref().zip(tally.times) {
            conventions.check_seconds(clock, times)?;
        }
        let missing = layout.missing_by_column(tally);
        let mut seen = Vec::from_iter(missing.iter().map(|missing| Seen { missing: missing.rows, levels: Vec::new() }));
        let mut order = Vec::new();
        let mut features = Vec::new();
        let mut with_means = Vec::new();
        let mut level_rows = Vec::new();
        let mut cells = vec![Vec::new(); layout.shape.categories];
        let mut gaps = Vec::new();
        let mut without_means = Vec::new();
        let kept = Vec::from_iter(layout.terms_with_values(tally));
        for &term in &kept {
            let first = order.len();
            let own = &layout.terms[term];
            for feature in layout.features_of(term, &tally.levels) {
                if feature.part == Part::Gap {
                    gaps.push((order.len(), first..order.len()));
                }
                order.push(feature.id.0);
                features.push(layout.name(feature, &tally.levels));
                if let Part::Level(level) = feature.part {
                    let names = if own.is_plain() {
                        &mut seen[own.factors[0].column().index()].levels
                    } else {
                        &mut cells[level.category.0]
                    };
                    names.push(tally.levels.name(level).to_owned());
                    level_rows.push(tally.levels.rows(level));
                } else if !layout.is_vector(term) {
                    with_means.push(feature.id.0);
                }
            }
            without_means.extend((!has_means(layout, term)).then_some(first..order.len()));
        }
        add_crossed_levels(layout, &cells, &mut seen);
        let kept_cells = layout.cell_categories().filter(|(_, term)| kept.binary_search(term).is_ok());
        let cells = kept_cells.map(|(category, _)| std::mem::take(&mut cells[category.0])).collect();

        let is_empty = layout.empty_columns(tally);
        let mut columns_skipped = choice.skipped.clone();
        for (_, column) in layout.terms.each_column().filter(|(id, _)| is_empty[id.index()]) {
            columns_skipped.push(SkippedColumn { name: column.name.clone(), reason: NO_VALUES.into() });
        }
        let terms = layout.terms.with_zones_of(tally, pass)?.without(|column| is_empty[column.index()]);
        let mut kept_columns = terms.columns.iter().peekable();
        let seen = layout
            .terms
            .columns
            .iter()
            .zip(seen)
            .filter(|(column, _)| kept_columns.next_if(|kept| kept.name == column.name).is_some());
        let seen = seen.map(|(_, seen)| seen).collect();

        let spreads = Vec::from_iter(order.iter().map(|&feature| solution.spreads[feature]));
        let mut crossed = Vec::new();
        if !tally.has_unfilled_crosses {
            crossed.extend(IndexSet::<_>::from_iter(kept.iter().flat_map(|&term| layout.crossed_columns(term))));
        }
        let mut groups = kept;
        groups.dedup_by_key(|term| layout.group_of(*term));
        let penalties = Penalties::new(layout, settings, &solved.mean_squares)?;
        let shared = Shared { order: &order, spreads: &spreads, layout, groups, gaps, without_means, penalties };
        let mut targets = Vec::new();
        for (name, fitted) in pass.fitted_targets().iter().zip(&solution.targets) {
            let target = target(solved, name, fitted, &shared);
            if !is_finite(&target) {
                return Err(
                    Error::input("its fit overflows float64; rescale the columns or the weights").in_column(name)
                );
            }
            targets.push(target);
        }
        let places = Places {
            order: &order,
            with_means: &with_means,
            crossed: &crossed,
            gaps: &shared.gaps,
            without_means: &shared.without_means,
        };
        let groups =
            (!pass.by.is_empty()).then(|| places.groups(&pass.by, &solved.groups, tally, settings.fewest_group_rows()));
        let defaults = PassSettings::default().flags();
        let options = pass.flags().into_iter();
        let objective = shared.penalties.options(&layout.terms, settings);
        let model = Self {
            rows: tally.rows,
            solver: solved.solver,
            formula: choice.formula.clone(),
            transform: pass.transform,
            features,
            targets,
            shared_factor: solution.shared_factor.iter().map(|row| order.iter().map(|&j| row[j]).collect()).collect(),
            terms: Arc::new(terms),
            seen,
            cells,
            level_rows,
            means: with_means.iter().map(|&feature| solution.means[feature]).collect(),
            crossed_fills: crossed.iter().map(|&column| solution.means[column]).collect(),
            label: pass.label.clone(),
            groups: groups.transpose()?,
            has_intercept: settings.goal.intercept,
            standardized: settings.standardizes,
            weight: pass.weight.clone(),
            time_column: pass.clock.as_ref().map(|clock| clock.column.clone()),
            reading: conventions.clone(),
            training: Training {
                rows_skipped: tally.skipped,
                columns_skipped,
                rank: solution.rank,
                spectrum: thinned(solution.eigenvalues.as_deref().unwrap_or_default()),
                options: options
                    .filter(|(name, value)| {
                        Training::KEPT_OPTIONS.contains(&name.as_str())
                            && !defaults.contains(&(name.clone(), value.clone()))
                    })
                    .chain(objective)
                    .collect(),
            },
            profile: Some(survey.profile(encoding, tally)),
            gate: None,
            demo: false,
        };
        Ok((model, spreads))
    }
}
