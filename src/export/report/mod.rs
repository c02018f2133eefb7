//! The report: one HTML page with inline SVG, no script and nothing to fetch. Its size does not grow with the features or the rows.
//!
//! It says first how good the model is, then what each column does, and folds away what only its maker reads.

mod axis;
mod bars;
mod calibration;
mod chart;
mod coefficients;
mod crosses;
mod headline;
mod heat;
mod html;
mod keys;
mod making;
mod over_time;
mod panels;
mod penalty;
mod residuals;
mod tables;

use std::io::Write;

use self::html::{cards, folded, name};
use self::panels::Panels;
use crate::model::{CoefficientTable, Drawings, Effects, Evaluation, Model, Scoring};
use crate::output::{Output, check_not_data, check_not_input};
use crate::runtime::error::Result;
use crate::runtime::words::listed;
use crate::source::Input;

/// The most targets that are drawn, and that the title names.
const TARGETS: usize = 10;
const TARGETS_IN_TITLE: usize = 3;
/// The most columns that get a panel: in the page, and in a notebook.
const PANELS: usize = 12;
const PANELS_IN_A_NOTEBOOK: usize = 5;

const STYLE: &str = include_str!("style.css");
const PAGE_STYLE: &str = include_str!("page.css");
const METADATA: &str = "<meta charset='utf-8'><meta name='viewport' content='width=device-width,initial-scale=1'>\
    <meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\
    <link rel='icon' href='data:,'>";
/// How a report starts, which tells an earlier one from a file of rows.
const HTML_START: &[u8] = b"<";

/// All that is drawn.
struct Subject<'a> {
    model: &'a Model,
    /// Of the rows that were given, if any were.
    scored: Option<(Evaluation, Drawings)>,
    /// There are none if the formula refuses the rows that are made up for them.
    effects: Option<Effects>,
}

impl Subject<'_> {
    fn evaluation(&self) -> Option<&Evaluation> {
        self.scored.as_ref().map(|(evaluation, _)| evaluation)
    }

    /// The number of the target of each section. All the classes share one.
    fn sections(&self, most: usize) -> std::ops::Range<usize> {
        0..self.model.numeric_targets().len().clamp(1, most)
    }

    fn panels(&self, target: usize) -> Option<Panels<'_>> {
        Some(Panels::new(self.model, self.effects.as_ref()?, target))
    }

    /// The pictures of how good the predictions of a target are, the most telling first.
    fn pictures(&self, target: usize) -> Vec<String> {
        let (model, evaluation) = (self.model, self.evaluation());
        let mut pictures = Vec::from_iter(keys::errors_of_groups(model, target, evaluation));
        if let Some((evaluation, drawings)) = &self.scored {
            let of_probabilities = calibration::pictures(model, evaluation);
            let over_time = over_time::actual_and_predicted(model, target, drawings);
            // The residuals of events lie in two heaps, however good the probabilities are.
            let of_numbers =
                drawings.bins.get(target).zip(evaluation.targets.get(target)).filter(|_| of_probabilities.is_empty());
            pictures.extend(of_probabilities.into_iter().chain(over_time));
            pictures.extend(
                of_numbers.map(|(bins, scores)| residuals::predicted_against_actual(bins, scores, evaluation.rows)),
            );
            pictures.extend(model.label().map(|_| keys::confusion(&evaluation.confusion)));
        }
        pictures.extend(model.numeric_targets().get(target).and_then(over_time::backtest));
        if pictures.is_empty() {
            pictures.extend(headline::errors(model, target));
        }
        pictures
    }

    /// What only the model's maker reads of a target.
    fn details(&self, target: usize) -> String {
        let (model, evaluation) = (self.model, self.evaluation());
        let mut of_errors = Vec::from_iter(keys::spread_among_groups(model, target, evaluation));
        of_errors.extend(evaluation.and_then(|evaluation| calibration::by_tenth(model, evaluation)));
        if let Some((evaluation, drawings)) = self.scored.as_ref().filter(|(of, _)| calibration::scores(of).is_none()) {
            let of_numbers = drawings.bins.get(target).zip(evaluation.targets.get(target));
            of_errors.extend(of_numbers.map(|(bins, scores)| residuals::histogram(bins, scores, evaluation.rows)));
        }
        let mut of_coefficients = Vec::from_iter(model.label().map(|_| keys::classes(model)));
        // The first of two classes only mirrors the second.
        let fit = &model.targets[if model.label().is_some() && model.targets.len() == 2 { 1 } else { target }];
        if model.label().is_none() || model.targets.len() == 2 {
            let table = CoefficientTable::new(model, model, fit);
            of_coefficients.extend(table.iter().map(|table| coefficients::card(table, fit)));
            of_coefficients.push(tables::leading_coefficients(model, fit, table.as_ref()));
        }
        let of_penalty =
            [penalty::error_curve(model, fit), penalty::coefficient_paths(model, fit), penalty::spectrum(model, fit)];
        let of_penalty = Vec::from_iter(of_penalty.into_iter().flatten());
        let whose = if model.groups.is_some() { " of the pooled model" } else { "" };
        folded("More about the errors", &cards(of_errors))
            + &folded(&format!("The coefficients{whose}"), &cards(of_coefficients))
            + &folded(&format!("The penalty{whose}"), &(tables::penalty_figures(fit) + &cards(of_penalty)))
    }

    fn section(&self, target: usize) -> String {
        let (model, panels) = (self.model, self.panels(target));
        let mut pictures = self.pictures(target);
        pictures.splice(pictures.len().min(1)..pictures.len().min(1), panels.as_ref().and_then(Panels::importance));
        let mut html = match model.numeric_targets() {
            [_, _, ..] => format!("<h2 class='target'>{}</h2>", name(&model.targets[target].name)),
            _ => String::new(),
        };
        html += &(headline::headline(model, target, self.evaluation()) + &cards(pictures));
        match &panels {
            Some(panels) => html += &(panels.section(PANELS) + &crosses::section(panels)),
            None => {
                html += "<p>The columns' effects are not drawn, as the formula refuses rows whose values are mixed.</p>"
            }
        }
        html + &self.details(target)
    }

    fn title(&self) -> String {
        let names = self.model.target_columns().into_iter().map(|column| name(&column));
        format!("Ridge model of {}", listed(names, TARGETS_IN_TITLE))
    }
}

