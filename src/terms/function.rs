//! The functions of one numeric column. All that is particular to a function is in this file: which option asks for
//! it, its name, its values and its SQL. Fitting, prediction, the stored formats and the export all come here.
//!
//! To add one, give it a variant and an arm in each method below, and give `Columns` in `settings/options.rs` a field
//! for the option that asks for it.

use serde::{Deserialize, Serialize};

use crate::kernel::Real;
use crate::settings::Columns;

/// Stored files hold a function by its name here, so a variant is never renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Function {
    /// x to this power, which is 2 or more.
    Power(u32),
}

/// A function that the options ask for. It adds a term for each of its columns, after that column's own.
pub(super) struct Requested<'a> {
    pub function: Function,
    /// The option, for messages.
    pub option: &'static str,
    /// Names or patterns, or nothing for every numeric feature.
    pub columns: Option<&'a [String]>,
}

impl Function {
    pub(super) fn requested(options: &Columns) -> Vec<Requested<'_>> {
        let mut requested = Vec::new();
        for power in 2..=options.degree.unwrap_or(1) {
            requested.push(Requested { function: Self::Power(power), option: "--degree", columns: None });
        }
        requested
    }

    /// The name of its feature, given the name of its argument.
    pub fn name(self, argument: &str) -> String {
        match self {
            Self::Power(power) => format!("{argument}^{power}"),
        }
    }

    /// Replaces each value with the function of it. NaN is a missing value, and must stay NaN. A result that is not
    /// finite for any other value stops the run, with the message of [`why_not_finite`](Self::why_not_finite).
    ///
    /// `R` is `f64`, or double-double under `--precise`. A function that only float64 has can be written
    /// `R::from(value.to_f64().ln())`.
    #[inline(always)]
    pub(super) fn apply<R: Real>(self, values: &mut [R]) {
        match self {
            Self::Power(power) => {
                let bases = values.to_vec();
                for _ in 1..power {
                    for (value, &base) in values.iter_mut().zip(&bases) {
                        *value = *value * base;
                    }
                }
            }
        }
    }

    /// What to tell the user when a result is not finite.
    pub(super) fn why_not_finite(self) -> &'static str {
        match self {
            Self::Power(_) => "this overflows float64; lower --degree, or rescale the column",
        }
    }

    /// The function in SQL that every dialect has. `argument` is a double, which is null where it is missing.
    pub fn sql(self, argument: &str) -> String {
        match self {
            Self::Power(power) => vec![argument; power as usize].join(" * "),
        }
    }

    /// A condition in SQL for the arguments that have no result, if there are any. The query then fails, as
    /// prediction does, where a database might give a null.
    pub fn sql_is_undefined(self, _argument: &str) -> Option<String> {
        match self {
            Self::Power(_) => None,
        }
    }

    /// Whether a stored file may hold it.
    pub fn is_valid(self) -> bool {
        !matches!(self, Self::Power(power) if !(2..=100).contains(&power))
    }
}
