//! Makes a model from a solution: features in their public order, under their names.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::arrange::{Arrangement, GroupSolution, ordered};
use super::crosses::{has_slopes, is_far_from_zero};
use super::explain::has_fills;
use super::leverages::Posteriors;
use super::provenance::Provenance;
use super::target::known_error;
use super::{
    BacktestPeriod, ClassCounts, Contents, Details, Group, Grouping, Influence, Insight, Intervals, Leading, Model,
    Response, Seen, Survey, Training,
};
use crate::kernel::dot;
use crate::runtime::error::{Error, Result};
use crate::settings::{KeyColumn, PassSettings, Settings, Solver};
use crate::solve::variance::ManyLevels;
use crate::solve::{Fitted, Posterior, Solution, StandardErrors, largest, leading};
use crate::source::meaning::Conventions;
use crate::tally::Tally;
use crate::terms::{
    Choice, ColumnTerms, Encoding, Layout, NO_VALUES, Part, Penalties, SkippedColumn, TermId, Terms, cell_parts,
    check_one_spelling, shown_group,
};

/// The columns and the eigenvalues that are kept for the report.
const COLUMNS: usize = 20;
const EIGENVALUES: usize = 200;
const NAMES_WORTH_A_THREAD: usize = 1 << 12;

/// What a solver's run leaves.
pub struct Solved {
    pub encoding: Encoding,
    pub tally: Tally,
    pub solution: Solution,
    pub solver: Solver,
    pub reason: String,
    pub passes: usize,
    pub is_precise: bool,
    /// The mean square of each category's values, if any has values.
    pub mean_squares: Vec<f64>,
    pub backtest: Vec<BacktestPeriod>,
    /// The fits of the backtest, if intervals are to be learnt from their errors.
    pub period_fits: Vec<PeriodFits>,
    pub classes: Option<ClassCounts>,
    pub groups: Vec<GroupSolution>,
}

/// The fits to all the rows before one period of a backtest.
pub struct PeriodFits {
    pub period: u32,
    /// The pooled one, and its rows.
    pub pooled: Solution,
    pub rows: u64,
    /// Under `--by`, those of the groups that had rows enough, and have some in the period.
    pub groups: Vec<GroupSolution>,
}

impl PeriodFits {
    /// The memory of a fit with so many features and targets.
    pub fn bytes_of_fit(features: usize, targets: usize) -> usize {
        GroupSolution::bytes(features, targets) + targets * size_of::<Fitted>()
    }
}

impl Solved {
    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_fit = |features: usize| PeriodFits::bytes_of_fit(features, self.solution.targets.len());
        let of_groups =
            |groups: &[GroupSolution]| groups.iter().map(|group| of_fit(group.features.len())).sum::<usize>();
        let of_pooled = of_fit(self.solution.means.len());
        let of_periods: usize = self.period_fits.iter().map(|fits| of_pooled + of_groups(&fits.groups)).sum();
        let posteriors =
            self.groups.iter().map(Posteriors::of_group).chain([Posteriors::of_pooled(&self.solution, None)]);
        let of_posteriors: usize = posteriors.flatten().map(|posteriors| posteriors.bytes()).sum();
        self.tally.bytes() + of_pooled + of_groups(&self.groups) + of_periods + of_posteriors
    }
}

fn thinned(eigenvalues: &[f64]) -> Vec<(usize, f64)> {
    let count = eigenvalues.len();
    // The first ones fall fastest, so places are taken on a square scale.
    let place =
        |k: usize| if count <= EIGENVALUES { k } else { k + (count - EIGENVALUES) * k * k / (EIGENVALUES - 1).pow(2) };
    (0..count.min(EIGENVALUES)).map(|k| (place(k) + 1, eigenvalues[place(k)])).collect()
}

/// What the details of one fit's targets are made with.
struct Describer<'a> {
    layout: &'a Layout,
    /// The first term of each of the layout's groups of terms that the model has.
    terms: &'a [TermId],
    /// What the solution's influences are of, unless they are of the layout's components.
    by_column: &'a [ColumnTerms],
    penalties: &'a Penalties,
    /// The solution's number of each of the fit's features.
    order: &'a [usize],
    shared_factor: Arc<Vec<Vec<f64>>>,
}

fn ordered_rows(rows: &[Vec<f64>], order: &[usize]) -> Arc<Vec<Vec<f64>>> {
    Arc::new(rows.iter().map(|row| ordered(row, order)).collect())
}

/// Gives `details` these standard errors, in place of any of a posterior. `order` is that of the fit's features.
fn set_std_errors(details: &mut Details, errors: &StandardErrors, order: &[usize]) {
    details.std_errors = Some(ordered(&errors.coefficients, order));
    details.intercept_std_error = known_error(errors.intercept);
    details.inference = Some(errors.inference.clone());
}