impl Model {
    /// The report as a page of HTML. With an input, it scores the model on those rows, and averages each column's effect over them.
    pub fn report(&self, input: Option<&Input>, scoring: &Scoring) -> Result<String> {
        let workers = &scoring.resources.start_workers()?;
        let mut drawings = Drawings::new(self, TARGETS);
        let evaluation =
            input.map(|input| self.evaluate_into(input, scoring, workers, Some(&mut drawings))).transpose()?;
        let sample = evaluation.is_some().then(|| std::mem::take(&mut drawings.sample));
        let effects = self.effects(sample, PANELS, true, workers)?;
        let subject = Subject { model: self, scored: evaluation.map(|evaluation| (evaluation, drawings)), effects };

        let (title, sections) =
            (subject.title(), String::from_iter(subject.sections(TARGETS).map(|target| subject.section(target))));
        let more = if self.numeric_targets().len() > TARGETS {
            format!("<p>The first {TARGETS} targets are shown.</p>")
        } else {
            String::new()
        };
        let making = making::section(self, subject.evaluation());
        Ok(format!(
            "<!doctype html>\n\
             <html lang='en'><head>{METADATA}<title>{title}</title><style>{STYLE}{PAGE_STYLE}</style></head>\n\
             <body class='ridge-stream'><h1>{title}</h1>{more}\n\
             {sections}\n\
             {making}\n\
             </body></html>\n"
        ))
    }

    /// Writes the [`report`](Self::report) atomically, or to stdout for `-`. It replaces no input and no file of rows.
    pub fn report_to(&self, input: Option<&Input>, output: &str, scoring: &Scoring) -> Result<()> {
        let reading = &scoring.reading;
        let files = input.map(|input| input.list(reading)).transpose()?.unwrap_or_default().files;
        check_not_input(output, &files, reading)?;
        check_not_data(output, HTML_START, reading)?;
        Output::create(output, reading)?.finish(|writer| Ok(writer.write_all(self.report(input, scoring)?.as_bytes())?))
    }

    /// A piece of HTML for a notebook: how good the model's first target is expected to be, and the effects of its main columns.
    pub fn overview(&self, scoring: &Scoring) -> Result<String> {
        let effects = self.effects(None, PANELS_IN_A_NOTEBOOK, false, &scoring.resources.start_workers()?)?;
        let subject = Subject { model: self, scored: None, effects };
        let panels =
            subject.panels(0).map(|of| of.importance().into_iter().chain(of.cards(PANELS_IN_A_NOTEBOOK)).collect());
        // The last two classes keep MathJax from setting a name with dollar signs as a formula.
        Ok(format!(
            "<div class='ridge-stream notebook tex2jax_ignore mathjax_ignore'><style>{STYLE}</style><h3>{}</h3>{}{}\
             <p>Effects are averaged over the model's summaries of its columns. {}</p></div>",
            subject.title(),
            headline::headline(self, 0, None),
            cards(panels.unwrap_or_default()),
            making::description(self),
        ))
    }
}
