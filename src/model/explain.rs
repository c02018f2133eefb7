//! Splits each prediction into a baseline and an effect for each term or each column. An effect is a contribution less its
//! mean over the training rows, so the baseline is the mean prediction there.

use std::ops::Range;

use super::predictor::Predictor;
use super::sharing::Sharing;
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
    /// If the effects are to be of the columns, how each term's is shared among those.
    sharing: Option<Sharing>,
    /// For each target, `baseline` and then the name of each effect.
    pub names: Vec<String>,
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

/// The names of the columns of an explanation that has effects of these things.
fn effect_names(model: &Model, things: &[String]) -> Result<Vec<String>> {
    let mut names = indexmap::IndexSet::new();
    for target in &model.targets {
        let ending = if model.targets.len() == 1 { String::new() } else { format!("_{}", target.name) };
        for name in std::iter::once("baseline".to_owned()).chain(things.iter().map(|name| format!("effect_{name}"))) {
            if let Some(name) = names.replace(name + &ending) {
                let message =
                    format!("two effects would both be called '{name}'; rename a column, a target or a class");
                return Err(Error::input(message));
            }
        }
    }
    Ok(names.into_iter().collect())
}

impl Explainer {
    pub fn new(predictor: &Predictor, is_by_column: bool) -> Result<Self> {
        let model = predictor.model;
        let layout = &predictor.encoding.layout;
        let sharing = is_by_column.then(|| Sharing::new(model, &predictor.encoding));
        let of_terms = || model.terms.terms.iter().map(|term| model.terms.name_of(term)).collect();
        let names = effect_names(model, &sharing.as_ref().map_or_else(of_terms, |sharing| sharing.names.clone()))?;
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
            sharing,
            names,
        })
    }

    /// The memory that a tile of so many rows takes.
    pub fn scratch(&self, rows: usize) -> usize {
        if self.sharing.is_some() { size_of::<f64>() * rows * self.width } else { 0 }
    }

    /// Appends the rows of a prepared tile to the columns that it `names`.
    pub fn add(&self, predictor: &Predictor, tile: &Tile, codes: &UnitCodes, columns: &mut [Vec<f64>]) {
        for (target, columns) in columns.chunks_mut(self.names.len() / self.centres.len()).enumerate() {
            let Some(sharing) = &self.sharing else {
                self.add_terms(predictor, (tile, codes), target, columns);
                continue;
            };
            let mut of_terms = vec![Vec::new(); self.width];
            self.add_terms(predictor, (tile, codes), target, &mut of_terms);
            columns[0].append(&mut of_terms[0]);
            let mean = |row: usize, term: usize| {
                self.centres[target][tile.groups.get(row).map_or(0, |&fit| fit as usize) * self.width + 1 + term]
            };
            sharing.add(tile, &mut of_terms[1..], mean, &mut columns[1..]);
        }
    }

    /// Appends the baseline of one target, and the effect of each term on it.
    fn add_terms(
        &self,
        predictor: &Predictor,
        (tile, codes): (&Tile, &UnitCodes),
        target: usize,
        columns: &mut [Vec<f64>],
    ) {
        let (layout, centres) = (&predictor.encoding.layout, &self.centres[target]);
        let start = columns[0].len();
        for (place, column) in columns.iter_mut().enumerate() {
            let first_value = |centre: f64| if place == 0 { centre } else { 0.0 - centre };
            column.extend(tile.groups.iter().map(|&fit| first_value(centres[fit as usize * self.width + place])));
            column.resize(start + tile.rows, first_value(centres[place]));
        }
        let effects = &mut columns[1..];
        for ((term, _), effects) in layout.terms.each_term().zip(&mut *effects) {
            predictor.add_term(tile, codes, term, target, &mut effects[start..]);
        }
        predictor.linear.each_sparse_effect(tile, target, |row, feature, effect| {
            effects[self.sparse_terms[feature] as usize][start + row] += effect;
        });
    }
}
