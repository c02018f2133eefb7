//! How uncertain a partial dependence is. On the scale of the linear predictor, a point differs from the mean prediction by dᵀθ,
//! where d is the change in the rows' mean features. Its variance is that of dᵀθ, plus that of the mean prediction.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::averaging::{Averager, Change, Scored, link_of};
use super::variables::Variable;
use crate::model::{Model, Target, quantile};
use crate::runtime::error::Result;
use crate::settings::Loss;
use crate::terms::TermId;

/// The rows whose mean features are taken.
const ROWS: usize = 1024;
const LEVEL: f64 = 0.95;

/// Where a band's width comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BandKind {
    /// The covariance of `--posterior`.
    Posterior,
    /// The standard error of a straight line's slope.
    StandardErrors,
    /// The rows that each feature rests on, as if all other coefficients were known.
    Rough,
}

/// The rows that have a feature, and the sums of its values and their squares.
type FeatureSums = [f64; 3];

/// Of some rows under one setting: the sums of each feature by its place, and of each output's slope.
#[derive(Default, Clone)]
struct Sums {
    features: BTreeMap<usize, FeatureSums>,
    slopes: Vec<f64>,
}

impl Sums {
    fn add(&mut self, place: usize, more: FeatureSums) {
        self.features.entry(place).or_default().iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }

    fn add_rows(&mut self, averager: &Averager, terms: &[TermId], Scored { tile, codes, linear, .. }: Scored) {
        let (predictor, layout) = (&averager.predictor, &averager.predictor.encoding.layout);
        for &term in terms.iter().filter(|&&term| !layout.terms[term].is_offset()) {
            for feature in layout.numbers_of(term).take_while(|&feature| feature < layout.shape.dense) {
                let values = &tile.numbers.column(feature)[..tile.rows];
                let sums = [tile.rows as f64, values.iter().sum(), values.iter().map(|value| value * value).sum()];
                self.add(predictor.linear.features.places[feature] as usize, sums);
            }
            for category in layout.categories_of(term) {
                for (row, &code) in tile.codes[category.0].iter().enumerate() {
                    let (Some(place), value) = (codes.feature(category.0, code), tile.value(category.0, row)) else {
                        continue;
                    };
                    self.add(place, [1.0, value, value * value]);
                }
            }
        }
        let (link, transform) = (link_of(predictor.model), predictor.model.transform());
        let slope = |&linear: &f64| transform.map_or(link.inverse_slope(linear), |of| of.inverse_slope(linear));
        self.slopes.resize(linear.ncols(), 0.0);
        for (k, sum) in self.slopes.iter_mut().enumerate() {
            *sum += linear.col_as_slice(k).iter().map(slope).sum::<f64>();
        }
    }
}

/// The standard error that one typical row has, on the scale of the linear predictor.
fn error_of_one_row(model: &Model, number: usize) -> f64 {
    let (target, loss) = (&model.targets[number], model.loss());
    let of_groups =
        model.groups().iter().map(|group| group.rows as f64 * group.targets[number].expected_rmse().powi(2));
    let rows: u64 = model.groups().iter().map(|group| group.rows).sum();
    let root_deviance = if rows > 0 { (of_groups.sum::<f64>() / rows as f64).sqrt() } else { target.expected_rmse() };
    let slope = loss.link().inverse_slope(target.insight.baseline_intercept()).max(f64::MIN_POSITIVE);
    match (loss, loss.power()) {
        (Loss::Logistic, _) => slope.sqrt().recip(),
        (_, Some(power)) => {
            let slope = loss.link().inverse_slope(target.insight.mean).max(f64::MIN_POSITIVE);
            root_deviance * slope.powf(power / 2.0 - 1.0)
        }
        // A quantile's error is √(q(1 − q))/f. Normal noise has the density f = φ/σ there, and the deviance 2σφ.
        (Loss::Quantile(level), _) => {
            let density = Normal::standard().pdf(Normal::standard().inverse_cdf(level));
            (level * (1.0 - level)).sqrt() * root_deviance.powi(2) / (2.0 * density * density)
        }
        _ => root_deviance,
    }
}

