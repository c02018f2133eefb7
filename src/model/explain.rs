//! Splits each prediction into a baseline and an effect for each term. An effect is the term's contribution less its mean
//! over the training rows, so the baseline is the mean prediction there.

use super::predictor::{LevelFeatures, Predictor};
use super::{Model, Target};
use crate::kernel::{Real, dot};
use crate::runtime::error::{Error, Result};
use crate::terms::{Layout, Place, TermId};
use crate::tile::Tile;

/// Whether a model keeps the mean of each of a term's features. For any other term it keeps the mean effect.
pub(super) fn has_means(layout: &Layout, term: TermId) -> bool {
    matches!(layout.place(term), Place::Dense(_)) && !layout.is_vector(term)
}

pub(super) struct Explainer {
    /// For each target, the training mean of each term's contribution.
    centres: Vec<Vec<f64>>,
    /// The term of each sparse feature.
    sparse_terms: Vec<u32>,
}

impl Model {
    /// The names of the columns of an explanation: for each target, its baseline and then its effects.
    pub(super) fn effect_names(&self) -> impl Iterator<Item = String> {
        self.targets.iter().flat_map(|target| {
            let ending = if self.targets.len() == 1 { String::new() } else { format!("_{}", target.name) };
            let effects = self.terms.terms.iter().map(|term| format!("effect_{}", self.terms.name_of(term)));
            std::iter::once("baseline".to_owned()).chain(effects).map(move |name| name + &ending)
        })
    }
}

impl Explainer {
    pub fn new(predictor: &Predictor) -> Result<Self> {
        let model = predictor.model;
        let layout = &predictor.encoding.layout;
        let terms = model.features_by_term(layout);
        let centres_of = |target: &Target| {
            let mut stored = target.insight.mean_effects.iter().copied();
            let centre = |(term, features): &(TermId, std::ops::Range<usize>)| match has_means(layout, *term) {
                true => Some(dot(&target.coefficients[features.clone()], &model.means[layout.numbers_of(*term)])),
                false => stored.next(),
            };
            let centres: Option<Vec<f64>> = terms.iter().map(centre).collect();
            centres.ok_or_else(|| {
                Error::input("this model does not hold its levels' mean effects; fit it again for --explain")
            })
        };
        let mut sparse_terms = vec![0; layout.shape.sparse];
        for (term, _) in &terms {
            if let Place::Sparse(features) = layout.place(*term) {
                sparse_terms[features.clone()].fill(term.index() as u32);
            }
        }
        Ok(Self { centres: model.targets.iter().map(centres_of).collect::<Result<_>>()?, sparse_terms })
    }

    pub fn columns(&self) -> usize {
        self.centres.iter().map(|centres| 1 + centres.len()).sum()
    }

    /// Appends the rows of a prepared tile to the columns that [`Model::effect_names`] names.
    pub fn add(&self, predictor: &Predictor, tile: &Tile, levels: &LevelFeatures, columns: &mut [Vec<f64>]) {
        let layout = &predictor.encoding.layout;
        let start = columns[0].len();
        let by_target = columns.chunks_mut(1 + layout.terms.terms.len()).zip(&self.centres);
        for ((columns, centres), target) in by_target.zip(&predictor.model.targets) {
            let theta = |feature: usize| target.coefficients[predictor.places[feature] as usize];
            columns[0].resize(start + tile.rows, target.intercept + centres.iter().sum::<f64>());
            let effects = &mut columns[1..];
            for (((term, _), effects), centre) in layout.terms.each_term().zip(&mut *effects).zip(centres) {
                effects.resize(start + tile.rows, 0.0 - centre);
                let effects = &mut effects[start..];
                for feature in layout.numbers_of(term).take_while(|&feature| feature < layout.shape.dense) {
                    f64::axpy(effects, theta(feature), tile.numbers.column(feature));
                }
                for category in layout.categories_of(term) {
                    Predictor::add_levels(tile, levels, category.0, target, effects);
                }
            }
            for (row, feature, x) in tile.sparse.iter() {
                effects[self.sparse_terms[feature] as usize][start + row] += x * theta(layout.shape.dense + feature);
            }
        }
    }
}
