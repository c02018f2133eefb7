//! The error of a model whose terms `auto` chose. Any estimate from the rows that chose them is too low, so the same terms are
//! fitted to those rows alone, and scored on the ones that were set aside.

use super::driver::Driver;
use super::rows::InputRows;
use crate::model::{ByFit, Model, Solved, SquaredErrors, Watch};
use crate::runtime::error::{ErrorKind, Result};
use crate::scan::Request;
use crate::settings::{Method, Settings, Subset};
use crate::source::Dataset;
use crate::terms::{Choice, Recipe, SetAside};

/// Chance makes some rows easier or harder than the others by up to this many standard errors.
const MOST_BY_CHANCE: f64 = 2.0;
/// The fit of all rows is taken to have at least this share of the squared error of the fit without some.
const LEAST_SHARE_LEFT: f64 = 0.85;
/// Newton's method ends at this relative gap in the fit without some rows. Chance moves its error by far more.
const GAP_OF_A_TRIAL: f64 = 1e-4;

/// The model is as good without its trial. So there is simply none if the other rows cannot be fitted alone, or lack a class, or
/// if the memory does not allow it.
fn if_possible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Input | ErrorKind::Options | ErrorKind::TooLarge) => Ok(None),
        result => result.map(Some),
    }
}

/// The trial: a fit to the rows of `recipe`. It takes the lambda of each term from the `whole` fit, as a search is many fits.
fn fit_to(driver: &Driver, dataset: &Dataset, mut recipe: Recipe, whole: &Solved) -> Result<Model> {
    let Driver { request, settings, workers } = *driver;
    // Only its predictions are wanted.
    let mut settings = Settings { state: None, ..settings.clone() };
    settings.goal.posterior = false;
    if !recipe.pass.loss.is_squared() {
        settings.given_tolerance = Some(GAP_OF_A_TRIAL);
    }
    settings.goal.known_lambdas = whole.solution.targets.iter().map(|fitted| fitted.pick.all_lambdas()).collect();
    if !settings.goal.is_by(Method::Forward) {
        for clock in [&mut recipe.pass.clock, &mut settings.pass.clock].into_iter().flatten() {
            clock.period = None;
        }
    }
    let (settings, request) =
        (&settings, &Request { choice: Choice { recipe, ..request.choice.clone() }, ..request.clone() });
    let rows = InputRows::new(dataset, None, Watch::new(None, settings));
    let (solved, _) = Driver { request, settings, workers }.fit(&rows)?;
    let survey = &rows.watch().survey;
    Ok(workers.install(|| Model::new(&solved, &request.choice, &request.conventions, survey, settings))?.0)
}

/// The error of the `whole` fit on new rows, from that of the `trial` on a random share of the rows. Both have scored those.
///
/// A few thousand rows with heavy tails may be a tenth harder or easier than the rest. The whole fit shows that, as it has seen
/// them all alike, so this is the ratio estimator of survey sampling. The whole fit also has more rows to learn from, and the two
/// fits' own estimates say what that gains.
///
/// The trial may be wild on a row that lies far from all that it saw. One row is no ground for an estimate, so the worst, and
/// each copy of it, counts as no more than the next, or than the worst of the whole fit.
fn for_all_rows(trial: &SquaredErrors, whole: &SquaredErrors) -> f64 {
    let by_chance = MOST_BY_CHANCE * whole.standard_error;
    let hardness = whole.scored / (whole.scored + (whole.training - whole.scored).max(-by_chance).min(by_chance));
    let share = Subset::SHARE_SET_ASIDE;
    let hardness_of_rest = (1.0 - share * whole.scored / whole.training) / (1.0 - share);
    let learnt = (whole.expected * hardness_of_rest / trial.expected).clamp(LEAST_SHARE_LEFT, 1.0);
    let wild = trial.worst.rows * (trial.worst.square - trial.worst.next.max(whole.worst.square)).max(0.0);
    let error = (trial.scored - wild) / hardness * learnt;
    if error.is_finite() { error } else { trial.scored }
}

/// If rows were set aside, gives the `model` of all rows its errors on them, and returns whether it has.
pub fn measure_errors(driver: &Driver, dataset: &Dataset, solved: &Solved, model: &mut Model) -> Result<bool> {
    let Choice { recipe, findings, .. } = &driver.request.choice;
    let Some((rows, terms)) = &findings.set_aside else { return Ok(false) };
    let rest = Recipe { terms: terms.clone(), pass: rows.without_them(&recipe.pass) };
    let pass = &rows.only_them(&recipe.pass);
    driver.workers.budget.release_free_memory();
    let trial =
        fit_to(driver, dataset, rest, solved).and_then(|mut trial| trial.errors_on(dataset, pass, driver.workers));
    let Some(trial) = if_possible(trial)? else { return Ok(false) };
    if trial.pooled.iter().any(|errors| !errors.scored.is_finite()) {
        return Ok(false);
    }

    let are_later = matches!(rows, SetAside::Later(_));
    let whole = if are_later { None } else { if_possible(model.errors_on(dataset, pass, driver.workers))? };
    let errors = |trial: &[SquaredErrors], whole: Option<&Vec<SquaredErrors>>| {
        let of_target = |(target, trial): (usize, &SquaredErrors)| match whole.and_then(|whole| whole.get(target)) {
            Some(whole) => for_all_rows(trial, whole),
            None => trial.scored,
        };
        trial.iter().enumerate().map(of_target).collect()
    };
    let pooled = errors(&trial.pooled, whole.as_ref().map(|whole| &whole.pooled));
    let of_groups = errors(&trial.of_groups, whole.as_ref().map(|whole| &whole.of_groups));
    let baselines =
        if are_later { trial.pooled.iter().map(|errors| errors.baseline.sqrt()).collect() } else { Vec::new() };
    model.note_errors(rows.name(), &ByFit { pooled, of_groups }, &baselines);
    Ok(true)
}
