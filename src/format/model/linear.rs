//! A [`Linear`] as a request carries it. It has no optional keys, so any serde format can hold it.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::checks::check_fits;
use crate::format::terms::require;
use crate::model::{Features, Group, Linear, Target};
use crate::runtime::error::Result;
use crate::tally::{Category, Levels};

#[derive(Serialize, Deserialize)]
struct StoredLinear {
    dense: usize,
    sparse: usize,
    categories: usize,
    /// The category and the name of each.
    levels: Vec<(usize, String)>,
    places: Vec<u32>,
    crossed: BTreeMap<usize, usize>,
    fits: Vec<StoredFit>,
}

#[derive(Serialize, Deserialize)]
struct StoredFit {
    values: Vec<String>,
    features: Option<Vec<u32>>,
    fills: Box<[f64]>,
    crossed_fills: Box<[f64]>,
    /// The intercept and the coefficients of each.
    targets: Vec<(f64, Vec<f64>)>,
}

impl StoredLinear {
    fn of(linear: &Linear) -> Self {
        let Features { dense, sparse, categories, ref levels, ref places, ref crossed } = linear.features;
        let levels = levels.in_order().iter().map(|&level| (level.category.0, levels.name(level).into())).collect();
        let fit = |fit: &Group| StoredFit {
            values: fit.values.clone(),
            features: fit.features.clone(),
            fills: fit.fills.clone(),
            crossed_fills: fit.crossed_fills.clone(),
            targets: fit.targets.iter().map(|target| (target.intercept, target.coefficients.clone())).collect(),
        };
        let fits = linear.fits.iter().map(fit).collect();
        Self { dense, sparse, categories, levels, places: places.clone(), crossed: crossed.clone(), fits }
    }

    fn restored(self) -> Result<Linear<'static>> {
        let Self { dense, sparse, categories, places, crossed, .. } = self;
        let mut levels = Levels::default();
        for (category, name) in &self.levels {
            require(*category < categories.min(self.levels.len()))?;
            levels.intern(Category(*category), name);
        }
        let blank = Target::default();
        let fit = |StoredFit { values, features, fills, crossed_fills, targets }| {
            let target = |(intercept, coefficients)| Target { intercept, coefficients, ..blank.clone() };
            Group {
                values,
                rows: 0,
                features,
                fills,
                crossed_fills,
                targets: targets.into_iter().map(target).collect(),
            }
        };
        let fits = Vec::from_iter(self.fits.into_iter().map(fit));
        check_fits(&fits, places.len())?;
        require(dense.saturating_add(sparse).saturating_add(levels.total()) == places.len())?;
        require(places.iter().all(|&place| (place as usize) < places.len()))?;
        require(fits[0].fills.len() == dense && crossed.values().all(|&place| place < fits[0].crossed_fills.len()))?;
        Ok(Linear::new(Features { dense, sparse, categories, levels, places, crossed }, fits.into()))
    }
}

impl Serialize for Linear<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        StoredLinear::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Linear<'static> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        StoredLinear::deserialize(deserializer)?.restored().map_err(serde::de::Error::custom)
    }
}
