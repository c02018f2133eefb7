//! A [`Linear`] in a request's bytes. Only what predicting takes of its fits is sent.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Linear;
use crate::model::groups::Group;
use crate::model::target::Target;

#[derive(Serialize, Deserialize)]
struct SentFit {
    values: Vec<String>,
    features: Option<Vec<u32>>,
    fills: Box<[f64]>,
    crossed_fills: Box<[f64]>,
    /// Each one's intercept and coefficients.
    targets: Vec<(f64, Vec<f64>)>,
}

impl SentFit {
    fn of(fit: &Group) -> Self {
        let Group { values, features, fills, crossed_fills, targets, .. } = fit.clone();
        let targets = targets.into_iter().map(|target| (target.intercept, target.coefficients)).collect();
        Self { values, features, fills, crossed_fills, targets }
    }

    fn received(self) -> Group {
        let Self { values, features, fills, crossed_fills, targets } = self;
        let target = |(intercept, coefficients)| Target { intercept, coefficients, ..Target::default() };
        Group { values, rows: 0, features, fills, crossed_fills, targets: targets.into_iter().map(target).collect() }
    }
}

impl Serialize for Linear<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (&self.features, Vec::from_iter(self.fits.iter().map(SentFit::of)), &self.unseen_slopes).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Linear<'_> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (features, fits, unseen_slopes) = <(_, Vec<SentFit>, _)>::deserialize(from)?;
        Ok(Self { unseen_slopes, ..Self::new(features, Cow::from_iter(fits.into_iter().map(SentFit::received))) })
    }
}
