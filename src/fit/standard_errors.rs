//! Standard errors from a solution's bread: iid ones at once, and robust or clustered ones by a pass. The small-sample
//! rules are those of pyfixest 0.60, which `docs/inference.md` states.

use std::sync::Arc;

use super::solving::Solving;
use crate::measure::{AnyMeasure, ClusterTotals, Measure, Sandwich};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::settings::{Goal, StdErrors};
use crate::solve::{Bread, Fitted, Inference, Solution, StandardErrors};
use crate::tally::{Category, Tally};
use crate::terms::Factor;

/// With this many degrees of freedom, t is normal to all its digits.
const NORMAL: f64 = 1e18;

/// What a pass found.
#[derive(Default)]
struct Meat {
    /// The squared scores of each target's coefficients in turn.
    squares: Vec<f64>,
    clusters: Vec<u64>,
    /// The fixed effects and the penalised categories that are nested in the clusters.
    nested: Vec<Category>,
}

/// What the small-sample rules count.
struct Counts<'a> {
    method: StdErrors,
    /// N, and the rows that are not among those as they are singletons.
    rows: f64,
    singletons: f64,
    /// The levels of each category that have other rows.
    levels: Vec<usize>,
    meat: &'a Meat,
}

impl Counts<'_> {
    /// K: the other coefficients' degrees of freedom, one for the intercept, and one less than its levels for each fixed
    /// effect that is not nested in the clusters. Penalised levels that are nested count for nothing, as they stay in the residuals.
    fn parameters(&self, fitted: &Fitted, bread: &Bread) -> f64 {
        let in_residuals = bread.shrunk.iter().filter(|category| self.meat.nested.contains(category));
        let others = fitted.coefficients.len() - in_residuals.map(|category| self.levels[category.0]).sum::<usize>();
        let df = fitted.df.unwrap_or(0.0).min(others as f64 + 1.0);
        if bread.fixed_effects.is_empty() {
            return df;
        }
        let counted = bread.fixed_effects.iter().filter(|category| !self.meat.nested.contains(category));
        let levels: usize = counted.map(|category| self.levels[category.0].saturating_sub(1)).sum();
        // Each singleton adds 1 to the rank of the fixed effects, and has been taken from the degrees of freedom.
        df - (bread.fixed_rank as f64 - self.singletons) + 1.0 + levels as f64
    }

    /// What the variances are multiplied by, and the degrees of freedom of t. There is neither if nothing is left over.
    fn adjustment(&self, fitted: &Fitted, bread: &Bread) -> Option<(f64, f64)> {
        /// An effective number of parameters can fall short of the rows by rounding alone.
        const LEAST_LEFT: f64 = 1e-6;
        let left = self.rows - self.parameters(fitted, bread);
        let clusters = self.meat.clusters.iter().min().map_or(0.0, |&count| count as f64);
        let (factor, freedom) = match self.method {
            StdErrors::Iid if let Some(noise) = fitted.noise => (noise * (self.rows - 1.0) / left, left),
            StdErrors::Iid => (fitted.precisions.map_or(fitted.rss / left, |(_, noise)| noise.recip()), left),
            StdErrors::Robust => (self.rows / left, left),
            StdErrors::Clustered => ((self.rows - 1.0) / left * clusters / (clusters - 1.0), clusters - 1.0),
        };
        // Under another loss the errors hold only for many rows, and the tests are normal ones, as in pyfixest.
        (left > LEAST_LEFT && freedom > 0.0).then_some((factor, if fitted.noise.is_some() { NORMAL } else { freedom }))
    }
}

