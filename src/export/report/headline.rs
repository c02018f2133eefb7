//! How good the model is, on which rows, and against which baseline: in a sentence, and in a few figures.

use super::bars::{Bar, Bars};
use super::html::{amount, card, escape, figure, name, rough_percent};
use crate::model::{Evaluation, Model, Scores, Target};
use crate::runtime::words::{counted, estimate_label, number};
use crate::settings::Loss;

/// An error beside that of the model with no features. Both are as users are told them: an RMSE, or a mean deviance.
struct Measured {
    error: f64,
    baseline: f64,
    /// What the figure is called, and how a sentence about it starts. Both are markup.
    label: String,
    opening: String,
    /// What the baseline is called: after "than", and after the name of its figure.
    rival: [&'static str; 2],
}

const THE_MEAN: [&str; 2] = ["always predicting the mean", "of the mean alone"];
const NO_FEATURES: [&str; 2] = ["a model with no features", "with no features"];

/// The fit's own estimate of its error on new rows, or else its error in training. Under `--by` it is that of the groups' models.
fn estimate(model: &Model, number: usize) -> Measured {
    let (target, response) = (&model.targets[number], &model.response);
    let measure = if response.loss.is_squared() { "RMSE" } else { "deviance" };
    let of_groups = model.group_summary().and_then(|groups| Some(groups.errors.get(number)?.overall));
    let (label, opening) = match (target.held_out_rmse, target.estimated_by()) {
        (None, _) => ("RMSE in training".to_owned(), "On its training rows".to_owned()),
        (_, by @ "gcv") => (estimate_label(by), "On new rows, as estimated from its training".to_owned()),
        (_, by @ "later-rows") => (estimate_label(by), "On later rows than those that chose its terms".to_owned()),
        (_, by @ "set-aside") => (estimate_label(by), "On rows that had no part in choosing its terms".to_owned()),
        (_, by) => (estimate_label(by), format!("On rows that were held out of its fit ({})", escape(by))),
    };
    let whose = if of_groups.is_some() { ", by the groups' models" } else { "" };
    let scale = model.transform().map(|transform| format!(", on the {} scale", transform.name())).unwrap_or_default();
    Measured {
        error: of_groups.unwrap_or(response.reported(target.expected_rmse())),
        baseline: response.reported(target.expected_baseline_rmse()),
        label: escape(&label.replace("RMSE", measure)) + whose + &scale,
        opening,
        rival: if target.insight.baseline.is_some() || !model.has_intercept { NO_FEATURES } else { THE_MEAN },
    }
}

fn on_given_rows(model: &Model, evaluation: &Evaluation, scores: Option<&Scores>) -> Option<Measured> {
    let (error, baseline, measure) =
        match scores.map_or(evaluation.probabilities.as_ref(), |scores| scores.loss.as_ref()) {
            Some(scores) => (scores.deviance, scores.baseline_deviance, "deviance"),
            None => (scores?.rmse, scores?.mean_rmse, "RMSE"),
        };
    let is_of_mean = model.targets[0].insight.baseline.is_none() && model.transform().is_none();
    Some(Measured {
        error,
        baseline,
        label: format!("{measure} on the given rows"),
        opening: opening_of(model, evaluation),
        rival: if is_of_mean { THE_MEAN } else { NO_FEATURES },
    })
}

fn opening_of(model: &Model, evaluation: &Evaluation) -> String {
    let trained_on = model.rows + model.training.singletons.unwrap_or(0);
    let doubt =
        if evaluation.rows == trained_on { ", which may be those that it was fitted to and so flatter it" } else { "" };
    format!("On the {}{doubt}", counted(evaluation.rows, "given row"))
}

impl Measured {
    /// By how much the error is below the baseline's, in words.
    fn gain(&self) -> String {
        match 1.0 - self.error / self.baseline {
            gain @ 0.005.. => format!("<b>{} less error</b> than", rough_percent((gain * 1e3).floor() / 1e3)),
            gain @ ..-0.005 if gain.is_finite() => format!("<b>{} more error</b> than", rough_percent(-gain)),
            ..-0.005 => "<b>more error</b> than".into(),
            _ => "<b>about the same error</b> as".into(),
        }
    }

    /// `scale` follows the size of an RMSE.
    fn sentence(&self, model: &Model, target: &Target, scale: &str) -> String {
        let (opening, gain, whose) = (
            &self.opening,
            self.gain(),
            if model.groups.is_some() { "the groups' models have" } else { "the model has" },
        );
        let size = match model.loss() {
            Loss::Squared => {
                format!(" A prediction of {} is typically off by {}{scale}.", name(&target.name), amount(self.error))
            }
            _ => " The error is the deviance, which is what the fit minimises.".to_owned(),
        };
        format!("{opening}, {whose} {gain} {}.{size}", self.rival[0])
    }