impl Describer<'_> {
    /// `details` with a posterior, which is at these lambdas.
    fn with_posterior(&self, details: Details, posterior: &Posterior, lambdas: &[f64]) -> Details {
        let order = self.order;
        let mut penalties =
            Vec::from_iter(self.terms.iter().map(|&term| self.penalties.of_term(self.layout, term, lambdas)));
        if penalties.iter().all(|&penalty| penalty == lambdas[0]) {
            penalties.clear();
        }
        let in_order = |levels: &ManyLevels| ManyLevels { numbers: ordered(&levels.numbers, order), ..levels.clone() };
        let is_shared = !posterior.row_scales.is_empty();
        let intervals = Intervals {
            freedom: posterior.freedom,
            centre_variance: posterior.centre_variance,
            unit_variance: posterior.unit_variance,
            centres: ordered(&posterior.centres, order),
            rows: if is_shared { self.shared_factor.clone() } else { ordered_rows(&posterior.factor, order) },
            row_scales: posterior.row_scales.clone(),
            offsets: posterior.offsets.clone(),
            levels: posterior.levels.as_ref().map(in_order),
            penalties,
            quantiles: None,
        };
        Details {
            std_errors: Some(ordered(&posterior.std_errors, order)),
            intercept_std_error: known_error(posterior.intercept_std_error),
            noise_variance: Some(posterior.noise_variance),
            intervals: Some(intervals),
            ..details
        }
    }

    /// `spreads` are the standard deviations of the model's features.
    fn insight(&self, solved: &Solved, name: &str, fitted: &Fitted, spreads: &[f64]) -> Insight {
        let columns = largest(fitted.influence.iter().copied(), COLUMNS);
        let name_of = |column: usize| match self.by_column.get(column) {
            Some(of) => of.name.clone(),
            None => self.layout.component_name(column),
        };
        let influence = |&column: &usize| Influence { name: name_of(column), spread: fitted.influence[column].sqrt() };
        // It is estimated as the model's error is. Under another loss, that leaves it as it is.
        let Solution { sample, course, .. } = &solved.solution;
        let is_estimated = fitted.pick.held_out.is_some() && course.is_none();
        let held_out_baseline = is_estimated.then(|| sample.gcv(fitted.total, sample.intercept).sqrt());
        let lead = |feature: usize| {
            let mut traces = fitted.traces.features.iter();
            let trace = traces.find(|(j, path)| *j == self.order[feature] && path.iter().all(|x| x.is_finite()));
            Leading { feature, spread: spreads[feature], path: trace.map(|(_, path)| path.clone()).unwrap_or_default() }
        };
        Insight {
            mean: fitted.intercept + dot(&fitted.coefficients, &solved.solution.means),
            baseline: fitted.baseline,
            held_out_baseline: held_out_baseline.filter(|error| error.is_finite()),
            columns: columns.iter().map(influence).collect(),
            features: leading(&ordered(&fitted.coefficients, self.order), spreads).into_iter().map(lead).collect(),
            lambdas: fitted.traces.lambdas.clone(),
            gcv: fitted.curve.clone(),
            backtest: solved.backtest.iter().filter(|period| period.target == name).cloned().collect(),
        }
    }

    /// The variances of a mixed model. A random effect's is that of the noise over its penalty.
    fn variances(&self, fitted: &Fitted) -> IndexMap<String, f64> {
        let terms = &self.layout.terms;
        let (true, Some((_, noise_precision))) = (terms.has_random(), fitted.precisions) else {
            return IndexMap::new();
        };
        let noise = noise_precision.recip();
        let mut variances = IndexMap::new();
        for &term in self.terms.iter().filter(|&&term| terms[term].is_random()) {
            let penalty = self.penalties.of_term(self.layout, term, &fitted.pick.all_lambdas());
            variances.insert(terms.name_of(&terms[term]), noise / penalty);
        }
        variances.insert("(residual)".into(), noise);
        variances.retain(|_, variance| variance.is_finite());
        variances
    }

    /// The details of a target of the pooled fit.
    fn details(&self, solved: &Solved, name: &str, fitted: &Fitted, spreads: &[f64]) -> Details {
        let pick = &fitted.pick;
        let lambdas = self.penalties.lambda_names.iter().zip(&pick.lambdas);
        let finite = |value: f64| value.is_finite().then_some(value);
        let details = Details {
            name: name.to_owned(),
            lambdas: lambdas.filter_map(|(name, &lambda)| Some((name.clone(), lambda?))).collect(),
            variances: self.variances(fitted),
            selected_by: pick.by.clone(),
            r2: if fitted.is_constant { None } else { finite(1.0 - fitted.rss / fitted.total) },
            effective_df: fitted.df,
            path: pick.path.clone(),
            baseline_rmse: (fitted.total / solved.solution.sample.weight).sqrt(),
            objective_gap: fitted.gap.and_then(|(gap, _)| finite(gap)),
            prior_precision: fitted.precisions.and_then(|(prior, _)| finite(prior)),
            noise_precision: fitted.precisions.and_then(|(_, noise)| finite(noise)),
            insight: self.insight(solved, name, fitted, spreads),
            ..Details::default()
        };
        let mut details = match &fitted.posterior {
            Some(posterior) => self.with_posterior(details, posterior, &pick.all_lambdas()),
            None => details,
        };
        if let Some(errors) = &fitted.std_errors {
            set_std_errors(&mut details, errors, self.order);
        }
        details
    }
}

