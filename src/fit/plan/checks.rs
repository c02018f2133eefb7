//! Refusals of options: out of range, in conflict, or beyond a solver or an input.

use crate::runtime::error::{Error, Result};
use crate::settings::{L1, Lambda, Method, Options, Solver, check_window, spelled};
use crate::solve::{Goal, Rule};

const MAX_DEGREE: u32 = 100;
const MAX_FOLDS: u16 = 1000;
const MAX_GRID: usize = 10_000;

/// What an input offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Replayable,
    /// A pipe or a stream.
    Once,
    /// Moments, and no rows.
    Folded,
}

/// Fails with the message of the first fault that holds.
fn refuse<const N: usize>(faults: [(bool, &str); N]) -> Result<()> {
    faults.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, message)| Err(Error::options(message)))
}

fn is_negative(value: f64) -> bool {
    !(0.0..f64::INFINITY).contains(&value)
}

fn is_not_positive(value: f64) -> bool {
    is_negative(value) || value == 0.0
}

/// Checks the options that shape a pass.
pub fn check_columns(options: &Options) -> Result<()> {
    let columns = &options.columns;
    check_window(&options.window, options.window.time_column.is_some())?;
    refuse([
        (columns.degree.is_some_and(|degree| !(1..=MAX_DEGREE).contains(&degree)), "--degree must be from 1 to 100"),
        (columns.max_levels == Some(0), "--max-levels must be at least 1"),
        (columns.hash.iter().any(|hashed| hashed.buckets == 0), "--hash needs at least 1 bucket"),
        (
            options.folding.folds.is_some_and(|folds| !(2..=MAX_FOLDS).contains(&folds)),
            "--folds must be from 2 to 1000",
        ),
    ])
}

/// Checks all options, and returns the objective that they state. `auto` is not yet resolved.
pub fn goal_of(options: &Options) -> Result<Goal> {
    check_columns(options)?;
    let (penalty, solving, retraining) = (&options.penalty, &options.solving, &options.retraining);
    let rule = match (penalty.lambda, penalty.df, penalty.max_norm) {
        (Some(Lambda::Fixed(lambda)), None, None) => Rule::Fixed(lambda + 0.0),
        (None | Some(Lambda::By(Method::Auto)), None, None) if penalty.l1.is_some() => Rule::Fixed(0.0),
        (Some(Lambda::By(method)), None, None) => Rule::By(method),
        (None, None, None) => Rule::By(Method::Auto),
        (None | Some(Lambda::By(Method::Auto)), Some(df), None) => Rule::Df(df),
        (None | Some(Lambda::By(Method::Auto)), None, Some(limit)) => Rule::MaxNorm(limit),
        _ => return Err(Error::options("--lambda, --df and --max-norm each set lambda; give one of them")),
    };
    let (grid, is_search) = (penalty.lambda_grid.as_deref(), matches!(rule, Rule::By(_)));
    let needs_folds = penalty.needs_folds();
    refuse([
        (matches!(rule, Rule::Fixed(lambda) if is_negative(lambda)), "--lambda must be finite, and 0 or more"),
        (penalty.df.is_some_and(is_not_positive), "--df must be finite, and more than 0"),
        (penalty.max_norm.is_some_and(is_not_positive), "--max-norm must be finite, and more than 0"),
        (matches!(penalty.l1, Some(L1::Fixed(l1)) if is_negative(l1)), "--l1 must be finite, and 0 or more"),
        (
            grid.is_some_and(|grid| !(1..=MAX_GRID).contains(&grid.len())),
            "--lambda-grid needs from 1 to 10,000 values, such as 0.1,1,10",
        ),
        (
            grid.is_some_and(|grid| grid.iter().copied().any(is_negative)),
            "each value of --lambda-grid must be finite, and 0 or more",
        ),
        (
            grid.is_some() && !is_search,
            "--lambda-grid goes with a method, such as --lambda cv; drop it, or the option that sets lambda",
        ),
        (
            grid.is_some_and(|grid| grid.contains(&0.0)) && rule == Rule::By(Method::Evidence),
            "the evidence needs lambda > 0; take 0 out of --lambda-grid",
        ),
        (penalty.l1.is_some() && !matches!(rule, Rule::Fixed(_)), "--l1 goes alone, or with a number for --lambda"),
        (penalty.l1.is_some() && penalty.posterior, "--posterior is that of ridge; drop it, or --l1"),
        (options.folding.folds.is_some() && !needs_folds, "--folds goes with --lambda cv or --l1 cv"),
        (
            options.folding.fold_column.is_some() && !needs_folds && rule != Rule::By(Method::Holdout),
            "--fold-column goes with --lambda cv, --lambda holdout or --l1 cv",
        ),
        (solving.tolerance.is_some_and(is_not_positive), "--tolerance must be finite, and more than 0"),
        (
            penalty.frequency_weights && options.window.half_life.is_some(),
            "decayed weights are not counts; drop --frequency-weights, or --half-life",
        ),
        (solving.max_passes == Some(0), "--max-passes must be at least 1"),
        (
            retraining.max_regression.is_some_and(is_negative),
            "--max-regression must be a fraction of 0 or more, such as 0.05",
        ),
        (
            retraining.max_regression.is_some() && retraining.validate.is_empty(),
            "--max-regression goes with --validate",
        ),
        (retraining.validate.iter().any(|path| path == "-"), "--validate reads its rows twice; name a file, not stdin"),
    ])?;
    let grid = grid.map(|grid| {
        let mut sorted = grid.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted.dedup();
        sorted
    });
    Ok(Goal {
        rule,
        grid,
        l1: penalty.l1,
        needs_folds,
        intercept: !penalty.no_intercept,
        posterior: penalty.posterior,
        counts_weights: penalty.frequency_weights,
        is_auto: rule == Rule::By(Method::Auto),
    })
}

