//! The backtest: each period is scored by a fit to the moments of all the periods before it.

use super::design::with_design;
use super::solving::Solving;
use crate::kernel::Real;
use crate::model::BacktestPeriod;
use crate::moments::{Key, Moments};
use crate::runtime::error::Result;
use crate::runtime::time;
use crate::settings::{Goal, Method, Rule};
use crate::solve::{Solution, elimination};
use crate::terms::period_start;

impl Solving<'_> {
    /// Each earlier fit chooses its own lambda, as it would have then. Under `forward` it takes that of `solution`.
    pub fn backtest<R: Real>(
        &self,
        moments: &Moments<R>,
        goal: &Goal,
        solution: &Solution,
    ) -> Result<Vec<BacktestPeriod>> {
        let pass = &self.encoding.recipe.pass;
        let Some(length) = pass.period() else { return Ok(Vec::new()) };
        let goal = Goal { posterior: false, is_bare: true, ..goal.clone() };
        let goal_for = |lambda: f64| Goal { rule: Rule::Fixed(lambda), grid: None, ..goal.clone() };
        let goals = match goal.is_by(Method::Forward) {
            true => solution.targets.iter().map(|fitted| goal_for(fitted.pick.lambda)).collect(),
            false => vec![goal.clone()],
        };
        let budget = self.workers.budget.less(moments.bytes()).reserve(2 * moments.pooled_bytes(), "the backtest")?;
        let mut periods = Vec::new();
        let mut before = Moments { tally: moments.tally.clone(), ..Moments::default() };
        moments.each_prefix(|key, period, earlier, newest| {
            before.tally.newest = newest;
            before.parts.insert(Key::default(), earlier.clone());
            let fits = goals.iter().map(|goal| self.solve_for(&before, goal)).collect::<Result<Vec<_>>>()?;
            with_design(self.encoding, &before.tally, self.settings, &goal, &[], |design| {
                let fitted = (0..pass.targets.len()).map(|target| &fits[target.min(fits.len() - 1)].targets[target]);
                let errors = elimination::errors_on(period, &before.tally, design, &fits[0].means, fitted, budget)?;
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
