//! Where each feature sits in the vectors of a solver that reads stored rows.

/// Threads own stripes of the sparse features, so each sum is accumulated in one order.
pub const STRIPES: usize = 16;

/// A feature's index in a solver's vectors is its position. The dense features come first, then one
/// stretch for each stripe. Sparse feature k is in stripe k mod `STRIPES`, so frequent ones spread
/// evenly over threads. Its index within that stripe is its place.
#[derive(Debug, Clone, Copy, Default)]
pub struct Space {
    /// The number of dense features.
    pub dense: usize,
    /// The number of a row's dense features and targets together.
    pub numbers: usize,
    /// The number of places in each stripe.
    pub stripe: usize,
    pub features: usize,
}

impl Space {
    /// The number of positions. The last place of a stripe may have no feature.
    pub fn size(&self) -> usize {
        self.dense + STRIPES * self.stripe
    }

    pub fn position(&self, feature: usize) -> usize {
        if feature < self.dense {
            return feature;
        }
        let sparse = feature - self.dense;
        let stripe = sparse % STRIPES;
        let place = sparse / STRIPES;
        self.dense + stripe * self.stripe + place
    }

    /// Reorders a vector from positions to features.
    pub fn by_feature(&self, vector: &[f64]) -> Vec<f64> {
        let sparse = (self.dense..self.features).map(|feature| vector[self.position(feature)]);
        vector[..self.dense].iter().copied().chain(sparse).collect()
    }

    /// Reorders a vector from features to positions. Those that it does not reach are zero.
    pub fn by_position(&self, vector: &[f64]) -> Vec<f64> {
        let mut placed = vec![0.0; self.size()];
        for (feature, &value) in vector.iter().enumerate() {
            placed[self.position(feature)] = value;
        }
        placed
    }
}
