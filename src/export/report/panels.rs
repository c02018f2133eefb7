//! What drives the predictions: how much each column matters, and a panel for each with its partial dependence.

use super::axis::{Axis, axis_of};
use super::bars::{Bar, Bars};
use super::chart::{Chart, Point};
use super::heat::of_classes;
use super::html::{amount, card, cards, escape, key, name, rough_percent};
use super::tables::rare_levels;
use crate::model::{BandKind, Basis, CoefficientTable, ColumnEffect, Curve, Dependence, Effects, Model, Points};
use crate::runtime::words::{count, counted, listed, number};
use crate::settings::{Link, Loss};
use crate::terms::{Role, TermId};

/// The most bars of importance, and of a text's words or a list's elements.
const MOST_BARS: usize = 12;

/// The effects on one target, or on the classes.
pub struct Panels<'a> {
    model: &'a Model,
    pub effects: &'a Effects,
    /// The places among the effects' outputs of those that it shows.
    pub outputs: std::ops::Range<usize>,
}

/// The places of the least and the greatest of some values.
fn extremes(values: &[f64]) -> [usize; 2] {
    let by_value = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]);
    [(0..values.len()).min_by(by_value), (0..values.len()).max_by(by_value)].map(|place| place.unwrap_or(0))
}

impl<'a> Panels<'a> {
    pub fn new(model: &'a Model, effects: &'a Effects, target: usize) -> Self {
        Self {
            model,
            effects,
            outputs: if model.label().is_some() { 0..effects.outputs.len() } else { target..target + 1 },
        }
    }

    /// What its first output is, in a few words.
    pub fn quantity(&self) -> String {
        let target = &self.model.targets[self.effects.outputs[self.outputs.start]].name;
        match (self.model.label(), self.model.loss()) {
            (None, Loss::Logistic) => format!("probability of {target}"),
            (None, _) => format!("predicted {target}"),
            (Some(label), Loss::Logistic) => format!("probability that {} is {target}", label.name),
            (Some(_), _) => format!("score of {target}"),
        }
    }

    /// The same for all its outputs.
    fn quantities(&self) -> String {
        match (self.outputs.len(), self.model.loss()) {
            (1, _) => self.quantity(),
            (_, Loss::Logistic) => "probability of each class".into(),
            _ => "score of each class".into(),
        }
    }

    /// What makes an axis of its outputs.
    pub fn axis(&self) -> fn(Vec<f64>) -> Axis {
        if self.model.loss() == Loss::Logistic { Axis::percent } else { Axis::linear }
    }

    /// Each column that matters with its importance, from the greatest down.
    fn ranked(&self) -> Vec<(&'a ColumnEffect, f64)> {
        let importance = |column: &ColumnEffect| {
            column.importance[self.outputs.clone()].iter().sum::<f64>() / self.outputs.len() as f64
        };
        let mut columns = Vec::from_iter(self.effects.columns.iter().map(|column| (column, importance(column))));
        columns.retain(|&(_, importance)| importance > 0.0);
        columns.sort_by(|a, b| b.1.total_cmp(&a.1));
        columns
    }

    /// The card of how much each column matters, unless none does.
    pub fn importance(&self) -> Option<String> {
        let bar = |(column, value): (&ColumnEffect, f64)| Bar { name: column.name.clone(), value, ..Bar::default() };
        let bars = Vec::from_iter(self.ranked().into_iter().take(MOST_BARS).map(bar));
        let (all, shown) = (self.model.columns().count(), bars.len());
        let which = if shown == MOST_BARS && all > shown {
            format!(" These are the first {shown} of {}.", counted(all as u64, "column"))
        } else {
            String::new()
        };
        let caption = format!(
            "How far the {} moves, on average, when a row takes another row's value of the column.{which}",
            name(&self.quantities())
        );
        let chart = Bars { axis: self.axis(), ..Bars::plain(bars) }.draw("the importance of each column");
        (shown > 0).then(|| card("What drives the predictions", &caption, &chart))
    }