/// The pooled fit, and then that of each group.
fn fits(solved: &Solved, arrangement: &Arrangement, describer: &Describer, spreads: &[f64]) -> Result<Vec<Group>> {
    let names = solved.encoding.recipe.pass.fitted_targets();
    let details = |(name, fitted): (&String, &Fitted)| Arc::new(describer.details(solved, name, fitted, spreads));
    let details = names.iter().zip(&solved.solution.targets).map(details);
    let pooled = arrangement.pooled(&solved.solution, solved.tally.rows - solved.solution.singletons.rows, details);
    if let Some(target) = pooled.targets.iter().find(|target| !target.is_finite()) {
        let error = Error::input("its fit overflows float64; rescale the columns or the weights");
        return Err(error.in_column(&target.name));
    }
    let shared = Vec::from_iter(pooled.targets.iter().map(|target| target.for_groups()));
    let with_posteriors = |group: &GroupSolution, order: &[usize]| {
        let Some(posteriors) = &group.posteriors else { return shared.clone() };
        let penalties = &describer.penalties.for_group(describer.layout, &posteriors.mean_squares);
        let shared_factor = ordered_rows(&posteriors.shared_factor, order);
        let describer = Describer { penalties, order, shared_factor, ..*describer };
        let mut details = Vec::new();
        for (shared, (posterior, lambdas)) in shared.iter().zip(&posteriors.each) {
            details.push(Arc::new(describer.with_posterior(Details::clone(shared), posterior, lambdas)));
        }
        details
    };
    let details_of_group = |(group, order): (&GroupSolution, &[usize])| {
        let mut details = with_posteriors(group, order);
        for (details, errors) in details.iter_mut().zip(&group.std_errors) {
            set_std_errors(Arc::make_mut(details), errors, order);
        }
        details
    };
    let mut fits = Vec::with_capacity(1 + solved.groups.len());
    fits.push(pooled);
    for group in arrangement.groups(&solved.groups, details_of_group) {
        if !group.targets.iter().all(|target| target.is_finite()) {
            let name = shown_group(&group.values);
            return Err(Error::input(format!("the fit of the group '{name}' overflows float64; rescale the columns")));
        }
        fits.push(group);
    }
    Ok(fits)
}