/// The objective for `solver`, or the reason why it cannot honour the options on these rows.
pub fn goal_for(solver: Solver, options: &Options, rows: Rows) -> Result<Goal> {
    use Solver::{ClosedForm, Dual, Gradient};
    let mut goal = goal_of(options)?;
    if goal.is_auto {
        goal.rule = Rule::By(match solver {
            Dual => Method::Loo,
            Gradient => Method::Holdout,
            // The evidence cannot score a lambda of 0.
            _ if goal.grid.as_ref().is_some_and(|grid| grid.contains(&0.0)) => Method::Gcv,
            _ => Method::Evidence,
        });
    }
    let by = |method| goal.rule == Rule::By(method);
    let has_zero = goal.rule == Rule::Fixed(0.0) || goal.grid.as_ref().is_some_and(|grid| grid.contains(&0.0));
    let exact = &[ClosedForm, Dual][..];
    // What is asked for, and the solvers that can do it.
    let table = [
        (goal.l1.is_some(), "--l1", &[ClosedForm][..]),
        (goal.posterior, "--posterior", &[ClosedForm]),
        (by(Method::Cv), "--lambda cv", &[ClosedForm]),
        (by(Method::Gcv), "--lambda gcv", exact),
        (by(Method::Loo), "--lambda loo", exact),
        (by(Method::Evidence), "--lambda evidence", exact),
        (by(Method::Holdout), "--lambda holdout", &[Gradient]),
        (matches!(goal.rule, Rule::Df(_)), "--df", exact),
        (matches!(goal.rule, Rule::MaxNorm(_)), "--max-norm", exact),
        (has_zero, "a lambda of 0", exact),
        (options.folding.precise, "--precise", exact),
        (rows == Rows::Folded, "moments as its input", &[ClosedForm]),
    ];
    if let Some((_, option, able)) = table.into_iter().find(|(is_asked, _, able)| *is_asked && !able.contains(&solver))
    {
        let able = Vec::from_iter(able.iter().map(|&solver| spelled(solver))).join(" or ");
        return Err(Error::options(format!(
            "the {} solver cannot honour {option}; drop that, or give --solver {able}",
            spelled(solver)
        )));
    }
    refuse([
        (
            solver == ClosedForm && by(Method::Loo) && rows != Rows::Replayable,
            "--lambda loo reads the rows twice, and this input cannot be; name files of rows, or give --lambda evidence or --lambda gcv",
        ),
        (
            options.retraining.state.is_some() && rows != Rows::Replayable,
            "--state keeps the moments of files of rows; name such files, or drop it",
        ),
    ])?;
    Ok(goal)
}
