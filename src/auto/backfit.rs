//! An additive model of the sample, fitted by backfitting: each term in turn is fitted to what the others leave.
//!
//! Eight such models are fitted side by side, each without one fold of the rows. So every row has a residual from a model
//! that never saw it, and a term's penalty and its worth are judged by those.

use super::band::{Band, ByFold};
use super::features::{Features, ResidualSums, folds};
use super::sample::Sample;

/// The lambdas that a term can have are the powers of this.
const LAMBDA_STEP: f64 = 3.0;
const LAMBDA_POWERS: std::ops::RangeInclusive<i32> = -4..=12;
const FIRST_POWER: i32 = 2;
/// A smooth term's level is penalised by this much, which only keeps its matrix definite.
const LEVEL_PENALTY: f64 = 1e-6;

/// One term of the model.
pub struct TermFit {
    features: Features,
    /// Whether the penalty is on the steps between neighbouring features, as for a curve that stands alone.
    is_smooth: bool,
    /// ΦᵀWΦ over each fold, and over all rows but those.
    held_out: Band,
    training: Band,
    power: i32,
    coefficients: Vec<ByFold>,
}

/// A term's coefficients at one lambda.
pub struct Refit {
    power: i32,
    coefficients: Vec<ByFold>,
    /// By how much the term lowers the weighted sum of the squared held-out residuals.
    pub gain: f64,
}

impl TermFit {
    pub fn new(features: Features, is_smooth: bool, weights: &[f64]) -> Self {
        let held_out = features.gram(weights);
        let coefficients = vec![ByFold::default(); features.count()];
        Self { features, is_smooth, training: held_out.of_other_folds(), held_out, power: FIRST_POWER, coefficients }
    }

    fn fit_at(&self, power: i32, projection: &ResidualSums) -> Refit {
        let lambda = LAMBDA_STEP.powi(power);
        let mut matrix = self.training.clone();
        let knots = if let (Features::Cells(cells), true) = (&self.features, self.is_smooth) { cells.count } else { 0 };
        let mut add = |row: usize, column: usize, penalty: f64| {
            matrix.at(row, column).0.iter_mut().for_each(|entry| *entry += penalty)
        };
        for feature in 0..self.features.count() {
            add(feature, feature, if feature < knots { LEVEL_PENALTY } else { lambda });
            if (1..knots).contains(&feature) {
                add(feature, feature, lambda);
                add(feature - 1, feature - 1, lambda);
                add(feature, feature - 1, -lambda);
            }
        }
        matrix.factor();
        let coefficients = matrix.solve(&projection.training);
        // With b and G those of the held-out rows, the gain is uᵀ(2b − Gu).
        let mut loss = Vec::from_iter(projection.held_out.iter().map(|sum| sum.scaled(-2.0)));
        self.held_out.multiply_into(&coefficients, &mut loss);
        let gain = -coefficients.iter().zip(&loss).map(|(coefficient, loss)| coefficient.dot(loss)).sum::<f64>();
        Refit { power, coefficients, gain }
    }

    /// The best fit to what the other terms leave. It walks from its last lambda for as long as that helps.
    pub fn refit(&self, model: &Residuals) -> Refit {
        let mut projection = self.features.project(model.weights, &model.residuals);
        self.training.multiply_into(&self.coefficients, &mut projection.training);
        self.held_out.multiply_into(&self.coefficients, &mut projection.held_out);
        let mut best = self.fit_at(self.power, &projection);
        for step in [1, -1] {
            while LAMBDA_POWERS.contains(&(best.power + step)) {
                let next = self.fit_at(best.power + step, &projection);
                if next.gain.partial_cmp(&best.gain).is_none_or(|order| order.is_le()) {
                    break;
                }
                best = next;
            }
            if best.power != self.power {
                break;
            }
        }
        best
    }

    pub fn apply(&mut self, refit: Refit, model: &mut Residuals) {
        let changes =
            refit.coefficients.iter().zip(&self.coefficients).map(|(new, old)| new.zip(old, |new, old| new - old));
        self.features.subtract(&Vec::from_iter(changes), &mut model.residuals);
        self.coefficients = refit.coefficients;
        self.power = refit.power;
    }

    /// One column of a term of numbers, and its coefficient.
    pub fn line(&self, number: usize) -> (&[f64], ByFold) {
        let Features::Numbers(columns) = &self.features else { unreachable!("only numbers have lines") };
        (&columns[number], self.coefficients[number])
    }

    /// Takes the term out of the model.
    pub fn remove(mut self, model: &mut Residuals) {
        let coefficients = vec![ByFold::default(); self.features.count()];
        self.apply(Refit { power: self.power, coefficients, gain: 0.0 }, model);
    }
}

/// What each of the eight models leaves of each row's target.
pub struct Residuals<'a> {
    pub weights: &'a [f64],
    residuals: Vec<ByFold>,
}

impl<'a> Residuals<'a> {
    /// Those of models with no terms.
    pub fn new(sample: &'a Sample) -> Self {
        let residuals = standardised(&sample.target).into_iter().map(|target| ByFold::from_fn(|_| target)).collect();
        Self { weights: &sample.weights, residuals }
    }

    /// Each row's residual in the model that did not see it.
    pub fn held_out(&self) -> Vec<f64> {
        let of_fold = |(fold, rows): (usize, std::ops::Range<usize>)| {
            self.residuals[rows].iter().map(move |residual| residual.0[fold])
        };
        folds(self.residuals.len()).flat_map(of_fold).collect()
    }
}

/// Values with a mean of 0 and a spread of 1. A missing one is 0.
pub fn standardised(values: &[f64]) -> Vec<f64> {
    let present = || values.iter().filter(|value| !value.is_nan());
    let count = present().count() as f64;
    let mean = present().sum::<f64>() / count;
    let spread = (present().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    let scores = values.iter().map(|value| (value - mean) / spread);
    scores.map(|score| if score.is_finite() { score } else { 0.0 }).collect()
}
