//! Splits each prediction into a baseline and an effect for each term. An effect is the term's contribution less its mean
//! over the training rows, so the baseline is the mean prediction there.

use std::ops::Range;

use super::predictor::Predictor;
use super::{Group, Model, UnitCodes};
use crate::runtime::error::{Error, Result};
use crate::terms::{Layout, Place, TermId};
use crate::tile::Tile;

/// Whether a model keeps the mean of each of a term's features. For any other term it keeps the mean effect.
pub(super) fn has_fills(layout: &Layout, term: TermId) -> bool {
    matches!(layout.place(term), Place::Dense(_)) && !layout.is_vector(term)
}

pub(super) struct Explainer {
    /// For each target, and in that for each fit: the baseline, and the training mean of
    /// each term's contribution.
    centres: Vec<Vec<f64>>,
    width: usize,
    /// The term of each sparse feature.
    sparse_terms: Vec<u32>,
}

impl Group {
    /// The training mean of each term's contribution to target `k`. `terms` are the model's
    /// [`features_by_term`](Model::features_by_term). Version 1 does not have those of levels.
    pub(super) fn mean_contributions(
        &self,
        layout: &Layout,
        terms: &[(TermId, Range<usize>)],
        k: usize,
    ) -> Option<Vec<f64>> {
        let mut stored = self.targets[k].mean_effects.iter();
        let mut contributions = Vec::new();
        for (term, features) in terms {
            contributions.push(if has_fills(layout, *term) {
                let means = &self.fills[layout.numbers_of(*term)];
                features.clone().zip(means).map(|(j, mean)| self.coefficient(k, j) * mean).sum()
            } else {
                *stored.next()?
            });
        }
        Some(contributions)
    }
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
        let mut names = std::collections::HashSet::new();
        if let Some(name) = model.effect_names().find(|name| !names.insert(name.clone())) {
            let message = format!("two effects would both be called '{name}'; rename a column, a target or a class");
            return Err(Error::input(message));
        }
        let terms = model.features_by_term(layout);
        let centres_of = |k: usize| {
            let mut centres = Vec::new();
            for fit in model.fits() {
                let means = fit.mean_contributions(layout, &terms, k).ok_or_else(|| {
                    Error::input("this model does not hold its levels' mean effects; fit it again for --explain")
                })?;
                centres.push(fit.targets[k].intercept + means.iter().sum::<f64>());
                centres.extend(means);
            }
            Ok(centres)
        };
        let mut sparse_terms = vec![0; layout.shape.sparse];
        for (term, _) in &terms {
            if let Place::Sparse(features) = layout.place(*term) {
                sparse_terms[features.clone()].fill(term.index() as u32);
            }
        }
        Ok(Self {
            centres: (0..model.targets.len()).map(centres_of).collect::<Result<_>>()?,
            width: 1 + terms.len(),
            sparse_terms,
        })
    }

    pub fn columns(&self) -> usize {
        self.centres.len() * self.width
    }

    /// Appends the rows of a prepared tile to the columns that [`Model::effect_names`] names.
    pub fn add(&self, predictor: &Predictor, tile: &Tile, codes: &UnitCodes, columns: &mut [Vec<f64>]) {
        let layout = &predictor.encoding.layout;
        let start = columns[0].len();
        for (target, (columns, centres)) in columns.chunks_mut(self.width).zip(&self.centres).enumerate() {
            for (place, column) in columns.iter_mut().enumerate() {
                let first_value = |centre: f64| if place == 0 { centre } else { 0.0 - centre };
                column.extend(tile.groups.iter().map(|&fit| first_value(centres[fit as usize * self.width + place])));
                column.resize(start + tile.rows, first_value(centres[place]));
            }
            let effects = &mut columns[1..];
            for ((term, _), effects) in layout.terms.each_term().zip(&mut *effects) {
                let effects = &mut effects[start..];
                for feature in layout.numbers_of(term).take_while(|&feature| feature < layout.shape.dense) {
                    predictor.linear.add_dense(tile, target, feature, effects);
                }
                for category in layout.categories_of(term) {
                    predictor.linear.add_levels(tile, codes, category, target, effects);
                }
            }
            predictor.linear.each_sparse_effect(tile, target, |row, feature, effect| {
                effects[self.sparse_terms[feature] as usize][start + row] += effect;
            });
        }
    }
}
