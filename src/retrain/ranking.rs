//! Judges how well a model ranks the rows of each class, or those in which a binary target has its higher value.

use super::chance::standard_errors;
use super::comparison::{Comparison, ROUNDING, Scored};
use crate::fit::Validation;
use crate::runtime::words::number;

/// What a score that knows nothing has.
const RANDOM_AUC: f64 = 0.5;

impl Scored<'_> {
    /// How many times as much a target's share of events varied among the training files as independent rows make it. The
    /// rows of a file are worth fewer by the square of that, which is the design effect.
    fn overdispersion(&self, place: usize) -> Option<f64> {
        let name = self.model.label().map_or(&self.model.targets[place].name, |label| &label.name);
        let shares = self.model.profile.as_ref()?.column(name)?.varying?;
        let by_chance = (shares.mean * (1.0 - shares.mean) * shares.files as f64 / self.model.rows as f64).sqrt();
        Some((shares.spread / by_chance).max(1.0))
    }
}

impl Comparison<'_> {
    /// Adds the AUCs of the targets at `places` to a verdict, and refuses the rarest whose AUC is not good enough. A few rows
    /// of a rare class say little, and many say much.
    pub fn judge_ranking(&self, places: std::ops::Range<usize>, verdict: &mut Validation) {
        let aucs = &self.new.scores.aucs;
        let errors = standard_errors(aucs.iter().flatten().count());
        let mut refusals = Vec::new();
        for place in places {
            let Some(auc) = aucs[place] else { continue };
            let name = &self.new.model.targets[place].name;
            let previous = self.old_of(place).and_then(|(old, place)| Some(old.scores.aucs[place]?.value));
            verdict.auc.insert(name.clone(), auc.value);
            verdict.previous_auc.extend(previous.map(|previous| (name.clone(), previous)));
            let errors = if self.has_lost_its_fit(place) { 0.0 } else { errors };
            let best = self.record.and_then(|record| record.best_auc.get(name).copied());
            // Two models share the luck of a day, and a guess does not.
            let of_guess = errors * self.new.overdispersion(place).unwrap_or(1.0);
            let rivals = [
                (previous, errors, "the old model's"),
                (best, errors, "the best published"),
                (Some(RANDOM_AUC), of_guess, "a random guess's"),
            ];
            for (rival, errors, whose) in rivals {
                let Some(rival) = rival else { continue };
                let by_chance = errors * auc.standard_error((auc.value + rival) / 2.0);
                if rival - auc.value > by_chance.max(self.tolerance * rival) + ROUNDING {
                    let class = self.new.model.label().map_or(String::new(), |_| format!(" for the class '{name}'"));
                    let [found, rival] = [auc.value, rival].map(number);
                    refusals.push((auc.positives, format!("its AUC{class} is {found}, and {whose} is {rival}")));
                }
            }
        }
        if let Some((_, reason)) = refusals.iter().min_by(|a, b| a.0.total_cmp(&b.0)) {
            verdict.refusal.get_or_insert(format!("is worse on the validation rows: {reason}"));
        }
    }
}
