//! The backtest: each period is scored by a fit to the moments of all the periods before it.

use super::design::with_design;
use super::solving::Solving;
use crate::kernel::Real;
use crate::model::BacktestPeriod;
use crate::moments::{Key, Moments};
use crate::runtime::error::Result;
use crate::runtime::time;
use crate::settings::{Goal, Method};
use crate::solve::{Solution, elimination};
use crate::terms::period_start;

/// What one target's errors in one period take, in the list and in the model.
const PERIOD_BYTES: usize = 400;

impl Solving<'_> {
    /// Each earlier fit chooses its own lambda, as it would have then. Under `forward` it takes that of `solution`.
    /// The budget is what the moments leave.
    pub fn backtest<R: Real>(
        &self,
        moments: &Moments<R>,
        goal: &Goal,
        solution: &Solution,
    ) -> Result<Vec<BacktestPeriod>> {
        let pass = &self.encoding.recipe.pass;
        let Some(length) = pass.period() else { return Ok(Vec::new()) };
        let goal = Goal { posterior: false, is_bare: true, ..goal.clone() };
        let fitted_as = if goal.is_by(Method::Forward) {
            goal.with_lambdas(solution.targets.iter().map(|fitted| fitted.pick.lambda).collect())
        } else {
            goal.clone()
        };
        let results = moments.parts.len() * pass.targets.len() * PERIOD_BYTES;
        let budget = self.workers.budget.reserve(2 * moments.pooled_bytes() + results, "the backtest")?;
        let solving = Solving { workers: &self.workers.with_budget(budget), ..*self };
        let mut periods = Vec::new();
        let mut before = Moments { tally: moments.tally.clone(), ..Moments::default() };
        moments.each_prefix(|key, period, earlier, newest| {
            before.tally.newest = newest;
            before.parts.insert(Key::default(), earlier.clone());
            let fit = solving.solve_for(&before, &fitted_as)?;
            with_design(self.encoding, &before.tally, self.settings, &goal, &[], |design| {
                let errors =
                    elimination::errors_on(period, &before.tally, design, &fit.means, fit.targets.iter(), budget)?;
                periods.extend(pass.targets.iter().zip(errors).map(|(target, [rmse, baseline_rmse])| BacktestPeriod {
                    start: time::iso(period_start(key.0, length)),
                    target: target.clone(),
                    rows: period.rows,
                    rmse,
                    baseline_rmse,
                }));
                Ok(())
            })
        })?;
        Ok(periods)
    }
}