/// What the rough variance of a coefficient is made of.
struct Support {
    /// The sum of squares that it rests on.
    squares: f64,
    /// The mean of a slope's number, where the slope is not tied to its level's own effect. It is 0 for a level.
    centre: f64,
    /// The features of its term.
    term: Range<usize>,
}

/// By how much the mean of a feature changes under a setting: as it is, and about its [`Support::centre`].
struct Step {
    place: usize,
    change: f64,
    centred: f64,
}

/// The variances of one target's contrasts.
struct Contrasts<'a> {
    target: &'a Target,
    kind: BandKind,
    /// The rough variance of each coefficient that may change.
    rough: BTreeMap<usize, f64>,
}

impl<'a> Contrasts<'a> {
    /// A coefficient with few rows is held by its penalty. So it is taken to vary no more than those of its term do among themselves.
    fn new(target: &'a Target, kind: BandKind, noise: f64, supports: &BTreeMap<usize, Support>) -> Self {
        let mut of_terms = BTreeMap::new();
        let mut variance = |Support { squares, term, .. }: &Support| {
            let mean_square =
                || target.coefficients[term.clone()].iter().map(|of| of * of).sum::<f64>() / term.len() as f64;
            match term.len() {
                ..=2 => Some(noise / squares).filter(|variance| variance.is_finite()).unwrap_or(0.0),
                _ => of_terms.entry(term.start).or_insert_with(mean_square).min(noise / squares),
            }
        };
        Self { target, kind, rough: supports.iter().map(|(&place, support)| (place, variance(support))).collect() }
    }

    /// The variance of the sum of some coefficients, each times its change, and whether any part of that is only rough.
    fn variance(&self, steps: &[Step]) -> (f64, bool) {
        let intervals = self.target.intervals.as_ref().filter(|_| self.kind == BandKind::Posterior);
        let (mut variance, mut is_rough) = (0.0, false);
        if let Some(intervals) = intervals {
            for (number, row) in intervals.rows.iter().enumerate() {
                let sum: f64 = steps.iter().map(|step| row[step.place] * step.change).sum();
                variance += (sum * intervals.row_scales.get(number).unwrap_or(&1.0)).powi(2);
            }
        }
        for &Step { place, change, centred } in steps {
            let is_eliminated = |levels: &crate::solve::variance::ManyLevels| levels.numbers[place].is_some();
            let error = self.target.std_errors.as_ref().map(|errors| errors[place]).filter(|error| error.is_finite());
            match (self.kind, error) {
                (BandKind::Posterior, _) if !intervals.and_then(|of| of.levels.as_ref()).is_some_and(is_eliminated) => {
                }
                (BandKind::StandardErrors, Some(error)) => {
                    variance += (change * error).powi(2);
                    is_rough |= steps.len() > 1;
                }
                _ => {
                    variance += centred * centred * self.rough[&place];
                    is_rough = true;
                }
            }
        }
        (variance, is_rough)
    }
}

/// That of each feature that some rows have as they are, or under any setting.
fn supports(model: &Model, sums: &[Sums], rows: usize) -> BTreeMap<usize, Support> {
    let terms = model.terms_with_rows(&model.layout());
    let support = |(&place, under_a_setting): (&usize, &FeatureSums)| {
        let (term, features, level_rows) = &terms[terms.partition_point(|(_, features, _)| features.end <= place)];
        let as_they_are = sums[0].features.get(&place);
        let &[count, sum, squares] = as_they_are.unwrap_or(under_a_setting);
        let in_training = level_rows.get(place - features.start).map(|&rows| rows as f64);
        // A slope is learnt from how its number varies.
        let is_slope = in_training.is_none() || model.terms[*term].expressions().next().is_some();
        let centre = if is_slope { sum / count } else { 0.0 };
        let estimated = model.rows as f64 * as_they_are.map_or(0.0, |_| count) / rows as f64;
        let squares = (squares / count - centre * centre).max(0.0) * in_training.unwrap_or(estimated);
        (place, Support { squares, centre, term: features.clone() })
    };
    sums.iter().flat_map(|sums| &sums.features).map(support).collect()
}

