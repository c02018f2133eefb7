//! Elimination, by each of its methods, against the spectrum of the whole system, and against plain dense algebra on the
//! rows where the spectrum cannot serve.

use faer::Mat;

use super::samples::{ALL_TERMS, METHODS, NUMBERS, SHAPE, Table, goal};
use crate::kernel::Double;
use crate::moments::IndicatorSet;
use crate::settings::{Goal, Interval, Lambda, Method, Rule};
use crate::solve::cholesky::samples::{assert_near, dense_solve};
use crate::solve::variance::Variances;
use crate::solve::{Fitted, LevelMethod, Posterior};

/// An estimate may be this many of its standard errors out.
const ERRORS: f64 = 5.0;

fn with_intercept(fitted: &Fitted) -> Vec<f64> {
    [&fitted.coefficients[..], &[fitted.intercept]].concat()
}

fn predictions(table: &Table, fitted: &Fitted) -> Vec<f64> {
    let theta = with_intercept(fitted);
    (table.features() * Mat::from_fn(theta.len(), 1, |j, _| theta[j])).col_as_slice(0).to_vec()
}

fn is_exact(method: LevelMethod) -> bool {
    method != LevelMethod::ConjugateGradients
}

/// The variance of the prediction at each training row.
fn row_variances(table: &Table, posterior: &Posterior) -> Vec<f64> {
    let mut tile = table.tile::<f64>();
    tile.impute(|column| table.number_mean(column));
    let places = table.places();
    let variances = Variances::new(&posterior.covariance(), SHAPE, |feature| feature);
    let own = variances.of_rows(&tile, |term, code| Some(NUMBERS + places[term][code as usize]));
    own.into_iter().map(|variance| variance + posterior.centre_variance).collect()
}

fn root_mean_square_ratio(found: &[f64], expected: &[f64]) -> f64 {
    (found.iter().zip(expected).map(|(a, b)| (a / b - 1.0).powi(2)).sum::<f64>() / found.len() as f64).sqrt()
}

#[test]
fn a_fixed_lambda_gives_the_dense_fit_and_its_posterior() {
    for seed in 0..8 {
        let table = Table::new(seed, 1 + seed as usize % 2);
        let mut design = table.design();
        if seed % 3 == 0 {
            design.penalty_factors = design
                .components
                .iter()
                .map(|component| [2.0, 0.1, 1.0, 5.0, 0.5, 1.0][component.unwrap() as usize])
                .collect();
        }
        let goal = goal(Lambda::Fixed([0.3, 4.0, 900.0][seed as usize % 3]), |options| {
            options.penalty.posterior = true;
            options.penalty.no_intercept = seed == 5;
        });
        let terms = &ALL_TERMS[..[3, 3, 2, 1][seed as usize % 4]];
        let dense = table.by_spectrum(&design, &goal);
        for method in METHODS {
            let plain = table.by_elimination::<f64>(&design, &goal, terms, method);
            let precise = table.by_elimination::<Double>(&design, &goal, terms, method);
            for (found, expected) in plain.targets.iter().chain(&precise.targets).zip(dense.targets.iter().cycle()) {
                let accuracy = found.accuracy.unwrap();
                assert_eq!(accuracy.method, method);
                assert!(accuracy.residual < 1e-10);
                assert_near(&found.coefficients, &expected.coefficients, 1e-8);
                assert_near(&[found.intercept, found.rss], &[expected.intercept, expected.rss], 1e-8);
                assert_near(&found.influence, &expected.influence, 1e-8);
                let df_error = accuracy.df_error.unwrap_or(0.0);
                assert!(df_error < 1.0 && (found.df.unwrap() - expected.df.unwrap()).abs() <= 1e-7 + ERRORS * df_error);

                let [own, theirs] = [found, expected].map(|fitted| fitted.posterior.as_ref().unwrap());
                if is_exact(method) {
                    assert_near(&own.std_errors, &theirs.std_errors, 1e-8);
                    assert_near(&[own.intercept_std_error], &[theirs.intercept_std_error], 1e-8);
                    assert_near(&row_variances(&table, own), &row_variances(&table, theirs), 1e-8);
                } else {
                    let allowed = 2.0 * accuracy.deviation_error.unwrap() + 1e-3;
                    assert!(root_mean_square_ratio(&own.std_errors, &theirs.std_errors) < allowed, "seed {seed}");
                    assert!(root_mean_square_ratio(&row_variances(&table, own), &row_variances(&table, theirs)) < 0.25);
                }
            }
        }
    }
}

