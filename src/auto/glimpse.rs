//! Tells from the first rows of a plain fit whether curves or crosses would pay. The pass keeps those rows as it goes by,
//! so nothing is read for this.

use super::backfit::standardised;
use super::features::Axis;
use super::screen::Screen;
use crate::solve::Fitted;
use crate::tally::{Levels, Tally};
use crate::tile::{Shape, Tile};

/// With fewer rows, or more dense features, nothing is kept.
const FEWEST_ROWS: usize = 300;
const MOST_FEATURES: usize = 190;
/// The numbers are cut at these standard deviations from their mean.
const CUTS: [f64; 5] = [-1.0, -0.4, 0.0, 0.4, 1.0];
/// The most variables that are crossed, and the most levels that one of them may have.
const MOST_CROSSED: usize = 16;
const MOST_LEVELS: usize = 40;
/// It would pay if one set of cells has this much evidence, and would explain that share of the residuals.
const LEAST_EVIDENCE: f64 = 25.0;
const LEAST_SHARE: f64 = 0.04;
/// Residuals below this share of the target's variance are rounding.
const EXACT_FIT: f64 = 1e-12;
/// About the seconds that one row takes: for each variable, and for each set of cells.
const SECONDS_PER_VALUE: f64 = 8e-9;
const SECONDS_PER_CELL: f64 = 2e-9;

pub struct Glimpse {
    tile: Tile,
    levels: Levels,
    shape: Shape,
}

impl Glimpse {
    /// A copy of a unit's first tile, if that is of use.
    pub fn of(tile: &Tile, tally: &Tally, shape: Shape) -> Option<Self> {
        // The copy has the targets too.
        let is_of_use = tile.rows >= FEWEST_ROWS && shape.dense.max(shape.targets) <= MOST_FEATURES;
        is_of_use.then(|| Self { tile: tile.clone(), levels: tally.levels.clone(), shape })
    }

    /// About the seconds that [`shows_structure`](Self::shows_structure) takes.
    pub fn seconds(&self) -> f64 {
        let variables = self.shape.dense + self.shape.categories;
        let crosses = variables.min(MOST_CROSSED).pow(2) / 2;
        self.tile.rows as f64 * (variables as f64 * SECONDS_PER_VALUE + crosses as f64 * SECONDS_PER_CELL)
    }

    /// Whether the residuals of the first target's fit follow a curve or a cross. `levels` are those of all the rows, and
    /// `means` are those of the features.
    pub fn shows_structure(mut self, fitted: &Fitted, means: &[f64], levels: &Levels) -> bool {
        self.tile.impute(|feature| means[feature]);
        let Self { tile, shape, .. } = &self;
        let column = |j: usize| &tile.numbers.column(j)[..tile.rows];
        let mut residuals = Vec::from_iter(column(shape.dense).iter().map(|target| target - fitted.intercept));
        let mut axes = Vec::new();
        for (j, coefficient) in fitted.coefficients[..shape.dense].iter().enumerate() {
            residuals.iter_mut().zip(column(j)).for_each(|(residual, value)| *residual -= coefficient * value);
            let ranges =
                standardised(column(j)).into_iter().map(|value| CUTS.iter().filter(|&&cut| value > cut).count() as u32);
            axes.push(Axis::of_codes(ranges.collect(), CUTS.len() + 1));
        }
        let mut effects = Vec::new();
        levels.extend_places(&self.levels, &mut effects, |place| {
            place.map_or(0.0, |own| fitted.coefficients[shape.dense + own])
        });
        for (codes, effects) in tile.codes.iter().zip(&effects) {
            residuals.iter_mut().zip(codes).for_each(|(residual, &code)| *residual -= effects[code as usize]);
            axes.extend((effects.len() <= MOST_LEVELS).then(|| Axis::of_codes(codes.clone(), effects.len())));
        }
        let screen = Screen::new(&residuals, &vec![1.0; tile.rows]);
        let mut alone = Vec::from_iter(
            axes.iter().map(|axis| (screen.evidence(axis.codes.iter().map(|&code| code as usize), axis.size), axis)),
        );
        alone.sort_by(|a, b| b.0.total_cmp(&a.0));
        alone.truncate(MOST_CROSSED);
        let pays = |evidence: f64| evidence > LEAST_EVIDENCE.max(LEAST_SHARE * tile.rows as f64);
        let pays_crossed =
            |place: usize| alone[..place].iter().any(|(_, other)| pays(screen.evidence_of_pair(alone[place].1, other)));
        fitted.rss > EXACT_FIT * fitted.total
            && (0..alone.len()).any(|place| pays(alone[place].0) || pays_crossed(place))
    }
}
