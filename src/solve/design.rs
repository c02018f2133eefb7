//! What every solver knows of the features and of the rows.
//!
//! The objective is Σw(y − b − θᵀφ)² + λΣfⱼ(sⱼθⱼ)² + λ₁Σfⱼ|sⱼθⱼ|. The scale sⱼ is a feature's spread if it is standardised, and
//! otherwise 1. The factor fⱼ is its share of the penalty. Where that is positive, the solvers need only the penalty
//! scale sⱼ√fⱼ. Under `by-term`, λ too depends on the feature.

use std::ops::{Range, RangeInclusive};

use super::effects::Effects;
use crate::kernel::Real;
use crate::moments::{Indicator, IndicatorSet, Sums, Variable};
use crate::runtime::error::{Error, Result};
use crate::settings::{Frozen, Goal, Interval};
use crate::tally::PartialCell;
use crate::tile::{Shape, power_of_two};

/// Outside these spreads, squaring a column would overflow or lose all its digits.
const SPREADS: RangeInclusive<f64> = 1e-140..=1e140;

/// A level, as a feature.
#[derive(Debug, Clone, Copy)]
pub struct Level {
    pub indicator: Indicator,
    /// Whether it is 1 in every row.
    pub is_everywhere: bool,
    /// Whether it has other values than 0 and 1.
    pub has_values: bool,
    /// Whether it is crossed with a number.
    pub has_numbers: bool,
}

/// A cross of a formula that has numbers in it.
#[derive(Clone)]
pub struct Cross {
    /// The dense columns of those.
    pub numbers: Vec<usize>,
    pub has_cells: bool,
}

/// Two terms of the same levels, of which the upper is crossed with more: `town` and `town:year`, or `town:year` and
/// `town:I(year^2)`.
pub struct Nesting {
    pub lower: IndicatorSet,
    pub upper: IndicatorSet,
    /// For each level, its feature in the lower term and in the upper.
    pub cells: Vec<(usize, usize)>,
}

/// What one column adds to the prediction: all its terms together.
#[derive(Clone, Default)]
pub struct ColumnEffect {
    pub features: Vec<u32>,
    pub margins: Vec<Margin>,
}

/// The part of a cross that is there when its number is at its mean. In `town:year` that is most of it, and is the town's doing.
#[derive(Clone)]
pub struct Margin {
    /// The dense features of the column's numbers in the cross.
    pub numbers: Vec<usize>,
    /// Each feature of the term that lacks those, with that of the cross.
    pub cells: Vec<(usize, usize)>,
}

impl ColumnEffect {
    /// It as a sum of features, each with its multiple. A feature may come twice.
    pub(super) fn multiples(&self, theta: impl Fn(usize) -> f64, mean: impl Fn(usize) -> f64) -> Vec<(usize, f64)> {
        let mut multiples = Vec::from_iter(self.features.iter().map(|&j| (j as usize, theta(j as usize))));
        for Margin { numbers, cells } in &self.margins {
            let at_means: f64 = numbers.iter().map(|&number| mean(number)).product();
            multiples.extend(cells.iter().map(|&(margin, cross)| (margin, -at_means * theta(cross))));
        }
        multiples
    }
}

/// The features, in the solvers' order: the dense ones, the sparse ones, and then the levels.
#[derive(Clone)]
pub struct Design<'a> {
    pub shape: Shape,
    pub levels: Vec<Level>,
    pub crosses: Vec<Cross>,
    pub effects: Effects,
    /// Under `by-term`, the nestings of each upper term in turn. A term comes after those that are nested in it.
    pub nestings: &'a [Nesting],
    /// The levels that are to be added to others.
    pub partial_cells: Vec<PartialCell>,
    /// Whether each dense feature is standardised.
    pub standardised: Vec<bool>,
    /// The features that count the words of each text.
    pub words: Vec<Range<usize>>,
    /// Those of each kernel.
    pub kernels: Vec<Range<usize>>,
    /// Each feature's factor f. Empty if all are 1. Only elimination and the lasso are given a factor of 0, or bounds.
    /// That of a cell which holds a number includes its s².
    pub penalty_factors: Vec<f64>,
    /// For the lasso, each feature's f without that s². Empty if all are 1.
    pub l1_factors: Vec<f64>,
    /// The bounds on each feature's coefficient. Empty if there are none.
    pub bounds: Vec<Interval>,
    /// Under `by-term`, the number of the lambda that each of the components below has. Empty if all have one.
    pub lambda_numbers: Vec<u32>,
    /// For each of those lambdas, how many rows count as one in its evidence. Empty if all are 1.
    pub design_effects: Vec<f64>,
    /// Whether those lambdas need only be good enough to predict with, as those of curves and crosses do.
    pub is_rough: bool,
    /// The component of the prediction that each feature is reported in: a column, a list or a cross. One that takes no
    /// part, such as that of a column with no values, has none.
    pub components: Vec<Option<u32>>,
    pub component_count: usize,
    /// What the summary weighs, unless each component is a column.
    pub columns: &'a [ColumnEffect],
    /// Under `--half-life`, the newest row's time and the half-life.
    pub decay: Option<(f64, f64)>,
    /// For a working model, the scales and the fills, which are not those of its own weights.
    pub frozen: Option<&'a Frozen>,
    /// Names a dense feature or a target, by its column in a tile.
    pub name: &'a (dyn Fn(usize) -> String + Sync),
}

