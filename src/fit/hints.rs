//! What a fit's own results suggest to the user.

use crate::model::{Model, Solved, Target};
use crate::runtime::words::{counted, listed, number};
use crate::solve::Fitted;
use crate::tally::Category;
use crate::terms::{Expression, Findings};

/// A model whose error is above this share of the mean's is no better than the mean.
const NO_BETTER: f64 = 0.99;
/// The most names that a hint lists.
const MOST_NAMES: usize = 8;

/// The hints about one target's fit. `baseline` is the estimated error of the mean alone.
pub fn about_fit(solved: &Solved, findings: &Findings, target: &Target, fitted: &Fitted, baseline: f64) -> Vec<String> {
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
    let is_no_better = baseline > 0.0 && !fitted.is_constant && error > NO_BETTER * baseline;
    if is_whole_model && is_no_better && !may_measure_effect(solved, findings, fitted) {
        let (measure, power) = if encoding.recipe.pass.loss.is_squared() { ("RMSE", 1) } else { ("deviance", 2) };
        hints.push(format!(
            "the model of {} is no better than the mean, or by under {power}% ({measure} {} against {}); to predict, it needs other columns or terms",
            target.name,
            number(error.powi(power)),
            number(baseline.powi(power))
        ));
    }
    hints
}

/// Whether the fit has the marks of an experiment: a written formula, standard errors, or a single column. A treatment's
/// effect can be well measured although it explains little of the target.
fn may_measure_effect(solved: &Solved, findings: &Findings, fitted: &Fitted) -> bool {
    let terms = &solved.encoding.recipe.terms;
    let is_written = terms.is_formula && !findings.has_searched;
    let has_one_column = matches!(&terms.columns[..], [column] if column.role.is_scalar() || column.role.has_levels());
    is_written || has_one_column || fitted.std_errors.is_some()
}

/// Offers probabilities to a classifier that has only scores.
pub fn about_classes(solved: &Solved, model: &Model) -> Option<String> {
    /// A score is seldom more than this many of its standard deviations from its mean.
    const REACH: f64 = 3.0;
    if solved.classes.is_none() || !model.loss().is_squared() {
        return None;
    }
    let reach = |class: &Target| REACH * (class.baseline_rmse.powi(2) - class.rmse.powi(2)).max(0.0).sqrt();
    let floor = model.targets.iter().map(|class| class.insight.mean - reach(class)).fold(f64::NEG_INFINITY, f64::max);
    let outscored = model.targets.iter().filter(|class| class.insight.mean + reach(class) < floor);
    let outscored = Vec::from_iter(outscored.map(|class| format!("'{}'", class.name)));
    Some(if outscored.is_empty() || !solved.groups.is_empty() {
        "the classes' scores are not probabilities; --loss logistic gives those".into()
    } else {
        let names = listed(outscored.into_iter(), MOST_NAMES);
        format!(
            "this model will seldom or never predict {names}, whatever its accuracy; --loss logistic gives each row's probability"
        )
    })
}

/// Names the coefficients that the data do not determine.
fn about_dependencies(solved: &Solved, target: &Target, fitted: &Fitted) -> Vec<String> {
    let Solved { encoding, solution, tally, .. } = solved;
    let name = |&feature: &usize| encoding.layout.name_by_number(feature, &tally.levels);
    let names = |features: &[usize]| listed(features.iter().map(name), MOST_NAMES);
    let undetermined = &fitted.undetermined;
    let mut hints = Vec::new();
    if !undetermined.aliased.is_empty() {
        hints.push(format!(
            "dropped as collinear with the effects or with earlier terms, and given a coefficient of 0: {}",
            names(&undetermined.aliased)
        ));
    }
    let constant = constant_slopes(solved);
    if !constant.is_empty() {
        hints.push(format!("the same in every row, and so given a coefficient of 0: {}", names(&constant)));
    }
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
    if target.lambda > 0.0 || target.l1 > 0.0 || solution.singletons.rows > solution.singletons.rank() {
        return hints;
    }
    if solution.live as u64 > tally.rows {
        hints.push(format!(
            "{} do not determine the coefficients of {}; give a lambda above 0",
            counted(tally.rows, "row"),
            counted(solution.live as u64, "feature")
        ));
    } else if free_constants(solved, undetermined.dependencies + undetermined.aliased.len()) > 0 {
        hints.push(
            "the data do not determine every difference between levels, as one column is nested in another, or the \
             levels fall into groups that share no row; compare effects only within a linked group"
                .into(),
        );
    }
    hints
}

/// The features of the comparisons that never vary, as one with a misspelt level does. Beside fixed or random effects, those
/// of all the numbers.
fn constant_slopes(solved: &Solved) -> Vec<usize> {
    let layout = &solved.encoding.layout;
    let is_for_inference = layout.terms.is_for_inference();
    let mut features = Vec::new();
    for (id, term) in layout.terms.each_term().filter(|(_, term)| !term.has_cells()) {
        if is_for_inference || term.expressions().any(Expression::is_condition) {
            features.extend(layout.numbers_of(id).filter(|&feature| solved.solution.spreads[feature] == 0.0));
        }
    }
    features.retain(|&feature| solved.solution.targets.iter().all(|fitted| fitted.coefficients[feature] == 0.0));
    features
}

/// The constants that can move between the levels' effects at λ = 0, beyond the one that each column of levels has. The
/// cells of a cross always add up to its margins, so a fit with crosses has no count.
fn free_constants(solved: &Solved, dependencies_of_numbers: usize) -> usize {
    let Solved { encoding, solution, tally, .. } = solved;
    let Some(rank) = solution.rank else { return 0 };
    if encoding.layout.cell_categories().next().is_some() {
        return 0;
    }
    let mut counts =
        Vec::from_iter((0..encoding.shape().categories).map(|category| tally.levels.count(Category(category))));
    // A column that has a reference level has no constant of its own.
    for reference in &solution.references {
        counts[tally.levels.in_order()[reference - encoding.shape().first_indicator()].category.0] = 0;
    }
    let counts = counts.into_iter();
    let expected = if solution.sample.intercept > 0.0 {
        counts.filter(|&count| count > 1).count()
    } else {
        counts.filter(|&count| count > 0).count().saturating_sub(1)
    };
    solution.live.saturating_sub(rank + dependencies_of_numbers + expected)
}
