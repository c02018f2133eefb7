//! What a fit's own results suggest to the user.

use crate::model::{Solved, Target};
use crate::runtime::words::{counted, listed, number};
use crate::solve::Fitted;
use crate::tally::Category;

/// A model whose error is above this share of the mean's is no better than the mean.
const NO_BETTER: f64 = 0.99;
/// The most names that a hint lists.
const MOST_NAMES: usize = 8;

/// The hints about one target's fit. `baseline` is the estimated error of the mean alone.
pub fn about_fit(solved: &Solved, target: &Target, fitted: &Fitted, baseline: f64) -> Vec<String> {
    let encoding = &solved.encoding;
    let mut hints = Vec::new();
    if let Some(name) = fitted.giveaway.and_then(|number| encoding.layout.column_of_component(number as usize)) {
        hints.push(format!(
            "{name} alone gives {} away; if it is not known at prediction time, --exclude {name}",
            solved.classes.as_ref().map_or(&target.name, |classes| &classes.target)
        ));
    }
    hints.extend(about_dependencies(solved, target, fitted));
    let error = target.expected_rmse();
    let is_whole_model = solved.classes.is_none() && solved.groups.is_empty();
    if is_whole_model && baseline > 0.0 && !fitted.is_constant && error > NO_BETTER * baseline {
        hints.push(format!(
            "the model of {} is no better than the mean, or by under 1% (RMSE {} against {}); check its features",
            target.name,
            number(error),
            number(baseline)
        ));
    }
    hints
}

/// Names the coefficients that the data do not determine.
fn about_dependencies(solved: &Solved, target: &Target, fitted: &Fitted) -> Vec<String> {
    let Solved { encoding, solution, tally, .. } = solved;
    let names = |features: &[usize]| listed(features.iter().map(|&feature| encoding.name_in_tile(feature)), MOST_NAMES);
    let undetermined = &fitted.undetermined;
    let mut hints = Vec::new();
    if !undetermined.absorbed.is_empty() {
        let names = names(&undetermined.absorbed);
        hints.push(format!("the levels' effects explain all of {names}, and so leave it a coefficient of 0"));
    }
    if !undetermined.collinear.is_empty() {
        hints.push(format!(
            "the data do not determine the coefficients of {}, as each is a combination of other features; \
             only their joint effect has a meaning",
            names(&undetermined.collinear)
        ));
    }
    if target.lambda > 0.0 || target.l1 > 0.0 {
        return hints;
    }
    if solution.live as u64 > tally.rows {
        hints.push(format!(
            "{} do not determine the coefficients of {}; give a lambda above 0",
            counted(tally.rows, "row"),
            counted(solution.live as u64, "feature")
        ));
    } else if free_constants(solved, undetermined.dependencies) > 0 {
        hints.push(
            "the data do not determine every difference between levels, as one column is nested in another, or the \
             levels fall into groups that share no row; compare effects only within a linked group"
                .into(),
        );
    }
    hints
}

/// The constants that can move between the levels' effects at λ = 0, beyond the one that each column of levels has. The
/// cells of a cross always add up to its margins, so a fit with crosses has no count.
fn free_constants(solved: &Solved, dependencies_of_numbers: usize) -> usize {
    let Solved { encoding, solution, tally, .. } = solved;
    let Some(rank) = solution.rank else { return 0 };
    if encoding.layout.cell_categories().next().is_some() {
        return 0;
    }
    let counts = (0..encoding.shape().categories).map(|category| tally.levels.count(Category(category)));
    let expected = if solution.sample.intercept > 0.0 {
        counts.filter(|&count| count > 1).count()
    } else {
        counts.filter(|&count| count > 0).count().saturating_sub(1)
    };
    solution.live.saturating_sub(rank + dependencies_of_numbers + expected)
}