#[test]
fn every_score_is_the_dense_one() {
    for seed in 0..3 {
        let table = Table::new(seed, 1);
        let design = table.design();
        for by in [Method::Evidence, Method::Gcv, Method::Cv, Method::Loo, Method::Holdout] {
            let goal = goal(Lambda::By(by), |options| options.penalty.lambda_grid = Some(vec![0.05, 1.0, 30.0, 1e4]));
            let dense = table.by_spectrum(&design, &goal);
            for method in METHODS {
                let solution = table.by_elimination::<f64>(&design, &goal, &ALL_TERMS, method);
                for (found, expected) in solution.targets.iter().zip(&dense.targets) {
                    assert_eq!(found.pick.path.len(), 4);
                    for (own, theirs) in found.pick.path.iter().zip(&expected.pick.path) {
                        let mut allowed = 1e-8 * theirs.score.abs();
                        if !is_exact(method) && !goal.holds_parts_out() {
                            let at_lambda = Goal { rule: Rule::Fixed(own.lambda), grid: None, ..goal.clone() };
                            let fit = table.by_elimination::<f64>(&design, &at_lambda, &ALL_TERMS, method);
                            let Fitted { accuracy: Some(accuracy), df: Some(df), .. } = fit.targets[0] else {
                                panic!()
                            };
                            let of_df = 2.0 * theirs.score * accuracy.df_error.unwrap() / (fit.sample.n - df);
                            allowed +=
                                ERRORS * if by == Method::Evidence { accuracy.evidence_error.unwrap() } else { of_df };
                        }
                        assert!(
                            (own.score - theirs.score).abs() <= allowed,
                            "{by:?} by {method:?}: {own:?} and {theirs:?}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn every_search_finds_the_dense_lambda() {
    for seed in 0..4 {
        let table = Table::new(seed, 1);
        let design = table.design();
        let by = |method| goal(Lambda::By(method), |_| ());
        let with = |rule| Goal { rule, ..goal(Lambda::Fixed(1.0), |_| ()) };
        let goals = [
            (by(Method::Evidence), 1e-4),
            (by(Method::Gcv), 2e-3),
            (with(Rule::Df(20.0)), 1e-8),
            (with(Rule::MaxNorm(0.5)), 1e-8),
            (by(Method::Cv), 0.1),
            (by(Method::Loo), 0.1),
            (by(Method::Holdout), 0.1),
        ];
        for (goal, tolerance) in goals {
            let dense = table.by_spectrum(&design, &goal);
            let solution = table.by_elimination::<f64>(&design, &goal, &ALL_TERMS, METHODS[seed as usize % 2]);
            for (found, expected) in solution.targets.iter().zip(&dense.targets) {
                assert_near(&[found.pick.lambda], &[expected.pick.lambda], tolerance);
                assert!(
                    found.pick.held_out.unwrap() < expected.pick.held_out.unwrap() * (1.0 + 1e-3),
                    "{:?}",
                    goal.rule
                );
            }
        }
    }
}

#[test]
fn without_a_penalty_the_slopes_and_the_fitted_values_are_those_of_least_squares() {
    for seed in 0..6 {
        let table = Table::new(seed, 1 + seed as usize % 3);
        let design = table.design();
        let goal = goal(Lambda::Fixed(0.0), |options| options.penalty.posterior = seed < 3);
        let dense = table.by_spectrum(&design, &goal);
        let expected = &dense.targets[0];
        for method in METHODS {
            // The third number is constant within levels, which only double-double can tell from rounding.
            assert!(table.by_elimination::<f64>(&design, &goal, &ALL_TERMS, method).is_doubtful);
            let solution = table.by_elimination::<Double>(&design, &goal, &ALL_TERMS, method);
            let found = &solution.targets[0];
            assert_eq!((solution.rank, &found.undetermined.absorbed[..]), (dense.rank, &[2][..]));
            assert!(found.coefficients[2].abs() < 1e-15);
            assert_near(&found.coefficients[..2], &expected.coefficients[..2], 1e-10);
            assert_near(&predictions(&table, found), &predictions(&table, expected), 1e-12);
            for term in NUMBERS..6 {
                let effects = found
                    .coefficients
                    .iter()
                    .zip(&design.components)
                    .filter(|(_, component)| **component == Some(term as u32));
                assert!(effects.map(|(effect, _)| effect).sum::<f64>().abs() < 1e-10);
            }
            if let Some((own, theirs)) = found.posterior.as_ref().zip(expected.posterior.as_ref()) {
                assert_near(&own.std_errors[..2], &theirs.std_errors[..2], 1e-9);
                if is_exact(method) {
                    assert_near(&row_variances(&table, own), &row_variances(&table, theirs), 1e-8);
                }
            }
        }
    }
}

#[test]
fn connected_fixed_effects_have_the_least_norm_and_its_standard_errors() {
    let table = Table::new(1, 1);
    let mut design = table.design();
    design.components[2] = None;
    let goal = goal(Lambda::Fixed(0.0), |options| options.penalty.posterior = true);
    let expected = &table.by_spectrum(&design, &goal).targets[0];
    for method in [LevelMethod::Dense, LevelMethod::Sparse] {
        let solution = table.by_elimination::<f64>(&design, &goal, &ALL_TERMS, method);
        let found = &solution.targets[0];
        assert!(!solution.is_doubtful);
        assert_near(&found.coefficients, &expected.coefficients, 1e-10);
        let [own, theirs] = [found, expected].map(|fitted| fitted.posterior.as_ref().unwrap());
        assert_near(&own.std_errors, &theirs.std_errors, 1e-9);
        assert_near(
            &[found.intercept, own.intercept_std_error],
            &[expected.intercept, theirs.intercept_std_error],
            1e-9,
        );
    }
}

/// Half the gradient of the objective, downhill, for each feature and then for the intercept.
fn slopes(table: &Table, fitted: &Fitted, penalties: &[f64]) -> Vec<f64> {
    let predicted = predictions(table, fitted);
    let y = table.target(0);
    let residuals = Mat::from_fn(y.nrows(), 1, |row, _| table.weights[row] * (y[(row, 0)] - predicted[row]));
    let mut slopes = (table.features().transpose() * residuals).col_as_slice(0).to_vec();
    for (j, variance) in table.variances().into_iter().enumerate() {
        slopes[j] -= penalties[j] * variance * fitted.coefficients[j];
    }
    slopes
}

#[test]
fn bounds_and_zero_factors_meet_their_optimality_conditions() {
    let mut at_bounds = 0;
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let table = Table::new(seed, 1);
        let mut design = table.design();
        let sides = [(f64::NEG_INFINITY, 0.1), (0.0, f64::INFINITY), (-0.05, 0.05), (0.3, 0.3)]
            .map(|(low, high)| Interval { low, high });
        // The bounded terms are in the border, and the others may be.
        let terms = &ALL_TERMS[..rng.usize(..=3)];
        let is_sparse =
            |component: usize| component >= NUMBERS && terms.contains(&IndicatorSet(component + 1 - NUMBERS));
        let bounds = Vec::from_iter((0..6).map(|component| {
            if is_sparse(component) || rng.u8(..4) == 0 { Interval::ALL } else { sides[rng.usize(..4)] }
        }));
        let factors = [(); 6].map(|()| [0.0, 1.0, 1.0, 7.0][rng.usize(..4)]);
        design.bounds = design.components.iter().map(|component| bounds[component.unwrap() as usize]).collect();
        design.penalty_factors =
            design.components.iter().map(|component| factors[component.unwrap() as usize]).collect();
        let lambda = [0.0, 2.0, 2.0][rng.usize(..3)];
        let goal = goal(Lambda::Fixed(lambda), |_| ());
        let method = METHODS[rng.usize(..3)];
        let mut solution = table.by_elimination::<f64>(&design, &goal, terms, method);
        if solution.is_doubtful {
            solution = table.by_elimination::<Double>(&design, &goal, terms, method);
        }
        let fitted = &solution.targets[0];
        let penalties = Vec::from_iter(design.penalty_factors.iter().map(|factor| lambda * factor));
        design.bounds.push(Interval::ALL);
        for ((slope, theta), bounds) in
            slopes(&table, fitted, &penalties).into_iter().zip(with_intercept(fitted)).zip(&design.bounds)
        {
            assert!((bounds.low..=bounds.high).contains(&theta));
            assert!(
                (slope < 1e-4 || theta == bounds.high) && (slope > -1e-4 || theta == bounds.low),
                "seed {seed}: {slope} at {theta}"
            );
            at_bounds += usize::from(slope.abs() > 1e-2);
        }
    }
    assert!(at_bounds > 100);
}

/// Minus the restricted log likelihood, less a constant, from the covariance of the rows. A feature with no penalty is a
/// fixed effect.
fn restricted_likelihood(table: &Table, penalties: &[f64]) -> f64 {
    let x = table.features();
    let y = table.target(0);
    let variances = table.variances();
    let fixed = Vec::from_iter((0..x.ncols()).filter(|&j| penalties.get(j).is_none_or(|&penalty| penalty == 0.0)));
    let centred = |row: usize, j: usize| x[(row, j)] - if j < NUMBERS { x[(0, j)] } else { 0.0 };
    let deviation = |j: usize| if fixed.contains(&j) { 0.0 } else { (penalties[j] * variances[j]).sqrt().recip() };
    let random = Mat::from_fn(x.nrows(), x.ncols(), |row, j| centred(row, j) * deviation(j));
    let mut covariance = &random * random.transpose();
    (0..x.nrows()).for_each(|row| covariance[(row, row)] += table.weights[row].recip());
    let fixed = Mat::from_fn(x.nrows(), fixed.len(), |row, k| centred(row, fixed[k]));
    let weighted = dense_solve(&covariance, 0.0, &fixed);
    let information = fixed.transpose() * &weighted;
    let residuals = &y - &fixed * dense_solve(&information, 0.0, &(weighted.transpose() * &y));
    let square = (residuals.transpose() * dense_solve(&covariance, 0.0, &residuals))[(0, 0)];
    let log_determinant = |matrix: &Mat<f64>| {
        let factor = matrix.llt(faer::Side::Lower).unwrap();
        (0..matrix.nrows()).map(|j| 2.0 * factor.L()[(j, j)].ln()).sum::<f64>()
    };
    0.5 * ((x.nrows() - fixed.ncols()) as f64 * square.ln()
        + log_determinant(&covariance)
        + log_determinant(&information))
}

#[test]
fn by_term_maximises_the_restricted_likelihood() {
    for seed in 0..4 {
        let table = Table::new(seed, 1);
        let mut design = table.design();
        design.lambda_numbers = vec![0, 0, 0, 1, 2, 3];
        design.penalty_factors =
            design.components.iter().map(|&component| f64::from(seed < 2 || component != Some(0))).collect();
        let goal = goal(Lambda::By(Method::ByTerm), |_| ());
        let terms = &ALL_TERMS[..[3, 0][seed as usize % 2]];
        let lambdas = table.by_elimination::<f64>(&design, &goal, terms, METHODS[seed as usize / 2]).targets[0]
            .pick
            .all_lambdas();
        let score = |lambdas: &[f64]| {
            restricted_likelihood(&table, &Vec::from_iter((0..design.features()).map(|j| design.lambda_of(j, lambdas))))
        };
        let best = score(&lambdas);
        for (component, change) in (0..4).flat_map(|component| [(component, 1.01), (component, 0.99)]) {
            let mut other = lambdas.clone();
            other[component] *= change;
            assert!(best < score(&other), "seed {seed}: {lambdas:?}, component {component}");
        }
    }
}