/// The factor that turns weights stored with `exponent` into those of the objective, in which the newest row has 1.
pub fn weight_factor(decay: Option<(f64, f64)>, exponent: i64) -> f64 {
    let Some((newest, half_life)) = decay else { return 1.0 };
    power_of_two((exponent as f64).mul_add(half_life, -newest) / half_life)
}

/// A variable's root mean square about its centre, which is its mean, or 0 without an intercept.
pub(super) fn spread<R: Real>(sums: &Sums<R>, variable: Variable, goal: &Goal) -> f64 {
    let variance = sums.comoment(variable, variable).to_f64() / sums.weight.to_f64();
    let offset = if goal.intercept { 0.0 } else { sums.mean(variable).high };
    (variance + offset.powi(2)).sqrt()
}

impl Design<'_> {
    pub(super) fn features(&self) -> usize {
        self.components.len()
    }

    /// The level that a feature is, if it is one.
    pub(super) fn level(&self, feature: usize) -> Option<Level> {
        feature.checked_sub(self.shape.first_indicator()).map(|place| self.levels[place])
    }

    /// Whether a feature is a number, or is crossed with one. Rounding can then make it seem to depend on others.
    pub(super) fn has_numbers(&self, feature: usize) -> bool {
        self.level(feature).is_none_or(|level| level.has_numbers)
    }

    /// A feature in the moments, which have no sparse ones.
    pub(super) fn variable(&self, feature: usize) -> Variable {
        self.level(feature).map_or(Variable::Dense(feature), |level| Variable::Indicator(level.indicator))
    }

    pub(super) fn target_variable(&self, target: usize) -> Variable {
        Variable::Dense(self.shape.dense + target)
    }

    pub(super) fn is_standardised(&self, feature: usize) -> bool {
        self.standardised.get(feature) == Some(&true)
    }

    pub(super) fn is_bounded(&self, feature: usize) -> bool {
        self.bounds.get(feature).is_some_and(|&bounds| bounds != Interval::ALL)
    }

    /// The spread by which a feature is standardised, if it has this one in the sums.
    fn scale_spread(&self, feature: usize, spread: f64) -> f64 {
        self.frozen.and_then(|frozen| frozen.scales.get(feature)).copied().unwrap_or(spread)
    }

    /// What fills the gaps of the dense features, unless their means do.
    pub(super) fn fills(&self) -> Option<&[f64]> {
        self.frozen.map(|frozen| &frozen.fills[..])
    }

    /// s√f for a feature with this spread. The penalty is λ times the square of this times its coefficient.
    pub(super) fn penalty_scale(&self, feature: usize, spread: f64) -> f64 {
        let spread = self.scale_spread(feature, spread);
        let scale = if self.is_standardised(feature) && spread > 0.0 { spread } else { 1.0 };
        let factor = self.penalty_factor(feature);
        if factor > 0.0 { scale * factor.sqrt() } else { scale }
    }

    pub(super) fn penalty_factor(&self, feature: usize) -> f64 {
        self.penalty_factors.get(feature).copied().unwrap_or(1.0)
    }

    pub(super) fn lambda_count(&self) -> usize {
        self.lambda_numbers.iter().max().map_or(1, |&last| last as usize + 1)
    }

    /// The number of a feature's lambda.
    pub(super) fn lambda_number(&self, feature: usize) -> usize {
        self.components[feature]
            .and_then(|component| self.lambda_numbers.get(component as usize))
            .map_or(0, |&number| number as usize)
    }

    /// A feature's own of these lambdas, or 0 if it is not penalised.
    pub(super) fn lambda_of(&self, feature: usize, lambdas: &[f64]) -> f64 {
        if self.penalty_factor(feature) > 0.0 { lambdas[self.lambda_number(feature)] } else { 0.0 }
    }

    /// The same design, in which a lambda means for any other rows what it means for those of the imputed `sums`.
    pub(super) fn with_scales_of<R: Real>(&self, sums: &Sums<R>, goal: &Goal) -> Self {
        let mut design = Self { standardised: Vec::new(), ..self.clone() };
        design.penalty_factors.resize(self.features(), 1.0);
        for column in 0..self.shape.dense {
            let variance = self.scale_spread(column, spread(sums, Variable::Dense(column), goal)).powi(2);
            if self.is_standardised(column) && variance > 0.0 {
                design.penalty_factors[column] *= variance;
            }
        }
        design
    }

    /// About the memory of that copy.
    pub(super) fn bytes(&self) -> usize {
        self.features() * size_of::<(Level, Interval, f64, Option<u32>)>()
    }

    /// Whether a column with this spread varies only in rows that have no weight: they are too old for float64, or are left out.
    pub(super) fn has_faded(&self, spread: f64) -> bool {
        (self.decay.is_some() || self.frozen.is_some()) && spread < *SPREADS.start()
    }

    pub(super) fn check_spread(&self, tile_column: usize, spread: f64) -> Result<()> {
        if SPREADS.contains(&spread) {
            return Ok(());
        }
        Err(Error::input("its spread is outside 1e-140 to 1e140; rescale it").in_column(&(self.name)(tile_column)))
    }
}