    /// What one more of a column does, if that is the same everywhere.
    fn slope(&self, column: &str) -> Option<String> {
        let (model, number_of_target) = (self.model, self.effects.outputs[self.outputs.start]);
        let (id, _) = model.terms.each_column().find(|(_, of)| of.name == column && of.role == Role::Number)?;
        let mut terms = model.terms.each_term().filter(|(_, term)| term.columns().any(|of| of == id));
        let (term, _) =
            terms.next().filter(|(_, term)| term.is_plain() && model.groups.is_none() && self.outputs.len() == 1)?;
        if terms.next().is_some() || model.transform().is_some() || model.response.counts_wrong_labels() {
            return None;
        }
        let (target, feature) =
            (&model.targets[number_of_target], model.features_by_term(&model.layout())[term.index()].1.start);
        let (verb, shown): (_, fn(f64) -> String) = match model.loss().link() {
            Link::Identity => ("adds", number),
            Link::Log => ("multiplies it by", |slope| number(slope.exp())),
            Link::Logit => ("multiplies the odds by", |slope| number(slope.exp())),
        };
        let slope = shown(target.coefficients[feature]);
        let row = CoefficientTable::new(model, model, target).map(|table| table.row(feature));
        let interval = row
            .and_then(|row| row.lower.zip(row.upper))
            .map(|(low, high)| format!(" (95% interval: {} to {})", shown(low), shown(high)));
        // A step of 1 in a column of large numbers may change too little to show.
        (slope != "1" || verb == "adds")
            .then(|| format!(" Each 1 more {verb} {slope}{}.", interval.unwrap_or_default()))
    }

    /// What a curve shows, in a sentence.
    fn sentence(&self, part: &Dependence, curve: &Curve) -> String {
        let [least, greatest] = extremes(&curve.values);
        let [low, high] = [least, greatest].map(|place| self.axis()(Vec::new()).label(curve.values[place]));
        match (&part.points, axis_of(&part.points)) {
            _ if low == high => "It makes next to no difference.".to_owned(),
            (_, Some((axis, xs))) => {
                let [at_low, at_high] = [least, greatest].map(|place| axis.label(xs[place]));
                format!("The lowest is {low}, at {at_low}. The highest is {high}, at {at_high}.")
            }
            (Points::Levels(levels), _) => format!(
                "The lowest is {low}, for {}. The highest is {high}, for {}.",
                name(&levels[least]),
                name(&levels[greatest])
            ),
            _ => unreachable!("only levels have no axis"),
        }
    }

    fn lines(&self, part: &Dependence, curves: &[Curve], (axis, xs): (Axis, &[f64])) -> String {
        let ends =
            curves.iter().flat_map(|curve| curve.values.iter().chain(curve.bounds.as_flattened()).chain([&curve.mean]));
        let mut chart = Chart::new(axis, &part.name, self.axis()(ends.copied().collect()), &self.quantities());
        chart.histogram(xs[0]..xs[xs.len() - 1], &part.shares);
        if let [curve] = curves {
            chart.band(xs, &curve.bounds);
            chart.line([xs[0], xs[xs.len() - 1]].map(|x| Point { x, y: curve.mean }), "ideal");
        }
        for (curve, colour) in curves.iter().zip(0..) {
            let class = if curves.len() > 1 { format!("c{colour}") } else { String::new() };
            chart.line(xs.iter().zip(&curve.values).map(|(&x, &y)| Point { x, y }), &class);
        }
        let key = if curves.len() > 1 { key(curves.iter().map(|curve| &curve.name)) } else { String::new() };
        chart.finish(&format!("the effect of {}", part.name)) + &key
    }

    fn bars(&self, part: &Dependence, curve: &Curve, levels: &[String]) -> String {
        let bar = |(place, level): (usize, &String)| Bar {
            name: level.clone(),
            value: curve.values[place],
            bounds: curve.bounds.get(place).copied(),
            note: if part.shares[place] < 1e-3 {
                "<0.1%".into()
            } else {
                rough_percent((part.shares[place] * 1e3).round() / 1e3)
            },
        };
        let bars = levels.iter().enumerate().map(bar).collect();
        Bars { bars, origin: (curve.mean, "average"), notes: "rows", axis: self.axis() }
            .draw(&format!("the effect of {}", part.name))
    }

    /// A sentence, and a picture.
    fn part(&self, part: &Dependence) -> (String, String) {
        let curves = &part.curves[self.outputs.clone()];
        let mut sentence = if let [curve] = curves { self.sentence(part, curve) } else { String::new() };
        let picture = match (&part.points, axis_of(&part.points)) {
            (Points::Levels(levels), _) => {
                if part.levels_left_out > 0 {
                    let all = count((levels.len() + part.levels_left_out) as u64);
                    sentence = format!(
                        "Of its {all} levels, only {} with the most rows are compared. {sentence}",
                        levels.len()
                    );
                }
                match curves {
                    [curve] => self.bars(part, curve, levels),
                    _ => of_classes(self.axis()(Vec::new()), part, curves),
                }
            }
            (_, axis) => self.lines(part, curves, axis.expect("only levels have no axis")),
        };
        if !part.moves_with.is_empty() {
            let others = listed(part.moves_with.iter().map(|other| name(other)), 3);
            sentence +=
                &format!(" In real rows it moves closely with {others}, so this is only a part of what goes with it.");
        }
        (sentence, picture)
    }