/// For each output, the half-width of the band under each of some settings of a variable, and its kind. The probabilities of
/// more than two classes have none.
pub(super) fn margins(
    averager: &Averager,
    variable: &Variable,
    settings: &[Vec<Change>],
) -> Result<Vec<(Vec<f64>, BandKind)>> {
    let model = averager.predictor.model;
    if model.response.has_class_probabilities() && model.targets.len() > 2 {
        return Ok(Vec::new());
    }
    let (rows, settings) = (ROWS.min(averager.table.rows), [&[vec![Change::Keep]], settings].concat());
    // A group's fit rests on its own rows, whichever features they have.
    let terms = if variable.is_of_groups { &[] } else { &variable.terms[..] };
    let mut sums = vec![Sums::default(); settings.len()];
    let add = |sums: &mut Vec<Sums>, scored: Scored| {
        sums.resize_with(settings.len(), Sums::default);
        sums[scored.setting].add_rows(averager, terms, scored);
    };
    for stripe in averager.run(&[variable], &settings, rows, add)? {
        for (ours, theirs) in sums.iter_mut().zip(stripe) {
            theirs.features.into_iter().for_each(|(place, more)| ours.add(place, more));
            ours.slopes.resize(theirs.slopes.len(), 0.0);
            ours.slopes.iter_mut().zip(theirs.slopes).for_each(|(sum, more)| *sum += more);
        }
    }
    let supports = &supports(model, &sums, rows);
    let steps_of = |setting: &Sums| {
        let step = |(&place, support): (&usize, &Support)| {
            let [after, before] = [setting, &sums[0]].map(|of| of.features.get(&place).copied().unwrap_or_default());
            let [count, change] = [0, 1].map(|sum| (after[sum] - before[sum]) / rows as f64);
            Step { place, change, centred: change - count * support.centre }
        };
        Vec::from_iter(supports.iter().map(step).filter(|step| step.change != 0.0))
    };
    let steps = Vec::from_iter(sums[1..].iter().map(steps_of));
    // The coefficients of a cross and of its columns are too closely tied for their errors to be taken one by one.
    let is_crossed = terms.iter().any(|&term| model.terms[term].columns().count() > 1);
    let rows_behind =
        |setting: &[Change]| match (setting, model.group_columns().position(|name| name == variable.column)) {
            (&[Change::Set(&[code])], Some(place)) if variable.is_of_groups => {
                let name = &*averager.table.names[variable.slots[0]][code as usize];
                model
                    .groups()
                    .iter()
                    .filter(|group| group.values[place] == name)
                    .map(|group| group.rows)
                    .sum::<u64>()
                    .max(1)
            }
            _ => model.rows,
        };
    let of_output = |(k, &number): (usize, &usize)| {
        let target = &model.targets[number];
        let mut kind = match (&target.inference, &target.intervals) {
            _ if model.groups.is_some() => BandKind::Rough,
            (Some(_), _) if is_crossed => BandKind::Rough,
            (Some(_), _) => BandKind::StandardErrors,
            (None, Some(_)) => BandKind::Posterior,
            (None, None) => BandKind::Rough,
        };
        let noise = error_of_one_row(model, number).powi(2);
        let contrasts = Contrasts::new(target, kind, noise, supports);
        let (freedom, of_mean) = match (kind, &target.intervals, &target.inference) {
            (BandKind::Posterior, Some(intervals), _) => (intervals.freedom, Some(intervals.centre_variance)),
            (BandKind::StandardErrors, _, Some(inference)) => (inference.freedom.max(1.0), None),
            _ => (model.rows.max(2) as f64, None),
        };
        let mut margins = Vec::new();
        for ((steps, sums), setting) in steps.iter().zip(&sums[1..]).zip(&settings[1..]) {
            let (variance, is_rough) = contrasts.variance(steps);
            let of_mean = of_mean.unwrap_or(noise / rows_behind(setting) as f64);
            margins.push(quantile(LEVEL, freedom) * (variance + of_mean).sqrt() * sums.slopes[k] / rows as f64);
            kind = if is_rough { BandKind::Rough } else { kind };
        }
        (margins, kind)
    };
    Ok(averager.outputs.iter().enumerate().map(of_output).collect())
}
