//! When a value is far outside training's range. A straight line or a power goes on to any size there, and a curve or a
//! bound hides that the value is wrong.

use super::Model;
use super::profile::{ColumnProfile, FAR_MARGIN};
use crate::kernel::{Limits, NO_LIMITS};
use crate::terms::{ColumnId, Role, Term};

impl Model {
    fn limits_from(&self, column: ColumnId, profile: &ColumnProfile, has_grid: bool) -> Limits {
        let [low, high] = match profile.limits {
            Some(limits) => limits,
            // Version 2 kept no range. By Samuelson's inequality, none of n values is √n standard deviations from their mean.
            None if profile.spread > 0.0 => {
                let reach = profile.spread * (self.rows as f64).sqrt() + 1e-5 * profile.centre.abs();
                [profile.centre - reach, profile.centre + reach]
                    .map(|limit| limit + FAR_MARGIN * (limit - profile.centre))
            }
            None => NO_LIMITS,
        };
        let used = &self.terms[column];
        if used.role == Role::Time && !self.terms.time_use(column).instant {
            NO_LIMITS
        } else if used.role == Role::Time || self.time_column.as_ref() == Some(&used.name) || has_grid {
            // Later times are what a forecast is for.
            [low, f64::INFINITY]
        } else if used.role.has_levels() || used.role.is_sparse() {
            NO_LIMITS
        } else {
            [low, high]
        }
    }

    /// The limits of each of its columns. Those of a list are for its first element.
    pub(super) fn limits(&self) -> Vec<Limits> {
        let grids = self.terms.terms.iter().flat_map(Term::curves).filter(|curve| curve.grid().is_some());
        let on_grids = Vec::from_iter(grids.flat_map(|curve| curve.argument.columns()));
        let limits = |((id, _), profile): ((ColumnId, _), Option<&ColumnProfile>)| {
            profile.map_or(NO_LIMITS, |profile| self.limits_from(id, profile, on_grids.contains(&id)))
        };
        self.terms.each_column().zip(self.profiles()).map(limits).collect()
    }
}