/// The rows, as the scores see them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    /// Their number, or under decay their effective number.
    pub n: f64,
    pub weight: f64,
    pub log_weight: f64,
    /// The degrees of freedom that the intercept takes: 1 or 0.
    pub intercept: f64,
    /// The variance of the noise in a row of weight 1, if it is known, and so is not to be estimated.
    pub noise: Option<f64>,
}

impl Sample {
    /// The sample of `rows` rows with these Σw, Σw² and Σ ln w.
    pub(super) fn new(rows: u64, [weight, square_weight, log_weight]: [f64; 3], design: &Design, goal: &Goal) -> Self {
        let intercept = f64::from(u8::from(goal.intercept));
        let noise = goal.noise;
        let n = if let Some(frozen) = &goal.frozen {
            frozen.rows
        } else if goal.counts_weights {
            weight
        } else if design.decay.is_some() {
            weight * (weight / square_weight)
        } else {
            return Self { n: rows as f64, weight, log_weight, intercept, noise };
        };
        // The rows count as n rows of equal weight.
        Self { n, weight, log_weight: n * (weight / n).ln(), intercept, noise }
    }

    pub(super) fn of<R: Real>(sums: &Sums<R>, design: &Design, goal: &Goal) -> Self {
        Self::new(sums.rows, [sums.weight.to_f64(), sums.square_weight, sums.log_weight], design, goal)
    }

    /// The variance of the prediction at the features' centres, for a noise of 1.
    pub(super) fn centre_variance(&self) -> f64 {
        self.intercept / self.weight
    }

    /// Generalised cross-validation: (RSS/Σw)/(1 − df/n)². If the noise is known it is Mallows's (RSS + 2σ²·df)/Σw.
    pub fn gcv(&self, rss: f64, df: f64) -> f64 {
        if let Some(noise) = self.noise {
            return (rss + 2.0 * noise * df) / self.weight;
        }
        if df < self.n { rss / self.weight / (1.0 - df / self.n).powi(2) } else { f64::INFINITY }
    }

    /// Minus the log evidence (marginal likelihood) at the best β, which is m/objective. The `unpenalised` coefficients
    /// are integrated out under a flat prior, and m is n less their number:
    /// ½[m(1 + ln(2π/β)) + ln det(ΦᵀWΦ + Λ) − ln det Λ − Σln w]. If β is known, it leaves out what does not depend on lambda.
    pub(super) fn evidence(&self, objective: f64, unpenalised: f64, log_determinant: f64) -> f64 {
        if let Some(noise) = self.noise {
            return 0.5 * (objective / noise + log_determinant);
        }
        let rows = self.n - unpenalised;
        0.5 * (rows * (1.0 + (std::f64::consts::TAU * objective / rows).ln()) + log_determinant - self.log_weight)
    }
}