    /// The words of a text, or the elements of a list, that move the prediction most.
    fn elements(&self, column: &str) -> Option<String> {
        let (model, target) = (self.model, &self.model.targets[self.effects.outputs[self.outputs.start]]);
        let is_its = |(term, _): &(TermId, _)| {
            model.terms[*term]
                .only_factor()
                .is_some_and(|of| of.has_elements() && model.terms[of.column()].name == column)
        };
        let (_, features) = model.features_by_term(&model.layout()).into_iter().find(is_its)?;
        let is_rare = rare_levels(model);
        let leading =
            target.insight.features.iter().map(|of| of.feature).filter(|&at| features.contains(&at) && !is_rare(at));
        let bar = |feature: usize| {
            let name =
                model.features[feature].rsplit_once('[').map_or("", |(_, element)| element.trim_end_matches(']'));
            Bar { name: name.to_owned(), value: target.coefficients[feature], ..Bar::default() }
        };
        let bars = Vec::from_iter(leading.take(MOST_BARS).map(bar));
        let scale = model.response.scale_name().map(|scale| format!(", on the {scale} scale")).unwrap_or_default();
        let whose = model.label().map(|_| format!(" for the class {}", name(&target.name))).unwrap_or_default();
        let caption =
            format!("The words or elements that matter most{whose}, with what each 1 more of them adds{scale}.");
        (!bars.is_empty())
            .then(|| card(&name(column), &caption, &Bars::plain(bars).draw(&format!("the effect of {column}"))))
    }

    fn panel(&self, column: &ColumnEffect) -> Option<String> {
        match &column.parts[..] {
            [] => self.elements(&column.name),
            [part] => {
                let (sentence, picture) = self.part(part);
                Some(card(&name(&part.name), &(sentence + &self.slope(&column.name).unwrap_or_default()), &picture))
            }
            parts => {
                let of_part = |part: &Dependence| {
                    let (sentence, picture) = self.part(part);
                    let title = if part.name == column.name { "The trend".to_owned() } else { name(&part.name) };
                    format!("<div><h4>{title}</h4><p>{sentence}</p>{picture}</div>")
                };
                let parts = cards(parts.iter().map(of_part).collect());
                Some(format!("<section class='across'><h3>{}</h3>{parts}</section>", name(&column.name)))
            }
        }
    }

    /// The panels of the most important columns.
    pub fn cards(&self, most: usize) -> Vec<String> {
        self.ranked().into_iter().filter_map(|(column, _)| self.panel(column)).take(most).collect()
    }

    /// Those, under what says how to read them.
    pub fn section(&self, most: usize) -> String {
        let panels = self.cards(most);
        if panels.is_empty() {
            return String::new();
        }
        let rows = match self.effects.basis {
            Basis::Rows { used, given } if used == given => format!("the {}", counted(given, "given row")),
            Basis::Rows { used, given } => {
                format!("{} of the {}, drawn at random", amount(used as f64), counted(given, "given row"))
            }
            Basis::Summaries => "rows that are made up from the model's summaries of each column".into(),
        };
        let is_unweighted = self.model.weight.is_some() && self.effects.basis != Basis::Summaries;
        let rows = rows + if is_unweighted { ", each counted once whatever its weight" } else { "" };
        let curves =
            self.effects.columns.iter().flat_map(|column| &column.parts).map(|part| &part.curves[self.outputs.start]);
        let kinds = Vec::from_iter(curves.filter(|curve| !curve.bounds.is_empty()).map(|curve| curve.band));
        let of_errors = CoefficientTable::new(
            self.model,
            self.model,
            &self.model.targets[self.effects.outputs[self.outputs.start]],
        );
        let band = match (kinds.contains(&BandKind::Rough), of_errors) {
            _ if kinds.is_empty() => String::new(),
            (is_rough, Some(errors)) if kinds.iter().any(|&kind| kind != BandKind::Rough) => {
                let others = if is_rough { ", but are rough for curves, crosses and levels" } else { "" };
                format!(
                    " Bands and whiskers are 95% intervals, by standard errors {}{others}.",
                    escape(&errors.description())
                )
            }
            _ => " Bands and whiskers are rough 95% intervals.".into(),
        };
        format!(
            "<h2>What each column does</h2><p>Each panel shows the mean {} if every row had that value in the column, and kept its \
             others (the partial dependence). It is averaged over {rows}. Dashes mark the average prediction, and grey bars where the rows \
             lie.{band} These are the model's associations, which need not be causes.</p>{}",
            name(&self.quantities()),
            cards(panels)
        )
    }
}