fn grouping(by: &[KeyColumn], solved: &Solved, min_rows: u64) -> Result<Grouping> {
    let groups = &solved.tally.groups;
    let mut levels = vec![BTreeSet::new(); by.len()];
    for group in groups.of(Tally::GROUPS) {
        for (levels, value) in levels.iter_mut().zip(cell_parts(groups.name(group))) {
            levels.insert(value);
        }
    }
    for (column, levels) in by.iter().zip(&levels) {
        check_one_spelling(column, levels.iter().map(|name| &**name))?;
    }
    Ok(Grouping {
        by: by.to_vec(),
        levels: levels.into_iter().map(|levels| levels.into_iter().map(String::from).collect()).collect(),
        min_rows,
        too_small: (groups.total() - solved.groups.len()) as u64,
    })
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

/// Gives each categorical column that is only in kernels the levels that those list.
fn add_kernel_levels(terms: &Terms, seen: &mut [Seen]) {
    let columns = terms.columns_only_in_kernels();
    for kernel in terms.kernels() {
        for embedding in kernel.basis.iter().flat_map(|basis| &basis.levels) {
            let column = kernel.inputs[embedding.input].column();
            if columns.contains(&column) {
                let levels = &mut seen[column.index()].levels;
                levels.extend_from_slice(&embedding.names);
                levels.sort_unstable();
                levels.dedup();
            }
        }
    }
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
        let mut arrangement = Arrangement::default();
        let Arrangement { order, with_fills, gaps, without_fills, .. } = &mut arrangement;
        let mut features = Vec::new();
        let mut level_rows = Vec::new();
        let mut cells = vec![Vec::new(); layout.shape.categories];
        let kept = Vec::from_iter(layout.terms_with_values(tally));
        let mut far_from_zero = Vec::new();
        for (number, &term) in kept.iter().enumerate() {
            if has_slopes(&layout.terms[term]) {
                let cells = layout.level_numbers_of(term, &tally.levels);
                let mean: f64 = cells.iter().map(|&cell| solution.means[cell]).sum();
                if layout.categories_of(term).any(|category| is_far_from_zero(mean, solved.mean_squares[category.0])) {
                    far_from_zero.push(number);
                }
            }
            let first = order.len();
            let mut levels = Vec::new();
            for feature in layout.features_of(term, &tally.levels) {
                if feature.part == Part::Gap {
                    gaps.push((order.len(), first..order.len()));
                }
                order.push(feature.id.0);
                features.push(feature);
                if let Part::Level(level) = feature.part {
                    levels.push(level);
                } else if !layout.is_vector(term) {
                    with_fills.push(feature.id.0);
                }
            }
            for levels in levels.chunk_by(|a, b| a.category == b.category) {
                let names = if layout.terms[term].is_plain() {
                    &mut seen[layout.terms[term].factors[0].column().index()].levels
                } else {
                    &mut cells[levels[0].category.0]
                };
                let levels = levels.par_iter().with_min_len(NAMES_WORTH_A_THREAD);
                names.par_extend(levels.clone().map(|&level| tally.levels.name(level).to_owned()));
                level_rows.par_extend(levels.map(|&level| tally.levels.rows(level)));
            }
            if !has_fills(layout, term) {
                without_fills.push(first..order.len());
            }
        }
        let features = features.into_par_iter().with_min_len(NAMES_WORTH_A_THREAD);
        let features = features.map(|feature| layout.name(feature, &tally.levels)).collect();
        add_crossed_levels(layout, &cells, &mut seen);
        add_kernel_levels(&layout.terms, &mut seen);
        for (id, column) in layout.terms.each_column() {
            let key = KeyColumn { name: column.name.clone(), is_text: column.role == crate::terms::Role::Text };
            check_one_spelling(&key, seen[id.index()].levels.iter().map(String::as_str))?;
        }
        let kept_cells = layout.cell_categories().filter(|(_, term)| kept.binary_search(term).is_ok());
        let cells = kept_cells.map(|(category, _)| std::mem::take(&mut cells[category.0])).collect();

        let is_empty = layout.empty_columns(tally);
        let mut columns_skipped = choice.skipped.clone();
        for (_, column) in layout.terms.each_column().filter(|(id, _)| is_empty[id.index()]) {
            columns_skipped.push(SkippedColumn { name: column.name.clone(), reason: NO_VALUES.into() });
        }
        let terms = layout.terms.after_pass(tally, pass, &is_empty)?;
        let mut kept_columns = terms.columns.iter().peekable();
        let seen = layout
            .terms
            .columns
            .iter()
            .zip(seen)
            .filter(|(column, _)| kept_columns.next_if(|kept| kept.name == column.name).is_some());
        let seen = seen.map(|(_, seen)| seen).collect();

        if !tally.has_unfilled_crosses {
            let crossed = kept.iter().flat_map(|&term| layout.crossed_columns(term));
            arrangement.crossed.extend(IndexSet::<_>::from_iter(crossed));
        }
        let order = &arrangement.order;
        let spreads = ordered(&solution.spreads, order);
        let mut first_terms = kept;
        first_terms.dedup_by_key(|term| layout.component_of(*term));
        let penalties = &Penalties::new(layout, settings, &solved.mean_squares)?;
        let shared_factor = ordered_rows(&solution.shared_factor, order);
        let by_column = &if layout.terms.has_mixed_components() { layout.terms.by_column() } else { Vec::new() };
        let describer = Describer { layout, terms: &first_terms, by_column, penalties, order, shared_factor };
        let fits = fits(solved, &arrangement, &describer, &spreads)?;
        let groups = (!pass.by.is_empty()).then(|| grouping(&pass.by, solved, settings.fewest_group_rows()));
        let defaults = PassSettings::default().flags();
        let options = pass.flags().into_iter();
        let objective = penalties.options(&layout.terms, settings);
        let model = Self {
            contents: Contents { solver: solved.solver, formula: choice.formula.clone(), features, fits },
            response: Response::of_pass(pass),
            terms,
            seen,
            cells,
            level_rows,
            far_from_zero,
            groups: groups.transpose()?,
            has_intercept: settings.goal.intercept,
            standardized: settings.standardizes,
            weight: pass.weight.clone(),
            time_column: pass.clock.as_ref().map(|clock| clock.column.clone()),
            reading: conventions.clone(),
            training: Training {
                rows_skipped: tally.skipped,
                singletons: layout
                    .terms
                    .has_absorbed()
                    .then_some(solution.singletons.rows - solution.singletons.separated),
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
            provenance: Some(Provenance::new(settings, pass, choice)),
        };
        Ok((model, spreads))
    }
}
