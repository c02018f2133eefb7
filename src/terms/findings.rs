//! What `auto` has found out about the rows beside its terms. It bears only on the fit that follows, and is never stored.

use std::sync::Arc;

use super::term::Terms;
use crate::settings::{Clock, DesignEffect, PassSettings, Subset};

/// Rows that had no part in choosing the terms.
#[derive(Debug, Clone)]
pub enum SetAside {
    /// Those in this clock's window, which are the latest.
    Later(Clock),
    /// Those that this leaves out.
    Drawn(Subset),
}

impl SetAside {
    /// What `estimated_by` says of an error that was measured on them.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Later(_) => "later-rows",
            Self::Drawn(_) => "set-aside",
        }
    }

    /// `pass`, for all its other rows.
    pub fn without_them(&self, pass: &PassSettings) -> PassSettings {
        match self {
            Self::Later(clock) => {
                let start = pass.clock.as_ref().map_or(f64::NEG_INFINITY, |given| given.window.start);
                PassSettings {
                    clock: Some(Clock { window: start..clock.window.start, ..clock.clone() }),
                    ..pass.clone()
                }
            }
            Self::Drawn(subset) => PassSettings { subset: Some(subset.clone()), ..pass.clone() },
        }
    }

    /// `pass`, for them alone. They are to be scored, so their age does not count.
    pub fn only_them(&self, pass: &PassSettings) -> PassSettings {
        let (clock, subset) = match self {
            Self::Later(clock) => (Some(clock), None),
            Self::Drawn(subset) => (pass.clock.as_ref(), Some(Subset { is_set_aside: true, ..subset.clone() })),
        };
        let clock = clock.map(|clock| Clock { half_life: None, period: None, ..clock.clone() });
        PassSettings { clock, subset, ..pass.clone() }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Findings {
    /// Whether `auto` chose terms at all.
    pub has_searched: bool,
    /// With the terms as a fit without those rows would have them: with no knot that only later rows reach.
    pub set_aside: Option<(SetAside, Arc<Terms>)>,
    pub design_effects: Vec<DesignEffect>,
    /// If the rows were split at random, a column of times by which they are sorted, or whose dates are levels.
    pub interpolated: Option<String>,
}

impl Findings {
    pub fn hint(&self) -> Option<String> {
        let name = self.interpolated.as_ref()?;
        Some(format!(
            "the terms and the error are for new rows whose {name} lies among those of training; \
             to predict later rows, give --time-column {name}"
        ))
    }
}
