//! Judges a target of numbers by its error over all the validation rows.
//!
//! A model is worse than a rival if its error is greater by over the tolerance. Chance gets more room than that only where
//! the rows say much less than their number suggests: if the target is mostly one value, or if they err together.

use super::chance::{excess_by_chance, standard_errors};
use super::comparison::{Comparison, ROUNDING, Scored};
use crate::fit::Validation;
use crate::model::{Auc, ColumnProfile};
use crate::runtime::words::number;

/// The error that a perfect fit estimates for itself is taken to be this share of the baseline.
const LEAST_ESTIMATE: f64 = 1e-6;
/// A model's error may be this many times its own estimate.
const MOST_TIMES_THE_ESTIMATE: f64 = 5.0;
/// However much the rows of a file err together, new files may add no more than this share to the error.
const MOST_PULL: f64 = 0.15;
/// An error that comes from fewer rows than this may be that of a few large events.
pub(super) const FEW_ROWS: f64 = 10.0;

impl Scored<'_> {
    /// The error that a target's fit expects on new rows, on the scale that was fitted.
    fn estimate(&self, place: usize) -> f64 {
        let target = &self.model.targets[place];
        target.expected_rmse().max(LEAST_ESTIMATE * target.baseline_rmse)
    }

    /// The greater of an error on the validation rows and a `usual` one, which is on the scale that was fitted.
    fn noise(&self, error: f64, usual: f64) -> f64 {
        if self.model.transform().is_none() { error.max(usual) } else { error }
    }

    /// The training files, if the target's means in them were further apart than those of independent rows can be.
    fn files_that_differ(&self, place: usize) -> Option<f64> {
        let files = self.model.profile.as_ref()?.files as f64;
        let profile = self.profile(place)?;
        let [lowest, highest] = profile.among_files.centres?;
        let by_chance = standard_errors(1) * profile.spread * (files / self.model.rows as f64).sqrt();
        (highest - lowest > 2.0 * by_chance).then_some(files)
    }

    /// The part of a target's error that all the rows of a file have in common, as those of a cold day do: the root of the
    /// intraclass correlation. It shows in residuals that vary less than the fit expects, or whose mean is not 0. Each of
    /// those signs loses two standard errors, so that independent rows have none.
    fn common_part(&self, place: usize) -> f64 {
        if self.files_that_differ(place).is_none() {
            return 0.0;
        }
        let (scores, rows) = (&self.scores.targets[place], self.scores.rows as f64);
        let [expected, found] = [self.estimate(place), scores.fitted_rmse].map(|error| error * error);
        let whole = f64::max(expected * (1.0 - 2.0 * (2.0 / rows).sqrt()), found * (1.0 - 4.0 / rows));
        ((whole - scores.residual_spread.powi(2)) / expected.max(found)).max(0.0).sqrt()
    }
}

impl Comparison<'_> {
    /// Whether a target is mostly one value. Its error on some rows then depends most on how many events those have.
    fn is_rare(&self, place: usize) -> bool {
        self.new.profile(place).is_some_and(ColumnProfile::is_mostly_one_value)
    }

    /// The greatest error that is no worse than a `rival` one. `noise` is the rival's, or its usual one if that is greater.
    fn limit(&self, place: usize, rival: f64, noise: f64) -> f64 {
        // One large amount can halve what a fit explains, or make a day's error. The events of a binary target are all alike.
        let has_events = |auc: Auc| auc.positives.min(auc.negatives) >= FEW_ROWS || self.has_lost_its_fit(place);
        if !self.is_rare(place) || self.new.scores.aucs[place].is_some_and(has_events) {
            return (1.0 + self.tolerance) * rival;
        }
        let allowed = ((1.0 + self.tolerance).powi(2) - 1.0).max(excess_by_chance(self.rows() as f64, 1));
        (rival * rival + allowed * noise * noise).sqrt()
    }

    /// How far sound new files can move the predictions, and so the error. If the rows of a file err together, each of k
    /// files moves them by 1/k of its common error.
    fn pull_of_new_files(&self, place: usize) -> Option<f64> {
        let (old, old_place) = self.old_of(place)?;
        let has_new_rows = old.profile(old_place) != self.new.profile(place);
        // An odd file raises the fit's own error, but raises the target's variance too. Damage raises only the error.
        let [new_fit, old_fit] = [&self.new.model.targets[place], &old.model.targets[old_place]];
        let added_variance = (new_fit.baseline_rmse.powi(2) - old_fit.baseline_rmse.powi(2)).max(0.0);
        let allowed = ((1.0 + self.tolerance) * old_fit.expected_rmse()).powi(2) + added_variance;
        if !has_new_rows || new_fit.expected_rmse().powi(2) > allowed || self.has_lost_its_fit(place) {
            return None;
        }
        let files = self.new.model.profile.as_ref()?.files as f64;
        let added = (files - old.files_that_differ(old_place)?).max(1.0);
        let noise = old.noise(old.scores.targets[old_place].rmse, old.estimate(old_place));
        Some(noise * MOST_PULL.min(standard_errors(1) * old.common_part(old_place) * added.sqrt() / files))
    }

    /// Why a target's error is not good enough, if it is not.
    fn refusal(&self, place: usize, verdict: &Validation) -> Option<String> {
        let (scores, baseline) = (&self.new.scores.targets[place], self.new.model.targets[place].baseline_rmse);
        let estimate = self.new.estimate(place);
        let rounding = ROUNDING * scores.mean_rmse;
        let limit_of_published = |rival: f64| {
            let noise = self.old_of(place).map_or(rival, |(old, place)| old.noise(rival, old.estimate(place)));
            self.limit(place, rival, noise)
        };
        let mut rivals = Vec::new();
        if let Some(previous) = verdict.previous_rmse {
            let limit = limit_of_published(previous) + self.pull_of_new_files(place).unwrap_or(0.0);
            rivals.push((previous, limit, "the old model's"));
        }
        if let Some(best) = verdict.best_rmse {
            rivals.push((best, limit_of_published(best), "the best published"));
        }
        // The mean can be lucky on one day. That is no fault of a model which errs no more than it expects to on some days.
        let expected = estimate.min(baseline) * f64::hypot(1.0, standard_errors(1) * self.new.common_part(place));
        if scores.fitted_rmse > expected || scores.rmse.is_nan() {
            let limit = self.limit(place, scores.mean_rmse, self.new.noise(scores.mean_rmse, baseline));
            rivals.push((scores.mean_rmse, limit, "the training mean's"));
        }
        for (rival, limit, whose) in rivals {
            if scores.rmse.is_nan() || scores.rmse > limit + rounding {
                let [found, rival] = [scores.rmse, rival].map(number);
                return Some(format!("is worse on the validation rows: its RMSE is {found}, and {whose} is {rival}"));
            }
        }
        let is_far_off = scores.fitted_rmse > MOST_TIMES_THE_ESTIMATE * estimate + rounding;
        let is_by_events = self.is_rare(place) && scores.rows_behind_error < FEW_ROWS;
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
        let scores = &self.new.scores.targets[place];
        let mut verdict = Validation {
            rmse: scores.rmse,
            previous_rmse: self.old_of(place).map(|(old, place)| old.scores.targets[place].rmse),
            best_rmse: self.record.and_then(|record| record.best_rmse.get(&scores.name).copied()),
            mean_rmse: scores.mean_rmse,
            ..self.verdict(&scores.name)
        };
        verdict.refusal = self.refusal(place, &verdict);
        self.judge_ranking(place..place + 1, &mut verdict);
        verdict
    }
}