    /// The share of the baseline's squared error or deviance that the model explains.
    fn explained(&self, loss: Loss) -> f64 {
        1.0 - (self.error / self.baseline).powi(if loss.is_squared() { 2 } else { 1 })
    }
}

/// The sentence and the figures of a model that gives labels, on rows that have theirs.
fn of_labels(model: &Model, evaluation: &Evaluation) -> Option<(String, String)> {
    let [accuracy, baseline] = [evaluation.accuracy?, evaluation.baseline_accuracy?].map(rough_percent);
    let sentence = format!(
        "it gives <b>{accuracy}</b> of the rows the right label, where always giving the commonest would get {baseline}."
    );
    let figures =
        figure(&accuracy, "accuracy on the given rows") + &figure(&baseline, "accuracy of the commonest class alone");
    Some((format!("{}, {sentence}", opening_of(model, evaluation)), figures))
}

pub fn headline(model: &Model, number_of_target: usize, evaluation: Option<&Evaluation>) -> String {
    let (target, loss) = (&model.targets[number_of_target], model.loss());
    let scores = evaluation.and_then(|evaluation| evaluation.targets.get(number_of_target));
    let (given, estimate) =
        (evaluation.and_then(|of| on_given_rows(model, of, scores)), estimate(model, number_of_target));
    let labels = evaluation.and_then(|evaluation| of_labels(model, evaluation));
    if model.response.counts_wrong_labels() {
        let unknown = "The model does not know its own accuracy. A report on rows that have their labels gives it.";
        let (sentence, figures) = labels.unwrap_or((unknown.into(), String::new()));
        return format!("<p class='lead'>{sentence}</p><div class='figures'>{figures}</div>");
    }
    let main = given.as_ref().unwrap_or(&estimate);
    let scale = model.transform().filter(|_| given.is_none()).map(|of| format!(" on the {} scale", of.name()));
    let mut sentence = main.sentence(model, target, &scale.unwrap_or_default());
    let mut figures = String::new();
    if let Some(auc) = evaluation.and_then(|evaluation| evaluation.loss_scores()?.auc) {
        let which = if model.targets.len() > 2 {
            "of a class above one of another"
        } else {
            "with the event above one without it"
        };
        sentence += &format!(" It ranks a row {which} {} of the time.", rough_percent(auc));
        figures += &figure(&format!("{auc:.3}"), "AUC: 0.5 is chance, and 1 is perfect");
    }
    let measure = if loss.is_squared() { "RMSE" } else { "deviance" };
    figures += &figure(&amount(main.error), &main.label);
    figures += &figure(&amount(main.baseline), &format!("{measure} {}", main.rival[1]));
    let explained = scores.and_then(|scores| scores.r2).filter(|_| loss.is_squared()).unwrap_or(main.explained(loss));
    if explained.is_finite() && scores.is_none_or(|scores| scores.r2.is_some()) {
        figures += &match loss {
            Loss::Squared => figure(&format!("{explained:.3}"), "R²: the share of the variance that is explained"),
            _ => figure(&rough_percent(explained), "of the deviance is explained"),
        };
    }
    if let Some(below) = scores.and_then(|scores| scores.loss.as_ref()?.share_below) {
        figures += &figure(&rough_percent(below), "of the rows are at or below their prediction");
    }
    if let Some((_, of_labels)) = labels {
        figures += &of_labels;
    } else if given.is_some() {
        let scale = model.transform().map(|of| format!(", on the {} scale", of.name())).unwrap_or_default();
        let expected = target.held_out_rmse.map(|_| format!("{measure} that the fit expected on new rows{scale}"));
        figures += &figure(&number(estimate.error), expected.as_ref().unwrap_or(&estimate.label));
    }
    let shifts = evaluation.iter().flat_map(|evaluation| &evaluation.shifts).take(3);
    let warning = |shift: &crate::model::Shift| {
        format!(" <b>Check the rows:</b> {} {}.", name(&shift.column), escape(shift.predicate()))
    };
    format!(
        "<p class='lead'>{sentence}{}</p><div class='figures'>{figures}</div>",
        String::from_iter(shifts.map(warning))
    )
}

/// The picture of a model that has been given no rows.
pub fn errors(model: &Model, number: usize) -> Option<String> {
    let (target, estimate) = (&model.targets[number], estimate(model, number));
    let bar = |name: &str, value: f64| Bar { name: name.to_owned(), value, ..Bar::default() };
    let baseline = if estimate.rival == THE_MEAN { "the mean alone" } else { "no features" };
    let mut bars = vec![bar(baseline, estimate.baseline)];
    bars.extend(target.held_out_rmse.map(|_| bar("model, new rows", estimate.error)));
    bars.push(bar("model, in training", model.response.reported(target.rmse)));
    let caption = "Shorter is better. A report on some rows also shows their predictions against their actual values.";
    (!model.response.counts_wrong_labels())
        .then(|| card("The error", caption, &Bars::plain(bars).draw("the error against its baseline")))
}