impl Solving<'_> {
    /// Gives each target its standard errors, if the goal asks for any. `tally` is that of the moments that were solved,
    /// and `budget` is what they leave.
    pub(super) fn add_std_errors(
        &self,
        solution: &mut Solution,
        tally: &Tally,
        goal: &Goal,
        budget: Budget,
    ) -> Result<()> {
        let breads = Vec::from_iter(solution.targets.iter_mut().filter_map(|fitted| fitted.bread.take()));
        let Some(method) = goal.std_errors else { return Ok(()) };
        // Newton's method may have run out of passes at a step that has no bread.
        let is_cut_short = breads.is_empty() && self.encoding.recipe.is_iterated();
        if solution.is_doubtful || goal.is_lasso() || is_cut_short {
            return Ok(());
        }
        assert_eq!(breads.len(), solution.targets.len(), "each target of a ridge fit has a bread");
        let meat =
            if goal.has_sandwich() { self.meat(solution, &breads, tally, goal, budget)? } else { Meat::default() };
        let columns = || self.settings.clusters.iter().zip(&meat.clusters);
        // A group with one cluster only goes without errors.
        if let Some((column, _)) = columns().find(|&(_, &count)| count < 2 && !goal.is_bare) {
            let message =
                "it has only one cluster, and clustered errors need two or more; name another, or give --robust";
            return Err(Error::input(message).in_column(&column.name));
        }
        let singletons = &solution.singletons;
        let categories = (0..self.encoding.shape().categories).map(Category);
        // Under decay, the scores have their weights as they would have those of a column.
        let counts_rows = goal.has_sandwich() && !goal.counts_weights;
        let counts = Counts {
            method,
            rows: if counts_rows { (tally.rows - singletons.rows) as f64 } else { solution.sample.n },
            singletons: singletons.rank() as f64,
            levels: categories.map(|category| tally.levels.count(category) - singletons.levels_in(category)).collect(),
            meat: &meat,
        };
        let mut squares = &meat.squares[..];
        for (fitted, bread) in solution.targets.iter_mut().zip(&breads) {
            let variances = squares.split_off(..bread.variances.len()).unwrap_or(&bread.variances);
            let (factor, freedom) = counts.adjustment(fitted, bread).unwrap_or((f64::NAN, 0.0));
            let error_of = |number: usize| match bread.variances.get(number) {
                Some(of_bread) if !of_bread.is_nan() => (factor * variances[number]).sqrt(),
                _ => f64::NAN,
            };
            let mut coefficients = vec![f64::NAN; fitted.coefficients.len()];
            let mut negative = Vec::new();
            for (number, &feature) in bread.features.iter().enumerate() {
                // The scores of a level that lies in one cluster add up to 0 there, and so tell nothing.
                let place = feature.checked_sub(self.encoding.shape().dense);
                if place.is_some_and(|place| meat.nested.contains(&tally.levels.in_order()[place].category)) {
                    continue;
                }
                coefficients[feature] = error_of(number);
                if variances[number] < 0.0 && !bread.variances[number].is_nan() {
                    negative.push(feature);
                }
            }
            let absorbs_intercept = bread.fixed_effects.iter().any(|category| meat.nested.contains(category));
            let intercept = if absorbs_intercept { f64::NAN } else { error_of(bread.features.len()) };
            let clusters = columns().map(|(column, &count)| (column.name.clone(), count)).collect();
            let inference = Inference { method, freedom, clusters, penalised: bread.is_penalised };
            fitted.std_errors = Some(StandardErrors { coefficients, intercept, negative, inference });
        }
        Ok(())
    }

    /// Whether a category's levels are the values of a column of the clusters.
    fn is_of_clusters(&self, category: Category) -> bool {
        let layout = &self.encoding.layout;
        let Some(&Factor::Levels(column)) = layout.terms[layout.term_of(category)].only_factor() else { return false };
        self.settings.clusters.iter().any(|key| key.name == layout.terms[column].name)
    }

    /// The fit has taken most of a cluster's error into any penalised levels that lie within it, and the residuals no longer show
    /// that. So those levels' effects count as part of the error, as they do in a mixed model's sandwich. Where only the pass can
    /// tell that they are nested, it is made again.
    fn meat(
        &self,
        solution: &Solution,
        breads: &[Arc<Bread>],
        tally: &Tally,
        goal: &Goal,
        budget: Budget,
    ) -> Result<Meat> {
        let layout = &self.encoding.layout;
        let is_random = |category: &Category| layout.terms[layout.term_of(*category)].is_random();
        let shrunk = || breads[0].shrunk.iter().copied();
        let expected =
            Vec::from_iter(shrunk().filter(|category| is_random(category) || self.is_of_clusters(*category)));
        let meat = self.scores(solution, breads, tally, goal, &expected, budget)?;
        if let Some(&crossed) = expected.iter().find(|category| !meat.nested.contains(category)) {
            let term = layout.terms.name_of(&layout.terms[layout.term_of(crossed)]);
            return Err(Error::options(format!(
                "the random effect of {term} has levels in several clusters, which are then not independent; \
                 cluster by a column that it is nested in, or make it a fixed effect"
            )));
        }
        let found = Vec::from_iter(shrunk().filter(|category| meat.nested.contains(category)));
        if found == expected { Ok(meat) } else { self.scores(solution, breads, tally, goal, &found, budget) }
    }

    /// One pass, in which the effects of some categories are left `in_residuals`.
    fn scores(
        &self,
        solution: &Solution,
        breads: &[Arc<Bread>],
        tally: &Tally,
        goal: &Goal,
        in_residuals: &[Category],
        budget: Budget,
    ) -> Result<Meat> {
        let rows = breads.iter().map(|bread| bread.rows.clone());
        let mut sandwich = Sandwich::new(solution, rows, self.encoding, tally, in_residuals);
        sandwich.cluster_columns = self.settings.clusters.len();
        let categories = breads[0].fixed_effects.iter().chain(&breads[0].shrunk);
        let (mut nested, watched): (Vec<_>, Vec<_>) = categories.partition(|&&category| self.is_of_clusters(category));
        sandwich.watched = watched.iter().map(|category: &Category| category.0).collect();
        sandwich.counts_weights = goal.counts_weights;
        if solution.singletons.rows > 0 {
            let levels = tally.levels.in_order().iter();
            sandwich.is_dropped = levels.map(|&level| solution.singletons.contains(level)).collect();
        }
        let width = sandwich.width();
        let of_solution = size_of_val(&solution.means[..]) * (2 + solution.targets.len());
        let budget = budget.reserve(of_solution + sandwich.bytes(), "the pass for the standard errors")?;
        let measure = AnyMeasure::Sandwich(Box::new(sandwich));
        let numbers = self.measure(measure, &tally.levels, budget)?;
        if self.settings.clusters.is_empty() {
            return Ok(Meat { squares: numbers, ..Meat::default() });
        }
        let totals = ClusterTotals::read(&numbers, self.settings.clusters.len(), width);
        nested.extend(watched.iter().zip(totals.is_nested).filter(|(_, is_nested)| *is_nested).map(|(of, _)| *of));
        Ok(Meat { squares: totals.squares, clusters: totals.counts, nested })
    }
}
