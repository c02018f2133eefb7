//! Judges a target of numbers by its error over all the validation rows.

use super::chance::excess_by_chance;
use super::comparison::Comparison;
use crate::fit::Validation;
use crate::model::{Scores, Target};
use crate::runtime::words::number;

/// Two perfect fits differ by rounding alone, which is no regression. This share of the baseline RMSE allows for it.
pub(super) const ROUNDING: f64 = 1e-11;
/// The error that a perfect fit estimates for itself is taken to be this share of the baseline.
const LEAST_ESTIMATE: f64 = 1e-6;
/// A model's error may be this many times its own estimate.
const MOST_TIMES_THE_ESTIMATE: f64 = 5.0;
/// An error that comes from fewer rows than this may be that of a few large events.
pub(super) const FEW_ROWS: f64 = 10.0;

/// The error that a fit expects on new rows, on the scale that was fitted.
fn estimate_of(target: &Target) -> f64 {
    target.held_out_rmse.unwrap_or(target.rmse).max(LEAST_ESTIMATE * target.baseline_rmse)
}

impl Comparison<'_> {
    /// Whether a target is mostly one value. Its error on some rows then depends most on how many events those have.
    fn is_rare(&self, target: &Target) -> bool {
        self.new.model.profile.as_ref().is_some_and(|profile| profile.is_mostly_one_value(&target.name))
    }

    /// Whether the new model's error is worse than a `rival` one. `usual` is the rival's error on a usual day, if that is
    /// known on the same scale.
    fn is_worse(&self, target: &Target, scores: &Scores, rival: f64, usual: Option<f64>) -> bool {
        let mut limit = (1.0 + self.tolerance) * rival;
        if self.is_rare(target) {
            let noise = rival.max(usual.unwrap_or(0.0));
            let allowed = ((1.0 + self.tolerance).powi(2) - 1.0).max(excess_by_chance(self.rows() as f64, 1));
            limit = (rival * rival + allowed * noise * noise).sqrt();
        }
        scores.rmse.is_nan() || scores.rmse > limit + ROUNDING * scores.mean_rmse
    }

    /// Why a target's error is not good enough, if it is not.
    fn refusal(&self, target: &Target, scores: &Scores, previous: Option<f64>, best: Option<f64>) -> Option<String> {
        let estimate = estimate_of(target);
        let old_estimate = self.old.as_ref().and_then(|old| {
            let target = &old.model.targets[old.place_of(&target.name)?];
            old.model.transform().is_none().then(|| estimate_of(target))
        });
        let mut rivals = vec![(previous, old_estimate, "the old model's"), (best, old_estimate, "the best published")];
        // On a quiet day the mean can be lucky. That is no fault of a model which does as well as it expects.
        if scores.fitted_rmse > estimate.min(target.baseline_rmse) || scores.rmse.is_nan() {
            let usual = self.new.model.transform().is_none().then_some(target.baseline_rmse);
            rivals.push((Some(scores.mean_rmse), usual, "the training mean's"));
        }
        for (rival, usual, name) in rivals {
            if let Some(rival) = rival
                && self.is_worse(target, scores, rival, usual)
            {
                let [own, rival] = [scores.rmse, rival].map(number);
                return Some(format!("is worse on the validation rows: its RMSE is {own}, and {name} is {rival}"));
            }
        }
        let is_far_off = scores.fitted_rmse > MOST_TIMES_THE_ESTIMATE * estimate + ROUNDING * scores.mean_rmse;
        let is_by_events = self.is_rare(target) && scores.rows_behind_error < FEW_ROWS;
        if !is_far_off || is_by_events {
            return None;
        }
        let [found, estimate] = [scores.fitted_rmse, estimate].map(number);
        Some(format!(
            "has an RMSE of {found} on the validation rows, which is over {MOST_TIMES_THE_ESTIMATE} times the model's own \
             estimate of {estimate}"
        ))
    }

    /// The verdict on the target at `place`, its groups aside.
    pub fn judge_number(&self, place: usize) -> Validation {
        let (target, scores) = (&self.new.model.targets[place], &self.new.scores.targets[place]);
        let previous_rmse =
            self.old.as_ref().and_then(|old| Some(old.scores.targets[old.place_of(&target.name)?].rmse));
        let best_rmse = self.record.and_then(|record| record.best_rmse.get(&target.name).copied());
        Validation {
            rmse: scores.rmse,
            previous_rmse,
            best_rmse,
            mean_rmse: scores.mean_rmse,
            ..self.verdict(&target.name, self.refusal(target, scores, previous_rmse, best_rmse))
        }
    }
}
