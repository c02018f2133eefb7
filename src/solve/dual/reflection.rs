//! Centres the dual system, by a reflection of the space of the rows.

use crate::kernel::{Real, Triangle};

/// The Householder reflection H = I − vvᵀ that maps √w onto the first axis. Dropping that axis
/// centres everything. Without an intercept, H is the identity and no axis is dropped.
pub struct Reflection<R> {
    /// v, of length √2. Empty without an intercept.
    normal: Vec<R>,
}

impl<R: Real> Reflection<R> {
    /// v is √w + ‖√w‖e₁, normalised.
    pub fn new(root_weights: &[R], has_intercept: bool) -> Self {
        if !has_intercept {
            return Self { normal: Vec::new() };
        }
        let mut normal = root_weights.to_vec();
        normal[0] += R::dot(root_weights, root_weights).sqrt();
        let length = (R::dot(&normal, &normal) * 0.5.into()).sqrt();
        for value in &mut normal {
            *value = *value / length;
        }
        Self { normal }
    }

    fn dropped_axes(&self) -> usize {
        if self.normal.is_empty() { 0 } else { 1 }
    }

    /// The entry (`i`, `row`) of H without its dropped rows.
    pub fn entry(&self, i: usize, row: usize) -> f64 {
        let i = i + self.dropped_axes();
        let identity = if i == row { 1.0 } else { 0.0 };
        if self.normal.is_empty() { identity } else { identity - (self.normal[i] * self.normal[row]).to_f64() }
    }

    /// Hx = x − (vᵀx)v.
    fn reflect(&self, mut x: Vec<R>) -> Vec<R> {
        let along = R::dot(&self.normal, &x);
        R::axpy(&mut x, -along, &self.normal);
        x
    }

    /// Takes a vector over the rows to the centred space.
    pub fn reduce(&self, x: Vec<R>) -> Vec<R> {
        self.reflect(x).split_off(self.dropped_axes())
    }

    /// Takes a vector of the centred space back to the rows.
    pub fn restore(&self, x: impl IntoIterator<Item = R>) -> Vec<R> {
        let mut padded = vec![R::default(); self.dropped_axes()];
        padded.extend(x);
        self.reflect(padded)
    }

    /// HKH = K − vqᵀ − qvᵀ, where q = Kv − ½(vᵀKv)v, without the dropped row and column.
    pub fn reduce_matrix(&self, matrix: Triangle<R>) -> Triangle<R> {
        if self.normal.is_empty() {
            return matrix;
        }
        let v = &self.normal;
        let mut q = matrix.times(v);
        let along = R::dot(v, &q) * 0.5.into();
        R::axpy(&mut q, -along, v);
        Triangle::from_fn(v.len() - 1, |i, j| matrix.get(i + 1, j + 1) - v[i + 1] * q[j + 1] - q[i + 1] * v[j + 1])
    }
}
