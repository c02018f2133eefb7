//! What each solver can do, and what `auto` means for it.

use crate::runtime::error::{Error, Result};
use crate::settings::Solver::{ClosedForm, Dual, Gradient};
use crate::settings::{Goal, Method, Rule, Settings, Solver, spelled};

const EXACT: &[Solver] = &[ClosedForm, Dual];

/// What an input offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Replayable,
    /// A pipe or a stream.
    Once,
    /// Moments, and no rows.
    Moments,
}

/// Refuses the options that make no sense for classes, or that groups cannot have.
fn check_keys(settings: &Settings) -> Result<()> {
    let Settings { goal, pass, .. } = settings;
    let given =
        |options: &[(bool, &'static str)]| options.iter().find(|(is_given, _)| *is_given).map(|&(_, name)| name);
    let (posterior, backtest) = ((goal.posterior, "--posterior"), (pass.period().is_some(), "--backtest"));
    let of_numbers = [posterior, backtest, (!goal.bounds.is_empty(), "--bounds")];
    if let (Some(label), Some(option)) = (&pass.label, given(&of_numbers)) {
        let message = format!("{option} is for a target of numbers, and this one holds class labels; drop it");
        return Err(Error::options(message).in_column(&label.name));
    }
    if pass.by.is_empty() && settings.min_group_rows.is_some() {
        return Err(Error::options("--min-group-rows goes with --by"));
    }
    match given(&[posterior, backtest, (goal.is_by(Method::Loo), "--lambda loo")]).filter(|_| !pass.by.is_empty()) {
        Some(option) => Err(Error::options(format!("{option} cannot go with --by; drop one of them"))),
        None => Ok(()),
    }
}

/// The objective for `solver`, or the reason why it cannot honour the options on these rows. `has_values` says
/// whether any term has cells with other values than 0 and 1.
pub fn goal_for(solver: Solver, settings: &Settings, rows: Rows, has_values: bool) -> Result<Goal> {
    check_keys(settings)?;
    let mut goal = settings.goal.clone();
    // Curves and crosses prefer `by-term`, which only the closed form has.
    if goal.is_by(Method::Auto) || (goal.is_auto && solver != ClosedForm) {
        goal.rule = Rule::By(match solver {
            Dual => Method::Loo,
            Gradient => Method::Holdout,
            // The evidence cannot score a lambda of 0.
            _ if goal.allows_zero() => Method::Gcv,
            _ => Method::Evidence,
        });
    }
    let needs = |is_asked: bool, option: &str, able: &[Solver]| {
        if !is_asked || able.contains(&solver) {
            return Ok(());
        }
        let able = Vec::from_iter(able.iter().map(|&solver| spelled(solver))).join(" or ");
        Err(Error::options(format!(
            "the {} solver cannot honour {option}; drop that, or give --solver {able}",
            spelled(solver)
        )))
    };
    needs(has_values, "a cross of levels with a number, or one with a curve", &[ClosedForm])?;
    needs(!settings.pass.by.is_empty(), "--by", &[ClosedForm])?;
    needs(
        settings.pass.label.is_some() && rows == Rows::Once,
        "classes in rows that are read only once",
        &[ClosedForm],
    )?;
    needs(goal.l1.is_some(), "--l1", &[ClosedForm])?;
    needs(goal.posterior, "--posterior", &[ClosedForm])?;
    needs(!goal.bounds.is_empty(), "--bounds", &[ClosedForm])?;
    needs(goal.penalty_factors.iter().any(|given| given.factor == 0.0), "a --penalty-factor of zero", &[ClosedForm])?;
    needs(goal.is_by(Method::ByTerm), "--lambda by-term", &[ClosedForm])?;
    needs(settings.pass.period().is_some(), "--backtest", &[ClosedForm])?;
    needs(goal.is_by(Method::Cv), "--lambda cv", &[ClosedForm])?;
    needs(goal.is_by(Method::Gcv), "--lambda gcv", EXACT)?;
    needs(goal.is_by(Method::Loo), "--lambda loo", EXACT)?;
    needs(goal.is_by(Method::Evidence), "--lambda evidence", EXACT)?;
    needs(goal.is_by(Method::Holdout), "--lambda holdout", &[Gradient])?;
    needs(matches!(goal.rule, Rule::Df(_)), "--df", EXACT)?;
    needs(matches!(goal.rule, Rule::MaxNorm(_)), "--max-norm", EXACT)?;
    needs(goal.allows_zero(), "a lambda of 0", EXACT)?;
    needs(settings.is_precise, "--precise", EXACT)?;
    needs(rows == Rows::Moments, "moments as its input", &[ClosedForm])?;

    if goal.is_by(Method::Forward) && settings.pass.period().is_none() {
        return Err(Error::options("--lambda forward needs --time-column and --backtest, such as --backtest 1w"));
    }
    if rows != Rows::Replayable && solver == ClosedForm && goal.is_by(Method::Loo) {
        return Err(Error::options(
            "--lambda loo reads the rows twice, and this input cannot be; name files of rows, or give --lambda evidence or --lambda gcv",
        ));
    }
    if rows != Rows::Replayable && settings.state.is_some() {
        return Err(Error::options("--state keeps the moments of files of rows; name such files, or drop it"));
    }
    Ok(goal)
}
